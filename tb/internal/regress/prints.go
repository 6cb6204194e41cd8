package regress

import (
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"
)

// A regression shows a few lines of each kind, so that a rare warning is not lost among traces.
const (
	mostOfAKind = 3
	mostKinds   = 30
)

var (
	// Lines that differ only in nodes and numbers are of one kind.
	numberInLine = regexp.MustCompile(`\b(?:[0-9a-fA-F]+|\w*\d\w*)\b(?:µs)?|[\s.]`)
	// Warnings have kinds of their own to spend.
	warningLine = regexp.MustCompile(`(?i)warning|error`)
	// The log has other lines too, such as for the DMA that seeds aim astray.
	printedLine = regexp.MustCompile(`^\w+ at \S+: `)
)

// prints passes on what the RTL prints in all seeds, without flooding the log.
type prints struct {
	log io.Writer
	// all lifts the limits, for a run of one seed.
	all bool

	mu sync.Mutex
	// shown counts the lines of each kind, apart for warnings.
	shown map[bool]map[string]int
	// left counts the others, of which firstLeft printed the first.
	left      int
	firstLeft uint64
}

func newPrints(log io.Writer, seeds int) *prints {
	if log == nil {
		log = io.Discard
	}
	return &prints{log: log, all: seeds == 1, shown: map[bool]map[string]int{false: {}, true: {}}}
}

// of returns the Config.Log of a seed.
func (p *prints) of(seed uint64) io.Writer { return seedLog{p, seed} }

type seedLog struct {
	*prints
	seed uint64
}

func (l seedLog) Write(text []byte) (int, error) {
	for line := range strings.Lines(string(text)) {
		if line = strings.TrimRight(line, "\n"); printedLine.MatchString(line) {
			l.show(line)
		}
	}
	return len(text), nil
}

func (l seedLog) show(line string) {
	kind, shown := numberInLine.ReplaceAllString(line, ""), l.shown[warningLine.MatchString(line)]
	l.mu.Lock()
	defer l.mu.Unlock()
	if count := shown[kind]; l.all || count < mostOfAKind && (count > 0 || len(shown) < mostKinds) {
		shown[kind]++
		fmt.Fprintf(l.log, "seed %d: %s\n", l.seed, line)
	} else if l.left++; l.left == 1 {
		l.firstLeft = l.seed
	}
}

// finish says what was left out.
func (p *prints) finish() {
	if p.left > 0 {
		fmt.Fprintf(p.log, "%d more lines that the RTL printed are left out; a run of one seed, such as --seed %d, shows them all\n", p.left, p.firstLeft)
	}
}
