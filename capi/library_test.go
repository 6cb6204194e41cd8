package capi

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/internal/testcmd"
)

func TestMain(m *testing.M) { testcmd.Main(m) }

func hcasimExec(t *testing.T, words ...string) *testcmd.Command {
	t.Helper()
	return testcmd.New(t, append([]string{testcmd.Hcasim, "exec"}, words...)...)
}

// compileChecks builds the program in testdata against the real library.
func compileChecks(t *testing.T, flags ...string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), "check")
	sources, err := filepath.Glob("testdata/*.c")
	require.NoError(t, err)
	output, err := exec.Command("gcc", slices.Concat(
		[]string{"-std=gnu2x", "-D_GNU_SOURCE", "-O1", "-Wall", "-Wextra", "-Werror", "-pthread", "-o", program},
		flags, sources, []string{"-libverbs"})...).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return program
}

func TestVerbs(t *testing.T) {
	program := compileChecks(t)
	names := strings.Fields(testcmd.New(t, program).Succeed())
	require.NotEmpty(t, names)
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			if name != "the_simulator_dies" {
				hcasimExec(t, "--", "timeout", "60", program, name).Succeed()
				return
			}
			server, socket := testcmd.Serve(t)
			check := hcasimExec(t, "--", "timeout", "60", program, name)
			check.Env = append(check.Env, "HCASIM_SOCKET="+socket)
			check.StartUntil("ready")
			require.NoError(t, server.Process.Kill())
			assert.Contains(t, check.Succeed(), "not connected to the simulator")
		})
	}
}

// leftToTheRealLibrary are its functions that take none of our objects.
var leftToTheRealLibrary = []string{
	"ibv_copy_ah_attr_from_kern", "ibv_copy_path_rec_from_kern", "ibv_copy_path_rec_to_kern", "ibv_copy_qp_attr_from_kern",
	"ibv_dofork_range", "ibv_dontfork_range", "ibv_get_sysfs_path", "ibv_read_sysfs_file", "ibv_register_driver",
	"ibv_event_type_str", "ibv_node_type_str", "ibv_port_state_str", "ibv_wc_status_str", "ibv_wr_opcode_str",
	"ibv_rate_to_mbps", "ibv_rate_to_mult", "mbps_to_ibv_rate", "mult_to_ibv_rate",
}

// A verb that the front lacks would reach the real library with our object, and crash.
func TestExportsMatchTheRealLibrary(t *testing.T) {
	front, err := Find(t.Context(), os.Stderr)
	require.NoError(t, err)
	system := strings.TrimSpace(testcmd.New(t, "gcc", "-print-file-name=libibverbs.so").Succeed())

	want := slices.DeleteFunc(publicFunctions(t, system), func(name string) bool { return slices.Contains(leftToTheRealLibrary, name) })
	want = append(want, "ibv_query_gid_type") // private, but ibv_devinfo and pyverbs call it
	assert.ElementsMatch(t, want, publicFunctions(t, front))
}

func publicFunctions(t *testing.T, path string) []string {
	t.Helper()
	library, err := elf.Open(path)
	require.NoError(t, err)
	defer func() { assert.NoError(t, library.Close()) }()
	symbols, err := library.DynamicSymbols()
	require.NoError(t, err)
	versions, _ := library.DynamicVersions() // the front has none

	var names []string
	for _, symbol := range symbols {
		private := slices.ContainsFunc(versions, func(v elf.DynamicVersion) bool {
			return v.Index == symbol.VersionIndex.Index() && strings.Contains(v.Name, "PRIVATE")
		})
		if symbol.Section != elf.SHN_UNDEF && elf.ST_TYPE(symbol.Info) == elf.STT_FUNC && !private {
			names = append(names, symbol.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
