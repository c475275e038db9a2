#include "transport/messenger/peers.h"

#include "transport/messenger/connection.h"

#define FIRST_BUCKETS 64

uint32_t peer_key_hash(const struct peer_key *key)
{
	uint32_t hash = crc32c(0, key->name, strlen(key->name));
	uint8_t numbers[12];

	if (key->role == ROLE_PEER)
		return hash;
	put64(numbers, key->nonce);
	put32(numbers + 8, key->slot);
	hash = crc32c(hash, numbers, sizeof(numbers));
	return key->addresses ? crc32c(hash, key->addresses, strlen(key->addresses)) : hash;
}

static struct rmsg_connection *connection_of(struct cds_lfht_node *node)
{
	return container_of(rcu_table_seen(node), struct rmsg_connection, node);
}

static int matches(struct cds_lfht_node *node, const void *wanted)
{
	const struct peer_key *a = &connection_of(node)->key;
	const struct peer_key *b = wanted;

	return a->role == b->role && a->nonce == b->nonce && a->slot == b->slot &&
	       !strcmp(a->name, b->name) && (!a->addresses || !strcmp(a->addresses, b->addresses));
}

/* liburcu's own resizing would start a thread that belongs to no context. */
int peers_init(struct peer_table *peers)
{
	peers->buckets = FIRST_BUCKETS;
	peers->table =
		cds_lfht_new_flavor(FIRST_BUCKETS, FIRST_BUCKETS, 0, 0, &urcu_bp_flavor, NULL);
	return peers->table ? 0 : -ENOMEM;
}

void peers_finish(struct peer_table *peers)
{
	if (peers->table)
		cds_lfht_destroy(peers->table, NULL);
}

/* The table's own reference is dropped only after a grace period, so retaining here is safe. */
struct rmsg_connection *peers_find(struct peer_table *peers, const struct peer_key *key)
{
	struct rmsg_connection *found = NULL;
	struct cds_lfht_iter iter;

	rcu_enter();
	cds_lfht_lookup(peers->table, peer_key_hash(key), matches, key, &iter);
	if (cds_lfht_iter_get_node(&iter))
		found = rmsg_connection_retain(connection_of(cds_lfht_iter_get_node(&iter)));
	rcu_leave();
	return found;
}

struct rmsg_connection *peers_add(struct peer_table *peers, struct rmsg_connection *connection)
{
	struct rmsg_connection *found;

	/* Counted first: once it is in the table, another thread may take it out. */
	atomic_fetch_add(&peers->count, 1);
	rcu_enter();
	found = connection_of(rcu_table_add(peers->table, peer_key_hash(&connection->key), matches,
					    &connection->key, &connection->node));
	rmsg_connection_retain(found);
	rcu_leave();
	if (found != connection)
		atomic_fetch_sub(&peers->count, 1);
	return found;
}

void peers_remove(struct peer_table *peers, struct rmsg_connection *connection)
{
	rcu_enter();
	if (!cds_lfht_del(peers->table, &connection->node))
		atomic_fetch_sub(&peers->count, 1);
	rcu_leave();
}

void peers_each(struct peer_table *peers, rmsg_connection_fn visit, void *arg)
{
	struct cds_lfht_iter iter;

	rcu_enter();
	for (cds_lfht_first(peers->table, &iter); cds_lfht_iter_get_node(&iter);
	     cds_lfht_next(peers->table, &iter))
		visit(arg, connection_of(cds_lfht_iter_get_node(&iter)));
	rcu_leave();
}

static void resize(struct job *job)
{
	struct peer_table *peers = container_of(job, struct peer_table, growth);
	size_t buckets = peers->buckets;

	while (buckets < 2 * peers->count)
		buckets *= 2;
	cds_lfht_resize(peers->table, buckets);
	peers->buckets = buckets;
}

static void resized(struct job *job)
{
	container_of(job, struct peer_table, growth)->growing = false;
}

void peers_grow(struct peer_table *peers, struct loop *loop)
{
	if (peers->count <= 2 * peers->buckets || atomic_exchange(&peers->growing, true))
		return;
	peers->growth = (struct job){ .work = resize, .done = resized };
	loop_submit(loop, &peers->growth);
}
