/* Requests: each has one outcome, whatever becomes of its reply. */
#include "tests/contract/scenarios/scenario.h"

#define ASKED_MAX 200
#define TIMEOUT (2 * SECONDS)
#define LARGE (256 * KIB)

struct ask {
	struct stream *stream;
	uint64_t asked_at, done_at;
	size_t reply_len;
	unsigned int sends, dones;
	/* What the node had been told by then. */
	unsigned int endings;
	enum rmsg_outcome outcome;
	enum rmsg_cause cause;
	bool replied;
};

static struct ask asks[ASKED_MAX];
static unsigned int ask_count, done_count;
/* The requests that have arrived, each under its number in `asks`. */
static uint64_t tids[ASKED_MAX];
static unsigned int heard_count;

static void on_sent(void *arg, enum rmsg_outcome outcome, enum rmsg_cause cause)
{
	struct ask *ask = arg;

	(void)outcome;
	(void)cause;
	check_equal(ask->sends++, 0);
}

static void on_done(void *arg, const struct rmsg_message *reply, enum rmsg_outcome outcome,
		    enum rmsg_cause cause)
{
	struct ask *ask = arg;
	const struct node *node = ask->stream->node;

	callback_begin(ask->stream->connection);
	check_equal(ask->dones++, 0);
	check(ask->sends || (cause == RMSG_CAUSE_TIMED_OUT && outcome == RMSG_OUTCOME_UNKNOWN));
	check_equal(!reply, !!cause);
	if (reply) {
		const void *data = rmsg_message_data(reply, &ask->reply_len);

		check_equal(rmsg_message_type(reply), ask - asks);
		check(!memcmp(data, noise(ask->reply_len), ask->reply_len));
	}
	ask->replied = reply;
	ask->outcome = outcome;
	ask->cause = cause;
	ask->done_at = stage_now();
	ask->endings = node->resets + node->remote_resets + node->closes;
	done_count++;
	callback_end();
}

static struct ask *ask_with(struct stream *stream, uint64_t timeout, size_t len)
{
	struct ask *ask = &asks[ask_count];
	const struct rmsg_outgoing request = { .size = sizeof(request),
					       .type = (uint16_t)ask_count++,
					       .data = noise(len),
					       .data_len = len,
					       .sent = on_sent,
					       .sent_arg = ask };

	*ask = (struct ask){ .stream = stream, .asked_at = stage_now() };
	as(stream->node,
	   check_ok(rmsg_request(stream->connection, &request, timeout, on_done, ask)));
	return ask;
}

static void hear(struct node *node, struct rmsg_connection *connection,
		 const struct rmsg_message *message)
{
	(void)node;
	(void)connection;
	check(rmsg_message_is_request(message) && !tids[rmsg_message_type(message)]);
	tids[rmsg_message_type(message)] = rmsg_message_tid(message);
	heard_count++;
}

static struct rmsg_outgoing reply_to(const struct ask *ask, size_t len)
{
	return (struct rmsg_outgoing){ .size = sizeof(struct rmsg_outgoing),
				       .type = (uint16_t)(ask - asks),
				       .flags = RMSG_SEND_REPLY,
				       .priority = (enum rmsg_priority)((ask - asks) % 4 - 1),
				       .tid = tids[ask - asks],
				       .data = noise(len),
				       .data_len = len };
}

static void answer(struct stream *stream, const struct ask *ask, size_t len)
{
	const struct rmsg_outgoing reply = reply_to(ask, len);

	as(stream->node, check_ok(rmsg_send(stream->connection, &reply)));
}

static void answer_at_once(struct node *node, struct rmsg_connection *connection,
			   const struct rmsg_message *message)
{
	struct rmsg_outgoing reply;

	hear(node, connection, message);
	reply = reply_to(&asks[rmsg_message_type(message)], 10);
	check_ok(rmsg_send(connection, &reply));
}

static struct pair start_asking(enum pairing pairing, const char *options)
{
	const struct pair pair = start_pair(pairing, options);

	pair.server->on_message = pair.client->on_message = hear;
	return pair;
}

static void check_failed(const struct ask *ask, enum rmsg_outcome outcome, enum rmsg_cause cause)
{
	check(ask->dones && !ask->replied);
	check_equal(ask->outcome, outcome);
	check_equal(ask->cause, cause);
}

static void requests_are_answered_in_any_order(void)
{
	const struct pair pair = start_asking(PEERS, NEVER_SILENT ONE_TRY);

	for (unsigned int i = 0; i < ASKED_MAX; i++)
		ask_with(i % 2 ? pair.back : pair.out, i % 3 ? UINT64_MAX : 0, i);
	await(heard_count == ASKED_MAX);
	for (unsigned int i = ASKED_MAX; i--;)
		answer(i % 2 ? pair.out : pair.back, &asks[i], i % 50 ? i : LARGE);
	await(done_count == ASKED_MAX);
	for (unsigned int i = 0; i < ASKED_MAX; i++)
		check(asks[i].replied && asks[i].reply_len == (i % 50 ? i : LARGE));
	check_equal(heard_count, ASKED_MAX);
}

static void requests_to_itself(void)
{
	struct node *node = start_server(PEERS, NULL);
	struct stream *self =
		stream_dial(node, node->messenger, (struct rmsg_peer){ .name = "osd.0" });

	node->on_message = answer_at_once;
	ask_with(self, 0, 1);
	await(done_count);
	check(asks[0].replied && heard_count == 1);
}

/* The second request takes the first one's place, and must not be given its reply. */
static void requests_time_out_and_late_replies_are_dropped(void)
{
	const struct pair pair = start_asking(LOSSLESS, NEVER_SILENT ONE_TRY);
	const struct ask *first = ask_with(pair.out, backend->patience, 1);
	const struct ask *second;

	await(first->sends);
	await_timeout(backend->patience, first->dones);
	check_failed(first, RMSG_ACKNOWLEDGED, RMSG_CAUSE_TIMED_OUT);
	check_at_least(first->done_at - first->asked_at, backend->patience);
	second = ask_with(pair.out, backend->patience, 1);
	await(second->sends);
	answer(pair.back, first, LARGE);
	await(node_counter(pair.client, "replies_dropped") == 1);
	check(!second->dones);
	answer(pair.back, second, 1);
	answer(pair.back, second, 2);
	await(node_counter(pair.client, "replies_dropped") == 2);
	pass_time(2 * backend->patience);
	check(second->replied && second->reply_len == 1 && heard_count == 2);
	check_equal(node_counter(pair.client, "requests_timed_out"), 1);
	check_unbroken(&pair);
}

/* The first fills the window, so the others stay in the queue. */
static void requests_that_time_out_in_the_queue_are_never_sent(void)
{
	const struct pair pair = start_asking(LOSSLESS, NEVER_SILENT "ms_window_bytes=64K");
	const struct ask *begun, *queued, *patient, *last;

	node_hold(pair.server);
	begun = ask_with(pair.out, TIMEOUT, LARGE);
	queued = ask_with(pair.out, TIMEOUT, 1);
	patient = ask_with(pair.out, 0, 1);
	last = ask_with(pair.out, TIMEOUT, 1);
	await_timeout(TIMEOUT, done_count == 3);
	check_failed(begun, RMSG_OUTCOME_UNKNOWN, RMSG_CAUSE_TIMED_OUT);
	check_failed(queued, RMSG_NEVER_SENT, RMSG_CAUSE_TIMED_OUT);
	check_failed(last, RMSG_NEVER_SENT, RMSG_CAUSE_TIMED_OUT);
	check(!begun->sends);
	last = ask_with(pair.out, 0, 1);
	pair.server->on_message = answer_at_once;
	node_release(pair.server);
	await(patient->replied && last->replied && node_counter(pair.client, "replies_dropped"));
	check(begun->sends && heard_count == 3);
}

static void requests_survive_a_lossless_link(void)
{
	const struct pair pair = start_asking(LOSSLESS, NULL);
	const struct ask *ask = ask_with(pair.out, 0, 1);

	await(ask->sends);
	fall_silent(pair.server, pair.client);
	answer(pair.back, ask, 100);
	node_release(pair.server);
	await(ask->dones);
	check(ask->replied);
	check_unbroken(&pair);
}

static void requests_end_with_a_lossy_link(void)
{
	const struct pair pair = start_asking(LOSSY, NULL);
	const struct ask *heard = ask_with(pair.out, 0, 1);
	const struct ask *unheard;

	await(heard->sends);
	node_hold(pair.server);
	unheard = ask_with(pair.out, 100 * KEEPALIVE_TIMEOUT, 1);
	fall_silent(pair.server, pair.client);
	check_failed(heard, RMSG_ACKNOWLEDGED, RMSG_CAUSE_SILENT);
	check_failed(unheard, RMSG_OUTCOME_UNKNOWN, RMSG_CAUSE_SILENT);
	check(!heard->endings && !unheard->endings && pair.client->resets);
}

/* With nothing to send, a lossless peer would otherwise stand by and never hear of the restart. */
static void requests_end_when_a_peer_restarts(void)
{
	const struct pair pair = start_asking(PEERS, NULL);
	const struct ask *ask = ask_with(pair.out, 0, 1);

	await(ask->sends);
	node_restart(pair.server);
	await(pair.client->remote_resets);
	check_failed(ask, RMSG_ACKNOWLEDGED, RMSG_CAUSE_PEER_RESET);
	check(!ask->endings);
}

static void requests_of_a_restarted_peer_get_no_old_reply(void)
{
	const struct pair pair = start_asking(PEERS, NULL);
	const struct ask *before = ask_with(pair.out, 0, 1);
	const struct ask *after;
	struct node *again;

	await(before->sends);
	again = node_restart(pair.client);
	check_failed(before, RMSG_ACKNOWLEDGED, RMSG_CAUSE_SHUTDOWN);
	after = ask_with(stream_to(again, pair.server), 0, 1);
	await(after->sends);
	answer(pair.back, before, 1);
	await(node_counter(again, "replies_dropped"));
	check(!after->dones);
	answer(pair.back, after, 1);
	await(after->replied);
}

static void requests_end_before_closed(void)
{
	const struct pair pair = start_asking(LOSSLESS, NULL);
	const struct rmsg_outgoing plain = { .size = sizeof(plain) };
	const struct ask *heard = ask_with(pair.out, UINT64_MAX, 1);
	const struct ask *queued;

	await(heard->sends);
	queued = ask_with(pair.out, TIMEOUT, 1);
	stream_call(pair.out, rmsg_connection_mark_down);
	await(pair.client->closes);
	check_failed(heard, RMSG_ACKNOWLEDGED, RMSG_CAUSE_CLOSED);
	check_failed(queued, RMSG_NEVER_SENT, RMSG_CAUSE_CLOSED);
	check_equal(rmsg_request(pair.out->connection, &plain, 0, on_done, NULL), -ENOTCONN);
	pass_time(2 * TIMEOUT);
}

static void requests_that_are_refused_have_no_outcome(void)
{
	const struct pair pair = start_asking(LOSSLESS, NEVER_SILENT "ms_send_queue_bytes=64K");
	struct rmsg_connection *connection = pair.out->connection;
	const struct rmsg_outgoing plain = { .size = sizeof(plain) };
	const struct rmsg_outgoing numbered = { .size = sizeof(plain), .tid = 1 };
	const struct rmsg_outgoing reply = { .size = sizeof(plain), .flags = RMSG_SEND_REPLY };

	ask_with(pair.out, 0, LARGE);
	node_enter(pair.client);
	check_equal(rmsg_request(connection, &plain, 1, on_done, NULL), -EAGAIN);
	check_equal(rmsg_request(connection, &plain, 1, NULL, NULL), -EINVAL);
	check_equal(rmsg_request(connection, NULL, 1, on_done, NULL), -EINVAL);
	check_equal(rmsg_request(connection, &numbered, 1, on_done, NULL), -EINVAL);
	check_equal(rmsg_request(connection, &reply, 1, on_done, NULL), -EINVAL);
	node_leave();
	await(pair.client->writables);
	pass_time(TIMEOUT);
	check_equal(done_count, 0);
}

static void *placed_for;

static void note_placement(struct rmsg_placement *placement)
{
	placed_for = placement->request_arg;
}

/* A region is registered at its first use, so only a later reply is read. */
static void requests_take_replies_without_a_copy(void)
{
	const struct pair pair = start_asking(LOSSLESS, NULL);
	struct rmsg_region *region;

	pair.client->on_place = note_placement;
	as(pair.server, check_ok(rmsg_region_alloc(pair.server->context, LARGE, &region)));
	memcpy(rmsg_region_bytes(region, NULL), noise(LARGE), LARGE);
	do {
		const struct ask *ask = ask_with(pair.out, 0, 1);
		struct rmsg_outgoing reply;

		await(ask->sends);
		reply = reply_to(ask, LARGE);
		reply.data = rmsg_region_bytes(region, NULL);
		reply.region = region;
		as(pair.server, check_ok(rmsg_send(pair.back->connection, &reply)));
		await(ask->dones);
		check(ask->reply_len == LARGE && placed_for == ask && ask_count < ASKED_MAX);
		linger();
	} while (backend->reads && !node_counter(pair.client, "rdma_bytes_read"));
	as(pair.server, rmsg_region_release(region));
}

const struct scenario request_scenarios[] = {
	SCENARIO(requests_are_answered_in_any_order),
	SCENARIO(requests_to_itself),
	SCENARIO(requests_time_out_and_late_replies_are_dropped),
	SCENARIO(requests_that_time_out_in_the_queue_are_never_sent),
	SCENARIO(requests_survive_a_lossless_link),
	SCENARIO(requests_end_with_a_lossy_link),
	SCENARIO(requests_end_when_a_peer_restarts),
	SCENARIO(requests_of_a_restarted_peer_get_no_old_reply),
	SCENARIO(requests_end_before_closed),
	SCENARIO(requests_that_are_refused_have_no_outcome),
	SCENARIO(requests_take_replies_without_a_copy),
	{ 0 },
};
