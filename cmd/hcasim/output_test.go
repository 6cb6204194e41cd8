package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestARefusedCommandLosesNothing(t *testing.T) {
	const scenario = "steps: [{node: a, post: write, size: 8}, {node: a, expect: rdma_write}]"
	files := map[string]string{"x.yaml": scenario, "plain": scenario, "old.pcap": "frames", "old.json": "{}"}
	t.Chdir(t.TempDir())
	for name, text := range files {
		require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
	}
	require.NoError(t, os.Symlink("plain", "link"))

	for line, want := range map[string]string{
		"run --pcap x.yaml x.yaml":                                 "--pcap: x.yaml is also an input",
		"run --wave link ./plain":                                  "--wave: link is also an input (./plain)",
		"run --timeline x.yaml":                                    "--timeline would overwrite x.yaml, which looks like an input",
		"regress --junit plain --rtl plain":                        "--junit: plain is also an input",
		"run --pcap new --timeline ./new":                          "--timeline: ./new is also the file of --pcap",
		"run --pcap old.pcap --timeline nowhere/t":                 "--timeline: open nowhere/t",
		"run --pcap old.pcap --timeline new --drop 2":              "the chance of a drop is 2",
		"run --timeline old.json --rtl nowhere":                    "stat nowhere",
		"serve --pcap old.pcap --timeline old.json --socket plain": "plain exists and is not a socket",
	} {
		o := hcasim(t, strings.Fields(line)...)
		assert.Equal(t, 2, o.status, line)
		assert.Contains(t, o.stderr, want)
		assert.NoFileExists(t, "new", line)
		for name, text := range files {
			require.Equal(t, text, contents(t, name), line)
		}
	}

	require.NoError(t, os.WriteFile("old.pcap", make([]byte, 1<<20), 0o600))
	succeed(t, "run", "--pcap", "old.pcap", "x.yaml")
	assert.Less(t, len(contents(t, "old.pcap")), 1000, "nothing of the old file is left")
}

func TestASecondServerLeavesTheFirstsFilesAlone(t *testing.T) {
	first := shell(t, "exec hcasim serve --socket s --pcap link.pcap")
	first.StartUntil("serving")
	t.Chdir(first.Dir)
	require.NoError(t, os.WriteFile("link.pcap", []byte("frames so far"), 0o600))
	for socket, want := range map[string]string{"s": "another server is listening on s", "t": "--pcap: another process is writing link.pcap"} {
		o := hcasim(t, "serve", "--socket", socket, "--pcap", "link.pcap")
		assert.Equal(t, 2, o.status)
		assert.Contains(t, o.stderr, want)
		assert.Equal(t, "frames so far", contents(t, filepath.Join(first.Dir, "link.pcap")))
	}
}
