package main

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
)

// A mutant is the RTL with one operator changed on one line.
type mutant struct {
	File          string
	Line          int
	Before, After string
}

// id leaves out the line number, so that the choice of mutants and the notes
// on them outlast edits elsewhere in the file.
func (m mutant) id() string {
	return digest([]byte(m.File + "\n" + squeeze(m.Before) + "\n" + squeeze(m.After)))
}

func (m mutant) String() string {
	return fmt.Sprintf("%s:%d\n    - %s\n    + %s", m.File, m.Line, squeeze(m.Before), squeeze(m.After))
}

func (m mutant) apply(source string) string {
	lines := strings.Split(source, "\n")
	lines[m.Line-1] = m.After
	return strings.Join(lines, "\n")
}

func squeeze(line string) string { return strings.Join(strings.Fields(line), " ") }

// operators are the slips that are planted. `<=` is left alone because it is
// mostly an assignment.
var operators = [][2]string{
	{" == ", " != "}, {" != ", " == "}, {" && ", " || "}, {" || ", " && "},
	{" + ", " - "}, {" - ", " + "}, {" < ", " >= "}, {" > ", " <= "}, {" >= ", " < "},
	{" & ", " | "}, {" | ", " & "}, {" ^ ", " | "}, {" << ", " >> "}, {" >> ", " << "},
	{" !", " "}, {"(!", "("}, {"= 1'b1;", "= 1'b0;"}, {"= 1'b0;", "= 1'b1;"},
}

// Declarations and loop bounds shape the hardware rather than decide what it
// does, and a fault in an assertion is no fault in the design.
var notLogic = regexp.MustCompile("^\\s*(`|(module|parameter|localparam|typedef|input|output|logic|for|function|import)\\b)|\\b(assert|assume|cover)\\b|\\$(error|fatal)")

// mutantsOf lists every mutant of one source file.
func mutantsOf(file, source string) []mutant {
	var all []mutant
	conditional := 0 // depth of `ifdef and `ifndef, which hold checks and no design
	for i, line := range strings.Split(source, "\n") {
		code, _, _ := strings.Cut(line, "//")
		conditional += strings.Count(code, "`if") - strings.Count(code, "`endif")
		if conditional > 0 || notLogic.MatchString(code) {
			continue
		}
		for _, op := range operators {
			for at := range len(code) {
				if strings.HasPrefix(code[at:], op[0]) && !strings.HasPrefix(code[at:], op[0]+"=") && !inBrackets(code[:at]) {
					all = append(all, mutant{file, i + 1, code, code[:at] + op[1] + code[at+len(op[0]):]})
				}
			}
		}
	}
	return all
}

func inBrackets(before string) bool { return strings.Count(before, "[") > strings.Count(before, "]") }

// candidates orders the mutants of all modules: one from each in turn, and
// within a module by hash, so that nobody picks them. It also counts the modules
// that have any.
func candidates(rtl fs.FS) ([]mutant, int, error) {
	var modules [][]mutant
	err := fs.WalkDir(rtl, ".", func(file string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(file) != ".sv" {
			return err
		}
		source, err := fs.ReadFile(rtl, file)
		if err != nil || !isModule.Match(source) {
			return err
		}
		all := mutantsOf(file, string(source))
		slices.SortStableFunc(all, func(a, b mutant) int { return cmp.Compare(a.id(), b.id()) })
		if len(all) > 0 {
			modules = append(modules, slices.CompactFunc(all, func(a, b mutant) bool { return a.id() == b.id() }))
		}
		return nil
	})

	var ordered []mutant
	for round, more := 0, true; more; round++ {
		more = false
		for _, module := range modules {
			if round < len(module) {
				ordered, more = append(ordered, module[round]), true
			}
		}
	}
	return ordered, len(modules), err
}

var isModule = regexp.MustCompile(`(?m)^module\b`)
