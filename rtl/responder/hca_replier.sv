// Sends what the responder owes, in request order: READ responses, atomic results, and behind them one ACK or NAK.
// The last MAX_READS READs and atomics of each QP stay on record for duplicates. QPs take turns, a packet each.
// It always takes its input, however long the wire is busy: an ACK that has not left is replaced by the next.
module hca_replier
  import hca_layout_pkg::*, hca_roce_pkg::*, hca_pkg::*;
#(
    parameter int NUM_QPS = 4,
    parameter string RAM_STYLE = "block"
) (
    input logic clk_i,
    input logic rst_i,

    input  control_t control_i,
    input  logic     control_valid_i,
    output logic     control_ready_o,

    // Replies that have waited for memory, and those that need not
    input  reply_t  late_i,
    input  number_t late_qpn_i,
    input  logic    late_valid_i,
    output logic    late_ready_o,
    input  reply_t  early_i,
    input  number_t early_qpn_i,
    input  logic    early_valid_i,
    output logic    early_ready_o,

    output number_t answered_qpn_o,
    output reads_t  answered_o,
    output logic    answered_valid_o,

    output tx_request_t order_o,
    output logic   order_valid_o,
    input  logic   order_ready_i,

    output logic active_o
);
  typedef logic [$clog2(MAX_READS)-1:0] slot_t;
  typedef logic [$clog2(NUM_QPS*MAX_READS)-1:0] address_t;

  typedef struct packed {
    logic       in_reset;
    logic [2:0] mtu;
    number_t    pd;
  } setting_t;

  typedef struct packed {
    logic                 closed;  // The QP has failed: no new reply but a fatal NAK is taken
    logic                 ack_due;
    logic [7:0]           syndrome;
    psn_t                 psn;
    logic [23:0]          msn;
    reads_t               answered, recorded;  // The second stops at MAX_READS
    slot_t                next;
    logic [MAX_READS-1:0] due;
  } replier_t;

  typedef struct packed {
    logic        atomic;
    logic        fresh;  // Its last PSN has never been answered
    logic        starts;  // The next packet is a First or Only
    psn_t        psn, ordinal;  // Of the first packet; of the next, counting from there
    logic [23:0] msn;
    length_t     length;
    length_t     offset, stop;  // The bytes still to send. A duplicate may ask for any of the original's
    logic [31:0] key;
    logic [63:0] operand;
  } entry_t;

  typedef enum logic [2:0] {IDLE, LOAD, FETCH, MATCH, BOUND, PLAN, EMIT} step_e;
  typedef enum logic [1:0] {NOTHING, REPLY, CONTROL, TURN} source_e;

  step_e state_q;
  source_e source, source_q;
  number_t qpn, qpn_q, turn_qpn;
  setting_t setting;
  replier_t stored, qp_q;
  reply_t reply_q;
  entry_t entry, entry_q;
  slot_t slot_q;
  reads_t searched_q;
  span_t length_q;
  logic last_q, last_psn_q, dirty_q, entry_dirty_q, turn_valid, start, unused;

  always_comb begin
    if (control_valid_i) {source, qpn} = {CONTROL, control_i.number};
    else if (late_valid_i) {source, qpn} = {REPLY, late_qpn_i};
    else if (early_valid_i) {source, qpn} = {REPLY, early_qpn_i};
    else {source, qpn} = {turn_valid && !order_valid_o ? TURN : NOTHING, turn_qpn};
  end

  assign start            = state_q == IDLE && source != NOTHING;
  assign late_ready_o     = state_q == IDLE && !control_valid_i;
  assign early_ready_o    = late_ready_o && !late_valid_i;
  assign control_ready_o  = state_q == LOAD && source_q == CONTROL;
  assign answered_qpn_o   = qpn_q;
  assign answered_o       = qp_q.answered;
  assign answered_valid_o = dirty_q;
  assign active_o         = start || state_q != IDLE;
  assign unused           = ^control_i;

  hca_ram #(.data_t(setting_t), .DEPTH(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_settings (
      .clk_i, .write_i(control_i.store_qp), .write_address_i(control_i.number),
      .write_data_i({control_i.given.state == STATE_RESET, control_i.given.mtu, control_i.given.pd}),
      .read_i(start), .read_address_i(qpn), .read_data_o(setting)
  );

  hca_ram #(.data_t(replier_t), .DEPTH(NUM_QPS), .FORWARD(1), .RAM_STYLE(RAM_STYLE)) u_repliers (
      .clk_i, .write_i(dirty_q), .write_address_i(qpn_q), .write_data_i(qp_q),
      .read_i(start), .read_address_i(qpn), .read_data_o(stored)
  );

  hca_ram #(.data_t(entry_t), .address_t(address_t), .DEPTH(NUM_QPS * MAX_READS), .RAM_STYLE(RAM_STYLE)) u_entries (
      .clk_i, .write_i(entry_dirty_q), .write_address_i(address_t'({qpn_q, slot_q})), .write_data_i(entry_q),
      .read_i(state_q == FETCH), .read_address_i(address_t'({qpn_q, slot_q})), .read_data_o(entry)
  );

  hca_work_set #(.NUM_QPS(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_turns (
      .clk_i, .rst_i, .wipe_i(control_i.wipe), .wipe_qpn_i(control_i.number),
      .add_i(dirty_q && !setting.in_reset && (qp_q.ack_due || qp_q.due != '0)), .add_qpn_i(qpn_q),
      .qpn_o(turn_qpn), .valid_o(turn_valid), .ready_i(start && source == TURN)
  );

  // The slot about to be overwritten holds the oldest entry.
  function automatic slot_t oldest(logic [MAX_READS-1:0] due, slot_t next);
    logic [MAX_READS-1:0] by_age = MAX_READS'({due, due} >> next);
    slot_t age = '0;
    for (int i = MAX_READS - 1; i >= 0; i--) if (by_age[i]) age = slot_t'(i);
    return next + age;
  endfunction

  task automatic finish();
    dirty_q <= 1'b1;
    state_q <= IDLE;
  endtask

  task automatic send(op_e operation, psn_t psn, logic [7:0] syndrome, logic [23:0] msn);
    order_o                   <= '0;
    order_o.packet.opcode     <= {3'(SERVICE_RC), operation};
    order_o.packet.psn        <= psn;
    order_o.packet.extension  <= {syndrome, msn, entry.operand, 128'd0};
    order_o.packet.done.qpn <= qpn_q;
    order_o.packet.done.psn <= psn;
    order_valid_o             <= 1'b1;
    // After a READ response has failed, only the NAK that says so gets through.
    if (!is_fatal(syndrome)) order_o.packet.done.kind <= DONE_RESPONSE;
  endtask

  task automatic send_ack(psn_t psn, logic [7:0] syndrome, logic [23:0] msn);
    send(OP_ACKNOWLEDGE, psn, syndrome, msn);
    order_o.packet.done.is_ack <= 1'b1;
    qp_q.ack_due                 <= 1'b0;
  endtask

  task automatic take_reply();
    unique case (reply_q.kind)
      // Its response covers every packet before it.
      REPLY_READ, REPLY_ATOMIC: begin
        entry_q <= '{
            atomic: reply_q.kind == REPLY_ATOMIC, fresh: 1'b1, starts: 1'b1, psn: reply_q.psn, ordinal: '0,
            msn: reply_q.msn, length: reply_q.length, offset: '0, stop: reply_q.length, key: reply_q.key,
            operand: reply_q.operand
        };
        entry_dirty_q         <= 1'b1;
        slot_q                <= stored.next;
        qp_q.due[stored.next] <= 1'b1;
        qp_q.next             <= stored.next + 1'b1;
        qp_q.recorded         <= stored.recorded + reads_t'(stored.recorded != reads_t'(MAX_READS));
        qp_q.ack_due          <= 1'b0;
        qp_q.msn              <= reply_q.msn;
      end

      // The last ACK says all that the purged one did. A QP that has been failed since has none.
      REPLY_ACK_PURGED: qp_q.ack_due <= stored.syndrome != '0;

      REPLY_READ_AGAIN, REPLY_ATOMIC_AGAIN, REPLY_DATA_PURGED:
      if (stored.recorded != '0) begin
        slot_q     <= stored.next - 1'b1;
        searched_q <= reads_t'(1);
        dirty_q    <= 1'b0;
        state_q    <= FETCH;
      end

      // The ACK of a duplicate says less than anything that is already due.
      default:
      if (reply_q.kind != REPLY_ACK_AGAIN || !stored.ack_due) begin
        automatic logic [23:0] msn = reply_q.kind == REPLY_ABORT ? stored.msn : reply_q.msn;
        qp_q.ack_due  <= 1'b1;
        qp_q.syndrome <= reply_q.syndrome;
        qp_q.psn      <= reply_q.psn;
        qp_q.msn      <= msn;
        qp_q.closed   <= is_fatal(reply_q.syndrome);
        if (reply_q.kind == REPLY_ABORT) qp_q.due <= '0;
        if (stored.due == '0 && !order_valid_o && !turn_valid) send_ack(reply_q.psn, reply_q.syndrome, msn);
      end
    endcase
  endtask

  task automatic send_response();
    op_e opening = last_q ? OP_READ_RESPONSE_ONLY : OP_READ_RESPONSE_FIRST;
    op_e following = last_q ? OP_READ_RESPONSE_LAST : OP_READ_RESPONSE_MIDDLE;
    send(entry.atomic ? OP_ATOMIC_ACKNOWLEDGE : entry.starts ? opening : following, entry.psn + entry.ordinal, SYNDROME_ACK, entry.msn);
    order_o.packet.length             <= length_q;
    order_o.packet.done.read_length <= last_psn_q && entry.fresh ? entry.length : '0;
    order_o.walk.mode                 <= WALK_REGION;
    order_o.walk.right                <= RIGHT_REMOTE_READ;
    order_o.walk.pd                   <= setting.pd;
    order_o.walk.key                  <= entry.key;
    order_o.walk.address              <= entry.operand + 64'(entry.offset);
    order_o.walk.length               <= length_q;

    entry_q         <= entry;
    entry_q.starts  <= last_q;
    entry_q.ordinal <= entry.ordinal + 1'b1;
    entry_q.offset  <= entry.offset + length_t'(length_q);
    entry_dirty_q   <= 1'b1;
    if (last_q && entry.fresh && !last_psn_q) begin
      // A duplicate has cut in and asked for less. The rest of the original is still owed.
      entry_q.offset <= packet_offset(entry.ordinal + 1'b1, setting.mtu);
      entry_q.stop   <= entry.length;
    end else if (last_q) begin
      entry_q.fresh    <= 1'b0;
      qp_q.due[slot_q] <= 1'b0;
      qp_q.answered    <= qp_q.answered + reads_t'(entry.fresh);
    end
  endtask

  // A duplicate READ must keep to the original's key, bytes and PSNs. This is the half of that check that concerns
  // its start. A duplicate atomic has no length, and gets the saved result whatever it says.
  task automatic match_duplicate();
    logic [63:0] offset = entry.atomic ? '0 : reply_q.operand - entry.operand;
    entry_q         <= entry;
    entry_q.starts  <= 1'b1;
    entry_q.ordinal <= reply_q.psn - entry.psn;
    entry_q.offset  <= length_t'(offset);
    if (entry.atomic || (reply_q.key == entry.key && offset <= 64'(entry.length))) state_q <= BOUND;
    else finish();
  endtask

  task automatic bound_duplicate();
    entry_q.stop <= entry_q.offset + reply_q.length;
    if (reply_q.length <= entry.length - entry_q.offset &&
        entry_q.ordinal + last_packet(reply_q.length, setting.mtu) <= last_packet(entry.length, setting.mtu)) begin
      entry_dirty_q    <= 1'b1;
      qp_q.due[slot_q] <= 1'b1;
    end
    finish();
  endtask

  // Goes back to a response that was purged, unless that is due anyway.
  task automatic rewind();
    psn_t ordinal = reply_q.psn - entry.psn;
    entry_q          <= entry;
    entry_q.starts   <= ordinal == '0;
    entry_q.ordinal  <= ordinal;
    entry_q.offset   <= packet_offset(ordinal, setting.mtu);
    entry_q.stop     <= entry.length;
    entry_dirty_q    <= !qp_q.due[slot_q] || ordinal < entry.ordinal;
    qp_q.due[slot_q] <= 1'b1;
    finish();
  endtask

  always_ff @(posedge clk_i) begin
    dirty_q       <= 1'b0;
    entry_dirty_q <= 1'b0;
    if (order_ready_i) order_valid_o <= 1'b0;

    unique case (state_q)
      IDLE:
      if (start) begin
        source_q <= source;
        qpn_q    <= qpn;
        reply_q  <= late_valid_i ? late_i : early_i;
        state_q  <= LOAD;
      end

      LOAD: begin
        qp_q <= stored;
        finish();
        if (source_q == CONTROL) begin
          if (control_i.opcode inside {COMMAND_RESET_QP, COMMAND_FAIL_QP}) qp_q <= '0;
          else dirty_q <= 1'b0;
        end else if (setting.in_reset) dirty_q <= 1'b0;
        else if (source_q == REPLY) begin
          if (!stored.closed || is_fatal(reply_q.syndrome) || is_purged(reply_q.kind)) take_reply();
        end else if (stored.due != '0) begin
          slot_q  <= oldest(stored.due, stored.next);
          dirty_q <= 1'b0;
          state_q <= FETCH;
        end else if (stored.ack_due) send_ack(stored.psn, stored.syndrome, stored.msn);
      end

      FETCH: state_q <= source_q == TURN ? PLAN : MATCH;

      // A duplicate that is no longer on record is dropped.
      MATCH:
      if ((is_purged(reply_q.kind) || entry.atomic == (reply_q.kind == REPLY_ATOMIC_AGAIN)) &&
          reply_q.psn - entry.psn <= last_packet(entry.length, setting.mtu)) begin
        if (is_purged(reply_q.kind)) rewind();
        else match_duplicate();
      end else if (searched_q == qp_q.recorded) finish();
      else begin
        slot_q     <= slot_q - 1'b1;
        searched_q <= searched_q + 1'b1;
        state_q    <= FETCH;
      end

      BOUND: bound_duplicate();

      PLAN: begin
        automatic length_t rest = entry.stop - entry.offset;
        automatic logic last = rest <= length_t'(mtu_bytes(setting.mtu));
        length_q   <= last ? span_t'(rest) : mtu_bytes(setting.mtu);
        last_q     <= last;
        last_psn_q <= entry.ordinal == last_packet(entry.length, setting.mtu);
        state_q    <= EMIT;
      end

      EMIT: begin
        send_response();
        finish();
      end

      default: ;
    endcase

    if (rst_i) begin
      state_q       <= IDLE;
      order_valid_o <= 1'b0;
    end else if (dirty_q) begin
      reads_full: cover (qp_q.due == '1);
      reads_empty: cover (qp_q.due == '0 && entry_dirty_q);
    end
  end

  // ---- Promises

  hca_stream_check #(tx_request_t) u_order_check (.clk_i, .rst_i, .data_i(order_o), .valid_i(order_valid_o), .ready_i(order_ready_i));

  always_ff @(posedge clk_i) begin
    if (state_q == PLAN) begin
      assert (rst_i || (entry.offset <= entry.stop && entry.stop <= entry.length))
      else $error("a response reaches outside its READ");
    end
  end
endmodule
