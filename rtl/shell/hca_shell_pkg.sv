// What the modules of the shell pass to each other.
package hca_shell_pkg;
  // One clock's share of a reset that spans a crossing; hca_reset_crossing makes it.
  typedef struct packed {
    logic hold;  // The reset of all but what the other clock reads, which must stand still
    logic clear;  // The other side is held too, so that may now jump to zero
  } reset_t;

  typedef logic [1:0] id_t;
  typedef logic [1:0] response_t;  // As AXI's xRESP: zero is OKAY

  // An INCR burst of full-width beats, within 4 KiB.
  typedef struct packed {
    id_t         id;
    logic [63:0] address;
    logic [7:0]  len;  // Beats, less one
  } burst_t;

  typedef struct packed {
    id_t       id;
    response_t response;
  } write_response_t;

  typedef logic [11:0] register_address_t;

  typedef struct packed {
    logic [63:0] data;
    logic [7:0]  strobes;
  } register_write_t;

  typedef struct packed {
    logic [63:0] data;
    response_t   response;
  } register_read_t;
endpackage
