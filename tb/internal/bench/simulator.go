package bench

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/internal/verilate"
)

// rounds is how often the two sides of a ratio are run in turn. The median counts.
const rounds = 15

const topModule = "hca_top"

//go:embed baseline/bare.cpp
var bareLoop []byte

// workload is traffic whose cost in real time is measured.
type workload struct {
	setup
	messages int
	traffic  func(*pair) error
}

func writes(s setup, size, count int) workload {
	return workload{s, count, func(p *pair) error {
		_, err := p.rate(message{op: driver.Write, size: size}, count)
		return err
	}}
}

func pingPongs(s setup, count int) workload {
	return workload{s, 2 * count, func(p *pair) error { return p.pingPong(smallWrite, count) }}
}

// usage is what a workload took, without its set-up unless it says so. Times are in seconds.
type usage struct {
	cpu, wall, cpuWithSetup float64
	cycles, evaluated       float64
	residentBytes           float64
}

// cpuSeconds covers driver and server, and all the threads of the Go runtime.
func cpuSeconds() float64 {
	var u syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &u) // It fails only on bad arguments.
	return time.Duration(u.Utime.Nano() + u.Stime.Nano()).Seconds()
}

func residentBytes() (float64, error) {
	text, err := os.ReadFile("/proc/self/statm")
	var size, resident int
	if err == nil {
		_, err = fmt.Sscan(string(text), &size, &resident)
	}
	return float64(resident * os.Getpagesize()), err
}

func (r *run) use(w workload) (u usage, err error) {
	debug.FreeOSMemory()
	start := cpuSeconds()
	err = r.with(w.setup, func(p *pair) error {
		before, cpu, wall := p.Server.Stats(), cpuSeconds(), time.Now()
		if err := w.traffic(p); err != nil {
			return err
		}
		u.cpu, u.cpuWithSetup, u.wall = cpuSeconds()-cpu, cpuSeconds()-start, time.Since(wall).Seconds()
		after := p.Server.Stats()
		u.cycles, u.evaluated = float64(after.Cycles-before.Cycles), float64(after.Evaluated()-before.Evaluated())
		u.residentBytes, err = residentBytes()
		return err
	})
	return u, err
}

// useOneThread leaves the Go runtime no second thread, as in a container with one core.
func (r *run) useOneThread(w workload) (usage, error) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	return r.use(w)
}

// medians runs a round several times, and returns the median of each of its figures.
func (r *run) medians(step string, round func() ([]float64, error)) ([]float64, error) {
	var all [][]float64
	for range rounds {
		r.step("%s", step)
		figures, err := round()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", step, err)
		}
		all = append(all, figures)
	}
	medians := make([]float64, len(all[0]))
	for i := range medians {
		var column []float64
		for _, figures := range all {
			column = append(column, figures[i])
		}
		slices.Sort(column)
		medians[i] = column[rounds/2]
	}
	return medians, nil
}

// compare returns the medians of the figures that two workloads give.
func (r *run) compare(step string, base, other workload, figures func(base, other usage) []float64) ([]float64, error) {
	return r.medians(step, func() ([]float64, error) {
		b, err := r.use(base)
		if err != nil {
			return nil, err
		}
		o, err := r.use(other)
		return figures(b, o), err
	})
}

func measureSimulator(r *run) error {
	plain := setup{sim: r.config}
	if err := r.againstBareLoop("Bulk writes", writes(plain, largest, 64), 0.9); err != nil {
		return err
	}
	if err := r.againstBareLoop("Small ping-pong", pingPongs(plain, 400), 0.8); err != nil {
		return err
	}

	twoThreads := plain
	twoThreads.sim.Threads = 2
	ratios, err := r.compare("two threads", writes(plain, largest, 64), writes(twoThreads, largest, 64), func(one, two usage) []float64 {
		return []float64{one.wall / two.wall, two.cpu / one.cpu}
	})
	if err != nil {
		return err
	}
	r.add(Figure{Name: "Bulk writes on two threads against one: wall speed", Value: ratios[0], Unit: "times", Limit: new(2.0)})
	r.add(Figure{Name: "Bulk writes on two threads against one: CPU time", Value: ratios[1], Unit: "times"})

	// Requests on different QPs cannot share a doorbell or a completion, so here none do.
	oneQP := setup{sim: r.config, unbatched: true}
	manyQPs, manyNodes := oneQP, oneQP
	manyQPs.qps, manyNodes.sim.Nodes = 1024, cosim.MaxNodes
	for _, c := range []struct {
		name   string
		setup  setup
		target float64
	}{
		{"Cost of a busy cycle, 1024 QPs against one", manyQPs, 1.3},
		{"Cost of a busy cycle, 14 more idle adapters against none", manyNodes, 1.1},
	} {
		ratio, err := r.compare(c.name, writes(oneQP, mtu, 1024), writes(c.setup, mtu, 1024), func(base, other usage) []float64 {
			return []float64{other.cpu / other.evaluated / (base.cpu / base.evaluated)}
		})
		if err != nil {
			return err
		}
		r.add(Figure{Name: c.name, Value: ratio[0], Unit: "times", AtMost: &c.target})
	}

	ratios, err = r.compare("ten times the messages", writes(plain, 256, 2000), writes(plain, 256, 20000), func(base, other usage) []float64 {
		return []float64{other.cpuWithSetup / base.cpuWithSetup, other.residentBytes / base.residentBytes}
	})
	if err != nil {
		return err
	}
	r.add(Figure{Name: "Ten times the messages: time of the run", Value: ratios[0], Unit: "times", AtMost: new(10.0)})
	r.add(Figure{Name: "Ten times the messages: resident memory", Value: ratios[1], Unit: "times", AtMost: new(1.1)})
	return measureMonitors(r)
}

func (r *run) againstBareLoop(name string, w workload, target float64) error {
	sources, err := verilate.ReadSources(r.config.RTL, r.config.Defines...)
	if err != nil {
		return err
	}
	spec := verilate.Spec{
		Sources: sources, Top: topModule, Params: r.config.Params, Log: r.config.Log,
		Extra: map[string][]byte{"bare.cpp": bareLoop}, Flags: []string{"-LDFLAGS", "-lz"},
	}
	bare, err := verilate.Build(r.ctx, spec)
	if err != nil {
		return err
	}
	spec.Sparse = true
	sparse, err := verilate.Build(r.ctx, spec)
	if err != nil {
		return err
	}
	return inTempDir(func(dir string) error {
		path := filepath.Join(dir, "stimulus")
		if err := r.record(w, path); err != nil {
			return err
		}
		figures, err := r.medians(strings.ToLower(name), func() ([]float64, error) {
			u, err := r.use(w)
			if err != nil {
				return nil, err
			}
			alone, err := r.useOneThread(w)
			if err != nil {
				return nil, err
			}
			var bareSeconds []float64
			for _, loop := range []struct{ program, mode string }{{bare, "skip"}, {bare, "all"}, {sparse, "skip"}} {
				output, err := exec.CommandContext(r.ctx, loop.program, path, loop.mode).CombinedOutput()
				if err != nil {
					return nil, fmt.Errorf("the bare loop: %w: %s", err, output)
				}
				seconds, err := parseSeconds(output)
				if err != nil {
					return nil, err
				}
				bareSeconds = append(bareSeconds, seconds)
			}
			return []float64{
				u.cycles / u.wall, float64(w.messages) / u.wall,
				bareSeconds[0] / u.cpu, bareSeconds[1] / u.cpu, bareSeconds[0] / alone.wall, bareSeconds[2] / u.cpu,
			}, nil
		})
		if err != nil {
			return err
		}
		r.add(Figure{Name: name + ": speed against a bare C++ loop", Value: figures[2], Unit: "times", AtLeast: &target})
		r.add(Figure{Name: name + ": the same with GOMAXPROCS=1", Value: figures[4], Unit: "times"})
		r.add(Figure{Name: name + ": against a loop that skips no idle cycles", Value: figures[3], Unit: "times"})
		r.add(Figure{Name: name + ": against a loop whose blocks sleep too", Value: figures[5], Unit: "times", Limit: new(1.0)})
		r.add(Figure{Name: name + ": cycles", Value: figures[0], Unit: "a second"})
		r.add(Figure{Name: name + ": messages", Value: figures[1], Unit: "a second"})
		return nil
	})
}

func parseSeconds(text []byte) (float64, error) {
	return strconv.ParseFloat(strings.TrimSpace(string(text)), 64)
}

func inTempDir(work func(dir string) error) error {
	dir, err := os.MkdirTemp("", "hcasim-bench-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	return work(dir)
}
