// The entry point, the fabric, and what all objects share.

#include "provider.h"

struct hcasim_fi_limits limits;
struct ibv_context *adapter;

static void log_reason(const char *reason) { FI_WARN(&provider, FI_LOG_CORE, "%s\n", reason); }

// A forked child is a new host, and comes here with its parent's adapter.
int start(void) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  struct ibv_context *held;
  int error = hcasim_front.hold_adapter(-1, &held);
  if (error) return REFUSE(error, FI_LOG_FABRIC, "this process can get no adapter: %s", strerror(error));
  pthread_mutex_lock(&lock);
  if (held != adapter && !(error = CALL(fi_start, log_reason, &limits))) adapter = held;
  pthread_mutex_unlock(&lock);
  return -error;
}

ssize_t not_offered(void) { return -FI_ENOSYS; }

int no_extensions(struct fid *, const char *, uint64_t, void **, void *) { return -FI_ENOSYS; }

bool is_ours(const struct fid *fid) { return fid && fid->ops && fid->ops->ops_open == no_extensions; }

void *new_object(size_t size, size_t class, struct fi_ops *ops, void *context) {
  struct any *any = calloc(1, size);
  if (!any) return NULL;
  any->base = (struct fid){.fclass = class, .context = context, .ops = ops};
  return &any->base;
}

int opened(void *fid, void *out, int error) {
  if (error)
    free(object_of(fid));
  else
    *(void **)out = fid;
  return -error;
}

int close_object(struct fid *fid) {
  const int error = CALL(fi_close, handle_of(fid));
  if (!error) free(object_of(fid));
  return -error;
}

static int close_fabric(struct fid *fid) {
  struct fabric *fabric = OUTER(struct fabric, base, fid);
  const int error = CALL(fi_close, handle_of(fid));
  if (error) return -error;
  while (fabric->requests) forget_request(fabric, fabric->requests->number, false);
  free(fabric);
  return 0;
}

static int open_domain_with_flags(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **out,
                                  uint64_t flags, void *context) {
  return flags ? -FI_EBADFLAGS : open_domain(fabric, info, out, context);
}

static int open_fabric(struct fi_fabric_attr *attr, struct fid_fabric **out, void *context) {
  static struct fi_ops fid_ops = FID_OPS(close_fabric, NOT_OFFERED, NOT_OFFERED);
  static struct fi_ops_fabric ops = {
      .size = sizeof ops,
      .domain = open_domain,
      .passive_ep = open_passive,
      .eq_open = open_eq,
      .wait_open = NOT_OFFERED,
      .trywait = try_wait,
      .domain2 = open_domain_with_flags,
  };
  if (attr->name && strcmp(attr->name, FABRIC_NAME))
    return REFUSE(FI_ENODATA, FI_LOG_FABRIC, "the fabric is " FABRIC_NAME ", not %s", attr->name);
  const int error = start();
  if (error) return error;
  struct fid_fabric *fabric = new_object(sizeof(struct fabric), FI_CLASS_FABRIC, &fid_ops, context);
  if (!fabric) return -FI_ENOMEM;
  fabric->ops = &ops;
  fabric->api_version = attr->api_version;
  pthread_mutex_init(&OUTER(struct fabric, base, fabric)->lock, NULL);
  handle_of(fabric)->context = adapter;
  return opened(fabric, out, CALL(fi_open_plain, handle_of(fabric), NULL));
}

struct fi_provider provider = {.name = "hcasim", .version = FI_VERSION(1, 0), .getinfo = get_info, .fabric = open_fabric};

// libfabric passes over a provider that is older than the API that a program asks for. Its tables
// carry their sizes and its structs only grow, so this one serves whichever library loads it.
FI_EXT_INI {
  provider.fi_version = fi_version();
  return &provider;
}
