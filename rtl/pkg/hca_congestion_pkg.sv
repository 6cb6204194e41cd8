// The rate limiter's state for a QP, and the rules that change it. Those of DCQCN are the reaction point's in Zhu et al.,
// "Congestion Control for Large-Scale RDMA Deployments", SIGCOMM 2015. Each function is a cycle's work.
package hca_congestion_pkg;
  import hca_layout_pkg::*, hca_pkg::*;

  localparam int unsigned FRAME_OVERHEAD = 82;  // What is charged beside the payload: headers, both CRCs, preamble and gap
  localparam int unsigned LOG_LONG_REST = 5;  // Of the ticks between visits while no QP can need one sooner
  localparam int unsigned LOG_BURST_UNIT = 11;

  typedef logic [23:0] rate_t;  // In 62.5 kb/s, which is a unit of credit in each tick
  typedef logic [32:0] credit_t;  // In 1/125 byte, with a sign
  typedef logic [15:0] moment_t;  // The low bits of a ticks_t
  typedef logic [15:0] alpha_t;  // A fraction

  typedef struct packed {
    logic        listed;  // It is among those that are visited
    logic        closed;  // As the stages were last told
    logic        full;  // The bucket was, at the last visit
    logic        shelved;  // Until this priority is no longer overdue
    logic [2:0]  priority_class;
    logic        reduced;  // DCQCN holds it below its ceiling
    rate_t       limit;  // Software's, or zero
    logic [15:0] burst;  // Credit, without its low bits
    rate_t       rate, target;
    alpha_t      alpha;
    credit_t     credit;
    moment_t     filled_at, decayed_at, raised_at;
    logic [26:0] bytes;  // Since the byte counter last ran out
    logic [3:0]  timer_rounds, byte_rounds;  // Since the last cut. They stop at the end of fast recovery
    logic [7:0]  idle_rounds;  // Of the timer, since the bucket became full
  } flow_t;

  // A packet has been made for a QP that is limited.
  typedef struct packed {
    logic    is_request;
    span_t   length;
    number_t qpn;
  } charge_t;

  // A CNP, or else an eviction.
  typedef struct packed {
    logic       is_cnp;
    logic [2:0] priority_class;
    number_t    qpn;
  } alert_t;

  // Whether a QP has a peer to send CNPs to and to take them from.
  function automatic logic is_connected(state_e state, service_e service);
    return service != SERVICE_UD && !(state inside {STATE_RESET, STATE_INIT, STATE_ERR});
  endfunction

  function automatic rate_t rate_of(logic [19:0] mbps);
    return {mbps, 4'd0};
  endfunction

  function automatic credit_t credit_of(logic [19:0] bytes);
    return credit_t'({bytes, 7'd0}) - credit_t'({bytes, 1'b0}) - credit_t'(bytes);
  endfunction

  function automatic logic in_debt(credit_t credit);
    return 1'(credit >> ($bits(credit_t) - 1));
  endfunction

  function automatic rate_t lower(rate_t a, rate_t b);
    return a < b ? a : b;
  endfunction

  // A bucket that was full, or that nobody filled, has earned nothing in the meantime.
  function automatic flow_t roused(flow_t flow, moment_t now);
    if (flow.full || !flow.listed) flow.filled_at = now;
    {flow.full, flow.idle_rounds} = '0;
    return flow;
  endfunction

  function automatic flow_t charged(flow_t flow, credit_t cost, span_t length);
    flow.credit = flow.credit - cost;
    flow.bytes  = flow.bytes + 27'(length);
    return flow;
  endfunction

  // Before a new limit or a cut. What was saved at the old rate would leave as a burst.
  function automatic flow_t restarted(flow_t flow, rate_t ceiling, alpha_t first_alpha);
    if (!in_debt(flow.credit)) flow.credit = '0;
    if (!flow.reduced) {flow.rate, flow.target, flow.alpha} = {ceiling, ceiling, first_alpha};
    return flow;
  endfunction

  // All that a CNP does but the multiplication: rate = rate * (1 - alpha / 2), with alpha as it was.
  function automatic flow_t notified(flow_t flow, logic [3:0] log_gain, moment_t now);
    flow.reduced                          = 1'b1;
    flow.target                           = flow.rate;
    flow.alpha                            = flow.alpha + (~flow.alpha >> log_gain);
    {flow.decayed_at, flow.raised_at}     = {now, now};
    {flow.timer_rounds, flow.byte_rounds} = '0;
    flow.bytes                            = '0;
    return flow;
  endfunction

  function automatic flow_t decayed(flow_t flow, logic [3:0] log_gain, moment_t now);
    flow.alpha      = flow.alpha - (flow.alpha >> log_gain);
    flow.decayed_at = now;
    return flow;
  endfunction

  // The target stands in fast recovery. It grows once the timer or the byte counter is past that, and faster once both are.
  function automatic rate_t increase(logic [3:0] timer_rounds, logic [3:0] byte_rounds, dcqcn_increase_t settings);
    logic timer_past = timer_rounds >= settings.fast_rounds, bytes_past = byte_rounds >= settings.fast_rounds;
    logic unused = ^settings;
    if (timer_past && bytes_past) return rate_of(20'(settings.hyper_mbps));
    return timer_past || bytes_past ? rate_of(20'(settings.additive_mbps)) : '0;
  endfunction

  function automatic flow_t aimed(flow_t flow, rate_t more, logic by_timer, logic [3:0] fast_rounds, moment_t now);
    logic [$bits(rate_t):0] sum = {1'b0, flow.target} + {1'b0, more};
    flow.target = sum[$bits(rate_t)] ? '1 : rate_t'(sum);
    if (by_timer && flow.full) flow.idle_rounds = flow.idle_rounds + 1'b1;
    if (by_timer) {flow.raised_at, flow.timer_rounds} = {now, flow.timer_rounds + 4'(flow.timer_rounds < fast_rounds)};
    else {flow.bytes, flow.byte_rounds} = {27'd0, flow.byte_rounds + 4'(flow.byte_rounds < fast_rounds)};
    return flow;
  endfunction

  function automatic flow_t clamped(flow_t flow, rate_t ceiling);
    {flow.rate, flow.target} = {lower(flow.rate, ceiling), lower(flow.target, ceiling)};
    return flow;
  endfunction

  // Rounding up lets the rate reach its ceiling, where DCQCN lets go of the QP. It also does so after a long silence: the
  // QP is then as good as a new flow, and thousands of idle ones need no visits.
  function automatic flow_t raised(flow_t flow, rate_t ceiling, logic [7:0] idle_rounds);
    flow.reduced = flow.rate != ceiling;
    flow.rate    = rate_t'(({1'b0, flow.rate} + {1'b0, flow.target} + 1'b1) >> 1);
    if (idle_rounds != '0 && flow.idle_rounds >= idle_rounds) {flow.reduced, flow.rate, flow.target} = {1'b0, ceiling, ceiling};
    return flow;
  endfunction
endpackage
