// Turns each job into placements: its bursts, with the bytes that go there. A job of one burst takes two cycles, and an
// atomic four. Once a job has no place, no later one of its queue has, until the QP is reset.
module hca_resolver
  import hca_layout_pkg::*, hca_roce_pkg::*, hca_pkg::*, hca_scatter_pkg::*;
#(
    parameter int DATA_WIDTH = 512,
    parameter int NUM_QPS = 4
) (
    input logic clk_i,
    input logic rst_i,

    input logic    reset_qp_i,
    input number_t reset_qpn_i,

    input  job_t job_i,
    input  logic job_valid_i,
    output logic job_ready_o,

    // Of the jobs that have a list, in their order
    input  burst_t    burst_i,
    input  wqe_head_t head_i,
    input  logic      burst_valid_i,
    output logic      burst_ready_o,

    output length_t probed_o,
    output logic    probed_valid_o,

    // Whether the atomic at this address may go on
    output logic [63:0] atomic_address_o,
    output logic        atomic_asks_o,
    input  logic        atomic_clear_i,
    input  logic        atomic_joins_i,

    output placement_t placement_o,
    output logic       placement_valid_o,  // Only with placement_ready_i
    input  logic       placement_ready_i,

    output logic active_o
);
  localparam int IP_BEFORE_PAYLOAD = BASE_HEADER_BYTES - ETHERNET_BYTES + DETH_BYTES;  // Without immediate

  typedef enum logic [2:0] {IDLE, CHECK, LIST, BUS, ATOMIC, EMPTY} step_e;

  step_e state_q;
  job_t job_q;
  part_e part_q;
  status_e status_q, status;
  burst_t cut, burst;
  rx_pointer_t source_q;
  logic [1:0] broken, broken_q;  // For each side of the QP
  logic is_atomic, skips, skipped_q, last_part_q, cut_valid, cut_ready, has_room, emits, ends, breaks, takes;

  // Where the last 20 bytes of a datagram's IP header lie, or the 20 before those.
  function automatic rx_pointer_t header_at(logic earlier);
    rx_pointer_t plain = rx_pointer_t'(earlier ? IP_BEFORE_PAYLOAD + IP_BYTES : IP_BEFORE_PAYLOAD);
    return job_q.source - (job_q.completion.has_immediate ? plain + rx_pointer_t'(IMMEDIATE_BYTES) : plain);
  endfunction

  // Of a send WQE the adapter keeps neither opcode nor length, and its completion counter needs both.
  function automatic completion_t with_head(completion_t completion);
    if (completion.requester) {completion.work, completion.length} = {head_i.work, length_t'(head_i.length)};
    return completion;
  endfunction

  assign is_atomic = job_q.place inside {PLACE_FETCH_ADD, PLACE_CMP_SWAP};
  assign skips     = broken[job_q.completion.requester];
  assign has_room  = placement_ready_i && !reset_qp_i;
  assign status    = state_q == LIST && status_q == STATUS_SUCCESS ? burst_i.status : status_q;
  assign ends      = emits && placement_o.last;
  assign breaks    = placement_o.status != STATUS_SUCCESS || job_q.completion.broke;
  assign takes     = job_valid_i && job_ready_o;

  assign job_ready_o       = state_q == IDLE || ends;
  assign burst_ready_o     = state_q == LIST && has_room;
  assign placement_valid_o = emits;
  assign atomic_address_o  = job_q.address;
  assign atomic_asks_o     = state_q == CHECK && is_atomic;
  assign active_o          = takes || state_q == CHECK || emits;

  always_comb begin
    unique case (state_q)
      LIST: {emits, burst} = {has_room && burst_valid_i, burst_i};
      BUS: {emits, burst} = {has_room && cut_valid, cut};
      IDLE, CHECK, ATOMIC, EMPTY: begin
        emits = has_room && (state_q == EMPTY || (state_q == ATOMIC && atomic_clear_i));
        burst = '{
            status: STATUS_SUCCESS, last: 1'b1, extent: '{address: job_q.address, length: state_q == ATOMIC ? span_t'(ATOMIC_BYTES) : '0}
        };
      end
      default: {emits, burst} = '0;
    endcase
  end

  // A probe's error is left for the job that fills the receive.
  assign placement_o = '{
      last: burst.last && last_part_q, skipped: skipped_q, status: job_q.place == PLACE_PROBE ? STATUS_SUCCESS : status,
      atomic: state_q == ATOMIC, swaps: job_q.place == PLACE_CMP_SWAP, joins: atomic_joins_i, compare: job_q.compare,
      move: '{
          literal: is_atomic || (part_q == ZEROS && !job_q.completion.reception.ipv6) || job_q.literal, value: part_q == ZEROS ? '0 : job_q.value, source: source_q,
          extent: burst.extent, frees: burst.last && last_part_q && job_q.frees, free_to: job_q.free_to
      },
      completion: with_head(job_q.completion)
  };

  hca_flags #(.WIDTH(2), .DEPTH(NUM_QPS)) u_broken (
      .clk_i, .write_i(reset_qp_i || (ends && breaks)), .write_number_i(reset_qp_i ? reset_qpn_i : job_q.completion.qpn),
      .write_data_i(reset_qp_i ? 2'b00 : broken_q | 2'b01 << job_q.completion.requester), .number_i(job_q.completion.qpn), .data_o(broken)
  );

  hca_burst_cutter #(.DATA_WIDTH(DATA_WIDTH)) u_burst_cutter (
      .clk_i, .rst_i, .run_i(burst_t'{status: STATUS_SUCCESS, last: 1'b1, extent: '{address: job_q.address, length: job_q.length}}),
      .run_valid_i(state_q == CHECK && job_q.place == PLACE_BUS), .run_ready_o(cut_ready),
      .burst_o(cut), .burst_valid_o(cut_valid), .burst_ready_i(has_room)
  );

  always_ff @(posedge clk_i) begin
    if (rst_i) state_q <= IDLE;
    else if (job_ready_o) state_q <= job_valid_i ? CHECK : IDLE;
    else if (state_q == CHECK) begin
      state_q <= has_list(job_q.place) ? LIST : job_q.place == PLACE_BUS ? BUS : is_atomic && !skips ? ATOMIC : EMPTY;
    end

    if (takes) job_q <= job_i;

    if (state_q == CHECK) begin
      broken_q    <= broken;
      skipped_q   <= skips;
      status_q    <= STATUS_SUCCESS;
      part_q      <= first_part(job_q.completion.has_grh);
      last_part_q <= !(job_q.completion.has_grh && has_list(job_q.place));
      source_q    <= is_atomic ? '0 : job_q.completion.reception.ipv6 ? header_at(1'b1) : job_q.source;
    end else if (emits) begin
      status_q <= status;
      if (!burst.last) source_q <= source_q + rx_pointer_t'(burst.extent.length);
      else begin
        part_q      <= next_part(part_q);
        last_part_q <= is_last_part(next_part(part_q), job_q.length);
        source_q    <= part_q == ZEROS ? header_at(1'b0) : job_q.source;
      end
    end

    // A receive that cannot be read is long enough.
    probed_valid_o <= !rst_i && ends && job_q.place == PLACE_PROBE && !job_q.completion.requester;
    if (ends) probed_o <= status != STATUS_SUCCESS || skipped_q || head_i.length[31] ? '1 : length_t'(head_i.length);
  end

  // ---- Promises

  logic unused;
  assign unused = ^{job_q.may_pass, job_q.exact, job_q.offset, burst.status};

  always_ff @(posedge clk_i) begin
    if (state_q == CHECK) assert (rst_i || (cut_ready && !cut_valid)) else $error("a job began before the last one's bursts were out");
  end
endmodule
