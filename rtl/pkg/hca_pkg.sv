// The arrows of the block diagram: one struct for each stream between stages.
package hca_pkg;
  import hca_layout_pkg::*;
  import hca_roce_pkg::*;

  localparam int unsigned BUFFER_LINES = 128;  // In each of the two WQE buffers
  localparam int unsigned RECEIVE_BUFFER_BYTES = 128 * 1024;
  localparam int unsigned RECEIVE_FRAMES = 1024;
  localparam int unsigned REQUEST_BYTES = 112 * 1024, REQUEST_FRAMES = 768;  // Of those two, while the rest is kept for responses
  localparam int unsigned PACKETS_AHEAD = 64;  // Whose payload is on its way: 1 us of small ones
  localparam int unsigned SCHEDULER_SLACK = 5;  // Operations that the scheduler finishes after it is told to stop
  localparam int unsigned LOOKUP_CYCLES = 3;  // From a lookup to its grant
  localparam int unsigned FLUSH_TURN = 16;  // WQEs that a failed QP flushes before others get a turn

  typedef logic [15:0] number_t;  // A QP, receive queue, CQ or region. Tables use the low bits
  typedef logic [15:0] index_t;  // A WQE's position in its queue
  typedef logic [19:0] cq_index_t;
  typedef logic [30:0] length_t;  // Bytes of a message
  typedef logic [12:0] span_t;  // Bytes of a packet or burst
  typedef logic [2:0] epoch_t;  // Rises each time a requester goes back
  typedef logic [4:0] reads_t;  // Counts READs and atomics, and wraps
  typedef logic [$clog2(BUFFER_LINES):0] line_t;  // A position in a WQE buffer, with a lap bit
  typedef logic [$clog2(RECEIVE_BUFFER_BYTES):0] rx_pointer_t;  // A byte of the receive buffer, with a lap bit
  typedef logic [53:0] ticks_t;  // The adapter's clock in units of 1024 ns. It wraps
  typedef logic [COUNTER_COUNT-1:0] counts_t;  // A pulse for each counter_e
  typedef logic [7:0] events_t;  // A bit for each event_e that concerns a QP or SRQ

  // ---- Commands

  // The command under way. Tables copy their fields from the mailbox on a store pulse. Stages with state of their
  // own are then asked, by a valid/ready pair each, to carry out `opcode` between two of their operations.
  typedef struct packed {
    logic        wipe;  // After reset: clear entry `number`
    logic        store_qp, store_rq, move_rq, store_cq, store_mr, store_mw;
    command_e    opcode;
    number_t     number;
    index_t      argument;
    qp_context_t given;  // The mailbox. Other contexts stand in its low bits
  } control_t;

  // A QP has entered ERR, or has been reset.
  typedef struct packed {
    logic    valid;
    logic    failed;
    logic    nak_follows;  // The responder has failed, and tells the peer why
    number_t qpn;
  } fault_t;

  // ---- Addresses

  typedef logic [$clog2(MAX_GIDS)-1:0] gid_index_t;

  typedef struct packed {
    logic        valid;
    format_t     format;
    logic [11:0] vlan;
    gid_t        gid;
  } gid_entry_t;

  typedef gid_entry_t [MAX_GIDS-1:0] gid_table_t;

  // A route_t, with its GID in the order of a header.
  typedef struct packed {
    gid_index_t  gid_index;
    logic [2:0]  service_level;
    logic [19:0] flow_label;
    gid_t        gid;
  } address_vector_t;

  // How a frame came, for a datagram's CQE.
  typedef struct packed {
    logic       ipv6;
    gid_index_t gid_index;
    logic [2:0] service_level;
  } reception_t;

  // What congestion control wants in the headers.
  typedef struct packed {
    logic       ect;  // RC and UC frames say that they may be marked
    logic [5:0] cnp_dscp;
    logic [2:0] cnp_priority;
  } marking_t;

  // What congestion control hears of a good frame for one of the QPs. A pulse.
  typedef struct packed {
    logic       valid;
    logic       cnp;
    logic       marked;  // Congestion experienced
    logic       from_peer;  // It came the way that the QP is connected
    logic [2:0] priority_class;  // As in frame_info_t
    number_t    qpn;
  } heard_t;

  // A pause frame that has come. A pulse.
  typedef struct packed {
    logic             valid;
    logic             plain;  // Of 802.3, for all classes
    logic [7:0]       classes;  // Whose time it sets
    logic [7:0][15:0] quanta;  // Of 512 bit times
  } pause_t;

  // A bit for each priority.
  typedef struct packed {
    logic [7:0] paused;
    logic [7:0] overdue;  // Paused for so long that its frames must make way for the others
  } holds_t;

  // A frame of an overdue priority has been taken back. A pulse.
  typedef struct packed {
    logic       valid;
    logic [2:0] priority_class;
    number_t    qpn;
  } eviction_t;

  // How full the receive buffer is, in units of 64 bytes. A frame counts for at least two, since their number is limited too.
  typedef logic [$clog2(RECEIVE_BUFFER_BYTES)-6:0] fill_t;

  // What the rate limiter says of a QP that is about to send.
  typedef struct packed {
    logic limited;  // A pause may follow any of its packets
    logic closed;  // It has sent all that it may. A gate_t will say when that is over
    logic shelved;  // It is closed because its priority is overdue, and so to ACKs too
    logic waits;  // Its last packets have yet to be counted: ask again
  } pace_t;

  // A change of a QP's `closed`.
  typedef struct packed {
    logic    closed;
    number_t qpn;
  } gate_t;

  // ---- Host memory

  typedef struct packed {
    logic [51:0] page;
    logic [3:0]  log_depth;
    logic [2:0]  log_lines;
  } ring_t;

  // One DMA burst.
  typedef struct packed {
    logic [63:0] address;
    span_t       length;
  } extent_t;

  // One beat of a DMA write, without its data.
  typedef struct packed {
    logic        first, last;
    logic [7:0]  beats;  // In the burst, less one
    logic [63:0] address;
  } write_t;

  typedef struct packed {
    logic                    error;  // The bus failed to deliver it
    logic [8*LINE_BYTES-1:0] data;
  } wqe_line_t;

  typedef enum logic [2:0] {
    RIGHT_LOCAL_READ, RIGHT_LOCAL_WRITE, RIGHT_REMOTE_WRITE, RIGHT_REMOTE_READ, RIGHT_REMOTE_ATOMIC, RIGHT_BIND,
    RIGHT_FLUSH_RANGE, RIGHT_FLUSH_REGION  // One right. The second has no bounds to check
  } right_e;

  typedef struct packed {
    right_e  right;
    number_t pd;
    number_t qpn;  // Counts only for a remote right
    sge_t    sge;
  } lookup_t;

  typedef struct packed {
    logic        allowed;
    logic        window;  // The key is a memory window's, or was before its low byte changed
    logic [63:0] address;  // On the bus
  } grant_t;

  // A bind or a local invalidate.
  typedef struct packed {
    number_t   qpn, pd;
    bind_wqe_t wqe;
  } local_work_t;

  // What a SEND with Invalidate asks for.
  typedef struct packed {
    number_t     qpn, pd;
    logic [31:0] key;
  } invalidation_t;

  typedef enum logic [1:0] {
    WALK_LIST,  // Through the SGEs of a buffered WQE
    WALK_REGION,  // At `address`, under `key`
    WALK_BUS,  // At `address`, which is checked already
    WALK_PROBE  // Nowhere: only the WQE's header is wanted
  } walk_e;

  // Where one packet's payload lies.
  typedef struct packed {
    walk_e       mode;
    right_e      right;
    logic        receive;  // The WQE must be a receive
    logic        exact;  // The payload must end where the WQE does
    logic [2:0]  log_lines;
    line_t       line;
    index_t      index;
    number_t     pd, qpn;
    span_t       length;
    length_t     offset;
    logic [31:0] key;
    logic [63:0] address;
  } walk_t;

  typedef enum logic [1:0] {PIECE_EMPTY, PIECE_LOCAL, PIECE_REMOTE, PIECE_BUS} piece_e;

  // What a walk has found in the head of its WQE.
  typedef struct packed {
    work_e       work;  // WORK_RECV if it could not be read, or was another WQE
    logic [31:0] length;
  } wqe_head_t;

  // The part of a walk that lies in one SGE. A walk that fails or only probes ends with an empty one.
  typedef struct packed {
    piece_e    kind;
    status_e   status;
    logic      last;
    span_t     length;
    length_t   skip;  // Bytes of the SGE before it
    wqe_head_t head;
  } piece_t;

  // A walk that fails ends with an empty burst that has the status.
  typedef struct packed {
    status_e status;
    logic    last;
    extent_t extent;
  } burst_t;

  // ---- Transmit

  // Where a QP queues for its turn.
  typedef enum logic [1:0] {
    LANE_FRESH,  // It has little to send, as far as is known
    LANE_BULK,  // It has used up a turn, and has more
    LANE_READ  // The adapter's read_limit has held it back
  } lane_e;

  // How many unfinished WQEs an RC QP may have, by how full the pool of their records is.
  typedef enum logic [1:0] {SHARE_WINDOW, SHARE_REDUCED, SHARE_LEAST} share_e;

  // A run of one QP's WQEs in the WQE buffer.
  typedef struct packed {
    logic       barrier;
    lane_e      lane;
    logic [2:0] log_lines;
    logic [4:0] count;
    line_t      line, end_line;
    index_t     index;
    number_t    qpn;
  } batch_t;

  // What the completer knows of a send queue.
  typedef struct packed {
    logic    halted;  // Nothing may be sent
    logic    failed;  // WQEs are to be flushed
    logic    locals_done;  // Counts binds and local invalidates, modulo 2
    epoch_t  epoch;
    reads_t  reads_done;
    psn_t    head_psn, unacked_psn, sent_psn;
    index_t  head;
    number_t qpn;
  } progress_t;

  typedef enum logic [1:0] {WAIT_NONE, WAIT_HEAD, WAIT_ACK} wait_e;

  // The segmenter hands a QP back, to be fetched again from `index` once the head or the oldest unacknowledged PSN
  // has moved on from `mark`. One READ can move that PSN by any amount, so the mark holds all of it.
  typedef struct packed {
    wait_e   waits;
    lane_e   lane;
    psn_t    mark;
    epoch_t  epoch;
    index_t  index;
    number_t qpn;
  } park_t;

  // What finishes a WQE. An empty READ and a delivery completion both end with an empty response.
  typedef enum logic [1:0] {AWAIT_ACK, AWAIT_DATA, AWAIT_ATOMIC, AWAIT_EMPTY} await_e;

  // All that the adapter keeps of a WQE once it is sent.
  typedef struct packed {
    await_e awaits;
    logic   signaled;
    logic   inject;  // May complete before it is acknowledged
    psn_t   last_psn;
  } record_t;

  typedef enum logic [2:0] {DONE_NONE, DONE_REQUEST, DONE_RESPONSE, DONE_BARRIER, DONE_LOCAL} tx_done_e;

  // Tells the completer that a packet has left, or why it could not.
  typedef struct packed {
    tx_done_e kind;
    status_e  status;
    epoch_t   epoch;
    logic     asks;  // The peer must answer it
    logic     is_ack;  // An ACK or NAK
    logic     replay;  // Of a READ that has been answered once
    logic     purged;  // It has not left, and must be made again
    record_t  record;
    length_t  read_length;  // Of the READ that this response finishes for the first time; else zero
    psn_t     psn;  // A request's last PSN; a response's own
    index_t   index;  // A request's WQE; a response's ticket
    number_t  qpn;
  } tx_done_t;

  typedef struct packed {
    logic       silent;  // Only `done` matters
    opcode_t    opcode;
    logic       solicited;
    logic       ack_request;
    span_t      length;
    psn_t       psn;
    tx_done_t   done;
    extension_t extension;
  } packet_t;

  // A packet and the source of its payload. One that is silent and has nothing to tell only frees lines.
  typedef struct packed {
    logic    is_inline;
    line_t   free_to;  // Requests only: lines before this one are done with
    walk_t   walk;
    packet_t packet;
  } tx_request_t;

  // Which bytes of a beat are payload.
  typedef struct packed {
    status_e    status;
    logic       last;
    logic [6:0] count;
    logic [5:0] start;
  } chunk_t;

  // What may make the frame buffer give up its frames.
  typedef struct packed {
    logic        stop;  // A soft reset is coming
    logic        command_waits;  // For a barrier
    logic        tick;  // The clock's bit that changes every 1024 ns
    logic [15:0] stall_limit;  // In such ticks
  } purge_t;

  // What the frame buffer must know of a frame.
  typedef struct packed {
    logic       silent;
    logic       loopback;
    logic       is_cnp;
    refusal_e   refusal;  // A NAK is counted only if it leaves
    logic [2:0] priority_class;  // That of its VLAN tag, or else the top of its traffic class
    tx_done_t   done;
  } frame_info_t;

  // ---- Receive

  // A frame that has passed every check that needs no QP.
  typedef struct packed {
    logic        known;  // The QP number is one of this adapter's
    logic        kept;  // It holds space in the receive buffer
    logic        recalled;  // It stands for a recall_t, with `again` in ack_request
    logic        before_recall;  // Which will answer a gap
    logic        solicited;
    logic        ack_request;
    op_traits_t  traits;
    opcode_t     opcode;
    span_t       length;
    rx_pointer_t payload, free_to;
    psn_t        psn;
    number_t     qpn;
    logic [31:0] source_ip;  // The last four bytes
    logic        stranger;  // The rest of its addresses, or its VLAN, is not that of the QP's path
    reception_t  reception;
    extension_t  extension;
  } frame_t;

  // A QP that has lost a request for lack of room, and the last that has come for it.
  typedef struct packed {
    logic    known;
    logic    again;  // The first of a resend was lost, so an earlier NAK has been in vain
    number_t qpn;
    psn_t    psn;
  } recall_t;

  typedef enum logic [3:0] {
    REPLY_NONE,
    REPLY_ACK,  // Or a NAK, by its syndrome
    REPLY_ACK_AGAIN,  // For a duplicate
    REPLY_RECALL,  // For duplicates that were lost
    REPLY_ABORT,  // A NAK that does not wait for READ responses
    REPLY_READ, REPLY_ATOMIC, REPLY_READ_AGAIN, REPLY_ATOMIC_AGAIN,
    REPLY_ACK_PURGED, REPLY_DATA_PURGED  // An earlier reply never left
  } reply_e;

  typedef struct packed {
    reply_e      kind;
    logic [7:0]  syndrome;
    psn_t        psn;
    logic [23:0] msn;
    length_t     length;
    logic [31:0] key;
    logic [63:0] operand;  // A READ's address, or what an atomic found
  } reply_t;

  // What follows once a job's data is in memory.
  typedef struct packed {
    logic        barrier;
    logic        requester;  // Concerns the send queue
    logic        completes;  // A WQE or an incoming message ends here
    logic        signaled;  // Success makes a CQE
    logic        has_wqe, has_immediate, has_invalidated, has_grh, solicited, slot_held;
    logic        releases;  // An inject request that completed early has finished
    logic        cq_reserved;  // Holds a place in the receive CQ
    logic        fails;  // The QP enters ERR
    logic        broke;  // Data could not be moved; `status` says why
    logic        late;  // The reply has not been sent ahead
    events_t     events;
    entry_e      kind;
    work_e       work;  // With `length`, from a send WQE that the job has read
    status_e     status;
    logic [23:0] source_qpn;
    reception_t  reception;
    length_t     length;
    number_t     rq;
    index_t      index;
    number_t     qpn;
    logic [31:0] immediate;
    reply_t      reply;
  } completion_t;

  // The completion of a send WQE that has succeeded, and has brought no data.
  typedef struct packed {
    logic    completes, signaled, slot_held, releases;
    index_t  index;
    number_t qpn;
  } finished_t;

  typedef enum logic [2:0] {PLACE_NONE, PLACE_BUS, PLACE_LIST, PLACE_PROBE, PLACE_FETCH_ADD, PLACE_CMP_SWAP} place_e;

  // The work that one packet or one completion causes. Jobs keep their order from here to the CQE.
  typedef struct packed {
    place_e      place;
    logic        may_pass;  // It is only a finished_t, and need follow no other queue's jobs
    logic        exact;
    logic        literal;  // The data is `value`, not in the receive buffer
    logic        frees;
    rx_pointer_t source, free_to;
    span_t       length;
    length_t     offset;
    completion_t completion;
    logic [63:0] address, value, compare;
  } job_t;

  // One burst from the receive buffer to memory. It may be empty.
  typedef struct packed {
    logic        literal;
    logic        frees;  // The buffer is then done with, up to `free_to`
    rx_pointer_t source, free_to;
    extent_t     extent;
    logic [63:0] value;
  } move_t;

  typedef struct packed {
    logic [$clog2(COMP_COUNTERS)-1:0] counter;  // 0 for none
    logic                             bytes;
  } attachment_t;

  typedef logic [$clog2(COMP_COUNTERS):0] comp_word_t;  // A counter's number, and a bit for its errors

  // The last three bring an amount for a completion counter: from a QP, or from a command.
  typedef enum logic [2:0] {
    CQ_WRITE_ENTRY, CQ_WRITE_WORD, CQ_WRITE_REFUND, CQ_WRITE_BARRIER, CQ_WRITE_COUNT, CQ_WRITE_ADD, CQ_WRITE_SET
  } cq_write_e;

  // A report on its way to memory.
  typedef struct packed {
    cq_write_e   kind;
    logic        solicited;
    reads_t      refund;  // Places in the CQ that are no longer held
    number_t     number;  // The CQ; for a word or a count, the QP
    logic [63:0] address;
    cqe_t        cqe;  // A word is its low 64 bits
  } cq_write_t;

  // Whose a write of the CQE writer is. A barrier writes nothing.
  typedef struct packed {
    cq_write_e kind;
    number_t   number;
  } tag_t;

  // How many entries that no receive bounds a CQ may have been promised, counting from its creation.
  typedef struct packed {
    logic      valid;
    number_t   cq;
    cq_index_t total;
  } cq_limit_t;

  // ---- Arithmetic

  function automatic logic index_before(index_t a, index_t b);
    return 1'((a - b) >> 15);
  endfunction

  // Where a WQE's SGEs or inline data start, in units of one SGE.
  function automatic logic [1:0] list_start(work_e opcode);
    work_traits_t work = work_traits(opcode);
    logic unused = ^work;
    if (opcode == WORK_RECV) return 2'($bits(recv_wqe_t) / $bits(sge_t));
    if (work.atomic) return 2'($bits(atomic_wqe_t) / $bits(sge_t));
    return 2'($bits(send_wqe_t) / $bits(sge_t));
  endfunction

  function automatic logic list_fits(work_e opcode, logic [5:0] sge_count, logic [2:0] log_lines);
    return sge_count <= 6'(MAX_SGES) && 7'(sge_count) + 7'(list_start(opcode)) <= 7'd4 << log_lines;
  endfunction

  function automatic logic tick_before(ticks_t a, ticks_t b);
    return 1'((a - b) >> ($bits(ticks_t) - 1));
  endfunction

  function automatic span_t mtu_bytes(logic [2:0] mtu);
    return span_t'(128) << mtu;
  endfunction

  // A message's packets, less one.
  function automatic psn_t last_packet(length_t length, logic [2:0] mtu);
    return length == '0 ? '0 : psn_t'((length - 1'b1) >> 7 >> mtu);
  endfunction

  function automatic length_t packet_offset(psn_t ordinal, logic [2:0] mtu);
    return {ordinal, 7'd0} << mtu;
  endfunction

  // Beats of 2^log_bytes bytes that a burst touches.
  function automatic logic [9:0] beats_of(logic [5:0] address, span_t length, int log_bytes);
    span_t mask = span_t'((1 << log_bytes) - 1);
    return 10'(((span_t'(address) & mask) + length + mask) >> log_bytes);
  endfunction

  function automatic logic is_amount(cq_write_e kind);
    return kind inside {CQ_WRITE_COUNT, CQ_WRITE_ADD, CQ_WRITE_SET};
  endfunction

  function automatic logic for_requester(frame_t frame);
    logic unused = ^frame;
    return frame.traits.response && frame.opcode.transport == 3'(SERVICE_RC);
  endfunction

  function automatic completion_t completion_of(finished_t finished);
    return '{
        requester: 1'b1, has_wqe: 1'b1, completes: finished.completes, signaled: finished.signaled, slot_held: finished.slot_held,
        releases: finished.releases, index: finished.index, qpn: finished.qpn, kind: ENTRY_SEND, status: STATUS_SUCCESS,
        work: WORK_WRITE, reply: '0, default: '0
    };
  endfunction

  function automatic logic is_purged(reply_e kind);
    return kind inside {REPLY_ACK_PURGED, REPLY_DATA_PURGED};
  endfunction

  function automatic counts_t count(counter_e counter);
    return counts_t'(1) << counter;
  endfunction

  function automatic counts_t count_refusal(refusal_e refusal, counter_e sequence_naks, counter_e rnr_naks, counter_e error_naks);
    if (refusal == REFUSAL_NONE) return '0;
    return count(refusal == REFUSAL_SEQUENCE ? sequence_naks : refusal == REFUSAL_RNR ? rnr_naks : error_naks);
  endfunction

  function automatic cqe_t event_entry(event_e cause, number_t number);
    cqe_t cqe = '0;
    {cqe.kind, cqe.cause, cqe.number} = {ENTRY_EVENT, cause, number};
    return cqe;
  endfunction

  function automatic events_t raise(event_e cause);
    return events_t'(1) << cause;
  endfunction
endpackage
