// Where an index falls in a ring of WQEs or CQEs, or in a WQE buffer. Its proof is tb/formal/ring_proof.sv.
package hca_ring_pkg;
  import hca_layout_pkg::*, hca_pkg::*;

  function automatic ring_t ring_of(logic [51:0] page, logic [3:0] log_depth, logic [2:0] log_lines);
    return '{page: page, log_depth: log_depth, log_lines: log_lines > 3'd4 ? 3'd4 : log_lines};
  endfunction

  function automatic logic [63:0] wqe_address(ring_t ring, index_t index);
    index_t slot = index & ~(16'hffff << ring.log_depth);
    return {ring.page, 12'd0} + 64'({20'(slot) << ring.log_lines, 6'd0});
  endfunction

  function automatic cq_index_t cq_slot(cq_index_t index, logic [4:0] log_depth);
    return index & ~(cq_index_t'('1) << log_depth);
  endfunction

  function automatic logic cq_owner(cq_index_t index, logic [4:0] log_depth);
    return !1'(index >> log_depth);
  endfunction

  // The bits of an index that differ within one aligned block of a ring.
  function automatic index_t block_mask(logic [2:0] log_lines);
    return index_t'(MIN_RING_BYTES / LINE_BYTES - 1) >> log_lines;
  endfunction

  // Whether a WQE buffer that is filled up to `filled` has every line before `wanted`.
  function automatic logic lines_arrived(line_t filled, line_t first, line_t wanted);
    return line_t'(filled - first) >= line_t'(wanted - first);
  endfunction
endpackage
