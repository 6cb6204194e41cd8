# The one description of everything that hardware and software both read.
# `go generate ./hca` writes rtl/pkg/hca_layout_pkg.sv, internal/layout, docs/layouts.md, and the names in hca/roce,
# driver and capi from it.
#
# An enum's value is [name, value, doc], and may add a map. There `is` lists those of the enum's traits that the value
# has; `target` is the entry that reports it at the peer; `driver` is its driver.Op; and `wr`, `wc` and `event` are its
# names in libibverbs, after IBV_WR_, IBV_WC_ and IBV_EVENT_.
#
# A struct is little-endian and its fields are packed in order from bit 0. A field is
# [name, type, doc]. A type is a width in bits, `bytes N` (wire order, never swapped), an enum or a struct.
# Fields named reserved are written as zero.

constants:
  - [magic, 0x73616368, "\"hcas\", in the identity register"]
  - [interface_version, 1, Rises when a layout changes]
  - [line_bytes, 64, "A WQE is 1, 2, 4, 8 or 16 lines"]
  - [max_wqe_lines, 16, Lines in the largest WQE]
  - [min_ring_bytes, 1024, "Least size of a send ring; one fetch stays within such a block"]
  - [max_log_depth, 15, "A send or receive ring has at most 2^15 slots"]
  - [max_log_cq_depth, 19, "A completion ring has at most 2^19 slots; without large_cqs, half as many"]
  - [max_sges, 32, SGEs in one WQE]
  - [max_message_bytes, 0x40000000, Longest message]
  - [max_reads, 16, "READs and atomics outstanding on one QP, in each direction"]
  - [pooled_reads, 512, "READs and atomics, of all QPs together, whose responses can be due beyond one for each QP"]
  - [send_window, 128, "Unacknowledged PSNs, and unfinished WQEs, on one QP"]
  - [wide_window, 256, "The same, on a QP whose context asks for it"]
  - [records_per_qp, 8, "With send_limits: the pool of records of unfinished WQEs has so many for each QP of the build"]
  - [min_records, 2048, And at least so many]
  - [reduced_share, 32, Unfinished WQEs on one RC QP once a quarter of that pool is in use]
  - [least_share, 4, Once half is]
  - [grh_bytes, 40, Header area at the start of every UD receive]
  - [management_qpn, 1, The number that the management QP has on the wire]
  - [management_qkey, 0x80010000, "The Q_Key of all that QP 1 sends. Its context must have it too, for what it receives"]
  - [max_gids, 8, Entries in the GID table]
  - [comp_counters, 256, "Completion counters, with number 0, which stands for none"]
  - [event_queue, 0, The CQ number that carries events]

enums:
  - name: service
    bits: 2
    doc: QP type, as in bits 6:5 of a BTH opcode
    values: [[rc, 0, Reliable connection], [uc, 1, Unreliable connection], [ud, 3, Unreliable datagram]]
  - name: state
    bits: 3
    doc: QP state, numbered as in verbs
    values:
      - [reset, 0, ""]
      - [init, 1, ""]
      - [rtr, 2, Ready to receive]
      - [rts, 3, Ready to send]
      - [sqd, 4, Send queue draining or drained]
      - [sqe, 5, "Send queue error; only the adapter enters it"]
      - [err, 6, ""]
  - name: work
    bits: 4
    doc: What a WQE asks for
    traits:
      - [send, Fills a receive at the peer]
      - [write, Puts its payload in a remote region]
      - [fetches, "Fills its own buffer from a remote region, and counts towards max_rd_atomic"]
      - [atomic, Has an atomic_wqe]
      - [immediate, Carries immediate data]
      - [invalidates, Names a key for the peer to invalidate]
      - [confirmed, "Is answered by an empty READ response once it has taken effect, and counts towards max_rd_atomic"]
      - [is_local, "Has a bind_wqe, and sends nothing"]
      - [rc, May be posted on RC]
      - [uc, May be posted on UC]
      - [ud, May be posted on UD]
    values:
      - [write, 0, "", {is: write rc uc, target: remote_write, driver: Write, wr: RDMA_WRITE, wc: RDMA_WRITE}]
      - [write_imm, 1, "", {is: write immediate rc uc, target: write_imm, driver: WriteWithImm, wr: RDMA_WRITE_WITH_IMM}]
      - [send, 2, "", {is: send rc uc ud, target: recv, driver: Send, wr: SEND, wc: SEND}]
      - [send_imm, 3, "", {is: send immediate rc uc ud, target: recv, driver: SendWithImm, wr: SEND_WITH_IMM}]
      - [read, 4, "", {is: fetches rc, target: remote_read, driver: Read, wr: RDMA_READ, wc: RDMA_READ}]
      - [cmp_swap, 5, "", {is: fetches atomic rc, target: remote_atomic, driver: CompareSwap, wr: ATOMIC_CMP_AND_SWP, wc: COMP_SWAP}]
      - [fetch_add, 6, "", {is: fetches atomic rc, target: remote_atomic, driver: FetchAdd, wr: ATOMIC_FETCH_AND_ADD, wc: FETCH_ADD}]
      - [recv, 8, The only opcode of a receive WQE]
      - [send_inv, 9, With windows, {is: send invalidates rc, target: recv, driver: SendWithInv, wr: SEND_WITH_INV}]
      - [bind_mw, 10, With windows, {is: is_local rc uc, driver: BindMW, wr: BIND_MW, wc: BIND_MW}]
      - [local_inv, 11, With windows, {is: is_local rc uc, driver: LocalInv, wr: LOCAL_INV, wc: LOCAL_INV}]
      - [flush, 12, "With flush. Has a flush_wqe", {is: confirmed rc, driver: Flush, wr: FLUSH, wc: FLUSH}]
      - [atomic_write, 13, "With flush. Its payload is 8 bytes", {is: write confirmed rc, target: remote_write, driver: AtomicWrite, wr: ATOMIC_WRITE, wc: ATOMIC_WRITE}]
  - name: op
    bits: 5
    doc: What a packet does, as in bits 4:0 of a BTH opcode
    traits:
      - [send, Part of a SEND]
      - [write, Part of an RDMA WRITE]
      - [read, A READ request]
      - [response, Sent by a responder]
      - [data, Part of the answer to a READ]
      - [first, Starts a message]
      - [last, Ends a message]
      - [reth, Has a RETH]
      - [atomic, "An atomic request, with an AtomicETH"]
      - [aeth, Has an AETH]
      - [atomic_ack, Has an AtomicAckETH]
      - [immediate, Has an ImmDt]
      - [ieth, Has an IETH]
      - [feth, "A FLUSH, with an FETH before its RETH"]
      - [confirmed, Answered by an empty READ response]
      - [rc, Exists on RC]
      - [uc, Exists on UC]
      - [ud, "Exists on UD, after a DETH"]
    values:
      - [send_first, 0x00, SEND First, {is: send first rc uc}]
      - [send_middle, 0x01, SEND Middle, {is: send rc uc}]
      - [send_last, 0x02, SEND Last, {is: send last rc uc}]
      - [send_last_imm, 0x03, SEND Last with Immediate, {is: send last immediate rc uc}]
      - [send_only, 0x04, SEND Only, {is: send first last rc uc ud}]
      - [send_only_imm, 0x05, SEND Only with Immediate, {is: send first last immediate rc uc ud}]
      - [write_first, 0x06, WRITE First, {is: write first reth rc uc}]
      - [write_middle, 0x07, WRITE Middle, {is: write rc uc}]
      - [write_last, 0x08, WRITE Last, {is: write last rc uc}]
      - [write_last_imm, 0x09, WRITE Last with Immediate, {is: write last immediate rc uc}]
      - [write_only, 0x0a, WRITE Only, {is: write first last reth rc uc}]
      - [write_only_imm, 0x0b, WRITE Only with Immediate, {is: write first last reth immediate rc uc}]
      - [read_request, 0x0c, READ Request, {is: read first last reth rc}]
      - [read_response_first, 0x0d, READ Response First, {is: response data first aeth rc}]
      - [read_response_middle, 0x0e, READ Response Middle, {is: response data rc}]
      - [read_response_last, 0x0f, READ Response Last, {is: response data last aeth rc}]
      - [read_response_only, 0x10, READ Response Only, {is: response data first last aeth rc}]
      - [acknowledge, 0x11, Acknowledge, {is: response first last aeth rc}]
      - [atomic_acknowledge, 0x12, Atomic Acknowledge, {is: response first last aeth atomic_ack rc}]
      - [compare_swap, 0x13, Compare and Swap, {is: atomic first last rc}]
      - [fetch_add, 0x14, Fetch and Add, {is: atomic first last rc}]
      - [send_last_invalidate, 0x16, SEND Last with Invalidate, {is: send last ieth rc}]
      - [send_only_invalidate, 0x17, SEND Only with Invalidate, {is: send first last ieth rc}]
      - [flush, 0x1c, FLUSH, {is: first last feth reth confirmed rc}]
      - [atomic_write, 0x1d, ATOMIC WRITE, {is: write first last reth confirmed rc}]
  - name: level
    bits: 2
    doc: What a send completion promises
    values:
      - [transmit, 0, The peer adapter has the message]
      - [inject, 1, The buffer is reusable]
      - [delivery, 2, The data is visible in the peer's memory]
  - name: status
    bits: 5
    doc: Completion status, numbered as in verbs
    values:
      - [success, 0, ""]
      - [loc_len_err, 1, ""]
      - [loc_qp_op_err, 2, Also a corrupt or unreadable WQE]
      - [loc_prot_err, 4, Also a bus error on the payload]
      - [wr_flush_err, 5, ""]
      - [mw_bind_err, 6, A bind or a local invalidate was refused]
      - [bad_resp_err, 7, ""]
      - [loc_access_err, 8, ""]
      - [rem_inv_req_err, 9, ""]
      - [rem_access_err, 10, ""]
      - [rem_op_err, 11, ""]
      - [retry_exc_err, 12, ""]
      - [rnr_retry_exc_err, 13, ""]
  - name: entry
    bits: 3
    doc: What a CQE reports
    values:
      - [send, 0, A send WQE of any opcode]
      - [recv, 1, A receive that a SEND filled, {driver: Recv, wc: RECV}]
      - [write_imm, 2, An incoming write with immediate, {driver: RecvRDMAWithImm, wc: RECV_RDMA_WITH_IMM}]
      - [remote_write, 3, An incoming plain write]
      - [remote_read, 4, An incoming READ]
      - [remote_atomic, 5, An incoming atomic]
      - [event, 7, Only on the event queue]
  - name: event
    bits: 4
    doc: What an entry on the event queue reports
    traits:
      - [fatal, Says why its QP has entered ERR where no CQE can]
      - [srq, "The number is an SRQ's"]
      - [cq, "The number is a CQ's"]
    values:
      - [qp_fatal, 0, "The QP entered ERR: a bus error, or one of its CQs failed", {is: fatal, event: QP_FATAL}]
      - [qp_req_err, 1, "The QP entered ERR: an opcode that is unknown or out of order", {is: fatal, event: QP_REQ_ERR}]
      - [qp_access_err, 2, "The QP entered ERR: a bad key, right, length or alignment, or too many READs", {is: fatal, event: QP_ACCESS_ERR}]
      - [inject_failed, 3, "The QP entered ERR: a request failed after its inject completion. Has status and wqe_index", {event: QP_FATAL}]
      - [comm_est, 4, First packet in RTR, {event: COMM_EST}]
      - [sq_drained, 5, A QP in SQD has finished every started message, {event: SQ_DRAINED}]
      - [srq_limit, 6, An SRQ holds fewer receives than its limit, {is: srq, event: SRQ_LIMIT_REACHED}]
      - [last_wqe, 7, A QP in ERR will take no more from its SRQ, {event: QP_LAST_WQE_REACHED}]
      - [cq_error, 8, "A CQ has overrun, or met a bus error on its ring", {is: cq, event: CQ_ERR}]
      - [completion, 9, An armed CQ has a new entry, {is: cq}]
  - name: arm
    bits: 2
    doc: Which CQE raises a completion event
    values: [[none, 0, Leaves the arming as it is], [solicited, 1, A solicited receive or any error], [any, 2, ""]]
  - name: mw_kind
    bits: 2
    doc: What an entry of the window table is
    values:
      - [none, 0, ""]
      - [type1, 1, "Serves every QP of its PD, and is bound again instead of invalidated"]
      - [type2, 2, Serves the QP that has bound it]
  - name: command
    bits: 5
    doc: What the command register starts. The context comes from the mailbox
    values:
      - [write_mr, 0, Stores an mr_context]
      - [drop_mr, 1, Invalidates a region and waits for DMA in flight]
      - [write_cq, 2, Stores a cq_context and empties the CQ]
      - [drop_cq, 3, Invalidates a CQ and waits for DMA in flight]
      - [write_rq, 4, Stores an rq_context and empties the receive queue]
      - [arm_srq, 5, Sets a receive queue's limit to the argument]
      - [reset_qp, 6, "Stores a qp_context in RESET, waits for work in flight, clears the QP and loads sq_index"]
      - [update_qp, 7, "Stores a qp_context: to INIT, or new attributes in the same state"]
      - [start_recv, 8, "Loads rq_psn and msn, and stores a qp_context in RTR"]
      - [start_send, 9, Loads sq_psn and stores a qp_context in RTS]
      - [drain_qp, 10, "Stores a qp_context in SQD; sq_drained follows"]
      - [resume_qp, 11, "Stores a qp_context in RTS, coming from SQD or SQE"]
      - [fail_qp, 12, "Stores a qp_context in ERR; flushes follow"]
      - [query_qp, 13, Fills the qp_report register]
      - [sync, 14, "Waits until all work in flight, and its CQEs, have reached memory"]
      - [write_mw, 15, "Stores an mw_context, unbound"]
      - [drop_mw, 16, Frees a window and waits for DMA in flight]
      - [query_mw, 17, Fills the mw_report register]
      - [map_counters, 20, "With comp_counters: the mailbox's first word is the bus address of a page, which holds a comp_counter for each number"]
      - [attach_counters, 21, "Stores a QP's attachments. They outlast reset_qp"]
      - [set_count, 22, "Sets a word of that page, by its number, to the mailbox's first word, and waits until that is in memory"]
      - [add_count, 23, "Likewise, but adds"]
      - [resize_cq, 24, "With resize: gives a CQ other than the event queue the capacity and ring of a cq_context, and waits until the old ring's last entry is in memory. Doorbells go on counting as before"]
      - [move_rq, 25, "With resize: gives a receive queue the ring of an rq_context, which holds the same WQEs, and waits for reads of the old one"]
  - name: counted
    bits: 3
    doc: What a completion counter can be attached for, in the order of the verbs' mask
    values:
      - [send, 0, ""]
      - [recv, 1, Also one that a write with immediate takes]
      - [read, 2, ""]
      - [remote_read, 3, Of at least one byte]
      - [write, 4, ""]
      - [remote_write, 5, ""]
      - [atomic, 6, ""]
      - [remote_atomic, 7, ""]
  - name: read_id
    bits: 2
    doc: The AXI ID of a DMA read
    values:
      - [send_wqe, 0, "Send WQEs, for sending"]
      - [payload, 1, Payload]
      - [scatter, 2, "Receive WQEs, and send WQEs for the scatter list of a READ or atomic"]
      - [atomic, 3, The target of an atomic]
  - name: write_id
    bits: 1
    doc: The AXI ID of a DMA write
    values:
      - [payload, 0, Payload and atomic results]
      - [report, 1, "CQEs, events, status blocks and completion counters"]
  - name: counter
    bits: 7
    doc: Index into the counters and all_counters registers
    values:
      - [tx_packets, 0, "Frames sent, loopback included"]
      - [tx_bytes, 1, "Their bytes, without FCS"]
      - [rx_packets, 2, Frames that passed the ICRC check]
      - [rx_bytes, 3, "Their bytes, without FCS"]
      - [resent_packets, 4, Request packets sent again]
      - [timeouts, 5, ACK timeouts]
      - [rx_sequence_naks, 6, ""]
      - [rx_rnr_naks, 7, ""]
      - [rx_error_naks, 8, ""]
      - [tx_sequence_naks, 9, ""]
      - [tx_rnr_naks, 10, ""]
      - [tx_error_naks, 11, ""]
      - [duplicates, 12, RC request packets seen before]
      - [drop_overflow, 13, No room in the receive buffer]
      - [drop_foreign, 14, Not RoCEv2 for this port's addresses and VLANs]
      - [drop_malformed, 15, "Bad length, IP checksum, transport version or P_Key"]
      - [drop_icrc, 16, ""]
      - [drop_not_ready, 17, "Unknown QP, or a QP whose state takes no packets"]
      - [drop_mismatch, 18, "Another service, source address or Q_Key than the QP's"]
      - [drop_sequence, 19, "RC: ahead of the expected PSN. UC: after a gap"]
      - [drop_no_receive, 20, UC or UD with no receive posted]
      - [drop_invalid, 21, "UC or UD with a bad opcode, key, right or length"]
      - [drop_cq_full, 22, UC notification with no room in its CQ]
      - [drop_stale, 23, A response to nothing outstanding]
      - [bus_errors, 24, DMA bursts that failed]
      - [tx_purged, 25, "Frames taken back to let a command pass a stalled MAC, or other priorities a paused one, and sent later"]
      - [rx_tagged, 26, Frames that passed the ICRC check and had a VLAN tag]
      - [rx_ipv6, 27, Frames that passed the ICRC check and came over IPv6]
      - [binds, 28, Memory windows bound]
      - [local_invalidations, 29, Keys invalidated by a local request]
      - [remote_invalidations, 30, Keys invalidated by a peer's SEND]
      - [window_errors, 31, Binds and invalidations refused]
      - [comp_counter_updates, 32, "Writes of a completion counter, by operations or commands"]
      - [deferred_reads, 33, "READs and atomics that found no room to be answered, and were asked for again with a sequence NAK"]
      - [recalls, 34, "With recall: QPs that were looked at again after drop_overflow, for a NAK"]
      - [flushes, 35, FLUSH requests accepted]
      - [atomic_writes, 36, ATOMIC WRITE requests accepted]
      - [tx_pauses, 37, "Pause frames sent, those that end a pause included"]
      - [rx_pauses, 38, "Pause frames obeyed. No other counter has pause frames"]
      - [tx_cnps, 39, "CNPs sent"]
      - [rx_cnps, 40, "CNPs received while DCQCN reacts"]
      - [rx_marked, 41, "Frames with Congestion Experienced received while DCQCN notifies"]
      - [early_resends, 42, "Times that a QP went back before its timeout, for early_resend"]
      - [read_waits, 43, "Times that read_limit held a QP back"]
      - [share_waits, 44, "Times that a QP waited because it had its share of the pool of records"]

structs:
  - name: path
    doc: Where packets go
    fields:
      - [mac, bytes 6, ""]
      - [traffic_class, 8, Or IPv4's TOS]
      - [hop_limit, 8, Or IPv4's TTL]
      - [ip, bytes 4, "If routed: in a context, the last four bytes of the route's GID; in a WQE, the route's number, low byte first"]
      - [qpn, 24, ""]
      - [routed, 1, "With gid_table: a route has the addresses. Otherwise packets go as untagged IPv4, from the ip register"]
      - [reserved, 7, ""]
  - name: route
    doc: The part of an address vector that a path has no room for
    fields:
      - [subnet_prefix, bytes 8, "The first half of the destination's GID: an IPv6 address, or an IPv4 address mapped into one"]
      - [interface_id, bytes 8, The second half]
      - [flow_label, 20, "Sets the UDP source port too, unless it is 0"]
      - [service_level, 3, The priority in a VLAN tag]
      - [gid_index, 3, "The source, which must be of the same IP version, and its VLAN"]
      - [reserved, 38, ""]
  - name: wqe_control
    doc: The first eight bytes of every WQE
    fields:
      - [opcode, work, ""]
      - [level, level, ""]
      - [signaled, 1, ""]
      - [solicited, 1, ""]
      - [sge_count, 6, Zero for an inline request]
      - [is_inline, 1, The payload stands where the SGEs would]
      - [fence, 1, ""]
      - [index, 16, "The WQE's position in its queue, counting from the context's first index modulo 2^16. Any other value is corrupt"]
      - [length, 32, Sum of the SGEs or inline bytes; a receive's is cut to max_message_bytes]
  - name: sge
    doc: One piece of a gather or scatter list
    fields: [[address, 64, I/O address], [length, 32, ""], [key, 32, L_Key]]
  - name: recv_wqe
    doc: Head of a receive WQE. SGEs follow
    fields: [[control, wqe_control, ""], [reserved, 64, ""]]
  - name: send_wqe
    doc: Head of an RC or UC send WQE. SGEs or inline data follow
    fields:
      - [control, wqe_control, ""]
      - [immediate, bytes 4, ""]
      - [key, 32, "R_Key; of a send_inv, the one to invalidate"]
      - [remote_address, 64, ""]
      - [reserved, 64, ""]
  - name: datagram_wqe
    doc: Head of a UD send WQE. SGEs or inline data follow
    fields:
      - [control, wqe_control, ""]
      - [immediate, bytes 4, ""]
      - [qkey, 32, "With bit 31 set, the QP's own Q_Key is sent"]
      - [path, path, ""]
  - name: atomic_wqe
    doc: Head of an atomic WQE. The SGE for the result follows
    fields: [[head, send_wqe, ""], [swap_add, 64, ""], [compare, 64, ""]]
  - name: flush_wqe
    doc: A flush WQE. Its control has no length, SGEs or inline data
    fields:
      - [control, wqe_control, ""]
      - [visible, 1, "Placement: the data is to be visible"]
      - [persistent, 1, "Placement: it is to survive a loss of power"]
      - [whole_region, 1, "Selectivity: all that the key names, whatever the range"]
      - [reserved, 29, ""]
      - [key, 32, R_Key]
      - [remote_address, 64, ""]
      - [length, 32, Of the range]
      - [reserved, 32, ""]
  - name: bind_wqe
    doc: A bind_mw or local_inv WQE. Its control has no length, SGEs or inline data; a local_inv uses only the key
    fields:
      - [control, wqe_control, ""]
      - [region_key, 32, ""]
      - [key, 32, "The window's key, with the low byte that it is to have"]
      - [address, 64, I/O address in the region]
      - [length, 64, "Zero unbinds a window of type 1, and needs no region"]
      - [remote_write, 1, ""]
      - [remote_read, 1, ""]
      - [remote_atomic, 1, ""]
      - [zero_based, 1, "Type 2 only: peers address the first byte as 0"]
      - [remote_flush, 1, With flush]
      - [reserved, 59, ""]
      - [reserved, 64, ""]
  - name: cqe
    doc: An entry of a completion ring or of the event queue
    fields:
      - [immediate, bytes 4, ""]
      - [length, 32, "Bytes received, written or read; not set for send entries"]
      - [timestamp, 64, Nanoseconds on the adapter's clock]
      - [number, 16, "The QP; in an event, the QP, SRQ or CQ"]
      - [wqe_index, 16, ""]
      - [source_qpn, 24, UD only]
      - [service_level, 3, "UD only: the priority in the frame's VLAN tag"]
      - [gid_index, 3, "UD only: the first entry of the GID table that the frame was for, or 0"]
      - [ipv6, 1, "UD only: the header area holds an IPv6 header"]
      - [reserved, 1, ""]
      - [kind, entry, ""]
      - [status, status, ""]
      - [has_wqe, 1, wqe_index names a WQE that this entry completes]
      - [has_immediate, 1, ""]
      - [has_grh, 1, ""]
      - [slot_held, 1, "An inject completion: status_block.send_released frees the slot"]
      - [cause, event, Events only]
      - [has_invalidated, 1, "The SEND has invalidated the key that stands, big-endian, in immediate"]
      - [reserved, 46, ""]
      - [owner, 1, "1 while index / depth is even, and else 0"]
  - name: status_block
    doc: Words in host memory that the adapter keeps current for one QP
    fields:
      - [remote_writes, 64, ""]
      - [remote_reads, 64, Atomics count too]
      - [send_released, 64, "Low 16 bits: index after the last inject request that was completed early and has now finished"]
      - [reserved, 64, ""]
  - name: comp_counter
    doc: Words in host memory that the adapter keeps current for one completion counter
    fields: [[done, 64, Operations or their bytes], [errors, 64, Operations]]
  - name: attachments
    doc: A QP's completion counters
    fields:
      - [counters, 64, "For each value of counted, from the low byte up, a counter's number"]
      - [in_bytes, 8, "A bit for each: bytes are counted, and not operations"]
      - [reserved, 56, ""]
  - name: mr_context
    doc: A memory region. Its number is its key modulo the number of regions
    fields:
      - [first, 64, I/O address of the first byte]
      - [limit, 64, I/O address after the last byte]
      - [displacement, 64, "Bus address minus I/O address, modulo 2^64"]
      - [key, 32, L_Key and R_Key]
      - [pd, 16, ""]
      - [local_write, 1, ""]
      - [remote_write, 1, ""]
      - [remote_read, 1, ""]
      - [remote_atomic, 1, ""]
      - [bindable, 1, Windows may be bound to it]
      - [remote_flush, 1, "With flush: peers may flush it to global visibility"]
      - [reserved, 10, ""]
  - name: mw_context
    doc: A memory window. Its number is its key without the low byte, modulo the number of windows
    fields: [[key, 32, "No region's key may differ from it only in the low byte"], [pd, 16, ""], [kind, mw_kind, ""], [reserved, 14, ""]]
  - name: mw_report
    doc: What query_mw finds
    fields:
      - [key, 32, ""]
      - [region, 16, The low bits of the key of the region that it is bound to]
      - [bound, 1, ""]
      - [reserved, 15, ""]
  - name: mw_sizes
    doc: The size of the window table
    fields: [[windows, 16, ""], [reserved, 48, ""]]
  - name: cq_context
    doc: A completion queue
    fields:
      - [base, 64, "Bus address of the ring, page-aligned"]
      - [capacity, 20, Entries that it holds]
      - [log_depth, 5, The ring has at least twice the capacity]
      - [index, 20, "Of the first entry. For resize_cq it gives only the slot and owner bit of the next"]
      - [reserved, 19, ""]
  - name: rq_context
    doc: A receive queue. A QP's own has the QP's number; shared ones have the numbers below the first QP's
    fields:
      - [base, 64, "Bus address of the ring, page-aligned"]
      - [pd, 16, ""]
      - [log_depth, 4, ""]
      - [log_lines, 3, Lines in each WQE]
      - [index, 16, Of the first WQE]
      - [reserved, 25, ""]
  - name: qp_context
    doc: What software decides about a QP
    fields:
      - [sq_base, 64, "Bus address of the send ring, page-aligned"]
      - [status_address, 64, "Bus address of the status_block, aligned to its size"]
      - [path, path, RC and UC]
      - [pd, 16, ""]
      - [send_cq, 16, ""]
      - [recv_cq, 16, ""]
      - [rq, 16, "The QP's own number, or an SRQ's"]
      - [qkey, 32, ""]
      - [state, state, ""]
      - [service, service, ""]
      - [mtu, 3, "1 to 5 for 256 to 4096 bytes; on UD, the longest message"]
      - [sq_log_depth, 4, ""]
      - [sq_log_lines, 3, Lines in each WQE]
      - [remote_write, 1, ""]
      - [remote_read, 1, ""]
      - [remote_atomic, 1, ""]
      - [imm_without_recv, 1, A write with immediate takes no receive]
      - [notify_writes, 1, A plain incoming write makes a CQE]
      - [notify_reads, 1, An incoming READ or atomic makes a CQE]
      - [count_writes, 1, Keeps status_block.remote_writes]
      - [count_reads, 1, Keeps status_block.remote_reads]
      - [counts_sends, 1, "With comp_counters: each send WQE is read again as it completes, for its counter"]
      - [wide_window, 1, "With send_limits: wide_window takes the place of send_window. Change it only with reset_qp"]
      - [early_resend, 1, "With early_resend. Change it only while nothing is outstanding"]
      - [remote_flush, 1, "With flush: the peer may send FLUSH"]
      - [remote_atomic_write, 1, "With flush: the peer may send ATOMIC WRITE"]
      - [delivers_by_flush, 1, "With flush: a delivery completion of a write that is not empty waits for a FLUSH of its range, and not for an empty READ"]
      - [reserved, 3, ""]
      - [sq_psn, 24, ""]
      - [timeout, 5, ""]
      - [retry_cnt, 3, ""]
      - [rq_psn, 24, ""]
      - [min_rnr_timer, 5, ""]
      - [rnr_retry, 3, ""]
      - [max_rd_atomic, 5, ""]
      - [max_dest_rd_atomic, 5, ""]
      - [sq_index, 16, Of the first send WQE]
      - [msn, 24, Before the first request]
      - [reserved, 14, ""]
  - name: send_report
    doc: A requester's state
    fields:
      - [head, 16, Oldest unfinished WQE]
      - [tail, 16, From the last doorbell]
      - [rnr_naks, 16, "Since the last progress; stops at its maximum"]
      - [retries, 3, Used since the last progress]
      - [rnr_wait, 1, ""]
      - [draining, 1, ""]
      - [failed, 1, "The send queue flushes: SQE, unless the QP has failed too"]
      - [reserved, 10, ""]
      - [unacked_psn, 24, ""]
      - [next_psn, 24, First PSN never sent]
      - [reserved, 16, ""]
  - name: recv_report
    doc: A responder's state
    fields:
      - [head, 16, Next receive to take]
      - [tail, 16, From the last doorbell]
      - [expected_psn, 24, ""]
      - [failed, 1, The QP is in ERR]
      - [reserved, 7, ""]
  - name: qp_report
    doc: What query_qp finds
    fields: [[send, send_report, ""], [recv, recv_report, ""]]
  - name: identity
    doc: Who the device is
    fields:
      - [magic, 32, ""]
      - [version, 16, interface_version]
      - [immediate, 1, "Capability: immediate data"]
      - [strict_transport, 1, "Capability: duplicate READs are held to their own range, a response with a NAK in its AETH fails, and a QP that refuses its own request reports why"]
      - [start_values, 1, "Capability: time_offset, and the contexts' msn, sq_index and index"]
      - [commands_pass_frames, 1, "Capability: the stall_limit register"]
      - [soft_reset, 1, "Capability: the reset register"]
      - [management, 1, "Capability: QP 1, through the management register"]
      - [large_cqs, 1, "Capability: CQs of 2^18 entries"]
      - [gid_table, 1, "Capability: IPv6, VLAN tags, service levels and flow labels, through the GID table and routes"]
      - [windows, 1, "Capability: memory windows, bind_mw, local_inv and send_inv"]
      - [comp_counters, 1, "Capability: completion counters"]
      - [resize, 1, "Capability: resize_cq and move_rq"]
      - [congestion, 1, "Capability: pause frames, DCQCN and rate limits"]
      - [send_limits, 1, "Capability: wide_window and read_limit. QPs share the records of unfinished WQEs"]
      - [early_resend, 1, "Capability: a lost tail is sent again after a few round trips"]
      - [flush, 1, "Capability: FLUSH and ATOMIC WRITE"]
      - [recall, 1, "Capability: the overload register"]
  - name: sizes
    doc: The build's parameters
    fields:
      - [qps, 16, "QP numbers run from this value to twice it, less one; SRQ numbers from 0 to this value, less one"]
      - [cqs, 16, The event queue included]
      - [mrs, 16, ""]
      - [data_width, 16, Bits]
  - name: port_mac
    doc: The port's Ethernet address
    fields: [[mac, bytes 6, ""], [reserved, 16, ""]]
  - name: port_ip
    doc: The port's IPv4 address
    fields: [[ip, bytes 4, ""], [reserved, 32, ""]]
  - name: stall_limit
    doc: How long a command waits for a MAC that takes nothing
    fields: [[ticks, 16, "In units of 1024 ns; 0 is for ever"], [reserved, 48, ""]]
  - name: read_limit
    doc: How many READs and atomics the adapter may have outstanding, over all QPs
    fields:
      - [reads, 16, 0 is no limit]
      - [period, 16, "In units of 256 cycles at the limit. A QP that makes no progress for one or two periods is not counted"]
      - [reserved, 32, ""]
  - name: overload
    doc: What the adapter does when requests come faster than it or its host can serve them
    fields:
      - [recalls, 1, "Requests leave part of the receive buffer to responses, and an RC request that finds no room draws a NAK even if it is the last"]
      - [bypass, 1, "An RC send completion does not wait for other queues' DMA, unless its peer is on this adapter"]
      - [reserved, 62, ""]
  - name: port_management
    doc: Which QP is the port's QP 1
    fields:
      - [qpn, 16, "A UD QP, or 0 for none. On the wire it then has no other number than 1"]
      - [reserved, 48, ""]
  - name: route_word
    doc: Keeps the route register for datagrams
    fields: [[number, 16, Below the number of QPs], [reserved, 48, ""]]
  - name: gid_word
    doc: Makes the route register's GID an entry of the GID table, or clears that
    fields:
      - [index, 3, ""]
      - [valid, 1, ""]
      - [has_tag, 1, "Frames are sent with a VLAN tag. With or without one, an entry of VLAN 0 takes both untagged frames and those of VLAN 0"]
      - [reserved, 11, ""]
      - [vlan, 12, ""]
      - [reserved, 36, ""]
  - name: flow_control
    doc: Pause frames. The receive buffer's fill is in units of 64 bytes, and at least two for each frame in it
    fields:
      - [priorities, 8, "A bit for each priority that 802.1Qbb frames pause, in both directions"]
      - [plain, 1, 802.3 pause frames are sent and obeyed instead]
      - [patience, 7, "Ticks for which a paused priority may hold up the others before its frames are taken back, or 0 for ever. 0 after reset"]
      - [speed, 16, "32 times the link's rate in Gb/s, rounded down. 3200 after reset"]
      - [pause_above, 16, The fill above which the peer is paused. 512 after reset]
      - [resume_at, 16, The fill at which it may go on. 256 after reset]
  - name: dcqcn
    doc: The two halves of DCQCN, for RC and UC. Ticks are 1024 ns
    fields:
      - [notify, 1, A marked frame draws a CNP]
      - [react, 1, "Frames are sent with ECT(0), and a CNP cuts its QP's rate"]
      - [cnp_dscp, 6, 48 after reset]
      - [cnp_priority, 3, In a VLAN tag. 6 after reset]
      - [reserved, 5, ""]
      - [cnp_ticks, 12, The least time between two CNPs of a QP. 49 after reset]
      - [reserved, 4, ""]
      - [line_mbps, 20, "The rate that the first cut starts from, and the most that a rate limit allows. 100,000 after reset"]
      - [reserved, 12, ""]
  - name: dcqcn_decrease
    doc: How a CNP cuts a rate, by alpha / 2
    fields:
      - [first_alpha, 16, "For a QP at its full rate, in 1/65,536. 65,535 after reset"]
      - [alpha_ticks, 12, Alpha decays after this long without a CNP. 54 after reset]
      - [log_gain, 4, g is 2^-log_gain. 8 after reset]
      - [min_mbps, 20, No cut goes below it. 100 after reset]
      - [idle_rounds, 8, "Rounds of the timer with nothing to send that return a QP to its full rate, or 0 for never. 32 after reset"]
      - [reserved, 4, ""]
  - name: dcqcn_increase
    doc: How a rate recovers. Each round of the timer or of the byte counter takes it half way to its target
    fields:
      - [ticks, 12, A round of the timer. 54 after reset]
      - [fast_rounds, 4, Rounds of each in which the target stands. 5 after reset]
      - [kib, 16, "A round of the byte counter. 9,766 after reset"]
      - [additive_mbps, 16, What a round adds to the target once one of the two is past its fast rounds. 40 after reset]
      - [hyper_mbps, 16, And once both are. 400 after reset]
  - name: rate_limit
    doc: Limits what a QP sends, until reset_qp
    fields:
      - [qpn, 16, ""]
      - [rate, 24, "In units of 62.5 kb/s, or 0 for no limit"]
      - [burst, 20, Bytes that the QP may save up while it is idle]
      - [reserved, 4, ""]
  - name: rate_report
    doc: What query_qp finds in the rate limiter. All is zero for a QP that is not limited
    fields: [[rate, 24, In units of 62.5 kb/s], [target, 24, Likewise], [alpha, 16, "In 1/65,536"]]
  - name: command_word
    doc: Starts a command
    fields:
      - [opcode, command, ""]
      - [reserved, 11, ""]
      - [number, 16, "The QP, CQ, receive queue or region"]
      - [argument, 16, ""]
      - [reserved, 16, ""]
  - name: device_status
    doc: Whether a command may be started
    fields:
      - [busy, 1, "A command, a reset or the clearing of tables after it is under way"]
      - [events_lost, 1, The event queue has overrun or failed]
      - [reserved, 62, ""]
  - name: send_doorbell
    doc: Announces send WQEs
    fields:
      - [qpn, 16, ""]
      - [tail, 16, Index after the last WQE posted]
      - [pushed, 1, The push register holds the first line of the last WQE and that is all of it]
      - [reserved, 31, ""]
  - name: recv_doorbell
    doc: Announces receive WQEs
    fields:
      - [rq, 16, ""]
      - [tail, 16, Index after the last WQE posted]
      - [shortest, 32, No receive in the queue is shorter. A UC or UD message beyond this waits for its WQE before it is accepted]
  - name: cq_doorbell
    doc: Returns polled entries, and arms. Indexes count from the context's modulo 2^20
    fields:
      - [cq, 16, ""]
      - [consumed, 20, Index after the last entry polled]
      - [seen, 20, "When arming: index after the last entry visible in the ring"]
      - [arm, arm, ""]
      - [reserved, 6, ""]

# [name, offset, access, struct or "", 64-bit words, doc]
registers:
  - [identity, 0x000, read, identity, 1, ""]
  - [sizes, 0x008, read, sizes, 1, ""]
  - [status, 0x010, read, device_status, 1, ""]
  - [time, 0x018, read, "", 1, "The adapter's clock, in nanoseconds: the time port plus time_offset"]
  - [mac, 0x020, read/write, port_mac, 1, ""]
  - [ip, 0x028, read/write, port_ip, 1, ""]
  - [command, 0x030, write, command_word, 1, Ignored while busy]
  - [time_offset, 0x038, read/write, "", 1, "With start_values: added to the time port, modulo 2^64. Its low 10 bits are ignored"]
  - [mailbox, 0x040, write, "", 8, The context for the next command. Ignored while busy]
  - [qp_report, 0x080, read, qp_report, 3, ""]
  - [stall_limit, 0x0a0, read/write, stall_limit, 1, With commands_pass_frames]
  - [reset, 0x0a8, write, "", 1, "With soft_reset: any value returns the adapter to its state after power-on. busy is set until then"]
  - [overload, 0x0b0, read/write, overload, 1, With recall]
  - [read_limit, 0x0b8, read/write, read_limit, 1, With send_limits]
  - [management, 0x0c0, read/write, port_management, 1, "With management. Change it only while that QP is in RESET"]
  - [mw_sizes, 0x0f0, read, mw_sizes, 1, With windows]
  - [mw_report, 0x0f8, read, mw_report, 1, With windows]
  - [counters, 0x100, read, "", 32, One word for each of the first 32 counters]
  - [send_doorbell, 0x200, write, send_doorbell, 1, ""]
  - [recv_doorbell, 0x208, write, recv_doorbell, 1, ""]
  - [cq_doorbell, 0x210, write, cq_doorbell, 1, ""]
  - [push, 0x240, write, "", 8, "A WQE's first line, written in order from word 0 up to its last used word, directly before its doorbell"]
  - [route, 0x300, write, route, 3, "With gid_table: what the next two registers store, and what a command stores with a qp_context whose path is routed. All three are ignored while busy"]
  - [store_route, 0x318, write, route_word, 1, ""]
  - [store_gid, 0x320, write, gid_word, 1, ""]
  - [flow_control, 0x380, read/write, flow_control, 1, "With congestion, as are the next five"]
  - [dcqcn, 0x388, read/write, dcqcn, 1, ""]
  - [dcqcn_decrease, 0x390, read/write, dcqcn_decrease, 1, ""]
  - [dcqcn_increase, 0x398, read/write, dcqcn_increase, 1, ""]
  - [rate_limit, 0x3a0, write, rate_limit, 1, ""]
  - [rate_report, 0x3a8, read, rate_report, 1, ""]
  - [all_counters, 0x400, read, "", 128, "One word for each counter, and zeros after the last. An adapter that has no more than 32 may have only zeros here"]
