package regress

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/tb/internal/scenario"
)

// The files of a failing seed.
const (
	scenarioFile = "scenario.yaml"
	pcapFile     = "wire.pcap"
	timelineFile = "timeline.json"
	waveFile     = "wave.fst"
)

var savedFiles = []string{scenarioFile, pcapFile, timelineFile, waveFile}

// The waveform's window around a failure.
const waveBefore, waveAfter = 20 * time.Microsecond, 2 * time.Microsecond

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

// save writes the scenario, and runs it once more for its traces.
func (o *Options) save(ctx context.Context, s *scenario.Scenario, f *Failure) error {
	dir := filepath.Join(o.Out, fmt.Sprintf("seed-%d", s.Seed))
	file := filepath.Join(dir, scenarioFile)
	text, err := s.Marshal()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	if err := os.WriteFile(file, text, 0o666); err != nil {
		return err
	}
	f.Dir, f.Replay = dir, replayCommand(file, o.Sim.RTL)

	var pcap, timeline bytes.Buffer
	wave := cosim.Wave{Path: filepath.Join(dir, waveFile), From: max(0, f.Time-waveBefore), To: f.Time + waveAfter}
	with := scenario.Options{Config: cosim.Config{Pcap: &pcap, Wave: wave}, Timeline: &timeline}
	if again := o.play(ctx, s, with).Failure; again != nil && again.Rule == failedSetUp && f.Rule != failedSetUp {
		// A waveform needs a build of its own. The other traces can do without.
		err, with.Config.Wave = fmt.Errorf("seed %d has no waveform: %s", s.Seed, again.Message), cosim.Wave{}
		pcap.Reset()
		timeline.Reset()
		o.play(ctx, s, with)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return errors.Join(err,
		os.WriteFile(filepath.Join(dir, pcapFile), pcap.Bytes(), 0o666),
		os.WriteFile(filepath.Join(dir, timelineFile), timeline.Bytes(), 0o666),
	)
}

func replayCommand(file, rtl string) string {
	command := "hcasim run "
	if rtl != "" {
		command += "--rtl " + shellWord(rtl) + " "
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
