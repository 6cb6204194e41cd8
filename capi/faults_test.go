package capi

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/internal/testcmd"
)

func TestDevicesFaultsAndStatus(t *testing.T) {
	program := compile(t, "testdata/devices/devices.c", "testdata/check.c", "-Iverbs", "-libverbs")
	for name := range strings.FieldsSeq(testcmd.New(t, program).Succeed()) {
		t.Run(name, func(t *testing.T) {
			output := hcasimExec(t, "--devices", "2", "--monitor", "check", "--", "env", "HCASIM="+testcmd.Hcasim, "timeout", "120", program, name).Succeed()
			if name == "a_send_waits_for_a_receive" {
				checkStatus(t, output)
			}
		})
	}
}

func checkStatus(t *testing.T, output string) {
	t.Helper()
	for _, line := range []string{
		`a is cut off from d`, `a: process \d+`, `0x\w+ +RC +RTS +0x\w+ at 192\.0\.2\.2 +1 of \d+ +1 `, `RNR NAKs?; b has no receive posted`,
		`CQ 1 holds 1 of 32`, `tx_rnr_naks +\d+`, `d: free`,
	} {
		assert.Regexp(t, line, output)
	}
	var status struct {
		Nodes []struct {
			QPs      []struct{ State, Why string }
			Counters map[string]uint64
		}
	}
	_, object, _ := strings.Cut(output, "\n{")
	require.NoError(t, json.NewDecoder(strings.NewReader("{"+object)).Decode(&status))
	require.Len(t, status.Nodes, 4)
	assert.Contains(t, status.Nodes[0].QPs[0].Why, "no receive posted")
	assert.NotZero(t, status.Nodes[0].Counters["rx_rnr_naks"])
}

func TestAimedFaultsReachAnUnmodifiedProgram(t *testing.T) {
	const pingpong = "ibv_rc_pingpong -g 0 -s 100 -n 20"
	frames := func(flags ...string) int {
		command := pairCommand(t, append(flags, "--monitor", "check", "--pcap", "wire.pcap"), pingpong)
		command.Succeed()
		return len(testcmd.Frames(t, filepath.Join(command.Dir, "wire.pcap")))
	}
	require.Equal(t, 80, frames())
	assert.Greater(t, frames("--fault", "{node: a, fault: drop, skip: 4, count: 2}"), 80)
	assert.Greater(t, frames("--fault", "node: b, link: down, skip: 6, delay: 20ms"), 80)

	crashed := pairCommand(t, []string{"--fault", "{node: a, command: crash, skip: 6}"}, pingpong)
	assert.NotZero(t, crashed.Status())
	assert.Contains(t, crashed.Text(), "the node has crashed")
}

func TestFaultsAreAimedTogetherAndShownOnce(t *testing.T) {
	const script = `! "$0" fault 'node: b, link: down' 'node: a, link: down, delay: 2h' &&
		"$0" fault 'node: a, link: down' 'node: b, partition: a' && "$0" status`
	output := hcasimExec(t, "--fault", "node: a, link: down", "--fault", "node: a, partition: b", "--", "sh", "-c", script, testcmd.Hcasim).Succeed()
	assert.Regexp(t, `time: .*\na's link is down\na is cut off from b\n\n`, output)
}

// Another process is due all the while, so that time leaps if it moves at all.
func TestFaultAndStatusTakeNoSimulatedTime(t *testing.T) {
	const script = `sleep 1000 & began=$(date +%s)
		for i in 1 2 3 4 5; do "$0" fault 'node: a, fault: drop' && "$0" status >/dev/null || exit; done
		echo took $(($(date +%s) - began)); wait`
	assert.Contains(t, hcasimExec(t, "--clock", "simulated", "--", "sh", "-c", script, testcmd.Hcasim).Succeed(), "took 0\n")
}

func TestBadFaultsAreRefusedByName(t *testing.T) {
	for step, want := range map[string]string{
		"{node: c, fault: drop}":             `no node named "c"`,
		"{node: a, post: send}":              "a fault needs one of the keys",
		"{node: a, link: sideways}":          "down, up",
		"{node: a, partition: a}":            "two different nodes",
		"{node: a, link: up, delay: 1ms}":    "ends at once",
		"{node: a, link: down, delay: 2h}":   "at most 1h",
		"{node: a, command: restart}":        "opens it again",
		"{node: a, fault: drop, link: down}": "exactly one of the keys",
		"{node: a, fault: [":                 "not valid YAML",
	} {
		command := hcasimExec(t, "--fault", step, "--", "true")
		assert.Equal(t, 2, command.Status(), step)
		assert.Contains(t, command.Text(), want)
	}
}
