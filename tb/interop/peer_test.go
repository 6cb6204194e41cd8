//go:build interop

package interop

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/internal/testcmd"
)

// The numbers of verbs.h.
const (
	rc, uc, ud       = 2, 3, 4
	mtu1024, mtu4096 = 3, 5
	grhBytes         = 40

	wrWrite, wrWriteImm, wrSend, wrSendImm, wrRead, wrCmpSwap, wrFetchAdd = 0, 1, 2, 3, 4, 5, 6
	wcSend, wcWrite, wcRead, wcCmpSwap, wcFetchAdd, wcRecv, wcRecvImm     = 0, 1, 2, 3, 4, 128, 129
)

const (
	memoryBytes = 256 << 10
	softRoCE    = "Soft-RoCE"
	patience    = time.Minute
)

// peer is a running guest/peer.c, and what its memory should hold.
type peer struct {
	name    string
	conn    net.Conn
	replies *bufio.Reader

	ip              netip.Addr
	gid             [2]uint64
	base, rkey, qpn uint64
	// capabilities are the device's, and builders the send_ops_flags that its library takes.
	capabilities, builders uint64
	want                   []byte
}

type request struct {
	id, offset, length, opcode, immediate, remoteOffset, compareAdd, swap uint64
}

type completion struct {
	ID, Status, Opcode, Length uint64
	// HasImmediate is 2 if Immediate is an invalidated key.
	HasImmediate, Immediate, SourceQPN uint64
}

func openPeer(t *testing.T, name string, conn net.Conn) *peer {
	t.Helper()
	p := &peer{name: name, conn: conn, replies: bufio.NewReader(conn), want: make([]byte, memoryBytes)}
	// The first word comes after a boot, or a build of the library.
	require.NoError(t, conn.SetReadDeadline(time.Now().Add(testcmd.Patience)))
	_, err := p.replies.Peek(1)
	require.NoError(t, err, name)
	p.reply(t)
	opened := p.call(t, "open")
	p.gid, p.base, p.rkey = [2]uint64(opened), opened[2], opened[3]
	p.capabilities, p.builders = opened[4], opened[5]
	p.ip = netip.AddrFrom16([16]byte(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, p.gid[0]), p.gid[1]))).Unmap()
	return p
}

func (p *peer) write(t *testing.T, bytes []byte) {
	t.Helper()
	require.NoError(t, p.conn.SetWriteDeadline(time.Now().Add(patience)))
	_, err := p.conn.Write(bytes)
	require.NoError(t, err, p.name)
}

func (p *peer) reply(t *testing.T) []uint64 {
	t.Helper()
	require.NoError(t, p.conn.SetReadDeadline(time.Now().Add(patience)))
	line, err := p.replies.ReadString('\n')
	require.NoError(t, err, p.name)
	numbers, ok := strings.CutPrefix(line, "ok")
	require.True(t, ok, "%s: %s", p.name, line)

	var values []uint64
	for word := range strings.FieldsSeq(numbers) {
		value, err := strconv.ParseUint(word, 10, 64)
		require.NoError(t, err, p.name)
		values = append(values, value)
	}
	return values
}

func (p *peer) call(t *testing.T, words ...any) []uint64 {
	t.Helper()
	p.write(t, fmt.Appendln(nil, words...))
	return p.reply(t)
}

// scramble gives the whole memory new contents, so that no byte is right by chance.
func (p *peer) scramble(t *testing.T, random *rand.ChaCha8) {
	t.Helper()
	_, _ = random.Read(p.want) // never fails
	p.write(t, append(fmt.Appendln(nil, "load", 0, memoryBytes), p.want...))
	p.reply(t)
}

func (p *peer) dump(t *testing.T, offset, length uint64) []byte {
	t.Helper()
	p.call(t, "dump", offset, length)
	bytes := make([]byte, length)
	_, err := io.ReadFull(p.replies, bytes)
	require.NoError(t, err, p.name)
	return bytes
}

// verify compares every byte of the memory, written to or not, and wants the CQ empty.
func (p *peer) verify(t *testing.T) {
	t.Helper()
	for offset, got := range p.dump(t, 0, memoryBytes) {
		if got != p.want[offset] {
			require.Equal(t, p.want[offset], got, "%s: byte %d", p.name, offset)
		}
	}
	require.Empty(t, p.call(t, "poll", 0), "%s: a completion too many", p.name)
}

func (p *peer) post(t *testing.T, target *peer, r request) {
	t.Helper()
	p.call(t, "send", r.id, r.offset, r.length, r.opcode, r.immediate,
		target.base+r.remoteOffset, target.rkey, r.compareAdd, r.swap)
}

// complete returns the next completion, which must be a success with this id and opcode.
func (p *peer) complete(t *testing.T, id, opcode uint64) completion {
	t.Helper()
	v := p.call(t, "poll", (patience / 2).Milliseconds())
	require.NotEmpty(t, v, "%s: request %d did not complete", p.name, id)
	got := completion{v[0], v[1], v[2], v[3], v[4], v[5], v[6]}
	want := got
	want.ID, want.Status, want.Opcode = id, 0, opcode
	require.Equal(t, want, got, p.name)
	return got
}
