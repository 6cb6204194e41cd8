// What the region table and the modules of keys/ share.
package hca_keys_pkg;
  import hca_layout_pkg::*;
  import hca_pkg::*;

  // A key that work requests change. Its kind says which of them may, and whose accesses it allows.
  typedef struct packed {
    mw_kind_e    kind;
    logic        bound;
    logic        remote_flush, remote_atomic, remote_read, remote_write;  // None unless it is bound
    number_t     pd, qpn, region;
    logic [31:0] key;
    logic [63:0] displacement, limit, first;
  } mw_t;

  function automatic int windows_for(int regions);
    return regions < 32 ? 4 : regions / 8;
  endfunction

  // The low byte of a window's key is the user's, so its number stands above that.
  function automatic number_t window_number(logic [31:0] key);
    return number_t'(key >> 8);
  endfunction

  function automatic logic window_gives(mw_t window, right_e right, number_t qpn);
    logic unused = ^window;
    if (window.kind == MW_KIND_TYPE2 && window.qpn != qpn) return 1'b0;
    unique case (right)
      RIGHT_REMOTE_WRITE: return window.remote_write;
      RIGHT_REMOTE_READ: return window.remote_read;
      RIGHT_REMOTE_ATOMIC: return window.remote_atomic;
      RIGHT_FLUSH_RANGE: return window.remote_flush;
      default: return 1'b0;
    endcase
  endfunction
endpackage
