package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hcasim/hcasim/internal/cache"
	"github.com/hcasim/hcasim/internal/verilate"
)

// synthesize has Yosys read a module and run some commands on it, in dir. Each
// cell's src attribute names the instance that it is from.
func (o options) synthesize(ctx context.Context, dir string, params map[string]int, commands []string) error {
	sources, err := verilate.ReadSources(o.rtl)
	if err != nil {
		return err
	}
	design, err := sources.Select(o.module)
	if err != nil {
		return err
	}
	// The results of an earlier run would be taken for this one's.
	if err := cmp.Or(os.RemoveAll(dir), verilate.WriteFiles(dir, design.Files)); err != nil {
		return err
	}
	read := "read_slang --keep-hierarchy --ignore-assertions -I . --top " + o.module
	for _, name := range slices.Sorted(maps.Keys(params)) {
		read += fmt.Sprintf(" -G %s=%d", name, params[name])
	}
	for _, define := range design.Defines {
		read += " -D " + define
	}
	read += " " + strings.Join(design.Units, " ")
	if err := yosys(ctx, dir, "modules", read, "tee -q -o modules.txt ls"); err != nil {
		return err
	}
	listing, err := os.ReadFile(filepath.Join(dir, "modules.txt"))
	if err != nil {
		return err
	}
	// ABC9's proof of its own mapping changes nothing in it, and its SAT solver has no limit.
	script := []string{read, "scratchpad -set abc9.verify 0"}
	for _, module := range strings.Fields(string(listing)) {
		// Yosys calls an instance's module MODULE$PATH.
		if _, path, ok := strings.Cut(module, "$"+o.module+"."); ok {
			path, _, _ = strings.Cut(path, "[")
			script = append(script, fmt.Sprintf("setattr -set src %q %s/c:*", "@"+path, strings.NewReplacer("[", "?", "]", "?").Replace(module)))
		}
	}
	return yosys(ctx, dir, "synth", append(script, commands...)...)
}

// The files that Yosys leaves.
const (
	netlistFile = "netlist.json"
	staFile     = "sta.txt"
	setupsFile  = "setups.il"
)

// timingCommands map to Artix-7, the one family whose cells have delays, and time the result.
func timingCommands(top string) []string {
	return []string{
		"synth_xilinx -family xc7 -flatten -noiopad -noclkbuf -top " + top,
		// Mapping has dropped the delays of carry chains, wide multiplexers and distributed
		// RAMs, the last also from the copies that it has made for their parameters.
		"delete =$paramod*",
		"read_verilog -lib -specify -overwrite +/xilinx/cells_sim.v",
		"delete t:$scopeinfo",
		"tee -q -o " + staFile + " sta",
		"json -o " + netlistFile + " " + top,
		"dump -o " + setupsFile + " =t:$specrule",
	}
}

// sizeCommands map to UltraScale+. Unless abc9 is set, synth_xilinx has its map_luts step
// replaced by one that looks for the fewest levels, and takes fewer LUTs.
func sizeCommands(top string, abc9 bool) []string {
	synth, write := "synth_xilinx -family xcup -flatten -noiopad -noclkbuf -top "+top, "write_json "+netlistFile
	if abc9 {
		return []string{synth, write}
	}
	return []string{
		synth + " -run :map_luts",
		"opt_expr -mux_undef -noclkinv",
		"abc -lut 6",
		"clean",
		"techmap -map +/xilinx/lut_map.v -map +/xilinx/cells_map.v -D LUT_WIDTH=6",
		"xilinx_dffopt",
		"opt_lut_ins -tech xilinx",
		synth + " -run finalize:",
		write,
	}
}

func yosys(ctx context.Context, dir, name string, script ...string) error {
	if err := os.WriteFile(filepath.Join(dir, name+".ys"), []byte(strings.Join(script, "\n")+"\n"), 0o644); err != nil {
		return err
	}
	workshop := cache.Workshop{Dir: dir}
	if output, err := workshop.Run(ctx, "yosys", "-q", "-t", "-l", name+".log", "-s", name+".ys"); err != nil {
		return fmt.Errorf("yosys in %s: %w\n%s", dir, err, output)
	}
	return nil
}
