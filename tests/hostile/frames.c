/* Misdeeds on an open link. */
#include "tests/hostile/rogue.h"
#include "transport/link/socket.h"

#define THROTTLE "ms_dispatch_throttle_bytes=256K"
#define KEEPALIVE_INTERVAL (5 * SECONDS)

static unsigned int placements;

static void count_placement(struct rmsg_placement *placement)
{
	(void)placement;
	placements++;
}

static void frames_with_false_records(void)
{
	static const struct {
		enum wire_kind kind;
		uint32_t arg;
		uint64_t value;
		const char *words;
	} records[] = {
		{ WIRE_ACK, 0, 1, "acknowledged a message that was never sent" },
		{ WIRE_RESUME, 1000, 7, "not in flight" },
		{ WIRE_FRAGMENT, 10, 0, "fragment of no message" },
		{ WIRE_HELLO, 100, 0, "unknown kind" },
		{ WIRE_MESSAGE, 0, 0, "malformed" },
	};

	scene_begin(NULL);
	for (size_t i = 0; i < ARRAY_SIZE(records); i++) {
		const struct rogue rogue = rogue_join();

		rogue_send_record(&rogue, records[i].kind, records[i].arg, records[i].value);
		check_expelled(&rogue, RMSG_CAUSE_PROTOCOL, records[i].words);
	}
}

static void frames_out_of_order(void)
{
	struct rogue rogue;

	scene_begin(NULL);
	rogue = rogue_join();
	wire_put_message(rogue_begin(&rogue), &(struct wire_header){ .lane = QUIET_LANE }, 1, 0);
	rogue_send(&rogue);
	check_expelled(&rogue, RMSG_CAUSE_PROTOCOL, "skipped a message");

	rogue = rogue_join();
	rogue_start_message(&rogue, 100, 10);
	rogue_start_message(&rogue, 100, 10);
	check_expelled(&rogue, RMSG_CAUSE_PROTOCOL, "do not add up");

	rogue = rogue_join();
	wire_put_record(rogue_begin(&rogue), WIRE_KEEPALIVE, 0, 0, 1);
	rogue_send_checked(&rogue, 0);
	check_expelled(&rogue, RMSG_CAUSE_CORRUPT, "a frame failed its");
}

static void frames_with_false_lengths(void)
{
	struct rogue rogue;

	scene_begin(NULL);
	rogue = rogue_join();
	rogue_start_message(&rogue, 10, 11);
	check_expelled(&rogue, RMSG_CAUSE_PROTOCOL, "do not add up");

	rogue = rogue_join();
	rogue_start_message(&rogue, 100, 10);
	rogue_send_record(&rogue, WIRE_FRAGMENT, 91, 0);
	check_expelled(&rogue, RMSG_CAUSE_PROTOCOL, "beyond the end");

	rogue = rogue_join();
	wire_put_record(rogue_begin(&rogue), WIRE_FRAGMENT, QUIET_LANE, UINT32_MAX, 0);
	rogue_send(&rogue);
	check_expelled(&rogue, RMSG_CAUSE_PROTOCOL, "malformed");
}

/* `place` is asked just before a message is given memory. The last claim adds up to 2^32. */
static void frames_claim_too_much_and_get_nothing(void)
{
	static const struct wire_header claims[] = {
		{ .len = { 0, 0, MIB + 1 } },
		{ .len = { 0, 0, UINT32_MAX } },
		{ .len = { 1U << 31, 1U << 30, 1U << 30 } },
	};
	struct rogue rogue;

	scene_begin("ms_max_message_size=1M");
	scene.server->on_place = count_placement;
	for (size_t i = 0; i < ARRAY_SIZE(claims); i++) {
		rogue = rogue_join();
		placements = 0;
		wire_put_message(rogue_begin(&rogue), &claims[i], 0, 0);
		rogue_send(&rogue);
		await(status_of(rogue.victim).last_cause);
		check_equal(placements, 0);
		check_expelled(&rogue, RMSG_CAUSE_PROTOCOL, "over ms_max_message_size");
	}
	rogue = rogue_join();
	placements = 0;
	rogue_start_message(&rogue, MIB, 0);
	await(placements);
}

static void frames_too_long_for_the_link(void)
{
	struct rmsg_link *link;
	struct rogue rogue;
	uint8_t prefix[8];

	scene_begin(NULL);
	rogue = rogue_join();
	link = &rogue.out->connection->active->link;
	if (is_rdma()) {
		/* The rogue's buffers are twice the size of the server's. */
		rogue_begin(&rogue);
		as(scene.den, link->ops->commit(link, link->max_frame + 1); link->ops->flush(link));
		check_expelled(&rogue, RMSG_CAUSE_LINK_FAILED, "");
		return;
	}
	put32(prefix, 1U << 30);
	put32(prefix + 4, ~(1U << 30));
	as(scene.den, check_ok(socket_write_all(link->fd, prefix, sizeof(prefix))));
	check_expelled(&rogue, RMSG_CAUSE_CORRUPT, "length");
}

/* They take receive buffers that were promised to the neighbour, whose sends must wait for them. */
static void frames_without_credits(void)
{
	struct rdma_link *rdma;
	struct rogue rogue;
	uint32_t first;

	scene_begin(NULL);
	rogue = rogue_join();
	rdma = rdma_of(rogue.out->connection);
	node_hold(scene.server);
	first = rdma->posted;
	rdma->credits += 100;
	while (rdma->posted - first < 40 && frames_room(rdma) > 2) {
		rogue_send_record(&rogue, WIRE_KEEPALIVE, 0, 1);
		if (rdma->posted - first == 24)
			await((int32_t)(rdma->completed - first) > 2 * RDMA_CREDIT_FLOOR);
	}
	stream_send(scene.neighbour.out, 2, 10 * KIB);
	linger();
	node_release(scene.server);
	check_expelled(&rogue, RMSG_CAUSE_PROTOCOL, "credits that it did not have");
}

static void frames_with_false_headers(void)
{
	struct rogue rogue;

	scene_begin(NULL);
	rogue = rogue_join();
	wire_put_record(rogue_begin(&rogue), WIRE_KEEPALIVE, 0, 0, 1);
	rdma_of(rogue.out->connection)->unsent_grant = 40000;
	rogue_send(&rogue);
	wire_put_record(rogue_begin(&rogue), WIRE_KEEPALIVE, 0, 0, 1);
	rdma_of(rogue.out->connection)->unsent_grant = 40000;
	rogue_send(&rogue);
	check_expelled(&rogue, RMSG_CAUSE_PROTOCOL, "granted more credits");

	rogue = rogue_join();
	wire_put_record(rogue_begin(&rogue), WIRE_GOODBYE, 0, RMSG_CAUSE_PEER_CLOSED, 0);
	rdma_of(rogue.out->connection)->peer.tag =
		rdma_of(scene.neighbour.back->connection)->own.tag;
	rogue_send(&rogue);
	check_expelled(&rogue, RMSG_CAUSE_CORRUPT, "damaged header");
}

static void dribble(const struct rogue *rogue)
{
	const struct in_lane *lane = &rogue->victim->session.in[QUIET_LANE];
	const uint32_t offset = lane->offset;

	rogue_send_record(rogue, WIRE_FRAGMENT, 100, 0);
	await(lane->offset > offset || !lane->partial);
	pass_time(KEEPALIVE_INTERVAL / 3);
}

static void take_the_throttle(const struct rogue *rogue)
{
	const struct in_lane *lane = &rogue->victim->session.in[QUIET_LANE];

	await(!lane->wanted);
	rogue_start_message(rogue, MIB, 0);
	await(lane->partial);
}

/* The neighbour's message takes several frames, and so needs room of its own. */
static void stalled_message_that_trickles(void)
{
	struct throttle *throttle;
	struct rogue rogue;

	scene_begin(THROTTLE);
	throttle = scene.server->messenger->throttle;
	rogue = rogue_join();
	take_the_throttle(&rogue);
	for (int i = 0; i < 10; i++)
		dribble(&rogue);
	check_equal(node_counter(scene.server, "messages_declined"), 0);

	for (int round = 1; round <= SESSION_STALLS_MAX; round++) {
		const uint64_t deadline = stage_now() + 5 * KEEPALIVE_INTERVAL;

		check_equal(status_of(rogue.victim).last_cause, RMSG_CAUSE_NONE);
		if (round > 1)
			take_the_throttle(&rogue);
		stream_send(scene.neighbour.out, 1, 100 * KIB);
		await(throttle->waiting || !rogue.victim->session.in[QUIET_LANE].partial);
		while (rogue.victim->session.in[QUIET_LANE].partial) {
			check_at_most(stage_now(), deadline);
			dribble(&rogue);
		}
		stream_drain(scene.neighbour.out);
	}
	check_expelled(&rogue, RMSG_CAUSE_SILENT, "stalled 3 times");
}

/* A 32nd of it is 32 KiB, and 48,000 bytes come in each interval. */
static void stalled_message_is_not_one_that_keeps_pace(void)
{
	const struct in_lane *lane;
	struct rogue rogue;
	uint64_t due;

	scene_begin(THROTTLE);
	rogue = rogue_join();
	lane = &rogue.victim->session.in[QUIET_LANE];
	take_the_throttle(&rogue);
	stream_send(scene.neighbour.out, 1, 100 * KIB);
	await(scene.server->messenger->throttle->waiting);
	due = stage_now();
	for (uint32_t sent = 8000; sent <= 30 * 8000; sent += 8000) {
		rogue_send_record(&rogue, WIRE_FRAGMENT, 8000, 0);
		await(lane->offset == sent || !lane->partial);
		check(lane->partial);
		due += KEEPALIVE_INTERVAL / 6;
		pass_time(due - MIN(due, stage_now()));
	}
	stream_call(rogue.out, rmsg_connection_mark_down);
	check_neighbour();
}

const struct scenario frame_scenarios[] = {
	SCENARIO(frames_with_false_records),
	SCENARIO(frames_out_of_order),
	SCENARIO(frames_with_false_lengths),
	SCENARIO(frames_claim_too_much_and_get_nothing),
	SCENARIO(frames_too_long_for_the_link),
	ON_RDMA(frames_without_credits),
	ON_RDMA(frames_with_false_headers),
	SCENARIO(stalled_message_that_trickles),
	SCENARIO(stalled_message_is_not_one_that_keeps_pace),
	{ 0 },
};
