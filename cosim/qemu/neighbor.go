package qemu

import (
	"net"
	"net/netip"
	"slices"
	"sync"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"github.com/hcasim/hcasim/cosim/client"
)

const (
	// maxHeld bounds the frames that wait for an ARP reply; the oldest goes first.
	maxHeld = 256
	// maxAddresses bounds the addresses remembered of one guest.
	maxAddresses = 1024
)

var broadcast = net.HardwareAddr{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}

// neighbor does for the adapters, towards one guest, what their hosts' kernels
// would: it answers the guest's ARP requests, and asks for the guest's Ethernet
// address. Putting that into a frame is safe, as the ICRC starts at the IP header.
type neighbor struct {
	nodes   int
	toGuest func(frame []byte)

	mu    sync.Mutex
	guest map[netip.Addr]net.HardwareAddr
	held  []heldFrame
}

type heldFrame struct {
	to    netip.Addr
	frame []byte
}

func newNeighbor(nodes int, toGuest func([]byte)) *neighbor {
	return &neighbor{nodes: nodes, toGuest: toGuest, guest: map[netip.Addr]net.HardwareAddr{}}
}

// fromGuest looks at a frame from the guest, and reports whether it goes on to the switch.
func (n *neighbor) fromGuest(frame []byte) bool {
	ethernet, ip, arp := decode(frame)
	switch {
	case ethernet == nil:
		return false
	case ip != nil:
		n.learn(ip.SrcIP, ethernet.SrcMAC)
	case arp != nil:
		n.learn(arp.SourceProtAddress, arp.SourceHwAddress)
		adapter, ok := n.adapterAt(arp.DstProtAddress)
		if ok && arp.Operation == layers.ARPRequest {
			n.toGuest(encodeARP(layers.ARPReply, adapter, arp.DstProtAddress, arp.SourceHwAddress, arp.SourceProtAddress))
		}
		return !ok
	}
	return true
}

// fromSwitch passes a frame on to the guest, at once or when its address is known.
func (n *neighbor) fromSwitch(frame []byte) {
	ethernet, ip, _ := decode(frame)
	if ip == nil {
		n.toGuest(frame)
		return
	}
	if _, ok := n.adapterAt(ip.SrcIP); !ok {
		n.toGuest(frame)
		return
	}

	n.mu.Lock()
	defer n.mu.Unlock()
	to, _ := netip.AddrFromSlice(ip.DstIP)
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
	n.toGuest(encodeARP(layers.ARPRequest, ethernet.SrcMAC, ip.SrcIP, broadcast, ip.DstIP))
}

func (n *neighbor) learn(ip []byte, mac net.HardwareAddr) {
	address, _ := netip.AddrFromSlice(ip)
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

func (n *neighbor) adapterAt(ip []byte) (net.HardwareAddr, bool) {
	address, _ := netip.AddrFromSlice(ip)
	for index := range n.nodes {
		if client.IP(index) == address {
			return client.MAC(index), true
		}
	}
	return nil, false
}

// decode returns the headers that the frame has in full. ARP is that of IPv4 over Ethernet.
func decode(frame []byte) (ethernet *layers.Ethernet, ip *layers.IPv4, arp *layers.ARP) {
	ethernet = new(layers.Ethernet)
	if ethernet.DecodeFromBytes(frame, gopacket.NilDecodeFeedback) != nil {
		return nil, nil, nil
	}
	switch ethernet.EthernetType {
	case layers.EthernetTypeIPv4:
		if ip = new(layers.IPv4); ip.DecodeFromBytes(ethernet.Payload, gopacket.NilDecodeFeedback) == nil {
			return ethernet, ip, nil
		}
	case layers.EthernetTypeARP:
		if arp = new(layers.ARP); arp.DecodeFromBytes(ethernet.Payload, gopacket.NilDecodeFeedback) == nil &&
			int(arp.HwAddressSize) == len(broadcast) && arp.ProtAddressSize == net.IPv4len {
			return ethernet, nil, arp
		}
	}
	return ethernet, nil, nil
}

func encodeARP(operation uint16, fromMAC net.HardwareAddr, fromIP []byte, toMAC net.HardwareAddr, toIP []byte) []byte {
	buffer := gopacket.NewSerializeBuffer()
	// Only an address of the wrong length could fail, and decode lets none through.
	_ = gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true},
		&layers.Ethernet{SrcMAC: fromMAC, DstMAC: toMAC, EthernetType: layers.EthernetTypeARP},
		&layers.ARP{
			AddrType: layers.LinkTypeEthernet, Protocol: layers.EthernetTypeIPv4, Operation: operation,
			SourceHwAddress: fromMAC, SourceProtAddress: fromIP, DstHwAddress: toMAC, DstProtAddress: toIP,
		})
	return buffer.Bytes()
}
