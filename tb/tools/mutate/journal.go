package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"testing/fstest"
)

// The outcomes of a mutant.
const (
	caught      = "caught"
	survived    = "survived"
	unbuildable = "unbuildable"
)

type verdict struct {
	Outcome, Detail string
	// Judge identifies the regression that gave it.
	Judge string
}

// journal keeps the verdicts on one version of the RTL, a file for each.
type journal struct{ dir, judge string }

// snapshot reads the sources once, so that they can be edited during a run.
func snapshot(dir string) (fstest.MapFS, error) {
	sources := fstest.MapFS{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, _ fs.DirEntry, err error) error {
		if extension := path.Ext(name); err == nil && (extension == ".sv" || extension == ".svh" || extension == ".vlt") {
			sources[name] = &fstest.MapFile{}
			sources[name].Data, err = os.ReadFile(filepath.Join(dir, name))
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	return sources, nil
}

func openJournal(dir string, sources fstest.MapFS, command string, seeds int) (*journal, error) {
	var all bytes.Buffer
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		fmt.Fprintf(&all, "%s\x00%s\x00", name, sources[name].Data)
	}
	program, err := os.ReadFile(command)
	j := &journal{filepath.Join(dir, "verdicts-"+digest(all.Bytes())), fmt.Sprintf("%s, %d seeds", digest(program), seeds)}
	return j, errors.Join(err, os.MkdirAll(j.dir, 0o777))
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return fmt.Sprintf("%x", sum[:4])
}

func (j *journal) file(m mutant) string { return filepath.Join(j.dir, m.id()+".json") }

// find returns an earlier verdict. Once the regression has changed, survivors are tried again.
func (j *journal) find(m mutant) (v verdict, ok bool) {
	text, err := os.ReadFile(j.file(m))
	if err != nil || json.Unmarshal(text, &v) != nil {
		return verdict{}, false
	}
	return v, v.Judge == j.judge || v.Outcome != survived && m.File != ""
}

func (j *journal) add(m mutant, v verdict) error {
	v.Judge = j.judge
	text, err := json.Marshal(v)
	return errors.Join(err, os.WriteFile(j.file(m), text, 0o666))
}
