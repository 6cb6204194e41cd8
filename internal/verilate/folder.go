package verilate

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// readFolder takes every source below the root. A list there adds its order, its
// macros and its files from elsewhere, and need not be up to date.
func (r *reader) readFolder() error {
	if err := r.walk(r.root, map[any]bool{}); err != nil {
		return err
	}
	if list := within(r.root, listName); r.isFile(list) {
		r.lenient = true
		if err := r.readList(list, []string{r.root}); err != nil {
			return err
		}
	}
	for _, file := range r.walked {
		if !isUnit(file) {
			continue
		}
		if _, err := r.add(file, found); errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ELOOP) {
			return fmt.Errorf("%s is a link that leads nowhere; mend or remove it", file)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// walk follows links, and enters no folder twice. It passes over hidden files, and
// over a link to a folder above the root, which would bring in all that lies beside it.
func (r *reader) walk(dir string, entered map[any]bool) error {
	id, err := r.identify(dir)
	if err != nil || entered[id] {
		return err
	}
	entered[id] = true
	entries, err := fs.ReadDir(r.tree, dir)
	if err != nil {
		return err
	}
	if r.entries += len(entries); r.entries > maxEntries {
		return fmt.Errorf("it holds more than %d files", maxEntries)
	}
	for _, entry := range entries {
		name := within(dir, entry.Name())
		switch info, err := fs.Stat(r.tree, name); {
		case strings.HasPrefix(entry.Name(), "."):
		case err != nil || info.Mode().IsRegular():
			r.walked = append(r.walked, name)
		case info.IsDir() && (entry.IsDir() || !r.isAboveRoot(name)):
			if err := r.walk(name, entered); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *reader) isAboveRoot(dir string) bool {
	id, _ := r.identify(dir) // A nil one is no folder's.
	var below any
	for above := r.root; ; above += "/.." {
		next, err := r.identify(above)
		if err != nil || next == below || next == id {
			return err == nil && next == id
		}
		below = next
	}
}

// identify returns what all paths of one file have in common.
func (r *reader) identify(file string) (any, error) {
	info, err := fs.Stat(r.tree, file)
	if err != nil {
		return nil, err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return [2]any{stat.Dev, stat.Ino}, nil
	}
	return file, nil
}

func (r *reader) isFile(file string) bool {
	info, err := fs.Stat(r.tree, file)
	return err == nil && info.Mode().IsRegular()
}

// include reads the file that an `include names. It looks where the list says, beside
// the includer and at the root, and then for the one file in the folder whose path ends so.
func (r *reader) include(from *source, name string) ([]*source, error) {
	if name == "" {
		return r.allHeaders()
	}
	for _, dir := range slices.Concat(r.searchDirs, []string{dirOf(from.path), r.root}, r.bases) {
		if file := within(dir, name); r.isFile(file) {
			added, err := r.add(file, header)
			return []*source{added}, err
		}
	}

	var matches []*source
	for _, file := range r.walked {
		if strings.HasSuffix("/"+file, "/"+path.Clean(name)) {
			added, err := r.add(file, header)
			if err != nil {
				return nil, err
			}
			if len(matches) > 0 && added != matches[0] {
				return matches, fmt.Errorf("%q could be %s or %s; remove one, or give more of the path", name, matches[0].path, added.path)
			}
			matches = []*source{added}
		}
	}
	if matches == nil {
		return nil, fmt.Errorf("cannot find %q; put it in %s, or name its folder with +incdir+ in a file list", name, r.root)
	}
	return matches, nil
}

// allHeaders is for an `include that only the preprocessor can follow.
func (r *reader) allHeaders() (headers []*source, err error) {
	files := slices.Clone(r.walked)
	for _, dir := range slices.Concat(r.searchDirs, []string{r.root}) {
		r.addIncludeDir(r.snapshotName(dir))
		files = append(files, r.filesIn(dir)...)
	}
	for _, file := range slices.DeleteFunc(files, func(file string) bool { return !isHeader(file) }) {
		added, err := r.add(file, header)
		if err != nil {
			return nil, err
		}
		r.addIncludeDir(path.Dir(added.name))
		headers = append(headers, added)
	}
	return headers, nil
}

func (r *reader) addIncludeDir(dir string) {
	if !slices.Contains(r.includeDirs, dir) {
		r.includeDirs = append(r.includeDirs, dir)
	}
}

// filesIn takes a missing folder for an empty one, as simulators do.
func (r *reader) filesIn(dir string) (files []string) {
	entries, _ := fs.ReadDir(r.tree, dir)
	for _, entry := range entries {
		if file := within(dir, entry.Name()); !strings.HasPrefix(entry.Name(), ".") && r.isFile(file) {
			files = append(files, file)
		}
	}
	return files
}

// within and dirOf leave a ".." for the system to follow, as what comes before it may be a link.
func within(dir, name string) string {
	switch {
	case filepath.IsAbs(name):
		return name
	case strings.Contains(dir+"/"+name, "..") && dir != ".":
		return strings.TrimSuffix(dir, "/") + "/" + name
	}
	return filepath.Join(dir, name)
}

func dirOf(file string) string {
	dir, _ := filepath.Split(file)
	return cmp.Or(dir, ".")
}
