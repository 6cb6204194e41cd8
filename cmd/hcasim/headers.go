package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/hcasim/hcasim/capi"
)

func headersCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "headers PREFIX",
		Short: "Install hcasimdv.h, which offers the adapter's own features to C programs",
		Long: `Headers writes PREFIX/include/infiniband/hcasimdv.h and
PREFIX/lib/pkgconfig/hcasimdv.pc, and prints the folder for PKG_CONFIG_PATH.`,
		Example: `  export PKG_CONFIG_PATH=$(hcasim headers ~/.local)
  cc program.c $(pkg-config --cflags --libs hcasimdv)`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 || args[0] == "" {
				return errors.New("name one folder to install into; for example: hcasim headers ~/.local")
			}
			packages, err := capi.InstallHeaders(args[0])
			if err == nil {
				fmt.Fprintln(cmd.OutOrStdout(), packages)
			}
			return err
		},
	}
}
