// Messages, RMA and atomics, and the memory that they use.

#include "side.h"

CASE(messages_reads_and_writes_carry_their_data) {
  // Without FI_MR_VIRT_ADDR, the peer's addresses are offsets.
  struct side s = connected_sides((struct wishes){.without_mr_modes = FI_MR_VIRT_ADDR});
  const struct iovec halves[] = {{s.memory, 3000}, {s.memory + 3000, 2000}};
  void *descriptors[] = {s.desc, s.desc};
  if (s.is_target) {
    OK(fi_recvv(s.ep, halves, descriptors, 2, 0, ID(1)));
    OK(fi_recv(s.ep, NULL, 256, NULL, 0, ID(2)));
    EQUAL(expect_entry(s.rx, ID(1), FI_MSG | FI_RECV).len, 5000);
    CHECK(filled(s.memory, 5000, 1));
    EQUAL(expect_entry(s.rx, ID(2), FI_MSG | FI_RECV | FI_REMOTE_CQ_DATA).data, 0xfedcba98);
  } else {
    fill(s.memory, 5000, 1);
    OK(fi_sendv(s.ep, halves, descriptors, 2, 0, ID(1)));
    OK(fi_senddata(s.ep, NULL, 0, NULL, 0xfedcba98, 0, ID(2)));
    OK(fi_writev(s.ep, halves, descriptors, 2, 0, 10000, s.peer.key, ID(3)));
    OK(fi_read(s.ep, s.memory + 20000, 5000, s.desc, 0, 10000, s.peer.key, ID(4)));
    for (int i = 1; i <= 4; i++) expect_entry(s.tx, ID(i), i <= 2 ? FI_MSG | FI_SEND : FI_RMA | (i == 3 ? FI_WRITE : FI_READ));
    CHECK(filled(s.peer_memory + 10000, 5000, 1) && filled(s.memory + 20000, 5000, 1));
    EQUAL(fi_sendv(s.ep, (struct iovec[5]){0}, NULL, 5, 0, NULL), -FI_EINVAL);
    EQUAL(fi_send(s.ep, s.memory, s.info->ep_attr->max_msg_size + 1, s.desc, 0, NULL), -FI_EMSGSIZE);
    EQUAL(fi_send(s.ep, NULL, 256, NULL, 0, NULL), -FI_EINVAL);
    EQUAL(write_with(&s, 8, FI_COMMIT_COMPLETE, NULL, 0), -FI_EBADFLAGS);
  }
  finish(&s);
}

CASE(atomics_are_the_adapters) {
  struct side s = connected_sides((struct wishes){0});
  if (!s.is_target) {
    const uint64_t at = s.peer.address, key = s.peer.key;
    uint64_t *old = (uint64_t *)s.memory, loose;
    OK(fi_atomic(s.ep, &(uint64_t){40}, 1, NULL, 0, at, key, FI_UINT64, FI_SUM, ID(1)));
    OK(fi_inject_atomic(s.ep, &(int64_t){-1}, 1, 0, at, key, FI_INT64, FI_SUM));
    OK(fi_fetch_atomic(s.ep, &(uint64_t){3}, 1, NULL, old, s.desc, 0, at, key, FI_UINT64, FI_SUM, ID(2)));
    OK(fi_compare_atomic(s.ep, &(uint64_t){5}, 1, NULL, &(uint64_t){41}, NULL, old + 1, s.desc, 0, at, key, FI_UINT64, FI_CSWAP, ID(3)));
    OK(fi_compare_atomic(s.ep, &(uint64_t){7}, 1, NULL, &(uint64_t){42}, NULL, &loose, NULL, 0, at, key, FI_UINT64, FI_CSWAP, ID(4)));
    OK(fi_fetch_atomic(s.ep, NULL, 1, NULL, old + 2, s.desc, 0, at, key, FI_UINT64, FI_ATOMIC_READ, ID(5)));
    for (int i = 1; i <= 5; i++) expect_entry(s.tx, ID(i), FI_ATOMIC | (i == 1 ? FI_WRITE : FI_READ));
    CHECK(old[0] == 39 && old[1] == 42 && loose == 42 && old[2] == 7);
    OK(fi_atomic(s.ep, &(uint64_t){0x0102030405060708}, 1, NULL, 0, at, key, FI_UINT64, FI_ATOMIC_WRITE, NULL));
    expect_entry(s.tx, NULL, FI_ATOMIC | FI_WRITE);
    EQUAL(*(uint64_t *)s.peer_memory, 0x0102030405060708);

    struct fi_atomic_attr attr;
    OK(fi_query_atomic(s.domain, FI_UINT64, FI_CSWAP, &attr, FI_COMPARE_ATOMIC));
    CHECK(attr.count == 1 && attr.size == 8);
    EQUAL(fi_fetch_atomicvalid(s.ep, FI_UINT32, FI_SUM, &attr.count), -FI_EOPNOTSUPP);
    EQUAL(fi_atomic(s.ep, old, 1, NULL, 0, at, key, FI_UINT64, FI_MAX, NULL), -FI_EOPNOTSUPP);
    EQUAL(fi_atomic(s.ep, old, 2, NULL, 0, at, key, FI_UINT64, FI_SUM, NULL), -FI_EINVAL);
    EQUAL(fi_atomic(s.ep, old, 1, NULL, 0, at + 4, key, FI_UINT64, FI_SUM, NULL), -FI_EINVAL);
  }
  finish(&s);
}

CASE(injected_buffers_are_reusable_at_once) {
  enum { ROUNDS = 12 };
  struct side s = connected_sides((struct wishes){.depth = 4});
  const size_t limit = s.info->tx_attr->inject_size;
  uint8_t bytes[1024];
  for (int i = 0; i < ROUNDS; i++) {
    if (s.is_target) {
      OK(fi_recv(s.ep, s.memory, limit, s.desc, 0, NULL));
      EQUAL(expect_entry(s.rx, NULL, FI_MSG | FI_RECV).len, limit);
      CHECK(filled(s.memory, limit, i));
    } else {
      // Slots come free although no completion is ever read.
      fill(bytes, limit, i);
      ssize_t result;
      while ((result = fi_inject(s.ep, bytes, limit, 0)) == -FI_EAGAIN) usleep(1000);
      OK(result);
      memset(bytes, 0, limit);
    }
  }
  meet(&s.link);
  EQUAL(fi_inject(s.ep, bytes, limit + 1, 0), -FI_EMSGSIZE);
  expect_nothing(s.tx);
  finish(&s);
}

CASE(unregistered_buffers_go_inline_or_copied_or_in_place) {
  struct side s = connected_sides((struct wishes){.without_mr_modes = FI_MR_LOCAL});
  EQUAL(s.info->domain_attr->mr_mode & FI_MR_LOCAL, 0);
  const size_t lengths[] = {992, 993, (256 << 10) + 1};
  for (int i = 0; i < 3; i++) {
    uint8_t *loose = malloc(lengths[i]);
    if (s.is_target) {
      // The first two must have been taken from the sender's buffer by now.
      meet(&s.link);
      OK(fi_recv(s.ep, loose, lengths[i], NULL, 0, loose));
      EQUAL(expect_entry(s.rx, loose, FI_MSG | FI_RECV).len, lengths[i]);
      CHECK(filled(loose, lengths[i], i));
    } else {
      fill(loose, lengths[i], i);
      if (i == 2) meet(&s.link);
      OK(fi_send(s.ep, loose, lengths[i], NULL, 0, loose));
      if (i < 2) memset(loose, 0, lengths[i]), meet(&s.link);
      expect_entry(s.tx, loose, FI_MSG | FI_SEND);
    }
    free(loose);
  }
  finish(&s);
}

// Without the fence, the write would take its payload before the read has brought it.
CASE(a_fence_waits_for_an_earlier_read) {
  struct side s = connected_sides((struct wishes){.without_mr_modes = FI_MR_LOCAL});
  if (!s.is_target) {
    uint8_t loose[500] = {0};
    fill(s.peer_memory, sizeof loose, 9);
    const struct iovec local = {loose, sizeof loose};
    struct fi_rma_iov remote = {s.peer.address, sizeof loose, s.peer.key};
    const struct fi_msg_rma message = {.msg_iov = &local, .iov_count = 1, .rma_iov = &remote, .rma_iov_count = 1};
    OK(fi_readmsg(s.ep, &message, FI_MORE));
    remote.addr += 1000;
    OK(fi_writemsg(s.ep, &message, FI_FENCE | FI_DELIVERY_COMPLETE));
    expect_entry(s.tx, NULL, FI_RMA | FI_READ);
    expect_entry(s.tx, NULL, FI_RMA | FI_WRITE);
    CHECK(filled(s.peer_memory + 1000, sizeof loose, 9));
  }
  finish(&s);
}

CASE(more_is_one_doorbell) {
  struct side s = connected_sides((struct wishes){0});
  if (!s.is_target) {
    for (int i = 1; i <= 5; i++) {
      OK(write_with(&s, (size_t)i, i < 5 ? FI_MORE : 0, ID(i), 0));
      usleep(2000);
    }
    for (int i = 1; i <= 5; i++) expect_entry(s.tx, ID(i), FI_RMA | FI_WRITE);
    // A program that waits has no more to post, whatever it has said.
    OK(write_with(&s, 6, FI_MORE, ID(6), 0));
    expect_entry(s.tx, ID(6), FI_RMA | FI_WRITE);
  }
  finish(&s);
}
