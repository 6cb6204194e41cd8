// What the modules of the replier share, and its rules as functions from one state of a QP to the next.
package hca_replier_pkg;
  import hca_layout_pkg::*;
  import hca_roce_pkg::*;
  import hca_pkg::*;

  // Responses on record for a purge. The queues from the builder to the MAC, and from there back to the replier, hold 350.
  localparam int unsigned TICKETS = 512;

  typedef logic [$clog2(TICKETS)-1:0] ticket_t;
  typedef logic [$clog2(MAX_READS)-1:0] slot_t;  // A place in a QP's history
  typedef logic [MAX_READS-1:0] slots_t;
  typedef logic [$clog2(POOLED_READS)-1:0] pooled_t;  // An entry of the pool

  // ---- The history

  // A READ's key and address in 34 bits. The address is cut at 2 GiB, more than a READ can span: the key and the upper
  // part are hashed over the lower. A duplicate brings both along, and so uncovers where the original started. With
  // another key or upper part it uncovers noise, and fits with a chance of the READ's length in 2^33.
  typedef struct packed {
    length_t     length;
    logic        odd;  // The upper part. A duplicate's may be one more
    logic [32:0] start;
  } read_digest_t;

  typedef struct packed {
    logic         atomic;
    psn_t         psn;
    read_digest_t digest;  // For an atomic, its low 64 bits are the result instead
  } history_t;

  // A Toeplitz hash, keyed with the fraction of pi.
  function automatic logic [32:0] cover_of(logic [31:0] key, logic [63:31] upper);
    localparam logic [96:0] TAPS = 97'h1_243f6a88_85a308d3_13198a2e;
    logic [32:0] hash;
    for (int i = 0; i < $bits(hash); i++) hash[i] = ^({key, upper} & TAPS[i+:65]);
    return hash;
  endfunction

  function automatic history_t history_of(reply_t reply);
    logic unused = ^reply;
    if (reply.kind == REPLY_ATOMIC) return '{atomic: 1'b1, psn: reply.psn, digest: read_digest_t'(reply.operand)};
    return '{
        atomic: 1'b0, psn: reply.psn,
        digest: '{
            length: reply.length, odd: reply.operand[31], start: 33'(reply.operand[30:0]) ^ cover_of(reply.key, reply.operand[63:31])
        }
    };
  endfunction

  function automatic length_t length_of(history_t history);
    logic unused = ^history;
    return history.atomic ? '0 : history.digest.length;
  endfunction

  function automatic logic is_searched(reply_e kind);
    return kind inside {REPLY_READ_AGAIN, REPLY_ATOMIC_AGAIN, REPLY_DATA_PURGED};
  endfunction

  // ---- The entries

  // What is still to be sent of a READ. A duplicate may ask for any of the original's bytes.
  typedef struct packed {
    logic    starts;  // The next packet is a First or Only
    psn_t    ordinal;  // Of the next packet, counting from the original's first
    length_t offset, rest;
  } read_cursor_t;

  typedef struct packed {
    logic [23:0]  msn;
    logic [31:0]  key;
    logic [63:0]  operand;  // The original's address, or what an atomic found
    read_cursor_t cursor;
  } read_entry_t;

  // What a purged response needs to stand in for a duplicate
  typedef struct packed {
    logic [31:0] key;
    logic [63:0] operand;
  } origin_t;

  function automatic reply_t with_origin(reply_t reply, origin_t origin);
    {reply.key, reply.operand} = {origin.key, origin.operand};
    return reply;
  endfunction

  // ---- A QP

  typedef struct packed {
    logic        closed;  // The QP has failed: no new reply but a fatal NAK is taken
    logic        ack_due;
    logic        asks_again;  // A NAK is due for the oldest deferred request
    logic [7:0]  syndrome;
    psn_t        psn;
    logic [23:0] msn;
    reads_t      answered, recorded;  // The second stops at MAX_READS
    slot_t       next;  // To be overwritten, and so the oldest
    slots_t      due;
    slots_t      fresh;  // Its last PSN has never been answered
    slots_t      single;  // One packet answers it, so a turn need not wait to see the entry
    logic        own_used;
    slot_t       own_slot;  // The one that has the QP's own entry
    pooled_t     head, tail;  // The entries of the other due slots are a list, oldest first
  } replier_t;

  function automatic slots_t deferred_of(replier_t qp);
    logic unused = ^qp;
    return qp.fresh & ~qp.due;
  endfunction

  function automatic slots_t listed_of(replier_t qp);
    logic unused = ^qp;
    return qp.due & ~(slots_t'(qp.own_used) << qp.own_slot);
  endfunction

  function automatic slots_t older_than(slot_t slot, slot_t next);
    slots_t from_oldest = slots_t'('1) << next, below = ~(slots_t'('1) << slot);
    return slot >= next ? from_oldest & below : from_oldest | below;
  endfunction

  // Once nothing is due. An ACK must not pass a deferred request either, unless the QP will never answer that.
  function automatic logic may_ack(replier_t qp);
    logic unused = ^qp;
    return qp.ack_due && (qp.fresh == '0 || qp.closed);
  endfunction

  // The oldest that is due, or else the oldest unanswered.
  function automatic slot_t slot_of_turn(replier_t qp);
    logic unused = ^qp;
    slots_t older = qp.due & (slots_t'('1) << qp.next);
    slot_t first = slot_t'(qp.answered), first_older = '0;
    for (int i = MAX_READS - 1; i >= 0; i--) begin
      if (qp.due[i]) first = slot_t'(i);
      if (older[i]) first_older = slot_t'(i);
    end
    return older != '0 ? first_older : first;
  endfunction

  // A READ or atomic has come. Its response covers every packet before it.
  function automatic replier_t accepted(replier_t qp, logic [23:0] msn);
    qp.fresh[qp.next] = 1'b1;
    qp.next           = qp.next + 1'b1;
    qp.recorded       = qp.recorded + reads_t'(qp.recorded != reads_t'(MAX_READS));
    qp.ack_due        = 1'b0;
    qp.msn            = msn;
    return qp;
  endfunction

  // One NAK brings back all that are deferred.
  function automatic replier_t deferred(replier_t qp, logic first);
    qp.asks_again = qp.asks_again || first;
    return qp;
  endfunction

  // A slot becomes due. If it needs the pool's entry, that goes between those of the older and the newer slots.
  function automatic replier_t inserted(replier_t qp, slot_t slot, pooled_t vacant, logic has_previous, logic has_following);
    if (!qp.own_used) {qp.own_used, qp.own_slot} = {1'b1, slot};
    else begin
      if (!has_previous) qp.head = vacant;
      if (!has_following) qp.tail = vacant;
    end
    qp.due[slot]    = 1'b1;
    qp.single[slot] = 1'b0;
    return qp;
  endfunction

  function automatic replier_t appended(replier_t qp, slot_t slot, logic single, pooled_t vacant);
    qp              = inserted(qp, slot, vacant, listed_of(qp) != '0, 1'b0);
    qp.single[slot] = single;
    return qp;
  endfunction

  // The oldest due slot gives up its entry.
  function automatic replier_t finished(replier_t qp, slot_t slot, pooled_t following);
    if (qp.own_used && qp.own_slot == slot) qp.own_used = 1'b0;
    else qp.head = following;
    qp.answered    = qp.answered + reads_t'(qp.fresh[slot]);
    qp.due[slot]   = 1'b0;
    qp.fresh[slot] = 1'b0;
    return qp;
  endfunction

  function automatic replier_t owing(replier_t qp, reply_t reply, logic sent);
    logic unused = ^reply;
    qp.ack_due    = !sent;
    qp.syndrome   = reply.syndrome;
    qp.psn        = reply.psn;
    qp.closed     = is_fatal(reply.syndrome);
    qp.asks_again = qp.asks_again && !qp.closed;
    if (reply.kind == REPLY_ABORT) {qp.due, qp.own_used} = '0;
    else qp.msn = reply.msn;
    return qp;
  endfunction
endpackage
