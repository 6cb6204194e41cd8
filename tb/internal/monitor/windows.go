package monitor

import (
	"fmt"
	"slices"
	"time"

	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// window is a memory window. No port shows when the adapter changes it, so it has every
// binding that it may have, and the changes that may or may not have been made yet.
type window struct {
	layout.MWContext
	bindings []*binding
	pending  []*change
	// calm is when a change was last pending.
	calm time.Duration
	// freed is set by the start of drop_mw, and gone by its end.
	freed, gone bool
}

// A binding is one state of a window. One that is not bound has a key and no rights.
type binding struct {
	region
	bound bool
	qpn   uint16
	// It is the work of madeBy, or the window's first. No lookup after endedBy finds it, and it is dead once that has completed.
	madeBy, endedBy *change
}

func windowIndex(key uint32) uint32 { return key >> 8 }

// window returns the one that answers for a key, or nil.
func (t *regions) window(key uint32) *window {
	if len(t.windows) == 0 {
		return nil
	}
	if w := t.windows[windowIndex(key)]; w != nil && (!w.gone || t.byKey[key] == nil) {
		return w
	}
	return nil
}

// allocateWindow follows write_mw.
func (n *node) allocateWindow(number uint16, context layout.MWContext) {
	t := &n.regions
	if old := t.windowByNumber[number]; old != nil {
		delete(t.windows, windowIndex(old.Key))
	}
	w := &window{MWContext: context, bindings: []*binding{{region: region{MRContext: layout.MRContext{Key: context.Key}}}}}
	t.windows[windowIndex(context.Key)], t.windowByNumber[number] = w, w
	n.keyRegistered(context.Key)
	// The first window changes how a SEND with Invalidate is refused.
	for _, q := range n.activeQueues {
		q.recv.confused = q.recv.confused || slices.ContainsFunc(q.recv.refusals, func(r *refusal) bool { return r.lacksWindows })
	}
}

// freeWindow follows the start of drop_mw, and then its end.
func (t *regions) freeWindow(number uint16, ended bool) {
	w := t.windowByNumber[number]
	if w == nil {
		return
	}
	w.freed, w.gone = true, ended
	for _, b := range w.bindings {
		b.dead = b.dead || ended
	}
}

// denial says why a binding does not allow an access, or returns "".
func (w *window) denial(b *binding, of buffer, sge layout.SGE) string {
	switch {
	case b.Key != sge.Key || !b.bound:
		return "is not bound under that key"
	case of.right == localRead || of.right == localWrite:
		return "serves only peers"
	case w.PD != of.pd:
		return "is in another PD"
	case w.Kind == layout.MWKindType2 && b.qpn != of.qpn:
		return fmt.Sprintf("serves only QP %#x", b.qpn)
	case !b.gives(of.right):
		return "lacks " + string(of.right)
	case !b.holds(sge) && of.right != flushRegion:
		return fmt.Sprintf("does not hold %d bytes at %#x", sge.Length, sge.Address)
	}
	return ""
}

func (w *window) explain(key uint32, why string) string {
	if why == "" {
		return ""
	}
	return fmt.Sprintf("the window of the key %#x %s", key, why)
}

// refusal says why a packet that arrives now must be refused, or returns "".
func (w *window) refusal(of buffer, sge layout.SGE) string {
	why := "has been invalidated"
	for _, b := range w.bindings {
		if b.dead || b.endedBy != nil || w.takenBack(b, of.qpn) {
			continue
		}
		if why = w.denial(b, of, sge); why == "" {
			break
		}
	}
	return w.explain(sge.Key, why)
}

// takenBack reports whether a SEND that has reached a QP ends a binding before the QP's next packet.
func (w *window) takenBack(b *binding, qpn uint16) bool {
	return slices.ContainsFunc(w.pending, func(c *change) bool {
		return c.remote && c.queue.Number == qpn && c.queue.recv.followed() && !c.queue.Gone && b.madeBy.before(c)
	})
}

// doubt says why the window may have denied an access since a time, or returns "".
func (w *window) doubt(of buffer, sge layout.SGE, since time.Duration) string {
	if w.freed || len(w.pending) > 0 || w.calm > since {
		return w.explain(sge.Key, "has been bound, invalidated or freed meanwhile")
	}
	for _, b := range w.bindings {
		if why := w.denial(b, of, sge); why != "" && b.endedBy == nil {
			return w.explain(sge.Key, why)
		}
	}
	return ""
}

// granting yields the bindings that allow an access or have allowed it, those that still may first.
func (w *window) granting(of buffer, sge layout.SGE) func(func(*region) bool) {
	return func(yield func(*region) bool) {
		for _, ended := range [...]bool{false, true} {
			for _, b := range slices.Backward(w.bindings) {
				if (b.endedBy != nil) == ended && w.denial(b, of, sge) == "" && !yield(&b.region) {
					return
				}
			}
		}
	}
}

// ambiguous reports whether a key may lead to either of two places.
func (t *regions) ambiguous(key uint32) bool {
	w := t.window(key)
	if w == nil {
		return false
	}
	places := map[uint64]bool{}
	for _, b := range w.bindings {
		if b.bound && b.Key == key && b.endedBy == nil {
			places[b.Displacement] = true
		}
	}
	return len(places) > 1
}

// anyWindowAllows is anyAllows for the windows, whichever QP they serve.
func (t *regions) anyWindowAllows(span probe.Span, pd uint16, wanted right) bool {
	for _, w := range t.windows {
		for _, b := range w.bindings {
			sge := layout.SGE{Key: b.Key, Address: span.Address - b.Displacement, Length: uint32(span.Length)}
			if !b.dead && w.denial(b, buffer{pd: pd, qpn: b.qpn, right: wanted}, sge) == "" {
				return true
			}
		}
	}
	return false
}

// forget drops the dead bindings that no pending change can have met, but for the latest, which late checks still ask about.
func (w *window) forget() {
	const kept = 8
	for len(w.bindings) > kept {
		at := slices.IndexFunc(w.bindings, func(b *binding) bool {
			return b.dead && !slices.ContainsFunc(w.pending, func(c *change) bool { return c.mayMeet(b) })
		})
		if at < 0 || at >= len(w.bindings)-kept {
			return
		}
		w.bindings = slices.Delete(w.bindings, at, at+1)
	}
}
