package capi

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/internal/testcmd"
)

var simulatedClock = []string{"--clock", "simulated"}

func compileClockCases(t *testing.T, file string) string {
	t.Helper()
	return compile(t, "testdata/clock/"+file, "testdata/check.c", "-Iverbs", "-libverbs")
}

func TestSimulatedClock(t *testing.T) {
	program := compileClockCases(t, "clock.c")
	for _, name := range strings.Fields(testcmd.New(t, program).Succeed()) {
		t.Run(name, func(t *testing.T) {
			hcasimExec(t, "--clock", "simulated", "--post-cost", "300ns", "--poll-cost", "700ns", "--", "timeout", "120", program, name).Succeed()
		})
	}
}

func stopFor(t *testing.T, seconds string) {
	t.Helper()
	program := compileClockCases(t, "stop.c")
	for _, clock := range []string{"wall", "simulated"} {
		t.Run(clock, func(t *testing.T) {
			t.Parallel()
			command := hcasimExec(t, "--clock", clock, "--", program, "a_stopped_program_stops_time")
			command.Env = append(command.Env, "STOP_SECONDS="+seconds)
			assert.NotContains(t, command.Succeed(), "dropped")
		})
	}
}

func TestAStoppedProgramStopsTime(t *testing.T) { stopFor(t, "0.5") }

func TestAStoppedProgramCanBeLookedInto(t *testing.T) {
	program := compileClockCases(t, "stop.c")
	for _, clock := range []string{"wall", "simulated"} {
		command := hcasimExec(t, "--clock", clock, "--", "env", "HCASIM="+testcmd.Hcasim, "timeout", "120", program, "a_stopped_program_can_be_looked_into")
		assert.Regexp(t, `a: process \d+, which is stopped\n.*\n.* RTS `, command.Succeed(), clock)
	}
}

func TestAWaitBeyondTheEndOfTimeIsNamed(t *testing.T) {
	command := hcasimExec(t, "--clock", "simulated", "--", "sleep", "101d")
	command.StartUntil("of sleep waits beyond the end of simulated time")
	require.NoError(t, command.Process.Signal(syscall.SIGTERM))
	assert.Equal(t, 128+int(syscall.SIGTERM), command.Status())
}

func TestClockFlags(t *testing.T) {
	for want, words := range map[string][]string{
		"use wall or simulated":               {"exec", "--clock", "sundial", "true"},
		"--poll-cost needs --clock simulated": {"exec", "--poll-cost", "1us", "true"},
		"the cost of a post is -1ns":          {"exec", "--clock", "simulated", "--post-cost", "-1ns", "true"},
		"leave out --lockstep":                {"serve", "--socket", "socket", "--clock", "simulated", "--lockstep"},
	} {
		command := testcmd.New(t, append([]string{testcmd.Hcasim}, words...)...)
		assert.Equal(t, 2, command.Status())
		assert.Contains(t, command.Text(), want)
	}
}

func TestExecTakesTheClockOfItsServer(t *testing.T) {
	server, socket := testcmd.Serve(t, simulatedClock...)
	join := func(words ...string) *testcmd.Command {
		command := hcasimExec(t, words...)
		command.Env = append(command.Env, "HCASIM_SOCKET="+socket)
		return command
	}
	const aDay = `began=$(date +%s); sleep 86400; echo $(($(date +%s) - began))`
	assert.Contains(t, join("sh", "-c", aDay).Succeed(), "86400\n")
	for want, command := range map[string]*testcmd.Command{
		"has another clock":       join("--clock", "wall", "true"),
		"are on different clocks": join("env", "-u", "HCASIM_CLOCK", "ibv_devinfo"),
	} {
		assert.NotZero(t, command.Status())
		assert.Contains(t, command.Text(), want)
	}

	// A program outlives its simulator, and is back on the wall's clock.
	orphan := join("sh", "-c", `echo ready; while [ -e "$HCASIM_CLOCK" ]; do :; done; sleep 0.01; echo done`)
	orphan.StartUntil("ready")
	require.NoError(t, server.Process.Signal(syscall.SIGINT))
	assert.Contains(t, orphan.Succeed(), "done")
	assert.NoFileExists(t, socket+".clock")
}

// benchFigures returns what the design does with software that takes no time, by the name of perftest's program.
func benchFigures(t *testing.T) map[string]float64 {
	t.Helper()
	command := testcmd.New(t, testcmd.Hcasim, "bench", "--json", "perftest")
	command.Stderr = nil
	var results []struct {
		Figures []struct {
			Name  string
			Value float64
		}
	}
	require.NoError(t, json.Unmarshal([]byte(command.Succeed()), &results))
	figures := map[string]float64{}
	for _, figure := range results[0].Figures {
		program, _, _ := strings.Cut(figure.Name, ":")
		figures[program] = figure.Value
	}
	return figures
}

// A report is a figure that a program prints, and what it should be.
type report struct {
	server, client string
	// The figure is in this column of the first line that matches. Times scale, it is in nanoseconds or Gb/s.
	line   string
	column int
	scale  float64
	// It should be within tolerance of bench's figure of this name, plus the cost of so many posts and polls.
	like         string
	posts, polls float64
	tolerance    float64
}

func latency(program string, posts, polls float64) report {
	command := program + " -F -n 40"
	return report{server: command, client: command, line: " 2 +40 ", column: 4, scale: 1000, like: program, posts: posts, polls: polls, tolerance: 0.1}
}

func (r report) measure(t *testing.T, flags ...string) float64 {
	t.Helper()
	const pair = `HCASIM_NODE=a timeout 120 env $0 >server.log & sleep 100; HCASIM_NODE=b timeout 120 env $1 192.0.2.1 && wait $!`
	output := hcasimExec(t, slices.Concat(simulatedClock, flags, []string{"--netns", "--", "sh", "-c", pair, r.server, r.client})...).Succeed()
	fields := strings.Fields(regexp.MustCompile("(?m)^" + r.line + ".*").FindString(output))
	require.Greater(t, len(fields), r.column)
	figure, err := strconv.ParseFloat(fields[r.column], 64)
	require.NoError(t, err)
	return figure * r.scale
}

func (r report) check(t *testing.T, bench map[string]float64, runs int) {
	t.Helper()
	const postCost, pollCost = 40, 20
	first := r.measure(t)
	t.Logf("%s: %.1f, and bench %.1f", r.client, first, bench[r.like])
	assert.InEpsilon(t, bench[r.like]+r.posts*postCost+r.polls*pollCost, first, r.tolerance, r.client)
	for range runs - 1 {
		assert.InEpsilon(t, first, r.measure(t), 0.02, "%s, again", r.client)
	}
}

var bandwidth = report{
	server: "ib_write_bw -F -n 64 --report_gbits", client: "ib_write_bw -F -n 64 --report_gbits",
	line: " 65536 +64 ", column: 3, scale: 1, like: "ib_write_bw", tolerance: 0.05,
}

func TestPerftestReportsTheDesign(t *testing.T) {
	bench := benchFigures(t)
	latency("ib_write_lat", 1, 0).check(t, bench, 2)
	latency("ib_send_lat", 1, 1).check(t, bench, 1)
	bandwidth.check(t, bench, 1)
	assert.InEpsilon(t, bench["ib_write_lat"]+2000, latency("ib_write_lat", 1, 0).measure(t, "--post-cost", "2us"), 0.02)
}
