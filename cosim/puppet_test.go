package cosim_test

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/hca"
)

// The registers of testdata/puppet, whose beats have eight bytes.
const (
	regAddress = iota * 8
	regShape
	regRead  // from host memory into its buffer
	regWrite // from its buffer to host memory
	regSend  // its buffer as a frame
	regAlarm // raises the interrupt after so many nanoseconds
	regVice
	_
	regErrors
	regUnreset
)

// The ways in which it can misbehave.
const (
	dropValid = iota + 1
	moveAddress
	narrowBeats
	fixedBurst
	earlyLast
	frameGap
	keepHole
	extraResponse
	extraData
	spin
	lieAboutIdle
	failAssertion
	resendForever
	loopForever
	chatter
)

const puppetRTL = "testdata/puppet"

// stage is a simulation of puppets, with all its events.
type stage struct {
	*cosim.Server
	t      *testing.T
	client *client.Client
	a, b   puppet

	mu     sync.Mutex
	events []cosim.Event
}

type puppet struct {
	*client.Adapter
	t *testing.T
}

func newStage(t *testing.T, config cosim.Config) *stage {
	t.Helper()
	s := &stage{t: t}
	config.RTL = puppetRTL
	config.Observer = func(event *cosim.Event) {
		kept := *event
		kept.Data, kept.Strobes = slices.Clone(event.Data), slices.Clone(event.Strobes)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.events = append(s.events, kept)
	}
	s.Server = startServer(t, config)
	s.client = connect(t, s.Server)
	s.a, s.b = attach(t, s.client), attach(t, s.client)
	return s
}

func startServer(t *testing.T, config cosim.Config) *cosim.Server {
	t.Helper()
	server, err := cosim.NewServer(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Close()) })
	return server
}

func connect(t *testing.T, server *cosim.Server) *client.Client {
	t.Helper()
	c, err := server.Connect()
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, c.Close()) })
	c.SetStallGrace(0)
	return c
}

func attach(t *testing.T, c *client.Client) puppet {
	t.Helper()
	adapter, err := c.AttachNext()
	require.NoError(t, err)
	return puppet{adapter, t}
}

// waitForever returns why a wait for nothing ends.
func (s *stage) waitForever() error { return s.a.Wait(s.t.Context(), func() bool { return false }) }

// settle lets everything under way finish.
func (s *stage) settle() {
	s.t.Helper()
	requireStall(s.t, s.waitForever(), client.Idle)
}

func requireStall(t *testing.T, err error, cause client.StallCause) {
	t.Helper()
	var stall *client.StallError
	require.ErrorAs(t, err, &stall)
	require.ErrorIs(t, err, hca.ErrStalled)
	require.Equal(t, cause, stall.Cause, stall.Detail)
}

func (s *stage) all(kinds ...cosim.EventKind) []cosim.Event {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.events), func(e cosim.Event) bool {
		return len(kinds) > 0 && !slices.Contains(kinds, e.Kind)
	})
}

func (s *stage) last(kind cosim.EventKind) cosim.Event {
	s.t.Helper()
	events := s.all(kind)
	require.NotEmpty(s.t, events, "no event %q", kind)
	return events[len(events)-1]
}

func (p puppet) set(register uint32, value uint64) {
	p.t.Helper()
	require.NoError(p.t, p.WriteRegister(register, value))
}

func (p puppet) get(register uint32) uint64 {
	p.t.Helper()
	value, err := p.ReadRegister(register)
	require.NoError(p.t, err)
	return value
}

type burst struct {
	address   uint64
	beats, id int
	holes     uint8
}

// start has the puppet read, write or send.
func (p puppet) start(register uint32, b burst) {
	p.t.Helper()
	p.set(regAddress, b.address)
	p.set(regShape, uint64(b.beats-1)|uint64(^b.holes)<<8|uint64(b.id)<<16)
	p.set(register, 0)
}

func (p puppet) alloc(size int, use hca.Use) ([]byte, uint64) {
	p.t.Helper()
	memory, address, err := p.Alloc(size, use)
	require.NoError(p.t, err)
	return memory, address
}

// load fills the puppet's buffer.
func (p puppet) load(data []byte) {
	p.t.Helper()
	memory, address := p.alloc(len(data), hca.Data)
	copy(memory, data)
	p.start(regRead, burst{address: address, beats: (len(data) + 7) / 8})
	require.NoError(p.t, p.Sleep(p.t.Context(), 50*time.Microsecond))
}

func pattern(size int) []byte {
	data := make([]byte, size)
	for i := range data {
		data[i] = byte(i%251 + 1)
	}
	return data
}

// frame returns size bytes for the adapter with this index, from the one before it.
func frame(to, size int) []byte {
	data := pattern(size)
	copy(data, client.MAC(to))
	copy(data[6:], client.MAC(to-1))
	return data
}
