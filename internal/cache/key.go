package cache

import (
	"crypto/sha256"
	"fmt"
	"hash"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// A Key names an entry after all that shapes it.
type Key struct {
	kind string
	hash hash.Hash
}

// NewKey starts a key with the files to compile. The kind, in small letters, begins the entry's name.
func NewKey(kind string, files map[string][]byte) *Key {
	k := &Key{kind, sha256.New()}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		fmt.Fprintf(k.hash, "%q %d\n", name, len(files[name]))
		k.hash.Write(files[name])
	}
	return k
}

func (k *Key) String() string { return fmt.Sprintf("%s-%x", k.kind, k.hash.Sum(nil)[:12]) }

// Words adds arguments, or any other text.
func (k *Key) Words(words ...string) { fmt.Fprintf(k.hash, "%q\n", words) }

// Variables adds the values of environment variables.
func (k *Key) Variables(names ...string) {
	for _, name := range names {
		k.Words(name, os.Getenv(name))
	}
}

// Tools adds programs. It tells versions apart by their files, as asking Verilator
// for its version takes longer than a small simulation. Every program of that name
// on PATH counts: the first may be ccache or a script, which hands over to the next.
func (k *Key) Tools(names ...string) {
	for _, name := range names {
		places := []string{name}
		if filepath.Base(name) == name {
			places = filepath.SplitList(os.Getenv("PATH"))
			for i, dir := range places {
				places[i] = filepath.Join(dir, name)
			}
		}
		var seen []os.FileInfo
		for _, place := range places {
			info, err := os.Stat(place)
			if err != nil || slices.ContainsFunc(seen, func(other os.FileInfo) bool { return os.SameFile(info, other) }) {
				continue
			}
			seen = append(seen, info)
			file, _ := filepath.EvalSymlinks(place) // Stat has just followed them.
			fmt.Fprintln(k.hash, name, file, info.Size(), info.ModTime().UnixNano())
		}
	}
}

// Compiler adds a C or C++ compiler, with the programs and the variables that it heeds.
func (k *Key) Compiler(name string) {
	k.Tools(name, "as", "ld")
	k.Variables("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "LD_RUN_PATH", "GCC_EXEC_PREFIX", "COMPILER_PATH",
		"CCACHE_COMPILER", "CCACHE_CC", "CCACHE_PATH", "CCACHE_PREFIX")
}
