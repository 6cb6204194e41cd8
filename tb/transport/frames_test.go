package transport

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"net/netip"
	"slices"
	"testing"

	"github.com/gopacket/gopacket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca/roce"
)

// Offsets in a frame.
const (
	ipAt      = 14
	udpAt     = ipAt + 20
	bthAt     = udpAt + 8
	payloadAt = bthAt + 12 // of a SEND
)

var stranger = netip.MustParseAddr("192.0.2.99")

// sentRaw posts a request and returns its frames as they are on the wire.
func (p *peer) sentRaw(wr driver.SendWR) [][]byte {
	p.t.Helper()
	require.NoError(p.t, p.QP.PostSend(wr))
	require.NoError(p.t, p.Sim.Client.Sleep(p.t.Context(), moment))
	return p.far.Drain()
}

func TestHeadersOfAnOutgoingFrame(t *testing.T) {
	p := startPeer(t, nodeA)
	p.far.Address.TrafficClass, p.far.Address.HopLimit = 0x68, 9
	p.newQP(driver.RC)
	frames := p.sentRaw(p.wr(driver.Send, mtu+1))
	require.Len(t, frames, 2)

	frame := frames[1]
	assert.Equal(t, "020000000002 020000000001 0800 4568 0030", fmt.Sprintf("%x %x %x %x %x", frame[:6], frame[6:12], frame[12:14], frame[14:16], frame[16:18]))
	assert.Equal(t, "4000 09 11 c0000201 c0000202", fmt.Sprintf("%x %x %x %x %x", frame[20:22], frame[22:23], frame[23:24], frame[26:30], frame[30:34]))
	assert.Equal(t, "12b7001c0000 0230ffff0000007780000065 ee000000", fmt.Sprintf("%x %x %x", frame[udpAt+2:bthAt], frame[bthAt:payloadAt], frame[payloadAt:len(frame)-4]))
	assert.GreaterOrEqual(t, binary.BigEndian.Uint16(frame[udpAt:]), uint16(0xc000))
	assert.Equal(t, frames[0][udpAt:udpAt+2], frame[udpAt:udpAt+2], "a QP keeps its source port")
}

// The CRC here follows the recipe, and shares no code with package roce.
func TestPaddingAndICRC(t *testing.T) {
	p := newPeer(t, driver.RC)
	for _, size := range []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 1021, 1022, 1023, 1024, 1025, 1026, 1027} {
		left := size
		for _, frame := range p.sentRaw(p.wr(driver.Send, size)) {
			payload, end := min(left, mtu), len(frame)-4
			pad := (4 - payload%4) % 4
			left -= payload
			assert.EqualValues(t, pad, frame[bthAt+1]>>4&3, "%d bytes", size)
			assert.Equal(t, append(filled(payload), make([]byte, pad)...), frame[payloadAt:end], "%d bytes", size)

			masked := append(bytes.Repeat([]byte{0xff}, 8), frame[ipAt:end]...)
			for _, at := range []int{1, 8, 10, 11, 26, 27, 32} {
				masked[8+at] = 0xff
			}
			assert.Equal(t, crc32.ChecksumIEEE(masked), binary.LittleEndian.Uint32(frame[end:]), "%d bytes", size)
		}
		assert.Zero(t, left, "%d bytes", size)
	}
}

// rerouted changes a frame as a router would: the IP checksum follows, the ICRC does not.
func rerouted(frame []byte, change func(frame []byte)) []byte {
	change(frame)
	clear(frame[ipAt+10 : ipAt+12])
	binary.BigEndian.PutUint16(frame[ipAt+10:], gopacket.FoldChecksum(gopacket.ComputeChecksum(frame[ipAt:udpAt], 0)))
	return frame
}

func TestWhatTheICRCCovers(t *testing.T) {
	p := newPeer(t, driver.RC)
	send := func(psn roce.PSN) []byte { return p.encode(p.request(roce.SendOnly, psn, 0, pattern(5))) }
	received := p.postRecv(1, 8)
	p.postRecv(2, 8)

	p.want(p.sendRaw(rerouted(send(100), func(f []byte) {
		f[ipAt+1], f[ipAt+8], f[udpAt+6], f[bthAt+4] = 0x03, 17, 0x55, 0xc0 // ECN, TTL, UDP checksum, FECN and BECN
	})), "ACK 100")
	assert.Equal(t, 5, p.wantStatuses(p.RecvCQ, driver.Success)[0].Len)
	assert.Equal(t, holding(8, 0, pattern(5)), received, "padding must not reach memory")

	covered := []int{ipAt + 5, udpAt + 1, bthAt + 8, payloadAt, payloadAt + 7, payloadAt + 8} // ID, source port, AckReq's byte, payload, pad, ICRC
	for _, at := range covered {
		p.want(p.sendRaw(rerouted(send(101), func(f []byte) { f[at] ^= 1 })))
	}
	assert.EqualValues(t, len(covered), p.counter(driver.DropICRC))
	p.wantStatuses(p.RecvCQ)
	p.want(p.sendRaw(send(101)), "ACK 101")
}

func TestHarmlessDifferencesAreAccepted(t *testing.T) {
	p := newPeer(t, driver.RC)
	migrated, limited := p.write(100, nil), p.write(101, nil)
	migrated.MigReq, limited.PKey = true, 0x7fff
	p.want(p.send(migrated), "ACK 100")
	p.want(p.send(limited), "ACK 101")
	for i, padding := range []int{1, 2, 64, 200} {
		p.want(p.sendRaw(append(p.encode(p.write(roce.PSN(102+i), pattern(3))), make([]byte, padding)...)), fmt.Sprintf("ACK %d", 102+i))
	}
	assert.Equal(t, holding(256, 0, pattern(3)), p.region.Bytes()[:256])
}

func TestSilentDropsAreCountedByCause(t *testing.T) {
	p := newPeer(t, driver.RC)
	with := func(change func(*roce.Frame)) []byte {
		f := p.write(100, pattern(8))
		change(&f)
		return p.encode(f)
	}
	good := func() []byte { return with(func(*roce.Frame) {}) }
	edited := func(at int, value byte) []byte {
		frame := good()
		frame[at] = value
		roce.Seal(frame)
		return frame
	}
	badChecksum, noRETH := good(), slices.Delete(good(), payloadAt, payloadAt+16)
	badChecksum[ipAt+10]++
	roce.Seal(noRETH)

	p.wantDropped(map[driver.Counter]map[string][]byte{
		driver.DropForeign: {
			"IPv6":             edited(12, 0x86),
			"VLAN":             slices.Insert(good(), 12, 0x81, 0, 0, 1),
			"IP options":       edited(ipAt, 0x46),
			"a fragment":       edited(ipAt+6, 0x20),
			"TCP":              edited(ipAt+9, 6),
			"another UDP port": edited(udpAt+3, 0),
			"another host":     with(func(f *roce.Frame) { f.DstIP = stranger }),
		},
		driver.DropMalformed: {
			"IP checksum":       badChecksum,
			"cut short":         good()[:payloadAt+20],
			"a header missing":  noRETH,
			"transport version": with(func(f *roce.Frame) { f.Version = 1 }),
			"P_Key":             with(func(f *roce.Frame) { f.PKey = 0x8001 }),
		},
		driver.DropNotReady: {
			"an unused QP":    with(func(f *roce.Frame) { f.DestQP = p.QP.Number() + 1 }),
			"a management QP": with(func(f *roce.Frame) { f.DestQP = 1 }),
			"an alias":        with(func(f *roce.Frame) { f.DestQP = p.QP.Number() | 1<<20 }),
			"multicast":       with(func(f *roce.Frame) { f.DestQP = 0xffffff }),
		},
		driver.DropMismatch: {
			"another service": with(func(f *roce.Frame) { f.Opcode |= roce.UC }),
			"a CNP":           with(func(f *roce.Frame) { f.Opcode, f.Payload = roce.CNP, make([]byte, 16) }),
			"another sender":  with(func(f *roce.Frame) { f.SrcIP = stranger }),
		},
	})
	assert.Equal(t, filled(8), p.region.Bytes()[:8])
	p.want(p.sendRaw(good()), "ACK 100")
}

func TestPacketsAndBytesAreCounted(t *testing.T) {
	const request, acknowledgement = 74 + 100, 62
	newScript("").do("node: a, post: write, size: 100").do("node: a, expect: rdma_write").
		do("node: a, counter: tx_packets, value: 1").do("node: a, counter: tx_bytes, value: %d", request).
		do("node: b, counter: rx_packets, value: 1").do("node: b, counter: rx_bytes, value: %d", request).
		do("node: b, counter: tx_bytes, value: %d", acknowledgement).do("node: a, counter: rx_bytes, value: %d", acknowledgement).play(t)
}
