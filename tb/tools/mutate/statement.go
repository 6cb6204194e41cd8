package main

import (
	"regexp"
	"slices"
	"strings"
)

// A planter walks one unit, and lists the faults that fit it.
type planter struct {
	*source
	design  *design
	mutants []mutant
	// routine names the function that the walk is in.
	routine string
}

// plant lists the fault that puts other text in place of an expression.
func (p *planter) plant(kind string, at span, with string) {
	lines := p.lines(at)
	p.mutants = append(p.mutants, mutant{
		kind: kind, file: p.name, line: p.tokens[at.from].line,
		before: p.text(lines), after: strings.TrimSpace(p.replaced(lines, at, with)),
		from: p.tokens[at.from].offset, to: p.tokens[at.to-1].end(), with: with,
	})
}

// plantStatement is plant for whole statements.
func (p *planter) plantStatement(kind string, at span, with string) {
	p.plant(kind, at, with)
	p.mutants[len(p.mutants)-1].statement = true
}

// items walks a module's items, through its generate blocks.
func (p *planter) items(in span) {
	for i := in.from; i < in.to; {
		switch word := p.word(i); word {
		case "function", "task":
			p.routine = p.routineName(i)
			i = p.block(p.find(i, ";")+1, "end"+word, place{}).to
		case "always", "always_ff", "always_comb", "always_latch":
			if i++; p.word(i) == "@" {
				i = p.next(i + 1)
			}
			i = p.statement(i, place{}).to
		case "initial", "final":
			i = (&planter{source: p.source, design: p.design}).statement(i+1, place{}).to
		case "assign":
			i = p.simple(i+1, place{}).to
		case "if", "for":
			i = p.next(i + 1)
		case "begin", "end", "else", "generate", "endgenerate":
			i = p.afterLabel(i + 1)
		default:
			end := p.find(i, ";")
			if _, isInstance := p.design.units[word]; isInstance {
				p.connections(p.inside(p.tokens[end-1].partner))
			}
			i = end + 1
		}
	}
}

func (p *planter) afterLabel(i int) int {
	if p.word(i) == ":" {
		return i + 2
	}
	return i
}

func (p *planter) connections(ports span) {
	for _, open := range p.all(ports, "(") {
		p.expression(p.inside(open))
	}
}

// A place is what surrounds a statement.
type place struct {
	// reset is set under `if (rst_i)`.
	reset bool
	// given holds the variables that blocking assignments have surely given a value.
	given []string
}

// A statement is what the walk has learnt of one.
type statement struct {
	span
	// condition is that of an `if`.
	condition *span
	// acts says that it holds more than checks.
	acts bool
	// gives is the target of a blocking assignment, and registers are those of all non-blocking ones within.
	gives     string
	registers []string
}

func (s *statement) include(inner statement) {
	s.to, s.acts, s.registers = inner.to, s.acts || inner.acts, append(s.registers, inner.registers...)
}

func (p *planter) statement(i int, at place) statement {
	s := statement{span: span{from: i}}
	switch word := p.word(i); {
	case word == "unique" || word == "priority":
		s.include(p.statement(i+1, at))
	case word == "begin":
		s.include(p.block(p.afterLabel(i+1), "end", at))
	case word == "for" || word == "foreach" || word == "while" || word == "repeat":
		s.include(p.statement(p.next(i+1), at))
	case word == "if":
		return p.conditional(i, at)
	case word == "case" || word == "casez":
		s.to = p.next(i + 1)
		for s.to < len(p.tokens) && p.word(s.to) != "endcase" {
			s.include(p.statement(p.find(s.to, ":")+1, at))
		}
		s.to++
	case isCheck(word) || isCheck(p.word(i+2)) || strings.HasPrefix(word, "$") || word == ";":
		s.to = p.find(i, ";") + 1
	default:
		return p.simple(i, at)
	}
	return s
}

// checkLabel matches what a copy of a statement must not repeat.
var checkLabel = regexp.MustCompile(`\b[a-z]\w* ?: (assert|assume|cover)\b`)

func (p *planter) block(i int, end string, at place) statement {
	s := statement{span: span{i, i}}
	var previous statement
	for s.to < len(p.tokens) && p.word(s.to) != end {
		inner := p.statement(s.to, at)
		if s.include(inner); inner.gives != "" {
			at.given = append(slices.Clip(at.given), inner.gives)
		}
		// Of two writes to one register the later wins.
		contested := slices.ContainsFunc(inner.registers, func(r string) bool { return slices.Contains(previous.registers, r) })
		if contested && previous.condition != nil && inner.condition != nil {
			swapped := p.text(inner.span) + " " + p.text(previous.span)
			p.plantStatement(kindPriority, span{previous.from, inner.to}, checkLabel.ReplaceAllString(swapped, "$1"))
			inner = statement{} // spans may nest, but not overlap
		}
		previous = inner
	}
	s.to = p.afterLabel(s.to + 1)
	return s
}

func (p *planter) conditional(i int, at place) statement {
	condition := p.inside(i + 1)
	s, then := statement{span: span{from: i}, condition: &condition}, at
	then.reset = at.reset || p.text(condition) == "rst_i"
	s.include(p.statement(condition.to+1, then))
	if p.word(s.to) == "else" {
		otherwise := p.statement(s.to+1, at)
		if s.include(otherwise); otherwise.condition != nil && otherwise.acts {
			p.swapPriority(condition, *otherwise.condition)
		}
	}
	if s.acts {
		p.expression(condition)
	}
	return s
}

// simple walks an assignment, a declaration, a return or a call.
func (p *planter) simple(i int, at place) statement {
	end := p.find(i, ";")
	s := statement{span: span{i, end + 1}, acts: true}
	operator := p.find(i, "=", "<=", "+=", "-=", "|=", "&=", "^=", ";")
	target, value := p.text(span{i, operator}), span{operator + 1, end}
	dropped := kindAssignment
	if at.reset {
		dropped = kindReset
	}
	switch {
	case p.word(i) == "return":
		p.assigned(p.routine, span{i + 1, end})
	case operator == end && p.word(i+1) == "(":
		p.expression(span{i, end})
		p.plantStatement(dropped, s.span, ";")
	case operator == end, strings.Contains(target, "unused"):
	case identifier.MatchString(p.word(operator-1)) && strings.HasSuffix(target, " "+p.word(operator-1)): // a declaration
		s.gives = p.word(operator - 1)
		p.assigned(s.gives, value.split(p.all(value, ","))[0])
	case p.word(operator) == "<=":
		s.registers = []string{target}
		p.assigned(target, value)
		p.plantStatement(dropped, s.span, ";")
	default:
		s.gives = target
		p.assigned(target, value)
		// Without a value from before, it would leave a latch, which lint finds.
		if slices.ContainsFunc(at.given, func(whole string) bool { return isPart(target, whole) }) {
			p.plantStatement(dropped, s.span, ";")
		}
	}
	return s
}

func isPart(part, whole string) bool {
	rest, ok := strings.CutPrefix(part, whole)
	return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
}
