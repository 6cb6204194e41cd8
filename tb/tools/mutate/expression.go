package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// precedence holds the binary operators, the weakest first.
var precedence = [][]string{
	{"||"}, {"&&"}, {"|"}, {"^"}, {"&"}, {"==", "!="}, {"<", "<=", ">", ">=", "inside"}, {"<<", ">>"}, {"+", "-"}, {"*", "/", "%"},
}

var (
	flipped = map[string]string{
		"==": "!=", "!=": "==", "&&": "||", "||": "&&", "+": "-", "-": "+", "<": ">=", ">": "<=", ">=": "<", "<=": ">",
		"&": "|", "|": "&", "^": "|", "<<": ">>", ">>": "<<",
	}
	movedByOne = map[string]string{"<": "<=", "<=": "<", ">": ">=", ">=": ">"}
	endsValue  = regexp.MustCompile(`[\w)\]}]$`)
)

// chain cuts an expression at its weakest binary operators. It returns nothing for a
// primary, or for a conditional expression.
func (s *source) chain(e span) (operands []span, operators []int) {
	if s.all(e, "?") != nil {
		return nil, nil
	}
	for _, level := range precedence {
		operators = slices.DeleteFunc(s.all(e, level...), func(i int) bool { return i == e.from || !endsValue.MatchString(s.word(i-1)) })
		if len(operators) > 0 {
			return e.split(operators), operators
		}
	}
	return nil, nil
}

// binary returns the two sides of an expression whose one operator is among some.
func (s *source) binary(e span, among ...string) (left, right span, ok bool) {
	operands, operators := s.chain(s.bare(e))
	if len(operators) != 1 || !slices.Contains(among, s.word(operators[0])) {
		return left, right, false
	}
	return operands[0], operands[1], true
}

// bare strips parentheses and casts.
func (s *source) bare(e span) span {
	for e.to > e.from && s.word(e.to-1) == ")" {
		open := s.tokens[e.to-1].partner
		if open != e.from && (s.word(open-1) != "'" || s.next(e.from) != open-1) {
			break
		}
		e = s.inside(open)
	}
	return e
}

// operand returns an expression in a form that any operator can take.
func (s *source) operand(e span) string {
	if _, operators := s.chain(e); operators != nil || s.all(e, "?") != nil {
		return "(" + s.text(e) + ")"
	}
	return s.text(e)
}

// assigned walks the value of an assignment. A sum may go to a register that is too narrow, or lose a carry.
func (p *planter) assigned(target string, value span) {
	p.expression(value)
	if p.all(value, "+", "-", "<<") == nil || p.constant(value) {
		return
	}
	operands, operators := p.chain(value)
	if operators != nil && !slices.Contains([]string{"+", "-", "<<"}, p.word(operators[0])) {
		return
	}
	half := fmt.Sprintf("($bits(%s) / 2)", target)
	p.plant(kindWidth, value, fmt.Sprintf("($bits(%s) - 1)'(%s)", target, p.text(value)))
	if operators == nil || p.word(operators[0]) == "<<" || p.constant(operands[0]) {
		p.plant(kindWidth, value, fmt.Sprintf("%s'(%s)", half, p.text(value)))
	} else {
		p.plant(kindWidth, value, fmt.Sprintf("%s >> %s << %[2]s | %[2]s'(%s)", p.text(operands[0]), half, p.text(value)))
	}
}

func (p *planter) expression(e span) {
	if e.from >= e.to {
		return
	}
	if condition, then, otherwise, ok := p.choice(e); ok {
		if second, _, _, ok := p.choice(otherwise); ok {
			p.swapPriority(condition, second)
		}
		p.expression(condition)
		p.expression(then)
		p.expression(otherwise)
		return
	}
	operands, operators := p.chain(e)
	if operators == nil {
		p.primary(e)
		return
	}
	for _, at := range operators {
		if other, ok := flipped[p.word(at)]; ok {
			p.plant(kindOperator, e, p.withOperator(e, at, other))
		}
	}
	switch p.word(operators[0]) {
	case "inside":
		operands = operands[:1]
	case "&&", "||":
		p.dropTerms(e, operands)
	case "==", "!=", "<", "<=", ">", ">=":
		p.comparison(e, operands[0], operators[0], operands[1])
	}
	for _, operand := range operands {
		p.expression(operand)
	}
}

// choice takes a conditional expression apart.
func (s *source) choice(e span) (condition, then, otherwise span, ok bool) {
	marks, depth := s.all(e, "?", ":"), 0
	for _, i := range marks {
		if s.word(i) == "?" {
			depth++
		} else if depth--; depth == 0 {
			return span{e.from, marks[0]}, span{marks[0] + 1, i}, span{i + 1, e.to}, true
		}
	}
	return condition, then, otherwise, false
}

func (s *source) withOperator(e span, at int, other string) string {
	text := s.replaced(e, span{at, at + 1}, other)
	if other == "|" { // it binds less than what it replaces
		return "(" + text + ")"
	}
	return text
}

func (p *planter) dropTerms(e span, terms []span) {
	p.plant(kindTerm, e, p.text(span{terms[1].from, e.to}))
	for _, term := range terms[1:] {
		p.plant(kindTerm, e, strings.TrimSpace(p.text(span{e.from, term.from - 1})+" "+p.text(span{term.to, e.to})))
	}
}

// swapPriority lets the second of two conditions win, unless they plainly exclude each other.
func (p *planter) swapPriority(first, second span) {
	a, _, firstSelects := p.binary(first, "==", "inside")
	b, _, secondSelects := p.binary(second, "==", "inside")
	if !firstSelects || !secondSelects || !isPart(p.text(a), p.text(b)) && !isPart(p.text(b), p.text(a)) {
		p.plant(kindPriority, first, fmt.Sprintf("%s && !(%s)", p.operand(first), p.text(second)))
	}
}

func (p *planter) comparison(e, left span, at int, right span) {
	operator := p.word(at)
	if other, orders := movedByOne[operator]; orders {
		p.plant(kindLimit, e, p.withOperator(e, at, other))
		p.unwrapDistance(e, left, operator, right)
	} else if p.isLimit(right) {
		p.plant(kindLimit, e, p.text(e)+" - 1'b1")
		if p.text(right) != "'1" {
			p.plant(kindLimit, e, p.text(e)+" + 1'b1")
		}
	}
	if !p.constant(left) && !p.constant(right) {
		half := fmt.Sprintf("($bits(%s) / 2)", p.text(left))
		p.plant(kindWidth, e, fmt.Sprintf("%s'(%s) %s %[1]s'(%[4]s)", half, p.text(left), operator, p.text(right)))
	}
}

var quantity = regexp.MustCompile(`^('1$|(\d*'d)?[1-9]\d*$)|'\(| [-+] `)

// isLimit tells a quantity that something counts up to from a code or a flag.
func (p *planter) isLimit(e span) bool {
	isCode := slices.ContainsFunc(p.tokens[e.from:e.to], func(t token) bool { return p.design.enumerators[t.text] })
	return p.constant(e) && !isCode && quantity.MatchString(p.text(e))
}

// unwrapDistance turns a comparison of distances, which holds across a wrap, into one of positions.
func (p *planter) unwrapDistance(e, left span, operator string, right span) {
	a, base, ok := p.binary(left, "-")
	if !ok || p.constant(a) || p.constant(base) {
		return
	}
	limit := p.text(base) + " + " + p.operand(right)
	if b, same, ok := p.binary(right, "-"); ok && p.text(same) == p.text(base) {
		limit = p.text(b)
	}
	p.plant(kindWrap, e, fmt.Sprintf("%s %s %s", p.text(a), operator, limit))
}

// unwrapOrder does the same to psn_before and its kin, and to the sign of a difference, by which they work.
func (p *planter) unwrapOrder(e span) {
	var sides []span
	if strings.HasSuffix(p.word(e.from), "_before") && p.word(e.from+1) == "(" {
		arguments := p.inside(e.from + 1)
		sides = arguments.split(p.all(arguments, ","))
	} else if difference, _, ok := p.binary(e, ">>"); ok && p.word(e.from) == "1" {
		if a, b, ok := p.binary(difference, "-"); ok {
			sides = []span{a, b}
		}
	}
	if len(sides) == 2 {
		p.plant(kindWrap, e, fmt.Sprintf("(%s < %s)", p.operand(sides[0]), p.operand(sides[1])))
	}
}

// primary walks the brackets of an operand. Indexes, sizes and counts shape the hardware, and are left alone.
func (p *planter) primary(e span) {
	if p.word(e.from) == "!" {
		rest := span{e.from + 1, e.to}
		p.plant(kindOperator, e, p.text(rest))
		p.primary(rest)
		return
	}
	p.unwrapOrder(e)
	for _, open := range p.all(e, "(", "{") {
		if p.word(p.next(open)) == "'" || strings.HasPrefix(p.word(open-1), "$") {
			continue
		}
		list := p.inside(open)
		for _, item := range list.split(p.all(list, ",")) {
			if p.word(item.from+1) == ":" { // a member's name
				item.from += 2
			}
			if last := p.tokens[item.to-1]; last.text == "}" && last.partner > item.from && p.replicates(last.partner) {
				item.from = last.partner
			}
			p.expression(item)
		}
	}
}

func (s *source) replicates(open int) bool {
	return s.word(open-1) != "inside" && endsValue.MatchString(s.word(open-1))
}
