package monitor_test

import (
	"slices"
	"testing"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
)

func setStatus(s layout.Status) spoiler { return editCQE(func(c *layout.CQE) { c.Status = s }) }
func setCause(e layout.Event) spoiler   { return editCQE(func(c *layout.CQE) { c.Cause = e }) }
func setNAK(s roce.Syndrome) spoiler    { return editFrame(func(f *roce.Frame) { f.Syndrome = s }) }

func nak(s roce.Syndrome) match {
	return acknowledge(cosim.FrameSent, func(got roce.Syndrome) bool { return got == s })
}

func TestARefusalIsExact(t *testing.T) {
	plant(t, record(t, `
steps:
  - {node: b, post: recv, size: 8, count: 2}
  - {settle: true}
  - {node: a, post: send, size: 8}
  - {settle: true}
  - {node: a, post: write, size: 64, bad_remote: range}
  - {node: a, post: write, size: 8}
  - {settle: true}
  - {node: b, state: err}
`), map[string]fault{
		"accepted":         {nak(roce.NakRemoteAccess), setNAK(roce.Ack), "refusal", "must refuse PSN 1: 64 bytes at"},
		"another NAK":      {nak(roce.NakRemoteAccess), setNAK(roce.NakInvalidRequest), "refusal", "not NAK (remote access)"},
		"no NAK":           {nak(roce.NakRemoteAccess), remove, "refusal", "has not sent the NAK"},
		"ignored":          {nak(roce.NakRemoteAccess), stop, "refusal", "has"},
		"needless NAK":     {nak(roce.Ack), setNAK(roce.NakRemoteOp), "refusal", "no cause"},
		"needless RNR":     {nak(roce.Ack), setNAK(roce.RNRNak | 12), "refusal", "lacks neither"},
		"another event":    {event(layout.EventQPAccessErr), setCause(layout.EventQPReqErr), "cause", "raised qp_req_err"},
		"needless fatal":   {event(layout.EventQPAccessErr), setCause(layout.EventQPFatal), "cause", "raised qp_fatal"},
		"another status":   {status(layout.StatusRemAccessErr), setStatus(layout.StatusRemOpErr), "cause", "not rem_access_err"},
		"only a flush":     {status(layout.StatusRemAccessErr), setStatus(layout.StatusWRFlushErr), "cause", "no CQE or event says why"},
		"NAK passed over":  {status(layout.StatusRemAccessErr), stop, "cause", "has not failed WQE 1"},
		"receive stays":    {status(layout.StatusWRFlushErr), stop, "progress", "1 receive not flushed"},
		"send stays":       {nth(2, status(layout.StatusWRFlushErr)), stop, "progress", "without having flushed WQE 2"},
		"needless flush":   {entry(layout.EntryRecv), setStatus(layout.StatusWRFlushErr), "cause", "no cause"},
		"needless too big": {entry(layout.EntryRecv), setStatus(layout.StatusLocLenErr), "cause", "no cause"},
		"needless local":   {entry(layout.EntrySend), setStatus(layout.StatusLocProtErr), "cause", "no cause"},
		"query":            {register(cosim.RegisterRead, layout.RegQPReport), add(1 << 16), "report", "send tail"},
	})
}

func TestALocalErrorIsExact(t *testing.T) {
	plant(t, record(t, `
qp: {type: uc}
steps:
  - {node: b, post: recv, size: 8}
  - {settle: true}
  - {node: a, post: send, size: 8}
  - {settle: true}
  - {node: a, post: send, size: 8, bad_local: pd}
  - {settle: true}
`), map[string]fault{
		"another status": {status(layout.StatusLocProtErr), setStatus(layout.StatusLocLenErr), "cause", "is in another PD"},
		"success":        {status(layout.StatusLocProtErr), setStatus(layout.StatusSuccess), "cqe", "sent only 0"},
		"needless drop":  {entry(layout.EntryRecv), stop, "progress", "no reason to drop"},
	})
}

func TestEventsComeWhenDueAndOnlyThen(t *testing.T) {
	good := record(t, `
srqs: [{name: pool, node: b}]
cqs: [{name: small, node: a, size: 2}]
qps:
  - {name: a1, node: a, peer: b1, send_cq: small}
  - {name: b1, node: b, srq: pool}
steps:
  - {srq: pool, post: recv, size: 8, count: 3}
  - {srq: pool, arm: limit, limit: 2}
  - {settle: true}
  - {qp: a1, post: send, size: 8, count: 2}
  - {wait: 20us}
  - {qp: a1, modify: sqd}
  - {wait: 20us}
  - {qp: a1, modify: rts}
  - {qp: b1, arm: any}
  - {qp: a1, post: send, size: 8}
  - {cq: small, event: cq_error}
  - {qp: a1, modify: destroy}
  - {qp: b1, modify: err}
  - {settle: true}
`)
	plant(t, good, map[string]fault{
		"no SRQ limit":    {event(layout.EventSRQLimit), stop, "event", "has not raised srq_limit"},
		"early SRQ limit": {command(layout.CommandArmSRQ), add(-1 << 32), "event", "its limit is 1"},
		"not drained":     {event(layout.EventSQDrained), stop, "event", "has not raised sq_drained"},
		"no completion":   {event(layout.EventCompletion), stop, "event", "has not raised a completion event"},
		"no last WQE":     {event(layout.EventLastWQE), stop, "event", "has not raised last_wqe"},
		"needless event":  {event(layout.EventSQDrained), setCause(layout.EventCommEst), "cause", "raised comm_est"},
		"not swept":       {event(layout.EventQPFatal), stop, "cause", "has not failed, though CQ"},
		"early overrun":   {first, editCQs(func(c *layout.CQContext) { c.Capacity++ }), "overrun", "held 2 entries at most and takes 3"},
		"late overrun":    {first, editCQs(func(c *layout.CQContext) { c.Capacity-- }), "overrun", "without an overrun"},
	})
}

func TestACommandEndsOnlyAfterItsWork(t *testing.T) {
	// done has software find the adapter ready just before an event.
	done := func(r recording, at int) recording {
		return slices.Insert(r, at, cosim.Event{Kind: cosim.RegisterRead, Port: r[at].Port, Time: r[at].Time, Address: layout.RegStatus})
	}
	plant(t, record(t, `
steps:
  - {node: b, dma: delay, on: payload_write, delay: 30us}
  - {node: a, post: write, id: 1, size: 64}
  - {wait: 10us}
  - {node: a, id: 1, deregister: remote}
  - {node: b, post: recv}
  - {node: b, modify: err}
  - {settle: true}
`), map[string]fault{
		"drop_mr": {placing(1), landing(done), "protection", "after their region's deregistration"},
		"fail_qp": {status(layout.StatusWRFlushErr), landing(done), "cqe", "before its flushed completions"},
	})
}

func TestLoopbackIsJudged(t *testing.T) {
	plant(t, record(t, `
nodes: [a]
qps: [{name: x, node: a, peer: y}, {name: y, node: a}]
steps:
  - {qp: y, post: recv, size: 100}
  - {qp: x, post: send_imm, size: 100, imm: 7}
  - {settle: true}
  - {qp: x, post: read, size: 100}
  - {settle: true}
  - {qp: x, post: write, size: 100, bad_remote: rights}
  - {settle: true}
`), map[string]fault{
		"wrong data":     {placing(0), wholeBurst(flipLastBit), "protection", "no packet"},
		"early CQE":      {placing(0), landing(remove), "data-before-cqe", "byte 0 of WQE 0"},
		"early READ":     {nth(2, placing(0)), landing(remove), "data-before-cqe", "byte 0 of WQE 1"},
		"immediate":      {entry(layout.EntryRecv), editCQE(func(c *layout.CQE) { c.Immediate[0]++ }), "cqe", "no such message"},
		"needless error": {entry(layout.EntrySend), setStatus(layout.StatusRemAccessErr), "cause", "no cause"},
		"another status": {status(layout.StatusRemAccessErr), setStatus(layout.StatusRemInvReqErr), "cause", "no cause"},
	})
}
