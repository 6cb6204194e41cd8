package scenario

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/hcasim/hcasim/internal/layout"
)

// field is a struct field that has a key in the file.
type field struct {
	key   string
	index []int
	tag   reflect.StructTag
	// lists has the tags that are lists of words, with each enum spelled out.
	lists map[string][]string
}

func newField(key string, f reflect.StructField) field {
	lists := map[string][]string{}
	for _, name := range []string{"in", "range", "with", "needs"} {
		for word := range strings.FieldsSeq(f.Tag.Get(name)) {
			values, isEnum := enums[word]
			if !isEnum {
				values = []string{word}
			}
			lists[name] = append(lists[name], values...)
		}
	}
	return field{key, f.Index, f.Tag, lists}
}

func (f field) list(name string) []string { return f.lists[name] }

var enums = map[string][]string{
	"@work": namesOf(layout.WorkValues[:]), "@state": namesOf(layout.StateValues[:]),
	"@status": namesOf(layout.StatusValues[:]), "@event": namesOf(layout.EventValues[:]),
	"@counted": namesOf(layout.CountedValues[:]),
}

func namesOf[T fmt.Stringer](values []T) (names []string) {
	for _, value := range values {
		names = append(names, value.String())
	}
	return names
}

var fieldCache sync.Map // of reflect.Type to []field

func fieldsOf(t reflect.Type) []field {
	if cached, ok := fieldCache.Load(t); ok {
		return cached.([]field)
	}
	var fields []field
	for _, f := range reflect.VisibleFields(t) {
		if key := f.Tag.Get("key"); key != "" {
			fields = append(fields, newField(key, f))
		}
	}
	fieldCache.Store(t, fields)
	return fields
}

func keysOf(fields []field) []string {
	keys := make([]string, len(fields))
	for i, f := range fields {
		keys[i] = f.key
	}
	return keys
}

// stepFields returns the fields that name a kind of step, or else the others.
func stepFields(kinds bool) []field {
	return slices.DeleteFunc(slices.Clone(fieldsOf(reflect.TypeFor[Step]())), func(f field) bool {
		return (f.tag.Get("with") == "") != kinds
	})
}

var kindFields, detailFields = stepFields(true), stepFields(false)

func (s *Step) has(f field) bool { return !reflect.ValueOf(s).Elem().FieldByIndex(f.index).IsZero() }

func (s *Step) kinds() []string {
	var kinds []string
	for _, f := range kindFields {
		if s.has(f) {
			kinds = append(kinds, f.key)
		}
	}
	return kinds
}

// blank returns what a list's new element holds before any of its keys is read.
func (s *Scenario) blank(t reflect.Type) reflect.Value {
	v := reflect.New(t).Elem()
	if qp, ok := v.Addr().Interface().(*QP); ok {
		qp.Attrs = s.QP
	}
	return v
}
