// Completion channels and asynchronous events. Each descriptor is a socket that
// the back keeps readable for as long as its queue holds an event.

#include <pthread.h>
#include <sys/socket.h>

#include "front.h"

// Blocks in the program's own thread and with its own signal mask, so that
// O_NONBLOCK, SA_RESTART and cancellation act as they do on a kernel's descriptor.
int await_event(int fd) {
  char token;
  ssize_t length = recv(fd, &token, sizeof token, MSG_PEEK);
  if (length < 0 && errno == EAGAIN) TELL_CLOCK(poll, false);
  return length < 0 ? errno : length == 0 ? EIO : 0;
}

static void acknowledge(pthread_mutex_t *mutex, pthread_cond_t *cond, uint32_t *acknowledged, unsigned count) {
  pthread_mutex_lock(mutex);
  *acknowledged += count;
  pthread_cond_broadcast(cond);
  pthread_mutex_unlock(mutex);
}

void await_acks(pthread_mutex_t *mutex, pthread_cond_t *cond, const uint32_t *acknowledged, uint32_t reported) {
  pthread_mutex_lock(mutex);
  while ((int32_t)(reported - *acknowledged) > 0) pthread_cond_wait(cond, mutex);
  pthread_mutex_unlock(mutex);
}

EXPORT struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context) {
  struct hcasim_channel *channel = malloc(sizeof *channel);
  if (!channel) return NULL;
  *channel = (struct hcasim_channel){.base.context = context};
  return created(channel, CALL(create_channel, channel));
}

EXPORT int ibv_destroy_comp_channel(struct ibv_comp_channel *channel) {
  return destroyed(channel, CALL(destroy_channel, (struct hcasim_channel *)channel));
}

EXPORT int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context) {
  struct hcasim_channel *ours = (struct hcasim_channel *)channel;
  int error;
  while ((error = CALL(next_cq_event, ours, cq)) == EAGAIN && !(error = await_event(channel->fd))) {
  }
  if (!error) *cq_context = (*cq)->cq_context;
  return as_minus_one(error);
}

EXPORT void ibv_ack_cq_events(struct ibv_cq *cq, unsigned count) {
  acknowledge(&cq->mutex, &cq->cond, &cq->comp_events_completed, count);
}

EXPORT int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event) {
  int error;
  while ((error = CALL(next_async_event, context, event)) == EAGAIN && !(error = await_event(context->async_fd))) {
  }
  return as_minus_one(error);
}

EXPORT void ibv_ack_async_event(struct ibv_async_event *event) {
  struct ibv_cq *cq = event->element.cq;
  struct ibv_srq *srq = event->element.srq;
  struct ibv_qp *qp = event->element.qp;
  switch (event->event_type) {
    case IBV_EVENT_CQ_ERR:
      acknowledge(&cq->mutex, &cq->cond, &cq->async_events_completed, 1);
      break;
    case IBV_EVENT_SRQ_LIMIT_REACHED:
      acknowledge(&srq->mutex, &srq->cond, &srq->events_completed, 1);
      break;
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_COMM_EST:
    case IBV_EVENT_SQ_DRAINED:
    case IBV_EVENT_QP_LAST_WQE_REACHED:
      acknowledge(&qp->mutex, &qp->cond, &qp->events_completed, 1);
      break;
    default:  // of the device, so there is nothing to count
      break;
  }
}
