/*
 * One session, whose peer is the input: a script of frames that arrive, among the things that the
 * application and the link may do between them. Frames get true checksums, unless they come raw.
 */
#include <stdlib.h>

#include <rmsg/transport.h>

#include "tests/fuzz/script.h"
#include "transport/session/session.h"

#define MESSAGE_MAX 9000
#define FRAME 4096
#define SENDS_MAX 64
/* What the application sends is never this. */
#define POISON 0xff

enum step {
	STEP_FRAME,
	STEP_RAW_FRAME,
	/* The lane and whether to offer, and the size. */
	STEP_SEND,
	STEP_FILL,
	/* A mask of enum mood. */
	STEP_MOOD,
	STEP_CATCH_UP,
	STEP_FETCHED,
	STEP_TICK,
	/* The peer's cookie, the generation, and what it has had of each lane. */
	STEP_HELLO,
	STEPS,
};

enum mood {
	MOOD_PAUSED = 1,
	MOOD_NO_ROOM = 2,
	MOOD_OTHERS_WAIT = 4,
	MOOD_CANNOT_EXPOSE = 8,
};

struct own_send {
	struct send send;
	struct iovec piece;
	bool completed;
};

static struct end {
	struct session session;
	struct counters counters;
	bool linked;
	uint8_t mood;
	size_t allocated;
	uint64_t delivered[WIRE_LANES];
	struct own_send sends[SENDS_MAX];
	size_t send_count;
	/* How many of each lane's messages have been seen to begin, and have been acknowledged. */
	uint64_t begun[WIRE_LANES];
	uint64_t acknowledged[WIRE_LANES];
} end;

static const uint8_t zeros[MESSAGE_MAX];

static bool deliver(struct session *session, struct rmsg_message *message)
{
	const struct wire_header *header = &message->header;

	(void)session;
	REQUIRE(wire_header_total(header) <= MESSAGE_MAX && !message->reading);
	if (end.mood & MOOD_PAUSED)
		return false;
	/* Copied, so that a sanitizer checks each segment's bounds. */
	free(fuzz_copy(message->bytes, header->len[0] + header->len[1]));
	free(fuzz_copy(message->data, header->len[2]));
	end.delivered[header->lane]++;
	fuzz_accepted();
	return true;
}

static struct rmsg_message *allocate(struct session *session, const struct wire_header *header,
				     bool offered)
{
	struct rmsg_message *message;

	REQUIRE(wire_header_total(header) <= MESSAGE_MAX && (!offered || session->offers));
	if (end.mood & MOOD_NO_ROOM)
		return NULL;
	message = calloc(1, sizeof(*message));
	REQUIRE(message);
	message->header = *header;
	message->bytes = fuzz_copy(zeros, header->len[0] + header->len[1]);
	message->data = fuzz_copy(zeros, header->len[2]);
	end.allocated++;
	return message;
}

static void release(struct session *session, struct rmsg_message *message)
{
	(void)session;
	end.allocated--;
	free(message->bytes);
	free(message->data);
	free(message);
}

static void fetch(struct session *session, struct rmsg_message *message,
		  const struct wire_remote *remote)
{
	(void)remote;
	REQUIRE(message->header.len[2]);
	REQUIRE(session->in[message->header.lane].reads <= WIRE_OFFERS_PER_LANE);
}

static enum wire_exposure expose(struct session *session, struct send *send,
				 struct wire_remote *remote)
{
	REQUIRE(session->offers && send->may_offer);
	if (end.mood & MOOD_CANNOT_EXPOSE && !send->exposure)
		return WIRE_EXPOSURE_REFUSED;
	send->exposure = 1;
	*remote = (struct wire_remote){ 0 };
	return WIRE_EXPOSURE_OPEN;
}

static void withdraw(struct session *session, struct send *send)
{
	(void)session;
	REQUIRE(send->exposure);
}

/* Once, with its data closed to the peer; and acknowledged only if it was sent. */
static void complete(struct session *session, struct send *send, enum rmsg_outcome outcome,
		     enum rmsg_cause cause)
{
	struct own_send *own = container_of(send, struct own_send, send);
	unsigned int lane = send->header.lane;

	(void)session;
	REQUIRE(!own->completed && !send->exposure);
	REQUIRE((outcome == RMSG_ACKNOWLEDGED) == (cause == RMSG_CAUSE_NONE));
	own->completed = true;
	if (outcome == RMSG_ACKNOWLEDGED) {
		REQUIRE(end.acknowledged[lane]++ < end.begun[lane]);
		fuzz_accepted();
	}
}

static void queue(struct script *script)
{
	uint8_t how = script_byte(script);
	uint32_t total = script_byte(script) * (MESSAGE_MAX / UINT8_MAX);
	uint32_t part = total / 5;
	struct own_send *own;

	if (end.send_count == SENDS_MAX)
		return;
	own = &end.sends[end.send_count++];
	own->piece = (struct iovec){ (void *)zeros, total - 2 * part };
	own->send = (struct send){
		.header = { .len = { part, part, total - 2 * part }, .lane = how % WIRE_LANES },
		.total = total,
		.may_offer = total && how & WIRE_LANES,
		.front = zeros,
		.middle = zeros,
		.pieces = &own->piece,
	};
	session_queue(&end.session, &own->send);
}

/* Whatever the peer has said, what goes out is well formed, and no byte of it is left over. */
static void fill(void)
{
	static struct wire_writer writer;
	static uint8_t frame[FRAME];
	struct session_news news = { 0 };
	struct wire_record record;
	struct wire_reader reader;
	size_t len;
	int found;

	memset(frame, POISON, sizeof(frame));
	wire_begin(&writer, frame, sizeof(frame));
	len = wire_end(&writer, session_fill(&end.session, &writer, &news), WIRE_CHECK_ALL);
	REQUIRE(len <= sizeof(frame) && !wire_open(&reader, frame, len, WIRE_CHECK_ALL));
	REQUIRE(!memchr(frame, POISON, (size_t)(reader.table - frame)));
	while ((found = wire_next(&reader, &record))) {
		uint64_t *begun;

		REQUIRE(found > 0);
		begun = &end.begun[record.header.lane];
		if (record.kind == WIRE_ACK)
			REQUIRE(record.value == end.delivered[record.header.lane]);
		if (record.kind != WIRE_MESSAGE && record.kind != WIRE_OFFER)
			continue;
		REQUIRE(record.value <= *begun);
		*begun += record.value == *begun;
	}
}

static void receive(const uint8_t *bytes, size_t len, unsigned int checks)
{
	uint8_t *frame = fuzz_copy(bytes, len);
	struct session_news news = { 0 };
	struct wire_reader reader;

	if (end.linked && !wire_open(&reader, frame, len, checks))
		session_receive(&end.session, &reader, &news);
	if (news.violation || news.goodbye) {
		session_unlink(&end.session);
		end.linked = false;
		REQUIRE(!end.allocated);
	}
	free(frame);
}

static void catch_up(void)
{
	int lane;

	session_deliver_held(&end.session);
	lane = session_declined_lane(&end.session);
	if (lane >= 0)
		session_resume(&end.session, (unsigned int)lane, FRAME);
}

static void finish_read(unsigned int lane)
{
	struct rmsg_message *message = end.session.in[lane].first;

	while (message && !message->reading)
		message = message->next;
	if (message)
		session_fetched(&end.session, message);
}

static void reset(void)
{
	session_reset(&end.session, RMSG_CAUSE_PEER_RESET, end.session.cookie + 1);
	for (size_t i = 0; i < end.send_count; i++)
		REQUIRE(end.sends[i].completed);
	REQUIRE(!end.allocated);
	memset(end.delivered, 0, sizeof(end.delivered));
	memset(end.begun, 0, sizeof(end.begun));
	memset(end.acknowledged, 0, sizeof(end.acknowledged));
	end.linked = false;
}

static void greet(struct script *script)
{
	uint8_t how = script_byte(script);
	struct wire_hello hello = { .nonce = 1U + (how & 1),
				    .features = how & 2 ? 0 : WIRE_FEATURE_OFFERS,
				    .max_message = how & 4 ? MESSAGE_MAX / 2 : MESSAGE_MAX,
				    .peer_cookie = how >> 4 };
	enum session_verdict verdict;

	hello.cookie = 1U + script_byte(script);
	hello.generation = script_byte(script);
	for (size_t lane = 0; hello.peer_cookie && lane < WIRE_LANES; lane++)
		hello.delivered[lane] = script_byte(script);
	verdict = session_judge(&end.session, &hello);
	if (verdict == SESSION_RESTART)
		reset();
	if (verdict <= SESSION_RESTART && session_can_join(&end.session, &hello)) {
		session_join(&end.session, &hello);
		end.linked = true;
	}
}

static void take_step(struct script *script)
{
	struct script raw;

	switch (script_byte(script) % STEPS) {
	case STEP_FRAME:
		raw = script_frame(script);
		receive(raw.at, raw.left, WIRE_CHECK_ALL);
		break;
	case STEP_RAW_FRAME:
		raw = script_chunk(script);
		receive(raw.at, raw.left, script_byte(script) & WIRE_CHECK_ALL);
		break;
	case STEP_SEND:
		queue(script);
		break;
	case STEP_FILL:
		if (end.linked && session_has_output(&end.session))
			fill();
		break;
	case STEP_MOOD:
		end.mood = script_byte(script);
		break;
	case STEP_CATCH_UP:
		catch_up();
		break;
	case STEP_FETCHED:
		finish_read(script_byte(script) % WIRE_LANES);
		break;
	case STEP_TICK:
		session_send_keepalive(&end.session, 1);
		session_check_stalls(&end.session, end.mood & MOOD_OTHERS_WAIT);
		if (end.mood & MOOD_PAUSED)
			session_drop_held(&end.session);
		break;
	default:
		greet(script);
	}
}

static void check_lanes(void)
{
	size_t held = 0;

	for (size_t lane = 0; lane < WIRE_LANES; lane++) {
		const struct out_lane *out = &end.session.out[lane];
		const struct in_lane *in = &end.session.in[lane];

		REQUIRE(out->acked <= out->next && out->next <= out->begun);
		REQUIRE(out->acked <= out->whole && out->whole <= out->begun);
		REQUIRE(out->in_flight <= SENDS_MAX * session_cost(MESSAGE_MAX));
		REQUIRE(out->offers <= WIRE_OFFERS_PER_LANE);
		REQUIRE(in->delivered == end.delivered[lane] && in->delivered <= in->expected);
		held += in->expected - in->delivered;
	}
	REQUIRE(held == end.allocated && (held || !end.session.held_bytes));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	static const struct session_hooks hooks = { .deliver = deliver,
						    .allocate = allocate,
						    .fetch = fetch,
						    .expose = expose,
						    .withdraw = withdraw,
						    .release = release,
						    .complete = complete };
	const struct session_limits limits = { .window = 16384, .max_message = MESSAGE_MAX };
	struct script script = { data, len };

	memset(&end, 0, sizeof(end));
	session_init(&end.session, &hooks, &end.counters, limits, 1);
	greet(&(struct script){ zeros, 0 });
	while (script.left) {
		take_step(&script);
		check_lanes();
	}
	reset();
	return 0;
}

static void draft_frame(struct draft *draft, enum wire_kind kind, uint32_t arg, uint64_t value)
{
	DRAFT(draft, STEP_FRAME);
	draft_record(draft, kind, arg, value);
}

void fuzz_describe(void)
{
	struct draft drafts[4] = { 0 };

	draft_frame(&drafts[0], WIRE_MESSAGE, 8, 0);
	draft_frame(&drafts[0], WIRE_MESSAGE, 3, 1);
	draft_frame(&drafts[0], WIRE_FRAGMENT, 5, 0);
	draft_frame(&drafts[0], WIRE_KEEPALIVE, 0, 1);
	DRAFT(&drafts[0], STEP_FILL);

	draft_frame(&drafts[1], WIRE_OFFER, 4, 0);
	DRAFT(&drafts[1], STEP_FETCHED, 0, STEP_TICK, STEP_FILL);
	draft_frame(&drafts[1], WIRE_GOODBYE, RMSG_CAUSE_IDLE, 0);

	DRAFT(&drafts[2], STEP_SEND, 0, 200, STEP_SEND, WIRE_LANES, 200, STEP_FILL, STEP_FILL);
	draft_frame(&drafts[2], WIRE_HOLD, 0, 0);
	draft_frame(&drafts[2], WIRE_RESUME, FRAME, 1);
	draft_frame(&drafts[2], WIRE_ACK, 0, 1);
	DRAFT(&drafts[2], STEP_FILL, STEP_HELLO, 1 << 4, 0, 1, 1, 0, 0, 0, STEP_FILL);

	DRAFT(&drafts[3], STEP_MOOD, MOOD_PAUSED | MOOD_NO_ROOM);
	draft_frame(&drafts[3], WIRE_MESSAGE, 8, 0);
	DRAFT(&drafts[3], STEP_FILL, STEP_MOOD, 0, STEP_CATCH_UP, STEP_FILL);
	draft_frame(&drafts[3], WIRE_MESSAGE, 8, 0);

	for (size_t i = 0; i < ARRAY_SIZE(drafts); i++)
		fuzz_seed(drafts[i].bytes, drafts[i].len);
	fuzz_words("\xff\xff\xff\xff|\xff\xff\xff\x7f|\x28\x23|\x29\x23");
}
