//go:build interop

package interop

import (
	"encoding/binary"
	"hash/crc32"
	"io"
	"net"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/ethernet"
)

// Soft-RoCE of Linux 6.12 takes a FLUSH's transport headers for its payload too, and so runs them
// through the ICRC twice. It drops a FLUSH whose ICRC is right, and the adapter drops one of its own.

// mendFlushes returns a socket for the guest that leads to the cable, and changes nothing but the ICRC of a FLUSH.
// The guest gets each with both ICRCs, and ignores one.
func mendFlushes(t *testing.T, cable string) string {
	t.Helper()
	listener, err := net.Listen("unix", cable+"-mended")
	require.NoError(t, err)
	near, err := net.Dial("unix", cable)
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = listener.Close(), near.Close() })
	go func() {
		guest, err := listener.Accept()
		if err != nil {
			return
		}
		defer func() { _ = guest.Close() }()
		go relay(near, guest, func(flush []byte) [][]byte {
			mended := slices.Clone(flush)
			if roce.Seal(mended); slices.Equal(flush, withLinuxICRC(mended)) {
				return [][]byte{mended}
			}
			return [][]byte{flush}
		})
		relay(guest, near, func(flush []byte) [][]byte { return [][]byte{flush, withLinuxICRC(flush)} })
	}()
	return listener.Addr().String()
}

func withLinuxICRC(flush []byte) []byte {
	end := len(flush) - crc32.Size
	icrc := crc32.Update(binary.LittleEndian.Uint32(flush[end:]), crc32.IEEETable, flush[ethernet.FormatOf(flush).BTHAt():end])
	return binary.LittleEndian.AppendUint32(slices.Clone(flush[:end]), icrc)
}

// relay copies frames, each behind its length as QEMU has them, until either side has gone.
func relay(to io.Writer, from io.Reader, change func(flush []byte) [][]byte) {
	for {
		var length uint32
		if binary.Read(from, binary.BigEndian, &length) != nil {
			return
		}
		frames := [][]byte{make([]byte, length)}
		if _, err := io.ReadFull(from, frames[0]); err != nil {
			return
		}
		// A frame that has no fault but its ICRC is decoded all the same.
		if f, _ := roce.Decode(frames[0]); f.Opcode == roce.Flush {
			frames = change(frames[0])
		}
		for _, frame := range frames {
			if _, err := to.Write(append(binary.BigEndian.AppendUint32(nil, length), frame...)); err != nil {
				return
			}
		}
	}
}
