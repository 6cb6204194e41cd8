// Package qemu makes the network cards of QEMU guests ports of a simulation's switch.
//
// A guest is attached with
//
//	-netdev stream,id=cable,server=off,addr.type=unix,addr.path=PATH -device virtio-net-pci,netdev=cable
//
// and takes an address in 192.0.2.0/24 or 2001:db8::/64 above those of the adapters. ARP and
// neighbour discovery are handled for the adapters, on any VLAN, so an adapter may send to the guest's IP address
// with any Ethernet address that the switch does not know.
package qemu

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/cosim/internal/socket"
	"github.com/hcasim/hcasim/cosim/internal/wire"
)

const (
	// Each frame follows its length, in four big-endian bytes.
	lengthBytes = 4
	// maxFrameBytes is the most that QEMU itself takes.
	maxFrameBytes = 68 << 10
	// queueFrames is how many frames may wait for a slow guest before more are dropped.
	queueFrames = 8192
)

// Listener accepts guests.
type Listener struct {
	server *cosim.Server
	log    io.Writer
	stop   context.CancelFunc
	tasks  sync.WaitGroup
}

// Listen makes a Unix socket that only this user can reach. Each guest that
// connects to it is a port of the server, which should be free-running. log, if
// not nil, gets a line for each guest that is dropped.
func Listen(server *cosim.Server, path string, log io.Writer) (*Listener, error) {
	listener, err := socket.Listen(path)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	l := &Listener{server: server, log: cmp.Or(log, io.Discard), stop: stop}
	l.tasks.Go(func() {
		<-ctx.Done()
		_ = listener.Close() // ends Accept, and removes the file
	})
	l.tasks.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				l.report(ctx, "no more QEMU guests can connect", err)
				return
			}
			l.tasks.Go(func() { l.report(ctx, "dropped a QEMU guest", l.serve(ctx, conn)) })
		}
	})
	return l, nil
}

// Close unplugs all guests and removes the socket.
func (l *Listener) Close() {
	l.stop()
	l.tasks.Wait()
}

func (l *Listener) report(ctx context.Context, what string, err error) {
	if ctx.Err() == nil && !errors.Is(err, io.EOF) {
		fmt.Fprintf(l.log, "hcasim: %s: %v\n", what, err)
	}
}

// serve carries one guest's frames until either end goes.
func (l *Listener) serve(ctx context.Context, conn net.Conn) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.Close() })

	// The simulation stands still while it delivers, so it must never wait for the guest.
	queue := make(chan []byte, queueFrames)
	guest := newNeighbor(len(l.server.Stats().Nodes), func(frame []byte) {
		select {
		case queue <- frame:
		default:
		}
	})
	uplink, err := l.server.Plug(guest.fromSwitch)
	if err != nil {
		return err
	}
	defer func() { _ = uplink.Close() }() // fails only if the server has closed first
	l.tasks.Go(func() { writeFrames(ctx, conn, queue) })

	for reader := bufio.NewReader(conn); ; {
		frame, err := readFrame(reader)
		if err == nil && wire.CheckFrame(frame) == nil && guest.fromGuest(frame) {
			err = uplink.Send(frame)
		}
		if err != nil {
			return err
		}
	}
}

func readFrame(r io.Reader) ([]byte, error) {
	var length uint32
	if err := binary.Read(r, binary.BigEndian, &length); err != nil {
		return nil, err
	}
	if length > maxFrameBytes {
		return nil, fmt.Errorf("it announced a frame of %d bytes, and the limit is %d; is its netdev of type stream?", length, maxFrameBytes)
	}
	frame := make([]byte, length)
	_, err := io.ReadFull(r, frame)
	return frame, err
}

// writeFrames leaves it to the reader to notice a broken connection.
func writeFrames(ctx context.Context, w io.Writer, queue <-chan []byte) {
	for {
		select {
		case <-ctx.Done():
			return
		case frame := <-queue:
			message := net.Buffers{binary.BigEndian.AppendUint32(make([]byte, 0, lengthBytes), uint32(len(frame))), frame}
			if _, err := message.WriteTo(w); err != nil {
				return
			}
		}
	}
}
