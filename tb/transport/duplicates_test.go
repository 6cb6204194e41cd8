package transport

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca/roce"
)

// readAt returns a READ of part of the region.
func (p *peer) readAt(psn roce.PSN, offset, length int) roce.Frame {
	f := p.request(roce.ReadRequest, psn, length, nil)
	f.Address += uint64(offset)
	return f
}

func payloadOf(frames []roce.Frame) (data []byte) {
	for _, f := range frames {
		data = append(data, f.Payload...)
	}
	return data
}

func TestADuplicateReadGetsWhatItAsksFor(t *testing.T) {
	p := newPeer(t, driver.RC, func(a *driver.Attr) { a.MaxDestRdAtomic = 1 })
	data := pattern(3 * mtu)
	copy(p.region.Bytes(), data)
	require.Len(t, p.send(p.readAt(100, 0, 3*mtu)), 3)
	for _, c := range []struct {
		psn            roce.PSN
		offset, length int
		briefs         []string
	}{
		{101, mtu, mtu, []string{"READ Response Only 101"}},
		{100, 0, 8, []string{"READ Response Only 100"}},
		{100, 5, mtu + 1, []string{"READ Response First 100", "READ Response Last 101"}},
		{100, 3*mtu - 1, 1, []string{"READ Response Only 100"}},
		{102, 0, mtu, []string{"READ Response Only 102"}},
		{101, 3 * mtu, 0, []string{"READ Response Only 101"}},
		{100, 0, 3 * mtu, []string{"READ Response First 100", "READ Response Middle 101", "READ Response Last 102"}},
	} {
		answer := p.want(p.send(p.readAt(c.psn, c.offset, c.length)), c.briefs...)
		assert.True(t, slices.Equal(data[c.offset:][:c.length], payloadOf(answer)), "%+v", c)
	}
	p.want(p.send(p.readAt(103, 0, 1)), "READ Response Only 103")
}

func TestADuplicateReadBeyondTheOriginalIsDropped(t *testing.T) {
	const start = 64
	p := newPeer(t, driver.RC)
	require.Len(t, p.send(p.readAt(100, start, 3*mtu)), 3)
	changes := map[string]func(*roce.Frame){
		"another key":       func(f *roce.Frame) { f.RKey = p.Buffer(filled(8)).Key() },
		"a byte before":     func(f *roce.Frame) { f.Address-- },
		"a byte after":      func(f *roce.Frame) { f.Address += 3*mtu - 7 },
		"4 GiB further":     func(f *roce.Frame) { f.Address += 1 << 32 },
		"a byte longer":     func(f *roce.Frame) { f.Length = 3*mtu + 1 },
		"2 GiB longer":      func(f *roce.Frame) { f.Length += 1 << 31 },
		"past the last PSN": func(f *roce.Frame) { f.PSN, f.Length = 102, mtu+1 },
		"with a payload":    func(f *roce.Frame) { f.Payload = pattern(4) },
	}
	for name, change := range changes {
		duplicate := p.readAt(100, start, 8)
		change(&duplicate)
		assert.Empty(t, p.send(duplicate), name)
	}
	assert.EqualValues(t, len(changes), p.counter(driver.Duplicates))
	p.want(p.send(p.readAt(100, start+3*mtu-8, 8)), "READ Response Only 100")
}

func TestAShortDuplicateDoesNotCutTheOriginalShort(t *testing.T) {
	const packets = 200
	p := startPeer(t, nodeA)
	p.region = p.Buffer(pattern(packets * mtu))
	p.End = p.NewEnd(driver.QPConfig{Target: driver.Target{NotifyReads: true}})
	p.connect(func(a *driver.Attr) { a.MaxDestRdAtomic = 1 })

	frames := p.send(p.readAt(100, 0, packets*mtu), p.readAt(100, 0, 8))
	short := slices.IndexFunc(frames, func(f roce.Frame) bool { return f.Opcode == roce.ReadResponseOnly })
	require.GreaterOrEqual(t, short, 0)
	assert.Equal(t, pattern(8), frames[short].Payload)
	rest := frames[short+1:]
	require.Len(t, rest, packets-1)
	assert.Equal(t, "READ Response First 101", brief(rest[0]))
	assert.Equal(t, p.region.Bytes()[mtu:], payloadOf(rest))
	assert.Equal(t, packets*mtu, p.wantStatuses(p.RecvCQ, driver.Success)[0].Len)
	p.want(p.send(p.readAt(100+packets, 0, 1)), "READ Response Only 300")
}
