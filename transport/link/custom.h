/* A transport that a program registered, behind the internal link interface. */
#ifndef TRANSPORT_LINK_CUSTOM_H
#define TRANSPORT_LINK_CUSTOM_H

#include "transport/link/door.h"

struct custom_transport {
	struct link_ops ops;
	struct rmsg_transport table;
	void *arg;
	char name[32];
	struct custom_transport *next;
};

/* 0, -EINVAL or -E2BIG. */
int custom_transport_init(struct custom_transport *custom, const struct rmsg_transport *table,
			  void *arg, struct rmsg_error *error);

/* As door_open(). */
int custom_listen(const struct custom_transport *custom, struct rmsg_listener *listener,
		  struct link_site *site, const struct ip_endpoint *address);

#endif
