package scenario

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/ethernet"
	"github.com/hcasim/hcasim/tb/internal/peer"
)

// maxPeerPayload bounds what can wait on the link at once.
const maxPeerPayload = 1 << 30

var (
	frameFields = fieldsOf(reflect.TypeFor[Frame]())
	headerNames = map[string]roce.Headers{
		"RETH": roce.RETH, "AtomicETH": roce.AtomicETH, "AETH": roce.AETH, "AtomicAckETH": roce.AtomicAckETH, "ImmDt": roce.ImmDt, "IETH": roce.IETH,
		"FETH": roce.FETH,
	}
)

// declareScript checks the regions, and what the QPs say of a scripted peer.
func (s *Scenario) declareScript(n *names) error {
	memory := 0
	for _, region := range s.Regions {
		memory += region.Size
		err := cmp.Or(declare(n.regions, "region", region.Name, &region), n.checkNode(region.Node), firstBroken(
			rule{region.Address != nil && *region.Address > math.MaxUint64-uint64(region.Size), "this region reaches the end of the address space"},
			rule{memory > maxMemory, fmt.Sprintf("the regions come to more than %d GiB in all", maxMemory>>30)},
		))
		if err != nil {
			return s.errorf(region.Line, "%v", err)
		}
	}
	numbers := map[uint32]bool{}
	for i, qp := range s.QPs {
		err := firstBroken(
			rule{!qp.Scripted && qp.Script != Script{}, "peer_psn and peer_qpn go only with scripted: true"},
			rule{qp.Scripted && n.qps[qp.Name].Peer != "", fmt.Sprintf("QP %s has a scripted peer, so it cannot be connected to another QP", qp.Name)},
			rule{qp.Scripted && numbers[s.peerQPN(i)], fmt.Sprintf("another QP already has the peer_qpn %#x", s.peerQPN(i))},
		)
		if err != nil {
			return s.errorf(qp.Line, "%v", err)
		}
		if qp.Scripted {
			numbers[s.peerQPN(i)] = true
		}
	}
	return nil
}

// peerQPN returns the PeerQPN of one of QPs, with its default.
func (s *Scenario) peerQPN(index int) uint32 {
	const first = 0x770000
	return cmp.Or(s.QPs[index].PeerQPN, first+uint32(index))
}

// checkScriptStep checks what a step has to do with a scripted peer, if anything.
func (n *names) checkScriptStep(s *Step, who subject) error {
	qp, frame := n.qps[who.qp], cmp.Or(s.PeerSends, s.PeerGets)
	scripted := qp != nil && qp.Scripted
	switch to := n.qps[s.To]; {
	case to != nil && to.Scripted:
		return fmt.Errorf("QP %s takes datagrams from its scripted peer only", to.Name)
	case !scripted && (frame != nil || s.Holds != nil):
		return fmt.Errorf("%s needs a QP with scripted: true", s.Kind())
	case !scripted:
		return nil
	case frame != nil:
		return n.checkFrame(frame, s.Kind(), qp)
	case s.Holds != nil:
		return n.checkContents(s.Holds, qp)
	}
	return firstBroken(rule{
		s.To != "" || s.Target != "" || s.RemoteAlign != nil || s.BadRemote != "" || s.region() == "remote",
		"a scripted peer has no memory and no other QP, so to, target, remote_align, bad_remote and deregister: remote do not apply",
	})
}

// opcode returns the opcode of a frame for a QP, and one that has its headers:
// an operation that the QP's service lacks is laid out as on RC.
func (f *Frame) opcode(service Service) (opcode, layout roce.Opcode) {
	operation := frameCodes[slices.Index(frameOps, f.Op)]
	opcode = operation | map[Service]roce.Opcode{UC: roce.UC, UD: roce.UD}[service]
	if opcode.Valid() {
		return opcode, opcode
	}
	return opcode, operation
}

// names reports whether the frame is one with this opcode. Nothing is no frame.
func (f *Frame) names(opcode roce.Opcode, service Service) bool {
	if f.Op == Nothing {
		return false
	}
	own, _ := f.opcode(service)
	return own == opcode
}

func (n *names) checkFrame(f *Frame, kind string, qp *QP) error {
	switch {
	case f.Op == "":
		return errors.New("say which frame, with the key op")
	case f.Op == Nothing && (kind == "peer_sends" || *f != Frame{Op: Nothing, Within: f.Within}):
		return errors.New("nothing goes only with peer_gets, and takes no key but within")
	case f.Op == Nothing:
		return nil
	}
	_, layout := f.opcode(qp.Type)
	for _, key := range frameFields {
		with, needs := key.tag.Get("with"), key.list("needs")
		switch {
		case reflect.ValueOf(f).Elem().FieldByIndex(key.index).IsZero():
		case with != "" && with != kind:
			return fmt.Errorf("%s goes only with %s", key.key, with)
		case len(needs) > 0 && !slices.ContainsFunc(needs, func(name string) bool { return layout.Has(headerNames[name]) }):
			return fmt.Errorf("%s is part of the %s, which %s lacks", key.key, strings.Join(needs, " or "), f.Op)
		}
	}
	err := firstBroken(
		rule{f.Offset != 0 && (f.Region == "" && f.Window == "" || f.Address != nil), "offset needs a region or a window, and does not go with address"},
		rule{f.Region != "" && f.Window != "", "a frame names a region or a window, not both"},
		rule{f.Add != nil && layout != roce.FetchAdd, "add goes only with fetch_add"},
		rule{f.Swap != nil && layout != roce.CompareSwap, "swap goes only with cmp_swap"},
	)
	if kind == "peer_gets" {
		return cmp.Or(err, n.checkSource(f, layout, qp))
	}
	if f.Region != "" {
		_, missing := n.region(f.Region, qp)
		err = cmp.Or(err, missing, firstBroken(rule{!layout.Has(roce.RETH | roce.AtomicETH), f.Op + " names no region: it has no RETH or AtomicETH"}))
	}
	return cmp.Or(err, f.checkDamage(layout, n.networkOf(&qp.Attrs)))
}

// checkSource checks where the payload of a frame that the peer gets is said to be from.
func (n *names) checkSource(f *Frame, layout roce.Opcode, qp *QP) error {
	if f.Region == "" {
		return nil
	}
	if !layout.IsReadResponse() || f.Size == nil {
		return errors.New("in peer_gets, region goes only with a READ response, and needs a size")
	}
	return n.checkSpan(f.Region, qp, f.Offset, *f.Size)
}

func (f *Frame) checkDamage(layout roce.Opcode, on network) error {
	const bthAndICRCBytes = 16
	format, far := on.format(), peer.Peer{Address: on.scripted()}
	field, known := peer.FieldNamed(format, f.Flip)
	if f.Flip != "" && !known {
		var names []string
		for _, field := range peer.Fields(format) {
			names = append(names, field.Name)
		}
		return fmt.Errorf("flip: unknown field %s; use one of %s", quote(f.Flip), strings.Join(names, ", "))
	}
	size := valueOf(f.Size)
	whole := len(far.Encode(roce.Frame{Opcode: layout}, driver.Endpoint{Address: far.Address})) + size + -size&3
	behindBTH, behindEthernet := whole-format.BTHAt()-bthAndICRCBytes, whole-f.Cut-ethernet.Format{}.IPAt()
	return firstBroken(
		rule{known != (f.Bits != 0), "flip and bits go together"},
		rule{f.Bits>>field.Bits != 0, fmt.Sprintf("%s has only %d bits", f.Flip, field.Bits)},
		rule{field.Needs != 0 && !layout.Has(field.Needs), fmt.Sprintf("this frame has no %s", f.Flip)},
		rule{known && f.Cut > 0, "flip and cut do not go together"},
		rule{f.Cut > behindBTH, fmt.Sprintf("cut can take at most the %d bytes behind the BTH", behindBTH)},
		rule{f.Truncate > behindEthernet, fmt.Sprintf("truncate can take at most %d bytes off this frame", behindEthernet)},
	)
}

func (n *names) checkContents(c *Contents, qp *QP) error {
	err := firstBroken(
		rule{(c.Region == "") == (c.ID == nil), "holds needs either a region or the id of a request"},
		rule{(c.Size == 0) == (c.Value == nil) || c.Value != nil && c.Data != 0, "holds needs either size and data, or value"},
	)
	if err != nil || c.Region == "" {
		return err
	}
	return n.checkSpan(c.Region, qp, c.Offset, c.length())
}

func (n *names) checkSpan(name string, qp *QP, offset, size int) error {
	region, err := n.region(name, qp)
	if err == nil && offset+size > region.Size {
		return fmt.Errorf("%d bytes at offset %d reach beyond region %s, which has %d", size, offset, name, region.Size)
	}
	return err
}

func (n *names) region(name string, qp *QP) (*Region, error) {
	if region := n.regions[name]; region != nil && region.Node == qp.Node {
		return region, nil
	}
	return nil, fmt.Errorf("node %s has no region named %s", qp.Node, quote(name))
}

// planScript reserves the regions' memory, and finds the request that each holds step is about.
func (s *Scenario) planScript(p *plan, n *names) error {
	p.regions = map[string]*buffer{}
	for _, region := range s.Regions {
		var align *int
		if region.Address != nil {
			align = new(int(*region.Address % pageBytes))
		}
		b := p.arenas[region.Node].reserve(region.Size, align, nil, 0)
		b.region, p.regions[region.Name] = region.Name, b
	}

	type key struct {
		who subject
		id  uint64
	}
	latest, payload := map[key]*Request{}, 0
	for i := range s.Steps {
		step, who := &s.Steps[i], p.subjects[i]
		if payload += valueOf(valueOf(step.PeerSends).Size); payload > maxPeerPayload {
			return s.errorf(step.Line, "the peer's payloads come to more than %d GiB in all", maxPeerPayload>>30)
		}
		if step.Post != "" {
			for _, r := range p.about[i] {
				latest[key{who, r.ID}] = r
			}
		}
		c := step.Holds
		if c == nil || c.ID == nil {
			continue
		}
		r := cmp.Or(latest[key{who, *c.ID}], latest[key{subject{node: who.node, srq: n.qps[who.qp].SRQ}, *c.ID}])
		if r == nil {
			return s.errorf(step.Line, "no earlier request of this QP has the id %d", *c.ID)
		}
		if c.Offset+c.length() > r.Step.Bytes() {
			return s.errorf(step.Line, "%d bytes at offset %d reach beyond %v, which has %d", c.length(), c.Offset, r, r.Step.Bytes())
		}
		p.about[i] = []*Request{r}
	}
	return nil
}

// valueOf returns what a pointer points to, or zero.
func valueOf[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}
