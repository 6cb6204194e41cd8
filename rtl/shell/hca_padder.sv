// Fills a frame with zeros to Ethernet's least length. It adds no gap, and zeroes the lanes that carry nothing.
module hca_padder #(
    parameter int DATA_WIDTH = 512
) (
    input logic clk_i,
    input logic rst_i,

    input  logic [DATA_WIDTH-1:0]   data_i,
    input  logic [DATA_WIDTH/8-1:0] keep_i,
    input  logic                    last_i,
    input  logic                    valid_i,
    output logic                    ready_o,

    output logic [DATA_WIDTH-1:0]   data_o,
    output logic [DATA_WIDTH/8-1:0] keep_o,
    output logic                    last_o,
    output logic                    valid_o,
    input  logic                    ready_i
);
  localparam int BYTES = DATA_WIDTH / 8;
  localparam int LEAST_BYTES = 60;  // Without the FCS
  typedef logic [63:0] lanes_t;

  lanes_t owed_q;  // A bit for each byte that the frame still lacks
  logic [BYTES-1:0] given;
  logic fills_q, ended, moves;

  assign given   = fills_q ? '0 : keep_i;
  assign ended   = fills_q || last_i;
  assign keep_o  = given | owed_q[BYTES-1:0];
  assign last_o  = ended && !1'(owed_q >> BYTES);
  assign valid_o = fills_q || valid_i;
  assign ready_o = !fills_q && ready_i;
  assign moves   = valid_o && ready_i;

  always_comb begin
    for (int i = 0; i < BYTES; i++) data_o[8*i+:8] = given[i] ? data_i[8*i+:8] : '0;
  end

  always_ff @(posedge clk_i) begin
    if (rst_i || (moves && last_o)) begin
      owed_q  <= lanes_t'({LEAST_BYTES{1'b1}});
      fills_q <= 1'b0;
    end else if (moves) begin
      owed_q  <= owed_q >> BYTES;
      fills_q <= ended;
    end
  end
endmodule
