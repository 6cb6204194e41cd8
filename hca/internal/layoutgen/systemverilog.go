package main

import (
	"fmt"
	"slices"
	"strings"
)

// indexes are the enums by which the RTL sizes an array.
var indexes = []string{"read_id", "counter", "counted"}

func (s *spec) systemVerilog() []byte {
	var t text
	t.line("// %s\n", notice)
	t.line("// Everything that both the adapter and its software read.")
	t.line("package hca_layout_pkg;")
	t.line("  // Some of these matter only to software, and a block built alone uses few.")
	t.line("  /* verilator lint_off UNUSEDPARAM */")
	for _, c := range s.Constants {
		t.line("  localparam int unsigned %s = %s;%s",
			strings.ToUpper(c.name), strings.Replace(c.literal, "0x", "32'h", 1), comment(c.doc))
	}
	for _, e := range s.Enums {
		if slices.Contains(indexes, e.Name) {
			t.line("  localparam int unsigned %s_COUNT = %d;", strings.ToUpper(e.Name), e.limit())
		}
	}
	t.line("\n  // Byte offsets of the registers")
	for _, r := range s.Registers {
		t.line("  localparam logic [11:0] REG_%s = 12'h%03x;%s", strings.ToUpper(r.name), r.offset, comment(r.doc))
	}
	t.line("  /* verilator lint_on UNUSEDPARAM */")
	for _, e := range s.Enums {
		e.systemVerilog(&t)
	}
	for _, r := range s.Structs {
		r.systemVerilog(&t)
	}
	t.line("endpackage")
	return t.bytes
}

func (e *enum) systemVerilog(t *text) {
	t.line("\n%s", comment(e.Doc))
	t.line("  typedef enum logic [%d:0] {", e.Bits-1)
	for i, v := range e.Values {
		comma := ","
		if i == len(e.Values)-1 {
			comma = ""
		}
		t.line("    %s = %d'd%d%s%s", strings.ToUpper(e.Name+"_"+v.name), e.Bits, v.value, comma, comment(v.doc))
	}
	t.line("  } %s_e;", e.Name)
	if e.Traits != nil {
		e.systemVerilogTraits(t)
	}
}

func (e *enum) systemVerilogTraits(t *text) {
	t.line("\n  typedef struct packed {")
	for _, trait := range e.Traits {
		t.line("    logic %s;%s", trait.name, comment(trait.doc))
	}
	t.line("  } %s_traits_t;\n", e.Name)
	t.line("  // A value without a name has none.")
	t.line("  function automatic %s_traits_t %[1]s_traits(logic [%d:0] value);", e.Name, e.Bits-1)
	t.line("    case (value)")
	for _, v := range e.Values {
		if v.facts.Is != "" {
			t.line("      %s: return '{%s: 1'b1, default: 1'b0};", strings.ToUpper(e.Name+"_"+v.name), strings.Join(v.traits(), ": 1'b1, "))
		}
	}
	t.line("      default: return '0;\n    endcase\n  endfunction")
}

func (r *record) systemVerilog(t *text) {
	var members []string
	reserved := 0
	for _, f := range r.Fields {
		name := f.name
		if f.reserved() {
			name = fmt.Sprint(name, reserved)
			reserved++
		}
		members = append(members, fmt.Sprintf("%-13s %s;%s", f.systemVerilogType(), name, comment(f.doc)))
	}
	t.line("\n%s", comment(r.Doc))
	t.line("  typedef struct packed {")
	for _, member := range slices.Backward(members) { // a packed struct starts with its top bits
		t.line("    %s", member)
	}
	t.line("  } %s_t;", r.Name)
}

func (f *field) systemVerilogType() string {
	switch {
	case f.enum != nil:
		return f.kind + "_e"
	case f.record != nil:
		return f.kind + "_t"
	case f.bits == 1:
		return "logic"
	default:
		return fmt.Sprintf("logic [%d:0]", f.bits-1)
	}
}
