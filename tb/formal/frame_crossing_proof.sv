// What leaves hca_frame_crossing is whole wanted frames, without gaps, for any two clocks and any resets.
// Each beat carries its place in its frame, and whether the frame is wanted.
module frame_crossing_proof (
    input logic in_clk_i, in_rst_i, last_i, valid_i, spoils_i, out_clk_i, out_rst_i, ready_i
);
  logic [7:0] data_o;
  logic [1:0] in_place_q = '0, out_place_q = '0;
  logic unwanted_q, was_reset_q = 1'b0;
  logic unwanted_i, ready_o, lost_o, keep_o, last_o, valid_o;

  assign unwanted_i = in_place_q == '0 ? spoils_i : unwanted_q;

  hca_frame_crossing #(.DATA_WIDTH(8), .BUFFER_BYTES(2), .STALLS(0)) u_dut (
      .data_i(8'({unwanted_i, in_place_q})), .keep_i(last_i), .*
  );

  always_ff @(posedge in_clk_i) begin
    if (valid_i) {in_place_q, unwanted_q} <= {last_i ? 2'd0 : in_place_q + 2'(in_place_q != '1), unwanted_i};
    if (in_rst_i) in_place_q <= '0;
  end

  always_ff @(posedge out_clk_i) begin
    if (valid_o && ready_i) out_place_q <= last_o ? '0 : out_place_q + 1'b1;
    if (out_rst_i) out_place_q <= '0;
    was_reset_q <= 1'b1;
  end

  logic in_was_reset_q = 1'b0;

  always_ff @(posedge in_clk_i) in_was_reset_q <= 1'b1;

  always_comb begin
    if (!in_was_reset_q) assume (in_rst_i);
    if (!was_reset_q) assume (out_rst_i);
    else begin
      if (out_place_q != '0) assert (valid_o);
      if (valid_o) assert (data_o == 8'(out_place_q) && keep_o == last_o);
      cover (valid_o && out_place_q != '0);
    end
  end
endmodule
