/* The bootstrap's request and reply, to and from bytes; docs/protocol.md has the layout. */
#ifndef TRANSPORT_RDMA_OFFER_H
#define TRANSPORT_RDMA_OFFER_H

#include "transport/rdma/station.h"

#define OFFER_SIZE 448

struct rdma_offer {
	/* In a reply: why there will be no link, or RMSG_CAUSE_NONE. */
	enum rmsg_cause refusal;
	char text[352];
	enum gid_fabric fabric;
	struct rdma_endpoint endpoint;
	/* In a request: the same port's GID for the other RoCE version, or all zeros. */
	struct ip_addr other_gid;
	/* In a request, which of the listener's ports to use. In a reply, how many it has. */
	uint8_t port;
};

/* The endpoint lies at the same offsets in rdma_cm's private data, but for the PSN. */
void endpoint_write(uint8_t *bytes, const struct rdma_endpoint *endpoint);
struct rdma_endpoint endpoint_read(const uint8_t *bytes);

void offer_write(uint8_t bytes[OFFER_SIZE], const struct rdma_offer *offer);
/* 0, -EBADMSG or -EPROTO. The endpoint is for path_agree() to check. */
int offer_read(struct rdma_offer *offer, const uint8_t bytes[OFFER_SIZE]);

#endif
