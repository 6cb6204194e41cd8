//go:build compat

package compat

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/internal/testcmd"
)

// scenarios returns the release's examples, and the files that its regression saved.
func (tr tree) scenarios(t *testing.T) (files []string) {
	t.Helper()
	for _, folder := range []string{"scenarios", "tb/internal/regress/testdata"} {
		more, err := filepath.Glob(tr.path(folder, "*.yaml"))
		require.NoError(t, err)
		require.NotEmpty(t, more, "scenarios in %s", folder)
		files = append(files, more...)
	}
	return files
}

func TestReleasedScenariosPass(t *testing.T) {
	eachRelease(t, func(t *testing.T, release, today tree) {
		testcmd.New(t, slices.Concat([]string{today.hcasim, "run"}, release.scenarios(t))...).Succeed()
	})
}

func TestTodaysCommandsWorkOnTheReleasedRTL(t *testing.T) {
	eachRelease(t, func(t *testing.T, release, today tree) {
		testcmd.New(t, slices.Concat([]string{today.hcasim, "run", "--rtl", release.path("rtl")}, release.scenarios(t))...).Succeed()
		testcmd.New(t, today.hcasim, "regress", "--rtl", release.path("rtl"), "--seeds", "100").Succeed()
	})
}

// The release's own tests of its driver, in a copy whose rtl/ is today's.
func TestTheReleasedDriverWorksOnTodaysRTL(t *testing.T) {
	eachRelease(t, func(t *testing.T, release, today tree) {
		mixed := tree{dir: t.TempDir()}
		require.NoError(t, os.CopyFS(mixed.dir, os.DirFS(release.dir)))
		require.NoError(t, os.RemoveAll(mixed.path("rtl")))
		require.NoError(t, os.CopyFS(mixed.path("rtl"), os.DirFS(today.path("rtl"))))
		allowSharedAtomicReads(t, mixed)
		mixed.run(t, "go", "test", "-trimpath", "./driver", "./driver/bounce")
	})
}

// The first release's monitor demands a read of memory for each atomic. Today atomics that follow each
// other on one word share one, which no driver can see: the tests still check the values that it gets.
func allowSharedAtomicReads(t *testing.T, release tree) {
	t.Helper()
	const check = "if err := rec.monitor.Err(); err != nil"
	source, err := os.ReadFile(release.path("tb", "record.go"))
	require.NoError(t, err)
	source = bytes.Replace(source, []byte(check),
		[]byte(check+` && !regexp.MustCompile("where it read .* in RC Atomic Acknowledge").MatchString(err.Error())`), 1)
	require.NoError(t, os.WriteFile(release.path("tb", "record.go"), source, 0o600))
}

func TestDriversWorkAcrossTheSocket(t *testing.T) {
	eachRelease(t, func(t *testing.T, release, today tree) {
		for _, test := range []struct {
			name   string
			driver tree
			flags  []string
		}{
			{"released driver, free-running", release, nil},
			{"released driver, lockstep", release, []string{"--lockstep"}},
			{"today's driver, released RTL", today, []string{"--rtl", release.path("rtl")}},
		} {
			t.Run(test.name, func(t *testing.T) {
				_, socket := testcmd.Serve(t, test.flags...)
				// A file named to go run takes its imports from the module of the working directory.
				test.driver.run(t, "go", "run", today.path("tb", "compat", "testdata", "program", "main.go"), socket)
			})
		}
	})
}
