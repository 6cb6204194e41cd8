package wave

import (
	"bytes"
	"compress/zlib"
	"io"
	"time"
)

// A changeBlock holds the values of a stretch of time.
type changeBlock struct {
	start uint64
	times []uint64
	// initial has a character for each bit of each net, and chains the packed changes of each net.
	initial cursor
	chains  []cursor
	packing byte
}

// A change is a one-bit signal's taking a value.
type change struct {
	time time.Duration
	high bool
}

func (c cursor) inflated(size uint64) cursor {
	if uint64(len(c)) == size {
		return c
	}
	reader, err := zlib.NewReader(bytes.NewReader(c))
	if err == nil {
		c, err = io.ReadAll(reader)
	}
	if err != nil {
		panic(err)
	}
	return c
}

func readChangeBlock(c cursor) changeBlock {
	b := changeBlock{start: c.uint64()}
	c.take(16)
	size, packed, _ := c.varint(), c.varint(), c.varint()
	b.initial = c.take(packed).inflated(size)
	c.varint()

	sizes := c.takeLast(24)
	size, packed = sizes.uint64(), sizes.uint64()
	for steps, now := c.takeLast(packed).inflated(size), uint64(0); len(steps) > 0; {
		now += steps.varint()
		b.times = append(b.times, now)
	}
	sizes = c.takeLast(8)
	index := c.takeLast(sizes.uint64())
	b.packing, b.chains = c[0], readChains(index, c)
	return b
}

// readChains cuts data at the offsets in index. A net that changes as an earlier one does has that one's chain.
func readChains(index, data cursor) (chains []cursor) {
	twins, offset, last, twin := map[int]int{}, int64(0), -1, 0
	for len(index) > 0 {
		if index[0]&1 == 0 {
			for range index.varint() >> 1 {
				chains = append(chains, nil)
			}
			continue
		}
		step := index.signedVarint() >> 1
		if step > 0 {
			if offset += step; last >= 0 {
				chains[last] = chains[last][:step]
			}
			last, chains = len(chains), append(chains, data[offset:])
			continue
		}
		if step < 0 {
			twin = int(-step - 1)
		}
		twins[len(chains)], chains = twin, append(chains, nil)
	}
	for net, twin := range twins {
		chains[net] = chains[twin]
	}
	return chains
}

// history returns the first value of a one-bit net, and then each change.
func (w *Wave) history(net int) (history []change) {
	add := func(ps uint64, high bool) {
		if last := len(history) - 1; last >= 0 && history[last].time == duration(ps) {
			history = history[:last]
		}
		if len(history) == 0 || history[len(history)-1].high != high {
			history = append(history, change{duration(ps), high})
		}
	}
	position := 0
	for _, width := range w.widths[:net] {
		position += width
	}
	for _, b := range w.blocks {
		if value := b.initial[position]; value == '0' || value == '1' {
			add(b.start, value == '1')
		}
		if net >= len(b.chains) || b.chains[net] == nil {
			continue
		}
		chain := b.chains[net]
		if size := chain.varint(); size > 0 && b.packing == packedWithLZ4 {
			chain = chain.unpacked(size)
		} else if size > 0 {
			chain = chain.inflated(size)
		}
		for at := uint64(0); len(chain) > 0; {
			entry := chain.varint() // Verilator has only zeros and ones
			at += entry >> 2
			add(b.times[at], entry&2 != 0)
		}
	}
	return history
}
