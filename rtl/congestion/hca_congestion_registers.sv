// The registers of flow control, DCQCN and the rate limit. They fill one aligned block of eight words.
module hca_congestion_registers
  import hca_layout_pkg::*;
(
    input logic clk_i,
    input logic rst_i,

    input  logic [63:0] word_i,
    input  logic [2:0]  word_number_i,
    input  logic        word_valid_i,  // A pulse, while there is room
    output logic        word_room_o,
    input  logic [2:0]  read_number_i,
    output logic [63:0] read_data_o,

    output flow_control_t   flow_control_o,
    output dcqcn_t          dcqcn_o,
    output dcqcn_decrease_t decrease_o,
    output dcqcn_increase_t increase_o,
    input  rate_report_t    report_i,

    output rate_limit_t limit_o,
    output logic        limit_valid_o,
    input  logic        limit_ready_i
);
  // For 100 Gb/s. Times are the DCQCN paper's 50 and 55 us, to the nearest tick.
  localparam flow_control_t FLOW_CONTROL = '{speed: 16'd3200, pause_above: 16'd512, resume_at: 16'd256, default: '0};
  localparam dcqcn_t DCQCN = '{cnp_dscp: 6'd48, cnp_priority: 3'd6, cnp_ticks: 12'd49, line_mbps: 20'd100_000, default: '0};
  localparam dcqcn_decrease_t DECREASE = '{
      first_alpha: '1, log_gain: 4'd8, alpha_ticks: 12'd54, min_mbps: 20'd100, idle_rounds: 8'd32, default: '0
  };
  localparam dcqcn_increase_t INCREASE = '{ticks: 12'd54, fast_rounds: 4'd5, kib: 16'd9766, additive_mbps: 16'd40, hyper_mbps: 16'd400};

  assign word_room_o = !limit_valid_o;

  always_comb begin
    unique case (read_number_i)
      REG_FLOW_CONTROL[5:3]: read_data_o = flow_control_o;
      REG_DCQCN[5:3]: read_data_o = dcqcn_o;
      REG_DCQCN_DECREASE[5:3]: read_data_o = decrease_o;
      REG_DCQCN_INCREASE[5:3]: read_data_o = increase_o;
      REG_RATE_REPORT[5:3]: read_data_o = report_i;
      default: read_data_o = '0;
    endcase
  end

  always_ff @(posedge clk_i) begin
    limit_valid_o <= !rst_i && (word_valid_i ? word_number_i == REG_RATE_LIMIT[5:3] : limit_valid_o && !limit_ready_i);
    if (rst_i) {flow_control_o, dcqcn_o, decrease_o, increase_o} <= {FLOW_CONTROL, DCQCN, DECREASE, INCREASE};
    else if (word_valid_i) begin
      unique case (word_number_i)
        REG_FLOW_CONTROL[5:3]: flow_control_o <= word_i;
        REG_DCQCN[5:3]: dcqcn_o <= word_i;
        REG_DCQCN_DECREASE[5:3]: decrease_o <= word_i;
        REG_DCQCN_INCREASE[5:3]: increase_o <= word_i;
        REG_RATE_LIMIT[5:3]: limit_o <= word_i;
        default: ;
      endcase
    end
  end

  // ---- Promises

  hca_stream_check #(rate_limit_t) u_limit_check (.clk_i, .rst_i, .data_i(limit_o), .valid_i(limit_valid_o), .ready_i(limit_ready_i));
endmodule
