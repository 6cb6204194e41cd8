package main

import (
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/spf13/cobra"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/cosim/qemu"
)

type serveFlags struct {
	simulatorFlags
	socket, qemu string
	lockstep     bool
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
	cmd.Flags().StringVar(&flags.qemu, "qemu", "", "make each QEMU guest that connects to the Unix socket `PATH` a port of the switch")
	cmd.Flags().BoolVar(&flags.lockstep, "lockstep", false, "move time only while a client waits, so that runs of one client repeat exactly")
	flags.add(cmd)
	return cmd
}

func (f *serveFlags) run(cmd *cobra.Command, _ []string) error {
	if f.socket == "" {
		return errors.New("serve needs --socket PATH")
	}
	if f.qemu != "" && f.lockstep {
		return errors.New("--qemu needs time to move by itself; leave out --lockstep")
	}
	if f.clock.simulated && (f.lockstep || f.qemu != "") {
		return errors.New("--clock simulated has time move while its programs wait; leave out --lockstep and --qemu")
	}
	// Before a model is built or a waveform begun.
	for _, socket := range []string{f.socket, f.qemu} {
		if other, err := net.Dial("unix", socket); err == nil {
			return errors.Join(fmt.Errorf("another server is listening on %s", socket), other.Close())
		}
	}
	f.config.FreeRunning = !f.lockstep
	return f.simulate(cmd, f.socket, func(server *cosim.Server) error {
		if f.qemu != "" {
			guests, err := qemu.Listen(server, f.qemu, cmd.ErrOrStderr())
			if err != nil {
				return fmt.Errorf("--qemu: %w", err)
			}
			defer guests.Close()
		}
		fmt.Fprintf(cmd.ErrOrStderr(), "serving %d adapters on %s\n", f.config.Nodes, f.socket)
		select {
		case <-cmd.Context().Done():
		case <-server.Done():
		}
		return nil
	})
}
