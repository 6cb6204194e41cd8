package monitor_test

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

const counting = `
comp_counters:
  - {name: sent, qps: a, ops: [write, send]}
  - {name: placed, qps: b, ops: remote_write, unit: bytes}
steps:
  - {node: a, post: write, size: 300, signaled: false}
  - {settle: true}
  - {node: a, post: write}
  - {settle: true}
  - {comp_counter: sent, add: 1000}
  - {node: a, cq: send, resize: 3}
  - {node: a, post: send, size: 8, bad_local: key}
  - {node: a, expect: send, status: loc_prot_err}
`

// countOf matches the write of a value to the first counter of a node: word 2 is its count, and word 3 its errors.
func countOf(port int, word, value uint64) match {
	return func(e cosim.Event) bool {
		return statusWord(e) && e.Port == port && e.Address%4096 == 8*word && binary.LittleEndian.Uint64(e.Data) == value
	}
}

func writeWord(value uint64) spoiler {
	return func(r recording, at int) recording {
		r[at].Data = binary.LittleEndian.AppendUint64(nil, value)
		return r
	}
}

func TestTheRulesOfCountersAndResizingBite(t *testing.T) {
	beforeItsData := func(r recording, at int) recording {
		count := r[at]
		return slices.Insert(remove(r, at), slices.IndexFunc(r, is(cosim.WriteLanded, probe.WritePayload)), count)
	}
	plant(t, record(t, counting), map[string]fault{
		"too many bytes":  {countOf(1, 2, 300), writeWord(301), "data-before-cqe", "at most 300"},
		"too few bytes":   {countOf(1, 2, 300), writeWord(299), "progress", "counted 299"},
		"before its data": {countOf(1, 2, 300), beforeItsData, "data-before-cqe", "at most 0"},
		"twice":           {countOf(0, 2, 1), writeWord(2), "data-before-cqe", "at most 1"},
		"unsignaled":      {countOf(0, 2, 1), wholeBurst(remove), "progress", "counted 0"},
		"after its CQE":   {countOf(0, 2, 2), wholeBurst(remove), "cqe", "before completion counter 1"},
		"another counter": {countOf(0, 2, 1), moveBy(16), "cqe", "which no QP has"},
		"command":         {countOf(0, 2, 1002), wholeBurst(remove), "cqe", "without having written"},
		"error":           {countOf(0, 3, 1), wholeBurst(remove), "cqe", "before completion counter 1"},
		"new ring's slot": {status(layout.StatusLocProtErr), moveBy(2 * layout.CQEBytes), "cqe", "address"},
	})
}
