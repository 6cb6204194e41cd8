package verilate

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Edit changes the C++ that Verilator has written, as Regexp.ReplaceAll does.
type Edit struct {
	Pattern     *regexp.Regexp
	Replacement string
}

// branchHints move the bodies of conditions out of line. In one cycle most of a design does nothing, and a cycle's
// code is larger than the instruction cache, so what does run should be dense. The first edit hides from the second
// the conditions that usually hold: negations, and Verilator's own.
var branchHints = []Edit{
	{regexp.MustCompile(`(?m)^( +(?:\} else )?if) (\((?:VL_(?:UN)?LIKELY|\(1U & \(+~|vlSymsp|.*(?:__V\w+Triggered|__eval_)))`), "$1$2"},
	{regexp.MustCompile(`(?m)^( +(?:\} else )?if \([^;{]*\)) \{$`), "$1 [[unlikely]] {"},
}

func (s Spec) edits() []Edit {
	if s.Quick {
		return s.Edits
	}
	return slices.Concat(branchHints, s.Edits)
}

func applyEdits(dir string, edits []Edit) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if len(edits) == 0 || !strings.HasSuffix(entry.Name(), ".cpp") {
			continue
		}
		file := filepath.Join(dir, entry.Name())
		source, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		for _, edit := range edits {
			source = edit.Pattern.ReplaceAll(source, []byte(edit.Replacement))
		}
		if err := os.WriteFile(file, source, 0o600); err != nil {
			return err
		}
	}
	return nil
}
