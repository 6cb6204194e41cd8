package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hcasim/hcasim/internal/verilate"
)

const top = "hca_top"

// synthesize maps the adapter, flattened, to UltraScale+ cells, into netlist.json
// in dir. Each cell's src attribute names the instance it is from.
func synthesize(ctx context.Context, sources verilate.Sources, width int, abc9 bool, dir string) error {
	files := map[string][]byte{}
	for name, text := range sources.Files {
		files[filepath.Join("rtl", strings.TrimPrefix(name, "rtl/"))] = text
	}
	if err := verilate.WriteFiles(dir, files); err != nil {
		return err
	}
	read := fmt.Sprintf("read_slang --top %s --keep-hierarchy --ignore-assertions -G DATA_WIDTH=%d %s",
		top, width, strings.Join(slices.Sorted(maps.Keys(files)), " "))
	if err := yosys(ctx, dir, "modules", read, "tee -q -o modules.txt ls"); err != nil {
		return err
	}
	listing, err := os.ReadFile(filepath.Join(dir, "modules.txt"))
	if err != nil {
		return err
	}
	script := []string{read}
	for _, module := range strings.Fields(string(listing)) {
		// Yosys calls an instance's module MODULE$PATH.
		if _, path, ok := strings.Cut(module, "$"+top+"."); ok {
			path, _, _ = strings.Cut(path, "[")
			script = append(script, fmt.Sprintf("setattr -set src %q %s/c:*", "@"+path, strings.NewReplacer("[", "?", "]", "?").Replace(module)))
		}
	}
	return yosys(ctx, dir, "synth", slices.Concat(script, mapping(abc9), []string{"write_json netlist.json"})...)
}

// mapping is synth_xilinx with its map_luts step replaced by one that looks for the
// fewest levels. Its own, ABC9, lets every path grow to the delay of the slowest.
func mapping(abc9 bool) []string {
	const synth = "synth_xilinx -family xcup -flatten -noiopad -noclkbuf -top " + top
	if abc9 {
		return []string{synth}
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
	}
}

func yosys(ctx context.Context, dir, name string, script ...string) error {
	if err := os.WriteFile(filepath.Join(dir, name+".ys"), []byte(strings.Join(script, "\n")+"\n"), 0o644); err != nil {
		return err
	}
	command := exec.CommandContext(ctx, "yosys", "-q", "-t", "-l", name+".log", "-s", name+".ys")
	command.Dir = dir
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("yosys in %s: %w\n%s", dir, err, output)
	}
	return nil
}
