package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A gauge counts LUT levels. Carry cells and a slice's wide multiplexers add none.
type gauge struct {
	*netlist
	// whole has a path go on through carry chains and reads of distributed RAM,
	// back to where it was clocked. Otherwise it starts anew behind them.
	whole bool
	known map[net]int
}

// before returns the nets that bit follows within a cycle.
func (g gauge) before(bit net) []net {
	c := g.drivers[bit]
	switch {
	case c == nil:
		return nil
	case c.passes():
		return c.nets("input")
	case g.whole && c.isCarry():
		pins := c.Connections
		stages := 1 + max(slices.Index(pins["O"], bit), slices.Index(pins["CO"], bit))
		return slices.Concat(pins["CI"], pins["CYINIT"], pins["S"][:stages], pins["DI"][:stages])
	case g.whole && ramLUTs[c.Type] > 0:
		return c.readAddress(bit)
	}
	return nil
}

// readAddress returns the address pins for one output of a distributed RAM.
func (c *cell) readAddress(bit net) []net {
	prefix := "A"
	for port, bits := range c.Connections {
		if c.Directions[port] == "output" && slices.Contains(bits, bit) {
			if lane, ok := strings.CutPrefix(port, "DO"); ok {
				prefix = "ADDR" + lane
			} else if port == "DPO" {
				prefix = "DPRA"
			}
		}
	}
	return c.netsOf(func(port string) bool { return strings.HasPrefix(port, prefix) })
}

// depth returns the most levels on a path to bit.
func (g gauge) depth(bit net) int {
	depth, ok := g.known[bit]
	if ok {
		return depth
	}
	g.known[bit] = 0 // ends a loop
	inputs := g.before(bit)
	for _, input := range inputs {
		depth = max(depth, g.depth(input))
	}
	if c := g.drivers[bit]; len(inputs) > 0 && (c.isLUT() || ramLUTs[c.Type] > 0) {
		depth++
	}
	g.known[bit] = depth
	return depth
}

// path names the signals along the deepest path to bit, from its start.
func (g gauge) path(bit net, labels map[net]string) []string {
	var path []string
	for seen := map[net]bool{}; !seen[bit]; {
		seen[bit] = true
		if label := labels[bit]; label != "" {
			path = append(path, label)
		}
		if inputs := g.before(bit); len(inputs) > 0 {
			bit = slices.MaxFunc(inputs, func(a, b net) int { return g.depth(a) - g.depth(b) })
		}
	}
	slices.Reverse(path)
	return path
}

// labels gives each net the shortest of its names in the source.
func (n *netlist) labels() map[net]string {
	labels := map[net]string{}
	for name, wire := range n.Netnames {
		for i, bit := range wire.Bits {
			label := fmt.Sprintf("%s[%d]", name, i)
			old := labels[bit]
			if wire.Hide == 0 && bit != 0 && (old == "" || cmp.Or(len(label)-len(old), strings.Compare(label, old)) < 0) {
				labels[bit] = label
			}
		}
	}
	return labels
}
