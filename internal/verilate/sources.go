package verilate

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/hcasim/hcasim/internal/cache"
	"github.com/hcasim/hcasim/rtl"
)

// Limits on the RTL, so that a wrong directory is refused quickly.
const (
	maxEntries     = 20_000
	maxSourceBytes = 64 << 20
)

// listName is the file list that a folder of RTL may have.
const listName = "hca.f"

// Sources is a snapshot of SystemVerilog files, with the macros to compile them under.
type Sources struct {
	// Files maps a path below "rtl/" to its text.
	Files map[string][]byte

	// origin is the folder or the list, as the user named it; empty for the embedded RTL.
	origin string
	// files has the listed ones first, in their order.
	files   []*source
	defines []string
	// includeDirs are paths below "rtl/", for an `include whose file a macro names.
	includeDirs []string
}

// A source is one file.
type source struct {
	// name is its key in Sources.Files, and path is where the user knows it.
	name, path string
	text       []byte
	role       role
	outline
	// targets has an entry for each of the outline's includes.
	targets []target
}

// A role is how a file came to be read.
type role int

const (
	listed  role = iota
	found        // in the folder
	library      // by -v or -y, for what no other file defines
	header       // by an `include alone
)

// A target is what an `include leads to. Its error counts only if the top needs the file.
type target struct {
	files []*source
	err   error
}

func (f *source) place(m mention) string {
	return fmt.Sprintf("%s:%d", f.path, 1+bytes.Count(f.text[:m.at], []byte("\n")))
}

var embedded = sync.OnceValues(func() (Sources, error) {
	r := newReader(builtIn{}, "", "rtl")
	return r.finish(r.readList(within(r.root, listName), []string{r.root}))
})

// ReadSources reads a folder or a file list, or the embedded RTL if origin is empty.
// Each define is NAME or NAME=VALUE, and overrides the list's. The caller must not change the result.
func ReadSources(origin string, defines ...string) (Sources, error) {
	for _, define := range defines {
		if err := checkDefine(define); err != nil {
			return Sources{}, err
		}
	}
	sources, err := read(origin)
	sources.defines = slices.Concat(sources.defines, defines)
	return sources, err
}

var macroDefinition = regexp.MustCompile(`^[A-Za-z_][\w$]*(=[^\n\x00]*)?$`)

func checkDefine(define string) error {
	if !macroDefinition.MatchString(define) {
		return fmt.Errorf("%q does not define a macro; write NAME or NAME=VALUE, on one line", define)
	}
	return nil
}

// held maps an origin to the Sources that Hold has read.
var held sync.Map

// Hold makes ReadSources return what origin has now, until release is called. So a
// regression tests one version of the RTL, whatever its author edits meanwhile.
func Hold(origin string) (release func(), err error) {
	sources, err := read(origin)
	if err != nil {
		return nil, err
	}
	held.Store(origin, &sources)
	return func() { held.CompareAndDelete(origin, &sources) }, nil
}

func read(origin string) (Sources, error) {
	if origin == "" {
		return embedded()
	}
	if sources, ok := held.Load(origin); ok {
		return *sources.(*Sources), nil
	}
	info, err := os.Stat(origin)
	switch {
	case err != nil:
		return Sources{}, fmt.Errorf("RTL directory: %w", err)
	case info.IsDir():
		r := newReader(disk{}, origin, origin)
		return r.finish(r.readFolder())
	case isUnit(origin) || isHeader(origin):
		return Sources{}, fmt.Errorf("RTL %s is a file of source; name the directory that holds them all, or a file list", origin)
	default:
		r := newReader(disk{}, origin, dirOf(origin))
		return r.finish(r.readList(origin, []string{r.root, "."}))
	}
}

// builtIn has the embedded files below rtl/.
type builtIn struct{}

func (builtIn) Open(name string) (fs.File, error) {
	return rtl.Sources.Open(strings.TrimPrefix(path.Clean(name), "rtl/"))
}

// disk takes any path, unlike os.DirFS.
type disk struct{}

func (disk) Open(name string) (fs.File, error)     { return os.Open(name) }
func (disk) Stat(name string) (fs.FileInfo, error) { return os.Stat(name) }

func isUnit(name string) bool   { return path.Ext(name) == ".sv" || path.Ext(name) == ".v" }
func isHeader(name string) bool { return path.Ext(name) == ".svh" || path.Ext(name) == ".vh" }

// A reader takes a snapshot.
type reader struct {
	Sources
	tree  fs.FS
	root  string
	bytes int64
	// known finds a file again under another path.
	known map[any]*source

	// walked lists every file below a folder, whatever its suffix.
	walked  []string
	entries int
	lists
}

func newReader(tree fs.FS, origin, root string) *reader {
	return &reader{Sources: Sources{Files: map[string][]byte{}, origin: origin}, tree: tree, root: root, known: map[any]*source{}}
}

func (r *reader) finish(err error) (Sources, error) {
	if err == nil {
		err = r.readLibraries()
	}
	if err == nil && len(r.files) == 0 {
		err = errors.New("it holds no .sv file")
	}
	if err != nil {
		return Sources{}, fmt.Errorf("RTL %s: %w", r.origin, err)
	}
	for next := 0; next < len(r.files); { // the headers join the end
		file := r.files[next]
		next++
		for _, include := range file.includes {
			files, err := r.include(file, include.name)
			file.targets = append(file.targets, target{files, err})
		}
	}
	return r.Sources, nil
}

// readText gives the same for a file with a byte order mark or CRLF as for one without.
func (r *reader) readText(file string) ([]byte, error) {
	info, err := fs.Stat(r.tree, file)
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		return nil, fmt.Errorf("%s is a directory", file)
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", file)
	}
	if r.bytes += info.Size(); r.bytes > maxSourceBytes {
		return nil, fmt.Errorf("with %s, its sources are larger than %d MiB", file, maxSourceBytes>>20)
	}
	text, err := fs.ReadFile(r.tree, file)
	if err != nil {
		return nil, err
	}
	text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), err
}

// add reads a file, unless it has been read under any name.
func (r *reader) add(file string, as role) (*source, error) {
	id, err := r.identify(file)
	if err != nil {
		return nil, err
	}
	if known := r.known[id]; known != nil {
		known.role = min(known.role, as)
		return known, nil
	}
	text, err := r.readText(file)
	if err != nil {
		return nil, err
	}
	name := r.snapshotName(file)
	for r.Files[name] != nil {
		name = path.Join(path.Dir(name), "_"+path.Base(name))
	}
	added := &source{name: name, path: file, text: text, role: as, outline: scan(text)}
	r.Files[name], r.known[id], r.files = append([]byte{}, text...), added, append(r.files, added)
	return added, nil
}

// oddSigns would mean something to Verilator, to make or to Yosys.
var oddSigns = regexp.MustCompile(`\.\./|[^\w./-]`)

func (r *reader) snapshotName(file string) string {
	root, _ := filepath.Abs(r.root) // Without a working directory, the names are merely longer.
	whole, _ := filepath.Abs(file)
	if below, err := filepath.Rel(root, whole); err == nil {
		file = below
	}
	return path.Join("rtl", oddSigns.ReplaceAllStringFunc(file+"/", func(sign string) string {
		if sign == "../" {
			return "__/"
		}
		return "_"
	}))
}

var snapshotPath = regexp.MustCompile(`(^|[\s'"])rtl/[\w./-]*\w`)

// Locate rewrites the paths in a message from Verilator or a model to those
// that the user knows.
func (s Sources) Locate(message string) string {
	return snapshotPath.ReplaceAllStringFunc(message, func(match string) string {
		at := strings.Index(match, "rtl/")
		if i := slices.IndexFunc(s.files, func(f *source) bool { return f.name == match[at:] }); i >= 0 {
			return match[:at] + s.files[i].path
		}
		return match
	})
}

// WriteFiles writes each file below dir.
func WriteFiles(dir string, files map[string][]byte) error { return cache.WriteFiles(dir, files) }
