/* Takes requests, and answers them. */
#include <stdlib.h>

#include "osd.h"

static void op_free(struct op *op)
{
	rmsg_region_release(op->region);
	rmsg_message_release(op->request);
	rmsg_connection_release(op->connection);
	free(op);
}

/* A reply with no data goes at high priority, which passes a full throttle at the other end. */
static int send_reply(const struct op *op)
{
	const struct extent device = { .length = htole64(op->osd->size) };
	struct rmsg_outgoing reply = { .size = sizeof(reply),
				       .type = op->error,
				       .flags = RMSG_SEND_REPLY,
				       .priority = RMSG_PRIORITY_HIGH,
				       .tid = rmsg_message_tid(op->request) };

	if (op->region && !op->error) {
		reply.priority = RMSG_PRIORITY_DEFAULT;
		reply.region = op->region;
		reply.data = rmsg_region_bytes(op->region, NULL);
		reply.data_len = extent_of(op->request).length;
	} else if (rmsg_message_type(op->request) == OP_SIZE) {
		reply.flags |= RMSG_SEND_COPY;
		reply.front = &device;
		reply.front_len = sizeof(device);
	}
	return rmsg_send(op->connection, &reply);
}

/*
 * Each connection has a backlog of replies that only its worker touches. A client that does not
 * take them is paused, and holds up no other.
 */
static void send_backlog(void *arg, struct rmsg_connection *connection)
{
	struct op_queue *backlog = rmsg_connection_user(connection);
	struct op *op;

	(void)arg;
	while (backlog && (op = STAILQ_FIRST(backlog))) {
		int code = send_reply(op);

		if (code == -EAGAIN) {
			rmsg_connection_pause(connection);
			return;
		}
		/* Or the client would wait for ever. */
		if (code)
			rmsg_connection_mark_down(connection);
		STAILQ_REMOVE_HEAD(backlog, entry);
		op_free(op);
	}
	rmsg_connection_resume(connection);
}

static void answer(void *arg, struct rmsg_connection *connection)
{
	struct op_queue *backlog = rmsg_connection_user(connection);

	STAILQ_INSERT_TAIL(backlog, (struct op *)arg, entry);
	send_backlog(NULL, connection);
}

void op_finish(struct op *op, int error)
{
	if (error)
		op->error = (uint16_t)error;
	if (--op->pending || !rmsg_connection_call(op->connection, answer, op))
		return;
	rmsg_connection_mark_down(op->connection);
	op_free(op);
}

static void on_message(void *arg, struct rmsg_connection *connection,
		       const struct rmsg_message *message)
{
	struct op *op = calloc(1, sizeof(*op));

	if (!op || rmsg_message_retain(message, &op->request)) {
		rmsg_connection_mark_down(connection);
		free(op);
		return;
	}
	op->osd = arg;
	op->connection = rmsg_connection_retain(connection);
	op->pending = 1;
	if (rmsg_message_type(message) == OP_PING)
		op_finish(op, 0);
	else
		store_submit(op);
}

/* This runs for every link, and a lossless connection has many. */
static void on_accept(void *arg, struct rmsg_connection *connection)
{
	struct op_queue *backlog;

	(void)arg;
	if (rmsg_connection_user(connection))
		return;
	backlog = malloc(sizeof(*backlog));
	if (backlog)
		STAILQ_INIT(backlog);
	else
		rmsg_connection_mark_down(connection);
	rmsg_connection_set_user(connection, backlog);
}

/* Every send now fails, which empties the backlog. */
static void on_closed(void *arg, struct rmsg_connection *connection, enum rmsg_cause cause)
{
	(void)cause;
	send_backlog(arg, connection);
	free(rmsg_connection_user(connection));
}

const struct rmsg_dispatcher service_dispatcher = {
	.size = sizeof(service_dispatcher),
	.message = on_message,
	.accept = on_accept,
	.writable = send_backlog,
	.closed = on_closed,
};
