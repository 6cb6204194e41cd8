package scenario

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// What a file may hold. Validate has the limits on what it may ask for.
const (
	maxFileBytes = 4 << 20
	maxNesting   = 16
	maxValues    = 2_000_000 // with every alias expanded
)

// InputError is a fault in a scenario, as opposed to one that a run has found.
type InputError struct {
	File string
	Line int // 0 if no one line is at fault
	Text string
}

func (e *InputError) Error() string { return place(e.File, e.Line) + e.Text }

func place(file string, line int) string {
	switch {
	case file == "":
		return ""
	case line == 0:
		return file + ": "
	default:
		return fmt.Sprintf("%s:%d: ", file, line)
	}
}

func (s *Scenario) errorf(line int, format string, args ...any) error {
	return &InputError{s.File, line, fmt.Sprintf(format, args...)}
}

// Load reads and validates a scenario file.
func Load(path string) (*Scenario, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	return Parse(path, text)
}

// Parse reads and validates a scenario. Messages call it by the name file.
func Parse(file string, text []byte) (*Scenario, error) {
	s := New()
	s.File = file
	if err := s.decodeText(text, reflect.ValueOf(s).Elem(), "a scenario"); err != nil {
		return nil, err
	}
	if len(s.Steps) == 0 {
		return nil, s.errorf(0, "there are no steps")
	}
	if err := s.Validate(); err != nil {
		return nil, err
	}
	return s, nil
}

// decodeText stores a YAML document in v. Messages call it what.
func (s *Scenario) decodeText(text []byte, v reflect.Value, what string) error {
	root, err := s.document(text)
	if err != nil {
		return err
	}
	budget := maxValues
	if err := s.measure(root, 0, &budget); err != nil {
		return err
	}
	return s.decode(root, v, field{key: what})
}

var yamlMessage = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)

// slips are what an editor or a copy from a page leaves in a file, and the parser's messages do not name.
var slips = []struct {
	pattern *regexp.Regexp
	advice  string
}{
	{regexp.MustCompile(`(?m)^ *\t+ *[^\s#]`), "is indented with a tab; use spaces"},
	{regexp.MustCompile(`(?m)(^ *|^[^#\n]*[:-])\x{a0}`), "has a no-break space; use a plain one"},
	{regexp.MustCompile("(?m)^ *```"), "is a Markdown fence; remove it"},
}

func (s *Scenario) syntaxError(text []byte, err error) error {
	parts := yamlMessage.FindStringSubmatch(err.Error())
	if parts == nil {
		return s.errorf(0, "%v", err)
	}
	line, _ := strconv.Atoi(parts[1])
	for _, slip := range slips {
		if at := slip.pattern.FindIndex(text); at != nil {
			return s.errorf(line, "not valid YAML: %s (line %d %s)", parts[2], 1+bytes.Count(text[:at[0]], []byte("\n")), slip.advice)
		}
	}
	return s.errorf(line, "not valid YAML: %s", parts[2])
}

// document returns the root of the file's only YAML document.
func (s *Scenario) document(text []byte) (*yaml.Node, error) {
	if len(text) > maxFileBytes {
		return nil, s.errorf(0, "the file is larger than %d MiB", maxFileBytes>>20)
	}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, s.errorf(0, "the file is empty")
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, s.syntaxError(text, err)
		case isNull(document.Content[0]): // a stray "---"
		case root != nil:
			return nil, s.errorf(document.Line, "a second YAML document; a file holds one scenario")
		default:
			root = document.Content[0]
		}
	}
}

// measure refuses what is too deep or too large once its aliases are expanded,
// so that nothing after it has to fear a cycle.
func (s *Scenario) measure(n *yaml.Node, depth int, budget *int) error {
	if *budget--; *budget < 0 {
		return s.errorf(n.Line, "more than %d values, with aliases expanded", maxValues)
	}
	if depth > maxNesting {
		return s.errorf(n.Line, "nested more than %d levels deep", maxNesting)
	}
	for _, child := range resolve(n).Content {
		if err := s.measure(child, depth+1, budget); err != nil {
			return err
		}
	}
	return nil
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.ShortTag() == "!!null" }

// decode stores n in v, on top of the defaults that v holds.
func (s *Scenario) decode(n *yaml.Node, v reflect.Value, f field) error {
	line := n.Line
	n = resolve(n)
	switch kind := v.Kind(); {
	case isNull(n) && (kind == reflect.Struct || kind == reflect.Map || kind == reflect.Slice && v.Type().Elem().Kind() == reflect.Struct):
		return nil // a section whose lines are all commented out
	case isNull(n) && f.tag.Get("text") != "":
		return nil // no title
	case isNull(n):
		return s.errorf(line, "%s has no value", f.key)
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return s.decode(n, v.Elem(), f)
	case kind == reflect.Slice:
		return s.decodeList(n, v, f)
	case kind == reflect.Struct || kind == reflect.Map:
		if node, ok := v.Addr().Interface().(*Node); ok && n.Kind == yaml.ScalarNode {
			node.Name = word(n.Value)
			return nil
		}
		if frame, ok := v.Addr().Interface().(*Frame); ok && n.Kind == yaml.ScalarNode {
			return s.decode(n, reflect.ValueOf(&frame.Op).Elem(), frameFields[0])
		}
		return s.decodeMapping(n, v, f)
	case n.Kind != yaml.ScalarNode:
		return s.errorf(line, "%s takes a single value", f.key)
	}
	if err := setScalar(v, n.Value, f); err != nil {
		return s.errorf(line, "%s: %v", f.key, err)
	}
	return nil
}

func (s *Scenario) decodeList(n *yaml.Node, v reflect.Value, f field) error {
	items := n.Content
	if n.Kind != yaml.SequenceNode {
		if v.Type().Elem().Kind() == reflect.Struct {
			return s.errorf(n.Line, "%s takes a list, with a dash before each entry", f.key)
		}
		items = []*yaml.Node{n}
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, item := range items {
		element := v.Index(i)
		element.Set(s.blank(element.Type()))
		if element.Kind() == reflect.Struct {
			element.FieldByName("Line").SetInt(int64(item.Line))
			f = field{key: "each entry of this list"}
		}
		if err := s.decode(item, element, f); err != nil {
			return err
		}
	}
	return nil
}

func (s *Scenario) decodeMapping(n *yaml.Node, v reflect.Value, f field) error {
	entries, err := s.entries(n, f)
	if err != nil {
		return err
	}
	if v.Kind() == reflect.Map {
		return s.decodeParams(entries, v)
	}

	// The order is the struct's: the version is judged before keys that a later
	// one may have added, and the QPs' defaults are known before the QPs.
	fields := fieldsOf(v.Type())
	for _, f := range fields {
		i := slices.IndexFunc(entries, func(e entry) bool { return e.key == f.key })
		if i < 0 {
			continue
		}
		if err := s.decode(entries[i].value, v.FieldByIndex(f.index), f); err != nil {
			return err
		}
		if s.Version > FormatVersion {
			return s.errorf(entries[i].line, "this is format version %d; this hcasim reads up to version %d", s.Version, FormatVersion)
		}
		entries = slices.Delete(entries, i, i+1)
	}
	if len(entries) > 0 {
		return s.unknownKey(entries[0], fields)
	}
	return nil
}

func (s *Scenario) unknownKey(e entry, fields []field) error {
	if _, err := strconv.Atoi(e.key); err == nil && isNull(e.value) { // as in {queue: 262,144} or {gbps: 2,5}
		return s.errorf(e.line, "unknown key %s; a comma ends a value, so write a number without one, and a list in [brackets]", quote(e.key))
	}
	return s.errorf(e.line, "unknown key %s; the keys here are %s", quote(e.key), strings.Join(keysOf(fields), ", "))
}

func (s *Scenario) decodeParams(entries []entry, v reflect.Value) error {
	params := map[string]int{}
	for _, e := range entries {
		name, value := strings.ToUpper(e.key), 0
		if err := s.decode(e.value, reflect.ValueOf(&value).Elem(), field{key: name}); err != nil {
			return err
		}
		params[name] = value
	}
	v.Set(reflect.ValueOf(params))
	return nil
}

type entry struct {
	key   string
	line  int
	value *yaml.Node
}

// entries returns a mapping's own entries, and those that "<<" merges in.
func (s *Scenario) entries(n *yaml.Node, f field) ([]entry, error) {
	if n.Kind != yaml.MappingNode {
		return nil, s.errorf(n.Line, "%s must be made of keys and values, as in {key: value}", f.key)
	}
	var entries []entry
	var merges []*yaml.Node
	seen := map[string]bool{}
	for pair := range slices.Chunk(n.Content, 2) {
		key, value := word(resolve(pair[0]).Value), resolve(pair[1])
		switch {
		case key == "<<" && value.Kind == yaml.SequenceNode:
			merges = append(merges, value.Content...)
		case key == "<<":
			merges = append(merges, value)
		case seen[key]:
			return nil, s.errorf(pair[0].Line, "%s is given twice", key)
		default:
			seen[key] = true
			entries = append(entries, entry{key, pair[0].Line, pair[1]})
		}
	}
	for _, merge := range merges {
		merged, err := s.entries(resolve(merge), field{key: "what << merges"})
		if err != nil {
			return nil, err
		}
		for _, e := range merged {
			if !seen[e.key] {
				seen[e.key] = true
				entries = append(entries, e)
			}
		}
	}
	return entries, nil
}
