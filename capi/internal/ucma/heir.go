//go:build verbs

package ucma

import (
	"context"
	"net/netip"
	"time"

	"github.com/hcasim/hcasim/internal/ibcm"
)

// On a real host the kernel outlives a program: it disconnects for one that is killed, and rejects
// requests when none runs. Here a node's driver dies with its process. So a process that waits
// for a peer looks whether that node is vacant, and then runs a connection manager on it for a moment.

const (
	// watchEvery and heirPatience are in the program's time, as is the life of a process.
	watchEvery   = 50 * time.Millisecond
	heirPatience = 200 * time.Millisecond
)

// watchPeers ends only when the adapter has gone.
func (s *Service) watchPeers() {
	for {
		var peers []netip.Addr
		err := s.host.Wait(context.Background(), func() bool {
			peers = s.agent.Peers()
			return len(peers) > 0
		})
		for _, peer := range peers {
			s.inherit(peer)
		}
		if err != nil || s.host.Err() != nil {
			return
		}
		s.clock.Sleep(watchEvery)
	}
}

// inherit ignores its failures: whatever is still owed is tried again at the next look.
func (s *Service) inherit(peer netip.Addr) {
	device, err := s.takeVacant(peer)
	if err != nil {
		return
	}
	defer func() { _ = device.Close() }()
	host, err := ibcm.Open(config(0), device)
	if err != nil {
		return
	}
	heir, asked := host.Agents()[0], uint64(0)
	_ = s.host.Do(func() { asked = s.agent.Bereave(heir) })
	ctx, cancel := s.clock.WithTimeout(heirPatience)
	defer cancel()
	_ = host.Wait(ctx, func() bool { return heir.Counters.Received >= asked })
}
