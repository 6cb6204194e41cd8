package tb

import (
	"context"
	"errors"
	"fmt"
	"log"
	"runtime"
	"slices"
	"sync"
)

// T is the part of testing.TB that this package uses. It also suits testify.
type T interface {
	Helper()
	Name() string
	Context() context.Context
	Cleanup(func())
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	FailNow()
	Failed() bool
}

// Run calls body as a test would be called, for examples and programs, which
// have no testing.T. It panics with the errors if body fails.
func Run(body func(t T)) {
	ctx, cancel := context.WithCancel(context.Background())
	t := &standalone{ctx: ctx}
	untilExit(func() { body(t) })
	cancel()
	for _, cleanup := range slices.Backward(t.cleanups) {
		untilExit(cleanup)
	}
	if t.Failed() {
		panic(t.err)
	}
}

// untilExit runs f in a goroutine of its own, which FailNow may end.
func untilExit(f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	<-done
}

type standalone struct {
	ctx      context.Context
	mu       sync.Mutex
	cleanups []func()
	err      error
}

func (*standalone) Helper()                         {}
func (*standalone) Name() string                    { return "run" }
func (s *standalone) Context() context.Context      { return s.ctx }
func (*standalone) Logf(format string, args ...any) { log.Printf(format, args...) }

func (s *standalone) Cleanup(cleanup func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanups = append(s.cleanups, cleanup)
}

func (s *standalone) Errorf(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = errors.Join(s.err, fmt.Errorf(format, args...))
}

func (s *standalone) Fatalf(format string, args ...any) {
	s.Errorf(format, args...)
	s.FailNow()
}

func (s *standalone) FailNow() {
	if !s.Failed() {
		s.Errorf("FailNow was called")
	}
	runtime.Goexit()
}

func (s *standalone) Failed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err != nil
}
