package capi

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// pyverbsTests is where python3-pyverbs installs rdma-core's tests, most of them compressed.
const pyverbsTests = "/usr/share/doc/rdma-core/tests"

var vendorTest = regexp.MustCompile(`^test_(mlx5|efa|cuda)`)

func TestPyverbs(t *testing.T) {
	// The package is for Debian's Python, whichever comes first on PATH.
	command := confinedExec(t, "--", "timeout", "300", "/usr/bin/python3", "tests/run_tests.py", "--dev", "hcasim0", "-v")
	unpackTests(t, filepath.Join(command.Dir, "tests"))
	output := command.Succeed()

	// A test of a missing feature skips, and the run still reports OK.
	ran, skipped := number(t, `(?m)^Ran (\d+) tests`, output), number(t, `(?m)^OK \(skipped=(\d+)\)$`, output)
	t.Logf("%d of %d passed, and the rest skipped", ran-skipped, ran)
	assert.GreaterOrEqual(t, ran, 170)
	assert.GreaterOrEqual(t, ran-skipped, 75)
}

func unpackTests(t *testing.T, dir string) {
	t.Helper()
	entries, err := os.ReadDir(pyverbsTests)
	require.NoError(t, err, "install python3-pyverbs, with its documentation")
	require.NoError(t, os.Mkdir(dir, 0o755))
	for _, entry := range entries {
		if entry.IsDir() || vendorTest.MatchString(entry.Name()) {
			continue
		}
		data, err := os.ReadFile(filepath.Join(pyverbsTests, entry.Name()))
		require.NoError(t, err)
		name, compressed := strings.CutSuffix(entry.Name(), ".gz")
		if compressed {
			reader, err := gzip.NewReader(bytes.NewReader(data))
			require.NoError(t, err)
			data, err = io.ReadAll(reader)
			require.NoError(t, err)
		}
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, 0o644))
	}
}
