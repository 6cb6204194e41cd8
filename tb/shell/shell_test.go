package shell

import (
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/hca"
	"github.com/hcasim/hcasim/rtl"
	"github.com/hcasim/hcasim/tb"
	"github.com/hcasim/hcasim/tb/internal/regress"
	"github.com/hcasim/hcasim/tb/internal/scenario"
)

var seeds = flag.Int("seeds", 6, "the last of the regression's seeds to go through the shell")

// board returns a simulation of testdata/hca_top.sv. That must have the adapter's name, so the adapter gets another.
func board(t *testing.T) cosim.Config {
	t.Helper()
	t.Setenv("HCASIM_COVERAGE", "") // which is the bare adapter's
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, rtl.Sources))
	require.NoError(t, os.CopyFS(filepath.Join(dir, "board"), os.DirFS("testdata")))
	for _, name := range []string{"hca_top.sv", "shell/hca_shell.sv"} {
		text, err := rtl.Sources.ReadFile(name)
		require.NoError(t, err)
		text = regexp.MustCompile(`\bhca_top\b`).ReplaceAll(text, []byte("hca_adapter"))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), text, 0o600))
	}
	return cosim.Config{RTL: dir, Params: cosim.Params{"DATA_WIDTH": 256, "NUM_QPS": 32, "NUM_CQS": 128, "NUM_MRS": 128}}
}

func TestTheExampleScenarios(t *testing.T) {
	config := board(t)
	files, err := filepath.Glob("../../scenarios/*.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		s, err := scenario.Load(file)
		require.NoError(t, err)
		if slices.ContainsFunc(s.Nodes, func(n scenario.Node) bool { return len(n.Params) > 0 }) {
			continue // It would cost another build.
		}
		t.Run(filepath.Base(file), func(t *testing.T) {
			result, err := scenario.Run(t.Context(), s, scenario.Options{Config: config})
			require.NoError(t, err)
			assert.Nil(t, result.Failure)
		})
	}
}

func TestRandomTraffic(t *testing.T) {
	list, err := new(regress.Shard).Seeds(1, *seeds)
	require.NoError(t, err)
	// The scripted peer of every fourth seed sends frames that are not RoCE, and the monitors want the adapter to count them.
	list = slices.DeleteFunc(list, func(seed uint64) bool { return seed%4 == 0 })
	// They also let one frame run on into a pause, and the shell's buffer holds more.
	results, err := regress.Run(t.Context(), regress.Options{Sim: board(t), Seeds: list, Jobs: 1, NoCongestion: true})
	require.NoError(t, err)
	require.Len(t, results, len(list))
	for _, r := range results {
		assert.Nil(t, r.Failure, "seed %d: %v", r.Seed, r.Failure)
	}
}

func counting(size int) []byte {
	data := make([]byte, size)
	for i := range data {
		data[i] = byte(i % 251)
	}
	return data
}

// borrowedBus leaves the closing to the bus's first driver.
type borrowedBus struct{ hca.Bus }

func (borrowedBus) Close() error { return nil }

func TestASoftResetWaitsForEveryPieceOfABurst(t *testing.T) {
	const delay = 200 * time.Microsecond
	config := board(t)
	config.Nodes = 1
	a, b := tb.ConnectedPair(t, tb.WithSim(config), tb.WithAttr(func(attr *driver.Attr) { attr.PathMTU = 4096 }))
	from, to := a.Buffer(counting(4096)), b.Buffer(make([]byte, 4096))
	require.NoError(t, a.Sim.Server.AddDMAFault(cosim.DMAFault{Direction: cosim.Writes, Skip: 3, Delay: delay}))
	began := a.Sim.Server.Now()
	require.NoError(t, a.QP.PostSend(driver.SendWR{Op: driver.Write, Local: from.SGEs(), Remote: to.Remote()}))
	require.NoError(t, a.Sim.Client.Sleep(t.Context(), delay/4))
	require.Equal(t, slices.Concat(counting(3072), make([]byte, 1024)), to.Bytes())

	device, err := driver.Open(borrowedBus{a.Bus}, driver.Config{Address: a.Device.Address()})
	require.NoError(t, err)
	assert.Greater(t, a.Sim.Server.Now(), began+delay)
	assert.NoError(t, device.Close())
}

func TestOtherFramesPassThroughBothWays(t *testing.T) {
	config := board(t)
	config.Nodes = 1
	sim := tb.Start(t, tb.WithSim(config), tb.WithoutMonitors())
	port, err := sim.Client.OpenPort()
	require.NoError(t, err)
	arp := func(source byte, size int) []byte {
		return slices.Concat([]byte{2, 0, 0, 0, 0, 0xee, source, 0, 0, 0, 0, 0xdd, 0x08, 0x06}, counting(size-14))
	}
	short, bad, long := arp(2, 42), arp(6, 100), arp(2, 1514)
	for _, frame := range [][]byte{short, bad, long} {
		require.NoError(t, port.Send(frame))
	}
	require.NoError(t, sim.Client.Sleep(t.Context(), 20*time.Microsecond))
	assert.Equal(t, [][]byte{append(short, bytes.Repeat([]byte{0}, 18)...), long}, port.Drain())
}
