package main

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// The kinds of fault.
const (
	kindReset      = "reset"      // a register's reset is dropped
	kindAssignment = "assignment" // another assignment, or a task's call, is dropped
	kindTerm       = "term"       // a term is dropped from a condition
	kindWidth      = "width"      // a sum or a comparison loses its upper bits, or a carry
	kindLimit      = "limit"      // a limit is moved by one
	kindWrap       = "wrap"       // a wrap-safe comparison is made plain
	kindPriority   = "priority"   // two priorities are swapped
	kindOperator   = "operator"   // an operator is flipped; the others are the structural kinds
)

var kinds = []string{kindReset, kindAssignment, kindTerm, kindWidth, kindLimit, kindWrap, kindPriority, kindOperator}

// A mutant is the RTL with one fault.
type mutant struct {
	kind, file string
	line       int
	// before and after show the lines that it changes. twin counts earlier mutants that look the same.
	before, after string
	twin          int

	// The text `with` takes the place of an expression, or of statements, between two offsets.
	from, to  int
	with      string
	statement bool
}

// id leaves out the line number, so that a draw and the notes on it outlast
// edits elsewhere in the file.
func (m mutant) id() string {
	return digest(fmt.Append(nil, m.file, "\n", m.before, "\n", m.after, m.twin))
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return fmt.Sprintf("%x", sum[:4])
}

func (m mutant) String() string {
	return fmt.Sprintf("%s %s %s:%d\n    - %s\n    + %s", m.id(), m.kind, m.file, m.line, m.before, m.after)
}

// plantedIn returns the files with the fault as a person would have written it.
func (m mutant) plantedIn(files map[string][]byte) map[string][]byte {
	files, text := maps.Clone(files), files[m.file]
	files[m.file] = slices.Concat(text[:m.from], []byte(m.with), text[m.to:])
	return files
}

// shuffled returns the mutants of each kind in an order that the draw's number
// alone decides, so that nobody picks them.
func shuffled(all []mutant, draw uint64) map[string][]mutant {
	byKind := map[string][]mutant{}
	rank := func(m mutant) string { return digest(fmt.Append(nil, draw, m.id())) }
	for _, m := range slices.SortedStableFunc(slices.Values(all), func(a, b mutant) int { return cmp.Compare(rank(a), rank(b)) }) {
		byKind[m.kind] = append(byKind[m.kind], m)
	}
	return byKind
}

// deal takes a mutant of each kind in turn, until it has count or there are no more.
func deal(byKind map[string][]mutant, count int) []mutant {
	var hand []mutant
	for round, more := 0, true; more; round++ {
		more = false
		for _, kind := range kinds {
			if round < len(byKind[kind]) && len(hand) < count {
				hand, more = append(hand, byKind[kind][round]), true
			}
		}
	}
	return hand
}

// A model takes far longer to build than to catch a mutant, so one model holds them
// all. This variable gives the number of the one that is switched on, from 1.
const switchVariable = "HCASIM_MUTANT"

const switchPackage = `package mutant_pkg;
  int chosen = $c32("std::atoi(std::getenv(\"` + switchVariable + `\"))");
endpackage
`

// switched returns the files with each mutant beside the text that it replaces. Lines keep their numbers.
func switched(files map[string][]byte, mutants []mutant) map[string][]byte {
	type insertion struct {
		// Where several meet, all close before any opens, and the longest stands outermost.
		offset, opens, rank int
		text                string
	}
	insertions := map[string][]insertion{}
	for i, m := range mutants {
		opening, closing := "(mutant_pkg::chosen == %d ? (%s) : (", "))"
		if m.statement {
			opening, closing = "begin if (mutant_pkg::chosen == %d) begin %s end else begin ", " end end "
		}
		size := m.to - m.from
		insertions[m.file] = append(insertions[m.file],
			insertion{m.from, 1, -size, fmt.Sprintf(opening, i+1, m.with)}, insertion{m.to, 0, size, closing})
	}
	files = maps.Clone(files)
	for name, list := range insertions {
		slices.SortStableFunc(list, func(a, b insertion) int { return cmp.Or(a.offset-b.offset, a.opens-b.opens, a.rank-b.rank) })
		var text strings.Builder
		copied := 0
		for _, at := range list {
			text.Write(files[name][copied:at.offset])
			text.WriteString(at.text)
			copied = at.offset
		}
		files[name] = append([]byte(text.String()), files[name][copied:]...)
	}
	files["rtl/mutant_pkg.sv"] = []byte(switchPackage)
	return files
}
