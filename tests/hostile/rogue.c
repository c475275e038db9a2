#include "tests/hostile/rogue.h"

struct scene scene;

static struct wire_writer frame;

void scene_begin(const char *options)
{
	static char all[512];

	snprintf(all, sizeof(all), NEVER_SILENT "ms_async_rdma_polling_us=0%s%s",
		 options ? " " : "", options ? options : "");
	host_prepare();
	scene.server = start_server(LOSSLESS, all);
	scene.neighbour = join(start_client(LOSSLESS, NEVER_SILENT "ms_async_rdma_polling_us=0"),
			       scene.server);
	scene.den = start_client(LOSSLESS, NEVER_SILENT "ms_async_rdma_polling_us=0 "
							"ms_async_rdma_buffer_size=16K "
							"ms_max_backoff=1");
}

void neighbour_send(void)
{
	stream_send(scene.neighbour.out, 2, 10 * KIB);
	stream_send(scene.neighbour.back, 2, 10 * KIB);
}

void check_neighbour(void)
{
	const struct pair *pair = &scene.neighbour;

	neighbour_send();
	stream_drain(pair->out);
	stream_drain(pair->back);
	check_equal(pair->client->faults, 0);
	check_equal(status_of(pair->back->connection).last_cause, RMSG_CAUSE_NONE);
	check_equal(status_of(pair->back->connection).reconnects, 0);
}

bool is_rdma(void)
{
	return !strcmp(backend->transport, "rdma");
}

struct rdma_link *rdma_of(const struct rmsg_connection *connection)
{
	check(is_rdma() && connection->active);
	return connection->active->link.state;
}

struct stream *newcomer_dial(void)
{
	static unsigned int count;
	char name[RMSG_NAME_MAX];

	snprintf(name, sizeof(name), "client.new%u", count++);
	return stream_dial(scene.den, node_add_messenger(scene.den, name),
			   (struct rmsg_peer){ .name = "osd", .addresses = scene.server->address });
}

static void find_victim(void *arg, struct rmsg_connection *connection)
{
	struct rogue *rogue = arg;

	if (connection->key.nonce == rogue->out->connection->messenger->nonce)
		rogue->victim = connection;
}

struct rogue rogue_join(void)
{
	struct rogue rogue = { newcomer_dial(), NULL };

	stream_prove(rogue.out);
	as(scene.server, rmsg_messenger_connections(scene.server->messenger, find_victim, &rogue));
	check(rogue.victim);
	return rogue;
}

static bool try_to_begin(struct channel *channel)
{
	uint8_t *buffer;

	check(channel);
	as(scene.den, buffer = channel->link.ops->lend(&channel->link));
	if (buffer)
		wire_begin(&frame, buffer, channel->capacity);
	return buffer;
}

struct wire_writer *rogue_begin(const struct rogue *rogue)
{
	await(try_to_begin(rogue->out->connection->active));
	return &frame;
}

void rogue_send_checked(const struct rogue *rogue, unsigned int checks)
{
	struct channel *channel = rogue->out->connection->active;

	node_enter(scene.den);
	channel_commit(channel, &frame, 0, checks);
	channel->link.ops->flush(&channel->link);
	node_leave();
}

void rogue_send(const struct rogue *rogue)
{
	rogue_send_checked(rogue, rogue->out->connection->active->checks);
}

void rogue_start_message(const struct rogue *rogue, uint32_t total, uint32_t here)
{
	const struct wire_header header = { .len = { 0, 0, total }, .lane = QUIET_LANE };

	wire_put_message(rogue_begin(rogue), &header, 0, here);
	memset(wire_put_payload(&frame, here), 0, here);
	rogue_send(rogue);
}

void rogue_send_record(const struct rogue *rogue, enum wire_kind kind, uint32_t arg, uint64_t value)
{
	wire_put_record(rogue_begin(rogue), kind, QUIET_LANE, arg, value);
	if (wire_has_payload(kind))
		memset(wire_put_payload(&frame, arg), 0, arg);
	rogue_send(rogue);
}

void check_expelled(const struct rogue *rogue, enum rmsg_cause cause, const char *words)
{
	struct rmsg_connection_status status;

	neighbour_send();
	await(status_of(rogue->victim).last_cause);
	status = status_of(rogue->victim);
	check_contains(status.last_error, words);
	check_equal(status.last_cause, cause);
	check_equal(status.messages_received, rogue->out->sent);
	stream_call(rogue->out, rmsg_connection_mark_down);
	check_neighbour();
	await(!node_counter(scene.server, "throttled_bytes"));
}
