/* The calls that any thread may make on a connection, sending aside. */
#include <stdlib.h>

#include "common/error.h"
#include "common/sized.h"
#include "common/text.h"
#include "transport/messenger/connection.h"

struct rmsg_connection *connection_create(struct rmsg_messenger *messenger,
					  const struct peer_key *key, struct loop *loop)
{
	const struct settings *settings = &loop->runtime->settings;
	const struct session_limits limits = { .window = settings->window_bytes,
					       .max_message = settings->max_message_size,
					       .unpacked = !settings->pack_messages };
	struct rmsg_connection *connection = calloc(1, sizeof(*connection));

	if (!connection)
		return NULL;
	connection->messenger = messenger;
	connection->loop = loop;
	connection->letters = &messenger->context->workers[loop->index].letters;
	connection->references = 1;
	connection->session_number = 1;
	connection->signalled.run = connection_on_signals;
	connection->key = *key;
	connection->lossless =
		policy_mode(messenger_policy(messenger, key->name)) != WIRE_MODE_LOSSY;
	connection->status.lossless = connection->lossless;
	connection->status.security = loop->runtime->security;
	text_copy(connection->status.peer_name, RMSG_NAME_MAX, key->name);
	rcu_queue_init(&connection->inbox);
	requests_init(&connection->requests);
	pthread_mutex_init(&connection->lock, NULL);
	session_init(&connection->session, &delivery_hooks, &loop->counters, limits,
		     messenger_cookie(messenger));
	return connection;
}

struct rmsg_connection *rmsg_connection_retain(struct rmsg_connection *connection)
{
	atomic_fetch_add(&connection->references, 1);
	return connection;
}

void rmsg_connection_release(struct rmsg_connection *connection)
{
	if (!connection || atomic_fetch_sub(&connection->references, 1) != 1)
		return;
	pthread_mutex_destroy(&connection->lock);
	free(connection);
}

/* Whoever raises the first signal posts, and the post has a reference. */
void connection_signal(struct rmsg_connection *connection, unsigned int signals)
{
	if (!atomic_fetch_or(&connection->signals, signals))
		loop_post(connection->loop, &rmsg_connection_retain(connection)->signalled);
}

static bool enter(struct rmsg_connection *connection)
{
	if (!gate_enter(&connection->gate))
		return false;
	if (!context_is_forked(connection->messenger->context))
		return true;
	gate_leave(&connection->gate);
	return false;
}

void connection_try_signal(struct rmsg_connection *connection, unsigned int signals)
{
	if (!enter(connection))
		return;
	connection_signal(connection, signals);
	gate_leave(&connection->gate);
}

static int check_addresses(const char *addresses, struct rmsg_error *error)
{
	struct ip_host_port address = { .port = 1 };
	const char *rest = addresses;
	size_t count = 0;
	int found;

	while ((found = ip_next_host_port(&rest, &address)) > 0 && address.port)
		count++;
	if (found || !count)
		return error_set(
			error, -EINVAL,
			"the peer's address \"%s\" is not a list of HOST:PORT or [V6]:PORT",
			addresses);
	if (count > LINK_ADDRESSES_MAX || strlen(addresses) >= RMSG_ADDRESSES_MAX)
		return error_set(error, -EINVAL,
				 "a peer may have %d addresses, in %d characters; \"%s\" is more",
				 LINK_ADDRESSES_MAX, RMSG_ADDRESSES_MAX - 1, addresses);
	return 0;
}

/* Several instances may share a name, as clients do, so the name alone does not always tell. */
static bool is_self(const struct rmsg_messenger *messenger, const struct rmsg_peer *peer)
{
	if (strcmp(peer->name, messenger->name) != 0)
		return false;
	if (peer->nonce)
		return peer->nonce == messenger->nonce;
	return !*peer->addresses || !strcmp(peer->addresses, messenger->addresses) ||
	       messenger_policy(messenger, peer->name) == RMSG_POLICY_LOSSLESS_PEER;
}

static int make_key(const struct rmsg_messenger *messenger, const struct rmsg_peer *peer,
		    struct peer_key *key, struct rmsg_error *error)
{
	enum rmsg_policy policy = messenger_policy(messenger, peer->name);
	bool bare = !strchr(peer->name, '.');

	*key = (struct peer_key){ .role = ROLE_CLIENT, .nonce = peer->nonce };
	text_copy(key->name, sizeof(key->name), peer->name);
	if (is_self(messenger, peer)) {
		key->nonce = messenger->nonce;
		return 0;
	}
	if (policy == RMSG_POLICY_STATELESS_SERVER || policy == RMSG_POLICY_STATEFUL_SERVER)
		return error_set(error, -EPERM,
				 "the policy for %s is a server's, which never dials; keep the "
				 "connection that `accept` gives, or set a client's or a peer's",
				 peer->name);
	if (policy == RMSG_POLICY_LOSSLESS_PEER) {
		if (bare || !messenger->listener_count)
			return error_set(error, -EINVAL,
					 "either end may dial a lossless peer, so give its whole "
					 "name (not \"%s\" alone) and bind this messenger",
					 peer->name);
		key->role = ROLE_PEER;
		key->nonce = 0;
	}
	key->addresses = bare ? peer->addresses : NULL;
	return check_addresses(peer->addresses, error);
}

/* Returns whether the addresses changed. Those in a key never do: they are equal already. */
static bool aim(struct rmsg_connection *connection, const struct rmsg_peer *peer)
{
	bool moved;

	pthread_mutex_lock(&connection->lock);
	moved = strcmp(connection->addresses, peer->addresses) != 0;
	if (moved) {
		text_copy(connection->addresses, sizeof(connection->addresses), peer->addresses);
		connection->readdressed = true;
	}
	if (peer->nonce)
		connection->target_nonce = peer->nonce;
	pthread_mutex_unlock(&connection->lock);
	return moved;
}

static struct loop *choose_loop(struct rmsg_context *context, const struct peer_key *key)
{
	/* The peer's links come in by its affinity, and must find this connection's worker. */
	uint32_t number = key->role == ROLE_PEER ? peer_key_hash(key) :
						   atomic_fetch_add(&context->next_worker, 1);

	return &context->runtime.loops[number % context->runtime.loop_count];
}

static int add(struct rmsg_messenger *messenger, const struct rmsg_peer *peer,
	       const struct peer_key *key, struct rmsg_connection **out, struct rmsg_error *error)
{
	uint32_t limit = messenger->site.runtime->settings.max_connections;
	struct rmsg_connection *connection;

	if (messenger->peers.count >= limit)
		return error_set(error, -ENOSPC,
				 "the messenger has its %u connections; close some, or raise "
				 "ms_max_connections",
				 limit);
	connection = connection_create(messenger, key, choose_loop(messenger->context, key));
	if (!connection)
		return error_set(error, -ENOMEM, "out of memory");
	aim(connection, peer);
	if (key->addresses)
		connection->key.addresses = connection->addresses;
	connection->to_self = is_self(messenger, peer);
	connection->user = peer->user;
	*out = peers_add(&messenger->peers, connection);
	if (*out != connection)
		rmsg_connection_release(connection);
	return 0;
}

/* A lossless peer's key has no nonce, so the connection that it finds may be to another instance.
 */
static struct rmsg_connection *find_instance(struct rmsg_messenger *messenger,
					     const struct peer_key *key, uint64_t nonce)
{
	struct rmsg_connection *connection = peers_find(&messenger->peers, key);
	uint64_t known;

	if (!connection || key->role != ROLE_PEER || !nonce)
		return connection;
	pthread_mutex_lock(&connection->lock);
	known = connection->target_nonce ? connection->target_nonce : connection->status.peer_nonce;
	pthread_mutex_unlock(&connection->lock);
	if (!known || known == nonce)
		return connection;
	rmsg_connection_mark_down(connection);
	rmsg_connection_release(connection);
	return NULL;
}

static int find_or_add(struct rmsg_messenger *messenger, const struct rmsg_peer *peer,
		       const struct peer_key *key, struct rmsg_connection **out,
		       struct rmsg_error *error)
{
	struct rmsg_connection *connection = find_instance(messenger, key, peer->nonce);
	int code = connection ? 0 : add(messenger, peer, key, &connection, error);

	if (code)
		return code;
	if (connection->flags & FLAG_CLOSING) {
		rmsg_connection_release(connection);
		return error_set(
			error, -EBUSY,
			"the connection to %s is still closing; wait for `closed`, or mark "
			"it down",
			peer->name);
	}
	if (aim(connection, peer))
		connection_try_signal(connection, SIGNAL_REDIAL);
	else if (!connection->thread)
		connection_try_signal(connection, SIGNAL_START);
	*out = connection;
	return 0;
}

int rmsg_connect(struct rmsg_messenger *messenger, const struct rmsg_peer *given,
		 struct rmsg_connection **connection, struct rmsg_error *error)
{
	struct rmsg_peer peer;
	struct peer_key key;
	int code = sized_read(&peer, sizeof(peer), given, SIZED_THROUGH(struct rmsg_peer, user));

	if (code)
		return error_set(error, code, SIZED_ADVICE("rmsg_peer"));
	if (context_check_fork(messenger->context, error))
		return -ECHILD;
	if (!messenger->started)
		return error_set(error, -ENOTCONN, "call rmsg_messenger_start() first");
	if (!peer.name || !wire_name_is_valid(peer.name, true))
		return error_set(
			error, -EINVAL,
			"the peer's name \"%s\" is neither TYPE.ID, such as osd.3, nor a type",
			peer.name ? peer.name : "");
	if (!peer.addresses)
		peer.addresses = "";
	code = make_key(messenger, &peer, &key, error);
	if (code)
		return code;
	if (!gate_enter(&messenger->gate))
		return error_set(error, -ESHUTDOWN, "the messenger has been stopped");
	code = find_or_add(messenger, &peer, &key, connection, error);
	gate_leave(&messenger->gate);
	return code;
}

void rmsg_connection_mark_down(struct rmsg_connection *connection)
{
	if (!enter(connection))
		return;
	atomic_fetch_or(&connection->flags, FLAG_DOWN);
	peers_remove(&connection->messenger->peers, connection);
	connection_signal(connection, SIGNAL_FLAGS);
	gate_leave(&connection->gate);
}

void rmsg_connection_close(struct rmsg_connection *connection)
{
	atomic_fetch_or(&connection->flags, FLAG_CLOSING);
	connection_try_signal(connection, SIGNAL_FLAGS);
}

void rmsg_connection_pause(struct rmsg_connection *connection)
{
	atomic_fetch_or(&connection->flags, FLAG_PAUSED);
	connection_try_signal(connection, SIGNAL_FLAGS);
}

void rmsg_connection_resume(struct rmsg_connection *connection)
{
	if (atomic_fetch_and(&connection->flags, ~(unsigned int)FLAG_PAUSED) & FLAG_PAUSED)
		connection_try_signal(connection, SIGNAL_FLAGS);
}

void rmsg_connection_redial(struct rmsg_connection *connection)
{
	connection_try_signal(connection, SIGNAL_REDIAL);
}

const char *rmsg_connection_peer_name(const struct rmsg_connection *connection)
{
	return connection->key.name;
}

uint64_t rmsg_connection_session(const struct rmsg_connection *connection)
{
	return connection->session_number;
}

void rmsg_connection_set_user(struct rmsg_connection *connection, void *user)
{
	connection->user = user;
}

void *rmsg_connection_user(const struct rmsg_connection *connection)
{
	return connection->user;
}

void connection_address(struct rmsg_connection *connection, char address[RMSG_ADDRESSES_MAX])
{
	pthread_mutex_lock(&connection->lock);
	text_copy(address, RMSG_ADDRESSES_MAX,
		  *connection->addresses ? connection->addresses : connection->status.peer_address);
	pthread_mutex_unlock(&connection->lock);
}

int rmsg_connection_get_status(struct rmsg_connection *connection,
			       struct rmsg_connection_status *out)
{
	struct rmsg_connection_status status;

	pthread_mutex_lock(&connection->lock);
	status = connection->status;
	pthread_mutex_unlock(&connection->lock);
	status.messages_acknowledged = connection->sent;
	status.messages_received = connection->received;
	status.queued_bytes = letters_queued_bytes(connection);
	status.round_trip_ns = connection->round_trip;
	if (status.state == RMSG_STATE_OPEN) {
		status.send_credits = connection->send_credits;
		status.receive_credits = connection->receive_credits;
	}
	return sized_write(out, &status, sizeof(status),
			   SIZED_THROUGH(struct rmsg_connection_status, key_id));
}
