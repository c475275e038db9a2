/* Links that fail at random, and frames that are damaged on the way. */
#include "tests/contract/scenarios/scenario.h"

#define FAILURES 10

static uint64_t link_faults(const struct pair *pair)
{
	return node_counter(pair->client, "link_faults");
}

static void stream_through_failures(enum pairing pairing, const char *options, size_t size_max)
{
	const struct pair pair = start_pair(pairing, options);

	while (link_faults(&pair) < FAILURES) {
		stream_send_mixed(pair.out, 20, size_max);
		stream_send_mixed(pair.back, 20, size_max);
		stream_drain(pair.out);
		stream_drain(pair.back);
	}
	check_unbroken(&pair);
	check_equal(pair.client->refusals + pair.server->refusals, 0);
}

static void injected_failures_lose_nothing(void)
{
	stream_through_failures(LOSSLESS, "ms_inject_socket_failures=60", 50 * KIB);
}

static void injected_failures_between_peers(void)
{
	stream_through_failures(PEERS, "ms_inject_socket_failures=60", 50 * KIB);
}

/* So often that many fall within the handshake. */
static void injected_failures_in_handshakes(void)
{
	stream_through_failures(PEERS, "ms_inject_socket_failures=8", 200);
}

/* The stream's own checks are the point: no duplicate, and no outcome that is untrue. */
static void injected_failures_on_a_lossy_connection(void)
{
	struct node *server = start_server(LOSSY, NULL);
	struct node *client = start_client(LOSSY, "ms_inject_socket_failures=20");
	struct stream *out = stream_to(client, server);

	while (client->resets < FAILURES || !out->acknowledged || !out->unknown) {
		stream_send_mixed(out, 20, 50 * KIB);
		await(out->completed == out->sent);
	}
	check_equal(out->cause, RMSG_CAUSE_INJECTED);
	check_equal(client->reset_cause, RMSG_CAUSE_INJECTED);
	check_equal(node_counter(client, "messages_replayed"), 0);
}

/* Each byte of a small frame in turn: headers, payload and checksums. */
static void corruption_is_replayed(void)
{
	const struct pair pair = start_pair(LOSSLESS, NULL);

	for (unsigned int at = 0; at < 100; at++) {
		pair.client->faults_to_send = (struct seqpacket_faults){ 1, at };
		stream_send(pair.out, 1, 16);
		stream_drain(pair.out);
		check_equal(node_counter(pair.server, "crc_errors"), at + 1);
	}
	check_equal(pair.server->fault_cause, RMSG_CAUSE_CORRUPT);
	pair.server->faults_to_send = (struct seqpacket_faults){ 5, 9000 };
	stream_send(pair.back, 1, MIB);
	stream_drain(pair.back);
	check_equal(pair.client->fault_cause, RMSG_CAUSE_CORRUPT);
	check_equal(node_counter(pair.server, "messages_replayed"), 1);
	check_unbroken(&pair);
}

static void corruption_of_a_greeting(void)
{
	struct node *server = start_server(LOSSLESS, NULL);
	struct node *client = start_client(LOSSLESS, NULL);
	struct pair pair;

	client->faults_to_send = server->faults_to_send = (struct seqpacket_faults){ 1, 50 };
	pair = join(client, server);
	check(node_counter(client, "crc_errors") == 1 && node_counter(server, "crc_errors") == 1);
	check_unbroken(&pair);
}

static void corruption_ends_a_lossy_session(void)
{
	const struct pair pair = start_pair(LOSSY, NULL);

	pair.client->faults_to_send = (struct seqpacket_faults){ 1, 500 };
	stream_send(pair.out, 1, 1000);
	await(pair.server->closes && pair.client->resets);
	check_equal(pair.server->close_cause, RMSG_CAUSE_CORRUPT);
	check(pair.out->unknown == 1 && pair.out->delivered == 1);
	stream_prove(pair.out);
}

const struct scenario fault_scenarios[] = {
	SCENARIO(injected_failures_lose_nothing),
	SCENARIO(injected_failures_between_peers),
	SCENARIO(injected_failures_in_handshakes),
	SCENARIO(injected_failures_on_a_lossy_connection),
	{ "corruption_is_replayed", corruption_is_replayed, "seqpacket" },
	{ "corruption_of_a_greeting", corruption_of_a_greeting, "seqpacket" },
	{ "corruption_ends_a_lossy_session", corruption_ends_a_lossy_session, "seqpacket" },
	{ 0 },
};
