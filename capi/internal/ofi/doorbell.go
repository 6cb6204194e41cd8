package ofi

import "slices"

// A doorbell hands the adapter what has been posted with More.
type doorbell interface{ ring() error }

// A batch has the requests of one queue that the adapter has yet to hear of. While it has any, the provider holds it.
type batch[WR any] struct {
	provider *Provider
	post     func(...WR) error
	requests []WR
}

func (b *batch[WR]) add(wr WR) {
	if len(b.requests) == 0 {
		b.provider.held = append(b.provider.held, b)
	}
	b.requests = append(b.requests, wr)
}

func (b *batch[WR]) ring() error {
	requests := b.requests
	if len(requests) == 0 {
		return nil
	}
	b.forget()
	return b.post(requests...)
}

func (b *batch[WR]) forget() {
	b.requests = b.requests[:0]
	b.provider.held = slices.DeleteFunc(b.provider.held, func(other doorbell) bool { return other == b })
}
