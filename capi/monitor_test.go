//go:build long

package capi

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAProgramTestsAnEditOfTheRTL(t *testing.T) {
	rtl := t.TempDir()
	require.NoError(t, os.CopyFS(rtl, os.DirFS("../rtl")))
	file := filepath.Join(rtl, "cqe/hca_cq_rings.sv")
	source, err := os.ReadFile(file)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(file, []byte(strings.Replace(string(source), "timestamp = time_i", "timestamp = time_i >> 1", 1)), 0o644))

	const pingpong = "ibv_rc_pingpong -g 0 -n 5"
	pairCommand(t, []string{"--rtl", rtl}, pingpong).Succeed()
	checked := pairCommand(t, []string{"--rtl", rtl, "--monitor", "check"}, pingpong)
	assert.Equal(t, 1, checked.Status())
	assert.Regexp(t, `with the timestamp .*rule "cqe"`, checked.Text())
}
