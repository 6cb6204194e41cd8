//go:build long

package capi

import "testing"

// The server's timeouts are 30 seconds, and a client's two minutes.
func TestAProgramMayStayStopped(t *testing.T) { stopFor(t, "130") }

func TestStacksReportTheDesign(t *testing.T) {
	pingpong := func(provider string) report {
		command := "fi_pingpong -e msg -S 2 -I 200 -p " + provider
		return report{server: command, client: command, line: "2 +200 ", column: 6, scale: 1000, like: "ib_send_lat", posts: 2, polls: 1, tolerance: 0.1}
	}
	const ucx = "UCX_TLS=rc_v,ud_v ucx_perftest"
	manager := latency("ib_send_lat", 1, 1)
	manager.server += " -R"
	manager.client += " -R"
	bench := benchFigures(t)
	for _, r := range []report{
		bandwidth, latency("ib_send_lat", 1, 1), latency("ib_read_lat", 1, 1), manager, pingpong("verbs"), pingpong("hcasim"),
		{server: ucx, client: ucx + " -t tag_lat -n 100 -w 10", line: "Final:", column: 2, scale: 1000, like: "ib_send_lat", posts: 1, polls: 1, tolerance: 0.1},
	} {
		t.Run(r.client, func(t *testing.T) { r.check(t, bench, 2) })
	}
}
