package activity

import (
	"maps"
)

type set[T comparable] map[T]struct{}

func (s set[T]) add(item T) { s[item] = struct{}{} }

func (s set[T]) has(item T) bool {
	_, ok := s[item]
	return ok
}

// A block is statements that run or sleep together.
type block struct {
	statements []*statement
	// inputs are the cells that it may read before it has set them.
	inputs, outputs set[cell]
	// number is its place among all blocks, in the order in which they run.
	number int
	// A repeat need only run for changes that begin at the design's inputs.
	repeat bool
	in     *function
}

func newBlock(statements []*statement) (*block, error) {
	b := &block{statements: statements, inputs: set[cell]{}, outputs: set[cell]{}}
	known := set[cell]{}
	for _, s := range statements {
		jumps := map[string]set[cell]{}
		known = b.follow(s, known, jumps)
		for label := range jumps {
			return nil, Unknown("goto " + label)
		}
	}
	return b, nil
}

// follow takes the cells that are certain to be set before a statement, and returns those after it. Where no way
// leads, as behind a jump, that is nil. jumps has the same for each label that is still to come.
func (b *block) follow(s *statement, known set[cell], jumps map[string]set[cell]) set[cell] {
	for _, a := range s.accesses {
		for c := range a.cells() {
			switch {
			case !a.writes && !known.has(c):
				b.inputs.add(c)
			case a.writes:
				b.outputs.add(c)
				if a.certain && !a.memory && known != nil {
					known.add(c)
				}
			}
		}
	}
	switch s.kind {
	case sequence:
		for _, part := range s.parts {
			known = b.follow(part, known, jumps)
		}
	case choice, loop:
		taken := b.follow(s.parts[0], maps.Clone(known), jumps)
		if len(s.parts) > 1 {
			known = b.follow(s.parts[1], known, jumps)
		}
		return common(known, taken)
	case jump:
		jumps[s.label] = common(known, jumps[s.label])
		return nil
	case landing:
		known = common(known, jumps[s.label])
		delete(jumps, s.label)
	}
	return known
}

// common returns what is known where two ways meet. It uses up a.
func common(a, b set[cell]) set[cell] {
	if a == nil {
		return b
	}
	if b != nil {
		maps.DeleteFunc(a, func(c cell, _ struct{}) bool { return !b.has(c) })
	}
	return a
}
