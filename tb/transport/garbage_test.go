package transport

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca/roce"
)

// garbler makes frames that are nearly right, since wholly random ones get no
// further than the parser.
type garbler struct {
	*peer
	random *rand.Rand
	// memory holds the regions, with unregistered bytes around each. Only the first grants writes.
	memory  []byte
	regions []*driver.MR
}

const (
	garbledRegionBytes = 3 * mtu
	garbledStride      = 2 * page
)

func newGarbler(t *testing.T, seed uint64) *garbler {
	g := &garbler{peer: startPeer(t, nodeA), random: rand.New(rand.NewPCG(seed, 0))}
	backing := g.Buffer(filled(4 * garbledStride))
	g.memory = backing.Bytes()
	otherPD, err := g.Device.AllocPD()
	require.NoError(t, err)
	for i, r := range []struct {
		pd     *driver.PD
		access driver.Access
	}{{g.PD, driver.AccessAll}, {g.PD, driver.AccessRemoteRead}, {otherPD, driver.AccessAll}} {
		mr, err := r.pd.Register(g.memory[garbledStride*i+page-8:][:garbledRegionBytes], r.access)
		require.NoError(t, err)
		g.regions = append(g.regions, mr)
	}
	return g
}

func pick[T any](g *garbler, values ...T) T { return values[g.random.IntN(len(values))] }

// frame returns a packet for a QP that expects one PSN, and waits for a response with another.
func (g *garbler) frame(report driver.Report) []byte {
	service := roce.Opcode(g.QP.Config().Type) << 5
	op := service | roce.Opcode(g.random.IntN(0x18))
	for !op.Valid() && g.random.IntN(8) > 0 {
		op = service | roce.Opcode(g.random.IntN(0x18))
	}
	psn := roce.PSN(report.ExpectedPSN)
	if op.IsResponse() {
		psn = roce.PSN(report.UnackedPSN)
	}
	size := pick(g, 0, 8, mtu, mtu, g.random.IntN(mtu), g.random.IntN(5000))
	if op == roce.ReadRequest || op.Has(roce.AtomicETH|roce.AtomicAckETH) || op == roce.Acknowledge {
		size = pick(g, 0, 0, 0, size)
	}
	region := g.regions[pick(g, 0, 0, 0, 1, 2)]
	offset := pick(g, 0, 8, -8, -1, garbledRegionBytes-size, garbledRegionBytes-size+1, garbledRegionBytes-mtu, garbledRegionBytes)
	frame := g.encode(roce.Frame{
		Opcode: op, PSN: psn.Add(pick(g, 0, 0, 0, 0, 0, 0, -1, 1, g.random.IntN(1<<24))), AckReq: g.random.IntN(2) == 0,
		Address: region.Addr() + uint64(offset), RKey: region.Key(), QKey: driver.DefaultAttr().QKey, SwapAdd: 1,
		Length:   pick(g, uint32(size), uint32(size), uint32(size+mtu), uint32(-offset), 1<<31, 1<<32-1),
		Syndrome: pick(g, roce.Ack, roce.Ack, roce.Syndrome(g.random.Uint32())), Payload: make([]byte, size),
	})
	return g.damage(frame)
}

func (g *garbler) damage(frame []byte) []byte {
	const addressBytes = 12 // without them the switch would not deliver the frame
	switch g.random.IntN(8) {
	case 0:
		frame = frame[:ipAt+g.random.IntN(len(frame)-ipAt)]
	case 1:
		for range 1 + g.random.IntN(3) {
			frame[addressBytes+g.random.IntN(min(len(frame), 90)-addressBytes)] = byte(g.random.Uint32())
		}
	case 2:
		frame = frame[:pick(g, addressBytes, bthAt, payloadAt)]
		for range 2 + g.random.IntN(pick(g, 100, 9000)) {
			frame = append(frame, byte(g.random.Uint32()))
		}
	}
	if g.random.IntN(4) > 0 {
		roce.Seal(frame)
	}
	return frame
}

// revive keeps a QP in RTS, with receives and requests for the frames to hit.
func (g *garbler) revive() driver.Report {
	report, err := g.QP.Report()
	require.NoError(g.t, err)
	if report.State != driver.RTS {
		require.NoError(g.t, g.QP.SetState(driver.Reset))
		g.connect()
		return g.revive()
	}
	take(g.t, g.SendCQ)
	take(g.t, g.RecvCQ)
	granted := g.regions[0]
	if report.RecvsAvailable == 0 {
		size := pick(g, 8, mtu, garbledRegionBytes)
		require.NoError(g.t, g.QP.PostRecv(driver.RecvWR{Local: []driver.SGE{granted.SGE(garbledRegionBytes-size, size)}}))
	}
	if report.SendsPending == 0 && g.QP.Config().Type == driver.RC {
		op, size := pick(g, driver.Read, driver.FetchAdd, driver.Send), 8
		if op != driver.FetchAdd {
			size = pick(g, 8, mtu, 2*mtu)
		}
		g.post(driver.SendWR{Op: op, Local: []driver.SGE{granted.SGE(garbledRegionBytes-size, size)}, Remote: farAway})
	}
	return report
}

func TestRandomAndTruncatedFrames(t *testing.T) {
	for seed, service := range []driver.QPType{driver.RC, driver.UC, driver.UD} {
		t.Run(service.String(), func(t *testing.T) {
			g := newGarbler(t, uint64(seed))
			g.newQP(service)
			for range scaled(300, 10000) {
				report := g.revive()
				g.sendRaw(g.frame(report), g.frame(report), g.frame(report))
			}

			granted := g.regions[0].Bytes()
			assert.NotEqual(t, filled(len(granted)), granted, "no frame got as far as memory")
			copy(granted, filled(len(granted)))
			assert.True(t, bytes.Equal(filled(len(g.memory)), g.memory), "memory outside the granted region has changed")
			assert.Empty(t, g.Sim.Server.StrayAccesses())
			for _, cause := range []driver.Counter{driver.DropForeign, driver.DropMalformed, driver.DropICRC} {
				assert.Positive(t, g.counter(cause), cause)
			}

			require.NoError(t, g.QP.Close())
			var stall *client.StallError
			require.ErrorAs(t, g.Bus.Wait(t.Context(), func() bool { return false }), &stall)
			assert.Equal(t, client.Idle, stall.Cause)
			g.newQP(driver.RC)
			g.want(g.send(g.write(100, pattern(8))), "ACK 100")
			assert.Equal(t, pattern(8), g.region.Bytes()[:8])
		})
	}
}
