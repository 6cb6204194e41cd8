package monitor_test

import (
	"slices"
	"testing"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

func editWindows(edit func(*layout.MWContext)) spoiler {
	return editMailbox(layout.CommandWriteMW, func(mailbox []byte) {
		c := layout.GetMWContext(mailbox)
		edit(&c)
		c.Put(mailbox)
	})
}

// after moves an event behind the first that matches from there on.
func after(m match) spoiler {
	return func(r recording, at int) recording {
		moved := r[at]
		r = remove(r, at)
		to := at + slices.IndexFunc(r[at:], m)
		moved.Time = r[to].Time
		return slices.Insert(r, to+1, moved)
	}
}

func onB(m match) match { return func(e cosim.Event) bool { return e.Port == 1 && m(e) } }

func TestTheRulesOfWindowsBite(t *testing.T) {
	invalidated := entry(layout.EntryRecv)
	completes := func(index uint16) match {
		return onB(entryWith(func(c layout.CQE) bool { return c.Kind == layout.EntrySend && c.WQEIndex == index }))
	}
	readAgain := func(r recording, at int) recording { return after(invalidated)(repeat(r, at), at) }
	plant(t, record(t, `
windows: [{name: w, node: b, type: 2}]
steps:
  - {node: b, post: recv}
  - {node: b, post: bind_mw, window: w, size: 64}
  - {settle: true}
  - {node: b, dma: delay, on: payload_write, delay: 20us}
  - {node: a, post: write, window: w, size: 64}
  - {wait: 5us}
  - {node: b, post: local_inv, window: w}
  - {settle: true}

  - {node: b, post: bind_mw, window: w, size: 64}
  - {settle: true}
  - {node: b, dma: delay, on: payload_read, delay: 20us}
  - {node: a, post: read, window: w, size: 64}
  - {wait: 5us}
  - {node: a, post: send_inv, window: w}
  - {settle: true}
  - {node: a, post: write, window: w, size: 8, bad_remote: stale}
  - {settle: true}
`), map[string]fault{
		"late write":       {placing(1), landing(after(completes(1))), "protection", "invalidation had ended"},
		"late read":        {onB(is(cosim.ReadDone, probe.ReadPayload)), readAgain, "protection", "no request, key and right"},
		"dead key works":   {nak(roce.NakRemoteAccess), setNAK(roce.Ack), "refusal", "is not bound under that key"},
		"another PD":       {first, editWindows(func(c *layout.MWContext) { c.PD++ }), "protection", "is in another PD"},
		"type 1":           {first, editWindows(func(c *layout.MWContext) { c.Kind = layout.MWKindType1 }), "protection", "cannot be invalidated"},
		"not bindable":     {first, editRegions(func(c *layout.MRContext) { c.Bindable = false }), "protection", "does not allow windows"},
		"no local write":   {first, editRegions(func(c *layout.MRContext) { c.LocalWrite = false }), "protection", "lacks local write"},
		"needless refusal": {completes(2), setStatus(layout.StatusMWBindErr), "cause", "no cause"},
		"bind forgotten":   {completes(0), stop, "progress", "without the CQE for WQE 0"},
		"another key sent": {sent(roce.SendOnlyInvalidate), editFrame(func(f *roce.Frame) { f.RKey++ }), "request", "R_Key"},
		"another key told": {invalidated, editCQE(func(c *layout.CQE) { c.Immediate[3]++ }), "cqe", "invalidated key"},
		"no key told":      {invalidated, editCQE(func(c *layout.CQE) { c.HasInvalidated = false }), "cqe", "has_invalidated"},
		"binds":            {onB(counter(layout.CounterBinds)), add(1), "counter", "binds"},
		"invalidations":    {onB(counter(layout.CounterRemoteInvalidations)), add(-1), "counter", "remote_invalidations"},
	})
}
