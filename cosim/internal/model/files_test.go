package model

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func block(tag byte, size int) []byte {
	return append(binary.BigEndian.AppendUint64([]byte{tag}, uint64(8+size)), bytes.Repeat([]byte{0xee}, size)...)
}

func TestEveryCutOfAWaveformIsNoticed(t *testing.T) {
	// The header, value changes, the signals' widths and their names.
	wave := slices.Concat(block(0, 20), block(8, 30), block(3, 5), block(6, 10))
	path := filepath.Join(t.TempDir(), "wave.fst")
	for size := range len(wave) + 1 {
		require.NoError(t, os.WriteFile(path, wave[:size], 0o600))
		err := checkFile("waveform", path, wholeFST)
		assert.Equal(t, size < len(wave), err != nil, "at %d bytes: %v", size, err)
		left, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, wave[:size], left, "the check must leave the file as it was")
	}
}
