/* What a messenger and its transports share: its addresses, and the way in for a new link. */
#ifndef TRANSPORT_LINK_SITE_H
#define TRANSPORT_LINK_SITE_H

#include "transport/base/runtime.h"

#define LINK_ADDRESSES_MAX 16

struct link_ops;
struct rdma_host;

/* An incoming link, on its way to its worker. It carries a socket, or a transport's own state. */
struct link_offer {
	const struct link_ops *ops;
	uint32_t affinity;
	int fd;
	void *state;
	struct ip_endpoint peer;
};

/* A messenger, as its transports see it. Constant once started, but for two fields. */
struct link_site {
	struct runtime *runtime;
	struct rdma_host *rdma;
	/* Starts each line of the log: "" or "front: ". */
	char prefix[40];
	/* Where it listens, or else dials from. */
	struct ip_addr bound[LINK_ADDRESSES_MAX];
	size_t bound_count;
	/* A mask of those that the host has lost. The first loop's own. */
	uint32_t absent;
	const char *networks;
	/* Best first. */
	const struct link_ops *transports[2];
	size_t transport_count;
	/* Incoming links that are not yet open. */
	atomic_uint handshakes;
	/* Takes over the offer and its place among the handshakes, unless it fails. */
	int (*offer)(struct link_site *site, const struct link_offer *offer);
};

/* Takes a place among the unfinished handshakes, if there is one. */
bool site_begin_handshake(struct link_site *site);
void site_end_handshake(struct link_site *site);
/* The address to dial `peer` from, or NULL to leave that to the routes. */
const struct ip_addr *site_source(const struct link_site *site, const struct ip_addr *peer);

#endif
