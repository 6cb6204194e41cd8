package bench

import (
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"text/tabwriter"
)

// Result is what one section measured.
type Result struct {
	Section string   `json:"section"`
	Title   string   `json:"title"`
	Tables  []Table  `json:"tables,omitempty"`
	Figures []Figure `json:"figures,omitempty"`
	Courses []Course `json:"courses,omitempty"`
	// Comparison is set if there was a saved run.
	Comparison *Comparison `json:"comparison,omitempty"`
}

// Figure is one number, with its target if it has one.
type Figure struct {
	Name    string   `json:"name"`
	Value   float64  `json:"value"`
	Unit    string   `json:"unit,omitempty"`
	AtLeast *float64 `json:"at_least,omitempty"`
	AtMost  *float64 `json:"at_most,omitempty"`
	// Limit is what no design could beat.
	Limit  *float64 `json:"limit,omitempty"`
	Missed bool     `json:"missed"`

	// difference marks one that sets two measures against each other.
	difference bool
}

// Table has a row for each message size, which is its first column.
type Table struct {
	Title   string   `json:"title"`
	Columns []string `json:"columns"`
	// A cell is nil where there is nothing to measure.
	Rows [][]*float64 `json:"rows"`

	// senses has one for each column after the first.
	senses []sense
}

var notApplicable = math.NaN()

func (t *Table) add(cells ...float64) {
	row := make([]*float64, len(cells))
	for i := range cells {
		if !math.IsNaN(cells[i]) {
			row[i] = &cells[i]
		}
	}
	t.Rows = append(t.Rows, row)
}

func (r *Result) add(f Figure) {
	f.Missed = f.AtLeast != nil && f.Value < *f.AtLeast || f.AtMost != nil && f.Value > *f.AtMost
	r.Figures = append(r.Figures, f)
}

// Print writes the result as aligned text.
func (r Result) Print(w io.Writer) error {
	var text strings.Builder
	fmt.Fprintf(&text, "%s\n\n", r.Title)
	for _, table := range r.Tables {
		fmt.Fprintf(&text, "  %s\n", table.Title)
		columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.AlignRight)
		fmt.Fprintln(columns, strings.Join(table.Columns, "\t")+"\t")
		for _, row := range table.Rows {
			for _, cell := range row {
				fmt.Fprint(columns, number(cell, "-"), "\t")
			}
			fmt.Fprintln(columns)
		}
		_ = columns.Flush() // A builder cannot fail.
		fmt.Fprintln(&text)
	}
	if len(r.Figures) > 0 {
		columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
		fmt.Fprintln(columns, "  Measure\tResult\tTarget\tLimit\t")
		for _, f := range r.Figures {
			fmt.Fprintf(columns, "  %s\t%s %s\t%s\t%s\t%s\n", f.Name, number(&f.Value, ""), f.Unit, f.target(), number(f.Limit, ""),
				map[bool]string{true: "MISSED"}[f.Missed])
		}
		_ = columns.Flush()
		fmt.Fprintln(&text)
	}
	if r.Comparison != nil {
		r.Comparison.print(&text)
	}
	for line := range strings.Lines(text.String()) {
		if _, err := fmt.Fprintln(w, strings.TrimRight(line, " \n")); err != nil {
			return err
		}
	}
	return nil
}

func (f Figure) target() string {
	switch {
	case f.AtLeast != nil:
		return ">= " + number(f.AtLeast, "")
	case f.AtMost != nil:
		return "<= " + number(f.AtMost, "")
	}
	return ""
}

// number keeps three digits, or all before the point.
func number(value *float64, absent string) string {
	switch {
	case value == nil:
		return absent
	case math.Abs(*value) >= 100:
		return strconv.FormatFloat(*value, 'f', 0, 64)
	}
	return strconv.FormatFloat(*value, 'g', 3, 64)
}
