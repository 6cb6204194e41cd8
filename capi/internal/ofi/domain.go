package ofi

import (
	"errors"
	"syscall"
	"unsafe"

	"github.com/hcasim/hcasim/capi/internal/pin"
	"github.com/hcasim/hcasim/driver"
)

// Domain is a protection domain.
type Domain struct {
	provider *Provider
	pd       *driver.PD
	// virtual says that peers name memory by its address, and not by its offset in a region.
	virtual bool
	// regions are the program's, by their keys, which are also their descriptors.
	regions map[uintptr]*Region
	// eq, if there is one, serves the endpoints that are bound to none.
	eq *EQ
}

// NewDomain makes a domain. virtual is the mode FI_MR_VIRT_ADDR.
func (p *Provider) NewDomain(virtual bool) (*Domain, error) {
	pd, err := p.device.AllocPD()
	return &Domain{provider: p, pd: pd, virtual: virtual, regions: map[uintptr]*Region{}}, err
}

// BindEQ names the queue for the events of endpoints that have none when they are enabled.
func (d *Domain) BindEQ(eq *EQ) error {
	return d.provider.do(func() error { return eq.bindTo(&d.eq) })
}

// Close frees the PD.
func (d *Domain) Close() error {
	return d.provider.do(func() error {
		if d.eq != nil {
			d.eq.users--
		}
		d.eq = nil
		return d.pd.Close()
	})
}

// Region is memory that the program has registered.
type Region struct {
	*driver.MR
	domain *Domain
	start  uintptr
}

func addressOf(memory []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(memory))) }

func (d *Domain) register(memory []byte, at uint64, access driver.Access) (*driver.MR, error) {
	if len(memory) > 0 {
		if err := pin.Check(addressOf(memory), uintptr(len(memory)), access&driver.AccessLocalWrite != 0); err != nil {
			return nil, err
		}
	}
	return d.pd.RegisterAt(memory, at, access)
}

// Register makes a region for the operations in access.
func (d *Domain) Register(memory []byte, access Flags) (*Region, error) {
	const atomicBytes = 8
	r := &Region{domain: d, start: addressOf(memory)}
	var at uint64
	if d.virtual {
		at = uint64(r.start)
	}
	var rights driver.Access
	if access.has(Recv | Read | RemoteWrite) {
		rights |= driver.AccessLocalWrite
	}
	if access.has(RemoteRead) {
		rights |= driver.AccessRemoteRead
	}
	if access.has(RemoteWrite) {
		rights |= driver.AccessRemoteWrite
		// Otherwise no word is aligned both in memory and in the peer's numbering.
		if (uint64(r.start)-at)%atomicBytes == 0 {
			rights |= driver.AccessRemoteAtomic
		}
	}
	var err error
	if r.MR, err = d.register(memory, at, rights); err != nil {
		return nil, err
	}
	return r, d.provider.do(func() error { d.regions[uintptr(r.Key())] = r; return nil })
}

// Close deregisters the region.
func (r *Region) Close() error {
	_ = r.domain.provider.do(func() error { delete(r.domain.regions, uintptr(r.Key())); return nil })
	return r.MR.Close()
}

// Buffer is a piece of a request's memory. It counts as unregistered unless Descriptor is that of a region.
type Buffer struct {
	Bytes      []byte
	Descriptor uintptr
}

func (d *Domain) registered(buffers []Buffer) bool {
	for _, b := range buffers {
		if len(b.Bytes) > 0 && d.regions[b.Descriptor] == nil {
			return false
		}
	}
	return true
}

// lengthOf refuses a request that is too long, or has too many pieces.
func (d *Domain) lengthOf(buffers []Buffer, pieces int) (length int, err error) {
	if len(buffers) > pieces {
		return 0, errorf(syscall.EINVAL, "the request has %d buffers, and iov_limit is %d", len(buffers), pieces)
	}
	for _, b := range buffers {
		if limit := d.provider.limits.MaxMessage; len(b.Bytes) > limit-length {
			return 0, errorf(syscall.EMSGSIZE, "the request is longer than max_msg_size, which is %d", limit)
		}
		length += len(b.Bytes)
	}
	return length, nil
}

// A loan is the regions that were registered for one request.
type loan []*driver.MR

// end fails only if the adapter has, which the next call finds.
func (l loan) end() {
	for _, mr := range l {
		_ = mr.Close()
	}
}

// inPlace describes buffers to the adapter, and registers those that need it. Whether the others
// lie within their regions is the adapter's to judge.
func (d *Domain) inPlace(buffers []Buffer, access driver.Access) (sges []driver.SGE, lent loan, err error) {
	for _, b := range buffers {
		if len(b.Bytes) == 0 {
			continue
		}
		if r := d.regions[b.Descriptor]; r != nil {
			sges = append(sges, r.SGE(int(addressOf(b.Bytes)-r.start), len(b.Bytes)))
			continue
		}
		mr, err := d.register(b.Bytes, uint64(addressOf(b.Bytes)), access)
		if err != nil {
			lent.end()
			if errors.Is(err, driver.ErrExhausted) {
				err = errorf(syscall.EAGAIN, "an unregistered buffer needs a region until it completes, and %v", err)
			}
			return nil, nil, err
		}
		sges, lent = append(sges, mr.SGEs()...), append(lent, mr)
	}
	return sges, lent, nil
}
