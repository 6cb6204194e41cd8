package tb

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/hca"
	"github.com/hcasim/hcasim/tb/internal/monitor"
	"github.com/hcasim/hcasim/tb/internal/rig"
	"github.com/hcasim/hcasim/tb/internal/timeline"
)

// recorder watches one test's simulation, and keeps the evidence if the test fails.
type recorder struct {
	t         T
	directory string
	pcapFile  *os.File
	pcap      *bufio.Writer
	monitor   *monitor.Monitor
	timeline  *timeline.Recording
}

func startRecorded(t T, o options) *rig.Rig {
	t.Helper()
	rec := &recorder{t: t}
	if err := rec.capture(&o.rig.Sim); err != nil {
		t.Fatalf("making a place for the test's pcap: %v", err)
	}
	if !o.unmonitored {
		rec.watch(&o.rig)
	}
	r, err := rig.Start(t.Context(), o.rig)
	if err != nil {
		t.Fatalf("starting the simulation: %v", errors.Join(err, rec.discard()))
	}
	t.Cleanup(func() {
		t.Helper()
		rec.finish(r)
	})
	return r
}

var unsafeInFileName = regexp.MustCompile(`[^A-Za-z0-9_.-]+`)

// capture sends the frames to a file as they come, so that they take no memory.
func (rec *recorder) capture(sim *cosim.Config) (err error) {
	parent := cmp.Or(os.Getenv("HCASIM_ARTIFACTS"), os.TempDir())
	if err := os.MkdirAll(parent, 0o755); err != nil {
		return err
	}
	name := unsafeInFileName.ReplaceAllString(rec.t.Name(), "_")
	if rec.directory, err = os.MkdirTemp(parent, "hcasim-"+name[:min(len(name), 100)]+"-"); err != nil {
		return err
	}
	if rec.pcapFile, err = os.Create(filepath.Join(rec.directory, "frames.pcap")); err != nil {
		return errors.Join(err, os.Remove(rec.directory))
	}
	rec.pcap = bufio.NewWriter(rec.pcapFile)
	if sim.Pcap == nil {
		sim.Pcap = rec.pcap
	} else {
		sim.Pcap = io.MultiWriter(rec.pcap, sim.Pcap)
	}
	return nil
}

func (rec *recorder) watch(config *rig.Config) {
	rec.monitor = monitor.New()
	rec.timeline = timeline.RecordLatest(rec.monitor.Probe(), timeline.TestStages)
	config.WrapBus = func(_ int, bus hca.Bus) hca.Bus { return rec.monitor.Bus(bus) }
	own := config.Sim.Observer
	config.Sim.Observer = func(event *cosim.Event) {
		rec.monitor.Observe(event)
		if own != nil {
			own(event)
		}
	}
}

func (rec *recorder) finish(r *rig.Rig) {
	t := rec.t
	t.Helper()
	// A test may have closed the server itself. One that failed says so with ErrRTL.
	if err := r.Close(); errors.Is(err, client.ErrRTL) || err != nil && !errors.Is(err, client.ErrDisconnected) {
		t.Errorf("ending the simulation: %v", err)
	}
	if rec.monitor != nil {
		if err := rec.monitor.Err(); err != nil {
			t.Errorf("an adapter broke a rule: %v", err)
		}
	}
	for _, stray := range r.Server.StrayAccesses() {
		t.Errorf("%v", stray)
	}
	settle := rec.discard
	if t.Failed() {
		settle = rec.keep
	}
	if err := settle(); err != nil {
		t.Errorf("the test's files in %s: %v", rec.directory, err)
	}
}

func (rec *recorder) discard() error {
	return errors.Join(rec.pcapFile.Close(), os.RemoveAll(rec.directory))
}

func (rec *recorder) keep() error {
	rec.t.Helper()
	if err := errors.Join(rec.pcap.Flush(), rec.pcapFile.Close()); err != nil {
		return err
	}
	rec.t.Logf("frames: %s", rec.pcapFile.Name())
	if rec.timeline == nil {
		return nil
	}
	file, err := os.Create(filepath.Join(rec.directory, "timeline.json"))
	if err != nil {
		return err
	}
	_, err = rec.timeline.WriteTo(file)
	rec.t.Logf("timeline, for Perfetto: %s", file.Name())
	return errors.Join(err, file.Close())
}
