package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
)

// usage is what a block costs.
type usage struct {
	LUTs, RAMLUTs, FlipFlops, DSPs, Latches int
	BlockRAMs                               float64 // of 36 Kbit
	UltraRAMs                               int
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

func reportSize(w io.Writer, n *netlist) error {
	blocks, total := map[string]usage{}, usage{}
	for _, c := range n.Cells {
		block := cmp.Or(c.block, "ports")
		u := blocks[block]
		if err := cmp.Or(u.add(c), total.add(c)); err != nil {
			return err
		}
		blocks[block] = u
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "Module\tLUTs\tof them RAM\tFlip-flops\tBlock RAMs\tUltraRAMs\tDSPs")
	line := func(name string, u usage) {
		if u != (usage{}) {
			fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%g\t%d\t%d\n", name, u.LUTs+u.RAMLUTs, u.RAMLUTs, u.FlipFlops, u.BlockRAMs, u.UltraRAMs, u.DSPs)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(blocks)) {
		line(name, blocks[name])
	}
	line("total", total)
	if err := table.Flush(); err != nil {
		return err
	}
	if total.Latches > 0 {
		return fmt.Errorf("the netlist has %d latches", total.Latches)
	}
	fmt.Fprintln(w, "\nNo latches.")
	return nil
}
