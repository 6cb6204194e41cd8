package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/hcasim/hcasim/cosim"
)

type serveFlags struct {
	config   cosim.Config
	socket   string
	lockstep bool
	pcap     *outputFile
}

func serveCommand() *cobra.Command {
	var flags serveFlags
	cmd := &cobra.Command{
		Use:   "serve --socket PATH",
		Short: "Run a simulator for other processes",
		Long: `Simulates adapters on one switch until it is interrupted, and lends each to the
client that attaches to it. When a client goes, its adapters are free again.`,
		Example: "  hcasim serve --socket hcasim.sock --nodes 4 --pcap link.pcap",
		Args:    cobra.NoArgs,
		RunE:    flags.run,
	}
	cmd.Flags().StringVar(&flags.socket, "socket", os.Getenv("HCASIM_SOCKET"), "listen on the Unix socket `PATH` (default $HCASIM_SOCKET)")
	cmd.Flags().IntVar(&flags.config.Nodes, "nodes", 2, fmt.Sprintf("simulate `N` adapters, at most %d", cosim.MaxNodes))
	cmd.Flags().BoolVar(&flags.lockstep, "lockstep", false, "move time only while a client waits, so that runs of one client repeat exactly")
	addModelFlags(cmd, &flags.config)
	addSeedFlag(cmd, &flags.config)
	addHostFlags(cmd, &flags.config)
	addLinkFlags(cmd, &flags.config)
	addWaveFlags(cmd, &flags.config)
	flags.pcap = addPcapFlag(cmd)
	return cmd
}

func (f *serveFlags) run(cmd *cobra.Command, _ []string) (err error) {
	if f.socket == "" {
		return errors.New("serve needs --socket PATH")
	}
	if f.config.Nodes < 1 {
		return fmt.Errorf("--nodes is %d; it must be from 1 to %d", f.config.Nodes, cosim.MaxNodes)
	}
	f.config.FreeRunning = !f.lockstep
	defer f.pcap.closeInto(&err)
	if f.config.Pcap, err = f.pcap.create(); err != nil {
		return err
	}
	server, err := cosim.NewServer(cmd.Context(), f.config)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(server.Close(), err) }()
	if err := server.Listen(f.socket); err != nil {
		return err
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "serving %d adapters on %s\n", f.config.Nodes, f.socket)

	select {
	case <-cmd.Context().Done():
		return nil
	case <-server.Done():
		fmt.Fprintln(cmd.ErrOrStderr(), "hcasim:", server.Err())
		return errCheckFailed
	}
}
