// Memory regions and buffers.

#include <unistd.h>

#include "front.h"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

EXPORT struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
                                       unsigned access) {
  struct ibv_mr *mr = malloc(sizeof *mr);
  if (!mr) return NULL;
  *mr = (struct ibv_mr){.context = pd->context, .pd = pd, .addr = address, .length = length};
  return created(mr, CALL(reg_mr, mr, iova, access));
}

EXPORT struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *address, size_t length, uint64_t iova, int access) {
  return ibv_reg_mr_iova2(pd, address, length, iova, (unsigned)access);
}

EXPORT struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *address, size_t length, int access) {
  return ibv_reg_mr_iova2(pd, address, length, (uintptr_t)address, (unsigned)access);
}

EXPORT int ibv_rereg_mr(struct ibv_mr *mr, int changes, struct ibv_pd *pd, void *address, size_t length, int access) {
  const bool moves = changes & IBV_REREG_MR_CHANGE_TRANSLATION;
  if (changes & ~IBV_REREG_MR_FLAGS_SUPPORTED || (moves && (!address || !length)) ||
      (access && !(changes & IBV_REREG_MR_CHANGE_ACCESS))) {
    errno = EINVAL;
    return IBV_REREG_MR_ERR_INPUT;
  }
  struct ibv_mr wanted = {.pd = pd, .addr = address, .length = length};
  if (as_errno(changes ? CALL(rereg_mr, mr, changes, &wanted, (unsigned)access) : EINVAL)) return IBV_REREG_MR_ERR_CMD;
  if (changes & IBV_REREG_MR_CHANGE_PD) mr->pd = pd;
  if (moves) mr->addr = address, mr->length = length;
  return 0;
}

EXPORT struct ibv_mr *ibv_import_mr(struct ibv_pd *pd, uint32_t handle) {
  struct ibv_mr *mr = malloc(sizeof *mr);
  if (!mr) return NULL;
  *mr = (struct ibv_mr){.context = pd->context, .pd = pd, .handle = handle};
  return created(mr, CALL(import_mr, mr));
}

EXPORT void ibv_unimport_mr(struct ibv_mr *mr) { given_up(mr, &mr->handle, 0); }

EXPORT int ibv_dereg_mr(struct ibv_mr *mr) { return given_up(mr, &mr->handle, CALL(dereg_mr, mr)); }

// The rest is newer than some of the headers that this file is built with, so it has names of its own.

// struct ibv_buf, which is opaque.
struct buffer {
  struct ibv_pd *pd;
  void *memory;
  size_t size;
};

// struct ibv_mr_init_attr. A caller's may end after the last field that its mask names.
struct registration {
  size_t length;
  int access;
  uint64_t comp_mask, iova;
  void *address;
  int fd;
  uint64_t fd_offset;
  void *dma_handle;
  struct buffer *buffer;
};

enum { HAS_IOVA = 1 << 0, HAS_ADDRESS = 1 << 1, HAS_BUFFER = 1 << 5 };

static void *alloc_buf(struct ibv_pd *pd, size_t size, struct buffer **handle) {
  struct buffer *buffer = malloc(sizeof *buffer);
  if (!buffer) return NULL;
  *buffer = (struct buffer){.pd = pd, .size = size};
  if (!created(buffer, posix_memalign(&buffer->memory, (size_t)getpagesize(), size))) return NULL;
  *handle = buffer;
  return buffer->memory;
}

static void free_buf(struct buffer *buffer) {
  free(buffer->memory);
  free(buffer);
}

// No buffer is a dma-buf.
static int export_buf(struct buffer *) { return as_minus_one(ENODATA); }

static struct ibv_mr *reg_mr_ex(struct ibv_pd *pd, const struct registration *attr) {
  if (attr->comp_mask & ~(uint64_t)(HAS_IOVA | HAS_ADDRESS | HAS_BUFFER)) return as_null(EOPNOTSUPP);
  if (!(attr->comp_mask & HAS_ADDRESS)) return as_null(EINVAL);
  if (attr->comp_mask & HAS_BUFFER) {
    const struct buffer *buffer = attr->buffer;
    const size_t offset = (uintptr_t)attr->address - (uintptr_t)buffer->memory;
    if (buffer->pd != pd || offset > buffer->size || attr->length > buffer->size - offset) return as_null(EINVAL);
  }
  const uint64_t iova = attr->comp_mask & HAS_IOVA ? attr->iova : (uintptr_t)attr->address;
  return ibv_reg_mr_iova(pd, attr->address, attr->length, iova, attr->access);
}

static struct ibv_mr *reg_buf_mr(struct ibv_pd *pd, struct buffer *buffer, void *address, size_t length, int access) {
  return reg_mr_ex(pd, &(struct registration){.length = length,
                                              .access = access,
                                              .comp_mask = HAS_ADDRESS | HAS_BUFFER,
                                              .address = address,
                                              .buffer = buffer});
}

EXPORT_AS(ibv_alloc_buf, alloc_buf);
EXPORT_AS(ibv_free_buf, free_buf);
EXPORT_AS(ibv_export_buf_dmabuf_fd, export_buf);
EXPORT_AS(ibv_reg_mr_ex, reg_mr_ex);
EXPORT_AS(ibv_reg_buf_mr, reg_buf_mr);
