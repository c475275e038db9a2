/* Registered memory and placement, which must behave the same with and without RDMA READ. */
#include <stdlib.h>

#include "tests/contract/scenarios/scenario.h"

#define SIZE (200 * KIB)
#define FRONT 100

static struct counts {
	unsigned int completed;
	unsigned int regions_released;
	unsigned int placed;
	unsigned int placements_released;
	uint64_t next_tid;
	struct rmsg_region *target;
	struct rmsg_message *kept;
} counts;

static void count_call(void *counter)
{
	++*(unsigned int *)counter;
}

static void regions_on_sent(void *arg, enum rmsg_outcome outcome, enum rmsg_cause cause)
{
	(void)arg;
	(void)cause;
	check_equal(outcome, RMSG_ACKNOWLEDGED);
	check_equal(counts.regions_released, 0);
	counts.completed++;
}

/* Message N is the random data from offset N. */
static void check_message(struct node *node, struct rmsg_connection *connection,
			  const struct rmsg_message *message)
{
	size_t len;
	const uint8_t *data = rmsg_message_data(message, &len);

	(void)node;
	(void)connection;
	check_equal(rmsg_message_tid(message), counts.next_tid++);
	check(len == SIZE && !memcmp(data, test_bytes(MIB) + rmsg_message_tid(message), SIZE));
	check(!memcmp(rmsg_message_front(message, NULL), test_bytes(MIB), FRONT));
	if (counts.target)
		check(data == (uint8_t *)rmsg_region_bytes(counts.target, NULL) + 1);
	else
		check(!((uintptr_t)data % 4096) &&
		      data == rmsg_region_bytes(rmsg_message_region(message), NULL));
}

static struct rmsg_outgoing from_region(struct rmsg_region *region, uint64_t tid)
{
	return (struct rmsg_outgoing){ .size = sizeof(struct rmsg_outgoing),
				       .tid = tid,
				       .front = test_bytes(MIB),
				       .front_len = FRONT,
				       .data = (uint8_t *)rmsg_region_bytes(region, NULL) + tid,
				       .data_len = SIZE,
				       .region = region,
				       .sent = regions_on_sent };
}

static void send_from(const struct pair *pair, struct rmsg_region *region, uint64_t tid)
{
	const struct rmsg_outgoing message = from_region(region, tid);

	on_node(pair->client, check_ok(rmsg_send(pair->out->connection, &message)));
}

static struct rmsg_region *start_region_pair(const struct pair *pair)
{
	static uint8_t memory[SIZE + KIB];
	struct rmsg_region *region;

	counts = (struct counts){ 0 };
	memcpy(memory, test_bytes(MIB), sizeof(memory));
	pair->server->on_message = check_message;
	on_node(pair->client,
		check_ok(rmsg_region_register(pair->client->context, memory, sizeof(memory),
					      count_call, &counts.regions_released, &region)));
	return region;
}

/* Each end registers its buffers at their first use, in a job. */
static void send_and_settle(const struct pair *pair, struct rmsg_region *region, unsigned int tid)
{
	send_from(pair, region, tid);
	await(counts.completed > tid);
	run_briefly();
	await(!node_counter(pair->client, "jobs") && !node_counter(pair->server, "jobs"));
}

/* Sends messages 0 to 3. */
static void send_until_registered(const struct pair *pair, struct rmsg_region *region)
{
	for (unsigned int tid = 0; tid < 4; tid++)
		send_and_settle(pair, region, tid);
}

SCENARIO(a_region_is_released_after_its_sends)
{
	const struct pair pair = start_pair(LOSSLESS, NULL);
	struct rmsg_region *region = start_region_pair(&pair);
	uint64_t read;

	send_until_registered(&pair, region);
	read = node_counter(pair.server, "bytes_received");
	for (unsigned int tid = 4; tid < 24; tid++)
		send_from(&pair, region, tid);
	on_node(pair.client, rmsg_region_release(region));
	await(counts.regions_released);
	check_equal(counts.completed, 24);
	check_equal(pair.client->faults + pair.server->faults, 0);
	read = node_counter(pair.server, "bytes_received") - read;
	if (backend->reads)
		check(read < SIZE && node_counter(pair.server, "rdma_bytes_read") >= 2 * SIZE);
	else
		check_at_least(read, 20 * SIZE);
}

/*
 * After a migration the message may already have been delivered, and a window that is never read
 * would fail the link.
 */
SCENARIO(a_replay_opens_no_window)
{
	const struct pair pair = start_pair(LOSSLESS, NULL);
	struct rmsg_region *region = start_region_pair(&pair);
	uint64_t received;

	send_until_registered(&pair, region);
	received = node_counter(pair.server, "bytes_received");
	node_suspend(pair.server);
	send_from(&pair, region, 4);
	suspend_until_timeout(pair.server, pair.client);
	node_resume(pair.server);
	await(counts.completed == 5);
	check_at_least(node_counter(pair.server, "bytes_received") - received, SIZE);
	on_node(pair.client, rmsg_region_release(region));
}

SCENARIO(a_region_is_kept_for_data_too_small_to_be_read)
{
	const struct pair pair = start_pair(LOSSLESS, "ms_async_rdma_zero_copy_bytes=1M");
	struct rmsg_region *region = start_region_pair(&pair);

	send_from(&pair, region, 0);
	on_node(pair.client, rmsg_region_release(region));
	await(counts.regions_released);
	check_equal(counts.completed, 1);
}

SCENARIO(data_must_lie_in_its_region)
{
	const struct pair pair = start_pair(LOSSY, NULL);
	struct rmsg_region *region = start_region_pair(&pair);
	struct rmsg_outgoing beyond = from_region(region, KIB + 1);
	struct rmsg_outgoing foreign = from_region(region, 0);
	struct rmsg_region *none = NULL;

	on_node(pair.client, check_equal(rmsg_send(pair.out->connection, &beyond), -EINVAL));
	on_node(pair.server, check_equal(rmsg_send(pair.back->connection, &foreign), -EINVAL));
	on_node(pair.client,
		check_equal(rmsg_region_alloc(pair.client->context, 0, &none), -EINVAL));
	node_stop(pair.client);
	on_node(pair.client, rmsg_region_release(region));
	check_equal(counts.regions_released, 1);
}

static void place_in_region(struct rmsg_placement *placement)
{
	check(placement->data_len == SIZE && placement->tid == counts.next_tid);
	counts.placed++;
	placement->region = counts.target;
	placement->data = (uint8_t *)rmsg_region_bytes(counts.target, NULL) + 1;
	placement->released = count_call;
	placement->released_arg = &counts.placements_released;
}

static void keep_message(struct node *node, struct rmsg_connection *connection,
			 const struct rmsg_message *message)
{
	check_message(node, connection, message);
	check_ok(rmsg_message_retain(message, &counts.kept));
}

SCENARIO(the_receiver_chooses_the_buffer)
{
	const struct pair pair = start_pair(LOSSLESS, NULL);
	struct rmsg_region *region = start_region_pair(&pair);

	on_node(pair.server,
		check_ok(rmsg_region_alloc(pair.server->context, SIZE + 1, &counts.target)));
	pair.server->on_place = place_in_region;
	pair.server->on_message = keep_message;
	for (unsigned int tid = 0; tid < 4; tid++) {
		send_and_settle(&pair, region, tid);
		check(counts.placed == tid + 1 && counts.placements_released == tid);
		on_node(pair.server, rmsg_message_release(counts.kept));
		check_equal(counts.placements_released, tid + 1);
	}
	check_equal(node_counter(pair.server, "rdma_bytes_read") > 0, backend->reads);
	on_node(pair.server, rmsg_region_release(counts.target));
	on_node(pair.client, rmsg_region_release(region));
}

SCENARIO(pooled_buffers_are_reused_and_given_back)
{
	const struct pair pair = start_pair(LOSSLESS, NEVER_SILENT "ms_async_rdma_polling_us=0");
	struct rmsg_region *region = start_region_pair(&pair);
	const uint64_t pinned = node_counter(pair.server, "rdma_pinned_bytes");
	struct rmsg_region *buffer;
	const void *first;

	on_node(pair.client, check_ok(rmsg_region_alloc(pair.client->context, 5000, &buffer)));
	first = rmsg_region_bytes(buffer, NULL);
	on_node(pair.client, rmsg_region_release(buffer));
	on_node(pair.client, check_ok(rmsg_region_alloc(pair.client->context, 6000, &buffer)));
	check(rmsg_region_bytes(buffer, NULL) == first);
	on_node(pair.client, rmsg_region_release(buffer));
	send_until_registered(&pair, region);
	if (backend->reads) {
		const uint64_t busy = node_counter(pair.server, "rdma_pinned_bytes");

		check_at_least(busy, pinned + SIZE);
		await_timeout(12 * SECONDS,
			      node_counter(pair.server, "rdma_pinned_bytes") <= busy - SIZE);
	}
	on_node(pair.client, rmsg_region_release(region));
}

static void check_zero_from(const struct rmsg_region *region, size_t start)
{
	size_t len;
	const uint8_t *bytes = rmsg_region_bytes(region, &len);

	check_compare(start, <, len);
	for (size_t i = start; i < len; i++)
		check_equal(bytes[i], 0);
}

static void check_rest_of_region(struct node *node, struct rmsg_connection *connection,
				 const struct rmsg_message *message)
{
	size_t len;

	(void)node, (void)connection;
	stream_receive(message);
	rmsg_message_data(message, &len);
	check_zero_from(rmsg_message_region(message), len);
}

/* All three sizes are served by the same buffer of the pool. */
SCENARIO(pooled_buffers_hold_no_earlier_message)
{
	const struct pair pair = start_pair(LOSSLESS, NULL);
	struct rmsg_region *region;

	stream_send(pair.out, 1, 250 * KIB);
	stream_drain(pair.out);
	on_node(pair.server, check_ok(rmsg_region_alloc(pair.server->context, SIZE, &region)));
	check_zero_from(region, 0);
	memcpy(rmsg_region_bytes(region, NULL), test_bytes(MIB), 256 * KIB);
	on_node(pair.server, rmsg_region_release(region));
	pair.server->on_message = check_rest_of_region;
	stream_send(pair.out, 1, 250 * KIB);
	stream_send(pair.out, 1, SIZE);
	stream_drain(pair.out);
}
