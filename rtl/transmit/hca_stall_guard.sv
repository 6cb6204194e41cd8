// Decides when the frame buffer must empty itself, and keeps track of the frames that this makes void.
//
// A barrier travels behind the frames, so a MAC that takes none would stop commands. Once it has taken nothing for
// the limit, and for as long as a command waits, frames are purged: their beats are not kept, and their senders are
// told to send them again. The same happens a cycle after a soft reset is asked for.
module hca_stall_guard
  import hca_pkg::*;
(
    input logic clk_i,
    input logic rst_i,

    input purge_t purge_i,
    input logic   stalled_i,

    input logic beat_valid_i,
    input logic beat_last_i,
    input logic info_taken_i,

    output logic purges_o,
    output logic ignores_o,  // This beat is a void frame's
    output logic void_o  // So is the oldest info
);
  logic [15:0] waited_q;
  logic [5:0] frames_q, voids_q;  // Frames that have begun and whose info has not been taken; the void ones, oldest first
  logic tick_q, overdue_q, stopped_q, in_frame_q, in_void_q;

  assign purges_o  = stopped_q || (overdue_q && stalled_i);
  assign ignores_o = purges_o || in_void_q;
  assign void_o    = voids_q != '0;

  always_ff @(posedge clk_i) begin
    stopped_q <= purge_i.stop;
    tick_q    <= purge_i.tick;
    if (stalled_i && !rst_i) begin
      waited_q  <= waited_q + 16'(purge_i.tick != tick_q && waited_q != '1);
      overdue_q <= purge_i.command_waits && purge_i.stall_limit != '0 && waited_q >= purge_i.stall_limit;
    end else begin
      waited_q  <= '0;
      overdue_q <= 1'b0;
    end

    if (beat_valid_i || info_taken_i || purges_o) begin
      automatic logic [5:0] frames = frames_q + 6'(beat_valid_i && !in_frame_q) - 6'(info_taken_i);
      automatic logic in_frame = beat_valid_i ? !beat_last_i : in_frame_q;
      frames_q   <= frames;
      voids_q    <= purges_o ? frames : voids_q - 6'(info_taken_i && void_o);
      in_frame_q <= in_frame;
      in_void_q  <= in_frame && ignores_o;
    end

    if (rst_i) begin
      frames_q   <= '0;
      voids_q    <= '0;
      in_frame_q <= 1'b0;
      in_void_q  <= 1'b0;
    end
  end

  // ---- Promises

  hca_wait_check u_limit_check (
      .clk_i, .rst_i, .waits_i(stalled_i && purge_i.command_waits && waited_q != '0 && waited_q == purge_i.stall_limit && !purges_o)
  );

  always_ff @(posedge clk_i) begin
    if (info_taken_i) assert (rst_i || voids_q <= frames_q) else $error("more frames are void than there are");
  end
endmodule
