package blocks

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	shellBurstBytes = 64
	slvErr, decErr  = 2, 3
)

// bursts draws bursts, and cuts each as the shell must.
func (s *shellBench) bursts() (bursts []transfer, pieces [][]transfer) {
	bursts = []transfer{{address: ^uint64(2047), len: 255}, {address: 63, len: 1}, {address: 64, len: 7}, {address: 64, len: 8}}
	for range 40 {
		bursts = append(bursts, transfer{id: s.random.Uint64N(4), address: s.random.Uint64() &^ 2048, len: s.random.Uint64N(24)})
	}
	for _, burst := range bursts {
		cut := []transfer{{id: burst.id, address: burst.address}}
		for beat := range burst.len {
			if at := burst.address&^7 + 8*(beat+1); at%shellBurstBytes == 0 {
				cut = append(cut, transfer{id: burst.id, address: at})
			} else {
				cut[len(cut)-1].len++
			}
		}
		pieces = append(pieces, cut)
	}
	return bursts, pieces
}

// An answer is what the bus says, and what the adapter must then hear, if anything.
type answer struct {
	said  transfer
	heard []transfer
}

// interleave keeps order within each ID alone.
func (s *shellBench) interleave(byID [4][]answer) (said, heard []transfer) {
	for slices.ContainsFunc(byID[:], func(list []answer) bool { return len(list) > 0 }) {
		if list := &byID[s.random.IntN(4)]; len(*list) > 0 {
			said, heard, *list = append(said, (*list)[0].said), append(heard, (*list)[0].heard...), (*list)[1:]
		}
	}
	return said, heard
}

func (s *shellBench) response() uint64 { return []uint64{0, 0, 0, 0, slvErr, decErr}[s.random.IntN(6)] }

func TestShellCutsReads(t *testing.T) {
	onUnrelatedClocks(t, func(_ *testing.T, s *shellBench) {
		asks, asked := s.source(s.adapter, "adapter_ar"), s.sink(s.host, "ar")
		bus, data := s.source(s.host, "r"), s.sink(s.adapter, "adapter_r")
		bursts, pieces := s.bursts()
		asks.transfers = bursts
		s.want(asked, slices.Concat(pieces...)...)

		var byID [4][]answer
		for _, cut := range pieces {
			for i, piece := range cut {
				for beat := range piece.len + 1 {
					said := transfer{id: piece.id, data: s.random.Uint64(), response: s.response()}
					heard := said
					if beat == piece.len {
						said.last, heard.last = 1, uint64((i+1)/len(cut))
					}
					byID[piece.id] = append(byID[piece.id], answer{said, []transfer{heard}})
				}
			}
		}
		said, heard := s.interleave(byID)
		bus.transfers = said
		s.want(data, heard...)
	})
}

func TestShellCutsWritesAndKeepsTheFirstError(t *testing.T) {
	onUnrelatedClocks(t, func(t *testing.T, s *shellBench) {
		asks, asked := s.source(s.adapter, "adapter_aw"), s.sink(s.host, "aw")
		gives, given := s.source(s.adapter, "adapter_w"), s.sink(s.host, "w")
		bus, answers := s.source(s.host, "b"), s.sink(s.adapter, "adapter_b")
		bursts, pieces := s.bursts()
		var beats []transfer
		var byID [4][]answer
		for _, cut := range pieces {
			heard := transfer{id: cut[0].id}
			for _, piece := range cut {
				for range piece.len + 1 {
					beats = append(beats, transfer{data: s.random.Uint64(), keep: s.random.Uint64N(256)})
				}
				beats[len(beats)-1].last = 1
				said := transfer{id: piece.id, response: s.response()}
				if heard.response == 0 {
					heard.response = said.response
				}
				byID[piece.id] = append(byID[piece.id], answer{said: said})
			}
			byID[heard.id][len(byID[heard.id])-1].heard = []transfer{heard}
		}

		// AXI lets a slave wait for data before it takes an address.
		asks.transfers, gives.transfers, asked.eagerness = bursts, beats, 0
		s.settle()
		assert.NotEmpty(t, given.transfers)
		asked.eagerness = 0.5
		s.want(given, beats...)
		s.want(asked, slices.Concat(pieces...)...)

		said, heard := s.interleave(byID)
		bus.transfers = said
		s.want(answers, heard...)
	})
}

func TestShellAsksForNoMoreThanItCanRemember(t *testing.T) {
	const bursts = 300
	s := startShell(t, [4]float64{1, 1, 1, 1})
	asks, asked := s.source(s.adapter, "adapter_ar"), s.sink(s.host, "ar")
	bus, data := s.source(s.host, "r"), s.sink(s.adapter, "adapter_r")
	asks.transfers, asks.eagerness, asked.eagerness = make([]transfer, bursts), 1, 1
	s.run(150)
	require.Len(t, asked.transfers, 127, "a burst a cycle, up to the limit")
	for answered := range bursts {
		s.until("a read", func() bool { return len(asked.transfers) > answered })
		bus.transfers = append(bus.transfers, transfer{last: 1})
	}
	s.want(data, slices.Repeat([]transfer{{last: 1}}, bursts)...)
}

func TestShellForgetsBurstsAtEitherReset(t *testing.T) {
	onUnrelatedClocks(t, func(_ *testing.T, s *shellBench) {
		asks, asked := s.source(s.adapter, "adapter_ar"), s.sink(s.host, "ar")
		bus, data := s.source(s.host, "r"), s.sink(s.adapter, "adapter_r")
		for i, resets := range [][]*shellClock{{s.adapter}, {s.host}, {s.adapter, s.host}, {s.host, s.adapter}, {s.host, s.host}} {
			// One read is on the bus, and others stand in the crossing.
			asks.transfers = []transfer{{id: 1}}
			s.want(asked, transfer{id: 1})
			asks.transfers, asked.eagerness = make([]transfer, 5+i), 0
			s.settle()
			for _, clock := range resets {
				clock.resets = 1
				s.run(12)
			}
			s.until("the reset to end", func() bool { return s.get("held") == 0 })
			bus.transfers, asked.eagerness = []transfer{{id: 1, last: 1}}, 1
			s.want(data)
			s.want(asked)
		}
	})
}

func TestShellJoinsHalfWrites(t *testing.T) {
	const low, high, whole, junk = 0x0f, 0xf0, 0xff, 0xa5a5a5a5
	onUnrelatedClocks(t, func(_ *testing.T, s *shellBench) {
		addresses, words, responses := s.source(s.host, "lite_aw"), s.source(s.host, "lite_w"), s.sink(s.host, "lite_b")
		gotAddresses, gotWords := s.sink(s.adapter, "adapter_lite_aw"), s.sink(s.adapter, "adapter_lite_w")
		adapter, answered := s.source(s.adapter, "adapter_lite_b"), 0
		var done []transfer
		s.adapter.peers = append(s.adapter.peers, func(bool) { // as hca_registers
			for ; answered < min(len(gotAddresses.transfers), len(gotWords.transfers)); answered++ {
				write := gotWords.transfers[answered]
				if write.address = gotAddresses.transfers[answered].address; write.keep == whole && write.address%8 == 0 {
					done = append(done, transfer{address: write.address, data: write.data})
				} else {
					write.response = slvErr
				}
				adapter.transfers = append(adapter.transfers, write)
			}
		})
		writes := slices.Repeat([]transfer{
			{address: 0x200, keep: low, data: junk<<32 | 1},
			{address: 0x204, keep: high, data: 2<<32 | junk},
			{address: 0x204, keep: high, response: slvErr}, // its low half is spent
			{address: 0x208, keep: low, data: 3},
			{address: 0x020, keep: whole, data: 4},
			{address: 0x208, keep: 0x03, response: slvErr},
			{address: 0x208, keep: high, data: 5 << 32},
			{address: 0x200, keep: low},
			{address: 0x214, keep: high, response: slvErr}, // another register's
			{address: 0x201, keep: low, response: slvErr},
		}, 4)
		addresses.transfers, words.transfers = writes, writes
		var want []transfer
		for _, write := range writes {
			want = append(want, transfer{response: write.response})
		}
		s.want(responses, want...)
		assert.Equal(s.t, slices.Repeat([]transfer{{address: 0x200, data: 2<<32 | 1}, {address: 0x020, data: 4}, {address: 0x208, data: 5<<32 | 3}}, 4), done)
	})
}

func TestShellReadsHalvesOfOneValue(t *testing.T) {
	onUnrelatedClocks(t, func(_ *testing.T, s *shellBench) {
		asks, asked := s.source(s.host, "lite_ar"), s.sink(s.adapter, "adapter_lite_ar")
		adapter, data := s.source(s.adapter, "adapter_lite_r"), s.sink(s.host, "lite_r")
		var value transfer
		fresh := func(address uint64) {
			value.data += 1<<32 | 1
			asks.transfers = []transfer{{address: address}}
			s.want(asked, transfer{address: address})
			adapter.transfers = []transfer{value}
			s.want(data, value)
		}
		fresh(0x18)
		asks.transfers = []transfer{{address: 0x1c}}
		s.want(data, transfer{data: value.data &^ 0xffffffff})
		fresh(0x1c)
		fresh(0x18)
		fresh(0x18)
		fresh(0x24)

		fresh(0x20)
		s.source(s.host, "lite_aw").transfers = []transfer{{address: 0x20}}
		s.source(s.host, "lite_w").transfers = []transfer{{keep: 0x0f}}
		s.settle()
		fresh(0x24)
	})
}
