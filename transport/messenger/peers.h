/* A messenger's connections by peer. Any thread, without locks. */
#ifndef TRANSPORT_MESSENGER_PEERS_H
#define TRANSPORT_MESSENGER_PEERS_H

#include <rmsg/messenger.h>

#include "transport/base/loop.h"

enum role {
	/* This end dials. Keyed on the name and nonce asked for; with a bare type, the address too.
	 */
	ROLE_CLIENT,
	/* The peer dials. Keyed on its name, nonce and slot. */
	ROLE_SERVER,
	/* Either dials. Keyed on the name alone, since only one instance of it runs at a time. */
	ROLE_PEER,
};

struct peer_key {
	enum role role;
	char name[RMSG_NAME_MAX];
	uint64_t nonce;
	uint32_t slot;
	const char *addresses;
};

struct peer_table {
	struct cds_lfht *table;
	atomic_size_t count;
	atomic_size_t buckets;
	atomic_bool growing;
	struct job growth;
};

/* For a server's or a peer's key this is also the affinity on the wire, so it may never change. */
uint32_t peer_key_hash(const struct peer_key *key);

int peers_init(struct peer_table *peers);
void peers_finish(struct peer_table *peers);

/* The connection with this key, retained, or NULL. */
struct rmsg_connection *peers_find(struct peer_table *peers, const struct peer_key *key);
/* Adds `connection` unless another has its key. Returns the one in the table, retained. */
struct rmsg_connection *peers_add(struct peer_table *peers, struct rmsg_connection *connection);
/* Does nothing if it has already been removed. Its memory must outlast a grace period. */
void peers_remove(struct peer_table *peers, struct rmsg_connection *connection);
/* Calls `visit` for each connection. It must not block. */
void peers_each(struct peer_table *peers, rmsg_connection_fn visit, void *arg);
/* Resizes the table, off the loop, if it has become crowded. */
void peers_grow(struct peer_table *peers, struct loop *loop);

#endif
