//go:build interop

package interop

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/testcmd"
)

func TestMain(m *testing.M) { testcmd.Main(m) }

func TestCleanLink(t *testing.T) {
	sides, frames := session(t, untaggedIPv4, cleanCases)
	for _, side := range sides {
		assert.NotZero(t, count(frames, side, func(f roce.Frame) bool { return f.Syndrome.IsRNR() }), "RNR NAKs from %s", side.name)
	}
}

func TestWindows(t *testing.T) {
	sides, frames := session(t, untaggedIPv4, windowCases)
	for _, side := range sides {
		for _, op := range []roce.Opcode{roce.SendOnlyInvalidate, roce.SendLastInvalidate} {
			assert.NotZero(t, count(frames, side, func(f roce.Frame) bool { return f.Opcode == op }), "%v from %s", op, side.name)
		}
	}
}

func TestFlushAndAtomicWrite(t *testing.T) { session(t, untaggedIPv4, placementCases) }

func TestOtherNetworks(t *testing.T) {
	for _, on := range []network{untaggedIPv6, taggedIPv4, taggedIPv6} {
		t.Run(on.name, func(t *testing.T) {
			sides, frames := session(t, on, cleanCases)
			onNetwork := func(f roce.Frame) bool { return f.VLAN == on.vlan && f.Tagged == (on.vlan != 0) }
			assert.Equal(t, []any{on.guest, on.rtl}, []any{sides[0].ip, sides[1].ip})
			assert.Equal(t, len(frames), count(frames, sides[0], onNetwork)+count(frames, sides[1], onNetwork))
		})
	}
}

func TestLossyLink(t *testing.T) {
	sides, frames := session(t, untaggedIPv4, lossyCases, "--drop", "0.03", "--duplicate", "0.02", "--reorder", "0.02", "--corrupt", "0.01")
	for _, side := range sides {
		type packet struct {
			qpn uint32
			psn roce.PSN
		}
		seen := map[packet]bool{}
		resent := count(frames, side, func(f roce.Frame) bool {
			if f.Opcode.IsResponse() {
				return false
			}
			again := seen[packet{f.DestQP, f.PSN}]
			seen[packet{f.DestQP, f.PSN}] = true
			return again
		})
		naks := count(frames, side, func(f roce.Frame) bool { return f.Syndrome == roce.NakSequence })
		t.Logf("%s resent %d packets and sent %d sequence NAKs", side.name, resent, naks)
		assert.NotZero(t, resent, side.name)
		assert.NotZero(t, naks, side.name)
	}
}

func count(frames []roce.Frame, from *peer, match func(roce.Frame) bool) (n int) {
	for _, frame := range frames {
		if frame.SrcIP == from.ip && match(frame) {
			n++
		}
	}
	return n
}

// session runs the cases between a new guest and the RTL. It returns the two
// sides and their frames, which also stay in a pcap beside the guest.
func session(t *testing.T, on network, cases []trafficCase, flags ...string) ([]*peer, []roce.Frame) {
	t.Helper()
	pcap := pcapOf(t)
	server, socket := testcmd.Serve(t, append(flags, on.flags(pcap)...)...)
	cable := filepath.Join(server.Dir, "cable")
	if slices.ContainsFunc(cases, func(c trafficCase) bool { return c.name == "FLUSH" }) {
		cable = mendFlushes(t, cable)
	}
	guest := openPeer(t, softRoCE, startGuest(t, on, cable, "peer"))

	control, peerEnd := socketPair(t)
	program := testcmd.New(t, testcmd.Hcasim, "exec", "--", guestFile(t, "peer"))
	program.Env = append(program.Env, "HCASIM_SOCKET="+socket)
	program.Stdin, program.Stdout = peerEnd, peerEnd
	require.NoError(t, program.Start())
	require.NoError(t, peerEnd.Close())
	rtl := openPeer(t, "the RTL", control)

	runCases(t, guest, rtl, cases)

	require.NoError(t, control.Close())
	program.Succeed()
	require.NoError(t, server.Process.Signal(os.Interrupt))
	server.Succeed()
	return []*peer{guest, rtl}, testcmd.Frames(t, pcap)
}
