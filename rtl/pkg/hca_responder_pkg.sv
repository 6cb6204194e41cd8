// What the modules of the responder share.
package hca_responder_pkg;
  import hca_layout_pkg::*;
  import hca_roce_pkg::*;
  import hca_pkg::*;

  typedef struct packed {
    state_e      state;
    service_e    service;
    logic [2:0]  mtu;
    logic        remote_write, remote_read, remote_atomic, remote_flush, remote_atomic_write;
    logic        imm_without_recv, notify_writes, notify_reads;
    logic [4:0]  min_rnr_timer;
    reads_t      max_reads;
    number_t     pd, rq, cq;
    logic [31:0] qkey, peer_ip;
  } responder_setting_t;

  typedef struct packed {
    logic        started, established, failed, last_wqe_raised;
    logic        nak_sent;  // For expected_psn; packets ahead of it get no other
    logic        in_send, in_write;
    logic        holds;  // The receive at `index` is taken and not completed
    logic        probed;  // In a SEND, `remaining` is the receive's own length
    reads_t      reads_accepted;
    index_t      index;
    psn_t        expected_psn;
    logic [23:0] msn;
    length_t     offset;  // Bytes of the message so far
    length_t     remaining;  // Of a WRITE. In a UC SEND, a length that its receive is known to have
    logic [31:0] key;
    logic [63:0] address;
  } responder_t;

  // The two ends of a receive queue. Doorbells write one and packets the other, so neither waits.
  typedef struct packed {
    length_t shortest;
    index_t  tail;
  } posted_t;

  typedef struct packed {
    index_t limit, head;
  } taken_t;

  typedef enum logic [2:0] {
    DO_IGNORE,  // Drop; nothing changes
    DO_ABANDON,  // UC and UD: drop, and give up the message
    DO_NAK,  // The requester will try again
    DO_REPEAT,  // Answer a duplicate
    DO_PROBE,  // Find out how long the receive is, then judge again
    DO_FAIL,
    DO_ACCEPT
  } action_e;

  typedef struct packed {
    action_e    action;
    counts_t    counts;
    logic [7:0] syndrome;
    event_e     cause;
    logic       for_qp;  // The packet belongs to this QP's connection
    logic       takes;  // It needs a receive
    logic       notifies;  // It makes a CQE that no receive bounds
    logic       needs_key;  // It is accepted only if its region allows
  } verdict_t;

  // Where an accepted packet leaves its QP
  typedef struct packed {
    psn_t        psn;
    logic [23:0] msn;
    length_t     start, offset, remaining;  // `start` is the packet's own offset
    logic [63:0] address;
  } advance_t;

  // Whether a request takes one of its QP's max_dest_rd_atomic places until it is answered.
  function automatic logic is_recorded(op_traits_t packet);
    logic unused = ^packet;
    return packet.read || packet.atomic || packet.confirmed;
  endfunction

  function automatic right_e right_of(op_traits_t packet, feth_t feth);
    logic unused = ^{packet, feth};
    if (packet.feth) return feth.selectivity == SELECT_REGION ? RIGHT_FLUSH_REGION : RIGHT_FLUSH_RANGE;
    return packet.write ? RIGHT_REMOTE_WRITE : packet.read ? RIGHT_REMOTE_READ : RIGHT_REMOTE_ATOMIC;
  endfunction

  function automatic verdict_t without_key(verdict_t verdict, logic reliable);
    verdict.action = reliable ? DO_FAIL : DO_ABANDON;
    verdict.counts = reliable ? '0 : count(COUNTER_DROP_INVALID);
    return verdict;
  endfunction

  // A write with immediate or a SEND with Invalidate whose key is refused reports that in its receive.
  function automatic logic fails_receive(verdict_t verdict);
    logic unused = ^verdict;
    return verdict.action == DO_FAIL && verdict.takes && verdict.syndrome == NAK_ACCESS;
  endfunction
endpackage
