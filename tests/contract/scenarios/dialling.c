/* Peers that are absent, unwilling, or not who they should be. */
#include "tests/contract/scenarios/scenario.h"

/* Its address is one at which nothing listens. */
static struct node *departed_server(enum pairing pairing)
{
	struct node *server = start_server(pairing, NULL);

	node_stop(server);
	return server;
}

static void refused_where_nothing_listens(void)
{
	struct node *server = departed_server(LOSSLESS);
	struct node *client = start_client(LOSSLESS, NULL);
	struct stream *out = stream_to(client, server);

	stream_send(out, 3, 100);
	await(client->refusals >= 2);
	check_equal(client->fault_cause, RMSG_CAUSE_REFUSED);
	check_equal(status_of(out->connection).last_cause, RMSG_CAUSE_REFUSED);
	check_equal(stream_state(out), RMSG_STATE_CONNECTING);
	node_restart(server);
	stream_drain(out);
}

static void refused_by_another_instance(void)
{
	struct node *server = start_server(LOSSY, NULL);
	struct node *client = start_client(LOSSY, NULL);
	const struct rmsg_peer strangers[] = {
		{ .name = "osd.0", .nonce = server->nonce + 1, .addresses = server->address },
		{ .name = "osd.9", .addresses = server->address },
		{ .name = "mon", .addresses = server->address },
	};

	for (size_t i = 0; i < ARRAY_SIZE(strangers); i++) {
		const unsigned int refusals = client->refusals;
		struct stream *out = stream_dial(client, client->messenger, strangers[i]);

		await(client->refusals > refusals);
		stream_call(out, rmsg_connection_mark_down);
	}
	check_equal(server->accepts, 0);
	stream_prove(stream_dial(client, client->messenger,
				 (struct rmsg_peer){ .name = "osd.0",
						     .nonce = server->nonce,
						     .addresses = server->address }));
	stream_prove(
		stream_dial(client, client->messenger,
			    (struct rmsg_peer){ .name = "osd", .addresses = server->address }));
}

static struct stream *dial_either(struct node *client, const struct node *first,
				  const struct node *second)
{
	char addresses[2 * RMSG_ADDRESSES_MAX];

	snprintf(addresses, sizeof(addresses), "%s,%s", first->address, second->address);
	return stream_dial(client, client->messenger,
			   (struct rmsg_peer){ .name = "osd.0", .addresses = addresses });
}

/* One refusal marks an OSD down, so a peer that may only be slow must not bring one. */
static void unreachable_is_not_refused(void)
{
	struct node *server = start_server(LOSSLESS, NULL);
	struct node *client = start_client(LOSSLESS, NULL);
	const struct node *departed = departed_server(LOSSLESS);
	const uint64_t start = stage_now();
	struct stream *out;

	node_hold(server);
	out = dial_either(client, server, departed);
	stream_send(out, 3, 100);
	await_timeout(2 * READY_TIMEOUT, client->faults);
	check_at_least(client->fault_at - start, READY_TIMEOUT);
	check_equal(client->fault_cause, RMSG_CAUSE_UNREACHABLE);
	check_equal(client->refusals, 0);
	node_release(server);
	stream_drain(out);
}

static void second_address_serves(void)
{
	struct node *server = start_server(LOSSY, NULL);
	struct node *client = start_client(LOSSY, NULL);
	struct stream *out = dial_either(client, departed_server(LOSSY), server);

	stream_prove(out);
	check_contains(status_of(out->connection).peer_address, server->address);
	check_equal(client->refusals + client->faults, 0);
}

static void lossy_sends_do_not_wait_for_long(void)
{
	const struct node *server = departed_server(LOSSY);
	struct node *client = start_client(LOSSY, "ms_max_backoff=5");
	struct stream *out = stream_to(client, server);

	stream_send(out, 3, 100);
	await_timeout(READY_TIMEOUT, out->completed == 3);
	check(out->never_sent == 3 && out->cause == RMSG_CAUSE_EXPIRED);
	check_equal(client->resets + client->closes, 0);
}

/* The waits are so long that the time which an attempt takes is lost in them. */
static void backoff_doubles_to_its_limit(void)
{
	static const uint64_t ceilings[] = { 1000, 2000, 4000, 8000, 8000, 8000 };
	struct node *server = departed_server(LOSSLESS);
	struct node *client = start_client(
		LOSSLESS, "ms_initial_backoff=1000 ms_max_backoff=8000 ms_session_timeout=1000000 "
			  "ms_connection_ready_timeout=1000000");
	struct stream *out = stream_to(client, server);

	await(client->faults == 1);
	for (unsigned int i = 0; i < ARRAY_SIZE(ceilings); i++) {
		const uint64_t before = client->fault_at;

		while (client->faults == i + 1 && stage_step(before + ceilings[i] * SECONDS, true))
			continue;
		await(client->faults == i + 2);
		check_at_least(client->fault_at - before, ceilings[i] * SECONDS / 2);
	}
	node_restart(server);
	linger();
	check_equal(client->connects, 0);
	stream_call(out, rmsg_connection_redial);
	stream_prove(out);
}

static void silent_peer_is_noticed(void)
{
	const struct pair pair = start_pair(LOSSLESS, NULL);
	const uint64_t start = stage_now();

	check_equal(pair.client->firsts, RMSG_FIRST_OF_CONNECTION | RMSG_FIRST_OF_SESSION);
	stream_prove(pair.back);
	fall_silent(pair.server, pair.client);
	check_at_least(pair.client->fault_at - start, KEEPALIVE_TIMEOUT);
	check_contains(pair.client->fault_detail, "ms_keepalive_timeout");
	node_release(pair.server);
	stream_prove(pair.out);
	check_equal(status_of(pair.out->connection).last_cause, RMSG_CAUSE_SILENT);
	check_equal(pair.client->refusals, 0);
	check_equal(pair.client->firsts | pair.server->firsts, 0);
}

static void admit_is_asked_for_each_link(void)
{
	struct node *server = start_server(LOSSLESS, NULL);
	struct node *client = start_client(LOSSLESS, NULL);
	struct stream *out = stream_to(client, server);

	server->barred = "client.1";
	stream_send(out, 3, 100);
	await(client->faults);
	check_equal(client->fault_cause, RMSG_CAUSE_REJECTED);
	check_contains(client->fault_detail, "does not admit client.1");
	check(!strcmp(server->applicant, "client.1") && !node_connections(server));
	server->barred = NULL;
	stream_drain(out);

	fall_silent(server, client);
	server->barred = "client.1";
	node_release(server);
	await(client->fault_cause == RMSG_CAUSE_REJECTED);
	check(server->accepts == 1 && !client->refusals);
	server->barred = NULL;
	stream_prove(out);
	check_equal(client->remote_resets, 0);
}

static void connections_are_capped(void)
{
	const struct pair pair = start_pair(LOSSY, "ms_max_connections=1");
	const struct rmsg_peer peer = { .size = sizeof(peer),
					.name = "osd.1",
					.addresses = pair.server->address };
	struct node *other = start_client(LOSSY, NULL);
	struct stream *late = stream_to(other, pair.server);
	struct rmsg_connection *connection;

	as(pair.client,
	   check_equal(rmsg_connect(pair.client->messenger, &peer, &connection, NULL), -ENOSPC));
	await(other->faults);
	check_equal(other->fault_cause, RMSG_CAUSE_NO_RESOURCES);
	check_contains(other->fault_detail, "ms_max_connections");
	stream_call(pair.out, rmsg_connection_close);
	stream_prove(late);
}

const struct scenario dialling_scenarios[] = {
	SCENARIO(refused_where_nothing_listens),    SCENARIO(refused_by_another_instance),
	SCENARIO(unreachable_is_not_refused),	    SCENARIO(second_address_serves),
	SCENARIO(lossy_sends_do_not_wait_for_long), SCENARIO(backoff_doubles_to_its_limit),
	SCENARIO(silent_peer_is_noticed),	    SCENARIO(admit_is_asked_for_each_link),
	SCENARIO(connections_are_capped),	    { 0 },
};
