//go:build verbs

package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/hcasim/hcasim/cosim/client"
)

// takeAdapters gives the later devices the nodes after the first one's. Without a name they take any if they must.
func takeAdapters(simulator *client.Client, count int, name string, former int) (taken []*client.Adapter, err error) {
	for index := range count {
		next, err := takeAdapter(simulator, name, former)
		if err != nil && index > 0 {
			err = fmt.Errorf("for the device hcasim%d: %w", index, err)
		}
		if err != nil {
			return nil, err
		}
		if taken, former = append(taken, next), next.Index()+1; name != "" {
			name = string(rune('a' + former))
		}
	}
	return taken, nil
}

// takeAdapter takes the node that HCASIM_NODE names. Without a name it takes the former one if it can, or else the first that is free.
func takeAdapter(simulator *client.Client, name string, former int) (*client.Adapter, error) {
	if !simulator.FreeRunning() {
		return nil, errors.New("the simulator runs in lockstep, and libibverbs programs need a free-running one")
	}
	if name != "" {
		return takeNamed(simulator, name)
	}
	if adapter, err := simulator.Attach(former); err == nil {
		return adapter, nil
	}
	adapter, err := patiently(simulator.AttachNext)
	if errors.Is(err, client.ErrNoFreeAdapter) {
		err = fmt.Errorf("%w. Each process that opens the device keeps an adapter until it ends; ask for more with --nodes", err)
	}
	return adapter, err
}

func takeNamed(simulator *client.Client, name string) (*client.Adapter, error) {
	last := byte('a' + simulator.Nodes() - 1)
	if len(name) != 1 || name[0] < 'a' || name[0] > last {
		return nil, fmt.Errorf("HCASIM_NODE is %q, and that node does not exist: the simulator's are a to %c (--nodes sets their number)", name, last)
	}
	adapter, err := patiently(func() (*client.Adapter, error) { return simulator.Attach(int(name[0] - 'a')) })
	if errors.Is(err, client.ErrNoFreeAdapter) {
		err = fmt.Errorf("HCASIM_NODE is %q, and that node is taken by another process (%w)", name, err)
	}
	return adapter, err
}

// patiently allows for a process that has just ended without the simulator having noticed.
func patiently(attach func() (*client.Adapter, error)) (*client.Adapter, error) {
	for attempts := 50; ; attempts-- {
		adapter, err := attach()
		if attempts == 0 || !errors.Is(err, client.ErrNoFreeAdapter) {
			return adapter, err
		}
		time.Sleep(10 * time.Millisecond)
	}
}
