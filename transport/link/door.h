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
	/* Only a question: on which port does rdma_cm listen? */
	DOOR_RDMA_CM = 3,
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
	/* The answer to DOOR_RDMA_CM, or 0 while nothing listens beside the door. */
	uint16_t side_port;
};

/* DOOR_RDMA_CM, asked of a link's peer on a socket of its own. Starts as zeros but for two. */
struct door_question {
	struct rmsg_link *link;
	/* Gives the port, or else a cause and its words. May be called from door_ask(). */
	void (*answered)(struct door_question *question, uint16_t port, enum rmsg_cause cause,
			 const char *why);
	bool asking;
	struct watch watch;
	uint8_t answer[LINK_GREETING_SIZE];
	size_t len;
};

/* Any thread. Binds; 0 or a negative errno. */
int door_open(struct rmsg_listener *listener, struct link_site *site,
	      const struct ip_endpoint *address);

/* Connects `link->fd` to the peer's door, and calls `admitted` if the peer takes this transport. */
void door_dial(struct rmsg_link *link, void (*admitted)(struct rmsg_link *link));

void door_ask(struct door_question *question);
void door_question_cancel(struct door_question *question);

/* For any listener, on the first loop. One that was never started may be closed by any thread. */
void listener_start(struct rmsg_listener *listener);
void listener_watch(struct rmsg_listener *listener);
void listener_host_changed(struct rmsg_listener *listener);
void listener_close(struct rmsg_listener *listener);

#endif
