// Holds each operation of the rate limiter to the token bucket and to DCQCN's equations, as docs/congestion.md gives them.
// It works in whole numbers that cannot overflow, and shares no function with the limiter.
module hca_rate_check
  import hca_layout_pkg::*, hca_congestion_pkg::*;
(
    input logic clk_i,
    input logic rst_i,

    input moment_t         now_i,
    input dcqcn_t          dcqcn_i,
    input dcqcn_decrease_t decrease_i,
    input dcqcn_increase_t increase_i,

    input logic begins_i,
    input logic ends_i,

    // What the operation is, as it begins
    input logic        visits_i,
    input logic        cuts_i,
    input logic        charges_i,
    input logic        limits_i,
    input logic        resets_i,
    input int          length_i,
    input rate_limit_t limit_i,

    // The QP, as it ends
    input flow_t old_i,
    input flow_t new_i,
    input logic  hurries_i
);
  localparam longint CREDIT_A_BYTE = 125, RATE_A_MBPS = 16, WHOLE_ALPHA = 65536, LONGEST_FILL = 127;

  // An operation is judged only if none of this has changed under it.
  typedef struct packed {
    moment_t         now;
    logic [19:0]     line_mbps;
    dcqcn_decrease_t decrease;
    dcqcn_increase_t increase;
  } surroundings_t;

  surroundings_t surroundings_q;
  logic busy_q, steady_q, visits_q, cuts_q, charges_q, limits_q, resets_q, urgent_q, unused;

  assign unused = ^{dcqcn_i, limit_i, old_i, new_i};

  function automatic surroundings_t surroundings();
    return '{now: now_i, line_mbps: dcqcn_i.line_mbps, decrease: decrease_i, increase: increase_i};
  endfunction

  function automatic longint least(longint a, longint b);
    return a < b ? a : b;
  endfunction

  function automatic longint signed_of(credit_t credit);
    return longint'(signed'(credit));
  endfunction

  function automatic longint since(moment_t moment);
    return (longint'(now_i) + 65536 - longint'(moment)) % 65536;
  endfunction

  function automatic longint ceiling();
    longint line = RATE_A_MBPS * longint'(dcqcn_i.line_mbps);
    return new_i.limit == '0 ? line : least(longint'(new_i.limit), line);
  endfunction

  function automatic logic is_limited();
    return new_i.reduced || new_i.limit != '0;
  endfunction

  // ---- The bucket

  function automatic logic was_full();
    return signed_of(old_i.credit) >= 2 * longint'(old_i.rate) + (longint'(old_i.burst) << LOG_BURST_UNIT);
  endfunction

  function automatic longint credit();
    longint had = signed_of(old_i.credit);
    if (!is_limited()) return 0;
    if (charges_q) return had - CREDIT_A_BYTE * longint'(length_i);
    if (cuts_q || limits_q) return least(had, 0);
    return visits_q && !was_full() ? had + longint'(old_i.rate) * least(since(old_i.filled_at), LONGEST_FILL) : had;
  endfunction

  task automatic check_bucket();
    logic stirs = charges_q || cuts_q || limits_q;
    assert (signed_of(new_i.credit) == credit()) else $error("a QP has a credit of %0d, not %0d", signed_of(new_i.credit), credit());
    assert (new_i.full == (visits_q ? was_full() : old_i.full && !stirs)) else $error("a bucket is taken for full when it is not, or the reverse");
    assert (new_i.filled_at == (visits_q || (stirs && (old_i.full || !old_i.listed)) ? now_i : old_i.filled_at))
    else $error("a bucket will earn for the wrong time");
    assert (!stirs || new_i.idle_rounds == '0) else $error("a QP that is at work counts as idle");
    assert (new_i.limit == (limits_q ? limit_i.rate : resets_q ? '0 : old_i.limit)) else $error("a QP has another limit than it was given");
    assert (!limits_q || longint'(new_i.burst) == CREDIT_A_BYTE * longint'(limit_i.burst) >> LOG_BURST_UNIT)
    else $error("a QP has another burst than it was given");
    assert (!resets_q || !(is_limited() || new_i.closed)) else $error("a QP is held back after its reset");
    assert (new_i.listed || !(new_i.reduced || (is_limited() && !new_i.full))) else $error("a QP that needs visits will get none");
  endtask

  // ---- DCQCN

  function automatic longint bounded(longint rate);
    longint floor = RATE_A_MBPS * longint'(decrease_i.min_mbps);
    return least(rate < floor ? floor : rate, ceiling());
  endfunction

  // The product takes ten bits of alpha, and rounds each of its terms down.
  task automatic check_cut();
    longint rate = old_i.reduced ? longint'(old_i.rate) : ceiling();
    longint alpha = old_i.reduced ? longint'(old_i.alpha) : longint'(decrease_i.first_alpha);
    longint cut = rate - rate * alpha / (2 * WHOLE_ALPHA);
    assert (new_i.reduced && longint'(new_i.rate) >= bounded(cut) && longint'(new_i.rate) <= bounded(cut + rate / 2048 + 11))
    else $error("a CNP cut a rate of %0d to %0d, with an alpha of %0d", rate, new_i.rate, alpha);
    assert (longint'(new_i.target) == least(rate, ceiling())) else $error("the target is not the rate before the cut");
    assert (longint'(new_i.alpha) == alpha + ((WHOLE_ALPHA - 1 - alpha) >> decrease_i.log_gain)) else $error("alpha did not rise by the gain");
    assert ({new_i.decayed_at, new_i.raised_at} == {2{now_i}} && {new_i.bytes, new_i.timer_rounds, new_i.byte_rounds} == '0)
    else $error("a CNP did not start the timers and the byte counter again");
  endtask

  task automatic check_decay();
    logic due = since(old_i.decayed_at) >= longint'(decrease_i.alpha_ticks);
    assert (due ? new_i.alpha == old_i.alpha - (old_i.alpha >> decrease_i.log_gain) && new_i.decayed_at == now_i
                : new_i.alpha == old_i.alpha && new_i.decayed_at == old_i.decayed_at)
    else $error("alpha went from %0d to %0d after %0d ticks", old_i.alpha, new_i.alpha, since(old_i.decayed_at));
  endtask

  task automatic check_recovery();
    logic by_timer = since(old_i.raised_at) >= longint'(increase_i.ticks);
    logic by_bytes = !by_timer && longint'(old_i.bytes) >= 1024 * longint'(increase_i.kib);
    logic timer_past = old_i.timer_rounds >= increase_i.fast_rounds, bytes_past = old_i.byte_rounds >= increase_i.fast_rounds;
    longint more = timer_past && bytes_past ? longint'(increase_i.hyper_mbps) : timer_past || bytes_past ? longint'(increase_i.additive_mbps) : 0;
    longint target = least(longint'(old_i.target) + RATE_A_MBPS * more, ceiling());
    longint rate = (least(longint'(old_i.rate), ceiling()) + target + 1) / 2;
    logic rested = decrease_i.idle_rounds != '0 && new_i.idle_rounds >= decrease_i.idle_rounds;
    assert (new_i.timer_rounds == old_i.timer_rounds + 4'(by_timer && !timer_past) && new_i.raised_at == (by_timer ? now_i : old_i.raised_at) &&
            new_i.idle_rounds == old_i.idle_rounds + 8'(by_timer && new_i.full))
    else $error("the timer's rounds are miscounted after %0d ticks", since(old_i.raised_at));
    assert (new_i.byte_rounds == old_i.byte_rounds + 4'(by_bytes && !bytes_past) && new_i.bytes == (by_bytes ? '0 : old_i.bytes))
    else $error("the byte counter's rounds are miscounted after %0d bytes", old_i.bytes);
    if (!by_timer && !by_bytes) begin
      assert (new_i.reduced && {new_i.rate, new_i.target} == {old_i.rate, old_i.target}) else $error("a rate changed between two rounds");
    end else begin
      assert (longint'(new_i.rate) == (rested ? ceiling() : rate) && longint'(new_i.target) == (rested ? ceiling() : target))
      else $error("a round took a rate of %0d to %0d, and its target from %0d to %0d", old_i.rate, new_i.rate, old_i.target, new_i.target);
      assert (new_i.reduced == (!rested && longint'(old_i.rate) < ceiling())) else $error("DCQCN let go of a QP early or late");
    end
  endtask

  task automatic check_rate();
    if (cuts_q) check_cut();
    else if (visits_q && old_i.reduced) begin
      check_decay();
      check_recovery();
    end else if (limits_q) begin
      assert (longint'(new_i.rate) == (old_i.reduced ? least(longint'(old_i.rate), ceiling()) : ceiling())) else $error("a rate ignores its limit");
    end else if (!resets_q) begin
      assert ({new_i.reduced, new_i.rate, new_i.target, new_i.alpha} == {old_i.reduced, old_i.rate, old_i.target, old_i.alpha})
      else $error("a rate changed without a cause");
    end
    assert (!charges_q || new_i.bytes == old_i.bytes + 27'(length_i)) else $error("the byte counter missed a packet");
  endtask

  always_ff @(posedge clk_i) begin
    if (rst_i) {busy_q, urgent_q} <= '0;
    else if (begins_i) begin
      {busy_q, steady_q, urgent_q, surroundings_q}      <= {3'b110, surroundings()};
      {visits_q, cuts_q, charges_q, limits_q, resets_q} <= {visits_i, cuts_i, charges_i, limits_i, resets_i};
    end else if (busy_q) begin
      if (surroundings_q != surroundings()) steady_q <= 1'b0;
      if (ends_i) begin
        busy_q   <= 1'b0;
        urgent_q <= is_limited() && !new_i.full && (new_i.reduced || signed_of(new_i.credit) + (longint'(new_i.rate) << LOG_LONG_REST) >= 0);
        if (steady_q && surroundings_q == surroundings()) begin
          check_bucket();
          check_rate();
        end
      end
    end else if (urgent_q) begin
      urgent_q <= 1'b0;
      assert (hurries_i) else $error("a QP may need a visit before the long rest is over");
    end
  end
endmodule
