package capi

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/testcmd"
)

func TestMain(m *testing.M) { testcmd.Main(m) }

func hcasimExec(t *testing.T, words ...string) *testcmd.Command {
	t.Helper()
	return testcmd.New(t, append([]string{testcmd.Hcasim, "exec"}, words...)...)
}

// compile builds a C program, and returns its path.
func compile(t *testing.T, words ...string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), "program")
	output, err := exec.Command("gcc", slices.Concat(
		[]string{"-std=gnu2x", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror", "-pthread", "-o", program}, words)...).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return program
}

// compileChecks builds the program in testdata against the real library.
func compileChecks(t *testing.T, flags ...string) string {
	t.Helper()
	sources, err := filepath.Glob("testdata/*.c")
	require.NoError(t, err)
	return compile(t, slices.Concat(flags, sources, []string{"-Iverbs", "-libverbs", "-lmlx5", "-lefa", "-ldl"})...)
}

func TestVerbs(t *testing.T) {
	names := runCases(t, compileChecks(t))
	assert.Subset(t, names, slices.Collect(maps.Keys(alsoChecked)))
}

// runCases runs each case of a program, and returns their names.
func runCases(t *testing.T, program string) []string {
	t.Helper()
	names := strings.Fields(testcmd.New(t, program).Succeed())
	require.NotEmpty(t, names)
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			if name == "the_simulator_dies" {
				killSimulatorUnder(t, program, name)
				return
			}
			command := hcasimExec(t, "--pcap", "wire.pcap", "--", "timeout", "120", program, name)
			output := command.Succeed()
			if check := alsoChecked[name]; check != nil {
				check(t, output, testcmd.Frames(t, filepath.Join(command.Dir, "wire.pcap")))
			}
		})
	}
	return names
}

func killSimulatorUnder(t *testing.T, program, name string) {
	t.Helper()
	server, socket := testcmd.Serve(t)
	check := hcasimExec(t, "--", "timeout", "120", program, name)
	check.Env = append(check.Env, "HCASIM_SOCKET="+socket)
	check.StartUntil("ready")
	require.NoError(t, server.Process.Kill())
	assert.Equal(t, 1, strings.Count(check.Succeed(), "not connected to the simulator"))
}

// alsoChecked has what a case cannot see for itself: the wire, and what the library prints.
var alsoChecked = map[string]func(t *testing.T, output string, frames []roce.Frame){
	"a_node_can_be_named": func(t *testing.T, output string, _ []roce.Frame) {
		assert.Contains(t, output, `HCASIM_NODE is "c", and that node does not exist: the simulator's are a to b`)
		assert.Contains(t, output, `HCASIM_NODE is "b", and that node is taken`)
	},
	"a_delivery_completion_follows_the_data": func(t *testing.T, _ string, frames []roce.Frame) {
		assert.Equal(t, []string{"write of 8", "write of 3000", "read of 0"}, messages(frames))
	},
	"an_inject_completion_does_not_wait_for_the_peer": func(t *testing.T, _ string, frames []roce.Frame) {
		assert.Equal(t, []string{"send of 6"}, messages(frames))
		assert.True(t, slices.ContainsFunc(frames, isRNR))
	},
	"a_write_then_send_is_two_messages": func(t *testing.T, _ string, frames []roce.Frame) {
		assert.Equal(t, []string{"write of 8", "send of 4"}, messages(frames))
		assert.True(t, slices.ContainsFunc(frames, func(f roce.Frame) bool { return string(f.Payload) == "\x11\x22\x33\x44" }))
	},
	"a_fused_write_then_send_is_one": func(t *testing.T, _ string, frames []roce.Frame) {
		assert.Equal(t, []string{"write of 8 with 11223344"}, messages(frames))
	},
	"a_target_is_told_without_receives": func(t *testing.T, _ string, frames []roce.Frame) {
		assert.Equal(t, []string{"write of 10 with 00000000", "write of 20", "write of 30", "read of 40", "atomic"}, messages(frames))
		assert.False(t, slices.ContainsFunc(frames, isRNR))
	},
	"a_sender_takes_unregistered_memory": func(t *testing.T, _ string, frames []roce.Frame) {
		pieces := slices.Repeat([]string{"write of 1024"}, 4)
		assert.Equal(t, append(pieces, "write of 904", "send of 5000", "write of 1"), messages(frames))
	},
}

func isRNR(f roce.Frame) bool { return f.Syndrome.IsRNR() }

// messages describes the requests of one QP, without what was sent again.
func messages(frames []roce.Frame) (list []string) {
	seen, length := map[roce.PSN]bool{}, 0
	for _, f := range frames {
		if f.Opcode.IsResponse() || seen[f.PSN] {
			continue
		}
		if seen[f.PSN], length = true, length+len(f.Payload); !f.Opcode.Last() {
			continue
		}
		text := "atomic"
		switch {
		case f.Opcode.IsSend():
			text = fmt.Sprintf("send of %d", length)
		case f.Opcode == roce.WriteOnlyImm:
			text = fmt.Sprintf("write of %d with %x", length, f.Imm)
		case f.Opcode.IsWrite():
			text = fmt.Sprintf("write of %d", length)
		case f.Opcode == roce.ReadRequest:
			text = fmt.Sprintf("read of %d", f.Length)
		}
		list, length = append(list, text), 0
	}
	return list
}

func TestTheExampleBuildsWithTheInstalledHeader(t *testing.T) {
	packages := testcmd.New(t, testcmd.Hcasim, "headers", "prefix").Succeed()
	query := testcmd.New(t, "pkg-config", "--cflags", "--libs", "hcasimdv")
	query.Env = append(query.Env, "PKG_CONFIG_PATH="+strings.TrimSpace(packages))
	example := compile(t, append([]string{"example/notify.c"}, strings.Fields(query.Succeed())...)...)
	assert.Contains(t, hcasimExec(t, "--", example).Succeed(), "delivered: hello\nimmediate: 42, writes: 1\n")
}

// The library has a hook on dlopen, and the loader must still see who called.
func TestAProgramKeepsItsRunPath(t *testing.T) {
	plugin := compile(t, "-shared", "-fPIC", "testdata/plugin/host.c")
	require.NoError(t, os.Rename(plugin, filepath.Join(filepath.Dir(plugin), "libplugin.so")))
	host := compile(t, "testdata/plugin/host.c", "-Wl,--enable-new-dtags,-rpath,"+filepath.Dir(plugin), "-ldl")
	hcasimExec(t, "--", host).Succeed()
}
