package blocks

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/internal/verilate"
)

// beatBytes is the wrappers' bus width, which no other test uses.
const beatBytes = 16

var portLine = regexp.MustCompile(`(?m)^ +(input|output) +logic (?:\[(\d+):0\])? *(\w+)`)

// block is one running wrapper. Inputs keep their values from cycle to cycle.
type block struct {
	t       *testing.T
	random  *rand.Rand
	cycles  int
	ports   map[string][]byte
	buffers map[string][]byte // all inputs, and all outputs
	in      io.Writer
	out     io.Reader
	// peers play the neighbours: each sees a cycle's outputs and sets inputs for the next.
	peers []func()
}

// portSize is the size of the C++ type that Verilator gives a port.
func portSize(bits int) int {
	for _, size := range []int{1, 2, 4, 8} {
		if bits <= 8*size {
			return size
		}
	}
	return (bits + 31) / 32 * 4
}

func start(t *testing.T, top string) *block {
	t.Helper()
	wrapper, err := os.ReadFile(filepath.Join("testdata", top+".sv"))
	require.NoError(t, err)
	main, err := os.ReadFile(filepath.Join("testdata", "main.cpp"))
	require.NoError(t, err)
	b := &block{
		t: t, random: rand.New(rand.NewPCG(1, 2)), ports: map[string][]byte{},
		buffers: map[string][]byte{"input": make([]byte, 0, 1024), "output": make([]byte, 0, 1024)},
	}
	calls := map[string]string{}
	for _, port := range portLine.FindAllStringSubmatch(string(wrapper), -1) {
		direction, name := port[1], port[3]
		high, _ := strconv.Atoi(port[2]) // none is 0
		at := len(b.buffers[direction])
		b.buffers[direction] = b.buffers[direction][:at+portSize(high+1)]
		b.ports[name] = b.buffers[direction][at:]
		calls[direction] += fmt.Sprintf(" && %s(top.%s)", map[string]string{"input": "take", "output": "give"}[direction], name)
	}
	header := fmt.Sprintf("bool take_inputs(Vtop& top) { return true%s; }\nbool give_outputs(Vtop& top) { return true%s; }\n",
		calls["input"], calls["output"])

	sources, err := verilate.ReadSources("")
	require.NoError(t, err)
	program, err := verilate.Build(t.Context(), verilate.Spec{
		Sources: sources, Top: top, Quick: true,
		Extra: map[string][]byte{top + ".sv": wrapper, "main.cpp": main, "ports.h": []byte(header)},
	})
	require.NoError(t, err)

	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	command := exec.CommandContext(ctx, program)
	command.Stderr = t.Output()
	b.in, err = command.StdinPipe()
	require.NoError(t, err)
	b.out, err = command.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, command.Start())
	t.Cleanup(func() {
		cancel()
		_ = command.Wait() // it was killed
	})
	b.pulse("rst_i")
	return b
}

func (b *block) port(name string) []byte {
	port, ok := b.ports[name]
	if !ok {
		b.t.Fatalf("the wrapper has no port %s", name)
	}
	return port
}

func (b *block) set(name string, value uint64) {
	copy(b.port(name), binary.LittleEndian.AppendUint64(nil, value))
}

func (b *block) drive(name string, high bool) {
	b.set(name, 0)
	if high {
		b.set(name, 1)
	}
}

// get returns an output as it stood before the last clock edge, or an input.
func (b *block) get(name string) uint64 {
	var word [8]byte
	copy(word[:], b.port(name))
	return binary.LittleEndian.Uint64(word[:])
}

// moved tells whether the stream had a handshake at the last clock edge.
func (b *block) moved(stream string) bool {
	return b.get(stream+"_valid") == 1 && b.get(stream+"_ready") == 1
}

// skip runs cycles that the peers do not see.
func (b *block) skip(cycles int) {
	_, err := b.in.Write(append(binary.NativeEndian.AppendUint32(nil, uint32(cycles)), b.buffers["input"]...))
	if err == nil {
		_, err = io.ReadFull(b.out, b.buffers["output"])
	}
	if err != nil {
		b.t.Fatalf("the model stopped in cycle %d: %v", b.cycles, err)
	}
	b.cycles += cycles
}

func (b *block) run(cycles int) {
	for range cycles {
		b.skip(1)
		for _, peer := range b.peers {
			peer()
		}
	}
}

func (b *block) pulse(name string) {
	b.set(name, 1)
	b.run(1)
	b.set(name, 0)
}

func (b *block) until(what string, done func() bool) {
	b.t.Helper()
	for deadline := b.cycles + 50_000; !done(); b.run(1) {
		if b.cycles == deadline {
			b.t.Fatalf("still waiting for %s", what)
		}
	}
}

// offer holds the stream's valid high until it is taken.
func (b *block) offer(stream string) {
	b.t.Helper()
	b.set(stream+"_valid", 1)
	b.run(1)
	b.until(stream+"_ready", func() bool { return b.moved(stream) })
	b.set(stream+"_valid", 0)
}

// wipe clears a wrapper's tables, as the command unit does after reset.
func (b *block) wipe() {
	for number := range uint64(4) {
		b.set("number", number)
		b.pulse("wipe")
	}
}

// host answers a block's DMA reads in order, late and with seeded stalls.
type host struct {
	bytes      []byte
	failAt     uint64 // the beat with this address gets a bus error
	reads      int
	mostAtOnce int
}

func (b *block) attachHost(size int) *host {
	const latency = 40
	type read struct {
		address, end uint64
		due          int
	}
	h := &host{bytes: make([]byte, size), failAt: ^uint64(0)}
	for i := range h.bytes {
		h.bytes[i] = byte(b.random.Uint32())
	}
	var pending []read
	b.peers = append(b.peers, func() {
		if b.moved("fetch") {
			address, length := b.get("fetch_address"), b.get("fetch_length")
			require.NotZero(b.t, length)
			require.Equal(b.t, address/4096, (address+length-1)/4096, "a burst crosses 4 KiB")
			pending = append(pending, read{address &^ (beatBytes - 1), address + length, b.cycles + latency})
			h.reads++
			h.mostAtOnce = max(h.mostAtOnce, len(pending))
		}
		b.drive("fetch_ready", b.random.IntN(4) > 0)
		answers := len(pending) > 0 && pending[0].due <= b.cycles && b.random.IntN(4) > 0
		b.drive("beat_valid", answers)
		if answers {
			r := &pending[0]
			copy(b.port("beat"), h.bytes[r.address:])
			b.drive("beat_error", r.address == h.failAt)
			if r.address += beatBytes; r.address >= r.end {
				pending = pending[1:]
			}
		}
	})
	return h
}
