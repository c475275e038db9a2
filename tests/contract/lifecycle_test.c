/* How a daemon begins and ends: binding its networks, forking, and destroying its context. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/contract/fixture.h"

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

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(the_cluster_network_leaves_the_public_port_alone),
		TEST(destroy_winds_up_the_callers_loop),
		TEST(destroy_from_a_callback),
		TEST(fork_after_start_is_refused),
		TEST(fork_before_start_works),
		TEST(each_child_is_another_instance),
		TEST(pid_is_that_of_the_child),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
