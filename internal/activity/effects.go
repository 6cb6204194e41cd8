package activity

import (
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// An access is a read or a write of some numbers of a variable.
type access struct {
	*variable
	first, count int
	writes       bool
	// A certain write sets all those numbers whenever its statement runs.
	certain bool
}

func (a access) cells() iter.Seq[cell] {
	return func(yield func(cell) bool) {
		if a.memory {
			yield(cell{variable: a.variable})
			return
		}
		for i := range a.count {
			if !yield(cell{a.variable, a.first + i}) {
				return
			}
		}
	}
}

// effects are all that an expression does.
type effects struct {
	accesses []access
	// It acts on the world, or asks it: it prints, stops, or takes the time or a random number.
	acts   bool
	tokens int
}

// The words of Verilator's library.
var (
	inert = regexp.MustCompile(`^(?:[0-9"'].*|[CSIQ]Data|s|if|else|goto|true|false|vlSymsp->name|VL_(?:UN)?LIKELY|Vtop__ConstPool__\w+|__Vlabel\w+|__VscopeHash)$`)
	// One whose suffix begins with W puts a wide result in the first variable that it is given.
	operator = regexp.MustCompile(`^VL_(?:ADD|SUB|NEGATE|MULS?|(?:MOD)?DIVS?|POW(?:SS)?|AND|OR|XOR|NOT|SHIFT(?:L|RS?)|EXTENDS?|CONCAT|REPLICATE|` +
		`STREAML(?:_FAST)?|(?:BIT)?SEL|COND|ASSIGN|ZERO(?:_RESET)?|SCOPED_RAND_RESET)_([IQW])[IQW]*$`)
	predicate = regexp.MustCompile(`^VL_(?:N?EQ|[LG]TE?S?|RED(?:AND|OR|XOR)|ONEHOT0?|COUNTONES|CLOG2)_\w+$`)
	// These change a part of one of their arguments.
	partial = regexp.MustCompile(`^VL_(?:ASSIGN(?:SEL|BIT)|CONST(?:HI|LO)?)_\w+$`)
	action  = regexp.MustCompile(`^(?:VL_(?:F?WRITEF(?:_NX)?|(?:STOP|FATAL|FINISH)_MT|TIME_UNITED_[QD]|RANDOM_[IQ]|URANDOM_RANGE_I)|Verilated::runFlushCallbacks)$`)
	setting = regexp.MustCompile(`^vlSymsp->_vm_contextp__->(?:assertOn\(\)|assert(?:On|Ctl)Get\([\w:,]+\))$`)
	// Of C++'s operators, only the plain assignment may write.
	otherWriter = regexp.MustCompile(`\+\+|--|(?:[-+*/%&|^]|<<|>>)=|^=[^=]`)
)

// scan finds the effects of an expression, or of any other tokens.
func (p *parser) scan(tokens []token) (effects, error) {
	e := effects{tokens: len(tokens)}
	// The tokens before these indexes may be written by a call, besides being read.
	result, arguments := 0, 0
	assignments := 0
	for i, t := range tokens {
		v := p.find(t.text)
		switch {
		case v != nil:
			a, exact, length := subscripted(v, tokens[i+1:])
			next := i + 1 + length
			assigned := next < len(tokens) && tokens[next].text == "="
			if assigned {
				assignments--
			}
			// The statement's own target is certain. Within an expression, the write may be passed over.
			a.certain = exact && (assigned && i == 0 || i < result && result == len(tokens)-1 && tokens[1].text == "(" && operator.MatchString(tokens[0].text))
			written := assigned || i < result || i < arguments
			if !assigned && !a.certain {
				e.accesses = append(e.accesses, a)
			}
			if result = 0; written {
				a.writes = true
				v.memory = v.memory || !exact && strings.HasPrefix(v.declared, "VlUnpacked")
				e.accesses = append(e.accesses, a)
			}
		case t.text == "=":
			assignments++
		case len(t.text) == 1 && !word.MatchString(t.text), inert.MatchString(t.text):
		case action.MatchString(t.text):
			e.acts = true
		case partial.MatchString(t.text):
			arguments = max(arguments, i+1+closing(tokens[i+1:]))
		case operator.MatchString(t.text):
			if operator.FindStringSubmatch(t.text)[1] == "W" {
				result = i + 1 + closing(tokens[i+1:])
			}
		case strings.HasPrefix(t.text, "vlSymsp->_vm_contextp__"):
			call := spell(tokens[i:min(len(tokens), i+2+closing(tokens[i+1:]))])
			if !setting.MatchString(call) {
				return e, Unknown(call)
			}
			if p.members[call] == nil {
				p.members[call] = &variable{name: call, member: call, scalar: "CData", setting: true}
			}
			e.accesses = append(e.accesses, access{variable: p.members[call], count: 1})
		case predicate.MatchString(t.text), strings.HasPrefix(t.text, "VerilatedAssert"):
		case word.MatchString(t.text), otherWriter.MatchString(t.text):
			return e, Unknown(t.text)
		}
	}
	if assignments != 0 {
		return e, Unknown(spell(tokens))
	}
	// A statement reads before it writes.
	slices.SortStableFunc(e.accesses, func(a, b access) int { return rank(a.writes) - rank(b.writes) })
	return e, nil
}

func rank(b bool) int {
	if b {
		return 1
	}
	return 0
}

func (p *parser) find(name string) *variable {
	if member, ok := strings.CutPrefix(name, "vlSelfRef."); ok {
		name = "vlSelf->" + member
	}
	if v := p.locals[name]; v != nil {
		return v
	}
	return p.members[name]
}

// subscripted returns what the subscripts behind a variable may select, whether they are all constants, and how many tokens they have.
func subscripted(v *variable, tokens []token) (a access, exact bool, length int) {
	a, exact = access{variable: v, count: v.size(0)}, true
	for depth := 0; depth < len(v.dimensions) && length < len(tokens) && tokens[length].text == "["; depth++ {
		end := min(length+closing(tokens[length:]), len(tokens))
		index, err := strconv.ParseInt(strings.TrimSuffix(spell(tokens[length+1:end]), "U"), 0, 0)
		if exact = exact && err == nil; exact {
			a.count = v.size(depth + 1)
			a.first += int(index) * a.count
		}
		length = end + 1
	}
	return a, exact, length
}
