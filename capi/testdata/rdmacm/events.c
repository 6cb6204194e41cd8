// What librdmacm's events and errors must be. Where a case forks, the child is the server, on node a.

#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/syscall.h>

#include "../check.h"

#define SERVER "192.0.2.1"
enum { PORT = 7471, NOBODY_LISTENS = 8, REFUSED = 28 };

static struct rdma_event_channel *channel;
// The last event, and its private data.
static struct rdma_cm_event last;
static char private_data[256];

static struct sockaddr *address(const char *ip, int port) {
  static struct sockaddr_in ipv4 = {.sin_family = AF_INET};
  static struct sockaddr_in6 ipv6 = {.sin6_family = AF_INET6};
  ipv4.sin_port = ipv6.sin6_port = htons(port);
  if (inet_pton(AF_INET, ip, &ipv4.sin_addr)) return (struct sockaddr *)&ipv4;
  CHECK(inet_pton(AF_INET6, ip, &ipv6.sin6_addr));
  return (struct sockaddr *)&ipv6;
}

static struct rdma_cm_id *new_id(enum rdma_port_space space) {
  struct rdma_cm_id *id;
  if (!channel) CHECK(channel = rdma_create_event_channel());
  OK(rdma_create_id(channel, &id, NULL, space));
  return id;
}

static struct rdma_cm_id *next(enum rdma_cm_event_type type, int status) {
  struct rdma_cm_event *event;
  OK(rdma_get_cm_event(channel, &event));
  EQUAL(event->event, type);
  EQUAL(event->status, status);
  last = *event;
  if (last.param.conn.private_data_len) memcpy(private_data, last.param.conn.private_data, last.param.conn.private_data_len);
  OK(rdma_ack_cm_event(event));
  return last.id;
}

static void add_qp(struct rdma_cm_id *id) {
  OK(rdma_create_qp(id, NULL, &(struct ibv_qp_init_attr){.qp_type = id->qp_type, .cap = {1, 1, 1, 1, 0}}));
}

static struct rdma_cm_id *route_to(const char *ip, int port, enum rdma_port_space space) {
  struct rdma_cm_id *id = new_id(space);
  OK(rdma_resolve_addr(id, NULL, address(ip, port), 1000));
  next(RDMA_CM_EVENT_ADDR_RESOLVED, 0);
  OK(rdma_resolve_route(id, 1000));
  next(RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
  add_qp(id);
  return id;
}

static struct rdma_cm_id *dial(int port, enum rdma_port_space space) {
  struct rdma_cm_id *id = route_to(SERVER, port, space);
  OK(rdma_connect(id, &(struct rdma_conn_param){.private_data = "ask", .private_data_len = 4, .responder_resources = 2, .initiator_depth = 3}));
  return id;
}

static struct rdma_cm_id *listen_with(int backlog) {
  struct rdma_cm_id *id = new_id(RDMA_PS_TCP);
  OK(rdma_bind_addr(id, address(SERVER, PORT)));
  OK(rdma_listen(id, backlog));
  return id;
}

// Returns in the parent once the child listens.
static pid_t fork_server(void (*serve)(void)) {
  int ready[2];
  OK(pipe(ready));
  const pid_t child = fork();
  if (!child) {
    listen_with(1);
    EQUAL(write(ready[1], "", 1), 1);
    serve();
    exit(0);
  }
  close(ready[1]);
  EQUAL(read(ready[0], &(char){0}, 1), 1);
  return child;
}

static struct rdma_cm_id *accept_next(void) {
  struct rdma_cm_id *id = next(RDMA_CM_EVENT_CONNECT_REQUEST, 0);
  add_qp(id);
  OK(rdma_accept(id, &(struct rdma_conn_param){.private_data = "yes", .private_data_len = 4, .responder_resources = 3, .initiator_depth = 1}));
  return id;
}

static void refuse_then_accept(void) {
  struct rdma_cm_id *id = next(RDMA_CM_EVENT_CONNECT_REQUEST, 0);
  EQUAL(last.param.conn.private_data_len, 56);
  OK(strcmp(private_data, "ask"));
  EQUAL(last.param.conn.responder_resources, 3);
  EQUAL(last.param.conn.initiator_depth, 2);
  EQUAL(ntohs(rdma_get_src_port(id)), PORT);
  FAILS(rdma_reject(id, private_data, 149), -1, EINVAL);
  OK(rdma_reject(id, "no", 3));

  id = accept_next();
  next(RDMA_CM_EVENT_ESTABLISHED, 0);
  next(RDMA_CM_EVENT_DISCONNECTED, 0);
  OK(rdma_disconnect(id));
}

CASE(a_connection_has_the_events_of_linux) {
  const pid_t server = fork_server(refuse_then_accept);
  dial(PORT + 1, RDMA_PS_TCP);
  next(RDMA_CM_EVENT_REJECTED, NOBODY_LISTENS);
  dial(PORT, RDMA_PS_TCP);
  next(RDMA_CM_EVENT_REJECTED, REFUSED);
  EQUAL(last.param.conn.private_data_len, 148);
  OK(strcmp(private_data, "no"));

  struct rdma_cm_id *id = dial(PORT, RDMA_PS_TCP);
  next(RDMA_CM_EVENT_ESTABLISHED, 0);
  EQUAL(last.param.conn.private_data_len, 196);
  OK(strcmp(private_data, "yes"));
  struct ibv_qp_attr attr;
  OK(ibv_query_qp(id->qp, &attr, 0, &(struct ibv_qp_init_attr){0}));
  EQUAL(attr.max_rd_atomic, 3);
  EQUAL(attr.max_dest_rd_atomic, 1);
  OK(rdma_disconnect(id));
  next(RDMA_CM_EVENT_DISCONNECTED, 0);
  next(RDMA_CM_EVENT_TIMEWAIT_EXIT, 0);
  await_exit(server);
}

CASE(a_node_without_a_process_rejects) {
  dial(PORT, RDMA_PS_TCP);
  next(RDMA_CM_EVENT_REJECTED, NOBODY_LISTENS);
  dial(PORT, RDMA_PS_UDP);
  next(RDMA_CM_EVENT_UNREACHABLE, 1);
}

static void accept_and_hang(void) {
  accept_next();
  pause();
}

CASE(a_killed_peer_disconnects_and_refuses) {
  const pid_t server = fork_server(accept_and_hang);
  struct rdma_cm_id *id = dial(PORT, RDMA_PS_TCP);
  next(RDMA_CM_EVENT_ESTABLISHED, 0);
  OK(kill(server, SIGKILL));
  EQUAL(next(RDMA_CM_EVENT_DISCONNECTED, 0), id);
  dial(PORT, RDMA_PS_TCP);
  next(RDMA_CM_EVENT_REJECTED, NOBODY_LISTENS);
}

// From here on, the process connects to itself.

CASE(a_full_backlog_has_the_request_come_again) {
  struct rdma_event_channel *servers = listen_with(1)->channel;
  channel = NULL;
  dial(PORT, RDMA_PS_TCP);
  dial(PORT, RDMA_PS_TCP);
  // Datagrams keep their order, so this answer shows that the two before have been dealt with.
  dial(PORT + 1, RDMA_PS_TCP);
  next(RDMA_CM_EVENT_REJECTED, NOBODY_LISTENS);
  CHECK(!readable(channel->fd, 0));
  channel = servers;
  const struct rdma_cm_id *first = next(RDMA_CM_EVENT_CONNECT_REQUEST, 0);
  CHECK(next(RDMA_CM_EVENT_CONNECT_REQUEST, 0) != first);
}

CASE(closing_a_channel_refuses_its_requests) {
  struct rdma_event_channel *servers = listen_with(1)->channel;
  channel = NULL;
  dial(PORT, RDMA_PS_TCP);
  CHECK(readable(servers->fd, 60000));
  rdma_destroy_event_channel(servers);
  next(RDMA_CM_EVENT_REJECTED, REFUSED);
  listen_with(1);
}

CASE(a_channel_is_readable_while_it_has_an_event) {
  struct rdma_cm_id *first = new_id(RDMA_PS_TCP), *second = new_id(RDMA_PS_TCP);
  struct rdma_cm_event *none;
  struct epoll_event ready = {.events = EPOLLIN};
  const int poller = epoll_create1(0);
  OK(epoll_ctl(poller, EPOLL_CTL_ADD, channel->fd, &ready));
  OK(fcntl(channel->fd, F_SETFL, O_NONBLOCK));
  FAILS(rdma_get_cm_event(channel, &none), -1, EAGAIN);
  EQUAL(epoll_wait(poller, &ready, 1, 0), 0);

  OK(rdma_resolve_addr(first, NULL, address(SERVER, PORT), 1000));
  OK(rdma_resolve_addr(second, NULL, address(SERVER, PORT), 1000));
  EQUAL(epoll_wait(poller, &ready, 1, 0), 1);
  OK(rdma_destroy_id(first));
  CHECK(readable(channel->fd, 0));
  CHECK(channel = rdma_create_event_channel());
  OK(rdma_migrate_id(second, channel));
  EQUAL(epoll_wait(poller, &ready, 1, 0), 0);
  CHECK(readable(channel->fd, 0));
  EQUAL(next(RDMA_CM_EVENT_ADDR_RESOLVED, 0), second);
  CHECK(!readable(channel->fd, 0));
}

static void do_nothing(int) {}

static void *wait_for_ever(void *thread) {
  __atomic_store_n((pid_t *)thread, gettid(), __ATOMIC_RELEASE);
  next(RDMA_CM_EVENT_ADDR_CHANGE, 0);
  return NULL;
}

// rping closes its channel under a thread that waits, and would fail if that woke up.
CASE(a_wait_keeps_its_channel_open_until_it_is_cancelled) {
  pthread_t waiter;
  pid_t thread = 0;
  struct rdma_event_channel *servers = listen_with(1)->channel;
  OK(pthread_create(&waiter, NULL, wait_for_ever, &thread));
  char path[64];
  for (long call = 0; call != SYS_recvfrom; usleep(1000)) {
    sprintf(path, "/proc/self/task/%d/syscall", __atomic_load_n(&thread, __ATOMIC_ACQUIRE));
    FILE *file = fopen(path, "r");
    if (file && fscanf(file, "%ld", &call) != 1) call = 0;
    if (file) fclose(file);
  }
  channel = NULL;
  struct rdma_cm_id *id = route_to(SERVER, PORT, RDMA_PS_TCP);
  OK(close(servers->fd));
  OK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = do_nothing, .sa_flags = SA_RESTART}, NULL));
  OK(pthread_kill(waiter, SIGUSR1));  // the wait starts again, and looks at its descriptor
  usleep(50000);
  FAILS(rdma_bind_addr(new_id(RDMA_PS_TCP), address(SERVER, PORT)), -1, EADDRINUSE);
  OK(pthread_cancel(waiter));
  OK(pthread_join(waiter, NULL));
  OK(rdma_connect(id, NULL));
  struct rdma_cm_event *event;
  OK(rdma_get_cm_event(channel, &event));
  EQUAL(event->event, RDMA_CM_EVENT_REJECTED);
}

CASE(the_first_address_picks_the_adapter_and_others_are_refused) {
  struct rdma_cm_id *id = new_id(RDMA_PS_TCP), *other = new_id(RDMA_PS_TCP);
  OK(rdma_bind_addr(id, address("192.0.2.2", PORT)));
  CHECK(id->verbs);
  FAILS(rdma_bind_addr(id, address("192.0.2.2", 1)), -1, EINVAL);
  FAILS(rdma_bind_addr(other, address(SERVER, 1)), -1, EADDRNOTAVAIL);
  FAILS(rdma_bind_addr(other, address("::", PORT)), -1, EADDRINUSE);
  OK(rdma_bind_addr(new_id(RDMA_PS_UDP), address("0.0.0.0", PORT)));
  FAILS(rdma_bind_addr(other, address("2001:db8::1", PORT)), -1, EADDRNOTAVAIL);
  struct rdma_cm_id *ipv6 = new_id(RDMA_PS_TCP);
  OK(rdma_bind_addr(ipv6, address("2001:db8::2", PORT)));  // the port is taken only for IPv4
  FAILS(rdma_resolve_addr(ipv6, NULL, address(SERVER, PORT), 1000), -1, EINVAL);
  OK(rdma_resolve_addr(ipv6, NULL, address("2001:db8:1::1", PORT), 1000));
  next(RDMA_CM_EVENT_ADDR_ERROR, -ENETUNREACH);
  OK(rdma_resolve_addr(other, NULL, address("198.51.100.1", PORT), 1000));
  next(RDMA_CM_EVENT_ADDR_ERROR, -ENETUNREACH);

  id = route_to(SERVER, PORT, RDMA_PS_TCP);
  FAILS(rdma_connect(id, &(struct rdma_conn_param){.private_data = private_data, .private_data_len = 57}), -1, EINVAL);
  FAILS(rdma_listen(id, 1), -1, EINVAL);
  FAILS(rdma_join_multicast(route_to(SERVER, PORT, RDMA_PS_UDP), address("224.0.0.9", 0), NULL), -1, EOPNOTSUPP);
}

CASE(options_reach_the_ports_and_the_qp) {
  struct rdma_cm_id *shared[] = {new_id(RDMA_PS_TCP), new_id(RDMA_PS_TCP)};
  for (int i = 0; i < 2; i++) {
    OK(rdma_set_option(shared[i], RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &(int){1}, sizeof(int)));
    OK(rdma_bind_addr(shared[i], address(SERVER, PORT)));
  }
  FAILS(rdma_listen(shared[0], 1), -1, EADDRINUSE);
  OK(rdma_destroy_id(shared[1]));
  OK(rdma_listen(shared[0], 1));

  struct rdma_cm_id *id = route_to(SERVER, PORT, RDMA_PS_TCP);
  OK(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &(uint8_t){0x60}, 1));
  OK(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &(uint8_t){9}, 1));
  OK(rdma_connect(id, NULL));
  struct ibv_qp_attr attr;
  OK(ibv_query_qp(accept_next()->qp, &attr, 0, &(struct ibv_qp_init_attr){0}));
  EQUAL(attr.timeout, 9);
  EQUAL(attr.ah_attr.grh.traffic_class, 0x60);
}

CASE(the_simulator_dies) {
  listen_with(1);
  puts("ready");
  fflush(stdout);
  OK(rdma_destroy_id(next(RDMA_CM_EVENT_DEVICE_REMOVAL, 0)));
}
