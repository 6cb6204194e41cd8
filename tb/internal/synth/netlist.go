package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// net is a bit's number in the netlist, or 0 for a constant.
type net int

func (n *net) UnmarshalJSON(text []byte) error {
	if text[0] == '"' {
		return nil
	}
	return json.Unmarshal(text, (*int)(n))
}

type cell struct {
	Type        string
	Attributes  struct{ Src string }
	Directions  map[string]string `json:"port_directions"`
	Connections map[string][]net

	block string // the instance that it is counted under
	depth int    // LUT levels up to its outputs, once known
	state int    // 0 unvisited, 1 on the path being followed, 2 measured
}

type netlist struct {
	Cells    map[string]*cell
	Netnames map[string]struct {
		Bits []net
		Hide int `json:"hide_name"`
	}
	Ports map[string]struct {
		Direction string
		Bits      []net
	}

	drivers map[net]*cell
}

// usage is what a block costs.
type usage struct {
	LUTs, RAMLUTs, FlipFlops, DSPs, Latches int
	BlockRAMs                               float64 // of 36 Kbit
	UltraRAMs                               int
	Depth                                   int
	deepest                                 net
}

// ramLUTs gives the LUTs that each kind of distributed RAM occupies.
var ramLUTs = map[string]int{
	"RAM32M": 4, "RAM64M": 4, "RAM32M16": 8, "RAM64M8": 8, "RAM32X16DR8": 8, "RAM64X8SW": 8,
	"RAM32X1S": 1, "RAM64X1S": 1, "RAM128X1S": 2, "RAM256X1S": 4, "RAM512X1S": 8,
	"RAM32X1D": 2, "RAM64X1D": 2, "RAM128X1D": 4, "RAM256X1D": 8, "SRL16E": 1, "SRLC32E": 1,
}

var instancePath = regexp.MustCompile(`(?:^|@|\\)(u_\w+(?:\.\\?u_\w+)?)`)

func readNetlist(text []byte) (*netlist, error) {
	var file struct{ Modules map[string]*netlist }
	if err := json.Unmarshal(text, &file); err != nil {
		return nil, err
	}
	n := file.Modules[top]
	if n == nil {
		return nil, fmt.Errorf("the netlist has no module %s", top)
	}
	n.drivers = map[net]*cell{}
	for _, c := range n.Cells {
		for _, bit := range c.nets("output") {
			n.drivers[bit] = c
		}
	}
	return n, nil
}

func (c *cell) nets(direction string) []net {
	var nets []net
	for _, port := range slices.Sorted(maps.Keys(c.Connections)) {
		if c.Directions[port] == direction {
			nets = append(nets, c.Connections[port]...)
		}
	}
	return nets
}

func (c *cell) isLUT() bool { return strings.HasPrefix(c.Type, "LUT") || c.Type == "INV" }

// passes tells whether a path goes on through the cell. The wide multiplexers
// of a slice add no LUT level.
func (c *cell) passes() bool { return c.isLUT() || strings.HasPrefix(c.Type, "MUXF") }

// depthOf returns the most LUTs on a path to the net from a register, RAM, carry chain or port.
func (n *netlist) depthOf(bit net) int {
	c := n.drivers[bit]
	if c == nil || !c.passes() {
		return 0
	}
	if c.state == 0 {
		c.state = 1
		for _, input := range c.nets("input") {
			c.depth = max(c.depth, n.depthOf(input))
		}
		if c.isLUT() {
			c.depth++
		}
		c.state = 2
	}
	return c.depth
}

// claim counts the unclaimed logic that feeds a net under block.
func (n *netlist) claim(bit net, block string) {
	if c := n.drivers[bit]; c != nil && c.block == "" {
		c.block = block
		for _, input := range c.nets("input") {
			n.claim(input, block)
		}
	}
}

// measure adds up the cells by the instance, two levels deep at most, that they
// are from. Mapping loses that for LUTs, so they count where their result goes.
// blockOf turns an instance's path into the name of its row.
func (n *netlist) measure(blockOf func(path string) string) (map[string]*usage, error) {
	names := slices.Sorted(maps.Keys(n.Cells))
	var ends []*cell
	for _, name := range names {
		if c := n.Cells[name]; !c.passes() {
			if match := instancePath.FindStringSubmatch(c.Attributes.Src + "@" + name); match != nil {
				c.block = blockOf(strings.ReplaceAll(match[1], `\`, ""))
				ends = append(ends, c)
			}
		}
	}
	for _, c := range ends {
		for _, input := range c.nets("input") {
			n.claim(input, c.block)
		}
	}
	blocks := map[string]*usage{}
	row := func(block string) *usage {
		block = cmp.Or(block, "ports")
		if blocks[block] == nil {
			blocks[block] = &usage{}
		}
		return blocks[block]
	}
	reach := func(u *usage, bits []net) {
		for _, bit := range bits {
			if depth := n.depthOf(bit); depth > u.Depth {
				u.Depth, u.deepest = depth, bit
			}
		}
	}
	for _, name := range names {
		c := n.Cells[name]
		if err := row(c.block).add(c); err != nil {
			return nil, err
		}
		if !c.passes() {
			reach(row(c.block), c.nets("input"))
		}
	}
	for _, port := range n.Ports {
		reach(row(""), port.Bits)
	}
	return blocks, nil
}

func (u *usage) add(c *cell) error {
	switch {
	case c.isLUT():
		u.LUTs++
	case ramLUTs[c.Type] > 0:
		u.RAMLUTs += ramLUTs[c.Type]
	case strings.HasPrefix(c.Type, "FD"):
		u.FlipFlops++
	case strings.HasPrefix(c.Type, "LD"):
		u.Latches++
	case strings.HasPrefix(c.Type, "RAMB18"):
		u.BlockRAMs += 0.5
	case strings.HasPrefix(c.Type, "RAMB36"):
		u.BlockRAMs++
	case strings.HasPrefix(c.Type, "URAM"):
		u.UltraRAMs++
	case strings.HasPrefix(c.Type, "DSP"):
		u.DSPs++
	case !c.passes() && !strings.HasPrefix(c.Type, "CARRY") && c.Type != "$scopeinfo":
		return fmt.Errorf("the netlist has a cell of type %s, whose cost is unknown", c.Type)
	}
	return nil
}

// path names the signals along the deepest path to a net, from its start.
func (n *netlist) path(bit net) []string {
	labels := map[net]string{}
	for name, wire := range n.Netnames {
		for i, b := range wire.Bits {
			label := fmt.Sprintf("%s[%d]", name, i)
			if old := labels[b]; wire.Hide == 0 && (old == "" || cmp.Or(len(label)-len(old), strings.Compare(label, old)) < 0) {
				labels[b] = label
			}
		}
	}
	var path []string
	for {
		if label := labels[bit]; label != "" {
			path = append(path, label)
		}
		c := n.drivers[bit]
		if c == nil || !c.passes() {
			slices.Reverse(path)
			return path
		}
		bit = slices.MaxFunc(c.nets("input"), func(a, b net) int { return n.depthOf(a) - n.depthOf(b) })
	}
}
