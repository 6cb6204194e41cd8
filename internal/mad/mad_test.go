package mad

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The offsets are those of the specification's tables, plus the header.
func TestAREQIsLaidOutAsSpecified(t *testing.T) {
	from := netip.MustParseAddrPort("192.0.2.1:4660")
	datagram := Message{
		Kind: REQ, Transaction: 0x0102030405060708, LocalID: 0xa1a2a3a4, Service: TCP.Service(7174), QPN: 0xb1b2b3, PSN: 0xc1c2c3,
		ResponderResources: 4, InitiatorDepth: 5, RemoteTimeout: 20, Transport: 1, FlowControl: 1, LocalTimeout: 18, RetryCount: 6,
		PKey: 0xffff, RNRRetryCount: 7, Retries: 15, SRQ: 1, Path: Path{MTU: 3, Rate: 16, TrafficClass: 0x60, HopLimit: 64, AckTimeout: 17, FlowLabel: 0xd1d2d, ServiceLevel: 5},
		Private: WithAnnex(from, netip.MustParseAddr("192.0.2.2"), []byte("hi")),
	}.Encode()
	want := make([]byte, Bytes)
	for at, field := range map[int]string{
		0: "\x01\x07\x02\x03", 8: "\x01\x02\x03\x04\x05\x06\x07\x08\x00\x10", 24: "\xa1\xa2\xa3\xa4", 36: "\x01\x06\x1c\x06",
		56: "\xb1\xb2\xb3\x04", 63: "\x05", 67: "\xa3\xc1\xc2\xc3\x96\xff\xff\x37\xf8", 112: "\xd1\xd2\xd0\x10\x60\x40\x50\x88",
		164: "\x00\x40\x12\x34", 180: "\xc0\x00\x02\x01", 196: "\xc0\x00\x02\x02hi",
	} {
		copy(want[at:], field)
	}
	assert.Equal(t, want, datagram)

	m, err := Decode(datagram)
	require.NoError(t, err)
	source, destination, private, ok := m.Annex()
	assert.True(t, ok)
	assert.Equal(t, "192.0.2.1:4660 192.0.2.2:7174", source.String()+" "+destination.String())
	assert.Equal(t, append([]byte("hi"), make([]byte, 54)...), private)
}

func TestTheAnnexHoldsWholeIPv6Addresses(t *testing.T) {
	from, to := netip.MustParseAddrPort("[2001:db8::1]:4660"), netip.MustParseAddrPort("[2001:db8::2]:7174")
	m := Message{Service: TCP.Service(to.Port()), Private: WithAnnex(from, to.Addr(), nil)}
	assert.Equal(t, "\x00\x60\x12\x34"+string(from.Addr().AsSlice())+string(to.Addr().AsSlice()), string(m.Private))
	source, destination, _, ok := m.Annex()
	assert.Equal(t, []any{from, to, true}, []any{source, destination, ok})
}

func TestWhatIsNoMessageIsRefused(t *testing.T) {
	with := func(kind Kind, at int, value byte) []byte {
		datagram := Message{Kind: kind}.Encode()
		datagram[at] = value
		return datagram
	}
	for name, datagram := range map[string][]byte{
		"empty": nil, "short": with(RTU, 0, 1)[:255], "long": append(with(RTU, 0, 1), 0),
		"base version": with(RTU, 0, 2), "class": with(RTU, 1, 4), "class version": with(RTU, 2, 1), "method": with(RTU, 3, 1),
		"LAP": with(RTU, 17, 0x19), "REJ's information": with(REJ, 33, 73<<1), "SIDR's information": with(SIDRRep, 29, 255),
		"subject": with(MRA, 32, 0xc0),
	} {
		_, err := Decode(datagram)
		assert.Error(t, err, name)
	}
}

// What decodes must encode to the same fields, and to no bit that the datagram did not have.
func FuzzDecode(f *testing.F) {
	random := rand.NewChaCha8([32]byte{})
	for _, kind := range slices.Sorted(maps.Keys(kinds)) {
		for range 20 {
			datagram := Message{Kind: kind}.Encode()
			_, _ = random.Read(datagram[headerBytes:]) // never fails
			f.Add(datagram)
		}
	}
	f.Fuzz(func(t *testing.T, datagram []byte) {
		before := bytes.Clone(datagram)
		m, err := Decode(datagram)
		require.Equal(t, before, datagram)
		if err != nil {
			return
		}
		encoded := m.Encode()
		again, err := Decode(encoded)
		require.NoError(t, err)
		require.Equal(t, m, again)
		for i := range encoded {
			require.Zero(t, encoded[i]&^datagram[i], "byte %d", i)
		}
	})
}
