package driver

import "time"

// The events of the port, which name no object. They come only with Config.Carrier.
const (
	// EventPortErr says that the link has gone down. QPs go on trying, as far as their retries allow.
	EventPortErr EventKind = 0x80 + iota
	// EventPortActive says that it is up again.
	EventPortActive
)

var portEvents = map[EventKind]string{EventPortErr: "port_err", EventPortActive: "port_active"}

// LinkUp reports whether the port's link is up. Without Config.Carrier it always is.
func (d *Device) LinkUp() bool {
	changes, _ := d.linkChanges()
	return changes%2 == 0
}

func (d *Device) linkChanges() (count int, latest time.Duration) {
	if d.config.Carrier == nil {
		return 0, 0
	}
	return d.config.Carrier.LinkChanges()
}

// collectPortEvents makes an event of each change of the link. The caller holds d.events.mu.
func (d *Device) collectPortEvents() {
	q := &d.events
	for changes, latest := d.linkChanges(); q.linkChanges < changes; q.linkChanges++ {
		q.pending = append(q.pending, Event{Kind: EventPortErr + EventKind(q.linkChanges%2), Time: latest})
	}
}
