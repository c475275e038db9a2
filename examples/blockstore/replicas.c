/* The primary's side of the back network: passing writes on, and heartbeats. */
#include "osd.h"

static void on_replicated(void *arg, const struct rmsg_message *reply, enum rmsg_outcome outcome,
			  enum rmsg_cause cause)
{
	struct op *op = arg;
	int error = reply ? rmsg_message_type(reply) : EIO;

	(void)outcome;
	if (error)
		store_degrade(op->osd, "a replica missed a write",
			      reply ? strerror(error) : rmsg_cause_name(cause));
	op_finish(op, error ? EIO : 0);
}

/*
 * The replicas read large data straight from the buffer that it arrived in. There is no timeout: a
 * write waits for as long as its replica answers heartbeats. Only the first session will do: in a
 * later one, a flush could succeed on a replica that has lost the writes before it.
 */
void replicas_forward(struct op *op)
{
	struct osd *osd = op->osd;
	struct rmsg_outgoing copy = { .size = sizeof(copy),
				      .type = rmsg_message_type(op->request),
				      .region = rmsg_message_region(op->request),
				      .session = 1 };

	copy.front = rmsg_message_front(op->request, &copy.front_len);
	copy.data = rmsg_message_data(op->request, &copy.data_len);
	for (size_t i = 0; i < osd->replica_count; i++) {
		int code;

		op->pending++;
		code = room_request(&osd->room, osd->replicas[i].connection, &copy, 0,
				    on_replicated, op);
		if (code) {
			store_degrade(osd, "sending to a replica",
				      code == -ESTALE ? "its session has ended" : strerror(-code));
			op_finish(op, EIO);
		}
	}
}

/* Marking it down fails the writes that are waiting for it. */
static void on_pong(void *arg, const struct rmsg_message *reply, enum rmsg_outcome outcome,
		    enum rmsg_cause cause)
{
	const struct replica *replica = arg;

	(void)reply;
	(void)outcome;
	if (cause != RMSG_CAUSE_TIMED_OUT)
		return;
	store_degrade(replica->osd, rmsg_connection_peer_name(replica->connection),
		      "no heartbeat within osd_heartbeat_grace");
	rmsg_connection_mark_down(replica->connection);
}

static void ping(void *arg)
{
	struct replica *replica = arg;
	const struct rmsg_outgoing message = { .size = sizeof(message),
					       .type = OP_PING,
					       .priority = RMSG_PRIORITY_HIGHEST };

	rmsg_request(replica->connection, &message,
		     option_ns(replica->osd->conf, "osd_heartbeat_grace"), on_pong, replica);
}

/* Its host may have crashed, and lost writes that it had not flushed. */
static void on_remote_reset(void *arg, struct rmsg_connection *connection)
{
	store_degrade(arg, rmsg_connection_peer_name(connection), "it restarted");
}

/* A restart would now go unnoticed. */
static void on_reset(void *arg, struct rmsg_connection *connection, enum rmsg_cause cause)
{
	store_degrade(arg, rmsg_connection_peer_name(connection), rmsg_cause_name(cause));
}

static void on_writable(void *arg, struct rmsg_connection *connection, enum rmsg_priority priority)
{
	(void)connection;
	(void)priority;
	room_changed(&((struct osd *)arg)->room);
}

static void on_closed(void *arg, struct rmsg_connection *connection, enum rmsg_cause cause)
{
	(void)connection;
	(void)cause;
	room_changed(&((struct osd *)arg)->room);
}

const struct rmsg_dispatcher replicas_dispatcher = {
	.size = sizeof(replicas_dispatcher),
	.reset = on_reset,
	.remote_reset = on_remote_reset,
	.writable = on_writable,
	.closed = on_closed,
};

int replicas_connect(struct osd *osd, struct rmsg_messenger *back, struct rmsg_error *error)
{
	static const char *const names[REPLICAS] = { "osd.1", "osd.2" };
	int code = 0;

	while (!code && osd->replica_count < REPLICAS) {
		const char *name = names[osd->replica_count];
		struct replica *replica = &osd->replicas[osd->replica_count++];

		replica->osd = osd;
		code = connect_to(back, osd->conf, name, "cluster_addr", &replica->connection,
				  error);
		if (!code)
			code = rmsg_timer_create_on(replica->connection, ping, replica,
						    &replica->heartbeat);
		if (!code)
			code = rmsg_timer_start(replica->heartbeat, 0,
						option_ns(osd->conf, "osd_heartbeat_interval"));
	}
	return code;
}

void replicas_release(struct osd *osd)
{
	for (size_t i = 0; i < osd->replica_count; i++) {
		rmsg_timer_destroy(osd->replicas[i].heartbeat, NULL);
		rmsg_connection_release(osd->replicas[i].connection);
	}
}
