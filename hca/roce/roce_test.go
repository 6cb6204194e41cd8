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
	packet := write.Encode()[14:]
	packet = packet[:len(packet)-4]
	for i := range packet {
		changed := slices.Clone(packet)
		changed[i] ^= 0x10
		variant := slices.Contains([]int{1, 8, 10, 11, 26, 27, 32}, i)
		assert.Equal(t, variant, roce.ICRC(changed) == roce.ICRC(packet), "byte %d", i)
	}
}

func TestDecodeRefuses(t *testing.T) {
	flip := func(offset int) []byte {
		wire := write.Encode()
		wire[offset] ^= 1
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
	assert.Equal(t, map[roce.Opcode]int{roce.RC: 23, roce.UC: 12, roce.UD: 2}, count)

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
