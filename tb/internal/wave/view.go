package wave

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

// A View is what a viewer should show first.
type View struct {
	// File is the waveform's name, beside the list.
	File string
	Time time.Duration
	// Node is empty if the modules of every adapter are wanted.
	Node   string
	Arrows []Arrow
	// Instances are the ends of paths, such as u_framer or u_responder.u_rules.
	Instances []string
}

// The flags of a line in GTKWave's save files.
const (
	openGroup, closedGroup       = "@800200", "@c00200"
	openGroupEnd, closedGroupEnd = "@1000200", "@1401200"
	hexadecimal                  = "@22"
)

var (
	// control matches what tells a module's doings at a glance, and data the members of its structs and the rest.
	control = regexp.MustCompile(`(valid|ready)\w*$|^state_q\b`)
	data    = regexp.MustCompile(`^\w+_[ioq]\b`)
)

// GTKW returns a save file for GTKWave. It lists only
// signals that the waveform has: the arrows, then each module's handshakes and
// state, with its other ports and its registers in a closed group.
func (w *Wave) GTKW(v View) string {
	const zoom, lead = -15, 200 * time.Nanosecond // some 100 cycles in view, with the marker among them
	var text strings.Builder
	fmt.Fprintf(&text, "[dumpfile] \"%s\"\n[timestart] %d\n*%d.0 %d%s\n",
		v.File, max(0, v.Time-lead)*picoseconds, zoom, v.Time*picoseconds, strings.Repeat(" -1", 26))
	group := func(open, name string, signals []signal, end string) {
		if len(signals) == 0 {
			return
		}
		fmt.Fprintf(&text, "%s\n-%s\n%s\n", open, name, hexadecimal)
		for _, s := range signals {
			fmt.Fprintln(&text, strings.ReplaceAll(s.String(), " ", ""))
		}
		fmt.Fprintf(&text, "%s\n-%s\n", end, name)
	}

	for _, a := range v.Arrows {
		group(openGroup, fmt.Sprintf("%s: %v", a.Node, a), []signal{a.valid, a.ready}, openGroupEnd)
	}
	for _, instance := range v.Instances {
		for _, scope := range w.scopes(v.Node, instance) {
			var controls, others []signal
			for _, s := range w.signals {
				switch name, inside := strings.CutPrefix(s.String(), scope+"."); {
				case !inside || name == "rst_i":
				case s.scope == scope && (name == "clk_i" || control.MatchString(name)):
					controls = append(controls, s)
				case data.MatchString(name):
					others = append(others, s)
				}
			}
			group(openGroup, scope, controls, openGroupEnd)
			group(closedGroup, scope+": ports and registers", others, closedGroupEnd)
		}
	}
	return text.String()
}

func (w *Wave) scopes(node, instance string) (scopes []string) {
	seen := map[string]bool{}
	for _, s := range w.signals {
		if !seen[s.scope] && strings.HasSuffix(s.scope, "."+instance) && (node == "" || strings.HasPrefix(s.scope, node+".")) {
			seen[s.scope], scopes = true, append(scopes, s.scope)
		}
	}
	return scopes
}
