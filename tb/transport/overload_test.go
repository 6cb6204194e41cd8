package transport

import (
	"encoding/binary"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb"
)

// crowd is a foreign requester on many QPs. It sends all that max_dest_rd_atomic allows at once, goes back
// at each NAK, and has no timer.
type crowd struct {
	*peer
	qps []*driver.QP
	// unanswered is each QP's oldest PSN without a response, and futile counts its NAKs since the last.
	unanswered []roce.PSN
	futile     []int
	responses  [][]roce.Frame
}

const afterCrowd = firstPSN + layout.MaxReads

func newCrowd(t *testing.T, qps int, options ...tb.Option) *crowd {
	t.Helper()
	c := &crowd{peer: startPeer(t, nodeA, options...), futile: make([]int, qps), responses: make([][]roce.Frame, qps)}
	cq, err := c.Device.CreateCQ(16)
	require.NoError(t, err)
	for i := range qps {
		c.End = c.NewEnd(driver.QPConfig{SendDepth: 1, RecvDepth: 1, SendCQ: cq, RecvCQ: cq})
		c.connect(func(a *driver.Attr) { a.DestQPN = peerQPN + uint32(i) })
		c.qps, c.unanswered = append(c.qps, c.QP), append(c.unanswered, firstPSN)
	}
	return c
}

// sendFrom sends a QP's unanswered requests.
func (c *crowd) sendFrom(qp int, request func(qp int, psn roce.PSN) roce.Frame) {
	c.t.Helper()
	for psn := c.unanswered[qp]; psn != afterCrowd; psn++ {
		require.NoError(c.t, c.far.Send(c.far.Encode(request(qp, psn), c.qps[qp].Endpoint())))
	}
}

func (c *crowd) addition(qp int, psn roce.PSN) roce.Frame {
	f := c.request(roce.FetchAdd, psn, 0, nil)
	f.Address, f.SwapAdd = f.Address+8*uint64(qp), 1
	return f
}

// play returns once every request has been answered.
func (c *crowd) play(request func(qp int, psn roce.PSN) roce.Frame) {
	c.t.Helper()
	for qp := range c.qps {
		c.sendFrom(qp, request)
	}
	const step, patience = 2 * time.Microsecond, 400 * time.Microsecond
	for silent := time.Duration(0); slices.Min(c.unanswered) != afterCrowd; silent += step {
		require.Less(c.t, silent, patience, "only a timeout would help now")
		for _, f := range c.listen(step) {
			switch qp := int(f.DestQP - peerQPN); {
			case f.Opcode == roce.Acknowledge && f.Syndrome.IsAck():
			case f.Opcode == roce.Acknowledge:
				require.Equal(c.t, roce.NakSequence, f.Syndrome)
				require.Equal(c.t, c.unanswered[qp], f.PSN)
				c.futile[qp]++
				require.LessOrEqual(c.t, c.futile[qp], 2, "retries without progress")
				c.sendFrom(qp, request)
			case f.PSN == c.unanswered[qp]:
				c.unanswered[qp]++
				c.futile[qp], c.responses[qp] = 0, append(c.responses[qp], f)
			}
			silent = 0
		}
	}
}

// addOnEach has each QP count up a word of its own, and checks that every atomic has run once.
func (c *crowd) addOnEach() {
	c.t.Helper()
	clear(c.region.Bytes())
	c.play(c.addition)
	for qp, responses := range c.responses {
		for i, f := range responses {
			require.EqualValues(c.t, i, f.Original)
		}
		require.EqualValues(c.t, layout.MaxReads, binary.LittleEndian.Uint64(c.region.Bytes()[8*qp:]))
	}
}

func TestAtomicsOn80QPsNeedNoRetry(t *testing.T) {
	const qps = 80
	head := "cqs: [{name: ca, node: a, size: 65536}, {name: cb, node: b, size: 65536}]\nqps:"
	for i := range qps {
		head += fmt.Sprintf("\n  - {name: a%d, node: a, peer: b%[1]d, send_cq: ca, recv_cq: ca}\n  - {name: b%[1]d, node: b, send_cq: cb, recv_cq: cb}", i)
	}
	s := newScript("%s", head)
	for _, step := range []string{"post: fetch_add, add: 1", "expect: fetch_add"} {
		for i := range qps {
			s.do("qp: a%d, %s, count: 16", i, step)
		}
	}
	s.do("node: b, counter: drop_overflow, value: 0").do("node: a, counter: timeouts, value: 0").do("node: a, counter: resent_packets, value: 0")
	s.play(t)
}

func TestAPeerMayUseEveryQPsAtomicsAtOnce(t *testing.T) {
	c := newCrowd(t, scaled(128, 1024))
	c.addOnEach()
	assert.Positive(t, c.counter(driver.DropOverflow))
	assert.Positive(t, c.counter(driver.Recalls))
}

func TestAPeerMayUseEveryQPsReadsAtOnce(t *testing.T) {
	c := newCrowd(t, scaled(128, 1024))
	copy(c.region.Bytes(), pattern(len(c.region.Bytes())))
	offset := func(qp int, psn roce.PSN) int { return qp + 700*psn.Sub(firstPSN) }
	c.play(func(qp int, psn roce.PSN) roce.Frame { return c.readAt(psn, offset(qp, psn), mtu) })
	for qp, responses := range c.responses {
		for _, f := range responses {
			require.Equal(t, c.region.Bytes()[offset(qp, f.PSN):][:mtu], f.Payload)
		}
	}
	assert.Positive(t, c.counter(driver.DeferredReads))
}

func TestADeferredAtomicRunsOnce(t *testing.T) {
	c := newCrowd(t, 44)
	stallMAC(t, c.Node, 0, longStall)
	c.addOnEach()
	assert.Positive(t, c.counter(driver.DeferredReads))
	assert.Zero(t, c.counter(driver.DropOverflow))
}

// Asked for all at once, the deferred READs of this many senders overflow the queue of frames.
func TestReadsOfManyAdaptersOutgrowThePool(t *testing.T) {
	const senders, qps = 15, 16
	head := "nodes:\n  - hub"
	for i := range senders {
		head += fmt.Sprintf("\n  - s%d", i)
	}
	head += "\nqps:"
	for i := range senders * qps {
		head += fmt.Sprintf("\n  - {name: q%d, node: s%d, peer: hub%[1]d}\n  - {name: hub%[1]d, node: hub}", i, i%senders)
	}
	s := newScript("qp: {retry_cnt: 1}\n%s", head)
	for _, step := range []string{"post: read, size: 1500", "expect: rdma_read"} {
		for i := range senders * qps {
			s.do("qp: q%d, %s, count: 16", i, step)
		}
	}
	for i := range senders {
		s.do("node: s%d, counter: timeouts, value: 0", i)
	}
	s.do("node: hub, counter: deferred_reads, at_least: 1").play(t)
}

// flood fills the room for requests with writes behind one that is slow, and returns the PSN after them.
func (p *peer) flood(size, count int) roce.PSN {
	p.t.Helper()
	hitNextWrite(p.t, p.Node, cosim.DMAFault{Delay: 5 * moment / 2})
	frames := make([]roce.Frame, count)
	for i := range frames {
		frames[i] = p.write(roce.PSN(firstPSN+i), pattern(size))
	}
	p.send(frames...)
	require.Positive(p.t, p.counter(driver.DropOverflow))
	return roce.PSN(firstPSN + count)
}

var floods = [...]struct{ size, count int }{{4, 1300}, {mtu, 200}}

func TestADroppedTailDrawsOneNAK(t *testing.T) {
	for _, flood := range floods {
		for _, off := range []bool{false, true} {
			p := startPeer(t, nodeA, tb.WithDriver(driver.Config{NoOverloadControl: off}))
			p.newQP(driver.RC)
			lost := p.flood(flood.size, flood.count).Add(-int(p.counter(driver.DropOverflow)))
			naks := slices.DeleteFunc(p.listen(3*moment), func(f roce.Frame) bool { return f.Syndrome.IsAck() })
			if off {
				assert.Empty(t, naks)
			} else {
				p.want(naks, brief(nak(roce.NakSequence, lost)))
			}
		}
	}
}

func TestRequestsLeaveRoomForResponses(t *testing.T) {
	for _, flood := range floods {
		p := newPeer(t, driver.RC)
		fetched := p.Buffer(filled(8 * mtu))
		var responses []roce.Frame
		for i := range 8 {
			require.Len(t, p.post(driver.SendWR{ID: uint64(i), Op: driver.Read, Local: []driver.SGE{fetched.SGE(i*mtu, mtu)}}), 1)
			responses = append(responses, response(roce.ReadResponseOnly, roce.PSN(firstPSN+i), pattern(8 * mtu)[i*mtu:][:mtu]))
		}
		p.flood(flood.size, flood.count)
		dropped := p.counter(driver.DropOverflow)
		p.send(responses...)
		assert.Equal(t, dropped, p.counter(driver.DropOverflow))
		wantSuccesses(t, p.SendCQ, 8)
		assert.Equal(t, pattern(8*mtu), fetched.Bytes())
	}
}

func TestAResetQPIsNotRecalled(t *testing.T) {
	const qps = 256
	c := newCrowd(t, qps)
	for qp := range qps {
		c.sendFrom(qp, c.addition)
	}
	c.listen(moment) // by when all have arrived, and the last QP's have been dropped
	require.NoError(t, c.QP.SetState(driver.Reset))
	c.connect(func(a *driver.Attr) { a.DestQPN = peerQPN + qps })
	before := c.counter(driver.Recalls)
	for _, f := range c.listen(10 * moment) {
		require.NotEqualValues(t, peerQPN+qps, f.DestQP, "%v", f)
	}
	assert.Greater(t, c.counter(driver.Recalls), before, "its recall, the last, was still to come")
}

func TestDuplicatesDoNotOutrankNewWork(t *testing.T) {
	const duplicates = 600
	c := newCrowd(t, 2)
	noisy, quiet := c.qps[0].Endpoint(), c.qps[1].Endpoint()
	frames := [][]byte{c.far.Encode(c.readAt(firstPSN, 0, 8), noisy), c.far.Encode(c.readAt(firstPSN, 0, 16*mtu), quiet)}
	for range duplicates {
		frames = append(frames, frames[0])
	}
	sent := c.sendRaw(frames...)
	last := slices.IndexFunc(sent, func(f roce.Frame) bool { return f.Opcode == roce.ReadResponseLast })
	require.Positive(t, last)
	assert.Less(t, last, 3*16, "the two QPs take turns")
	assert.Greater(t, len(sent), duplicates/4)
}

func TestSlowMemoryOfOneQPHoldsUpNoOtherSendCompletion(t *testing.T) {
	const slow = 200 * time.Microsecond
	for name, fault := range map[string]cosim.DMAFault{
		"payload": {Direction: cosim.Writes, IDs: []int{int(layout.WriteIDPayload)}, Delay: slow},
		"WQE":     {Direction: cosim.Reads, IDs: []int{int(layout.ReadIDScatter)}, Delay: slow},
	} {
		sim := tb.Start(t)
		stuck, stuckPeer := sim.Connect(nodeA, nodeB)
		other, otherPeer := sim.Connect(nodeA, nodeB)
		write := driver.SendWR{Op: driver.Write, Inline: pattern(8), Remote: otherPeer.Buffer(filled(8)).Remote()}
		read := driver.SendWR{Op: driver.Read, Local: stuck.Buffer(filled(8)).SGEs(), Remote: stuckPeer.Buffer(pattern(8)).Remote()}
		behind := write
		behind.ID = 1
		require.NoError(t, sim.Server.AddDMAFault(fault))
		began := sim.Server.Now()
		require.NoError(t, stuck.QP.PostSend(read, behind))
		require.NoError(t, stuck.Device.Sleep(t.Context(), slow/10))
		require.NoError(t, other.QP.PostSend(write))
		wantSuccesses(t, other.SendCQ, 1)
		assert.Less(t, sim.Server.Now()-began, slow/5, name)
		assert.Empty(t, take(t, stuck.SendCQ), name)
		wantSuccesses(t, stuck.SendCQ, 2)
	}
}
