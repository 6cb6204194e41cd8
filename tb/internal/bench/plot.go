package bench

import (
	"errors"
	"fmt"
	"image/color"
	"os"
	"path/filepath"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// palette stays distinct to colour-blind readers.
var palette = []color.Color{
	color.RGBA{0x00, 0x72, 0xb2, 0xff}, color.RGBA{0xd5, 0x5e, 0x00, 0xff}, color.RGBA{0x00, 0x9e, 0x73, 0xff},
}

// WritePlots draws the result of the section "sizes" as latency.svg and bandwidth.svg in dir, or that of "incast" as incast.svg.
func WritePlots(dir string, result Result) error {
	if result.Courses != nil {
		return writeCourses(dir, result.Courses)
	}
	for i, c := range []struct{ file, unit string }{{"latency.svg", "ns"}, {"bandwidth.svg", "Gb/s"}} {
		p, err := chart(result.Tables[i], c.unit)
		if err != nil {
			return err
		}
		if err := writeSVG(filepath.Join(dir, c.file), 6.5*vg.Inch, 3.5*vg.Inch, p.Draw); err != nil {
			return err
		}
	}
	return nil
}

func writeSVG(path string, width, height vg.Length, paint func(draw.Canvas)) error {
	canvas := vgsvg.New(width, height)
	canvas.SetColor(color.White)
	whole := draw.New(canvas)
	canvas.Fill(whole.Path())
	paint(draw.Crop(whole, 8, -8, 8, -8))
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = canvas.WriteTo(file)
	return errors.Join(err, file.Close())
}

func chart(table Table, unit string) (*plot.Plot, error) {
	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = table.Title, "Message size", unit
	p.X.Scale, p.Legend.Top, p.Legend.Left, p.Legend.XOffs = plot.LogScale{}, true, true, 8
	var ticks plot.ConstantTicks
	for _, row := range table.Rows {
		label := fmt.Sprintf("%.0f B", *row[0])
		if *row[0] >= 1024 {
			label = fmt.Sprintf("%.0f KiB", *row[0]/1024)
		}
		ticks = append(ticks, plot.Tick{Value: *row[0], Label: label})
	}
	p.X.Tick.Marker = ticks
	p.Add(paleGrid())

	for i, name := range table.Columns[1:] {
		var series plotter.XYs
		for _, row := range table.Rows {
			series = append(series, plotter.XY{X: *row[0], Y: *row[i+1]})
		}
		line, points, err := plotter.NewLinePoints(series)
		if err != nil {
			return nil, err
		}
		line.Color, line.Width, points.Color, points.Shape = palette[i], 1.5, palette[i], plotutil.Shape(i)
		p.Add(line, points)
		p.Legend.Add(name, line, points)
	}
	p.Y.Min, p.Y.Max = 0, 1.05*p.Y.Max
	return p, nil
}
