package blocks

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/internal/layout"
)

const (
	regionKey   = 0x101
	regionBase  = 0x7000_0000
	regionBytes = 32 << 10
	wqeBytes    = layout.MaxWQELines * layout.LineBytes
)

type payload struct {
	bytes  []byte
	status layout.Status
}

type gatherBench struct {
	*block
	host     *host
	lengths  []int // of the packets that have come out
	payloads []payload
}

func startGather(t *testing.T) *gatherBench {
	b := &gatherBench{block: start(t, "gather_bench")}
	b.host = b.attachHost(regionBytes)
	region := layout.MRContext{First: regionBase, Limit: regionBase + regionBytes, Displacement: 1<<64 - regionBase, Key: regionKey}
	region.Put(b.port("given"))
	b.set("number", regionKey)
	b.pulse("store")

	var current payload
	b.peers = append(b.peers, func() {
		if b.get("packet_valid") == 1 {
			b.lengths = append(b.lengths, int(b.get("packet_length")))
		}
		if b.moved("chunk") {
			current.bytes = append(current.bytes, b.port("chunk_data")[b.get("chunk_start"):][:b.get("chunk_count")]...)
			current.status = max(current.status, layout.Status(b.get("chunk_status")))
			if b.get("chunk_last") == 1 {
				b.payloads, current = append(b.payloads, current), payload{}
			}
		}
		b.drive("chunk_ready", b.random.IntN(4) > 0)
	})
	return b
}

// gather buffers a WQE with this body, requests its packets and returns their payloads.
func (b *gatherBench) gather(control layout.WQEControl, body []byte, mtu int) []payload {
	wqe := make([]byte, wqeBytes)
	control.Opcode = layout.WorkSend
	control.Put(wqe)
	copy(wqe[layout.SendWQEBytes:], body)
	b.run(1)
	b.set("request_line", b.get("filled"))
	for line := range slices.Chunk(wqe, layout.LineBytes) {
		copy(b.port("push"), line)
		b.pulse("push_valid")
	}
	b.lengths, b.payloads = nil, nil
	var lengths []int
	for offset := 0; offset < int(control.Length); offset += mtu {
		lengths = append(lengths, min(mtu, int(control.Length)-offset))
		b.drive("request_inline", control.IsInline)
		b.set("request_offset", uint64(offset))
		b.set("request_length", uint64(lengths[len(lengths)-1]))
		b.offer("request")
	}
	b.until("the payloads", func() bool { return len(b.payloads) == len(lengths) })
	require.Equal(b.t, lengths, b.lengths)
	return b.payloads
}

func (b *gatherBench) gatherList(mtu int, sges ...layout.SGE) []payload {
	control, body := layout.WQEControl{SGECount: uint8(len(sges))}, make([]byte, len(sges)*layout.SGEBytes)
	for i, sge := range sges {
		sge.Put(body[i*layout.SGEBytes:])
		control.Length += sge.Length
	}
	return b.gather(control, body, mtu)
}

func packets(message []byte, mtu int) (all []payload) {
	for part := range slices.Chunk(message, mtu) {
		all = append(all, payload{bytes: part})
	}
	return all
}

func TestInlineDataComesFromTheWQEAlone(t *testing.T) {
	b := startGather(t)
	for _, length := range []int{1, 15, 16, 17, 31, 32, 33, 255, 256, 257, 513, wqeBytes - layout.SendWQEBytes} {
		message := b.host.bytes[length:][:length]
		got := b.gather(layout.WQEControl{IsInline: true, Length: uint32(length)}, message, 256)
		require.Equal(t, packets(message, 256), got, "%d bytes", length)
	}
	assert.Zero(t, b.host.reads)
}

func TestListsAreGatheredAtAnyAlignmentAcrossPackets(t *testing.T) {
	b := startGather(t)
	for count := 1; count <= layout.MaxSGEs; count++ {
		var sges []layout.SGE
		var message []byte
		for range count {
			length := b.random.IntN([]int{3, 40, 9000 / count}[b.random.IntN(3)])
			at := 4096*(1+b.random.IntN(4)) - b.random.IntN(200)
			sges = append(sges, layout.SGE{Address: regionBase + uint64(at), Length: uint32(length), Key: regionKey})
			message = append(message, b.host.bytes[at:][:length]...)
		}
		mtu := 256 << b.random.IntN(5)
		require.Equal(t, packets(message, mtu), b.gatherList(mtu, sges...), "MTU %d, %v", mtu, sges)
	}
	assert.GreaterOrEqual(t, b.host.mostAtOnce, 4)
}

func TestGatherFailsOnlyThePacketWithTheFault(t *testing.T) {
	b := startGather(t)
	b.host.failAt = 4096
	good := layout.SGE{Address: regionBase, Length: 256, Key: regionKey}
	for name, bad := range map[string]layout.SGE{
		"stale key":      {Address: regionBase, Length: 256, Key: regionKey + 0x100},
		"before":         {Address: regionBase - 1, Length: 256, Key: regionKey},
		"beyond the end": {Address: regionBase + regionBytes - 255, Length: 256, Key: regionKey},
		"bus error":      {Address: regionBase + 4000, Length: 256, Key: regionKey},
	} {
		got := b.gatherList(256, good, bad, good)
		assert.Equal(t, layout.StatusLocProtErr, got[1].status, name)
		assert.Equal(t, payload{bytes: b.host.bytes[:256]}, got[0], name)
		assert.Equal(t, got[0], got[2], name)
	}
}
