package cosim

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Params holds values for parameters of hca_top, such as DATA_WIDTH. A pointer
// to it is a repeatable command-line flag.
type Params map[string]int

// Set adds one NAME=VALUE.
func (p *Params) Set(text string) error {
	name, digits, _ := strings.Cut(text, "=")
	name = strings.TrimSpace(name)
	value, err := strconv.ParseInt(strings.TrimSpace(digits), 0, 32)
	if name == "" || err != nil {
		return fmt.Errorf("parameter %q is not NAME=VALUE with a whole number, such as DATA_WIDTH=256", text)
	}
	if *p == nil {
		*p = Params{}
	}
	(*p)[name] = int(value)
	return nil
}

// String lists the parameters in order of name.
func (p Params) String() string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(p)) {
		pairs = append(pairs, fmt.Sprintf("%s=%d", name, p[name]))
	}
	return strings.Join(pairs, " ")
}

// Type names the flag's argument in help text.
func (Params) Type() string { return "NAME=VALUE" }

// validate checks the parameters that hca_top is known to have. Edited RTL may
// have more; the build refuses those that it lacks.
func (p Params) validate() error {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(p)) {
		switch name {
		case "DATA_WIDTH":
			errs = append(errs, powerOfTwo(name, p[name], 64, 512))
		case "NUM_QPS", "NUM_CQS", "NUM_MRS":
			errs = append(errs, powerOfTwo(name, p[name], 4, 32768))
		case "IMMEDIATE", "GID_TABLE", "CONGESTION":
			errs = append(errs, within("parameter "+name, p[name], 0, 1))
		}
	}
	return errors.Join(errs...)
}

func powerOfTwo(name string, value, low, high int) error {
	if value < low || value > high || value&(value-1) != 0 {
		return fmt.Errorf("parameter %s is %d; it must be a power of two from %d to %d", name, value, low, high)
	}
	return nil
}
