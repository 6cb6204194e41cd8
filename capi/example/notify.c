// A write whose immediate takes no receive, and whose completion means that the
// data is in the target's memory. To stay short, one QP is connected to itself.
//
//   cc notify.c -o notify $(pkg-config --cflags --libs hcasimdv)
//   hcasim exec -- ./notify

#include <arpa/inet.h>
#include <infiniband/hcasimdv.h>
#include <stdio.h>
#include <stdlib.h>

#define NEED(condition) ((condition) ? (void)0 : (perror(#condition), exit(1)))

static void connect_to_itself(struct ibv_qp *qp) {
  struct ibv_qp_attr attr = {
      .port_num = 1,
      // A delivery completion asks the peer with a READ of no bytes.
      .qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
      .max_rd_atomic = 1, .max_dest_rd_atomic = 1,
      .ah_attr = {.is_global = 1, .port_num = 1}, .dest_qp_num = qp->qp_num, .path_mtu = IBV_MTU_1024,
      .timeout = 14, .retry_cnt = 7, .rnr_retry = 7, .min_rnr_timer = 12,
  };
  const int masks[] = {
      IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
      IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
      IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
  };
  NEED(!ibv_query_gid(qp->context, 1, 0, &attr.ah_attr.grh.dgid));
  for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
    NEED(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[attr.qp_state - IBV_QPS_INIT]));
}

static struct ibv_wc next_completion(struct ibv_cq *cq) {
  struct ibv_wc wc;
  int found;
  while (!(found = ibv_poll_cq(cq, 1, &wc))) {
  }
  NEED(found == 1 && wc.status == IBV_WC_SUCCESS);
  return wc;
}

int main(void) {
  static char message[] = "hello", target[sizeof message];
  struct ibv_device **devices = ibv_get_device_list(NULL);
  NEED(devices && devices[0] && hcasimdv_is_supported(devices[0]));
  struct ibv_context *context = ibv_open_device(devices[0]);
  struct hcasimdv_device_attr device;
  NEED(context && !hcasimdv_query_device(context, &device) && device.caps & HCASIMDV_CAP_IMMEDIATE);

  struct ibv_qp_init_attr_ex init = {
      .qp_type = IBV_QPT_RC,
      .cap = {.max_send_wr = 1, .max_inline_data = device.max_inline_rc},
      .send_cq = ibv_create_cq(context, 1, NULL, NULL, 0),
      .recv_cq = ibv_create_cq(context, 1, NULL, NULL, 0),
      .comp_mask = IBV_QP_INIT_ATTR_PD,
      .pd = ibv_alloc_pd(context),
  };
  struct hcasimdv_qp_init_attr direct = {.target_flags = HCASIMDV_TARGET_IMM_WITHOUT_RECV | HCASIMDV_TARGET_COUNT_WRITES};
  struct ibv_qp *qp = hcasimdv_create_qp(context, &init, &direct);
  NEED(qp);
  struct ibv_mr *mr = ibv_reg_mr(init.pd, target, sizeof target, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
  NEED(mr);
  connect_to_itself(qp);

  struct ibv_send_wr *bad, wr = {
      .opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
      .send_flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE | HCASIMDV_SEND_DELIVERY_COMPLETE,
      .sg_list = &(struct ibv_sge){.addr = (uintptr_t)message, .length = sizeof message},
      .num_sge = 1,
      .imm_data = htonl(42),
      .wr.rdma = {.remote_addr = (uintptr_t)target, .rkey = mr->rkey},
  };
  NEED(!ibv_post_send(qp, &wr, &bad));
  next_completion(init.send_cq);
  printf("delivered: %s\n", target);

  uint64_t writes;
  NEED(!hcasimdv_wait_count(qp, HCASIMDV_COUNT_REMOTE_WRITES, 1, -1, &writes));
  printf("immediate: %u, writes: %lu\n", ntohl(next_completion(init.recv_cq).imm_data), (unsigned long)writes);
  ibv_free_device_list(devices);
  return ibv_close_device(context);
}
