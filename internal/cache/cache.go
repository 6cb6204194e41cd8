// Package cache keeps what compilers have made, under a hash of all that went
// into it: the models, and the libraries for C programs.
package cache

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// keepUnused is how long the cache keeps an entry that nothing has asked for.
const keepUnused = 14 * 24 * time.Hour

// A Recipe makes files in a workshop, and returns their paths within it.
type Recipe func(*Workshop) (products []string, err error)

// Get returns the folder of key's entry, which holds the recipe's products under
// their base names. It builds an entry that is missing or damaged. Processes that
// ask at once share one build.
func Get(ctx context.Context, key *Key, recipe Recipe) (string, error) {
	root, err := usualRoot()
	if err == nil {
		entry := filepath.Join(root, key.String())
		if whole, err := use(entry); whole || err != nil {
			return entry, err
		}
		err = makeWritable(root)
	}
	if err != nil && os.Getenv(variable) == "" && ownsSpare() {
		root, err = spareRoot(), nil
	}
	if err != nil {
		return "", advise(err)
	}

	entry := filepath.Join(root, key.String())
	unlock, err := lock(ctx, entry+".lock")
	if err != nil {
		return "", err
	}
	defer unlock()
	if whole, err := use(entry); whole || err != nil {
		return entry, err
	}
	prune(root)
	return entry, Install(entry, recipe)
}

const variable = "HCASIM_CACHE"

func advise(err error) error {
	return fmt.Errorf("cache: %w; set %s to a directory that you can write, and that has room", err, variable)
}

func usualRoot() (string, error) {
	if dir := os.Getenv(variable); dir != "" {
		return filepath.Abs(dir)
	}
	dir, err := os.UserCacheDir()
	return filepath.Join(dir, "hcasim"), err
}

func makeWritable(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := unix.Access(dir, unix.W_OK); err != nil {
		return &fs.PathError{Op: "write in", Path: dir, Err: err}
	}
	return nil
}

// spareRoot is for a user without a home that can be written, as in many containers.
func spareRoot() string {
	return filepath.Join(tempParent(roomToBuild), fmt.Sprintf("hcasim-cache-%d", os.Getuid()))
}

// ownsSpare refuses a folder that another user has made or can write: its code would be loaded.
func ownsSpare() bool {
	dir := spareRoot()
	var stat unix.Stat_t
	return makeWritable(dir) == nil && unix.Lstat(dir, &stat) == nil && int(stat.Uid) == os.Getuid() &&
		stat.Mode&(unix.S_IFMT|0o022) == unix.S_IFDIR
}

// use reports whether the entry is whole, and saves it from pruning.
func use(entry string) (bool, error) {
	if info, err := os.Stat(entry); err == nil && time.Since(info.ModTime()) > time.Hour {
		_ = os.Chtimes(entry, time.Time{}, time.Now()) // A read-only cache still serves.
	}
	return Whole(entry)
}

// lock takes a lock that ends with the process, however that ends.
func lock(ctx context.Context, path string) (unlock func(), err error) {
	file, err := os.Create(path)
	if err != nil {
		return nil, advise(err)
	}
	unlock = func() { _ = file.Close() }
	for {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return unlock, nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			unlock()
			return nil, advise(&fs.PathError{Op: "lock", Path: path, Err: err})
		}
		select {
		case <-ctx.Done():
			unlock()
			return nil, context.Cause(ctx)
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// ours keeps pruning away from whatever else is in a folder that the user has named.
var ours = regexp.MustCompile(`^[a-z0-9-]+-[0-9a-f]{24}(\.lock|\.new)?$`)

// prune is best effort: what it leaves behind costs only space.
func prune(root string) {
	entries, _ := os.ReadDir(root)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && ours.MatchString(entry.Name()) && time.Since(info.ModTime()) > keepUnused {
			_ = os.RemoveAll(filepath.Join(root, entry.Name()))
		}
	}
}
