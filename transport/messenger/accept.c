/* The handshake at the end that listens. */
#include <stdio.h>

#include "common/text.h"
#include "transport/messenger/connection.h"

static void arrive(struct post *post)
{
	struct channel *channel = container_of(post, struct channel, arrival);
	struct shard *shard = &channel->messenger->shards[channel->link.loop->index];

	channel->stranger = true;
	cds_list_add_tail(&channel->entry, &shard->strangers);
	if (shard->stopped) {
		channel_close(channel);
		return;
	}
	channel_start(channel);
	channel->link.ops->accept(&channel->link);
}

int accept_offer(struct link_site *site, const struct link_offer *offer)
{
	struct loop *loop = &site->runtime->loops[offer->affinity % site->runtime->loop_count];
	struct channel *channel =
		channel_create(container_of(site, struct rmsg_messenger, site), offer->ops, loop);

	if (!channel)
		return -ENOMEM;
	channel->link.fd = offer->fd;
	channel->link.state = offer->state;
	channel->link.peer = offer->peer;
	channel->link.affinity = offer->affinity;
	channel->arrival.run = arrive;
	loop_post(loop, &channel->arrival);
	return 0;
}

static const char *address_of(const struct rmsg_link *link, char text[IP_ENDPOINT_TEXT_MAX])
{
	return link->peer.port ? ip_format_endpoint(&link->peer, text) : link->ops->name;
}

static void note_refusal(const struct rmsg_link *link, enum rmsg_cause cause, const char *why)
{
	/* A dialler may drop a link for good reasons: it lost a race, or was only probing. */
	bool routine = cause == RMSG_CAUSE_LINK_FAILED || cause == RMSG_CAUSE_INJECTED ||
		       cause == RMSG_CAUSE_REFUSED;
	char address[IP_ENDPOINT_TEXT_MAX];

	count_up(&link->loop->counters, handshakes_refused, 1);
	log_write(&link->site->runtime->log, routine ? RMSG_LOG_DEBUG : RMSG_LOG_WARNING,
		  "%sno link from %s: %s", link->site->prefix, address_of(link, address), why);
}

void accept_failed(struct channel *channel)
{
	if (channel->state != CHANNEL_REJECTED)
		note_refusal(&channel->link, channel->link.cause, channel->link.detail);
	channel_close(channel);
}

void accept_refuse(struct channel *channel, enum rmsg_cause cause, const char *format, ...)
{
	struct wire_reject reject = { .refusal = WIRE_REFUSAL_FAULT, .cause = cause };
	va_list args;

	va_start(args, format);
	vsnprintf(reject.text, sizeof(reject.text), format, args);
	va_end(args);
	note_refusal(&channel->link, cause, reject.text);
	channel_send_reject(channel, &reject);
}

static void redirect(struct channel *channel, enum wire_refusal refusal, uint64_t generation)
{
	const struct wire_reject reject = { .refusal = refusal, .generation = generation };

	channel_send_reject(channel, &reject);
}

static bool is_welcome(struct channel *channel, const struct wire_hello *hello)
{
	static const char *const modes[] = {
		[WIRE_MODE_LOSSY] = "lossy",
		[WIRE_MODE_LOSSLESS] = "lossless, as client and server",
		[WIRE_MODE_SYMMETRIC] = "lossless, as peers",
	};
	const struct rmsg_messenger *own = channel->messenger;
	enum wire_mode mode = policy_mode(messenger_policy(own, hello->name));
	char address[IP_ENDPOINT_TEXT_MAX];
	bool secure = hello->features & WIRE_FEATURE_SECURE;
	const struct rmsg_applicant applicant = {
		.size = sizeof(applicant),
		.name = hello->name,
		.nonce = hello->nonce,
		.address = address_of(&channel->link, address),
		.security = channel_security(channel),
		.key_id = channel->key_id,
	};

	if (hello->version_min > WIRE_VERSION_MAX || hello->version_max < WIRE_VERSION_MIN)
		accept_refuse(channel, RMSG_CAUSE_INCOMPATIBLE,
			      "%s speaks protocol versions %u to %u, and %s speaks %u to %u",
			      hello->name, hello->version_min, hello->version_max, own->name,
			      WIRE_VERSION_MIN, WIRE_VERSION_MAX);
	else if (!wire_name_matches(own->name, hello->target))
		accept_refuse(channel, RMSG_CAUSE_REFUSED, "%s listens here, not %s", own->name,
			      hello->target);
	else if (hello->target_nonce && hello->target_nonce != own->nonce)
		accept_refuse(channel, RMSG_CAUSE_REFUSED,
			      "another instance of %s listens here now", own->name);
	else if (secure != (applicant.security == RMSG_SECURITY_ENCRYPTED))
		accept_refuse(channel, RMSG_CAUSE_INCOMPATIBLE,
			      "%s has ms_secure and %s has not; set it at both ends, or at neither",
			      secure ? hello->name : own->name, secure ? own->name : hello->name);
	else if (hello->mode != mode)
		accept_refuse(channel, RMSG_CAUSE_REJECTED,
			      "the policies differ: that of %s is %s; that of %s is %s",
			      hello->name, modes[hello->mode], own->name, modes[mode]);
	else if (mode == WIRE_MODE_SYMMETRIC && !strcmp(hello->name, own->name))
		accept_refuse(channel, RMSG_CAUSE_REJECTED, "both ends are named %s", own->name);
	else if (own->dispatcher.admit && !own->dispatcher.admit(own->arg, &applicant))
		accept_refuse(channel, RMSG_CAUSE_REJECTED, "%s does not admit %s", own->name,
			      hello->name);
	return channel->state != CHANNEL_REJECTED;
}

/* Retained. NULL if the hello has been refused. */
static struct rmsg_connection *add_connection(struct channel *channel, const struct peer_key *key)
{
	struct rmsg_messenger *messenger = channel->messenger;
	uint32_t limit = messenger->site.runtime->settings.max_connections;
	struct rmsg_connection *connection;
	struct rmsg_connection *found;

	if (messenger->peers.count >= limit) {
		accept_refuse(channel, RMSG_CAUSE_NO_RESOURCES,
			      "%s has its %u connections (ms_max_connections)", messenger->name,
			      limit);
		return NULL;
	}
	connection = connection_create(messenger, key, channel->link.loop);
	if (!connection) {
		accept_refuse(channel, RMSG_CAUSE_NO_RESOURCES, "%s is out of memory",
			      messenger->name);
		return NULL;
	}
	connection->standby = true;
	found = peers_add(&messenger->peers, connection);
	if (found != connection)
		rmsg_connection_release(connection);
	return found;
}

/* Notes where to dial a lossless peer back. A wildcard there stands for where it came from. */
static void learn_addresses(struct rmsg_connection *connection, const struct rmsg_link *link,
			    const struct wire_hello *hello)
{
	char list[RMSG_ADDRESSES_MAX] = "";
	char text[IP_ENDPOINT_TEXT_MAX];
	const char *rest = hello->addresses;
	struct ip_host_port given;
	size_t len = 0;

	while (len + 1 + sizeof(text) <= sizeof(list) && ip_next_host_port(&rest, &given) > 0) {
		struct ip_endpoint endpoint = { .port = given.port };

		/* The peer's name for an interface means nothing here. */
		given.host[strcspn(given.host, "%")] = '\0';
		if (ip_parse(given.host, &endpoint.addr))
			continue;
		if (ip_is_any(&endpoint.addr) &&
		    ip_is_v4(&endpoint.addr) == ip_is_v4(&link->peer.addr))
			endpoint.addr = link->peer.addr;
		else if (ip_is_link_local(&endpoint.addr))
			endpoint.addr.scope = link->peer.addr.scope;
		if (!ip_is_any(&endpoint.addr) || !link->peer.port)
			len += (size_t)snprintf(list + len, sizeof(list) - len, "%s%s",
						len ? "," : "",
						ip_format_endpoint(&endpoint, text));
	}
	pthread_mutex_lock(&connection->lock);
	if (len && (!*connection->addresses ||
		    (connection->ever_open && connection->status.peer_nonce != hello->nonce)))
		text_copy(connection->addresses, sizeof(connection->addresses), list);
	pthread_mutex_unlock(&connection->lock);
}

static void welcome(struct channel *channel, struct rmsg_connection *connection,
		    const struct wire_hello *hello)
{
	struct wire_hello agreed = *hello;
	struct wire_hello answer;

	channel_introduce(channel, &answer);
	answer.version_min = answer.version_max = MIN(hello->version_max, answer.version_max);
	answer.mode = hello->mode;
	answer.features &= hello->features;
	answer.checks |= hello->checks;
	agreed.checks = answer.checks;
	agreed.features = answer.features;
	text_copy(answer.target, sizeof(answer.target), hello->name);
	if (connection->key.role == ROLE_PEER)
		learn_addresses(connection, &channel->link, hello);
	connection_open(connection, channel, &agreed);
	session_welcome(&connection->session, &answer);
	channel_send_hello(channel, WIRE_WELCOME, &answer);
}

/* When two hellos cross, the link of the lesser name wins. Both ends come to the same answer. */
static bool own_hello_wins(const struct rmsg_connection *connection, const struct wire_hello *hello)
{
	const struct channel *own = connection->candidate;

	return own && own->state == CHANNEL_GREETING && !own->link.ended &&
	       strcmp(connection->messenger->name, hello->name) < 0;
}

static bool wants_another_instance(struct rmsg_connection *connection, uint64_t nonce)
{
	bool another;

	pthread_mutex_lock(&connection->lock);
	another = connection->target_nonce && connection->target_nonce != nonce;
	pthread_mutex_unlock(&connection->lock);
	return another;
}

/* Returns false if the connection has ended, and the hello needs a new one. */
static bool join(struct channel *channel, struct rmsg_connection *connection,
		 const struct wire_hello *hello)
{
	struct session *session = &connection->session;
	enum session_verdict verdict = session_judge(session, hello);

	connection_start(connection);
	if (wants_another_instance(connection, hello->nonce)) {
		accept_refuse(channel, RMSG_CAUSE_REJECTED,
			      "%s is connected to another instance of %s", channel->messenger->name,
			      hello->name);
		return true;
	}
	if (verdict == SESSION_UNKNOWN) {
		redirect(channel, WIRE_REFUSAL_UNKNOWN, 0);
		return true;
	}
	if (verdict == SESSION_STALE || own_hello_wins(connection, hello)) {
		redirect(channel, WIRE_REFUSAL_OVERTAKEN, session->generation);
		return true;
	}
	if (verdict == SESSION_RESTART && (!connection->lossless || connection->closing)) {
		atomic_fetch_or(&connection->flags, FLAG_CLOSING);
		connection_lose_session(connection, RMSG_CAUSE_PEER_RESET);
		if (!connection->ended)
			connection_end(connection, RMSG_CAUSE_PEER_RESET);
		return false;
	}
	if (verdict == SESSION_RESTART)
		connection_restart_session(connection);
	if (session_can_join(session, hello)) {
		welcome(channel, connection, hello);
	} else {
		accept_refuse(channel, RMSG_CAUSE_PROTOCOL,
			      "%s claims messages that were never sent", hello->name);
		traffic_schedule(connection);
	}
	return true;
}

void accept_hello(struct channel *channel, const struct wire_hello *hello)
{
	struct peer_key key = { .role = ROLE_PEER };
	bool done = false;

	if (hello->mode != WIRE_MODE_SYMMETRIC)
		key = (struct peer_key){ .role = ROLE_SERVER,
					 .nonce = hello->nonce,
					 .slot = hello->slot };
	text_copy(key.name, sizeof(key.name), hello->name);
	if (peer_key_hash(&key) != channel->link.affinity) {
		accept_refuse(channel, RMSG_CAUSE_PROTOCOL, "the link's affinity is not that of %s",
			      hello->name);
		return;
	}
	if (!is_welcome(channel, hello))
		return;
	while (!done) {
		struct rmsg_connection *connection = peers_find(&channel->messenger->peers, &key);

		if (!connection && hello->peer_cookie)
			redirect(channel, WIRE_REFUSAL_UNKNOWN, 0);
		else if (!connection)
			connection = add_connection(channel, &key);
		done = !connection || join(channel, connection, hello);
		rmsg_connection_release(connection);
	}
}
