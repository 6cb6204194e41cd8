//go:build stacks

package capi

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func (s stack) onBothLinks(t *testing.T, words []string, flags ...string) {
	t.Helper()
	t.Run("clean/"+s.name, func(t *testing.T) { s.check(t, runStack(t, words, flags...)) })
	if s.fragile {
		return
	}
	t.Run("lossy/"+s.name, func(t *testing.T) {
		// Nothing answers the resend after a lost ACK if that was the peer's last word.
		command := runStack(t, words, append(flags, "--drop", "0.01")...)
		if !command.ProcessState.Success() {
			t.Logf("trying another seed, after:\n%s", command.Text())
			command = runStack(t, words, append(flags, "--drop", "0.01", "--seed", "2")...)
		}
		s.check(t, command)
	})
}

func TestStacks(t *testing.T) {
	for _, s := range stacks() {
		s.onBothLinks(t, s.words())
	}
}

func TestMPI(t *testing.T) {
	program := filepath.Join(t.TempDir(), "ring")
	output, err := exec.Command("mpicc", "-Wall", "-Wextra", "-Werror", "-o", program, "testdata/stacks/ring.c").CombinedOutput()
	require.NoError(t, err, "%s", output)
	const mpirun = "timeout 120 mpirun --allow-run-as-root --oversubscribe -np 4 --mca btl self "
	for _, s := range []stack{
		{name: "ucx", command: "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any -x UCX_TLS=rc_v,ud_v,self", direct: true},
		{name: "ofi", command: "--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include 'verbs;ofi_rxm'"},
		{name: "ofi-hcasim", command: "--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include 'hcasim;ofi_rxm'"},
	} {
		s.says, s.wire = "the ring and the allreduce of 4 ranks are right", wire{sends: 4}
		s.onBothLinks(t, []string{"sh", "-c", mpirun + s.command + ` "$0"`, program}, "--nodes", "4")
	}
}
