package roce

// PSN is a packet sequence number. It counts modulo 2^24.
type PSN uint32

const psnMask = 1<<24 - 1

// Add returns the PSN n packets later, or earlier if n is negative.
func (p PSN) Add(n int) PSN { return (p + PSN(n)) & psnMask }

// Sub returns how many packets p is ahead of q, from -2^23 to 2^23-1. A
// responder that expects q takes a negative distance for a duplicate.
func (p PSN) Sub(q PSN) int { return int(int32(p-q) << 8 >> 8) }

// Packets returns how many packets, and so how many PSNs, a message of length
// bytes takes. An empty message takes one.
func Packets(length, mtu int) int { return max(1, (length+mtu-1)/mtu) }
