//go:build ignore
// The line above keeps Go from taking this file for Fortran.

// The adapter's sources, each package before its users. Paths are relative to this file.
pkg/hca_layout_pkg.sv
pkg/hca_icrc_pkg.sv
pkg/hca_roce_pkg.sv
pkg/hca_pkg.sv
pkg/hca_ring_pkg.sv
pkg/hca_keys_pkg.sv
pkg/hca_requester_pkg.sv
pkg/hca_responder_pkg.sv
pkg/hca_replier_pkg.sv
pkg/hca_scatter_pkg.sv
pkg/hca_congestion_pkg.sv

common/hca_arbiter.sv
common/hca_burst_cutter.sv
common/hca_deep_fifo.sv
common/hca_fifo.sv
common/hca_flags.sv
common/hca_gap_check.sv
common/hca_icrc.sv
common/hca_list_reader.sv
common/hca_parameter_check.sv
common/hca_ram.sv
common/hca_skid.sv
common/hca_state_ram.sv
common/hca_stream_check.sv
common/hca_turn_check.sv
common/hca_wait_check.sv
common/hca_walker.sv
common/hca_work_set.sv
common/hca_wqe_buffer.sv

host/hca_commands.sv
host/hca_counters.sv
host/hca_dma_read.sv
host/hca_dma_write.sv
host/hca_gid_table.sv
host/hca_idle.sv
host/hca_registers.sv
host/hca_reset.sv

keys/hca_binder.sv
keys/hca_keys.sv
keys/hca_read_fence.sv
keys/hca_regions.sv

fetch/hca_turns.sv
fetch/hca_pacing_check.sv
fetch/hca_scheduler.sv
fetch/hca_segmenter.sv
fetch/hca_wqe_fetch.sv

gather/hca_collector.sv
gather/hca_copier.sv
gather/hca_gather.sv

transmit/hca_frame_buffer.sv
transmit/hca_frame_port.sv
transmit/hca_framer.sv
transmit/hca_header_builder.sv
transmit/hca_icrc_maker.sv
transmit/hca_packer.sv
transmit/hca_stall_guard.sv
transmit/hca_transmit.sv

receive/hca_address_check.sv
receive/hca_dispatch.sv
receive/hca_loopback.sv
receive/hca_parser.sv
receive/hca_recall.sv
receive/hca_receive.sv

requester/hca_completer.sv
requester/hca_read_limit.sv
requester/hca_read_limit_check.sv
requester/hca_records.sv
requester/hca_timers.sv

responder/hca_duplicate_search.sv
responder/hca_read_pool.sv
responder/hca_replier.sv
responder/hca_responder.sv
responder/hca_responder_rules.sv
responder/hca_response_builder.sv

scatter/hca_atomic_fetch.sv
scatter/hca_list_fetch.sv
scatter/hca_mover.sv
scatter/hca_placer.sv
scatter/hca_resolver.sv
scatter/hca_scatter.sv

cqe/hca_attachments.sv
cqe/hca_comp_counters.sv
cqe/hca_cq_rings.sv
cqe/hca_cq_sweeper.sv
cqe/hca_bypass.sv
cqe/hca_cqe_writer.sv
cqe/hca_entry_writer.sv
cqe/hca_reporter.sv
cqe/hca_write_fence.sv

congestion/hca_congestion.sv
congestion/hca_congestion_registers.sv
congestion/hca_flow_control.sv
congestion/hca_meter.sv
congestion/hca_notifier.sv
congestion/hca_patience_check.sv
congestion/hca_pause_check.sv
congestion/hca_pause_port.sv
congestion/hca_pause_timers.sv
congestion/hca_rate_check.sv
congestion/hca_rate_limiter.sv

hca_top.sv

// For a board. Its top is hca_shell, and hca_top needs none of it.
shell/hca_shell_pkg.sv
shell/hca_burst_splitter.sv
shell/hca_classifier.sv
shell/hca_count_crossing.sv
shell/hca_frame_crossing.sv
shell/hca_padder.sv
shell/hca_reset_crossing.sv
shell/hca_reset_handshake.sv
shell/hca_shell.sv
shell/hca_shell_parameter_check.sv
shell/hca_shell_reads.sv
shell/hca_shell_receive.sv
shell/hca_shell_registers.sv
shell/hca_shell_transmit.sv
shell/hca_shell_writes.sv
shell/hca_stream_crossing.sv
shell/hca_synchronizer.sv
shell/hca_time_base.sv
shell/hca_word_joiner.sv
