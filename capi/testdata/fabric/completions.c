// What completions say, and when they come.

#include "side.h"

#define DATA_ARRIVED (FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA)

static void write_with_data(uint64_t mode) {
  struct side s = connected_sides((struct wishes){.mode = mode});
  if (s.is_target) {
    if (mode) OK(fi_recv(s.ep, NULL, 0, NULL, 0, ID(1)));
    OK(fi_recv(s.ep, s.memory + 1000, 8, s.desc, 0, ID(2)));
    meet(&s.link);
    const struct fi_cq_data_entry entry = expect_entry(s.rx, mode ? ID(1) : NULL, DATA_ARRIVED);
    CHECK(entry.data == 0x11223344 && entry.len == 100 && filled(s.memory, 100, 1));
    expect_entry(s.rx, ID(2), FI_MSG | FI_RECV);
  } else {
    meet(&s.link);
    fill(s.memory, 100, 1);
    OK(fi_writedata(s.ep, s.memory, 100, s.desc, 0x11223344, 0, s.peer.address, s.peer.key, ID(3)));
    OK(fi_inject(s.ep, "x", 1, 0));
    expect_entry(s.tx, ID(3), FI_RMA | FI_WRITE);
  }
  finish(&s);
}

CASE(cq_data_takes_no_receive) { write_with_data(0); }
CASE(cq_data_takes_a_receive_in_that_mode) { write_with_data(FI_RX_CQ_DATA); }

CASE(a_full_cq_holds_the_peer_back_and_loses_nothing) {
  enum { WRITES = 24 };
  struct side s = connected_sides((struct wishes){.depth = 4, .cq_size = 2});
  int posted = 0;
  if (!s.is_target) {
    for (int refusals = 0; refusals < MOMENT; usleep(1000)) {
      const ssize_t result = fi_inject_writedata(s.ep, "x", 1, (uint64_t)posted, 0, s.peer.address, s.peer.key);
      CHECK(!result || result == -FI_EAGAIN);
      refusals = result ? refusals + 1 : 0;
      CHECK((posted += !result) < WRITES);
    }
  }
  meet(&s.link);
  while (!s.is_target && posted < WRITES) {
    posted += !fi_inject_writedata(s.ep, "x", 1, (uint64_t)posted, 0, s.peer.address, s.peer.key);
    EQUAL(fi_cq_read(s.tx, s.memory, 1), -FI_EAGAIN);
  }
  for (int i = 0; s.is_target && i < WRITES; i++) EQUAL(expect_entry(s.rx, NULL, DATA_ARRIVED).data, i);
  finish(&s);
}

CASE(endpoints_take_turns_at_a_full_cq) {
  enum { WRITES = 8, QUIET = 1 };
  struct side s = connected_sides((struct wishes){.cq_size = 1, .counted = FI_REMOTE_WRITE});
  struct fid_ep *second = connect_sides(&s);
  if (s.is_target) {
    OK(fi_cntr_wait(s.counter, WRITES, PATIENCE));
    // The entry that has filled the CQ, and one of each endpoint.
    int found = 0;
    for (int i = 0; i < 3; i++) found += expect_entry(s.rx, NULL, DATA_ARRIVED).data == QUIET;
    EQUAL(found, 1);
    // Closing loses none of the others. The last may be counted and not yet have its entry.
    OK(fi_close(&s.ep->fid));
    s.ep = NULL;
    for (int i = 3; i < WRITES - 1; i++) expect_entry(s.rx, NULL, DATA_ARRIVED);
  } else {
    for (int i = 0; i < WRITES; i++) {
      OK(fi_writedata(i == QUIET ? second : s.ep, "x", 1, NULL, (uint64_t)i, 0, s.peer.address, s.peer.key, NULL));
      expect_entry(s.tx, NULL, FI_RMA | FI_WRITE);
    }
  }
  meet(&s.link);
  OK(fi_close(&second->fid));
  finish(&s);
}

CASE(a_program_may_look_for_errors_alone) {
  struct side s = connected_sides((struct wishes){0});
  if (!s.is_target) {
    s.peer.key++;
    OK(write_with(&s, 8, FI_MORE, ID(1), 0));
    struct fi_cq_err_entry entry = {0};
    for (int turns = 0; fi_cq_readerr(s.tx, &entry, 0) == -FI_EAGAIN; usleep(1000)) CHECK(++turns < PATIENCE);
    CHECK(entry.op_context == ID(1) && entry.err == FI_EACCES);
  }
  finish(&s);
}

CASE(a_target_is_told_of_reads_and_writes) {
  const uint64_t remote = FI_REMOTE_READ | FI_REMOTE_WRITE;
  struct side s = connected_sides((struct wishes){.rx_flags = remote, .counted = remote});
  struct fid *counter = &s.counter->fid;
  OK(fi_trywait(s.fabric, &counter, 1));
  meet(&s.link);
  if (s.is_target) {
    CHECK(readable(descriptor_of(counter), PATIENCE));
    OK(fi_cntr_wait(s.counter, 3, PATIENCE));
    EQUAL(expect_entry(s.rx, NULL, FI_RMA | FI_REMOTE_WRITE).len, 10);
    EQUAL(expect_entry(s.rx, NULL, FI_RMA | FI_REMOTE_READ).len, 20);
    expect_entry(s.rx, NULL, FI_ATOMIC | FI_REMOTE_READ);
  } else {
    // The READ of no bytes behind a delivery is neither counted nor reported.
    OK(write_with(&s, 10, FI_DELIVERY_COMPLETE, NULL, 0));
    OK(fi_read(s.ep, s.memory, 20, s.desc, 0, s.peer.address, s.peer.key, NULL));
    expect_entry(s.tx, NULL, FI_RMA | FI_WRITE);
    expect_entry(s.tx, NULL, FI_RMA | FI_READ);
    OK(fi_fetch_atomic(s.ep, s.memory, 1, NULL, s.memory + 32, s.desc, 0, s.peer.address, s.peer.key, FI_UINT64, FI_SUM, NULL));
    expect_entry(s.tx, NULL, FI_ATOMIC | FI_READ);
  }
  meet(&s.link);
  expect_nothing(s.rx);
  EQUAL(fi_cntr_read(s.counter), s.is_target ? 3 : 0);
  CHECK(!readable(descriptor_of(counter), 0));
  finish(&s);
}

CASE(selective_completion_leaves_the_rest_to_counters) {
  const uint64_t selective = FI_SELECTIVE_COMPLETION;
  struct side s = connected_sides((struct wishes){.tx_flags = selective, .rx_flags = selective, .counted = FI_SEND | FI_RECV | FI_WRITE});
  const struct fi_msg message = {.msg_iov = &(struct iovec){s.memory, 8}, .desc = &s.desc, .iov_count = 1, .context = ID(2)};
  if (s.is_target) {
    OK(fi_recv(s.ep, s.memory, 8, s.desc, 0, ID(1)));
    OK(fi_recvmsg(s.ep, &message, FI_COMPLETION | FI_TRANSMIT_COMPLETE));
    OK(fi_cntr_wait(s.counter, 2, PATIENCE));
    expect_entry(s.rx, ID(2), FI_MSG | FI_RECV);
    meet(&s.link);
    CHECK(strstr(fi_eq_strerror(s.eq, expect_event_error(&s, FI_EACCES).prov_errno, NULL, NULL, 0), "qp_access_err"));
  } else {
    OK(fi_send(s.ep, s.memory, 8, s.desc, 0, ID(1)));
    OK(fi_sendmsg(s.ep, &message, FI_COMPLETION));
    OK(fi_inject_write(s.ep, "x", 1, 0, s.peer.address, s.peer.key));
    OK(fi_cntr_wait(s.counter, 3, PATIENCE));
    expect_entry(s.tx, ID(2), FI_MSG | FI_SEND);
    expect_nothing(s.tx);
    EQUAL(fi_atomic(s.ep, s.memory, 1, NULL, 0, s.peer.address, s.peer.key, FI_UINT64, FI_SUM, NULL), -FI_EOPNOTSUPP);
    meet(&s.link);

    // A failure has an entry, asked for or not.
    s.peer.key++;
    OK(write_with(&s, 8, 0, ID(4), 0));
    EQUAL(fi_cntr_wait(s.counter, 4, PATIENCE), -FI_EAVAIL);
    CHECK(fi_cntr_read(s.counter) == 3 && fi_cntr_readerr(s.counter) == 1);
    const struct fi_cq_err_entry entry = expect_error(s.tx, ID(4), FI_EACCES);
    char text[200], cut[9];
    EQUAL(entry.flags, FI_RMA | FI_WRITE);
    CHECK(!strcmp(fi_cq_strerror(s.tx, entry.prov_errno, entry.err_data, text, sizeof text),
                  "the peer has refused the key, the range or the right (rem_access_err)"));
    CHECK(!strcmp(fi_cq_strerror(s.tx, entry.prov_errno, NULL, cut, sizeof cut), "the peer"));
  }
  finish(&s);
}

CASE(each_cq_format_has_its_size) {
  const size_t sizes[] = {sizeof(struct fi_cq_entry), sizeof(struct fi_cq_msg_entry), sizeof(struct fi_cq_data_entry),
                          sizeof(struct fi_cq_tagged_entry)};
  struct side s = fork_sides((struct wishes){0});
  for (int i = 0; i < 4; i++) {
    OK(fi_close(&s.rx->fid));
    OK(fi_cq_open(s.domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_CONTEXT + i, .wait_obj = FI_WAIT_FD}, &s.rx, NULL));
    struct fid_ep *ep = connect_sides(&s);
    struct fid *rx = &s.rx->fid;
    OK(fi_trywait(s.fabric, &rx, 1));
    CHECK(!readable(descriptor_of(rx), 0));
    for (int n = 1; n <= 2; n++) OK(fi_recv(ep, s.memory, 8, s.desc, 0, ID(n)));
    meet(&s.link);
    for (int n = 1; n <= 2; n++) OK(fi_senddata(ep, "abc", 3, NULL, 77, 0, NULL));
    CHECK(readable(descriptor_of(rx), PATIENCE));
    EQUAL(fi_trywait(s.fabric, &rx, 1), -FI_EAGAIN);

    uint8_t got[3 * sizeof(struct fi_cq_tagged_entry)], want[sizeof got];
    memset(got, 0xee, sizeof got);
    memset(want, 0xee, sizeof want);
    for (size_t n = 0; n < 2; n++)
      memcpy(want + n * sizes[i], &(struct fi_cq_tagged_entry){ID(n + 1), FI_MSG | FI_RECV | FI_REMOTE_CQ_DATA, 3, .data = 77}, sizes[i]);
    for (ssize_t n = 0, more; n < 2; n += more) CHECK((more = fi_cq_sread(s.rx, got + n * sizes[i], 3, NULL, PATIENCE)) > 0);
    CHECK(!memcmp(got, want, sizeof got) && !readable(descriptor_of(rx), 0));
    for (int n = 1; n <= 2; n++) expect_entry(s.tx, NULL, FI_MSG | FI_SEND);
    meet(&s.link);
    if (s.is_target) expect_event(&s, FI_SHUTDOWN);
    OK(fi_close(&ep->fid));
    meet(&s.link);
  }
  finish(&s);
}

CASE(an_inject_completion_comes_before_the_peer_has_a_receive) {
  struct side s = connected_sides((struct wishes){.op_flags = FI_INJECT_COMPLETE});
  if (s.is_target) {
    meet(&s.link);
    // The second receive is too short, which fails a request that has completed.
    OK(fi_recv(s.ep, s.memory, 100, s.desc, 0, ID(1)));
    OK(fi_recv(s.ep, s.memory + 100, 10, s.desc, 0, ID(2)));
    expect_entry(s.rx, ID(1), FI_MSG | FI_RECV);
    CHECK(filled(s.memory, 100, 1));
    expect_error(s.rx, ID(2), FI_ETRUNC);
  } else {
    // The first send has the level of the endpoint, and the second names it.
    fill(s.memory, 100, 1);
    OK(fi_send(s.ep, s.memory, 100, s.desc, 0, ID(1)));
    expect_entry(s.tx, ID(1), FI_MSG | FI_SEND);
    struct fid_ep *alias;
    OK(fi_ep_alias(s.ep, &alias, FI_TRANSMIT | FI_TRANSMIT_COMPLETE));
    fill(s.memory, 100, 2);
    const struct fi_msg message = {.msg_iov = &(struct iovec){s.memory, 100}, .desc = &s.desc, .iov_count = 1, .context = ID(2)};
    OK(fi_sendmsg(alias, &message, FI_INJECT_COMPLETE));
    expect_entry(s.tx, ID(2), FI_MSG | FI_SEND);
    OK(fi_close(&alias->fid));
    OK(write_with(&s, 8, FI_TRANSMIT_COMPLETE, ID(3), 0));
    expect_nothing(s.tx);
    meet(&s.link);
    CHECK(strstr(fi_eq_strerror(s.eq, expect_event_error(&s, FI_EIO).prov_errno, NULL, NULL, 0), "after its inject completion"));
    expect_error(s.tx, ID(3), FI_ECANCELED);
  }
  finish(&s);
}

// The Go test delays each write to the target's memory.
CASE(only_a_transmit_completion_passes_delayed_data) {
  enum { LENGTH = 64, ATTEMPTS = 20 };
  enum { BY_REQUEST, BY_ENDPOINT, BY_ENTRY, BY_COUNT, WAYS };
  struct side s = connected_sides((struct wishes){.counted = FI_REMOTE_WRITE});
  for (int way = 0; way < WAYS; way++) {
    const int seed = way + 1;
    if (s.is_target && way == BY_ENTRY) expect_entry(s.rx, NULL, DATA_ARRIVED);
    if (s.is_target && way == BY_COUNT) OK(fi_cntr_wait(s.counter, WAYS, PATIENCE));
    if (s.is_target && way >= BY_ENTRY) CHECK(filled(s.memory, LENGTH, seed));
    if (!s.is_target) {
      struct fid_ep *alias;
      OK(fi_ep_alias(s.ep, &alias, FI_TRANSMIT | FI_DELIVERY_COMPLETE));
      fill(s.memory, LENGTH, seed);
      if (way == BY_ENDPOINT)
        OK(fi_write(alias, s.memory, LENGTH, s.desc, 0, s.peer.address, s.peer.key, NULL));
      else
        OK(write_with(&s, LENGTH, way == BY_REQUEST ? FI_DELIVERY_COMPLETE : way == BY_ENTRY ? FI_REMOTE_CQ_DATA : 0, NULL, 0));
      expect_entry(s.tx, NULL, FI_RMA | FI_WRITE);
      if (way < BY_ENTRY) CHECK(filled(s.peer_memory, LENGTH, seed));
      OK(fi_close(&alias->fid));
    }
    meet(&s.link);
  }
  // The delay passes in wall time, so a process that is kept from running can miss it.
  for (int seed = WAYS + 1; !s.is_target; seed++) {
    CHECK(seed < ATTEMPTS);
    fill(s.memory, LENGTH, seed);
    OK(write_with(&s, LENGTH, FI_TRANSMIT_COMPLETE, NULL, 0));
    expect_entry(s.tx, NULL, FI_RMA | FI_WRITE);
    if (filled(s.peer_memory, LENGTH, seed - 1)) break;
  }
  // Closing needs commands, which would wait for the delayed writes longer than the driver allows.
  part(&s.link, s.child);
}
