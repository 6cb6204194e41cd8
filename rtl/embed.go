// Package rtl embeds the adapter's SystemVerilog sources.
package rtl

import "embed"

// Sources holds this directory. The top module is hca_top.
//
//go:embed *
var Sources embed.FS
