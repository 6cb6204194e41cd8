// Stops elaboration at a parameter of hca_top that the adapter cannot be built with, and names it.
module hca_parameter_check #(
    parameter int DATA_WIDTH = 512,
    parameter int NUM_QPS = 4,
    parameter int NUM_CQS = 4,
    parameter int NUM_MRS = 4,
    parameter int GID_TABLE = 1,
    parameter int CONGESTION = 1,
    parameter int IMMEDIATE = 1
);
  localparam int FEWEST = 4, MOST = 32768;  // Numbers have 16 bits, and SRQs take half of the QPs'

  function automatic bit is_power_of_two(int value, int least, int most);
    return value >= least && value <= most && (value & (value - 1)) == 0;
  endfunction

  if (!is_power_of_two(DATA_WIDTH, 64, 512)) begin : g_bad_data_width
    $fatal(1, "DATA_WIDTH is %0d; it must be 64, 128, 256 or 512", DATA_WIDTH);
  end
  if (!is_power_of_two(NUM_QPS, FEWEST, MOST)) begin : g_bad_num_qps
    $fatal(1, "NUM_QPS is %0d; it must be a power of two from %0d to %0d", NUM_QPS, FEWEST, MOST);
  end
  if (!is_power_of_two(NUM_CQS, FEWEST, MOST)) begin : g_bad_num_cqs
    $fatal(1, "NUM_CQS is %0d; it must be a power of two from %0d to %0d", NUM_CQS, FEWEST, MOST);
  end
  if (!is_power_of_two(NUM_MRS, FEWEST, MOST)) begin : g_bad_num_mrs
    $fatal(1, "NUM_MRS is %0d; it must be a power of two from %0d to %0d", NUM_MRS, FEWEST, MOST);
  end
  if (IMMEDIATE != 0 && IMMEDIATE != 1) begin : g_bad_immediate
    $fatal(1, "IMMEDIATE is %0d; it must be 0 or 1", IMMEDIATE);
  end
  if (GID_TABLE != 0 && GID_TABLE != 1) begin : g_bad_gid_table
    $fatal(1, "GID_TABLE is %0d; it must be 0 or 1", GID_TABLE);
  end
  if (CONGESTION != 0 && CONGESTION != 1) begin : g_bad_congestion
    $fatal(1, "CONGESTION is %0d; it must be 0 or 1", CONGESTION);
  end
endmodule
