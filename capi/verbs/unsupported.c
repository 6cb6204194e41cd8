// Verbs for what the adapter does not do. Left to the real library, they would
// take our objects for its own and crash.

#include "front.h"

static int with_errno(void) { return as_errno(EOPNOTSUPP); }
static int with_minus_one(void) { return as_minus_one(EOPNOTSUPP); }
static void *with_null(void) { return as_null(EOPNOTSUPP); }

EXPORT_AS(ibv_attach_mcast, with_errno);
EXPORT_AS(ibv_detach_mcast, with_errno);

EXPORT_AS(ibv_set_ece, with_errno);
EXPORT_AS(ibv_query_ece, with_errno);

EXPORT_AS(ibv_reg_dmabuf_mr, with_null);
EXPORT_AS(ibv_import_dm, with_null);
EXPORT_AS(ibv_unimport_dm, with_errno);
EXPORT_AS(ibv_dm_export_dmabuf_fd, with_minus_one);
EXPORT_AS(ibv_alloc_dmah, with_null);
EXPORT_AS(ibv_dealloc_dmah, with_errno);
