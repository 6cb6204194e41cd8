package driver

import (
	"cmp"

	"github.com/hcasim/hcasim/internal/layout"
)

// The range of RateLimit.Kbps.
const (
	MinRateLimit = 125
	MaxRateLimit = 1_000_000_000
)

const maxBurst = 1<<20 - 1

// RateLimit bounds what a QP sends, as requests and as answers to READs and atomics.
// Each packet counts with 82 bytes for its headers and the wire's own; ACKs are free.
type RateLimit struct {
	// Kbps is the rate in kb/s, or 0 for no limit. The adapter rounds it down to a multiple of 62.5.
	Kbps int
	// Burst is how many bytes the QP may save up while it is idle, up to 1 MiB less one.
	// It may always send a packet, and 3 µs' worth of its rate.
	Burst int
}

// SetRateLimit limits a QP that is not in RESET, until it is reset. The limit holds
// for all that is posted after it. DCQCN works below it.
func (qp *QP) SetRateLimit(limit RateLimit) error {
	d := qp.device
	if err := cmp.Or(d.needCongestion("rate limits"), inRange("the burst", limit.Burst, 0, maxBurst)); err != nil {
		return err
	}
	if err := inRange("a rate limit in kb/s", limit.Kbps, MinRateLimit, MaxRateLimit); err != nil && limit.Kbps != 0 {
		return err
	}
	d.control.Lock()
	defer d.control.Unlock()
	switch {
	case qp.life.over():
		return errQPClosed
	case qp.knownState() == Reset:
		return errorf(ErrInvalid, "a QP in RESET takes no rate limit; connect it or move it to INIT first")
	}
	word := layout.RateLimit{QPN: qp.number, Rate: uint32(2 * limit.Kbps / 125), Burst: uint32(limit.Burst)}.Word()
	if err := d.bus.WriteRegister(layout.RegRateLimit, word); err != nil {
		return err
	}
	return qp.queryRate() // A doorbell could overtake the limit, and a command cannot.
}

func (qp *QP) queryRate() error {
	return qp.device.command(layout.CommandWord{Opcode: layout.CommandQueryQP, Number: qp.number}, nil)
}

// Rate is how the rate limiter holds a QP. It is zero for one that neither a limit nor DCQCN holds.
type Rate struct {
	// Kbps is what it may send at present, and TargetKbps what DCQCN is recovering towards.
	Kbps, TargetKbps int
	// Alpha, from 0 to 1, is DCQCN's estimate of congestion.
	Alpha float64
}

// Rate asks the adapter.
func (qp *QP) Rate() (Rate, error) {
	d := qp.device
	d.control.Lock()
	defer d.control.Unlock()
	if qp.life.over() {
		return Rate{}, errQPClosed
	}
	if err := d.needCongestion("rate limiter"); err != nil {
		return Rate{}, err
	}
	if err := qp.queryRate(); err != nil {
		return Rate{}, err
	}
	word, err := d.read(layout.RegRateReport)
	report := layout.RateReportFromWord(word)
	return Rate{Kbps: int(report.Rate) * 125 / 2, TargetKbps: int(report.Target) * 125 / 2, Alpha: float64(report.Alpha) / fullAlpha}, err
}
