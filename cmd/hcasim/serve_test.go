package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca"
)

// host is a driver on one adapter of a server, with a QP connected to the other adapter's first.
type host struct {
	qp *driver.QP
	cq *driver.CQ
	mr *driver.MR
}

func openHost(t *testing.T, socket string, index int) host {
	c, err := client.Dial(t.Context(), socket)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, c.Close()) })
	var adapter *client.Adapter
	require.Eventually(t, func() bool {
		adapter, err = c.Attach(index)
		return err == nil
	}, time.Minute, 10*time.Millisecond, "the adapter did not come free")
	device, err := driver.Open(adapter, driver.Config{Address: driver.Address{IP: client.IP(index)}})
	require.NoError(t, err)
	pd, err := device.AllocPD()
	require.NoError(t, err)

	var h host
	h.mr, err = pd.Register(make([]byte, 64<<10), driver.AccessAll)
	require.NoError(t, err)
	h.cq, err = device.CreateCQ(128)
	require.NoError(t, err)
	h.qp, err = pd.CreateQP(driver.QPConfig{SendCQ: h.cq, RecvCQ: h.cq, SendSGEs: 1, RecvSGEs: 1})
	require.NoError(t, err)
	peer := h.qp.Endpoint()
	peer.Address = driver.Address{IP: client.IP(1 - index)}
	require.NoError(t, h.qp.Connect(peer, driver.DefaultAttr()))
	return h
}

// exchange sends or receives one message that fills the region.
func (h host) exchange(ctx context.Context, send bool) (err error) {
	if send {
		err = h.qp.PostSend(driver.SendWR{Local: h.mr.SGEs()})
	} else {
		err = h.qp.PostRecv(driver.RecvWR{Local: h.mr.SGEs()})
	}
	if err != nil {
		return err
	}
	wc, err := h.cq.Wait(ctx)
	if err != nil {
		return err
	}
	return wc.Err()
}

// another runs this test again in another process, in a role, and returns once that has printed ready.
func another(t *testing.T, role, socket, ready string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "SERVE_TEST_ROLE="+role, "SERVE_TEST_SOCKET="+socket)
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	var printed strings.Builder
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if fmt.Fprintln(&printed, lines.Text()); strings.HasPrefix(lines.Text(), ready) {
			return cmd
		}
	}
	require.FailNow(t, "the "+role+" ended early", printed.String())
	return nil
}

func TestServeTellsItsClientsOfTheLink(t *testing.T) {
	if socket := os.Getenv("SERVE_TEST_SOCKET"); socket != "" {
		os.Args = append([]string{"hcasim", "serve", "--socket", socket}, strings.Fields(os.Getenv("SERVE_TEST_ROLE"))...)
		os.Stderr = os.Stdout
		main()
	}
	for flags, want := range map[string]hca.Link{
		"--pfc --ecn --queue 40000":     {Gbps: 100, RoundTrip: 500 * time.Nanosecond, PFC: 0xff, ECN: true, MarkBytes: 10000},
		"--pause --gbps 25 --delay 2us": {Gbps: 25, RoundTrip: 2 * time.Microsecond, Pause: true, MarkBytes: 64 << 10},
	} {
		socket := filepath.Join(t.TempDir(), "s")
		another(t, flags, socket, "serving")
		c, err := client.Dial(t.Context(), socket)
		require.NoError(t, err)
		assert.Equal(t, want, c.Link(0), flags)
		assert.NoError(t, c.Close())
	}
}

func TestServeAcrossProcesses(t *testing.T) {
	const greeting = "from another process"
	socket := os.Getenv("SERVE_TEST_SOCKET")
	switch os.Getenv("SERVE_TEST_ROLE") {
	case "server":
		os.Args = []string{"hcasim", "serve", "--socket", socket, "--pcap", socket + ".pcap"}
		os.Stderr = os.Stdout
		main()
	case "sender":
		h := openHost(t, socket, 1)
		copy(h.mr.Bytes(), greeting)
		fmt.Println("sending")
		for {
			require.NoError(t, h.exchange(t.Context(), true))
		}
	}
	socket = filepath.Join(t.TempDir(), "s")
	server := another(t, "server", socket, "serving 2 adapters")
	receiver := openHost(t, socket, 0)
	sender := another(t, "sender", socket, "sending")
	require.NoError(t, receiver.exchange(t.Context(), false))
	assert.Equal(t, greeting, string(receiver.mr.Bytes()[:len(greeting)]))

	// A client killed under traffic frees its adapter, and the server goes on.
	require.NoError(t, receiver.qp.PostRecv(driver.RecvWR{Local: receiver.mr.SGEs()}))
	require.NoError(t, sender.Process.Kill())
	heir := openHost(t, socket, 1)

	// A killed server ends the waits of its clients.
	time.AfterFunc(50*time.Millisecond, func() { assert.NoError(t, server.Process.Kill()) })
	err := heir.exchange(t.Context(), false)
	assert.ErrorIs(t, err, client.ErrDisconnected)
	assert.ErrorContains(t, err, "the server has gone")

	// The next takes over the socket, and cleans up when it is asked to stop.
	_ = server.Wait()
	server = another(t, "server", socket, "serving 2 adapters")
	require.NoError(t, server.Process.Signal(syscall.SIGTERM))
	require.NoError(t, server.Wait())
	assert.NoFileExists(t, socket)
	info, err := os.Stat(socket + ".pcap")
	require.NoError(t, err)
	assert.EqualValues(t, 24, info.Size(), "a pcap of no frames is its header")
}

func TestServeAndBenchRefuseBadInput(t *testing.T) {
	t.Setenv("HCASIM_SOCKET", "")
	for want, args := range map[string][]string{
		"serve needs --socket PATH":    {"serve"},
		"--nodes is 0":                 {"serve", "--socket", "s", "--nodes", "0"},
		"the number of nodes is 17":    {"serve", "--socket", "s", "--nodes", "17"},
		`there is no benchmark "fast"`: {"bench", "fast"},
		"--plots: mkdir /dev/null":     {"bench", "--plots", "/dev/null/plots"},
	} {
		var stdout, stderr strings.Builder
		assert.Equal(t, 2, execute(t.Context(), args, &stdout, &stderr))
		assert.Contains(t, stderr.String(), want)
	}
}
