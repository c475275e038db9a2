/* What each policy does when a link or a session ends. */
#include "tests/contract/scenarios/scenario.h"

#define IDLE_OPTIONS NEVER_SILENT "ms_connection_idle_timeout=100"
#define IDLE_TIMEOUT (100 * SECONDS)
#define SESSION_TIMEOUT (60 * SECONDS)

/* A messenger can have a policy for each type of peer, but a test node has one policy for all. */
SCENARIO(policies_must_match)
{
	static const enum pairing pairings[] = { LOSSY, LOSSLESS, PEERS };
	struct node *servers[3];

	for (size_t i = 0; i < 3; i++)
		servers[i] = start_server(pairings[i], NULL);
	for (size_t i = 0; i < 3; i++) {
		struct node *client = start_client(pairings[i], ONE_TRY);

		for (size_t j = 0; j < 3; j++) {
			const unsigned int faults = client->faults;
			const unsigned int accepts = servers[j]->accepts;
			struct stream *out = stream_to(client, servers[j]);

			stream_send(out, 1, 10);
			await(out->completed || client->faults > faults);
			stream_call(out, rmsg_connection_mark_down);
			await(has_closed(out->connection));
			check_equal(out->acknowledged, i == j);
			check_equal(out->never_sent, i != j);
			check_equal(servers[j]->accepts - accepts, i == j);
			if (i != j) {
				check_equal(client->fault_cause, RMSG_CAUSE_REJECTED);
				check_contains(client->fault_detail, "policies differ");
			}
		}
		check_equal(client->refusals, 0);
		node_stop(client);
	}
}

SCENARIO(servers_never_dial)
{
	for (enum pairing pairing = LOSSY; pairing <= LOSSLESS; pairing++) {
		struct node *server = start_server(pairing, NULL);
		const struct rmsg_peer peer = { .size = sizeof(peer),
						.name = "client.1",
						.addresses = server->address };
		struct rmsg_connection *connection;
		struct rmsg_error error;

		on_node(server,
			check_equal(rmsg_connect(server->messenger, &peer, &connection, &error),
				    -EPERM));
		check_contains(error.text, "never dials");
	}
}

SCENARIO(stateless_server_forgets)
{
	const struct pair pair = start_pair(LOSSY, NULL);

	check(!status_of(pair.out->connection).lossless);
	node_suspend(pair.client);
	stream_send(pair.back, 3, 100);
	suspend_until_timeout(pair.client, pair.server);
	await(pair.server->closes == 1);
	check(pair.server->resets == 1 && pair.server->close_cause == RMSG_CAUSE_SILENT);
	check(pair.back->unknown == 3 && pair.back->cause == RMSG_CAUSE_SILENT);
	check_equal(stream_try(pair.back, RMSG_PRIORITY_DEFAULT, 1), -ENOTCONN);
	check_equal(node_connections(pair.server), 0);

	node_resume(pair.client);
	await(pair.client->resets == 1 && pair.client->connects == 2);
	stream_confirm(pair.out);
	check(pair.server->accepted != pair.back->connection);
	check_equal(pair.client->closes + pair.client->remote_resets, 0);
}

SCENARIO(lossy_client_does_not_replay)
{
	const struct pair pair = start_pair(LOSSY, NULL);

	node_suspend(pair.server);
	stream_send(pair.out, 3, 100);
	suspend_until_timeout(pair.server, pair.client);
	await(pair.client->resets == 1);
	check_equal(pair.client->reset_cause, RMSG_CAUSE_SILENT);
	check(pair.out->unknown == 3 && pair.out->cause == RMSG_CAUSE_SILENT);
	node_resume(pair.server);
	stream_confirm(pair.out);
	await(pair.server->closes == 1);
	check_equal(node_counter(pair.client, "messages_replayed"), 0);
	check_equal(node_connections(pair.server), 1);
}

SCENARIO(stateful_server_waits_for_its_client)
{
	const struct pair pair = start_pair(LOSSLESS, NULL);

	node_suspend(pair.client);
	stream_send_mixed(pair.back, 20, 100 * KIB);
	suspend_until_timeout(pair.client, pair.server);
	stream_send_mixed(pair.back, 20, 100 * KIB);
	stream_call(pair.back, rmsg_connection_redial);
	pass_time(SESSION_TIMEOUT);
	check_equal(stream_state(pair.back), RMSG_STATE_STANDBY);
	check_equal(pair.server->faults, 1);

	/* The client has nothing to send, and dials all the same. */
	node_resume(pair.client);
	stream_drain(pair.back);
	await(pair.server->accepts == 2 && pair.client->connects == 2);
	check(pair.server->accepted == pair.back->connection);
	check_equal(status_of(pair.out->connection).reconnects, 1);
	check_unbroken(&pair);
}

SCENARIO(lossless_client_replays)
{
	const struct pair pair = start_pair(LOSSLESS, NULL);

	node_suspend(pair.server);
	stream_send(pair.out, 1, 2 * MIB);
	stream_send_mixed(pair.out, 50, 20 * KIB);
	suspend_until_timeout(pair.server, pair.client);
	check_equal(stream_state(pair.out), RMSG_STATE_CONNECTING);
	check_equal(pair.out->completed, 1);
	node_resume(pair.server);
	stream_drain(pair.out);
	check_unbroken(&pair);
}

static void stand_by(const struct pair *pair)
{
	suspend_until_timeout(pair->server, pair->client);
	node_resume(pair->server);
	await(stream_state(pair->back) == RMSG_STATE_STANDBY);
	run_briefly();
	check_equal(stream_state(pair->out), RMSG_STATE_STANDBY);
}

SCENARIO(peers_stand_by_and_wake_on_send)
{
	const struct pair pair = start_pair(PEERS, NULL);

	stand_by(&pair);
	check_equal(pair.client->connects + pair.server->connects, 1);
	/* This end was never told where its peer listens. */
	stream_confirm(pair.back);
	check(pair.server->connects == 1 && pair.client->accepted == pair.out->connection);
	stand_by(&pair);
	stream_confirm(pair.out);
	check_equal(pair.client->connects, 2);
	stand_by(&pair);
	stream_call(pair.out, rmsg_connection_redial);
	await(pair.client->connects == 3);
	check_unbroken(&pair);
}

static void reconnect_to_restarted_server(enum pairing pairing)
{
	const struct pair pair = start_pair(pairing, NULL);
	struct node *server;

	stream_call(pair.back, rmsg_connection_pause);
	stream_send(pair.out, 3, 100);
	await(node_counter(pair.server, "backlog_bytes"));
	node_suspend(pair.client);
	server = node_restart(pair.server);
	node_resume(pair.client);
	await(pair.client->remote_resets == 1);
	check(pair.out->unknown == 3 && pair.out->cause == RMSG_CAUSE_PEER_RESET);
	stream_confirm(pair.out);
	check_equal(server->messages, 1);
	check(status_of(pair.out->connection).peer_nonce == server->nonce);
	check(server->nonce != pair.server->nonce);
	check(pair.client->remote_resets == 1 && !pair.client->resets && !server->remote_resets);
}

SCENARIO(remote_reset_by_a_restarted_server)
{
	reconnect_to_restarted_server(LOSSLESS);
}

SCENARIO(remote_reset_by_a_restarted_peer)
{
	reconnect_to_restarted_server(PEERS);
}

SCENARIO(remote_reset_by_a_peer_that_dials)
{
	const struct pair pair = start_pair(PEERS, NULL);
	struct node *client = node_restart(pair.client);

	stream_confirm(stream_to(client, pair.server));
	check(pair.server->remote_resets == 1 && pair.server->accepted == pair.back->connection);
	stream_confirm(pair.back);
	check_equal(client->remote_resets + pair.server->closes, 0);
}

SCENARIO(remote_reset_by_a_mark_down)
{
	const struct pair pair = start_pair(LOSSLESS, NULL);
	struct stream *again;

	stream_call(pair.back, rmsg_connection_mark_down);
	await(pair.client->remote_resets == 1);
	stream_confirm(pair.out);
	check(pair.server->accepted != pair.back->connection && !pair.server->remote_resets);

	stream_call(pair.out, rmsg_connection_mark_down);
	again = stream_to(pair.client, pair.server);
	stream_confirm(again);
	check(pair.server->remote_resets == 1 && pair.client->remote_resets == 1);
	check_equal(node_connections(pair.server), 1);
}

SCENARIO(idle_lossy_connection_ends)
{
	const struct pair pair = start_pair(LOSSY, IDLE_OPTIONS);

	for (int i = 0; i < 3; i++) {
		pass_time(IDLE_TIMEOUT / 2);
		stream_confirm(pair.out);
	}
	check_unbroken(&pair);
	pass_time(IDLE_TIMEOUT + 5 * SECONDS);
	await(pair.client->resets && pair.server->closes);
	check(pair.client->reset_cause == RMSG_CAUSE_IDLE);
	check(pair.server->close_cause == RMSG_CAUSE_IDLE);
	run_briefly();
	check_equal(stream_state(pair.out), RMSG_STATE_STANDBY);
	stream_confirm(pair.out);
	check_equal(pair.client->faults + pair.server->faults, 0);
}

SCENARIO(idle_peers_keep_their_session)
{
	const struct pair pair = start_pair(PEERS, IDLE_OPTIONS);

	pass_time(IDLE_TIMEOUT + 5 * SECONDS);
	await(stream_state(pair.out) == RMSG_STATE_STANDBY &&
	      stream_state(pair.back) == RMSG_STATE_STANDBY);
	await(!node_counter(pair.client, "rdma_qps") && !node_counter(pair.server, "rdma_qps"));
	stream_confirm(pair.back);
	check_equal(pair.client->faults + pair.server->faults, 0);
	check_unbroken(&pair);
}

SCENARIO(idle_client_keeps_its_server_in_reach)
{
	const struct pair pair = start_pair(LOSSLESS, IDLE_OPTIONS);

	pass_time(2 * IDLE_TIMEOUT);
	stream_confirm(pair.back);
	check_equal(pair.client->connects, 1);
}

SCENARIO(expiry_of_a_server_that_never_returns)
{
	const struct pair pair = start_pair(LOSSLESS, "ms_session_timeout=60 ms_max_backoff=10");
	uint64_t lost_at;

	node_suspend(pair.server);
	stream_send(pair.out, 3, 100);
	suspend_until_timeout(pair.server, pair.client);
	lost_at = pair.client->fault_at;
	stream_send(pair.out, 2, 100);
	await_timeout(SESSION_TIMEOUT, pair.client->resets);
	check_at_least(backend_now() - lost_at, SESSION_TIMEOUT);
	check_equal(pair.client->reset_cause, RMSG_CAUSE_EXPIRED);
	check(pair.out->unknown == 3 && pair.out->never_sent == 2);
	check_equal(pair.out->cause, RMSG_CAUSE_EXPIRED);
	check_equal(status_of(pair.out->connection).queued_bytes, 0);

	node_resume(pair.server);
	stream_call(pair.out, rmsg_connection_redial);
	stream_confirm(pair.out);
	check_equal(pair.server->remote_resets, 1);
}

SCENARIO(expiry_of_a_client_that_never_returns)
{
	const struct pair pair = start_pair(LOSSLESS, "ms_session_timeout=60");

	/* Unlike a stop, a mark-down says no goodbye. */
	stream_call(pair.out, rmsg_connection_mark_down);
	await_timeout(KEEPALIVE_TIMEOUT, pair.server->faults);
	stream_send(pair.back, 3, 100);
	await_timeout(SESSION_TIMEOUT, pair.server->closes);
	check_at_least(backend_now() - pair.server->fault_at, SESSION_TIMEOUT);
	check(pair.server->resets == 1 && pair.server->close_cause == RMSG_CAUSE_EXPIRED);
	check(pair.back->never_sent == 3 && pair.back->cause == RMSG_CAUSE_EXPIRED);
	check_equal(node_connections(pair.server), 0);
}

static struct rmsg_region *own_region;
static bool buffer_is_held;

static void note_release(void *arg)
{
	(void)arg;
	buffer_is_held = false;
}

static void place_in_own_buffer(struct rmsg_placement *placement)
{
	placement->data = rmsg_region_bytes(own_region, NULL);
	placement->region = own_region;
	placement->released = note_release;
	buffer_is_held = true;
}

/* A peer in standby never dials, so it does not learn that the sender has gone. */
SCENARIO(expiry_of_a_message_that_is_never_finished)
{
	const struct pair pair = start_pair(PEERS, FRAGMENTS "ms_session_timeout=60");

	on_node(pair.server,
		check_ok(rmsg_region_alloc(pair.server->context, STREAM_SIZE_MAX, &own_region)));
	pair.server->on_place = place_in_own_buffer;
	stream_send(pair.out, 1, STREAM_SIZE_MAX);
	await(node_counter(pair.server, "bytes_received") > 100 * KIB);
	stream_call(pair.out, rmsg_connection_mark_down);
	await_timeout(KEEPALIVE_TIMEOUT, pair.server->faults);
	check(buffer_is_held);
	await_timeout(SESSION_TIMEOUT, !buffer_is_held);
	check_equal(pair.server->resets, 0);
	on_node(pair.server, rmsg_region_release(own_region));
}

SCENARIO(a_send_may_name_its_session)
{
	const struct pair pair = start_pair(LOSSLESS, NULL);
	struct rmsg_outgoing late = { .size = sizeof(late),
				      .session = rmsg_connection_session(pair.out->connection) };

	check_equal(late.session, 1);
	stream_call(pair.back, rmsg_connection_mark_down);
	await(pair.client->remote_resets);
	check_equal(rmsg_connection_session(pair.out->connection), 2);
	on_node(pair.client, check_equal(rmsg_send(pair.out->connection, &late), -ESTALE));
}

static struct stream *dial_instance(struct node *from, const struct node *to)
{
	return stream_dial(from, from->messenger,
			   (struct rmsg_peer){ .size = sizeof(struct rmsg_peer),
					       .name = to->spec.name,
					       .nonce = to->nonce,
					       .addresses = to->address });
}

SCENARIO(naming_an_instance_fences_the_others)
{
	const struct pair pair = start_pair(PEERS, NULL);
	struct node *successor = start_client(PEERS, NULL);
	struct stream *to_successor = dial_instance(pair.server, successor);

	check(to_successor->connection != pair.back->connection);
	stream_confirm(to_successor);
	check(has_closed(pair.back->connection) && successor->messages == 1);
	stream_call(pair.out, rmsg_connection_mark_down);
	dial_instance(pair.client, pair.server);
	await(pair.client->fault_cause == RMSG_CAUSE_REJECTED);
	check_contains(pair.client->fault_detail, "another instance");
	stream_confirm(to_successor);
	check_equal(pair.server->remote_resets + successor->faults, 0);
}
