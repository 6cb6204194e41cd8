// Cuts runs of bytes at the bus's boundaries, a burst a cycle. An empty run makes one empty burst.
module hca_burst_cutter
  import hca_pkg::*;
#(
    parameter int DATA_WIDTH = 512
) (
    input logic clk_i,
    input logic rst_i,

    input  burst_t run_i,
    input  logic   run_valid_i,
    output logic   run_ready_o,

    output burst_t burst_o,
    output logic   burst_valid_o,
    input  logic   burst_ready_i
);
  // AXI allows 256 beats and no crossing of 4 KiB.
  localparam int BURST_BYTES = DATA_WIDTH < 128 ? 32 * DATA_WIDTH : 4096;
  localparam int BITS = $clog2(BURST_BYTES);

  span_t rest_q;  // Of the run, beyond burst_o
  logic free, cutting_q, last_q;

  assign free        = !burst_valid_o || burst_ready_i;
  assign run_ready_o = free && !cutting_q;

  always_ff @(posedge clk_i) begin
    if (rst_i) begin
      burst_valid_o <= 1'b0;
      cutting_q     <= 1'b0;
    end else if (free && cutting_q) begin
      automatic logic crosses = rest_q > span_t'(BURST_BYTES);
      burst_o <= '{
          status: burst_o.status, last: last_q && !crosses,
          extent: '{address: {burst_o.extent.address[63:BITS] + 1'b1, BITS'(0)}, length: crosses ? span_t'(BURST_BYTES) : rest_q}
      };
      rest_q    <= rest_q - span_t'(BURST_BYTES);
      cutting_q <= crosses;
    end else if (free && run_valid_i) begin
      automatic span_t start = span_t'(run_i.extent.address[BITS-1:0]);
      automatic span_t stop = start + run_i.extent.length;
      automatic logic crosses = stop[$bits(stop)-1:BITS] != '0 && stop != span_t'(BURST_BYTES);
      burst_o <= '{
          status: run_i.status, last: run_i.last && !crosses,
          extent: '{address: run_i.extent.address, length: crosses ? span_t'(BURST_BYTES) - start : run_i.extent.length}
      };
      rest_q        <= stop - span_t'(BURST_BYTES);
      cutting_q     <= crosses;
      last_q        <= run_i.last;
      burst_valid_o <= 1'b1;
    end else if (free) burst_valid_o <= 1'b0;
  end

  // ---- Promises

  hca_stream_check #(burst_t) u_burst_check (.clk_i, .rst_i, .data_i(burst_o), .valid_i(burst_valid_o), .ready_i(burst_ready_i));

  always_ff @(posedge clk_i) begin
    if (burst_valid_o) begin
      assert (rst_i || int'(burst_o.extent.address[BITS-1:0]) + int'(burst_o.extent.length) <= BURST_BYTES)
      else $error("a burst crosses a boundary of the bus");
    end
  end
endmodule
