// Package ethernet holds what the driver, the simulator and the benchmarks must
// agree on about the link.
package ethernet

// OverheadBytes is what a frame costs on the wire beyond its own bytes: the
// preamble, the FCS and the gap.
const OverheadBytes = 24

// MAC returns the customary address of the host whose IP address ends in this
// byte: 02:00:00:00:00:01 for 1.
func MAC(host byte) [6]byte { return [6]byte{0: 2, 5: host} }

// Host returns the last byte of both addresses of the simulated adapter with this index.
func Host(index int) byte { return byte(index + 1) }
