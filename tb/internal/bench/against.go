package bench

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// measureAgainst times hcasim run, as a user would, under this command and under another build of it.
// Each runs its own RTL, unless the options name one for both.
func measureAgainst(r *run) error {
	if r.other == "" {
		return errors.New("name the other hcasim command with --against")
	}
	this, err := os.Executable()
	if err != nil {
		return err
	}
	write := func(size, count int) string {
		return fmt.Sprintf("  - {node: a, post: write, id: 0, size: %d, count: %d}\n  - {node: a, expect: rdma_write, id: 0, count: %[2]d}\n", size, count)
	}
	return inTempDir(func(dir string) error {
		for _, c := range []struct {
			name, steps string
			target      float64
		}{
			{"Bulk writes", write(1<<20, 16), 1.4},
			{"Writes one at a time", strings.Repeat(write(8, 1), 2000), 1.1},
		} {
			file := filepath.Join(dir, "writes.yaml")
			if err := os.WriteFile(file, []byte("qp: {mtu: 4096}\nsteps:\n"+c.steps), 0o600); err != nil {
				return err
			}
			// The first round may have to build models; the median leaves it out.
			ratio, err := r.medians(strings.ToLower(c.name), func() ([]float64, error) {
				other, err := r.timeRun(r.other, file)
				if err != nil {
					return nil, err
				}
				own, err := r.timeRun(this, file)
				return []float64{other / own}, err
			})
			if err != nil {
				return err
			}
			r.add(Figure{Name: c.name + ": wall speed against the other", Value: ratio[0], Unit: "times", AtLeast: &c.target})
		}
		return nil
	})
}

func (r *run) timeRun(hcasim, scenario string) (seconds float64, err error) {
	var complaints strings.Builder
	command := exec.CommandContext(r.ctx, hcasim, "run", "--rtl", r.config.RTL, scenario)
	for name, value := range r.config.Params {
		command.Args = append(command.Args, fmt.Sprintf("--param=%s=%d", name, value))
	}
	command.Stderr = &complaints
	began := time.Now()
	if err := command.Run(); err != nil {
		return 0, fmt.Errorf("%s run: %w: %s", hcasim, err, &complaints)
	}
	return time.Since(began).Seconds(), nil
}
