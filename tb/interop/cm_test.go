//go:build interop

package interop

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/internal/testcmd"
)

// A shell runs in the guest, on its control port.
type shell struct {
	conn  net.Conn
	lines *bufio.Scanner
}

// run returns what a command prints, and then a line with its exit status.
func (s shell) run(t *testing.T, command string) (output string) {
	t.Helper()
	require.NoError(t, s.conn.SetDeadline(time.Now().Add(testcmd.Patience)))
	_, err := fmt.Fprintf(s.conn, "{ %s\n} 2>&1 </dev/null; echo \"exit status $?\"\n", command)
	require.NoError(t, err)
	for !strings.Contains(output, "exit status") {
		require.True(t, s.lines.Scan(), "%v, after %q", s.lines.Err(), output)
		output += s.lines.Text() + "\n"
	}
	return output
}

func (s shell) succeed(t *testing.T, command string) {
	t.Helper()
	require.Contains(t, s.run(t, command), "exit status 0\n", command)
}

// Each program runs between Linux's connection manager and ours, with either as the server.
func TestConnectionManager(t *testing.T) {
	t.Run(untaggedIPv4.name, func(t *testing.T) {
		connectManagers(t, untaggedIPv4, []program{
			{"rping -s -V -C 5", "rping -c -V -C 5 -a "},
			{"ucmatose -c 3 -C 4", "ucmatose -c 3 -C 4 -s "},
			{"udaddy -C 4", "udaddy -C 4 -s "},
			{"rdma_server", "rdma_client -s "},
		})
	})
	t.Run(taggedIPv6.name, func(t *testing.T) {
		connectManagers(t, taggedIPv6, []program{
			{"rping -s -V -C 5 -a ::", "rping -c -V -C 5 -a "},
			{"udaddy -C 4 -b ::", "udaddy -C 4 -s "},
		})
	})
}

// A program's client gets the server's address as its last word.
type program struct{ server, client string }

func connectManagers(t *testing.T, on network, programs []program) {
	pcap, guestAddress, rtlAddress := pcapOf(t), on.guest.String(), on.rtl.String()
	simulator, socket := testcmd.Serve(t, on.flags(pcap)...)
	control := startGuest(t, on, filepath.Join(simulator.Dir, "cable"), "sh")
	guest := shell{control, bufio.NewScanner(control)}
	onRTL := func(t *testing.T, command string) *testcmd.Command {
		program := testcmd.New(t, append([]string{testcmd.Hcasim, "exec", "--netns", "--"}, strings.Fields(command)...)...)
		program.Env = append(program.Env, "HCASIM_SOCKET="+socket, "HCASIM_VERBOSE=1")
		return program
	}
	const nobodyListens, refusal = "rping -c -C 1 -p 9 -a ", "RDMA_CM_EVENT_REJECTED, error 8"
	guest.succeed(t, "until rdma link | grep -q ACTIVE && grep -qs '64$' /sys/class/infiniband/rxe0/ports/1/gids/[1-3]; do sleep 0.2; done")

	for _, c := range programs {
		t.Run("Linux serves "+c.server, func(t *testing.T) {
			guest.succeed(t, "timeout 120 "+c.server+" & until rdma resource show cm_id | grep -q LISTEN; do sleep 0.2; done")
			onRTL(t, "timeout 120 "+c.client+guestAddress).Succeed()
			guest.succeed(t, "wait $!")
		})
		t.Run("the RTL serves "+c.server, func(t *testing.T) {
			server := onRTL(t, "timeout 120 "+c.server)
			server.StartUntil("listening at")
			assert.Contains(t, guest.run(t, nobodyListens+rtlAddress), refusal)
			guest.succeed(t, "timeout 120 "+c.client+rtlAddress)
			server.Succeed()
		})
	}
	refused := onRTL(t, nobodyListens+guestAddress)
	assert.NotZero(t, refused.Status())
	assert.Contains(t, refused.Text(), refusal)

	require.NoError(t, simulator.Process.Signal(os.Interrupt))
	simulator.Succeed()
	messages := testcmd.ManagementMessages(t, pcap)
	for _, sender := range []string{guestAddress, rtlAddress} {
		for _, kind := range []string{
			"ConnectRequest", "ConnectReply", "ReadyToUse", "ConnectReject", "DisconnectRequest", "DisconnectReply", "ServiceIDResReq", "ServiceIDResReqResp",
		} {
			assert.Contains(t, messages, sender+" "+kind)
		}
	}
}
