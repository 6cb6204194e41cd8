package regress

import (
	"math/rand/v2"

	"github.com/hcasim/hcasim/internal/ethernet"
	"github.com/hcasim/hcasim/tb/internal/scenario"
)

// addressing is the IP version and the VLAN of the nodes' first addresses.
type addressing struct{ ip, vlan int }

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
