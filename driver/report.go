package driver

import (
	"encoding/binary"

	"github.com/hcasim/hcasim/internal/layout"
)

// Report tells where a QP's work stands, to explain why it does not move.
type Report struct {
	State State
	// Draining says that a QP in SQD has started messages still to finish.
	Draining bool

	// SendsPending counts the send WQEs that the adapter has not finished.
	SendsPending int
	// SendSlotsUsed counts those and the finished ones that no poll has freed.
	// SignaledSlots counts the used slots that asked for a completion.
	SendSlotsUsed, SignaledSlots int
	// UnackedPSN is the oldest PSN not acknowledged, and NextPSN the first never sent.
	UnackedPSN, NextPSN uint32
	// Retries and RNRNAKs count from the last progress.
	Retries, RNRNAKs int
	// RNRWait says that the QP is sitting out the timer of an RNR NAK.
	RNRWait bool

	// RecvsAvailable counts the receives, the SRQ's if there is one, that no message has taken.
	RecvsAvailable int
	// ExpectedPSN is that of the next request from the peer.
	ExpectedPSN uint32
}

// Report asks the adapter about the QP.
func (qp *QP) Report() (Report, error) {
	qp.device.control.Lock()
	defer qp.device.control.Unlock()
	if qp.life.over() {
		return Report{}, errQPClosed
	}
	r, err := qp.queryAdapter()
	if err != nil {
		return Report{}, err
	}
	used, signaled := qp.send.usage()
	return Report{
		State: qp.knownState(), Draining: r.Send.Draining,
		SendsPending: int(r.Send.Tail - r.Send.Head), SendSlotsUsed: used, SignaledSlots: signaled,
		UnackedPSN: r.Send.UnackedPSN, NextPSN: r.Send.NextPSN,
		Retries: int(r.Send.Retries), RNRNAKs: int(r.Send.RNRNAKs), RNRWait: r.Send.RNRWait,
		RecvsAvailable: int(r.Recv.Tail - r.Recv.Head), ExpectedPSN: r.Recv.ExpectedPSN,
	}, nil
}

// Query returns the QP's present state, and its other attributes as they were
// set. Report has the present PSNs.
func (qp *QP) Query() (Attr, error) {
	qp.device.control.Lock()
	defer qp.device.control.Unlock()
	if err := qp.refresh(); err != nil {
		return Attr{}, err
	}
	attr := qp.attr
	attr.State = qp.knownState()
	attr.CurState = attr.State
	return attr, nil
}

// queryAdapter fetches the adapter's report, and follows it into SQE or ERR.
func (qp *QP) queryAdapter() (layout.QPReport, error) {
	d := qp.device
	if err := d.command(layout.CommandWord{Opcode: layout.CommandQueryQP, Number: qp.number}, nil); err != nil {
		return layout.QPReport{}, err
	}
	var bytes []byte
	for i := range uint32(layout.RegQPReportWords) {
		word, err := d.read(layout.RegQPReport + i*wordBytes)
		if err != nil {
			return layout.QPReport{}, err
		}
		bytes = binary.LittleEndian.AppendUint64(bytes, word)
	}
	report := layout.GetQPReport(bytes)
	switch {
	case report.Recv.Failed, report.Send.Failed && qp.config.Type == RC:
		qp.enter(Err)
	case report.Send.Failed && qp.knownState() != Err:
		qp.enter(SQE)
	}
	return report, nil
}
