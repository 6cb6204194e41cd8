package main

import (
	"bytes"
	"fmt"
	"maps"
	"path"
	"slices"
)

const top = "hca_top"

// A unit is a module, or a function or task of a package.
type unit struct {
	*source
	span
}

// A design is the part of the RTL that becomes hardware under the top.
type design struct {
	units map[string]unit
	// enumerators holds the names of the values of every enum.
	enumerators map[string]bool
}

// readDesign leaves out generated files, checkers, and whatever the top does not use.
func readDesign(files map[string][]byte) (*design, error) {
	d, declared := &design{units: map[string]unit{}, enumerators: map[string]bool{}}, map[string]unit{}
	for name, text := range files {
		if path.Ext(name) != ".sv" {
			continue
		}
		s := readSource(name, string(text))
		for i, t := range s.tokens {
			if t.text != "enum" {
				continue
			}
			values := s.inside(s.find(i, "{"))
			for _, value := range values.split(s.all(values, ",")) {
				d.enumerators[s.word(value.from)] = true
			}
		}
		if !bytes.HasPrefix(text, []byte("// Code generated")) {
			maps.Copy(declared, s.units())
		}
	}
	if _, ok := declared[top]; !ok {
		return nil, fmt.Errorf("the RTL has no module %s", top)
	}
	d.use(top, declared)
	return d, nil
}

func (s *source) units() map[string]unit {
	units := map[string]unit{}
	for i := 0; i < len(s.tokens); i++ {
		kind := s.word(i)
		if kind != "module" && kind != "function" && kind != "task" {
			continue
		}
		u := unit{s, span{i, s.find(i, "end"+kind)}}
		switch {
		case kind != "module":
			units[s.routineName(i)] = u
		case slices.ContainsFunc(s.tokens[u.from:u.to], func(t token) bool { return t.text == "output" }): // a checker has none
			units[s.word(i+1)] = u
		}
		i = u.to
	}
	return units
}

func (s *source) routineName(keyword int) string { return s.word(s.find(keyword, "(", ";") - 1) }

func (d *design) use(name string, declared map[string]unit) {
	u, ok := declared[name]
	if _, known := d.units[name]; known || !ok {
		return
	}
	d.units[name] = u
	for i := u.from; i < u.to; i++ {
		if isCheck(u.word(i)) {
			i = u.find(i, ";")
		} else {
			d.use(u.word(i), declared)
		}
	}
}

func isCheck(word string) bool { return word == "assert" || word == "assume" || word == "cover" }

// mutants lists every fault that can be planted, in the order of the units' names.
func (d *design) mutants() []mutant {
	var all []mutant
	for _, name := range slices.Sorted(maps.Keys(d.units)) {
		p := planter{source: d.units[name].source, design: d}
		p.items(d.units[name].span)
		all = append(all, p.mutants...)
	}
	seen := map[string]int{}
	for i := range all {
		id := all[i].id()
		all[i].twin = seen[id]
		seen[id]++
	}
	return all
}
