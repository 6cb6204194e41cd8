//go:build compat && long

package compat

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/internal/testcmd"
)

// Each patch is a bug as a person makes it, in the first release's RTL, which users hold copies of.
func TestPlantedBugsAreCaught(t *testing.T) {
	patches, err := filepath.Glob("testdata/planted/*.patch")
	require.NoError(t, err)
	require.NotEmpty(t, patches)
	root, err := filepath.Abs("../..")
	require.NoError(t, err)
	today := tree{root, testcmd.Hcasim}
	for _, patch := range patches {
		t.Run(filepath.Base(patch), func(t *testing.T) {
			edited := tree{dir: t.TempDir()}
			unpack(t, today, releases[0], edited.dir)
			text, err := os.ReadFile(patch)
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(edited.path("bug.patch"), text, 0o600))
			edited.run(t, "git", "apply", "bug.patch")

			regress := testcmd.New(t, today.hcasim, "regress", "--rtl", edited.path("rtl"), "--seeds", "100", "--fail-fast", "--shrink", "0", "--out", "")
			require.Equal(t, 1, regress.Status(), "no seed has failed")
			require.Contains(t, regress.Text(), "does not announce strict_transport")
			t.Log(regress.Text())
		})
	}
}
