package driver

import (
	"fmt"
	"syscall"
)

// The driver's errors wrap one of these, or an error of the bus or the context.
// Each in turn wraps the [syscall.Errno] that libibverbs would give.
var (
	// ErrInvalid is a bad argument, or a call that the QP's state forbids (EINVAL).
	ErrInvalid error = &failure{"invalid argument", syscall.EINVAL}
	// ErrQueueFull is a post to a queue without a free slot (ENOMEM).
	ErrQueueFull error = &failure{"the queue is full", adapterLimit{}}
	// ErrInlineTooLong is a post with more inline data than the QP takes (ENOMEM).
	ErrInlineTooLong error = &failure{"too much inline data", adapterLimit{}}
	// ErrExhausted means that the adapter has no more objects of a kind (ENOMEM).
	ErrExhausted error = &failure{"out of adapter resources", adapterLimit{}}
	// ErrBusy refuses to close an object that others still use (EBUSY).
	ErrBusy error = &failure{"still in use", syscall.EBUSY}
	// ErrUnsupported is a feature that the adapter was built without (EOPNOTSUPP).
	ErrUnsupported error = &failure{"not supported", syscall.EOPNOTSUPP}
	// ErrClosed is the use of a closed object (EINVAL).
	ErrClosed error = &failure{"closed", syscall.EINVAL}
	// ErrCQFailed means that a CQ has overrun or met a bus error (EOVERFLOW).
	ErrCQFailed error = &failure{"the CQ has failed", syscall.EOVERFLOW}
	// ErrAdapter means that the adapter broke its contract with the driver (EIO).
	ErrAdapter error = &failure{"the adapter misbehaves", syscall.EIO}
)

// failure has a cause whose own text would add nothing to the message.
type failure struct {
	message string
	cause   error
}

func (f *failure) Error() string { return f.message }
func (f *failure) Unwrap() error { return f.cause }

// adapterLimit is the ENOMEM of verbs, which is not the machine's lack of memory.
type adapterLimit struct{}

func (adapterLimit) Error() string { return syscall.ENOMEM.Error() }
func (adapterLimit) Unwrap() error { return syscall.ENOMEM }
func (adapterLimit) OfAdapter()    {}

func errorf(cause error, format string, args ...any) error {
	return &failure{fmt.Sprintf(format, args...), cause}
}

func inRange(what string, value, low, high int) error {
	if value < low || value > high {
		return errorf(ErrInvalid, "%s is %d; it must be from %d to %d", what, value, low, high)
	}
	return nil
}

// PostError is the error of every failed post. It names the first bad request,
// as bad_wr does in libibverbs.
type PostError struct {
	// Index is the request's position among the arguments.
	Index int
	Err   error
}

// Error gives the cause, with the position if it is not the first.
func (e *PostError) Error() string {
	if e.Index == 0 {
		return e.Err.Error()
	}
	return fmt.Sprintf("request at index %d: %v", e.Index, e.Err)
}

// Unwrap returns the cause.
func (e *PostError) Unwrap() error { return e.Err }
