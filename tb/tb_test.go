package tb_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/gopacket/gopacket/pcapgo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca"
	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb"
)

func writeHello(t tb.T, options ...tb.Option) (a, b *tb.End) {
	a, b = tb.ConnectedPair(t, options...)
	src, dst := a.Buffer([]byte("hello")), b.Buffer(make([]byte, 5))
	require.NoError(t, b.QP.PostRecv(driver.RecvWR{ID: 1}))
	require.NoError(t, a.QP.PostSend(driver.SendWR{Op: driver.WriteWithImm, Local: src.SGEs(), Remote: dst.Remote()}))
	_, err := b.RecvCQ.Wait(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "hello", string(dst.Bytes()))
	return a, b
}

// outcome runs a body as a test of its own, and returns its failure and the files that it kept.
func outcome(t *testing.T, body func(tb.T)) (failure string, files []string) {
	directory := filepath.Join(t.TempDir(), "new")
	t.Setenv("HCASIM_ARTIFACTS", directory)
	defer func() {
		if cause := recover(); cause != nil {
			failure = fmt.Sprint(cause)
		}
		var err error
		files, err = filepath.Glob(filepath.Join(directory, "*", "*"))
		require.NoError(t, err)
	}()
	tb.Run(body)
	return "", nil
}

func TestAPassingTestLeavesNothing(t *testing.T) {
	var device *driver.Device
	failure, files := outcome(t, func(t tb.T) {
		a, _ := writeHello(t)
		device = a.Device
	})
	assert.Empty(t, failure)
	assert.Empty(t, files)
	assert.ErrorIs(t, device.Sync(), driver.ErrClosed)
}

func TestAFailingTestKeepsItsPcapAndTimeline(t *testing.T) {
	var own bytes.Buffer
	failure, files := outcome(t, func(t tb.T) {
		writeHello(t, tb.WithSim(cosim.Config{Pcap: &own}))
		t.Fatalf("on purpose")
	})
	assert.Equal(t, "on purpose", failure)
	require.Len(t, files, 2)

	pcap, err := os.ReadFile(files[0])
	require.NoError(t, err)
	assert.Equal(t, own.Bytes(), pcap)
	reader, err := pcapgo.NewReader(bytes.NewReader(pcap))
	require.NoError(t, err)
	data, _, err := reader.ReadPacketData()
	require.NoError(t, err)
	frame, err := roce.Decode(data)
	require.NoError(t, err)
	assert.Equal(t, "hello", string(frame.Payload))

	timeline, err := os.ReadFile(files[1])
	require.NoError(t, err)
	assert.True(t, json.Valid(timeline))
	assert.Contains(t, string(timeline), "doorbell")
}

func TestTwoRunsGiveTheSameFrames(t *testing.T) {
	var pcaps [2]bytes.Buffer
	for i := range pcaps {
		tb.Run(func(t tb.T) {
			writeHello(t, tb.WithSim(cosim.Config{Pcap: &pcaps[i], Seed: 5, Host: cosim.Host{Stall: 0.3}}))
		})
	}
	assert.Greater(t, pcaps[0].Len(), 100)
	assert.Equal(t, pcaps[0].Bytes(), pcaps[1].Bytes())
}

func TestAWaitThatCannotFinishExplainsItself(t *testing.T) {
	a, _ := tb.ConnectedPair(t)
	require.NoError(t, a.QP.PostSend(driver.SendWR{}))
	_, err := a.SendCQ.Wait(t.Context())
	assert.ErrorIs(t, err, hca.ErrStalled)
	assert.ErrorContains(t, err, "no receive posted")
}

func TestDMAToUnmappedMemoryFailsTheTest(t *testing.T) {
	failure, _ := outcome(t, func(t tb.T) {
		a, _ := tb.ConnectedPair(t)
		// The driver registers only what it has mapped, so this region is stored by hand.
		region := layout.MRContext{Limit: 64, Displacement: 0xdead0000_0000, Key: 0x7fff}
		mailbox := make([]byte, layout.MRContextBytes)
		region.Put(mailbox)
		for offset := 0; offset < len(mailbox); offset += 8 {
			require.NoError(t, a.Bus.WriteRegister(layout.RegMailbox+uint32(offset), binary.LittleEndian.Uint64(mailbox[offset:])))
		}
		require.NoError(t, a.Bus.WriteRegister(layout.RegCommand, layout.CommandWord{Opcode: layout.CommandWriteMR, Number: 0xfff}.Word()))
		require.NoError(t, a.Device.Sleep(t.Context(), time.Microsecond))
		require.NoError(t, a.QP.PostSend(driver.SendWR{Local: []driver.SGE{{Len: 8, Key: region.Key}}}))
		_, err := a.SendCQ.Wait(t.Context())
		require.NoError(t, err)
	})
	assert.Contains(t, failure, "a: DMA read of unmapped address 0xdead00000000")
}

func TestBadSetUpSaysWhy(t *testing.T) {
	for text, body := range map[string]func(tb.T){
		"the number of nodes is 17":          func(t tb.T) { tb.Start(t, tb.WithSim(cosim.Config{Nodes: 17})) },
		"has nodes 0 to 1":                   func(t tb.T) { tb.Start(t).Connect(0, 2) },
		"a: creating a QP: MaxInline is 999": func(t tb.T) { tb.ConnectedPair(t, tb.WithQP(driver.QPConfig{MaxInline: 999})) },
		"a: connecting a QP: PathMTU is 1":   func(t tb.T) { tb.ConnectedPair(t, tb.WithAttr(func(a *driver.Attr) { a.PathMTU = 1 })) },
	} {
		failure, _ := outcome(t, body)
		assert.Contains(t, failure, text)
	}
}

// In a test, pass its *testing.T and leave Run out.
func ExampleConnectedPair() {
	tb.Run(func(t tb.T) {
		a, b := tb.ConnectedPair(t)
		inbox := b.Buffer(make([]byte, 5))
		require.NoError(t, a.Sim.Server.AddFrameFault(cosim.FrameFault{From: a.Index, Fault: cosim.Drop}))

		require.NoError(t, b.QP.PostRecv(driver.RecvWR{Local: inbox.SGEs()}))
		require.NoError(t, a.QP.PostSend(driver.SendWR{Inline: []byte("hello")}))
		wc, err := b.RecvCQ.Wait(t.Context())
		require.NoError(t, err)
		fmt.Println(string(inbox.Bytes()), "after a timeout of", wc.Time.Round(time.Millisecond))
	})
	// Output: hello after a timeout of 67ms
}
