package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// The outcomes of a mutant.
const (
	caught   = "caught"
	survived = "survived"
	// undecided is for a regression that neither passed nor failed. It counts as not caught.
	undecided = "undecided"
)

type verdict struct {
	Outcome string
	// Detail names the seed that caught it, and why.
	Detail string
}

// A journal is a directory with a file for each verdict of one regression on one version of the RTL.
type journal string

func openJournal(dir string, files map[string][]byte, command string, seeds int) (journal, error) {
	program, err := os.ReadFile(command)
	if err != nil {
		return "", err
	}
	all := bytes.NewBuffer(program)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		fmt.Fprintf(all, "%s\x00%s\x00", name, files[name])
	}
	dir = filepath.Join(dir, fmt.Sprintf("verdicts-%s-%d", digest(all.Bytes()), seeds))
	return journal(dir), os.MkdirAll(dir, 0o777)
}

func (j journal) file(id string) string { return filepath.Join(string(j), id+".json") }

// find returns an earlier verdict, unless there is reason to try again.
func (j journal) find(id string) (v verdict, ok bool) {
	text, err := os.ReadFile(j.file(id))
	return v, err == nil && json.Unmarshal(text, &v) == nil && v.Outcome != undecided
}

func (j journal) add(id string, v verdict) error {
	text, err := json.Marshal(v)
	return errors.Join(err, os.WriteFile(j.file(id), text, 0o666))
}
