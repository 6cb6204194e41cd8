package qemu

import (
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gopacket/gopacket/layers"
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
	return encodeARP(layers.ARPRequest, guestMAC, guestIP.AsSlice(), broadcast, ip.AsSlice())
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
	assert.Equal(t, encodeARP(layers.ARPRequest, client.MAC(0), client.IP(0).AsSlice(), broadcast, guestIP.AsSlice()), (*sent)[0])

	*sent = nil
	assert.False(t, n.fromGuest(encodeARP(layers.ARPReply, guestMAC, guestIP.AsSlice(), client.MAC(0), client.IP(0).AsSlice())))
	n.fromSwitch(fromAdapter(client.MAC(99), maxHeld+overflow))
	require.Len(t, *sent, maxHeld+1)
	for i, frame := range *sent {
		assert.Equal(t, fromAdapter(guestMAC, roce.PSN(overflow+i)), frame)
	}
}

func FuzzNeighbor(f *testing.F) {
	f.Add(whoHas(client.IP(0)))
	f.Add(fromAdapter(guestMAC, 0))
	f.Add(whoHas(client.IP(0))[:30])
	f.Fuzz(func(t *testing.T, frame []byte) {
		n, sent := recordingNeighbor()
		n.fromGuest(frame)
		for _, answer := range *sent {
			_, _, arp := decode(answer)
			require.NotNil(t, arp)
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
	reply := encodeARP(layers.ARPReply, otherMAC, otherIP.AsSlice(), guestMAC, guestIP.AsSlice())
	second.send(reply)
	assert.Equal(t, reply, first.receive())

	listener.Close()
	assert.NoFileExists(t, path)
	assert.Contains(t, log.String(), "is its netdev of type stream?")
}
