package transport

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/tb"
)

// anotherQP makes a QP that waits for ever, with a peer QP of its own.
func (p *peer) anotherQP(number int) *tb.End {
	p.t.Helper()
	p.newQP(driver.RC, func(a *driver.Attr) { a.DestQPN, a.Timeout = uint32(peerQPN+number), 0 })
	return p.End
}

func TestSilentPeersLeaveEveryQPAShareOfTheRecords(t *testing.T) {
	// Of the 8,192 records, a QP's oldest request needs none.
	const wide, reduced, least = 256, 32, 4
	p := startPeer(t, nodeA)
	var ends []*tb.End
	// fill posts more than a QP may send, and returns how many it has sent.
	fill := func(share int) int {
		ends = append(ends, p.anotherQP(len(ends)))
		return len(p.post(make([]driver.SendWR, min(2*share, wide))...))
	}
	for range 8 {
		require.Equal(t, wide, fill(wide))
	}
	for held := 8 * (wide - 1); held < 4096; {
		sent := fill(reduced)
		require.GreaterOrEqual(t, sent, least)
		if held += sent - 1; held < 4096 {
			require.Equal(t, reduced, sent)
		}
	}
	require.Equal(t, least, fill(reduced))
	p.want(p.send(ack(101)), "SEND Only 104", "SEND Only 105")
	p.wantStatuses(p.SendCQ, driver.Success, driver.Success)
	assert.NotZero(t, p.counter(driver.ShareWaits))

	// Records come back by every way in which a request can end.
	for i, end := range ends[:len(ends)-1] {
		switch p.End = end; i % 3 {
		case 0:
			require.NoError(t, p.QP.SetState(driver.Reset))
		case 1:
			require.NoError(t, p.QP.SetState(driver.Err))
		default:
			p.send(ack(100), nak(roce.NakRemoteOp, 103))
		}
	}
	for range 8 {
		require.Equal(t, wide, fill(wide))
	}
	p.send(ack(100 + wide - 1))
	assert.Len(t, take(t, p.SendCQ), wide)
}

func TestTheReadLimitHoldsOverAllQPs(t *testing.T) {
	const limit = 32
	p := startPeer(t, nodeA, tb.WithDriver(driver.Config{ReadLimit: limit}))
	var ends []*tb.End
	for i := range 4 {
		ends = append(ends, p.anotherQP(i))
	}
	post := func(end int, wrs ...driver.SendWR) []roce.Frame {
		require.NoError(t, ends[end].QP.PostSend(wrs...))
		return p.listen(2 * time.Microsecond)
	}
	adds := slices.Repeat([]driver.SendWR{p.wr(driver.FetchAdd, 8)}, 16)
	require.Len(t, post(0, adds...), 16)
	require.Len(t, post(1, adds...), 16)
	p.want(post(2, p.wr(driver.Read, 8)))
	p.want(post(3, p.wr(driver.Write, 8)), "WRITE Only 100")

	p.End = ends[0]
	require.NoError(t, p.far.Send(p.encode(response(roce.AtomicAcknowledge, 100, nil))))
	p.want(p.listen(3*time.Microsecond), "READ Request 100")

	// A peer that stays silent is written off, within two periods of 128 cycles for each READ.
	p.want(post(3, p.wr(driver.Read, 8)))
	p.want(p.listen(2*limit*128*4*time.Nanosecond), "READ Request 101")
	assert.EqualValues(t, 2, p.counter(driver.ReadWaits))
}

func TestASmallWriteOvertakesBulkTurns(t *testing.T) {
	const bulkQPs, size = 16, 64 << 10
	sim := tb.Start(t, tb.WithAttr(func(a *driver.Attr) { a.PathMTU = 4096 }))
	source, target := sim.Nodes[0].Buffer(pattern(size)), sim.Nodes[1].Buffer(filled(size))
	var ends []*tb.End
	for range bulkQPs + 1 {
		a, _ := sim.Connect(0, 1)
		ends = append(ends, a)
	}
	for _, bulk := range ends[1:] {
		require.NoError(t, bulk.QP.PostSend(driver.SendWR{Op: driver.Write, Local: source.SGEs(), Remote: target.Remote()}))
	}
	for range 4 {
		posted := sim.Client.Now()
		require.NoError(t, ends[0].QP.PostSend(driver.SendWR{Op: driver.Write, Inline: pattern(8), Remote: target.Remote()}))
		_, err := ends[0].SendCQ.Wait(t.Context())
		require.NoError(t, err)
		assert.Less(t, sim.Client.Now()-posted, 15*time.Microsecond)
	}
	for _, bulk := range ends[1:] {
		_, err := bulk.SendCQ.Wait(t.Context())
		require.NoError(t, err)
	}
	assert.Equal(t, source.Bytes(), target.Bytes())
}

// The request that confirms the write is small, and must not lose its place in the read lane for the write's length.
func TestALongDeliveryKeepsItsPlaceAtTheReadLimit(t *testing.T) {
	const size, readers, writers = 64 << 10, 8, 4
	sim := tb.Start(t, tb.WithDriver(driver.Config{ReadLimit: 8}), tb.WithAttr(func(a *driver.Attr) { a.PathMTU = 4096 }))
	local, remote := sim.Nodes[0].Buffer(pattern(size)), sim.Nodes[1].Buffer(pattern(size))
	var ends []*tb.End
	for range readers + writers + 1 {
		a, _ := sim.Connect(0, 1)
		ends = append(ends, a)
	}
	post := func(end *tb.End, count int, wr driver.SendWR, length int) {
		wr.Local, wr.Remote = []driver.SGE{local.SGE(0, length)}, remote.Remote()
		require.NoError(t, end.QP.PostSend(slices.Repeat([]driver.SendWR{wr}, count)...))
	}
	for _, end := range ends[1:][:readers] {
		post(end, 64, driver.SendWR{Op: driver.Read}, 8)
	}
	for _, end := range ends[1+readers:] {
		post(end, 40, driver.SendWR{Op: driver.Write}, size)
	}
	for range 4 {
		posted := sim.Client.Now()
		post(ends[0], 1, driver.SendWR{Op: driver.Write, Level: driver.Delivery}, 2048)
		_, err := ends[0].SendCQ.Wait(t.Context())
		require.NoError(t, err)
		assert.Less(t, sim.Client.Now()-posted, 30*time.Microsecond)
	}
}
