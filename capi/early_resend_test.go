package capi

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hcasim/hcasim/internal/testcmd"
)

func TestTheEnvironmentTurnsOnEarlyResends(t *testing.T) {
	// The program has timeout 14 and retry_cnt 7. Early waits double from timeout 3.
	for value, transmissions := range map[string]int{"0": 8, "1": 8 + 14 - 3} {
		command := pairCommand(t, []string{"--drop", "1", "--pcap", "wire.pcap"}, "env HCASIM_EARLY_RESEND="+value+" ibv_rc_pingpong -g 0 -s 8 -n 1")
		assert.NotZero(t, command.Status())
		assert.Contains(t, command.Text(), "retry counter exceeded")
		assert.Len(t, testcmd.Frames(t, filepath.Join(command.Dir, "wire.pcap")), transmissions)
	}
}
