/* IP addresses, subnets and HOST:PORT, as text and as values. Nothing here looks up a name. */
#ifndef COMMON_IP_H
#define COMMON_IP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>

/* IPv4 is held as ::ffff:a.b.c.d, which is also its RoCE GID. All zeros is no address. */
struct ip_addr {
	uint8_t bytes[16];
	/* The interface index of a link-local address, or 0. */
	uint32_t scope;
};

struct ip_subnet {
	struct ip_addr base;
	/* Of all 128 bits, so an IPv4 /24 is 120. */
	uint8_t prefix;
};

struct ip_endpoint {
	struct ip_addr addr;
	uint16_t port;
};

/* An address as written: the host may be a name, and the port is 0 if there was none. */
struct ip_host_port {
	char host[256];
	uint16_t port;
};

#define IP_TEXT_MAX 64
#define IP_ENDPOINT_TEXT_MAX 80

/* IPv4, or IPv6 in any spelling, with an optional %interface. 0 or -EINVAL. */
int ip_parse(const char *text, struct ip_addr *addr);
/* ADDRESS/BITS. Host bits may be set. 0 or -EINVAL. */
int ip_parse_subnet(const char *text, struct ip_subnet *subnet);

/*
 * Reads the next address of a list and advances `list`. Takes HOST, HOST:PORT, V6, [V6]:PORT, and
 * Ceph's [v2:IP:PORT/NONCE,v1:IP:PORT/NONCE], of which the first counts. 1, 0 at the end, -EINVAL.
 */
int ip_next_host_port(const char **list, struct ip_host_port *out);

bool ip_is_v4(const struct ip_addr *addr);
/* :: or 0.0.0.0. */
bool ip_is_any(const struct ip_addr *addr);
bool ip_is_loopback(const struct ip_addr *addr);
bool ip_is_link_local(const struct ip_addr *addr);
/* Ignores the scope. */
bool ip_equal(const struct ip_addr *a, const struct ip_addr *b);
bool ip_in_subnet(const struct ip_addr *addr, const struct ip_subnet *subnet);

/* Each returns `text`. */
char *ip_format(const struct ip_addr *addr, char text[IP_TEXT_MAX]);
char *ip_format_endpoint(const struct ip_endpoint *endpoint, char text[IP_ENDPOINT_TEXT_MAX]);

socklen_t ip_to_sockaddr(const struct ip_endpoint *endpoint, struct sockaddr_storage *out);
/* 0, or -EAFNOSUPPORT. */
int ip_from_sockaddr(const struct sockaddr *address, struct ip_endpoint *endpoint);

#endif
