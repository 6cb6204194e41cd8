// The memory regions. Checks key, PD, right and bounds, of the region and of the memory window that a key may name, for
// one lookup a cycle; the client with the lowest number goes first.
// The grant stands for one cycle, LOOKUP_CYCLES after its lookup was taken.
module hca_regions
  import hca_layout_pkg::*, hca_pkg::*, hca_keys_pkg::*;
#(
    parameter int NUM_MRS = 4,
    parameter int CLIENTS = 2,
    parameter string RAM_STYLE = "block"
) (
    input logic clk_i,
    input logic rst_i,

    input control_t control_i,

    input  lookup_t            lookups_i[CLIENTS],
    input  logic [CLIENTS-1:0] lookups_valid_i,
    output logic [CLIENTS-1:0] lookups_ready_o,
    output grant_t             grant_o,

    input  logic    windows_on_i,
    output logic    asks_o,
    output number_t window_number_o,
    input  mw_t     stored_window_i,  // A cycle later
    input  mw_t     window_i  // And one more
);
  typedef struct packed {
    logic [6:0]  rights;  // By right_e; none if there is no such region
    number_t     pd;
    logic [31:0] key;
    logic [63:0] displacement, limit, first;
  } region_t;

  // A lookup beside its region
  typedef struct packed {
    right_e      right;
    logic        unbounded;
    number_t     pd, qpn;
    logic [31:0] key;
    logic [63:0] first;
    logic [64:0] limit;
  } access_t;

  mr_context_t given;
  region_t stored, region_q;
  lookup_t lookup_q;
  access_t access_q;
  logic [$clog2(CLIENTS)-1:0] choice;
  logic windows_on_q, is_window_q, reading_q, checking_q, unused;

  assign given  = control_i.given[$bits(given)-1:0];
  assign asks_o = lookups_valid_i != '0;
  assign unused = ^{control_i, given, stored_window_i};

  assign window_number_o = window_number(lookups_i[choice].sge.key);

  always_comb begin
    choice = '0;
    for (int i = CLIENTS - 1; i >= 0; i--) if (lookups_valid_i[i]) choice = $bits(choice)'(i);
  end

  for (genvar i = 0; i < CLIENTS; i++) begin : g_ready
    assign lookups_ready_o[i] = (lookups_valid_i & CLIENTS'((1 << i) - 1)) == '0;
  end

  hca_ram #(.data_t(region_t), .DEPTH(NUM_MRS), .RAM_STYLE(RAM_STYLE)) u_regions (
      .clk_i, .write_i(control_i.store_mr), .write_address_i(control_i.number),
      .write_data_i(region_t'{
        rights: {given.remote_flush, given.bindable, given.remote_atomic, given.remote_read, given.remote_write, given.local_write, 1'b1} &
            {7{control_i.opcode == COMMAND_WRITE_MR}},
        pd: given.pd, key: given.key, displacement: given.displacement, limit: given.limit, first: given.first
      }),
      .read_i(asks_o), .read_address_i(number_t'(lookups_i[choice].sge.key)), .read_data_o(stored)
  );

  function automatic logic covers(logic [31:0] key, number_t pd, logic [63:0] first, logic [63:0] limit);
    return key == access_q.key && pd == access_q.pd && (access_q.unbounded || (access_q.first >= first && access_q.limit <= 65'(limit)));
  endfunction

  function automatic grant_t granted();
    if (is_window_q) begin
      return '{
          allowed: window_gives(window_i, access_q.right, access_q.qpn) && covers(window_i.key, window_i.pd, window_i.first, window_i.limit),
          window: 1'b1, address: access_q.first + window_i.displacement
      };
    end
    return '{
        allowed: region_q.rights[access_q.right] && covers(region_q.key, region_q.pd, region_q.first, region_q.limit),
        window: 1'b0, address: access_q.first + region_q.displacement
    };
  endfunction

  always_ff @(posedge clk_i) begin
    reading_q    <= asks_o && !rst_i;
    checking_q   <= reading_q;
    windows_on_q <= windows_on_i;
    if (asks_o) lookup_q <= lookups_i[choice];
    if (reading_q) begin
      // Known a cycle ahead, since it chooses what a 64-bit adder gets.
      is_window_q <= windows_on_q && stored_window_i.kind != MW_KIND_NONE && stored_window_i.key[31:8] == lookup_q.sge.key[31:8];
      region_q    <= stored;
      access_q <= '{
          right: lookup_q.right == RIGHT_FLUSH_REGION ? RIGHT_FLUSH_RANGE : lookup_q.right, unbounded: lookup_q.right == RIGHT_FLUSH_REGION,
          pd: lookup_q.pd, qpn: lookup_q.qpn, key: lookup_q.sge.key, first: lookup_q.sge.address,
          limit: 65'(lookup_q.sge.address) + 65'(lookup_q.sge.length)
      };
    end
    if (checking_q) grant_o <= granted();
  end
endmodule
