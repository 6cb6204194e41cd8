// Package libibverbs is the library that lets unmodified libibverbs programs
// use a simulated adapter. It has no Go API; see docs/libibverbs.md.
//
// Folder front is the C half, which `hcasim exec` preloads. Folder back is the
// Go half, which the front loads when a program first uses the device.
package libibverbs
