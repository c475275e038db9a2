/* Two sessions with nothing but queues of frames between them. */
#include "tests/unit/unit.h"

#include <stdlib.h>

#include <rmsg/transport.h>

#include "transport/session/session.h"

#define FRAME RMSG_FRAME_MIN
#define IN_FLIGHT 16
#define MESSAGE_MAX 9000

struct end {
	struct session session;
	struct counters counters;
	bool paused;
	bool out_of_memory;
	size_t allocated;
	/* By lane. A message's tid is its number there. */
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
	struct iovec pieces[3];
};

static uint8_t pattern[MESSAGE_MAX + 256];

static struct end *end_of(struct session *session)
{
	return (struct end *)session;
}

static bool deliver(struct session *session, struct rmsg_message *message)
{
	const struct wire_header *header = &message->header;
	struct end *end = end_of(session);

	if (end->paused)
		return false;
	assert_int_equal(header->tid, end->delivered[header->lane]++);
	assert_memory_equal(message->bytes, pattern + header->tid % 256, wire_header_total(header));
	end->last_lane = header->lane;
	return true;
}

static struct rmsg_message *allocate(struct session *session, const struct wire_header *header,
				     bool offered)
{
	struct rmsg_message *message;

	assert_false(offered);
	if (end_of(session)->out_of_memory ||
	    (end_of(session)->paused &&
	     session->held_bytes + session_cost(wire_header_total(header)) > SESSION_HOLD_BYTES))
		return NULL;
	message = test_malloc(sizeof(*message) + wire_header_total(header));
	*message = (struct rmsg_message){ .header = *header, .bytes = (uint8_t *)(message + 1) };
	message->data = message->bytes + header->len[0] + header->len[1];
	end_of(session)->allocated++;
	return message;
}

static void release(struct session *session, struct rmsg_message *message)
{
	end_of(session)->allocated--;
	test_free(message);
}

static void complete(struct session *session, struct send *send, enum rmsg_outcome outcome,
		     enum rmsg_cause cause)
{
	struct end *end = end_of(session);
	unsigned int lane = send->header.lane;

	assert_true((outcome == RMSG_ACKNOWLEDGED) == (cause == RMSG_CAUSE_NONE));
	if (outcome == RMSG_ACKNOWLEDGED) {
		assert_int_equal(send->header.tid, end->acknowledged[lane]++);
		assert_true(send->header.tid < end->peer->delivered[lane]);
	}
	end->outcomes[outcome]++;
	test_free(send);
}

static void queue(struct end *end, unsigned int lane, uint32_t total)
{
	struct test_send *own = test_malloc(sizeof(*own));
	uint64_t tid = end->queued[lane]++;
	uint8_t *bytes = pattern + tid % 256;
	uint32_t part = total / 5;
	uint8_t *data = bytes + part + part;

	own->pieces[0] = (struct iovec){ data, part };
	own->pieces[1] = (struct iovec){ NULL, 0 };
	own->pieces[2] = (struct iovec){ data + part, total - 3 * part };
	own->send = (struct send){
		.header = { .tid = tid, .len = { part, part, total - 2 * part }, .lane = lane },
		.total = total,
		.front = bytes,
		.middle = bytes + part,
		.pieces = own->pieces,
	};
	session_queue(&end->session, &own->send);
}

static bool send_frame(struct end *end)
{
	size_t at = (end->first + end->count) % IN_FLIGHT;
	struct session_news news = { 0 };
	struct wire_writer writer;
	unsigned int flags;

	if (end->count == IN_FLIGHT || !session_has_output(&end->session))
		return false;
	wire_begin(&writer, end->frames[at], FRAME);
	flags = session_fill(&end->session, &writer, &news);
	end->lens[at] = wire_end(&writer, flags, 0);
	assert_true(end->lens[at] <= FRAME);
	end->count++;
	return true;
}

static const char *receive(struct end *end, const uint8_t *frame, size_t len)
{
	struct session_news news = { 0 };
	struct wire_reader reader;

	assert_int_equal(wire_open(&reader, frame, len, 0), 0);
	session_receive(&end->session, &reader, &news);
	return news.violation;
}

static bool take_frame(struct end *end)
{
	struct end *from = end->peer;

	if (!from->count)
		return false;
	assert_null(receive(end, from->frames[from->first], from->lens[from->first]));
	from->first = (from->first + 1) % IN_FLIGHT;
	from->count--;
	return true;
}

/* What the messenger does when it has room again, and when its timer for acknowledgements fires. */
static void catch_up(struct end *end)
{
	int lane;

	session_deliver_held(&end->session);
	if (!end->paused && (lane = session_declined_lane(&end->session)) >= 0)
		session_resume(&end->session, (unsigned int)lane, 4096);
	if (end->session.ack_due)
		end->session.due |= SESSION_DUE_ACKS;
}

static void settle(struct end *a)
{
	do {
		catch_up(a);
		catch_up(a->peer);
	} while (send_frame(a) || send_frame(a->peer) || take_frame(a) || take_frame(a->peer));
}

/* The old link may go on delivering to the dialler after its hello has been written. */
static void relink(struct end *dialler, size_t late_frames)
{
	struct end *listener = dialler->peer;
	struct wire_hello hello = { .nonce = dialler->session.cookie };
	struct wire_hello welcome = { .nonce = listener->session.cookie };

	session_hello(&dialler->session, &hello);
	while (late_frames--)
		take_frame(dialler);
	dialler->count = listener->count = 0;
	assert_int_equal(session_judge(&listener->session, &hello), SESSION_JOIN);
	assert_true(session_can_join(&listener->session, &hello));
	session_join(&listener->session, &hello);
	session_welcome(&listener->session, &welcome);
	assert_true(session_can_join(&dialler->session, &welcome));
	session_join(&dialler->session, &welcome);
}

static int set_up(void **state)
{
	static const struct session_hooks hooks = {
		.deliver = deliver, .allocate = allocate, .release = release, .complete = complete
	};
	const struct session_limits limits = { .window = 65536, .max_message = MESSAGE_MAX };
	struct end *ends = test_calloc(2, sizeof(*ends));
	uint64_t seed = 7;

	for (size_t i = 0; i < sizeof(pattern); i++)
		pattern[i] = (uint8_t)unit_random(&seed);
	for (size_t i = 0; i < 2; i++) {
		session_init(&ends[i].session, &hooks, &ends[i].counters, limits, 100 * (i + 1));
		ends[i].peer = &ends[1 - i];
	}
	relink(ends, 0);
	*state = ends;
	return 0;
}

static int tear_down(void **state)
{
	struct end *ends = *state;

	for (size_t i = 0; i < 2; i++) {
		session_reset(&ends[i].session, RMSG_CAUSE_CLOSED, 999);
		assert_int_equal(ends[i].allocated, 0);
	}
	test_free(ends);
	return 0;
}

static void act(struct end *end, uint64_t *seed)
{
	uint64_t roll = unit_random(seed) % 1000;
	uint64_t random = unit_random(seed);

	if (roll < 100)
		queue(end, random % WIRE_LANES,
		      (random >> 8) % (random & 16 ? MESSAGE_MAX + 1 : 100));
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
		session_drop_held(&end->session);
	else
		relink(end, random % 8);
}

static void everything_arrives_once_whatever_happens(void **state)
{
	struct end *ends = *state;

	for (uint64_t run = 1; run <= 100; run++) {
		uint64_t seed = run;

		for (int step = 0; step < 3000; step++)
			act(&ends[unit_random(&seed) % 2], &seed);
		ends[0].paused = ends[1].paused = false;
		ends[0].out_of_memory = ends[1].out_of_memory = false;
		settle(ends);
		for (size_t i = 0; i < 2; i++)
			assert_memory_equal(ends[i].acknowledged, ends[i].queued,
					    sizeof(ends->queued));
	}
	/* The run did reach the paths that it is meant to. */
	assert_true(ends->counters.values[COUNTER_messages_replayed] > 100);
	assert_true(ends->counters.values[COUNTER_messages_duplicate] > 10);
	assert_true(ends->counters.values[COUNTER_messages_declined] > 100);
}

static void an_urgent_message_passes_a_large_one(void **state)
{
	struct end *a = *state;

	queue(a, 0, MESSAGE_MAX);
	send_frame(a);
	queue(a, 3, 10);
	send_frame(a);
	take_frame(a->peer);
	take_frame(a->peer);
	assert_true(a->peer->delivered[3] == 1 && a->peer->delivered[0] == 0);
	settle(a);
	assert_int_equal(a->outcomes[RMSG_ACKNOWLEDGED], 2);
}

static void small_messages_share_a_frame_and_need_no_memory(void **state)
{
	struct end *a = *state;

	a->peer->out_of_memory = true;
	for (int i = 0; i < 20; i++)
		queue(a, 1, 64);
	assert_true(send_frame(a) && !send_frame(a));
	take_frame(a->peer);
	assert_int_equal(a->peer->delivered[1], 20);
	settle(a);
}

static void unpacked_messages_take_a_frame_each(void **state)
{
	struct end *a = *state;

	a->session.limits.unpacked = true;
	for (unsigned int i = 0; i < 6; i++)
		queue(a, i % 2, 64);
	for (uint64_t frames = 1; frames <= 6; frames++) {
		assert_true(send_frame(a) && take_frame(a->peer));
		assert_int_equal(a->peer->delivered[0] + a->peer->delivered[1], frames);
	}
	settle(a);
	assert_int_equal(a->outcomes[RMSG_ACKNOWLEDGED], 6);
}

static void the_window_and_the_hold_bound_a_paused_receiver(void **state)
{
	struct end *a = *state;

	a->peer->paused = true;
	for (int i = 0; i < 200; i++)
		queue(a, 1, 1000);
	settle(a);
	assert_in_range(a->peer->session.held_bytes, 1, SESSION_HOLD_BYTES);
	assert_int_equal(a->session.out[1].begun, 65536 / session_cost(1000) + 1);
	assert_int_equal(a->outcomes[RMSG_ACKNOWLEDGED], 0);
	a->peer->paused = false;
	settle(a);
	assert_int_equal(a->outcomes[RMSG_ACKNOWLEDGED], 200);
}

static void a_reset_tells_what_may_have_left(void **state)
{
	struct end *a = *state;

	queue(a, 1, 10);
	queue(a, 1, MESSAGE_MAX);
	queue(a, 1, 10);
	send_frame(a);
	session_unlink(&a->session);
	session_reset(&a->session, RMSG_CAUSE_EXPIRED, 101);
	assert_int_equal(a->outcomes[RMSG_OUTCOME_UNKNOWN], 2);
	assert_int_equal(a->outcomes[RMSG_NEVER_SENT], 1);
}

static void a_message_over_the_peers_limit_leaves_no_gap(void **state)
{
	struct end *a = *state;

	a->session.peer_max_message = 100;
	queue(a, 1, 101);
	a->queued[1] = 0;
	queue(a, 1, 100);
	settle(a);
	assert_true(a->outcomes[RMSG_NEVER_SENT] == 1 && a->outcomes[RMSG_ACKNOWLEDGED] == 1);
}

static void hellos_are_told_apart(void **state)
{
	struct end *a = *state;
	const struct session *b = &a->peer->session;
	struct wire_hello hello = { .nonce = 100 };

	session_hello(&a->session, &hello);
	assert_int_equal(session_judge(b, &hello), SESSION_JOIN);
	hello.delivered[2] = 1;
	assert_false(session_can_join(b, &hello));
	hello.generation--;
	assert_int_equal(session_judge(b, &hello), SESSION_STALE);
	hello.peer_cookie++;
	assert_int_equal(session_judge(b, &hello), SESSION_UNKNOWN);
	hello = (struct wire_hello){ .nonce = 100, .cookie = 101, .generation = 1 };
	assert_int_equal(session_judge(b, &hello), SESSION_RESTART);
	hello.cookie = 99;
	assert_int_equal(session_judge(b, &hello), SESSION_STALE);
	hello.nonce = 5;
	assert_int_equal(session_judge(b, &hello), SESSION_RESTART);
}

static void a_peer_that_breaks_the_rules_is_named(void **state)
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
		{ 0, "unknown kind", WIRE_HELLO, 0, 0 },
		{ 0, "offer that it may not", WIRE_OFFER, 0, 0 },
		{ 1, "skipped", WIRE_MESSAGE, 0, 0 },
		{ 0, "ms_max_message_size", WIRE_MESSAGE, MESSAGE_MAX + 1, 0 },
		{ 0, "do not add up", WIRE_MESSAGE, 1, 2 },
	};
	struct end *a = *state;

	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		const struct wire_header header = { .len = { cases[i].total } };
		uint8_t frame[FRAME] = { 0 };
		struct wire_writer writer;
		const char *violation;

		wire_begin(&writer, frame, FRAME);
		if (cases[i].kind == WIRE_MESSAGE)
			wire_put_message(&writer, &header, cases[i].value, cases[i].arg);
		else if (cases[i].kind == WIRE_OFFER)
			wire_put_offer(&writer, &(struct wire_header){ .len[2] = 1 }, 0,
				       &(struct wire_remote){ 0 });
		else
			wire_put_record(&writer, cases[i].kind, 0, cases[i].arg, cases[i].value);
		wire_put_payload(&writer, wire_has_payload(cases[i].kind) ? cases[i].arg : 0);
		violation = receive(a, frame, wire_end(&writer, 0, 0));
		assert_contains(violation ? violation : "", cases[i].words);
		assert_int_equal(a->allocated, 0);
	}
}

#define session_test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		session_test(everything_arrives_once_whatever_happens),
		session_test(an_urgent_message_passes_a_large_one),
		session_test(small_messages_share_a_frame_and_need_no_memory),
		session_test(unpacked_messages_take_a_frame_each),
		session_test(the_window_and_the_hold_bound_a_paused_receiver),
		session_test(a_reset_tells_what_may_have_left),
		session_test(a_message_over_the_peers_limit_leaves_no_gap),
		session_test(hellos_are_told_apart),
		session_test(a_peer_that_breaks_the_rules_is_named),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
