package cosim

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/cosim/internal/hostmem"
	"github.com/hcasim/hcasim/cosim/internal/model"
	"github.com/hcasim/hcasim/cosim/internal/wire"
)

// maxPostedWrites limits the register writes on their way to one adapter.
const maxPostedWrites = 1 << 20

// open acts on one letter.
func (s *simulation) open(l letter) {
	c := l.session
	switch {
	case c == nil:
		s.sendFromOutside(l.port, l.frame)
	case c.broken != nil:
	case l.ended != nil:
		c.broken = l.ended
	case l.request == nil:
		s.sessions = append(s.sessions, c)
	default:
		c.queued.Add(int64(-l.bytes))
		if err := s.handle(c, l.request); err != nil {
			c.broken = fmt.Errorf("%w: %w", wire.ErrMalformed, err)
		}
	}
}

// handle returns an error only for what costs the client its connection.
func (s *simulation) handle(c *session, request *wire.Request) error {
	if err := s.post(c, request); err != nil {
		return err
	}
	if run := request.Run; run.DurationNs != 0 || run.UntilWake {
		if request.Action != nil {
			return errors.New("a request has both a run and an action")
		}
		return s.addWaiter(s.waiterFor(c, request.Id, run))
	}

	var value int
	var err error
	switch action := request.Action.(type) {
	case nil, *wire.Request_DmaResult:
		return nil
	case *wire.Request_Hello:
		return errors.New("a second Hello")
	case *wire.Request_Cancel:
		s.cancel(c, action.Cancel.Id)
		return nil
	case *wire.Request_ReadRegister:
		return s.readRegister(c, request.Id, action.ReadRegister)
	case *wire.Request_Attach:
		value, err = s.attach(c, action.Attach)
	case *wire.Request_Detach:
		err = s.withNode(c, action.Detach.Node, func(n *node) error { s.detach(n); return nil })
	case *wire.Request_Map:
		err = s.withNode(c, action.Map.Node, func(n *node) error { return s.mapMemory(n, action.Map) })
	case *wire.Request_Unmap:
		err = s.withNode(c, action.Unmap.Node, func(n *node) error { return s.unmapMemory(n, action.Unmap.Address) })
	case *wire.Request_OpenPort:
		value, err = s.openPort(c)
	case *wire.Request_ClosePort:
		err = s.withPort(c, action.ClosePort.Port, func(p *port) error { s.removePort(p); return nil })
	case *wire.Request_Send:
		err = s.withPort(c, action.Send.Port, func(p *port) error {
			invalid := wire.CheckFrame(action.Send.Data)
			if invalid == nil {
				s.sendFromOutside(p, action.Send.Data)
			}
			return invalid
		})
	}
	s.answer(c, request.Id, uint64(value), refusal(err))
	return nil
}

func refusal(err error) *wire.Error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, client.ErrNoFreeAdapter):
		return &wire.Error{Code: wire.Error_NO_FREE_ADAPTER, Message: err.Error()}
	}
	return &wire.Error{Message: err.Error()}
}

// answer lets the observer catch up first, so that a client finds it up to date.
func (s *simulation) answer(c *session, id, value uint64, failure *wire.Error) {
	s.trace.flush()
	c.response = wire.Response{Id: id, Value: value, Error: failure}
	c.send(s.clock.time(s.now), &c.response)
}

func (s *simulation) owned(c *session, index uint32) (*node, error) {
	if int(index) >= len(s.nodes) || s.nodes[index].owner != c {
		return nil, fmt.Errorf("this client does not own adapter %d", index)
	}
	return s.nodes[index], nil
}

func (s *simulation) withNode(c *session, index uint32, act func(*node) error) error {
	n, err := s.owned(c, index)
	if err != nil {
		return err
	}
	return act(n)
}

func (s *simulation) withPort(c *session, number uint32, act func(*port) error) error {
	for _, p := range s.outside {
		if p.owner == c && p.number == int(number) {
			return act(p)
		}
	}
	return fmt.Errorf("this client does not own port %d", number)
}

func (s *simulation) post(c *session, request *wire.Request) error {
	if len(request.WriteOffsets) != len(request.WriteNodes) || len(request.WriteValues) != len(request.WriteNodes) {
		return errors.New("the lists of posted writes differ in length")
	}
	for i, index := range request.WriteNodes {
		n, err := s.owned(c, index)
		if err = errors.Join(err, wire.CheckRegister(request.WriteOffsets[i])); err != nil {
			return err
		}
		if n.posted++; n.posted > maxPostedWrites {
			return fmt.Errorf("more than %d register writes are waiting for adapter %d", maxPostedWrites, index)
		}
		n.push(model.Record{
			Kind: model.RegisterWrite, Cycle: s.now + s.oneWay, Start: s.now,
			Address: uint64(request.WriteOffsets[i]), Value: request.WriteValues[i],
		}, nil)
		s.progressed()
	}
	return nil
}

func (s *simulation) readRegister(c *session, id uint64, read *wire.ReadRegister) error {
	n, err := s.owned(c, read.Node)
	if err = errors.Join(err, wire.CheckRegister(read.Offset)); err != nil {
		s.answer(c, id, 0, refusal(err))
		return nil
	}
	s.registerReads++
	n.push(model.Record{
		Kind: model.RegisterRead, Cycle: s.now + s.oneWay, Start: s.now, Address: uint64(read.Offset), Serial: s.registerReads,
	}, nil)
	return s.addWaiter(waiter{session: c, id: id, until: model.Never, budget: model.Never, reading: n, serial: s.registerReads})
}

func (s *simulation) attach(c *session, attach *wire.Attach) (int, error) {
	index := int(attach.Node)
	if attach.NextFree {
		if index = slices.IndexFunc(s.nodes, func(n *node) bool { return n.owner == nil }); index < 0 {
			return 0, fmt.Errorf("%w: all %d have owners; start the simulator with more --nodes", client.ErrNoFreeAdapter, len(s.nodes))
		}
	}
	if index >= len(s.nodes) {
		return 0, fmt.Errorf("there is no adapter %d: the simulator has %d, counted from 0", index, len(s.nodes))
	}
	n := s.nodes[index]
	if n.owner != nil {
		return 0, fmt.Errorf("%w: adapter %d has an owner", client.ErrNoFreeAdapter, index)
	}
	n.owner = c
	n.push(model.Record{Kind: model.PowerOn, Cycle: s.now}, nil)
	s.observe(s.now, Event{Kind: Attached, Port: index})
	return index, nil
}

func (s *simulation) detach(n *node) {
	s.finishWaiters(func(w *waiter) (bool, *wire.Error) {
		return w.reading == n, &wire.Error{Message: "the adapter was closed"}
	})
	n.push(model.Record{Kind: model.PowerOff, Cycle: s.now}, nil)
	s.agenda.remove(func(t *transit) bool { return t.port == &n.port })
	n.owner.wakes++ // Whoever waits on the adapter must find it closed.
	n.owner.interrupts &^= 1 << n.number
	n.owner, n.posted, n.lastRead, n.lastWrite = nil, 0, [dmaIDs]uint64{}, [dmaIDs]uint64{}
	n.mappings.Clear()
	s.observe(s.now, Event{Kind: Detached, Port: n.number})
}

func (s *simulation) mapMemory(n *node, request *wire.Map) error {
	mapping := hostmem.Mapping{Address: request.Address, Length: request.Length, Watched: request.Watched}
	if offset := request.SharedOffset; offset != nil {
		if *offset > sharedBytes || request.Length > sharedBytes-*offset {
			return fmt.Errorf("%d bytes at offset %#x are not within the shared memory", request.Length, *offset)
		}
		if !s.config.MessageMemory {
			mapping.Memory = n.owner.shared[*offset:][:request.Length]
		}
	}
	if err := n.mappings.Add(mapping); err != nil {
		return err
	}
	s.observe(s.now, Event{Kind: Mapped, Port: n.number, Address: mapping.Address, Length: int(mapping.Length), Watched: mapping.Watched})
	return nil
}

func (s *simulation) unmapMemory(n *node, address uint64) error {
	mapping, err := n.mappings.Remove(address)
	if err == nil {
		s.observe(s.now, Event{Kind: Unmapped, Port: n.number, Address: address, Length: int(mapping.Length), Watched: mapping.Watched})
	}
	return err
}

func (s *simulation) openPort(c *session) (int, error) {
	var p *port
	p, err := s.addPort(c, func(frame []byte) {
		c.wakes++
		c.send(s.clock.time(s.now), &wire.Response{News: &wire.Response_Frame{Frame: &wire.Frame{Port: uint32(p.number), Data: frame}}})
	})
	if err != nil {
		return 0, err
	}
	return p.number, nil
}

// dismissBroken frees all that the clients who have gone, or must go, have held.
func (s *simulation) dismissBroken() {
	s.sessions = slices.DeleteFunc(s.sessions, func(c *session) bool {
		if c.broken == nil {
			return false
		}
		s.finishWaiters(func(w *waiter) (bool, *wire.Error) { return w.session == c, nil })
		for _, n := range s.nodes {
			if n.owner == c {
				s.detach(n)
			}
		}
		for _, p := range slices.Clone(s.outside) {
			if p.owner == c {
				s.removePort(p)
			}
		}
		s.trace.flush()
		c.hangUp(c.broken, s.config.Log)
		return true
	})
}

// dismissAll ends every session, and those that the unread letters would have started.
func (s *simulation) dismissAll(unread []letter, why error) {
	for _, l := range unread {
		if l.session != nil && !l.session.dismissed && !slices.Contains(s.sessions, l.session) {
			s.sessions = append(s.sessions, l.session)
		}
	}
	for _, c := range s.sessions {
		c.broken = why
	}
	s.dismissBroken()
}
