//go:build compat

package compat

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/internal/testcmd"
)

// releases lists the commits that count as released.
var releases = []string{"cb8617f"}

func TestMain(m *testing.M) { testcmd.Main(m) }

// A tree is one version of the project, with its command built.
type tree struct{ dir, hcasim string }

func (tr tree) path(parts ...string) string {
	return filepath.Join(append([]string{tr.dir}, parts...)...)
}

// run runs a command in the tree, and returns what it printed.
func (tr tree) run(t *testing.T, words ...string) string {
	t.Helper()
	command := testcmd.New(t, words...)
	command.Dir = tr.dir
	return command.Succeed()
}

// eachRelease runs a subtest for each release. They are unpacked in build/compat, once.
func eachRelease(t *testing.T, test func(t *testing.T, release, today tree)) {
	root, err := filepath.Abs("../..")
	require.NoError(t, err)
	today := tree{root, testcmd.Hcasim}
	for _, commit := range releases {
		t.Run(commit, func(t *testing.T) {
			dir := today.path("build", "compat", commit)
			release := tree{dir, filepath.Join(dir, "hcasim")}
			if _, err := os.Stat(release.hcasim); err != nil {
				unpack(t, today, commit, dir)
				release.run(t, "go", "build", "-buildvcs=false", "-o", release.hcasim, "./cmd/hcasim")
			}
			test(t, release, today)
		})
	}
}

func unpack(t *testing.T, today tree, commit, dir string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(dir, 0o755))
	archive := filepath.Join(t.TempDir(), "release.tar")
	git := testcmd.New(t, "git", "-C", today.dir, "archive", "-o", archive, commit)
	require.Zero(t, git.Status(), "this clone lacks commit %s; if it is shallow, run: git fetch --unshallow", commit)
	today.run(t, "tar", "-xf", archive, "-C", dir)
}
