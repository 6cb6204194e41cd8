package scenario

import (
	"bytes"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Marshal returns the scenario as a file that Parse reads back the same, with
// one line for each step and nothing that is at its default.
func (s *Scenario) Marshal() ([]byte, error) {
	root := s.encodeStruct(reflect.ValueOf(s).Elem(), reflect.ValueOf(New()).Elem())
	root.Style = 0
	return render(root)
}

// String returns the step as it would stand in a file.
func (s Step) String() string { return inline(reflect.ValueOf(s)) }

func inline(v reflect.Value) string {
	text, err := render(New().encodeStruct(v, reflect.Zero(v.Type())))
	if err != nil {
		return err.Error()
	}
	return strings.TrimSpace(string(text))
}

func render(n *yaml.Node) ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(n); err != nil {
		return nil, err
	}
	err := encoder.Close()
	return out.Bytes(), err
}

func scalar(format string, value any) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprintf(format, value)}
}

func (s *Scenario) encodeStruct(v, defaults reflect.Value) *yaml.Node {
	n := &yaml.Node{Kind: yaml.MappingNode, Style: yaml.FlowStyle}
	for _, f := range fieldsOf(v.Type()) {
		value, base := v.FieldByIndex(f.index), defaults.FieldByIndex(f.index)
		if !reflect.DeepEqual(value.Interface(), base.Interface()) {
			n.Content = append(n.Content, scalar("%s", f.key), s.encode(value, base, f))
		}
	}
	return n
}

func (s *Scenario) encode(v, defaults reflect.Value, f field) *yaml.Node {
	switch v.Kind() {
	case reflect.Struct:
		return s.encodeStruct(v, defaults)
	case reflect.Pointer:
		return s.encode(v.Elem(), reflect.Zero(v.Type().Elem()), f)
	case reflect.Map:
		n := &yaml.Node{Kind: yaml.MappingNode, Style: yaml.FlowStyle}
		params := v.Interface().(map[string]int)
		for _, name := range slices.Sorted(maps.Keys(params)) {
			n.Content = append(n.Content, scalar("%s", name), scalar("%d", params[name]))
		}
		return n
	case reflect.Slice:
		return s.encodeList(v, f)
	case reflect.String:
		// The tag has the encoder quote what would otherwise read as null.
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: v.String()}
	}
	if _, hex := f.tag.Lookup("hex"); hex {
		return scalar("%s", fmt.Sprintf("0x%0*x", min(8, 2*v.Type().Size()), v.Interface()))
	}
	n := scalar("%v", v.Interface())
	n.Value = strings.ReplaceAll(n.Value, "µ", "u")
	return n
}

func (s *Scenario) encodeList(v reflect.Value, f field) *yaml.Node {
	n := &yaml.Node{Kind: yaml.SequenceNode}
	blank := s.blank(v.Type().Elem())
	for i := range v.Len() {
		n.Content = append(n.Content, s.encode(v.Index(i), blank, f))
	}
	if blank.Kind() != reflect.Struct && v.Len() == 1 {
		return n.Content[0]
	}
	return n
}
