package cache

import (
	"context"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A counter is a recipe that counts its builds.
type counter struct {
	t      *testing.T
	builds int
}

func (c *counter) get(word string) string {
	c.t.Helper()
	entry, err := Get(c.t.Context(), NewKey(word, nil), func(w *Workshop) ([]string, error) {
		c.builds++
		// What make and the compilers ask of their folders.
		_, err := w.Run(c.t.Context(), "sh", "-ec", `case $PWD in *' '*) exit 1; esac; mktemp; echo whole >product`)
		return []string{"product"}, err
	})
	require.NoError(c.t, err)
	text, err := os.ReadFile(filepath.Join(entry, "product"))
	require.NoError(c.t, err)
	require.Equal(c.t, "whole\n", string(text))
	return entry
}

func TestDamagedEntriesAreBuiltAgain(t *testing.T) {
	t.Setenv(variable, t.TempDir())
	c := counter{t: t}
	t.Chdir(filepath.Dir(c.get("a")))
	entry := filepath.Base(c.get("a"))
	require.Equal(t, 1, c.builds)

	product, sums := filepath.Join(entry, "product"), filepath.Join(entry, sumsFile)
	for name, damage := range map[string]func() error{
		"cut short":      func() error { return os.Truncate(product, 3) },
		"overwritten":    func() error { return os.WriteFile(product, []byte("whale\n"), 0o600) },
		"removed":        func() error { return os.Remove(product) },
		"its sums empty": func() error { return os.Truncate(sums, 0) },
	} {
		require.NoError(t, damage())
		c.builds = 0
		c.get("a")
		assert.Equal(t, 1, c.builds, name)
	}
}

func TestOnlyWholeAndRecentEntriesAreKept(t *testing.T) {
	t.Setenv(variable, t.TempDir())
	c := counter{t: t}
	old := c.get("old")
	theirs := filepath.Join(filepath.Dir(old), "notes")
	require.NoError(t, os.Mkdir(theirs, 0o700))
	for _, dir := range []string{old, theirs} {
		require.NoError(t, os.Chtimes(dir, time.Time{}, time.Now().Add(-2*keepUnused)))
	}
	var workshop string
	for range 2 {
		_, err := Get(t.Context(), NewKey("half", nil), func(w *Workshop) ([]string, error) {
			workshop = w.Dir
			require.NoError(t, WriteFiles(w.Dir, map[string][]byte{"product": nil}))
			return []string{"product"}, context.Canceled
		})
		require.ErrorIs(t, err, context.Canceled, "half a build must not be found")
	}
	assert.NoDirExists(t, workshop)
	assert.NoDirExists(t, old)
	assert.DirExists(t, theirs)
}

func TestAnUnusableTMPDIRIsPassedOver(t *testing.T) {
	dir := t.TempDir()
	t.Setenv(variable, filepath.Join(dir, "a cache"))
	spaced, link := filepath.Join(dir, "a b"), filepath.Join(dir, "link")
	require.NoError(t, os.Mkdir(spaced, 0o700))
	require.NoError(t, os.Symlink(spaced, link))
	c := counter{t: t}
	for word, temp := range map[string]string{"missing": filepath.Join(dir, "missing"), "spaced": spaced, "linked": link, "full": "/proc", "file": os.DevNull} {
		t.Setenv("TMPDIR", temp)
		c.get(word)
	}
}

func TestAHomeThatCannotBeWritten(t *testing.T) {
	temp := t.TempDir()
	for name, value := range map[string]string{variable: "", "XDG_CACHE_HOME": "", "CCACHE_DIR": "", "HOME": os.DevNull, "TMPDIR": temp} {
		t.Setenv(name, value)
	}
	c := counter{t: t}
	c.get("a")
	c.get("a")
	assert.Equal(t, 1, c.builds)
	w, err := newWorkshop(temp)
	require.NoError(t, err)
	assert.Contains(t, w.Env, "CCACHE_DISABLE=1")

	require.NoError(t, os.Chmod(spareRoot(), 0o777))
	_, err = Get(t.Context(), NewKey("a", nil), nil)
	assert.ErrorContains(t, err, "set HCASIM_CACHE", "others could have put code there")

	require.NoError(t, os.Chmod(spareRoot(), 0o700))
	t.Setenv(variable, os.DevNull)
	_, err = Get(t.Context(), NewKey("a", nil), nil)
	assert.ErrorContains(t, err, "mkdir /dev/null: not a directory; set HCASIM_CACHE", "a cache that the user has named has no stand-in")
}

func TestTheCompilerBehindAWrapperIsInTheKey(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir+"/ccache:"+dir+"/bin")
	keyWith := func(compiler string) string {
		require.NoError(t, WriteFiles(dir, map[string][]byte{"bin/g++": []byte(compiler)}))
		key := NewKey("a", nil)
		key.Compiler("g++")
		return key.String()
	}
	require.NoError(t, WriteFiles(dir, map[string][]byte{"ccache/g++": nil}))
	assert.NotEqual(t, keyWith("12"), keyWith("13.1"))
}

func TestAToolsShortageIsOneLine(t *testing.T) {
	w := &Workshop{Dir: t.TempDir(), Env: []string{"LC_ALL=C"}}
	for script, want := range map[string]error{
		"/bin/echo a >/dev/full": syscall.ENOSPC,
		"echo 'cc1plus: out of memory allocating 65536 bytes'; exit 1": syscall.ENOMEM,
	} {
		output, err := w.Run(t.Context(), "sh", "-c", script)
		assert.ErrorIs(t, err, want)
		assert.Empty(t, output)
	}
}
