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

	drivers    map[net]*cell
	cut, whole gauge
}

// usage is what a block costs.
type usage struct {
	LUTs, RAMLUTs, FlipFlops, DSPs, Latches int
	BlockRAMs                               float64 // of 36 Kbit
	UltraRAMs                               int
	Depth, WholeDepth                       int
	deepest                                 net // where the longest whole path ends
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
	n.cut, n.whole = gauge{n, false, map[net]int{}}, gauge{n, true, map[net]int{}}
	for _, c := range n.Cells {
		for _, bit := range c.nets("output") {
			n.drivers[bit] = c
		}
	}
	return n, nil
}

func (c *cell) nets(direction string) []net {
	return c.netsOf(func(port string) bool { return c.Directions[port] == direction })
}

func (c *cell) netsOf(wanted func(port string) bool) []net {
	var nets []net
	for _, port := range slices.Sorted(maps.Keys(c.Connections)) {
		if wanted(port) {
			nets = append(nets, c.Connections[port]...)
		}
	}
	return nets
}

func (c *cell) isCarry() bool { return strings.HasPrefix(c.Type, "CARRY") }

func (c *cell) isLUT() bool { return strings.HasPrefix(c.Type, "LUT") || c.Type == "INV" }

// passes tells whether the cell is plain logic.
func (c *cell) passes() bool { return c.isLUT() || strings.HasPrefix(c.Type, "MUXF") }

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
			u.Depth = max(u.Depth, n.cut.depth(bit))
			if depth := n.whole.depth(bit); depth > u.WholeDepth {
				u.WholeDepth, u.deepest = depth, bit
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
	case !c.passes() && !c.isCarry() && c.Type != "$scopeinfo":
		return fmt.Errorf("the netlist has a cell of type %s, whose cost is unknown", c.Type)
	}
	return nil
}
