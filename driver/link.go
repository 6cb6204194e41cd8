package driver

import (
	"cmp"
	"time"

	"github.com/hcasim/hcasim/hca"
	"github.com/hcasim/hcasim/internal/layout"
)

const (
	defaultGbps, maxGbps = 100, 2000
	// publishedMark is the K_max of the DCQCN paper.
	publishedMark = 200_000
)

func (d *Device) needCongestion(feature string) error {
	if d.identity.Congestion {
		return nil
	}
	return errorf(ErrUnsupported, "this adapter has no congestion control, and so no %s", feature)
}

// startLink leaves the registers as they are after reset, unless the link needs more.
func (d *Device) startLink() error {
	link := d.config.Link
	link.Gbps, link.Patience = cmp.Or(link.Gbps, defaultGbps), cmp.Or(link.Patience, 64*time.Microsecond)
	switch {
	case !(link.Gbps >= 0.1 && link.Gbps <= maxGbps):
		return errorf(ErrInvalid, "the link's rate is %v Gb/s; it must be from 0.1 to %d", link.Gbps, maxGbps)
	case link.RoundTrip < 0:
		return errorf(ErrInvalid, "the link's round trip is %v; it cannot be negative", link.RoundTrip)
	case link.Patience < time.Microsecond || link.Patience > 130*time.Microsecond:
		return errorf(ErrInvalid, "the link's patience is %v; it must be from 1µs to 130µs", link.Patience)
	case link.PFC != 0 && link.Pause:
		return errorf(ErrInvalid, "a link has PFC or plain pause, not both")
	case link.PFC != 0 || link.Pause:
		if err := d.needCongestion("PFC or pause frames"); err != nil {
			return err
		}
		if err := d.bus.WriteRegister(layout.RegFlowControl, flowControlFor(link).Word()); err != nil {
			return err
		}
	}
	if !link.ECN && (link.Gbps <= defaultGbps || !d.identity.Congestion) {
		return nil
	}
	if err := d.needCongestion("ECN"); err != nil {
		return err
	}
	const maxMbps = 1<<20 - 1
	word, err := d.read(layout.RegDCQCN)
	if err != nil {
		return err
	}
	settings := layout.DCQCNFromWord(word)
	settings.Notify, settings.React, settings.LineMbps = link.ECN, link.ECN, uint32(min(link.Gbps*1000, maxMbps))
	if err := d.bus.WriteRegister(layout.RegDCQCN, settings.Word()); err != nil || !link.ECN || link.MarkBytes <= 0 || link.MarkBytes >= publishedMark {
		return err
	}
	// Alpha falls soon after the first deep cuts, so that later ones are gentle and leave the senders level.
	p, err := d.DCQCN()
	p.LogGain, p.AlphaPeriod, p.RoundTime, p.AdditiveMbps = 4, 10*time.Microsecond, 70*time.Microsecond, 100
	if link.PFC == 0 && !link.Pause {
		p.AlphaPeriod = 25 * time.Microsecond // Nearly all is lost until the rates are down, so cuts must stay deep for longer.
	}
	if err != nil {
		return err
	}
	return d.SetDCQCN(p)
}

// flowControlFor pauses the peer while the receive buffer still has room for all that can follow: a round
// trip of the link, the frame that drew the pause, two that delay the pause frame and one that the peer has begun.
func flowControlFor(link hca.Link) layout.FlowControl {
	const (
		room, earliest, latest = 96 << 10, 8 << 10, 48 << 10
		longestFrame           = 4200
		fillUnit               = 64
		// The shortest frames take 84 bytes of the wire, and two units of the buffer.
		swelling = 2.0 * fillUnit / 84
		reaction = 100 * time.Nanosecond
	)
	underWay := float64(link.RoundTrip+reaction)*link.Gbps/8 + 4*longestFrame
	above := uint16(min(max(room-swelling*underWay, earliest), latest) / fillUnit)
	return layout.FlowControl{
		Priorities: link.PFC, Plain: link.Pause, Patience: uint8(link.Patience.Round(tick) / tick),
		Speed: uint16(32 * link.Gbps), PauseAbove: above, ResumeAt: above / 2,
	}
}
