//go:build long

package capi

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/rtl"
)

// The command here would never end by itself.
func TestExecEndsWhenTheRTLFails(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, rtl.Sources))
	top := filepath.Join(dir, "hca_top.sv")
	source, err := os.ReadFile(top)
	require.NoError(t, err)
	const planted = `always_ff @(posedge clk_i) if (!rst_i) assert (!s_axil_awvalid) else $error("planted");` + "\nendmodule"
	require.NoError(t, os.WriteFile(top, []byte(strings.Replace(string(source), "endmodule", planted, 1)), 0o644))

	command := hcasimExec(t, "--rtl", dir, "--", "sh", "-c", "ibv_devinfo; exec sleep infinity")
	assert.Equal(t, 1, command.Status())
	assert.Contains(t, command.Text(), "planted")
}

func TestProgramsWithAddressSanitizer(t *testing.T) {
	command := hcasimExec(t, "--", compileChecks(t, "-fsanitize=address"), "threads_open_and_use_contexts_at_once")
	command.Env = append(command.Env, "ASAN_OPTIONS=detect_leaks=0") // the case leaves its objects to ibv_close_device
	command.Succeed()
}

func TestProgramsAsTheyCome(t *testing.T) {
	for _, program := range []string{
		"ibv_rc_pingpong -g 0", "ibv_uc_pingpong -g 0", "ibv_ud_pingpong -g 0", "ibv_srq_pingpong -g 0",
		"ib_send_lat", "ib_write_lat", "ib_read_lat", "ib_atomic_lat", "ib_atomic_bw",
		"ib_send_lat -e -n 100", "ib_send_lat -c UD -n 100", "ib_send_bw --use-srq -s 1024 -n 1000",
		"ib_write_bw -c UC -s 1024", "ib_write_bw -b -q 4 -s 512 -n 500", "ib_read_bw -s 4096 -D 2",
	} {
		t.Run(program, func(t *testing.T) { pairCommand(t, nil, program).Succeed() })
	}
}
