// One side of hca_reset_crossing. It asks the other side to hold, and grants the same, each in four phases.
// Its registers have no reset but their values at configuration, which begin a first handshake.
module hca_reset_handshake
  import hca_shell_pkg::*;
(
    input logic clk_i,
    input logic rst_i,
    input logic busy_i,  // The other side's request must wait

    output reset_t reset_o,

    output logic request_o,
    input  logic grant_i,
    input  logic request_i,
    output logic grant_o
);
  logic wanted_q = 1'b1, request_q = 1'b0, yields_q = 1'b0, grant_q = 1'b0;
  logic asked, granted;

  hca_synchronizer #(.WIDTH(2)) u_levels (.clk_i, .rst_i(1'b0), .levels_i({request_i, grant_i}), .levels_o({asked, granted}));

  assign request_o = request_q;
  assign grant_o   = grant_q;
  assign reset_o   = '{
      hold: rst_i || wanted_q || request_q || granted || yields_q || grant_q, clear: (request_q && granted) || yields_q
  };

  always_ff @(posedge clk_i) begin
    wanted_q  <= rst_i || (wanted_q && !request_q);
    request_q <= request_q ? wanted_q || !granted : wanted_q && !granted;
    yields_q  <= asked && (yields_q || !busy_i);
    grant_q   <= yields_q;
  end
endmodule
