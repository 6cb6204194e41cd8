package qemu

import (
	"encoding/binary"
	"encoding/hex"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/hca/roce"
)

var (
	guestMAC = net.HardwareAddr{0x52, 0x54, 0, 0x12, 0x34, 0x56}
	otherMAC = net.HardwareAddr{0x52, 0x54, 0, 0x12, 0x34, 0x57}
	guestIP  = netip.MustParseAddr("192.0.2.100")
	otherIP  = netip.MustParseAddr("192.0.2.101")
)

func whoHas(ip netip.Addr) []byte {
	return message{question, 0, host{guestMAC, guestIP}, host{ip: ip}}.encode()
}

func fromAdapter(to net.HardwareAddr, psn roce.PSN) []byte {
	frame := roce.Frame{
		DstMAC: [6]byte(to), SrcMAC: [6]byte(client.MAC(0)), SrcIP: client.IP(0), DstIP: guestIP,
		Opcode: roce.SendOnly, PSN: psn,
	}
	return frame.Encode()
}

func recordingNeighbor() (*neighbor, *[][]byte) {
	var sent [][]byte
	return newNeighbor(2, func(frame []byte) { sent = append(sent, frame) }), &sent
}

func TestARPIsAnsweredForAdaptersOnly(t *testing.T) {
	n, sent := recordingNeighbor()
	assert.True(t, n.fromGuest(whoHas(client.IP(2))), "there are two adapters, so this is for another guest")
	assert.Empty(t, *sent)

	assert.False(t, n.fromGuest(whoHas(client.IP(1))))
	require.Len(t, *sent, 1)
	assert.Equal(t, []byte{
		0x52, 0x54, 0, 0x12, 0x34, 0x56, 2, 0, 0, 0, 0, 2, 8, 6,
		0, 1, 8, 0, 6, 4, 0, 2,
		2, 0, 0, 0, 0, 2, 192, 0, 2, 2,
		0x52, 0x54, 0, 0x12, 0x34, 0x56, 192, 0, 2, 100,
	}, (*sent)[0][:42])
}

func TestFramesWaitForTheGuestsAddress(t *testing.T) {
	n, sent := recordingNeighbor()
	const overflow = 3
	for psn := range roce.PSN(maxHeld + overflow) {
		n.fromSwitch(fromAdapter(client.MAC(99), psn))
	}
	assert.Equal(t, message{question, 0, host{client.MAC(0), client.IP(0)}, host{ip: guestIP}}.encode(), (*sent)[0])

	*sent = nil
	assert.False(t, n.fromGuest(message{answer, 0, host{guestMAC, guestIP}, host{client.MAC(0), client.IP(0)}}.encode()))
	n.fromSwitch(fromAdapter(client.MAC(99), maxHeld+overflow))
	require.Len(t, *sent, maxHeld+1)
	for i, frame := range *sent {
		assert.Equal(t, fromAdapter(guestMAC, roce.PSN(overflow+i)), frame)
	}
}

func TestNeighboursAreDiscoveredOnEachVLAN(t *testing.T) {
	n, sent := recordingNeighbor()
	far, near := host{guestMAC, client.IPv6(99)}, host{client.MAC(0), client.IPv6(0)}
	assert.False(t, n.fromGuest(message{question, 7, far, host{ip: near.ip}}.encode()))
	require.Len(t, *sent, 1)
	assert.Equal(t, "525400123456"+"020000000001"+"81000007"+"86dd"+"6000000000203aff"+
		"20010db8000000000000000000000001"+"20010db8000000000000000000000064"+
		"88008a11"+"60000000"+"20010db8000000000000000000000001"+"0201020000000001", hex.EncodeToString((*sent)[0]))

	onVLAN8 := func(to net.HardwareAddr) []byte {
		return (&roce.Frame{DstMAC: [6]byte(to), SrcMAC: [6]byte(near.mac), Tagged: true, VLAN: 8, SrcIP: near.ip, DstIP: far.ip}).Encode()
	}
	n.fromSwitch(onVLAN8(client.MAC(99)))
	assert.Equal(t, message{question, 8, near, host{ip: far.ip}}, decode((*sent)[1]), "the guest is known only on VLAN 7")
	assert.False(t, n.fromGuest(message{answer, 8, far, near}.encode()))
	assert.Equal(t, [][]byte{onVLAN8(guestMAC)}, (*sent)[2:])
}

func FuzzNeighbor(f *testing.F) {
	f.Add(whoHas(client.IP(0)))
	f.Add(fromAdapter(guestMAC, 0))
	f.Add(message{question, 7, host{guestMAC, client.IPv6(99)}, host{ip: client.IPv6(0)}}.encode())
	f.Add(whoHas(client.IP(0))[:30])
	f.Fuzz(func(t *testing.T, frame []byte) {
		n, sent := recordingNeighbor()
		n.fromGuest(frame)
		for _, reply := range *sent {
			require.Equal(t, answer, decode(reply).kind)
		}
		n.fromSwitch(frame)
	})
}

type guest struct {
	*testing.T
	net.Conn
}

func plugIn(t *testing.T, path string) guest {
	t.Helper()
	conn, err := net.Dial("unix", path)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	g := guest{t, conn}
	g.send(whoHas(client.IP(0)))
	g.receive() // so it is plugged in
	return g
}

func (g guest) send(frame []byte) {
	_, err := g.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...))
	require.NoError(g, err)
}

func (g guest) receive() []byte {
	frame, err := readFrame(g)
	require.NoError(g, err)
	return frame
}

func TestGuestsArePortsOfTheSwitch(t *testing.T) {
	server, err := cosim.NewServer(t.Context(), cosim.Config{FreeRunning: true})
	require.NoError(t, err)
	defer func() { assert.NoError(t, server.Close()) }()
	path := filepath.Join(t.TempDir(), "cable")
	var log strings.Builder
	listener, err := Listen(server, path, &log)
	require.NoError(t, err)
	defer listener.Close()
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.Zero(t, info.Mode().Perm()&0o077, "the socket is for its owner alone")

	first, second, stranger := plugIn(t, path), plugIn(t, path), plugIn(t, path)
	_, err = stranger.Write([]byte("GET "))
	require.NoError(t, err)
	_, err = io.ReadAll(stranger)
	require.NoError(t, err, "it alone is dropped")

	first.send([]byte("runt"))
	first.send(whoHas(otherIP))
	assert.Equal(t, whoHas(otherIP), second.receive())
	reply := message{answer, 0, host{otherMAC, otherIP}, host{guestMAC, guestIP}}.encode()
	second.send(reply)
	assert.Equal(t, reply, first.receive())

	listener.Close()
	assert.NoFileExists(t, path)
	assert.Contains(t, log.String(), "is its netdev of type stream?")
}
