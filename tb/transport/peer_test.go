package transport

import (
	"bytes"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/tb"
	scripted "github.com/hcasim/hcasim/tb/internal/peer"
)

const (
	peerQPN  = 0x77
	firstPSN = 100
	mtu      = 1024
	// moment is ample for an adapter to act on a few frames, and shorter than any timer that a test leaves alone.
	moment = 50 * time.Microsecond
	// untouched fills memory that is waiting for data.
	untouched = 0xee
)

// peer lets a test take the place of the far end of one adapter's QP.
type peer struct {
	*tb.End
	t   *testing.T
	far *scripted.Peer
	// region is there for the test's frames to write and read.
	region *driver.MR

	mu    sync.Mutex
	heard [][]byte
}

// startPeer starts an adapter as node a or b. The test has the other one's addresses.
func startPeer(t *testing.T, node int, options ...tb.Option) *peer {
	t.Helper()
	p := &peer{t: t}
	sim := tb.Start(t, append(options, tb.WithSim(cosim.Config{Nodes: node + 1, Observer: func(e *cosim.Event) {
		if e.Kind == cosim.FrameSent && e.Port == node {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.heard = append(p.heard, bytes.Clone(e.Data))
		}
	}}))...)
	sim.Client.SetStallGrace(0)
	var err error
	p.far, err = scripted.Open(sim.Client, driver.Address{IP: client.IP(1 - node), MAC: [6]byte(client.MAC(1 - node))})
	require.NoError(t, err)
	p.End = &tb.End{Node: sim.Nodes[node]}
	p.region = p.Buffer(filled(16 << 10))
	return p
}

// newPeer starts an adapter with a QP in RTS, whose PSNs start at firstPSN.
func newPeer(t *testing.T, service driver.QPType, changes ...func(*driver.Attr)) *peer {
	t.Helper()
	p := startPeer(t, nodeA)
	p.newQP(service, changes...)
	return p
}

// newQP puts a fresh QP in the place of the last.
func (p *peer) newQP(service driver.QPType, changes ...func(*driver.Attr)) {
	p.t.Helper()
	p.End = p.NewEnd(driver.QPConfig{Type: service, SendDepth: 256})
	p.connect(changes...)
}

func (p *peer) connect(changes ...func(*driver.Attr)) {
	p.t.Helper()
	attr := driver.DefaultAttr()
	attr.SQPSN, attr.RQPSN, attr.DestQPN = firstPSN, firstPSN, peerQPN
	for _, change := range changes {
		change(&attr)
	}
	require.NoError(p.t, p.QP.Connect(driver.Endpoint{Address: p.far.Address, QPN: attr.DestQPN}, attr))
}

// encode addresses a frame to the QP, where the test has not said otherwise.
func (p *peer) encode(f roce.Frame) []byte { return p.far.Encode(f, p.QP.Endpoint()) }

// sendRaw puts frames on the link back to back, and returns what the adapter sends in the next moment.
func (p *peer) sendRaw(frames ...[]byte) []roce.Frame {
	p.t.Helper()
	for _, frame := range frames {
		require.NoError(p.t, p.far.Send(frame))
	}
	return p.listen(moment)
}

func (p *peer) send(frames ...roce.Frame) []roce.Frame {
	p.t.Helper()
	raw := make([][]byte, len(frames))
	for i, f := range frames {
		raw[i] = p.encode(f)
	}
	return p.sendRaw(raw...)
}

// listen lets time pass, and returns the frames that the adapter has sent since the last call.
func (p *peer) listen(d time.Duration) (frames []roce.Frame) {
	p.t.Helper()
	require.NoError(p.t, p.Sim.Client.Sleep(p.t.Context(), d))
	p.far.Drain()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, raw := range p.heard {
		f, err := roce.Decode(raw)
		require.NoError(p.t, err)
		frames = append(frames, f)
	}
	p.heard = nil
	return frames
}

// post posts requests, and returns what the adapter sends in the next moment.
func (p *peer) post(wrs ...driver.SendWR) []roce.Frame {
	p.t.Helper()
	require.NoError(p.t, p.QP.PostSend(wrs...))
	return p.listen(moment)
}

// postRecv posts a receive, and returns its memory once the adapter knows of it.
func (p *peer) postRecv(id uint64, size int) []byte {
	p.t.Helper()
	buffer := p.Buffer(filled(size))
	require.NoError(p.t, p.QP.PostRecv(driver.RecvWR{ID: id, Local: buffer.SGEs()}))
	require.NoError(p.t, p.Sim.Client.Sleep(p.t.Context(), time.Microsecond))
	return buffer.Bytes()
}

// want checks frames against their briefs.
func (p *peer) want(frames []roce.Frame, briefs ...string) []roce.Frame {
	p.t.Helper()
	var actual []string
	for _, f := range frames {
		actual = append(actual, brief(f))
	}
	require.Equal(p.t, briefs, actual)
	return frames
}

// wantStatuses checks the statuses of all that is in a CQ.
func (p *peer) wantStatuses(cq *driver.CQ, statuses ...driver.Status) []driver.WC {
	p.t.Helper()
	wcs := take(p.t, cq)
	var actual []driver.Status
	for _, wc := range wcs {
		actual = append(actual, wc.Status)
	}
	require.Equal(p.t, statuses, actual)
	return wcs
}

func (p *peer) wantState(state driver.State) {
	p.t.Helper()
	attr, err := p.QP.Query()
	require.NoError(p.t, err)
	assert.Equal(p.t, state, attr.State)
}

func (p *peer) wantEvent(kind driver.EventKind) {
	p.t.Helper()
	event, ok, err := p.Device.TakeEvent()
	require.NoError(p.t, err)
	require.True(p.t, ok, "no event")
	assert.Equal(p.t, kind, event.Kind)
	assert.Same(p.t, p.QP, event.QP)
}

func (p *peer) counter(c driver.Counter) uint64 {
	p.t.Helper()
	value, err := p.Device.Counter(c)
	require.NoError(p.t, err)
	return value
}

// wantDropped sends each named frame, which must draw no answer and count under its cause.
func (p *peer) wantDropped(causes map[driver.Counter]map[string][]byte) {
	p.t.Helper()
	for cause, frames := range causes {
		for name, frame := range frames {
			before := p.counter(cause)
			assert.Empty(p.t, p.sendRaw(frame), name)
			assert.Equal(p.t, before+1, p.counter(cause), "%s should count as %v", name, cause)
		}
	}
}

// request returns a packet with AckReq if it ends an RC message. A write, a read
// or an atomic goes to the start of the region.
func (p *peer) request(op roce.Opcode, psn roce.PSN, length int, payload []byte) roce.Frame {
	return roce.Frame{
		Opcode: op, PSN: psn, AckReq: op.Last() && op.Service() == roce.RC, Payload: payload,
		Address: p.region.Addr(), RKey: p.region.Key(), Length: uint32(length),
	}
}

func response(op roce.Opcode, psn roce.PSN, payload []byte) roce.Frame {
	return roce.Frame{Opcode: op, PSN: psn, Syndrome: roce.Ack, Payload: payload}
}

func ack(psn roce.PSN) roce.Frame { return response(roce.Acknowledge, psn, nil) }

func nak(syndrome roce.Syndrome, psn roce.PSN) roce.Frame {
	return roce.Frame{Opcode: roce.Acknowledge, PSN: psn, Syndrome: syndrome}
}

// take empties a CQ without letting time pass.
func take(t *testing.T, cq *driver.CQ) []driver.WC {
	t.Helper()
	wcs := make([]driver.WC, cq.Size())
	n, err := cq.Take(wcs)
	require.NoError(t, err)
	return wcs[:n]
}

// pattern is the payload of the captures: byte i is i mod 251.
func pattern(size int) []byte {
	data := make([]byte, size)
	for i := range data {
		data[i] = byte(i % 251)
	}
	return data
}

func filled(size int) []byte { return bytes.Repeat([]byte{untouched}, size) }

// holding returns memory of a size that is untouched but for data at an offset.
func holding(size, offset int, data []byte) []byte {
	memory := filled(size)
	copy(memory[offset:], data)
	return memory
}
