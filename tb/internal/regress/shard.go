package regress

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// MaxSeeds bounds one run, whose results are all kept for its report.
const MaxSeeds = 10_000_000

// Shard is one of Count equal parts of a range of seeds. Index counts from 1.
// The zero value is the whole range.
type Shard struct{ Index, Count int }

// Set parses "I/N", which makes a Shard a command-line flag.
func (s *Shard) Set(text string) error {
	before, after, _ := strings.Cut(text, "/")
	index, indexErr := strconv.Atoi(before)
	count, countErr := strconv.Atoi(after)
	if indexErr != nil || countErr != nil || index < 1 || index > count {
		return fmt.Errorf("a shard is I/N with I from 1 to N, such as 1/4, not %q", text)
	}
	*s = Shard{index, count}
	return nil
}

func (s *Shard) String() string { return fmt.Sprintf("%d/%d", max(s.Index, 1), max(s.Count, 1)) }

// Type names the flag's value in help texts.
func (*Shard) Type() string { return "I/N" }

// Seeds returns the shard's part of count seeds from first on. Seeds are dealt
// out in turn, so the shards' sizes differ by one at most.
func (s *Shard) Seeds(first uint64, count int) ([]uint64, error) {
	if count < 1 || count > MaxSeeds {
		return nil, fmt.Errorf("the number of seeds must be from 1 to %d, not %d", MaxSeeds, count)
	}
	if first > math.MaxUint64-uint64(count-1) {
		return nil, fmt.Errorf("%d seeds from %d on do not fit in 64 bits", count, first)
	}
	var seeds []uint64
	for i := uint64(max(s.Index, 1) - 1); i < uint64(count); i += uint64(max(s.Count, 1)) {
		seeds = append(seeds, first+i)
	}
	return seeds, nil
}
