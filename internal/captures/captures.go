// Package captures gives tests the traffic of two Linux Soft-RoCE hosts.
// testdata/README.md says what each file holds.
package captures

import (
	"bytes"
	"embed"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/gopacket/gopacket/pcapgo"
	"github.com/stretchr/testify/require"
)

//go:embed testdata/*.pcap
var files embed.FS

// Names lists the captures, such as "rc_send".
func Names(t testing.TB) []string {
	t.Helper()
	entries, err := files.ReadDir("testdata")
	require.NoError(t, err)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = strings.TrimSuffix(entry.Name(), ".pcap")
	}
	return names
}

// Frames returns the Ethernet frames of one capture.
func Frames(t testing.TB, name string) [][]byte {
	t.Helper()
	file, err := files.ReadFile("testdata/" + name + ".pcap")
	require.NoError(t, err)
	return Parse(t, file)
}

// Parse returns the Ethernet frames of any pcap.
func Parse(t testing.TB, file []byte) [][]byte {
	t.Helper()
	reader, err := pcapgo.NewReader(bytes.NewReader(file))
	require.NoError(t, err)

	var frames [][]byte
	for {
		frame, _, err := reader.ReadPacketData()
		if errors.Is(err, io.EOF) {
			return frames
		}
		require.NoError(t, err)
		frames = append(frames, frame)
	}
}
