// Package shell tests hca_shell around the real adapter, with the driver and the monitors, on four unrelated
// clocks. Package blocks tests the shell's parts one feature at a time.
package shell
