// Verbs for what the adapter does not do. Left to the real library, they would
// take our objects for its own and crash.

#include "front.h"

EXPORT int ibv_resize_cq(struct ibv_cq *, int) { return as_errno(EOPNOTSUPP); }

EXPORT int ibv_attach_mcast(struct ibv_qp *, const union ibv_gid *, uint16_t) { return as_errno(EOPNOTSUPP); }
EXPORT int ibv_detach_mcast(struct ibv_qp *, const union ibv_gid *, uint16_t) { return as_errno(EOPNOTSUPP); }

EXPORT int ibv_set_ece(struct ibv_qp *, struct ibv_ece *) { return as_errno(EOPNOTSUPP); }
EXPORT int ibv_query_ece(struct ibv_qp *, struct ibv_ece *) { return as_errno(EOPNOTSUPP); }

// This code tells the caller that the region is as it was.
EXPORT int ibv_rereg_mr(struct ibv_mr *, int, struct ibv_pd *, void *, size_t, int) {
  errno = EOPNOTSUPP;
  return IBV_REREG_MR_ERR_INPUT;
}

EXPORT struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *, uint64_t, size_t, uint64_t, int, int) {
  return as_null(EOPNOTSUPP);
}

EXPORT struct ibv_context *ibv_import_device(int) { return as_null(EOPNOTSUPP); }
EXPORT struct ibv_pd *ibv_import_pd(struct ibv_context *, uint32_t) { return as_null(EOPNOTSUPP); }
EXPORT struct ibv_mr *ibv_import_mr(struct ibv_pd *, uint32_t) { return as_null(EOPNOTSUPP); }
EXPORT struct ibv_dm *ibv_import_dm(struct ibv_context *, uint32_t) { return as_null(EOPNOTSUPP); }
EXPORT void ibv_unimport_pd(struct ibv_pd *) { errno = EOPNOTSUPP; }
EXPORT void ibv_unimport_mr(struct ibv_mr *) { errno = EOPNOTSUPP; }
EXPORT void ibv_unimport_dm(struct ibv_dm *) { errno = EOPNOTSUPP; }
