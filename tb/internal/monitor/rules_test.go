package monitor_test

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/monitor"
	"github.com/hcasim/hcasim/tb/internal/probe"
	"github.com/hcasim/hcasim/tb/internal/scenario"
)

// These tests record what the RTL does at its ports, spoil one thing in the
// recording, and play it to a new monitor.

const traffic = `
qp: {mtu: 256, retry_cnt: 2, timeout: 8, count_writes: true}
steps:
  - {node: b, post: recv, size: 600, count: 2}
  - {node: b, arm: solicited}
  - {node: a, post: write_imm, size: 600, imm: 7, solicited: true}
  - {node: a, post: send, size: 40, inline: true}
  - {node: a, post: read, size: 600}
  - {node: a, post: fetch_add, add: 5, fence: true}
  - {settle: true}

  - {node: a, post: send_imm, size: 1, imm: 8}
  - {wait: 100us}
  - {node: b, post: recv, size: 1}
  - {settle: true}

  - {node: a, fault: drop}
  - {node: a, post: write, size: 300}
  - {settle: true}

  - {node: a, fault: drop, count: 3}
  - {node: a, post: cmp_swap}
  - {node: a, expect: cmp_swap, status: retry_exc_err}
`

type recording []cosim.Event

func record(t *testing.T, text string) recording {
	t.Helper()
	s, err := scenario.Parse("traffic.yaml", []byte(text))
	require.NoError(t, err)
	var events recording
	result, err := scenario.Run(t.Context(), s, scenario.Options{Listen: func(s *probe.Sighting) {
		e := *s.Event
		e.Data, e.Strobes = bytes.Clone(e.Data), bytes.Clone(e.Strobes)
		events = append(events, e)
	}})
	require.NoError(t, err)
	require.Nil(t, result.Failure)
	return events
}

func (r recording) replay() *monitor.Monitor {
	m := monitor.New()
	for _, e := range r {
		m.Observe(&e)
	}
	return m
}

type match func(cosim.Event) bool

// A spoiler changes a recording, given the index of an event. It leaves the original's data alone.
type spoiler func(r recording, at int) recording

func frame(kind cosim.EventKind, op roce.Opcode, also ...func(roce.Frame) bool) match {
	return func(e cosim.Event) bool {
		f, err := roce.Decode(e.Data)
		return e.Kind == kind && err == nil && f.Opcode == op && (also == nil || also[0](f))
	}
}

func sent(op roce.Opcode) match { return frame(cosim.FrameSent, op) }

func acknowledge(kind cosim.EventKind, is func(roce.Syndrome) bool) match {
	return frame(kind, roce.Acknowledge, func(f roce.Frame) bool { return is(f.Syndrome) })
}

func sequenceNAK(s roce.Syndrome) bool { return s == roce.NakSequence }

func entry(kind layout.Entry) match {
	return func(e cosim.Event) bool {
		return e.Kind == cosim.WriteIssued && e.ID == probe.WriteReport && len(e.Data) == layout.CQEBytes &&
			e.Data[len(e.Data)-1] != 0 && layout.GetCQE(e.Data).Kind == kind
	}
}

func statusWord(e cosim.Event) bool {
	return e.Kind == cosim.WriteIssued && e.ID == probe.WriteReport && len(e.Data) < layout.CQEBytes
}

func placed(port int) match {
	return func(e cosim.Event) bool {
		return e.Kind == cosim.WriteLanded && e.ID == probe.WritePayload && e.Port == port
	}
}

func editFrame(edit func(*roce.Frame)) spoiler {
	return func(r recording, at int) recording {
		f, _ := roce.Decode(bytes.Clone(r[at].Data))
		edit(&f)
		r[at].Data = f.Encode()
		return r
	}
}

func editCQE(edit func(*layout.CQE)) spoiler {
	return func(r recording, at int) recording {
		cqe := layout.GetCQE(r[at].Data)
		edit(&cqe)
		r[at].Data = make([]byte, layout.CQEBytes)
		cqe.Put(r[at].Data)
		return r
	}
}

func flipLastBit(r recording, at int) recording {
	r[at].Data = bytes.Clone(r[at].Data)
	r[at].Data[len(r[at].Data)-1] ^= 1
	return r
}

func moveBy(distance uint64) spoiler {
	return func(r recording, at int) recording {
		r[at].Address += distance
		return r
	}
}

func remove(r recording, at int) recording { return slices.Delete(r, at, at+1) }
func repeat(r recording, at int) recording { return slices.Insert(r, at, r[at]) }

func removeAll(m match) spoiler {
	return func(r recording, _ int) recording { return slices.DeleteFunc(r, m) }
}

func TestEachRuleBites(t *testing.T) {
	good := record(t, traffic)
	require.NoError(t, good.replay().Err())
	assert.True(t, good.replay().RetriesSpent())

	flipPayload := editFrame(func(f *roce.Frame) { f.Payload[5] ^= 1 })
	ackIn, rnrIn := acknowledge(cosim.FrameDelivered, roce.Syndrome.IsAck), acknowledge(cosim.FrameDelivered, roce.Syndrome.IsRNR)
	for name, c := range map[string]struct {
		at         match
		spoil      spoiler
		rule, text string
	}{
		"ICRC":          {sent(roce.WriteFirst), flipLastBit, "frame", "wrong ICRC"},
		"TTL":           {sent(roce.WriteFirst), editFrame(func(f *roce.Frame) { f.TTL++ }), "frame", "TTL"},
		"peer":          {sent(roce.WriteFirst), editFrame(func(f *roce.Frame) { f.DestQP++ }), "frame", "none of its QPs"},
		"opcode":        {sent(roce.WriteMiddle), editFrame(func(f *roce.Frame) { f.Opcode = roce.WriteLast }), "request", "opcode"},
		"R_Key":         {sent(roce.WriteFirst), editFrame(func(f *roce.Frame) { f.RKey++ }), "request", "R_Key"},
		"immediate":     {sent(roce.WriteLastImm), editFrame(func(f *roce.Frame) { slices.Reverse(f.Imm[:]) }), "request", "immediate 0x07000000, not 0x00000007"},
		"AckReq":        {sent(roce.WriteLastImm), editFrame(func(f *roce.Frame) { f.AckReq = false }), "request", "AckReq"},
		"gather":        {sent(roce.WriteMiddle), flipPayload, "payload", "byte 5"},
		"inline":        {sent(roce.SendOnly), flipPayload, "payload", "byte 5"},
		"READ data":     {sent(roce.ReadResponseMiddle), flipPayload, "payload", "byte 5"},
		"atomic result": {sent(roce.AtomicAcknowledge), editFrame(func(f *roce.Frame) { f.Original++ }), "payload", "byte 0"},
		"skipped PSN":   {sent(roce.WriteMiddle), remove, "sequence", "PSN 2 where 1 was next"},
		"fence": {frame(cosim.FrameDelivered, roce.ReadResponseLast), func(r recording, at int) recording {
			return slices.Insert(r, at, r[slices.IndexFunc(r, sent(roce.FetchAdd))])
		}, "sequence", "fenced"},
		"needless resend": {sent(roce.WriteMiddle), repeat, "resend", "no NAK and no timeout"},
		"RNR wait":        {rnrIn, editFrame(func(f *roce.Frame) { f.Syndrome++ }), "resend", "before the end of its RNR wait"},
		"early ACK":       {frame(cosim.FrameDelivered, roce.WriteMiddle), remove, "response", "has not arrived in order"},
		"MSN":             {sent(roce.AtomicAcknowledge), editFrame(func(f *roce.Frame) { f.MSN++ }), "response", "MSN"},
		"RNR timer":       {acknowledge(cosim.FrameSent, roce.Syndrome.IsRNR), editFrame(func(f *roce.Frame) { f.Syndrome++ }), "response", "min_rnr_timer"},
		"second NAK":      {acknowledge(cosim.FrameSent, sequenceNAK), repeat, "response", "for one gap"},
		"READ gap":        {sent(roce.ReadResponseMiddle), remove, "response", "without the packet before it"},
		"retries left":    {sent(roce.CompareSwap), remove, "retries", "after 1 resends; retry_cnt is 2"},
		"no ACK":          {ackIn, removeAll(ackIn), "cqe", "has not been acknowledged"},
		"CQE length":      {entry(layout.EntryWriteImm), editCQE(func(c *layout.CQE) { c.Length-- }), "cqe", "length 599, not 600"},
		"CQE immediate":   {entry(layout.EntryWriteImm), editCQE(func(c *layout.CQE) { c.Immediate[0]++ }), "cqe", "immediate"},
		"CQE order":       {entry(layout.EntrySend), editCQE(func(c *layout.CQE) { c.WQEIndex++ }), "cqe", "skipped the signaled"},
		"CQE status":      {entry(layout.EntrySend), editCQE(func(c *layout.CQE) { c.Status = layout.StatusRemOpErr }), "cqe", "has arrived"},
		"CQE twice":       {entry(layout.EntryRecv), repeat, "cqe", "address"},
		"timestamp":       {entry(layout.EntrySend), editCQE(func(c *layout.CQE) { c.Timestamp += uint64(time.Second) }), "cqe", "timestamp"},
		"wrong data":      {placed(1), flipLastBit, "placement", "byte 255"},
		"late write":      {placed(1), remove, "data-before-cqe", "byte 0"},
		"late READ data":  {placed(0), remove, "data-before-cqe", "wrote the CQE before byte 0"},
		"counter": {func(e cosim.Event) bool { return e.Kind == cosim.RegisterRead && e.Address == layout.RegCounters }, func(r recording, at int) recording {
			r[at].Value++
			return r
		}, "counter", "tx_packets"},
		"unarmed event": {func(e cosim.Event) bool {
			return e.Kind == cosim.RegisterWrite && e.Address == layout.RegCQDoorbell && layout.CQDoorbellFromWord(e.Value).Arm != layout.ArmNone
		}, remove, "event", "not armed"},
		"stuck interrupt": {func(e cosim.Event) bool { return e.Kind == cosim.Interrupt && e.Value == 0 }, remove, "event", "interrupt true"},
		"early interrupt": {entry(layout.EntryEvent), func(r recording, at int) recording {
			return slices.Insert(r, at, cosim.Event{Kind: cosim.Interrupt, Port: r[at].Port, Time: r[at].Time, Value: 1})
		}, "interrupt", "before a new event"},
		"unsolicited event":   {frame(cosim.FrameDelivered, roce.WriteLastImm), editFrame(func(f *roce.Frame) { f.Solicited = false }), "event", "has none"},
		"count not asked for": {statusWord, moveBy(8), "cqe", "does not ask for"},
		"needless release":    {statusWord, moveBy(16), "cqe", "no request has completed early"},
		"wild write":          {placed(1), moveBy(1 << 32), "protection", "no writable region"},
	} {
		t.Run(name, func(t *testing.T) {
			at := slices.IndexFunc(good, c.at)
			require.GreaterOrEqual(t, at, 0, "the recording has no such event")
			var violation *monitor.Violation
			require.ErrorAs(t, c.spoil(slices.Clone(good), at).replay().Err(), &violation)
			assert.Equal(t, c.rule, violation.Rule, violation.Text)
			assert.Contains(t, violation.Text, c.text)
		})
	}
}
