// Stops elaboration at a parameter that hca_shell cannot be built with, and names it. hca_top checks its own.
module hca_shell_parameter_check #(
    parameter int CLOCK_HZ = 250_000_000,
    parameter int AXIL_WIDTH = 64,
    parameter int MAX_BURST_BYTES = 4096,
    parameter int BUFFER_BYTES = 16384,
    parameter int AR_CACHE = 0,
    parameter int AW_CACHE = 0,
    parameter int AX_PROT = 0
);
  // AXI reserves the values that allocate without being modifiable.
  function automatic bit is_cache(int value);
    return value >= 0 && value <= 15 && (value < 4 || (value & 2) != 0);
  endfunction

  if (CLOCK_HZ < 1_000_000 || CLOCK_HZ > 1_000_000_000) begin : g_bad_clock_hz
    $fatal(1, "CLOCK_HZ is %0d; it must be from 1000000 to 1000000000", CLOCK_HZ);
  end
  if (AXIL_WIDTH != 32 && AXIL_WIDTH != 64) begin : g_bad_axil_width
    $fatal(1, "AXIL_WIDTH is %0d; it must be 32 or 64", AXIL_WIDTH);
  end
  // No completion entry is ever cut.
  if (MAX_BURST_BYTES < 64 || MAX_BURST_BYTES > 4096 || 2 ** $clog2(MAX_BURST_BYTES) != MAX_BURST_BYTES) begin : g_bad_max_burst_bytes
    $fatal(1, "MAX_BURST_BYTES is %0d; it must be a power of two from 64 to 4096", MAX_BURST_BYTES);
  end
  // The longest RoCE frame has more than 4096 bytes.
  if (BUFFER_BYTES < 8192 || BUFFER_BYTES > 262144 || 2 ** $clog2(BUFFER_BYTES) != BUFFER_BYTES) begin : g_bad_buffer_bytes
    $fatal(1, "BUFFER_BYTES is %0d; it must be a power of two from 8192 to 262144", BUFFER_BYTES);
  end
  if (!is_cache(AR_CACHE)) begin : g_bad_ar_cache
    $fatal(1, "AR_CACHE is %0d; it must be 0, 1, 2, 3, 6, 7, 10, 11, 14 or 15", AR_CACHE);
  end
  if (!is_cache(AW_CACHE)) begin : g_bad_aw_cache
    $fatal(1, "AW_CACHE is %0d; it must be 0, 1, 2, 3, 6, 7, 10, 11, 14 or 15", AW_CACHE);
  end
  if (AX_PROT < 0 || AX_PROT > 7) begin : g_bad_ax_prot
    $fatal(1, "AX_PROT is %0d; it must be from 0 to 7", AX_PROT);
  end
endmodule
