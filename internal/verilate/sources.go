package verilate

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/hcasim/hcasim/rtl"
)

// Limits on a directory of RTL, so that a wrong one is refused quickly.
const (
	maxEntries     = 20_000
	maxSourceBytes = 64 << 20
)

// Sources is a snapshot of SystemVerilog files.
type Sources struct {
	// Files maps a path below "rtl/" to its text.
	Files map[string][]byte
	// dir is where the user knows them from; empty for the embedded ones.
	dir string
}

var embedded = sync.OnceValues(func() (Sources, error) { return read(rtl.Sources, "") })

// ReadSources reads the RTL below dir, or the embedded RTL if dir is empty. The
// caller must not change the result.
func ReadSources(dir string) (Sources, error) {
	if dir == "" {
		return embedded()
	}
	if info, err := os.Stat(dir); err != nil {
		return Sources{}, fmt.Errorf("RTL directory: %w", err)
	} else if !info.IsDir() {
		return Sources{}, fmt.Errorf("RTL directory %s is a file; name the directory that holds all the sources", dir)
	}
	sources, err := read(os.DirFS(dir), dir)
	if err != nil {
		return Sources{}, fmt.Errorf("RTL directory %s: %w", dir, err)
	}
	return sources, nil
}

func read(tree fs.FS, dir string) (Sources, error) {
	sources := Sources{Files: map[string][]byte{}, dir: dir}
	entries, bytes := 0, int64(0)
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entries++; entries > maxEntries {
			return fmt.Errorf("it holds more than %d files", maxEntries)
		}
		hidden := name != "." && strings.HasPrefix(entry.Name(), ".")
		if hidden && entry.IsDir() {
			return fs.SkipDir
		}
		if hidden || !isUnit(name) && !isHeader(name) {
			return nil
		}
		info, err := fs.Stat(tree, name)
		if err != nil || !info.Mode().IsRegular() {
			return err
		}
		if bytes += info.Size(); bytes > maxSourceBytes {
			return fmt.Errorf("its sources are larger than %d MiB", maxSourceBytes>>20)
		}
		sources.Files["rtl/"+name], err = fs.ReadFile(tree, name)
		return err
	})
	if err == nil && len(sources.Files) == 0 {
		err = errors.New("it holds no .sv file")
	}
	return sources, err
}

// WriteFiles writes each file below dir.
func WriteFiles(dir string, files map[string][]byte) error {
	for name, text := range files {
		file := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(file, text, 0o600); err != nil {
			return err
		}
	}
	return nil
}

func isUnit(name string) bool   { return path.Ext(name) == ".sv" || path.Ext(name) == ".v" }
func isHeader(name string) bool { return path.Ext(name) == ".svh" || path.Ext(name) == ".vh" }

var (
	comment            = regexp.MustCompile(`(?s)//[^\n]*|/\*.*?\*/`)
	packageDeclaration = regexp.MustCompile(`(?m)^\s*package\s+(\w+)`)
	packageUse         = regexp.MustCompile(`(\w+)::`)
)

// Ordered lists the files to compile, each package before its users.
func Ordered(files map[string][]byte) []string {
	units := slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(name string) bool { return !isUnit(name) })
	code, declaredIn := map[string][]byte{}, map[string]string{}
	var packages []string
	for _, name := range units {
		code[name] = comment.ReplaceAll(files[name], nil)
		for _, match := range packageDeclaration.FindAllSubmatch(code[name], -1) {
			declaredIn[string(match[1])] = name
			packages = append(packages, name)
		}
	}
	var ordered []string
	seen := map[string]bool{}
	var visit func(name string)
	visit = func(name string) {
		if name == "" || seen[name] {
			return
		}
		seen[name] = true
		for _, match := range packageUse.FindAllSubmatch(code[name], -1) {
			visit(declaredIn[string(match[1])])
		}
		ordered = append(ordered, name)
	}
	for _, name := range slices.Concat(packages, units) {
		visit(name)
	}
	return ordered
}

var literalParameter = regexp.MustCompile(`\bparameter\b[^=;,]*?(\w+)\s*=\s*(\d+)\s*[,;)]`)

// WithoutDefaults drops the parameters that only repeat the defaults of the
// module top, so that naming a default costs no second build.
func (s Sources) WithoutDefaults(top string, params map[string]int) map[string]int {
	changed := maps.Clone(params)
	for name, text := range s.Files {
		if len(changed) == 0 || path.Base(name) != top+".sv" {
			continue
		}
		for _, match := range literalParameter.FindAllSubmatch(comment.ReplaceAll(text, nil), -1) {
			if name := string(match[1]); strconv.Itoa(changed[name]) == string(match[2]) {
				delete(changed, name)
			}
		}
	}
	return changed
}

var snapshotPath = regexp.MustCompile(`(^|\s)rtl/`)

// Locate rewrites the paths in a message from Verilator or a model to those
// that the user knows.
func (s Sources) Locate(message string) string {
	if s.dir == "" {
		return message
	}
	return snapshotPath.ReplaceAllStringFunc(message, func(match string) string {
		return strings.TrimSuffix(match, "rtl/") + path.Clean(s.dir) + "/"
	})
}
