/* Registered memory and placement. They behave alike whether or not the link can read. */
#include <stdlib.h>

#include "tests/contract/scenarios/scenario.h"

#define SIZE (200 * KIB)
#define FRONT 100

static struct ledger {
	unsigned int completed;
	unsigned int regions_released;
	unsigned int placed;
	unsigned int placements_released;
	uint64_t next_tid;
	struct rmsg_region *target;
	struct rmsg_message *kept;
} ledger;

static void count(void *counter)
{
	++*(unsigned int *)counter;
}

static void on_sent(void *arg, enum rmsg_outcome outcome, enum rmsg_cause cause)
{
	(void)arg;
	(void)cause;
	check_equal(outcome, RMSG_ACKNOWLEDGED);
	check_equal(ledger.regions_released, 0);
	ledger.completed++;
}

/* Message N is the noise from offset N. */
static void check_message(struct node *node, struct rmsg_connection *connection,
			  const struct rmsg_message *message)
{
	size_t len;
	const uint8_t *data = rmsg_message_data(message, &len);

	(void)node;
	(void)connection;
	check_equal(rmsg_message_tid(message), ledger.next_tid++);
	check(len == SIZE && !memcmp(data, noise(MIB) + rmsg_message_tid(message), SIZE));
	check(!memcmp(rmsg_message_front(message, NULL), noise(MIB), FRONT));
	if (ledger.target)
		check(data == (uint8_t *)rmsg_region_bytes(ledger.target, NULL) + 1);
	else
		check(!((uintptr_t)data % 4096) &&
		      data == rmsg_region_bytes(rmsg_message_region(message), NULL));
}

static struct rmsg_outgoing from_region(struct rmsg_region *region, uint64_t tid)
{
	return (struct rmsg_outgoing){ .size = sizeof(struct rmsg_outgoing),
				       .tid = tid,
				       .front = noise(MIB),
				       .front_len = FRONT,
				       .data = (uint8_t *)rmsg_region_bytes(region, NULL) + tid,
				       .data_len = SIZE,
				       .region = region,
				       .sent = on_sent };
}

static void send_from(const struct pair *pair, struct rmsg_region *region, uint64_t tid)
{
	const struct rmsg_outgoing message = from_region(region, tid);

	as(pair->client, check_ok(rmsg_send(pair->out->connection, &message)));
}

static struct rmsg_region *begin(const struct pair *pair)
{
	static uint8_t memory[SIZE + KIB];
	struct rmsg_region *region;

	ledger = (struct ledger){ 0 };
	memcpy(memory, noise(MIB), sizeof(memory));
	pair->server->on_message = check_message;
	as(pair->client,
	   check_ok(rmsg_region_register(pair->client->context, memory, sizeof(memory), count,
					 &ledger.regions_released, &region)));
	return region;
}

/* Each end registers its buffers at their first use, in a job. */
static void send_and_settle(const struct pair *pair, struct rmsg_region *region, unsigned int tid)
{
	send_from(pair, region, tid);
	await(ledger.completed > tid);
	linger();
	await(!node_counter(pair->client, "jobs") && !node_counter(pair->server, "jobs"));
}

/* Sends messages 0 to 3. */
static void send_until_registered(const struct pair *pair, struct rmsg_region *region)
{
	for (unsigned int tid = 0; tid < 4; tid++)
		send_and_settle(pair, region, tid);
}

static void a_region_is_released_after_its_sends(void)
{
	const struct pair pair = start_pair(LOSSLESS, NULL);
	struct rmsg_region *region = begin(&pair);
	uint64_t read;

	send_until_registered(&pair, region);
	read = node_counter(pair.server, "bytes_received");
	for (unsigned int tid = 4; tid < 24; tid++)
		send_from(&pair, region, tid);
	as(pair.client, rmsg_region_release(region));
	await(ledger.regions_released);
	check_equal(ledger.completed, 24);
	check_equal(pair.client->faults + pair.server->faults, 0);
	read = node_counter(pair.server, "bytes_received") - read;
	if (backend->reads)
		check(read < SIZE && node_counter(pair.server, "rdma_bytes_read") >= 2 * SIZE);
	else
		check_at_least(read, 20 * SIZE);
}

/* After a move it may already have been delivered, and a window left unread would cost the link. */
static void a_replay_opens_no_window(void)
{
	const struct pair pair = start_pair(LOSSLESS, NULL);
	struct rmsg_region *region = begin(&pair);
	uint64_t received;

	send_until_registered(&pair, region);
	received = node_counter(pair.server, "bytes_received");
	node_hold(pair.server);
	send_from(&pair, region, 4);
	fall_silent(pair.server, pair.client);
	node_release(pair.server);
	await(ledger.completed == 5);
	check_at_least(node_counter(pair.server, "bytes_received") - received, SIZE);
	as(pair.client, rmsg_region_release(region));
}

static void a_region_is_kept_for_data_too_small_to_be_read(void)
{
	const struct pair pair = start_pair(LOSSLESS, "ms_async_rdma_zero_copy_bytes=1M");
	struct rmsg_region *region = begin(&pair);

	send_from(&pair, region, 0);
	as(pair.client, rmsg_region_release(region));
	await(ledger.regions_released);
	check_equal(ledger.completed, 1);
}

static void data_must_lie_in_its_region(void)
{
	const struct pair pair = start_pair(LOSSY, NULL);
	struct rmsg_region *region = begin(&pair);
	struct rmsg_outgoing beyond = from_region(region, KIB + 1);
	struct rmsg_outgoing foreign = from_region(region, 0);
	struct rmsg_region *none = NULL;

	as(pair.client, check_equal(rmsg_send(pair.out->connection, &beyond), -EINVAL));
	as(pair.server, check_equal(rmsg_send(pair.back->connection, &foreign), -EINVAL));
	as(pair.client, check_equal(rmsg_region_alloc(pair.client->context, 0, &none), -EINVAL));
	node_stop(pair.client);
	as(pair.client, rmsg_region_release(region));
	check_equal(ledger.regions_released, 1);
}

static void place(struct rmsg_placement *placement)
{
	check(placement->data_len == SIZE && placement->tid == ledger.next_tid);
	ledger.placed++;
	placement->region = ledger.target;
	placement->data = (uint8_t *)rmsg_region_bytes(ledger.target, NULL) + 1;
	placement->released = count;
	placement->released_arg = &ledger.placements_released;
}

static void keep_message(struct node *node, struct rmsg_connection *connection,
			 const struct rmsg_message *message)
{
	check_message(node, connection, message);
	check_ok(rmsg_message_retain(message, &ledger.kept));
}

static void the_receiver_chooses_the_buffer(void)
{
	const struct pair pair = start_pair(LOSSLESS, NULL);
	struct rmsg_region *region = begin(&pair);

	as(pair.server,
	   check_ok(rmsg_region_alloc(pair.server->context, SIZE + 1, &ledger.target)));
	pair.server->on_place = place;
	pair.server->on_message = keep_message;
	for (unsigned int tid = 0; tid < 4; tid++) {
		send_and_settle(&pair, region, tid);
		check(ledger.placed == tid + 1 && ledger.placements_released == tid);
		as(pair.server, rmsg_message_release(ledger.kept));
		check_equal(ledger.placements_released, tid + 1);
	}
	check_equal(node_counter(pair.server, "rdma_bytes_read") > 0, backend->reads);
	as(pair.server, rmsg_region_release(ledger.target));
	as(pair.client, rmsg_region_release(region));
}

static void pooled_buffers_are_reused_and_given_back(void)
{
	const struct pair pair = start_pair(LOSSLESS, NEVER_SILENT "ms_async_rdma_polling_us=0");
	struct rmsg_region *region = begin(&pair);
	const uint64_t pinned = node_counter(pair.server, "rdma_pinned_bytes");
	struct rmsg_region *buffer;
	const void *first;

	as(pair.client, check_ok(rmsg_region_alloc(pair.client->context, 5000, &buffer)));
	first = rmsg_region_bytes(buffer, NULL);
	as(pair.client, rmsg_region_release(buffer));
	as(pair.client, check_ok(rmsg_region_alloc(pair.client->context, 6000, &buffer)));
	check(rmsg_region_bytes(buffer, NULL) == first);
	as(pair.client, rmsg_region_release(buffer));
	send_until_registered(&pair, region);
	if (backend->reads) {
		const uint64_t busy = node_counter(pair.server, "rdma_pinned_bytes");

		check_at_least(busy, pinned + SIZE);
		await_timeout(4 * SECONDS,
			      node_counter(pair.server, "rdma_pinned_bytes") <= busy - SIZE);
	}
	as(pair.client, rmsg_region_release(region));
}

const struct scenario region_scenarios[] = {
	SCENARIO(a_region_is_released_after_its_sends),
	SCENARIO(a_region_is_kept_for_data_too_small_to_be_read),
	SCENARIO(a_replay_opens_no_window),
	SCENARIO(data_must_lie_in_its_region),
	SCENARIO(the_receiver_chooses_the_buffer),
	SCENARIO(pooled_buffers_are_reused_and_given_back),
	{ 0 },
};
