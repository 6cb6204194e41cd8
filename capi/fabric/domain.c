// Domains and memory regions.

#include "provider.h"

struct region {
  OBJECT(struct fid_mr);
};

static int register_with_attr(struct fid *domain, const struct fi_mr_attr *attr, uint64_t flags, struct fid_mr **out) {
  static struct fi_ops fid_ops = FID_OPS(close_object, NOT_OFFERED, NOT_OFFERED);
  // Flags from bit 60 on are between a utility provider and those that it knows.
  if (flags << 4 >> 4 & ~FI_RMA_EVENT)
    return REFUSE(FI_EBADFLAGS, FI_LOG_MR, "a region takes no flag but FI_RMA_EVENT, and has %#jx", (uintmax_t)flags);
  if (attr->iov_count > 1) return REFUSE(FI_EINVAL, FI_LOG_MR, "the region has %zu pieces, and mr_iov_limit is 1", attr->iov_count);
  if (attr->offset) return REFUSE(FI_EINVAL, FI_LOG_MR, "a region's offset is reserved, and must be 0");
  struct fid_mr *mr = new_object(sizeof(struct region), FI_CLASS_MR, &fid_ops, attr->context);
  if (!mr) return -FI_ENOMEM;
  struct iovec memory = attr->iov_count ? *attr->mr_iov : (struct iovec){0};
  const int error = CALL(fi_open_region, handle_of(mr), handle_of(domain), &memory, attr->access, &mr->key);
  mr->mem_desc = (void *)(uintptr_t)mr->key;
  return opened(mr, out, error);
}

static int register_vector(struct fid *domain, const struct iovec *iov, size_t count, uint64_t access, uint64_t offset,
                           uint64_t, uint64_t flags, struct fid_mr **out, void *context) {
  const struct fi_mr_attr attr = {.mr_iov = iov, .iov_count = count, .access = access, .offset = offset, .context = context};
  return register_with_attr(domain, &attr, flags, out);
}

static int register_buffer(struct fid *domain, const void *buffer, size_t length, uint64_t access, uint64_t offset,
                           uint64_t key, uint64_t flags, struct fid_mr **out, void *context) {
  return register_vector(domain, &(struct iovec){(void *)buffer, length}, 1, access, offset, key, flags, out, context);
}

static int open_endpoint_with_flags(struct fid_domain *domain, struct fi_info *info, struct fid_ep **out, uint64_t flags,
                                    void *context) {
  return flags ? -FI_EBADFLAGS : open_endpoint(domain, info, out, context);
}

static int bind_domain(struct fid *fid, struct fid *eq, uint64_t flags) {
  if (flags) return REFUSE(FI_EBADFLAGS, FI_LOG_DOMAIN, "a domain's binding takes no flags; regions are registered synchronously");
  if (!is_ours(eq) || eq->fclass != FI_CLASS_EQ) return REFUSE(FI_EINVAL, FI_LOG_DOMAIN, "a domain binds only to an EQ of this provider");
  return -CALL(fi_bind, handle_of(fid), handle_of(eq), 0);
}

int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **out, void *context) {
  static struct fi_ops fid_ops = FID_OPS(close_object, bind_domain, NOT_OFFERED);
  static struct fi_ops_mr mr_ops = {.size = sizeof mr_ops, .reg = register_buffer, .regv = register_vector, .regattr = register_with_attr};
  static struct fi_ops_domain ops = {
      .size = sizeof ops,
      .av_open = NOT_OFFERED,
      .cq_open = open_cq,
      .endpoint = open_endpoint,
      .scalable_ep = NOT_OFFERED,
      .cntr_open = open_counter,
      .poll_open = NOT_OFFERED,
      .stx_ctx = NOT_OFFERED,
      .srx_ctx = open_receives,
      .query_atomic = query_atomic,
      .query_collective = NOT_OFFERED,
      .endpoint2 = open_endpoint_with_flags,
  };
  if (!info || !info->domain_attr || !can_meet(info, FI_LOG_WARN)) return -FI_EINVAL;
  struct fid_domain *domain = new_object(sizeof(struct domain), FI_CLASS_DOMAIN, &fid_ops, context);
  if (!domain) return -FI_ENOMEM;
  domain->ops = &ops;
  domain->mr = &mr_ops;
  OUTER(struct domain, base, domain)->fabric = OUTER(struct fabric, base, fabric);
  const bool virtual_addresses = info->domain_attr->mr_mode & (FI_MR_BASIC | FI_MR_VIRT_ADDR);
  return opened(domain, out, CALL(fi_open_domain, handle_of(domain), handle_of(fabric), virtual_addresses));
}
