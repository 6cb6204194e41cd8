// The records of WQEs that have been sent and not finished, in one pool for all QPs. A QP's oldest is in the
// completer's own state, and the others form a linked list here. Free slots form one too, so a list is freed in one step.
//
// The pool cannot run out: as it fills, `share_o` lowers what a QP may have unfinished, and the last half is enough
// for the least share of every QP. It runs in step with the completer.
module hca_records
  import hca_layout_pkg::*, hca_pkg::*, hca_requester_pkg::*;
#(
    parameter int NUM_QPS = 4,
    parameter string RAM_STYLE = "block"
) (
    input logic clk_i,
    input logic rst_i,

    input logic    wipe_i,
    input number_t wipe_qpn_i,

    input logic    picks_i,
    input number_t pick_qpn_i,
    input logic    loads_i,

    // A step first looks, and then acts on what it has looked at.
    input  logic          compares_i,
    input  record_look_e  look_i,
    output short_record_t record_o,

    input logic          updates_i,
    input number_t       qpn_i,
    input record_move_e  move_i,
    input short_record_t record_i,  // To append
    input logic          next_to_report_i,  // Of that record
    input logic          early_i,  // The QP's oldest WQE has been reported

    output share_e share_o
);
  localparam int SLOTS = RECORDS_PER_QP * NUM_QPS > MIN_RECORDS ? RECORDS_PER_QP * NUM_QPS : MIN_RECORDS;
  typedef logic [$clog2(SLOTS)-1:0] slot_t;

  typedef struct packed {
    window_t length;
    slot_t   first, last;
    slot_t   unreported;  // The first that has not completed early, if it is in the list
  } list_t;

  list_t stored, list_q, list_d;
  slot_t looked_at, link, vacant;
  slot_t free_q;  // The first of the free list
  slot_t used_q, touched_q;  // Slots from touched_q on have never been used, and are in no list
  logic appends, frees, recycles_q;

  assign vacant  = recycles_q ? free_q : touched_q;
  assign appends = updates_i && move_i == RECORD_APPEND;
  assign frees   = updates_i && move_i inside {RECORD_FINISH, RECORD_CLEAR} && list_q.length != '0;

  always_comb begin
    if (look_i == LOOK_FREE) looked_at = free_q;
    else if (loads_i) looked_at = stored.first;
    else looked_at = look_i == LOOK_UNREPORTED ? list_q.unreported : list_q.first;
  end

  always_comb begin
    list_d = list_q;
    unique case (move_i)
      RECORD_APPEND: begin
        list_d.length = list_q.length + 1'b1;
        list_d.last   = vacant;
        if (list_q.length == '0) list_d.first = vacant;
        if (next_to_report_i) list_d.unreported = vacant;
      end
      RECORD_FINISH: {list_d.first, list_d.length} = {link, list_q.length - window_t'(list_q.length != '0)};
      RECORD_REPORT: list_d.unreported = early_i ? link : list_q.first;
      RECORD_CLEAR: list_d.length = '0;
      RECORD_KEEP: ;
    endcase
    if (wipe_i) list_d.length = '0;
  end

  always_ff @(posedge clk_i) begin
    if (loads_i) list_q <= stored;
    else if (updates_i) list_q <= list_d;

    if (compares_i) recycles_q <= used_q != touched_q;
    if (appends) free_q <= link;
    else if (frees) free_q <= list_q.first;

    if (rst_i) {used_q, touched_q} <= '0;
    else if (appends) {used_q, touched_q} <= {used_q + 1'b1, touched_q + slot_t'(!recycles_q)};
    else if (frees) used_q <= move_i == RECORD_CLEAR ? used_q - slot_t'(list_q.length) : used_q - 1'b1;

    share_o <= used_q >= slot_t'(SLOTS / 2) ? SHARE_LEAST : used_q >= slot_t'(SLOTS / 4) ? SHARE_REDUCED : SHARE_WINDOW;
  end

  hca_state_ram #(.data_t(list_t), .DEPTH(NUM_QPS), .RAM_STYLE(RAM_STYLE)) u_lists (
      .clk_i, .write_i(updates_i || wipe_i), .write_address_i(wipe_i ? wipe_qpn_i : qpn_i), .write_data_i(list_d),
      .read_i(picks_i), .read_address_i(pick_qpn_i), .read_data_o(stored)
  );

  hca_ram #(.data_t(short_record_t), .address_t(slot_t), .DEPTH(SLOTS), .RAM_STYLE(RAM_STYLE)) u_records (
      .clk_i, .write_i(appends), .write_address_i(vacant), .write_data_i(record_i),
      .read_i(compares_i), .read_address_i(looked_at), .read_data_o(record_o)
  );

  hca_ram #(.data_t(slot_t), .address_t(slot_t), .DEPTH(SLOTS), .RAM_STYLE(RAM_STYLE)) u_links (
      .clk_i, .write_i(frees || (appends && list_q.length != '0)),
      .write_address_i(move_i == RECORD_FINISH ? list_q.first : list_q.last), .write_data_i(move_i == RECORD_APPEND ? vacant : free_q),
      .read_i(compares_i), .read_address_i(looked_at), .read_data_o(link)
  );

  // ---- Promises

  always_ff @(posedge clk_i) begin
    if (appends && !rst_i) begin
      assert (used_q != '1 && list_q.length != '1) else $error("a record found no room");
      pool_full: cover (share_o == SHARE_LEAST);
    end
    if (frees && !rst_i) begin
      assert (used_q >= slot_t'(list_q.length)) else $error("a list holds more records than are in use");
      pool_empty: cover (used_q == slot_t'(1));
    end
    if ((appends || frees) && !rst_i) begin
      assert (share_o == (2 * int'(used_q) >= SLOTS ? SHARE_LEAST : 4 * int'(used_q) >= SLOTS ? SHARE_REDUCED : SHARE_WINDOW))
      else $error("the share does not fit the pool's fill");
      assert (used_q <= touched_q && (frees || recycles_q == (used_q < touched_q))) else $error("the free list is miscounted");
    end
  end
endmodule
