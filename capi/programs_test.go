package capi

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/ethernet"
	"github.com/hcasim/hcasim/internal/testcmd"
)

// confined runs its arguments as a user without any capability, in a network
// namespace that has only loopback: the servers below listen on every address.
var confined = []string{
	"unshare", "--net", "--map-user=1000", "--map-group=1000", "--keep-caps", "sh", "-ec",
	`PATH=$PATH:/usr/sbin:/sbin ip link set lo up; exec setpriv --inh-caps=-all --ambient-caps=-all "$@"`, "confined",
}

// pair runs its arguments as a server, and again as that server's client.
const pair = `
grep -q '^CapEff:[[:space:]]*0*$' /proc/self/status
timeout 120 "$@" & server=$!
until ss -Hltn | grep -q .; do kill -0 $server; sleep 0.02; done
timeout 120 "$@" 127.0.0.1 || { kill $server; exit 1; }
wait $server`

func confinedExec(t testing.TB, words ...string) *testcmd.Command {
	t.Helper()
	return testcmd.New(t, slices.Concat(confined, []string{testcmd.Hcasim, "exec"}, words)...)
}

func pairCommand(t testing.TB, flags []string, program string) *testcmd.Command {
	t.Helper()
	return confinedExec(t, slices.Concat(flags, []string{"--", "sh", "-ec", pair, "pair"}, strings.Fields(program))...)
}

func TestDevinfo(t *testing.T) {
	output := confinedExec(t, "--", "ibv_devinfo", "-v").Succeed()
	for _, line := range []string{
		`hca_id:\s+hcasim0`, `max_qp:\s+1024`, `max_sge:\s+32`, `atomic_cap:\s+ATOMIC_HCA`, `state:\s+PORT_ACTIVE`,
		`active_mtu:\s+4096`, `link_layer:\s+Ethernet`, `GID\[  0\]:\s+::ffff:192\.0\.2\.1, RoCE v2`,
		`GID\[  1\]:\s+2001:db8::1, RoCE v2`,
	} {
		assert.Regexp(t, line, output)
	}
}

func TestTheFlagsIPAndVLANReachTheWire(t *testing.T) {
	for _, program := range []string{"ibv_rc_pingpong", "ibv_ud_pingpong"} {
		command := pairCommand(t, []string{"--ip", "6", "--vlan", "100", "--pcap", "wire.pcap"}, program+" -g 0 -l 5 -n 2")
		assert.Contains(t, command.Succeed(), "GID 2001:db8::1")
		frames := testcmd.Frames(t, filepath.Join(command.Dir, "wire.pcap"))
		assert.GreaterOrEqual(t, len(frames), 4)
		for _, f := range frames {
			assert.Equal(t, "true 100 5", fmt.Sprint(f.DstIP.Is6(), f.VLAN, f.Priority), program)
		}
	}
}

func TestTheSwitchsFlagsReachTheAdapters(t *testing.T) {
	command := pairCommand(t, strings.Fields("--pfc --ecn --queue 65536 --gbps 25 --delay 2us --pcap wire.pcap"), "ibv_rc_pingpong -g 0 -n 2")
	command.Succeed()
	frames := testcmd.Frames(t, filepath.Join(command.Dir, "wire.pcap"))
	assert.GreaterOrEqual(t, len(frames), 4)
	for _, f := range frames {
		assert.EqualValues(t, ethernet.ECT0, f.TOS)
	}
}

// A flow is what one host's messages of one kind must amount to on the wire.
type flow struct {
	fromClient bool
	service    roce.Opcode
	kind       func(roce.Opcode) bool
}

func isFetchAdd(o roce.Opcode) bool     { return o == roce.FetchAdd }
func isAtomicAnswer(o roce.Opcode) bool { return o == roce.AtomicAcknowledge }

func bothWays(service roce.Opcode, kind func(roce.Opcode) bool) []flow {
	return []flow{{true, service, kind}, {false, service, kind}}
}

func TestPrograms(t *testing.T) {
	const iterations = 40
	sends, writes := bothWays(roce.RC, roce.Opcode.IsSend), bothWays(roce.RC, roce.Opcode.IsWrite)
	reads := []flow{{false, roce.RC, roce.Opcode.IsReadResponse}}
	atomics := []flow{{true, roce.RC, isFetchAdd}, {false, roce.RC, isAtomicAnswer}}
	for _, test := range []struct {
		program string
		size    int
		flows   []flow
	}{
		{"ibv_rc_pingpong -g 0", 4096, sends},
		{"ibv_rc_pingpong -g 0 -e", 4096, sends},
		{"ibv_rc_pingpong -g 0 -c", 10000, sends},
		{"ibv_rc_pingpong -g 0 -N", 4096, sends},
		{"ibv_rc_pingpong -g 0 -t", 1, sends},
		{"ibv_uc_pingpong -g 0", 4096, bothWays(roce.UC, roce.Opcode.IsSend)},
		{"ibv_ud_pingpong -g 0", 2048, bothWays(roce.UD, roce.Opcode.IsSend)},
		{"ibv_srq_pingpong -g 0 -q 4", 4096, sends},
		{"ib_send_lat -F", 2, sends},
		{"ib_write_lat -F", 2, writes},
		{"ib_read_lat -F", 2, reads},
		{"ib_atomic_lat -F", 0, atomics},
		{"ib_send_bw -F", 65536, sends[:1]},
		{"ib_write_bw -F", 65536, writes[:1]},
		{"ib_read_bw -F", 65536, reads},
		{"ib_atomic_bw -F", 0, atomics},
	} {
		t.Run(test.program, func(t *testing.T) {
			program := fmt.Sprintf("%s -n %d", test.program, iterations)
			if test.size > 0 {
				program += fmt.Sprintf(" -s %d", test.size)
			}
			command := pairCommand(t, []string{"--pcap", "wire.pcap"}, program)
			assert.NotContains(t, command.Succeed(), "invalid data") // which -c only prints

			frames := testcmd.Frames(t, filepath.Join(command.Dir, "wire.pcap"))
			for _, f := range test.flows {
				messages, bytes := f.measure(frames)
				assert.GreaterOrEqual(t, messages, iterations, "from the client: %v", f.fromClient)
				assert.GreaterOrEqual(t, bytes, iterations*test.size, "from the client: %v", f.fromClient)
			}
		})
	}
}

// measure knows the hosts by their order: a server opens the device before it listens.
func (f flow) measure(frames []roce.Frame) (messages, bytes int) {
	from := map[bool]netip.Addr{false: client.IP(0), true: client.IP(1)}[f.fromClient]
	for _, frame := range frames {
		if frame.SrcIP == from && frame.Opcode.Service() == f.service && f.kind(frame.Opcode) {
			bytes += len(frame.Payload)
			if frame.Opcode.Last() {
				messages++
			}
		}
	}
	return messages, bytes
}

func TestLinkFaultsReachPrograms(t *testing.T) {
	command := pairCommand(t, []string{"--pcap", "wire.pcap", "--drop", "0.05"}, "ib_write_bw -F -n 20 -s 16384 -m 1024")
	command.Succeed()
	frames := testcmd.Frames(t, filepath.Join(command.Dir, "wire.pcap"))
	assert.True(t, slices.ContainsFunc(frames, func(f roce.Frame) bool { return f.Syndrome == roce.NakSequence }))
}

// BenchmarkPingpong is ibv_rc_pingpong as it comes: 1,000 round trips of 4 KiB, with the start of the simulator.
func BenchmarkPingpong(b *testing.B) {
	confinedExec(b, "--", "true").Succeed() // fills the caches
	for b.Loop() {
		assert.Contains(b, pairCommand(b, nil, "ibv_rc_pingpong -g 0").Succeed(), "1000 iters in")
	}
}
