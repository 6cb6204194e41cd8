package client

import (
	"bytes"
	"io"
	"os"
	"os/signal"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim/internal/socket"
)

func TestSenderFinishesLongMessagesAndRaisesNoSignal(t *testing.T) {
	near, far, err := socket.Pair()
	require.NoError(t, err)
	defer func() { assert.NoError(t, near.Close()) }()
	require.NoError(t, near.SetDeadline(time.Now().Add(time.Minute)))
	s, err := newSender(near)
	require.NoError(t, err)

	message := bytes.Repeat([]byte("longer than the socket's buffer"), 1<<16)
	received := make(chan []byte)
	go func() {
		data, _ := io.ReadAll(io.LimitReader(far, int64(len(message))))
		assert.NoError(t, far.Close())
		received <- data
	}()
	require.NoError(t, s.send(message))
	assert.Zero(t, bytes.Compare(message, <-received))

	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGPIPE)
	assert.ErrorIs(t, s.send(message), syscall.EPIPE)
	signal.Stop(signals) // waits for what has been raised
	assert.Empty(t, signals)
}
