package timeline

import (
	"fmt"
	"slices"
	"time"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// The kinds of Reason.
const (
	linkFault   = "link_fault"
	busError    = "bus_error"
	rnrNAK      = "rnr_nak"
	sequenceNAK = "sequence_nak"
	errorNAK    = "error_nak"
	dropped     = "dropped"
	resent      = "resent"
	waited      = "waited"
	failed      = "failed"
)

// A Reason is something that held a request up or ended it, with all later ones like it.
type Reason struct {
	Kind string
	Port int
	// Time and Text are those of the first.
	Time  time.Duration
	Text  string
	Count int
	// like is what two of one kind have in common.
	like string
}

// mostAlike bounds the reasons of one kind. Those after it are counted with the last.
const mostAlike = 8

func (w *Way) note(r Reason) {
	last, ofKind := -1, 0
	for i, earlier := range w.Reasons {
		if earlier.Kind == r.Kind && earlier.Port == r.Port {
			if last, ofKind = i, ofKind+1; earlier.like == r.like {
				ofKind = mostAlike
				break
			}
		}
	}
	if ofKind < mostAlike {
		last, w.Reasons = len(w.Reasons), append(w.Reasons, r)
	}
	w.Reasons[last].Count++
}

// A setback is a QP's going back to an earlier packet, which holds up every request behind it.
type setback struct {
	request *probe.Request
	time    time.Duration
	cause   string
}

var linkDoes = map[cosim.Fault]string{
	cosim.Drop: "an injected fault dropped", cosim.Duplicate: "an injected fault duplicated", cosim.Delay: "an injected fault held back",
	cosim.Corrupt: "an injected fault corrupted", cosim.Overflow: "a full queue in the switch dropped",
}

// explain notes what a frame or a CQE of a request says of it. The causes are the monitor's.
func (summary *Summary) explain(way *Way, s *probe.Sighting) {
	note := func(kind, text string) {
		if s.Cause != "" {
			text += ": " + s.Cause
		}
		way.note(Reason{Kind: kind, Port: s.Port, Time: s.Time, Text: text, like: s.Cause})
	}
	switch f := s.Frame; {
	case s.CQE != nil && s.CQE.Status != layout.StatusSuccess:
		note(failed, fmt.Sprintf("failed with %v", s.CQE.Status))
	case f == nil:
	case s.Kind == cosim.FrameDelivered:
		if s.Cause != "" {
			note(dropped, fmt.Sprintf("dropped PSN %d", f.PSN))
		}
	case !f.Opcode.IsResponse():
		summary.explainSending(way, s)
	case f.Opcode == roce.Acknowledge && !f.Syndrome.IsAck():
		note(nakKind(f.Syndrome), fmt.Sprintf("answered PSN %d with %v", f.PSN, f.Syndrome))
	}
	for fault := cosim.Drop; s.Kind == cosim.FrameSent && fault != 0; fault <<= 1 {
		if does := linkDoes[fault&s.Fault]; does != "" {
			way.note(Reason{Kind: linkFault, Port: s.Port, Time: s.Time, Text: fmt.Sprintf("%s %v, PSN %d", does, s.Frame.Opcode, s.Frame.PSN), like: does})
		}
	}
}

func nakKind(syndrome roce.Syndrome) string {
	switch {
	case syndrome.IsRNR():
		return rnrNAK
	case syndrome == roce.NakSequence:
		return sequenceNAK
	}
	return errorNAK
}

func (summary *Summary) explainSending(way *Way, s *probe.Sighting) {
	if s.Cause != "" {
		summary.setbacks.put(s.QP, &setback{way.Request, s.Time, s.Cause})
	}
	back := summary.setbacks.get(s.QP)
	if back == nil || back == way.setback || back.time < way.Request.Rung {
		return
	}
	way.setback = back
	r := Reason{Kind: resent, Port: s.Port, Time: s.Time, like: back.cause}
	switch sentBefore := slices.ContainsFunc(way.sums, func(c crossing) bool {
		return c.name == FrameOut && c.port == s.Port && c.count > 1
	}); {
	case back.request == way.Request:
		r.Text = fmt.Sprintf("sent again from PSN %d, after %s", s.Frame.PSN, back.cause)
	case sentBefore:
		r.Text = fmt.Sprintf("sent again behind WQE %d, after %s", back.request.Index, back.cause)
	default:
		r.Kind, r.Text = waited, fmt.Sprintf("waited behind WQE %d, which was sent again after %s", back.request.Index, back.cause)
	}
	way.note(r)
}
