package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/hcasim/hcasim/internal/verilate"
)

// write makes dir hold these files and no others.
func write(dir string, files map[string][]byte) error {
	if err := os.RemoveAll(filepath.Join(dir, "rtl")); err != nil {
		return err
	}
	return verilate.WriteFiles(dir, files)
}

// refusal returns Verilator's errors for the RTL with some mutants in it, or nil.
func (c *campaign) refusal(ctx context.Context, mutants []mutant) ([]byte, error) {
	if err := write(c.dir, switched(c.files, mutants)); err != nil {
		return nil, err
	}
	sources, err := verilate.ReadSources(filepath.Join(c.dir, "rtl"))
	if err != nil {
		return nil, err
	}
	design, err := sources.Select(top)
	if err != nil {
		return nil, err
	}
	if err := write(c.dir, design.Files); err != nil {
		return nil, err
	}
	arguments := []string{"--lint-only", "--assert", "-Wno-fatal", "-Wno-lint", "--top-module", top}
	cmd := exec.CommandContext(ctx, "verilator", append(arguments, design.Units...)...)
	cmd.Dir = c.dir
	output, err := cmd.CombinedOutput()
	if ctx.Err() == nil && errors.As(err, new(*exec.ExitError)) {
		return output, nil
	}
	return nil, errors.Join(ctx.Err(), err)
}

// choose deals mutants that build. One that does not gives way to the next of its kind.
func (c *campaign) choose(ctx context.Context, byKind map[string][]mutant) ([]mutant, error) {
	for {
		hand := deal(byKind, c.count)
		refusal, err := c.refusal(ctx, hand)
		if refusal == nil {
			return hand, err
		}
		bad, err := c.blame(ctx, hand, refusal)
		if err != nil {
			return nil, err
		}
		fmt.Fprintf(c.out, "does not build, and is drawn again: %v\n", bad)
		byKind[bad.kind] = slices.DeleteFunc(byKind[bad.kind], func(m mutant) bool { return m == bad })
	}
}

// blame finds a mutant that does not build by itself, trying first those on the lines that Verilator names.
func (c *campaign) blame(ctx context.Context, hand []mutant, refusal []byte) (mutant, error) {
	var named, others []mutant
	for _, m := range hand {
		if bytes.Contains(refusal, fmt.Appendf(nil, "%s:%d:", m.file, m.line)) {
			named = append(named, m)
		} else {
			others = append(others, m)
		}
	}
	if named == nil {
		if plain, err := c.refusal(ctx, nil); plain != nil || err != nil {
			return mutant{}, errors.Join(err, fmt.Errorf("the RTL must first build as it is:\n%s", plain))
		}
	}
	for _, m := range append(named, others...) {
		if alone, err := c.refusal(ctx, []mutant{m}); alone != nil || err != nil {
			return m, err
		}
	}
	return mutant{}, fmt.Errorf("the mutants build one by one, but not together:\n%s", refusal)
}
