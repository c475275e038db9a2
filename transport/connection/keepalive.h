/* The periodic checks of an open link: keepalives, the idle timeout and the receive windows. */
#pragma once

#include "transport/connection/local.h"
#include "transport/session/timing.h"

struct keepalive {
	struct liveness liveness;
	struct timer tick;
	/* When a message was last sent or received. Keepalives do not count. */
	uint64_t last_message;
	/* Runs while messages flow or an answer is due, to notice when the peer falls silent. */
	struct timer silence;
	/* The link can check its path, and `silence` is not armed. */
	bool unwatched;
	/* Messages were still flowing when `silence` last fired. */
	bool busy;
};

/* Arms `silence`. */
void keepalive_watch(struct keepalive *keepalive, struct loop *loop);

static inline void keepalive_note_message(struct keepalive *keepalive, struct loop *loop,
					  uint64_t now)
{
	keepalive->last_message = now;
	loop_note_traffic(loop);
	if (unlikely(keepalive->unwatched))
		keepalive_watch(keepalive, loop);
}

/* A link has opened. If it takes the place of an open link, the idle time goes on counting. */
void keepalive_start(struct rmsg_connection *connection, bool replaces_link);
/* The link is about to close. */
void keepalive_stop(struct rmsg_connection *connection);
/* The peer has answered the keepalive that was sent at `sent_at`. */
void keepalive_answered(struct rmsg_connection *connection, uint64_t sent_at);
/* Samples the credits, and sends a keepalive to measure the round trip even of a busy link. */
void keepalive_measure(struct rmsg_connection *connection);
