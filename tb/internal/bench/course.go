package bench

import (
	"image/color"
	"path/filepath"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// Course is an incast over time. It is there to be drawn, and is neither printed nor compared.
type Course struct {
	Title  string  `json:"title"`
	Points []Point `json:"points"`
}

// Point is the means of the time up to Microseconds.
type Point struct {
	Microseconds float64 `json:"us"`
	Gbps         float64 `json:"gbps"`
	SlowestGbps  float64 `json:"slowest_gbps"`
	FastestGbps  float64 `json:"fastest_gbps"`
	QueueKiB     float64 `json:"queue_kib"`
}

type curve struct {
	name  string
	value func(Point) float64
}

var panels = []struct {
	label  string
	top    float64
	curves []curve
}{
	{"All senders, Gb/s", 105, []curve{{"", func(p Point) float64 { return p.Gbps }}}},
	{"One sender, Gb/s", 25, []curve{
		{"fastest", func(p Point) float64 { return p.FastestGbps }}, {"slowest", func(p Point) float64 { return p.SlowestGbps }},
	}},
	{"Switch queue, KiB", incastQueue / 1024 * 1.05, []curve{{"", func(p Point) float64 { return p.QueueKiB }}}},
}

// writeCourses draws incast.svg, with a column for each course.
func writeCourses(dir string, courses []Course) error {
	plots := make([][]*plot.Plot, len(panels))
	for row, panel := range panels {
		for _, course := range courses {
			p := plot.New()
			p.Add(paleGrid())
			for i, c := range panel.curves {
				var series plotter.XYs
				for _, point := range course.Points {
					series = append(series, plotter.XY{X: point.Microseconds / 1000, Y: c.value(point)})
				}
				line, err := plotter.NewLine(series)
				if err != nil {
					return err
				}
				line.Color = palette[i]
				if p.Add(line); c.name != "" {
					p.Legend.Add(c.name, line)
				}
			}
			p.X.Min, p.Y.Min, p.Y.Max, p.Y.Label.Text, p.Legend.Top = 0, 0, panel.top, panel.label, true
			plots[row] = append(plots[row], p)
		}
	}
	for i, course := range courses {
		plots[0][i].Title.Text, plots[len(panels)-1][i].X.Label.Text = course.Title, "ms"
	}
	return writeSVG(filepath.Join(dir, "incast.svg"), 9*vg.Inch, 6*vg.Inch, func(whole draw.Canvas) {
		for row, canvases := range plot.Align(plots, draw.Tiles{Rows: len(panels), Cols: len(courses), PadX: 12, PadY: 8}, whole) {
			for column, canvas := range canvases {
				plots[row][column].Draw(canvas)
			}
		}
	})
}

func paleGrid() *plotter.Grid {
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{0xe8}, color.Gray{0xe8}
	return grid
}
