# The clock crossings of hca_shell, for Vivado. Read it after the board's clocks are defined:
#
#   read_xdc -ref hca_shell hca_shell.xdc
#   set_property PROCESSING_ORDER LATE [get_files hca_shell.xdc]
#
# Do not put the four clocks in asynchronous groups, or set false paths between them: that would override these bounds.

set hca_clocks [get_clocks -of_objects [get_ports {clk_i host_clk_i rx_clk_i tx_clk_i}]]
set hca_period [get_property -min PERIOD $hca_clocks]

# Into each hca_synchronizer. Within the shortest period, no bit of a Gray count can overtake the one before.
set_max_delay -datapath_only -from $hca_clocks -to [get_pins -hierarchical -filter {NAME =~ */metastable_q_reg*/D}] $hca_period

# Out of the RAM of each hca_stream_crossing. An entry is read three cycles or more after it was written.
set_max_delay -datapath_only -from [get_cells -hierarchical -filter {IS_SEQUENTIAL && NAME =~ */memory_q_reg*}] \
    -to [get_cells -hierarchical -filter {NAME =~ */crossed_q_reg*}] $hca_period

# The block RAM of hca_frame_crossing has a clock for each port, and no timed path between them.
