// Cuts bursts at each multiple of MAX_BURST_BYTES, a piece a cycle, and tells of each piece that the bus finishes
// whether it ends its burst. The bus may finish them in any order between IDs.
module hca_burst_splitter
  import hca_shell_pkg::*;
#(
    parameter int DATA_WIDTH = 512,
    parameter int MAX_BURST_BYTES = 256
) (
    input logic clk_i,
    input logic rst_i,

    input  burst_t burst_i,
    input  logic   burst_valid_i,
    output logic   burst_ready_o,

    output burst_t piece_o,
    output logic   piece_valid_o,
    input  logic   piece_ready_i,

    // Of the oldest unfinished piece with this ID
    input  id_t  id_i,
    output logic known_o,  // There is one
    output logic ends_burst_o,
    input  logic finished_i
);
  localparam int LOG_BYTES = $clog2(DATA_WIDTH / 8);
  localparam int IDS = 2 ** $bits(id_t);
  localparam int PIECES = 128;  // Unfinished, for each ID
  localparam logic [11:0] WITHIN = 12'(MAX_BURST_BYTES - 1);

  burst_t rest_q;
  logic [11:0] offset;
  logic [8:0] most;  // The len that reaches the next boundary
  logic [IDS-1:0] room_q, known, ends_burst;
  logic valid_q, waits_q, last, issues;

  assign offset = rest_q.address[11:0];
  assign most   = 9'((~offset & WITHIN) >> LOG_BYTES);
  assign last   = 9'(rest_q.len) <= most;

  // No piece is offered that could not be remembered. `room_q` is a cycle old, which the queues' slack allows for.
  assign piece_o       = '{id: rest_q.id, address: rest_q.address, len: last ? rest_q.len : 8'(most)};
  assign piece_valid_o = valid_q && (room_q[rest_q.id] || waits_q);
  assign issues        = piece_valid_o && piece_ready_i;
  assign burst_ready_o = !valid_q || (issues && last);

  always_ff @(posedge clk_i) begin
    if (burst_ready_o) rest_q <= burst_i;
    else if (issues) begin
      rest_q <= '{id: rest_q.id, address: {rest_q.address[63:12], (offset | WITHIN) + 1'b1}, len: rest_q.len + ~8'(most)};
    end
    valid_q <= !rst_i && (burst_valid_i || !burst_ready_o);
    waits_q <= !rst_i && piece_valid_o && !piece_ready_i;
  end

  for (genvar id = 0; id < IDS; id++) begin : g_id
    logic room;

    hca_fifo #(.data_t(logic), .DEPTH(PIECES), .SLACK(2)) u_pieces (
        .clk_i, .rst_i, .data_i(last), .valid_i(issues && rest_q.id == id_t'(id)), .ready_o(room),
        .data_o(ends_burst[id]), .valid_o(known[id]), .ready_i(finished_i && id_i == id_t'(id))
    );

    always_ff @(posedge clk_i) room_q[id] <= room;
  end

  assign known_o      = known[id_i];
  assign ends_burst_o = ends_burst[id_i];

  // ---- Promises

  hca_stream_check #(.data_t(burst_t)) u_check (
      .clk_i, .rst_i, .data_i(piece_o), .valid_i(piece_valid_o), .ready_i(piece_ready_i)
  );

  always_ff @(posedge clk_i) begin
    if (issues) assert (rst_i || 9'(piece_o.len) <= most) else $error("a piece crosses a boundary");
  end
endmodule
