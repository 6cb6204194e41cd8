package qemu

import (
	"net"
	"net/netip"
	"slices"
	"sync"

	"github.com/hcasim/hcasim/cosim/client"
)

const (
	// maxHeld bounds the frames that wait for an answer; the oldest goes first.
	maxHeld = 256
	// maxAddresses bounds the addresses remembered of one guest.
	maxAddresses = 1024
)

// neighbor does for the adapters, towards one guest, what their hosts' kernels would: on any
// VLAN, it answers the guest's ARP requests and neighbour solicitations, and asks for the guest's
// Ethernet address. Putting that into a frame is safe, as the ICRC starts at the IP header.
type neighbor struct {
	nodes   int
	toGuest func(frame []byte)

	mu    sync.Mutex
	guest map[place]net.HardwareAddr
	held  []heldFrame
}

type place struct {
	vlan uint16
	ip   netip.Addr
}

type heldFrame struct {
	to    place
	frame []byte
}

func newNeighbor(nodes int, toGuest func([]byte)) *neighbor {
	return &neighbor{nodes: nodes, toGuest: toGuest, guest: map[place]net.HardwareAddr{}}
}

// fromGuest looks at a frame from the guest, and reports whether it goes on to the switch.
func (n *neighbor) fromGuest(frame []byte) bool {
	m := decode(frame)
	if m.kind < packet {
		return m.kind != runt
	}
	n.learn(place{m.vlan, m.from.ip}, m.from.mac)
	adapter, ok := n.adapterAt(m.to.ip)
	if ok && m.kind == question && m.from.ip.Is4() == m.to.ip.Is4() {
		n.toGuest(message{answer, m.vlan, host{adapter, m.to.ip}, m.from}.encode())
	}
	return !ok || m.kind == packet
}

// fromSwitch passes a frame on to the guest, at once or when its address is known.
func (n *neighbor) fromSwitch(frame []byte) {
	m := decode(frame)
	if _, ok := n.adapterAt(m.from.ip); !ok || m.kind != packet {
		n.toGuest(frame)
		return
	}

	n.mu.Lock()
	defer n.mu.Unlock()
	to := place{m.vlan, m.to.ip}
	if mac, ok := n.guest[to]; ok {
		copy(frame, mac)
		n.toGuest(frame)
		return
	}
	if len(n.held) == maxHeld {
		n.held = slices.Delete(n.held, 0, 1)
	}
	n.held = append(n.held, heldFrame{to, frame})
	// Asking once for each frame needs no timer: the sender's retries ask again.
	m.kind = question
	n.toGuest(m.encode())
}

func (n *neighbor) learn(address place, mac net.HardwareAddr) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.guest) == maxAddresses {
		clear(n.guest)
	}
	n.guest[address] = slices.Clone(mac)
	n.held = slices.DeleteFunc(n.held, func(h heldFrame) bool {
		if h.to == address {
			copy(h.frame, mac)
			n.toGuest(h.frame)
		}
		return h.to == address
	})
}

func (n *neighbor) adapterAt(ip netip.Addr) (net.HardwareAddr, bool) {
	for index := range n.nodes {
		if client.IP(index) == ip || client.IPv6(index) == ip {
			return client.MAC(index), true
		}
	}
	return nil, false
}
