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
  "netnames": {
    "u_a.first_q": {"bits": [2], "attributes": {"sta_arrival": "303"}}, "u_b.second_q": {"bits": [7]},
    "u_b.next": {"bits": [6], "attributes": {"sta_arrival": "3950"}},
    "$auto": {"hide_name": 1, "bits": [3, 5, 8, 9, 12], "attributes": {"sta_arrival": "-1 2000 4200 4900 1500"}}},
  "cells": {
    "a":  {"type": "FDRE", "attributes": {"src": "@u_a"}, "port_directions": {"D": "input", "Q": "output"}, "connections": {"D": [12], "Q": [2]}},
    "l1": {"type": "LUT2", "port_directions": {"I": "input", "O": "output"}, "connections": {"I": [2], "O": [3]}},
    "l2": {"type": "INV", "port_directions": {"I": "input", "O": "output"}, "connections": {"I": [3], "O": [4]}},
    "m":  {"type": "MUXF7", "port_directions": {"I": "input", "O": "output"}, "connections": {"I": [4, 2], "O": [5]}},
    "l3": {"type": "LUT6", "port_directions": {"I": "input", "O": "output"}, "connections": {"I": [2, 5], "O": [6]}},
    "b":  {"type": "FDRE", "attributes": {"src": "@u_b.u_inner"}, "port_directions": {"D": "input", "CE": "input", "Q": "output"}, "connections": {"D": [2], "CE": [6], "Q": [7]}},
    "c":  {"type": "CARRY4", "attributes": {"src": "@u_b"}, "port_directions": {"S": "input", "O": "output"}, "connections": {"S": [2, 6], "DI": ["0", "0"], "O": [10, 8]}},
    "l4": {"type": "LUT1", "port_directions": {"I": "input", "O": "output"}, "connections": {"I": [11], "O": [9]}},
    "r":  {"type": "RAMB18E2", "attributes": {"src": "@u_a"}},
    "d":  {"type": "RAM64M8", "attributes": {"src": "@u_a"}, "port_directions": {"DOA": "output", "DOB": "output"},
           "connections": {"ADDRA": [8], "ADDRB": [10], "DOA": [11], "DOB": [12]}}
  }}}}`

// rules is as Yosys dumps them, without the lines that do not count.
const rules = `module $paramod\FDRE\INIT=1'x
    parameter signed \T_LIMIT_MAX 109
    parameter \TYPE "$setup"
    connect \SRC_EN 1'1
    connect \SRC \CE
    parameter signed \T_LIMIT_MAX 900
    parameter \TYPE "$hold"
    connect \SRC \CE
    parameter signed \T_LIMIT_MAX 0
    parameter \TYPE "$setup"
    connect \SRC \D
module \RAM64M8
    parameter signed \T_LIMIT_MAX 245
    parameter \TYPE "$setup"
    connect \SRC \ADDRA [0]
`

func oneLine(out *strings.Builder) string {
	return strings.Join(strings.Fields(strings.ReplaceAll(out.String(), "\n", " | ")), " ")
}

func sizeOf(t *testing.T, text string) (string, error) {
	n, err := readNetlist([]byte(text), "hca_top")
	require.NoError(t, err)
	var out strings.Builder
	err = reportSize(&out, n)
	return oneLine(&out), err
}

func timingOf(t *testing.T, log string) (string, error) {
	n, err := readNetlist([]byte(chain), "hca_top")
	require.NoError(t, err)
	var out strings.Builder
	err = timing{n, "hca_top", log, readSetups(rules)}.report(&out, true)
	return oneLine(&out), err
}

func TestSizeCountsCells(t *testing.T) {
	out, err := sizeOf(t, chain)
	require.NoError(t, err)
	require.Contains(t, out, "| a 8 8 1 0.5 0 0 | b 3 0 1 0 0 0 | ports 1 0 0 0 0 0 | total 12 8 2 0.5 0 0 |")
	require.Contains(t, out, "No latches.")
}

func TestSizeRefusesLatchesAndUnknownCells(t *testing.T) {
	_, err := sizeOf(t, strings.Replace(chain, "FDRE", "LDCE", 1))
	require.ErrorContains(t, err, "1 latches")
	_, err = sizeOf(t, strings.Replace(chain, "RAM64M8", "$mem_v2", 1))
	require.ErrorContains(t, err, "$mem_v2")
}

func TestTimingAddsSetupsAndFindsEachModulesWorst(t *testing.T) {
	out, err := timingOf(t, "Latest arrival time in 'hca_top' is 4900:")
	require.NoError(t, err)
	require.Contains(t, out, "| ports 4.90 1 1 u_a.first_q[0] out | a 4.45 2 1 u_a.first_q[0] d ADDRA | b 4.06 2 1 u_a.first_q[0] u_b.second_q[0] CE | all 4.90 5 3 |")
	require.Contains(t, out, "b: u_a.first_q[0] > u_b.next[0] > u_b.second_q[0] CE")
}

func TestTimingRefusesWhatItCannotVouchFor(t *testing.T) {
	_, err := timingOf(t, "Warning: Module 'CARRY4' has no timing arcs!\nLatest arrival time in 'hca_top' is 4900:")
	require.ErrorContains(t, err, "'CARRY4' has no timing arcs")
	_, err = timingOf(t, "Latest arrival time in 'hca_top' is 5000:")
	require.ErrorContains(t, err, "takes 4900 ps, but sta says 5000")
	_, err = timingOf(t, "No timing paths found.")
	require.ErrorContains(t, err, "no paths")
}
