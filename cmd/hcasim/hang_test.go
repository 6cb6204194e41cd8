//go:build long

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/rtl"
)

func TestAHangNamesItsArrow(t *testing.T) {
	// This adapter's gather stage never takes a response.
	broken := t.TempDir()
	require.NoError(t, os.CopyFS(broken, rtl.Sources))
	gather := filepath.Join(broken, "gather", "hca_gather.sv")
	head, body, found := strings.Cut(contents(t, gather), "\n);")
	require.True(t, found)
	body = strings.ReplaceAll(body, "response_valid_i", "1'b0")
	require.NoError(t, os.WriteFile(gather, []byte(head+"\n);"+body), 0o600))

	o := hcasim(t, "run", "--rtl", broken, tempFile(t, "x.yaml", "qp: {timeout: 0}\nsteps:\n- {node: a, post: write, size: 9}\n- {node: a, expect: rdma_write}"))
	assert.Equal(t, 1, o.status, o.stderr)
	assert.Contains(t, o.stdout, "stuck in b: tx_request, from replier to gather; valid and not ready since ")
	assert.Contains(t, o.stdout, "look at: hca_gather, ")
}
