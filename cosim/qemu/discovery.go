package qemu

import (
	"net"
	"net/netip"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
)

var broadcast = net.HardwareAddr{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}

// A host is one end of a frame. Its Ethernet address may be unknown.
type host struct {
	mac net.HardwareAddr
	ip  netip.Addr
}

// A message is what a frame says of its ends. In a question, which is an ARP request or a
// neighbour solicitation, to is the address that is asked for. In an answer, from is.
type message struct {
	kind     kind
	vlan     uint16
	from, to host
}

type kind int

const (
	runt kind = iota
	other
	packet
	question
	answer
)

func addressOf(ip []byte) netip.Addr {
	address, _ := netip.AddrFromSlice(ip)
	return address
}

// decode goes by the headers that the frame has in full.
func decode(frame []byte) (m message) {
	var (
		ethernet      layers.Ethernet
		tag           layers.Dot1Q
		arp           layers.ARP
		ipv4          layers.IPv4
		ipv6          layers.IPv6
		icmp          layers.ICMPv6
		solicitation  layers.ICMPv6NeighborSolicitation
		advertisement layers.ICMPv6NeighborAdvertisement
		found         []gopacket.LayerType
	)
	parser := gopacket.NewDecodingLayerParser(layers.LayerTypeEthernet, &ethernet, &tag, &arp, &ipv4, &ipv6, &icmp, &solicitation, &advertisement)
	_ = parser.DecodeLayers(frame, &found) // it stops at the first layer that is broken or of no interest
	for _, layer := range found {
		switch layer {
		case layers.LayerTypeEthernet:
			m.kind, m.from.mac = other, ethernet.SrcMAC
		case layers.LayerTypeDot1Q:
			m.vlan = tag.VLANIdentifier
		case layers.LayerTypeIPv4:
			m.kind, m.from.ip, m.to.ip = packet, addressOf(ipv4.SrcIP), addressOf(ipv4.DstIP)
		case layers.LayerTypeIPv6:
			m.kind, m.from.ip, m.to.ip = packet, addressOf(ipv6.SrcIP), addressOf(ipv6.DstIP)
		case layers.LayerTypeICMPv6NeighborSolicitation:
			// One from no address only checks that the guest's own is unique.
			if m.from.ip.Is6() && !m.from.ip.IsUnspecified() {
				m.kind, m.to.ip = question, addressOf(solicitation.TargetAddress)
			}
		case layers.LayerTypeICMPv6NeighborAdvertisement:
			m.kind, m.from.ip = answer, addressOf(advertisement.TargetAddress)
		case layers.LayerTypeARP:
			if int(arp.HwAddressSize) == len(broadcast) && arp.ProtAddressSize == net.IPv4len {
				m.kind, m.from, m.to.ip = answer, host{arp.SourceHwAddress, addressOf(arp.SourceProtAddress)}, addressOf(arp.DstProtAddress)
			}
			if m.kind == answer && arp.Operation == layers.ARPRequest {
				m.kind = question
			}
		}
	}
	return m
}

// encode returns the frame of a question or an answer.
func (m message) encode() []byte {
	ethernet, inner, rest := &layers.Ethernet{SrcMAC: m.from.mac, DstMAC: m.to.mac}, layers.EthernetTypeARP, m.arp
	if m.to.ip.Is6() {
		inner, rest = layers.EthernetTypeIPv6, m.discovery
	}
	if ethernet.EthernetType = inner; m.kind == question {
		ethernet.DstMAC = broadcast
	}
	if ip := m.to.ip.As16(); m.kind == question && m.to.ip.Is6() {
		ethernet.DstMAC = net.HardwareAddr{0x33, 0x33, 0xff, ip[13], ip[14], ip[15]}
	}
	all := []gopacket.SerializableLayer{ethernet}
	if m.vlan != 0 {
		ethernet.EthernetType, all = layers.EthernetTypeDot1Q, append(all, &layers.Dot1Q{VLANIdentifier: m.vlan, Type: inner})
	}
	buffer := gopacket.NewSerializeBuffer()
	// Only an address of the wrong length could fail, and decode lets none through.
	_ = gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}, append(all, rest()...)...)
	return buffer.Bytes()
}

func (m message) arp() []gopacket.SerializableLayer {
	arp := &layers.ARP{
		AddrType: layers.LinkTypeEthernet, Protocol: layers.EthernetTypeIPv4, Operation: layers.ARPReply,
		SourceHwAddress: m.from.mac, SourceProtAddress: m.from.ip.AsSlice(), DstHwAddress: m.to.mac, DstProtAddress: m.to.ip.AsSlice(),
	}
	if m.kind == question {
		arp.Operation, arp.DstHwAddress = layers.ARPRequest, broadcast
	}
	return []gopacket.SerializableLayer{arp}
}

// discovery follows RFC 4861.
func (m message) discovery() []gopacket.SerializableLayer {
	const onLink, solicitedAndOverride = 255, 0x60
	ip := &layers.IPv6{Version: 6, NextHeader: layers.IPProtocolICMPv6, HopLimit: onLink, SrcIP: m.from.ip.AsSlice(), DstIP: m.to.ip.AsSlice()}
	icmp := &layers.ICMPv6{TypeCode: layers.CreateICMPv6TypeCode(layers.ICMPv6TypeNeighborAdvertisement, 0)}
	var body gopacket.SerializableLayer = &layers.ICMPv6NeighborAdvertisement{
		Flags: solicitedAndOverride, TargetAddress: ip.SrcIP, Options: layers.ICMPv6Options{{Type: layers.ICMPv6OptTargetAddress, Data: m.from.mac}},
	}
	if m.kind == question {
		icmp.TypeCode = layers.CreateICMPv6TypeCode(layers.ICMPv6TypeNeighborSolicitation, 0)
		body = &layers.ICMPv6NeighborSolicitation{
			TargetAddress: ip.DstIP, Options: layers.ICMPv6Options{{Type: layers.ICMPv6OptSourceAddress, Data: m.from.mac}},
		}
		ip.DstIP = append(net.ParseIP("ff02::1:ff00:0")[:13], ip.DstIP[13:]...)
	}
	_ = icmp.SetNetworkLayerForChecksum(ip) // fails only for a layer that is not IP
	return []gopacket.SerializableLayer{ip, icmp, body}
}
