package regress

import (
	"encoding/binary"
	"math/rand/v2"

	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/internal/ethernet"
	"github.com/hcasim/hcasim/tb/internal/scenario"
)

// addressing is the IP version and the VLAN of the nodes' first addresses.
type addressing struct{ ip, vlan int }

// atChecksumEdge returns the traffic class and hop limit with which the IPv4 header of a pair's ACKs adds up
// to so much more than a multiple of 65,535. Only there does folding the sum carry a second time.
func atChecksumEdge(p pair, beyond int) (trafficClass, hopLimit uint8) {
	const modulus, version, ackBytes, dontFragment, udp = 0xffff, 0x4500, 48, 0x4000, 17
	sum := version + ackBytes + dontFragment + udp
	for _, e := range p {
		ip := client.IP(e.node).As4()
		sum += int(binary.BigEndian.Uint32(ip[:]) % modulus)
	}
	missing := modulus - sum%modulus + beyond
	return uint8(missing), uint8(missing >> 8)
}

// drawAddressing moves half the seeds off untagged IPv4, as a whole or pair by pair.
// It has dice of its own, so a seed's work is the same on an adapter without a GID table.
func (d drawer) drawAddressing() {
	d.Rand = rand.New(rand.NewPCG(d.seed, 0x91d))
	if !d.target.GIDTable || d.chance(0.5) {
		return
	}
	vlan := func() int { return pick(d, 1<<d.IntN(12), ethernet.MaxVLAN, d.between(1, ethernet.MaxVLAN)) }
	d.addressing = addressing{pick(d, 0, 6, 6), pick(d, 0, vlan())}
	// With two IP versions, four VLANs fill the table.
	vlans := []int{0, vlan(), vlan(), vlan()}
	own, labelled := pick(d, 0, 0.5, 1), pick(d, 0, 0.5, 1)
	for p := range d.allPairs() {
		if d.chance(own) {
			p[0].IP, p[0].VLAN = pick(d, 4, 6), pick(d, vlans...)
			p[1].IP, p[1].VLAN = p[0].IP, p[0].VLAN
		}
		for i := range p {
			if p[i].ServiceLevel = uint8(d.IntN(8)); d.chance(labelled) {
				p[i].FlowLabel = pick(d, 1<<d.IntN(20), d.Uint32N(1<<20))
			}
		}
		if p[0].self || p[0].Connect == scenario.ThroughCM {
			p[1].ServiceLevel, p[1].FlowLabel = p[0].ServiceLevel, p[0].FlowLabel
		}
	}
}
