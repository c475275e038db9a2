/*
 * Every call that is safe from any thread, made at random from other threads and from inside every
 * callback, until each has been made from each. The daemons are then shut down in the midst of it.
 */
#include <arpa/inet.h>

#include "tests/threads/daemon.h"

#define OSDS 2
#define DAEMONS 4
#define THREADS_EACH 2
#define SHELF 16
#define TIMES_MIN 2

#define tally(counter) atomic_fetch_add_explicit(&(counter), 1, memory_order_relaxed)
#define peek(variable) atomic_load_explicit(&(variable), memory_order_relaxed)

enum place {
	THREAD,
	MESSAGE,
	SENT,
	CALLED,
	CONNECT,
	ACCEPT,
	FAULT,
	REFUSED,
	RESET,
	REMOTE_RESET,
	WRITABLE,
	CLOSED,
	ADMIT,
	PLACES,
};

enum action {
	SEND,
	CALL,
	PAUSE,
	RESUME,
	REDIAL,
	RELEASE,
	INSPECT,
	MARK_DOWN,
	CLOSE,
	ACTIONS
};

/* A connection's own state. It is plain, because its callbacks run one at a time. */
struct state {
	pthread_t worker;
	unsigned long callbacks;
};

/* A send or a call that has been accepted. The library borrows `bytes` until it completes. */
struct errand {
	struct daemon *daemon;
	struct rmsg_connection *connection;
	uint8_t bytes[];
};

static struct daemon daemons[DAEMONS];
static char vacant_address[32];
static struct state closed_mark;
static struct rmsg_message *_Atomic shelf[SHELF];
static atomic_uint done[PLACES][ACTIONS];
static atomic_ulong errands_begun, errands_ended, acknowledged, cut_short;
static atomic_ulong states_made, states_freed;
static atomic_bool running, finished;
/* For a callback of this daemon to stop it. */
static struct daemon *_Atomic doomed;
static _Thread_local bool in_call;

static void improvise(struct daemon *daemon, struct rmsg_connection *connection, enum place place);

static void shelve(unsigned int slot, struct rmsg_message *message)
{
	message = atomic_exchange(&shelf[slot], message);
	if (message)
		pattern_check(message);
	rmsg_message_release(message);
}

static void enter_callback(struct daemon *daemon, struct rmsg_connection *connection,
			   enum place place)
{
	struct state *state = rmsg_connection_user(connection);

	check(!in_call && !peek(daemon->stopped) && state != &closed_mark);
	if (!state) {
		state = calloc(1, sizeof(*state));
		check(state);
		state->worker = pthread_self();
		rmsg_connection_set_user(connection, state);
		tally(states_made);
	}
	check(pthread_equal(state->worker, pthread_self()));
	check(!daemon->base || pthread_equal(daemon->thread, pthread_self()));
	state->callbacks++;
	improvise(daemon, connection, place);
	if (peek(doomed) == daemon)
		daemon_stop(daemon);
}

static struct errand *make_errand(struct daemon *daemon, struct rmsg_connection *connection,
				  size_t len)
{
	struct errand *errand = malloc(sizeof(*errand) + len);

	check(errand);
	errand->daemon = daemon;
	errand->connection = rmsg_connection_retain(connection);
	tally(errands_begun);
	return errand;
}

static void end_errand(struct errand *errand)
{
	rmsg_connection_release(errand->connection);
	free(errand);
	tally(errands_ended);
}

static void on_sent(void *arg, enum rmsg_outcome outcome, enum rmsg_cause cause)
{
	struct errand *errand = arg;

	check_equal(outcome == RMSG_ACKNOWLEDGED, cause == RMSG_CAUSE_NONE);
	if (outcome == RMSG_ACKNOWLEDGED)
		tally(acknowledged);
	if (cause == RMSG_CAUSE_SHUTDOWN)
		tally(cut_short);
	enter_callback(errand->daemon, errand->connection, SENT);
	end_errand(errand);
}

static void on_called(void *arg, struct rmsg_connection *connection)
{
	struct errand *errand = arg;

	check(connection == errand->connection);
	enter_callback(errand->daemon, connection, CALLED);
	end_errand(errand);
}

static void send_one(struct daemon *daemon, struct rmsg_connection *connection)
{
	const size_t len = random_below(random_below(8) ? 2000 : 80 * KIB);
	struct errand *errand = make_errand(daemon, connection, len);
	const struct rmsg_outgoing message = {
		.size = sizeof(message),
		.flags = random_below(4) ? 0 : RMSG_SEND_COPY,
		.priority = RMSG_PRIORITY_LOW + (int)random_below(4),
		.tid = random_below(256),
		.data = errand->bytes,
		.data_len = len,
		.sent = on_sent,
		.sent_arg = errand,
	};
	int code;

	pattern_fill(errand->bytes, len, message.tid);
	code = rmsg_send(connection, &message);
	check(!code || code == -EAGAIN || code == -ENOTCONN);
	if (code)
		end_errand(errand);
}

static void call_one(struct daemon *daemon, struct rmsg_connection *connection)
{
	struct errand *errand = make_errand(daemon, connection, 0);
	int code = rmsg_connection_call(connection, on_called, errand);

	check(!code || code == -ENOTCONN);
	if (code)
		end_errand(errand);
}

static void inspect_and_resume(void *arg, struct rmsg_connection *connection)
{
	struct rmsg_connection_status status = { .size = sizeof(status) };

	(void)arg;
	check_ok(rmsg_connection_get_status(connection, &status));
	check(*status.peer_name);
	rmsg_connection_resume(connection);
}

static void act(struct daemon *daemon, struct rmsg_connection *connection, enum action action)
{
	static void (*const simple[ACTIONS])(struct rmsg_connection *) = {
		[PAUSE] = rmsg_connection_pause,   [RESUME] = rmsg_connection_resume,
		[REDIAL] = rmsg_connection_redial, [MARK_DOWN] = rmsg_connection_mark_down,
		[CLOSE] = rmsg_connection_close,
	};

	if (action == SEND) {
		send_one(daemon, connection);
	} else if (action == CALL) {
		call_one(daemon, connection);
	} else if (action == RELEASE) {
		shelve(random_below(SHELF), NULL);
	} else if (action == INSPECT) {
		check_ok(rmsg_messenger_connections(daemon->messenger, inspect_and_resume, NULL));
		daemon_counter(daemon, "throttled_bytes");
	} else if (action == MARK_DOWN && !random_below(8)) {
		rmsg_messenger_mark_down_all(daemon->messenger);
	} else {
		simple[action](connection);
	}
}

/* To an OSD, which may be itself, or to one that is not there. NULL if none can be had now. */
static struct rmsg_connection *connect_somewhere(struct daemon *daemon)
{
	const struct daemon *osd = random_below(8) ? &daemons[random_below(OSDS)] : NULL;
	const struct rmsg_peer peer = {
		.size = sizeof(peer),
		.name = osd ? osd->name : "osd.9",
		.addresses = osd ? rmsg_messenger_addresses(osd->messenger) : vacant_address,
	};
	struct rmsg_connection *connection;
	struct rmsg_error error;
	int code = rmsg_connect(daemon->messenger, &peer, &connection, &error);

	if (code && code != -EBUSY && code != -ESHUTDOWN)
		fail("%s", error.text);
	return code ? NULL : connection;
}

/* The busy places mostly send, or no connection would live to carry anything. */
static enum action choose_action(enum place place)
{
	for (enum action action = 0; action < ACTIONS; action++)
		if (peek(done[place][action]) < TIMES_MIN)
			return action;
	if (place > SENT || !random_below(32))
		return random_below(ACTIONS);
	return place == THREAD || !random_below(4) ? SEND : RELEASE;
}

static void improvise(struct daemon *daemon, struct rmsg_connection *connection, enum place place)
{
	const enum action action = choose_action(place);
	struct rmsg_connection *other = NULL;

	if (!running)
		return;
	in_call = true;
	if (!connection || !random_below(4))
		connection = other = connect_somewhere(daemon);
	if (connection) {
		act(daemon, connection, action);
		tally(done[place][action]);
	}
	rmsg_connection_release(other);
	in_call = false;
}

static void on_message(void *arg, struct rmsg_connection *connection,
		       const struct rmsg_message *message)
{
	struct rmsg_message *kept;

	enter_callback(arg, connection, MESSAGE);
	check_ok(rmsg_message_retain(message, &kept));
	shelve(random_below(SHELF), kept);
}

static void on_connect(void *arg, struct rmsg_connection *connection, unsigned int firsts)
{
	(void)firsts;
	enter_callback(arg, connection, CONNECT);
}

static void on_accept(void *arg, struct rmsg_connection *connection, unsigned int firsts)
{
	(void)firsts;
	enter_callback(arg, connection, ACCEPT);
}

static void on_fault(void *arg, struct rmsg_connection *connection, enum rmsg_cause cause,
		     const char *detail)
{
	if (cause == RMSG_CAUSE_PROTOCOL || cause == RMSG_CAUSE_CORRUPT)
		fail("%s", detail);
	enter_callback(arg, connection, FAULT);
}

static void on_refused(void *arg, struct rmsg_connection *connection)
{
	enter_callback(arg, connection, REFUSED);
}

static void on_reset(void *arg, struct rmsg_connection *connection, enum rmsg_cause cause)
{
	check(cause);
	enter_callback(arg, connection, RESET);
}

static void on_remote_reset(void *arg, struct rmsg_connection *connection)
{
	enter_callback(arg, connection, REMOTE_RESET);
}

static void on_writable(void *arg, struct rmsg_connection *connection, enum rmsg_priority priority)
{
	(void)priority;
	enter_callback(arg, connection, WRITABLE);
}

static void on_closed(void *arg, struct rmsg_connection *connection, enum rmsg_cause cause)
{
	check(cause);
	enter_callback(arg, connection, CLOSED);
	free(rmsg_connection_user(connection));
	rmsg_connection_set_user(connection, &closed_mark);
	tally(states_freed);
}

static bool on_admit(void *arg, const struct rmsg_applicant *applicant)
{
	check(*applicant->name && *applicant->address && !in_call);
	improvise(arg, NULL, ADMIT);
	return random_below(16);
}

static void *run_thread(void *arg)
{
	while (!finished) {
		for (int i = 0; i < 20; i++)
			improvise(arg, NULL, THREAD);
		usleep(1000);
	}
	return NULL;
}

static bool has_done_everything(void)
{
	for (unsigned int i = 0; i < PLACES * ACTIONS; i++)
		if (peek(done[i / ACTIONS][i % ACTIONS]) < TIMES_MIN)
			return false;
	return peek(acknowledged) >= 1000;
}

/* A socket that is bound and does not listen keeps its port refusing. */
static int reserve_vacant_address(const char *host)
{
	struct sockaddr_in address = { .sin_family = AF_INET };
	socklen_t len = sizeof(address);
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	check_equal(inet_pton(AF_INET, host, &address.sin_addr), 1);
	check_ok(bind(fd, (struct sockaddr *)&address, len));
	check_ok(getsockname(fd, (struct sockaddr *)&address, &len));
	snprintf(vacant_address, sizeof(vacant_address), "%s:%u", host, ntohs(address.sin_port));
	return fd;
}

static void start_daemons(const struct setting *setting)
{
	static const char *const names[DAEMONS] = { "osd.0", "osd.1", "mds.0", "client.0" };
	static const char *const options[] = { "ms_inject_socket_failures",
					       "100",
					       "ms_send_queue_bytes",
					       "16384",
					       "ms_dispatch_throttle_bytes",
					       "262144",
					       "ms_session_timeout",
					       "0.2",
					       NULL };
	static const struct rmsg_dispatcher dispatcher = {
		.size = sizeof(dispatcher),
		.message = on_message,
		.connect = on_connect,
		.accept = on_accept,
		.fault = on_fault,
		.refused = on_refused,
		.reset = on_reset,
		.remote_reset = on_remote_reset,
		.writable = on_writable,
		.closed = on_closed,
		.admit = on_admit,
	};

	for (unsigned int i = 0; i < DAEMONS; i++) {
		daemons[i] = (struct daemon){ .setting = setting,
					      .name = names[i],
					      .index = i,
					      .dispatcher = &dispatcher,
					      .options = options };
		daemon_start(&daemons[i]);
	}
}

/* From a callback and from another thread in turn. The other threads go on calling. */
static void stop_daemons(void)
{
	for (unsigned int i = 0; i < DAEMONS; i++) {
		if (i % 2)
			daemon_stop(&daemons[i]);
		else
			doomed = &daemons[i];
		await(daemons[i].stopped);
		check_equal(daemon_counter(&daemons[i], "connections"), 0);
	}
}

void test_chaos(const struct setting *setting)
{
	pthread_t threads[DAEMONS * THREADS_EACH];
	int vacant = reserve_vacant_address(setting->hosts[0]);

	start_daemons(setting);
	running = true;
	for (unsigned int i = 0; i < ARRAY_SIZE(threads); i++)
		check_ok(pthread_create(&threads[i], NULL, run_thread, &daemons[i % DAEMONS]));
	await(has_done_everything());
	stop_daemons();
	finished = true;
	for (unsigned int i = 0; i < ARRAY_SIZE(threads); i++)
		check_ok(pthread_join(threads[i], NULL));
	for (unsigned int i = 0; i < DAEMONS; i++)
		daemon_destroy(&daemons[i]);
	for (unsigned int slot = 0; slot < SHELF; slot++)
		shelve(slot, NULL);
	close(vacant);
	check_equal(errands_ended, errands_begun);
	check_equal(states_freed, states_made);
	printf("%lu connections; %lu sends acknowledged, and %lu cut short by shutdown\n",
	       states_made + 0, acknowledged + 0, cut_short + 0);
}
