package client

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/hcasim/hcasim/cosim/internal/wire"
	"github.com/hcasim/hcasim/hca"
)

var (
	// ErrNoFreeAdapter is wrapped when the adapter asked for, or every adapter, has an owner.
	ErrNoFreeAdapter = errors.New("no adapter is free")
	// ErrDisconnected is wrapped once the server has gone or the client is closed.
	ErrDisconnected = errors.New("not connected to the simulator")
	// ErrCrashed is wrapped, together with ErrDisconnected, once an adapter's node has crashed. The client stays usable.
	ErrCrashed = errors.New("the node has crashed")
	// ErrRTL is wrapped once the RTL has failed an assertion or broken a bus rule.
	ErrRTL = errors.New("the RTL failed")
)

// errCrashed does not speak of a lost connection, since the simulator is still there.
var errCrashed error = serverError{disconnected(ErrCrashed), ErrCrashed.Error()}

// StallCause says why a wait cannot finish.
type StallCause uint8

const (
	// Idle means that no adapter has work or a running timer.
	Idle StallCause = iota + 1
	// Stuck means that an adapter is not idle, yet none of its ports moves.
	Stuck
	// Repeating means that the adapters write no memory and only repeat frames.
	Repeating
	// OverBudget means that the wait has used up its simulated time.
	OverBudget
)

// StallError ends a lockstep wait that cannot finish. The adapters stay usable.
type StallError struct {
	Cause  StallCause
	Detail string
}

// Error gives the detail.
func (e *StallError) Error() string { return hca.ErrStalled.Error() + ": " + e.Detail }

// Unwrap returns hca.ErrStalled.
func (e *StallError) Unwrap() error { return hca.ErrStalled }

// serverError has the server's words, which already include those of its kind.
type serverError struct {
	kind    error
	message string
}

func (e serverError) Error() string { return e.message }
func (e serverError) Unwrap() error { return e.kind }

func errorOf(e *wire.Error) error {
	if e == nil {
		return nil
	}
	switch e.Code {
	case wire.Error_NO_FREE_ADAPTER:
		return serverError{ErrNoFreeAdapter, e.Message}
	case wire.Error_CRASHED:
		return serverError{errCrashed, e.Message}
	case wire.Error_RTL_FAILED:
		return serverError{ErrRTL, e.Message}
	case wire.Error_STALLED_IDLE:
		return &StallError{Idle, e.Message}
	case wire.Error_STALLED_STUCK:
		return &StallError{Stuck, e.Message}
	case wire.Error_STALLED_REPEATING:
		return &StallError{Repeating, e.Message}
	case wire.Error_STALLED_OVER_BUDGET:
		return &StallError{OverBudget, e.Message}
	}
	if e.Errno != 0 {
		return serverError{syscall.Errno(e.Errno), e.Message}
	}
	return errors.New(e.Message)
}

// disconnected wraps ErrDisconnected around why, unless the RTL is to blame.
func disconnected(why error) error {
	if errors.Is(why, ErrRTL) {
		return why
	}
	return fmt.Errorf("%w: %w", ErrDisconnected, why)
}

// unlessLost is for a Close: what went with the connection is closed.
func unlessLost(err error) error {
	if errors.Is(err, ErrDisconnected) || errors.Is(err, ErrRTL) {
		return nil
	}
	return err
}
