package scenario

import (
	"math"
	"math/bits"

	"github.com/hcasim/hcasim/driver"
)

// domain is a protection domain, with a region that covers its node's whole arena.
type domain struct {
	*driver.PD
	host   *host
	region *driver.MR
}

// view is a buffer as a request names it.
type view struct {
	driver.Remote
	// own is the buffer's region, if it has one to itself.
	own *driver.MR
}

func (h *host) allocPD() (*driver.PD, error) {
	h.numbers.pds.next()
	return h.device.AllocPD()
}

// addDomain makes the PD with a number of the scenario's, unless it is there. The first one allocates the arena.
func (h *host) addDomain(number int) (err error) {
	if h.domains[number] != nil {
		return nil
	}
	d := &domain{host: h}
	if d.PD, err = h.allocPD(); err != nil {
		return err
	}
	if h.numbers.regions.next(); h.arena.live == nil {
		d.region, err = d.Alloc(h.arena.size(), h.flushRight()|driver.AccessAll|driver.AccessMWBind)
	} else {
		d.region, err = d.Register(h.arena.live, h.flushRight()|driver.AccessAll|driver.AccessMWBind)
	}
	h.domains[number] = d
	return err
}

// flushRight is AccessFlushGlobal if the adapter has that.
func (h *host) flushRight() driver.Access {
	if h.device.Query().Flush {
		return driver.AccessFlushGlobal
	}
	return 0
}

// view returns a buffer's place in the region of the whole arena.
func (d *domain) view(b *buffer) view { return view{Remote: d.region.RemoteAt(b.offset)} }

// A grant is how a request uses the memory of a region of its own.
type grant struct {
	length   int
	right    driver.Access
	flaw     Flaw
	straddle bool
	// aligned keeps the I/O address aligned as the memory is, which the right to atomics also does.
	aligned bool
}

// access is the least that allows the request, or what its flaw makes of that.
func (g grant) access() driver.Access {
	const changing = driver.AccessRemoteWrite | driver.AccessRemoteAtomic
	switch {
	case g.flaw == BadRights:
		return 0
	case g.flaw == BadRight && g.right&driver.AccessMWBind != 0:
		return driver.AccessAll
	case g.flaw == BadRight && g.right == driver.AccessLocalWrite:
		return driver.AccessRemoteRead
	case g.flaw == BadRight:
		return driver.AccessAll &^ g.right
	case g.right&changing != 0:
		return g.right | driver.AccessLocalWrite
	}
	return g.right
}

// ownView registers a buffer by itself, with a flaw or none.
func (d *domain) ownView(b *buffer, g grant) (view, error) {
	h, pd, first, end := d.host, d.PD, 0, g.length
	switch g.flaw {
	case BadKey:
		// No key has zeros in all its upper bits.
		return view{Remote: driver.Remote{Addr: d.view(b).Addr, Key: d.region.Key() % uint32(h.numbers.regions.size)}}, nil
	case BadRange:
		end = max(0, end-1)
	case BadStart:
		first = min(1, end)
	case BadPD:
		pd = h.otherPD
	}
	mr, err := h.register(pd, b, first, end, g)
	if err != nil {
		return view{}, err
	}
	h.regions[mr] = true
	w := view{mr.Remote(), mr}
	switch w.Addr -= uint64(first); g.flaw {
	case BadStale:
		err = h.deregister(mr)
	case BadTag:
		w.Key ^= 1 << anyBit(h.flaws, bits.Len(uint(h.numbers.regions.size-1)), 32)
	case BadAddress:
		w.Addr ^= 1 << anyBit(h.flaws, bits.Len(uint(g.length))+3, 64)
	case BadWrap:
		if w.Addr = math.MaxUint64; g.length >= atomicBytes {
			w.Addr &^= atomicBytes - 1
		}
	}
	return w, err
}

// register makes a region of a buffer's bytes from first to end.
func (h *host) register(pd *driver.PD, b *buffer, first, end int, g grant) (*driver.MR, error) {
	memory, inPage := b.live()[first:end], (b.offset+first)%pageBytes
	if h.numbers.regions.next(); !g.straddle || len(memory) == 0 {
		return pd.Register(memory, g.access())
	}
	low := uint64(inPage)
	if (g.right|g.access())&driver.AccessRemoteAtomic == 0 && !g.aligned {
		low = h.bus.placer.Uint64()
	}
	h.bus.place(inPage + len(memory))
	return pd.RegisterAt(memory, h.bus.placer.ioAddress(len(memory), low), g.access())
}

func (h *host) deregister(mr *driver.MR) error {
	if !h.regions[mr] {
		return nil
	}
	if err := mr.Close(); err != nil {
		return err
	}
	delete(h.regions, mr)
	h.numbers.regions.free(int(mr.Key()))
	return nil
}

// domainOf returns the PD of a QP or an SRQ.
func (r *run) domainOf(who subject) *domain {
	if who.srq != "" {
		return r.hostByName[who.node].domains[r.names.srqs[who.srq].PD]
	}
	return r.hostByName[who.node].domains[r.names.qps[who.qp].PD]
}

// register finds the addresses and keys of a request's last SGE and its target.
func (r *run) register(request *Request) (err error) {
	if n := len(request.local); n > 0 {
		d, last := r.domainOf(request.who), request.local[n-1]
		if request.last = d.view(last); request.ownLocal {
			if request.last, err = d.ownView(last, request.localGrant()); err != nil {
				return err
			}
		}
	}
	if t := request.target; t != nil && request.bind == nil {
		to := r.pairByName[request.to]
		d := to.host.domains[to.PD]
		if request.remote = d.view(t.buffer); request.ownRemote {
			g, step := request.remoteGrant(), request.Step
			if step.Post == Flush || step.Level == "delivery" && r.names.qps[request.who.qp].DeliverByFlush {
				g.right |= to.host.flushRight()
			}
			request.remote, err = d.ownView(t.buffer, g)
		}
	}
	return err
}

func (r *Request) localGrant() grant {
	step := r.Step
	g := grant{length: r.local[len(r.local)-1].length, flaw: step.BadLocal, straddle: step.Straddle, aligned: r.holdsWords}
	switch {
	case step.Post == BindMW:
		// The region needs no remote right, but with that to atomics it keeps its words aligned.
		g.right = driver.AccessMWBind | driver.AccessLocalWrite | step.windowRights()&driver.AccessRemoteAtomic
	case step.Post == Recv || step.Post.Fetches():
		g.right = driver.AccessLocalWrite
	}
	return g
}

func (r *Request) remoteGrant() grant {
	return grant{r.Step.remoteBytes(), r.Step.Post.remoteRight(), r.Step.BadRemote, r.Step.Straddle, r.Step.Post == AtomicWrite}
}

func (o Op) remoteRight() driver.Access {
	switch {
	case o == Flush:
		return 0
	case o.Writes():
		return driver.AccessRemoteWrite
	case o.Atomic():
		return driver.AccessRemoteAtomic
	}
	return driver.AccessRemoteRead
}

// release deregisters a region of the request's own, if it has that.
func (r *run) release(request *Request, which string) (found bool, err error) {
	switch {
	case which == "local" && request.last.own != nil:
		return true, r.hostByName[request.who.node].deregister(request.last.own)
	case which == "remote" && request.remote.own != nil:
		return true, r.pairByName[request.to].host.deregister(request.remote.own)
	}
	return false, nil
}
