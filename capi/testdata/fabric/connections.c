// Passive endpoints, connection data, and how connections end.

#include <signal.h>
#include <sys/wait.h>

#include "side.h"

static bool has(struct event event, const char *text) { return event.length == strlen(text) && !memcmp(event.data, text, event.length); }

CASE(connection_data_keeps_its_length) {
  struct side s = fork_sides((struct wishes){0});
  const char longest[] = "fifty-five bytes are all that a request has room for...";
  size_t limit;
  if (s.is_target) {
    struct event request = expect_event(&s, FI_CONNREQ);
    CHECK(request.fid == &s.pep->fid && has(request, "first"));
    OK(fi_reject(s.pep, request.info->handle, "no", 2));
    CHECK(has(request = expect_event(&s, FI_CONNREQ), longest));
    OK(fi_accept(s.ep = new_endpoint(&s, request.info), "yes", 3));
    CHECK(has(expect_event(&s, FI_CONNECTED), ""));
    struct sockaddr_in peer;
    OK(fi_getpeer(s.ep, &peer, &(size_t){sizeof peer}));
    CHECK(!memcmp(&peer, request.info->dest_addr, sizeof peer));
    EQUAL(write(s.link.line, &peer, sizeof peer), sizeof peer);
  } else {
    OK(fi_connect(s.ep = new_endpoint(&s, s.info), &s.peer.name, "first", 5));
    const struct fi_eq_err_entry refusal = expect_event_error(&s, FI_ECONNREFUSED);
    CHECK(refusal.fid == &s.ep->fid && refusal.context == &s);
    CHECK(refusal.err_data_size == 2 && !memcmp(refusal.err_data, "no", 2));
    OK(fi_close(&s.ep->fid));

    s.ep = new_endpoint(&s, s.info);
    OK(fi_getopt(&s.ep->fid, FI_OPT_ENDPOINT, FI_OPT_CM_DATA_SIZE, &limit, &(size_t){sizeof limit}));
    EQUAL(limit, strlen(longest));
    // What does not fit is cut off.
    OK(fi_connect(s.ep, &s.peer.name, longest, limit + 1));
    CHECK(has(expect_event(&s, FI_CONNECTED), "yes"));
    struct sockaddr_in own, seen;
    size_t length = 1;
    EQUAL(fi_getname(&s.ep->fid, &own, &length), -FI_ETOOSMALL);
    OK(fi_getname(&s.ep->fid, &own, &length));
    EQUAL(read(s.link.line, &seen, sizeof seen), length);
    CHECK(own.sin_port && !memcmp(&own, &seen, length));

    struct fid_ep *stray = new_endpoint(&s, s.info);
    s.peer.name.sin6_port ^= htons(1);
    OK(fi_connect(stray, &s.peer.name, NULL, 0));
    CHECK(strstr(fi_eq_strerror(s.eq, expect_event_error(&s, FI_ECONNREFUSED).prov_errno, NULL, NULL, 0), "nobody listens"));
    OK(fi_close(&stray->fid));
  }
  finish(&s);
}

CASE(a_shutdown_tells_both_sides_and_cancels_receives) {
  struct side s = connected_sides((struct wishes){.addr_format = FI_SOCKADDR_IN6, .tclass = fi_tc_dscp_set(26)});
  for (int i = 1; i <= 2; i++) OK(fi_recv(s.ep, s.memory, 8, s.desc, 0, ID(i)));
  meet(&s.link);
  if (s.is_target) {
    expect_entry(s.rx, ID(1), FI_MSG | FI_RECV);
  } else {
    OK(fi_send(s.ep, "last", 4, NULL, 0, NULL));
    expect_entry(s.tx, NULL, FI_MSG | FI_SEND);
    OK(fi_shutdown(s.ep, 0));
    expect_error(s.rx, ID(1), FI_ECANCELED);
  }
  CHECK(expect_event(&s, FI_SHUTDOWN).fid == &s.ep->fid);
  EQUAL(expect_error(s.rx, ID(2), FI_ECANCELED).flags, FI_MSG | FI_RECV);
  OK(fi_send(s.ep, "late", 4, NULL, 0, ID(3)));
  expect_error(s.tx, ID(3), FI_ECANCELED);
  finish(&s);
}

CASE(a_full_cq_keeps_the_entries_of_an_endpoint_that_has_ended) {
  enum { REQUESTS = 3 };
  struct side s = connected_sides((struct wishes){.cq_size = 1});
  for (int i = 0; i < REQUESTS; i++) OK(fi_recv(s.ep, s.memory, 8, s.desc, 0, ID(i)));
  meet(&s.link);
  if (s.is_target)
    expect_event(&s, FI_SHUTDOWN);
  else
    OK(fi_shutdown(s.ep, 0));
  meet(&s.link);
  OK(fi_close(&s.ep->fid));
  s.ep = NULL;
  for (int i = 0; i < REQUESTS; i++) expect_error(s.rx, ID(i), FI_ECANCELED);
  finish(&s);
}

CASE(the_eq_of_a_domain_serves_its_endpoints) {
  struct side s = fork_sides((struct wishes){.eq_on_domain = true});
  EQUAL(fi_domain_bind(s.domain, &s.eq->fid, 0), -FI_EINVAL);
  EQUAL(fi_domain_bind(s.domain, &s.eq->fid, FI_REG_MR), -FI_EBADFLAGS);
  EQUAL(fi_domain_bind(s.domain, &s.tx->fid, 0), -FI_EINVAL);
  EQUAL(fi_close(&s.eq->fid), -FI_EBUSY);
  s.ep = connect_sides(&s);
  finish(&s);
}

CASE(a_killed_peer_is_a_shutdown) {
  // The peer is forked from a process that has used the provider, and must still be another host.
  struct side earlier = open_side((struct wishes){0});
  close_side(&earlier);
  struct side s = connected_sides((struct wishes){0});
  if (s.is_target) raise(SIGKILL);
  expect_event(&s, FI_SHUTDOWN);
  EQUAL(waitpid(s.child, NULL, 0), s.child);
  close_side(&s);
}

CASE(a_shared_context_serves_two_endpoints) {
  struct side s = connected_sides((struct wishes){.shared = true, .depth = 4});
  struct fid_ep *second = connect_sides(&s);
  if (s.is_target) {
    EQUAL(fi_recv(s.ep, s.memory, 8, s.desc, 0, NULL), -FI_EINVAL);
    for (int i = 0; i < 4; i++) OK(fi_recv(s.shared, s.memory + 8 * i, 8, s.desc, 0, ID(i)));
    EQUAL(fi_recv(s.shared, s.memory, 8, s.desc, 0, NULL), -FI_EAGAIN);
  }
  for (int i = 0; i < 4; i++) {
    if (s.is_target) {
      EQUAL(expect_entry(s.rx, ID(i), FI_MSG | FI_RECV).len, 1);
      EQUAL(s.memory[8 * i], 'a' + i);
    } else {
      OK(fi_inject(i == 1 ? second : s.ep, &"abcd"[i], 1, 0));
    }
    meet(&s.link);
    // The other receives outlast an endpoint.
    if (i == 1) OK(fi_close(&second->fid));
  }
  finish(&s);
}

CASE(the_peer_may_have_the_verbs_provider) {
  struct side s = fork_sides((struct wishes){.providers = {"hcasim", "verbs"}, .mode = FI_RX_CQ_DATA});
  if (s.is_target) {
    const struct event request = expect_event(&s, FI_CONNREQ);
    CHECK(!memcmp(request.data, "ping", 4));
    s.ep = new_endpoint(&s, request.info);
    OK(fi_recv(s.ep, s.memory, 8, s.desc, 0, ID(1)));
    OK(fi_accept(s.ep, "pong", 4));
    expect_event(&s, FI_CONNECTED);
    struct fi_cq_data_entry entry;
    EQUAL(fi_cq_sread(s.rx, &entry, 1, NULL, PATIENCE), 1);
    CHECK(entry.op_context == ID(1) && entry.data == 0x01020304 && filled(s.memory, 5000, 1));
  } else {
    OK(fi_connect(s.ep = new_endpoint(&s, s.info), &s.peer.name, "ping", 4));
    CHECK(has(expect_event(&s, FI_CONNECTED), "pong"));
    fill(s.memory, 5000, 1);
    OK(write_with(&s, 5000, FI_REMOTE_CQ_DATA | FI_DELIVERY_COMPLETE, NULL, 0x01020304));
    expect_entry(s.tx, NULL, FI_RMA | FI_WRITE);
  }
  finish(&s);
}
