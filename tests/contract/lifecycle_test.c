/* How a daemon begins and ends: binding its networks, forking, and destroying its context. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/contract/fixture.h"

TEST(the_cluster_network_leaves_the_public_port_alone)
{
	struct rmsg_context *other = create_context("public_addr=127.0.23.1:23000");
	struct rmsg_messenger_attr attr = messenger_attr;
	struct rmsg_messenger *back, *front;

	attr.network = RMSG_NETWORK_CLUSTER;
	assert_int_equal(rmsg_messenger_create(other, &attr, &back, NULL), 0);
	assert_int_equal(rmsg_messenger_create(other, &messenger_attr, &front, NULL), 0);
	assert_int_equal(rmsg_messenger_bind(back, NULL, NULL), 0);
	assert_int_equal(rmsg_messenger_bind(front, NULL, NULL), 0);
	assert_contains(rmsg_messenger_addresses(back), "127.0.23.1:23");
	assert_string_equal(rmsg_messenger_addresses(front), "127.0.23.1:23000");
	assert_int_equal(rmsg_context_destroy(other), 0);
}

TEST(without_a_key_a_rebind_stays_on_loopback)
{
	struct rmsg_context *keyless = test_context_start(
		test_conf(NULL, TCP_ONLY "ms_bind_port_min=23000 ms_bind_port_max=23999"),
		(struct rmsg_context_attr){ 0 });
	struct rmsg_messenger *dialer = test_messenger_start(keyless, (struct messenger_spec){ 0 });

	assert_int_equal(rmsg_messenger_rebind(dialer, NULL, NULL, 0, &error), -EINVAL);
	assert_contains(error.text, "no key is set");
	assert_int_equal(rmsg_messenger_rebind(dialer, "127.0.23.3,0.0.0.0", NULL, 0, NULL),
			 -EINVAL);
	assert_string_equal(rmsg_messenger_addresses(dialer), "");
	assert_int_equal(rmsg_messenger_rebind(dialer, "127.0.23.3", NULL, 0, NULL), 0);
	assert_contains(rmsg_messenger_addresses(dialer), "127.0.23.3:23");
	assert_int_equal(rmsg_context_destroy(keyless), 0);
}

TEST(addresses_are_advertised_before_the_start)
{
	assert_int_equal(rmsg_messenger_rebind(messenger, NULL, NULL, 0, NULL), -ENOTCONN);
	assert_int_equal(rmsg_messenger_advertise(messenger, "127.0.23.8,[::1]:7,127.0.23.9", NULL),
			 0);
	assert_string_equal(rmsg_messenger_addresses(messenger), "");
	assert_int_equal(rmsg_messenger_bind(messenger, "127.0.23.4:23001", NULL), 0);
	assert_int_equal(rmsg_messenger_bind(messenger, "127.0.23.4:23002", NULL), 0);
	assert_int_equal(rmsg_messenger_advertise(messenger, "", NULL), -EINVAL);
	assert_int_equal(rmsg_messenger_advertise(messenger, "127.0.0.1:x", &error), -EINVAL);
	assert_contains(error.text, "127.0.0.1:x");
	assert_string_equal(rmsg_messenger_addresses(messenger),
			    "127.0.23.8:23001,[::1]:7,127.0.23.9:23002");
	assert_int_equal(rmsg_messenger_advertise(messenger, NULL, NULL), 0);
	assert_string_equal(rmsg_messenger_addresses(messenger),
			    "127.0.23.4:23001,127.0.23.4:23002");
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
TEST(destroy_drains_the_callers_loop)
{
	const struct rmsg_loop_ops ops = { .size = sizeof(ops), .watch = count_watches };
	enum rmsg_cause cause = RMSG_CAUSE_NONE;
	const struct rmsg_outgoing message = { .size = sizeof(message),
					       .sent = note_cause,
					       .sent_arg = &cause };
	int watches = 0;
	const struct rmsg_context_attr attr = { .loop_ops = &ops, .loop_arg = &watches };
	struct rmsg_peer peer = { .size = sizeof(peer), .name = "mon.a" };
	struct rmsg_connection *connection;
	struct rmsg_messenger *dialer;
	struct rmsg_context *looped;
	pthread_t other;

	assert_int_equal(rmsg_messenger_bind(messenger, "127.0.0.1", NULL), 0);
	peer.addresses = rmsg_messenger_addresses(messenger);
	looped = test_context_start(NULL, attr);
	assert_int_equal(rmsg_messenger_create(looped, &messenger_attr, &dialer, NULL), 0);
	assert_int_equal(rmsg_messenger_start(dialer, NULL), 0);
	assert_int_equal(rmsg_connect(dialer, &peer, &connection, NULL), 0);
	assert_int_equal(rmsg_send(connection, &message), 0);
	rmsg_loop_prepare(looped);
	assert_int_equal(pthread_create(&other, NULL, destroy_elsewhere, looped), 0);
	assert_int_equal(pthread_join(other, NULL), 0);
	assert_int_equal(code_in_callback, -EBUSY);

	assert_int_equal(rmsg_context_destroy(looped), 0);
	assert_int_equal(cause, RMSG_CAUSE_SHUTDOWN);
	assert_int_equal(watches, 0);
	rmsg_connection_release(connection);
}

struct late_server {
	sem_t client_is_gone;
	enum rmsg_cause cause;
};

static void answer_when_the_client_is_gone(void *arg, struct rmsg_connection *connection,
					   const struct rmsg_message *message)
{
	static const uint8_t data[16 << 10];
	struct rmsg_outgoing out = { .size = sizeof(out), .data = data, .data_len = sizeof(data) };
	struct late_server *server = arg;

	(void)message;
	sem_post(&called);
	sem_wait(&server->client_is_gone);
	/* The initial windows of all priorities together hold more than one write. */
	for (out.priority = RMSG_PRIORITY_LOW; out.priority <= RMSG_PRIORITY_HIGHEST;
	     out.priority++)
		for (int i = 0; i < 3; i++)
			rmsg_send(connection, &out);
}

static void note_close(void *arg, struct rmsg_connection *connection, enum rmsg_cause cause)
{
	(void)connection;
	((struct late_server *)arg)->cause = cause;
	sem_post(&called);
}

/* The server's first write draws a TCP reset, so its second fails with the goodbye still unread. */
TEST(a_goodbye_is_read_although_a_write_has_failed)
{
	const struct rmsg_dispatcher dispatcher = { .size = sizeof(dispatcher),
						    .message = answer_when_the_client_is_gone,
						    .closed = note_close };
	struct rmsg_context *other =
		test_context_start(test_conf(NULL, TCP_ONLY), (struct rmsg_context_attr){ 0 });
	struct late_server server = { .cause = RMSG_CAUSE_NONE };
	struct rmsg_messenger *listener, *dialer;
	struct rmsg_connection *connection;

	sem_init(&server.client_is_gone, 0, 0);
	assert_int_equal(rmsg_context_start(context, NULL), 0);
	listener = test_messenger_start(
		context, (struct messenger_spec){ .name = "osd.1",
						  .dispatcher = &dispatcher,
						  .arg = &server,
						  .policy = RMSG_POLICY_STATEFUL_SERVER,
						  .binds = "127.0.23.2" });
	dialer = test_messenger_start(
		other, (struct messenger_spec){ .name = "client.a",
						.policy = RMSG_POLICY_LOSSLESS_CLIENT });
	connection = test_connect(dialer, "osd.1", rmsg_messenger_addresses(listener));
	assert_int_equal(rmsg_send(connection, &empty), 0);
	assert_true(was_called());
	rmsg_connection_release(connection);
	assert_int_equal(rmsg_context_destroy(other), 0);
	sem_post(&server.client_is_gone);
	assert_true(was_called());
	assert_int_equal(server.cause, RMSG_CAUSE_PEER_CLOSED);
}

TEST(destroy_from_a_callback)
{
	struct rmsg_connection *connection = start_and_connect();

	assert_true(carries_a_message(connection));
	assert_int_equal(code_in_callback, -EBUSY);
	assert_true(carries_a_message(connection));
	rmsg_connection_release(connection);
	rmsg_connection_release(NULL);
	rmsg_message_release(NULL);
	assert_int_equal(rmsg_context_destroy(NULL), 0);
}

static void count_call(void *calls)
{
	++*(int *)calls;
}

static void post_called(void *arg)
{
	(void)arg;
	sem_post(&called);
}

TEST(a_messenger_is_destroyed_at_once_while_no_worker_runs)
{
	int calls = 0;

	assert_int_equal(rmsg_messenger_destroy(NULL, count_call, &calls), 0);
	assert_int_equal(rmsg_messenger_bind(messenger, "127.0.23.2:23000", NULL), 0);
	assert_int_equal(rmsg_messenger_destroy(messenger, count_call, &calls), 0);
	assert_int_equal(calls, 1);

	assert_int_equal(rmsg_context_start(context, NULL), 0);
	messenger = test_messenger_start(context,
					 (struct messenger_spec){ .binds = "127.0.23.2:23000" });
	assert_int_equal(rmsg_context_stop(context, post_called, NULL), 0);
	assert_true(was_called());
	assert_int_equal(rmsg_messenger_destroy(messenger, count_call, &calls), 0);
	assert_int_equal(calls, 2);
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
	       rmsg_messenger_rebind(messenger, NULL, NULL, 0, NULL) == -ECHILD &&
	       rmsg_messenger_advertise(messenger, NULL, NULL) == -ECHILD &&
	       rmsg_messenger_destroy(messenger, NULL, NULL) == -ECHILD &&
	       rmsg_context_start(context, NULL) == -ECHILD &&
	       rmsg_context_stop(context, NULL, NULL) == -ECHILD &&
	       rmsg_context_destroy(context) == -ECHILD;
}

TEST(fork_after_start_is_refused)
{
	struct rmsg_connection *connection = start_and_connect();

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

TEST(fork_before_start_works)
{
	assert_int_equal(rmsg_messenger_bind(messenger, "127.0.0.1", NULL), 0);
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

TEST(each_child_is_another_instance)
{
	uint64_t told[2];

	assert_int_equal(pipe(nonces), 0);
	assert_child_succeeds(tells_its_nonce, NULL);
	assert_child_succeeds(tells_its_nonce, NULL);
	assert_int_equal(read(nonces[0], told, sizeof(told)), sizeof(told));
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

TEST(pid_is_that_of_the_child)
{
	logging = create_context("log_file=$run_dir");
	serving = create_context("admin_socket=misuse.$id.${pid}");
	assert_child_succeeds(has_files_of_its_own, NULL);
	assert_int_equal(rmsg_context_destroy(logging), 0);
	assert_int_equal(rmsg_context_destroy(serving), 0);
}

int main(void)
{
	return RUN_TESTS(.before_each = set_up, .after_each = tear_down);
}
