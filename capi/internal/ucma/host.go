//go:build verbs

package ucma

import (
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/internal/ibcm"
)

// Host starts the connection manager if need be, and returns it for the libfabric
// provider to share: an adapter has one QP 1. The service keeps it waiting.
func (s *Service) Host(device *driver.Device) (*ibcm.Host, error) {
	if err := s.start(device); err != nil {
		return nil, err
	}
	return s.host, nil
}
