package main

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	wordBits      = 64
	wordBytes     = wordBits / 8
	registerSpace = 1 << 12
)

type spec struct {
	Constants []constant
	Enums     []*enum
	Structs   []*record
	Registers []register
}

type constant struct {
	name, doc string
	value     uint32
	literal   string
}

type enum struct {
	Name, Doc string
	Bits      int
	Traits    []trait
	Values    []member
}

// trait is a property that some values of an enum have.
type trait struct{ name, doc string }

// member is one value of an enum. The head of layouts.yaml explains the facts.
type member struct {
	constant
	facts struct{ Is, Target, Driver, WR, WC, Event string }
}

func (m member) traits() []string { return strings.Fields(m.facts.Is) }

func (m member) is(trait string) bool { return slices.Contains(m.traits(), trait) }

type record struct {
	Name, Doc string
	Fields    []*field
	bits      int
}

// field is an enum, a struct, an array of bytes or else an unsigned number.
type field struct {
	name, kind, doc string
	offset, bits    int
	enum            *enum
	record          *record
	isBytes         bool
}

type register struct {
	name, access, layout, doc string
	offset, words             int
}

func (f *field) reserved() bool { return f.name == "reserved" }

func (c *constant) UnmarshalYAML(n *yaml.Node) error {
	if err := decodeRow(n, &c.name, &c.value, &c.doc); err != nil {
		return err
	}
	c.literal = n.Content[1].Value
	return nil
}

func (t *trait) UnmarshalYAML(n *yaml.Node) error { return decodeRow(n, &t.name, &t.doc) }

func (m *member) UnmarshalYAML(n *yaml.Node) error {
	const columns = 3
	if len(n.Content) != columns+1 || n.Content[columns].Kind != yaml.MappingNode {
		return m.constant.UnmarshalYAML(n)
	}
	row := *n
	row.Content = n.Content[:columns]
	facts, err := yaml.Marshal(n.Content[columns]) // Only a decoder refuses unknown keys.
	if err = cmp.Or(err, decodeStrictly(facts, &m.facts)); err != nil {
		return fmt.Errorf("the map on line %d: %w", n.Line, err)
	}
	return m.constant.UnmarshalYAML(&row)
}

func (f *field) UnmarshalYAML(n *yaml.Node) error {
	return decodeRow(n, &f.name, &f.kind, &f.doc)
}

func (r *register) UnmarshalYAML(n *yaml.Node) error {
	return decodeRow(n, &r.name, &r.offset, &r.access, &r.layout, &r.words, &r.doc)
}

func decodeRow(n *yaml.Node, columns ...any) error {
	if n.Kind != yaml.SequenceNode || len(n.Content) != len(columns) {
		return fmt.Errorf("line %d: want a list of %d items (quote a doc that has a comma)", n.Line, len(columns))
	}
	for i, column := range columns {
		if err := n.Content[i].Decode(column); err != nil {
			return err
		}
	}
	return nil
}

func decodeStrictly(source []byte, into any) error {
	decoder := yaml.NewDecoder(bytes.NewReader(source))
	decoder.KnownFields(true)
	return decoder.Decode(into)
}

func parse(source []byte) (*spec, error) {
	var s spec
	if err := decodeStrictly(source, &s); err != nil {
		return nil, err
	}
	for _, e := range s.Enums {
		if err := e.check(); err != nil {
			return nil, fmt.Errorf("enum %s: %w", e.Name, err)
		}
	}
	for _, r := range s.Structs {
		if err := s.place(r); err != nil {
			return nil, fmt.Errorf("struct %s: %w", r.Name, err)
		}
	}
	return &s, s.checkRegisters()
}

func (e *enum) check() error {
	names := map[uint32]string{}
	for _, v := range e.Values {
		if v.value>>e.Bits != 0 {
			return fmt.Errorf("%s does not fit in %d bits", v.name, e.Bits)
		}
		if other, taken := names[v.value]; taken {
			return fmt.Errorf("%s and %s are both %d", other, v.name, v.value)
		}
		names[v.value] = v.name
		for _, name := range v.traits() {
			if !slices.ContainsFunc(e.Traits, func(t trait) bool { return t.name == name }) {
				return fmt.Errorf("%s is %s, which is not one of the enum's traits", v.name, name)
			}
		}
	}
	return nil
}

// limit returns the number after the highest value.
func (e *enum) limit() (limit uint32) {
	for _, v := range e.Values {
		limit = max(limit, v.value+1)
	}
	return limit
}

func (s *spec) enum(name string) *enum {
	for _, e := range s.Enums {
		if e.Name == name {
			return e
		}
	}
	return nil
}

// place gives each field its offset. Software moves whole words, so only a
// nested struct may span several.
func (s *spec) place(r *record) error {
	offset := 0
	for _, f := range r.Fields {
		if err := s.resolve(f); err != nil {
			return err
		}
		f.offset = offset
		offset += f.bits
		if shift := f.offset % wordBits; shift+f.bits > wordBits && (f.record == nil || shift != 0) {
			return fmt.Errorf("%s, at bit %d, crosses a 64-bit word", f.name, f.offset)
		}
		if f.isBytes && f.offset%8 != 0 {
			return fmt.Errorf("%s, at bit %d, does not start on a byte", f.name, f.offset)
		}
	}
	if offset == 0 || offset%wordBits != 0 {
		return fmt.Errorf("%d bits are not whole 64-bit words", offset)
	}
	r.bits = offset
	return nil
}

func (s *spec) resolve(f *field) error {
	if f.enum = s.enum(f.kind); f.enum != nil {
		f.bits = f.enum.Bits
		return nil
	}
	if f.record = s.placed(f.kind); f.record != nil {
		f.bits = f.record.bits
		return nil
	}
	count, isBytes := strings.CutPrefix(f.kind, "bytes ")
	n, err := strconv.Atoi(count)
	if err != nil || n < 1 {
		return fmt.Errorf("%s has type %q, which is not a width, `bytes N`, an enum or an earlier struct", f.name, f.kind)
	}
	if f.bits, f.isBytes = n, isBytes; isBytes {
		f.bits *= 8
	}
	return nil
}

// placed finds a struct among those that have been laid out.
func (s *spec) placed(name string) *record {
	for _, r := range s.Structs {
		if r.Name == name && r.bits != 0 {
			return r
		}
	}
	return nil
}

func (s *spec) checkRegisters() error {
	free := 0
	for _, r := range s.Registers {
		if r.offset < free || r.offset%wordBytes != 0 {
			return fmt.Errorf("register %s: %#x is unaligned or overlaps the register before", r.name, r.offset)
		}
		if free = r.offset + r.words*wordBytes; free > registerSpace {
			return fmt.Errorf("register %s ends beyond %#x", r.name, registerSpace)
		}
		if layout := s.placed(r.layout); r.layout != "" && (layout == nil || layout.bits != r.words*wordBits) {
			return fmt.Errorf("register %s: %s is not a struct of %d words", r.name, r.layout, r.words)
		}
	}
	return nil
}
