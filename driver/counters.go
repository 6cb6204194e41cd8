package driver

import "github.com/hcasim/hcasim/internal/layout"

// Counter names one of the counts that an adapter keeps from its reset.
type Counter uint8

// The counters. Those named Drop count frames, by the cause of their loss.
const (
	TxPackets      = Counter(layout.CounterTxPackets)     // Frames sent, loopback included
	TxBytes        = Counter(layout.CounterTxBytes)       // Their bytes, without FCS
	RxPackets      = Counter(layout.CounterRxPackets)     // Frames that passed the ICRC check
	RxBytes        = Counter(layout.CounterRxBytes)       // Their bytes, without FCS
	ResentPackets  = Counter(layout.CounterResentPackets) // Request packets sent again
	Timeouts       = Counter(layout.CounterTimeouts)      // ACK timeouts
	RxSequenceNAKs = Counter(layout.CounterRxSequenceNAKs)
	RxRNRNAKs      = Counter(layout.CounterRxRNRNAKs)
	RxErrorNAKs    = Counter(layout.CounterRxErrorNAKs)
	TxSequenceNAKs = Counter(layout.CounterTxSequenceNAKs)
	TxRNRNAKs      = Counter(layout.CounterTxRNRNAKs)
	TxErrorNAKs    = Counter(layout.CounterTxErrorNAKs)
	Duplicates     = Counter(layout.CounterDuplicates)    // RC request packets seen before
	DropOverflow   = Counter(layout.CounterDropOverflow)  // No room in the receive buffer
	DropForeign    = Counter(layout.CounterDropForeign)   // Not RoCEv2 over IPv4 for this port's addresses
	DropMalformed  = Counter(layout.CounterDropMalformed) // Bad length, IP checksum, transport version or P_Key
	DropICRC       = Counter(layout.CounterDropICRC)
	DropNotReady   = Counter(layout.CounterDropNotReady)  // Unknown QP, or a QP whose state takes no packets
	DropMismatch   = Counter(layout.CounterDropMismatch)  // Another service, source address or Q_Key than the QP's
	DropSequence   = Counter(layout.CounterDropSequence)  // RC: ahead of the expected PSN. UC: after a gap
	DropNoReceive  = Counter(layout.CounterDropNoReceive) // UC or UD with no receive posted
	DropInvalid    = Counter(layout.CounterDropInvalid)   // UC or UD with a bad opcode, key, right or length
	DropCQFull     = Counter(layout.CounterDropCQFull)    // UC notification with no room in its CQ
	DropStale      = Counter(layout.CounterDropStale)     // A response to nothing outstanding
	BusErrors      = Counter(layout.CounterBusErrors)     // DMA bursts that failed
)

// String returns a name such as "tx_packets".
func (c Counter) String() string { return layout.Counter(c).String() }

// Counter reads one counter.
func (d *Device) Counter(c Counter) (uint64, error) {
	if err := inRange("the counter's number", int(c), 0, len(layout.CounterValues)-1); err != nil {
		return 0, err
	}
	return d.read(layout.RegCounters + uint32(c)*wordBytes)
}

// Counters reads every counter, one after the other.
func (d *Device) Counters() (map[Counter]uint64, error) {
	values := make(map[Counter]uint64, len(layout.CounterValues))
	for _, c := range layout.CounterValues {
		value, err := d.Counter(Counter(c))
		if err != nil {
			return nil, err
		}
		values[Counter(c)] = value
	}
	return values, nil
}
