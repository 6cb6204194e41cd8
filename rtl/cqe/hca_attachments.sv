// Knows which completion counter each QP has for each kind of operation, and names the two that a completion can
// concern: that of its WQE, and that of the peer's request. A write with immediate that takes a receive has both.
module hca_attachments
  import hca_layout_pkg::*, hca_pkg::*;
#(
    parameter int NUM_QPS = 4,
    parameter string RAM_STYLE = "block"
) (
    input logic clk_i,

    input logic         write_i,
    input number_t      write_qpn_i,
    input attachments_t given_i,

    input logic    read_i,
    input number_t qpn_i,
    input logic    requester_i,
    input work_e   work_i,
    input entry_e  kind_i,

    // From two cycles after read_i, until the next read
    output attachment_t local_o,
    output attachment_t remote_o,
    output logic        unreadable_o  // The send WQE no longer says what it was, so local_o is the send queue's first
);
  typedef attachment_t [COUNTED_COUNT-1:0] attached_t;
  typedef logic [COUNTED_COUNT-1:0] choice_t;  // A bit for each counted_e

  attached_t written, attached;
  choice_t local_q, remote_q;
  logic unused;

  assign unused = ^given_i;

  always_comb begin
    written = '0;
    if (write_i) for (int i = 0; i < COUNTED_COUNT; i++) written[i] = '{counter: given_i.counters[8*i+:8], bytes: given_i.in_bytes[i]};
  end

  hca_state_ram #(.data_t(attached_t), .DEPTH(NUM_QPS), .FORWARD(0), .RAM_STYLE(RAM_STYLE)) u_attached (
      .clk_i, .write_i, .write_address_i(write_qpn_i), .write_data_i(written), .read_i, .read_address_i(qpn_i), .read_data_o(attached)
  );

  function automatic choice_t only(counted_e counted);
    return choice_t'(1) << counted;
  endfunction

  function automatic choice_t of_work();
    work_traits_t work = work_traits(work_i);
    logic unused_traits = ^work;
    if (work.atomic) return only(COUNTED_ATOMIC);
    if (work_i == WORK_READ) return only(COUNTED_READ);
    return work.write ? only(COUNTED_WRITE) : work.send ? only(COUNTED_SEND) : '0;
  endfunction

  function automatic choice_t of_entry();
    unique case (kind_i)
      ENTRY_WRITE_IMM, ENTRY_REMOTE_WRITE: return only(COUNTED_REMOTE_WRITE);
      ENTRY_REMOTE_READ: return only(COUNTED_REMOTE_READ);
      ENTRY_REMOTE_ATOMIC: return only(COUNTED_REMOTE_ATOMIC);
      default: return '0;
    endcase
  endfunction

  function automatic attachment_t chosen(choice_t choice);
    attachment_t attachment = '0;
    for (int i = 0; i < COUNTED_COUNT; i++) if (choice[i]) attachment |= attached[i];
    return attachment;
  endfunction

  function automatic attachment_t first_of_send_queue();
    if (attached[COUNTED_SEND].counter != '0) return attached[COUNTED_SEND];
    if (attached[COUNTED_READ].counter != '0) return attached[COUNTED_READ];
    return attached[COUNTED_WRITE].counter != '0 ? attached[COUNTED_WRITE] : attached[COUNTED_ATOMIC];
  endfunction

  always_ff @(posedge clk_i) begin
    if (read_i) begin
      local_q      <= requester_i ? of_work() : only(COUNTED_RECV);
      remote_q     <= requester_i ? '0 : of_entry();
      unreadable_o <= requester_i && work_traits(work_i) == '0;
    end
  end

  always_comb begin
    {local_o, remote_o} = '0;
    if (attached != '0) {local_o, remote_o} = {unreadable_o ? first_of_send_queue() : chosen(local_q), chosen(remote_q)};
  end
endmodule
