package capi

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// pyverbsTests is where python3-pyverbs installs rdma-core's tests, most of them compressed.
const pyverbsTests = "/usr/share/doc/rdma-core/tests"

var (
	vendorTest = regexp.MustCompile(`^test_(mlx5|efa|cuda)`)
	// testResult has a test's name, its class and its outcome. A line of its description may come between.
	testResult = regexp.MustCompile(`(?ms)^(test_\w+) \(tests\.\w+\.(\w+).*? \.\.\. .*?(ok$|skipped)`)
)

func TestPyverbs(t *testing.T) {
	// The package is for Debian's Python, whichever comes first on PATH.
	command := confinedExec(t, "--", "timeout", "300", "/usr/bin/python3", "tests/run_tests.py", "--dev", "hcasim0", "-v")
	unpackTests(t, filepath.Join(command.Dir, "tests"))
	output := command.Succeed()

	// A test of a missing feature skips, and the run still reports OK.
	var passed []string
	for _, result := range testResult.FindAllStringSubmatch(output, -1) {
		if result[3] == "ok" {
			passed = append(passed, result[2]+"."+result[1])
		}
	}
	required, err := os.ReadFile("testdata/pyverbs.txt")
	require.NoError(t, err)
	for name := range strings.FieldsSeq(string(required)) {
		assert.True(t, slices.Contains(passed, name), "%s has not passed", name)
	}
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
