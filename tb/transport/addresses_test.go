package transport

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca/roce"
)

// Offsets in a tagged IPv6 frame.
const (
	tagAt  = 12
	ipv6At = 18
	udp6At = ipv6At + 40
)

// newTaggedPeer connects node a to the test over IPv6 on VLAN 100. The adapter's first address stays untagged IPv4.
func newTaggedPeer(t *testing.T, service driver.QPType, far driver.Address) *peer {
	t.Helper()
	p := startPeer(t, nodeA)
	require.NoError(t, p.Device.AddAddress(driver.Address{IP: client.IPv6(nodeA), VLAN: 100}))
	far.IP, far.MAC, far.VLAN, far.Tagged = client.IPv6(nodeB), p.far.Address.MAC, 100, true
	p.far.Address = far
	p.newQP(service)
	return p
}

// overIPv6 addresses a frame to the address that newTaggedPeer has added.
func overIPv6(f roce.Frame) roce.Frame {
	f.DstIP = client.IPv6(nodeA)
	return f
}

func unhex(t *testing.T, text string) []byte {
	t.Helper()
	b, err := hex.DecodeString(strings.Join(strings.Fields(text), ""))
	require.NoError(t, err)
	return b
}

// The CRC here follows the recipe, and shares no code with package roce. The sizes end a frame at every word of a beat.
func TestHeadersOfATaggedIPv6Frame(t *testing.T) {
	p := newTaggedPeer(t, driver.RC, driver.Address{TrafficClass: 0x68, HopLimit: 9, ServiceLevel: 5, FlowLabel: 0xabcde})
	for size := range 68 {
		frame := p.sentRaw(p.wr(driver.Send, size))[0]
		length, end := 24+(size+3)&^3, len(frame)-4
		require.Equal(t, unhex(t, fmt.Sprintf(`020000000002 020000000001 8100 a064 86dd 668abcde %04x 11 09
			20010db8000000000000000000000001 20010db8000000000000000000000002 fcf4 12b7 %04x 0000`, length, length)), frame[:udp6At+8])

		masked := append(bytes.Repeat([]byte{0xff}, 8), frame[ipv6At:end]...)
		masked[8] |= 0x0f
		for _, at := range []int{1, 2, 3, 7, 46, 47, 52} {
			masked[8+at] = 0xff
		}
		assert.Equal(t, crc32.ChecksumIEEE(masked), binary.LittleEndian.Uint32(frame[end:]), "%d bytes", size)
	}
}

func TestAFlowLabelSetsTheSourcePortOverIPv4(t *testing.T) {
	p := startPeer(t, nodeA)
	p.far.Address.FlowLabel = 0xabcde
	p.newQP(driver.RC)
	f := p.post(p.wr(driver.Send, 1))[0]
	assert.Equal(t, []any{false, client.IP(nodeB), uint16(0xfcf4)}, []any{f.Tagged, f.DstIP, f.SrcPort})
}

// The packets name a QP that the adapter lacks, so only its counters show that their ICRCs hold.
func TestICRCVectorsPassWithAndWithoutATag(t *testing.T) {
	const write = " c00012b7 00340000 0b30ffff 00000012 80000100 00000000 00001000 00001234 00000005 deadbeef 68656c6c 6f000000 "
	p := startPeer(t, nodeB)
	for _, address := range []driver.Address{{IP: client.IPv6(nodeB)}, {IP: client.IPv6(nodeB), VLAN: 7}, {IP: client.IP(nodeB), VLAN: 7}} {
		require.NoError(t, p.Device.AddAddress(address))
	}
	for _, packet := range []string{
		"0800 45000048 00004000 4011b6a1 c0000201 c0000202" + write + "61ed89e7",
		"86dd 60000000 00341140 20010db8 00000000 00000000 00000001 20010db8 00000000 00000000 00000002" + write + "310e647e",
	} {
		for _, tag := range []string{"", "8100 6007"} {
			frame := unhex(t, "020000000002 020000000001"+tag+packet)
			p.want(p.sendRaw(frame))
			frame[len(frame)-1] ^= 1
			p.want(p.sendRaw(frame))
		}
	}
	for counter, want := range map[driver.Counter]int{driver.RxPackets: 4, driver.RxTagged: 2, driver.RxIPv6: 2, driver.DropICRC: 4} {
		assert.EqualValues(t, want, p.counter(counter), counter)
	}
}

func TestAPriorityTagIsNoOtherVLAN(t *testing.T) {
	p := newPeer(t, driver.RC)
	tagged := p.write(100, pattern(8))
	tagged.Tagged, tagged.Priority = true, 3
	assert.False(t, p.want(p.send(tagged), "ACK 100")[0].Tagged)

	require.NoError(t, p.Device.AddAddress(driver.Address{IP: client.IPv6(nodeA), Tagged: true}))
	p.far.Address.IP, p.far.Address.ServiceLevel = client.IPv6(nodeB), 6
	p.newQP(driver.RC)
	answer := p.want(p.send(overIPv6(p.write(100, nil))), "ACK 100")[0]
	assert.Equal(t, "true 0 6", fmt.Sprint(answer.Tagged, answer.VLAN, answer.Priority))
}

func TestBadTaggedIPv6FramesAreCountedByCause(t *testing.T) {
	p := newTaggedPeer(t, driver.RC, driver.Address{})
	second := netip.MustParseAddr("2001:db8:1::1")
	for _, address := range []driver.Address{{IP: client.IPv6(nodeA), VLAN: 200}, {IP: second, VLAN: 100}, {IP: client.IP(nodeA), VLAN: 100}} {
		require.NoError(t, p.Device.AddAddress(address))
	}
	with := func(change func(*roce.Frame)) []byte {
		f := overIPv6(p.write(100, pattern(8)))
		change(&f)
		return p.encode(f)
	}
	good := func() []byte { return with(func(*roce.Frame) {}) }
	spoiled := func(at int, value ...byte) []byte {
		frame := good()
		copy(frame[at:], value)
		return frame
	}
	edited := func(at int, value ...byte) []byte {
		frame := spoiled(at, value...)
		roce.Seal(frame)
		return frame
	}
	p.wantDropped(map[driver.Counter]map[string][]byte{
		driver.DropForeign: {
			"another VLAN":        with(func(f *roce.Frame) { f.VLAN = 101 }),
			"no tag":              slices.Delete(good(), tagAt, tagAt+4),
			"a priority tag":      spoiled(tagAt+2, 0x60, 0),
			"two tags":            slices.Insert(good(), tagAt, 0x81, 0, 0, 100),
			"a service tag":       spoiled(tagAt, 0x88, 0xa8),
			"IP version 4":        spoiled(ipv6At, 0x40),
			"an extension header": edited(ipv6At+6, 0),
			"another subnet":      with(func(f *roce.Frame) { f.DstIP = netip.MustParseAddr("2001:db8:2::1") }),
			"a mapped address":    edited(ipv6At+24, netip.MustParseAddr("::ffff:192.0.2.1").AsSlice()...),
		},
		driver.DropMalformed: {
			"cut short":  good()[:udp6At+40],
			"IP length":  spoiled(ipv6At+5, 0x2c),
			"UDP length": spoiled(udp6At+5, 0x2c),
			"a jumbo":    spoiled(ipv6At+4, 0, 0),
		},
		driver.DropICRC: {"the source's subnet": spoiled(ipv6At+12, 1)},
		driver.DropMismatch: {
			"the port's other VLAN":    with(func(f *roce.Frame) { f.VLAN = 200 }),
			"the port's other address": with(func(f *roce.Frame) { f.DstIP = second }),
			"a sender that ends alike": with(func(f *roce.Frame) { f.SrcIP = netip.MustParseAddr("2001:db8:1::2") }),
			"IPv4 that ends alike":     with(func(f *roce.Frame) { f.SrcIP, f.DstIP = netip.AddrFrom4([4]byte{3: 2}), client.IP(nodeA) }),
		},
	})
	assert.Equal(t, filled(8), p.region.Bytes()[:8])

	// What switches and routers change does no harm: priority and DEI, traffic class, flow label and hop limit.
	rerouted := spoiled(tagAt+2, 0xf0, 100, 0x86, 0xdd, 0x6f, 0xcf, 0xff, 0xff)
	rerouted[ipv6At+7], rerouted[udp6At+6] = 1, 0x55
	p.want(p.sendRaw(rerouted), "ACK 100")
}

func TestAnAcknowledgementMustComeTheQPsWay(t *testing.T) {
	p := newTaggedPeer(t, driver.RC, driver.Address{})
	require.NoError(t, p.Device.AddAddress(driver.Address{IP: client.IPv6(nodeA), VLAN: 200}))
	p.post(p.wr(driver.Send, 1))
	otherVLAN, otherSubnet := overIPv6(ack(100)), overIPv6(ack(100))
	otherVLAN.VLAN, otherSubnet.SrcIP = 200, netip.MustParseAddr("2001:db8:1::2")
	p.send(otherVLAN, otherSubnet)
	p.wantStatuses(p.SendCQ)
	p.send(overIPv6(ack(100)))
	p.wantStatuses(p.SendCQ, driver.Success)
}

func TestADatagramsReceiveStartsWithItsIPv6Header(t *testing.T) {
	p := newTaggedPeer(t, driver.UD, driver.Address{})
	for _, op := range []roce.Opcode{roce.SendOnly, roce.SendOnlyImm} {
		received := p.postRecv(1, 64)
		frame := p.encode(overIPv6(roce.Frame{Opcode: roce.UD | op, QKey: driver.DefaultAttr().QKey, Priority: 3, TOS: 0x68, FlowLabel: 0x12345, Payload: pattern(5)}))
		p.want(p.sendRaw(frame))
		wc := p.wantStatuses(p.RecvCQ, driver.Success)[0]
		assert.Equal(t, holding(64, 0, slices.Concat(frame[ipv6At:udp6At], pattern(5))), received)

		back, err := p.Device.ReplyAddress(wc, received)
		require.NoError(t, err)
		assert.Equal(t, driver.Address{
			IP: client.IPv6(nodeB), MAC: p.far.Address.MAC, Source: client.IPv6(nodeA), VLAN: 100, Tagged: true,
			ServiceLevel: 3, TrafficClass: 0x68, FlowLabel: 0x12345, HopLimit: 64,
		}, back)
	}
}

func TestTsharkDecodesTaggedIPv6(t *testing.T) {
	s := newScript(`ip: 6
link: {vlan: 100}
qp: {service_level: 5, flow_label: 0xabcde, traffic_class: 0x68}
qps: [{name: a, node: a, peer: b}, {name: b, node: b}, {name: uca, node: a, peer: ucb, type: uc}, {name: ucb, node: b, type: uc},
      {name: uda, node: a, peer: udb, type: ud}, {name: udb, node: b, type: ud}]`)
	s.transfer("a", "b", "write_imm", "size: 2500", "size: 0")
	s.transfer("a", "b", "read", "size: 2500", "")
	s.transfer("a", "b", "cmp_swap", "swap: 1", "")
	s.transfer("uca", "ucb", "send", "size: 61", "size: 61")
	s.transfer("uda", "udb", "send_imm", "size: 63", "size: 200")
	var pcap bytes.Buffer
	var expected []string
	for _, f := range s.playWith(t, cosim.Config{Pcap: &pcap}).frames {
		expected = append(expected, fmt.Sprintf("100\t5\t%v\t0x00000068\t0x0abcde\t64756\t%d\t%d\t", f.SrcIP, f.Opcode, f.PSN))
	}
	path := filepath.Join(t.TempDir(), "link.pcap")
	require.NoError(t, os.WriteFile(path, pcap.Bytes(), 0o600))

	// RoCEv2 sends no UDP checksum, which IPv6 otherwise demands. The last field has every complaint.
	args := strings.Fields("-n -o udp.ignore_ipv6_zero_checksum:TRUE --disable-protocol rpcordma --disable-heuristic mellanox_eoib -T fields " +
		"-e vlan.id -e vlan.priority -e ipv6.src -e ipv6.tclass -e ipv6.flow -e udp.srcport -e infiniband.bth.opcode -e infiniband.bth.psn " +
		"-e _ws.expert.message -r")
	out, err := exec.CommandContext(t.Context(), "tshark", append(args, path)...).Output()
	require.NoError(t, err, "make test installs tshark")
	assert.ElementsMatch(t, expected, strings.Split(strings.TrimSuffix(string(out), "\n"), "\n"))
}
