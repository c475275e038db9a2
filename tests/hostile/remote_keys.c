/* What a peer can do with remote keys: read the one message that it was offered, and no more. */
#include "tests/hostile/tap.h"

#define SIZE (100 * KIB)
#define PIECE 256

static struct rmsg_region *region;
static unsigned int offered, acknowledged;

static void take_either(struct node *node, struct rmsg_connection *connection,
			const struct rmsg_message *message)
{
	(void)node, (void)connection;
	if (rmsg_message_tid(message))
		stream_receive(message);
}

static void on_sent(void *arg, enum rmsg_outcome outcome, enum rmsg_cause cause)
{
	(void)arg, (void)cause;
	acknowledged += outcome == RMSG_ACKNOWLEDGED;
}

static void offer(struct rmsg_connection *connection)
{
	const struct rmsg_outgoing message = { .size = sizeof(message),
					       .data = region->bytes,
					       .data_len = SIZE,
					       .region = region,
					       .sent = on_sent };

	offered++;
	as(scene.server, check_ok(rmsg_send(connection, &message)));
}

/* The server has a registered region of twice SIZE. */
static void begin(void)
{
	scene_begin(NULL);
	scene.den->on_message = scene.neighbour.client->on_message = take_either;
	tap_devices(scene.server);
	as(scene.server, check_ok(rmsg_region_alloc(scene.server->context, 2 * SIZE, &region)));
	memcpy(region->bytes, noise(2 * SIZE), 2 * SIZE);
	while (!tap.binds) {
		check_at_most(offered, 1000);
		offer(scene.neighbour.back->connection);
		await(acknowledged == offered);
	}
}

static void end(void)
{
	check(!memcmp(region->bytes, noise(2 * SIZE), 2 * SIZE));
	as(scene.server, rmsg_region_release(region));
}

static void close_window(struct stream *receiver)
{
	const unsigned int before = acknowledged;

	stream_call(receiver, rmsg_connection_resume);
	await(acknowledged > before);
}

/*
 * The receiver is paused, so it declines the offer, and the window stays open. Gives its key. On
 * Soft-RoCE a link's first such message may be copied instead.
 */
static uint32_t open_window(struct stream *receiver, struct rmsg_connection *sender)
{
	for (int tries = 0; tries < 10; tries++) {
		const uint64_t declined = node_counter(receiver->node, "messages_declined");
		const unsigned int binds = tap.binds;

		stream_call(receiver, rmsg_connection_pause);
		offer(sender);
		await(node_counter(receiver->node, "messages_declined") > declined);
		if (tap.binds > binds) {
			check_equal(tap.window.mw_access_flags, IBV_ACCESS_REMOTE_READ);
			check_equal(tap.window.addr, (uintptr_t)region->bytes);
			check_equal(tap.window.length, SIZE);
			return tap.key;
		}
		close_window(receiver);
	}
	fail("no message was offered");
}

/* Returns whether the device let it through. A READ that was must have brought the right bytes. */
static bool reach(const struct rogue *rogue, enum ibv_wr_opcode opcode, uint32_t key,
		  const uint8_t *address)
{
	static const uint8_t untouched[PIECE];
	static uint8_t local[PIECE];
	struct rdma_link *rdma = rdma_of(rogue->out->connection);
	struct ibv_send_wr *request;
	struct ibv_mr *mr;
	uint32_t number;
	bool passed;

	memset(local, 0, sizeof(local));
	node_enter(scene.den);
	mr = ibv_reg_mr(rdma->device->pd, local, sizeof(local), IBV_ACCESS_LOCAL_WRITE);
	check(mr);
	request = frames_add_request(rdma, opcode, NULL);
	request->send_flags = IBV_SEND_SIGNALED;
	request->num_sge = 1;
	*request->sg_list = (struct ibv_sge){ (uintptr_t)local, sizeof(local), mr->lkey };
	request->wr.rdma.remote_addr = (uintptr_t)address;
	request->wr.rdma.rkey = key;
	number = rdma->posted;
	frames_flush(rdma->link);
	node_leave();
	await(status_of(rogue->out->connection).last_cause ||
	      (int32_t)(rdma->completed - number) >= 0);
	passed = !status_of(rogue->out->connection).last_cause;
	check(!memcmp(local, passed ? address : untouched, sizeof(local)));
	await(passed || !node_counter(scene.den, "rdma_links_draining"));
	as(scene.den, check_ok(ibv_dereg_mr(mr)));
	return passed;
}

static void check_refused(const struct rogue *rogue, enum ibv_wr_opcode opcode, uint32_t key,
			  const uint8_t *address)
{
	check(!reach(rogue, opcode, key, address));
	check_expelled(rogue, RMSG_CAUSE_LINK_FAILED, "");
}

static const struct ibv_mr *registration_of(const struct rogue *rogue)
{
	return region_handle(region, rdma_of(rogue->victim)->device);
}

static void remote_key_that_is_stale(void)
{
	const unsigned int lane = RMSG_PRIORITY_DEFAULT - RMSG_PRIORITY_LOW;
	struct rogue rogue;
	uint32_t key;

	begin();
	rogue = rogue_join();
	key = open_window(rogue.out, rogue.victim);
	check(reach(&rogue, IBV_WR_RDMA_READ, key, region->bytes));
	close_window(rogue.out);
	check_refused(&rogue, IBV_WR_RDMA_READ, key, region->bytes);

	/* A peer that acknowledges without reading does not keep the key either. */
	rogue = rogue_join();
	key = open_window(rogue.out, rogue.victim);
	wire_put_record(rogue_begin(&rogue), WIRE_ACK, lane, 0,
			rogue.victim->session.out[lane].whole);
	rogue_send(&rogue);
	await(acknowledged == offered);
	check_refused(&rogue, IBV_WR_RDMA_READ, key, region->bytes);
	end();
}

static void remote_key_that_is_foreign(void)
{
	struct rogue rogue;
	uint32_t key;

	begin();
	rogue = rogue_join();
	key = open_window(scene.neighbour.out, scene.neighbour.back->connection);
	check(!reach(&rogue, IBV_WR_RDMA_READ, key, region->bytes));
	close_window(scene.neighbour.out);
	check_expelled(&rogue, RMSG_CAUSE_LINK_FAILED, "");

	rogue = rogue_join();
	check_refused(&rogue, IBV_WR_RDMA_READ, registration_of(&rogue)->rkey, region->bytes);

	/* Soft-RoCE checks a READ against the window's region, not against the window. */
	rogue = rogue_join();
	key = open_window(rogue.out, rogue.victim);
	check_refused(&rogue, IBV_WR_RDMA_READ, key,
		      region->bytes + (host_is_simulated ? SIZE : region->len) - PIECE + 1);
	end();
}

static void remote_key_that_opens_nothing(void)
{
	const struct wire_header header = { .len = { 0, 0, SIZE }, .lane = QUIET_LANE };
	struct rogue rogue;

	scene_begin(NULL);
	rogue = rogue_join();
	wire_put_offer(rogue_begin(&rogue), &header, 0,
		       &(struct wire_remote){ 4096, 0x7654321, 0 });
	rogue_send(&rogue);
	check_expelled(&rogue, RMSG_CAUSE_LINK_FAILED, "");
}

/* The queue pair would refuse any write, so it is made to allow them: only the memory is tested. */
static struct rogue join_with_writes_allowed(void)
{
	const struct rogue rogue = rogue_join();
	struct ibv_qp_attr attr = { .qp_access_flags =
					    IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE };

	check_ok(ibv_modify_qp(rdma_of(rogue.victim)->qp, &attr, IBV_QP_ACCESS_FLAGS));
	return rogue;
}

static void check_buffers_refuse_writes(bool receiving)
{
	const struct rogue rogue = join_with_writes_allowed();
	const struct rdma_queue *queue = rdma_of(rogue.victim)->queue;
	const struct rdma_chunk *chunk =
		(receiving ? queue->pool : queue->station->send_pool).chunks;
	uint8_t *spot;

	while (chunk->next)
		chunk = chunk->next;
	spot = (uint8_t *)chunk->pages + chunk->size - PIECE;
	check_refused(&rogue, IBV_WR_RDMA_WRITE, chunk->mr->rkey, spot);
}

static void writes_are_refused(void)
{
	struct rogue rogue;

	begin();
	rogue = join_with_writes_allowed();
	check_refused(&rogue, IBV_WR_RDMA_WRITE, registration_of(&rogue)->rkey, region->bytes);
	rogue = join_with_writes_allowed();
	check_refused(&rogue, IBV_WR_RDMA_WRITE, open_window(rogue.out, rogue.victim),
		      region->bytes);
	check_buffers_refuse_writes(true);
	check_buffers_refuse_writes(false);
	end();
}

const struct scenario remote_key_scenarios[] = {
	ON_RDMA(remote_key_that_is_stale),
	ON_RDMA(remote_key_that_is_foreign),
	ON_RDMA(remote_key_that_opens_nothing),
	{ 0 },
};

/* The simulated device has no writes: it ends the run if anything is so much as opened for them. */
const struct scenario write_scenarios[] = {
	ON_RDMA(writes_are_refused),
	{ 0 },
};
