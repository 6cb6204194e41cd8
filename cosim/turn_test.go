package cosim

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim/internal/socket"
	"github.com/hcasim/hcasim/cosim/internal/wire"
)

type deafClient struct{}

func (deafClient) Receive([]byte) error { return nil }
func (deafClient) End(error)            {}

// Whoever takes turns stops at the first pause, so none may come while a wait is left. That
// is at stake when a sleep ends beside a wait that only the sleeper could have ended.
func TestTurnsLeaveNoWaitBehind(t *testing.T) {
	s, err := NewServer(t.Context(), Config{RTL: "testdata/puppet"})
	require.NoError(t, err)
	defer func() { assert.NoError(t, s.Close()) }()
	near, far, err := socket.Local()
	require.NoError(t, err)
	near.Start(deafClient{})
	s.startSession(far, true)
	for _, request := range []*wire.Request{
		{Action: &wire.Request_Hello{Hello: &wire.Hello{Version: wire.Version}}},
		{Id: 1, Run: &wire.Run{DurationNs: 1000}},
		{Id: 2, Run: &wire.Run{UntilWake: true}},
	} {
		framed, err := new(wire.Encoder).Encode(request)
		require.NoError(t, err)
		require.NoError(t, near.Send(framed, time.Minute))
	}
	for pause := time.Duration(0); pause == 0; {
		pause = s.turn()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	assert.Empty(t, s.desk.waiters)
	assert.Equal(t, time.Microsecond, s.Now())
}
