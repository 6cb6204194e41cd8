package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// chain is a register of u_a that reaches a register of u_b through two LUTs, a
// wide multiplexer and a third LUT, and a port through a carry chain, a RAM and
// one more. It comes back to itself through a lower carry stage and another RAM port.
const chain = `{"modules": {"hca_top": {
  "ports": {"out": {"direction": "output", "bits": [9]}},
  "netnames": {"u_a.first_q": {"bits": [2]}, "u_b.next": {"bits": [6]}, "$auto": {"hide_name": 1, "bits": [3]}},
  "cells": {
    "a":  {"type": "FDRE", "attributes": {"src": "@u_a"}, "port_directions": {"D": "input", "Q": "output"}, "connections": {"D": [12], "Q": [2]}},
    "l1": {"type": "LUT2", "port_directions": {"I": "input", "O": "output"}, "connections": {"I": [2], "O": [3]}},
    "l2": {"type": "INV", "port_directions": {"I": "input", "O": "output"}, "connections": {"I": [3], "O": [4]}},
    "m":  {"type": "MUXF7", "port_directions": {"I": "input", "O": "output"}, "connections": {"I": [4, 2], "O": [5]}},
    "l3": {"type": "LUT6", "port_directions": {"I": "input", "O": "output"}, "connections": {"I": [2, 5], "O": [6]}},
    "b":  {"type": "FDRE", "attributes": {"src": "@u_b.u_inner"}, "port_directions": {"D": "input", "Q": "output"}, "connections": {"D": [6], "Q": [7]}},
    "c":  {"type": "CARRY4", "attributes": {"src": "@u_b"}, "port_directions": {"S": "input", "O": "output"}, "connections": {"S": [2, 6], "DI": ["0", "0"], "O": [10, 8]}},
    "l4": {"type": "LUT1", "port_directions": {"I": "input", "O": "output"}, "connections": {"I": [11], "O": [9]}},
    "r":  {"type": "RAMB18E2", "attributes": {"src": "@u_a"}},
    "d":  {"type": "RAM64M8", "attributes": {"src": "@u_a"}, "port_directions": {"DOA": "output", "DOB": "output"},
           "connections": {"ADDRA": [8], "ADDRB": [10], "DOA": [11], "DOB": [12]}}
  }}}}`

func reportOn(t *testing.T, text string) (string, error) {
	n, err := readNetlist([]byte(text))
	require.NoError(t, err)
	var out strings.Builder
	err = report(&out, n, true)
	return strings.Join(strings.Fields(strings.ReplaceAll(out.String(), "\n", " | ")), " "), err
}

func TestReportCountsCellsAndLevels(t *testing.T) {
	out, err := reportOn(t, chain)
	require.NoError(t, err)
	require.Contains(t, out, "| a 8 8 1 0.5 0 0 0 1 | b 3 0 1 0 0 0 3 3 | ports 1 0 0 0 0 0 1 5 | total 12 8 2 0.5 0 0 3 5 |")
	require.Contains(t, out, "b, 3 levels: u_a.first_q[0] > u_b.next[0]")
	require.Contains(t, out, "No latches.")
}

func TestReportRefusesLatchesAndUnknownCells(t *testing.T) {
	_, err := reportOn(t, strings.Replace(chain, "FDRE", "LDCE", 1))
	require.ErrorContains(t, err, "1 latches")
	_, err = reportOn(t, strings.Replace(chain, "RAM64M8", "$mem_v2", 1))
	require.ErrorContains(t, err, "$mem_v2")
}
