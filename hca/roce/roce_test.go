package roce_test

import (
	"encoding/binary"
	"encoding/hex"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/captures"
)

func unhex(t *testing.T, text string) []byte {
	t.Helper()
	b, err := hex.DecodeString(strings.Join(strings.Fields(text), ""))
	require.NoError(t, err)
	return b
}

// between fills in what the vectors have in common.
func between(src, dst byte, f roce.Frame) roce.Frame {
	f.SrcIP, f.DstIP = netip.AddrFrom4([4]byte{192, 0, 2, src}), netip.AddrFrom4([4]byte{192, 0, 2, dst})
	f.TTL, f.SrcPort, f.PKey = 64, 0xc000, roce.DefaultPKey
	return f
}

var (
	deadbeef = [4]byte{0xde, 0xad, 0xbe, 0xef}
	write    = between(1, 2, roce.Frame{
		Opcode: roce.WriteOnlyImm, DestQP: 0x12, AckReq: true, PSN: 0x100,
		Address: 0x1000, RKey: 0x1234, Length: 5, Imm: deadbeef, Payload: []byte("hello"),
	})
)

func overIPv6(f roce.Frame) roce.Frame {
	f.SrcIP, f.DstIP = netip.MustParseAddr("2001:db8::1"), netip.MustParseAddr("2001:db8::2")
	return f
}

// No ICRC covers the tag, the traffic class or the flow label.
func TestVectorsOfTheOtherFormats(t *testing.T) {
	const addresses = " 20010db8 00000000 00000000 00000001 20010db8 00000000 00000000 00000002"
	const transport = " c00012b7 00340000 0b30ffff 00000012 80000100 00000000 00001000 00001234 00000005 deadbeef 68656c6c 6f000000 "
	tagged := write
	tagged.Tagged, tagged.VLAN, tagged.Priority = true, 0x123, 5
	labelled := overIPv6(tagged)
	labelled.TOS, labelled.FlowLabel = 0x6a, 0xbcdef
	for text, frame := range map[string]roce.Frame{
		"86dd 60000000 00341140" + addresses + transport + "310e647e":                         overIPv6(write),
		"8100a123 86dd 66abcdef 00341140" + addresses + transport + "310e647e":                labelled,
		"8100a123 0800 45000048 00004000 4011b6a1 c0000201 c0000202" + transport + "61ed89e7": tagged,
	} {
		wire := unhex(t, "000000000000 000000000000"+text)
		assert.Equal(t, wire, frame.Encode())
		decoded, err := roce.Decode(wire)
		require.NoError(t, err)
		assert.Equal(t, frame, decoded)
	}
}

func TestVectors(t *testing.T) {
	for _, test := range []struct {
		frame roce.Frame
		wire  string
	}{
		{write, `45000048 00004000 4011b6a1 c0000201 c0000202 c00012b7 00340000 0b30ffff 00000012 80000100
			00000000 00001000 00001234 00000005 deadbeef 68656c6c 6f000000 61ed89e7`},
		{
			between(2, 1, roce.Frame{Opcode: roce.Acknowledge, DestQP: 0x11, PSN: 0x100, Syndrome: roce.Ack, MSN: 1, Payload: []byte{}}),
			`45000030 00004000 4011b6b9 c0000202 c0000201 c00012b7 001c0000 1100ffff 00000011 00000100 1f000001 cda156fb`,
		},
		{
			between(1, 2, roce.Frame{
				Opcode: roce.UD | roce.SendOnlyImm, DestQP: 0x12, PSN: 7, QKey: 0x11111111, SrcQP: 0x11, Imm: deadbeef, Payload: []byte("hello"),
			}),
			`45000040 00004000 4011b6a9 c0000201 c0000202 c00012b7 002c0000 6530ffff 00000012 00000007
			11111111 00000011 deadbeef 68656c6c 6f000000 e027e42b`,
		},
	} {
		t.Run(test.frame.Opcode.String(), func(t *testing.T) {
			wire := unhex(t, "000000000000 000000000000 0800"+test.wire)
			assert.Equal(t, wire, test.frame.Encode())
			decoded, err := roce.Decode(wire)
			require.NoError(t, err)
			assert.Equal(t, test.frame, decoded)
		})
	}
}

// The packet is a ConnectX-4 Lx capture from Scapy's tests.
func TestICRCOfARealAdapter(t *testing.T) {
	cnp := unhex(t, `45c2003c 718c4000 40119161 0a001101 0a001201 000012b7 00280000 8100ffff 40000118 00000000
		00000000 00000000 00000000 00000000`)
	assert.Equal(t, unhex(t, "82fd002a"), binary.LittleEndian.AppendUint32(nil, roce.ICRC(cnp)))
}

// The frame is one that Soft-RoCE of Linux 6.1 has sent in make interop.
func TestATaggedIPv6FrameOfLinux(t *testing.T) {
	wire := unhex(t, `020000000001 525400123456 81000064 86dd 60000000 00301140 20010db8 00000000 00000000 00000064 20010db8 00000000
		00000000 00000001 cc2712b7 00300000 0b10ffff 00000402 80000024 00005585 09a8516e 00101000 00000003 fedcba0f de747900 38b99a71`)
	f, err := roce.Decode(wire)
	require.NoError(t, err)
	assert.Equal(t, []any{uint16(100), "2001:db8::64", roce.WriteOnlyImm, 3}, []any{f.VLAN, f.SrcIP.String(), f.Opcode, len(f.Payload)})
	assert.Equal(t, wire, f.Encode())
}

func TestCapturesDecodeAndEncodeAgain(t *testing.T) {
	total := 0
	for _, name := range captures.Names(t) {
		for i, wire := range captures.Frames(t, name) {
			f, err := roce.Decode(wire)
			require.NoError(t, err, "%s frame %d", name, i+1)
			assert.True(t, f.Opcode.Valid())
			assert.Equal(t, wire, f.Encode(), "%s frame %d", name, i+1)
			total++
		}
	}
	assert.Equal(t, 114, total)
}

// The values are those that tshark shows.
func TestCapturedFields(t *testing.T) {
	for _, test := range []struct {
		capture string
		number  int
		want    string
	}{
		{"rc_send", 19, "RC SEND Only to QP 0x31, PSN 267, AckReq, solicited, 62 bytes"},
		{"rc_write", 5, "RC WRITE Only to QP 0x33, PSN 258, AckReq, address 0x10000003, R_Key 0x240, length 61, 61 bytes"},
		{"rc_write_imm", 8, "RC WRITE Last with Immediate to QP 0x34, PSN 260, AckReq, imm 0x31323334, 1 bytes"},
		{"rc_read", 12, "RC READ Response Middle to QP 0x15, PSN 262, 1024 bytes"},
		{"rc_atomics", 3, "RC Compare and Swap to QP 0x36, PSN 257, AckReq, address 0x10000000, R_Key 0x240, " +
			"swap or add 0x1122334455667788, compare 0x102030405060718"},
		{"rc_atomics", 6, "RC Atomic Acknowledge to QP 0x16, PSN 258, ACK, MSN 3, original 0x1122334455667788"},
		{"rc_rnr_nak", 12, "RC Acknowledge to QP 0x17, PSN 260, RNR NAK (491.52ms), MSN 2"},
		{"rc_access_error", 2, "RC Acknowledge to QP 0x18, PSN 256, NAK (remote access), MSN 0"},
		{"ud_send_imm", 2, "UD SEND Only with Immediate to QP 0x3c, PSN 257, from QP 0x1c, Q_Key 0x11223344, imm 0x11121314, 61 bytes"},
	} {
		f, err := roce.Decode(captures.Frames(t, test.capture)[test.number-1])
		require.NoError(t, err)
		assert.Equal(t, test.want, f.String())
	}
}

func TestICRCCoversAllButTheVariantFields(t *testing.T) {
	for _, c := range []struct {
		frame   roce.Frame
		variant []int
	}{{write, []int{1, 8, 10, 11, 26, 27, 32}}, {overIPv6(write), []int{0, 1, 2, 3, 7, 46, 47, 52}}} {
		packet := c.frame.Encode()[14:]
		packet = packet[:len(packet)-4]
		for i := range packet {
			changed := slices.Clone(packet)
			changed[i] ^= 0x08
			assert.Equal(t, slices.Contains(c.variant, i), roce.ICRC(changed) == roce.ICRC(packet), "byte %d to %v", i, c.frame.DstIP)
		}
	}
}

func TestDecodeRefuses(t *testing.T) {
	flip := func(offset int) []byte {
		wire := write.Encode()
		wire[offset] ^= 1
		return wire
	}
	ipv6 := func(offset int, value ...byte) []byte {
		wire := new(overIPv6(write)).Encode()
		copy(wire[offset:], value)
		return wire
	}
	cut := write.Encode()[:62]
	roce.Seal(cut)
	for name, test := range map[string]struct {
		wire []byte
		want error
	}{
		"nothing":          {nil, roce.ErrForeign},
		"EtherType":        {flip(13), roce.ErrForeign},
		"IP options":       {flip(14), roce.ErrForeign},
		"fragment":         {flip(21), roce.ErrForeign},
		"UDP port":         {flip(37), roce.ErrForeign},
		"IP checksum":      {flip(24), roce.ErrMalformed},
		"UDP length":       {flip(39), roce.ErrMalformed},
		"cut short":        {write.Encode()[:80], roce.ErrMalformed},
		"half of the RETH": {cut, roce.ErrMalformed},
		"IPv4 as IPv6":     {ipv6(14, 0x45), roce.ErrForeign},
		"extension header": {ipv6(20, 0), roce.ErrForeign},
		"mapped address":   {ipv6(38, netip.MustParseAddr("::ffff:192.0.2.2").AsSlice()...), roce.ErrForeign},
		"two tags":         {ipv6(12, 0x81, 0, 0, 1, 0x81, 0), roce.ErrForeign},
		"IPv6 length":      {ipv6(19, 0x30), roce.ErrMalformed},
		"IPv6 source":      {ipv6(22, 0), roce.ErrICRC},
		"payload":          {flip(75), roce.ErrICRC},
	} {
		_, err := roce.Decode(test.wire)
		assert.ErrorIs(t, err, test.want, name)
	}
}

func TestDecodeIgnoresEthernetPaddingAndDoesNotAllocate(t *testing.T) {
	wire := append(write.Encode(), 1, 2, 3)
	var f roce.Frame
	assert.Zero(t, testing.AllocsPerRun(10, func() { f, _ = roce.Decode(wire) }))
	assert.Equal(t, write, f)
}

func TestOpcodesOfEachService(t *testing.T) {
	count := map[roce.Opcode]int{}
	for i := range 256 {
		if op := roce.Opcode(i); op.Valid() {
			count[op.Service()]++
		}
	}
	assert.Equal(t, map[roce.Opcode]int{roce.RC: 25, roce.UC: 12, roce.UD: 2}, count)

	for op, want := range map[roce.Opcode][6]bool{ // first, last, send, write, read response, response
		roce.UC | roce.SendFirst:   {true, false, true, false, false, false},
		roce.SendLastInvalidate:    {false, true, true, false, false, false},
		roce.WriteMiddle:           {false, false, false, true, false, false},
		roce.ReadResponseOnly:      {true, true, false, false, true, true},
		roce.AtomicAcknowledge:     {true, true, false, false, false, true},
		roce.UC | roce.Acknowledge: {},
	} {
		assert.Equal(t, want, [6]bool{op.First(), op.Last(), op.IsSend(), op.IsWrite(), op.IsReadResponse(), op.IsResponse()}, op)
	}
}

func TestPSNArithmeticWraps(t *testing.T) {
	assert.Equal(t, roce.PSN(1), roce.PSN(0xffffff).Add(2))
	assert.Equal(t, roce.PSN(0xfffffe), roce.PSN(1).Add(-3))
	assert.Equal(t, 2, roce.PSN(1).Sub(0xffffff))
	assert.Equal(t, -2, roce.PSN(0xffffff).Sub(1))
	assert.Equal(t, 1<<23-1, roce.PSN(1<<23-1).Sub(0))
	assert.Equal(t, -1<<23, roce.PSN(1<<23).Sub(0))
	assert.Equal(t, []int{1, 1, 2}, []int{roce.Packets(0, 256), roce.Packets(256, 256), roce.Packets(257, 256)})
}

func TestTimers(t *testing.T) {
	for code, microseconds := range []int{
		655360, 10, 20, 30, 40, 60, 80, 120, 160, 240, 320, 480, 640, 960, 1280, 1920,
		2560, 3840, 5120, 7680, 10240, 15360, 20480, 30720, 40960, 61440, 81920, 122880, 163840, 245760, 327680, 491520,
	} {
		assert.Equal(t, time.Duration(microseconds)*time.Microsecond, (roce.RNRNak | roce.Syndrome(code)).RNRDelay(), "code %d", code)
	}
	assert.Zero(t, roce.AckTimeout(0))
	assert.Equal(t, 67108864*time.Nanosecond, roce.AckTimeout(14))
}

func FuzzDecode(f *testing.F) {
	for _, name := range captures.Names(f) {
		for _, wire := range captures.Frames(f, name)[:2] {
			f.Add(wire, true)
		}
	}
	ipv6 := overIPv6(write)
	f.Add(ipv6.Encode(), true)
	ipv6.Tagged = true
	f.Add(ipv6.Encode(), true)
	f.Fuzz(func(t *testing.T, wire []byte, seal bool) {
		if seal { // or hardly any input would get past the checksums
			wire = slices.Clone(wire)
			roce.Seal(wire)
		}
		frame, err := roce.Decode(wire)
		if err != nil {
			return
		}
		again, err := roce.Decode(frame.Encode())
		require.NoError(t, err)
		assert.Equal(t, frame, again)
	})
}
