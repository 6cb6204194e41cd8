package verilate

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"time"
)

// keepUnused is how long the cache keeps a model that nothing has asked for.
const keepUnused = 14 * 24 * time.Hour

// CacheDir returns $HCASIM_CACHE, or else hcasim in the user's cache directory.
func CacheDir() (string, error) {
	if dir := os.Getenv("HCASIM_CACHE"); dir != "" {
		return filepath.Abs(dir)
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("%w; set HCASIM_CACHE to a directory for built models", err)
	}
	return filepath.Join(dir, "hcasim"), nil
}

// cached returns the file for key, which build makes if it is missing. The file
// appears whole or not at all.
func cached(ctx context.Context, key string, build func(result string) error) (string, error) {
	dir, err := CacheDir()
	if err != nil {
		return "", err
	}
	dir = filepath.Join(dir, "models")
	file := filepath.Join(dir, key)
	if use(file) {
		return file, nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", fmt.Errorf("model cache: %w; set HCASIM_CACHE to a directory that you can write", err)
	}
	unlock, err := lock(ctx, file+".lock")
	if err != nil {
		return "", err
	}
	defer unlock()
	if use(file) {
		return file, nil
	}
	prune(dir)
	if err := build(file + ".new"); err != nil {
		return "", err
	}
	return file, os.Rename(file+".new", file)
}

// use reports whether the file exists, and saves it from pruning.
func use(file string) bool {
	info, err := os.Stat(file)
	if err == nil && time.Since(info.ModTime()) > time.Hour {
		_ = os.Chtimes(file, time.Time{}, time.Now()) // A read-only cache still serves.
	}
	return err == nil
}

// lock takes a lock that ends with the process, however that ends.
func lock(ctx context.Context, path string) (unlock func(), err error) {
	file, err := os.Create(path)
	if err != nil {
		return nil, fmt.Errorf("model cache: %w; set HCASIM_CACHE to a directory that you can write", err)
	}
	unlock = func() { _ = file.Close() }
	for {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return unlock, nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			unlock()
			return nil, fmt.Errorf("model cache: locking %s: %w", path, err)
		}
		select {
		case <-ctx.Done():
			unlock()
			return nil, context.Cause(ctx)
		case <-time.After(100 * time.Millisecond):
		}
	}
}

var cacheEntry = regexp.MustCompile(`^[0-9a-f]{24}(\.lock|\.new)?$`)

// prune is best effort: what it leaves behind costs only space.
func prune(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && cacheEntry.MatchString(entry.Name()) && time.Since(info.ModTime()) > keepUnused {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}
