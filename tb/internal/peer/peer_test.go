package peer

import (
	"math/bits"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/ethernet"
)

func encoded(op roce.Opcode) []byte {
	p := Peer{Address: driver.Address{IP: netip.MustParseAddr("192.0.2.2")}}
	return p.Encode(roce.Frame{Opcode: op, Payload: Data(0, 8)}, driver.Endpoint{Address: driver.Address{IP: netip.MustParseAddr("192.0.2.1")}, QPN: 8})
}

func TestFlipChangesItsFieldAndKeepsTheFrameSound(t *testing.T) {
	for name, change := range map[string]func(*roce.Frame){
		"dest_mac":    func(f *roce.Frame) { f.DstMAC[5] ^= 1 },
		"source_mac":  func(f *roce.Frame) { f.SrcMAC[5] ^= 1 },
		"tos":         func(f *roce.Frame) { f.TOS ^= 1 },
		"ip_id":       func(f *roce.Frame) { f.ID ^= 1 },
		"ttl":         func(f *roce.Frame) { f.TTL ^= 1 },
		"source_ip":   func(f *roce.Frame) { f.SrcIP = f.SrcIP.Next() },
		"dest_ip":     func(f *roce.Frame) { f.DstIP = f.DstIP.Prev() },
		"source_port": func(f *roce.Frame) { f.SrcPort ^= 1 },
		"mig_req":     func(f *roce.Frame) { f.MigReq = true },
		"pad":         func(f *roce.Frame) { f.Payload = f.Payload[:7] },
		"version":     func(f *roce.Frame) { f.Version ^= 1 },
		"pkey":        func(f *roce.Frame) { f.PKey ^= 1 },
		"dest_qp":     func(f *roce.Frame) { f.DestQP ^= 1 },
		"qkey":        func(f *roce.Frame) { f.QKey ^= 1 },
		"source_qp":   func(f *roce.Frame) { f.SrcQP ^= 1 },
		"rkey":        func(f *roce.Frame) { f.RKey ^= 1 },
	} {
		field, ok := FieldNamed(ethernet.Format{}, name)
		require.True(t, ok, name)
		op := roce.WriteOnly
		if field.Needs == roce.DETH {
			op = roce.UD | roce.SendOnly
		}
		want, err := roce.Decode(encoded(op))
		require.NoError(t, err)
		change(&want)

		frame := encoded(op)
		field.Flip(frame, 1)
		got, err := roce.Decode(frame)
		require.NoError(t, err, name)
		assert.Equal(t, want, got, name)
	}
}

func TestFieldsTileTheHeadersUpToThePSN(t *testing.T) {
	for _, format := range []ethernet.Format{{}, {Tagged: true}, {IPv6: true}, {Tagged: true, IPv6: true}} {
		covered := make([]byte, format.BTHAt()+bthBytes)
		for _, f := range Fields(format) {
			for bit := range f.Bits {
				if f.Needs == 0 && f.end > 0 {
					covered[f.end-1-(f.shift+bit)/8] ^= 1 << ((f.shift + bit) % 8)
				}
			}
		}
		missing := 0
		for _, b := range covered {
			missing += bits.OnesCount8(^b)
		}
		assert.Equal(t, 1+1+24, missing, "SE, AckReq and the PSN, which a script sets itself, in %+v", format)
	}
}

func TestDataIsOneStream(t *testing.T) {
	whole := Data(0, 100)
	for from := range 20 {
		assert.Equal(t, whole[from:][:61], Data(from, 61))
	}
	assert.NotEqual(t, whole[:8], whole[8:16])
}
