/* Two sessions with nothing but queues of frames between them. */
#include "tests/unit/unit.h"

#include <stdio.h>
#include <stdlib.h>

#include <rmsg/transport.h>

#include "transport/session/session.h"

#define FRAME RMSG_FRAME_MIN
#define IN_FLIGHT 16
#define MESSAGE_MAX 9000
#define WINDOW 200000
#define POOL 240000

struct end {
	struct session session;
	struct counters counters;
	bool paused;
	bool out_of_memory;
	bool has_no_callback;
	/* This end drops the replies whose tid is a multiple of this number, unless it is 0. */
	uint64_t drops_every;
	/* This end declines the other messages of several frames whose tid is such a multiple. */
	uint64_t declines_every;
	uint64_t declined;
	uint64_t bytes_sent;
	struct window_pool pool;
	char failure[256];
	size_t allocated;
	/* These are indexed by lane. A message's tid is its number within the lane. */
	uint64_t queued[WIRE_LANES];
	uint64_t delivered[WIRE_LANES];
	uint64_t acknowledged[WIRE_LANES];
	unsigned int last_lane;
	size_t outcomes[3];
	/* Frames that this end has sent and the other has yet to take. */
	uint8_t frames[IN_FLIGHT][FRAME];
	size_t lens[IN_FLIGHT];
	size_t first;
	size_t count;
	struct end *peer;
};

struct test_send {
	struct send send;
	struct iovec iov[3];
};

static uint8_t pattern[MESSAGE_MAX + 256];

static struct end *end_of(struct session *session)
{
	return (struct end *)session;
}

static bool is_dropped(const struct end *end, const struct wire_header *header)
{
	return header->role == WIRE_REPLY && end->drops_every && !(header->tid % end->drops_every);
}

static bool is_declined(const struct end *end, const struct wire_header *header)
{
	return end->declines_every && !(header->tid % end->declines_every) &&
	       wire_header_total(header) > FRAME;
}

static enum session_delivery end_on_deliver(struct session *session, struct rmsg_message *message)
{
	const struct wire_header *header = &message->header;
	struct end *end = end_of(session);

	if (end->paused)
		return SESSION_LATER;
	if (end->has_no_callback)
		return SESSION_UNCLAIMED;
	assert_int_equal(header->tid, message->number);
	assert_int_equal(header->tid, session->in[header->lane].delivered);
	assert_true(header->tid >= end->delivered[header->lane]);
	assert_true(header->tid == end->delivered[header->lane] || end->declines_every);
	assert_false(is_declined(end, header));
	end->delivered[header->lane] = header->tid + 1;
	assert_memory_equal(message->bytes, pattern + header->tid % 256, wire_header_total(header));
	end->last_lane = header->lane;
	return is_dropped(end, header) ? SESSION_DISCARDED : SESSION_TAKEN;
}

static struct session_admission end_on_admit(struct session *session,
					     const struct wire_record *record)
{
	const struct wire_header *header = &record->header;
	struct rmsg_message *message;

	assert_int_not_equal(record->kind, WIRE_RENDEZVOUS);
	assert_true(record->arg >= MIN(header->len[0], SESSION_FRONT_SHOWN));
	if (end_of(session)->out_of_memory || end_of(session)->paused)
		return (struct session_admission){ 0 };
	if (is_declined(end_of(session), header))
		return (struct session_admission){ .declined = RMSG_CAUSE_DECLINED };
	message = test_malloc(sizeof(*message) + wire_header_total(header));
	*message = (struct rmsg_message){ .header = *header, .bytes = (uint8_t *)(message + 1) };
	message->data = message->bytes + header->len[0] + header->len[1];
	end_of(session)->allocated++;
	return (struct session_admission){ .message = message };
}

static void end_on_release(struct session *session, struct rmsg_message *message)
{
	end_of(session)->allocated--;
	test_free(message);
}

static void end_on_complete(struct session *session, struct send *send, enum rmsg_outcome outcome,
			    enum rmsg_cause cause)
{
	struct end *end = end_of(session);
	unsigned int lane = send->header.lane;

	assert_true((outcome == RMSG_ACKNOWLEDGED) == (cause == RMSG_CAUSE_NONE));
	assert_false(outcome == RMSG_ACKNOWLEDGED && is_dropped(end->peer, &send->header));
	assert_true(cause != RMSG_CAUSE_UNCLAIMED || send->header.role == WIRE_REPLY);
	if (cause == RMSG_CAUSE_DECLINED) {
		assert_true(is_declined(end->peer, &send->header));
		assert_int_equal(send->header.tid, end->acknowledged[lane]++);
		end->declined++;
		test_free(send);
		return;
	}
	if (outcome == RMSG_ACKNOWLEDGED || cause == RMSG_CAUSE_UNCLAIMED) {
		assert_false(is_declined(end->peer, &send->header));
		assert_int_equal(send->header.tid, end->acknowledged[lane]++);
		assert_true(send->header.tid < end->peer->delivered[lane]);
	}
	end->outcomes[outcome]++;
	test_free(send);
}

static void note_failure(struct session *session, enum rmsg_cause cause, const char *text)
{
	snprintf(end_of(session)->failure, sizeof(end_of(session)->failure), "%s: %s",
		 rmsg_cause_name(cause), text);
}

static struct send *queue_as(struct end *end, unsigned int lane, uint32_t total, uint8_t role)
{
	struct test_send *own = test_malloc(sizeof(*own));
	uint64_t tid = end->queued[lane]++;
	uint8_t *bytes = pattern + tid % 256;
	uint32_t part = total / 5;
	uint8_t *data = bytes + part + part;

	own->iov[0] = (struct iovec){ data, part };
	own->iov[1] = (struct iovec){ NULL, 0 };
	own->iov[2] = (struct iovec){ data + part, total - 3 * part };
	own->send = (struct send){
		.header = { .tid = tid,
			    .len = { part, part, total - 2 * part },
			    .lane = lane,
			    .role = role },
		.total = total,
		.front = bytes,
		.middle = bytes + part,
		.iov = own->iov,
	};
	session_queue(&end->session, &own->send);
	return &own->send;
}

static struct send *queue_send(struct end *end, unsigned int lane, uint32_t total)
{
	return queue_as(end, lane, total, 0);
}

static bool send_frame(struct end *end)
{
	size_t at = (end->first + end->count) % IN_FLIGHT;
	struct session_events events = { 0 };
	struct wire_writer writer;
	unsigned int flags;

	if (end->count == IN_FLIGHT || !session_has_output(&end->session))
		return false;
	wire_begin(&writer, end->frames[at], FRAME);
	flags = session_fill(&end->session, &writer, &events);
	end->lens[at] = wire_end(&writer, flags, &(struct wire_stream){ 0 });
	assert_true(end->lens[at] <= FRAME);
	end->bytes_sent += end->lens[at];
	end->count++;
	return true;
}

static const char *receive_frame(struct end *end, const uint8_t *frame, size_t len)
{
	struct session_events events = { 0 };
	struct wire_reader reader;

	assert_int_equal(wire_open(&reader, frame, len, &(struct wire_stream){ 0 }), 0);
	return session_receive(&end->session, &reader, &events) ? NULL : end->failure;
}

static bool take_frame(struct end *end)
{
	struct end *from = end->peer;

	if (!from->count)
		return false;
	assert_null(receive_frame(end, from->frames[from->first], from->lens[from->first]));
	from->first = (from->first + 1) % IN_FLIGHT;
	from->count--;
	return true;
}

/* What the messenger does when it has room again, and when its timer for acknowledgements fires. */
static void catch_up(struct end *end)
{
	assert_true(session_retry(&end->session));
	if (end->session.ack_due)
		end->session.due |= SESSION_DUE_ACKS;
}

static void run_until_idle(struct end *a)
{
	do {
		catch_up(a);
		catch_up(a->peer);
	} while (send_frame(a) || send_frame(a->peer) || take_frame(a) || take_frame(a->peer));
}

/*
 * The old link may go on delivering to the dialer after its hello has been written. What the dialer
 * sends in answer is lost.
 */
static void replace_link(struct end *dialer, size_t late_frames)
{
	struct end *listener = dialer->peer;
	struct wire_hello hello = { .nonce = dialer->session.cookie, .checks = WIRE_CHECK_ALL };
	struct wire_hello welcome = { .nonce = listener->session.cookie, .checks = WIRE_CHECK_ALL };

	session_hello(&dialer->session, &hello);
	while (late_frames--) {
		take_frame(dialer);
		catch_up(dialer);
		send_frame(dialer);
	}
	dialer->count = listener->count = 0;
	assert_int_equal(session_classify_hello(&listener->session, &hello), SESSION_JOIN);
	assert_true(session_can_join(&listener->session, &hello));
	session_join(&listener->session, &hello);
	session_welcome(&listener->session, &welcome);
	assert_true(session_can_join(&dialer->session, &welcome));
	session_join(&dialer->session, &welcome);
}

static int set_up(void **state)
{
	static const struct session_hooks hooks = { .deliver = end_on_deliver,
						    .admit = end_on_admit,
						    .release = end_on_release,
						    .complete = end_on_complete,
						    .fail = note_failure };
	struct end *ends = test_calloc(2, sizeof(*ends));
	uint64_t seed = 7;

	for (size_t i = 0; i < sizeof(pattern); i++)
		pattern[i] = (uint8_t)unit_random(&seed);
	for (size_t i = 0; i < 2; i++) {
		const struct session_limits limits = { .window = WINDOW,
						       .pool = &ends[i].pool,
						       .max_message = MESSAGE_MAX };

		ends[i].pool.size = POOL;
		session_init(&ends[i].session, &hooks, &ends[i].counters, limits, 100 * (i + 1));
		ends[i].peer = &ends[1 - i];
	}
	replace_link(ends, 0);
	*state = ends;
	return 0;
}

static int tear_down(void **state)
{
	struct end *ends = *state;

	for (size_t i = 0; i < 2; i++) {
		session_reset(&ends[i].session, RMSG_CAUSE_CLOSED, 999);
		assert_int_equal(ends[i].allocated, 0);
		assert_true(!ends[i].pool.borrowed && !ends[i].pool.borrowers);
		assert_int_equal(ends[i].counters.values[COUNTER_backlog_bytes], 0);
	}
	test_free(ends);
	return 0;
}

static void act_at_random(struct end *end, uint64_t *seed, bool replaces_links)
{
	uint64_t roll = unit_random(seed) % 1000;
	uint64_t random = unit_random(seed);

	if (roll < 100)
		queue_as(end, random % WIRE_LANES,
			 (random >> 8) % (random & 16 ? MESSAGE_MAX + 1 : 100),
			 random & 32 ? WIRE_REPLY : 0);
	else if (roll < 500)
		send_frame(end);
	else if (roll < 900)
		take_frame(end);
	else if (roll < 970)
		catch_up(end);
	else if (roll < 980)
		end->paused = random % 3 == 0;
	else if (roll < 990)
		end->out_of_memory = random % 4 == 0;
	else if (roll < 995)
		session_trim_windows(&end->session);
	else if (replaces_links)
		replace_link(end, random % 8);
}

TEST(everything_arrives_once_whatever_happens)
{
	struct end *ends = *state;

	ends[0].drops_every = 3;
	ends[1].declines_every = 5;
	for (uint64_t run = 1; run <= 100; run++) {
		uint64_t seed = run;

		for (int step = 0; step < 3000; step++)
			act_at_random(&ends[unit_random(&seed) % 2], &seed, run % 2);
		ends[0].paused = ends[1].paused = false;
		ends[0].out_of_memory = ends[1].out_of_memory = false;
		run_until_idle(ends);
		for (size_t i = 0; i < 2; i++)
			assert_memory_equal(ends[i].acknowledged, ends[i].queued,
					    sizeof(ends->queued));
	}
	/* Check that the run reached the code paths that it is meant to test. */
	assert_true(ends->counters.values[COUNTER_messages_replayed] > 100);
	assert_true(ends[0].declined > 100 && !ends[1].declined);
	assert_true(ends->session.in[0].furthest.offset && ends->session.out[0].furthest.offset);
	assert_true(ends->counters.values[COUNTER_messages_declined] > 100);
	assert_true(!ends[0].outcomes[RMSG_OUTCOME_UNKNOWN] &&
		    ends[1].outcomes[RMSG_OUTCOME_UNKNOWN] > 100);
}

TEST(an_urgent_message_passes_a_large_one)
{
	struct end *a = *state;

	queue_send(a, 0, MESSAGE_MAX);
	send_frame(a);
	queue_send(a, 3, 10);
	send_frame(a);
	take_frame(a->peer);
	take_frame(a->peer);
	assert_true(a->peer->delivered[3] == 1 && a->peer->delivered[0] == 0);
	run_until_idle(a);
	assert_int_equal(a->outcomes[RMSG_ACKNOWLEDGED], 2);
}

TEST(small_messages_share_a_frame_and_need_no_memory)
{
	struct end *a = *state;

	a->peer->out_of_memory = true;
	for (int i = 0; i < 20; i++)
		queue_send(a, 1, 64);
	assert_true(send_frame(a) && !send_frame(a));
	take_frame(a->peer);
	assert_int_equal(a->peer->delivered[1], 20);
	run_until_idle(a);
}

TEST(unpacked_messages_take_a_frame_each)
{
	struct end *a = *state;

	a->session.limits.unpacked = true;
	for (unsigned int i = 0; i < 6; i++)
		queue_send(a, i % 2, 64);
	for (uint64_t frames = 1; frames <= 6; frames++) {
		assert_true(send_frame(a) && take_frame(a->peer));
		assert_int_equal(a->peer->delivered[0] + a->peer->delivered[1], frames);
	}
	run_until_idle(a);
	assert_int_equal(a->outcomes[RMSG_ACKNOWLEDGED], 6);
}

TEST(a_paused_receiver_is_sent_one_window_and_nothing_twice)
{
	struct end *a = *state;

	a->peer->paused = true;
	for (int i = 0; i < 200; i++)
		queue_send(a, 1, 1000);
	run_until_idle(a);
	assert_int_equal(a->session.out[1].begun, WIRE_WINDOW_MIN / session_cost(1000));
	assert_int_equal(a->outcomes[RMSG_ACKNOWLEDGED], 0);
	a->peer->paused = false;
	run_until_idle(a);
	assert_int_equal(a->outcomes[RMSG_ACKNOWLEDGED], 200);
	assert_int_equal(a->counters.values[COUNTER_messages_replayed], 0);
}

TEST(a_sender_that_ignores_its_grant_is_stopped)
{
	struct end *a = *state;
	const char *failure = NULL;

	a->peer->paused = true;
	a->session.out[1].credit += MESSAGE_MAX;
	for (int i = 0; i < 200; i++)
		queue_send(a, 1, 1000);
	for (; !failure && send_frame(a); a->count = 0)
		failure = receive_frame(a->peer, a->frames[a->first], a->lens[a->first]);
	assert_contains(failure ? failure : "", "but was granted only 40960");
	session_reset(&a->session, RMSG_CAUSE_CLOSED, 101);
}

/* Each decline walks the unacknowledged sends, so repeated ones would take quadratic time. */
TEST(a_second_decline_must_follow_the_ack_of_the_first)
{
	struct end *a = *state;
	uint8_t frame[FRAME] = { 0 };
	struct wire_writer writer;
	const char *failure;

	for (int i = 0; i < 3; i++)
		queue_send(a, 1, 10);
	assert_true(send_frame(a));
	wire_begin(&writer, frame, FRAME);
	wire_put_record(&writer, WIRE_DECLINE, 1, RMSG_CAUSE_DECLINED, 1);
	wire_put_record(&writer, WIRE_DECLINE, 1, RMSG_CAUSE_DECLINED, 2);
	failure = receive_frame(a, frame, wire_end(&writer, 0, &(struct wire_stream){ 0 }));
	assert_contains(failure ? failure : "",
			"declined message 2 of lane 1 before it had acknowledged message 1");
	session_reset(&a->session, RMSG_CAUSE_CLOSED, 101);
}

/* Whatever went before, the grants leave an idle lane enough credit for a small message. */
TEST(a_lone_small_message_never_waits_for_a_grant)
{
	struct end *a = *state;
	uint64_t seed = 1;

	a->peer->pool.size = 0;
	for (int i = 0; i < 1000; i++) {
		queue_send(a, 1, unit_random(&seed) % MESSAGE_MAX);
		run_until_idle(a);
		assert_true(a->session.out[1].credit >= session_cost(16384 + SESSION_FRONT_SHOWN));
	}
}

/* The receiver answers only when the sender has stopped, as on a long path. */
static void stream_on_a_long_path(struct end *a, unsigned int lane)
{
	for (int i = 0; i < 200; i++)
		queue_send(a, lane, MESSAGE_MAX);
	while (session_has_sends(&a->session)) {
		while (send_frame(a))
			take_frame(a->peer);
		catch_up(a->peer);
		while (send_frame(a->peer))
			take_frame(a);
	}
}

TEST(windows_grow_share_the_pool_and_are_returned)
{
	struct end *a = *state;
	const struct in_lane *in = a->peer->session.in;

	stream_on_a_long_path(a, 0);
	assert_int_equal(in[0].window.size, WINDOW);
	stream_on_a_long_path(a, 1);
	assert_int_equal(a->peer->pool.borrowed, POOL);
	session_trim_windows(&a->peer->session);
	stream_on_a_long_path(a, 0);
	session_trim_windows(&a->peer->session);
	stream_on_a_long_path(a, 1);
	assert_int_equal(in[0].window.size, WIRE_WINDOW_MIN + POOL / 2);
	assert_int_equal(in[1].window.size, WIRE_WINDOW_MIN + POOL / 2);
	for (int i = 0; i < 2; i++) {
		session_trim_windows(&a->session);
		run_until_idle(a);
	}
	assert_int_equal(a->peer->pool.borrowed, 0);
}

TEST(a_message_goes_on_from_its_last_byte_on_each_link)
{
	struct end *a = *state;
	int links = 0;

	queue_send(a, 1, MESSAGE_MAX);
	assert_true(send_frame(a) && take_frame(a->peer));
	for (; !a->peer->delivered[1]; links++) {
		assert_true(links < 10);
		replace_link(a, 0);
		assert_true(send_frame(a) && take_frame(a->peer) && send_frame(a->peer) &&
			    take_frame(a));
		assert_true(send_frame(a) && take_frame(a->peer));
	}
	assert_int_equal(links, MESSAGE_MAX / FRAME);
	assert_in_range(a->bytes_sent, MESSAGE_MAX, MESSAGE_MAX + 500);
	run_until_idle(a);
}

TEST(the_receiver_learns_of_a_reply_behind_waiting_messages)
{
	struct end *a = *state;

	a->peer->paused = true;
	for (unsigned int lane = 0; lane < 2; lane++)
		for (unsigned int i = 0; i < (lane ? 20 : 2); i++)
			queue_send(a, lane, MESSAGE_MAX);
	run_until_idle(a);
	for (unsigned int lane = 0; lane < 2; lane++) {
		assert_false(session_delays_reply(&a->peer->session, lane));
		queue_as(a, lane, 2, WIRE_REPLY);
		queue_send(a, lane, 2);
		run_until_idle(a);
		assert_int_equal(a->peer->session.in[lane].ahead_of_reply, lane ? 20 : 2);
	}
	session_reset(&a->session, RMSG_CAUSE_CLOSED, 101);
}

/* The receiver keeps the message, so no replay would remind it of the goodbye. */
TEST(an_unclaimed_message_ends_the_session_on_the_next_link_too)
{
	struct end *a = *state;

	a->peer->has_no_callback = true;
	queue_send(a, 1, MESSAGE_MAX);
	while (send_frame(a))
		take_frame(a->peer);
	replace_link(a, 0);
	assert_true(a->peer->session.due & SESSION_DUE_GOODBYE);
	session_reset(&a->session, RMSG_CAUSE_CLOSED, 101);
	session_reset(&a->peer->session, RMSG_CAUSE_CLOSED, 201);
}

TEST(a_reset_tells_what_may_have_left)
{
	struct end *a = *state;

	queue_send(a, 1, 10);
	queue_send(a, 1, MESSAGE_MAX);
	queue_send(a, 1, 10);
	send_frame(a);
	session_unlink(&a->session);
	session_reset(&a->session, RMSG_CAUSE_EXPIRED, 101);
	assert_int_equal(a->outcomes[RMSG_OUTCOME_UNKNOWN], 2);
	assert_int_equal(a->outcomes[RMSG_NEVER_SENT], 1);
}

TEST(a_message_over_the_peers_limit_ends_the_session)
{
	struct end *a = *state;

	a->session.peer_max_message = 100;
	queue_send(a, 1, 100);
	queue_send(a, 1, 101);
	queue_send(a, 1, 100);
	assert_true(send_frame(a) && !send_frame(a) && !a->session.goodbye);
	run_until_idle(a);
	assert_int_equal(a->session.goodbye, RMSG_CAUSE_TOO_LARGE);
	assert_true(a->outcomes[RMSG_ACKNOWLEDGED] == 1 && a->peer->delivered[1] == 1);
	session_reset(&a->session, RMSG_CAUSE_TOO_LARGE, 101);
	assert_int_equal(a->outcomes[RMSG_NEVER_SENT], 2);
}

TEST(only_the_dropped_reply_goes_unacknowledged)
{
	struct end *a = *state;

	a->peer->drops_every = 5;
	queue_send(a, 1, 10);
	for (int i = 1; i <= 9; i++)
		queue_as(a, 1, 10, WIRE_REPLY);
	run_until_idle(a);
	assert_true(a->outcomes[RMSG_ACKNOWLEDGED] == 9 && a->outcomes[RMSG_OUTCOME_UNKNOWN] == 1);
}

TEST(replies_dropped_during_a_migration_go_unacknowledged)
{
	struct end *a = *state;

	run_until_idle(a);
	a->peer->drops_every = 1;
	for (int i = 0; i < 3; i++) {
		queue_as(a, 1, 10, WIRE_REPLY);
		assert_true(send_frame(a));
	}
	replace_link(a->peer, 3);
	run_until_idle(a);
	assert_int_equal(a->outcomes[RMSG_OUTCOME_UNKNOWN], 3);
}

/* The send's iovecs are replaced by one, while the cursor is within the last of them. */
TEST(a_send_that_is_copied_goes_on_where_it_was)
{
	struct end *a = *state;
	struct send *send = queue_send(a, 1, MESSAGE_MAX);
	const struct iovec data = { send->iov->iov_base, send->header.len[2] };

	for (int i = 0; i < 3; i++)
		send_frame(a);
	assert_int_equal(a->session.out[1].iov_index, 2);
	send->iov = &data;
	session_send_copied(&a->session, send);
	run_until_idle(a);
	assert_int_equal(a->outcomes[RMSG_ACKNOWLEDGED], 1);
}

TEST(any_damaged_fragment_stops_its_message)
{
	struct end *a = *state;

	queue_send(a, 1, MESSAGE_MAX);
	for (size_t damaged = 0; damaged < 5; damaged++) {
		const char *failure;
		size_t at;

		/* A replay first asks where to start. */
		if (damaged)
			assert_true(send_frame(a) && take_frame(a->peer) && send_frame(a->peer) &&
				    take_frame(a));
		while (send_frame(a))
			continue;
		for (size_t i = 0; i < damaged; i++)
			take_frame(a->peer);
		at = a->first;
		a->frames[at][a->lens[at] - WIRE_CHECK_SIZE - 1] ^= 1;
		failure = receive_frame(a->peer, a->frames[at], a->lens[at]);
		assert_contains(failure ? failure : "",
				"corrupt: message 0 of lane 1 failed its CRC32C");
		assert_int_equal(a->peer->delivered[1], 0);
		replace_link(a, 0);
	}
	run_until_idle(a);
	assert_int_equal(a->outcomes[RMSG_ACKNOWLEDGED], 1);
}

TEST(hellos_are_told_apart)
{
	struct end *a = *state;
	const struct session *b = &a->peer->session;
	struct wire_hello hello = { .nonce = 100 };

	session_hello(&a->session, &hello);
	assert_int_equal(session_classify_hello(b, &hello), SESSION_JOIN);
	hello.delivered[2] = 1;
	assert_false(session_can_join(b, &hello));
	hello.generation--;
	assert_int_equal(session_classify_hello(b, &hello), SESSION_STALE);
	hello.peer_cookie++;
	assert_int_equal(session_classify_hello(b, &hello), SESSION_UNKNOWN);
	hello = (struct wire_hello){ .nonce = 100, .cookie = 101, .generation = 1 };
	assert_int_equal(session_classify_hello(b, &hello), SESSION_RESTART);
	hello.cookie = 99;
	assert_int_equal(session_classify_hello(b, &hello), SESSION_STALE);
	hello.nonce = 5;
	assert_int_equal(session_classify_hello(b, &hello), SESSION_RESTART);
}

TEST(a_peer_that_breaks_the_rules_is_named)
{
	static const struct {
		uint64_t value;
		const char *words;
		enum wire_kind kind;
		uint32_t total;
		uint32_t arg;
	} cases[] = {
		{ 1, "never sent", WIRE_ACK, 0, 0 },
		{ 1, "not in flight", WIRE_RESUME, 0, 4096 },
		{ 0, "of no message", WIRE_FRAGMENT, 0, 0 },
		{ 0, "unknown kind", WIRE_RDMA_STATUS + 1, 0, 0 },
		{ 1, "lowered its grant", WIRE_GRANT, 0, 0 },
		{ WIRE_WINDOW_MIN + 1, "but had only", WIRE_RETURN, 0, 0 },
		{ 0, "declined message 0 of lane 0, which is not in flight", WIRE_DECLINE, 0, 0 },
		{ 0, "but it was not", WIRE_DECLINE_ACK, 0, 0 },
		{ UINT32_MAX, "repeated", WIRE_BEGIN, 0, 0 },
		{ 0, "without RDMA READ", WIRE_RENDEZVOUS, 0, 0 },
		{ 1, "skipped", WIRE_BEGIN, 0, 0 },
		{ 0, "ms_max_message_size", WIRE_BEGIN, MESSAGE_MAX + 1, 0 },
		{ 0, "of 1 bytes starts with 2", WIRE_BEGIN, 1, 2 },
	};
	struct end *a = *state;

	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		const struct wire_header header = { .len = { cases[i].total } };
		uint8_t frame[FRAME] = { 0 };
		struct wire_writer writer;
		const char *violation;

		wire_begin(&writer, frame, FRAME);
		if (cases[i].kind == WIRE_BEGIN)
			wire_put_begin(&writer, &header, cases[i].value, cases[i].arg, 0);
		else if (cases[i].kind == WIRE_RENDEZVOUS)
			wire_put_rendezvous(&writer, &(struct wire_header){ .len[2] = 1 }, 0, 0, 0,
					    &(struct wire_remote){ 0 });
		else
			wire_put_record(&writer, cases[i].kind, 0, cases[i].arg, cases[i].value);
		wire_put_bulk(&writer, pattern, cases[i].kind == WIRE_BEGIN ? cases[i].arg : 0);
		violation =
			receive_frame(a, frame, wire_end(&writer, 0, &(struct wire_stream){ 0 }));
		assert_contains(violation ? violation : "", cases[i].words);
		assert_int_equal(a->allocated, 0);
	}
}

int main(void)
{
	return RUN_TESTS(.before_each = set_up, .after_each = tear_down);
}
