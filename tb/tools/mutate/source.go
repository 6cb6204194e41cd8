package main

import (
	"regexp"
	"slices"
	"strings"
)

// A source is a SystemVerilog file as tokens. They leave out comments, macros and
// whatever stands under `ifdef or `ifndef, which hold checks and no design.
type source struct {
	name   string
	tokens []token
}

type token struct {
	text         string
	offset, line int
	// partner is the index of the bracket that matches this one, or the token's own.
	partner int
}

// A span is the tokens from one index up to another.
type span struct{ from, to int }

var lexeme = regexp.MustCompile(`//.*|/\*(?s:.*?)\*/|"(?:\\.|[^"\\])*"|` +
	"`(?:define|include|timescale|default_nettype|ifn?def|elsif)(?:\\\\\n|.)*|`\\w+|" +
	`\d*'[sS]?[bodhBODH][\w?]+|'[01xz]|[\w$]+|<<<|>>>|[=!]==|[-+*&|^<>=!]=|&&|\|\||<<|>>|\+\+|--|[-+:]:|\S`)

func readSource(name, text string) *source {
	s := &source{name: name}
	var open []int
	line, counted, conditional, macro := 1, 0, 0, -1
	for _, at := range lexeme.FindAllStringIndex(text, -1) {
		line, counted = line+strings.Count(text[counted:at[0]], "\n"), at[0]
		word, i := text[at[0]:at[1]], len(s.tokens)
		switch {
		case strings.HasPrefix(word, "`if"):
			conditional++
		case word == "`endif":
			conditional--
		case conditional > 0, strings.HasPrefix(word, "//"), strings.HasPrefix(word, "/*"):
		case word[0] == '`':
			if strings.HasPrefix(text[at[1]:], "(") {
				macro = i
			}
		default:
			s.tokens = append(s.tokens, token{word, at[0], line, i})
			if strings.IndexByte("([{", word[0]) >= 0 {
				open = append(open, i)
			} else if last := len(open) - 1; last >= 0 && strings.IndexByte(")]}", word[0]) >= 0 {
				s.tokens[i].partner, s.tokens[open[last]].partner = open[last], i
				if open[last] == macro {
					s.tokens, macro = s.tokens[:macro], -1
				}
				open = open[:last]
			}
		}
	}
	return s
}

// word returns "" beyond either end.
func (s *source) word(i int) string {
	if i < 0 || i >= len(s.tokens) {
		return ""
	}
	return s.tokens[i].text
}

// next returns the index after a token, or after all that it opens.
func (s *source) next(i int) int {
	if i >= len(s.tokens) {
		return i + 1
	}
	return max(i, s.tokens[i].partner) + 1
}

// inside returns what a bracket encloses.
func (s *source) inside(open int) span { return span{open + 1, s.next(open) - 1} }

// all returns where some words stand in a span, outside its brackets.
func (s *source) all(in span, words ...string) (found []int) {
	for i := in.from; i < in.to; i = s.next(i) {
		if slices.Contains(words, s.word(i)) {
			found = append(found, i)
		}
	}
	return found
}

// find returns where the first of some words stands outside brackets, or the end of the file.
func (s *source) find(from int, words ...string) int {
	for from < len(s.tokens) && !slices.Contains(words, s.word(from)) {
		from = s.next(from)
	}
	return from
}

// split cuts a span at some of its tokens.
func (in span) split(at []int) []span {
	parts := make([]span, 0, len(at)+1)
	for _, i := range at {
		parts, in.from = append(parts, span{in.from, i}), i+1
	}
	return append(parts, in)
}

// end returns the offset after a token.
func (t token) end() int { return t.offset + len(t.text) }

// text returns a span on one line.
func (s *source) text(in span) string { return s.replaced(in, span{-1, -1}, "") }

// replaced returns a span on one line, with other text in place of a part of it.
func (s *source) replaced(in, part span, with string) string {
	var text strings.Builder
	for i := in.from; i < in.to; i++ {
		if i > in.from && s.tokens[i-1].end() < s.tokens[i].offset {
			text.WriteByte(' ')
		}
		if i == part.from {
			text.WriteString(with)
			i = part.to - 1
		} else {
			text.WriteString(s.word(i))
		}
	}
	return text.String()
}

// lines widens a span to the whole of its lines.
func (s *source) lines(in span) span {
	for in.from > 0 && s.tokens[in.from-1].line == s.tokens[in.from].line {
		in.from--
	}
	for in.to < len(s.tokens) && s.tokens[in.to].line == s.tokens[in.to-1].line {
		in.to++
	}
	return in
}

var (
	identifier   = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	constantWord = regexp.MustCompile(`^([^a-z]+|\w+_(t|e|pkg)|int|[$\d'].*)$`)
)

// constant goes by the naming rules: parameters are in capitals, and types end in _t or _e.
func (s *source) constant(in span) bool {
	return !slices.ContainsFunc(s.tokens[in.from:in.to], func(t token) bool { return !constantWord.MatchString(t.text) })
}
