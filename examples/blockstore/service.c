/* Takes requests, and answers them. */
#include <stdlib.h>

#include "osd.h"

/*
 * A reply with no data goes at high priority, which passes a full throttle at the other end. A
 * client that does not take its replies is pushed back, and holds up no other.
 */
static int send_reply(const struct op *op)
{
	const struct extent device = { .length = htole64(op->osd->size) };
	struct rmsg_outgoing reply = { .size = sizeof(reply),
				       .type = op->error,
				       .flags = RMSG_SEND_REPLY | RMSG_SEND_PUSH_BACK,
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

void op_finish(struct op *op, int error)
{
	if (error)
		op->error = (uint16_t)error;
	if (--op->pending)
		return;
	/* Or the client would wait for ever. */
	if (send_reply(op))
		rmsg_connection_mark_down(op->connection);
	rmsg_region_release(op->region);
	rmsg_message_release(op->request);
	rmsg_connection_release(op->connection);
	free(op);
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

const struct rmsg_dispatcher service_dispatcher = {
	.size = sizeof(service_dispatcher),
	.message = on_message,
};
