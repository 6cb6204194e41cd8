package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/internal/testcmd"
)

// Under the name hcasim, the test binary is the command.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "hcasim" {
		main()
	}
	m.Run()
}

// shell prepares a script that has hcasim on its PATH, in an empty folder.
func shell(t *testing.T, script string) *testcmd.Command {
	t.Helper()
	succeed(t, "info") // so that the script builds no model
	self, err := os.Executable()
	require.NoError(t, err)
	bin := t.TempDir()
	require.NoError(t, os.Symlink(self, filepath.Join(bin, "hcasim")))
	command := testcmd.New(t, "bash", "-c", script)
	command.Env = append(command.Env, "PATH="+bin+":"+os.Getenv("PATH"))
	return command
}

func left(t *testing.T, command *testcmd.Command, name string) string {
	t.Helper()
	return contents(t, filepath.Join(command.Dir, name))
}

// awaitEnd waits until the process whose ID is in a file has ended.
func awaitEnd(t *testing.T, command *testcmd.Command, file string) {
	t.Helper()
	pid, err := strconv.Atoi(strings.TrimSpace(left(t, command, file)))
	require.NoError(t, err)
	assert.Eventually(t, func() bool { return testcmd.Ended(pid) }, time.Minute, 10*time.Millisecond, "it is still running")
}

func TestAShortageIsOneLineAndStatusTwo(t *testing.T) {
	const full, memory = "no space left on device", "cannot allocate memory; ulimit allows"
	const small = "mkdir small; unshare --map-root-user --mount sh -ec 'mount -t tmpfs -o size=16k tmpfs small; hcasim run "
	succeed(t, "run", "--wave", filepath.Join(t.TempDir(), "wave.fst")) // That is a model of its own.
	for script, want := range map[string]string{
		"hcasim run >/dev/full":        full,
		"hcasim run --json >/dev/full": full,
		"hcasim --help >/dev/full":     full,
		"hcasim regress --seed 1 >/dev/full 2> >(grep -v 'seeds run' >&2)": full,
		"hcasim run --pcap /dev/full >/dev/null":                           full,
		"hcasim run --timeline /dev/full >/dev/null":                       full,
		"exec > >(:); wait $!; hcasim run":                                 "broken pipe",
		"ulimit -n 5; hcasim regress":                                      "too many open files",
		"ulimit -n 24; hcasim regress --param DATA_WIDTH=512 --jobs 64 >/dev/null 2> >(grep -v 'seeds run' >&2)": "too many open files",
		"ulimit -v 400000; hcasim regress": memory,
		"ulimit -f 64; hcasim regress --param DATA_WIDTH=512 >/dev/null 2> >(grep -v 'seeds run' >&2)":           "cannot allocate memory",
		"ulimit -f 64; hcasim run --wave wave.fst":                                                               "file too large",
		"ulimit -v 3000000; echo 'steps: [{node: a, post: write, size: 1000000000}]' >s.yaml; hcasim run s.yaml": memory,
		small + "--wave small/wave.fst >/dev/null'":                                                              full,
	} {
		t.Run(want, func(t *testing.T) {
			command := shell(t, script)
			assert.Equal(t, 2, command.Status())
			assert.Regexp(t, "^(?:building .*\n)*hcasim: .*"+want+".*\n$", command.Text())
		})
	}
}

func TestFourGiBOfAddressSpaceAreEnough(t *testing.T) {
	assert.Contains(t, shell(t, "ulimit -v 4194304; hcasim run && hcasim regress --seeds 2 --jobs 2").Succeed(), "2 passed")
}

func TestAHangupFinishesTheFiles(t *testing.T) {
	server := shell(t, "exec hcasim serve --socket s --timeline trace.json")
	server.StartUntil("serving")
	for range 2 { // from the terminal, and from its shell
		require.NoError(t, server.Process.Signal(syscall.SIGHUP))
	}
	server.Succeed()
	assert.NoFileExists(t, filepath.Join(server.Dir, "s"))
	assert.True(t, json.Valid([]byte(left(t, server, "trace.json"))))
}

func TestAHangupEndsTheCompilers(t *testing.T) {
	command := shell(t, `mkdir bin temp; printf '#!/bin/sh\nsleep 600 & echo $! >%s/new; mv %s/new %s/pid; wait' "$PWD" "$PWD" "$PWD" >bin/verilator
		chmod +x bin/verilator
		PATH=$PWD/bin:$PATH TMPDIR=$PWD/temp HCASIM_CACHE=cache hcasim run & until [ -e pid ]; do sleep 0.01; done
		kill -HUP $!; wait $!; echo "status $? $(ls temp)."`)
	assert.Contains(t, command.Succeed(), "status 130 .")
	awaitEnd(t, command, "pid")
}

func TestAnUnfinishedRegressionDoesNotLookGreen(t *testing.T) {
	for signal, want := range map[syscall.Signal]string{syscall.SIGHUP: `name="seed 1"`, syscall.SIGKILL: `tests="1"`} {
		command := shell(t, "exec hcasim regress --jobs 1 --junit junit.xml --seeds 40")
		command.StartUntil("seeds run")
		require.NoError(t, command.Process.Signal(signal))
		assert.NotZero(t, command.Status())
		assert.Regexp(t, `(?s)errors="1".*<error message="the regression was ended before`, left(t, command, "junit.xml"))
		assert.Contains(t, left(t, command, "junit.xml"), want)
	}

	junit := filepath.Join(t.TempDir(), "junit.xml")
	broken := filepath.Dir(tempFile(t, "hca_top.sv", "module hca_top;\n  wire wire;\nendmodule\n"))
	assert.Equal(t, 2, hcasim(t, "regress", "--rtl", broken, "--junit", junit).status)
	assert.Regexp(t, `(?s)errors="1".*<error message="verilator could not build.*syntax error`, contents(t, junit))
}
