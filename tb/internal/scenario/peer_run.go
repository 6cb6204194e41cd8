package scenario

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/tb/internal/peer"
)

// The scripted peer has no memory, so every request that is posted for it names the same.
var peerMemory = driver.Remote{Addr: 0x7700_0000_1000, Key: 0x7700_0001}

// Silence is for how long peer_gets: nothing listens, unless it says otherwise.
const Silence = 200 * time.Microsecond

// script is the scripted peer at run time.
type script struct {
	peer   *peer.Peer
	ends   map[uint32]*farEnd // by number
	places map[string]driver.Remote
}

// farEnd is the scripted peer as one QP knows it.
type farEnd struct {
	number uint32
	ip     netip.Addr
	// heard holds the QP's frames that no step has taken yet.
	heard []roce.Frame
	// datagrams holds what each one that the peer has sent must leave of its headers.
	datagrams []datagram
	handle    *driver.AH
}

type datagram struct {
	sourceQP uint32
	area     [driver.GRHBytes]byte
}

// buildScript registers the regions and, if any QP wants it, puts the peer on the switch.
func (r *run) buildScript() (err error) {
	r.script = script{ends: map[uint32]*farEnd{}, places: map[string]driver.Remote{}}
	for _, region := range r.Regions {
		if err := r.addRegion(region); err != nil {
			return fmt.Errorf("region %s: %w", region.Name, err)
		}
	}
	for i, qp := range r.QPs {
		if !qp.Scripted {
			continue
		}
		p := r.pairByName[qp.Name]
		p.far = &farEnd{number: r.peerQPN(i), ip: p.network.scripted().IP}
		r.script.ends[p.far.number] = p.far
		if p.far.handle, err = p.host.domains[p.PD].CreateAH(p.pathToScript()); err != nil {
			return err
		}
	}
	if len(r.script.ends) > 0 {
		r.script.peer, err = peer.Open(r.rig.Client, r.firstNetwork().scripted())
	}
	return err
}

var remoteRights = map[string]driver.Access{
	"write": driver.AccessRemoteWrite, "read": driver.AccessRemoteRead, "atomic": driver.AccessRemoteAtomic, "flush": driver.AccessFlushGlobal,
}

func (r *run) addRegion(region Region) (err error) {
	h, b := r.hostByName[region.Node], r.regions[region.Name]
	if region.Data != nil {
		copy(b.expected(), peer.Data(*region.Data, region.Size))
		copy(b.live(), b.expected())
	}
	pd, access := h.domains[0].PD, h.flushRight()|driver.AccessAll
	if region.Bad == BadPD {
		pd = h.otherPD
	}
	for _, right := range region.Denies {
		access &^= remoteRights[right]
	}
	var mr *driver.MR
	if h.numbers.regions.next(); region.Address == nil {
		mr, err = pd.Register(b.live(), access)
	} else {
		mr, err = pd.RegisterAt(b.live(), *region.Address, access)
	}
	if err != nil {
		return err
	}
	h.regions[mr] = true
	if r.script.places[region.Name] = mr.Remote(); region.Bad == BadStale {
		return h.deregister(mr)
	}
	return nil
}

// peerSends puts a frame on the link, behind those that the peer is still sending.
func (r *run) peerSends(f *Frame, p *pair) error {
	opcode, layout := f.opcode(p.Type)
	place, size := r.script.places[f.Region], valueOf(f.Size)
	if f.Window != "" {
		place = driver.Remote{Addr: r.latestBind[f.Window].Addr, Key: r.windows[f.Window].mw.Key()}
	}
	frame := roce.Frame{
		Opcode: layout, PSN: roce.PSN(valueOf(f.PSN)), AckReq: valueOf(f.AckReq), Solicited: valueOf(f.Solicited),
		QKey: p.QKey, SrcQP: p.far.number,
		Address: *cmp.Or(f.Address, new(place.Addr+uint64(f.Offset))), RKey: place.Key, Length: *cmp.Or(f.Length, new(uint32(size))),
		Placement: *cmp.Or(f.Placement, new(uint8(driver.FlushGlobal))), Selectivity: valueOf(f.Selectivity),
		SwapAdd: valueOf(cmp.Or(f.Add, f.Swap)), Compare: valueOf(f.Compare),
		Syndrome: f.syndrome(), MSN: valueOf(f.MSN), Original: valueOf(f.Value), Payload: peer.Data(f.Data, size),
	}
	binary.BigEndian.PutUint32(frame.Imm[:], valueOf(f.Imm))
	if f.Vacant > 0 {
		vacant := p.host.vacantNumbers()
		if len(vacant) == 0 {
			return fmt.Errorf("node %s has no vacant QP number", p.host.name)
		}
		frame.DestQP = vacant[(f.Vacant-1)%len(vacant)]
	}
	format, to := p.network.format(), driver.Endpoint{Address: p.addressOf(p.host), QPN: p.qp.Number()}
	raw := (&peer.Peer{Address: p.network.scripted()}).Encode(frame, to)
	if opcode != layout {
		field, _ := peer.FieldNamed(format, "opcode")
		field.Flip(raw, uint64(opcode^layout))
	}
	if f.Cut > 0 {
		raw = raw[:len(raw)-f.Cut]
		roce.Seal(raw)
	}
	if field, ok := peer.FieldNamed(format, f.Flip); ok {
		field.Flip(raw, f.Bits)
	}
	if sent, err := roce.Decode(raw); err == nil && p.Type == UD {
		d := datagram{sourceQP: sent.SrcQP}
		copy(d.area[driver.GRHBytes-format.IPBytes():], raw[format.IPAt():])
		p.far.datagrams = append(p.far.datagrams, d)
	}
	return r.script.peer.Send(append(raw[:len(raw)-f.Truncate], peer.Data(f.Data+size, f.Trailer)...))
}

// vacantNumbers returns the adapter's QP numbers that no QP of the scenario has had.
func (h *host) vacantNumbers() (numbers []uint32) {
	qps := uint32(h.device.Query().MaxQPs)
	for number := qps; number < 2*qps; number++ {
		if h.pairs[number] == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

func (f *Frame) syndrome() roce.Syndrome {
	return roce.Syndrome(*cmp.Or(f.Syndrome, new(uint8(roce.Ack))))
}

// address aims a work request at the peer.
func (far *farEnd) address(wr *driver.SendWR, from *pair, step *Step) {
	if step.Post.Remote() {
		wr.Remote = peerMemory
	}
	wr.Invalidate = peerMemory.Key
	if from.Type == UD {
		wr.To = driver.Destination{AH: far.handle, QPN: far.number, QKey: *cmp.Or(step.QKey, &from.QKey)}
	}
}

// hear sorts the frames that have reached the peer by their QP.
func (s *script) hear() {
	for _, raw := range s.peer.Drain() {
		// The link may have damaged it, and the monitors judge any that is not for the peer.
		if f, err := roce.Decode(raw); err == nil && s.ends[f.DestQP] != nil && f.DstIP == s.ends[f.DestQP].ip {
			s.ends[f.DestQP].heard = append(s.ends[f.DestQP].heard, f)
		}
	}
}

// peerGets takes the QP's next frame, or makes sure that there is none.
func (r *run) peerGets(ctx context.Context, want *Frame, p *pair) (err error) {
	heard := func() (bool, error) {
		r.script.hear()
		return len(p.far.heard) > 0, nil
	}
	switch {
	case want.Op == Nothing:
		err = r.listen(ctx, cmp.Or(want.Within, Silence), 1, heard)
	case want.Within > 0:
		const looks = 8 // so that the step ends soon after its frame
		err = r.listen(ctx, want.Within, looks, heard)
	default:
		if err = r.await(ctx, nil, heard); err != nil {
			err = fmt.Errorf("the peer of %s expects %v: %w", p.Name, want, err)
		}
	}
	switch {
	case err != nil, want.Op == Nothing && len(p.far.heard) == 0:
		return err
	case len(p.far.heard) == 0:
		return failf(FailedFrame, "%s has sent no frame in time\n  expected: %v", p.Name, want)
	}
	got := p.far.heard[0]
	p.far.heard = p.far.heard[1:]
	if !want.names(got.Opcode, p.Type) || !want.admits(describe(got)) {
		return wrongFrame(p, "another frame than the step's", want, got)
	}
	if want.Region == "" {
		return nil
	}
	if err := compare(r.regions[want.Region].expected()[want.Offset:][:len(got.Payload)], got.Payload); err != nil {
		return failf(FailedFrame, "%s has sent other data than region %s holds at offset %d: %v", p.Name, want.Region, want.Offset, err)
	}
	return nil
}

// listen lets a time pass in so many parts, and stops after any if done returns true.
func (r *run) listen(ctx context.Context, d time.Duration, parts int, done func() (bool, error)) error {
	for range parts {
		if err := r.rig.Client.Sleep(ctx, d/time.Duration(parts)); err != nil {
			return err
		}
		if ready, err := r.look(nil, done); ready || err != nil {
			return err
		}
	}
	return nil
}

func wrongFrame(p *pair, what string, want *Frame, got roce.Frame) *Failure {
	return failf(FailedFrame, "%s has sent %s\n  expected: %v\n  actual:   %v, which is %v", p.Name, what, want, describe(got), got)
}

// describe returns all that a step can say of a frame's headers.
func describe(got roce.Frame) *Frame {
	op := got.Opcode
	f := &Frame{Op: OpName(op), PSN: new(uint32(got.PSN)), AckReq: &got.AckReq, Solicited: &got.Solicited, Size: new(len(got.Payload))}
	if op.Has(roce.RETH) {
		f.Length = &got.Length
	}
	if op.Has(roce.ImmDt) {
		f.Imm = new(binary.BigEndian.Uint32(got.Imm[:]))
	}
	if op.Has(roce.AETH) {
		f.Syndrome, f.MSN = new(uint8(got.Syndrome)), &got.MSN
	}
	switch op {
	case roce.FetchAdd:
		f.Add, f.Compare = &got.SwapAdd, &got.Compare
	case roce.CompareSwap:
		f.Swap, f.Compare = &got.SwapAdd, &got.Compare
	case roce.AtomicAcknowledge:
		f.Value = &got.Original
	case roce.Flush:
		f.Placement, f.Selectivity = &got.Placement, &got.Selectivity
	}
	return f
}

// admits reports whether a frame of the same opcode has all that f gives.
func (f *Frame) admits(actual *Frame) bool {
	return (actual.Syndrome == nil || f.syndrome() == actual.syndrome()) && given(f.MSN, actual.MSN) && given(f.Value, actual.Value) &&
		given(f.PSN, actual.PSN) && given(f.AckReq, actual.AckReq) && given(f.Solicited, actual.Solicited) &&
		given(f.Size, actual.Size) && given(f.Length, actual.Length) && given(f.Imm, actual.Imm) &&
		given(f.Add, actual.Add) && given(f.Compare, actual.Compare) && given(f.Swap, actual.Swap) &&
		given(f.Placement, actual.Placement) && given(f.Selectivity, actual.Selectivity)
}

// String returns the frame as it would stand in a file.
func (f *Frame) String() string { return inline(reflect.ValueOf(*f)) }

// holds checks bytes that the peer has changed, and from then on expects them to stay.
func (r *run) holds(c *Contents, about []*Request) error {
	want := peer.Data(c.Data, c.Size)
	if c.Value != nil {
		want = binary.LittleEndian.AppendUint64(nil, *c.Value)
	}
	if c.Region != "" {
		return hold([]*buffer{r.regions[c.Region]}, c.Offset, want)
	}
	return hold(about[0].local, c.Offset, want)
}

func hold(buffers []*buffer, offset int, want []byte) error {
	for _, b := range buffers {
		if offset >= b.length {
			offset -= b.length
			continue
		}
		n := copy(b.expected()[offset:], want)
		if at := firstDifference(want[:n], b.live()[offset:][:n]); at >= 0 {
			return failf(FailedMemory, "%s is wrong: expected %#02x, actual %#02x", b.describe(offset+at), want[at], b.live()[offset+at])
		}
		offset, want = 0, want[n:]
	}
	return nil
}

// reported checks the header area of a datagram from the peer. Steps check the rest.
func (far *farEnd) reported(c *Completion) error {
	if !c.HasGRH || c.Request == nil {
		return nil
	}
	actual := c.Request.gather((*buffer).live)
	at := slices.IndexFunc(far.datagrams, func(d datagram) bool { return d.sourceQP == c.SrcQPN && bytes.HasPrefix(actual, d.area[:]) })
	if at < 0 {
		return failf(FailedMemory, "%v has the source QP %#x and the header area %x, which fit no datagram from the peer",
			c.Request, c.SrcQPN, actual[:min(len(actual), driver.GRHBytes)])
	}
	return hold(c.Request.local, 0, far.datagrams[at].area[:])
}

// checkScriptTaken demands that steps have asked for all that a QP with a
// scripted peer has done: its frames, completions and events.
func (r *run) checkScriptTaken(p *pair) error {
	if p.far == nil {
		return nil
	}
	if err := r.pollAll(false); err != nil {
		return err
	}
	if r.script.hear(); len(p.far.heard) > 0 {
		return wrongFrame(p, "a frame that no step expects", &Frame{Op: Nothing}, p.far.heard[0])
	}
	if left := slices.Concat(p.send.polled, p.recv.polled); len(left) > 0 {
		return wrongCompletion(left[0], "a completion that no step expects", "none")
	}
	var event driver.Event
	left, err := p.host.takeEvent(func(e driver.Event) bool { event = e; return e.QP == p.qp })
	if left {
		return failf(FailedStep, "%s has raised the event %v, which no step expects", p.Name, event.Kind)
	}
	return err
}
