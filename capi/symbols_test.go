package capi

import (
	"debug/elf"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/internal/testcmd"
)

// forProviders matches the private functions of rdma-core that only a provider
// calls, on a context that it has made, and two that take no object at all.
var forProviders = regexp.MustCompile(
	`^(ibv_cmd_\w+|_*verbs_\w+|execute_ioctl|__ioctl_\w+|ibv_dmabuf_heap_\w+|ibv_read_ibdev_sysfs_file|ibv_wr_opcode_str)@IBVERBS_PRIVATE_`)

// unversioned are the library's hooks on the C library, and a private verb that ibv_devinfo and pyverbs call.
var unversioned = []string{
	"dlopen@", "stat@", "stat64@", "__xstat@", "__xstat64@", "access@",
	"open@", "open64@", "fstat@", "fstat64@", "__fxstat@", "__fxstat64@", "write@", "ibv_query_gid_type@",
}

// A verb that the front lacks would reach the real library with our object, and crash.
func TestTheSystemsVerbsAreAllExported(t *testing.T) {
	system := strings.TrimSpace(testcmd.New(t, "gcc", "-print-file-name=libibverbs.so").Succeed())
	assert.Subset(t, frontVerbs(t), realVerbs(t, system))
}

func frontVerbs(t *testing.T) []string {
	t.Helper()
	front, err := Find(t.Context(), os.Stderr)
	require.NoError(t, err)
	names := exports(t, front)
	require.Subset(t, names, unversioned)
	return slices.DeleteFunc(names, func(name string) bool { return slices.Contains(unversioned, name) })
}

func realVerbs(t *testing.T, path string) []string {
	t.Helper()
	names := slices.DeleteFunc(exports(t, path), func(name string) bool {
		return forProviders.MatchString(name) || strings.HasPrefix(name, "ibv_query_gid_type@")
	})
	require.Contains(t, names, "ibv_open_device@IBVERBS_1.1")
	return names
}

// exports returns the functions that a program can link against, as name@version.
func exports(t *testing.T, path string) (names []string) {
	t.Helper()
	library, err := elf.Open(path)
	require.NoError(t, err)
	defer func() { assert.NoError(t, library.Close()) }()
	symbols, err := library.DynamicSymbols()
	require.NoError(t, err)
	for _, symbol := range symbols {
		if symbol.Section != elf.SHN_UNDEF && elf.ST_TYPE(symbol.Info) == elf.STT_FUNC && !symbol.VersionIndex.IsHidden() {
			names = append(names, symbol.Name+"@"+symbol.Version)
		}
	}
	return names
}
