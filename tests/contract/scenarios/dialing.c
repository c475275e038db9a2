/* Peers that are absent, that reject the dialer, or that have the wrong identity. */
#include "tests/contract/scenarios/scenario.h"

/* Returns a server that has stopped, so that nothing listens at its address. */
static struct node *stopped_server(enum pairing pairing)
{
	struct node *server = start_server(pairing, NULL);

	node_stop(server);
	return server;
}

SCENARIO(refused_where_nothing_listens)
{
	struct node *server = stopped_server(LOSSLESS);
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

SCENARIO(refused_by_another_instance)
{
	struct node *server = start_server(LOSSY, NULL);
	struct node *client = start_client(LOSSY, NULL);
	const struct rmsg_peer wrong_peers[] = {
		{ .name = "osd.0", .nonce = server->nonce + 1, .addresses = server->address },
		{ .name = "osd.9", .addresses = server->address },
		{ .name = "mon", .addresses = server->address },
	};

	for (size_t i = 0; i < ARRAY_SIZE(wrong_peers); i++) {
		const unsigned int refusals = client->refusals;
		struct stream *out = stream_dial(client, client->messenger, wrong_peers[i]);

		await(client->refusals > refusals);
		stream_call(out, rmsg_connection_mark_down);
	}
	check_equal(server->accepts, 0);
	stream_confirm(stream_dial(client, client->messenger,
				   (struct rmsg_peer){ .name = "osd.0",
						       .nonce = server->nonce,
						       .addresses = server->address }));
	stream_confirm(
		stream_dial(client, client->messenger,
			    (struct rmsg_peer){ .name = "osd", .addresses = server->address }));
}

/* The policies of the two ends differ, and the server would not admit the client. */
SCENARIO(a_test_reaches_any_listener_unnoticed)
{
	struct node *server = start_server(PEERS, NULL);
	struct node *client = start_client(LOSSY, NULL);
	struct rmsg_peer peer = { .addresses = server->address, .flags = RMSG_CONNECT_TEST };
	struct stream *out;

	server->rejected_name = client->spec.name;
	out = stream_dial(client, client->messenger, peer);
	await(client->closes == 1);
	check(client->connects == 1 && !client->faults);
	check_equal(client->close_cause, RMSG_CAUSE_CLOSED);
	check_contains(status_of(out->connection).peer_name, "osd.0");
	run_briefly();
	check_equal(server->admissions + server->accepts + server->faults + server->closes, 0);
	check_equal(node_counter(server, "handshakes_refused"), 0);
	check(!strstr(server->log, "client.1") && !strstr(server->log, "no link from"));

	peer.name = "mon";
	stream_dial(client, client->messenger, peer);
	await(client->closes == 2);
	check_equal(client->connects, 1);
	check_contains(client->fault_detail, "osd.0 listens here, not mon");
}

static struct stream *dial_either(struct node *client, const struct node *first,
				  const struct node *second)
{
	char addresses[2 * RMSG_ADDRESSES_MAX];

	snprintf(addresses, sizeof(addresses), "%s,%s", first->address, second->address);
	return stream_dial(client, client->messenger,
			   (struct rmsg_peer){ .name = "osd.0", .addresses = addresses });
}

/*
 * One refusal marks an OSD down, so a peer that may only be slow must not be reported as refusing.
 */
SCENARIO(unreachable_is_not_refused)
{
	struct node *server = start_server(LOSSLESS, NULL);
	struct node *client = start_client(LOSSLESS, NULL);
	const struct node *stopped = stopped_server(LOSSLESS);
	const uint64_t start = backend_now();
	struct stream *out;

	node_suspend(server);
	out = dial_either(client, server, stopped);
	stream_send(out, 3, 100);
	await_timeout(2 * READY_TIMEOUT, client->faults);
	check_at_least(client->fault_at - start, READY_TIMEOUT);
	check_equal(client->fault_cause, RMSG_CAUSE_UNREACHABLE);
	check_equal(client->refusals, 0);
	node_resume(server);
	stream_drain(out);
}

SCENARIO(second_address_serves)
{
	struct node *server = start_server(LOSSY, NULL);
	struct node *client = start_client(LOSSY, NULL);
	struct stream *out = dial_either(client, stopped_server(LOSSY), server);

	stream_confirm(out);
	check_contains(status_of(out->connection).peer_address, server->address);
	check_equal(client->refusals + client->faults, 0);
}

SCENARIO(lossy_sends_do_not_wait_for_long)
{
	const struct node *server = stopped_server(LOSSY);
	struct node *client = start_client(LOSSY, "ms_max_backoff=5");
	struct stream *out = stream_to(client, server);

	stream_send(out, 3, 100);
	await_timeout(READY_TIMEOUT, out->completed == 3);
	check(out->never_sent == 3 && out->cause == RMSG_CAUSE_EXPIRED);
	check_equal(client->resets + client->closes, 0);
}

/* Without `reset`, a sender with no `sent` callback would not know that its messages have a gap. */
SCENARIO(a_lossless_session_that_never_had_a_link_ends_with_a_reset)
{
	const struct node *server = stopped_server(LOSSLESS);
	struct node *client = start_client(LOSSLESS, "ms_session_timeout=60 ms_max_backoff=10");
	struct stream *out = stream_to(client, server);

	stream_send(out, 3, 100);
	await_timeout(60 * SECONDS, out->completed == 3);
	check(out->never_sent == 3 && out->cause == RMSG_CAUSE_EXPIRED);
	await(client->resets);
	check_equal(client->reset_cause, RMSG_CAUSE_EXPIRED);
}

/* The backoff is so long that the duration of an attempt is negligible. */
SCENARIO(backoff_doubles_to_its_limit)
{
	static const uint64_t ceilings[] = { 1000, 2000, 4000, 8000, 8000, 8000 };
	struct node *server = stopped_server(LOSSLESS);
	struct node *client = start_client(
		LOSSLESS, "ms_initial_backoff=1000 ms_max_backoff=8000 ms_session_timeout=1000000 "
			  "ms_connection_ready_timeout=1000000");
	struct stream *out = stream_to(client, server);

	await(client->faults == 1);
	for (unsigned int i = 0; i < ARRAY_SIZE(ceilings); i++) {
		const uint64_t before = client->fault_at;

		while (client->faults == i + 1 &&
		       backend_step(before + ceilings[i] * SECONDS, true))
			continue;
		await(client->faults == i + 2);
		check_at_least(client->fault_at - before, ceilings[i] * SECONDS / 2);
	}
	node_restart(server);
	run_briefly();
	check_equal(client->connects, 0);
	stream_call(out, rmsg_connection_redial);
	stream_confirm(out);
}

SCENARIO(silent_peer_is_noticed)
{
	const struct pair pair = start_pair(LOSSLESS, NULL);
	const uint64_t start = backend_now();

	check_equal(pair.client->firsts, RMSG_FIRST_OF_CONNECTION | RMSG_FIRST_OF_SESSION);
	stream_confirm(pair.back);
	suspend_until_timeout(pair.server, pair.client);
	check_at_least(pair.client->fault_at - start, KEEPALIVE_TIMEOUT);
	check_contains(pair.client->fault_detail, "ms_keepalive_timeout");
	node_resume(pair.server);
	stream_confirm(pair.out);
	check_equal(status_of(pair.out->connection).last_cause, RMSG_CAUSE_SILENT);
	check_equal(pair.client->refusals, 0);
	check_equal(pair.client->firsts | pair.server->firsts, 0);
}

SCENARIO(admit_is_asked_for_each_link)
{
	struct node *server = start_server(LOSSLESS, NULL);
	struct node *client = start_client(LOSSLESS, NULL);
	struct stream *out = stream_to(client, server);

	server->rejected_name = "client.1";
	stream_send(out, 3, 100);
	await(client->faults);
	check_equal(client->fault_cause, RMSG_CAUSE_REJECTED);
	check_contains(client->fault_detail, "does not admit client.1");
	check(!strcmp(server->applicant, "client.1") && !node_connections(server));
	server->rejected_name = NULL;
	stream_drain(out);

	suspend_until_timeout(server, client);
	server->rejected_name = "client.1";
	node_resume(server);
	await(client->fault_cause == RMSG_CAUSE_REJECTED);
	check(server->accepts == 1 && !client->refusals);
	server->rejected_name = NULL;
	stream_confirm(out);
	check_equal(client->remote_resets, 0);
}

SCENARIO(connections_are_capped)
{
	const struct pair pair = start_pair(LOSSY, "ms_max_connections=1");
	const struct rmsg_peer peer = { .size = sizeof(peer),
					.name = "osd.1",
					.addresses = pair.server->address };
	struct node *other = start_client(LOSSY, NULL);
	struct stream *late = stream_to(other, pair.server);
	struct rmsg_connection *connection;

	on_node(pair.client,
		check_equal(rmsg_connect(pair.client->messenger, &peer, &connection, NULL),
			    -ENOSPC));
	await(other->faults);
	check_equal(other->fault_cause, RMSG_CAUSE_NO_RESOURCES);
	check_contains(other->fault_detail, "ms_max_connections");
	stream_call(pair.out, rmsg_connection_close);
	stream_confirm(late);
}
