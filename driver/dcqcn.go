package driver

import (
	"cmp"
	"math"
	"time"

	"github.com/hcasim/hcasim/internal/layout"
)

// DCQCN holds the parameters of congestion control, which Config.Link.ECN turns on.
// docs/congestion.md has the rules and the defaults. Times go to the nearest 1024 ns.
type DCQCN struct {
	// CNPInterval is the least time between two CNPs of a QP.
	CNPInterval time.Duration
	// CNPDSCP goes into a CNP's IP header, and CNPPriority into its VLAN tag.
	CNPDSCP, CNPPriority int

	// FirstAlpha, from 0 to 1, is that of a QP at its full rate. A CNP cuts the rate by alpha/2.
	FirstAlpha float64
	// LogGain makes the gain g, by which alpha moves, 2^-LogGain.
	LogGain int
	// AlphaPeriod is the time without a CNP after which alpha decays.
	AlphaPeriod time.Duration
	// MinMbps is the rate below which no cut goes.
	MinMbps int

	// RoundTime and RoundKiB are the rounds of the timer and of the byte counter. Each takes the rate half way to its target.
	RoundTime time.Duration
	RoundKiB  int
	// FastRounds is the number of rounds of each in which the target stands.
	FastRounds int
	// AdditiveMbps is what a round adds to the target once one of the two is past those, and HyperMbps once both are.
	AdditiveMbps, HyperMbps int
	// IdleRounds of the timer in which a QP has had nothing to send return it to its full rate; 0 means never.
	IdleRounds int
}

const fullAlpha = math.MaxUint16

// DCQCN reads the adapter's parameters.
func (d *Device) DCQCN() (DCQCN, error) {
	if err := d.needCongestion("DCQCN"); err != nil {
		return DCQCN{}, err
	}
	var words [3]uint64
	for i, register := range [...]uint32{layout.RegDCQCN, layout.RegDCQCNDecrease, layout.RegDCQCNIncrease} {
		var err error
		if words[i], err = d.read(register); err != nil {
			return DCQCN{}, err
		}
	}
	point, down, up := layout.DCQCNFromWord(words[0]), layout.DCQCNDecreaseFromWord(words[1]), layout.DCQCNIncreaseFromWord(words[2])
	return DCQCN{
		CNPInterval: time.Duration(point.CNPTicks) * tick, CNPDSCP: int(point.CNPDSCP), CNPPriority: int(point.CNPPriority),
		FirstAlpha: float64(down.FirstAlpha) / fullAlpha, LogGain: int(down.LogGain),
		AlphaPeriod: time.Duration(down.AlphaTicks) * tick, MinMbps: int(down.MinMbps), IdleRounds: int(down.IdleRounds),
		RoundTime: time.Duration(up.Ticks) * tick, RoundKiB: int(up.KiB), FastRounds: int(up.FastRounds),
		AdditiveMbps: int(up.AdditiveMbps), HyperMbps: int(up.HyperMbps),
	}, nil
}

// SetDCQCN changes the parameters, for all QPs and at once. Start from what DCQCN returns.
func (d *Device) SetDCQCN(p DCQCN) error {
	if err := cmp.Or(d.needCongestion("DCQCN"), p.validate()); err != nil {
		return err
	}
	d.control.Lock()
	defer d.control.Unlock()
	word, err := d.read(layout.RegDCQCN)
	if err != nil {
		return err
	}
	ticks := func(duration time.Duration) uint16 { return uint16(duration.Round(tick) / tick) }
	point := layout.DCQCNFromWord(word)
	point.CNPTicks, point.CNPDSCP, point.CNPPriority = ticks(p.CNPInterval), uint8(p.CNPDSCP), uint8(p.CNPPriority)
	return cmp.Or(
		d.bus.WriteRegister(layout.RegDCQCN, point.Word()),
		d.bus.WriteRegister(layout.RegDCQCNDecrease, layout.DCQCNDecrease{
			FirstAlpha: uint16(math.Round(p.FirstAlpha * fullAlpha)), AlphaTicks: ticks(p.AlphaPeriod), LogGain: uint8(p.LogGain),
			MinMbps: uint32(p.MinMbps), IdleRounds: uint8(p.IdleRounds),
		}.Word()),
		d.bus.WriteRegister(layout.RegDCQCNIncrease, layout.DCQCNIncrease{
			Ticks: ticks(p.RoundTime), FastRounds: uint8(p.FastRounds), KiB: uint16(p.RoundKiB),
			AdditiveMbps: uint16(p.AdditiveMbps), HyperMbps: uint16(p.HyperMbps),
		}.Word()),
	)
}

func (p DCQCN) validate() error {
	const longest = (1<<12 - 1) * tick * time.Nanosecond
	period := func(name string, duration, least time.Duration) error {
		if duration < least || duration > longest {
			return errorf(ErrInvalid, "%s is %v; it must be from %v to %v", name, duration, least, longest)
		}
		return nil
	}
	if !(p.FirstAlpha >= 0 && p.FirstAlpha <= 1) {
		return errorf(ErrInvalid, "FirstAlpha is %v; it must be from 0 to 1", p.FirstAlpha)
	}
	return cmp.Or(
		period("CNPInterval", p.CNPInterval, 0),
		period("AlphaPeriod", p.AlphaPeriod, time.Microsecond),
		period("RoundTime", p.RoundTime, time.Microsecond),
		inRange("CNPDSCP", p.CNPDSCP, 0, 63),
		inRange("CNPPriority", p.CNPPriority, 0, maxServiceLevel),
		inRange("LogGain", p.LogGain, 0, 15),
		inRange("MinMbps", p.MinMbps, 1, 1_000_000),
		inRange("RoundKiB", p.RoundKiB, 1, math.MaxUint16),
		inRange("FastRounds", p.FastRounds, 0, 15),
		inRange("AdditiveMbps", p.AdditiveMbps, 1, math.MaxUint16),
		inRange("HyperMbps", p.HyperMbps, 1, math.MaxUint16),
		inRange("IdleRounds", p.IdleRounds, 0, math.MaxUint8),
	)
}
