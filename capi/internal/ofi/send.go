package ofi

import (
	"encoding/binary"
	"syscall"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/driver/bounce"
	"github.com/hcasim/hcasim/internal/ring"
)

// Op is what a request asks for.
type Op uint8

// The operations. Those from OpAdd on are atomics, on one word of 8 bytes.
const (
	OpSend Op = iota
	OpWrite
	OpRead
	// OpAdd is OpFetchAdd without a place for the old value.
	OpAdd
	OpFetchAdd
	OpCompareSwap
	OpLoad
	OpStore
)

const wordBytes = 8

var operations = [...]struct {
	plain, withData driver.Op
	// kind has the flags of its completion.
	kind Flags
}{
	OpSend:        {driver.Send, driver.SendWithImm, Msg | Send},
	OpWrite:       {driver.Write, driver.WriteWithImm, RMA | Write},
	OpRead:        {plain: driver.Read, kind: RMA | Read},
	OpAdd:         {plain: driver.FetchAdd, kind: Atomic | Write},
	OpFetchAdd:    {plain: driver.FetchAdd, kind: Atomic | Read},
	OpCompareSwap: {plain: driver.CompareSwap, kind: Atomic | Read},
	OpLoad:        {plain: driver.Read, kind: Atomic | Read},
	OpStore:       {plain: driver.AtomicWrite, kind: Atomic | Write},
}

// Request is one for an endpoint's transmit context.
type Request struct {
	Op      Op
	Flags   Flags
	Context uintptr
	// Silent marks fi_inject and its kin, which get no entry unless they fail.
	Silent bool
	// Buffers are the payload, or the place for what is fetched.
	Buffers          []Buffer
	Remote           driver.Remote
	Data             uint32
	Operand, Compare uint64
}

// longestUnsignaled bounds the slots that stay in use after their requests have finished.
const longestUnsignaled = 16

// sendQueue is an endpoint's transmit context.
type sendQueue struct {
	*Endpoint
	// flying has the requests in order, up to the one with the ID lastID. The adapter has yet to hear of those in batch.
	flying            []flight
	batch             batch[driver.SendWR]
	lastID, lastFence uint64
	// unsignaled counts the requests since the last that will make a CQE.
	unsignaled int
	// bounce takes copies of unregistered payloads. It is made when it is first needed.
	bounce *driver.MR
	space  ring.Space
}

// A flight is what a request holds until it completes.
type flight struct {
	entry   Entry
	wanted  bool
	bounced int
	lent    loan
}

// Post queues a request. It gives EAGAIN until the completion of others has made room.
func (ep *Endpoint) Post(r *Request) error {
	return ep.provider.do(func() error {
		err := ep.sends.add(r)
		if err != nil || !r.Flags.has(More) {
			ep.provider.fail(ep.sends.batch.ring())
		}
		if ep.provider.failed != nil {
			return ep.provider.failed
		}
		return err
	})
}

func (q *sendQueue) check(r *Request) (length int, err error) {
	length, err = q.domain.lengthOf(r.Buffers, q.config.Transmit.Pieces)
	carries := r.Op == OpSend || r.Op == OpWrite
	switch {
	case q.stage < accepted:
		return 0, errorf(errBadState, "the endpoint is not connected")
	case err != nil:
		return 0, err
	case q.sinks[Send].cq == nil && q.counters[operations[r.Op].kind&(Send|Read|Write)] == nil:
		return 0, errorf(errNoCQ, "the endpoint has no CQ for FI_TRANSMIT")
	case r.Op == OpAdd && q.counters[Write] != q.counters[Read]:
		return 0, errorf(syscall.EOPNOTSUPP, "the adapter counts FI_SUM as a read; bind one counter for FI_READ and FI_WRITE, or use fi_fetch_atomic")
	case r.Flags.has(RemoteCQData) && !carries:
		return 0, errorf(errBadFlags, "only sends and writes carry remote CQ data")
	case r.Flags.has(RemoteCQData) && !q.provider.limits.Immediate:
		return 0, errorf(syscall.EOPNOTSUPP, "this adapter was built without immediate data, so cq_data_size is 0")
	case r.Flags.has(Inject) && carries && length > q.config.InjectSize:
		return 0, errorf(syscall.EMSGSIZE, "%d bytes cannot be injected; inject_size is %d", length, q.config.InjectSize)
	}
	return length, nil
}

func (q *sendQueue) add(r *Request) error {
	length, err := q.check(r)
	if err != nil {
		return err
	}
	if q.qp.SendRoom() <= len(q.batch.requests) {
		return syscall.EAGAIN
	}
	op := &operations[r.Op]
	wr := driver.SendWR{
		ID: q.lastID + 1, Op: op.plain, Remote: r.Remote, Fence: r.Flags.has(Fence),
		Add: r.Operand, Swap: r.Operand, Compare: r.Compare,
	}
	if r.Flags.has(RemoteCQData) {
		wr.Op = op.withData
		binary.BigEndian.PutUint32(wr.Imm[:], r.Data)
	}
	f := flight{entry: Entry{Context: r.Context, Flags: op.kind}, wanted: !r.Silent && q.sinks[Send].wants(r.Flags)}
	switch {
	case op.kind.has(Read):
		wr.Local, f.lent, err = q.domain.inPlace(r.Buffers, driver.AccessLocalWrite)
	case r.Op == OpAdd:
		_, err = q.borrow(&wr, &f, wordBytes)
	case r.Op == OpStore:
		wr.Inline = binary.NativeEndian.AppendUint64(nil, r.Operand)
	default:
		wr.Level = levelOf(r)
		err = q.load(&wr, &f, r, length)
	}
	if err != nil {
		return err
	}

	// The adapter is spared a CQE that neither the program nor the provider needs.
	wr.Unsignaled = !f.wanted && !wr.Fence && f.bounced == 0 && f.lent == nil && q.unsignaled < min(longestUnsignaled, q.config.Transmit.Size/2)
	if q.unsignaled++; !wr.Unsignaled {
		q.unsignaled = 0
	}
	if q.lastID = wr.ID; wr.Fence {
		q.lastFence = wr.ID
	}
	q.flying = append(q.flying, f)
	q.batch.add(wr)
	return nil
}

// levelOf takes the strongest level that is asked for. A silent request has no use for an early completion, which would hide its failure.
func levelOf(r *Request) driver.Level {
	switch {
	case r.Flags.has(DeliveryComplete):
		return driver.Delivery
	case r.Flags.has(InjectComplete) && !r.Flags.has(TransmitComplete) && !r.Silent:
		return driver.Inject
	}
	return driver.Transmit
}

// load gives a send or write its payload. Unregistered memory goes inline, else as a copy, else from where it lies.
func (q *sendQueue) load(wr *driver.SendWR, f *flight, r *Request, length int) (err error) {
	// Behind a fence, the payload may be what an earlier read has yet to fetch.
	settled := !wr.Fence && q.lastFence < q.firstID()
	loose := !q.domain.registered(r.Buffers)
	var copied []byte
	switch {
	case r.Flags.has(Inject), settled && length <= q.qp.Config().MaxInline && (loose || wr.Level == driver.Inject):
		wr.Inline = make([]byte, length)
		copied = wr.Inline
	case settled && loose && length <= bounce.DefaultBufferBytes:
		copied, err = q.borrow(wr, f, length)
	default:
		wr.Local, f.lent, err = q.domain.inPlace(r.Buffers, 0)
	}
	for _, b := range r.Buffers {
		copied = copied[copy(copied, b.Bytes):]
	}
	return err
}

// borrow makes a piece of the bounce buffer the request's memory.
func (q *sendQueue) borrow(wr *driver.SendWR, f *flight, length int) (piece []byte, err error) {
	if q.bounce == nil {
		if q.bounce, err = q.domain.pd.Alloc(bounce.DefaultBufferBytes, driver.AccessLocalWrite); err != nil {
			return nil, err
		}
		q.space = ring.Space{Size: bounce.DefaultBufferBytes}
	}
	if !q.space.Fits(length) {
		return nil, syscall.EAGAIN
	}
	var offset int
	offset, f.bounced = q.space.Take(length)
	wr.Local = []driver.SGE{q.bounce.SGE(offset, length)}
	return q.bounce.Bytes()[offset:][:length], nil
}

func (q *sendQueue) firstID() uint64 { return q.lastID + 1 - uint64(len(q.flying)) }

// complete also ends the unsignaled requests before this one, which have succeeded and hold nothing.
func (q *sendQueue) complete(wc *driver.WC) {
	i := wc.ID - q.firstID()
	f := q.flying[i]
	q.flying = q.flying[i+1:]
	q.space.Release(f.bounced)
	f.lent.end()
	f.entry.Status = wc.Status
	q.sinks[Send].report(f.entry, f.wanted)
}

// discard comes after the QP has gone.
func (q *sendQueue) discard() error {
	q.batch.forget()
	for _, f := range q.flying {
		f.lent.end()
	}
	if q.bounce == nil {
		return nil
	}
	return q.bounce.Close()
}
