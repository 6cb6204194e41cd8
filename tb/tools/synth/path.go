package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// before returns the nets that bit follows within a cycle.
func (n *netlist) before(bit net) []net {
	c := n.drivers[bit]
	switch {
	case c == nil:
		return nil
	case c.passes():
		return c.nets("input")
	case c.isCarry():
		pins := c.Connections
		stages := 1 + max(slices.Index(pins["O"], bit), slices.Index(pins["CO"], bit))
		return slices.Concat(pins["CI"], pins["CYINIT"], pins["S"][:stages], pins["DI"][:stages])
	case ramLUTs[c.Type] > 0:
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

// path names the signals that lead to bit, from a register, a RAM or a port. At
// each cell it takes the input that arrives last.
func (n *netlist) path(bit net, labels map[net]string) []string {
	var path []string
	for seen := map[net]bool{}; !seen[bit]; {
		seen[bit] = true
		if label := labels[bit]; label != "" {
			path = append(path, label)
		}
		if inputs := n.before(bit); len(inputs) > 0 {
			bit = slices.MaxFunc(inputs, func(a, b net) int { return n.arrivals[a] - n.arrivals[b] })
		} else if c := n.drivers[bit]; c != nil && labels[bit] == "" {
			path = append(path, c.name)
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
