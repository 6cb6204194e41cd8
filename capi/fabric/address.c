// Socket addresses of both IP versions, which are the provider's only formats.

#include <netdb.h>
#include <stdio.h>

#include "provider.h"

enum { IPV4_AT = 12, LAST = 15 };

union socket_address {
  struct sockaddr any;
  struct sockaddr_in in;
  struct sockaddr_in6 in6;
};

static const struct hcasim_fi_address ipv4_any = {.ip = {[10] = 0xff, 0xff}};

bool is_ipv4(const struct hcasim_fi_address *address) { return !memcmp(address->ip, ipv4_any.ip, IPV4_AT); }

bool read_address(const void *address, size_t length, struct hcasim_fi_address *out) {
  if (!address || length < sizeof(struct sockaddr_in)) return false;
  union socket_address a;
  memcpy(&a, address, sizeof a.in);
  if (a.any.sa_family == AF_INET) {
    *out = ipv4_any;
    memcpy(out->ip + IPV4_AT, &a.in.sin_addr, sizeof a.in.sin_addr);
  } else if (a.any.sa_family == AF_INET6 && length >= sizeof a.in6) {
    memcpy(&a, address, sizeof a.in6);
    memcpy(out->ip, &a.in6.sin6_addr, sizeof out->ip);
  } else {
    return false;
  }
  out->port = ntohs(a.in.sin_port);  // at the same place in both
  return true;
}

int write_address(const struct hcasim_fi_address *address, void *out, size_t *length) {
  const size_t room = *length;
  union socket_address a = {.in6 = {.sin6_family = is_ipv4(address) ? AF_INET : AF_INET6, .sin6_port = htons(address->port)}};
  if (is_ipv4(address))
    memcpy(&a.in.sin_addr, address->ip + IPV4_AT, sizeof a.in.sin_addr);
  else
    memcpy(&a.in6.sin6_addr, address->ip, sizeof address->ip);
  *length = is_ipv4(address) ? sizeof a.in : sizeof a.in6;
  if (room) memcpy(out, &a, room < *length ? room : *length);
  return room < *length ? -FI_ETOOSMALL : 0;
}

bool store_address(const struct hcasim_fi_address *address, void **out, size_t *length) {
  free(*out);
  *out = malloc(*length = sizeof(union socket_address));
  return *out && !write_address(address, *out, length);
}

bool resolve(const char *node, const char *service, uint64_t flags, uint32_t format, struct hcasim_fi_address *out) {
  // The node may be a whole address, in the format FI_ADDR_STR.
  char host[INET6_ADDRSTRLEN] = "", port[8] = "0";
  if (node && !service &&
      (sscanf(node, "fi_sockadd%*[rin6_]://[%45[0-9a-fA-F:]]:%7[0-9]", host, port) > 0 ||
       sscanf(node, "fi_sockadd%*[rin_]://%45[0-9.]:%7[0-9]", host, port) > 0 ||
       sscanf(node, "fi_sockadd%*[rin6_]://:%7[0-9]", port) > 0)) {
    if (strstr(node, "_in6:")) format = FI_SOCKADDR_IN6;
    node = *host ? host : NULL;
    service = port;
  }
  const bool ipv6 = format == FI_SOCKADDR_IN6 || (format != FI_SOCKADDR_IN && node && strchr(node, ':'));
  const struct addrinfo wanted = {
      .ai_family = ipv6 ? AF_INET6 : AF_INET,
      .ai_socktype = SOCK_STREAM,
      .ai_flags = (flags & FI_SOURCE ? AI_PASSIVE : 0) | (flags & FI_NUMERICHOST ? AI_NUMERICHOST : 0),
  };
  struct addrinfo *found;
  const int error = getaddrinfo(node, service, &wanted, &found);
  if (error) {
    FI_INFO(&provider, FI_LOG_CORE, "node %s and service %s make no IPv%d address: %s\n", node ?: "(none)",
            service ?: "(none)", ipv6 ? 6 : 4, gai_strerror(error));
    return false;
  }
  read_address(found->ai_addr, found->ai_addrlen, out);
  freeaddrinfo(found);
  return true;
}

bool is_vague(const struct hcasim_fi_address *address) {
  if (is_ipv4(address)) return address->ip[IPV4_AT] == IN_LOOPBACKNET || !memcmp(address->ip, ipv4_any.ip, sizeof address->ip);
  return !memcmp(address->ip, &in6addr_any, LAST) && address->ip[LAST] <= 1;
}

int node_of(const struct hcasim_fi_address *address) {
  static const uint8_t ipv4_link[LAST] = {[10] = 0xff, 0xff, 192, 0, 2}, ipv6_link[LAST] = {0x20, 0x01, 0x0d, 0xb8};
  return memcmp(address->ip, is_ipv4(address) ? ipv4_link : ipv6_link, LAST) ? -1 : address->ip[LAST] - 1;
}
