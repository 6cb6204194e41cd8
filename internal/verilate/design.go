package verilate

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A Design is the part of some sources that one top module needs.
type Design struct {
	// Files holds the units and what they include. Each `include has the path that is its key here.
	Files map[string][]byte
	// Units are the files to compile, in order.
	Units []string
	// Defines are NAME or NAME=VALUE, one for each name.
	Defines []string
	// IncludeDirs are for an `include whose file a macro names.
	IncludeDirs []string

	top *source
}

// Select picks the files that top needs, so that a testbench beside them does no
// harm. Where two files could serve, it names both and chooses neither.
func (s Sources) Select(top string) (Design, error) {
	c := newChooser(s)
	if len(c.elements[top]) == 0 {
		return Design{}, fmt.Errorf("RTL %s: no file defines the module %s", s.origin, top)
	}
	c.addPreambles()
	c.design.top = c.need(top, nil)
	for _, define := range c.design.Defines {
		for _, word := range scan([]byte("`define " + define)).uses { // The value may be a module's name.
			c.need(word.name, nil)
		}
	}
	c.addBinds()
	// A file that is included brings its modules along, and without a guard would define them again.
	c.design.Units = slices.DeleteFunc(c.design.Units, func(name string) bool { return c.unguarded[name] })
	return c.design, c.err
}

// A declaration is an element or a macro, in its file.
type declaration struct {
	*source
	mention
}

type chooser struct {
	sources Sources
	design  Design
	// given holds the names of Design.Defines.
	given            map[string]bool
	elements, macros map[string][]declaration
	// compiled and opened hold the units, and these with all that they include.
	compiled, opened map[*source]bool
	unguarded        map[string]bool
	// err is the first.
	err error
}

func newChooser(s Sources) *chooser {
	c := &chooser{
		sources: s, design: Design{Files: map[string][]byte{}}, given: map[string]bool{},
		elements: map[string][]declaration{}, macros: map[string][]declaration{},
		compiled: map[*source]bool{}, opened: map[*source]bool{}, unguarded: map[string]bool{},
	}
	for _, define := range slices.Backward(s.defines) {
		if name, _, _ := strings.Cut(define, "="); !c.given[name] {
			c.given[name], c.design.Defines = true, append(c.design.Defines, define)
		}
	}
	slices.Sort(c.design.Defines)
	for _, file := range s.files {
		for _, macro := range file.macros {
			c.macros[macro.name] = append(c.macros[macro.name], declaration{file, macro})
		}
	}
	for _, file := range s.files {
		for _, element := range file.elements {
			if file.role != header && c.live(element) {
				c.elements[element.name] = append(c.elements[element.name], declaration{file, element})
			}
		}
	}
	return c
}

func (f *source) declares(name string) bool {
	return slices.ContainsFunc(f.elements, func(m mention) bool { return m.name == name })
}

// live reports whether the preprocessor may let the mention through. Of a macro that
// some file defines, either branch may be taken: an include guard must not hide a copy.
func (c *chooser) live(m mention) bool {
	return !slices.ContainsFunc(m.under, func(cond condition) bool { return c.isSettled(cond) && !c.holds(cond) })
}

// certain reports whether the preprocessor must let the mention through.
func (c *chooser) certain(m mention) bool {
	return !slices.ContainsFunc(m.under, func(cond condition) bool { return !c.isSettled(cond) || !c.holds(cond) })
}

var predefined = regexp.MustCompile(`^(VERILATOR|verilator3?|SYSTEMVERILOG)$`)

func (c *chooser) isSettled(cond condition) bool { return len(c.macros[cond.macro]) == 0 }
func (c *chooser) holds(cond condition) bool {
	return cond.defined == (c.given[cond.macro] || predefined.MatchString(cond.macro))
}

// addPreambles compiles first the files that have only macros, types or directives.
func (c *chooser) addPreambles() {
	included := map[*source]bool{}
	for _, file := range c.sources.files {
		for i, target := range file.targets {
			for _, other := range target.files {
				included[other] = included[other] || file.includes[i].name != ""
			}
		}
	}
	for _, file := range c.sources.files {
		partOfTestbench := file.classes || slices.ContainsFunc(file.targets, func(t target) bool { return t.err != nil })
		if len(file.elements)+len(file.binds) > 0 || file.role > found || partOfTestbench || file.role == found && included[file] {
			continue
		}
		// A list gives an order, in which a later macro may replace an earlier one. A folder gives none.
		for _, macro := range file.macros {
			for _, other := range c.macros[macro.name] {
				if file.role == found && c.compiled[other.source] && c.live(macro) && c.live(other.mention) {
					c.refuseTwins("the macro "+macro.name, other, declaration{file, macro})
				}
			}
		}
		c.compile(file)
	}
}

// addBinds compiles the files that bind checkers to the design's modules.
func (c *chooser) addBinds() {
	for before := -1; before < len(c.compiled); {
		before = len(c.compiled)
		for _, file := range c.sources.files {
			if file.role <= found && slices.ContainsFunc(file.binds, func(bind mention) bool {
				return c.live(bind) && slices.ContainsFunc(c.elements[bind.name], func(d declaration) bool { return c.opened[d.source] })
			}) {
				c.compile(file)
			}
		}
	}
}

// need compiles the file that defines an element, if there is one, and returns it.
func (c *chooser) need(name string, user *source) (file *source) {
	candidates := c.elements[name]
	if slices.ContainsFunc(candidates, func(d declaration) bool { return d.role != library }) {
		candidates = slices.DeleteFunc(slices.Clone(candidates), func(d declaration) bool { return d.role == library })
	}
	for i, d := range candidates {
		for _, earlier := range candidates[:i] {
			c.refuseTwins(name, earlier, d)
		}
		if file = d.source; file != user {
			c.compile(file)
		}
	}
	return file
}

// refuseTwins leaves two in one file to Verilator, which knows which of them it sees.
func (c *chooser) refuseTwins(what string, a, b declaration) {
	if a.source != b.source && !a.excludes(b.mention) {
		c.err = cmp.Or(c.err, fmt.Errorf("%s is defined twice, in %s and in %s; remove one, or name the files to use in a list (--rtl FILE.f)",
			what, a.place(a.mention), b.place(b.mention)))
	}
}

// compile puts a file after the packages and the macros that it needs.
func (c *chooser) compile(file *source) {
	if c.compiled[file] {
		return
	}
	c.compiled[file] = true
	for _, element := range file.elements {
		if file.role <= found && c.live(element) {
			c.need(element.name, file) // It may be the twin of one that comes along with another file.
		}
	}
	opened := c.open(file)
	for _, part := range opened {
		c.needMacros(file, part, opened)
	}
	var modules []string
	for _, part := range opened {
		for _, use := range slices.Concat(part.uses, c.pastedIn(part)) {
			switch known := c.elements[use.name]; {
			case len(known) == 0 || !c.live(use):
			case slices.Contains(known[0].packages, use.name):
				c.need(use.name, file)
			default:
				modules = append(modules, use.name)
			}
		}
	}
	c.design.Units = append(c.design.Units, file.name)
	for _, name := range modules {
		c.need(name, file)
	}
}

// pastedIn returns the elements whose names a file's macros may put together.
func (c *chooser) pastedIn(file *source) (uses []mention) {
	for _, words := range file.pasted {
		for _, name := range slices.Sorted(maps.Keys(c.elements)) {
			// A word with no underscore at the joint is most likely the macro's argument.
			before, after := words[0], words[1]
			if strings.HasSuffix(before, "_") && strings.HasPrefix(name, before) || strings.HasPrefix(after, "_") && strings.HasSuffix(name, after) {
				uses = append(uses, mention{name: name})
			}
		}
	}
	return uses
}

// open puts a file and its includes in the design, and returns those that were not there yet.
func (c *chooser) open(file *source) []*source {
	if c.opened[file] {
		return nil
	}
	c.opened[file] = true
	opened := []*source{file}
	var text []byte
	copied := 0
	for i, include := range file.includes {
		switch target := file.targets[i]; {
		case !c.live(include):
		case target.err != nil:
			// Verilator has the last word on a missing file under an `ifdef, and would find neither of two.
			if c.certain(include) || len(target.files) > 0 {
				c.err = cmp.Or(c.err, fmt.Errorf("%s: %w", file.place(include), target.err))
			}
		case include.name == "":
			c.design.IncludeDirs = c.sources.includeDirs
			for _, header := range target.files {
				opened = append(opened, c.open(header)...)
			}
		default:
			header := target.files[0]
			text = append(append(text, file.text[copied:include.at]...), header.name...)
			copied = include.at + len(include.name)
			c.unguarded[header.name] = slices.ContainsFunc(header.elements, c.certain)
			opened = append(opened, c.open(header)...)
		}
	}
	c.design.Files[file.name] = append(text, file.text[copied:]...)
	return opened
}

// needMacros compiles before a unit the files whose macros it counts on without including them.
func (c *chooser) needMacros(unit, part *source, opened []*source) {
	for i, use := range slices.Concat(part.expanded, part.tested) {
		definitions := c.macros[use.name]
		if !c.live(use) || slices.ContainsFunc(definitions, func(d declaration) bool { return slices.Contains(opened, d.source) }) {
			continue
		}
		for _, d := range definitions {
			listedBefore := unit.role == listed && d.role == listed && slices.Index(c.sources.files, d.source) < slices.Index(c.sources.files, unit)
			missing := i < len(part.expanded) && !c.given[use.name] && !c.anyOpened(definitions)
			if listedBefore || missing && d.role != library {
				c.compile(d.source)
			}
		}
	}
}

func (c *chooser) anyOpened(definitions []declaration) bool {
	return slices.ContainsFunc(definitions, func(d declaration) bool { return c.opened[d.source] })
}

var (
	comment   = regexp.MustCompile(`(?s)//[^\n]*|/\*.*?\*/`)
	parameter = regexp.MustCompile(`\bparameter\b[^=;,]*?(\w+)\s*=\s*([^,;)]*)`)
)

// withoutDefaults drops the parameters that only repeat the top's defaults, so
// that naming a default costs no second build.
func (d Design) withoutDefaults(params map[string]int) map[string]int {
	if len(params) == 0 {
		return nil
	}
	repeats, differs := map[string]bool{}, map[string]bool{}
	for _, match := range parameter.FindAllSubmatch(comment.ReplaceAll(d.top.text, nil), -1) {
		name := string(match[1])
		same := strconv.Itoa(params[name]) == strings.TrimSpace(string(match[2]))
		repeats[name], differs[name] = same, differs[name] || !same // `ifdef may choose among defaults
	}
	changed := maps.Clone(params)
	maps.DeleteFunc(changed, func(name string, _ int) bool { return repeats[name] && !differs[name] })
	return changed
}

// with returns the sources with the SystemVerilog among some files beside them.
func (s Sources) with(files map[string][]byte) Sources {
	s.files = slices.Clip(s.files)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if isUnit(name) {
			file := &source{name: name, path: name, text: files[name], role: found, outline: scan(files[name])}
			file.includes = nil // left to Verilator
			s.files = append(s.files, file)
		}
	}
	return s
}
