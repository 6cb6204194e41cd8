// Package interop tests the RTL against Linux Soft-RoCE in a QEMU guest. It
// holds only tests, behind the build tag interop; `make interop` runs them.
package interop
