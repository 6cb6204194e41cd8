package main

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/hcasim/hcasim/internal/testcmd"
)

// eachExec tries a test with each of the ways in which exec starts a program.
func eachExec(t *testing.T, test func(t *testing.T, exec string)) {
	for name, exec := range map[string]string{
		"plain": "exec hcasim exec --", "netns": "exec hcasim exec --netns --", "guarded": "ulimit -d 8000000; exec hcasim exec --",
	} {
		t.Run(name, func(t *testing.T) { test(t, exec) })
	}
}

// counting prints the name of each signal that it gets, and ends with the last.
const counting = ` bash -c 'for s in INT HUP QUIT USR1 USR2 ALRM WINCH RTMIN+3; do trap "echo got $s" $s; done
	trap "exit 9" TERM; echo ready; while :; do sleep 0.02; done'`

func await(t *testing.T, command *testcmd.Command, text string) {
	t.Helper()
	require.Eventually(t, func() bool { return strings.Contains(command.Text(), text) }, time.Minute, 5*time.Millisecond, "waiting for %q", text)
}

// inTerminal makes the command the foreground of a terminal, and returns its keyboard.
func inTerminal(t *testing.T, command *testcmd.Command) *os.File {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	require.NoError(t, err)
	require.NoError(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(keyboard.Fd()), unix.TIOCGPTN)
	require.NoError(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = terminal.Close(), keyboard.Close() })
	command.Stdin, command.SysProcAttr = terminal, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	return keyboard
}

func TestExecPassesEachSignalOnce(t *testing.T) {
	eachExec(t, func(t *testing.T, exec string) {
		command := shell(t, "set -- env --default-signal=INT,QUIT; "+strings.Replace(exec, "exec hcasim", `exec "$@" hcasim`, 1)+counting)
		keyboard := inTerminal(t, command)
		command.StartUntil("ready")
		for _, name := range []string{"INT", "HUP", "QUIT", "USR1", "USR2", "ALRM", "WINCH"} {
			require.NoError(t, command.Process.Signal(unix.SignalNum("SIG"+name)))
			await(t, command, "got "+name)
		}
		require.NoError(t, command.Process.Signal(syscall.Signal(37)))
		await(t, command, "got RTMIN+3")
		_, err := keyboard.WriteString("\x03")
		require.NoError(t, err)
		await(t, command, "got RTMIN+3\ngot INT")
		require.NoError(t, command.Process.Signal(syscall.SIGTERM))
		assert.Equal(t, 9, command.Status())
		assert.Equal(t, 2, strings.Count(command.Text(), "got INT"))
	})
}

func TestCtrlCEndsAScriptThatRunsExec(t *testing.T) {
	command := shell(t, `exec env --default-signal=INT bash -c 'hcasim exec -- sh -c "echo ready; exec sleep 600"; echo went on'`)
	keyboard := inTerminal(t, command)
	command.StartUntil("ready")
	_, err := keyboard.WriteString("\x03")
	require.NoError(t, err)
	assert.NotZero(t, command.Status())
	assert.NotContains(t, command.Text(), "went on")
}

func TestExecHandsDownWhatEnvWould(t *testing.T) {
	eachExec(t, func(t *testing.T, exec string) {
		command := shell(t, `echo 'grep SigIgn /proc/$$/status; ls /proc/self/fd; ulimit -n; id -u; cat; env | grep HCASIM_G; echo "[$1] $2" >&2' >script
			chmod +x script; PATH=.:$PATH; trap '' HUP PIPE TERM USR1 QUIT; ulimit -Sn 500; exec 3</dev/null 7</dev/null
			(`+exec+` true) >/dev/null 2>&1
			echo in | env script '' 'a b' >want 2>&1
			echo in | (`+exec+` script '' 'a b') >got 2>&1`)
		command.Succeed()
		assert.Contains(t, left(t, command, "want"), "in\n[] a b\n")
		assert.Equal(t, left(t, command, "want"), left(t, command, "got"))
	})
}

func TestAKilledExecTakesItsChildAlong(t *testing.T) {
	eachExec(t, func(t *testing.T, exec string) {
		command := shell(t, "export TMPDIR=$PWD; "+exec+` sh -c 'echo $$ >pid; echo "$HCASIM_SOCKET" >socket; echo ready; exec sleep 600'`)
		command.StartUntil("ready")
		require.NoError(t, command.Process.Kill())
		awaitEnd(t, command, "pid")
		assert.NoError(t, os.RemoveAll(strings.TrimSuffix(left(t, command, "socket"), "/socket\n")))
	})
}

func TestExecWithANetworkOfItsOwn(t *testing.T) {
	// As a user without rights, in a network with nothing in it.
	const user = "unshare --net --map-user=1000 --map-group=1000 "
	output := shell(t, user+`hcasim exec --netns --nodes 3 -- sh -ec '
		PATH=$PATH:/usr/sbin:/sbin; id -u; grep -E "Cap(Inh|Eff|Amb)" /proc/self/status; ip -brief -4 address; ip route
		timeout 120 ibv_rc_pingpong -g 0 -n 2 & until ss -Hltn | grep -q .; do sleep 0.02; done
		timeout 120 ibv_rc_pingpong -g 0 -n 2 192.0.2.3; wait $!'`).Succeed()
	assert.Regexp(t, `(?m)^1000\n(Cap\w+:\s+0+\n){3}lo .*\nsim0\S* +UP +192.0.2.1/24 192.0.2.2/24 192.0.2.3/24 *\n192.0.2.0/24 dev sim0 .*\n +local address`, output)
	assert.Equal(t, 2, strings.Count(output, "2 iters in"))

	// That limit is the new user namespace's own.
	forbidden := shell(t, `unshare --map-root-user sh -ec 'echo 0 >/proc/sys/user/max_user_namespaces; hcasim exec --netns -- true'`)
	assert.Equal(t, 2, forbidden.Status())
	assert.Contains(t, forbidden.Text(), "sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0")
}
