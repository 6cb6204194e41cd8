package activity

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// A variable is a number, or arrays of numbers within each other. Verilator keeps a wide vector as an array of words.
type variable struct {
	// name is an expression that reaches it.
	name string
	// member is its name within a class. It is empty for a function's local.
	member     string
	declared   string // its type
	scalar     string // the type of its numbers
	dimensions []int
	// A memory is an array that is written at a computed index. It is too large to copy, so each write counts as a change.
	memory bool
	// A setting is the answer of a call to the simulation's context, such as whether assertions are on.
	setting bool
}

// A scope finds variables by name.
type scope map[string]*variable

// A cell is the unit whose changes are followed: one number of a variable, or a whole memory.
type cell struct {
	*variable
	index int
}

const numbers = `[CSIQ]Data|VlWide|VlUnpacked`

var (
	memberLine = regexp.MustCompile(`(?m)^ +((?:` + numbers + `)\b.*) (\w+);$`)
	portLine   = regexp.MustCompile(`(?m)^ +VL_(IN|OUT|INOUT)(8|16|64|W|)\((\w+),\d+,\d+(?:,(\d+))?\);$`)
	comment    = regexp.MustCompile(`/\*.*?\*/`)
	plainType  = regexp.MustCompile(`^(?:VlUnpacked<)*(?:([CSIQ]Data)|VlWide<\d+>)(?:, \d+>)*$`)
	digits     = regexp.MustCompile(`\d+`)
)

// newVariable returns nil unless the type is made of numbers alone.
func newVariable(name, declared string) *variable {
	v := &variable{name: name, declared: comment.ReplaceAllString(declared, ""), scalar: "IData"}
	match := plainType.FindStringSubmatch(v.declared)
	if match == nil {
		return nil
	}
	if match[1] != "" {
		v.scalar = match[1]
	}
	for _, text := range digits.FindAllString(v.declared, -1) {
		size, _ := strconv.Atoi(text) // Verilator counts in an int.
		v.dimensions = append([]int{size}, v.dimensions...)
	}
	return v
}

// declareMembers reads the header of the root or of a package.
func (m *model) declareMembers(class, header string) {
	prefix := "vlSymsp->TOP__" + strings.TrimPrefix(class, "Vtop_") + "."
	if class == root {
		prefix = "vlSelf->"
	}
	declare := func(member, declared string) {
		if v := newVariable(prefix+member, declared); v != nil {
			v.member, m.members[v.name] = member, v
		}
	}
	for _, match := range memberLine.FindAllStringSubmatch(header, -1) {
		declare(match[2], match[1])
	}
	for _, match := range portLine.FindAllStringSubmatch(header, -1) {
		declare(match[3], map[string]string{"8": "CData", "16": "SData", "": "IData", "64": "QData", "W": "VlWide<" + match[4] + ">"}[match[2]])
		m.foreign[match[3]] = match[1] != "OUT"
	}
}

// size counts the numbers that are left after so many subscripts.
func (v *variable) size(subscripts int) int {
	n := 1
	for _, dimension := range v.dimensions[subscripts:] {
		n *= dimension
	}
	return n
}

// expression returns the C++ that names the cell.
func (c cell) expression() string {
	name := c.name
	for i, dimension := range c.dimensions {
		name += fmt.Sprintf("[%d]", c.index/c.size(i+1)%dimension)
	}
	return name
}
