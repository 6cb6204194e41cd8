package regress

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestARareWarningIsShownAmongManyPrints(t *testing.T) {
	flood := func(seeds int) []string {
		var log strings.Builder
		p := newPrints(&log, seeds)
		for i := range 1000 {
			fmt.Fprintf(p.of(4), "%c at %v: psn %4x\n", 'a'+i%2, time.Duration(i*i), i*977)
			fmt.Fprintf(p.of(5), "a: DMA read of unmapped address 0x10 at 1µs\n")
		}
		for i := range 100 {
			fmt.Fprintf(p.of(5), "a at 1µs: state %s\n", strings.Repeat("z", i))
		}
		fmt.Fprintf(p.of(6), "b at 2µs: %%Warning: hca_fifo.sv:9: nearly full\n")
		p.finish()
		return strings.Split(strings.TrimSpace(log.String()), "\n")
	}
	lines := flood(3)
	assert.Len(t, lines, mostOfAKind+mostKinds-1+2)
	assert.Equal(t, "seed 4: a at 0s: psn    0", lines[0])
	assert.Equal(t, []string{
		"seed 6: b at 2µs: %Warning: hca_fifo.sv:9: nearly full",
		"1068 more lines that the RTL printed are left out; a run of one seed, such as --seed 4, shows them all",
	}, lines[len(lines)-2:])
	assert.Len(t, flood(1), 1101)
}
