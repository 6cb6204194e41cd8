package transport

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/captures"
)

// What the captures' README says of their hosts.
const (
	capturedAddress = 0x10000000
	capturedBytes   = 16384
	capturedKey     = 0x240
	capturedQKey    = 0x11223344
	capturedWord    = 0x0102030405060708
	receiveBytes    = 4096
)

// work is a row of the README's tables.
type work struct {
	op           driver.Op
	size, offset int
	imm          uint32
	solicited    bool
	// key is the R_Key if that is not the region's.
	key    uint32
	status driver.Status
	// An atomic's operands, what it fetches and what it leaves.
	operand, compare, fetched, left uint64
}

var capturedWork = map[string][]work{
	"rc_send": {{size: 0}, {size: 1}, {size: 4}, {size: 1023}, {size: 1024}, {size: 1025}, {size: 3077}, {size: 62, solicited: true}},
	"rc_send_imm": all(driver.SendWithImm,
		work{size: 0, imm: 0x01020304}, work{size: 61, imm: 0x11121314}, work{size: 1024, imm: 0x21222324}, work{size: 3077, imm: 0x31323334}),
	"rc_write": all(driver.Write, work{size: 0}, work{size: 1}, work{size: 61, offset: 3}, work{size: 1024}, work{size: 1025}, work{size: 3077}),
	"rc_write_imm": all(driver.WriteWithImm,
		work{size: 0, imm: 0x01020304}, work{size: 61, imm: 0x11121314}, work{size: 1024, imm: 0x21222324},
		work{size: 1025, imm: 0x31323334}, work{size: 3077, imm: 0x41424344, solicited: true}),
	"rc_read": all(driver.Read, work{size: 0}, work{size: 61}, work{size: 1024}, work{size: 1025}, work{size: 3077}),
	"rc_atomics": {
		{op: driver.FetchAdd, size: 8, operand: 0x10, fetched: capturedWord, left: capturedWord + 0x10},
		{op: driver.CompareSwap, size: 8, compare: capturedWord + 0x10, operand: 0x1122334455667788, fetched: capturedWord + 0x10, left: 0x1122334455667788},
		{op: driver.CompareSwap, size: 8, compare: capturedWord + 0x10, operand: 0xdeadbeefdeadbeef, fetched: 0x1122334455667788, left: 0x1122334455667788},
	},
	"rc_rnr_nak": {
		{op: driver.Send, size: 61},
		{op: driver.WriteWithImm, size: 61, imm: 0x01020304},
		{op: driver.WriteWithImm, size: 2053, imm: 0x11121314},
	},
	"rc_access_error": {
		{op: driver.Write, size: 64, key: 0x5a5840, status: driver.RemAccessErr},
		{op: driver.WriteWithImm, size: 64, imm: 0x01020304, offset: 0x3fc1, status: driver.RemAccessErr},
		{op: driver.Read, size: 64, offset: 0x3fc1, status: driver.RemAccessErr},
	},
	"uc_write_imm": all(driver.WriteWithImm, work{size: 0, imm: 0x01020304}, work{size: 61, imm: 0x11121314}, work{size: 3077, imm: 0x21222324}),
	"ud_send_imm":  all(driver.SendWithImm, work{size: 0, imm: 0x01020304}, work{size: 61, imm: 0x11121314}, work{size: 1024, imm: 0x21222324}),
}

func all(op driver.Op, works ...work) []work {
	for i := range works {
		works[i].op = op
	}
	return works
}

func (w work) immediate() (imm [4]byte) {
	binary.BigEndian.PutUint32(imm[:], w.imm)
	return imm
}

func (w work) atomic() bool { return w.op == driver.FetchAdd || w.op == driver.CompareSwap }
func (w work) sends() bool  { return w.op == driver.Send || w.op == driver.SendWithImm }

// round is request frames in a row, and the responses to them.
type round struct{ requests, responses []roce.Frame }

// replay calls each for every work request of every capture, with its rounds:
// two if it met an RNR NAK. The adapter's QP is connected as the captured one was.
func replay(t *testing.T, node int, each func(p *peer, w work, rounds []round)) {
	require.Len(t, capturedWork, len(captures.Names(t)))
	for _, name := range captures.Names(t) {
		t.Run(name, func(t *testing.T) {
			p := startPeer(t, node)
			var err error
			p.region, err = p.PD.RegisterAt(p.region.Bytes()[:capturedBytes], capturedAddress, driver.AccessAll)
			require.NoError(t, err)

			exchanges := split(t, captures.Frames(t, name))
			require.Len(t, exchanges, len(capturedWork[name]))
			for i, w := range capturedWork[name] {
				if first := exchanges[i][0].requests[0]; first.PSN == 256 {
					service := map[string]driver.QPType{"rc": driver.RC, "uc": driver.UC, "ud": driver.UD}[name[:2]]
					p.newQP(service, func(a *driver.Attr) {
						// The requester's number is the responder's less 0x20.
						a.SQPSN, a.RQPSN, a.DestQPN = 256, 256, first.DestQP-0x20*uint32(node)
						a.QKey, a.MinRNRTimer, a.Timeout = capturedQKey, 31, 0
					})
				}
				each(p, w, exchanges[i])
			}
		})
	}
}

// split sorts a capture's frames by work request.
func split(t *testing.T, raw [][]byte) (exchanges [][]round) {
	for _, data := range raw {
		f, err := roce.Decode(data)
		require.NoError(t, err)
		if !f.Opcode.IsResponse() && f.Opcode.First() {
			if !slices.ContainsFunc(lastRound(exchanges).responses, func(f roce.Frame) bool { return f.Syndrome.IsRNR() }) {
				exchanges = append(exchanges, nil)
			}
			exchanges[len(exchanges)-1] = append(exchanges[len(exchanges)-1], round{})
		}
		if r := lastRound(exchanges); f.Opcode.IsResponse() {
			r.responses = append(r.responses, f)
		} else {
			r.requests = append(r.requests, f)
		}
	}
	return exchanges
}

func lastRound(exchanges [][]round) *round {
	if len(exchanges) == 0 {
		return &round{}
	}
	rounds := exchanges[len(exchanges)-1]
	return &rounds[len(rounds)-1]
}

// sameFrames compares all but the fields that a sender is free to choose.
func sameFrames(t *testing.T, expected, actual []roce.Frame) {
	t.Helper()
	normal := func(frames []roce.Frame) (all []roce.Frame) {
		for _, f := range frames {
			f.ID, f.SrcPort, f.SrcQP = 0, 0, 0
			all = append(all, f)
		}
		return all
	}
	require.Equal(t, normal(expected), normal(actual))
}

// forAdapter encodes captured frames with the adapter's QP number and R_Key.
func (p *peer) forAdapter(frames []roce.Frame) (raw [][]byte) {
	for _, f := range frames {
		if f.DestQP = p.QP.Number(); f.RKey == capturedKey {
			f.RKey = p.region.Key()
		}
		raw = append(raw, f.Encode())
	}
	return raw
}

func TestCapturedRequestsGetTheCapturedResponses(t *testing.T) {
	replay(t, nodeB, func(p *peer, w work, rounds []round) {
		memory := p.region.Bytes()
		copy(memory, w.memoryBefore())
		takesReceive := w.sends() || w.op == driver.WriteWithImm
		var received []byte
		for i, r := range rounds {
			if takesReceive && i == len(rounds)-1 {
				received = p.postRecv(7, receiveBytes)
			}
			// A responder may leave duplicates unanswered that ask for no ACK.
			unasked := func(f roce.Frame) bool { return i > 0 && f.PSN != r.requests[len(r.requests)-1].PSN }
			sameFrames(p.t, slices.DeleteFunc(r.responses, unasked), slices.DeleteFunc(p.sendRaw(p.forAdapter(r.requests)...), unasked))
		}
		assert.Equal(p.t, w.memoryAfter(), memory)
		switch {
		case !takesReceive:
			p.wantStatuses(p.RecvCQ)
		case w.status != driver.Success: // Soft-RoCE reports the requester's status here
			p.wantStatuses(p.RecvCQ, driver.LocAccessErr)
		default:
			w.checkReceive(p, p.wantStatuses(p.RecvCQ, driver.Success)[0], received, rounds[0].requests[0])
		}
	})
}

func (w work) memoryBefore() []byte {
	switch {
	case w.op == driver.Read:
		return pattern(capturedBytes)
	case w.atomic():
		return holding(capturedBytes, 0, binary.LittleEndian.AppendUint64(nil, w.fetched))
	}
	return filled(capturedBytes)
}

func (w work) memoryAfter() []byte {
	switch {
	case w.status != driver.Success || w.op == driver.Read || w.sends():
		return w.memoryBefore()
	case w.atomic():
		return holding(capturedBytes, 0, binary.LittleEndian.AppendUint64(nil, w.left))
	}
	return holding(capturedBytes, w.offset, pattern(w.size))
}

func (w work) checkReceive(p *peer, wc driver.WC, received []byte, first roce.Frame) {
	expected := driver.WC{ID: 7, Op: driver.RecvRDMAWithImm, Len: w.size, QPN: p.QP.Number(), Imm: w.immediate(), HasImm: w.op != driver.Send, Time: wc.Time}
	var data []byte
	if w.sends() {
		expected.Op, data = driver.Recv, pattern(w.size)
	}
	if first.Opcode.Service() == roce.UD {
		expected.Len, expected.HasGRH, expected.SrcQPN = w.size+driver.GRHBytes, true, first.SrcQP
		data = slices.Concat(make([]byte, 20), first.Encode()[ipAt:udpAt], data)
	}
	assert.Equal(p.t, expected, wc)
	assert.Equal(p.t, holding(receiveBytes, 0, data), received)
}

func TestCapturedWorkMakesTheCapturedRequests(t *testing.T) {
	replay(t, nodeA, func(p *peer, w work, rounds []round) {
		fetches := w.op == driver.Read || w.atomic()
		local := p.Buffer(pattern(w.size))
		if fetches {
			copy(local.Bytes(), filled(w.size))
		}
		sent := p.post(w.request(p, local, rounds[0].requests[0].DestQP))
		for i, r := range rounds {
			if i > 0 {
				// Soft-RoCE sends the whole message again; the rule is to go back to the refused packet.
				refusal := rounds[0].responses[0]
				r.requests = slices.DeleteFunc(r.requests, func(f roce.Frame) bool { return f.PSN < refusal.PSN })
				sent = p.listen(refusal.Syndrome.RNRDelay() * 101 / 100)
			}
			sameFrames(p.t, r.requests, sent)
			if r.responses != nil {
				p.wantStatuses(p.SendCQ)
			}
			p.want(p.sendRaw(p.forAdapter(r.responses)...))
		}
		p.wantStatuses(p.SendCQ, w.status)
		switch {
		case w.atomic():
			assert.Equal(p.t, w.fetched, binary.LittleEndian.Uint64(local.Bytes()))
		case w.status == driver.Success:
			assert.Equal(p.t, pattern(w.size), local.Bytes())
		}
	})
}

func (w work) request(p *peer, local *driver.MR, destination uint32) driver.SendWR {
	wr := driver.SendWR{
		Op: w.op, Remote: driver.Remote{Addr: capturedAddress + uint64(w.offset), Key: max(w.key, capturedKey)},
		Imm: w.immediate(), Solicited: w.solicited, Add: w.operand, Swap: w.operand, Compare: w.compare,
	}
	if w.size > 0 {
		wr.Local = local.SGEs()
	}
	if p.QP.Config().Type == driver.UD {
		wr.To = p.destination(destination, capturedQKey)
	}
	return wr
}

func (p *peer) destination(qpn, qkey uint32) driver.Destination {
	ah, err := p.PD.CreateAH(p.far.Address)
	require.NoError(p.t, err)
	return driver.Destination{AH: ah, QPN: qpn, QKey: qkey}
}

func TestTsharkDecodesOurPcap(t *testing.T) {
	s := newScript(`qps: [{name: a, node: a, peer: b}, {name: b, node: b},
      {name: uca, node: a, peer: ucb, type: uc}, {name: ucb, node: b, type: uc},
      {name: uda, node: a, peer: udb, type: ud}, {name: udb, node: b, type: ud}]`)
	for _, size := range []string{"size: 61", "size: 2500"} {
		for _, op := range []string{"send", "send_imm", "write", "write_imm"} {
			s.transfer("a", "b", op, size, size)
			s.transfer("uca", "ucb", op, size, size)
		}
		s.transfer("a", "b", "read", size, "")
	}
	s.transfer("a", "b", "fetch_add", "add: 1", "")
	s.transfer("a", "b", "cmp_swap", "swap: 1", "")
	s.transfer("uda", "udb", "send", "size: 62", "size: 200")
	s.transfer("uda", "udb", "send_imm", "size: 63", "size: 200")

	path := filepath.Join(t.TempDir(), "link.pcap")
	file, err := os.Create(path)
	require.NoError(t, err)
	buffered := bufio.NewWriter(file)
	tr := s.playWith(t, cosim.Config{Pcap: buffered})
	require.NoError(t, buffered.Flush())
	require.NoError(t, file.Close())

	var expected []string
	opcodes := map[roce.Opcode]bool{}
	for _, f := range tr.frames {
		expected = append(expected, fmt.Sprintf("%v\t1\t%d\t0x%06x\t%d\t%d\t", f.SrcIP, f.Opcode, f.DestQP, f.PSN, -len(f.Payload)&3))
		opcodes[f.Opcode] = true
	}
	assert.Len(t, opcodes, 21+12+2, "the scenario should use every opcode of RC, UC and UD")

	// Left on, the two dissectors try to read payloads as protocols of their own.
	args := strings.Fields("-n -o ip.check_checksum:TRUE --disable-protocol rpcordma --disable-heuristic mellanox_eoib -T fields -E occurrence=f " +
		"-e ip.src -e ip.checksum.status -e infiniband.bth.opcode -e infiniband.bth.destqp -e infiniband.bth.psn -e infiniband.bth.padcnt -e _ws.malformed -r")
	out, err := exec.CommandContext(t.Context(), "tshark", append(args, path)...).Output()
	require.NoError(t, err, "make test installs tshark")
	assert.ElementsMatch(t, expected, strings.Split(strings.TrimSuffix(string(out), "\n"), "\n"))
}
