//go:build verbs

package main

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/hca"
)

// A tellingBus says why its adapter has gone, before it lets any caller learn of it. Verbs, the connection
// manager and the provider each find out for themselves, and a program may exit on the word of any of them.
type tellingBus struct {
	hca.Bus
	told sync.Once
}

// tell returns once the first cause has been said, by whichever caller.
func (b *tellingBus) tell(cause error) { b.told.Do(func() { say(cause) }) }

func (b *tellingBus) pass(err error) error {
	if err != nil && (errors.Is(err, client.ErrDisconnected) || errors.Is(err, client.ErrRTL)) {
		b.tell(err)
	}
	return err
}

func (b *tellingBus) ReadRegister(offset uint32) (uint64, error) {
	value, err := b.Bus.ReadRegister(offset)
	return value, b.pass(err)
}

func (b *tellingBus) WriteRegister(offset uint32, value uint64) error {
	return b.pass(b.Bus.WriteRegister(offset, value))
}

func (b *tellingBus) Alloc(size int, use hca.Use) ([]byte, uint64, error) {
	memory, address, err := b.Bus.Alloc(size, use)
	return memory, address, b.pass(err)
}

func (b *tellingBus) Map(memory []byte) (uint64, error) {
	address, err := b.Bus.Map(memory)
	return address, b.pass(err)
}

func (b *tellingBus) Wait(ctx context.Context, ready func() bool) error {
	return b.pass(b.Bus.Wait(ctx, ready))
}

func (b *tellingBus) Yield() error { return b.pass(b.Bus.Yield()) }

func (b *tellingBus) Sleep(ctx context.Context, d time.Duration) error {
	return b.pass(b.Bus.Sleep(ctx, d))
}

// Close keeps quiet those who still wait: the adapter was given up, not lost.
func (b *tellingBus) Close() error {
	b.told.Do(func() {})
	return b.Bus.Close()
}
