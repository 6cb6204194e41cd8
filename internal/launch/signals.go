package launch

/*
#cgo CFLAGS: -Wall -Werror
#include "signals.h"
*/
import "C"

import (
	"encoding/binary"
	"os"
	"os/signal"
	"slices"
	"syscall"
)

// passed are the signals that a process is sent in order to act on them. The
// others are faults, or the Go runtime's own.
var passed = func() []syscall.Signal {
	list := []syscall.Signal{
		syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGVTALRM,
		syscall.SIGPIPE, syscall.SIGXCPU, syscall.SIGXFSZ, syscall.SIGIO, syscall.SIGPWR, syscall.SIGWINCH, syscall.SIGTSTP, syscall.SIGCONT,
		syscall.SIGABRT,
	}
	for realTime := C.first_real_time(); realTime < C.NSIG; realTime++ {
		list = append(list, syscall.Signal(realTime))
	}
	return list
}()

// IgnoredAtStart reports whether this process inherited the signal as ignored, as under nohup.
func IgnoredAtStart(s syscall.Signal) bool { return C.ignored_at_start(C.int(s)) != 0 }

// ignoreAsAtStart undoes the Go runtime's handlers, for a program to inherit what this one did.
func ignoreAsAtStart() {
	for _, s := range passed {
		if IgnoredAtStart(s) {
			signal.Ignore(s)
		}
	}
}

// An arrival is signals.h's struct arrival.
type arrival struct{ Signal, ByKernel int32 }

// reachedChild reports whether the terminal has given the child this signal too.
func (a arrival) reachedChild() bool {
	// The kernel hangs up on a session's leader alone, and an alarm is the child's by right.
	return a.ByKernel != 0 && !slices.Contains([]syscall.Signal{syscall.SIGHUP, syscall.SIGALRM}, syscall.Signal(a.Signal))
}

// A catcher takes signals from the Go runtime, which would not say who sent them.
type catcher struct {
	arrivals chan arrival
	pipe     *os.File
}

// newCatcher leaves ignored signals alone until catchAll, so that a child inherits that.
func newCatcher() (*catcher, error) {
	read, write, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	c := &catcher{make(chan arrival), write}
	go func() {
		defer func() { _ = read.Close() }()
		defer close(c.arrivals)
		for a := (arrival{}); binary.Read(read, binary.NativeEndian, &a) == nil; {
			c.arrivals <- a
		}
	}()
	C.report_to(C.int(write.Fd()))
	ignoreAsAtStart()
	for _, s := range passed {
		if !IgnoredAtStart(s) {
			C.catch_signal(C.int(s))
		}
	}
	return c, nil
}

// catchAll is for a child that sets a handler for a signal which it found ignored.
func (*catcher) catchAll() {
	for _, s := range passed {
		C.catch_signal(C.int(s))
	}
}

func (c *catcher) close() {
	C.release_signals()
	_ = c.pipe.Close()
	for range c.arrivals { //nolint:revive // they have nobody left to go to
	}
}

// actByDefault does what the signal does to a program without a handler.
func actByDefault(s syscall.Signal) { C.act_by_default(C.int(s)) }
