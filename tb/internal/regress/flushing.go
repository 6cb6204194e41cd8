package regress

import "github.com/hcasim/hcasim/tb/internal/scenario"

const wordBytes = 8

// drawFlushing turns some of the ordinary rounds' READs into flushes, and writes into atomic writes.
func (d drawer) drawFlushing() {
	d.host.NoOverloadControl = d.target.Recall && d.chance(0.25)
	if !d.target.Flush || d.chance(0.4) {
		return
	}
	for i := range d.pairs {
		if p := &d.pairs[i]; p.service() == scenario.RC && p[0].Connect == "" {
			p[0].RemoteFlush, p[1].RemoteFlush = true, true
			p[0].DeliverByFlush, p[1].DeliverByFlush = d.chance(0.5), d.chance(0.5)
		}
	}
	share := pick(d, 0.2, 0.5, 0.9)
	for _, r := range d.rounds {
		if r.pairs != nil || r.blackout > 0 {
			continue
		}
		for i, m := range r.messages {
			if !d.pairs[m.pair][0].RemoteFlush || !d.chance(share) {
				continue
			}
			switch post := &r.messages[i].post; post.Post {
			case scenario.Read:
				asFlush(post, d.chance(0.3))
			case scenario.Write:
				asAtomicWrite(post)
			default:
			}
		}
	}
}

func asFlush(post *scenario.Step, wholeRegion bool) {
	post.Size = []int{post.Bytes()}
	post.Post, post.Align, post.Inline, post.Straddle, post.WholeRegion = scenario.Flush, nil, false, false, wholeRegion
}

func asAtomicWrite(post *scenario.Step) {
	if post.Size = nil; len(post.Align) > 1 && !post.Inline {
		post.Size = []int{3, wordBytes - 3}
	}
	post.Post, post.Straddle = scenario.AtomicWrite, false
	post.Align = post.Align[:min(len(post.Align), len(post.Lengths()))]
	if post.RemoteAlign != nil {
		post.RemoteAlign = new(*post.RemoteAlign &^ (wordBytes - 1))
	}
}

// badConfirmed has a flush or an atomic write fail, with more of both behind it.
func badConfirmed(s *stage) {
	if !s.target.Flush {
		badRemoteKey(s)
		return
	}
	s.ensureBytes(2)
	post, flush := &s.victim.post, choose(s, true, false)
	if flush {
		asFlush(post, false)
	} else {
		asAtomicWrite(post)
		post.Inline = post.Size == nil && choose(s, false, true)
	}
	for _, step := range []scenario.Step{{Post: scenario.Flush}, {Post: scenario.AtomicWrite, Inline: choose(s, false, true)}} {
		s.after = append(s.after, s.flight(s.a, message{post: step}))
	}
	s.a.MaxInline, s.b.RemoteFlush = max(s.a.MaxInline, wordBytes), true

	o := outcome{sender: "rem_inv_req_err", event: "qp_access_err"}
	switch way := choose(s, "key", "key", "form", "slots", "corrupt"); {
	case way == "corrupt":
		o, post.Inline, post.Corrupt = outcome{sender: "loc_qp_op_err"}, false, choose(s, corruptions...)
	case way == "key":
		o.sender, post.BadRemote = "rem_access_err", choose(s, flaws...)
	case way == "slots":
		s.before, s.reuse, s.b.MaxDestRdAtomic = nil, nil, 0
	case flush:
		s.b.RemoteFlush = false
	case choose(s, true, false):
		post.RemoteAlign = new(choose(s, 1, 2, 4))
	default:
		s.resize(choose(s, 4, 7, 9))
		o = outcome{sender: "loc_len_err"}
	}
	s.fail(o)
}
