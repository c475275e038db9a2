/* What the log says of connections, and how it bears repeats and hostile text. */
#include <infiniband/verbs.h>

#include "tests/unit/admin/fixture.h"
#include "transport/messenger/context.h"
#include "transport/rdma/status.h"
#include "transport/wire/hello.h"

/* The clock runs as usual, but a test may put it forward. */
static _Atomic uint64_t skipped;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
uint64_t __real_platform_now(void);
uint64_t __wrap_platform_now(void);

uint64_t __wrap_platform_now(void)
{
	return __real_platform_now() + skipped;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static const char *const brisk[] = { "ms_initial_backoff",
				     "0.001",
				     "ms_max_backoff",
				     "0.001",
				     "ms_keepalive_interval",
				     "0.05",
				     "ms_keepalive_timeout",
				     "1000",
				     NULL };

static void inject(const struct node *node, const char *one_in)
{
	assert_int_equal(
		rmsg_context_set_option(node->context, "ms_inject_socket_failures", one_in, NULL),
		0);
}

static void each_change_of_state_has_one_line_and_traffic_has_none(void **state)
{
	struct node *server = node_start("osd.0", "", NULL);
	struct node *client = node_start("client.a", "", NULL);
	struct rmsg_connection *connection = node_connect(client, server);

	(void)state;
	for (int i = 0; i < 100; i++)
		assert_int_equal(send_one(connection), 0);
	rmsg_connection_close(connection);
	await(node_logged(client, ": closed: closed\n") &&
	      node_logged(server, ": closed: peer_closed\n"));
	assert_int_equal(node_logged(client, "N front: osd.0 at 127.0.0.1:"), 2);
	assert_int_equal(node_logged(server, "N front: client.a at 127.0.0.1:"), 2);
	assert_int_equal(node_logged(client, ": open over tcp\n"), 1);
	assert_int_equal(node_logged(server, ": open over tcp\n"), 1);
	assert_int_equal(node_logged(server, "N links are open to any peer"), 1);
	assert_int_equal(node_logged(client, "\n") + node_logged(server, "\n"), 6);
	rmsg_connection_release(connection);
	node_destroy(client);
	node_destroy(server);
}

static void a_fault_that_recurs_has_one_line_a_minute(void **state)
{
	struct node *server = node_start("osd.0", "", NULL);
	struct node *client = node_start("client.a", "", brisk);
	struct rmsg_connection *connection =
		node_dial(client, "osd.1", rmsg_messenger_addresses(server->messenger));

	(void)state;
	await(node_counter(client, "dial_faults") >= 50);
	assert_int_equal(node_logged(client, "\n") - node_logged(client, "N links are open"), 1);
	assert_int_equal(node_logged(client, "cannot connect: the peer says"), 1);
	skipped += 60 * SECONDS;
	await(node_logged(client, "cannot connect: the peer says") == 2);
	rmsg_connection_release(connection);
	node_destroy(client);
	node_destroy(server);
}

static void a_flapping_link_is_summed_up(void **state)
{
	struct node *server = node_start("osd.0", "", NULL);
	struct node *client = node_start("client.a", "", brisk);
	struct rmsg_connection *connection = node_connect(client, server);
	unsigned int sent = 0;

	(void)state;
	inject(client, "6");
	await((sent += !send_one(connection), status_of(connection).reconnects >= 40));
	inject(client, "0");
	sent += !send_one(connection);
	await(server->received == sent);
	assert_int_equal(node_logged(client, "osd.0 at"), 21);
	assert_int_equal(node_logged(client, "it keeps changing"), 1);
	skipped += 60 * SECONDS;
	await(node_logged(client, "changes were left out of the log; it is now open"));
	rmsg_connection_release(connection);
	node_destroy(client);
	node_destroy(server);
}

static void storm(struct log *log, int lines)
{
	for (int i = 0; i < lines; i++)
		log_write(log, RMSG_LOG_WARNING, "turned away %d", i);
}

static void a_storm_is_counted_and_hides_no_other_line(void **state)
{
	struct node *node = node_create("osd.0", "", NULL);
	struct log *log = &node->context->runtime.log;
	size_t written;

	(void)state;
	storm(log, 1000);
	log_write(log, RMSG_LOG_WARNING, "other news");
	written = node_logged(node, "turned away");
	assert_in_range(written, 200, 210);
	assert_int_equal(node_logged(node, "other news"), 1);

	skipped += 10 * SECONDS;
	storm(log, 1000);
	assert_in_range(node_logged(node, "turned away") - written, 20, 30);
	assert_int_equal(node_logged(node, " lines were left out of the log\nW turned away 0\n"),
			 1);
	node_destroy(node);
}

static void text_cannot_forge_a_line_or_drive_a_terminal(void **state)
{
	struct node *node = node_create("osd.0", "", NULL);

	(void)state;
	rmsg_log(node->context, RMSG_LOG_NOTICE, "%s", "a\x1b[2J\r%n\x9b\nosd.1: closed");
	assert_string_equal(node->log, "N a\\x1b[2J\\x0d%n\\x9b\nN   osd.1: closed\n");
	node_destroy(node);
}

static void a_peers_words_arrive_as_one_printable_line(void **state)
{
	struct wire_reject reject = { .refusal = WIRE_REFUSAL_UNKNOWN, .text = "no\n\x1b\xff" };
	uint8_t bytes[WIRE_GREETING_MAX];

	(void)state;
	assert_int_equal(wire_reject_read(&reject, bytes, wire_reject_write(bytes, &reject)), 0);
	assert_string_equal(reject.text, "no\\x0a\\x1b\\xff");
}

static void every_failed_completion_has_words_of_its_own(void **state)
{
	const char *unknown = rdma_status_words((enum ibv_wc_status)1000);

	(void)state;
	for (enum ibv_wc_status status = 1; status <= IBV_WC_TM_RNDV_INCOMPLETE; status++) {
		assert_string_not_equal(rdma_status_words(status), unknown);
		for (enum ibv_wc_status other = 1; other < status; other++)
			assert_string_not_equal(rdma_status_words(status),
						rdma_status_words(other));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_change_of_state_has_one_line_and_traffic_has_none),
		cmocka_unit_test(a_fault_that_recurs_has_one_line_a_minute),
		cmocka_unit_test(a_flapping_link_is_summed_up),
		cmocka_unit_test(a_storm_is_counted_and_hides_no_other_line),
		cmocka_unit_test(text_cannot_forge_a_line_or_drive_a_terminal),
		cmocka_unit_test(a_peers_words_arrive_as_one_printable_line),
		cmocka_unit_test(every_failed_completion_has_words_of_its_own),
	};

	return cmocka_run_group_tests(tests, enter_folder, leave_folder);
}
