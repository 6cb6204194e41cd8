package scenario

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hcasim/hcasim/cosim"
)

// What a scenario may ask for.
const (
	maxRequests = 1_000_000
	maxSGEs     = 32
	maxMemory   = 4 << 30 // of all buffers together
)

// Validate checks that the scenario's parts fit together. Its error is an
// *InputError.
func (s *Scenario) Validate() error {
	_, _, err := s.resolve()
	return err
}

// resolve validates the scenario and plans its run.
func (s *Scenario) resolve() (*names, *plan, error) {
	n, err := s.names()
	if err == nil {
		err = s.checkSteps(n)
	}
	if err != nil {
		return nil, nil, err
	}
	p, err := s.newPlan(n)
	if err != nil {
		return nil, nil, err
	}
	return n, p, s.planScript(p, n)
}

func (s *Scenario) checkSteps(n *names) error {
	requests, memory := 0, 0
	for i := range s.Steps {
		step := &s.Steps[i]
		if err := n.checkStep(step); err != nil {
			return s.errorf(step.Line, "%v", err)
		}
		if step.Post == "" {
			continue
		}
		requests += step.Times()
		memory += step.Times() * step.footprint()
		if requests > maxRequests {
			return s.errorf(step.Line, "more than %d requests in all", maxRequests)
		}
		if memory > maxMemory {
			return s.errorf(step.Line, "the buffers come to more than %d GiB in all", maxMemory>>30)
		}
	}
	return nil
}

// footprint is about the most memory that one request of a post step takes.
func (s *Step) footprint() int {
	const page, slack = pageBytes, 2 * guardBytes
	total := s.Bytes() + len(s.Size)*slack
	if s.Align != nil {
		total += len(s.Size) * page
	}
	if s.Post.Remote() {
		total += s.remoteBytes() + slack
	}
	if s.RemoteAlign != nil {
		total += page
	}
	return total
}

// names finds what a scenario has declared.
type names struct {
	nodes    map[string]*Node
	cqs      map[string]*CQ
	srqs     map[string]*SRQ
	qps      map[string]*QP
	firstQP  map[string]*QP // by node
	regions  map[string]*Region
	windows  map[string]*Window
	networks []network

	compCounters map[string]*CompCounter
}

// declare adds one entry of a list to its table.
func declare[T any](table map[string]*T, kind, name string, entry *T) error {
	switch {
	case name == "":
		return fmt.Errorf("this %s needs a name", kind)
	case table[name] != nil:
		return fmt.Errorf("there is already a %s named %s", kind, quote(name))
	}
	table[name] = entry
	return nil
}

func find[T any](table map[string]*T, kind, name string) (*T, error) {
	switch entry := table[name]; {
	case entry != nil:
		return entry, nil
	case name == "":
		return nil, fmt.Errorf("say which %s, with the key %s", kind, strings.ToLower(kind))
	default:
		return nil, fmt.Errorf("there is no %s named %s", kind, quote(name))
	}
}

func (s *Scenario) names() (*names, error) {
	n := &names{
		nodes: map[string]*Node{}, cqs: map[string]*CQ{}, srqs: map[string]*SRQ{}, qps: map[string]*QP{}, firstQP: map[string]*QP{},
		regions: map[string]*Region{},
	}
	for i, node := range s.AllNodes() {
		if i == cosim.MaxNodes {
			return nil, s.errorf(node.Line, "more than %d nodes", cosim.MaxNodes)
		}
		if err := declare(n.nodes, "node", node.Name, &node); err != nil {
			return nil, s.errorf(node.Line, "%v", err)
		}
	}
	for _, cq := range s.CQs {
		err := cmp.Or(declare(n.cqs, "CQ", cq.Name, &cq), n.checkNode(cq.Node))
		if cq.Size == 0 || cq.Name == "send" || cq.Name == "recv" {
			err = errors.New("a CQ needs a size, and a name other than send or recv")
		}
		if err != nil {
			return nil, s.errorf(cq.Line, "%v", err)
		}
	}
	for _, srq := range s.SRQs {
		if err := cmp.Or(declare(n.srqs, "SRQ", srq.Name, &srq), n.checkNode(srq.Node)); err != nil {
			return nil, s.errorf(srq.Line, "%v", err)
		}
	}
	qps := s.AllQPs()
	for _, qp := range qps {
		if err := cmp.Or(declare(n.qps, "QP", qp.Name, &qp), n.checkNode(qp.Node)); err != nil {
			return nil, s.errorf(qp.Line, "%v", err)
		}
		n.firstQP[qp.Node] = cmp.Or(n.firstQP[qp.Node], &qp)
	}
	for _, qp := range qps {
		if err := n.checkQP(&qp); err != nil {
			return nil, s.errorf(qp.Line, "%v", err)
		}
	}
	if err := s.declareNetworks(n, qps); err != nil {
		return nil, err
	}
	return n, cmp.Or(s.declareCompCounters(n), s.declareWindows(n), s.declareScript(n))
}

func (n *names) checkNode(name string) error {
	_, err := find(n.nodes, "node", name)
	return err
}

func (n *names) checkQP(qp *QP) error {
	for _, name := range []string{qp.SendCQ, qp.RecvCQ} {
		if cq := n.cqs[name]; name != "" && (cq == nil || cq.Node != qp.Node) {
			return fmt.Errorf("node %s has no CQ named %s", qp.Node, quote(name))
		}
	}
	if srq := n.srqs[qp.SRQ]; qp.SRQ != "" && (srq == nil || srq.Node != qp.Node) {
		return fmt.Errorf("node %s has no SRQ named %s", qp.Node, quote(qp.SRQ))
	}
	if err := qp.checkManaged(n.qps[qp.Peer]); err != nil {
		return err
	}
	if qp.Scripted || qp.Type == UD && qp.Peer == "" {
		return nil
	}
	switch peer := n.qps[qp.Peer]; {
	case qp.Peer == "":
		return fmt.Errorf("QP %s needs a peer", qp.Name)
	case peer == nil:
		return fmt.Errorf("there is no QP named %s", quote(qp.Peer))
	case peer.Type != qp.Type:
		return fmt.Errorf("QP %s is %s, but its peer %s is %s", qp.Name, qp.Type, peer.Name, peer.Type)
	case qp.Type != UD && peer.Peer != qp.Name:
		return fmt.Errorf("QP %s has the peer %s, which is connected to %s", qp.Name, peer.Name, peer.Peer)
	}
	return nil
}

// subject is what a step is about, by name. It has a node, and unless the step
// is about the node itself, an SRQ, a declared CQ or a QP.
type subject struct{ node, qp, srq, cq string }

func (n *names) subject(s *Step) (subject, error) {
	var who subject
	switch {
	case s.CompCounter != "":
		return subject{node: n.qps[n.compCounters[s.CompCounter].QPs[0]].Node}, nil
	case s.Allocate != "" || s.Free != "":
		w, err := find(n.windows, "window", s.windowName())
		return subject{node: valueOf(w).Node}, err
	case s.SRQ != "":
		srq, err := find(n.srqs, "SRQ", s.SRQ)
		if err != nil {
			return who, err
		}
		who = subject{node: srq.Node, srq: srq.Name}
	case s.CQ != "" && s.CQ != "send" && s.CQ != "recv":
		cq, err := find(n.cqs, "CQ", s.CQ)
		if err != nil {
			return who, err
		}
		who = subject{node: cq.Node, cq: cq.Name}
	case s.QP != "":
		qp, err := find(n.qps, "QP", s.QP)
		if err != nil {
			return who, err
		}
		who = subject{node: qp.Node, qp: qp.Name}
	case n.nodes[s.Node] == nil || s.aboutNode():
		return subject{node: s.Node}, n.checkNode(s.Node)
	case n.firstQP[s.Node] == nil:
		return who, fmt.Errorf("node %s has no QP", s.Node)
	default:
		who = subject{node: s.Node, qp: n.firstQP[s.Node].Name}
	}
	if s.Node != "" && s.Node != who.node {
		return who, fmt.Errorf("%s is on node %s, not %s", cmp.Or(who.srq, who.cq, who.qp), who.node, quote(s.Node))
	}
	// A receive goes where the QP takes its receives from.
	if qp := n.qps[who.qp]; qp != nil && qp.SRQ != "" && s.Post == Recv {
		who = subject{node: qp.Node, srq: qp.SRQ}
	}
	return who, nil
}

func (s *Step) aboutNode() bool {
	return s.isFault() || s.aboutPort() || s.StallLimit != nil || s.Command != "" || s.Counter != "" && !s.countsRemote()
}

func (s *Step) aboutPort() bool { return s.Event == "port_err" || s.Event == "port_active" }

func (s *Step) countsRemote() bool {
	return s.Counter == "remote_writes" || s.Counter == "remote_reads"
}

func (n *names) checkStep(s *Step) error {
	kinds := s.kinds()
	if len(kinds) != 1 {
		return fmt.Errorf("a step needs exactly one of the keys %s; this one has %d", strings.Join(keysOf(kindFields), ", "), len(kinds))
	}
	for _, f := range detailFields {
		if s.has(f) && !slices.Contains(f.list("with"), kinds[0]) {
			return fmt.Errorf("%s does not go with %s, only with %s", f.key, kinds[0], strings.Join(f.list("with"), ", "))
		}
	}
	if s.timed() {
		return nil
	}
	if s.CompCounter != "" {
		return n.checkCompCounterStep(s)
	}
	if _, known := counters[s.Counter]; s.Counter != "" && !known && !s.countsRemote() && s.Counter != eventsLost {
		return fmt.Errorf("unknown counter %s; use one of remote_writes, remote_reads, events_lost, %s",
			quote(s.Counter), strings.Join(slices.Sorted(maps.Keys(counters)), ", "))
	}
	who, err := n.subject(s)
	if err == nil {
		err = cmp.Or(n.checkScriptStep(s, who), n.checkWindowStep(s, who))
	}
	if err != nil {
		return err
	}
	if s.Post != "" {
		return n.checkPost(s, who)
	}
	if s.isFault() {
		return n.checkFault(s)
	}
	qp := n.qps[who.qp]
	return firstBroken(
		rule{s.Skip > 0, "of the commands, only crash takes skip"},
		rule{s.aboutPort() && who != subject{node: s.Node}, "a port's event takes only a node"},
		rule{(s.Arm == "limit") != (s.Limit > 0), "arm: limit and the key limit go together"},
		rule{(s.Arm == "limit" || s.Event == "srq_limit") != (who.srq != "") && s.region() == "" && s.Resize == 0, "arm: limit and event: srq_limit take an srq, and the others do not"},
		rule{s.Resize > 0 && (s.CQ == "") == (s.SRQ == ""), "say what to resize, with one of the keys cq and srq"},
		rule{s.CQ != "" && !s.aboutCQ(), "this step is not about a CQ"},
		rule{s.Counter != "" && (s.Value == nil) == (s.AtLeast == 0), "a counter step needs either value or at_least"},
		rule{s.Counter == "remote_writes" && !qp.CountWrites, "remote_writes needs count_writes on the QP"},
		rule{s.Counter == "remote_reads" && !qp.CountReads, "remote_reads needs count_reads on the QP"},
		rule{s.Deregister != "" && s.ID == nil, "say which request's region, with the key id"},
		rule{s.Expect != "" && s.Value != nil && !Op(s.Expect).Atomic(), "only an atomic's completion has a value"},
		rule{s.Expect != "" && s.failing() && (s.Size != nil || s.Imm != nil || s.Value != nil), "a failed completion has no size, imm or value"},
	)
}

func (s *Step) failing() bool { return s.Status != "" && s.Status != "success" }

func (s *Step) aboutCQ() bool {
	return s.Arm == "any" || s.Arm == "solicited" || s.Event == "completion" || s.Event == "cq_error" || s.Resize > 0
}

func (n *names) checkPost(s *Step, who subject) error {
	op := s.Post
	datagram := op != Recv && who.qp != "" && n.qps[who.qp].Type == UD
	if datagram && !n.qps[who.qp].Scripted {
		to := cmp.Or(s.To, n.qps[who.qp].Peer)
		if to == "" {
			return errors.New("say where the datagram goes, with the key to")
		}
		if _, err := find(n.qps, "QP", to); err != nil {
			return err
		}
	}
	sendOnly := s.Inline || s.Signaled != nil || s.Solicited || s.Fence || s.Level != ""
	return firstBroken(
		rule{len(s.Size) > maxSGEs, fmt.Sprintf("more than %d SGEs", maxSGEs)},
		rule{len(s.Align) > len(s.Lengths()), "align has more entries than size"},
		rule{who.srq != "" && op != Recv, "an SRQ takes only receives"},
		rule{op == Recv && sendOnly, "a receive takes no inline, signaled, solicited, fence or level"},
		rule{s.Imm != nil && !op.HasImm(), "imm goes only with send_imm, write_imm and write_send"},
		rule{!op.Remote() && (s.RemoteAlign != nil || s.Target != "" || s.BadRemote != ""), "remote_align, target and bad_remote go only with writes, reads and atomics, and with a flush"},
		rule{s.WholeRegion && op != Flush, "whole_region goes only with flush"},
		rule{op == Flush && s.Inline, "a flush has no payload to put inline"},
		rule{s.Add != 0 && op != FetchAdd, "add goes only with fetch_add"},
		rule{s.Compare|s.Swap != 0 && op != CmpSwap, "compare and swap go only with cmp_swap"},
		rule{!datagram && (s.To != "" || s.QKey != nil), "to and qkey go only with a send on a UD QP"},
		rule{s.BadLocal != "" && len(s.Lengths()) == 0, "bad_local needs a buffer; give a size"},
	)
}

type rule struct {
	broken bool
	text   string
}

func firstBroken(rules ...rule) error {
	for _, r := range rules {
		if r.broken {
			return errors.New(r.text)
		}
	}
	return nil
}
