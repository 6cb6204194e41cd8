// Package capi builds the library that lets unmodified libibverbs programs use
// a simulated adapter; see docs/libibverbs.md. Its Go names serve the hcasim
// command, and are not for other programs.
//
// Folder verbs is the C half, the front, which `hcasim exec` preloads. Folder
// back is the Go half, which the front loads when a program first uses the device.
// Folder fabric is the C half of the libfabric provider; see docs/libfabric.md.
package capi
