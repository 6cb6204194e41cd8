package capi

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/internal/testcmd"
)

func TestExecStatus(t *testing.T) {
	for name, test := range map[string]struct {
		words  []string
		status int
		output string
	}{
		"the command's":       {[]string{"--", "sh", "-c", "echo $0; exit 7", "a b;$c"}, 7, "a b;$c\n"},
		"without the dashes":  {[]string{"sh", "-c", "exit 3"}, 3, ""},
		"death by a signal":   {[]string{"--", "sh", "-c", "kill -USR1 $$"}, 128 + int(syscall.SIGUSR1), ""},
		"no command":          {nil, 2, "no command to run"},
		"an unknown command":  {[]string{"--", "no-such-program"}, 2, "cannot run no-such-program"},
		"a bad flag value":    {[]string{"--nodes", "99", "--", "true"}, 2, "the number of nodes is 99"},
		"an unwritable file":  {[]string{"--pcap", "no/such.pcap", "--", "true"}, 2, "--pcap"},
		"a missing RTL":       {[]string{"--rtl", "nowhere", "--", "true"}, 2, "nowhere"},
		"no simulator is set": {[]string{"--", "env", "-u", "HCASIM_SOCKET", "ibv_devinfo"}, 1, "HCASIM_SOCKET is not set"},
	} {
		t.Run(name, func(t *testing.T) {
			command := hcasimExec(t, test.words...)
			assert.Equal(t, test.status, command.Status())
			assert.Contains(t, command.Text(), test.output)
		})
	}
}

func TestExecPassesOnSignalsAndCleansUp(t *testing.T) {
	command := hcasimExec(t, "--", "sh", "-c", `trap 'ibv_devinfo; exit 9' TERM; echo "$HCASIM_SOCKET" >name; echo ready; while sleep 0.05; do :; done`)
	command.StartUntil("ready")
	require.NoError(t, command.Process.Signal(syscall.SIGTERM))
	assert.Equal(t, 9, command.Status())
	assert.Contains(t, command.Text(), "PORT_ACTIVE", "the simulator must outlast the signal")

	name, err := os.ReadFile(filepath.Join(command.Dir, "name"))
	require.NoError(t, err)
	assert.NoDirExists(t, filepath.Dir(string(name)))
}

func TestExecSaysWhenNoAdapterIsFree(t *testing.T) {
	command := confinedExec(t, "--nodes", "1", "--", "sh", "-c",
		`ibv_rc_pingpong -g 0 & until ss -Hltn | grep -q .; do sleep 0.02; done; ibv_devinfo; status=$?; kill $!; exit $status`)
	assert.NotZero(t, command.Status())
	assert.Regexp(t, `no adapter is free.*--nodes`, command.Text())
}

func TestExecJoinsAServer(t *testing.T) {
	_, socket := testcmd.Serve(t)
	join := func(socket string, words ...string) *testcmd.Command {
		command := hcasimExec(t, words...)
		command.Env = append(command.Env, "HCASIM_SOCKET="+socket)
		return command
	}
	relative := join("socket", "--", "sh", "-c", "cd / && ibv_devinfo")
	relative.Dir = filepath.Dir(socket)
	assert.Contains(t, relative.Succeed(), "PORT_ACTIVE")

	for want, command := range map[string]*testcmd.Command{
		"--drop has no effect": join(socket, "--drop", "0.1", "--", "true"),
		socket + ".gone":       join(socket+".gone", "--", "true"),
	} {
		assert.Equal(t, 2, command.Status())
		assert.Contains(t, command.Text(), want)
	}
}

func TestExecWritesATimeline(t *testing.T) {
	command := pairCommand(t, []string{"--timeline", "trace.json"}, "ibv_rc_pingpong -g 0 -n 2")
	command.Succeed()
	trace, err := os.ReadFile(filepath.Join(command.Dir, "trace.json"))
	require.NoError(t, err)
	assert.True(t, json.Valid(trace))
	assert.Contains(t, string(trace), "doorbell")
}

func TestVerboseGivesTheReason(t *testing.T) {
	command := hcasimExec(t, "--", compileChecks(t), "bad_attributes_are_refused")
	command.Env = append(command.Env, "HCASIM_VERBOSE=1")
	assert.Contains(t, command.Succeed(), "hcasim: MaxInline is 4096; it must be from 0 to")
}

// A release has the library beside the command. This one stands where LD_PRELOAD cannot name it.
func TestExecTakesAShippedLibrary(t *testing.T) {
	cached, err := Find(t.Context(), os.Stderr)
	require.NoError(t, err)
	release := filepath.Join(t.TempDir(), "a b:c")
	library, err := load()
	require.NoError(t, err)
	shipped := library.shippedIn(release)
	require.NoError(t, os.CopyFS(shipped, os.DirFS(filepath.Dir(cached))))
	require.NoError(t, os.Link(testcmd.Hcasim, filepath.Join(release, "hcasim")))

	command := testcmd.New(t, filepath.Join(release, "hcasim"), "exec", "--", "sh", "-c", `ibv_devinfo && fi_info -p hcasim && realpath "$LD_PRELOAD"`)
	command.Env = append(command.Env, "TMPDIR=/"+strings.Repeat("long", 40), "LD_PRELOAD=")
	assert.Contains(t, command.Succeed(), shipped)
}

func TestExecNamesAMissingTool(t *testing.T) {
	for want, setting := range map[string]string{
		"it needs Go":                         "PATH=/nowhere",
		"sudo apt-get install gcc":            "CC=no-such-compiler",
		"sudo apt-get install libibverbs-dev": "CC=gcc -nostdinc",
	} {
		command := hcasimExec(t, "--", "/bin/true")
		command.Env = append(command.Env, "HCASIM_CACHE="+t.TempDir(), setting)
		assert.Equal(t, 2, command.Status())
		assert.Contains(t, command.Text(), want)
	}
}

func TestExecTakesParameters(t *testing.T) {
	program := compileChecks(t)
	for _, name := range []string{"an_immediate_is_carried_or_refused", "the_device_and_a_request_state_their_limits"} {
		command := hcasimExec(t, "--param", "IMMEDIATE=0", "--", program, name)
		command.Env = append(command.Env, "BUILT_WITHOUT_IMMEDIATE=1")
		command.Succeed()
	}
}
