/* A connection's unfinished requests. A tid holds its request's index, so nothing is searched. */
#ifndef TRANSPORT_MESSENGER_REQUEST_H
#define TRANSPORT_MESSENGER_REQUEST_H

#include <rmsg/request.h>

#include "transport/base/rcu.h"

struct request;

struct requests {
	/* Shared, under the connection's lock. Every request ever made; spare ones are reused. */
	struct request **all;
	uint32_t count;
	uint32_t capacity;
	uint64_t serial;
	struct cds_list_head spare;
	/* Those whose timeouts the worker has yet to arm. */
	struct cds_list_head fresh;
	/* The worker's own: those that the peer has acknowledged in this session. */
	struct cds_list_head waiting;
};

void requests_init(struct requests *requests);

/* The rest run on the connection's worker. */

static inline bool requests_are_waiting(struct requests *requests)
{
	return !cds_list_empty(&requests->waiting);
}

void requests_arm(struct rmsg_connection *connection);
/* Whether a reply with this tid is wanted, and if so its request's `arg`. */
bool requests_expect(struct rmsg_connection *connection, uint64_t tid, void **arg);
void requests_answer(struct rmsg_connection *connection, const struct rmsg_message *reply);
/* The session has ended, and its sends have been completed. */
void requests_fail(struct rmsg_connection *connection, enum rmsg_cause cause);
/* After the last session. */
void requests_finish(struct requests *requests);

#endif
