package bench

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/hcasim/hcasim/internal/verilate"
)

// measureTurnaround adds a register to the top module, which leaves a compiler
// cache nothing of the model to reuse, and times the way to one completed write.
func measureTurnaround(r *run) error {
	sources, err := verilate.ReadSources(r.config.RTL)
	if err != nil {
		return err
	}
	files := maps.Clone(sources.Files)
	if !addRegister(files, fmt.Sprintf("edit_%d_q", time.Now().UnixNano())) {
		return errors.New("there is no " + topModule + ".sv to edit")
	}
	return inTempDir(func(dir string) error {
		if err := verilate.WriteFiles(dir, files); err != nil {
			return err
		}
		config := r.config
		config.RTL, config.Log = filepath.Join(dir, "rtl"), nil
		const quick = "After an edit, with --quick-build"
		for _, name := range []string{"After an edit", "With the model cached", quick} {
			config.QuickBuild = name == quick
			r.step("%s", name)
			began := time.Now()
			if err := r.with(setup{sim: config}, func(p *pair) error {
				_, err := p.single(smallWrite)
				return err
			}); err != nil {
				return err
			}
			r.add(Figure{Name: name, Value: time.Since(began).Seconds(), Unit: "s"})
		}
		return nil
	})
}

// addRegister gives the register an assertion, or Verilator would drop it.
func addRegister(files map[string][]byte, name string) bool {
	const edit = "logic [63:0] %[1]s;\nalways_ff @(posedge clk_i) begin\n%[1]s <= rst_i ? 0 : %[1]s + 1;\nassert (%[1]s != '1);\nend\n"
	for file, text := range files {
		if end := bytes.LastIndex(text, []byte("endmodule")); end >= 0 && path.Base(file) == topModule+".sv" {
			files[file] = slices.Concat(text[:end], fmt.Appendf(nil, edit, name), text[end:])
			return true
		}
	}
	return false
}
