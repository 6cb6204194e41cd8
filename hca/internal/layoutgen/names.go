package main

import "strings"

const module = "github.com/hcasim/hcasim"

// pairs returns what pick makes of each value, unless one half is empty.
func (e *enum) pairs(pick func(member) (string, string)) (pairs [][2]string) {
	for _, v := range e.Values {
		if a, b := pick(v); a != "" && b != "" {
			pairs = append(pairs, [2]string{a, b})
		}
	}
	return pairs
}

// export declares the values that keep accepts as constants of another package's type.
func (e *enum) export(t *text, doc, typeName, prefix string, keep func(member) bool) {
	t.line("\n// %s\nconst (", doc)
	for _, v := range e.Values {
		if keep(v) {
			t.line("%s%s = %s(layout.%s%[2]s)%[5]s", prefix, goName(v.name), typeName, goName(e.Name), comment(v.doc))
		}
	}
	t.line(")")
}

func all(member) bool { return true }

func (s *spec) roceNames() []byte {
	var t text
	t.line("// %s\n\npackage roce\n\nimport \"%s/internal/layout\"", notice, module)
	ops := s.enum("op")
	ops.export(&t, "The operations.", "Opcode", "", all)
	t.line("\nvar operationNames = [1 << %d]string{", ops.Bits)
	for _, v := range ops.Values {
		t.line("%s: %q,", goName(v.name), v.doc)
	}
	t.line("}")
	return t.bytes
}

func (s *spec) driverNames() []byte {
	var t text
	t.line("// %s\n\npackage driver\n\nimport \"%s/internal/layout\"", notice, module)
	s.enum("status").export(&t, "The statuses.", "Status", "", all)
	s.enum("event").export(&t, "The kinds of asynchronous event.", "EventKind", "Event", func(v member) bool { return v.facts.Event != "" })
	s.enum("counter").export(&t, "The counters. Those named Drop count frames, by the cause of their loss.", "Counter", "", all)
	return t.bytes
}

func (s *spec) verbsNames() []byte {
	var t text
	t.line("// %s\n\n//go:build verbs\n\npackage main\n\n// #include \"back.h\"\nimport \"C\"\n\nimport \"%s/driver\"", notice, module)
	table := func(head, row string, pairs [][2]string) {
		t.line("\nvar %s{", head)
		for _, pair := range pairs {
			t.line(row, pair[0], pair[1])
		}
		t.line("}")
	}
	completion := func(v member) (string, string) { return v.facts.Driver, v.facts.WC }
	table("sendOps = map[C.enum_ibv_wr_opcode]driver.Op", "C.IBV_WR_%s: driver.%s,",
		s.enum("work").pairs(func(v member) (string, string) { return v.facts.WR, v.facts.Driver }))
	table("completionOpcodes = [...]C.enum_ibv_wc_opcode", "driver.%s: C.IBV_WC_%s,",
		append(s.enum("work").pairs(completion), s.enum("entry").pairs(completion)...))
	table("eventTypes = map[driver.EventKind]C.enum_ibv_event_type", "driver.Event%s: C.IBV_EVENT_%s,",
		s.enum("event").pairs(func(v member) (string, string) { return goName(v.name), v.facts.Event }))
	return t.bytes
}

func (s *spec) verbsSendOps() []byte {
	var t text
	t.line("// %s\n\n// The send_ops_flags of each QP type, and those that need immediate data.\n\n#pragma once", notice)
	for _, trait := range []string{"rc", "uc", "ud", "immediate"} {
		var flags []string
		for _, v := range s.enum("work").Values {
			if v.is(trait) {
				flags = append(flags, "IBV_QP_EX_WITH_"+v.facts.WR)
			}
		}
		t.line("\n#define SEND_OPS_%s \\\n  (%s)", strings.ToUpper(trait), strings.Join(flags, " | \\\n   "))
	}
	return t.bytes
}
