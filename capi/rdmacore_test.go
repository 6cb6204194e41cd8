//go:build rdmacore

package capi

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// newest returns a path within rdma-core 65.
func newest(t *testing.T, path string) string {
	t.Helper()
	return installed(t, filepath.Join("rdma-core", path))
}

// installed returns a path within what `make test-rdma-core` installs.
func installed(t *testing.T, path string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("../build/tools", path))
	require.NoError(t, err)
	return path
}

// rdma-core never withdraws a public symbol, so the newest has those of every version before it.
func TestNewestSymbols(t *testing.T) {
	assert.ElementsMatch(t, realVerbs(t, newest(t, "lib/libibverbs.so.1")), frontVerbs(t))
}

func TestNewestPrograms(t *testing.T) {
	t.Run("ibv_devinfo", func(t *testing.T) {
		output := confinedExec(t, "--", newest(t, "bin/ibv_devinfo"), "-v").Succeed()
		assert.Regexp(t, `(?s)hca_id:\s+hcasim0.*PORT_ACTIVE.*::ffff:192\.0\.2\.1, RoCE v2`, output)
	})
	for _, program := range []string{"rc", "uc", "ud", "srq"} {
		t.Run(program, func(t *testing.T) {
			output := pairCommand(t, nil, newest(t, "bin/ibv_"+program+"_pingpong")+" -g 0 -c -n 100").Succeed()
			assert.Contains(t, output, "100 iters in")
			assert.NotContains(t, output, "invalid data")
		})
	}
}

// The library is built with the system's header, and these programs with the newest.
func TestNewestVerbs(t *testing.T) {
	lib := newest(t, "lib")
	runCases(t, compileChecks(t, "-isystem", newest(t, "include"), "-L"+lib, "-Wl,--disable-new-dtags,-rpath,"+lib, "testdata/newer/newer.c", "testdata/newer/counters.c"))
}

func TestNewestHeaderBuildsTheLibrary(t *testing.T) {
	include := "-isystem " + newest(t, "include")
	t.Setenv("CC", "gcc "+include)
	assert.Contains(t, hcasimExec(t, "--", newest(t, "bin/ibv_devinfo")).Succeed(), "PORT_ACTIVE")
}

// The provider is built with the system's libfabric, and conda-forge's loads it. That has no programs of its own.
func TestNewestLibfabric(t *testing.T) {
	prefix := installed(t, "libfabric")
	runFabricCases(t, "-isystem", prefix+"/include", "-L"+prefix+"/lib", "-Wl,--disable-new-dtags,-rpath,"+prefix+"/lib")
	for _, s := range stacks() {
		if strings.HasPrefix(s.name, "fi-hcasim") {
			s.command = "LD_LIBRARY_PATH=" + prefix + "/lib " + s.command
			t.Run(s.name, func(t *testing.T) { s.check(t, runStack(t, s.words())) })
		}
	}
}

func TestNewestLibfabricHeadersBuildTheProvider(t *testing.T) {
	t.Setenv("CC", "gcc -isystem "+installed(t, "libfabric/include"))
	assert.Contains(t, confinedExec(t, "--", "fi_info", "-p", "hcasim").Succeed(), "provider: hcasim\n")
}
