package regress

import (
	"slices"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/tb/internal/scenario"
)

// everyShape returns a request of each opcode and size class that the pair can
// carry. Chance alone seldom brings a fault to each of them on UC and UD.
func (s *stage) everyShape() []*flight {
	shapes := []scenario.Step{{}, {Size: []int{20}, Inline: true}, {Size: []int{s.a.MTU / 4}}}
	if s.a.Type != scenario.UD {
		shapes = append(shapes, scenario.Step{Size: []int{s.a.MTU + 1}})
	}
	ops := s.operations(s.a.Type)
	slices.Sort(ops)
	var flights []*flight
	for _, op := range slices.Compact(ops) {
		for _, post := range shapes {
			if post.Post = op; op == scenario.SendImm || op == scenario.WriteImm {
				post.Imm = new(uint32(len(flights)))
			}
			if op != scenario.WriteSend {
				flights = append(flights, s.flight(s.a, message{post: post, receive: scenario.Step{Post: scenario.Recv}}))
			}
		}
	}
	return flights
}

// everyShapeFails spoils each WQE, and brings the QP back from SQE for the next.
func everyShapeFails(s *stage) {
	s.ended = true
	turn := s.variant % 1024
	for _, f := range s.everyShape() {
		status := "loc_qp_op_err"
		switch turn++; {
		case f.post.Inline:
			f.post.Level = "delivery" // spoiled, it would be inline no longer
		case f.post.Bytes() > 0 && turn%3 > 0:
			f.post.BadLocal, status = readFlaws[turn/3%len(readFlaws)], "loc_prot_err"
		default:
			f.post.Corrupt = corruptions[turn/3%len(corruptions)]
		}
		s.step(f.post, f.completion(status), scenario.Step{QP: s.a.Name, Modify: "rts"})
	}
}

// everyShapeIsHit aims one fault at all frames, and leaves what comes of it to the monitors.
func everyShapeIsHit(s *stage) {
	flights := s.everyShape()
	fault := scenario.Step{Node: s.a.Node, Fault: choose(s, "drop", "duplicate", "reorder", "corrupt")}
	for _, f := range flights {
		fault.Count += roce.Packets(f.post.Bytes(), s.a.MTU)
	}
	s.step(scenario.Step{Settle: true}, fault)
	s.postReceives(flights)
	s.postSends(flights)
}
