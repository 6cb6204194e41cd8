package scenario

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/driver/cm"
)

// system is the scenario's nodes and queues, as the driver has made them.
type system struct {
	hosts      []*host
	hostByName map[string]*host
	// pairs holds those of pairByName that have been created.
	pairs      []*pair
	pairByName map[string]*pair
	queues     []*queue
	cqByName   map[string]*queue
	srqByName  map[string]*driver.SRQ
	windows    map[string]*memoryWindow
	// latestBind has what a peer needs of each window.
	latestBind map[string]driver.Remote
	script     script
	manager    *cm.Manager
	// late holds the QPs, CQs and SRQs that a step creates.
	late map[subject]bool
}

// host is a node at run time.
type host struct {
	name    string
	port    int
	bus     *tap
	device  *driver.Device
	arena   *arena
	domains map[int]*domain
	// otherPD holds the regions that are in the wrong one.
	otherPD *driver.PD
	numbers numbers
	flaws   *rand.Rand
	// regions holds those that can be deregistered, while they are registered.
	regions map[*driver.MR]bool
	// pairs has the latest QP with each number.
	pairs map[uint32]*pair
	// compCounters holds those that have been made, by name.
	compCounters map[string]*driver.CompCounter
	// events holds those that no step has asked for yet.
	events []driver.Event
	// losesWrites is set once a bus error is aimed at the payload that it takes in, or it has been restarted.
	losesWrites bool
	// crashed is set from the step that crashes it, even if that strikes later, until it is restarted.
	crashed bool
	// lostEvents is set once a step has seen that. The driver then runs no more commands.
	lostEvents bool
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
	qp       *driver.QP
	host     *host
	network  network
	gidIndex int
	// send and recv are its two work queues.
	send, recv side
	life       *life
	inbox      inbox
	// wqes has the request in each send WQE that was ever posted with the QP's number.
	wqes             []*Request
	handles          map[*host]*driver.AH
	destroyed, inRTR bool
	// conn is set while the manager has it connected.
	conn *cm.Conn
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
	if err := r.openManager(); err != nil {
		return err
	}
	r.fill()
	r.late = r.findLate()
	var queues []subject
	for _, cq := range r.CQs {
		queues = append(queues, subject{node: cq.Node, cq: cq.Name})
	}
	for _, srq := range r.SRQs {
		queues = append(queues, subject{node: srq.Node, srq: srq.Name})
		if err := r.hostByName[srq.Node].addDomain(srq.PD); err != nil {
			return fmt.Errorf("SRQ %s: %w", srq.Name, err)
		}
	}
	for _, queue := range slices.DeleteFunc(queues, func(queue subject) bool { return r.late[queue] }) {
		if err := r.addDeclared(queue); err != nil {
			return err
		}
	}
	for _, qp := range r.AllQPs() {
		p := &pair{QP: qp, host: r.hostByName[qp.Node], handles: map[*host]*driver.AH{}}
		p.network = r.names.networkOf(&qp.Attrs)
		p.gidIndex = slices.Index(r.names.networks, p.network)
		p.life, r.pairByName[qp.Name] = &life{pair: p}, p
		err := cmp.Or(p.host.addDomain(qp.PD), ctx.Err())
		if err == nil && !r.late[qp.subject()] {
			err = r.addQP(p)
		}
		if err != nil {
			return fmt.Errorf("QP %s: %w", qp.Name, err)
		}
	}
	if err := r.buildWindows(); err != nil {
		return err
	}
	if err := r.buildScript(); err != nil {
		return err
	}
	return r.start(ctx, r.pairs, func(who subject) bool { return !r.late[who] })
}

// start connects new QPs, and registers the memory of the requests on new queues.
func (r *run) start(ctx context.Context, pairs []*pair, isNew func(subject) bool) error {
	for _, p := range pairs {
		if err := r.connect(ctx, p); err != nil {
			return fmt.Errorf("QP %s: %w", p.Name, err)
		}
	}
	for _, request := range r.requests {
		if !isNew(request.who) {
			continue
		}
		if err := r.register(request); err != nil {
			return fmt.Errorf("%v: %w", request, err)
		}
	}
	return nil
}

func (r *run) addHost(port int, name string) (err error) {
	node := r.rig.Nodes[port]
	h := &host{
		name: name, port: port, bus: node.Bus.(*tap), device: node.Device, arena: r.arenas[name],
		domains: map[int]*domain{}, numbers: r.newNumbers(port, node.Device), flaws: newStream(r.Seed, port, forFlaws),
		regions: map[*driver.MR]bool{}, pairs: map[uint32]*pair{}, compCounters: map[string]*driver.CompCounter{},
	}
	r.hosts, r.hostByName[name] = append(r.hosts, h), h
	if err := cmp.Or(node.PD.Close(), r.Host.DCQCN.set(h.device), r.addAddresses(h), h.addDomain(0)); err != nil {
		return err
	}
	h.arena.fill(h.domains[0].region.Bytes(), r.Seed, port)
	h.otherPD, err = h.allocPD()
	return err
}

// addDeclared makes a CQ or an SRQ that the scenario declares.
func (r *run) addDeclared(who subject) error {
	h := r.hostByName[who.node]
	if who.cq != "" {
		q, err := r.addQueue(h, r.names.cqs[who.cq].Size)
		if err != nil {
			return fmt.Errorf("CQ %s: %w", who.cq, err)
		}
		q.declared, r.cqByName[who.cq] = true, q
		return nil
	}
	srq := r.names.srqs[who.srq]
	h.numbers.queues.next()
	made, err := h.domains[srq.PD].CreateSRQ(driver.SRQConfig{Depth: cmp.Or(srq.Depth, r.QP.Depth), SGEs: cmp.Or(srq.SGEs, r.QP.SGEs)})
	if err != nil {
		return fmt.Errorf("SRQ %s: %w", srq.Name, err)
	}
	r.srqByName[srq.Name] = made
	return nil
}

func (r *run) addQueue(h *host, size int) (*queue, error) {
	h.numbers.cqs.next()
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

func (r *run) addQP(p *pair) (err error) {
	qp := p.QP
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
		EarlyResend: qp.EarlyResend && qp.Type == RC,
	}
	if qp.Type == UD {
		config.DatagramMTU = qp.MTU
	} else {
		config.Target = driver.Target{
			ImmWithoutRecv: !qp.ImmNeedsRecv, NotifyWrites: qp.NotifyWrites, NotifyReads: qp.NotifyReads,
			CountWrites: qp.CountWrites, CountReads: qp.CountReads,
		}
	}
	p.host.numbers.queues.next()
	if p.qp, err = p.host.domains[p.PD].CreateQP(config); err != nil {
		return err
	}
	if earlier := p.host.pairs[p.qp.Number()]; earlier != nil {
		p.wqes = earlier.wqes
	}
	r.pairs, p.host.pairs[p.qp.Number()] = append(r.pairs, p), p
	return r.attachCounters(p)
}

// connect takes a QP from RESET to RTS.
func (r *run) connect(ctx context.Context, p *pair) (err error) {
	if p.Connect == ThroughCM {
		err = r.dial(ctx, p)
	} else {
		err = p.qp.Connect(r.connection(p))
	}
	if err != nil || p.RateLimit == 0 {
		return err
	}
	return p.qp.SetRateLimit(driver.RateLimit{Kbps: p.RateLimit, Burst: p.Burst})
}

// connection returns what a QP is connected to, and how.
func (r *run) connection(p *pair) (driver.Endpoint, driver.Attr) {
	peer := cmp.Or(r.pairByName[p.Peer], p)
	if peer.qp == nil { // where datagrams will go, once a step has created it
		peer = p
	}
	attr := driver.Attr{
		QKey: p.QKey, PathMTU: p.MTU, SQPSN: p.PSN, RQPSN: peer.PSN, Fuse: p.Fuse, DeliverByFlush: p.DeliverByFlush,
		Timeout: int(p.Timeout), RetryCnt: int(p.RetryCnt), RNRRetry: int(p.RNRRetry), MinRNRTimer: int(p.MinRNRTimer),
		MaxRdAtomic: int(p.MaxRdAtomic), MaxDestRdAtomic: int(p.MaxDestRdAtomic),
	}
	for right, given := range map[driver.Access]bool{
		driver.AccessLocalWrite: true, driver.AccessRemoteWrite: p.RemoteWrite,
		driver.AccessRemoteRead: p.RemoteRead, driver.AccessRemoteAtomic: p.RemoteAtomic, driver.AccessFlushGlobal: p.RemoteFlush,
	} {
		if given {
			attr.Access |= right
		}
	}
	if p.far != nil {
		attr.RQPSN = p.PeerPSN
		return driver.Endpoint{Address: p.pathToScript(), QPN: p.far.number, Immediate: true}, attr
	}
	endpoint := peer.qp.Endpoint()
	endpoint.Address = p.pathTo(peer.host)
	return endpoint, attr
}

// handle returns an address handle for datagrams to a host.
func (p *pair) handle(to *host) (ah *driver.AH, err error) {
	if p.handles[to] == nil {
		p.handles[to], err = p.qp.PD().CreateAH(p.pathTo(to))
	}
	return p.handles[to], err
}
