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

func TestQueuesCountBySeedAndInstance(t *testing.T) {
	cover := func(instance string, count int) string {
		return fmt.Sprintf("C '\x01f\x02x.sv\x01l\x027\x01page\x02v_user/x\x01o\x02full\x01h\x02%s.full' %d\n", instance, count)
	}
	filled := fills{}
	for _, count := range []int{5, 0, 9} {
		run := points{}
		require.NoError(t, run.read(strings.NewReader(
			cover("a.hca_top.u_jobs", count)+cover("b.hca_top.u_jobs", count)+cover("a.hca_top.u_moves", 0))))
		assert.Empty(t, run.byLine(), "a cover statement is no line")
		filled.add(run)
	}
	var report bytes.Buffer
	require.EqualError(t, filled.report(&report), "no seed has reached u_moves.full")
	assert.Regexp(t, `u_jobs.full +2\nu_moves.full +0\nfull and empty: 1 of 2`, report.String())
}
