// Binds, invalidates and reports memory windows, one at a time, for send queues, for SENDs with Invalidate and for commands.
//
//   WINDOW, START, STOP  a lookup each: the window, and for a bind both ends of its range in the region
//   JUDGE, CHANGE        the rules, and the new entry. Every later lookup sees that
//   SETTLE               until the lookups before it are over
//   DRAIN                until the completion cannot overtake what they have allowed
//
// A request's completion travels behind all READ responses and then behind all jobs, so it waits here only for the jobs that
// the responder has not made yet. A receive's is the responder's next job, so it waits only for that window's READ responses.
module hca_binder
  import hca_layout_pkg::*, hca_pkg::*, hca_keys_pkg::*;
#(
    parameter int NUM_MWS = 4
) (
    input logic clk_i,
    input logic rst_i,

    input  control_t   control_i,
    input  logic       control_valid_i,
    output logic       control_ready_o,
    output mw_report_t report_o,

    input  local_work_t   work_i,
    input  logic          work_valid_i,
    output logic          work_done_o,
    input  invalidation_t invalidation_i,
    input  logic          invalidation_valid_i,
    output logic          invalidation_done_o,
    output logic          refused_o,

    output lookup_t lookup_o,
    output logic    lookup_valid_o,
    input  logic    lookup_ready_i,
    input  mw_t     window_i,  // A cycle before the grant
    input  grant_t  grant_i,

    output mw_t     window_o,
    output number_t number_o,
    output logic    changes_o,

    input  logic grant_held_i,
    input  logic job_left_i,
    output logic asks_fence_o,
    input  logic read_under_way_i,

    output counts_t counts_o,
    output logic    active_o
);
  localparam int NUMBER_BITS = $clog2(NUM_MWS);
  localparam int HELD_JOBS = 2;  // The responder's, of packets that it has looked up

  typedef enum logic [3:0] {IDLE, WINDOW, START, STOP, JUDGE, CHANGE, SETTLE, DRAIN, DONE} step_e;
  typedef enum logic [1:0] {BIND, LOCAL_INVALIDATE, REMOTE_INVALIDATE, QUERY} task_e;

  step_e state_q, state_d;
  task_e task_q;
  bind_wqe_t wqe;
  number_t qpn_q, pd_q;
  logic [31:0] key_q;
  logic [64:0] stop_q;
  logic [63:0] start_q;  // On the bus
  logic [LOOKUP_CYCLES-1:0] looking_q;
  logic [$clog2(HELD_JOBS+1)-1:0] jobs_q;
  logic queries, starts, answered, empty_q, in_region_q, replaced_q, remote_last_q, takes_remote, drained, unused;

  assign wqe          = work_i.wqe;
  assign queries      = control_valid_i && control_i.opcode == COMMAND_QUERY_MW;
  assign takes_remote = invalidation_valid_i && !(work_valid_i && remote_last_q);
  assign starts       = state_q == IDLE && (queries || invalidation_valid_i || work_valid_i);
  assign answered     = looking_q[LOOKUP_CYCLES-1];
  assign drained      = task_q == REMOTE_INVALIDATE ? !read_under_way_i : jobs_q == '0;
  assign unused       = ^{control_i, wqe, grant_i.window};

  assign number_o            = window_number(key_q);
  assign lookup_valid_o      = state_q inside {WINDOW, START, STOP} && looking_q == '0;
  assign changes_o           = state_q == CHANGE && !refused_o && !replaced_q && !control_i.store_mw;
  assign asks_fence_o        = state_q == DRAIN && task_q == REMOTE_INVALIDATE;
  assign work_done_o         = state_q == DONE && task_q inside {BIND, LOCAL_INVALIDATE};
  assign invalidation_done_o = state_q == DONE && task_q == REMOTE_INVALIDATE;
  assign control_ready_o     = queries ? state_q == DONE && task_q == QUERY : control_valid_i;
  assign active_o            = state_d != state_q || lookup_valid_o || looking_q != '0;

  // A command that stores the window meanwhile goes first, and the task starts again.
  always_comb begin
    state_d = state_q;
    unique case (state_q)
      IDLE: if (starts) state_d = WINDOW;
      WINDOW: if (answered) state_d = task_q == QUERY ? DONE : task_q == BIND && !empty_q ? START : JUDGE;
      START: if (answered) state_d = STOP;
      STOP: if (answered) state_d = JUDGE;
      JUDGE: state_d = CHANGE;
      CHANGE: state_d = changes_o ? SETTLE : replaced_q || !refused_o ? WINDOW : DONE;
      SETTLE: if (answered) state_d = DRAIN;
      DRAIN: if (drained) state_d = DONE;
      DONE: state_d = IDLE;
      default: state_d = IDLE;
    endcase
  end

  // ---- The rules

  // A window that peers may change needs a region that its owner may.
  function automatic lookup_t lookup_for(step_e step);
    return '{
        right: step == START ? RIGHT_BIND : wqe.remote_write || wqe.remote_atomic ? RIGHT_LOCAL_WRITE : RIGHT_LOCAL_READ,
        pd: pd_q, qpn: qpn_q, sge: '{key: wqe.region_key, length: '0, address: step == START ? wqe.address : stop_q[63:0]}
    };
  endfunction

  function automatic logic may_bind(mw_t window);
    logic unused_window = ^window;
    logic aligned = start_q[2:0] == (wqe.zero_based ? '0 : wqe.address[2:0]);
    if (!empty_q && !(in_region_q && !stop_q[64] && (aligned || !wqe.remote_atomic))) return 1'b0;
    return window.kind == MW_KIND_TYPE1 ? !wqe.zero_based : window.kind == MW_KIND_TYPE2 && !window.bound && !empty_q;
  endfunction

  function automatic logic is_allowed(mw_t window);
    if (window.pd != pd_q || window.key[31:8] != key_q[31:8]) return 1'b0;
    if (task_q == BIND) return may_bind(window);
    return window.kind == MW_KIND_TYPE2 && window.key[7:0] == key_q[7:0] &&
        (task_q == LOCAL_INVALIDATE || !window.bound || window.qpn == qpn_q);
  endfunction

  function automatic mw_t changed(mw_t window);
    logic unused_window = ^window;
    logic binds = task_q == BIND && !empty_q;
    logic [63:0] first = wqe.zero_based ? '0 : wqe.address;
    return '{
        kind: window.kind, bound: binds, remote_atomic: binds && wqe.remote_atomic, remote_read: binds && wqe.remote_read,
        remote_write: binds && wqe.remote_write, remote_flush: binds && wqe.remote_flush, pd: window.pd, qpn: qpn_q,
        region: number_t'(wqe.region_key), key: key_q, displacement: start_q - first,
        limit: wqe.zero_based ? wqe.length : stop_q[63:0], first: first
    };
  endfunction

  // ---- The steps

  always_ff @(posedge clk_i) begin
    state_q  <= rst_i ? IDLE : state_d;
    counts_o <= '0;
    if (rst_i) {looking_q, remote_last_q, report_o} <= '0;
    else if (starts) begin
      automatic logic [31:0] key = queries ? 32'({control_i.number, 8'd0}) : takes_remote ? invalidation_i.key : wqe.key;
      task_q <= queries ? QUERY : takes_remote ? REMOTE_INVALIDATE : wqe.control.opcode == WORK_BIND_MW ? BIND : LOCAL_INVALIDATE;
      qpn_q            <= takes_remote ? invalidation_i.qpn : work_i.qpn;
      pd_q             <= takes_remote ? invalidation_i.pd : work_i.pd;
      key_q            <= key;
      lookup_o.sge.key <= key;
      stop_q           <= 65'(wqe.address) + 65'(wqe.length);
      empty_q          <= wqe.length == '0;
      remote_last_q    <= takes_remote;
      replaced_q       <= 1'b0;
    end else if (state_q != IDLE) begin
      looking_q  <= {looking_q[LOOKUP_CYCLES-2:0], (lookup_valid_o && lookup_ready_i) || changes_o};
      replaced_q <= (replaced_q && state_q != CHANGE) ||
          (control_i.store_mw && control_i.number[NUMBER_BITS-1:0] == number_o[NUMBER_BITS-1:0]);

      if (state_q == CHANGE) lookup_o.sge.key <= key_q;
      else if (answered) lookup_o <= lookup_for(state_q == WINDOW ? START : STOP);

      if (state_q == WINDOW && looking_q[LOOKUP_CYCLES-2]) window_o <= window_i;
      else if (state_q == JUDGE) window_o <= changed(window_o);

      if (answered) in_region_q <= grant_i.allowed && (state_q == START || in_region_q);
      if (answered && state_q == START) start_q <= grant_i.address;
      if (state_q == JUDGE) refused_o <= !is_allowed(window_o);

      if (state_q == CHANGE) jobs_q <= $bits(jobs_q)'(HELD_JOBS);
      else if (jobs_q != '0) jobs_q <= grant_held_i ? jobs_q - $bits(jobs_q)'(job_left_i) : '0;

      if (state_q == DONE && task_q == QUERY) begin
        report_o <= '{key: window_o.key, region: window_o.region, bound: window_o.bound, reserved0: '0};
      end else if (state_q == DONE) begin
        counts_o <= count(refused_o ? COUNTER_WINDOW_ERRORS : task_q == BIND ? COUNTER_BINDS
                        : task_q == LOCAL_INVALIDATE ? COUNTER_LOCAL_INVALIDATIONS : COUNTER_REMOTE_INVALIDATIONS);
      end
    end
  end

  // ---- Promises

  hca_stream_check #(lookup_t) u_lookup_check (.clk_i, .rst_i, .data_i(lookup_o), .valid_i(lookup_valid_o), .ready_i(lookup_ready_i));

  always_ff @(posedge clk_i) begin
    if (state_q == DONE && !rst_i) begin
      assert (task_q == QUERY ? queries : task_q == REMOTE_INVALIDATE ? invalidation_valid_i : work_valid_i)
      else $error("a change of a window was withdrawn before it was done");
    end
  end
endmodule
