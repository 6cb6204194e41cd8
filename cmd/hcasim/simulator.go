package main

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"

	"github.com/spf13/cobra"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/internal/shortage"
	"github.com/hcasim/hcasim/tb/forcmd"
)

// simulatorFlags describe a simulator for other processes, as serve and exec run one.
type simulatorFlags struct {
	config         cosim.Config
	pcap, timeline *outputFile
	clock          clockFlags
	faults         []string
	monitor        string
	// program is the file that exec runs.
	program string
}

func (f *simulatorFlags) add(cmd *cobra.Command) {
	cmd.Flags().IntVar(&f.config.Nodes, "nodes", 2, fmt.Sprintf("simulate `N` adapters, at most %d", cosim.MaxNodes))
	addModelFlags(cmd, &f.config)
	addThreadsFlag(cmd, &f.config, runtime.GOMAXPROCS(0))
	addSeedFlag(cmd, &f.config)
	addHostFlags(cmd, &f.config)
	addLinkFlags(cmd, &f.config)
	addSwitchFlags(cmd, &f.config.Link)
	cmd.Flags().IntVar(&f.config.IP, "ip", 4, "the IP `VERSION`, 4 or 6, of the address that has GID index 0; the other has index 1")
	cmd.Flags().IntVar(&f.config.Link.VLAN, "vlan", 0, "put the nodes' addresses on the VLAN with this `ID`, from 1 to 4094")
	cmd.Flags().StringArrayVar(&f.faults, "fault", nil, "aim a fault, given as a scenario's `STEP` such as '{node: a, fault: drop, skip: 2}' (repeatable)")
	cmd.Flags().StringVar(&f.monitor, "monitor", "watch", "the monitors' `MODE`: watch, for 'hcasim status'; check, to fail at the first broken rule; or off")
	addWaveFlags(cmd, &f.config)
	f.clock.add(cmd)
	f.pcap, f.timeline = addPcapFlag(cmd), addTimelineFlag(cmd)
}

// simulate listens on socket for as long as use runs, and then finishes the output files.
func (f *simulatorFlags) simulate(cmd *cobra.Command, socket string, use func(*cosim.Server) error) (err error) {
	if f.config.Nodes < 1 {
		return fmt.Errorf("--nodes is %d; it must be from 1 to %d", f.config.Nodes, cosim.MaxNodes)
	}
	if !slices.Contains([]string{"watch", "check", "off"}, f.monitor) {
		return fmt.Errorf("--monitor is %q; it must be watch, check or off", f.monitor)
	}
	faults, err := forcmd.ParseFaults(f.faults, min(f.config.Nodes, cosim.MaxNodes))
	if err != nil {
		return err
	}
	if f.config.Programs, err = f.clock.config(cmd, socket); err != nil {
		return err
	}
	written := outputs{f.pcap, f.timeline, waveFile(f.config.Wave.Path)}
	defer written.closeInto(&err)
	if err := written.open(f.config.RTL, f.program); err != nil {
		return err
	}
	f.config.Pcap = f.pcap.writer()
	trace := f.timeline.writer()
	var recording *forcmd.Recording
	console := forcmd.NewConsole(&f.config, f.monitor != "off")
	if trace != nil && console.Monitor != nil {
		recording = forcmd.RecordTimeline(console.Monitor.Probe())
	} else if trace != nil {
		probe := new(forcmd.Probe)
		recording, f.config.Observer = forcmd.RecordTimeline(probe), probe.Observe
	}

	server, err := cosim.NewServer(cmd.Context(), f.config)
	if err != nil {
		return err
	}
	console.Serve(server)
	for _, fault := range faults {
		err = cmp.Or(err, fault.Inject(server))
	}
	if err == nil {
		err = server.Listen(socket)
	}
	if err != nil {
		defer written.abandon()
		return cmp.Or(err, server.Close())
	}
	failure := server.Err
	if f.monitor == "check" {
		failure = func() error { return cmp.Or(console.Monitor.Err(), server.Err()) }
		go closeWhen(server, console.Broken())
	}
	err = use(server)
	if failure := failure(); shortage.Is(failure) {
		err = failure
	} else if failure != nil {
		fmt.Fprintln(cmd.ErrOrStderr(), "hcasim:", failure)
		err = errCheckFailed
	}
	finishing := server.Close()
	if trace != nil {
		_, writing := recording.WriteTo(trace)
		finishing = cmp.Or(finishing, writing)
	}
	return cmp.Or(finishing, err)
}

// closeWhen ends the simulation at a broken rule, so that the pcap and the waveform end there too.
func closeWhen(server *cosim.Server, broken <-chan struct{}) {
	select {
	case <-broken:
		_ = server.Close() // simulate gets the same error
	case <-server.Done():
	}
}
