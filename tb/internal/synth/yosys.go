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
func synthesize(ctx context.Context, sources verilate.Sources, width int, dir string) error {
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
	script = append(script, "synth_xilinx -family xcup -flatten -noiopad -noclkbuf -top "+top, "write_json netlist.json")
	return yosys(ctx, dir, "synth", script...)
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
