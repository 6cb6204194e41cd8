package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/tb/forcmd"
)

// simulatorFlags describe a simulator for other processes, as serve and exec run one.
type simulatorFlags struct {
	config         cosim.Config
	pcap, timeline *outputFile
}

func (f *simulatorFlags) add(cmd *cobra.Command) {
	cmd.Flags().IntVar(&f.config.Nodes, "nodes", 2, fmt.Sprintf("simulate `N` adapters, at most %d", cosim.MaxNodes))
	addModelFlags(cmd, &f.config)
	addSeedFlag(cmd, &f.config)
	addHostFlags(cmd, &f.config)
	addLinkFlags(cmd, &f.config)
	addWaveFlags(cmd, &f.config)
	f.pcap, f.timeline = addPcapFlag(cmd), addTimelineFlag(cmd)
}

// simulate listens on socket for as long as use runs, and then finishes the output files.
func (f *simulatorFlags) simulate(cmd *cobra.Command, socket string, use func(*cosim.Server) error) (err error) {
	if f.config.Nodes < 1 {
		return fmt.Errorf("--nodes is %d; it must be from 1 to %d", f.config.Nodes, cosim.MaxNodes)
	}
	defer f.pcap.closeInto(&err)
	if f.config.Pcap, err = f.pcap.create(); err != nil {
		return err
	}
	defer f.timeline.closeInto(&err)
	trace, err := f.timeline.create()
	if err != nil {
		return err
	}
	var recording *forcmd.Recording
	if trace != nil {
		probe := new(forcmd.Probe)
		recording, f.config.Observer = forcmd.RecordTimeline(probe), probe.Observe
	}

	server, err := cosim.NewServer(cmd.Context(), f.config)
	if err != nil {
		return err
	}
	if err = server.Listen(socket); err == nil {
		err = use(server)
	}
	if failure := server.Err(); failure != nil {
		fmt.Fprintln(cmd.ErrOrStderr(), "hcasim:", failure)
		err = errCheckFailed
	}
	finishing := server.Close()
	if trace != nil {
		_, writing := recording.WriteTo(trace)
		finishing = errors.Join(finishing, writing)
	}
	if finishing != nil {
		return finishing
	}
	return err
}
