// Package peer is a far end that is no adapter: a raw port of the simulated
// switch, which sends whatever frames it is given, well-formed or not.
package peer

import (
	"cmp"
	"encoding/binary"
	"math/rand/v2"

	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca/roce"
)

// Peer is a raw port with an address.
type Peer struct {
	*client.Port
	Address driver.Address
}

// Open adds a peer to the switch.
func Open(c *client.Client, address driver.Address) (*Peer, error) {
	port, err := c.OpenPort()
	if err != nil {
		return nil, err
	}
	return &Peer{port, address}, nil
}

// Encode returns a frame from the peer to a QP. It fills in the addresses and
// the customary values wherever f has zero.
func (p *Peer) Encode(f roce.Frame, to driver.Endpoint) []byte {
	const hopLimit, sourcePort = 64, 0xc000
	f.SrcMAC, f.DstMAC = cmp.Or(f.SrcMAC, p.Address.MAC), cmp.Or(f.DstMAC, to.Address.MAC)
	f.SrcIP, f.DstIP = cmp.Or(f.SrcIP, p.Address.IP), cmp.Or(f.DstIP, to.Address.IP)
	f.Tagged, f.VLAN = f.Tagged || p.Address.Tagged, cmp.Or(f.VLAN, p.Address.VLAN)
	f.TTL, f.SrcPort = cmp.Or(f.TTL, hopLimit), cmp.Or(f.SrcPort, sourcePort)
	f.PKey, f.DestQP = cmp.Or(f.PKey, roce.DefaultPKey), cmp.Or(f.DestQP, to.QPN)
	return f.Encode()
}

// Data returns size bytes of one endless, fixed, random stream, from a position
// on. A script names a payload by its position, and so can say where it must end up.
func Data(from, size int) []byte {
	const wordBytes = 8
	skip := from % wordBytes
	data := make([]byte, 0, skip+size+wordBytes)
	for word := from / wordBytes; len(data) < skip+size; word++ {
		data = binary.LittleEndian.AppendUint64(data, rand.NewPCG(uint64(word), uint64(word)).Uint64())
	}
	return data[skip:][:size]
}
