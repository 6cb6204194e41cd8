package main

import (
	"fmt"
	"strings"
)

const goPreamble = `
// Package layout holds everything that both the adapter and its software read.
//
// Each structure T is a plain Go struct, with its size TBytes and each field's
// position TFieldBit. GetT reads one from memory and Put writes one; a T of one
// word also has TFromWord and Word. None of these allocates. A value too wide
// for its field is cut to fit, which is how ring indexes wrap.
package layout

import (
	"encoding/binary"
	"strconv"
)

func bit(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}`

var initialisms = map[string]string{
	"qkey": "QKey", "qps": "QPs", "cqs": "CQs", "mrs": "MRs", "sges": "SGEs", "naks": "NAKs",
	"cnp": "CNP", "cnps": "CNPs", "dcqcn": "DCQCN", "dscp": "DSCP", "kib": "KiB",
	"gid": "GID", "gids": "GIDs", "ipv6": "IPv6", "vlan": "VLAN",
}

// goName turns snake_case into an exported Go name.
func goName(name string) string {
	const upper = " aeth cq cqe feth grh icrc id ieth ip mac mr mw msn mtu pd psn qp qpn rc reth rnr rq rtr rts sge sq sqd sqe srq uc ud wqe wr "
	var out strings.Builder
	for word := range strings.SplitSeq(name, "_") {
		switch {
		case initialisms[word] != "":
			out.WriteString(initialisms[word])
		case strings.Contains(upper, " "+word+" "):
			out.WriteString(strings.ToUpper(word))
		default:
			out.WriteString(strings.ToUpper(word[:1]) + word[1:])
		}
	}
	return out.String()
}

func (s *spec) golang() []byte {
	var t text
	t.line("// %s\n%s", notice, goPreamble)
	t.line("\n// Constants.\nconst (")
	for _, c := range s.Constants {
		t.line("%s = %s%s", goName(c.name), c.literal, comment(c.doc))
	}
	t.line(")\n\n// Byte offsets of the registers, and the length of those with several words.\nconst (")
	for _, r := range s.Registers {
		t.line("Reg%s = 0x%03x%s", goName(r.name), r.offset, comment(r.doc))
		if r.words > 1 {
			t.line("Reg%sWords = %d", goName(r.name), r.words)
		}
	}
	t.line(")")
	for _, e := range s.Enums {
		e.golang(&t)
	}
	for _, r := range s.Structs {
		r.goType(&t)
		if r.bits == wordBits {
			r.goWordAccessors(&t)
		} else {
			r.goAccessors(&t)
		}
	}
	return t.bytes
}

func (e *enum) golang(t *text) {
	name := goName(e.Name)
	t.line("\n// %s: %s.\ntype %[1]s %[3]s", name, e.Doc, unsigned(e.Bits))
	t.line("\n// Values of %s.\nconst (", name)
	for _, v := range e.Values {
		t.line("%s%s %[1]s = %[3]d%s", name, goName(v.name), v.value, comment(v.doc))
	}
	t.line(")\n\n// %sValues lists every %[1]s.\nvar %[1]sValues = [...]%[1]s{", name)
	for _, v := range e.Values {
		t.line("%s%s,", name, goName(v.name))
	}
	t.line("}\n\nfunc (v %s) String() string {\nswitch v {", name)
	for _, v := range e.Values {
		t.line("case %s%s:\nreturn %q", name, goName(v.name), v.name)
	}
	t.line("}\nreturn \"%s(\" + strconv.Itoa(int(v)) + \")\"\n}", e.Name)
	if e.Traits != nil {
		e.goTraits(t)
	}
	if targets := e.pairs(func(v member) (string, string) { return name + goName(v.name), v.facts.Target }); targets != nil {
		t.line("\n// Target returns the kind of entry that reports v at the peer.\nfunc (v %s) Target() Entry {\nswitch v {", name)
		for _, pair := range targets {
			t.line("case %s:\nreturn Entry%s", pair[0], goName(pair[1]))
		}
		t.line("}\nreturn 0\n}")
	}
}

func (e *enum) goTraits(t *text) {
	name := goName(e.Name)
	t.line("\n// %sTraits says what a value of %[1]s means.\ntype %[1]sTraits struct {", name)
	for _, trait := range e.Traits {
		t.line("%s bool%s", goName(trait.name), comment(trait.doc))
	}
	t.line("}\n\nvar %sTraits = [1 << %d]%sTraits{", e.Name, e.Bits, name)
	for _, v := range e.Values {
		var set []string
		for _, trait := range v.traits() {
			set = append(set, goName(trait)+": true")
		}
		t.line("%s%s: {%s},", name, goName(v.name), strings.Join(set, ", "))
	}
	t.line("}\n\n// Traits returns those of v, cut to its width. A value without a name has none.")
	t.line("func (v %s) Traits() %[1]sTraits { return %sTraits[v%%(1<<%d)] }", name, e.Name, e.Bits)
}

func (r *record) named() []*field {
	var fields []*field
	for _, f := range r.Fields {
		if !f.reserved() {
			fields = append(fields, f)
		}
	}
	return fields
}

func (r *record) goType(t *text) {
	name := goName(r.Name)
	t.line("\n// %s: %s.\ntype %[1]s struct {", name, r.Doc)
	for _, f := range r.named() {
		t.line("%s %s%s", goName(f.name), f.goType(), comment(f.doc))
	}
	t.line("}\n\n// The size of %s, and where its fields start.\nconst (\n%[1]sBytes = %d", name, r.bits/8)
	for _, f := range r.named() {
		t.line("%s%sBit = %d", name, goName(f.name), f.offset)
	}
	t.line(")")
}

func (r *record) goWordAccessors(t *text) {
	name := goName(r.Name)
	t.line("\n// Word packs v.\nfunc (v %s) Word() uint64 {\nreturn %s\n}", name, r.pack(0))
	t.line("\n// %sFromWord unpacks w0.\nfunc %[1]sFromWord(w0 uint64) (v %[1]s) {", name)
	r.unpack(t)
	t.line("\n// Put writes v to the start of b.\nfunc (v *%s) Put(b []byte) { binary.LittleEndian.PutUint64(b, v.Word()) }", name)
	t.line("\n// Get%s reads the start of b.\nfunc Get%[1]s(b []byte) %[1]s { return %[1]sFromWord(binary.LittleEndian.Uint64(b)) }", name)
}

func (r *record) goAccessors(t *text) {
	name := goName(r.Name)
	var loads text
	t.line("\n// Put writes v to the start of b.\nfunc (v *%s) Put(b []byte) {\n_ = b[%[1]sBytes-1]", name)
	for _, f := range r.Fields {
		word := f.offset / wordBits
		switch {
		case f.record != nil:
			t.line("v.%s.Put(b[%d:])", goName(f.name), f.offset/8)
		case f.offset%wordBits == 0:
			packed := r.pack(word)
			t.line("binary.LittleEndian.PutUint64(b[%d:], %s)", f.offset/8, packed)
			if packed != "0" {
				loads.line("w%d := binary.LittleEndian.Uint64(b[%d:])", word, f.offset/8)
			}
		}
	}
	t.line("}\n\n// Get%s reads the start of b.\nfunc Get%[1]s(b []byte) (v %[1]s) {\n_ = b[%[1]sBytes-1]", name)
	t.bytes = append(t.bytes, loads.bytes...)
	r.unpack(t)
}

// pack returns the expression for one word of v.
func (r *record) pack(word int) string {
	var terms []string
	for _, f := range r.named() {
		if f.offset/wordBits != word {
			continue
		}
		member, shift := "v."+goName(f.name), f.offset%wordBits
		switch {
		case f.record != nil:
			terms = append(terms, member+".Word()")
		case f.isBytes:
			for i := range f.bits / 8 {
				terms = append(terms, fmt.Sprintf("uint64(%s[%d])<<%d", member, i, shift+8*i))
			}
		case f.goType() == "bool":
			terms = append(terms, fmt.Sprintf("bit(%s)<<%d", member, shift))
		default:
			terms = append(terms, fmt.Sprintf("uint64(%s&%#x)<<%d", member, f.mask(), shift))
		}
	}
	if terms == nil {
		return "0"
	}
	return strings.Join(terms, " |\n")
}

// unpack ends a function that fills v from the words w0, w1... and the bytes b.
func (r *record) unpack(t *text) {
	for _, f := range r.named() {
		member, word, shift := "v."+goName(f.name), f.offset/wordBits, f.offset%wordBits
		switch {
		case f.record != nil && r.bits == wordBits:
			t.line("%s = %sFromWord(w0)", member, f.goType())
		case f.record != nil:
			t.line("%s = Get%s(b[%d:])", member, f.goType(), f.offset/8)
		case f.isBytes:
			for i := range f.bits / 8 {
				t.line("%s[%d] = byte(w%d >> %d)", member, i, word, shift+8*i)
			}
		case f.goType() == "bool":
			t.line("%s = w%d>>%d&1 != 0", member, word, shift)
		default:
			t.line("%s = %s(w%d >> %d & %#x)", member, f.goType(), word, shift, f.mask())
		}
	}
	t.line("return v\n}")
}

func (f *field) mask() uint64 { return 1<<f.bits - 1 }

func (f *field) goType() string {
	switch {
	case f.enum != nil || f.record != nil:
		return goName(f.kind)
	case f.isBytes:
		return fmt.Sprintf("[%d]byte", f.bits/8)
	case f.bits == 1:
		return "bool"
	default:
		return unsigned(f.bits)
	}
}

// unsigned names the smallest Go type that holds so many bits.
func unsigned(bits int) string {
	size := 8
	for size < bits {
		size *= 2
	}
	return fmt.Sprint("uint", size)
}
