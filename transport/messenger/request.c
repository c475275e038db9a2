/* A request, from the call to its one outcome. */
#include <stdlib.h>

#include "common/sized.h"
#include "transport/messenger/connection.h"

#define INDEX_BITS 20
#define REQUESTS_MAX (UINT32_C(1) << INDEX_BITS)

struct request {
	struct rmsg_connection *connection;
	uint32_t index;
	/* Under the lock: its tid, 0 while it is spare; and its place in `spare` or `fresh`. */
	uint64_t tid;
	struct cds_list_head shared;

	/* The caller's until the send has been accepted, and then the worker's. */
	unsigned int lane;
	uint64_t timeout;
	rmsg_sent_fn sent;
	void *sent_arg;
	/* NULL once it has been called. */
	rmsg_reply_fn done;
	void *arg;

	struct timer expiry;
	struct cds_list_head waiting;
};

void requests_init(struct requests *requests)
{
	CDS_INIT_LIST_HEAD(&requests->spare);
	CDS_INIT_LIST_HEAD(&requests->fresh);
	CDS_INIT_LIST_HEAD(&requests->waiting);
}

void requests_finish(struct requests *requests)
{
	for (uint32_t i = 0; i < requests->count; i++)
		free(requests->all[i]);
	free(requests->all);
}

static void recycle(struct request *request)
{
	struct rmsg_connection *connection = request->connection;

	pthread_mutex_lock(&connection->lock);
	request->tid = 0;
	cds_list_move(&request->shared, &connection->requests.spare);
	pthread_mutex_unlock(&connection->lock);
}

static bool is_acknowledged(struct request *request)
{
	return !cds_list_empty(&request->waiting);
}

/* For one whose send has completed. */
static void finish(struct request *request, const struct rmsg_message *reply,
		   enum rmsg_outcome outcome, enum rmsg_cause cause)
{
	rmsg_reply_fn done = request->done;
	void *arg = request->arg;

	loop_timer_cancel(request->connection->loop, &request->expiry);
	cds_list_del_init(&request->waiting);
	recycle(request);
	if (done)
		done(arg, reply, outcome, cause);
}

static void on_sent(void *arg, enum rmsg_outcome outcome, enum rmsg_cause cause)
{
	struct request *request = arg;

	if (request->sent)
		request->sent(request->sent_arg, outcome, cause);
	if (outcome == RMSG_ACKNOWLEDGED && request->done)
		cds_list_add_tail(&request->waiting, &request->connection->requests.waiting);
	else
		finish(request, NULL, outcome, cause);
}

static void on_expiry(struct timer *timer)
{
	struct request *request = container_of(timer, struct request, expiry);
	struct rmsg_connection *connection = request->connection;
	rmsg_reply_fn done = request->done;

	count_up(&connection->loop->counters, requests_timed_out, 1);
	if (is_acknowledged(request)) {
		finish(request, NULL, RMSG_ACKNOWLEDGED, RMSG_CAUSE_TIMED_OUT);
	} else if (!letters_recall(connection, request->lane, request, RMSG_CAUSE_TIMED_OUT)) {
		/* Its send still points to it, and will recycle it. */
		request->done = NULL;
		done(request->arg, NULL, RMSG_OUTCOME_UNKNOWN, RMSG_CAUSE_TIMED_OUT);
	}
}

/* A send must have left the inbox before it can be recalled, so this waits for those in there. */
void requests_arm(struct rmsg_connection *connection)
{
	struct cds_list_head *fresh = &connection->requests.fresh;
	CDS_LIST_HEAD(taken);

	pthread_mutex_lock(&connection->lock);
	cds_list_splice(fresh, &taken);
	CDS_INIT_LIST_HEAD(fresh);
	pthread_mutex_unlock(&connection->lock);
	letters_take_inbox(connection, SIZE_MAX);
	while (!cds_list_empty(&taken)) {
		struct request *request = cds_list_first_entry(&taken, struct request, shared);

		cds_list_del_init(&request->shared);
		loop_timer_from_now(connection->loop, &request->expiry, request->timeout);
	}
}

/* A peer acknowledges a request before it replies, so an earlier reply is to something else. */
static struct request *find(struct rmsg_connection *connection, uint64_t tid)
{
	const struct requests *requests = &connection->requests;
	uint32_t index = tid % REQUESTS_MAX;
	struct request *request = NULL;

	pthread_mutex_lock(&connection->lock);
	if (index < requests->count && requests->all[index]->tid == tid)
		request = requests->all[index];
	pthread_mutex_unlock(&connection->lock);
	return request && is_acknowledged(request) ? request : NULL;
}

bool requests_expect(struct rmsg_connection *connection, uint64_t tid, void **arg)
{
	const struct request *request = find(connection, tid);

	if (request)
		*arg = request->arg;
	return request;
}

void requests_answer(struct rmsg_connection *connection, const struct rmsg_message *reply)
{
	struct request *request = find(connection, reply->header.tid);

	if (request)
		finish(request, reply, RMSG_ACKNOWLEDGED, RMSG_CAUSE_NONE);
	else
		count_up(&connection->loop->counters, replies_dropped, 1);
}

void requests_fail(struct rmsg_connection *connection, enum rmsg_cause cause)
{
	struct requests *requests = &connection->requests;

	while (requests_are_waiting(requests))
		finish(cds_list_first_entry(&requests->waiting, struct request, waiting), NULL,
		       RMSG_ACKNOWLEDGED, cause);
}

/* Under the lock. */
static int add_spare(struct rmsg_connection *connection)
{
	struct requests *requests = &connection->requests;
	struct request *request;

	if (requests->count == REQUESTS_MAX)
		return -ENOBUFS;
	if (requests->count == requests->capacity) {
		uint32_t capacity = MAX(2 * requests->capacity, 4);
		struct request **all = realloc(requests->all, capacity * sizeof(struct request *));

		if (!all)
			return -ENOMEM;
		requests->all = all;
		requests->capacity = capacity;
	}
	request = malloc(sizeof(*request));
	if (!request)
		return -ENOMEM;
	/* A peer may still answer a request of an earlier connection or instance. */
	if (!requests->count)
		requests->serial = platform_random() >> (INDEX_BITS + 1);
	*request = (struct request){ .connection = connection,
				     .index = requests->count,
				     .expiry.fire = on_expiry };
	CDS_INIT_LIST_HEAD(&request->waiting);
	cds_list_add(&request->shared, &requests->spare);
	requests->all[requests->count++] = request;
	return 0;
}

static int take_spare(struct rmsg_connection *connection, struct request **out)
{
	struct requests *requests = &connection->requests;
	int code;

	pthread_mutex_lock(&connection->lock);
	code = cds_list_empty(&requests->spare) ? add_spare(connection) : 0;
	if (!code) {
		*out = cds_list_first_entry(&requests->spare, struct request, shared);
		cds_list_del_init(&(*out)->shared);
		(*out)->tid = ++requests->serial << INDEX_BITS | (*out)->index;
	}
	pthread_mutex_unlock(&connection->lock);
	return code;
}

/* Only after the send is accepted, or the request could both fail and time out. */
static void ask_for_timeout(struct request *request, uint64_t tid)
{
	struct rmsg_connection *connection = request->connection;

	pthread_mutex_lock(&connection->lock);
	/* The worker may have finished it already. */
	if (request->tid == tid)
		cds_list_add_tail(&request->shared, &connection->requests.fresh);
	pthread_mutex_unlock(&connection->lock);
	connection_signal(connection, SIGNAL_REQUESTS);
}

static int submit(struct rmsg_connection *connection, struct rmsg_outgoing *message,
		  uint64_t timeout, rmsg_reply_fn done, void *arg)
{
	struct request *request;
	int code = take_spare(connection, &request);

	if (code)
		return code;
	request->lane = lane_of_priority(message->priority);
	request->timeout = timeout;
	request->sent = message->sent;
	request->sent_arg = message->sent_arg;
	request->done = done;
	request->arg = arg;
	message->tid = request->tid;
	message->sent = on_sent;
	message->sent_arg = request;
	code = letters_send_request(connection, message);
	if (code)
		recycle(request);
	else if (timeout)
		ask_for_timeout(request, message->tid);
	return code;
}

int rmsg_request(struct rmsg_connection *connection, const struct rmsg_outgoing *given,
		 uint64_t timeout_ns, rmsg_reply_fn done, void *arg)
{
	struct rmsg_outgoing message;
	int code = sized_read(&message, sizeof(message), given,
			      SIZED_THROUGH(struct rmsg_outgoing, sent_arg));

	if (code)
		return code;
	if (!done || message.tid || message.flags & RMSG_SEND_REPLY)
		return -EINVAL;
	if (!gate_enter(&connection->gate))
		return -ENOTCONN;
	code = context_is_forked(connection->messenger->context) ?
		       -ECHILD :
		       submit(connection, &message, timeout_ns, done, arg);
	gate_leave(&connection->gate);
	return code;
}
