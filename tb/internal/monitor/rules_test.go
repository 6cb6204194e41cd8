package monitor_test

import (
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
)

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

var (
	ackIn = acknowledge(cosim.FrameDelivered, roce.Syndrome.IsAck)
	rnrIn = acknowledge(cosim.FrameDelivered, roce.Syndrome.IsRNR)
)

func TestEachRuleBites(t *testing.T) {
	flipPayload := editFrame(func(f *roce.Frame) { f.Payload[5] ^= 1 })
	plant(t, record(t, traffic), map[string]fault{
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
		"atomic result": {sent(roce.AtomicAcknowledge), editFrame(func(f *roce.Frame) { f.Original++ }), "payload", "its word has not held"},
		"skipped PSN":   {sent(roce.WriteMiddle), remove, "sequence", "PSN 2 where 1 was next"},
		"fence": {frame(cosim.FrameDelivered, roce.ReadResponseLast), func(r recording, at int) recording {
			return slices.Insert(r, at, r[slices.IndexFunc(r, sent(roce.FetchAdd))])
		}, "sequence", "fenced"},
		"needless resend": {sent(roce.WriteFirst), repeat, "resend", "no NAK and no timeout"},
		"RNR wait":        {rnrIn, editFrame(func(f *roce.Frame) { f.Syndrome++ }), "timer", "before the end of its RNR wait"},
		"early ACK":       {acknowledge(cosim.FrameSent, roce.Syndrome.IsAck), editFrame(func(f *roce.Frame) { f.PSN += 50 }), "response", "has not arrived in order"},
		"MSN":             {sent(roce.AtomicAcknowledge), editFrame(func(f *roce.Frame) { f.MSN++ }), "response", "MSN"},
		"RNR timer":       {acknowledge(cosim.FrameSent, roce.Syndrome.IsRNR), editFrame(func(f *roce.Frame) { f.Syndrome++ }), "response", "min_rnr_timer"},
		"second NAK":      {acknowledge(cosim.FrameSent, sequenceNAK), repeat, "response", "for one gap"},
		"READ gap":        {sent(roce.ReadResponseMiddle), remove, "response", "without the packet before it"},
		"retries left":    {first, editQPs(func(c *layout.QPContext) { c.RetryCnt = 3 }), "retries", "after 2 resends; retry_cnt is 3"},
		"no ACK":          {ackIn, removeAll(ackIn), "cqe", "has not been acknowledged"},
		"CQE length":      {entry(layout.EntryWriteImm), editCQE(func(c *layout.CQE) { c.Length-- }), "cqe", "length 599, not 600"},
		"CQE immediate":   {entry(layout.EntryWriteImm), editCQE(func(c *layout.CQE) { c.Immediate[0]++ }), "cqe", "immediate"},
		"CQE order":       {entry(layout.EntrySend), editCQE(func(c *layout.CQE) { c.WQEIndex++ }), "cqe", "skipped the signaled"},
		"CQE status":      {entry(layout.EntrySend), editCQE(func(c *layout.CQE) { c.Status = layout.StatusRemOpErr }), "cause", "no cause"},
		"CQE twice":       {entry(layout.EntryRecv), repeat, "cqe", "address"},
		"timestamp":       {entry(layout.EntrySend), editCQE(func(c *layout.CQE) { c.Timestamp += uint64(time.Second) }), "cqe", "timestamp"},
		"wrong data":      {placing(1), wholeBurst(flipLastBit), "placement", "byte 255"},
		"late write":      {placing(1), landing(remove), "data-before-cqe", "byte 0"},
		"late READ data":  {placing(0), landing(remove), "data-before-cqe", "wrote the CQE before byte 0"},
		"unarmed event": {func(e cosim.Event) bool {
			return e.Kind == cosim.RegisterWrite && e.Address == layout.RegCQDoorbell && layout.CQDoorbellFromWord(e.Value).Arm != layout.ArmNone
		}, remove, "event", "not armed"},
		"stuck interrupt": {func(e cosim.Event) bool { return e.Kind == cosim.Interrupt && e.Value == 0 }, remove, "interrupt", "interrupt true"},
		"early interrupt": {entry(layout.EntryEvent), func(r recording, at int) recording {
			return slices.Insert(r, at, cosim.Event{Kind: cosim.Interrupt, Port: r[at].Port, Time: r[at].Time, Value: 1})
		}, "interrupt", "before a new event"},
		"unsolicited event":   {frame(cosim.FrameDelivered, roce.WriteLastImm), editFrame(func(f *roce.Frame) { f.Solicited = false }), "event", "has none"},
		"count not asked for": {statusWord, moveBy(8), "cqe", "does not ask for"},
		"needless release":    {statusWord, moveBy(16), "cqe", "no request has completed early"},
		"wild write":          {placing(1), wholeBurst(moveBy(1 << 32)), "protection", "no packet, key and right"},
		"reserved bit":        {sent(roce.WriteFirst), editFrame(func(f *roce.Frame) { f.BECN = true }), "frame", "congestion bit"},
		"early fall": {func(e cosim.Event) bool { return e.Kind == cosim.Interrupt }, func(r recording, at int) recording {
			return slices.Insert(r, at+1, cosim.Event{Kind: cosim.Interrupt, Port: r[at].Port, Time: r[at].Time})
		}, "interrupt", "1 event not returned"},
	})
}

func TestALongMessageAsksForAcks(t *testing.T) {
	middle := sent(roce.WriteMiddle)
	plant(t, record(t, "qp: {mtu: 256}\nsteps: [{node: a, post: write, size: 20000}, {settle: true}]"), map[string]fault{
		"never": {middle, func(r recording, _ int) recording {
			for at := range r {
				if middle(r[at]) {
					editFrame(func(f *roce.Frame) { f.AckReq = false })(r, at)
				}
			}
			return r
		}, "sequence", "65 packets"},
	})
}

func TestASoftResetOutlastsBurstsAndLeavesFramesWhole(t *testing.T) {
	reset := func(r recording, at int) recording {
		write := cosim.Event{Kind: cosim.RegisterWrite, Port: r[at].Port, Time: r[at].Time, Address: layout.RegReset}
		return slices.Insert(r, at, write)
	}
	plant(t, record(t, traffic), map[string]fault{
		"burst": {is(cosim.ReadDone, probe.ReadPayload), func(r recording, at int) recording {
			return reset(slices.Insert(r, at, cosim.Event{Kind: cosim.RegisterRead, Port: r[at].Port, Time: r[at].Time, Address: layout.RegStatus}), at)
		}, "protection", "ended its reset"},
		"frame": {sent(roce.WriteFirst), func(r recording, at int) recording { return reset(flipLastBit(r, at), at) }, "frame", "across its reset"},
	})
}

func TestEachDMAHasItsRequestKeyAndRight(t *testing.T) {
	plant(t, record(t, traffic), map[string]fault{
		"written twice":     {placing(1), repeat, "protection", "no packet, key and right"},
		"beside its place":  {placing(1), wholeBurst(moveBy(600)), "protection", "no packet, key and right"},
		"beside its source": {is(cosim.ReadDone, probe.ReadPayload), moveBy(700), "protection", "no request, key and right"},
		"another word":      {is(cosim.ReadDone, probe.ReadAtomic), moveBy(8), "protection", "no atomic"},
		"beyond the ring":   {is(cosim.ReadDone, probe.ReadScatter), moveBy(1 << 30), "protection", "no ring"},
		"another PD":        {first, editRegions(func(c *layout.MRContext) { c.PD++ }), "protection", "read 256 bytes"},
		"no local write":    {first, editRegions(func(c *layout.MRContext) { c.LocalWrite = false }), "protection", "wrote 40 bytes"},
		"no remote write":   {first, editRegions(func(c *layout.MRContext) { c.RemoteWrite = false }), "refusal", "lacks remote write"},
		"no remote read":    {first, editRegions(func(c *layout.MRContext) { c.RemoteRead = false }), "protection", "read"},
		"QP without writes": {first, editQPs(func(c *layout.QPContext) { c.RemoteWrite = false }), "refusal", "does not allow remote write"},
		"hidden bus error":  {placing(1), landing(busError), "data-before-cqe", "byte 0"},
	})
}

func TestTimersAndRetries(t *testing.T) {
	good := record(t, traffic)
	plant(t, good, map[string]fault{
		"early timeout":   {nth(2, sent(roce.CompareSwap)), shift(-20 * time.Microsecond), "timer", "its timeout is"},
		"late timeout":    {nth(2, sent(roce.CompareSwap)), shift(20 * time.Microsecond), "timer", "has not sent PSN 11 again, though its timeout"},
		"late RNR resend": {nth(2, sent(roce.SendOnlyImm)), shift(20 * time.Microsecond), "timer", "its RNR wait ended"},
		"early failure": {status(layout.StatusRetryExcErr), func(r recording, at int) recording {
			by := 20 * time.Microsecond
			return shift(-by)(editCQE(func(c *layout.CQE) { c.Timestamp -= uint64(by) })(r, at), at)
		}, "timer", "before its timeout"},
		"a retry too many": {first, editQPs(func(c *layout.QPContext) { c.RetryCnt = 1 }), "retries", "2 times; retry_cnt is 1"},
		"an RNR too many":  {first, editQPs(func(c *layout.QPContext) { c.RNRRetry = 0 }), "retries", "rnr_retry is 0"},
	})

	assert.True(t, good.replay().RetriesSpent())
	// Losses of earlier requests do not count.
	good[slices.IndexFunc(good, sent(roce.CompareSwap))].Fault = 0
	assert.False(t, good.replay().RetriesSpent())
}

func TestNoWorkIsLeftAtARest(t *testing.T) {
	plant(t, record(t, traffic), map[string]fault{
		"not sent":    {sent(roce.WriteMiddle), stop, "progress", "without having sent PSN 1"},
		"no resend":   {nth(3, sent(roce.WriteFirst)), stop, "progress", "again after a sequence NAK"},
		"no NAK":      {acknowledge(cosim.FrameSent, sequenceNAK), stop, "progress", "without a NAK for the gap at PSN 9"},
		"no response": {sent(roce.AtomicAcknowledge), stop, "progress", "without having answered PSN 7"},
		"no send CQE": {entry(layout.EntrySend), stop, "progress", "which has been acknowledged"},
		"no count":    {nth(2, statusWord), wholeBurst(remove), "progress", "having counted 1 writes"},
		"no event":    {event(layout.EventCompletion), wholeBurst(remove), "interrupt", "before a new event"},
		"stuck busy": {register(cosim.RegisterRead, layout.RegCounters), func(r recording, at int) recording {
			r[at].Address, r[at].Value = layout.RegStatus, layout.DeviceStatus{Busy: true}.Word()
			return r
		}, "progress", "still busy"},
	})
}

func TestAViolationSaysWhere(t *testing.T) {
	good := record(t, traffic)
	at := slices.IndexFunc(good, sent(roce.ReadRequest))
	var v *monitor.Violation
	require.ErrorAs(t, stop(good, at).replay().Err(), &v)
	assert.Equal(t, monitor.Violation{Rule: "progress", Time: v.Time, Text: v.Text, QP: 0x400, WQE: 2, Arrow: monitor.ArrowSend}, *v)
}

func TestEveryCounterIsExact(t *testing.T) {
	good := record(t, traffic)
	for at, e := range good {
		if e.Kind == cosim.RegisterRead && e.Address-layout.RegCounters <= 8*uint64(layout.CounterBusErrors) {
			for _, by := range []int64{-1, 1} {
				assert.ErrorContains(t, add(by)(slices.Clone(good), at).replay().Err(), "has counted", "%v on port %d, by %d", layout.Counter((e.Address-layout.RegCounters)/8), e.Port, by)
			}
		}
	}
	plant(t, good, map[string]fault{"timeouts": {counter(layout.CounterTimeouts), add(1), "counter", "4 timeouts; its ports show from 3 to 3"}})
}

// The write is many times what the monitor remembers.
func TestALongMessageIsJudgedToItsEnd(t *testing.T) {
	plant(t, record(t, "{qp: {mtu: 4096}, steps: [{node: a, post: write, size: 3000000}, {settle: true}]}"), map[string]fault{
		"gathered": {sent(roce.WriteLast), editFrame(func(f *roce.Frame) { f.Payload[0]++ }), "payload", "byte 0"},
		"placed":   {nth(700, placing(1)), wholeBurst(flipLastBit), "placement", "the wire carried"},
		"landed":   {placing(1), landing(remove), "data-before-cqe", "byte 0"},
	})
}
