package model

import (
	"regexp"

	"github.com/hcasim/hcasim/internal/verilate"
)

func edit(pattern, replacement string) verilate.Edit {
	return verilate.Edit{Pattern: regexp.MustCompile(pattern), Replacement: replacement}
}

// generatedEdits add to Verilator's output what it has no option for.
var generatedEdits = []verilate.Edit{
	// Behind the first include, which may be a precompiled header.
	edit(`\A(?s:.*?)#include ".*"\n`, "$0#include \"generated.h\"\n"),

	// A loop that does not end fails the run instead of hanging it. The scheduler's
	// own loops have a limit, and run in every cycle, so the first edit hides them.
	edit(`(?m)^( *while) (\(.*__V\w*Continue)`, "$1$2"),
	edit(`(?m)^( *)while \(`, "${1}if (hcasim::Loop hcasim_loop; true) while (hcasim_loop.turn(), "),
	edit(`(?m)^( *)do \{$`, "${1}if (hcasim::Loop hcasim_loop; true) do { hcasim_loop.turn();"),

	// These serve a model with threads of its own, and cost every evaluation three looks at thread-local state.
	edit(`(?m)^ *Verilated::(mtaskId|endOfThreadMTask|endOfEval)\(.*\);$`, ""),

	// Initial blocks run with assertions on. For the rest of reset they are off, since they would judge junk.
	edit(`(?m)^ *\w+___eval_initial\(&.*\);$`, "contextp()->assertOn(true); $0 contextp()->assertOn(false);"),
}
