package monitor

import (
	"encoding/binary"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// registerRead judges what the adapter says of itself.
func (n *node) registerRead(s *probe.Sighting) {
	switch at := s.Address; {
	case at == layout.RegStatus:
		n.checkDeviceStatus(layout.DeviceStatusFromWord(s.Value))
	case at == layout.RegTime:
		if now := s.Value - n.TimeOffset; now < uint64(s.Start) || now > uint64(s.Time) {
			n.fail(ruleReport, "gave the time as %d ns, to a read from %v to %v", now, s.Start, s.Time)
		}
	case at-layout.RegQPReport < 8*layout.RegQPReportWords:
		n.checkReport(int(at-layout.RegQPReport), s.Value)
	case at-layout.RegCounters < 8*layout.RegCountersWords:
		n.checkCounter(layout.Counter((at-layout.RegCounters)/8), s.Value)
	}
}

func (n *node) checkDeviceStatus(status layout.DeviceStatus) {
	events := n.rings[n.CQ(layout.EventQueue)]
	switch {
	case !status.Busy:
		n.endCommand()
	case n.resting && n.command.started > 0:
		v := n.violation(ruleProgress, "went idle, and is still busy with %v %#x", n.command.Opcode, n.command.Number)
		v.Arrow = ArrowCommand
		n.report(v)
	}
	switch {
	case events == nil || n.command.running:
	case status.EventsLost && !n.deaf():
		n.fail(ruleOverrun, "reports lost events, though the event queue was never full")
	case !status.EventsLost && events.hurt && n.resting:
		n.fail(ruleOverrun, "reports no lost event, though one has met a bus error")
	}
}

// checkReport judges one word of the answer to query_qp, if the QP has been at rest throughout.
func (n *node) checkReport(offset int, word uint64) {
	c, q := &n.command, n.command.queue
	if c.running || !c.still || q.touched >= c.started || q.Context.State == layout.StateReset || n.deaf() || q.hidden() {
		return
	}
	var raw [layout.QPReportBytes]byte
	binary.LittleEndian.PutUint64(raw[offset:], word)
	report, send, recv := layout.GetQPReport(raw[:]), &q.send, &q.recv
	within := func(psn uint32, least, most probe.Seq) bool {
		seq := least.Near(roce.PSN(psn))
		return least <= seq && seq <= most
	}
	var fields []field
	switch working := q.failure == "" && !send.flushing; {
	case offset == 0:
		fields = []field{{"send tail", report.Send.Tail, q.Tail()}}
		if !send.timer.watched && !send.flushingAgain {
			fields = append(fields, field{"send queue failed", report.Send.Failed, !working})
		}
	case offset == 8 && working && send.followed() && q.Reliable():
		fields = []field{
			{"next PSN", roce.PSN(report.Send.NextPSN), send.fresh.PSN()},
			{"an unacknowledged PSN that fits the responses", within(report.Send.UnackedPSN, send.sure, send.acked), true},
		}
	case offset == 16:
		fields = []field{{"QP failed", report.Recv.Failed, q.failure != ""}}
		if q.failure == "" && recv.followed() && q.Reliable() {
			fields = append(fields, field{"an expected PSN that fits the requests", within(report.Recv.ExpectedPSN, recv.sure, recv.expected), true})
		}
	}
	if wrong := mismatch(fields...); wrong != "" {
		q.fail(ruleReport, "answered %v with %s", c.Opcode, wrong)
	}
}
