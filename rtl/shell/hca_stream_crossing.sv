// Takes a stream from one clock to another, through a queue in distributed RAM. Every output is a register.
// With 16 entries it keeps up with the slower clock. hca_shell.xdc finds `crossed_q` by name.
module hca_stream_crossing
  import hca_shell_pkg::*;
#(
    parameter type data_t = logic,
    parameter int DEPTH = 16  // A power of two
) (
    input  logic   in_clk_i,
    input  reset_t in_reset_i,
    input  data_t  data_i,
    input  logic   valid_i,
    output logic   ready_o,

    input  logic   out_clk_i,
    input  reset_t out_reset_i,
    output data_t  data_o,
    output logic   valid_o,
    input  logic   ready_i
);
  localparam int BITS = $clog2(DEPTH);
  typedef logic [BITS:0] count_t;

  (* ram_style = "distributed" *) logic [$bits(data_t)-1:0] memory_q[DEPTH];
  data_t crossed_q;
  count_t written, written_seen, read, read_seen, used;
  logic writes, reads;

  assign writes = valid_i && ready_o && !in_reset_i.hold;
  assign used   = written - read_seen;

  always_ff @(posedge in_clk_i) begin
    if (writes) memory_q[written[BITS-1:0]] <= data_i;
    ready_o <= !in_reset_i.hold && used != count_t'(DEPTH) && !(writes && used == count_t'(DEPTH - 1));
  end

  hca_count_crossing #(.WIDTH(BITS + 1)) u_written (
      .in_clk_i, .in_reset_i, .step_i(writes), .in_count_o(written),
      .out_clk_i, .out_hold_i(out_reset_i.hold), .out_count_o(written_seen)
  );

  hca_count_crossing #(.WIDTH(BITS + 1)) u_read (
      .in_clk_i(out_clk_i), .in_reset_i(out_reset_i), .step_i(reads), .in_count_o(read),
      .out_clk_i(in_clk_i), .out_hold_i(in_reset_i.hold), .out_count_o(read_seen)
  );

  assign reads  = read != written_seen && (!valid_o || ready_i);
  assign data_o = crossed_q;

  always_ff @(posedge out_clk_i) begin
    if (reads) crossed_q <= memory_q[read[BITS-1:0]];
    valid_o <= !out_reset_i.hold && (reads || (valid_o && !ready_i));
  end

  // ---- Promises

  hca_stream_check #(.data_t(data_t)) u_check (
      .clk_i(out_clk_i), .rst_i(out_reset_i.hold), .data_i(data_o), .valid_i(valid_o), .ready_i
  );

  always_ff @(posedge in_clk_i) begin
    if (writes) assert (!used[BITS]) else $error("an entry came to a full queue");
  end
endmodule
