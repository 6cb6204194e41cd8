// Package activity rewrites the C++ that Verilator makes of a design, so that a cycle runs only what can change.
//
// Verilator evaluates every statement in every cycle. This package gathers the statements into blocks, and keeps a
// copy of each value that passes between blocks. A block runs when something that it reads or writes has changed since
// it last began, or when it last did more than compute, as a print does. Any other block would only write again what
// is there. So after each evaluation every variable holds what Verilator's own code gives it.
//
// The reader knows a small part of C++, and of Verilator's library. It refuses the rest, instead of guessing.
package activity

import (
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// Flags make Verilator write what Rewrite needs: one function for all that a clock edge does. Nor may it gather
// unrelated statements under one condition, since those would then wake each other.
var Flags = []string{"--output-split-cfuncs", "0", "-fno-merge-cond-motion"}

//go:embed *.go *.h
var source embed.FS

// Version changes whenever this package does, for a cache's key.
func Version() string {
	hash := sha256.New()
	entries, _ := source.ReadDir(".") // What is embedded can be read.
	for _, entry := range entries {
		if text, _ := source.ReadFile(entry.Name()); !strings.HasSuffix(entry.Name(), "_test.go") {
			hash.Write(text)
		}
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

// An Unknown is something in Verilator's output that Rewrite cannot follow.
type Unknown string

func (u Unknown) Error() string { return fmt.Sprintf("%q in Verilator's C++", string(u)) }

// A function is one that Verilator calls when an input changes or a clock has an edge.
type function struct {
	file string
	// The body is files[file][from:to]. The prologue before it names the model's parts.
	from, to int
	prologue string
	blocks   []*block
	// One that follows the inputs repeats logic which the other functions keep up to date with everything else.
	followsInputs bool
}

// A model is Verilator's output for the class Vtop.
type model struct {
	files     map[string]string
	names     []string // of the files, sorted
	members   scope
	functions []*function
	// foreign has the members that change elsewhere than in the functions: inputs, mostly.
	foreign map[string]bool
	// shared has all words of the code that stays as it is.
	shared set[string]
}

const root = "Vtop___024root"

var functionText = regexp.MustCompile(`(?ms)^[^\n;]*void ` + root + `___(ico|act|nba)_(?:sequent|comb)__TOP__\d+\(` + root +
	`\* vlSelf\) \{\n(.*?)^( +// (?:Init|Locals|Body)\n.*?)^\}$`)

// Rewrite changes the files in dir. If it returns an Unknown, it has changed none.
func Rewrite(dir string) error {
	m, err := read(dir)
	if err != nil {
		return err
	}
	if err := m.analyze(); err != nil {
		return err
	}
	files, err := m.emit()
	for name, text := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return err
}

func read(dir string) (*model, error) {
	paths, err := filepath.Glob(filepath.Join(dir, "Vtop_*"))
	if err != nil {
		return nil, err
	}
	m := &model{files: map[string]string{}, members: scope{}, foreign: map[string]bool{}, shared: set[string]{}}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		m.names = append(m.names, filepath.Base(path))
		m.files[filepath.Base(path)] = string(text)
	}
	return m, nil
}

func (m *model) analyze() error {
	for _, name := range m.names {
		if class, ok := strings.CutSuffix(name, ".h"); ok {
			m.declareMembers(class, m.files[name])
		}
	}
	var bodies [][]*statement
	for _, name := range m.names {
		// What is slow runs once, before the first cycle.
		if !strings.HasSuffix(name, ".cpp") || strings.HasSuffix(name, "__Slow.cpp") {
			continue
		}
		text, done := m.files[name], 0
		for _, at := range functionText.FindAllStringSubmatchIndex(text, -1) {
			f := &function{file: name, followsInputs: text[at[2]:at[3]] == "ico", prologue: text[at[4]:at[5]], from: at[6], to: at[7]}
			body, err := parse(text[f.from:f.to], m.members)
			if err != nil {
				return err
			}
			m.noteForeignWrites(text[done:f.from])
			m.functions, bodies, done = append(m.functions, f), append(bodies, body), f.to
		}
		m.noteForeignWrites(text[done:])
	}
	for i, f := range m.functions {
		var err error
		if f.blocks, err = partition(bodies[i]); err != nil {
			return err
		}
	}
	return nil
}

var (
	preprocessed = regexp.MustCompile(`(?m)^#.*`)
	word         = regexp.MustCompile(`\w+`)
)

// noteForeignWrites goes through code that stays as it is. What it cannot follow may write all that it names.
func (m *model) noteForeignWrites(code string) {
	for piece := range strings.SplitSeq(preprocessed.ReplaceAllString(code, ""), ";\n") {
		p := parser{tokens: tokenize(piece), members: m.members, locals: scope{}}
		effects, err := p.scan(p.tokens)
		for _, a := range effects.accesses {
			m.foreign[a.member] = m.foreign[a.member] || a.writes
		}
		for _, name := range word.FindAllString(piece, -1) {
			m.shared.add(name)
			m.foreign[name] = m.foreign[name] || err != nil
		}
	}
}
