package socket

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// sink keeps what arrives, up to a limit if it has one.
type sink struct {
	bytes.Buffer
	limit int
	ended chan error
}

var errEnough = errors.New("enough")

func (s *sink) Receive(data []byte) error {
	if s.Write(data); s.limit > 0 && s.Len() > s.limit {
		return errEnough
	}
	return nil
}

func (s *sink) End(why error) { s.ended <- why }

// eachKind runs a test on a local pair and on one that goes through a listener. The sink is the far end's.
func eachKind(t *testing.T, limit int, test func(t *testing.T, near, far *Conn, got *sink)) {
	for name, connect := range map[string]func(*testing.T) (near, far *Conn, err error){
		"local": func(*testing.T) (near, far *Conn, err error) { return Local() },
		"dialed": func(t *testing.T) (near, far *Conn, err error) {
			t.Chdir(t.TempDir())
			listener, err := Listen(filepath.Join(".", "socket"))
			require.NoError(t, err)
			dialed, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: "socket"})
			require.NoError(t, err)
			accepted, err := listener.AcceptUnix()
			require.NoError(t, err)
			return Adopt(dialed), Adopt(accepted), listener.Close()
		},
	} {
		t.Run(name, func(t *testing.T) {
			near, far, err := connect(t)
			require.NoError(t, err)
			got := &sink{limit: limit, ended: make(chan error, 1)}
			near.Start(&sink{ended: make(chan error, 1)})
			far.Start(got)
			defer near.Close()
			defer far.Close()
			test(t, near, far, got)
		})
	}
}

var long = bytes.Repeat([]byte("longer than the socket's buffer"), 1<<16)

func TestLongMessageArrivesWithItsFile(t *testing.T) {
	eachKind(t, 0, func(t *testing.T, near, far *Conn, got *sink) {
		reader, writer, err := os.Pipe()
		require.NoError(t, err)
		require.NoError(t, near.SendWithFile(long, writer, time.Minute))
		near.CloseWrite()
		require.ErrorIs(t, <-got.ended, io.EOF)
		assert.Zero(t, bytes.Compare(long, got.Bytes()))

		passed := far.TakeFile()
		_, err = passed.WriteString("through the copy")
		require.NoError(t, errors.Join(err, passed.Close(), writer.Close()))
		text, err := io.ReadAll(reader)
		require.NoError(t, errors.Join(err, reader.Close()))
		assert.Equal(t, "through the copy", string(text))
	})
}

func TestPeerThatHasGoneRaisesNoSignal(t *testing.T) {
	eachKind(t, 0, func(t *testing.T, near, far *Conn, got *sink) {
		far.Close()
		<-got.ended
		signals := make(chan os.Signal, 1)
		signal.Notify(signals, syscall.SIGPIPE)
		assert.ErrorIs(t, near.Send(long, time.Minute), syscall.EPIPE)
		signal.Stop(signals) // waits for what has been raised
		assert.Empty(t, signals)
	})
}

func TestPeerThatStopsReadingHoldsNobody(t *testing.T) {
	eachKind(t, 1, func(t *testing.T, near, _ *Conn, got *sink) {
		for range 3 {
			assert.Error(t, near.Send(long, 10*time.Millisecond))
		}
		if near.peer != nil {
			assert.ErrorIs(t, <-got.ended, errEnough)
		}
	})
}
