package main

import (
	"fmt"
	"strings"
)

func (s *spec) markdown() []byte {
	var t text
	t.line("<!-- %s -->\n", notice)
	t.line("# Layouts\n")
	t.line("Everything that both the adapter and its software read. [programming.md](programming.md) says how it is used.")
	t.line("Structures are little-endian, except that a `bytes` field is in wire order. Reserved bits are written as zero.")
	t.line("To change one, edit `hca/layouts.yaml` and run `go generate ./hca`.")

	t.table("## Registers", "", "Offset", "Register", "Access", "64-bit words", "Layout", "Meaning")
	for _, r := range s.Registers {
		t.line("| 0x%03x | `%s` | %s | %d | %s | %s |", r.offset, r.name, r.access, r.words, link(r.layout), r.doc)
	}
	t.table("## Constants", "", "Name", "Value", "Meaning")
	for _, c := range s.Constants {
		t.line("%s", c.row())
	}

	t.line("\n## Structures")
	for _, r := range s.Structs {
		t.table("### "+r.Name, fmt.Sprintf("%s. %d bytes.", r.Doc, r.bits/8), "Byte", "Bits of its word", "Field", "Type", "Meaning")
		for _, f := range r.Fields {
			if !f.reserved() {
				t.line("| %d | %s | `%s` | %s | %s |", f.offset/wordBits*wordBytes, f.bitRange(), f.name, f.markdownType(), f.doc)
			}
		}
	}
	t.line("\n## Enumerations")
	for _, e := range s.Enums {
		e.markdown(&t)
	}
	return t.bytes
}

func (e *enum) markdown(t *text) {
	if e.Traits == nil {
		t.table("### "+e.Name, e.Doc+".", "Name", "Value", "Meaning")
		for _, v := range e.Values {
			t.line("%s", v.row())
		}
		return
	}
	t.table("### "+e.Name, e.Doc+".", "Name", "Value", "Meaning", "Traits")
	for _, v := range e.Values {
		t.line("%s %s |", v.row(), strings.Join(v.traits(), ", "))
	}
	t.line("\n| Trait | Meaning |\n|---|---|")
	for _, trait := range e.Traits {
		t.line("| `%s` | %s |", trait.name, trait.doc)
	}
}

func (t *text) table(heading, intro string, columns ...string) {
	t.line("\n%s\n", heading)
	if intro != "" {
		t.line("%s\n", intro)
	}
	t.line("| %s |", strings.Join(columns, " | "))
	t.line("|%s", strings.Repeat("---|", len(columns)))
}

func (c constant) row() string { return fmt.Sprintf("| `%s` | %s | %s |", c.name, c.literal, c.doc) }

func link(name string) string {
	if name == "" {
		return ""
	}
	return fmt.Sprintf("[%s](#%[1]s)", name)
}

func (f *field) bitRange() string {
	low := f.offset % wordBits
	switch {
	case f.record != nil:
		return ""
	case f.bits == 1:
		return fmt.Sprint(low)
	default:
		return fmt.Sprintf("%d:%d", low+f.bits-1, low)
	}
}

func (f *field) markdownType() string {
	switch {
	case f.enum != nil || f.record != nil:
		return link(f.kind)
	case f.isBytes:
		return f.kind
	default:
		return ""
	}
}
