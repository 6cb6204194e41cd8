package cosim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/cosim/internal/hostmem"
	"github.com/hcasim/hcasim/cosim/internal/wire"
)

// maxPostedWrites limits the register writes on their way to one adapter.
const maxPostedWrites = 1 << 20

// handle returns an error only for what costs the client its connection.
func (d *desk) handle(c *session, request *wire.Request) error {
	if err := d.post(c, request); err != nil {
		return err
	}
	if run := request.Run; run.DurationNs != 0 || run.UntilWake {
		if request.Action != nil {
			return errors.New("a request has both a run and an action")
		}
		return d.addWaiter(d.runner(c, request.Id, run))
	}

	var value int
	var err error
	switch action := request.Action.(type) {
	case nil, *wire.Request_DmaResult:
		return nil
	case *wire.Request_Hello:
		return errors.New("a second Hello")
	case *wire.Request_Cancel:
		d.finishWaiters(func(w *waiter) (bool, *wire.Error) {
			return w.session == c && w.id == action.Cancel.Id && w.serial == 0, nil
		})
		return nil
	case *wire.Request_ReadRegister:
		read := action.ReadRegister
		if err = errors.Join(d.checkNode(c, read.Node), wire.CheckRegister(read.Offset)); err == nil {
			return d.addWaiter(d.reader(c, request.Id, read))
		}
	case *wire.Request_Console:
		return errors.New("a line for the console after Hello")
	case *wire.Request_Attach:
		value, err = d.attach(c, action.Attach)
	case *wire.Request_Detach:
		if err = d.checkNode(c, action.Detach.Node); err == nil {
			d.detach(int(action.Detach.Node))
		}
	case *wire.Request_Map:
		err = d.mapMemory(c, action.Map)
	case *wire.Request_Unmap:
		err = d.unmapMemory(c, action.Unmap)
	case *wire.Request_OpenPort:
		value, err = d.openPort(c)
	case *wire.Request_ClosePort:
		if err = d.checkPort(c, action.ClosePort.Port); err == nil {
			d.removePort(int(action.ClosePort.Port))
		}
	case *wire.Request_Send:
		if err = errors.Join(d.checkPort(c, action.Send.Port), wire.CheckFrame(action.Send.Data)); err == nil {
			d.machine.sendFromOutside(int(action.Send.Port), action.Send.Data)
		}
	}
	d.answer(c, request.Id, uint64(value), wireError(err))
	return nil
}

func (d *desk) checkNode(c *session, node uint32) error {
	if int(node) >= len(d.owners) || d.owners[node] != c {
		return cmp.Or(c.lost(node), fmt.Errorf("this client does not own adapter %d", node))
	}
	return nil
}

func (d *desk) checkPort(c *session, number uint32) error {
	if d.ports[int(number)].owner != c {
		return fmt.Errorf("this client does not own port %d", number)
	}
	return nil
}

func (d *desk) post(c *session, request *wire.Request) error {
	if len(request.WriteOffsets) != len(request.WriteNodes) || len(request.WriteValues) != len(request.WriteNodes) {
		return errors.New("the lists of posted writes differ in length")
	}
	for i, node := range request.WriteNodes {
		if c.lost(node) != nil {
			continue // It was posted before the client knew.
		}
		if err := errors.Join(d.checkNode(c, node), wire.CheckRegister(request.WriteOffsets[i])); err != nil {
			return err
		}
		if d.machine.writeRegister(int(node), request.WriteOffsets[i], request.WriteValues[i]) > maxPostedWrites {
			return fmt.Errorf("more than %d register writes are waiting for adapter %d", maxPostedWrites, node)
		}
	}
	return nil
}

func (d *desk) attach(c *session, attach *wire.Attach) (int, error) {
	node := int(attach.Node)
	if attach.NextFree {
		if node = slices.Index(d.owners, nil); node < 0 {
			return 0, fmt.Errorf("%w: all %d have owners; start the simulator with more --nodes", client.ErrNoFreeAdapter, len(d.owners))
		}
	}
	if node >= len(d.owners) {
		return 0, fmt.Errorf("there is no adapter %d: the simulator has %d, counted from 0", node, len(d.owners))
	}
	if d.owners[node] != nil {
		return 0, fmt.Errorf("%w: adapter %d has an owner", client.ErrNoFreeAdapter, node)
	}
	d.owners[node] = c
	c.crashed, c.linksDown = c.crashed&^(1<<node), c.linksDown|d.linksDown&(1<<node)
	d.machine.powerOn(node)
	return node, nil
}

func (d *desk) mapMemory(c *session, request *wire.Map) (err error) {
	if err := d.checkNode(c, request.Node); err != nil {
		return err
	}
	mapping := hostmem.Mapping{Address: request.Address, Length: request.Length, Watched: request.Watched}
	if request.SharedOffset != nil && !d.config.MessageMemory {
		if mapping.Memory, err = c.shared.Use(*request.SharedOffset, request.Length); err != nil {
			return err
		}
	}
	if err = d.machine.mapMemory(int(request.Node), mapping); err != nil {
		c.shared.Release(mapping.Memory)
	}
	return err
}

func (d *desk) unmapMemory(c *session, request *wire.Unmap) error {
	if err := d.checkNode(c, request.Node); err != nil {
		return err
	}
	mapping, err := d.machine.unmapMemory(int(request.Node), request.Address)
	c.shared.Release(mapping.Memory)
	return err
}

func (d *desk) openPort(c *session) (number int, err error) {
	number, err = d.addPort(outsidePort{c, func(frame []byte) {
		c.wakes++
		c.send(d.machine.time(), &wire.Response{News: &wire.Response_Frame{Frame: &wire.Frame{Port: uint32(number), Data: frame}}})
	}})
	return number, err
}
