package main

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/internal/testcmd"
)

// Yosys leaves the mapping to ABC, which can run for an hour.
func TestAnInterruptEndsTheChildrenOfYosys(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "yosys"), []byte("#!/bin/sh\nsleep 60 & echo $! >new; mv new child; wait\n"), 0o755))
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ended := make(chan error, 1)
	go func() { ended <- yosys(ctx, dir, "synth") }()

	var child []byte
	require.Eventually(t, func() bool {
		child, _ = os.ReadFile(filepath.Join(dir, "child"))
		return child != nil
	}, time.Minute, time.Millisecond)
	pid, err := strconv.Atoi(strings.TrimSpace(string(child)))
	require.NoError(t, err)
	cancel()
	assert.Eventually(t, func() bool { return testcmd.Ended(pid) }, 30*time.Second, time.Millisecond)
	assert.ErrorIs(t, <-ended, context.Canceled)
}
