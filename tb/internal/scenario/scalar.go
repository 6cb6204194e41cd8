package scenario

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

const maxDuration = 24 * time.Hour

// word is how keys, names and enumerated values are compared.
func word(text string) string { return strings.ToLower(strings.TrimSpace(text)) }

// quote keeps a message short, whatever the file holds.
func quote(text string) string { return fmt.Sprintf("%.60q", text) }

// setScalar goes by the field's type and never by YAML's guess at the text's,
// so quotes make no difference and 010 is ten.
func setScalar(v reflect.Value, raw string, f field) error {
	text := word(raw)
	if values := f.list("in"); len(values) > 0 && v.Kind() == reflect.String && !slices.Contains(values, text) {
		return fmt.Errorf("unknown value %s; use one of %s", quote(raw), strings.Join(values, ", "))
	}
	switch {
	case v.Type() == reflect.TypeFor[time.Duration]():
		d, err := time.ParseDuration(strings.ReplaceAll(text, " ", ""))
		if err != nil || d <= 0 || d > maxDuration {
			return fmt.Errorf("%s is not a duration from 1ns to 24h, such as 500ns, 20us or 5ms", quote(raw))
		}
		v.SetInt(int64(d))
	case f.tag.Get("text") != "":
		v.SetString(raw)
	case v.Kind() == reflect.String:
		v.SetString(text)
	case v.Kind() == reflect.Bool:
		yes := slices.Contains([]string{"true", "yes", "on", "1"}, text)
		if !yes && !slices.Contains([]string{"false", "no", "off", "0"}, text) {
			return fmt.Errorf("%s is neither true nor false", quote(raw))
		}
		v.SetBool(yes)
	case v.CanFloat():
		x, err := strconv.ParseFloat(text, 64)
		low, high := bounds(f, 1)
		if err != nil || math.IsNaN(x) || x < low || x > high {
			return fmt.Errorf("%s is not a number from %v to %v", quote(raw), low, high)
		}
		v.SetFloat(x)
	default:
		return setInteger(v, text, f)
	}
	return nil
}

func setInteger(v reflect.Value, text string, f field) error {
	bits := v.Type().Bits()
	if v.CanInt() {
		bits = 31
	}
	n, err := parseWhole(text, bits)
	if values := f.list("in"); len(values) > 0 && !slices.Contains(values, strconv.FormatUint(n, 10)) {
		return fmt.Errorf("unknown value %s; use one of %s", quote(text), strings.Join(values, ", "))
	}
	if errors.Is(err, strconv.ErrSyntax) && !strings.HasPrefix(text, "-") {
		return fmt.Errorf("%s is not a whole number, such as 4096 or 0x1000", quote(text))
	}
	if low, high := bounds(f, math.Inf(1)); err != nil || float64(n) < low || float64(n) > high {
		limits := f.list("range")
		if len(limits) == 0 {
			limits = []string{"0", strconv.FormatUint(math.MaxUint64>>(64-bits), 10)}
		}
		return fmt.Errorf("%s is not from %s to %s", quote(text), limits[0], limits[1])
	}
	if v.CanInt() {
		v.SetInt(int64(n))
	} else {
		v.SetUint(n)
	}
	return nil
}

func parseWhole(text string, bits int) (uint64, error) {
	text = strings.TrimPrefix(text, "+")
	if len(text) > 1 && text[0] == '0' && strings.ContainsRune("xob", rune(text[1])) {
		return strconv.ParseUint(text, 0, bits)
	}
	// Tools that pass numbers through floating point write 64 as 64.0.
	if whole, fraction, ok := strings.Cut(text, "."); ok && fraction == "0" {
		text = whole
	}
	return strconv.ParseUint(strings.ReplaceAll(text, "_", ""), 10, bits)
}

// bounds returns the field's range, or 0 and otherwise if it has none.
func bounds(f field, otherwise float64) (low, high float64) {
	limits := f.list("range")
	if limits == nil {
		return 0, otherwise
	}
	low, _ = strconv.ParseFloat(limits[0], 64) // The tags hold numbers.
	high, _ = strconv.ParseFloat(limits[1], 64)
	return low, high
}
