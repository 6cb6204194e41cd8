package verilate

import (
	"bytes"
	"slices"
	"strings"
)

// An outline is what one file declares and what it names of other files. It is
// made without a preprocessor, so that a file which nothing uses cannot fail.
type outline struct {
	// elements are its modules, packages, interfaces and the like.
	elements []mention
	packages []string
	// uses may name elements. It has more than a parser would find, but no signals.
	uses []mention
	// pasted are the two words on the sides of each `` in a macro. Either may be part of an element's name.
	pasted [][2]string
	// binds are the targets of bind statements outside any element.
	binds []mention
	// macros are those that it defines; expanded and tested, those that it asks for.
	macros, expanded, tested []mention
	// includes have the path as written, or none if a macro gives it.
	includes []mention
	// classes says that it has some outside any element, as parts of a testbench do.
	classes bool
}

// A mention is a name at a place in the text.
type mention struct {
	name string
	at   int
	// under lists the `ifdef branches that it stands in.
	under []condition
}

// A condition holds if a macro is defined, or if it is not.
type condition struct {
	macro   string
	defined bool
}

// excludes reports whether the two can never both be compiled.
func (m mention) excludes(other mention) bool {
	return slices.ContainsFunc(m.under, func(c condition) bool {
		return slices.Contains(other.under, condition{c.macro, !c.defined})
	})
}

type scanner struct {
	outline
	text []byte
	at   int
	// under is copied whenever it changes. branches has its length at each open `ifdef.
	under    []condition
	branches []int
	// inside is the keyword that will end the element being read.
	inside string
	// Up to loose lies a macro's body or its arguments, where any word may name an element.
	loose int
}

var endOf = map[string]string{
	"module": "endmodule", "macromodule": "endmodule", "package": "endpackage", "interface": "endinterface",
	"program": "endprogram", "primitive": "endprimitive", "checker": "endchecker",
}

func scan(text []byte) outline {
	s := scanner{text: text}
	var last mention
	for token := s.next(); token.name != ""; last, token = token, s.next() {
		switch first := token.name[0]; {
		case token.at < s.loose && isWordStart(first):
			s.uses = append(s.uses, token)
		case token.name == "`":
			s.pasted = append(s.pasted, [2]string{last.name, strings.TrimPrefix(s.next().name, "`")})
		case first == '`':
			s.directive(token)
		case isWordStart(first):
			s.keyword(last, token)
		}
		// These follow the name of a module, an interface or a package where it is used.
		follows := token.name == "::" || strings.IndexByte("#.`\\", token.name[0]) >= 0 || isWordStart(token.name[0])
		if follows && last.name != "" && isWordStart(last.name[0]) {
			s.uses = append(s.uses, last)
		}
	}
	return s.outline
}

func (s *scanner) keyword(last, word mention) {
	switch {
	case word.name == s.inside:
		s.inside = ""
	case s.inside != "" && endOf[word.name] != s.inside, last.name == "extern", last.name == "virtual":
	case word.name == "class":
		s.classes = true
	case word.name == "bind":
		s.binds = append(s.binds, s.next())
	case endOf[word.name] != "" && (s.inside == "" || s.inside == "endmodule"): // `ifdef may choose between two headers
		name := s.next()
		if name.name == "automatic" || name.name == "static" {
			name = s.next()
		}
		if name.name == "class" {
			s.classes = true
			return
		}
		if s.inside = endOf[word.name]; word.name == "package" {
			s.packages = append(s.packages, name.name)
		}
		if !strings.HasPrefix(name.name, "`") { // A file whose module a macro names is always compiled.
			s.elements = append(s.elements, name)
		}
	}
}

func (s *scanner) directive(token mention) {
	switch token.name {
	case "`ifdef", "`ifndef":
		s.branches = append(s.branches, len(s.under))
		s.test(token.name == "`ifdef")
	case "`elsif", "`else":
		if len(s.under) > 0 {
			s.under = slices.Clone(s.under)
			s.under[len(s.under)-1].defined = !s.under[len(s.under)-1].defined
		}
		if token.name == "`elsif" {
			s.test(true)
		}
	case "`endif":
		if open := len(s.branches) - 1; open >= 0 {
			s.under, s.branches = s.under[:s.branches[open]], s.branches[:open]
		}
	case "`define", "`undef":
		s.macros = append(s.macros, s.next())
		s.loose = s.endOfLine()
	case "`include":
		path := s.next()
		if last := len(path.name) - 1; last > 0 && path.name[0] == '"' {
			path.name, path.at = path.name[1:last], path.at+1
		} else {
			s.at, path.name = path.at, ""
		}
		s.includes = append(s.includes, path)
	default:
		token.name = token.name[1:]
		s.expanded = append(s.expanded, token)
		if rest := s.text[s.at:]; bytes.HasPrefix(rest, []byte("(")) {
			s.loose = max(s.loose, s.at+bytes.IndexByte(rest, ')'))
		}
	}
}

func (s *scanner) test(defined bool) {
	macro := s.next()
	s.tested = append(s.tested, macro)
	s.under = append(slices.Clip(s.under), condition{macro.name, defined})
}

// endOfLine follows backslashes to the next line.
func (s *scanner) endOfLine() int {
	end := s.at
	for end < len(s.text) && (s.text[end] != '\n' || s.text[end-1] == '\\') {
		end++
	}
	return end
}

func isWordStart(c byte) bool { return c == '_' || c|0x20 >= 'a' && c|0x20 <= 'z' }
func isWordPart(c byte) bool  { return isWordStart(c) || c >= '0' && c <= '9' || c == '$' }

// next returns a word, a directive, a string or a sign, and at the end nothing.
func (s *scanner) next() mention {
	for s.at < len(s.text) {
		start, rest := s.at, s.text[s.at:]
		s.at++
		switch c := rest[0]; {
		case c <= ' ':
			continue
		case bytes.HasPrefix(rest, []byte("//")):
			s.skipPast("\n")
			continue
		case bytes.HasPrefix(rest, []byte("/*")):
			s.at++
			s.skipPast("*/")
			continue
		case bytes.HasPrefix(rest, []byte("::")), bytes.HasPrefix(rest, []byte("`\"")):
			s.at++
		case c == '"':
			s.skipString()
		case c == '`' || isWordPart(c):
			for s.at < len(s.text) && isWordPart(s.text[s.at]) {
				s.at++
			}
		}
		return mention{string(s.text[start:s.at]), start, s.under}
	}
	return mention{at: len(s.text)}
}

func (s *scanner) skipPast(end string) {
	_, after, _ := bytes.Cut(s.text[s.at:], []byte(end))
	s.at = len(s.text) - len(after)
}

func (s *scanner) skipString() {
	for s.at < len(s.text) && s.text[s.at] != '"' && s.text[s.at] != '\n' {
		if s.text[s.at] == '\\' {
			s.at++
		}
		s.at++
	}
	s.at = min(s.at+1, len(s.text))
}
