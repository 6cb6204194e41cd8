package scenario

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/hcasim/hcasim/tb/internal/monitor"
)

// suspects names, for a kind of failure or an arrow of the monitor, the modules
// that decide such things, the likeliest first.
var suspects = map[string]string{
	"frame":           "header_builder framer packer icrc_maker frame_buffer",
	"request":         "segmenter header_builder scheduler",
	"sequence":        "segmenter completer frame_buffer",
	"resend":          "completer timers frame_buffer",
	"response":        "responder responder_rules replier response_builder duplicate_search placer",
	"refusal":         "responder_rules responder regions resolver placer",
	"payload":         "gather copier walker list_reader burst_cutter collector packer",
	"cqe":             "completer responder reporter cq_rings",
	"cause":           "completer responder_rules walker reporter",
	"retries":         "completer timers",
	"timer":           "timers completer",
	"placement":       "resolver placer atomic_fetch walker mover receive",
	"data-before-cqe": "write_fence reporter dma_write",
	"protection":      "regions walker responder_rules",
	"event":           "cq_rings reporter",
	"interrupt":       "cq_rings entry_writer",
	"overrun":         "cq_rings cq_sweeper",
	"counter":         "counters completer responder receive frame_buffer",
	"report":          "commands registers completer responder",
	"pause":           "flow_control pause_port frame_buffer",
	"cnp":             "notifier header_builder",
	"rate":            "rate_limiter meter segmenter replier",
	"progress":        "scheduler completer responder idle",

	FailedCompletion: "completer responder reporter",
	FailedMemory:     "resolver placer walker mover collector",
	FailedStep:       "commands registers reporter",
	FailedStall:      "receive responder cq_rings idle",
	FailedRTL:        "registers commands cq_rings",

	string(monitor.ArrowFetch):    "scheduler registers dma_read",
	string(monitor.ArrowSend):     "segmenter gather frame_buffer scheduler",
	string(monitor.ArrowRespond):  "receive responder scatter replier timers",
	string(monitor.ArrowComplete): "completer frame_buffer write_fence reporter cq_rings",
	string(monitor.ArrowReceive):  "list_fetch scatter write_fence reporter cq_rings",
	string(monitor.ArrowCommand):  "commands registers",
	string(monitor.ArrowFlush):    "completer responder reporter",
}

// drivers names the modules behind a port of hca_top, by the start of the port's name.
var drivers = map[string]string{
	"m_axi_ar": "dma_read", "m_axi_aw": "dma_write mover entry_writer", "m_axi_w": "dma_write mover entry_writer",
	"m_axis": "frame_port frame_buffer", "s_axil": "registers", "irq_o": "cq_rings", "idle_o": "idle timers",
}

var (
	assertedIn = regexp.MustCompile(`\bhca_(\w+)\.sv:\d+`)
	portNamed  = regexp.MustCompile(`\b(m_axi_(ar|aw|w)|m_axis|s_axil|irq_o|idle_o)`)
)

// suspectsOfRTL goes by the file of an assertion, or the port of a bus rule.
func suspectsOfRTL(message string) string {
	if file := assertedIn.FindStringSubmatch(message); file != nil {
		return file[1]
	}
	return drivers[portNamed.FindString(message)]
}

// instances holds the modules for which u_ and their name is no instance, or not theirs alone.
var instances = map[string]string{
	"responder_rules": "u_responder.u_rules", "write_fence": "u_cqe_writer.u_fence", "cq_rings": "u_cqe_writer.u_rings",
	"cq_sweeper": "u_cqe_writer.u_sweeper", "duplicate_search": "u_replier.u_search", "response_builder": "u_replier.u_builder",
	"rate_limiter": "u_limiter", "timers": "u_completer.u_timers", "registers": "hca_top.u_registers", "counters": "hca_top.u_counters",
}

// instance returns the end of a module's path in a waveform.
func instance(module string) string {
	module = strings.TrimPrefix(module, "hca_")
	return cmp.Or(instances[module], "u_"+strings.ReplaceAll(module, ".", ".u_"))
}
