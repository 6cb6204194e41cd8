package capi

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/testcmd"
)

func TestRdmacm(t *testing.T) {
	runCases(t, compile(t, "testdata/rdmacm/events.c", "testdata/check.c", "-Iverbs", "-libverbs", "-lrdmacm"))
}

// A stack is a server on node a and a client on node b, as in docs/stacks.md.
type stack struct {
	// Both sides run command, each with its own words after it.
	name, command, server, client string
	// says is what the two together must print.
	says string
	// wire has how many messages of each kind the pcap must hold, since a stack would as gladly use TCP or shared memory.
	wire wire
	// tcp marks a server that listens for TCP first, and direct a stack that does without the connection manager.
	tcp, direct bool
	// quick is for make test. fragile marks a program that waits for ever if a datagram of its own is lost.
	quick, fragile bool
}

type wire struct{ sends, writes, reads, atomics, immediates, datagrams, ipv6 int }

func stacks() []stack {
	const a, pingpong, pings = "192.0.2.1", "fi_pingpong -c -S 1024 -I 20 ", "1k +20 +=20"
	all := []stack{
		{name: "rping", command: "rping -v -V -C 20", server: "-s", client: "-c -a " + a, says: "ping data: rdma-ping-19",
			wire: wire{sends: 80, writes: 20, reads: 20}, quick: true},
		{name: "rping-ipv6", command: "rping -V -v -C 3", server: "-s -a ::", client: "-c -a 2001:db8::1", says: "ping data: rdma-ping-2",
			wire: wire{sends: 12, writes: 3, reads: 3, ipv6: 18}, quick: true},
		{name: "udaddy-ipv6", command: "udaddy -C 4", server: "-b 2001:db8::1", client: "-s 2001:db8::1", says: "return status 0",
			wire: wire{datagrams: 8, ipv6: 8}, fragile: true},
		{name: "ucmatose", command: "ucmatose -c 8 -C 10", client: "-s " + a, says: "return status 0", wire: wire{sends: 160}},
		{name: "udaddy", command: "udaddy -c 2 -C 10", client: "-s " + a, says: "return status 0", wire: wire{datagrams: 40}, fragile: true},
		{name: "rdma_server", server: "rdma_server", client: "rdma_client -s " + a, says: "rdma_client: end 0", wire: wire{sends: 2}},
		{name: "rstream", command: "rstream -T v -S 3000 -C 4 -I 5", client: "-s " + a, says: "custom", wire: wire{immediates: 40}},
		{name: "fi-msg", command: pingpong + "-p verbs -e msg", client: a, says: pings, wire: wire{sends: 40}, tcp: true, quick: true},
		{name: "fi-dgram", command: pingpong + "-p verbs -e dgram", client: a, says: pings, wire: wire{datagrams: 40}, tcp: true, direct: true, fragile: true},
		{name: "fi-rxm", command: pingpong + "-p 'verbs;ofi_rxm' -e rdm", client: a, says: pings, wire: wire{sends: 40}, tcp: true},
		{name: "fi-hcasim", command: pingpong + "-p hcasim -e msg", client: a, says: pings, wire: wire{sends: 40}, tcp: true, quick: true},
		{name: "fi-hcasim-rxm", command: pingpong + "-p 'hcasim;ofi_rxm' -e rdm -m tagged", client: a, says: pings, wire: wire{sends: 40}, tcp: true, quick: true},
		{name: "fi-hcasim-rxm-shared", command: "FI_OFI_RXM_USE_SRX=1 fi_pingpong -c -S 262144 -I 2 -p 'hcasim;ofi_rxm' -e rdm", client: a,
			says: "256k +2 +=2", wire: wire{sends: 8, reads: 4}, tcp: true},
		{name: "fio", command: "fio --name=rdma --ioengine=rdma --port=7471 --bs=4k --size=256k --iodepth=4", server: "--rw=read",
			client: "--rw=write --verb=write --hostname=" + a, says: `WRITE: .*io=256KiB`, wire: wire{writes: 64}},
	}
	for _, test := range []string{"bw", "lat"} {
		for i, verb := range []string{"write", "send", "read"} {
			name := fmt.Sprintf("ib_%s_%s", verb, test)
			all = append(all, stack{name: name, command: name + " -R -F -s 4096 -n 40", client: a, says: `\n 4096 +40 `,
				wire: []wire{{writes: 40}, {sends: 40}, {reads: 40}}[i], quick: name == "ib_write_bw"})
		}
	}
	for _, provider := range []string{"cma", "scm"} {
		// dtestx gives its peer a second, and the scm provider would resend only after four.
		const dat = "DAPL_ACK_TIMER=14 DAT_OVERRIDE=$DATA/dat-$HCASIM_NODE.conf "
		all = append(all,
			stack{name: "dtest-" + provider, command: dat + "dtest -b 4096 -B 50 -P " + provider, client: "-h " + a, says: "DAPL Test Complete. PASSED",
				wire: wire{writes: 50, reads: 1, sends: 50}, tcp: true, direct: provider == "scm", quick: provider == "cma"},
			stack{name: "dtestx-" + provider, command: dat + "dtestx -P " + provider, client: "-h " + a, says: "immed/atomic test PASSED",
				wire: wire{immediates: 2, atomics: 2}, tcp: true, direct: provider == "scm"})
	}
	for i, test := range []string{"tag_lat", "ucp_put_lat", "ucp_get"} {
		all = append(all, stack{name: "ucx-" + test, command: "UCX_TLS=rc_v,ud_v ucx_perftest -n 50 -w 1 -t " + test, client: a, says: "Final:",
			wire: []wire{{sends: 100}, {writes: 100}, {reads: 50}}[i], tcp: true, direct: true})
	}
	return all
}

// onTwoNodes runs $1 as a server on node a, and once $3 succeeds, $2 as its client on node b.
const onTwoNodes = `
HCASIM_NODE=a HCASIM_VERBOSE=1 timeout 120 sh -c "exec env $1" >server.log 2>&1 & server=$!
trap 'cat server.log' EXIT
until sh -c "$3"; do kill -0 $server; sleep 0.05; done
HCASIM_NODE=b timeout 120 sh -c "exec env $2" || { kill $server; exit 1; }
wait $server`

func (s stack) words() []string {
	listens := "grep -qs 'listening at' server.log"
	if s.tcp {
		listens = "ss -Hltn | grep -q ."
	}
	return []string{"sh", "-ec", onTwoNodes, "pair", s.command + " " + s.server, s.command + " " + s.client, listens}
}

// runStack runs a command that has all sides, and returns it once it has ended.
func runStack(t *testing.T, words []string, flags ...string) *testcmd.Command {
	t.Helper()
	data, err := filepath.Abs("testdata/stacks")
	require.NoError(t, err)
	command := hcasimExec(t, slices.Concat(flags, []string{"--netns", "--pcap", "wire.pcap", "--"}, words)...)
	command.Env = append(command.Env, "DATA="+data)
	command.Status()
	return command
}

// check looks at what the command has left.
func (s stack) check(t *testing.T, command *testcmd.Command) {
	t.Helper()
	require.True(t, command.ProcessState.Success(), command.ProcessState)
	assert.Regexp(t, s.says, command.Text())

	pcap := filepath.Join(command.Dir, "wire.pcap")
	missing, managed := s.wire, 0
	for _, f := range testcmd.Frames(t, pcap) {
		if f.DestQP == 1 {
			managed++
		} else if f.Opcode.Last() {
			missing.tickOff(f.Opcode, f.DstIP.Is6())
		}
	}
	assert.Equal(t, wire{}, missing, "messages that the pcap lacks")
	if !s.direct {
		assert.NotZero(t, managed)
		assert.Len(t, testcmd.ManagementMessages(t, pcap), managed)
	}
}

func (w *wire) tickOff(o roce.Opcode, ipv6 bool) {
	reliable := o.Service() == roce.RC
	for count, is := range map[*int]bool{
		&w.sends: reliable && o.IsSend(), &w.writes: o.IsWrite(), &w.reads: o == roce.ReadRequest, &w.atomics: o.Has(roce.AtomicETH),
		&w.immediates: o.IsWrite() && o.Has(roce.ImmDt), &w.datagrams: !reliable, &w.ipv6: ipv6,
	} {
		if is && *count > 0 {
			*count--
		}
	}
}

func TestQuickStacks(t *testing.T) {
	for _, s := range stacks() {
		if s.quick {
			t.Run(s.name, func(t *testing.T) { s.check(t, runStack(t, s.words())) })
		}
	}
}
