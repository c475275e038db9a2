/* A send, from the call to its completion. */
#include <stdlib.h>

#include "common/sized.h"
#include "transport/messenger/connection.h"

/* A spare's buffer may be this much, and as much again as the message, larger than is needed. */
#define COPY_SLACK 256
#define SEND_FLAGS (RMSG_SEND_COPY | RMSG_SEND_REPLY | RMSG_SEND_PUSH_BACK)

static int measure_pieces(const struct rmsg_outgoing *message, size_t limit, size_t *len)
{
	if (message->data_len || !message->data_iov)
		return -EINVAL;
	for (size_t i = 0; i < message->data_iovcnt; i++) {
		const struct iovec *piece = &message->data_iov[i];

		if (piece->iov_len && !piece->iov_base)
			return -EINVAL;
		if (piece->iov_len > limit - *len)
			return -EMSGSIZE;
		*len += piece->iov_len;
	}
	return 0;
}

static inline int describe(struct letter *letter, const struct rmsg_outgoing *message, size_t limit)
{
	unsigned int lane = lane_of_priority(message->priority);
	size_t data_len = message->data_len;

	if (unlikely(lane >= WIRE_LANES || message->flags & ~SEND_FLAGS ||
		     (message->front_len && !message->front) ||
		     (message->middle_len && !message->middle) || (data_len && !message->data)))
		return -EINVAL;
	letter->data = (struct iovec){ (void *)message->data, data_len };
	letter->send.pieces = &letter->data;
	if (message->data_iovcnt) {
		int code = measure_pieces(message, limit, &data_len);

		if (code)
			return code;
		letter->send.pieces = message->data_iov;
	}
	if (unlikely((message->front_len | message->middle_len | data_len) > UINT32_MAX ||
		     (uint64_t)message->front_len + message->middle_len + data_len > limit))
		return -EMSGSIZE;
	letter->send.header = (struct wire_header){
		.tid = message->tid,
		.len = { (uint32_t)message->front_len, (uint32_t)message->middle_len,
			 (uint32_t)data_len },
		.type = message->type,
		.lane = (uint8_t)lane,
	};
	letter->send.total = (uint32_t)(message->front_len + message->middle_len + data_len);
	letter->send.front = message->front;
	letter->send.middle = message->middle;
	letter->sent = message->sent;
	letter->arg = message->sent_arg;
	return 0;
}

static uint8_t *append(uint8_t *to, const void *from, size_t len)
{
	return len ? mempcpy(to, from, len) : to;
}

static int copy_segments(struct letter *letter, size_t pieces)
{
	struct send *send = &letter->send;
	uint8_t *middle;
	uint8_t *data;
	uint8_t *at;

	if (!letter->copy || send->total > letter->copy_size) {
		free(letter->copy);
		letter->copy = malloc(MAX(send->total, 1));
		letter->copy_size = letter->copy ? send->total : 0;
		if (!letter->copy)
			return -ENOMEM;
	}
	middle = append(letter->copy, send->front, send->header.len[0]);
	at = data = append(middle, send->middle, send->header.len[1]);
	for (size_t i = 0; i < pieces; i++)
		at = append(at, send->pieces[i].iov_base, send->pieces[i].iov_len);
	send->front = letter->copy;
	send->middle = middle;
	letter->data = (struct iovec){ data, send->header.len[2] };
	send->pieces = &letter->data;
	return 0;
}

static int take_region(struct letter *letter, const struct rmsg_outgoing *message,
		       const struct runtime *runtime)
{
	uint32_t threshold = runtime->settings.rdma.zero_copy_bytes;

	if (message->region->pool != runtime->regions || message->data_iovcnt ||
	    (message->data_len && !region_holds(message->region, message->data, message->data_len)))
		return -EINVAL;
	if (message->flags & RMSG_SEND_COPY)
		return 0;
	letter->send.may_offer = threshold && message->data_len >= threshold;
	letter->region = region_retain(message->region);
	return 0;
}

struct rmsg_region *letters_region(const struct send *send)
{
	return container_of(send, struct letter, send)->region;
}

/* The flag is set before the letter is queued, so at the latest its own completion sees it. */
static int push_back(struct rmsg_connection *connection, unsigned int lane, uint64_t cost)
{
	atomic_fetch_add(&connection->queued[lane], cost);
	atomic_fetch_or(&connection->flags, (unsigned int)FLAG_PUSHED_BACK << lane);
	connection_signal(connection, SIGNAL_FLAGS);
	return 0;
}

/* Not at half, as `writable` is: a stream on the lane might never let the queue fall so far. */
static void ease_off(struct rmsg_connection *connection, unsigned int lane)
{
	unsigned int flag = (unsigned int)FLAG_PUSHED_BACK << lane;

	if (connection->queued[lane] <= connection_settings(connection)->send_queue_bytes &&
	    atomic_fetch_and(&connection->flags, ~flag) & flag)
		connection_try_signal(connection, SIGNAL_FLAGS);
}

/* An empty queue takes any message, or one larger than the queue could never be sent. */
static inline int reserve(struct rmsg_connection *connection, const struct send *send,
			  const struct rmsg_outgoing *message, uint64_t limit)
{
	_Atomic uint64_t *queued = &connection->queued[send->header.lane];
	uint64_t before = atomic_load_explicit(queued, memory_order_relaxed);
	uint64_t cost = session_cost(send->total);

	while (likely(!before || before + cost <= limit))
		if (likely(atomic_compare_exchange_weak(queued, &before, before + cost)))
			return 0;
	if (message->flags & RMSG_SEND_PUSH_BACK)
		return push_back(connection, send->header.lane, cost);
	/* The queue may have drained since, with nobody there to see this. */
	if (!atomic_exchange(&connection->refused[send->header.lane], cost))
		connection_signal(connection, SIGNAL_QUEUE_FULL);
	return -EAGAIN;
}

/* The queue's bound counts the message, so a letter must not bring a much larger buffer with it. */
static int settle_copy(struct rmsg_connection *connection, struct letter *letter,
		       const struct rmsg_outgoing *message)
{
	const struct send *send = &letter->send;

	if (letter->copy_size > UINT64_C(2) * send->total + COPY_SLACK) {
		free(letter->copy);
		letter->copy = NULL;
		letter->copy_size = 0;
	}
	if (!(message->flags & RMSG_SEND_COPY) ||
	    !copy_segments(letter, MAX(message->data_iovcnt, 1)))
		return 0;
	/* Another sender, or a graceful close, may be waiting on these bytes. */
	atomic_fetch_sub(&connection->queued[send->header.lane], session_cost(send->total));
	connection_signal(connection, SIGNAL_QUEUE_FULL | SIGNAL_FLAGS);
	return -ENOMEM;
}

static int follow_flags(struct rmsg_connection *connection, struct letter *letter,
			const struct rmsg_outgoing *message)
{
	if (message->flags & RMSG_SEND_REPLY)
		letter->send.header.role = WIRE_REPLY;
	return settle_copy(connection, letter, message);
}

static void post_letter(struct rmsg_connection *connection, struct letter *letter)
{
	atomic_fetch_add(&connection->inbox_count, 1);
	rcu_queue_push(&connection->inbox, &letter->node);
	connection_signal(connection, SIGNAL_INBOX);
}

static inline int submit(struct rmsg_connection *connection, const struct rmsg_outgoing *message,
			 uint8_t role, bool from_other_thread)
{
	const struct rmsg_context *context = connection->messenger->context;
	const struct settings *settings = &context->runtime.settings;
	struct letter *letter;
	int code;

	if (unlikely(!*context->not_forked))
		return -ECHILD;
	if (unlikely(connection->flags & (FLAG_CLOSING | FLAG_DOWN)))
		return -ENOTCONN;
	/* Two ends that both pushed back could each wait for the other for ever. */
	if (unlikely(message->flags & RMSG_SEND_PUSH_BACK) && connection->key.role != ROLE_SERVER)
		return -EPERM;
	if (unlikely(message->session) && message->session != connection->session_number)
		return -ESTALE;
	letter = letter_make(connection->letters, from_other_thread);
	if (unlikely(!letter))
		return -ENOMEM;
	code = describe(letter, message, settings->max_message_size);
	if (role)
		letter->send.header.role = role;
	if (!code && message->region)
		code = take_region(letter, message, &context->runtime);
	if (!code)
		code = reserve(connection, &letter->send, message, settings->send_queue_bytes);
	if (!code && (message->flags || letter->copy_size > COPY_SLACK))
		code = follow_flags(connection, letter, message);
	if (unlikely(code)) {
		letter_discard(connection->letters, letter, !from_other_thread);
	} else if (from_other_thread || unlikely(connection->inbox_count)) {
		/* Behind what other threads sent before it. */
		letter->session = message->session;
		post_letter(connection, letter);
	} else {
		session_queue(&connection->session, &letter->send);
		traffic_schedule(connection);
	}
	return code;
}

static inline bool is_on_worker(const struct rmsg_connection *connection)
{
	return atomic_load_explicit(&connection->thread, memory_order_relaxed) == platform_thread();
}

int letters_send_request(struct rmsg_connection *connection, const struct rmsg_outgoing *message)
{
	return submit(connection, message, WIRE_REQUEST, !is_on_worker(connection));
}

int rmsg_send(struct rmsg_connection *connection, const struct rmsg_outgoing *message)
{
	struct rmsg_outgoing whole;
	int code;

	if (unlikely(!message || message->size != sizeof(whole))) {
		code = sized_read(&whole, sizeof(whole), message,
				  SIZED_THROUGH(struct rmsg_outgoing, sent_arg));
		if (code)
			return code;
		message = &whole;
	}
	if (is_on_worker(connection))
		return submit(connection, message, 0, false);
	if (!gate_enter(&connection->gate))
		return -ENOTCONN;
	code = submit(connection, message, 0, true);
	gate_leave(&connection->gate);
	return code;
}

int rmsg_connection_call(struct rmsg_connection *connection, rmsg_connection_fn call, void *arg)
{
	struct letter *letter;
	int code = 0;

	if (!call)
		return -EINVAL;
	if (!gate_enter(&connection->gate))
		return -ENOTCONN;
	if (context_is_forked(connection->messenger->context)) {
		code = -ECHILD;
	} else if ((letter = letter_make(connection->letters, true))) {
		letter->call = call;
		letter->arg = arg;
		post_letter(connection, letter);
	} else {
		code = -ENOMEM;
	}
	gate_leave(&connection->gate);
	return code;
}

/* Letters that these callbacks post wait for the next turn, or a call could repeat for ever. */
void letters_take_inbox(struct rmsg_connection *connection, size_t most)
{
	size_t count = connection->inbox_count;

	for (size_t left = MIN(count, most); left; left--) {
		struct cds_wfcq_node *node = rcu_queue_pop(&connection->inbox);
		struct letter *letter;

		/* A push that is half done will signal when it is whole. */
		if (!node)
			return;
		letter = container_of(node, struct letter, node);
		atomic_fetch_sub(&connection->inbox_count, 1);
		if (letter->call) {
			letter->call(letter->arg, connection);
			letter_discard(connection->letters, letter, true);
		} else if (letter->session && letter->session != connection->session_number) {
			letters_complete(&connection->session, &letter->send, RMSG_NEVER_SENT,
					 connection->last_end);
		} else {
			session_queue(&connection->session, &letter->send);
			traffic_schedule(connection);
		}
	}
	if (count > most)
		connection_signal(connection, SIGNAL_INBOX);
}

static bool has_arg(const struct send *send, const void *sent_arg)
{
	return container_of(send, struct letter, send)->arg == sent_arg;
}

bool letters_recall(struct rmsg_connection *connection, unsigned int lane, const void *sent_arg,
		    enum rmsg_cause cause)
{
	/* A graceful close may have been waiting for this one. */
	traffic_schedule(connection);
	return session_recall(&connection->session, lane, has_arg, sent_arg, cause);
}

/* Waiting until half is free spares the caller a callback for every message. */
static void check_lane(struct rmsg_connection *connection, unsigned int lane)
{
	uint64_t limit = connection_settings(connection)->send_queue_bytes;
	uint64_t wanted = connection->refused[lane];
	uint64_t queued = connection->queued[lane];

	if (!wanted || (queued && (queued > limit / 2 || queued + wanted > limit)))
		return;
	connection->refused[lane] = 0;
	if (!(connection->flags & (FLAG_CLOSING | FLAG_DOWN)))
		dispatch(connection->messenger, writable, connection, priority_of_lane(lane));
}

void letters_check_room(struct rmsg_connection *connection)
{
	for (unsigned int lane = WIRE_LANES; lane--;) {
		ease_off(connection, lane);
		check_lane(connection, lane);
	}
}

void letters_complete(struct session *session, struct send *send, enum rmsg_outcome outcome,
		      enum rmsg_cause cause)
{
	struct rmsg_connection *connection = connection_of_session(session);
	struct letter *letter = container_of(send, struct letter, send);
	unsigned int lane = send->header.lane;
	rmsg_sent_fn sent = letter->sent;
	void *arg = letter->arg;

	atomic_fetch_sub(&connection->queued[lane], session_cost(send->total));
	if (unlikely(connection->flags & FLAGS_PUSHED_BACK))
		ease_off(connection, lane);
	if (likely(outcome == RMSG_ACKNOWLEDGED)) {
		counter_add(&connection->sent, 1);
		count_up(session->counters, messages_acknowledged, 1);
	} else {
		count_up(session->counters, messages_failed, 1);
	}
	letter_discard(connection->letters, letter, true);
	if (sent)
		sent(arg, outcome, cause);
	if (unlikely(connection->refused[lane]))
		check_lane(connection, lane);
}

uint64_t letters_queued_bytes(const struct rmsg_connection *connection)
{
	uint64_t bytes = 0;

	for (unsigned int lane = 0; lane < WIRE_LANES; lane++)
		bytes += connection->queued[lane];
	return bytes;
}
