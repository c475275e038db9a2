/* The RDMA transport, as the messenger sees it: nothing here needs a verbs header. */
#ifndef TRANSPORT_RDMA_RDMA_H
#define TRANSPORT_RDMA_RDMA_H

#include "transport/link/link.h"

/*
 * A context's devices, and its view of the host. It does nothing until a site starts. `changed` is
 * called on the first loop after the host's network has changed. NULL if out of memory.
 */
struct rdma_host *rdma_host_create(struct runtime *runtime,
				   void (*changed)(struct runtime *runtime));
/* Releases each device as its last link goes. */
void rdma_host_stop(struct rdma_host *host);
/* Once the runtime has drained. NULL is allowed. */
void rdma_host_destroy(struct rdma_host *host);

const struct link_ops *rdma_transport(const struct link_site *site);

/*
 * Checks that the options select a GID, opens its device, and logs the choice. If the site has
 * another transport and the options name nothing, having no RDMA is no error. May block. The caller
 * keeps this from overlapping itself or rdma_host_stop().
 */
int rdma_site_start(struct link_site *site, struct rmsg_error *error);
/* On the first loop, after `changed`: logs each bound address that has gone or returned. */
void rdma_site_review(struct link_site *site);

#endif
