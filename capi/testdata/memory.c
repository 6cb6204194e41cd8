// Regions, and the program's memory behind them.

#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>

#include "check.h"

enum { PAGE = 4096, AREA = 4 * PAGE, WORD_ROUNDS = 150 };

static uint8_t *map_at(void *address, size_t length) {
  uint8_t *memory = mmap(address, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0), -1, 0);
  CHECK(memory != MAP_FAILED);
  return memory;
}

static void aim(struct end *end, struct ibv_mr *mr, size_t offset) {
  CHECK(mr);
  end->peer.rkey = mr->rkey;
  end->peer.address = (uintptr_t)mr->addr + offset;
}

static size_t count_set(const uint8_t *memory, size_t length) {
  size_t set = 0;
  for (size_t i = 0; i < length; i++) set += memory[i] != 0;
  return set;
}

// Writes 200 ones, and returns once they have landed or been lost. Deregistering waits for DMA.
static void write_ones(struct end *a, struct end *b) {
  memset(a->memory, 1, 200);
  post_send(a, IBV_WR_RDMA_WRITE, 200, 0);
  next_wc(a);
  OK(ibv_dereg_mr(ibv_reg_mr(b->pd, b->memory, 1, 0)));
}

static _Atomic bool stop;

static void *watch_word(void *word) {
  while (!stop) {
    const uint64_t seen = __atomic_load_n((uint64_t *)word, __ATOMIC_ACQUIRE);
    if (seen) EQUAL(~seen, 0);
  }
  return NULL;
}

// pmem/rpma#579. The word is the whole write, then within an unaligned one. It takes two CPUs to see a fault.
CASE(an_aligned_word_is_written_whole) {
  struct end a = open_end(), b = open_end();
  connect_ends(&a, &b, IBV_QPT_RC);
  pthread_t watcher;
  OK(pthread_create(&watcher, NULL, watch_word, b.memory + 8));
  for (int round = 0; round < WORD_ROUNDS; round++) {
    const uint32_t margin = round % 2 * 3;
    a.peer.address = (uintptr_t)b.memory + 8 - margin;
    for (int i = 0; i < DEPTH; i++) {
      memset(a.memory, -(i % 2), 16);
      post_send(&a, IBV_WR_RDMA_WRITE, 8 + 2 * margin, IBV_SEND_INLINE);
    }
    for (int i = 0; i < DEPTH; i++) expect(&a, IBV_WC_RDMA_WRITE);
  }
  stop = true;
  OK(pthread_join(watcher, NULL));
}

static void *flip_word(void *word) {
  for (uint64_t value = 0; !stop; value = ~value) __atomic_store_n((uint64_t *)word, value, __ATOMIC_RELEASE);
  return NULL;
}

CASE(an_aligned_word_is_read_whole) {
  struct end a = open_end(), b = open_end();
  connect_ends(&a, &b, IBV_QPT_RC);
  pthread_t flipper;
  OK(pthread_create(&flipper, NULL, flip_word, b.memory));
  for (int round = 0; round < WORD_ROUNDS; round++) {
    post_send(&a, IBV_WR_RDMA_READ, 8, 0);
    expect(&a, IBV_WC_RDMA_READ);
    if (*(uint64_t *)a.memory) EQUAL(~*(uint64_t *)a.memory, 0);
  }
  stop = true;
  OK(pthread_join(flipper, NULL));
}

// ofi-cray/libfabric-cray#1000. Only the second page is replaced, and the first still serves.
CASE(later_memory_at_a_regions_address_is_not_written) {
  struct end a = open_end(), b = open_end();
  connect_ends(&a, &b, IBV_QPT_RC);
  uint8_t *memory = map_at(NULL, AREA);
  struct ibv_mr *old = ibv_reg_mr(b.pd, memory, AREA, ALL_ACCESS);
  map_at(memory + PAGE, PAGE);
  aim(&a, old, PAGE - 50);
  write_ones(&a, &b);
  EQUAL(count_set(memory, PAGE), 50);
  EQUAL(count_set(memory + PAGE, AREA - PAGE), 0);
}

CASE(later_memory_at_a_regions_address_is_not_read) {
  struct end a = open_end(), b = open_end();
  connect_ends(&a, &b, IBV_QPT_RC);
  memset(map_at(b.memory, BYTES), 1, PAGE);
  post_send(&a, IBV_WR_RDMA_READ, 200, 0);
  EQUAL(next_wc(&a).status, IBV_WC_REM_OP_ERR);
  EQUAL(count_set(a.memory, 200), 0);
}

// The C library unmaps and maps behind any hook's back.
CASE(memory_that_malloc_has_mapped_anew_is_not_written) {
  struct end a = open_end(), b = open_end();
  connect_ends(&a, &b, IBV_QPT_RC);
  mallopt(M_MMAP_THRESHOLD, BYTES / 2);
  uint8_t *memory = malloc(BYTES);
  struct ibv_mr *old = ibv_reg_mr(b.pd, memory, BYTES, ALL_ACCESS);
  aim(&a, old, 0);
  free(memory);
  // Go's threads map memory too, and can take the gap first.
  if ((memory = calloc(1, BYTES)) != old->addr) fputs("the address was not used again\n", stderr);
  write_ones(&a, &b);
  EQUAL(count_set(memory, BYTES), 0);
}

CASE(registering_later_memory_does_not_revive_the_old_key) {
  struct end a = open_end(), b = open_end(), c = open_end(), d = open_end();
  connect_ends(&a, &b, IBV_QPT_RC);
  connect_ends(&c, &d, IBV_QPT_RC);
  uint8_t *memory = map_at(NULL, AREA);
  aim(&a, ibv_reg_mr(b.pd, memory, AREA, ALL_ACCESS), 0);
  aim(&c, ibv_reg_mr(d.pd, map_at(memory, AREA), AREA, ALL_ACCESS), PAGE);
  write_ones(&a, &b);
  write_ones(&c, &d);
  EQUAL(count_set(memory, PAGE), 0);
  EQUAL(count_set(memory + PAGE, PAGE), 200);
}

CASE(a_region_leaves_its_mapping_in_one_piece) {
  struct end end = open_end();
  uint8_t *memory = map_at(NULL, AREA);
  CHECK(ibv_reg_mr(end.pd, memory + PAGE, PAGE, ALL_ACCESS));
  CHECK(mremap(memory, AREA, BYTES, MREMAP_MAYMOVE) != MAP_FAILED);
}

CASE(shared_memory_can_be_registered_through_two_mappings) {
  struct end a = open_end(), b = open_end();
  connect_ends(&a, &b, IBV_QPT_RC);
  const int fd = memfd_create("shared", 0);
  OK(ftruncate(fd, AREA));
  CHECK(ibv_reg_mr(b.pd, mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, 0), PAGE, 0));
  uint8_t *whole = mmap(NULL, AREA, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  aim(&a, ibv_reg_mr(b.pd, whole, AREA, ALL_ACCESS), 2 * PAGE);
  write_ones(&a, &b);
  EQUAL(count_set(whole, AREA), 200);
}

static void die(int) { _exit(3); }

CASE(memory_that_has_gone_raises_no_signal) {
  struct end a = open_end(), b = open_end();
  connect_ends(&a, &b, IBV_QPT_RC);
  signal(SIGSEGV, die);
  post_recv(&b, 0, 8);
  OK(mprotect(b.memory, BYTES, PROT_READ));
  post_send(&a, IBV_WR_SEND, 8, 0);
  next_wc(&b);  // the write was posted, so the adapter never hears that it was lost

  struct end c = open_end(), d = open_end();
  connect_ends(&c, &d, IBV_QPT_RC);
  OK(mprotect(c.memory, BYTES, PROT_NONE));
  post_send(&c, IBV_WR_RDMA_WRITE, 8, 0);
  EQUAL(next_wc(&c).status, IBV_WC_LOC_PROT_ERR);
}

CASE(a_region_may_ask_for_windows) {
  struct end a = open_end(), b = open_end();
  connect_ends(&a, &b, IBV_QPT_RC);
  aim(&a, ibv_reg_mr(b.pd, b.memory, AREA, ALL_ACCESS | IBV_ACCESS_MW_BIND), 0);
  write_ones(&a, &b);
  EQUAL(count_set(b.memory, AREA), 200);
  // A window could be given the right to write, so Linux pins such pages for writing.
  OK(mprotect(b.memory, PAGE, PROT_READ));
  FAILS(ibv_reg_mr(b.pd, b.memory, PAGE, IBV_ACCESS_MW_BIND), NULL, EFAULT);
}

CASE(a_region_can_be_registered_again) {
  struct end a = open_end(), b = open_end();
  connect_ends(&a, &b, IBV_QPT_RC);
  uint8_t *memory = map_at(NULL, AREA);
  struct ibv_pd *other = ibv_alloc_pd(b.context);
  struct ibv_mr *mr = ibv_reg_mr(other, b.memory, PAGE, 0);
  const uint32_t key = mr->rkey;
  OK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, ALL_ACCESS));
  OK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION | IBV_REREG_MR_CHANGE_PD, b.pd, memory, AREA, 0));
  OK(ibv_dealloc_pd(other));

  FAILS(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, memory, 0, 0), IBV_REREG_MR_ERR_INPUT, EINVAL);
  FAILS(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_PD, b.pd, NULL, 0, ALL_ACCESS), IBV_REREG_MR_ERR_INPUT, EINVAL);
  FAILS(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_PD, a.pd, NULL, 0, 0), IBV_REREG_MR_ERR_CMD, EINVAL);
  FAILS(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, (void *)PAGE, 8, 0), IBV_REREG_MR_ERR_CMD, EFAULT);
  CHECK(mr->pd == b.pd && mr->addr == memory && mr->length == AREA && mr->rkey == key);
  aim(&a, mr, AREA - 200);
  write_ones(&a, &b);
  EQUAL(count_set(memory, AREA), 200);

  OK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, IBV_ACCESS_REMOTE_READ));
  post_send(&a, IBV_WR_RDMA_WRITE, 8, 0);
  EQUAL(next_wc(&a).status, IBV_WC_REM_ACCESS_ERR);
}
