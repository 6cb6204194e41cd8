package timeline_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/tb/internal/probe"
	"github.com/hcasim/hcasim/tb/internal/scenario"
	"github.com/hcasim/hcasim/tb/internal/timeline"
)

type event struct {
	Name, Cat, Ph string
	TS, Dur       float64
	PID, TID      int
	Flow          int  `json:"bind_id"`
	In            bool `json:"flow_in"`
	Out           bool `json:"flow_out"`
}

func trace(t *testing.T, text string) []event {
	t.Helper()
	s, err := scenario.Parse("timeline.yaml", []byte(text))
	require.NoError(t, err)
	var out bytes.Buffer
	result, err := scenario.Run(t.Context(), s, scenario.Options{Timeline: &out})
	require.NoError(t, err)
	require.Nil(t, result.Failure)
	var file struct{ TraceEvents []event }
	require.NoError(t, json.Unmarshal(out.Bytes(), &file))
	return slices.DeleteFunc(file.TraceEvents, func(e event) bool { return e.Ph != "X" })
}

func TestEachRequestIsOneFlow(t *testing.T) {
	events := trace(t, `
steps:
  - {node: b, post: recv, size: 100, count: 2}
  - {node: a, post: write_imm, size: [50, 50, 50], imm: 1}
  - {settle: true}
  - {node: a, post: send, size: 10, inline: true}
  - {settle: true}
  - {node: a, post: read, size: 100}
  - {settle: true}
`)
	flows := map[int][]string{}
	for _, e := range events {
		if e.Flow != 0 {
			assert.Equal(t, flows[e.Flow] != nil, e.In, "only the first slice has no arrow in")
			flows[e.Flow] = append(flows[e.Flow], fmt.Sprintf("%c %s", 'a'+e.PID-1, e.Cat))
		}
	}
	require.Len(t, flows, 3)
	there, back := []string{"a frame out", "b frame in"}, []string{"b frame out", "a frame in", "a CQE"}
	gather := slices.Repeat([]string{"a payload read"}, 3)
	assert.ElementsMatch(t, slices.Concat([]string{"a doorbell", "a WQE fetch", "b placement", "b CQE"}, gather, there, back), flows[1])
	assert.ElementsMatch(t, slices.Concat([]string{"a doorbell", "b placement", "b CQE"}, there, back), flows[2], "it came with its doorbell")
	assert.Subset(t, flows[3], slices.Concat([]string{"b payload read", "a placement"}, there, back))
}

func TestSlicesOfOneThreadNeverOverlap(t *testing.T) {
	events := trace(t, `
host: {stalls: 0.3}
link: {drop: 0.1}
steps:
  - {node: a, post: write, size: 3000, count: 8}
  - {node: a, expect: rdma_write, count: 8}
`)
	free, placements := map[int]float64{}, map[int]int{}
	for _, e := range events {
		require.GreaterOrEqual(t, e.TS, free[e.TID], e)
		free[e.TID] = e.TS + e.Dur
		if e.Cat == "placement" {
			placements[e.Flow]++
		}
	}
	assert.Len(t, placements, 8)
	assert.NotContains(t, placements, 0, "a placement without a request")
}

func TestALatestRecordingKeepsTheEndAndSaysSo(t *testing.T) {
	var p probe.Probe
	recording := timeline.RecordLatest(&p, 10)
	p.Observe(&cosim.Event{Kind: cosim.Attached})
	for i := range 1000 {
		p.Observe(&cosim.Event{Kind: cosim.ReadDone, ID: probe.ReadPayload, Address: uint64(i), Length: 1, Time: time.Duration(i), Start: time.Duration(i)})
	}
	var out bytes.Buffer
	_, err := recording.WriteTo(&out)
	require.NoError(t, err)
	assert.Equal(t, 10, bytes.Count(out.Bytes(), []byte(`"ph":"X"`)))
	assert.Contains(t, out.String(), "1 bytes at 0x3e7")
	assert.Contains(t, out.String(), "the timeline starts here, without 990 earlier slices")
}

func TestAFullRecordingSaysWhereItEnds(t *testing.T) {
	var p probe.Probe
	recording := timeline.Record(&p)
	p.Observe(&cosim.Event{Kind: cosim.Attached})
	for now := time.Duration(1); now <= 500_002; now++ {
		p.Observe(&cosim.Event{Kind: cosim.ReadDone, Time: now})
	}
	assert.EqualValues(t, 500_001, recording.Cut())
}
