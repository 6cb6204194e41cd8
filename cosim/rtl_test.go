package cosim_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/cosim/client"
)

func TestEndlessLoopFailsTheRun(t *testing.T) {
	s := newStage(t, cosim.Config{Threads: 2})
	s.a.set(regVice, spin)
	s.b.set(regVice, loopForever)
	err := s.waitForever()
	require.ErrorIs(t, err, client.ErrRTL)
	assert.ErrorContains(t, err, "b at 256 ns: a loop in the RTL does not end")
}

func TestPrintsComeWithNodeAndTime(t *testing.T) {
	var log strings.Builder
	s := newStage(t, cosim.Config{Log: &log})
	log.Reset()
	s.b.set(regVice, chatter)
	require.NoError(t, s.client.Sleep(t.Context(), time.Microsecond))
	s.a.set(regVice, chatter)
	s.settle()
	require.NoError(t, s.Close())
	assert.Regexp(t, `\Ab at 256ns: one line in two pieces\nb at 256ns: .*Warning: .*hca_top.sv.*careful\na at 1.256µs: one line`, log.String())
}

func TestFailedCheckAtTimeZeroFailsTheRun(t *testing.T) {
	server := startServer(t, cosim.Config{RTL: puppetRTL, Defines: []string{"BAD_START"}, QuickBuild: true})
	a := attach(t, connect(t, server))
	_, err := a.ReadRegister(regAddress)
	require.ErrorIs(t, err, client.ErrRTL)
	assert.Regexp(t, `(?s)a at 0 ns: .*the puppet was built wrongly`, err.Error())
}

func TestWaveformGoesOnlyToARegularFile(t *testing.T) {
	// Verilator's writer would remove it.
	link := filepath.Join(t.TempDir(), "wave.fst")
	require.NoError(t, os.Symlink(t.TempDir(), link))
	_, err := cosim.NewServer(t.Context(), cosim.Config{RTL: puppetRTL, Wave: cosim.Wave{Path: link}})
	assert.ErrorContains(t, err, "is not a regular file")
}
