package activity

import (
	"cmp"
	_ "embed"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

//go:embed activity.h
var runtimeHeader string

const (
	wordBits = 64
	// Files of this size keep the compiler's cores busy, without reading its headers too often.
	fileBytes = 1100 << 10
	// The largest foreign variable that is compared in each evaluation, in numbers.
	mostPolled = 256
)

// An emitter writes the C++. What it adds to the model's state is in the root's member "activity".
type emitter struct {
	*model
	// users are the blocks that have a cell as an input or an output.
	users map[cell][]*block
	// kept names the locals that outlive a block, and copies names the copies of cells.
	kept   map[*variable]string
	copies map[cell]string
	// pools counts the values of each type that the state has for both.
	pools map[string]int
	// lasting has the variables whose value one block leaves for another, or for its own next run.
	lasting set[*variable]
	// everyBlock has a bit for each block.
	everyBlock []uint64
}

// emit returns the files that change.
func (m *model) emit() (map[string]string, error) {
	e := &emitter{model: m, users: map[cell][]*block{}, kept: map[*variable]string{}, copies: map[cell]string{}, pools: map[string]int{}, lasting: set[*variable]{}}
	if err := e.survey(); err != nil {
		return nil, err
	}
	e.markRepeats()
	files := map[string]string{"activity.h": runtimeHeader}
	var code []string
	for _, f := range slices.Backward(m.functions) {
		for _, b := range f.blocks {
			code = append(code, e.block(f, b))
		}
		text := cmp.Or(files[f.file], m.files[f.file])
		files[f.file] = text[:f.from] + e.body(f) + text[f.to:]
	}

	classes := "VM_PARALLEL_BUILDS = 1\n"
	preamble := e.preamble()
	for n := 0; len(code) > 0; n++ {
		text := preamble
		for size := 0; len(code) > 0 && size < fileBytes; code = code[1:] {
			text += code[0]
			size += len(strings.Join(strings.Fields(code[0]), " "))
		}
		files[fmt.Sprintf("Vtop__Blocks_%d.cpp", n)] = text
		classes += fmt.Sprintf("VM_CLASSES_FAST += Vtop__Blocks_%d\n", n)
	}
	files["Vtop_classes.mk"] = m.files["Vtop_classes.mk"] + classes

	const class, internals = "\nclass ", "    // INTERNAL VARIABLES\n"
	header := m.files[root+".h"]
	if !strings.Contains(header, internals) {
		return nil, Unknown(root + ".h")
	}
	state := fmt.Sprintf("    struct {\n        uint64_t awake[%d] = {%s};\n%s    } activity{};\n", len(e.everyBlock)+1, e.allAwake(), e.state())
	files[root+".h"] = strings.Replace(strings.Replace(header, internals, state+internals, 1), class, "\n#include \"activity.h\"\n"+class, 1)
	return files, nil
}

// survey numbers the blocks, with whole words for each function, and finds who uses what.
func (e *emitter) survey() error {
	for _, f := range e.functions {
		for i, b := range f.blocks {
			if i%wordBits == 0 {
				e.everyBlock = append(e.everyBlock, 0)
			}
			e.everyBlock[len(e.everyBlock)-1] |= 1 << (i % wordBits)
			b.in, b.number = f, (len(e.everyBlock)-1)*wordBits+i%wordBits
			for _, c := range b.cells() {
				e.users[c] = append(e.users[c], b)
				if e.isForeign(c) && (c.memory || c.size(0) > mostPolled) {
					return Unknown(c.name)
				}
				if b.inputs.has(c) || !e.isTemporary(c.variable) {
					e.lasting.add(c.variable)
				}
				if c.member == "" && e.kept[c.variable] == "" && b.inputs.has(c) {
					e.kept[c.variable] = e.addState(c.declared)
				}
			}
		}
	}
	return nil
}

// markRepeats finds the blocks whose results a clock's edge keeps up to date.
func (e *emitter) markRepeats() {
	for _, f := range e.functions {
		for _, b := range f.blocks {
			b.repeat = f.followsInputs
			for c := range b.outputs {
				b.repeat = b.repeat && (!e.lasting.has(c.variable) || slices.ContainsFunc(e.users[c], func(other *block) bool {
					return !other.in.followsInputs && other.outputs.has(c)
				}))
			}
		}
	}
}

// cells returns the inputs and outputs, in an order that is always the same.
func (b *block) cells() []cell {
	all := maps.Clone(b.inputs)
	maps.Copy(all, b.outputs)
	return slices.SortedFunc(maps.Keys(all), func(a, b cell) int { return cmp.Or(cmp.Compare(a.name, b.name), a.index-b.index) })
}

func (e *emitter) isForeign(c cell) bool { return c.setting || e.foreign[c.member] }

func (e *emitter) addState(declared string) string {
	e.pools[declared]++
	return fmt.Sprintf("vlSelf->activity.%s[%d]", poolName(declared), e.pools[declared]-1)
}

func poolName(declared string) string {
	return strings.Join(word.FindAllString(declared, -1), "_") + "_pool"
}

func (e *emitter) state() (text string) {
	for _, declared := range slices.Sorted(maps.Keys(e.pools)) {
		text += fmt.Sprintf("        %s %s[%d];\n", declared, poolName(declared), e.pools[declared])
	}
	return text
}

// isTemporary says that only blocks use the variable. Verilator makes members of some that serve a function's call.
func (e *emitter) isTemporary(v *variable) bool {
	return v.member == "" || strings.HasPrefix(v.member, "__Vfunc_") && !e.shared.has(v.member)
}

func (e *emitter) allAwake() string {
	var words []string
	for _, word := range e.everyBlock {
		words = append(words, fmt.Sprintf("%#xULL", word))
	}
	return strings.Join(words, ", ")
}

var temporary = regexp.MustCompile(`vl(?:Self->|SelfRef\.|Symsp->\w+\.)__Vfunc_\w+`)

// preamble declares what the functions' own files do.
func (e *emitter) preamble() string {
	lines := set[string]{}
	for _, f := range e.functions {
		for line := range strings.Lines(e.files[f.file]) {
			if strings.HasPrefix(line, "extern const ") {
				lines.add(line)
			}
		}
	}
	return "#include \"verilated.h\"\n#include \"Vtop__Syms.h\"\n" + strings.Join(slices.Sorted(maps.Keys(lines)), "")
}

func wake(blocks ...*block) string {
	words := map[int]uint64{}
	for _, b := range blocks {
		words[b.number/wordBits] |= 1 << (b.number % wordBits)
	}
	var text string
	for _, word := range slices.Sorted(maps.Keys(words)) {
		text += fmt.Sprintf("vlSelf->activity.awake[%d] |= %#xULL; ", word, words[word])
	}
	return text
}

// watch compares cells with their copies, and wakes the users of those that have changed. The block that has just set
// them, if any, need not run again for one that it does not read.
func (e *emitter) watch(cells []cell, setter *block) string {
	tests := map[string][]string{}
	for _, c := range cells {
		users := slices.DeleteFunc(slices.Clone(e.users[c]), func(b *block) bool {
			return b == setter && !b.inputs.has(c) || b.repeat && setter != nil && !setter.in.followsInputs && !e.isForeign(c)
		})
		if c.memory || !e.lasting.has(c.variable) || len(users) == 0 && !e.isForeign(c) {
			continue
		}
		if e.copies[c] == "" {
			e.copies[c] = e.addState(c.scalar)
		}
		wakes := wake(users...)
		tests[wakes] = append(tests[wakes], fmt.Sprintf("activity::changed(%s, %s)", e.copies[c], c.expression()))
	}
	var text string
	for _, wakes := range slices.Sorted(maps.Keys(tests)) {
		text += fmt.Sprintf("    if (%s) { %s}\n", strings.Join(tests[wakes], " | "), wakes)
	}
	return text
}

func (b *block) name() string { return fmt.Sprintf("Vtop__block_%d", b.number) }

func (e *emitter) block(f *function, b *block) string {
	var text strings.Builder
	fmt.Fprintf(&text, "\nvoid %s(%s* vlSelf) {\n%s", b.name(), root, f.prologue)
	declared := set[*variable]{}
	var outputs []cell
	for _, c := range b.cells() {
		if b.outputs.has(c) {
			outputs = append(outputs, c)
		}
		switch {
		case declared.has(c.variable):
		case e.kept[c.variable] != "":
			fmt.Fprintf(&text, "    auto& %s = %s;\n", c.name, e.kept[c.variable])
		case !e.lasting.has(c.variable):
			fmt.Fprintf(&text, "    %s %s;\n", c.declared, cmp.Or(c.member, c.name))
		}
		declared.add(c.variable)
	}
	body := e.files[f.file][f.from:f.to]
	for _, top := range b.statements {
		var marked string
		done := top.from
		top.walk(func(s *statement) {
			// No copy shows these.
			var wakes string
			if s.acts {
				wakes = wake(b)
			}
			for _, a := range s.accesses {
				if a.writes && a.memory {
					wakes += wake(e.users[cell{variable: a.variable}]...)
				}
			}
			switch {
			case wakes == "":
			case s.kind == simple:
				marked += body[done:s.from] + "{ " + wakes + body[s.from:s.to] + " }"
				done = s.to
			default:
				text.WriteString("    " + wakes + "\n")
			}
		})
		text.WriteString("    " + temporary.ReplaceAllStringFunc(marked+body[done:top.to], func(name string) string {
			if v := (&parser{members: e.members}).find(name); !e.lasting.has(v) {
				return v.member
			}
			return name
		}) + "\n")
	}
	return text.String() + e.watch(outputs, b) + "}\n"
}

// body is what takes the place of a function's statements.
func (e *emitter) body(f *function) string {
	if len(f.blocks) == 0 {
		return ""
	}
	var foreign []cell
	var names []string
	var text strings.Builder
	for _, b := range f.blocks {
		for _, c := range b.cells() {
			if e.isForeign(c) && !slices.Contains(foreign, c) {
				foreign = append(foreign, c)
			}
		}
		names = append(names, b.name())
		fmt.Fprintf(&text, "    void %s(%s*);\n", b.name(), root)
	}
	fmt.Fprintf(&text, "    static void (*const blocks[])(%s*) = {%s};\n", root, strings.Join(names, ", "))
	text.WriteString(e.watch(foreign, nil))
	for i := 0; i < len(f.blocks); i += wordBits {
		fmt.Fprintf(&text, "    activity::run(vlSelf, vlSelf->activity.awake[%d], blocks + %d);\n", f.blocks[i].number/wordBits, i)
	}
	// The copies begin as zeros, so the first call may have missed a change.
	var all []*block
	for _, f := range e.functions {
		all = append(all, f.blocks...)
	}
	fmt.Fprintf(&text, "    if (VL_UNLIKELY(!std::exchange(%s, true))) { %s}\n", e.addState("bool"), wake(all...))
	return text.String()
}
