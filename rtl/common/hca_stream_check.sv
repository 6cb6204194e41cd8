// The rule of a valid/ready arrow: an offer stands, unchanged, until it is taken. Each sender holds one of these
// beside its port. It drives nothing, so synthesis leaves nothing of it.
module hca_stream_check #(
    parameter type data_t = logic
) (
    input logic clk_i,
    input logic rst_i,

    input data_t data_i,
    input logic  valid_i,
    input logic  ready_i
);
  data_t offered_q;
  logic waits_q;

  // For the simulation's sake, an idle arrow costs one test, and the data is compared once, when it is taken.
  always_ff @(posedge clk_i) begin
    if (valid_i || waits_q) begin
      waits_q <= valid_i && !ready_i && !rst_i;
      if (!waits_q) offered_q <= data_i;
      else if (ready_i || !valid_i) begin
        assert (rst_i || (valid_i && data_i == offered_q)) else $error("an offer was withdrawn or changed before it was taken");
      end
    end
  end
endmodule
