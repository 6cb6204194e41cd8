package cases

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/internal/ethernet"
	"github.com/hcasim/hcasim/tb/internal/peer"
	"github.com/hcasim/hcasim/tb/internal/scenario"
)

var today = Adapter{Immediate: true, StrictTransport: true, Flush: true, QPs: 1024}

func decisionsOf(adapter Adapter, first, count uint64) map[decision]bool {
	all := map[decision]bool{}
	for n := range count {
		plan := Draw(first+n, adapter)
		maps.Copy(all, plan.compile(scenario.New()).decisions)
	}
	return all
}

func numbered(prefix string, from, to int) (sides []string) {
	for n := from; n < to; n++ {
		sides = append(sides, fmt.Sprint(prefix, n))
	}
	return sides
}

// everyDecision lists the sides of every check that the adapter makes of a frame.
func everyDecision() (all []decision) {
	// A check's %s stands for each of the words after its colon.
	add := func(services []scenario.Service, sides []string, checks ...string) {
		for _, check := range checks {
			format, words, _ := strings.Cut(check, ": ")
			for word := range strings.SplitSeq(words, ", ") {
				for _, service := range services {
					for _, side := range sides {
						all = append(all, decision{service, strings.Replace(format, "%s", word, 1), side})
					}
				}
			}
		}
	}
	both, near := []string{"yes", "no"}, []string{"yes", "one more", "one less"}
	bits := func(from, to int) []string { return numbered("bit ", from, to) }
	states := []string{"reset", "init", "rtr", "rts", "sqd", "err"}

	// The parser
	for _, f := range peer.Fields(ethernet.Format{}) {
		switch {
		case f.Name == "dest_qp":
			add(every, bits(today.indexBits(), f.Bits), f.Name)
		case slices.Contains(dropped, f), slices.Contains(ignored, f.Name):
			add(rc, bits(0, f.Bits), f.Name)
		}
	}
	add(every, both, "whole frame", "whole headers", "longest payload")
	add(every, bits(0, 2), "whole words", "pad")
	add(every, []string{"yes"}, "trailer")
	add(rc, both, "QP exists")

	// Whose frame it is
	add(every, states, "%s in state: request, response")
	add(every, bits(0, 3), "service")
	add(connected, bits(0, 32), "request's source_ip")
	add(ud, bits(0, 32), "request's qkey")
	add(rc, bits(0, 32), "response's source_ip")
	add(slices.Concat(uc, ud), []string{"no"}, "response on RC")

	// Requests
	add(connected, slices.Concat(near, bits(0, 23)), "PSN")
	add(rc, both, "PSN ahead", "first NAK for a gap")
	add(slices.Concat(uc, ud), numbered("", 0, 32), "opcode")
	add(rc, numbered("", 0x13, 32), "opcode")
	add(connected, numbered("", 0, 12), "opcode within %s: no message, send, write")
	add(rc, []string{"12", "19", "20"}, "opcode within %s: no message, send, write")
	add(rc, both, "AckReq in %s: send_first, send_middle, send_last, send_last_imm, send_only, send_only_imm, "+
		"write_first, write_middle, write_last, write_last_imm, write_only, write_only_imm")
	add(every, both, "receive for send", "MTU in %s: send_only, send_only_imm", "receive's length for %s: send_only, send_only_imm")
	add(connected, both, "receive for write", "MTU in %s: send_last, send_last_imm, write_last, write_last_imm, write_only, write_only_imm",
		"a byte in %s: send_last, send_last_imm, write_last, write_last_imm", "RETH length at %s: write_first, write_middle",
		"receive's length for %s: send_first, send_middle, send_last", "key of an empty write")
	add(connected, near, "MTU in %s: send_first, send_middle, write_first, write_middle",
		"RETH length at %s: write_last, write_last_imm, write_only, write_only_imm")
	add(uc, bits(0, 32), "RETH length at write_only", "rkey")
	add(uc, bits(regionBits, 64), "address")
	for _, check := range []string{"QP allows", "key of", "region exists for", "PD of", "region allows", "region's start for", "region's end for", "no wrap in"} {
		add(rc, both, check+" %s: write, read, atomic")
		add(uc, both, check+" write")
	}
	add(rc, both, "longest %s: write, read", "no payload in %s: read, atomic", "room for %s: read, atomic", "key of an empty read")
	add(rc, bits(0, 3), "alignment")
	add(rc, bits(0, 64), "compare value")

	// Duplicates
	add(rc, []string{"send", "write", "read", "atomic"}, "duplicate")
	add(rc, both, "%s of a duplicate read: original, PSN, age", "%s of a duplicate atomic: original, PSN, age",
		"duplicate's %s: start, end, last PSN", "no payload in a duplicate")
	add(rc, bits(0, 32), "duplicate's key")
	add(rc, bits(regionBits, 64), "duplicate's address")

	// Responses
	add(rc, bits(0, 24), "response's PSN")
	add(rc, numbered("", 0, 0x44), "syndrome")
	add(rc, numbered("", 0x60, 0x6c), "syndrome")
	add(rc, both, "oldest unanswered PSN", "newest PSN", "nothing lost before %s: an ACK, a NAK, data", "first word of a gap",
		"first RNR NAK of a wait", "retry_cnt", "rnr_retry", "more RNR NAKs than any count", "window", "max_rd_atomic", "fence lifted",
		"ACK in %s: atomic_ack, read_response_first, read_response_last, read_response_only")
	add(rc, []string{"atomic_ack", "read_response_first", "read_response_middle", "read_response_last", "read_response_only"},
		"response for %s: an ACK, an atomic, an empty read, more of a read, the end of a read")
	add(rc, near, "length for %s: more of a read, the end of a read")
	add(rc, []string{"yes", "one more"}, "length for %s: an atomic, an empty read")
	return all
}

// A hundred seeds hold 25 plans.
func TestAHundredSeedsStandOnBothSidesOfEveryCheck(t *testing.T) {
	wanted := everyDecision()
	t.Logf("%d sides, %d cards", len(wanted), len(deck))
	for _, first := range []uint64{1, 26, 1003} {
		hit := decisionsOf(today, first, 25)
		assert.Empty(t, slices.DeleteFunc(slices.Clone(wanted), func(d decision) bool { return hit[d] }), "from plan %d on", first)
	}
}

func TestAnAdapterWithoutStrictTransportIsSparedWhatItGetsWrong(t *testing.T) {
	released := today
	released.StrictTransport = false
	for d := range decisionsOf(released, 0, 2*Hands) {
		if strings.HasPrefix(d.check, "duplicate's") || strings.HasPrefix(d.check, "ACK in") || d.check == "no payload in a duplicate" {
			assert.Equal(t, "yes", d.side, d.check)
		}
	}
}

func TestAnyPartOfAPlanIsAValidScenario(t *testing.T) {
	for n := range uint64(2 * Hands) {
		plan, s := Draw(n, Adapter{Immediate: n%3 > 0, StrictTransport: n%5 > 0, QPs: 32}), scenario.New()
		if d := newDice(n); n >= Hands {
			plan.Moves = slices.DeleteFunc(plan.Moves, func(Move) bool { return d.chance(0.5) })
		}
		plan.Compile(s)
		require.NoError(t, s.Validate(), "plan %d", n)
	}
}
