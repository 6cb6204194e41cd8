package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
)

// A sense says which way a number gets better.
type sense int

const (
	lowerIsBetter sense = iota - 1
	// unjudged is for the difference of two measures, which shrinks when the worse one improves.
	unjudged
	higherIsBetter
)

// Comparison is how a section differs from the same one in a saved run.
type Comparison struct {
	Unchanged int      `json:"unchanged"`
	Changes   []Change `json:"changes"`
}

// Change is a figure, or a cell of a table, that is not what it was.
type Change struct {
	Name  string  `json:"name"`
	Saved float64 `json:"saved"`
	// Value is nil if this run lacks the measure, which counts as a loss.
	Value *float64 `json:"value"`
	// Lost says that it is worse by more than the tolerance.
	Lost bool `json:"lost"`
}

// ReadSaved reads the output of hcasim bench --json. It keeps the sections
// in simulated time, which differ only if the adapter does.
func ReadSaved(file string) ([]Result, error) {
	const most = 16 << 20
	in, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer func() { _ = in.Close() }()
	text, err := io.ReadAll(io.LimitReader(in, most))
	if err != nil {
		return nil, err
	}
	var saved []Result
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &saved); err != nil {
		return nil, fmt.Errorf("%s is not the output of hcasim bench --json: %w", file, err)
	}
	if saved = slices.DeleteFunc(saved, func(r Result) bool { return !exact(r.Section) || len(r.measures()) == 0 }); len(saved) == 0 {
		return nil, fmt.Errorf("%s holds no benchmark in simulated time", file)
	}
	return saved, nil
}

func exact(name string) bool {
	return slices.ContainsFunc(Sections(), func(s Section) bool { return s.Name == name && s.exact })
}

// comparedSections returns those to run: the saved ones, unless some are named.
func comparedSections(named []string, saved []Result) ([]string, error) {
	var have []string
	for _, r := range saved {
		have = append(have, r.Section)
	}
	for _, name := range named {
		if !slices.Contains(have, name) {
			return nil, fmt.Errorf("%q cannot be compared; of the benchmarks in simulated time, the saved run has %s", name, strings.Join(have, ", "))
		}
	}
	if len(named) == 0 {
		return have, nil
	}
	return named, nil
}

type measure struct {
	name  string
	value float64
	sense sense
}

func (r Result) measures() (all []measure) {
	for _, f := range r.Figures {
		m := measure{f.Name, f.Value, lowerIsBetter}
		if f.Unit != "" {
			m.name += ", " + f.Unit
		}
		if f.difference {
			m.sense = unjudged
		} else if f.AtLeast != nil {
			m.sense = higherIsBetter
		}
		all = append(all, m)
	}
	for _, t := range r.Tables {
		for _, row := range t.Rows {
			for i := 1; i < min(len(row), len(t.Columns)); i++ {
				if row[0] == nil || row[i] == nil {
					continue
				}
				m := measure{name: fmt.Sprintf("%s: %s, %g bytes", t.Title, t.Columns[i], *row[0]), value: *row[i]}
				if t.senses != nil {
					m.sense = t.senses[i-1]
				}
				all = append(all, m)
			}
		}
	}
	return all
}

// against compares with a saved result. It takes the tolerance in percent of the saved value.
func (r *Result) against(saved Result, tolerance float64) {
	now := r.measures()
	r.Comparison = &Comparison{Changes: []Change{}}
	for _, was := range saved.measures() {
		change := Change{Name: was.name, Saved: was.value, Lost: true}
		if i := slices.IndexFunc(now, func(m measure) bool { return m.name == was.name }); i >= 0 {
			// Processors round a few operations differently.
			const rounding = 1e-9
			gain := now[i].value - was.value
			if math.Abs(gain) <= rounding*math.Abs(was.value) {
				r.Comparison.Unchanged++
				continue
			}
			change.Value, change.Lost = &now[i].value, -gain*float64(now[i].sense) > tolerance/100*math.Abs(was.value)
		}
		r.Comparison.Changes = append(r.Comparison.Changes, change)
	}
}

// Lost reports whether a measure has become worse than the tolerance allows.
func (c *Comparison) Lost() bool {
	return c != nil && slices.ContainsFunc(c.Changes, func(change Change) bool { return change.Lost })
}

func (c *Comparison) print(text *strings.Builder) {
	fmt.Fprintf(text, "  Against the saved run: %d changed, %d unchanged\n", len(c.Changes), c.Unchanged)
	columns := tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)
	if len(c.Changes) > 0 {
		fmt.Fprintln(columns, "  Saved\tNow\tChange\t\tMeasure")
	}
	for _, change := range c.Changes {
		now, share := "-", ""
		if change.Value != nil {
			now = fmt.Sprintf("%.6g", *change.Value)
		}
		if change.Value != nil && change.Saved != 0 {
			share = fmt.Sprintf("%+.2f%%", 100*(*change.Value-change.Saved)/math.Abs(change.Saved))
		}
		fmt.Fprintf(columns, "  %.6g\t%s\t%s\t%s\t%s\n", change.Saved, now, share, map[bool]string{true: "LOST"}[change.Lost], change.Name)
	}
	_ = columns.Flush() // A builder cannot fail.
	fmt.Fprintln(text)
}
