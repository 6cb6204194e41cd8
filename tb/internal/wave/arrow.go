package wave

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"
)

// An Arrow is a valid/ready pair between two modules of an adapter.
type Arrow struct {
	Node string `json:"node"`
	// Name is that of the sender's port. From and To are the modules' paths below hca_top,
	// without each u_; an end is empty if it is no module's port.
	Name string `json:"name"`
	From string `json:"from"`
	To   string `json:"to"`
	// Since is when it came to stand as it does, or the start of the waveform if that is later.
	Since time.Duration `json:"since_ns"`
	// Offered tells that valid is high. Some senders wait for ready before they raise it.
	Offered bool `json:"offered"`

	valid, ready signal
}

// A port is one end of an arrow.
type port struct {
	node, module, name string
	sends              bool
	valid, ready       signal
	valids, readies    []change
}

var (
	instancePath = regexp.MustCompile(`^(\w+)\.hca_top((?:\.[ug]_[^.]+)*)$`)
	validPort    = regexp.MustCompile(`^(\w*)valid_([io])$`)
)

// ports finds the pairs that are named x_valid_o and x_ready_i, or the reverse.
func (w *Wave) ports() (ports []port) {
	bits := map[string]signal{}
	for _, s := range w.signals {
		if w.widths[s.net] == 1 {
			bits[s.String()] = s
		}
	}
	for _, s := range w.signals {
		name := validPort.FindStringSubmatch(s.name)
		if name == nil || w.widths[s.net] != 1 {
			continue
		}
		path, sends := instancePath.FindStringSubmatch(s.scope), name[2] == "o"
		ready, paired := bits[s.scope+"."+name[1]+"ready_"+map[bool]string{true: "i", false: "o"}[sends]]
		if paired && path != nil && path[2] != "" {
			module := strings.ReplaceAll(path[2], ".u_", ".")[1:]
			ports = append(ports, port{node: path[1], module: module, name: strings.TrimSuffix(name[1], "_"), sends: sends, valid: s, ready: ready})
		}
	}
	return ports
}

func last(history []change) change { return history[len(history)-1] }

// blocked reports whether, at the end, something waits at the port or its receiver has stopped being ready.
func (p *port) blocked() bool {
	if last(p.readies).high || last(p.valids).high {
		return !last(p.readies).high
	}
	// Other receivers raise ready only for the cycle in which they finish.
	var high time.Duration
	for i, c := range p.readies[1:] {
		if !c.high {
			high += c.time - p.readies[i].time
		}
	}
	return 2*high > last(p.readies).time-p.readies[0].time
}

// faces reports whether a sending port is wired to a receiving one.
func (p *port) faces(other *port) bool {
	alike := slices.Equal(p.valids, other.valids) && (len(p.valids) > 1 || p.name == other.name)
	return p.node == other.node && parent(p.module) == parent(other.module) && (p.valid.net == other.valid.net || alike)
}

func parent(module string) string { return module[:max(0, strings.LastIndex(module, "."))] }

// arrows joins the ports that fit, and gives an arrow of its own to one that faces none.
func arrows(ports []port, fits func(*port) bool) (all []Arrow) {
	joined := map[*port]bool{}
	add := func(p *port, from, to string) {
		since := last(p.valids).time
		if !last(p.readies).high {
			since = max(since, last(p.readies).time)
		}
		name := cmp.Or(p.name, map[bool]string{true: "output", false: "input"}[p.sends])
		all = append(all, Arrow{p.node, name, from, to, since, last(p.valids).high, p.valid, p.ready})
	}
	for i := range ports {
		if sender := &ports[i]; sender.sends && fits(sender) {
			to := ""
			for j := range ports {
				if receiver := &ports[j]; !receiver.sends && sender.faces(receiver) {
					if joined[receiver] = true; to == "" || fits(receiver) {
						to = receiver.module
					}
				}
			}
			add(sender, sender.module, to)
		}
	}
	for i := range ports {
		if receiver := &ports[i]; !receiver.sends && !joined[receiver] && fits(receiver) {
			add(receiver, "", receiver.module)
		}
	}
	return all
}

// A Standstill is how the arrows stand at the end of a waveform.
type Standstill struct {
	// Stuck holds the blocked arrows. First come those between stages whose receiver is not
	// held up in its turn, then the other ones between stages, then those inside a stage.
	Stuck []Arrow
	// Latest is the arrow between stages that moved last, if none is blocked.
	Latest *Arrow
}

// Standstill judges the arrows by their last values.
func (w *Wave) Standstill() (s Standstill, err error) {
	if len(w.blocks) == 0 {
		return s, nil
	}
	ports := w.ports()
	if err := guarded(func() {
		for i := range ports {
			ports[i].valids, ports[i].readies = w.history(ports[i].valid.net), w.history(ports[i].ready.net)
		}
	}); err != nil {
		return s, err
	}
	ports = slices.DeleteFunc(ports, func(p port) bool { return len(p.valids) == 0 || len(p.readies) == 0 })

	blocked := holdingUp(arrows(ports, (*port).blocked))
	rank := func(a Arrow) int {
		switch {
		case parent(cmp.Or(a.From, a.To)) != "":
			return 3
		case slices.ContainsFunc(blocked, func(next Arrow) bool { return next.Node == a.Node && a.To != "" && next.From == a.To }):
			return 2
		case a.To == "" || a.From == "":
			return 1
		}
		return 0
	}
	s.Stuck = slices.SortedStableFunc(slices.Values(blocked), func(a, b Arrow) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a.Since, b.Since)) })
	if len(s.Stuck) > 0 {
		return s, nil
	}
	for _, a := range arrows(ports, func(p *port) bool { return p.sends && parent(p.module) == "" && len(p.valids) > 1 }) {
		if s.Latest == nil || a.Since > s.Latest.Since {
			s.Latest = &a
		}
	}
	return s, nil
}

// holdingUp leaves out the arrows at which nothing is offered, unless work waits for their sender.
func holdingUp(blocked []Arrow) (kept []Arrow) {
	for before := -1; len(kept) > before; {
		before = len(kept)
		for _, a := range blocked {
			behind := func(b Arrow) bool { return b.Node == a.Node && b.To != "" && b.To == a.From }
			if !slices.Contains(kept, a) && (a.Offered || slices.ContainsFunc(kept, behind)) {
				kept = append(kept, a)
			}
		}
	}
	return kept
}

// Stage returns the instance in hca_top that holds the arrow up, or "" if that is not known.
func (a Arrow) Stage() string {
	stage, _, _ := strings.Cut(cmp.Or(a.To, parent(a.From)), ".")
	return stage
}

// String says which arrow it is, such as "packet, from gather to transmit".
func (a Arrow) String() string {
	switch {
	case a.From == "":
		return a.Name + ", into " + a.To
	case a.To == "":
		return a.Name + ", out of " + a.From
	}
	return a.Name + ", from " + a.From + " to " + a.To
}
