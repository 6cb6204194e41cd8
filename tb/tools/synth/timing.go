package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

// period is that of 250 MHz. All times are in picoseconds.
const period = 4000

// A timing is what Yosys's sta has left. That names only the worst path of all,
// so each module's is worked out from the nets' arrivals and the cells' setup times.
type timing struct {
	*netlist
	top, log string
	setups   map[pin]int
}

// A pin is a port of a type of cell, or one bit of it, as in "DIA [1]".
type pin struct{ cell, port string }

var (
	setupRule   = regexp.MustCompile(`(?m)^module \S*?\\(\w+)|\\T_LIMIT_MAX (-?\d+)(?s:.*?)\\TYPE "(.*)"(?s:.*?)connect \\SRC (.*)`)
	withoutArcs = regexp.MustCompile(`Warning: .*(has no timing arcs|not recognised|is not a black- or white-box).*`)
	latest      = regexp.MustCompile(`Latest arrival time in '.*' is (\d+)`)
)

// readSetups reads a dump of the cell library's $specrule cells.
func readSetups(dump string) map[pin]int {
	setups, cell := map[pin]int{}, ""
	for _, match := range setupRule.FindAllStringSubmatch(dump, -1) {
		cell = cmp.Or(match[1], cell)
		if limit, err := strconv.Atoi(match[2]); err == nil && strings.HasPrefix(match[3], "$setup") {
			at := pin{cell, strings.TrimPrefix(match[4], `\`)}
			setups[at] = max(setups[at], limit)
		}
	}
	return setups
}

func (t timing) setup(cell, port string, bit int) (setup int, checked bool) {
	if setup, checked = t.setups[pin{cell, port}]; !checked {
		setup, checked = t.setups[pin{cell, fmt.Sprintf("%s [%d]", port, bit)}]
	}
	return setup, checked
}

// An end is an input of a register or a RAM, or an output port.
type end struct {
	name string
	bit  net
	// time includes the setup.
	time int
}

// ends returns those of each block, the latest first.
func (t timing) ends(labels map[net]string) map[string][]end {
	ends := map[string][]end{}
	add := func(block, name string, bit net, setup int) {
		if arrival, timed := t.arrivals[bit]; timed {
			ends[block] = append(ends[block], end{name, bit, arrival + setup})
		}
	}
	for name, c := range t.Cells {
		if q := c.Connections["Q"]; len(q) == 1 {
			name = cmp.Or(labels[q[0]], name)
		}
		for port, bits := range c.Connections {
			for i, bit := range bits {
				if setup, checked := t.setup(c.Type, port, i); checked {
					add(cmp.Or(c.owner, blockIn(name), t.top), name+" "+port, bit, setup)
				}
			}
		}
	}
	for name, port := range t.Ports {
		for _, bit := range port.Bits {
			if port.Direction == "output" {
				add("ports", name, bit, 0)
			}
		}
	}
	for _, list := range ends {
		slices.SortFunc(list, func(a, b end) int { return cmp.Or(b.time-a.time, cmp.Compare(a.name, b.name), int(a.bit-b.bit)) })
	}
	return ends
}

func (t timing) report(w io.Writer, paths bool) error {
	if warning := withoutArcs.FindString(t.log); warning != "" {
		return fmt.Errorf("a cell would count as free: %s", warning)
	}
	labels := t.labels()
	ends, overall := t.ends(labels), latest.FindStringSubmatch(t.log)
	if len(ends) == 0 || overall == nil {
		return errors.New("sta found no paths")
	}
	blocks := slices.SortedFunc(maps.Keys(ends), func(a, b string) int { return cmp.Or(ends[b][0].time-ends[a][0].time, cmp.Compare(a, b)) })

	var details strings.Builder
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "Module\tWorst, ns\tEnds\tLater than %d ns\tFrom\tTo\n", period/1000)
	all, allLate := 0, 0
	for _, block := range blocks {
		list := ends[block]
		late, _ := slices.BinarySearchFunc(list, period, func(e end, limit int) int { return limit - e.time })
		path := append(t.path(list[0].bit, labels), list[0].name)
		fmt.Fprintf(table, "%s\t%.2f\t%d\t%d\t%s\t%s\n", block, float64(list[0].time)/1000, len(list), late, path[0], list[0].name)
		fmt.Fprintf(&details, "\n%s: %s\n", block, strings.Join(path, " > "))
		all, allLate = all+len(list), allLate+late
	}
	worst := ends[blocks[0]][0].time
	fmt.Fprintf(table, "all\t%.2f\t%d\t%d\n", float64(worst)/1000, all, allLate)
	if err := table.Flush(); err != nil {
		return err
	}
	if paths {
		fmt.Fprint(w, details.String())
	}
	if strconv.Itoa(worst) != overall[1] {
		return fmt.Errorf("the worst of these paths takes %d ps, but sta says %s", worst, overall[1])
	}
	fmt.Fprintln(w, "\nThese are Artix-7 cell delays alone: no wires, and nothing is placed or routed.")
	return nil
}
