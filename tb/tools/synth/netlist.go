package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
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

	name string
	// owner is the instance that it is from, if that is known, and block the one that it is counted under.
	owner, block string
}

type netlist struct {
	Cells    map[string]*cell
	Netnames map[string]struct {
		Bits       []net
		Hide       int `json:"hide_name"`
		Attributes struct {
			Arrivals string `json:"sta_arrival"`
		}
	}
	Ports map[string]struct {
		Direction string
		Bits      []net
	}

	drivers map[net]*cell
	// arrivals holds when each net settles, in picoseconds, if the netlist has been timed.
	arrivals map[net]int
}

// ramLUTs gives the LUTs that each kind of distributed RAM occupies.
var ramLUTs = map[string]int{
	"RAM32M": 4, "RAM64M": 4, "RAM32M16": 8, "RAM64M8": 8, "RAM32X16DR8": 8, "RAM64X8SW": 8,
	"RAM32X1S": 1, "RAM64X1S": 1, "RAM128X1S": 2, "RAM256X1S": 4, "RAM512X1S": 8,
	"RAM32X1D": 2, "RAM64X1D": 2, "RAM128X1D": 4, "RAM256X1D": 8, "SRL16E": 1, "SRLC32E": 1,
}

var instancePath = regexp.MustCompile(`(?:^|@|\\)(u_\w+(?:\.\\?u_\w+)?)`)

func readNetlist(text []byte, top string) (*netlist, error) {
	var file struct{ Modules map[string]*netlist }
	if err := json.Unmarshal(text, &file); err != nil {
		return nil, err
	}
	n := file.Modules[top]
	if n == nil {
		return nil, fmt.Errorf("the netlist has no module %s", top)
	}
	n.drivers, n.arrivals = map[net]*cell{}, map[net]int{}
	for name, wire := range n.Netnames {
		for i, text := range strings.Fields(wire.Attributes.Arrivals) {
			arrival, err := strconv.Atoi(text)
			if err != nil || i >= len(wire.Bits) {
				return nil, fmt.Errorf("%s has the arrival times %q", name, wire.Attributes.Arrivals)
			}
			if bit := wire.Bits[i]; bit != 0 && arrival >= 0 {
				n.arrivals[bit] = max(n.arrivals[bit], arrival)
			}
		}
	}
	for name, c := range n.Cells {
		c.name = name
		for _, bit := range c.nets("output") {
			n.drivers[bit] = c
		}
	}
	delete(n.drivers, 0)
	n.assignBlocks()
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

// pipelines are the instances whose stages each get a row.
var pipelines = []string{"u_transmit", "u_receive", "u_cqe_writer"}

// blockIn returns the row of the first instance that some text names, or "".
func blockIn(text string) string {
	match := instancePath.FindStringSubmatch(text)
	if match == nil {
		return ""
	}
	path := strings.ReplaceAll(match[1], `\`, "")
	if outer, _, _ := strings.Cut(path, "."); !slices.Contains(pipelines, outer) {
		path = outer
	}
	return strings.ReplaceAll(strings.TrimPrefix(path, "u_"), ".u_", ".")
}

// assignBlocks gives each cell the instance, two levels deep at most, that it is
// from. Mapping loses that for LUTs, so they count where their result goes.
func (n *netlist) assignBlocks() {
	names := slices.Sorted(maps.Keys(n.Cells))
	var ends []*cell
	for _, name := range names {
		if c := n.Cells[name]; !c.passes() {
			if c.owner = blockIn(c.Attributes.Src + "@" + name); c.owner != "" {
				c.block = c.owner
				ends = append(ends, c)
			}
		}
	}
	for _, c := range ends {
		for _, input := range c.nets("input") {
			n.claim(input, c.block)
		}
	}
}
