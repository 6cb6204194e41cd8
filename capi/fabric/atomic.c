// Atomics: those that the adapter has, on one integer of 64 bits.

#include "provider.h"

// The three families of calls, by their flags in fi_query_atomic.
#define BASE 0
#define FETCH FI_FETCH_ATOMIC
#define COMPARE FI_COMPARE_ATOMIC

// Returns the adapter's operation, or a negative number.
static int operation(uint64_t family, enum fi_datatype type, enum fi_op op) {
  if (type != FI_INT64 && type != FI_UINT64) return -1;
  if (family == BASE && op == FI_SUM) return HCASIM_FI_ADD;
  if (family == BASE && op == FI_ATOMIC_WRITE && limits.atomic_write) return HCASIM_FI_STORE;
  if (family == FETCH && op == FI_SUM) return HCASIM_FI_FETCH_ADD;
  if (family == FETCH && op == FI_ATOMIC_READ) return HCASIM_FI_LOAD;
  if (family == COMPARE && op == FI_CSWAP) return HCASIM_FI_COMPARE_SWAP;
  return -1;
}

static int valid(uint64_t family, enum fi_datatype type, enum fi_op op, size_t *count) {
  if (operation(family, type, op) < 0) return -FI_EOPNOTSUPP;
  if (count) *count = 1;
  return 0;
}

int query_atomic(struct fid_domain *, enum fi_datatype type, enum fi_op op, struct fi_atomic_attr *attr, uint64_t flags) {
  if (flags & ~(FETCH | COMPARE | FI_TAGGED) || (flags & FETCH && flags & COMPARE)) return -FI_EBADFLAGS;
  const int error = valid(flags, type, op, &attr->count);
  if (!error) attr->size = sizeof(uint64_t);
  return error;
}

// A list of words, of which the adapter takes exactly one.
struct words {
  const struct fi_ioc *pieces;
  size_t count;
};

#define WORDS(buffer, count) (struct words){&(struct fi_ioc){(void *)(buffer), count}, 1}

static void *only_word(struct words list) { return list.count == 1 && list.pieces->count == 1 ? list.pieces->addr : NULL; }

struct atomic {
  uint64_t family;
  enum fi_datatype type;
  enum fi_op op;
  struct words operand, compare, result;
  void **result_descriptors, *context;
  uint64_t address, key;
  bool silent;
};

// The operands travel in the WQE, so they need no region and are reusable at once.
static ssize_t post_atomic(struct fid_ep *ep, uint64_t flags, struct atomic a) {
  const int op = operation(a.family, a.type, a.op);
  if (op < 0) return REFUSE(FI_EOPNOTSUPP, FI_LOG_EP_DATA, "the adapter has no such atomic; fi_query_atomic tells which it has");
  const void *operand = only_word(a.operand), *compare = only_word(a.compare);
  const struct iovec result = {only_word(a.result), sizeof(uint64_t)};
  if ((!operand && op != HCASIM_FI_LOAD) || (!compare && a.family == COMPARE) || (!result.iov_base && a.family != BASE))
    return REFUSE(FI_EINVAL, FI_LOG_EP_DATA, "an atomic works on exactly one word");
  if (a.address % sizeof(uint64_t)) return REFUSE(FI_EINVAL, FI_LOG_EP_DATA, "an atomic's address must be a multiple of 8");
  struct hcasim_fi_request request = {
      .op = op,
      .iov = &result,
      .descriptors = a.result_descriptors,
      .count = a.family != BASE,
      .context = (uintptr_t)a.context,
      .silent = a.silent,
      .address = a.address,
      .key = a.key,
  };
  if (op != HCASIM_FI_LOAD) memcpy(&request.operand, operand, sizeof request.operand);
  if (compare) memcpy(&request.compare, compare, sizeof request.compare);
  return post(ep, flags, request);
}

static ssize_t post_message(struct fid_ep *ep, const struct fi_msg_atomic *m, uint64_t flags, struct atomic a) {
  if (m->rma_iov_count != 1 || m->rma_iov->count != 1) return REFUSE(FI_EINVAL, FI_LOG_EP_DATA, "an atomic works on exactly one word");
  a.type = m->datatype;
  a.op = m->op;
  a.operand = (struct words){m->msg_iov, m->msg_iov ? m->iov_count : 0};
  a.context = m->context;
  a.address = m->rma_iov->addr;
  a.key = m->rma_iov->key;
  return post_atomic(ep, flags, a);
}

// The parameters that end each of the other calls, and the request that they make.
#define TARGET fi_addr_t, uint64_t address, uint64_t key, enum fi_datatype type, enum fi_op op
#define POST(...) \
  post_atomic(ep, endpoint_of(ep)->tx_flags, (struct atomic){.address = address, .key = key, .type = type, .op = op, __VA_ARGS__})

static ssize_t base_buffer(struct fid_ep *ep, const void *operand, size_t count, void *, TARGET, void *context) {
  return POST(.operand = WORDS(operand, count), .context = context);
}

static ssize_t base_vector(struct fid_ep *ep, const struct fi_ioc *operands, void **, size_t count, TARGET, void *context) {
  return POST(.operand = {operands, count}, .context = context);
}

static ssize_t base_message(struct fid_ep *ep, const struct fi_msg_atomic *m, uint64_t flags) {
  return post_message(ep, m, flags, (struct atomic){.family = BASE});
}

static ssize_t base_inject(struct fid_ep *ep, const void *operand, size_t count, TARGET) {
  return POST(.operand = WORDS(operand, count), .silent = true);
}

static ssize_t fetch_buffer(struct fid_ep *ep, const void *operand, size_t count, void *, void *result, void *descriptor,
                            TARGET, void *context) {
  return POST(.family = FETCH, .operand = WORDS(operand, count), .result = WORDS(result, count),
              .result_descriptors = &descriptor, .context = context);
}

static ssize_t fetch_vector(struct fid_ep *ep, const struct fi_ioc *operands, void **, size_t count, struct fi_ioc *results,
                            void **descriptors, size_t result_count, TARGET, void *context) {
  return POST(.family = FETCH, .operand = {operands, operands ? count : 0}, .result = {results, result_count},
              .result_descriptors = descriptors, .context = context);
}

static ssize_t fetch_message(struct fid_ep *ep, const struct fi_msg_atomic *m, struct fi_ioc *results, void **descriptors,
                             size_t result_count, uint64_t flags) {
  return post_message(ep, m, flags, (struct atomic){.family = FETCH, .result = {results, result_count}, .result_descriptors = descriptors});
}

static ssize_t compare_buffer(struct fid_ep *ep, const void *operand, size_t count, void *, const void *compare, void *,
                              void *result, void *descriptor, TARGET, void *context) {
  return POST(.family = COMPARE, .operand = WORDS(operand, count), .compare = WORDS(compare, count),
              .result = WORDS(result, count), .result_descriptors = &descriptor, .context = context);
}

static ssize_t compare_vector(struct fid_ep *ep, const struct fi_ioc *operands, void **, size_t count,
                              const struct fi_ioc *compares, void **, size_t compare_count, struct fi_ioc *results,
                              void **descriptors, size_t result_count, TARGET, void *context) {
  return POST(.family = COMPARE, .operand = {operands, count}, .compare = {compares, compare_count},
              .result = {results, result_count}, .result_descriptors = descriptors, .context = context);
}

static ssize_t compare_message(struct fid_ep *ep, const struct fi_msg_atomic *m, const struct fi_ioc *compares, void **,
                               size_t compare_count, struct fi_ioc *results, void **descriptors, size_t result_count,
                               uint64_t flags) {
  return post_message(ep, m, flags,
                      (struct atomic){.family = COMPARE, .compare = {compares, compare_count}, .result = {results, result_count},
                                      .result_descriptors = descriptors});
}

static int base_valid(struct fid_ep *, enum fi_datatype type, enum fi_op op, size_t *count) { return valid(BASE, type, op, count); }
static int fetch_valid(struct fid_ep *, enum fi_datatype type, enum fi_op op, size_t *count) { return valid(FETCH, type, op, count); }
static int compare_valid(struct fid_ep *, enum fi_datatype type, enum fi_op op, size_t *count) { return valid(COMPARE, type, op, count); }

struct fi_ops_atomic atomic_ops = {
    .size = sizeof atomic_ops,
    .write = base_buffer,
    .writev = base_vector,
    .writemsg = base_message,
    .inject = base_inject,
    .readwrite = fetch_buffer,
    .readwritev = fetch_vector,
    .readwritemsg = fetch_message,
    .compwrite = compare_buffer,
    .compwritev = compare_vector,
    .compwritemsg = compare_message,
    .writevalid = base_valid,
    .readwritevalid = fetch_valid,
    .compwritevalid = compare_valid,
};
