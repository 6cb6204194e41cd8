package activity

import (
	"cmp"
	"container/heap"
	"maps"
	"math"
	"slices"
)

// The model of cost. Any values give the same results; these gave the fewest instructions on this project's RTL.
const (
	// What it costs to run a block at all, and to watch one of its outputs, in tokens of C++.
	callCost, outputCost = 100, 10
	// The share of the cycles in which a branch is taken.
	branchShare = 0.3
	// The chance that a block is awake grows as this power of the number of its signals.
	growth = 0.7
	// A variable that more statements than this use, as the reset, does not make them kin.
	mostKin = 48
)

// A signal is a variable as the last evaluation left it, or as this one has set it.
type signal struct {
	*variable
	fresh bool
}

// A group is a block in the making.
type group struct {
	members []int // its statements, by their place in the function
	// It must run before its successors, and after its predecessors.
	successors, predecessors set[*group]
	signals                  set[signal]
	writes                   set[*variable]
	// kin are the groups with which it shares a variable.
	kin  set[*group]
	cost float64
	// into is the group that has taken it in.
	into *group
	seen int
}

func (g *group) current() *group {
	for g.into != nil {
		g = g.into
	}
	return g
}

type graph struct {
	groups   []*group
	searches int
}

// partition gathers statements into blocks, in an order that keeps each read and write of a cell in its turn.
func partition(statements []*statement) ([]*block, error) {
	var g graph
	writers, err := g.connect(statements)
	if err != nil {
		return nil, err
	}
	// In two blocks, a default and what overrides it would wake each other for ever.
	for _, pair := range writers {
		if a, b := pair[0].current(), pair[1].current(); a != b {
			g.join(slices.Concat([]*group{a, b}, g.between(a, b), g.between(b, a)))
		}
	}
	g.joinWhileItPays()

	var blocks []*block
	for _, group := range g.inOrder() {
		var own []*statement
		for _, member := range group.members {
			own = append(own, statements[member])
		}
		b, err := newBlock(own)
		if err != nil {
			return nil, err
		}
		blocks = append(blocks, b)
	}
	return blocks, nil
}

func (g *graph) add() *group {
	n := &group{successors: set[*group]{}, predecessors: set[*group]{}, kin: set[*group]{}, signals: set[signal]{}, writes: set[*variable]{}}
	g.groups = append(g.groups, n)
	return n
}

// connect makes a group of each statement, and returns the pairs that write one cell.
func (g *graph) connect(statements []*statement) (writers [][2]*group, err error) {
	var actor *group
	writer, readers, users := map[cell]*group{}, map[cell][]*group{}, map[*variable][]*group{}
	for i, s := range statements {
		b, err := newBlock(statements[i : i+1])
		if err != nil {
			return nil, err
		}
		n := g.add()
		n.members, n.cost = []int{i}, cost(s)+outputCost*float64(len(b.outputs))
		after := func(earlier *group) {
			if earlier != nil && earlier != n {
				earlier.successors.add(n)
				n.predecessors.add(earlier)
			}
		}
		used := set[*variable]{}
		for c := range b.inputs {
			after(writer[c])
			readers[c] = append(readers[c], n)
			n.signals.add(signal{c.variable, writer[c] != nil})
			used.add(c.variable)
		}
		rivals := set[*group]{}
		for c := range b.outputs {
			for _, reader := range readers[c] {
				after(reader)
			}
			if after(writer[c]); writer[c] != nil {
				rivals.add(writer[c])
			}
			writer[c], readers[c] = n, nil
			n.writes.add(c.variable)
			used.add(c.variable)
		}
		for _, rival := range sorted(rivals) {
			writers = append(writers, [2]*group{rival, n})
		}
		for v := range used {
			users[v] = append(users[v], n)
		}
		s.walk(func(s *statement) {
			if s.acts {
				after(actor)
				actor = n
			}
		})
	}
	for _, family := range users {
		if len(family) > mostKin {
			continue
		}
		for _, a := range family {
			for _, b := range family {
				a.kin.add(b)
			}
		}
	}
	return writers, nil
}

// cost guesses how much of a statement runs: the deeper within conditions, the less.
func cost(s *statement) float64 {
	total, share := float64(s.tokens), 1.0
	if s.kind == choice {
		share = branchShare
	}
	for _, part := range s.parts {
		total += share * cost(part)
	}
	return total
}

func byPlace(a, b *group) int { return cmp.Compare(a.members[0], b.members[0]) }

func sorted(groups set[*group]) []*group { return slices.SortedFunc(maps.Keys(groups), byPlace) }

// between returns the groups that must run after a and before b.
func (g *graph) between(a, b *group) (found []*group) {
	g.searches += 2
	var leads func(n *group) bool
	leads = func(n *group) bool {
		if n == b || n.seen >= g.searches {
			return n == b || n.seen > g.searches
		}
		n.seen = g.searches
		for next := range n.successors {
			if leads(next) {
				n.seen = g.searches + 1
			}
		}
		if n.seen > g.searches && n != a {
			found = append(found, n)
		}
		return n.seen > g.searches
	}
	leads(a)
	return found
}

// join makes one group of several, between which no other must run.
func (g *graph) join(parts []*group) *group {
	n := g.add()
	for _, part := range parts {
		part.into = n
		n.members = append(n.members, part.members...)
		n.cost += part.cost
		maps.Copy(n.writes, part.writes)
	}
	slices.Sort(n.members)
	for _, part := range parts {
		for s := range part.signals {
			if !s.fresh || !n.writes.has(s.variable) {
				n.signals.add(s)
			}
		}
		for next := range part.successors {
			if next.into == nil {
				delete(next.predecessors, part)
				next.predecessors.add(n)
				n.successors.add(next)
			}
		}
		for previous := range part.predecessors {
			if previous.into == nil {
				delete(previous.successors, part)
				previous.successors.add(n)
				n.predecessors.add(previous)
			}
		}
		for kin := range part.kin {
			n.kin.add(kin.current())
		}
	}
	return n
}

func work(signals int, cost float64) float64 {
	return math.Pow(float64(signals), growth) * (callCost + cost)
}

// gain is the work that one block saves over two: a call, against the times that a part of it runs for nothing.
func gain(a, b *group) float64 {
	signals := 0
	for s := range a.signals {
		signals += rank(!s.fresh || !b.writes.has(s.variable))
	}
	for s := range b.signals {
		signals += rank(!a.signals.has(s) && (!s.fresh || !a.writes.has(s.variable)))
	}
	return work(len(a.signals), a.cost) + work(len(b.signals), b.cost) - work(signals, a.cost+b.cost)
}

func (g *graph) joinWhileItPays() {
	type offer struct {
		a, b *group
		gain float64
	}
	offers := &queue[offer]{before: func(x, y offer) bool {
		return cmp.Or(cmp.Compare(y.gain, x.gain), byPlace(x.a, y.a), byPlace(x.b, y.b)) < 0
	}}
	propose := func(a *group) {
		for kin := range a.kin {
			if b := kin.current(); b != a {
				if gain := gain(a, b); gain > 0 {
					heap.Push(offers, offer{a, b, gain})
				}
			}
		}
	}
	for _, n := range g.groups {
		if n.into == nil {
			propose(n)
		}
	}
	for offers.Len() > 0 {
		o := heap.Pop(offers).(offer)
		if o.a.into == nil && o.b.into == nil && g.between(o.a, o.b) == nil && g.between(o.b, o.a) == nil {
			propose(g.join([]*group{o.a, o.b}))
		}
	}
}

// inOrder returns the groups, each after its predecessors, and otherwise as in the function.
func (g *graph) inOrder() (order []*group) {
	placed := set[*group]{}
	var place func(n *group)
	place = func(n *group) {
		if !placed.has(n) {
			placed.add(n)
			for _, previous := range sorted(n.predecessors) {
				place(previous)
			}
			order = append(order, n)
		}
	}
	for _, n := range slices.SortedFunc(slices.Values(g.groups), byPlace) {
		place(n.current())
	}
	return order
}

// queue is a priority queue, for package heap.
type queue[T any] struct {
	items  []T
	before func(a, b T) bool
}

func (q *queue[T]) Len() int           { return len(q.items) }
func (q *queue[T]) Less(i, j int) bool { return q.before(q.items[i], q.items[j]) }
func (q *queue[T]) Swap(i, j int)      { q.items[i], q.items[j] = q.items[j], q.items[i] }
func (q *queue[T]) Push(item any)      { q.items = append(q.items, item.(T)) }

func (q *queue[T]) Pop() any {
	last := q.items[len(q.items)-1]
	q.items = q.items[:len(q.items)-1]
	return last
}
