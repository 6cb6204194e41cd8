// Finds the pieces of memory that one packet's payload lies in. Of a list it checks the WQE's header, skips the SGEs
// before the packet, one a cycle, and offers a piece of each that the packet touches. A list of one SGE takes three
// cycles; a walk that has no list is one piece, and takes one.
module hca_list_reader
  import hca_layout_pkg::*, hca_pkg::*;
(
    input logic clk_i,
    input logic rst_i,

    input  walk_t walk_i,
    input  logic  walk_valid_i,
    output logic  walk_ready_o,  // No earlier walk needs its WQE any more

    output logic      read_o,
    output line_t     read_line_o,
    input  wqe_line_t line_i,

    input  logic    room_i,  // A piece may be made
    output piece_t  piece_o,
    output lookup_t lookup_o,  // For the whole of the piece's SGE
    output logic    piece_valid_o,
    input  logic    piece_ready_i,

    output logic active_o
);
  typedef enum logic [1:0] {IDLE, HEAD, CUT, OFFER} step_e;

  typedef struct packed {
    logic       probe, receive, exact;
    logic [2:0] log_lines;
    index_t     index;
  } expected_t;

  step_e state_q;
  expected_t expected_q;
  wqe_control_t control, control_q;
  sge_t sge;
  line_t line_q;  // The line after line_i
  logic [1:0] slot, slot_q;  // Of the next SGE, in line_i
  logic [5:0] left_q;  // SGEs, `sge` included
  logic [31:0] start_q, stop_q;  // The bytes still to find, counting from the start of `sge`
  logic takes, cuts, passes, offered, advances, first_q, error_q, unused;

  assign control = line_i.data[$bits(control)-1:0];
  assign sge     = lookup_o.sge;
  assign slot    = state_q == HEAD ? list_start(control.opcode) : slot_q;
  assign unused  = ^{control_q, sge};

  assign piece_valid_o = state_q == OFFER;
  assign offered       = piece_valid_o && piece_ready_i;
  assign walk_ready_o  = room_i && (state_q == IDLE || (offered && piece_o.last));
  assign takes         = walk_valid_i && walk_ready_o;
  assign cuts          = state_q == CUT && room_i;
  assign passes        = start_q >= sge.length;
  assign advances      = state_q == HEAD || (cuts && passes) || (offered && !piece_o.last);
  assign active_o      = takes || state_q == HEAD || cuts || offered;

  assign read_o      = (takes && walk_i.mode inside {WALK_LIST, WALK_PROBE}) || (advances && slot == '1);
  assign read_line_o = state_q == IDLE || (piece_valid_o && piece_o.last) ? walk_i.line : line_q;

  function automatic status_e check();
    logic corrupt = control_q.index != expected_q.index || control_q.is_inline ||
        (control_q.opcode == WORK_RECV) != expected_q.receive ||
        !list_fits(control_q.opcode, control_q.sge_count, expected_q.log_lines);
    if (error_q || corrupt) return STATUS_LOC_QP_OP_ERR;
    if (expected_q.probe) return STATUS_SUCCESS;
    if (first_q && (stop_q > control_q.length || (expected_q.exact && stop_q != control_q.length))) return STATUS_LOC_LEN_ERR;
    return left_q == '0 ? STATUS_LOC_QP_OP_ERR : STATUS_SUCCESS;
  endfunction

  always_ff @(posedge clk_i) begin
    if (rst_i) state_q <= IDLE;
    else if (takes) begin
      state_q <= walk_i.mode inside {WALK_LIST, WALK_PROBE} ? HEAD : OFFER;
      piece_o <= '{
          kind: walk_i.mode == WALK_BUS ? PIECE_BUS : PIECE_REMOTE, status: STATUS_SUCCESS, last: 1'b1,
          length: walk_i.length, skip: '0, head: '0
      };
    end else if (state_q == HEAD) state_q <= CUT;
    else if (cuts) begin
      automatic status_e status = check();
      automatic logic stops = status != STATUS_SUCCESS || expected_q.probe;
      automatic logic last = stop_q <= sge.length;
      state_q <= stops || !passes ? OFFER : CUT;
      piece_o <= '{
          kind: stops ? PIECE_EMPTY : PIECE_LOCAL, status: status, last: stops || last,
          length: last ? span_t'(stop_q) - span_t'(start_q) : span_t'(sge.length) - span_t'(start_q),
          skip: length_t'(start_q),
          head: '{work: error_q || control_q.index != expected_q.index ? WORK_RECV : control_q.opcode, length: control_q.length}
      };
    end else if (offered) state_q <= piece_o.last ? IDLE : CUT;
  end

  always_ff @(posedge clk_i) begin
    if (takes) begin
      expected_q <= '{
          probe: walk_i.mode == WALK_PROBE, receive: walk_i.receive, exact: walk_i.exact, log_lines: walk_i.log_lines,
          index: walk_i.index
      };
      lookup_o <= '{
          right: walk_i.right, pd: walk_i.pd, qpn: walk_i.qpn,
          sge: '{key: walk_i.key, length: 32'(walk_i.length), address: walk_i.address}
      };
      line_q   <= walk_i.line + 1'b1;
      start_q  <= 32'(walk_i.offset);
      stop_q   <= 32'(walk_i.offset) + 32'(walk_i.length);
    end else if (advances) begin
      lookup_o.sge <= line_i.data[$bits(sge_t)*slot+:$bits(sge_t)];
      error_q      <= line_i.error;
      first_q      <= state_q == HEAD;
      slot_q       <= slot + 1'b1;
      if (slot == '1) line_q <= line_q + 1'b1;
      if (state_q == HEAD) begin
        control_q <= control;
        left_q    <= control.sge_count;
      end else begin
        left_q  <= left_q - 1'b1;
        start_q <= piece_valid_o ? '0 : start_q - sge.length;
        stop_q  <= stop_q - sge.length;
      end
    end
  end

  // ---- Promises

  hca_stream_check #(piece_t) u_piece_check (.clk_i, .rst_i, .data_i(piece_o), .valid_i(piece_valid_o), .ready_i(piece_ready_i));
endmodule
