package bench

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hcasim/hcasim/internal/verilate"
)

var (
	//go:embed baseline/replay.py
	cocotbBench []byte
	//go:embed baseline/pair.sv
	cocotbTop []byte
)

// measureCocotb uses the cocotb on PATH. Both sides use the Verilator on PATH.
func measureCocotb(r *run) error {
	if len(r.config.Params)+len(r.config.Defines) > 0 {
		return errors.New("the cocotb bench is for the default parameters and macros")
	}
	python, err := exec.CommandContext(r.ctx, "cocotb-config", "--python-bin").Output()
	if err != nil {
		return fmt.Errorf("it needs cocotb 2 and a Verilator of 5.036 or later on PATH; `make bench-cocotb` installs both: %w", err)
	}
	sources, err := verilate.ReadSources(r.config.RTL)
	if err != nil {
		return err
	}
	design, err := sources.Select(topModule)
	if err != nil {
		return err
	}
	files := maps.Clone(design.Files)
	files["pair.sv"] = cocotbTop
	files["sources"], files["replay.py"] = []byte(strings.Join(slices.Concat(design.Units, []string{"pair.sv"}), "\n")), cocotbBench

	w := writes(setup{sim: r.config}, largest, 32)
	return inTempDir(func(dir string) error {
		r.step("hcasim")
		if err := errors.Join(verilate.WriteFiles(dir, files), r.record(w, filepath.Join(dir, "stimulus"))); err != nil {
			return err
		}
		ours, err := r.use(w)
		if err != nil {
			return err
		}
		r.step("cocotb, with its build")
		cmd := exec.CommandContext(r.ctx, strings.TrimSpace(string(python)), "replay.py")
		cmd.Dir = dir
		output, runErr := cmd.CombinedOutput()
		text, err := os.ReadFile(filepath.Join(dir, "seconds"))
		if err := errors.Join(runErr, err); err != nil {
			return fmt.Errorf("%w\n%s", err, bytes.TrimSpace(output[max(len(output)-4000, 0):]))
		}
		theirs, err := parseSeconds(text)
		r.add(Figure{Name: "Bulk writes under cocotb: cycles", Value: ours.cycles / theirs, Unit: "a CPU second"})
		r.add(Figure{Name: "The same under hcasim: cycles", Value: ours.cycles / ours.cpu, Unit: "a CPU second"})
		r.add(Figure{Name: "Speed against cocotb", Value: theirs / ours.cpu, Unit: "times", AtLeast: new(30.0)})
		return err
	})
}
