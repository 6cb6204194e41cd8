package main

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/tb/internal/monitor"
)

func TestLinesMergeOverBuildsAndInstances(t *testing.T) {
	line := func(dir string, line int, what, spans string, count int) string {
		return fmt.Sprintf("C '\x01f\x02%s/x.sv\x01l\x02%d\x01o\x02%s\x01S\x02%s\x01h\x02%s' %d\n", dir, line, what, spans, dir, count)
	}
	merged := points{}
	require.NoError(t, merged.read(strings.NewReader("# SystemC::Coverage-3\n"+
		line("one", 3, "if", "3-4", 0)+line("two", 3, "if", "3-4", 5)+line("one", 3, "else", "5", 2)+
		line("one", 8, "if", "8", 9)+line("one", 8, "else", "", 0))))

	var report, lcov bytes.Buffer
	covered, total, err := merged.reportLines(fstest.MapFS{"tx/x.sv": {}, "unused.sv": {}}, &report, &lcov)
	require.NoError(t, err)
	assert.Equal(t, [2]int{3, 4}, [2]int{covered, total})
	assert.Regexp(t, `^rtl/tx/x.sv +3 of +4  missed: 8\n$`, report.String())
	assert.Equal(t, "SF:rtl/tx/x.sv\nDA:3,2\nDA:4,5\nDA:5,2\nDA:8,0\nend_of_record\n", lcov.String())

	assert.ErrorContains(t, merged.read(strings.NewReader("C 'cut short")), "not a coverage point")
}

func TestAMissedBinFails(t *testing.T) {
	hits, all := monitor.Bins{}, monitor.Reachable()
	for _, bin := range all[1:] {
		hits[bin] = 1
	}
	var report bytes.Buffer
	assert.ErrorContains(t, reportBins(&report, hits), "rc write empty success")
	assert.Regexp(t, `\nrc +write +empty +0 +1 +1 +1 +1 +- +1 +1\n`, report.String())

	hits[all[0]] = 1
	assert.NoError(t, reportBins(&report, hits))
}
