package monitor_test

import (
	"bytes"
	"encoding/binary"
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

func placing(port int) match {
	return func(e cosim.Event) bool {
		return e.Kind == cosim.WriteIssued && e.ID == probe.WritePayload && e.Port == port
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

func is(kind cosim.EventKind, id int) match {
	return func(e cosim.Event) bool { return e.Kind == kind && e.ID == id }
}

func entryWith(has func(layout.CQE) bool) match {
	return func(e cosim.Event) bool {
		return is(cosim.WriteIssued, probe.WriteReport)(e) && len(e.Data) == layout.CQEBytes && has(layout.GetCQE(e.Data))
	}
}

func status(s layout.Status) match {
	return entryWith(func(c layout.CQE) bool { return c.Status == s })
}

func event(cause layout.Event) match {
	return entryWith(func(c layout.CQE) bool { return c.Kind == layout.EntryEvent && c.Cause == cause })
}

func register(kind cosim.EventKind, offset uint64) match {
	return func(e cosim.Event) bool { return e.Kind == kind && e.Address == offset }
}

func counter(c layout.Counter) match {
	return register(cosim.RegisterRead, layout.RegCounters+8*uint64(c))
}

func command(opcode layout.Command) match {
	return func(e cosim.Event) bool {
		return register(cosim.RegisterWrite, layout.RegCommand)(e) && layout.CommandWordFromWord(e.Value).Opcode == opcode
	}
}

func add(n int64) spoiler {
	return func(r recording, at int) recording {
		r[at].Value += uint64(n)
		return r
	}
}

// wholeBurst spoils every event of a burst that has data or an address.
func wholeBurst(spoil spoiler) spoiler {
	return func(r recording, at int) recording {
		issued := r[at]
		for i := len(r) - 1; i >= at; i-- {
			if e := r[i]; e.Port == issued.Port && e.Serial == issued.Serial && (e.Kind == cosim.WriteIssued || e.Kind == cosim.WriteLanded) {
				r = spoil(r, i)
			}
		}
		return r
	}
}

// landing spoils the landing of a write, given its issue.
func landing(spoil spoiler) spoiler {
	return func(r recording, at int) recording {
		return spoil(r, at+slices.IndexFunc(r[at:], func(e cosim.Event) bool {
			return e.Kind == cosim.WriteLanded && e.Port == r[at].Port && e.Serial == r[at].Serial
		}))
	}
}

func busError(r recording, at int) recording {
	r[at].Failed = true
	return r
}

// stop has the adapter do nothing more after the bursts under way, and ends the recording at its rest.
func stop(r recording, at int) recording {
	last, issued := r[at], map[uint64]bool{}
	return slices.Concat(r[:at], slices.DeleteFunc(slices.Clone(r[at:]), func(e cosim.Event) bool {
		issued[e.Serial] = issued[e.Serial] || e.Port == last.Port && e.Kind == cosim.WriteIssued
		return e.Port != last.Port || e.Kind != cosim.WriteLanded || issued[e.Serial]
	}), recording{{Kind: cosim.Settled, Port: last.Port, Time: last.Time + time.Microsecond}})
}

// shift moves an event and all later ones in time, together with the resend's fetch before it.
func shift(by time.Duration) spoiler {
	return func(r recording, at int) recording {
		for r[at-1].Kind != cosim.Settled {
			at--
		}
		for i := range r[at:] {
			r[at+i].Time += by
			r[at+i].Start += by
		}
		return r
	}
}

// editMailbox changes the contexts that the commands of one kind store.
func editMailbox(opcode layout.Command, edit func(mailbox []byte)) spoiler {
	return func(r recording, _ int) (edited recording) {
		var mailboxes [cosim.MaxNodes][8 * layout.RegMailboxWords]byte
		for _, e := range r {
			if at := e.Address - layout.RegMailbox; e.Kind == cosim.RegisterWrite && at < 8*layout.RegMailboxWords {
				binary.LittleEndian.PutUint64(mailboxes[e.Port][at:], e.Value)
			}
			if mailbox := mailboxes[e.Port]; command(opcode)(e) {
				edit(mailbox[:])
				for at := 0; at < len(mailbox); at += 8 {
					word := e
					word.Address, word.Value = layout.RegMailbox+uint64(at), binary.LittleEndian.Uint64(mailbox[at:])
					edited = append(edited, word)
				}
			}
			edited = append(edited, e)
		}
		return edited
	}
}

// editQPs makes it seem that software had given the QPs other attributes than the adapter has acted on.
func editQPs(edit func(*layout.QPContext)) spoiler {
	return editMailbox(layout.CommandStartSend, func(mailbox []byte) {
		c := layout.GetQPContext(mailbox)
		edit(&c)
		c.Put(mailbox)
	})
}

func editRegions(edit func(*layout.MRContext)) spoiler {
	return editMailbox(layout.CommandWriteMR, func(mailbox []byte) {
		c := layout.GetMRContext(mailbox)
		edit(&c)
		c.Put(mailbox)
	})
}

// editCQs leaves the event queue alone.
func editCQs(edit func(*layout.CQContext)) spoiler {
	return editMailbox(layout.CommandWriteCQ, func(mailbox []byte) {
		if c := layout.GetCQContext(mailbox); c.Capacity < 1000 {
			edit(&c)
			c.Put(mailbox)
		}
	})
}

func first(cosim.Event) bool { return true }

// nth matches the nth event that m does, counting from 1. It serves for one search.
func nth(n int, m match) match {
	return func(e cosim.Event) bool {
		if m(e) {
			n--
		}
		return n == 0
	}
}

// A fault spoils a recording at the first event that matches, and must break a rule.
type fault struct {
	at         match
	spoil      spoiler
	rule, text string
}

func plant(t *testing.T, good recording, faults map[string]fault) {
	t.Helper()
	require.NoError(t, good.replay().Err())
	for name, c := range faults {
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
