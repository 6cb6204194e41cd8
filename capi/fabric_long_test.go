//go:build long

package capi

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheVerbsNeedNoLibfabric(t *testing.T) {
	headers := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(headers, "rdma"), 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(headers, "rdma/fabric.h"), []byte("#error missing\n"), 0o644))
	t.Setenv("CPATH", headers)
	output := hcasimExec(t, "--", "sh", "-c", `ibv_devinfo && ls "$FI_PROVIDER_PATH"`).Succeed()
	assert.Regexp(t, `(?s)apt-get install libfabric-dev.*PORT_ACTIVE.*`+frontName, output)
	assert.NotContains(t, output, providerName)
}
