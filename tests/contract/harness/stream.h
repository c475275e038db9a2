/*
 * A stream: the messages sent on one connection. Each is checked on arrival (once, in order within
 * its priority, every byte) and on completion (once, with an outcome that is true).
 */
#ifndef TESTS_CONTRACT_STREAM_H
#define TESTS_CONTRACT_STREAM_H

#include "tests/contract/harness/node.h"

#define STREAM_SIZE_MAX (4 * MIB)

struct stream {
	struct node *node;
	struct rmsg_connection *connection;
	/* Set by the scenario, for each send to have. */
	uint16_t flags;
	unsigned int sent, delivered, completed;
	unsigned int acknowledged, never_sent, unknown;
	/* Of the last send that was not acknowledged. */
	enum rmsg_cause cause;
	/* The tid of the last message delivered, and of the last at each priority. */
	uint64_t last;
	uint64_t last_at[4];
};

/* The node takes over the reference that rmsg_connect() gives. */
struct stream *stream_to(struct node *from, const struct node *to);
struct stream *stream_dial(struct node *from, struct rmsg_messenger *messenger,
			   struct rmsg_peer peer);
/* On the connection that the node accepted last. */
struct stream *stream_back(struct node *from);
struct stream *stream_on(struct node *from, struct rmsg_connection *connection);

/* Gives what rmsg_send() did. Tids count the scenario's sends from 1. */
int stream_try(struct stream *stream, enum rmsg_priority priority, size_t size);
/* The same from a callback. */
int stream_try_now(struct stream *stream, enum rmsg_priority priority, size_t size);
void stream_send(struct stream *stream, unsigned int count, size_t size);
/* Of every priority, and sizes from 0 to `size_max`. */
void stream_send_mixed(struct stream *stream, unsigned int count, size_t size_max);
/* Waits until every send has completed, and checks that each was acknowledged. */
void stream_drain(struct stream *stream);
/* Sends one more, and waits for it to be acknowledged. */
void stream_prove(struct stream *stream);

#define stream_call(stream, call) as((stream)->node, call((stream)->connection))
#define stream_state(stream) status_of((stream)->connection).state

void stream_receive(const struct rmsg_message *message);
/* Only its bytes, such as those of one that was retained. */
void stream_check_bytes(const struct rmsg_message *message);

/* STREAM_SIZE_MAX bytes and more, which never change. */
const uint8_t *noise(size_t len);

void streams_end(void);

#endif
