// What CQs, EQs and counters share: wait objects, and the details of errors.

#include "provider.h"

int choose_wait(void *fid, enum fi_wait_obj wanted) {
  if (wanted != FI_WAIT_NONE && wanted != FI_WAIT_UNSPEC && wanted != FI_WAIT_FD && wanted != FI_WAIT_YIELD)
    return -REFUSE(FI_ENOSYS, FI_LOG_CORE, "the wait objects are FI_WAIT_NONE, FI_WAIT_UNSPEC, FI_WAIT_FD and FI_WAIT_YIELD");
  object_of(fid)->wait = wanted == FI_WAIT_UNSPEC ? FI_WAIT_FD : wanted;
  return 0;
}

int control_wait(struct fid *fid, int command, void *argument) {
  const enum fi_wait_obj wait = object_of(fid)->wait;
  switch (command) {
    case FI_GETWAITOBJ:
      *(enum fi_wait_obj *)argument = wait;
      return 0;
    case FI_GETWAIT:
      if (wait != FI_WAIT_FD) return REFUSE(FI_ENODATA, FI_LOG_CORE, "the object was opened without a wait descriptor");
      return -CALL(fi_descriptor, handle_of(fid), argument);
    default:
      return -FI_ENOSYS;
  }
}

int try_wait(struct fid_fabric *, struct fid **fids, int count) {
  int error = 0;
  for (int i = 0; i < count && !error; i++) {
    if (!is_ours(fids[i]) || object_of(fids[i])->wait != FI_WAIT_FD)
      return REFUSE(FI_EINVAL, FI_LOG_CORE, "object %d has no wait descriptor of this provider", i);
    error = CALL(fi_try_wait, handle_of(fids[i]));
  }
  return -error;
}

// Says whether a handler of the program's will run once this mask is back. SIGURG is Go's, and the simulated clock's.
static bool handler_is_due(const sigset_t *mask) {
  sigset_t pending;
  sigpending(&pending);
  for (int number = 1; number < NSIG; number++) {
    struct sigaction action;
    if (number != SIGURG && sigismember(&pending, number) == 1 && !sigismember(mask, number) && !sigaction(number, NULL, &action) &&
        action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN)
      return true;
  }
  return false;
}

// As WAIT, but a signal that the program handles ends it, which fi_cq(3) and fi_eq(3) ask for.
static int wait_until_signaled(struct fid *fid, int timeout) {
  struct hcasim_wait wait = {.timeout = timeout};
  bool signaled = false;
  int error = 0;
  do {
    sigset_t saved;
    const int refusal = enter_go(&saved);
    if (refusal) return refusal;
    error = error ? back.await(&wait) : back.fi_wait(&wait, handle_of(fid));
    if (error == EINPROGRESS && (signaled = signaled || handler_is_due(&saved))) back.fi_interrupt(&wait);
    leave_go(&saved);
  } while (error == EINPROGRESS);
  if (error == ETIMEDOUT) TELL_CLOCK(poll, false);
  return error;
}

int await_queue(struct fid *fid, int timeout) {
  if (object_of(fid)->wait == FI_WAIT_NONE) return REFUSE(FI_ENOSYS, FI_LOG_CORE, "a blocking read needs a wait object");
  const int error = wait_until_signaled(fid, timeout);
  return error == ETIMEDOUT || error == ECANCELED ? -FI_EAGAIN : -error;
}

const char *explain(bool of_eq, int cause, char *text, size_t size) {
  static _Thread_local char own[256];
  if (!text || !size) text = own, size = sizeof own;
  return CALL(fi_explain, of_eq, cause, text, size) ? "unknown" : text;
}

void give_error_data(const struct fid_fabric *fabric, void *own, size_t length, void **data, size_t *size) {
  const bool has_buffer = FI_VERSION_GE(fabric->api_version, FI_VERSION(1, 5)) && *size && *data;
  if (has_buffer && length > *size) length = *size;
  if (!has_buffer)
    *data = length ? own : NULL;
  else if (length)
    memcpy(*data, own, length);
  *size = length;
}
