package bench

import (
	"errors"
	"math"
	"slices"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/driver"
)

const mostInline = 256

var (
	tableSizes = []int{0, 1, 4, 8, 16, 32, 64, 128, mostInline, 4096}
	curveSizes = []int{8, 32, 128, 512, 1024, 4096, 16384, largest}
)

func measureInline(r *run) error {
	for _, name := range []string{"pcie", "pcix"} {
		r.step("%s", name)
		config := r.config
		var err error
		if config.Host, err = cosim.HostPreset(name); err != nil {
			return err
		}
		table := Table{
			Title:   "Write with immediate on the " + name + " host, doorbell to target CQE in ns, without push",
			Columns: []string{"bytes", "gather", "inline", "saved"},
			senses:  []sense{lowerIsBetter, lowerIsBetter, unjudged},
		}
		least := math.Inf(1)
		err = r.with(setup{sim: config, inline: mostInline, noPush: true}, func(p *pair) error {
			for size := range mostInline + 1 {
				costs, err := p.singles(message{op: driver.WriteWithImm, size: size}, message{op: driver.WriteWithImm, size: size, inline: true})
				if err != nil {
					return err
				}
				gather, inline := nanoseconds(costs[0].latency), nanoseconds(costs[1].latency)
				if size > 0 {
					least = min(least, gather-inline)
				}
				if slices.Contains(tableSizes, size) {
					table.add(float64(size), gather, inline, gather-inline)
				}
			}
			tooLarge, err := p.single(message{op: driver.WriteWithImm, size: 4096})
			table.add(4096, nanoseconds(tooLarge.latency), notApplicable, notApplicable)
			return err
		})
		if err != nil {
			return err
		}
		r.Tables = append(r.Tables, table)
		r.add(Figure{
			Name: "Least saving at any size from 1 to 256 bytes, " + name, Value: 100 * least / nanoseconds(config.Host.ReadLatency),
			Unit: "% of a host read", AtLeast: new(90.0), difference: true,
		})
	}
	return nil
}

// messagesFor returns how many messages make a stream whose start matters little.
func messagesFor(size int) int { return min(max((2<<20)/max(size, 1), 64), 4096) }

func measureImmediate(r *run) error {
	table := Table{
		Title: "Each pair is the immediate, then the helper. Times end at the target's CQE, without push",
		Columns: []string{
			"bytes", "imm ns", "helper ns", "imm packets", "helper packets", "imm DMAs", "helper DMAs", "imm million/s", "helper million/s",
		},
		senses: append(slices.Repeat([]sense{lowerIsBetter}, 6), higherIsBetter, higherIsBetter),
	}
	extraPackets, lead, speedup := math.Inf(-1), math.Inf(1), math.Inf(1)
	err := r.with(setup{sim: r.config, noPush: true}, func(p *pair) error {
		for _, size := range tableSizes {
			r.step("%d bytes", size)
			immediate, helper := message{op: driver.WriteWithImm, size: size}, message{op: driver.WriteThenSend, size: size}
			costs, err := p.singles(immediate, helper, message{op: driver.Write, size: size})
			if err != nil {
				return err
			}
			immediateRate, immediateErr := p.rate(immediate, messagesFor(size))
			helperRate, helperErr := p.rate(helper, messagesFor(size))
			if err := errors.Join(immediateErr, helperErr); err != nil {
				return err
			}
			i, h, plain := costs[0], costs[1], costs[2]
			table.add(float64(size), nanoseconds(i.latency), nanoseconds(h.latency), i.packets, h.packets, i.bursts, h.bursts,
				immediateRate/1e6, helperRate/1e6)
			extraPackets = max(extraPackets, i.packets-plain.packets)
			lead, speedup = min(lead, nanoseconds(h.latency-i.latency)), min(speedup, 100*(immediateRate/helperRate-1))
		}
		return nil
	})
	r.Tables = append(r.Tables, table)
	r.add(Figure{Name: "Packets that the immediate adds to a plain write", Value: extraPackets, AtMost: new(0.0)})
	r.add(Figure{Name: "Its least lead over the helper, in time", Value: lead, Unit: "ns", AtLeast: new(1.0), difference: true})
	r.add(Figure{Name: "Its least lead over the helper, in rate", Value: speedup, Unit: "%", AtLeast: new(0.1), difference: true})
	return err
}

func measureSizes(r *run) error {
	columns := []string{"bytes", "WRITE with immediate", "SEND", "READ"}
	latency := Table{Title: "Latency in ns, from doorbell to the CQE beside the data", Columns: columns, senses: slices.Repeat([]sense{lowerIsBetter}, 3)}
	bandwidth := Table{Title: "Goodput in Gb/s, on one QP", Columns: columns, senses: slices.Repeat([]sense{higherIsBetter}, 3)}
	err := r.with(setup{sim: r.config}, func(p *pair) error {
		for _, size := range curveSizes {
			r.step("%d bytes", size)
			latencies, goodputs := []float64{float64(size)}, []float64{float64(size)}
			for _, op := range []driver.Op{driver.WriteWithImm, driver.Send, driver.Read} {
				m := message{op: op, size: size}
				one, err := p.single(m)
				if err != nil {
					return err
				}
				rate, err := p.rate(m, messagesFor(size))
				if err != nil {
					return err
				}
				latencies, goodputs = append(latencies, nanoseconds(one.latency)), append(goodputs, gbps(rate, size))
			}
			latency.add(latencies...)
			bandwidth.add(goodputs...)
		}
		return nil
	})
	r.Tables = append(r.Tables, latency, bandwidth)
	return err
}
