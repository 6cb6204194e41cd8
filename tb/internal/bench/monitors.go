package bench

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/hcasim/hcasim/tb/internal/monitor"
	"github.com/hcasim/hcasim/tb/internal/timeline"
)

// monitorSteps is the number of steps that measureMonitors takes.
const monitorSteps = 4*rounds + 1

// useWatched runs a workload as package tb would: under the monitors, with a timeline.
func (r *run) useWatched(w workload) (usage, error) {
	m := monitor.New()
	timeline.RecordLatest(m.Probe(), timeline.TestStages)
	w.sim.Observer = m.Observe
	u, err := r.use(w)
	return u, cmp.Or(err, m.Err())
}

func measureMonitors(r *run) error {
	plain := setup{sim: r.config}
	for _, c := range []struct {
		name string
		workload
	}{
		{"Bulk writes", writes(plain, largest, 64)},
		{"Small writes", writes(plain, 256, 10000)},
		{"Small ping-pong", pingPongs(plain, 400)},
	} {
		name := c.name + ": CPU time with the monitors against without"
		ratio, err := r.medians(name, func() ([]float64, error) {
			without, err := r.use(c.workload)
			if err != nil {
				return nil, err
			}
			with, err := r.useWatched(c.workload)
			return []float64{with.cpu / without.cpu}, err
		})
		if err != nil {
			return err
		}
		r.add(Figure{Name: name, Value: ratio[0], Unit: "times", AtMost: new(1.3)})
	}

	ratio, err := r.medians("ten times the messages, monitors on", func() ([]float64, error) {
		few, err := r.useWatched(writes(plain, 256, 2000))
		if err != nil {
			return nil, err
		}
		many, err := r.useWatched(writes(plain, 256, 20000))
		return []float64{many.residentBytes / few.residentBytes}, err
	})
	if err != nil {
		return err
	}
	r.add(Figure{Name: "Ten times the messages: resident memory, monitors on", Value: ratio[0], Unit: "times", AtMost: new(1.5)})
	return r.measureLongWrite()
}

// measureLongWrite takes the peak memory of hcasim run, of which the two buffers are 537 MB. One run is enough for that.
func (r *run) measureLongWrite() error {
	const scenario = "steps:\n  - {node: a, post: write, size: 268435456}\n  - {node: a, expect: rdma_write}\n"
	r.step("one write of 256 MiB")
	this, err := os.Executable()
	if err != nil {
		return err
	}
	return inTempDir(func(dir string) error {
		file := filepath.Join(dir, "write.yaml")
		if err := os.WriteFile(file, []byte(scenario), 0o600); err != nil {
			return err
		}
		command := exec.CommandContext(r.ctx, this, "run", file)
		if output, err := command.CombinedOutput(); err != nil {
			return fmt.Errorf("one write of 256 MiB: %w: %s", err, output)
		}
		peakKiB := command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
		r.add(Figure{Name: "One write of 256 MiB under hcasim run: peak memory", Value: float64(peakKiB) * 1024 / 1e6, Unit: "MB", AtMost: new(850.0)})
		return nil
	})
}
