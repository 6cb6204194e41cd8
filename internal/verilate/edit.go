package verilate

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// Edit changes the C++ that Verilator has written, as Regexp.ReplaceAll does.
type Edit struct {
	Pattern     *regexp.Regexp
	Replacement string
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
