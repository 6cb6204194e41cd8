// What the responder and its rules share.
package hca_responder_pkg;
  import hca_layout_pkg::*;
  import hca_roce_pkg::*;
  import hca_pkg::*;

  typedef struct packed {
    state_e      state;
    service_e    service;
    logic [2:0]  mtu;
    logic        remote_write, remote_read, remote_atomic;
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

  typedef struct packed {
    logic [31:0] shortest;
    index_t      limit, head, tail;
  } receive_queue_t;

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
    logic       takes;  // It claims a receive
    logic       notifies;  // It makes a CQE that no receive bounds
  } verdict_t;
endpackage
