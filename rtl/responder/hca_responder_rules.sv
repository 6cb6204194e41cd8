// Judges one request packet in two cycles: the first compares, and the second goes through the checks in the order in
// which they apply. Only the region's answer comes later.
module hca_responder_rules
  import hca_layout_pkg::*, hca_roce_pkg::*, hca_pkg::*, hca_responder_pkg::*;
#(
    parameter bit IMMEDIATE = 1
) (
    input logic clk_i,
    input logic measure_i,
    input logic judge_i,

    input frame_t             frame_i,
    input responder_setting_t setting_i,
    input responder_t         qp_i,
    input logic               dead_i,
    input logic               windows_on_i,
    input logic               has_receive_i,
    input length_t            room_i,  // The receive has at least this length
    input logic               room_exact_i,
    input cq_index_t          promised_i,
    input cq_index_t          allowed_i,
    input reads_t             reads_answered_i,

    output verdict_t verdict_o,
    output advance_t advance_o
);
  typedef struct packed {
    logic ready, matching, duplicate, expected, known, in_order, permitted, good_length, needs_key;
    logic takes, notifies, has_receive, cq_has_room, too_many_reads;
    psn_t more_packets;  // Of a READ's response
  } facts_t;

  facts_t facts_q;
  length_t start_q, offset_q;
  op_traits_t packet;
  reth_t reth;
  deth_t deth;
  feth_t feth;
  logic reliable, datagram, unused;

  assign packet   = frame_i.traits;
  assign reth     = frame_i.extension;
  assign deth     = frame_i.extension;
  assign feth     = reth.immediate;
  assign reliable = setting_i.service == SERVICE_RC;
  assign datagram = setting_i.service == SERVICE_UD;
  assign unused   = ^{frame_i, setting_i, qp_i, packet, reth, deth, feth};

  function automatic logic is_known();
    if (packet.response || (packet.ieth && !windows_on_i) || (packet.immediate && !IMMEDIATE)) return 1'b0;
    return reliable ? packet.rc : datagram ? packet.ud : packet.uc;
  endfunction

  // UC starts afresh with any First or Only.
  function automatic logic is_in_order();
    if (packet.first) return !reliable || !(qp_i.in_send || qp_i.in_write);
    return packet.send ? qp_i.in_send : qp_i.in_write;
  endfunction

  // Host memory is not known to be persistent.
  function automatic logic is_permitted();
    if (packet.feth) return setting_i.remote_flush && feth.placement == PLACEMENT_GLOBAL && feth.selectivity <= SELECT_REGION;
    if (packet.confirmed) return setting_i.remote_atomic_write;
    return packet.send || (packet.write ? setting_i.remote_write : packet.read ? setting_i.remote_read : setting_i.remote_atomic);
  endfunction

  function automatic logic has_good_length();
    span_t mtu = mtu_bytes(setting_i.mtu);
    logic [31:0] remaining = packet.first ? reth.length : 32'(qp_i.remaining);
    if (packet.atomic) return frame_i.length == '0 && reth.address[2:0] == '0;
    if (packet.feth) return frame_i.length == '0;
    if (packet.confirmed) return frame_i.length == span_t'(ATOMIC_BYTES) && reth.length == ATOMIC_BYTES && reth.address[2:0] == '0;
    if (packet.read) return frame_i.length == '0 && reth.length <= MAX_MESSAGE_BYTES;
    if (packet.last ? frame_i.length > mtu || (frame_i.length == '0 && !packet.first) : frame_i.length != mtu) return 1'b0;
    if (packet.send) return 1'b1;
    return remaining <= MAX_MESSAGE_BYTES && (packet.last ? remaining == 32'(frame_i.length) : remaining > 32'(frame_i.length));
  endfunction

  function automatic facts_t facts();
    return '{
        ready: frame_i.known && qp_i.started && !dead_i && setting_i.state != STATE_RESET,
        matching: frame_i.opcode.transport == 3'(setting_i.service) &&
            (datagram ? deth.qkey == setting_i.qkey : frame_i.source_ip == setting_i.peer_ip && !frame_i.stranger),
        duplicate: psn_before(frame_i.psn, qp_i.expected_psn), expected: frame_i.psn == qp_i.expected_psn,
        known: is_known(), in_order: is_in_order(), permitted: is_permitted(), good_length: has_good_length(),
        needs_key: packet.atomic || packet.ieth || packet.feth || (packet.write && !packet.first) || (!packet.send && reth.length != '0),
        takes: packet.send ? packet.first || packet.ieth : packet.immediate && !setting_i.imm_without_recv,
        notifies: packet.write ? packet.last && (packet.immediate ? setting_i.imm_without_recv : setting_i.notify_writes)
                               : setting_i.notify_reads && (packet.atomic || (packet.read && reth.length != '0)),
        has_receive: has_receive_i,
        // A CQ has room for one more entry while fewer have been promised than its writer allows.
        cq_has_room: 1'((promised_i - allowed_i) >> ($bits(cq_index_t) - 1)),
        too_many_reads: is_recorded(packet) && reads_t'(qp_i.reads_accepted - reads_answered_i) >= setting_i.max_reads,
        more_packets: packet.read ? last_packet(length_t'(reth.length), setting_i.mtu) : '0
    };
  endfunction

  function automatic verdict_t dropped(verdict_t verdict, action_e action, counter_e counter);
    verdict.action = action;
    verdict.counts = count(counter);
    return verdict;
  endfunction

  function automatic verdict_t invalid(verdict_t verdict, event_e cause);
    verdict.syndrome = NAK_INVALID;
    verdict.cause    = cause;
    verdict.action   = DO_FAIL;
    return reliable ? verdict : dropped(verdict, DO_ABANDON, COUNTER_DROP_INVALID);
  endfunction

  function automatic verdict_t not_ready(verdict_t verdict, counter_e counter);
    verdict.syndrome = {SYNDROME_RNR, setting_i.min_rnr_timer};
    verdict.action   = DO_NAK;
    return reliable ? verdict : dropped(verdict, DO_ABANDON, counter);
  endfunction

  function automatic verdict_t judged(facts_t is);
    logic unused_facts = ^is;
    logic is_silent = qp_i.nak_sent || frame_i.before_recall;
    verdict_t verdict = '{
        action: DO_ACCEPT, counts: '0, syndrome: NAK_SEQUENCE, cause: EVENT_QP_ACCESS_ERR, for_qp: is.ready && is.matching,
        takes: is.takes, notifies: is.notifies, needs_key: 1'b0
    };
    if (frame_i.recalled) begin
      verdict.for_qp = 1'b0;
      verdict.action = !is.ready || !reliable ? DO_IGNORE : is.duplicate ? DO_REPEAT : qp_i.nak_sent && !frame_i.ack_request ? DO_IGNORE : DO_NAK;
      return verdict;
    end
    if (!is.ready) return dropped(verdict, DO_IGNORE, COUNTER_DROP_NOT_READY);
    if (!is.matching) return dropped(verdict, DO_IGNORE, COUNTER_DROP_MISMATCH);
    if (reliable && is.duplicate) return dropped(verdict, packet.read && !is.good_length ? DO_IGNORE : DO_REPEAT, COUNTER_DUPLICATES);
    if (reliable && !is.expected) return dropped(verdict, is_silent ? DO_IGNORE : DO_NAK, COUNTER_DROP_SEQUENCE);
    if (!is.known) return invalid(verdict, EVENT_QP_REQ_ERR);
    if (!reliable && !packet.first && !(is.expected && is.in_order)) return dropped(verdict, DO_ABANDON, COUNTER_DROP_SEQUENCE);
    if (!is.in_order) return invalid(verdict, EVENT_QP_REQ_ERR);
    if (!is.permitted || is.too_many_reads) return invalid(verdict, EVENT_QP_ACCESS_ERR);
    if (is.takes && !is.has_receive) return not_ready(verdict, COUNTER_DROP_NO_RECEIVE);
    if (is.notifies && !is.cq_has_room) return not_ready(verdict, COUNTER_DROP_CQ_FULL);
    if (!is.good_length) return invalid(verdict, EVENT_QP_ACCESS_ERR);

    if (packet.confirmed) verdict.counts = count(packet.feth ? COUNTER_FLUSHES : COUNTER_ATOMIC_WRITES);
    verdict.needs_key = is.needs_key;
    verdict.syndrome  = NAK_ACCESS;
    // On RC a receive that is too short fails later. UC and UD must keep it, so they have to know now.
    if (!reliable && packet.send && offset_q > room_i) begin
      if (room_exact_i) return dropped(verdict, DO_ABANDON, COUNTER_DROP_INVALID);
      verdict.action = DO_PROBE;
    end
    return verdict;
  endfunction

  always_ff @(posedge clk_i) begin
    if (measure_i) begin
      automatic length_t start = datagram ? length_t'(GRH_BYTES) : packet.first ? '0 : qp_i.offset;
      facts_q  <= facts();
      start_q  <= start;
      offset_q <= start + length_t'(frame_i.length);
    end
    if (judge_i) begin
      verdict_o <= judged(facts_q);
      advance_o <= '{
          psn: frame_i.psn + facts_q.more_packets + 1'b1, msn: qp_i.msn + 24'(packet.last), start: start_q, offset: offset_q,
          remaining: packet.send ? room_i : (packet.first ? length_t'(reth.length) : qp_i.remaining) - length_t'(frame_i.length),
          address: (packet.first ? reth.address : qp_i.address) + 64'(frame_i.length)
      };
    end
  end
endmodule
