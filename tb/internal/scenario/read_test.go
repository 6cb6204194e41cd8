package scenario

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const clean = `qp: {type: uc, mtu: 256}
link: {drop: 0.25}
steps:
  - {node: a, post: write_imm, id: 10, size: [1, 62], imm: 0xdeadbeef, inline: true, signaled: false}
  - {wait: 5ms}
`

func parse(t *testing.T, text string) *Scenario {
	t.Helper()
	s, err := Parse("test.yaml", []byte(text))
	require.NoError(t, err)
	return s
}

func TestParseFillsInDefaults(t *testing.T) {
	want := New()
	want.File, want.QP.Type, want.QP.MTU, want.Link.Drop = "test.yaml", UC, 256, 0.25
	want.Steps = []Step{
		{Line: 4, Node: "a", Post: WriteImm, ID: new(uint64(10)), Size: []int{1, 62}, Imm: new(uint32(0xdeadbeef)), Inline: true, Signaled: new(false)},
		{Line: 5, Wait: 5 * time.Millisecond},
	}
	assert.Equal(t, want, parse(t, clean))
}

func TestOtherSpellingsReadTheSame(t *testing.T) {
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(clean)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, text := range map[string]string{
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"byte-order mark": "\ufeff" + clean,
		"UTF-16":          string(wide),
		"upper case":      strings.ToUpper(clean),
		"quotes":          strings.NewReplacer("256", `"256"`, "0.25", `'0.25'`, "0xdeadbeef", `" 0xdeadbeef "`, "true", `"true"`, "62", `"62"`).Replace(clean),
		"numbers":         strings.NewReplacer("10", "010", "256", "0x100", "62", "62.0", "5ms", "5000 us", "false", "no").Replace(clean),
		"merge":           strings.Replace(clean, "type: uc", "<<: {type: uc, mtu: 512}", 1),
		"empty parts":     clean + "name:\nhost:\nqps:\n---\n",
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, parse(t, clean), parse(t, text)) })
	}
}

func TestQPsInheritWhereverTheDefaultsStand(t *testing.T) {
	s := parse(t, "qps: [{name: x, node: a, peer: y, depth: 2}, {name: y, node: a}]\nqp: {mtu: 512}\nsteps: [{wait: 1us}]")
	qps := s.AllQPs()
	assert.Equal(t, []int{512, 2, 512, 64}, []int{qps[0].MTU, qps[0].Depth, qps[1].MTU, qps[1].Depth})
	assert.Equal(t, "x", qps[1].Peer)
}

func TestBadInputNamesLineAndCause(t *testing.T) {
	const wait = "\nsteps: [{wait: 1us}]"
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 9; i++ {
		bomb += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 10))
	}
	step := func(text string) string { return "steps:\n  - {wait: 1us}\n  - " + text }
	for text, want := range map[string]string{
		"":                          "test.yaml: the file is empty",
		"name: x":                   "test.yaml: there are no steps",
		"just words":                "test.yaml:1: a scenario must be made of keys and values",
		"name: x\nsteps: [{a: b]\n": "not valid YAML",
		"name: x\n---\nname: y":     "test.yaml:2: a second YAML document",
		"new_key: 1\nversion: 2":    "test.yaml:2: this is format version 2",
		"name: x\nqp: {mut: 256}":   `test.yaml:2: unknown key "mut"; the keys here are type, mtu,`,
		"qp: {mtu: 1500}":           `test.yaml:1: mtu: unknown value "1500"; use one of 256,`,
		"qp: {retry_cnt: 20}":       `retry_cnt: "20" is not from 0 to 7`,
		"qp: {depth: 1,\nDEPTH: 2}": "test.yaml:2: depth is given twice",
		"link: {drop: 2%}":          `drop: "2%" is not a number from 0 to 1`,
		"link: {drop: nan}":         `is not a number from 0 to 1`,
		"ip: IPv6":                  `ip: unknown value "ipv6"; use one of 4, 6`,
		"link: {queue: 262,144}":    `unknown key "144"; a comma ends a value, so write a number without one`,
		"link: {gbps: 2,5}":         "a comma ends a value",
		"qps: [{name: x, vlan: 0}]": `vlan: "0" is not from 1 to 4094`,
		"steps: {wait: 1us}":        "steps takes a list",

		step("{node: a, post: sned}"):                              `test.yaml:3: post: unknown value "sned"; use one of write, write_imm, send`,
		step("{node: c, post: send}"):                              `test.yaml:3: there is no node named "c"`,
		step("{post: send}"):                                       "say which node",
		step("{node: a}"):                                          "test.yaml:3: a step needs exactly one of the keys post, expect,",
		step("{node: a, post: send, expect: send}"):                "this one has 2",
		step("{node: a, expect: send, inline: true}"):              "inline does not go with expect",
		step("{node: a, post: send, imm: 0}"):                      "imm goes only with",
		step("{node: a, post: send, size: -1}"):                    `size: "-1" is not from 0 to 1073741824`,
		step("{node: a, post: send, size: 1.024}"):                 "is not a whole number",
		step("{node: a, post: send, size: 1,024}"):                 `unknown key "024"`,
		step("{node: a, post: send, size: }"):                      "size has no value",
		step("{node: a, post: send, id: [1]}"):                     "id takes a single value",
		step("{node: a, post: send_imm, imm: 0x100000000}"):        "is not from 0 to 4294967295",
		step("{node: a, post: send, count: 0}"):                    `count: "0" is not from 1 to`,
		step("{wait: 5}"):                                          `wait: "5" is not a duration`,
		step("{node: a, dma: delay, on: cqe_write}"):               "the key delay go together",
		step("{node: a, dma: error, on: cqe_write, byte: 0}"):      "byte goes only with an error on a read",
		step("{node: a, state: rts, overtakes: true}"):             "the step before must be a post on node a",
		step("{node: a, counter: remote_writes, value: 1}"):        "needs count_writes",
		step("{node: a, counter: tx_frames, value: 1}"):            `test.yaml:3: unknown counter "tx_frames"; use one of`,
		step("{node: a, deregister: local, id: 1}"):                "test.yaml:3: no earlier request with id 1",
		step("{node: a, post: write, size: 1000000000, count: 3}"): "more than 4 GiB",

		step("&p {node: a, post: send, count: 600000}\n  - *p"):                 "test.yaml:4: more than 1000000 requests",
		step("{node: a, post: send, size: [" + strings.Repeat("1,", 33) + "]}"): "more than 32 SGEs",
		"nodes: [a, A]" + wait:                                                    `already a node named "a"`,
		"qps: [{name: x, node: a}]" + wait:                                        "QP x needs a peer",
		"qps: [{name: x, node: a, peer: x, srq: s}]" + wait:                       `node a has no SRQ named "s"`,
		"qps: [{name: x, node: a, peer: y}, {name: y, node: b, type: ud}]" + wait: "x is rc, but its peer y is ud",

		"name: " + strings.Repeat("[", 100) + strings.Repeat("]", 100): "nested more than 16 levels",
		"steps: &s [*s]":                    "nested more than 16 levels",
		bomb:                                "more than 2000000 values",
		strings.Repeat("#", maxFileBytes+1): "larger than 4 MiB",
	} {
		_, err := Parse("test.yaml", []byte(text))
		assert.ErrorAs(t, err, new(*InputError), "%.80s", text)
		assert.ErrorContains(t, err, want, "%.80s", text)
	}
}

func examples(t testing.TB) []string {
	t.Helper()
	files, err := filepath.Glob("../../../scenarios/*.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	return files
}

func TestMarshalWritesOnlyWhatDiffers(t *testing.T) {
	text, err := parse(t, clean).Marshal()
	require.NoError(t, err)
	_, steps, _ := strings.Cut(clean, "steps:")
	assert.Equal(t, "link: {drop: 0.25}\nqp: {type: uc, mtu: 256}\nsteps:"+steps, string(text))
}

// Whatever is read must be written so that it reads the same again.
func FuzzParse(f *testing.F) {
	for _, file := range examples(f) {
		text, err := os.ReadFile(file)
		require.NoError(f, err)
		f.Add(text)
	}
	f.Add([]byte("name: 'null'\nnodes: ['a: b', {name: '#', params: {immediate: 0}}]\nsteps: [{wait: 1.5us}]"))
	f.Fuzz(func(t *testing.T, text []byte) {
		s, err := Parse("", text)
		if err != nil {
			require.ErrorAs(t, err, new(*InputError))
			return
		}
		written, err := s.Marshal()
		require.NoError(t, err)
		again, err := Parse("", written)
		require.NoError(t, err)
		assert.Equal(t, withoutLines(s), withoutLines(again))
	})
}

// withoutLines clears the field Line in each list of a scenario.
func withoutLines(s *Scenario) *Scenario {
	for _, list := range reflect.ValueOf(s).Elem().Fields() {
		if list.Kind() != reflect.Slice {
			continue
		}
		for _, item := range list.Seq2() {
			item.FieldByName("Line").SetZero()
		}
	}
	return s
}

func TestSlipsOfAnEditorAreNamed(t *testing.T) {
	for text, advice := range map[string]string{
		"steps:\n\t- {wait: 1us}":                   "line 2 is indented with a tab",
		"name: x\nseed:\u00a02\nsteps: [wait: 1us]": "line 2 has a no-break space",
		"```yaml\nsteps: [wait: 1us]\n```":          "line 1 is a Markdown fence",
	} {
		_, err := Parse("test.yaml", []byte(text))
		assert.ErrorContains(t, err, advice)
	}
}
