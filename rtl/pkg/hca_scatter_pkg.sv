// What the modules of scatter/ share.
package hca_scatter_pkg;
  import hca_layout_pkg::*;
  import hca_pkg::*;

  localparam int unsigned PLACEMENTS = 32;  // That can wait for an atomic's word: what comes during one read of host memory

  // A datagram's receive starts with 20 zeros and the IPv4 header, or with the two halves of the IPv6 header. Each
  // part is a walk of its own.
  typedef enum logic [1:0] {ZEROS, IP_HEADER, PAYLOAD} part_e;

  // One burst of a job, at its address on the bus. A job that writes nothing has one, which is empty.
  typedef struct packed {
    logic        last;  // Of its job; only then does `completion` count
    logic        skipped;  // An earlier job of its queue could not be placed
    status_e     status;  // Why this one cannot be
    logic        atomic, swaps;  // An atomic's operand is the move's value
    logic        joins;  // The atomic has no read of its own: its word is what the one before it leaves
    logic [63:0] compare;
    move_t       move;
    completion_t completion;
  } placement_t;

  function automatic logic has_list(place_e place);
    return place inside {PLACE_LIST, PLACE_PROBE};
  endfunction

  function automatic part_e first_part(logic has_grh);
    return has_grh ? ZEROS : PAYLOAD;
  endfunction

  function automatic part_e next_part(part_e part);
    return part == ZEROS ? IP_HEADER : PAYLOAD;
  endfunction

  function automatic logic is_last_part(part_e part, span_t payload);
    return part == PAYLOAD || (part == IP_HEADER && payload == '0);
  endfunction
endpackage
