package bench

import (
	"encoding/json"
	"encoding/xml"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/driver"
)

// requireTargets holds a section to its targets. Only those in simulated time, which is exact, may be tested.
func requireTargets(t *testing.T, section string) {
	var steps, total int
	results, err := Run(t.Context(), Options{Sections: []string{section}, Progress: func(_ string, done, all int) { steps, total = done+1, all }})
	require.NoError(t, err)
	require.Len(t, results, 1)
	require.NotEmpty(t, results[0].Figures)
	assert.Equal(t, total, steps, "the progress bar must end full")
	for _, f := range results[0].Figures {
		assert.False(t, f.Missed, "%s is %v %s; the target is %s", f.Name, f.Value, f.Unit, f.target())
	}
}

func TestInlineSavesAHostRead(t *testing.T) { requireTargets(t, "inline") }

func TestPingPongAlternates(t *testing.T) {
	r := &run{ctx: t.Context()}
	require.NoError(t, r.with(setup{}, func(p *pair) error {
		one, err := p.single(smallWrite)
		require.NoError(t, err)
		assert.InDelta(t, 1, one.packets, 0)
		began := p.Client.Now()
		require.NoError(t, p.pingPong(smallWrite, 20))
		assert.GreaterOrEqual(t, p.Client.Now()-began, 40*one.latency)
		return nil
	}))
}

func TestFailedTrafficGivesNoFigure(t *testing.T) {
	r := &run{ctx: t.Context()}
	assert.ErrorContains(t, r.with(setup{}, func(p *pair) error {
		f := newFlow(&p.a, &p.b, message{op: driver.Write, size: largest}, 1)
		f.sends[0].Remote.Addr += 4
		_, err := p.stream(f)
		return err
	}), "did not arrive")
}

func TestPrintAndJSON(t *testing.T) {
	result := Result{Section: "s", Title: "Title", Tables: []Table{{Title: "Table", Columns: []string{"bytes", "ns"}}}}
	result.Tables[0].add(8, 1234.4)
	result.Tables[0].add(4096, notApplicable)
	result.add(Figure{Name: "Fast", Value: 97.123, Unit: "Gb/s", AtLeast: new(95.0), Limit: new(98.0)})
	result.add(Figure{Name: "Slow", Value: 81, Unit: "cycles", AtMost: new(80.0)})
	var text strings.Builder
	require.NoError(t, result.Print(&text))
	assert.Equal(t, `Title

  Table
  bytes    ns
      8  1234
   4096     -

  Measure  Result     Target  Limit
  Fast     97.1 Gb/s  >= 95   98
  Slow     81 cycles  <= 80          MISSED

`, text.String())

	encoded, err := json.Marshal(result)
	require.NoError(t, err)
	assert.Contains(t, string(encoded), `"rows":[[8,1234.4],[4096,null]]`)
	assert.Contains(t, string(encoded), `"at_most":80,"missed":true`)
}

func TestPlotsAreSVG(t *testing.T) {
	table := Table{Title: "A <title> & more", Columns: []string{"bytes", "SEND"}}
	table.add(8, 1)
	table.add(4096, 90)
	dir := t.TempDir()
	require.NoError(t, WritePlots(dir, Result{Tables: []Table{table, table}}))
	for _, name := range []string{"latency.svg", "bandwidth.svg"} {
		text, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		var svg struct {
			Texts []string `xml:"g>text"`
		}
		require.NoError(t, xml.Unmarshal(text, &svg))
		assert.Subset(t, svg.Texts, []string{table.Title, "SEND", "8 B", "4 KiB"})
	}
}
