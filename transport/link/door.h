/*
 * The door: one TCP port that serves both the TCP transport and RDMA's bootstrap. The dialler names
 * its transport and its affinity, so that the socket reaches the right worker before anything is
 * built on it.
 */
#ifndef TRANSPORT_LINK_DOOR_H
#define TRANSPORT_LINK_DOOR_H

#include "transport/link/link.h"

enum door_transport {
	DOOR_TCP = 1,
	DOOR_RDMA = 2,
};

/* Something that a messenger listens on. It is served by the first loop. */
struct rmsg_listener {
	struct link_site *site;
	struct ip_endpoint address;
	struct watch watch;
	/* Closes what is behind `watch.fd`. */
	void (*close)(struct rmsg_listener *listener);
	/* Watches it again after a pause. */
	struct timer resume;
	/* The door's sockets that have yet to speak. */
	struct cds_list_head callers;
	/* A transport that listens for itself. */
	const struct link_ops *ops;
	void *state;
};

/* Any thread. Binds; 0 or a negative errno. */
int door_open(struct rmsg_listener *listener, struct link_site *site,
	      const struct ip_endpoint *address);

/* Connects `link->fd` to the peer's door, and calls `admitted` if the peer takes this transport. */
void door_dial(struct rmsg_link *link, void (*admitted)(struct rmsg_link *link));

/* For any listener, on the first loop. One that was never started may be closed by any thread. */
void listener_start(struct rmsg_listener *listener);
void listener_close(struct rmsg_listener *listener);

#endif
