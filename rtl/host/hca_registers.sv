// The AXI4-Lite register window. It takes a write every cycle, and holds one back only while its doorbell's queue is
// full or the push register is still needed.
module hca_registers
  import hca_layout_pkg::*, hca_pkg::*;
#(
    parameter int DATA_WIDTH = 512,
    parameter int NUM_QPS = 4,
    parameter int NUM_CQS = 4,
    parameter int NUM_MRS = 4,
    parameter bit GID_TABLE = 1,
    parameter bit CONGESTION = 1,
    parameter bit IMMEDIATE = 1
) (
    input logic clk_i,
    input logic rst_i,

    input  logic [11:0] s_axil_awaddr,
    input  logic        s_axil_awvalid,
    output logic        s_axil_awready,
    input  logic [63:0] s_axil_wdata,
    input  logic [7:0]  s_axil_wstrb,
    input  logic        s_axil_wvalid,
    output logic        s_axil_wready,
    output logic [1:0]  s_axil_bresp,
    output logic        s_axil_bvalid,
    input  logic        s_axil_bready,
    input  logic [11:0] s_axil_araddr,
    input  logic        s_axil_arvalid,
    output logic        s_axil_arready,
    output logic [63:0] s_axil_rdata,
    output logic [1:0]  s_axil_rresp,
    output logic        s_axil_rvalid,
    input  logic        s_axil_rready,

    input logic [63:0] time_i,
    input logic        wiping_i,  // Writes are ignored, and the settings cleared
    input logic        busy_i,
    input logic        events_lost_i,
    input qp_report_t  report_i,
    input mw_report_t  mw_report_i,
    input logic [63:0] congestion_word_i,  // That which the read address names

    output logic [$bits(counter_e)-1:0] counter_o,
    input  logic [63:0]                 count_i,

    output logic [63:0] now_o,  // The adapter's clock
    output ticks_t      time_offset_o,

    output logic [47:0]             mac_o,
    output logic [31:0]             ip_o,
    output logic [15:0]             stall_limit_o,
    output read_limit_t             read_limit_o,
    output overload_t               overload_o,
    output number_t                 management_o,
    output logic [8*LINE_BYTES-1:0] push_o,
    input  logic                    push_held_i,

    // One of the valids is a pulse that says whose the word is.
    output logic [63:0] word_o,
    output logic [2:0]  mailbox_word_o,
    output logic        mailbox_valid_o,
    output logic        route_valid_o,  // Of the route register or the two after it; mailbox_word_o says which
    output logic        congestion_valid_o,  // Likewise, of the block that starts with flow_control
    input  logic        congestion_room_i,
    output logic        command_valid_o,
    output logic        reset_valid_o,
    output logic        send_doorbell_valid_o,
    input  logic        send_doorbell_ready_i,
    output logic        recv_doorbell_valid_o,
    input  logic        recv_doorbell_ready_i,
    output logic        cq_doorbell_valid_o,
    input  logic        cq_doorbell_ready_i,

    output logic active_o
);
  localparam logic [1:0] OKAY = 2'b00, SLVERR = 2'b10;
  typedef logic [11:0] address_t;
  typedef logic [64:0] word_t;

  address_t address;
  send_doorbell_t doorbell;
  logic address_valid, word_valid, whole, good, is_push, is_congestion, waits, answers, writes, unused;

  // ---- Writes

  hca_skid #(.data_t(address_t)) u_addresses (
      .clk_i, .rst_i, .data_i(s_axil_awaddr), .valid_i(s_axil_awvalid), .ready_o(s_axil_awready),
      .data_o(address), .valid_o(address_valid), .ready_i(answers)
  );

  hca_skid #(.data_t(word_t)) u_words (
      .clk_i, .rst_i, .data_i({&s_axil_wstrb, s_axil_wdata}), .valid_i(s_axil_wvalid), .ready_o(s_axil_wready),
      .data_o({whole, word_o}), .valid_o(word_valid), .ready_i(answers)
  );

  // Room for two responses keeps bready out of the paths into the adapter.
  logic answer_room;

  hca_skid #(.data_t(logic [1:0])) u_answers (
      .clk_i, .rst_i, .data_i(good ? OKAY : SLVERR), .valid_i(answers), .ready_o(answer_room),
      .data_o(s_axil_bresp), .valid_o(s_axil_bvalid), .ready_i(s_axil_bready)
  );

  assign doorbell = word_o;
  assign good     = whole && address[2:0] == '0;
  assign is_push  = address[11:6] == REG_PUSH[11:6];
  assign waits    = (is_push && push_held_i) || (is_congestion && !congestion_room_i) ||
                    (address == REG_SEND_DOORBELL && (!send_doorbell_ready_i || (doorbell.pushed && push_held_i))) ||
                    (address == REG_RECV_DOORBELL && !recv_doorbell_ready_i) ||
                    (address == REG_CQ_DOORBELL && !cq_doorbell_ready_i);
  assign answers  = address_valid && word_valid && !waits && answer_room;
  assign writes   = answers && good && !wiping_i;
  assign active_o = answers;
  assign now_o    = {time_i[63:10] + time_offset_o, time_i[9:0]};
  assign unused   = ^{doorbell, s_axil_araddr};

  assign is_congestion         = address[11:6] == REG_FLOW_CONTROL[11:6];
  assign congestion_valid_o    = writes && is_congestion;
  assign mailbox_word_o        = address[5:3];
  assign mailbox_valid_o       = writes && address[11:6] == REG_MAILBOX[11:6];
  assign route_valid_o         = writes && address[11:6] == REG_ROUTE[11:6] && !busy_i;
  assign command_valid_o       = writes && address == REG_COMMAND;
  assign reset_valid_o         = writes && address == REG_RESET;
  assign send_doorbell_valid_o = writes && address == REG_SEND_DOORBELL;
  assign recv_doorbell_valid_o = writes && address == REG_RECV_DOORBELL;
  assign cq_doorbell_valid_o   = writes && address == REG_CQ_DOORBELL;

  always_ff @(posedge clk_i) begin
    if (writes) begin
      if (address == REG_MAC) mac_o <= word_o[47:0];
      if (address == REG_IP) ip_o <= word_o[31:0];
      if (address == REG_MANAGEMENT) management_o <= number_t'(word_o);
      if (address == REG_TIME_OFFSET) time_offset_o <= word_o[63:10];
      if (address == REG_OVERLOAD) overload_o <= CONGESTION ? word_o & overload_t'{reserved0: '0, default: '1} : '0;
      if (address == REG_STALL_LIMIT) stall_limit_o <= word_o[15:0];
      if (address == REG_READ_LIMIT) read_limit_o <= 64'(word_o[31:0]);
      for (int i = 0; i < LINE_BYTES / 8; i++) if (is_push && address[5:3] == 3'(i)) push_o[64*i+:64] <= word_o;
    end
    if (rst_i || wiping_i) begin
      mac_o         <= '0;
      ip_o          <= '0;
      management_o  <= '0;
      time_offset_o <= '0;
      stall_limit_o <= '0;
      overload_o    <= '0;
      read_limit_o  <= '0;
    end
  end

  // ---- Reads

  localparam identity_t IDENTITY = '{
      magic: MAGIC, version: 16'(INTERFACE_VERSION), immediate: IMMEDIATE, strict_transport: 1'b1, start_values: 1'b1,
      commands_pass_frames: 1'b1, soft_reset: 1'b1, management: 1'b1, large_cqs: 1'b1, gid_table: GID_TABLE, windows: 1'b1,
      comp_counters: 1'b1, resize: 1'b1, congestion: CONGESTION, send_limits: 1'b1, early_resend: CONGESTION,
      flush: 1'b1, recall: CONGESTION
  };
  localparam sizes_t SIZES = '{qps: 16'(NUM_QPS), cqs: 16'(NUM_CQS), mrs: 16'(NUM_MRS), data_width: 16'(DATA_WIDTH)};

  assign s_axil_arready = !s_axil_rvalid;
  assign s_axil_rresp   = OKAY;

  logic in_counters, in_all_counters, in_congestion;

  assign in_counters     = s_axil_araddr[11:8] == REG_COUNTERS[11:8];
  assign in_all_counters = s_axil_araddr[11:10] == REG_ALL_COUNTERS[11:10];
  assign in_congestion   = s_axil_araddr[11:6] == REG_FLOW_CONTROL[11:6];
  assign counter_o       = in_counters ? 7'(s_axil_araddr[7:3]) : s_axil_araddr[9:3];

  always_ff @(posedge clk_i) begin
    if (s_axil_rready) s_axil_rvalid <= 1'b0;
    if (s_axil_arvalid && s_axil_arready) begin
      automatic device_status_t status = '{
          busy: busy_i || wiping_i || command_valid_o || reset_valid_o,
          events_lost: events_lost_i && !wiping_i && !reset_valid_o, reserved0: '0
      };
      s_axil_rvalid <= 1'b1;
      unique case ({s_axil_araddr[11:3], 3'd0})
        REG_IDENTITY: s_axil_rdata <= IDENTITY;
        REG_SIZES: s_axil_rdata <= SIZES;
        REG_STATUS: s_axil_rdata <= status;
        REG_TIME: s_axil_rdata <= now_o;
        REG_TIME_OFFSET: s_axil_rdata <= {time_offset_o, 10'd0};
        REG_MAC: s_axil_rdata <= 64'(mac_o);
        REG_IP: s_axil_rdata <= 64'(ip_o);
        REG_OVERLOAD: s_axil_rdata <= overload_o;
        REG_STALL_LIMIT: s_axil_rdata <= 64'(stall_limit_o);
        REG_READ_LIMIT: s_axil_rdata <= read_limit_o;
        REG_MANAGEMENT: s_axil_rdata <= 64'(management_o);
        REG_MW_SIZES: s_axil_rdata <= mw_sizes_t'{windows: 16'(hca_keys_pkg::windows_for(NUM_MRS)), reserved0: '0};
        REG_MW_REPORT: s_axil_rdata <= mw_report_i;
        REG_QP_REPORT: s_axil_rdata <= report_i[0+:64];
        REG_QP_REPORT + 12'd8: s_axil_rdata <= report_i[64+:64];
        REG_QP_REPORT + 12'd16: s_axil_rdata <= report_i[128+:64];
        default: s_axil_rdata <= in_counters || in_all_counters ? count_i : in_congestion ? congestion_word_i : '0;
      endcase
    end
    if (rst_i) s_axil_rvalid <= 1'b0;
  end
endmodule
