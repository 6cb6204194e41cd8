package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTablesAreCurrent(t *testing.T) {
	committed, err := os.ReadFile(filepath.Join("..", "..", output))
	require.NoError(t, err)
	require.Equal(t, string(generate()), string(committed), "run `go generate ./hca`")
}

func TestUnshiftUndoesShift(t *testing.T) {
	for n := range beatBytes {
		require.Equal(t, uint32(residue), unshift(shift(residue, n), n))
	}
}
