package activity

import (
	"regexp"
	"slices"
	"strings"
	"text/scanner"
	"unicode"
)

// A token is a word, a literal or an operator, and its place in the text.
type token struct {
	text string
	at   int
}

const operators = "-+*/%&|^=!<>"

// tokenize keeps a name with its qualifiers, as in vlSelf->x, in one token.
func tokenize(text string) []token {
	var s scanner.Scanner
	s.Init(strings.NewReader(strings.NewReplacer("->", "..", "::", "..").Replace(text)))
	s.Mode = scanner.ScanIdents | scanner.ScanStrings | scanner.ScanChars | scanner.ScanComments | scanner.SkipComments
	s.IsIdentRune = func(r rune, _ int) bool { return r == '_' || r == '.' || unicode.IsLetter(r) || unicode.IsDigit(r) }
	s.Error = func(*scanner.Scanner, string) {} // C++ has escapes that Go lacks.
	var tokens []token
	for first := s.Scan(); first != scanner.EOF; first = s.Scan() {
		at := s.Offset
		for strings.ContainsRune(operators, first) && s.Peek() != '/' && strings.ContainsRune(operators, s.Peek()) {
			s.Next()
		}
		tokens = append(tokens, token{text[at:s.Pos().Offset], at})
	}
	return tokens
}

// closing returns the index of the bracket that closes the first token, or len(tokens).
func closing(tokens []token) int {
	depth := 0
	for i, t := range tokens {
		switch t.text {
		case "(", "[", "{":
			depth++
		case ")", "]", "}":
			if depth--; depth == 0 {
				return i
			}
		}
	}
	return len(tokens)
}

type kind int

const (
	simple   kind = iota // an assignment or a call
	sequence             // in braces
	choice               // parts has the branches
	loop                 // parts has the body
	jump                 // forward, to a label in an enclosing sequence
	landing
)

type statement struct {
	kind kind
	// Its text is the function's body[from:to].
	from, to int
	// effects are those of a simple statement, or of a condition.
	effects
	parts []*statement
	label string
}

type parser struct {
	tokens          []token // those that are left
	end             int     // of the last one that was taken
	members, locals scope
}

// parse reads the body of a function.
func parse(body string, members scope) ([]*statement, error) {
	p := &parser{tokens: tokenize(body), members: members, locals: scope{}}
	var statements []*statement
	for len(p.tokens) > 0 {
		if typeName.MatchString(p.tokens[0].text) {
			if err := p.declaration(body); err != nil {
				return nil, err
			}
			continue
		}
		s, err := p.statement()
		if err != nil {
			return nil, err
		}
		statements = append(statements, s)
	}
	return statements, nil
}

var typeName = regexp.MustCompile(`^(?:const|` + numbers + `)$`)

// scopeHash is the one declaration that may stand within a statement. It seeds the junk in an automatic variable.
const scopeHash = "uint64_t__VscopeHash=VL_MURMUR64_HASH(vlSelf->vlNamep)"

func (p *parser) take(n int) []token {
	taken := p.tokens[:min(n, len(p.tokens))]
	if p.tokens = p.tokens[len(taken):]; len(taken) > 0 {
		p.end = taken[len(taken)-1].at + len(taken[len(taken)-1].text)
	}
	return taken
}

// accept takes the next token if it is that one.
func (p *parser) accept(text string) bool {
	return len(p.tokens) > 0 && p.tokens[0].text == text && p.take(1) != nil
}

// rest takes the tokens up to the semicolon that ends the statement.
func (p *parser) rest() []token {
	n := 0
	for ; n < len(p.tokens) && p.tokens[n].text != ";"; n++ {
		if p.tokens[n].text == "(" {
			n += closing(p.tokens[n:])
		}
	}
	tokens := p.take(n)
	p.accept(";")
	return tokens
}

func (p *parser) declaration(body string) error {
	tokens := p.rest()
	name := tokens[len(tokens)-1]
	v := newVariable(name.text, strings.TrimSpace(body[tokens[0].at:name.at]))
	if v == nil {
		return Unknown(body[tokens[0].at:p.end])
	}
	p.locals[v.name] = v
	return nil
}

func (p *parser) statement() (s *statement, err error) {
	if len(p.tokens) == 0 {
		return nil, Unknown("{")
	}
	s = &statement{from: p.tokens[0].at}
	// Each does nothing after an error.
	part := func() {
		if err == nil {
			var inner *statement
			inner, err = p.statement()
			s.parts = append(s.parts, inner)
		}
	}
	condition := func() {
		if err == nil {
			s.effects, err = p.scan(p.take(closing(p.tokens) + 1))
		}
	}
	switch {
	case p.accept("{"):
		for s.kind = sequence; err == nil && !p.accept("}"); {
			part()
		}
	case p.accept("if"):
		s.kind = choice
		condition()
		if part(); p.accept("else") {
			part()
		}
	case p.accept("while"):
		s.kind = loop
		condition()
		part()
	case p.accept("do"):
		s.kind = loop
		part()
		p.accept("while")
		condition()
		p.accept(";")
	case p.accept("goto"):
		s.kind, s.label = jump, spell(p.rest())
	case p.accept("const"):
		if text := spell(p.rest()); text != scopeHash {
			err = Unknown(text)
		}
	case isLabel(p.tokens[0].text):
		s.kind, s.label = landing, p.rest()[0].text
	default:
		s.effects, err = p.scan(p.rest())
	}
	s.to = p.end
	return s, err
}

func isLabel(text string) bool { return strings.HasPrefix(text, "__Vlabel") }

func spell(tokens []token) string {
	var text strings.Builder
	for t := range slices.Values(tokens) {
		text.WriteString(t.text)
	}
	return text.String()
}

// walk visits a statement and all within it, in the order of the text.
func (s *statement) walk(visit func(*statement)) {
	visit(s)
	for _, part := range s.parts {
		part.walk(visit)
	}
}
