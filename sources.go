// Package hcasim is an RDMA host channel adapter in SystemVerilog, with a Go
// verbs driver and a harness that simulates the two together.
//
// Start with package tb, which gives a Go test two connected adapters, and
// package driver, which has the verbs.
package hcasim

import "embed"

// LibrarySources holds the part of this module that the libibverbs library is
// made of, so that an installed hcasim command can build it.
//
//go:embed go.mod go.sum
//go:embed hca/*.go internal/ethernet internal/layout driver/*.go driver/bounce driver/cm internal/ring
//go:embed capi/verbs capi/clock capi/rdmacm capi/fabric capi/back capi/internal/ofi capi/internal/pin capi/internal/ucma internal/ibcm internal/mad
//go:embed cosim/client cosim/internal/hostmem cosim/internal/keeper/table.h cosim/internal/socket cosim/internal/wire
var LibrarySources embed.FS
