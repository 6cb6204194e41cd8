// Package cm connects QPs by IP address and port, as package net connects
// sockets. It is the InfiniBand connection manager, on QP 1, and talks to
// librdmacm's on any other host.
//
// A [Manager] has no goroutine, so a lockstep simulation stays repeatable. It
// answers peers and resends while any call of its own waits. Give one manager
// all the adapters of a test, and that is always when it matters; otherwise keep
// [Manager.Serve] running.
package cm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/bits"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/internal/ibcm"
)

// Config holds for the connections that a manager dials. The listening side takes it from the request.
type Config struct {
	// Timeout is the wait for each answer, on the adapter's clock; 0 means 1.07 s.
	// It is rounded up to 4.096 µs times a power of two.
	Timeout time.Duration
	// Attempts is how often a message is sent, from 1 to 16; 0 means 16.
	Attempts int
}

// Manager is the connection manager of one or more adapters. It is safe for concurrent use.
type Manager struct {
	host *ibcm.Host
	// open has the listeners and connections that Close must end. The host's lock guards it.
	open []dropper
}

// A dropper is a listener or a connection. It can be dropped twice.
type dropper interface{ drop() }

// Open takes QP 1 of each device. Several devices must be of one simulation.
// An adapter without QP 1 gives [driver.ErrUnsupported].
func Open(config Config, devices ...*driver.Device) (*Manager, error) {
	const unit, longest = 4096 * time.Nanosecond, 4096 * time.Nanosecond << 31
	switch {
	case len(devices) == 0:
		return nil, invalid("a connection manager needs a device")
	case config.Timeout < 0 || config.Timeout > longest:
		return nil, invalid("the timeout is %v; it must be from 0 to %v", config.Timeout, longest)
	case config.Attempts < 0 || config.Attempts > ibcm.MaxRetries+1:
		return nil, invalid("Attempts is %d; it must be from 0 to %d", config.Attempts, ibcm.MaxRetries+1)
	}
	timeout := cmp.Or(config.Timeout, unit<<ibcm.DefaultTimeout)
	host, err := ibcm.Open(ibcm.Config{
		Timeout: uint8(bits.Len64(uint64((timeout - 1) / unit))), Retries: uint8(cmp.Or(config.Attempts, ibcm.MaxRetries+1) - 1),
	}, devices...)
	if err != nil {
		return nil, err
	}
	return &Manager{host: host}, nil
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), driver.ErrInvalid)
}

// unmapped returns an address in the form that the agents use.
func unmapped(address netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(address.Addr().Unmap(), address.Port())
}

func (m *Manager) agentAt(ip netip.Addr) (*ibcm.Agent, error) {
	for _, agent := range m.host.Agents() {
		if agent.Has(ip) {
			return agent, nil
		}
	}
	return nil, fmt.Errorf("no adapter of this connection manager has the address %v: %w", ip, syscall.EADDRNOTAVAIL)
}

func (m *Manager) forget(closed dropper) {
	m.open = slices.DeleteFunc(m.open, func(other dropper) bool { return other == closed })
}

func (m *Manager) end(d dropper) error {
	if err := m.host.Do(d.drop); !errors.Is(err, ibcm.ErrClosed) {
		return err
	}
	return nil
}

// do calls f under the host's lock. An adapter's failure counts before f's.
func (m *Manager) do(f func() error) (err error) {
	failure := m.host.Do(func() { err = f() })
	return cmp.Or(failure, err)
}

// Serve answers peers until the context ends or the manager is closed, and says which.
// In lockstep it lets time pass, and ends with hca.ErrStalled once nothing more can come.
func (m *Manager) Serve(ctx context.Context) error {
	return m.host.Wait(ctx, func() bool { return false })
}

// Counters count the datagrams of one adapter.
type Counters struct {
	// Sent includes Resent, which are those that followed a timeout.
	Sent, Resent uint64
	// Received includes the three below, which were dropped.
	Received uint64
	// Malformed are no message of the connection manager.
	Malformed uint64
	// Duplicates had come before, or fit the state of no connection.
	Duplicates uint64
	// Overflows are requests that found the backlog full.
	Overflows uint64
}

// Counters first deals with what has arrived. It returns those of each device, in the order given to Open.
func (m *Manager) Counters() (counters []Counters) {
	_ = m.host.Wait(context.Background(), func() bool { // a wait that is over at once cannot fail
		for _, agent := range m.host.Agents() {
			counters = append(counters, Counters(agent.Counters))
		}
		return true
	})
	return counters
}

// Close ends every listener and connection, without waiting for the peers, and gives up QP 1.
func (m *Manager) Close() error {
	_ = m.host.Do(func() { // an adapter that has failed says so again below
		for len(m.open) > 0 {
			m.open[0].drop()
		}
	})
	return m.host.Close()
}
