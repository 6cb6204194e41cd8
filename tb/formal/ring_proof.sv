// The arithmetic of rings and of numbers that wrap, for every size of ring and every index.
module ring_proof
  import hca_layout_pkg::*, hca_roce_pkg::*, hca_pkg::*, hca_ring_pkg::*;
(
    input ring_t      ring_i,
    input index_t     index_i, distance_i,
    input cq_index_t  entry_i,
    input logic [4:0] cq_log_depth_i,
    input psn_t       psn_i, psn_distance_i,
    input line_t      line_i, wanted_i, filled_i  // The last two count from the first
);
  logic [63:0] base, offset, next_offset;
  logic [31:0] wqe_bytes, ring_bytes, batch_bytes;
  cq_index_t lap;

  assign base        = {ring_i.page, 12'd0};
  assign offset      = wqe_address(ring_i, index_i) - base;
  assign next_offset = wqe_address(ring_i, index_i + 1'b1) - base;
  assign wqe_bytes   = LINE_BYTES << ring_i.log_lines;
  assign ring_bytes  = wqe_bytes << ring_i.log_depth;
  assign batch_bytes = (32'(index_t'(~index_i & block_mask(ring_i.log_lines))) + 1) * LINE_BYTES << ring_i.log_lines;
  assign lap         = cq_index_t'(1) << cq_log_depth_i;

  always_comb begin
    assume (wqe_bytes <= MAX_WQE_LINES * LINE_BYTES && ring_bytes >= MIN_RING_BYTES);
    assume (cq_log_depth_i <= 5'(MAX_LOG_CQ_DEPTH));

    // Each WQE lies in the ring, right after the one before, also where the index wraps.
    assert (offset < 64'(ring_bytes));
    assert (next_offset == (offset + 64'(wqe_bytes) == 64'(ring_bytes) ? '0 : offset + 64'(wqe_bytes)));
    cover (index_i == '1 && next_offset == '0 && offset != '0);

    // A batch holds a WQE or more, and crosses neither the ring's end nor a 4 KiB boundary.
    assert (batch_bytes >= wqe_bytes && offset + 64'(batch_bytes) <= 64'(ring_bytes));
    assert (32'(offset[11:0]) + batch_bytes <= 4096);
    cover (batch_bytes == MIN_RING_BYTES && wqe_bytes == LINE_BYTES);

    // A CQE overwrites the one of the lap before, which has the other owner bit; the first lap differs from zeros.
    assert (cq_slot(entry_i, cq_log_depth_i) < lap);
    assert (cq_slot(entry_i + lap, cq_log_depth_i) == cq_slot(entry_i, cq_log_depth_i));
    assert (cq_owner(entry_i + lap, cq_log_depth_i) != cq_owner(entry_i, cq_log_depth_i));
    if (entry_i < lap) assert (cq_owner(entry_i, cq_log_depth_i) && cq_slot(entry_i, cq_log_depth_i) == entry_i);
    cover (cq_index_t'(entry_i + lap) < entry_i);

    // Order survives a wrap.
    assert (index_before(index_i, index_i + distance_i) == (distance_i inside {[1 : 1 << 15]}));
    assert (psn_before(psn_i, psn_i + psn_distance_i) == (psn_distance_i inside {[1 : 1 << 23]}));
    assert (lines_arrived(line_i + filled_i, line_i, line_i + wanted_i) == (filled_i >= wanted_i));
    cover (psn_before(psn_i, psn_i + psn_distance_i) && psn_t'(psn_i + psn_distance_i) < psn_i);
  end
endmodule
