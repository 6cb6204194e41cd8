package tb

import "github.com/hcasim/hcasim/cosim/client"

// Clock returns the simulation's clock, for sleeps, context deadlines and goroutines in simulated time.
// From the first call on, time moves only while every goroutine of the test is blocked.
func (s *Sim) Clock() *client.Clock {
	s.t.Helper()
	clock, err := s.Client.Clock()
	if err != nil {
		s.t.Fatalf("%v", err)
	}
	return clock
}
