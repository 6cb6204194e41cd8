// Queries of the device, its port, its GIDs and its one P_Key.

#include "front.h"

#undef ibv_query_port

static int check_gid(uint32_t port, uint32_t index) {
  return port == PORT && index < (uint32_t)host.port.gid_tbl_len ? 0 : EINVAL;
}

EXPORT int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr) {
  *attr = host.device;
  attr->node_guid = attr->sys_image_guid = device_guid(device_index(context->device));
  return 0;
}

static int query_device_ex(struct ibv_context *context, const struct ibv_query_device_ex_input *input,
                           struct ibv_device_attr_ex *attr, size_t size) {
  if ((input && input->comp_mask) || size < sizeof attr->orig_attr) return as_errno(EINVAL);
  const uint64_t FLUSH_GLOBAL = 1ULL << 38, ATOMIC_WRITE = 1ULL << 40;  // the kernel's IB_UVERBS_DEVICE_ flags
  struct ibv_device_attr_ex all = {
      .completion_timestamp_mask = UINT64_MAX,
      .hca_core_clock = 1000000,  // kHz: timestamps count nanoseconds
      .device_cap_flags_ex = host.device.device_cap_flags | (host.direct.caps & HCASIMDV_CAP_FLUSH ? FLUSH_GLOBAL | ATOMIC_WRITE : 0),
      .packet_pacing_caps = host.pacing,
      .phys_port_cnt_ex = host.device.phys_port_cnt,
  };
  ibv_query_device(context, &all.orig_attr);
  return copy_sized(attr, size, &all, sizeof all);
}

static int query_rt_values(struct ibv_context *context, struct ibv_values_ex *values) {
  if (values->comp_mask & ~(uint32_t)IBV_VALUES_MASK_RAW_CLOCK) return as_errno(EINVAL);
  uint64_t now = 0;
  int error = CALL(read_clock, context, &now);
  // As on other adapters, the raw clock is a count of ticks, all of it in tv_nsec.
  values->raw_clock = (struct timespec){.tv_nsec = (long)now};
  return as_errno(error);
}

static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr, size_t size) {
  enum { POLLING = 2 };  // as a physical state
  struct ibv_port_attr now = host.port;
  if (__atomic_load_n(&adapter_of(context)->link_down, __ATOMIC_ACQUIRE)) now.state = IBV_PORT_DOWN, now.phys_state = POLLING;
  return port == PORT ? copy_sized(attr, size, &now, sizeof now) : as_errno(EINVAL);
}

EXPORT int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *attr) {
  return query_port(context, port, (struct ibv_port_attr *)attr, offsetof(struct ibv_port_attr, port_cap_flags2));
}

// In units of 100 Mb/s: four lanes of 25 Gb/s.
static int query_port_speed(struct ibv_context *, uint32_t port, uint64_t *speed) {
  if (port != PORT) return as_errno(EINVAL);
  *speed = 1000;
  return 0;
}

EXPORT_AS(ibv_query_port_speed, query_port_speed);

EXPORT int ibv_query_gid(struct ibv_context *context, uint8_t port, int index, union ibv_gid *gid) {
  if (check_gid(port, (uint32_t)index)) return as_minus_one(EINVAL);
  *gid = adapter_of(context)->gids[index];
  return 0;
}

// Private to rdma-core, whose ibv_devinfo calls it. Its enum is not ibv_gid_type.
EXPORT int ibv_query_gid_type(struct ibv_context *, uint8_t port, unsigned index, int *type) {
  enum { SYSFS_ROCE_V2 = 1 };
  *type = SYSFS_ROCE_V2;
  return as_minus_one(check_gid(port, index));
}

EXPORT int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port, uint32_t index, struct ibv_gid_entry *entry,
                             uint32_t flags, size_t size) {
  if (flags || size < sizeof *entry || check_gid(port, index)) return as_errno(EINVAL);
  const struct ibv_gid_entry found = {
      .gid = adapter_of(context)->gids[index], .gid_index = index, .port_num = PORT, .gid_type = IBV_GID_TYPE_ROCE_V2};
  return copy_sized(entry, size, &found, sizeof found);
}

EXPORT ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries, size_t room,
                                    uint32_t flags, size_t size) {
  const uint32_t count = (uint32_t)host.port.gid_tbl_len;
  int error = room < count ? as_errno(EINVAL) : 0;
  for (uint32_t index = 0; !error && index < count; index++) {
    error = _ibv_query_gid_ex(context, PORT, index, (void *)((char *)entries + index * size), flags, size);
  }
  return error ? -error : (ssize_t)count;
}

EXPORT int ibv_query_pkey(struct ibv_context *, uint8_t port, int index, __be16 *pkey) {
  *pkey = DEFAULT_PKEY;
  return as_minus_one(port == PORT && index == 0 ? 0 : EINVAL);
}

EXPORT int ibv_get_pkey_index(struct ibv_context *, uint8_t port, __be16 pkey) {
  return as_minus_one(port != PORT ? EINVAL : pkey != DEFAULT_PKEY ? ENOENT : 0);
}

void add_query_ops(struct verbs_context *context) {
  context->query_device_ex = query_device_ex;
  context->query_rt_values = query_rt_values;
  context->query_port = query_port;
  context->context.ops._compat_query_device = ibv_query_device;
  context->context.ops._compat_query_port = ibv_query_port;
}
