package regress

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/tb/internal/scenario"
)

// The files of a failing seed.
const (
	scenarioFile = "scenario.yaml"
	pcapFile     = "wire.pcap"
	timelineFile = "timeline.json"
	waveFile     = "wave.fst"
	signalsFile  = "wave.gtkw"
	logFile      = "rtl.log"
)

// checkOut finds an unusable directory before the seeds have run, and leaves none behind.
func checkOut(dir string) error {
	if dir == "" {
		return nil
	}
	_, missing := os.Stat(dir)
	err := os.MkdirAll(dir, 0o777)
	if err == nil {
		var probe string
		if probe, err = os.MkdirTemp(dir, ".writable-"); err == nil {
			err = os.Remove(probe)
		}
	}
	if err == nil && missing != nil {
		err = os.Remove(dir)
	}
	if err != nil {
		return fmt.Errorf("cannot keep failures in %s: %w", dir, err)
	}
	return nil
}

// save writes the scenario, and runs it once more for its traces. The failure names only the files that are whole.
func (o *Options) save(ctx context.Context, s *scenario.Scenario, f *Failure) error {
	dir := filepath.Join(o.Out, fmt.Sprintf("seed-%d", s.Seed))
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	for _, name := range []string{pcapFile, timelineFile, waveFile, signalsFile, logFile} {
		_ = os.Remove(filepath.Join(dir, name)) // An earlier run's would be taken for this one's.
	}
	text, err := s.Marshal()
	if err != nil {
		return err
	}
	if err := f.keep(dir, scenarioFile, text); err != nil {
		return err
	}
	f.Dir, f.Replay = dir, replayCommand(filepath.Join(dir, scenarioFile), o.Sim)

	wave := scenario.WaveAround(f.Time, filepath.Join(dir, waveFile))
	recorded, noWave := o.record(ctx, s, f, wave)
	if noWave == nil {
		return recorded.keepFor(f)
	}
	// A waveform needs a build of its own. The other traces can do without.
	_ = os.Remove(wave.Path) // It may be cut short.
	if recorded, err = o.record(ctx, s, f, cosim.Wave{}); err != nil {
		return err
	}
	return cmp.Or(recorded.keepFor(f), fmt.Errorf("seed %d has no waveform: %w", s.Seed, noWave))
}

type traces struct{ pcap, timeline, log bytes.Buffer }

// record runs the failing scenario for its traces.
func (o *Options) record(ctx context.Context, s *scenario.Scenario, f *Failure, wave cosim.Wave) (*traces, error) {
	// Building first keeps the news of it out of the RTL's log.
	build := o.Sim
	build.Wave, build.Params = wave, cosim.Params{}
	maps.Copy(build.Params, o.Sim.Params)
	maps.Copy(build.Params, s.Params)
	if err := cosim.Prebuild(ctx, build); err != nil {
		return nil, err
	}
	t := new(traces)
	again, err := o.play(ctx, s, scenario.Options{Config: cosim.Config{Pcap: &t.pcap, Wave: wave, Log: &t.log}, Timeline: &t.timeline})
	if again.Failure != nil && again.Failure.Rule == failedSetUp && f.Rule != failedSetUp {
		return nil, errors.New(again.Failure.Message)
	}
	if again.Failure != nil && again.Failure.Rule == f.Rule {
		f.Explanation = again.Failure.Explanation // with what the waveform shows
	}
	return t, err
}

func (t *traces) keepFor(f *Failure) error {
	err := cmp.Or(f.keep(f.Dir, pcapFile, t.pcap.Bytes()), f.keep(f.Dir, timelineFile, t.timeline.Bytes()), f.keep(f.Dir, logFile, t.log.Bytes()))
	if info, missing := os.Stat(filepath.Join(f.Dir, waveFile)); missing == nil && info.Mode().IsRegular() && info.Size() > 0 {
		f.list(waveFile)
	}
	if f.Explanation != nil && f.Explanation.Signals != "" {
		f.list(signalsFile)
	}
	return err
}

// keep writes a file that has something to hold, and lists it.
func (f *Failure) keep(dir, name string, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	file := filepath.Join(dir, name)
	if err := os.WriteFile(file, data, 0o666); err != nil {
		_ = os.Remove(file) // It may be cut short.
		return err
	}
	f.list(name)
	return nil
}

func (f *Failure) list(name string) { f.saved = strings.TrimPrefix(f.saved+", "+name, ", ") }

func replayCommand(file string, sim cosim.Config) string {
	command := "hcasim run "
	if sim.RTL != "" {
		command += "--rtl " + shellWord(sim.RTL) + " "
	}
	for _, define := range sim.Defines {
		command += "--define " + shellWord(define) + " "
	}
	return command + shellWord(file)
}

var plainWord = regexp.MustCompile(`^[\w./+@=,:-]+$`)

// shellWord quotes a path so that a shell, and then the command, take it as it is.
func shellWord(path string) string {
	if strings.HasPrefix(path, "-") {
		path = "./" + path
	}
	if plainWord.MatchString(path) {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}
