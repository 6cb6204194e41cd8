// Judges one request packet. The checks stand in the order in which they apply.
module hca_responder_rules
  import hca_layout_pkg::*, hca_roce_pkg::*, hca_pkg::*, hca_responder_pkg::*;
#(
    parameter bit IMMEDIATE = 1
) (
    input logic clk_i,
    input logic judge_i,

    input frame_t             frame_i,
    input responder_setting_t setting_i,
    input responder_t         qp_i,
    input logic               dead_i,
    input logic               has_receive_i,
    input length_t            room_i,  // The receive has at least this length
    input logic               room_exact_i,
    input logic               cq_has_room_i,
    input reads_t             reads_answered_i,
    input logic               key_allows_i,

    output verdict_t verdict_o
);
  op_traits_t packet;
  reth_t reth;
  deth_t deth;
  logic reliable, datagram, unused;

  assign packet   = frame_i.traits;
  assign reth     = frame_i.extension;
  assign deth     = frame_i.extension;
  assign reliable = setting_i.service == SERVICE_RC;
  assign datagram = setting_i.service == SERVICE_UD;
  assign unused   = ^{frame_i, setting_i, qp_i, packet, reth, deth};

  function automatic logic is_known();
    if (packet.response || packet.ieth || (packet.immediate && !IMMEDIATE)) return 1'b0;
    return reliable ? packet.rc : datagram ? packet.ud : packet.uc;
  endfunction

  // UC starts afresh with any First or Only.
  function automatic logic is_in_order();
    if (packet.first) return !reliable || !(qp_i.in_send || qp_i.in_write);
    return packet.send ? qp_i.in_send : qp_i.in_write;
  endfunction

  function automatic logic is_permitted();
    return packet.send || (packet.write ? setting_i.remote_write : packet.read ? setting_i.remote_read : setting_i.remote_atomic);
  endfunction

  function automatic logic has_good_length();
    span_t mtu = mtu_bytes(setting_i.mtu);
    logic [31:0] remaining = packet.first ? reth.length : 32'(qp_i.remaining);
    if (packet.atomic) return frame_i.length == '0 && reth.address[2:0] == '0;
    if (packet.read) return frame_i.length == '0 && reth.length <= MAX_MESSAGE_BYTES;
    if (packet.last ? frame_i.length > mtu || (frame_i.length == '0 && !packet.first) : frame_i.length != mtu) return 1'b0;
    if (packet.send) return 1'b1;
    return remaining <= MAX_MESSAGE_BYTES && (packet.last ? remaining == 32'(frame_i.length) : remaining > 32'(frame_i.length));
  endfunction

  function automatic logic needs_key();
    return packet.atomic || (packet.write && !packet.first) || (!packet.send && reth.length != '0);
  endfunction

  function automatic logic fits_receive();
    length_t offset = datagram ? length_t'(GRH_BYTES) : packet.first ? '0 : qp_i.offset;
    return offset + length_t'(frame_i.length) <= room_i;
  endfunction

  task automatic drop(action_e action, counter_e counter);
    verdict_o.action <= action;
    verdict_o.counts <= count(counter);
  endtask

  task automatic refuse(logic [7:0] syndrome, event_e cause);
    verdict_o.syndrome <= syndrome;
    verdict_o.cause    <= cause;
    if (reliable) verdict_o.action <= DO_FAIL;
    else drop(DO_ABANDON, COUNTER_DROP_INVALID);
  endtask

  task automatic not_ready(counter_e counter);
    verdict_o.syndrome <= {SYNDROME_RNR, setting_i.min_rnr_timer};
    if (reliable) verdict_o.action <= DO_NAK;
    else drop(DO_ABANDON, counter);
  endtask

  always_ff @(posedge clk_i) begin
    if (judge_i) begin
      automatic logic ready = frame_i.known && qp_i.started && !dead_i && setting_i.state != STATE_RESET;
      automatic logic matching = frame_i.opcode.transport == 3'(setting_i.service) &&
          (datagram ? deth.qkey == setting_i.qkey : frame_i.source_ip == setting_i.peer_ip);
      automatic logic takes = packet.send ? packet.first : packet.immediate && !setting_i.imm_without_recv;
      automatic logic notifies = packet.write
          ? packet.last && (packet.immediate ? setting_i.imm_without_recv : setting_i.notify_writes)
          : setting_i.notify_reads && (packet.atomic || (packet.read && reth.length != '0));
      automatic reads_t reads = qp_i.reads_accepted - reads_answered_i;

      verdict_o <= '{
          action: DO_ACCEPT, counts: '0, syndrome: NAK_SEQUENCE, cause: EVENT_QP_FATAL, for_qp: ready && matching,
          takes: takes, notifies: notifies
      };
      if (!ready) drop(DO_IGNORE, COUNTER_DROP_NOT_READY);
      else if (!matching) drop(DO_IGNORE, COUNTER_DROP_MISMATCH);
      else if (reliable && psn_before(frame_i.psn, qp_i.expected_psn)) begin
        drop(packet.read && !has_good_length() ? DO_IGNORE : DO_REPEAT, COUNTER_DUPLICATES);
      end else if (reliable && frame_i.psn != qp_i.expected_psn) drop(qp_i.nak_sent ? DO_IGNORE : DO_NAK, COUNTER_DROP_SEQUENCE);
      else if (!is_known()) refuse(NAK_INVALID, EVENT_QP_REQ_ERR);
      else if (!reliable && !packet.first && (frame_i.psn != qp_i.expected_psn || !is_in_order())) begin
        drop(DO_ABANDON, COUNTER_DROP_SEQUENCE);
      end else if (!is_in_order()) refuse(NAK_INVALID, EVENT_QP_REQ_ERR);
      else if (!is_permitted()) refuse(NAK_INVALID, EVENT_QP_ACCESS_ERR);
      else if ((packet.read || packet.atomic) && reads >= setting_i.max_reads) refuse(NAK_INVALID, EVENT_QP_ACCESS_ERR);
      else if (takes && !has_receive_i) not_ready(COUNTER_DROP_NO_RECEIVE);
      else if (notifies && !cq_has_room_i) not_ready(COUNTER_DROP_CQ_FULL);
      else if (!has_good_length()) refuse(NAK_INVALID, EVENT_QP_ACCESS_ERR);
      else if (needs_key() && !key_allows_i) refuse(NAK_ACCESS, EVENT_QP_ACCESS_ERR);
      // On RC a receive that is too short fails later. UC and UD must keep it, so they have to know now.
      else if (!reliable && packet.send && !fits_receive()) begin
        if (room_exact_i) drop(DO_ABANDON, COUNTER_DROP_INVALID);
        else verdict_o.action <= DO_PROBE;
      end
    end
  end
endmodule
