package scenario

import (
	"cmp"
	"context"
	"fmt"

	"github.com/hcasim/hcasim/driver"
)

// system is the scenario's nodes and queues, as the driver has made them.
type system struct {
	hosts      []*host
	hostByName map[string]*host
	pairs      []*pair
	pairByName map[string]*pair
	queues     []*queue
	cqByName   map[string]*queue
	srqByName  map[string]*driver.SRQ
	script     script
}

// host is a node at run time.
type host struct {
	name   string
	port   int
	bus    *spoiler
	device *driver.Device
	pd     *driver.PD
	// otherPD holds the regions that are in the wrong one.
	otherPD *driver.PD
	// region covers the whole arena.
	region  *driver.MR
	pairs   map[uint32]*pair // by number
	handles map[*host]*driver.AH
	// events holds those that no step has asked for yet.
	events []driver.Event
	// losesWrites is set once a bus error is aimed at the payload that it takes in.
	losesWrites bool
}

// queue is a CQ at run time.
type queue struct {
	cq   *driver.CQ
	host *host
	// declared queues are polled only by a step that waits on them.
	declared bool
	failed   error
}

// pair is a QP at run time.
type pair struct {
	QP
	qp   *driver.QP
	host *host
	// send and recv are its two work queues.
	send, recv side
	life       *life
	inbox      inbox
	// wqes has the request in each send WQE that was ever posted.
	wqes      []*Request
	destroyed bool
	// far is set if its peer is scripted.
	far *farEnd
}

// side is where one work queue completes.
type side struct {
	*queue
	// polled holds the completions that wait for their expect step.
	polled []*Completion
}

// life is a QP's time from one reset to the next, as a sender.
type life struct {
	pair *pair
	// outstanding holds the requests that no completion has ended, oldest first.
	outstanding []*Request
	// confirmed counts the run's requests up to the last one here that the peer has acknowledged.
	confirmed int
}

func (l *life) reliable() bool { return l.pair.Type == RC }

// build makes everything that the scenario declares, and connects the QPs.
func (r *run) build(ctx context.Context) error {
	r.system = system{
		hostByName: map[string]*host{}, pairByName: map[string]*pair{},
		cqByName: map[string]*queue{}, srqByName: map[string]*driver.SRQ{},
	}
	for port, node := range r.AllNodes() {
		if err := r.addHost(port, node.Name); err != nil {
			return fmt.Errorf("node %s: %w", node.Name, err)
		}
	}
	r.fill()
	for _, cq := range r.CQs {
		q, err := r.addQueue(r.hostByName[cq.Node], cq.Size)
		if err != nil {
			return fmt.Errorf("CQ %s: %w", cq.Name, err)
		}
		q.declared, r.cqByName[cq.Name] = true, q
	}
	for _, srq := range r.SRQs {
		config := driver.SRQConfig{Depth: cmp.Or(srq.Depth, r.QP.Depth), SGEs: cmp.Or(srq.SGEs, r.QP.SGEs)}
		made, err := r.hostByName[srq.Node].pd.CreateSRQ(config)
		if err != nil {
			return fmt.Errorf("SRQ %s: %w", srq.Name, err)
		}
		r.srqByName[srq.Name] = made
	}
	for _, qp := range r.AllQPs() {
		if err := cmp.Or(r.addPair(qp), ctx.Err()); err != nil {
			return fmt.Errorf("QP %s: %w", qp.Name, err)
		}
	}
	if err := r.buildScript(); err != nil {
		return err
	}
	for _, p := range r.pairs {
		if err := cmp.Or(r.connect(p), ctx.Err()); err != nil {
			return fmt.Errorf("QP %s: %w", p.Name, err)
		}
	}
	for _, request := range r.requests {
		if err := r.register(request); err != nil {
			return fmt.Errorf("%v: %w", request, err)
		}
	}
	return nil
}

func (r *run) addHost(port int, name string) (err error) {
	node := r.rig.Nodes[port]
	h := &host{
		name: name, port: port, bus: node.Bus.(*spoiler), device: node.Device, pd: node.PD,
		pairs: map[uint32]*pair{}, handles: map[*host]*driver.AH{},
	}
	r.hosts, r.hostByName[name] = append(r.hosts, h), h
	if h.otherPD, err = h.device.AllocPD(); err != nil {
		return err
	}
	arena := r.arenas[name]
	if h.region, err = h.pd.Alloc(arena.size(), driver.AccessAll); err != nil {
		return err
	}
	arena.fill(h.region.Bytes(), r.Seed, port)
	return nil
}

func (r *run) addQueue(h *host, size int) (*queue, error) {
	cq, err := h.device.CreateCQ(size)
	if err != nil {
		return nil, err
	}
	q := &queue{cq: cq, host: h}
	r.queues = append(r.queues, q)
	return q, nil
}

// queueFor returns the declared CQ with a name, or a new one for a work queue of this depth.
func (r *run) queueFor(h *host, name string, depth int) (*queue, error) {
	if name != "" {
		return r.cqByName[name], nil
	}
	return r.addQueue(h, depth)
}

var services = map[Service]driver.QPType{RC: driver.RC, UC: driver.UC, UD: driver.UD}

func (r *run) addPair(qp QP) (err error) {
	p := &pair{QP: qp, host: r.hostByName[qp.Node]}
	p.life = &life{pair: p}
	srq, recvDepth := r.srqByName[qp.SRQ], qp.Depth
	if srq != nil {
		recvDepth = srq.Config().Depth
	}
	if p.send.queue, err = r.queueFor(p.host, qp.SendCQ, qp.Depth); err != nil {
		return err
	}
	if p.recv.queue, err = r.queueFor(p.host, qp.RecvCQ, recvDepth); err != nil {
		return err
	}
	config := driver.QPConfig{
		Type: services[qp.Type], SendCQ: p.send.cq, RecvCQ: p.recv.cq, SRQ: srq,
		SendDepth: qp.Depth, RecvDepth: qp.Depth, SendSGEs: qp.SGEs, RecvSGEs: qp.SGEs, MaxInline: qp.MaxInline,
	}
	if qp.Type == UD {
		config.DatagramMTU = qp.MTU
	} else {
		config.Target = driver.Target{
			ImmWithoutRecv: !qp.ImmNeedsRecv, NotifyWrites: qp.NotifyWrites, NotifyReads: qp.NotifyReads,
			CountWrites: qp.CountWrites, CountReads: qp.CountReads,
		}
	}
	if p.qp, err = p.host.pd.CreateQP(config); err != nil {
		return err
	}
	r.pairs, r.pairByName[qp.Name], p.host.pairs[p.qp.Number()] = append(r.pairs, p), p, p
	return nil
}

// connect takes a QP from RESET to RTS.
func (r *run) connect(p *pair) error { return p.qp.Connect(r.connection(p)) }

// connection returns what a QP is connected to, and how.
func (r *run) connection(p *pair) (driver.Endpoint, driver.Attr) {
	peer := cmp.Or(r.pairByName[p.Peer], p)
	attr := driver.Attr{
		QKey: p.QKey, PathMTU: p.MTU, SQPSN: p.PSN, RQPSN: peer.PSN, Fuse: p.Fuse,
		Timeout: int(p.Timeout), RetryCnt: int(p.RetryCnt), RNRRetry: int(p.RNRRetry), MinRNRTimer: int(p.MinRNRTimer),
		MaxRdAtomic: int(p.MaxRdAtomic), MaxDestRdAtomic: int(p.MaxDestRdAtomic),
	}
	for right, given := range map[driver.Access]bool{
		driver.AccessLocalWrite: true, driver.AccessRemoteWrite: p.RemoteWrite,
		driver.AccessRemoteRead: p.RemoteRead, driver.AccessRemoteAtomic: p.RemoteAtomic,
	} {
		if given {
			attr.Access |= right
		}
	}
	if p.far != nil {
		attr.RQPSN = p.PeerPSN
		return driver.Endpoint{Address: peerAddress, QPN: p.far.number, Immediate: true}, attr
	}
	return peer.qp.Endpoint(), attr
}

// handle returns an address handle for datagrams to a host.
func (h *host) handle(to *host) (*driver.AH, error) {
	if h.handles[to] == nil {
		ah, err := h.pd.CreateAH(to.device.Address())
		if err != nil {
			return nil, err
		}
		h.handles[to] = ah
	}
	return h.handles[to], nil
}
