/* A link as the messenger holds it: with its handshake, its checksums and its connection. */
#ifndef TRANSPORT_MESSENGER_CHANNEL_H
#define TRANSPORT_MESSENGER_CHANNEL_H

#include "transport/messenger/messenger.h"

enum channel_state {
	/* The transport is setting the link up. */
	CHANNEL_CONNECTING,
	/* With a key: the peer has yet to prove that it holds it. */
	CHANNEL_PROVING,
	/* The dialler is waiting for a welcome, or the listener for a hello. */
	CHANNEL_GREETING,
	/* The listener has rejected the hello, and closes once that has been sent. */
	CHANNEL_REJECTED,
	CHANNEL_OPEN,
};

struct channel {
	struct rmsg_link link;
	struct rmsg_messenger *messenger;
	/* NULL while it is a stranger, and once it is closed. */
	struct rmsg_connection *connection;
	enum channel_state state;
	bool dialled;
	/* It has a place among the shard's strangers and the site's handshakes. */
	bool stranger;
	/* Which of the site's transports a dialled link uses. */
	uint8_t transport;
	/* A mask of enum wire_checks. */
	uint8_t checks;
	/* The most that a frame may hold, before any seal. */
	size_t capacity;
	/* With a key: TLS, until the link opens; with ms_secure, its ciphers from then on. */
	struct proof *proof;
	struct seal *seal;
	char key_id[RMSG_KEY_ID_MAX];
	/* The goodbye that has been sent, and is waiting to leave. */
	enum rmsg_cause parting;
	struct cds_list_head entry;
	struct post arrival;
	struct timer deadline;
	/* A handshake record that is waiting for the link to have room. */
	enum wire_kind greeting_kind;
	uint64_t greeting_value;
	uint8_t *greeting;
	size_t greeting_len;
};

static inline enum rmsg_security channel_security(const struct channel *channel)
{
	return channel->link.site->runtime->security;
}

/* Any thread. NULL if out of memory. */
struct channel *channel_create(struct rmsg_messenger *messenger, const struct link_ops *ops,
			       struct loop *loop);
/* Gives it ms_connection_ready_timeout to open. */
void channel_start(struct channel *channel);
void channel_open(struct channel *channel, uint8_t checks);
/* NULL is allowed. */
void channel_close(struct channel *channel);

/* Fills in what a hello and a welcome say of the messenger. */
void channel_introduce(const struct channel *channel, struct wire_hello *hello);
void channel_send_hello(struct channel *channel, enum wire_kind kind,
			const struct wire_hello *hello);
void channel_send_reject(struct channel *channel, const struct wire_reject *reject);
/* A record of the handshake, as it is. The payload is copied. */
void channel_send_record(struct channel *channel, enum wire_kind kind, uint64_t value,
			 const uint8_t *payload, size_t len);
/* A hello, welcome or reject; on a link with a key, only one that came within TLS. */
void channel_take_greeting(struct channel *channel, enum wire_kind kind, const uint8_t *payload,
			   size_t len);
/* Returns whether the link is now free for other frames. */
bool channel_flush_greeting(struct channel *channel);
/* Ends the frame, and passes it to the link. */
void channel_commit(struct channel *channel, struct wire_writer *frame, unsigned int flags,
		    unsigned int checks);

#endif
