// Makes the replier's packets and queues them for the gather stage. Nothing here waits: the replier has seen to a
// place in the queue. A response may start every second cycle, and is queued three cycles later.
// Its entry may be gone by the time that it is purged, so it carries a ticket, under which its origin is kept.
module hca_response_builder
  import hca_layout_pkg::*, hca_roce_pkg::*, hca_pkg::*, hca_replier_pkg::*;
#(
    parameter int QUEUED = 4,
    parameter string RAM_STYLE = "block"
) (
    input logic clk_i,
    input logic rst_i,

    input number_t    qpn_i,
    input number_t    pd_i,
    input logic [2:0] mtu_i,

    // An ACK or NAK, only while no response is being built
    input  logic        ack_i,
    input  psn_t        psn_i,
    input  logic [7:0]  syndrome_i,
    input  logic [23:0] msn_i,
    output logic        busy_o,

    input logic        respond_i,
    input logic        ask_again_i,  // In its place: a sequence NAK for the slot
    input logic        fresh_i,
    input logic        single_i,
    input history_t    history_i,  // These two come two cycles later. Unless it is single, they stand until built_o
    input read_entry_t entry_i,

    input  logic    redeem_i,
    input  ticket_t ticket_i,
    output origin_t origin_o,  // From the next cycle on

    // What became of a READ that is not single
    output logic         built_o,
    output logic         last_o,  // Of what was asked for
    output logic         last_psn_o,  // Of the original
    output read_cursor_t cursor_o,  // In the next cycle

    output tx_request_t tx_request_o,
    output logic        tx_request_valid_o,
    input  logic        tx_request_ready_i,
    output logic        frees_o,  // A packet has left

    output logic active_o
);
  typedef struct packed {
    number_t    qpn, pd;
    logic [2:0] mtu;
    logic       fresh, single, asks_again;
  } turn_t;

  typedef struct packed {
    number_t     qpn, pd;
    ticket_t     ticket;
    op_e         operation;
    logic        replay;
    psn_t        psn;
    logic [7:0]  syndrome;
    logic [23:0] msn;
    span_t       length;
    length_t     read_length;
    logic [31:0] key;
    logic [63:0] operand;  // The payload's address, or what an atomic found
  } response_t;

  turn_t turn_q;
  response_t planned_q, made, queued;
  psn_t ordinal_q, last_packet_q;
  ticket_t ticket_q;
  logic [23:0] msn_q;
  length_t length, following_q;  // The second is where the original's next packet starts
  logic reading_q, planning_q, planned_valid_q, fresh_q, single_q, queued_valid, unused_room;

  assign length     = length_of(history_i);
  assign busy_o     = reading_q || planning_q || planned_valid_q;
  assign built_o    = planned_valid_q && !single_q;
  assign last_psn_o = ordinal_q == last_packet_q;
  assign active_o   = busy_o || frees_o || (queued_valid && !tx_request_valid_o);

  function automatic op_e operation(logic last);
    if (turn_q.asks_again) return OP_ACKNOWLEDGE;
    if (history_i.atomic) return OP_ATOMIC_ACKNOWLEDGE;
    if (entry_i.cursor.starts) return last ? OP_READ_RESPONSE_ONLY : OP_READ_RESPONSE_FIRST;
    return last ? OP_READ_RESPONSE_LAST : OP_READ_RESPONSE_MIDDLE;
  endfunction

  always_ff @(posedge clk_i) begin
    {reading_q, planning_q, planned_valid_q} <= rst_i ? '0 : {respond_i || ask_again_i, reading_q, planning_q};
    if (respond_i || ask_again_i) begin
      turn_q <= '{qpn: qpn_i, pd: pd_i, mtu: mtu_i, fresh: fresh_i && respond_i, single: single_i || ask_again_i, asks_again: ask_again_i};
      msn_q  <= msn_i;
    end
    if (rst_i) ticket_q <= '0;
    else if (planning_q) ticket_q <= ticket_q + 1'b1;

    if (planning_q) begin
      automatic logic last = entry_i.cursor.rest <= length_t'(mtu_bytes(turn_q.mtu));
      planned_q <= '{
          qpn: turn_q.qpn, pd: turn_q.pd, ticket: ticket_q, operation: operation(last), replay: !turn_q.fresh && !turn_q.asks_again,
          psn: history_i.psn + (turn_q.asks_again ? '0 : entry_i.cursor.ordinal),
          syndrome: turn_q.asks_again ? NAK_SEQUENCE : SYNDROME_ACK, msn: turn_q.asks_again ? msn_q : entry_i.msn,
          length: turn_q.asks_again ? '0 : last ? span_t'(entry_i.cursor.rest) : mtu_bytes(turn_q.mtu),
          read_length: length, key: entry_i.key, operand: entry_i.operand + 64'(entry_i.cursor.offset)
      };
      last_o        <= last;
      fresh_q       <= turn_q.fresh;
      single_q      <= turn_q.single;
      ordinal_q     <= entry_i.cursor.ordinal;
      last_packet_q <= last_packet(length, turn_q.mtu);
      following_q   <= packet_offset(entry_i.cursor.ordinal + 1'b1, turn_q.mtu);
    end

    // After a duplicate's last packet, whatever follows is the rest of the original.
    if (built_o) begin
      cursor_o <= '{
          starts: last_o, ordinal: ordinal_q + 1'b1,
          offset: last_o ? following_q : entry_i.cursor.offset + length_t'(planned_q.length),
          rest: last_o ? length - following_q : entry_i.cursor.rest - length_t'(planned_q.length)
      };
    end
  end

  hca_ram #(.data_t(origin_t), .address_t(ticket_t), .DEPTH(TICKETS), .RAM_STYLE(RAM_STYLE)) u_origins (
      .clk_i, .write_i(planning_q), .write_address_i(ticket_q), .write_data_i(origin_t'{key: entry_i.key, operand: entry_i.operand}),
      .read_i(redeem_i), .read_address_i(ticket_i), .read_data_o(origin_o)
  );

  always_comb begin
    made = planned_q;
    if (!planned_valid_q) begin
      {made.qpn, made.operation, made.psn, made.syndrome, made.msn} = {qpn_i, OP_ACKNOWLEDGE, psn_i, syndrome_i, msn_i};
      made.length = '0;
    end
    if (!(planned_valid_q && fresh_q && last_psn_o)) made.read_length = '0;
  end

  hca_fifo #(.data_t(response_t), .DEPTH(QUEUED), .FULL(QUEUED - 2)) u_queue (
      .clk_i, .rst_i, .data_i(made), .valid_i(planned_valid_q || ack_i), .ready_o(unused_room),
      .data_o(queued), .valid_o(queued_valid), .ready_i(!tx_request_valid_o)
  );

  function automatic tx_request_t request_of(response_t response);
    tx_request_t request = '0;
    request.packet.opcode           = '{transport: 3'(SERVICE_RC), operation: response.operation};
    request.packet.psn              = response.psn;
    request.packet.length           = response.length;
    request.packet.extension        = aeth_t'{syndrome: response.syndrome, msn: response.msn, original: response.operand, rest: '0};
    request.packet.done.qpn         = response.qpn;
    request.packet.done.psn         = response.psn;
    request.packet.done.index       = index_t'(response.ticket);
    request.packet.done.is_ack      = response.operation == OP_ACKNOWLEDGE;
    request.packet.done.replay      = response.replay;
    request.packet.done.read_length = response.read_length;
    // After a READ response has failed, only the NAK that says so gets through.
    request.packet.done.kind        = is_fatal(response.syndrome) ? DONE_NONE : DONE_RESPONSE;
    request.walk.mode               = WALK_REGION;
    request.walk.right              = RIGHT_REMOTE_READ;
    request.walk.pd                 = response.pd;
    request.walk.qpn                = response.qpn;
    request.walk.key                = response.key;
    request.walk.address            = response.operand;
    request.walk.length             = response.length;
    return request;
  endfunction

  always_ff @(posedge clk_i) begin
    if (queued_valid && !tx_request_valid_o) tx_request_o <= request_of(queued);
    tx_request_valid_o <= !rst_i && (tx_request_valid_o ? !tx_request_ready_i : queued_valid);
    frees_o            <= !rst_i && tx_request_valid_o && tx_request_ready_i;
  end

  // ---- Promises

  hca_stream_check #(tx_request_t) u_request_check (
      .clk_i, .rst_i, .data_i(tx_request_o), .valid_i(tx_request_valid_o), .ready_i(tx_request_ready_i)
  );

  always_ff @(posedge clk_i) begin
    if (ack_i) assert (rst_i || !busy_o) else $error("an ACK has passed a response");
    if (planning_q && !turn_q.asks_again) begin
      assert (rst_i || 32'(entry_i.cursor.offset) + 32'(entry_i.cursor.rest) <= 32'(length))
      else $error("a response reaches outside its READ");
    end
  end
endmodule
