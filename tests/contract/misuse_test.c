/* Each mistake that a caller can make gives the error that the headers promise, and does no harm.
 */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <rmsg/rmsg.h>

#include "tests/contract/harness/seqpacket.h"
#include "tests/unit/unit.h"

#define assert_code(call, code) assert_int_equal(call, code)

/* A context and a messenger, of which nothing has been started. */
static struct rmsg_context *context;
static struct rmsg_messenger *messenger;
static struct rmsg_error error;
static sem_t called;
static int code_in_callback;

/* A struct as a later release might define it. */
#define LATER(type)            \
	struct {               \
		type known;    \
		uint64_t more; \
	}

static void on_message(void *arg, struct rmsg_connection *connection,
		       const struct rmsg_message *message)
{
	(void)arg;
	(void)connection;
	(void)message;
	code_in_callback = rmsg_context_destroy(context);
	sem_post(&called);
}

static const struct rmsg_dispatcher dispatcher = { .size = sizeof(dispatcher),
						   .message = on_message };
static const struct rmsg_messenger_attr messenger_attr = { .size = sizeof(messenger_attr),
							   .name = "osd.0",
							   .dispatcher = &dispatcher };
static const struct rmsg_peer oneself = { .size = sizeof(oneself), .name = "osd.0" };
static const struct rmsg_outgoing empty = { .size = sizeof(empty) };

static struct rmsg_context *create_context(const char *option, const char *value)
{
	struct rmsg_context_attr attr = { .size = sizeof(attr) };
	struct rmsg_context *made;
	struct rmsg_conf *conf;

	assert_code(rmsg_conf_create(NULL, &conf, NULL), 0);
	assert_code(rmsg_conf_set(conf, "ms_type", "async+posix", NULL), 0);
	assert_code(rmsg_conf_set(conf, "ms_bind_port_min", "23000", NULL), 0);
	assert_code(rmsg_conf_set(conf, "ms_bind_port_max", "23999", NULL), 0);
	assert_code(rmsg_conf_set(conf, "run_dir", "misuse.$id.$pid", NULL), 0);
	assert_code(rmsg_conf_set(conf, option, value, NULL), 0);
	attr.conf = conf;
	assert_code(rmsg_context_create(&attr, &made, NULL), 0);
	rmsg_conf_destroy(conf);
	return made;
}

static int set_up(void **state)
{
	(void)state;
	sem_init(&called, 0, 0);
	context = create_context("log_file", "");
	return rmsg_messenger_create(context, &messenger_attr, &messenger, NULL);
}

static int tear_down(void **state)
{
	(void)state;
	return rmsg_context_destroy(context);
}

static struct rmsg_connection *start_and_connect(void)
{
	struct rmsg_connection *connection = NULL;

	if (rmsg_context_start(context, NULL) || rmsg_messenger_start(messenger, NULL) ||
	    rmsg_connect(messenger, &oneself, &connection, NULL))
		return NULL;
	return connection;
}

static bool was_called(void)
{
	const struct timespec deadline = { .tv_sec = time(NULL) + 60 };

	return !sem_timedwait(&called, &deadline);
}

static bool carries_a_message(struct rmsg_connection *connection)
{
	return connection && !rmsg_send(connection, &empty) && was_called();
}

static void note_call(void *arg)
{
	(void)arg;
	sem_post(&called);
}

static void never_called(void *arg, struct rmsg_connection *connection)
{
	(void)arg;
	(void)connection;
	_exit(1);
}

static void never_sent(void *arg, enum rmsg_outcome outcome, enum rmsg_cause cause)
{
	(void)outcome;
	(void)cause;
	never_called(arg, NULL);
}

static void calls_out_of_order(void **state)
{
	struct rmsg_connection *connection;
	struct rmsg_messenger *late;

	(void)state;
	assert_code(rmsg_context_stop(context, NULL, NULL), -ENOTCONN);
	assert_code(rmsg_messenger_start(messenger, &error), -ENOTCONN);
	assert_contains(error.text, "rmsg_context_start");
	assert_code(rmsg_context_start(context, NULL), 0);
	assert_code(rmsg_context_start(context, NULL), -EALREADY);
	assert_code(rmsg_transport_register(context, &seqpacket_transport, NULL, NULL), -EBUSY);
	assert_code(rmsg_messenger_stop(messenger, NULL, NULL), -ENOTCONN);
	assert_code(rmsg_connect(messenger, &oneself, &connection, &error), -ENOTCONN);
	assert_contains(error.text, "rmsg_messenger_start");
	rmsg_messenger_mark_down_all(messenger);
	assert_code(rmsg_messenger_connections(messenger, never_called, NULL), 0);

	assert_code(rmsg_messenger_start(messenger, NULL), 0);
	assert_code(rmsg_messenger_start(messenger, NULL), -EALREADY);
	assert_code(rmsg_messenger_bind(messenger, "127.0.0.1", NULL), -EBUSY);
	assert_code(rmsg_messenger_set_policy(messenger, NULL, RMSG_POLICY_LOSSY_CLIENT, NULL),
		    -EBUSY);
	assert_code(rmsg_messenger_create(context, &messenger_attr, &late, NULL), 0);
	assert_code(rmsg_connect(messenger, &oneself, &connection, NULL), 0);

	assert_code(rmsg_context_stop(context, note_call, NULL), 0);
	assert_code(rmsg_context_stop(context, NULL, NULL), -EALREADY);
	assert_true(was_called());
	assert_code(rmsg_send(connection, &empty), -ENOTCONN);
	assert_code(rmsg_connection_call(connection, never_called, NULL), -ENOTCONN);
	rmsg_connection_release(connection);
	assert_code(rmsg_connect(messenger, &oneself, &connection, NULL), -ESHUTDOWN);
	assert_code(rmsg_messenger_stop(messenger, NULL, NULL), -EALREADY);
	assert_code(rmsg_messenger_start(late, NULL), -ESHUTDOWN);
	assert_code(rmsg_messenger_create(context, &messenger_attr, &late, NULL), -ESHUTDOWN);
}

static void sizes_of_other_releases(void **state)
{
	LATER(struct rmsg_context_attr) attr = { .known.size = sizeof(attr), .more = 1 };
	LATER(struct rmsg_messenger_attr) own = { .known.size = sizeof(own), .more = 1 };
	LATER(struct rmsg_peer) peer = { .known = oneself, .more = 1 };
	LATER(struct rmsg_outgoing) message = { .known.size = sizeof(message), .more = 1 };
	LATER(struct rmsg_connection_status) status = { .more = 1 };
	struct rmsg_connection *connection = start_and_connect();
	struct rmsg_messenger *other_messenger;
	struct rmsg_connection *other;
	struct rmsg_context *other_context;

	(void)state;
	peer.known.size = sizeof(peer);
	assert_code(rmsg_context_create(&attr.known, &other_context, &error), -E2BIG);
	assert_contains(error.text, "rmsg_context_attr");
	assert_code(rmsg_messenger_create(context, &own.known, &other_messenger, NULL), -E2BIG);
	assert_code(rmsg_connect(messenger, &peer.known, &other, NULL), -E2BIG);
	assert_code(rmsg_send(connection, &message.known), -E2BIG);
	message.more = 0;
	assert_code(rmsg_send(connection, &message.known), 0);
	assert_true(was_called());

	attr.known.size = own.known.size = peer.known.size = message.known.size = sizeof(size_t);
	assert_code(rmsg_context_create(&attr.known, &other_context, NULL), -EINVAL);
	assert_code(rmsg_messenger_create(context, &own.known, &other_messenger, NULL), -EINVAL);
	assert_code(rmsg_connect(messenger, &peer.known, &other, NULL), -EINVAL);
	assert_code(rmsg_send(connection, &message.known), -EINVAL);
	assert_code(rmsg_connection_get_status(connection, &status.known), -EINVAL);
	status.known.size = sizeof(status);
	assert_code(rmsg_connection_get_status(connection, &status.known), 0);
	assert_int_equal(status.more, 0);
	rmsg_connection_release(connection);
}

static void bad_messengers(void **state)
{
	static const struct rmsg_dispatcher unsized;
	static const struct rmsg_messenger_attr cases[] = {
		{ .name = "osd" },
		{ .name = "" },
		{ .name = "osd.1\n" },
		{ .name = "osd.456789012345678901234567890123456789012345678901234567890123" },
		{ .network = 2 },
		{ .dispatcher = &unsized },
	};
	struct rmsg_messenger_attr attr;
	struct rmsg_messenger *other;
	uint64_t value;

	(void)state;
	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		attr = cases[i];
		attr.size = sizeof(attr);
		assert_code(rmsg_messenger_create(context, &attr, &other, NULL), -EINVAL);
	}
	attr = (struct rmsg_messenger_attr){ .size = sizeof(attr), .transport = "pigeon" };
	assert_code(rmsg_messenger_create(context, &attr, &other, &error), -ENOENT);
	assert_contains(error.text, "pigeon");
	assert_code(rmsg_messenger_set_policy(messenger, "osd.1", RMSG_POLICY_LOSSY_CLIENT, &error),
		    -EINVAL);
	assert_contains(error.text, "\"osd.1\" is no type");
	assert_code(rmsg_messenger_set_policy(messenger, "", RMSG_POLICY_LOSSY_CLIENT, NULL),
		    -EINVAL);
	assert_code(rmsg_messenger_set_policy(messenger, "osd", 5, NULL), -EINVAL);
	assert_code(rmsg_context_counter(context, "pigeons", &value), -ENOENT);
}

static void bad_addresses_to_bind(void **state)
{
	struct rmsg_messenger *other;
	int code;

	(void)state;
	assert_code(rmsg_messenger_bind(messenger, "", NULL), -EINVAL);
	assert_code(rmsg_messenger_bind(messenger, "127.0.0.1:65536", NULL), -EINVAL);
	assert_code(rmsg_messenger_bind(messenger, "127.0.0.1,127.0.0.2", &error), -EINVAL);
	assert_contains(error.text, "127.0.0.1,127.0.0.2");
	assert_code(rmsg_messenger_bind(messenger, "203.0.113.254", &error), -EADDRNOTAVAIL);
	assert_contains(error.text, "127.0.0.1");
	assert_string_equal(rmsg_messenger_addresses(messenger), "");

	assert_code(rmsg_messenger_bind(messenger, "127.0.0.1", NULL), 0);
	assert_code(rmsg_messenger_create(context, &messenger_attr, &other, NULL), 0);
	assert_code(rmsg_messenger_bind(other, rmsg_messenger_addresses(messenger), NULL),
		    -EADDRINUSE);
	while (!(code = rmsg_messenger_bind(other, "127.0.0.1", NULL)))
		continue;
	assert_code(code, -ENOSPC);
}

static void the_cluster_network_leaves_the_public_port_alone(void **state)
{
	struct rmsg_context *other = create_context("public_addr", "127.0.23.1:23000");
	struct rmsg_messenger_attr attr = messenger_attr;
	struct rmsg_messenger *back, *front;

	(void)state;
	attr.network = RMSG_NETWORK_CLUSTER;
	assert_code(rmsg_messenger_create(other, &attr, &back, NULL), 0);
	assert_code(rmsg_messenger_create(other, &messenger_attr, &front, NULL), 0);
	assert_code(rmsg_messenger_bind(back, NULL, NULL), 0);
	assert_code(rmsg_messenger_bind(front, NULL, NULL), 0);
	assert_contains(rmsg_messenger_addresses(back), "127.0.23.1:23");
	assert_string_equal(rmsg_messenger_addresses(front), "127.0.23.1:23000");
	assert_code(rmsg_context_destroy(other), 0);
}

static void bad_peers(void **state)
{
	static const char *const cases[][2] = {
		{ NULL, "127.0.0.1:1" },
		{ "", "127.0.0.1:1" },
		{ "mon a", "127.0.0.1:1" },
		{ "mon.a", NULL },
		{ "mon.a", "127.0.0.1" },
		{ "mon.a", "127.0.0.1:1,[::1" },
		/* A lossless peer, while this messenger is not bound. */
		{ "mds.a", "127.0.0.1:1" },
	};
	struct rmsg_connection *connection;

	(void)state;
	assert_code(rmsg_messenger_set_policy(messenger, "mds", RMSG_POLICY_LOSSLESS_PEER, NULL),
		    0);
	rmsg_connection_release(start_and_connect());
	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		const struct rmsg_peer peer = { .size = sizeof(peer),
						.name = cases[i][0],
						.addresses = cases[i][1] };

		*error.text = '\0';
		assert_code(rmsg_connect(messenger, &peer, &connection, &error), -EINVAL);
		assert_true(*error.text);
	}
}

static void bad_messages(void **state)
{
	static const struct iovec hole = { NULL, 1 };
	static const struct iovec byte = { "x", 1 };
	static const struct iovec wrapping[] = { { "x", 2 }, { "x", SIZE_MAX } };
	static const struct {
		struct rmsg_outgoing message;
		int code;
	} cases[] = {
		{ { .priority = RMSG_PRIORITY_HIGHEST + 1 }, -EINVAL },
		{ { .priority = RMSG_PRIORITY_LOW - 1 }, -EINVAL },
		{ { .flags = 0x8000 }, -EINVAL },
		{ { .front_len = 1 }, -EINVAL },
		{ { .middle_len = 1 }, -EINVAL },
		{ { .data_len = 1 }, -EINVAL },
		{ { .data_iovcnt = 1 }, -EINVAL },
		{ { .data_iov = &hole, .data_iovcnt = 1 }, -EINVAL },
		{ { .data = "x", .data_len = 1, .data_iov = &byte, .data_iovcnt = 1 }, -EINVAL },
		{ { .data_iov = wrapping, .data_iovcnt = 2 }, -EMSGSIZE },
		{ { .front = "x", .front_len = 2, .data = "x", .data_len = SIZE_MAX }, -EMSGSIZE },
		{ { .front = "x", .front_len = 1 << 27, .data = "x", .data_len = 1 }, -EMSGSIZE },
	};
	struct rmsg_connection *connection = start_and_connect();

	(void)state;
	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		struct rmsg_outgoing message = cases[i].message;

		message.size = sizeof(message);
		message.sent = never_sent;
		assert_code(rmsg_send(connection, &message), cases[i].code);
	}
	assert_code(rmsg_send(connection, NULL), -EINVAL);
	assert_code(rmsg_connection_call(connection, NULL, NULL), -EINVAL);
	assert_true(carries_a_message(connection));
	rmsg_connection_release(connection);
}

static void bad_transports(void **state)
{
	struct rmsg_transport transport = seqpacket_transport;

	(void)state;
	assert_code(rmsg_transport_register(context, &transport, NULL, NULL), 0);
	assert_code(rmsg_transport_register(context, &transport, NULL, NULL), -EEXIST);
	transport.name = "tcp";
	assert_code(rmsg_transport_register(context, &transport, NULL, NULL), -EEXIST);
	transport.name = "a-name-of-thirty-two-characters!";
	assert_code(rmsg_transport_register(context, &transport, NULL, NULL), -EINVAL);
	transport.name = "mute";
	transport.send = NULL;
	assert_code(rmsg_transport_register(context, &transport, NULL, &error), -EINVAL);
	assert_contains(error.text, "\"mute\" lacks an operation");
}

static int watch(void *arg, int fd, unsigned int before, unsigned int events)
{
	(void)before;
	*(struct pollfd *)arg = (struct pollfd){ .fd = events ? fd : -1, .events = POLLIN };
	return 0;
}

static uint64_t stopped_clock(void *arg)
{
	(void)arg;
	return 1;
}

static void bad_loops(void **state)
{
	LATER(struct rmsg_loop_ops) later = { .known = { sizeof(later), watch }, .more = 1 };
	struct rmsg_loop_ops ops = { .size = sizeof(ops) };
	struct pollfd waker = { .fd = -1 };
	struct rmsg_context_attr attr = { .size = sizeof(attr),
					  .loop_ops = &ops,
					  .loop_arg = &waker };
	struct rmsg_context *looped;

	(void)state;
	assert_code(rmsg_context_create(&attr, &looped, NULL), -EINVAL);
	attr.loop_ops = &later.known;
	assert_code(rmsg_context_create(&attr, &looped, NULL), -E2BIG);
	attr.loop_ops = &ops;
	ops.watch = watch;
	attr.event_base = (struct event_base *)&waker;
	assert_code(rmsg_context_create(&attr, &looped, &error), -EINVAL);
	assert_contains(error.text, "not both");
	attr.event_base = NULL;
	ops.now = stopped_clock;
	assert_code(rmsg_context_create(&attr, &looped, NULL), 0);
	assert_code(rmsg_context_start(looped, NULL), 0);
	rmsg_loop_ready(looped, 12345, RMSG_READABLE);
	rmsg_loop_ready(looped, -1, RMSG_READABLE);
	assert_code(rmsg_context_destroy(looped), -EBUSY);
	assert_code(rmsg_context_stop(looped, note_call, NULL), 0);
	assert_code(rmsg_context_destroy(looped), -EBUSY);
	while (sem_trywait(&called)) {
		if (poll(&waker, 1, 1) > 0)
			rmsg_loop_ready(looped, waker.fd, RMSG_READABLE);
		rmsg_loop_prepare(looped);
	}
	assert_code(rmsg_context_destroy(looped), 0);
}

static int count_watches(void *arg, int fd, unsigned int before, unsigned int events)
{
	(void)fd;
	*(int *)arg += !before - !events;
	return 0;
}

static void note_cause(void *arg, enum rmsg_outcome outcome, enum rmsg_cause cause)
{
	(void)outcome;
	*(enum rmsg_cause *)arg = cause;
}

static void *destroy_elsewhere(void *looped)
{
	code_in_callback = rmsg_context_destroy(looped);
	return NULL;
}

/* The peer is bound and never started, so the send is still waiting. */
static void destroy_winds_up_the_callers_loop(void **state)
{
	const struct rmsg_loop_ops ops = { .size = sizeof(ops), .watch = count_watches };
	enum rmsg_cause cause = RMSG_CAUSE_NONE;
	const struct rmsg_outgoing message = { .size = sizeof(message),
					       .sent = note_cause,
					       .sent_arg = &cause };
	int watches = 0;
	const struct rmsg_context_attr attr = { .size = sizeof(attr),
						.loop_ops = &ops,
						.loop_arg = &watches };
	struct rmsg_peer peer = { .size = sizeof(peer), .name = "mon.a" };
	struct rmsg_connection *connection;
	struct rmsg_messenger *dialler;
	struct rmsg_context *looped;
	pthread_t other;

	(void)state;
	assert_code(rmsg_messenger_bind(messenger, "127.0.0.1", NULL), 0);
	peer.addresses = rmsg_messenger_addresses(messenger);
	assert_code(rmsg_context_create(&attr, &looped, NULL), 0);
	assert_code(rmsg_context_start(looped, NULL), 0);
	assert_code(rmsg_messenger_create(looped, &messenger_attr, &dialler, NULL), 0);
	assert_code(rmsg_messenger_start(dialler, NULL), 0);
	assert_code(rmsg_connect(dialler, &peer, &connection, NULL), 0);
	assert_code(rmsg_send(connection, &message), 0);
	rmsg_loop_prepare(looped);
	assert_code(pthread_create(&other, NULL, destroy_elsewhere, looped), 0);
	assert_code(pthread_join(other, NULL), 0);
	assert_code(code_in_callback, -EBUSY);

	assert_code(rmsg_context_destroy(looped), 0);
	assert_int_equal(cause, RMSG_CAUSE_SHUTDOWN);
	assert_int_equal(watches, 0);
	rmsg_connection_release(connection);
}

static void destroy_from_a_callback(void **state)
{
	struct rmsg_connection *connection = start_and_connect();

	(void)state;
	assert_true(carries_a_message(connection));
	assert_code(code_in_callback, -EBUSY);
	assert_true(carries_a_message(connection));
	rmsg_connection_release(connection);
	rmsg_connection_release(NULL);
	rmsg_message_release(NULL);
	assert_code(rmsg_context_destroy(NULL), 0);
}

static void assert_child_succeeds(bool (*run)(struct rmsg_connection *connection),
				  struct rmsg_connection *connection)
{
	pid_t child = fork();
	int status;

	if (!child) {
		alarm(100);
		_exit(!run(connection));
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

static bool is_refused(struct rmsg_connection *connection)
{
	struct rmsg_messenger *other;

	rmsg_connection_mark_down(connection);
	rmsg_connection_close(connection);
	rmsg_messenger_mark_down_all(messenger);
	return rmsg_send(connection, &empty) == -ECHILD &&
	       rmsg_connection_call(connection, never_called, NULL) == -ECHILD &&
	       rmsg_connect(messenger, &oneself, &connection, &error) == -ECHILD &&
	       strstr(error.text, "fork") &&
	       rmsg_messenger_create(context, &messenger_attr, &other, NULL) == -ECHILD &&
	       rmsg_messenger_start(messenger, NULL) == -ECHILD &&
	       rmsg_messenger_stop(messenger, NULL, NULL) == -ECHILD &&
	       rmsg_context_start(context, NULL) == -ECHILD &&
	       rmsg_context_stop(context, NULL, NULL) == -ECHILD &&
	       rmsg_context_destroy(context) == -ECHILD;
}

static void fork_after_start_is_refused(void **state)
{
	struct rmsg_connection *connection = start_and_connect();

	(void)state;
	assert_true(carries_a_message(connection));
	assert_child_succeeds(is_refused, connection);
	assert_true(carries_a_message(connection));
	rmsg_connection_release(connection);
}

static bool starts_and_works(struct rmsg_connection *connection)
{
	connection = start_and_connect();
	if (!carries_a_message(connection))
		return false;
	rmsg_connection_release(connection);
	return !rmsg_context_destroy(context);
}

static void fork_before_start_works(void **state)
{
	(void)state;
	assert_code(rmsg_messenger_bind(messenger, "127.0.0.1", NULL), 0);
	assert_child_succeeds(starts_and_works, NULL);
}

static int nonces[2];

static bool tells_its_nonce(struct rmsg_connection *connection)
{
	uint64_t nonce;

	connection = start_and_connect();
	nonce = rmsg_messenger_nonce(messenger);
	return connection && write(nonces[1], &nonce, sizeof(nonce)) == sizeof(nonce);
}

static void each_child_is_another_instance(void **state)
{
	uint64_t told[2];

	(void)state;
	assert_code(pipe(nonces), 0);
	assert_child_succeeds(tells_its_nonce, NULL);
	assert_child_succeeds(tells_its_nonce, NULL);
	assert_code(read(nonces[0], told, sizeof(told)), sizeof(told));
	assert_int_not_equal(told[0], told[1]);
	close(nonces[0]);
	close(nonces[1]);
}

static struct rmsg_context *logging, *serving;

static bool has_files_of_its_own(struct rmsg_connection *connection)
{
	struct rmsg_context *const contexts[] = { logging, serving };
	char path[32];
	bool found = true;

	(void)connection;
	snprintf(path, sizeof(path), "misuse.admin.%d", getpid());
	for (size_t i = 0; i < 2; i++)
		found &= !rmsg_context_start(contexts[i], NULL) && !unlink(path);
	return found;
}

static void pid_is_that_of_the_child(void **state)
{
	(void)state;
	logging = create_context("log_file", "$run_dir");
	serving = create_context("admin_socket", "misuse.$id.${pid}");
	assert_child_succeeds(has_files_of_its_own, NULL);
	assert_code(rmsg_context_destroy(logging), 0);
	assert_code(rmsg_context_destroy(serving), 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(calls_out_of_order),
		TEST(sizes_of_other_releases),
		TEST(bad_messengers),
		TEST(bad_addresses_to_bind),
		TEST(the_cluster_network_leaves_the_public_port_alone),
		TEST(bad_peers),
		TEST(bad_messages),
		TEST(bad_transports),
		TEST(bad_loops),
		TEST(destroy_winds_up_the_callers_loop),
		TEST(destroy_from_a_callback),
		TEST(fork_after_start_is_refused),
		TEST(fork_before_start_works),
		TEST(each_child_is_another_instance),
		TEST(pid_is_that_of_the_child),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
