/* The messenger. */
#ifndef TRANSPORT_MESSENGER_MESSENGER_H
#define TRANSPORT_MESSENGER_MESSENGER_H

#include "transport/base/gate.h"
#include "transport/messenger/context.h"
#include "transport/messenger/message.h"
#include "transport/messenger/peers.h"

/* What one worker has of a messenger. Only that worker touches it. */
struct shard {
	struct rmsg_messenger *messenger;
	struct cds_list_head connections;
	/* Incoming links that have not yet said who they are. */
	struct cds_list_head strangers;
	struct post stop;
	bool stopped;
};

struct rmsg_messenger {
	struct link_site site;
	struct rmsg_context *context;
	struct rmsg_messenger *next;
	char name[RMSG_NAME_MAX];
	uint64_t nonce;
	enum rmsg_network network;
	const struct custom_transport *custom;
	struct rmsg_dispatcher dispatcher;
	void *arg;
	enum rmsg_policy default_policy;
	struct policy *policies;

	struct rmsg_listener *listeners[LINK_ADDRESSES_MAX];
	size_t listener_count;
	char addresses[RMSG_ADDRESSES_MAX];
	struct post listen;

	struct peer_table peers;
	struct throttle *throttle;
	/* Rising, so that a peer can tell a late hello from a new session. */
	_Atomic uint64_t cookie;
	struct shard *shards;

	atomic_bool started;
	/* Passed to make a connection, and closed to stop. */
	struct gate gate;
	atomic_uint shards_running;
	rmsg_call_fn stopped;
	void *stopped_arg;
};

/* Calls one of the dispatcher's callbacks, if it has it. */
#define dispatch(messenger, callback, ...)                                               \
	do {                                                                             \
		if ((messenger)->dispatcher.callback)                                    \
			(messenger)->dispatcher.callback((messenger)->arg, __VA_ARGS__); \
	} while (0)

static inline uint64_t messenger_cookie(struct rmsg_messenger *messenger)
{
	return atomic_fetch_add(&messenger->cookie, 1);
}

/* The value of public_addr or cluster_addr, and so on: whichever is the messenger's. */
const char *messenger_option(const struct rmsg_messenger *messenger, const char *public_option,
			     const char *cluster_option, const char **used);
void messenger_host_changed(struct rmsg_messenger *messenger, uint32_t worker);
void messenger_free(struct rmsg_messenger *messenger);

/* policy.c */

/* Takes a name, or a type alone. */
enum rmsg_policy messenger_policy(const struct rmsg_messenger *messenger, const char *name);
enum wire_mode policy_mode(enum rmsg_policy policy);
void policies_free(struct rmsg_messenger *messenger);

/* transports.c: the registered one of this name, or with NULL those that ms_type says. */
int transports_choose(struct rmsg_messenger *messenger, const char *name, struct rmsg_error *error);

/* bind.c: for a messenger that was never bound, notes the address that it dials from. */
int bind_source(struct rmsg_messenger *messenger, struct rmsg_error *error);

#endif
