package driver

import "github.com/hcasim/hcasim/internal/layout"

// Counter names one of the counts that an adapter keeps from its reset.
type Counter uint8

// String returns a name such as "tx_packets".
func (c Counter) String() string { return layout.Counter(c).String() }

// Counter reads one counter.
func (d *Device) Counter(c Counter) (uint64, error) {
	if err := inRange("the counter's number", int(c), 0, len(layout.CounterValues)-1); err != nil {
		return 0, err
	}
	if c < layout.RegCountersWords {
		return d.read(layout.RegCounters + uint32(c)*wordBytes)
	}
	return d.read(layout.RegAllCounters + uint32(c)*wordBytes)
}

// Counters reads every counter, one after the other.
func (d *Device) Counters() (map[Counter]uint64, error) {
	values := make(map[Counter]uint64, len(layout.CounterValues))
	for _, c := range layout.CounterValues {
		value, err := d.Counter(Counter(c))
		if err != nil {
			return nil, err
		}
		values[Counter(c)] = value
	}
	return values, nil
}
