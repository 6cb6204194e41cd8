// Everything that a key can name: the regions, which commands store, and the memory windows, which work requests bind and
// invalidate. A lookup goes to both tables at once.
module hca_keys
  import hca_layout_pkg::*, hca_pkg::*, hca_keys_pkg::*;
#(
    parameter int NUM_MRS = 4,
    parameter string RAM_STYLE = "block"
) (
    input logic clk_i,
    input logic rst_i,

    input  control_t   control_i,
    input  logic       control_valid_i,
    output logic       control_ready_o,
    output mw_report_t report_o,

    // Of the responder, scatter and gather, the most urgent first
    input  lookup_t    lookups_i[3],
    input  logic [2:0] lookups_valid_i,
    output logic [2:0] lookups_ready_o,
    output grant_t     grant_o,

    // Each of these two stands until it is done, and `refused_o` then says how that went.
    input  local_work_t   work_i,
    input  logic          work_valid_i,
    output logic          work_done_o,
    input  invalidation_t invalidation_i,
    input  logic          invalidation_valid_i,
    output logic          invalidation_done_o,
    output logic          refused_o,

    // What may still be on its way under a key that has gone
    input  logic grant_held_i,  // The responder has looked up a packet whose job has not left it
    input  logic job_left_i,
    input  logic payload_started_i,  // Of a packet, in the gather stage
    input  logic payload_passed_i,
    output logic awaits_payload_o,  // The responder stands still until gather has moved on

    output logic    windows_on_o,  // One has been allocated since the reset
    output counts_t counts_o,
    output logic    active_o
);
  localparam int NUM_MWS = windows_for(NUM_MRS);
  localparam int GATHER = 2;

  lookup_t lookups[4];
  mw_t stored, window_q, changed;
  number_t number, changed_number;
  logic lookup_valid, lookup_ready, asks, reads, arrives_q, changes, asks_fence, read_under_way;

  assign lookups[0] = lookups_i[0];
  assign lookups[2] = lookups_i[1];
  assign lookups[3] = lookups_i[2];

  hca_regions #(.NUM_MRS(NUM_MRS), .CLIENTS(4), .RAM_STYLE(RAM_STYLE)) u_regions (
      .clk_i, .rst_i, .control_i,
      .lookups_i(lookups), .lookups_valid_i({lookups_valid_i[2:1], lookup_valid, lookups_valid_i[0]}),
      .lookups_ready_o({lookups_ready_o[2:1], lookup_ready, lookups_ready_o[0]}), .grant_o,
      .asks_o(asks), .window_number_o(number), .stored_window_i(stored), .window_i(window_q), .windows_on_i(windows_on_o)
  );

  function automatic mw_t allocated();
    mw_context_t given = control_i.given[$bits(given)-1:0];
    logic unused = ^given;
    mw_t empty = '0;
    {empty.key, empty.pd} = {given.key, given.pd};
    if (control_i.opcode == COMMAND_WRITE_MW) empty.kind = given.kind;
    return empty;
  endfunction

  assign reads = asks && (windows_on_o || lookup_valid);

  hca_ram #(.data_t(mw_t), .DEPTH(NUM_MWS), .RAM_STYLE(RAM_STYLE)) u_windows (
      .clk_i, .write_i(control_i.store_mw || changes), .write_address_i(control_i.store_mw ? control_i.number : changed_number),
      .write_data_i(control_i.store_mw ? allocated() : changed),
      .read_i(reads), .read_address_i(number), .read_data_o(stored)
  );

  always_ff @(posedge clk_i) begin
    arrives_q <= reads;
    if (arrives_q) window_q <= stored;
  end

  always_ff @(posedge clk_i) windows_on_o <= !rst_i && (windows_on_o || (control_i.store_mw && control_i.opcode == COMMAND_WRITE_MW));

  hca_binder #(.NUM_MWS(NUM_MWS)) u_binder (
      .lookup_o(lookups[1]), .lookup_valid_o(lookup_valid), .lookup_ready_i(lookup_ready), .window_i(window_q), .grant_i(grant_o),
      .window_o(changed), .number_o(changed_number), .changes_o(changes),
      .asks_fence_o(asks_fence), .read_under_way_i(read_under_way), .*
  );

  hca_read_fence #(.NUM_MWS(NUM_MWS)) u_read_fence (
      .clk_i, .rst_i, .started_i(payload_started_i), .passed_i(payload_passed_i),
      .looks_up_i(windows_on_o && lookups_valid_i[GATHER] && lookups_ready_o[GATHER]), .looked_up_i(number),
      .granted_i(grant_o.window), .asks_i(asks_fence), .number_i(changed_number), .under_way_o(read_under_way),
      .blocks_o(awaits_payload_o)
  );
endmodule
