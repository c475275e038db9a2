/* The handshake at the end that dials. */
#include "common/text.h"
#include "transport/messenger/connection.h"

/* The key under which the peer will file this session. */
static struct peer_key key_at_peer(const struct rmsg_connection *connection)
{
	struct peer_key key = { .role = ROLE_PEER };

	if (connection->key.role != ROLE_PEER)
		key = (struct peer_key){ .role = ROLE_SERVER,
					 .nonce = connection->messenger->nonce,
					 .slot = peer_key_hash(&connection->key) };
	text_copy(key.name, sizeof(key.name), connection->messenger->name);
	return key;
}

uint32_t greet_affinity(const struct rmsg_connection *connection)
{
	const struct peer_key key = key_at_peer(connection);

	return peer_key_hash(&key);
}

void greet_link_up(struct channel *channel)
{
	if (!move_wants_candidate(channel->connection))
		return;
	if (channel->state == CHANNEL_PROVING && !channel->connection->to_self)
		prove_dial(channel);
	else
		greet_send_hello(channel);
}

void greet_send_hello(struct channel *channel)
{
	struct rmsg_connection *connection = channel->connection;
	struct wire_hello hello;

	channel_introduce(channel, &hello);
	session_hello(&connection->session, &hello);
	if (connection->to_self) {
		/* The session is its own peer, and nothing on the way can damage a frame. */
		hello.checks = 0;
		connection_open(connection, channel, &hello);
		return;
	}
	hello.mode = policy_mode(messenger_policy(channel->messenger, connection->key.name));
	hello.slot = key_at_peer(connection).slot;
	text_copy(hello.target, sizeof(hello.target), connection->key.name);
	pthread_mutex_lock(&connection->lock);
	hello.target_nonce = connection->target_nonce;
	pthread_mutex_unlock(&connection->lock);
	channel_send_hello(channel, WIRE_HELLO, &hello);
}

void greet_welcomed(struct channel *channel, const struct wire_hello *welcome)
{
	struct rmsg_connection *connection = channel->connection;
	struct wire_hello ours;

	channel_introduce(channel, &ours);
	if (welcome->version_max < ours.version_min || welcome->version_max > ours.version_max ||
	    (ours.checks & ~welcome->checks) || (welcome->features & ~ours.features) ||
	    (ours.features & ~welcome->features & WIRE_FEATURE_SECURE) ||
	    welcome->peer_cookie != connection->session.cookie ||
	    !wire_name_matches(welcome->name, connection->key.name) ||
	    !session_can_join(&connection->session, welcome))
		link_fail(&channel->link, RMSG_CAUSE_PROTOCOL,
			  "the peer's welcome does not answer our hello");
	else
		connection_open(connection, channel, welcome);
}

static enum rmsg_cause cause_of(const struct wire_reject *reject)
{
	switch (reject->cause) {
	case RMSG_CAUSE_REFUSED:
	case RMSG_CAUSE_INCOMPATIBLE:
	case RMSG_CAUSE_PROTOCOL:
	case RMSG_CAUSE_NO_RESOURCES:
	case RMSG_CAUSE_AUTH_FAILED:
		return reject->cause;
	default:
		return RMSG_CAUSE_REJECTED;
	}
}

void greet_rejected(struct channel *channel, const struct wire_reject *reject)
{
	struct rmsg_connection *connection = channel->connection;

	if (reject->refusal == WIRE_REFUSAL_UNKNOWN && connection->session.peer_cookie) {
		connection->dialler.backoff = (struct backoff){ 0 };
		connection_lose_session(connection, RMSG_CAUSE_PEER_RESET);
	} else if (reject->refusal == WIRE_REFUSAL_OVERTAKEN) {
		session_note_generation(&connection->session, reject->generation);
		dial_cancel(connection);
		dial_later(connection);
	} else if (reject->cause == RMSG_CAUSE_REFUSED && channel->link.referred &&
		   !connection->dialler.met_stranger) {
		/* The peer counts as gone only if a second referral leads to another daemon too. */
		connection->dialler.met_stranger = true;
		link_fail(&channel->link, RMSG_CAUSE_LINK_FAILED, "the peer says: %s",
			  reject->text);
	} else {
		link_turned_away(&channel->link, cause_of(reject), "the peer says: %s",
				 reject->text);
	}
}
