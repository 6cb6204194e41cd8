package driver_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/tb"
)

// aWhile is long enough for any small request to finish on a faultless link.
const aWhile = 20 * time.Microsecond

var (
	allTypes       = []driver.QPType{driver.RC, driver.UC, driver.UD}
	connectedTypes = allTypes[:2]

	// mixedBuilds has immediate data on node 0 and none on node 1.
	mixedBuilds = cosim.Config{NodeParams: map[int]cosim.Params{1: {"IMMEDIATE": 0}}}
)

func forTypes(t *testing.T, types []driver.QPType, test func(*testing.T, driver.QPType)) {
	for _, kind := range types {
		t.Run(kind.String(), func(t *testing.T) { test(t, kind) })
	}
}

// pair connects a, configured by initiator, to b, configured by target.
func pair(t *testing.T, initiator, target driver.QPConfig, options ...tb.Option) (a, b *tb.End) {
	t.Helper()
	sim := tb.Start(t, options...)
	a, b = sim.Nodes[0].NewEnd(initiator), sim.Nodes[1].NewEnd(target)
	a.Connect(b)
	return a, b
}

// random returns bytes that depend only on their number and the seed.
func random(length int, seed byte) []byte {
	data := make([]byte, length)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func filled(length int, value byte) []byte { return bytes.Repeat([]byte{value}, length) }

func zeros(length int) []byte { return make([]byte, length) }

// headroom is what a receive needs before its payload.
func headroom(kind driver.QPType) int {
	if kind == driver.UD {
		return driver.GRHBytes
	}
	return 0
}

// must is for set-up that has no reason to fail.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func post(t *testing.T, e *tb.End, wrs ...driver.SendWR) {
	t.Helper()
	require.NoError(t, e.QP.PostSend(wrs...))
}

// receive posts a receive of its own buffer, filled with 0xEE.
func receive(t *testing.T, e *tb.End, id uint64, length int) *driver.MR {
	t.Helper()
	buffer := e.Buffer(filled(length, 0xEE))
	require.NoError(t, e.QP.PostRecv(driver.RecvWR{ID: id, Local: buffer.SGEs()}))
	return buffer
}

// next returns the next completion, which must have this status and ID.
func next(t *testing.T, cq *driver.CQ, id uint64, status driver.Status) driver.WC {
	t.Helper()
	wc, err := cq.Wait(t.Context())
	require.NoError(t, err)
	require.Equal(t, status.String(), wc.Status.String(), "status of %+v", wc)
	require.Equal(t, id, wc.ID, "ID of %+v", wc)
	return wc
}

func succeed(t *testing.T, cq *driver.CQ, id uint64) driver.WC {
	t.Helper()
	return next(t, cq, id, driver.Success)
}

func sleep(t *testing.T, e *tb.End, duration time.Duration) {
	t.Helper()
	require.NoError(t, e.Device.Sleep(t.Context(), duration))
}

// drain returns the completions that are there now.
func drain(t *testing.T, cq *driver.CQ) []driver.WC {
	t.Helper()
	wcs := make([]driver.WC, 2*cq.Size())
	n, err := cq.Take(wcs)
	require.NoError(t, err)
	return wcs[:n]
}

func ids(wcs []driver.WC) (list []uint64) {
	for _, wc := range wcs {
		list = append(list, wc.ID)
	}
	return list
}

// quiet checks that no completion or event comes to these ends.
func quiet(t *testing.T, ends ...*tb.End) {
	t.Helper()
	sleep(t, ends[0], aWhile)
	for _, e := range ends {
		assert.Empty(t, drain(t, e.SendCQ))
		assert.Empty(t, drain(t, e.RecvCQ))
		assert.Empty(t, events(t, e))
	}
}

// events returns the asynchronous events that are there now.
func events(t *testing.T, e *tb.End) (list []string) {
	t.Helper()
	for {
		event, ok, err := e.Device.TakeEvent()
		require.NoError(t, err)
		if !ok {
			return list
		}
		list = append(list, event.String())
	}
}

func nextEvent(t *testing.T, e *tb.End, kind driver.EventKind) driver.Event {
	t.Helper()
	event, err := e.Device.WaitEvent(t.Context())
	require.NoError(t, err)
	require.Equal(t, kind, event.Kind, "%v", event)
	return event
}

func inState(t *testing.T, e *tb.End, state driver.State) {
	t.Helper()
	assert.Equal(t, state.String(), must(e.QP.Query()).State.String())
}

func counter(e *tb.End, c driver.Counter) int { return int(must(e.Device.Counter(c))) }

func reconnect(t *testing.T, a, b *tb.End) {
	t.Helper()
	require.NoError(t, a.QP.SetState(driver.Reset))
	require.NoError(t, b.QP.SetState(driver.Reset))
	a.Connect(b)
}

// exchange proves that a connection works.
func exchange(t *testing.T, a, b *tb.End) {
	t.Helper()
	kind := a.QP.Config().Type
	buffer := receive(t, b, 901, headroom(kind)+5)
	post(t, a, driver.SendWR{ID: 902, Inline: []byte("hello"), To: a.To(b)})
	succeed(t, b.RecvCQ, 901)
	succeed(t, a.SendCQ, 902)
	assert.Equal(t, "hello", string(buffer.Bytes()[headroom(kind):]))
}

// drop loses count frames from a node, after letting skip pass.
func drop(t *testing.T, from *tb.End, skip, count int) {
	t.Helper()
	require.NoError(t, from.Sim.Server.AddFrameFault(cosim.FrameFault{From: from.Index, Skip: skip, Count: count, Fault: cosim.Drop}))
}

// delayPayload holds back every payload write of a node.
func delayPayload(t *testing.T, e *tb.End, delay time.Duration) {
	t.Helper()
	require.NoError(t, e.Sim.Server.AddDMAFault(cosim.DMAFault{
		Node: e.Index, Direction: cosim.Writes, IDs: []int{0}, Count: cosim.Always, Delay: delay,
	}))
}

// tap records what crosses the adapters' ports.
type tap struct {
	mu     sync.Mutex
	events []cosim.Event
}

// on returns the option that attaches the tap to a simulation.
func (w *tap) on(config cosim.Config) tb.Option {
	config.Observer = func(event *cosim.Event) {
		kept := *event
		kept.Data = slices.Clone(event.Data)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.events = append(w.events, kept)
	}
	return tb.WithSim(config)
}

func (w *tap) clear() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.events = nil
}

func (w *tap) of(e *tb.End, kind cosim.EventKind) (list []cosim.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, event := range w.events {
		if event.Port == e.Index && event.Kind == kind {
			list = append(list, event)
		}
	}
	return list
}

// frames returns what a node has sent.
func (w *tap) frames(e *tb.End) (list []roce.Frame) {
	for _, event := range w.of(e, cosim.FrameSent) {
		list = append(list, must(roce.Decode(event.Data)))
	}
	return list
}

func (w *tap) opcodes(e *tb.End) (list []roce.Opcode) {
	for _, frame := range w.frames(e) {
		list = append(list, frame.Opcode)
	}
	return list
}
