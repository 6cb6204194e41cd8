package cases

import (
	"slices"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
)

// anyMSN is that of a duplicate's response: the original's, the QP's latest, or one between. The monitors hold it to that.
const anyMSN = roce.PSN(psns)

// repeat answers a duplicate. Only a READ touches memory again.
func (p *player) repeat(k packet) {
	name := family(k.op)
	p.note("duplicate", name)
	if !fetches(k.op) {
		p.acknowledge(p.expected.Add(-1), roce.Ack)
		return
	}
	at := slices.IndexFunc(p.fetches, func(f fetch) bool {
		into := k.psn.Sub(f.psn)
		return family(f.op) == name && into >= 0 && p.atMost("PSN of a duplicate "+name, uint64(into)+1, uint64(roce.Packets(f.length(), p.MTU)))
	})
	switch {
	case !p.is("original of a duplicate "+name, at >= 0), !p.atMost("age of a duplicate "+name, uint64(len(p.fetches)-at), layout.MaxReads):
	case k.op != roce.ReadRequest:
		p.reply(roce.AtomicAcknowledge, k.psn, anyMSN, 0).Value = new(p.fetches[at].original)
	case p.withinOriginal(k, p.fetches[at].packet):
		p.readResponses(k, anyMSN)
	}
}

func (p *player) withinOriginal(k, original packet) bool {
	start, length := p.address(original), uint64(original.length())
	skipped := p.address(k) - start
	if skipped>>regionBits != 0 {
		p.same("duplicate's address", p.address(k)^start)
	}
	lastPSN := func(k packet) uint64 { return uint64(k.psn.Sub(original.psn) + roce.Packets(k.length(), p.MTU)) }
	return p.is("no payload in a duplicate", k.size == 0) &&
		k.Region == original.Region && p.same("duplicate's key", flipped(k.frame, "rkey")) &&
		p.atMost("duplicate's start", start, p.address(k)) && skipped <= length &&
		p.atMost("duplicate's end", skipped+uint64(k.length()), length) && p.atMost("duplicate's last PSN", lastPSN(k), lastPSN(original))
}
