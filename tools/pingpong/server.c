/* The listening end: counts what arrives, and echoes it unless the run is a stream. */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

#include "daemon.h"
#include "pingpong/pingpong.h"
#include "pingpong/protocol.h"
#include "pingpong/tally.h"

/* Up to this size, copying a message is cheaper than retaining it. */
#define COPY_MAX 4096
/* Runs with no session are remembered, in case their clients return, up to this many. */
#define RUNS_MAX 4096

/* A lossy client's run outlives its sessions, and so must its counts. */
struct run {
	TAILQ_ENTRY(run) list;
	uint64_t id;
	/* Of the sessions that have ended. */
	struct counts counts;
	LIST_HEAD(, session) sessions;
};

/* Its connection's worker owns it, apart from the list. */
struct session {
	struct tally tally;
	struct size_range sizes;
	bool stream;
	bool verify;
	struct rmsg_connection *connection;
	struct run *run;
	LIST_ENTRY(session) list;
};

struct server {
	struct daemon daemon;
	uint8_t *pattern;
	uint64_t max_size;
	/* Guards the runs and their lists. Taken when a session starts, reports or ends. */
	pthread_mutex_t lock;
	TAILQ_HEAD(, run) runs;
	size_t run_count;
};

static void forget_oldest_run(struct server *server)
{
	struct run *run;

	TAILQ_FOREACH(run, &server->runs, list) {
		if (!LIST_EMPTY(&run->sessions))
			continue;
		TAILQ_REMOVE(&server->runs, run, list);
		server->run_count--;
		free(run);
		return;
	}
}

static struct run *find_or_add_run(struct server *server, uint64_t id)
{
	struct run *run;

	TAILQ_FOREACH(run, &server->runs, list)
		if (run->id == id)
			return run;
	if (server->run_count >= RUNS_MAX)
		forget_oldest_run(server);
	run = calloc(1, sizeof(*run));
	if (!run)
		return NULL;
	run->id = id;
	TAILQ_INSERT_TAIL(&server->runs, run, list);
	server->run_count++;
	return run;
}

static void leave_run(struct session *session)
{
	if (!session->run)
		return;
	counts_add(&session->run->counts, &session->tally.counts);
	LIST_REMOVE(session, list);
	session->run = NULL;
}

static int join_run(struct server *server, struct session *session, uint64_t id)
{
	struct session *earlier;

	pthread_mutex_lock(&server->lock);
	leave_run(session);
	session->run = find_or_add_run(server, id);
	if (session->run) {
		/* The client has given these up, though this end may not have noticed. */
		LIST_FOREACH(earlier, &session->run->sessions, list)
			rmsg_connection_mark_down(earlier->connection);
		LIST_INSERT_HEAD(&session->run->sessions, session, list);
	}
	pthread_mutex_unlock(&server->lock);
	return session->run ? 0 : -ENOMEM;
}

static int take_start(struct server *server, struct rmsg_connection *connection,
		      const struct rmsg_message *message)
{
	struct session *session = rmsg_connection_user(connection);
	uint64_t words[START_WORDS];

	if (words_read(message, words, START_WORDS) || words[START_MAX_SIZE] > UINT32_MAX ||
	    words[START_MIN_SIZE] > words[START_MAX_SIZE])
		return -EBADMSG;
	if (!session)
		session = calloc(1, sizeof(*session));
	if (!session)
		return -ENOMEM;
	rmsg_connection_set_user(connection, session);
	if (!session->connection)
		session->connection = connection;
	if (join_run(server, session, words[START_RUN]))
		return -ENOMEM;
	session->tally = (struct tally){ .next = words[START_FIRST] };
	session->sizes = (struct size_range){ (uint32_t)words[START_MIN_SIZE],
					      (uint32_t)words[START_MAX_SIZE] };
	session->stream = words[START_STREAM];
	session->verify = words[START_VERIFY];
	return words_send(connection, PP_READY, rmsg_message_tid(message), &server->max_size,
			  READY_WORDS);
}

static void say_run(struct server *server, struct session *session, const struct counts *counts)
{
	struct rmsg_connection_status status;

	status_read(session->connection, &status);
	daemon_event(&server->daemon, "run",
		     object_with(json_pack("{ss sI sI sI sI}", "client", status.peer_address,
					   "received", (json_int_t)counts->received, "duplicated",
					   (json_int_t)counts->duplicated, "reordered",
					   (json_int_t)counts->reordered, "corrupt",
					   (json_int_t)counts->corrupt),
				 path_json(&status)));
}

static int take_finish(struct server *server, struct session *session, uint64_t tid)
{
	struct counts sum = session->tally.counts;
	bool alone;
	int err;

	pthread_mutex_lock(&server->lock);
	alone = LIST_FIRST(&session->run->sessions) == session && !LIST_NEXT(session, list);
	counts_add(&sum, &session->run->counts);
	pthread_mutex_unlock(&server->lock);
	if (!alone)
		return words_send(session->connection, PP_BUSY, tid, NULL, 0);
	err = words_send(session->connection, PP_REPORT, tid,
			 (uint64_t[REPORT_WORDS]){ sum.received, sum.bytes, sum.duplicated,
						   sum.reordered, sum.corrupt },
			 REPORT_WORDS);
	if (!err)
		say_run(server, session, &sum);
	return err;
}

static void on_echoed(void *arg, enum rmsg_outcome outcome, enum rmsg_cause cause)
{
	(void)outcome, (void)cause;
	rmsg_message_release(arg);
}

/* A large message goes back from its own buffer, which is kept until the send completes. */
static int echo_large(struct rmsg_connection *connection, const struct rmsg_message *message,
		      struct rmsg_outgoing *reply)
{
	struct rmsg_message *kept;
	int err = rmsg_message_retain(message, &kept);

	if (err)
		return err;
	reply->flags = RMSG_SEND_PUSH_BACK;
	reply->data = rmsg_message_data(kept, NULL);
	reply->region = rmsg_message_region(kept);
	reply->sent = on_echoed;
	reply->sent_arg = kept;
	err = rmsg_send(connection, reply);
	if (err)
		rmsg_message_release(kept);
	return err;
}

static inline int take_data(struct server *server, struct session *session,
			    const struct rmsg_message *message)
{
	uint64_t seq = rmsg_message_tid(message);
	size_t len;
	const void *data = rmsg_message_data(message, &len);

	if (!session->stream) {
		struct rmsg_outgoing reply = { .size = sizeof(reply),
					       .type = PP_DATA,
					       .flags = RMSG_SEND_COPY | RMSG_SEND_PUSH_BACK,
					       .tid = seq,
					       .data = data,
					       .data_len = len };
		int err = len <= COPY_MAX ? rmsg_send(session->connection, &reply) :
					    echo_large(session->connection, message, &reply);

		if (err)
			return err;
	}
	tally_take(&session->tally, seq, len);
	if (session->verify && !pattern_matches(server->pattern, &session->sizes, seq, data, len))
		session->tally.counts.corrupt++;
	return 0;
}

static void on_message(void *arg, struct rmsg_connection *connection,
		       const struct rmsg_message *message)
{
	struct session *session = rmsg_connection_user(connection);
	uint16_t type = rmsg_message_type(message);
	int err = -EBADMSG;

	if (type == PP_DATA && session)
		err = take_data(arg, session, message);
	else if (type == PP_START)
		err = take_start(arg, connection, message);
	else if (type == PP_FINISH && session && session->run)
		err = take_finish(arg, session, rmsg_message_tid(message));
	if (err)
		rmsg_connection_mark_down(connection);
}

static void on_closed(void *arg, struct rmsg_connection *connection, enum rmsg_cause cause)
{
	struct session *session = rmsg_connection_user(connection);
	struct server *server = arg;

	(void)cause;
	if (!session)
		return;
	pthread_mutex_lock(&server->lock);
	leave_run(session);
	pthread_mutex_unlock(&server->lock);
	free(session);
}

static int listen_on(struct server *server, const char *address)
{
	static const struct rmsg_dispatcher dispatcher = { .size = sizeof(dispatcher),
							   .message = on_message,
							   .closed = on_closed };
	struct rmsg_messenger_attr attr = { .size = sizeof(attr),
					    .name = SERVER_TYPE ".server",
					    .dispatcher = &dispatcher,
					    .dispatcher_arg = server };
	struct rmsg_messenger *messenger;
	struct rmsg_error error = { "" };
	int err = rmsg_messenger_create(server->daemon.context, &attr, &messenger, &error);

	if (!err)
		err = rmsg_messenger_set_policy(messenger, NULL, RMSG_POLICY_STATELESS_SERVER,
						&error);
	if (!err)
		err = rmsg_messenger_set_policy(messenger, LOSSLESS_TYPE,
						RMSG_POLICY_STATEFUL_SERVER, &error);
	if (!err)
		err = rmsg_messenger_bind(messenger, address, &error);
	if (!err)
		err = rmsg_messenger_start(messenger, &error);
	if (!err)
		daemon_event(&server->daemon, "listening",
			     json_pack("{ss si}", "addresses", rmsg_messenger_addresses(messenger),
				       "pid", getpid()));
	return daemon_status(err, &error);
}

int pingpong_serve(const struct rmsg_conf *conf, bool json, const char *address)
{
	struct server server = { .lock = PTHREAD_MUTEX_INITIALIZER,
				 .runs = TAILQ_HEAD_INITIALIZER(server.runs),
				 .max_size =
					 (uint64_t)option_integer(conf, "ms_max_message_size") };
	int status = daemon_open(&server.daemon, json);

	server.pattern = pattern_create(0);
	if (!status && !server.pattern)
		status = daemon_out_of_memory();
	if (!status)
		status = daemon_start_context(&server.daemon, conf);
	if (!status)
		status = listen_on(&server, address);
	if (!status) {
		event_base_dispatch(server.daemon.base);
		daemon_event(&server.daemon, "summary",
			     json_pack("{so}", "counters", counters_json(server.daemon.context)));
	}
	daemon_close(&server.daemon);
	for (struct run *run = TAILQ_FIRST(&server.runs), *next; run; run = next) {
		next = TAILQ_NEXT(run, list);
		free(run);
	}
	free(server.pattern);
	return status;
}
