/* Who gets in when there is a key, and how a key is changed. */
#include <sys/stat.h>

#include "tests/contract/harness/keys.h"
#include "tests/contract/scenarios/scenario.h"

#define KEY "ms_psk_file=key"
#define SECURE KEY " ms_secure=true"
#define NONE ""

static void note_newest(void *newest, const char *id)
{
	if (!*(char *)newest)
		snprintf(newest, RMSG_KEY_ID_MAX, "%s", id);
}

static const char *id_of(const char *path, char id[RMSG_KEY_ID_MAX])
{
	*id = '\0';
	check_ok(rmsg_key_file_check(path, note_newest, id, NULL));
	return id;
}

static void check_security(const struct pair *pair, enum rmsg_security security, const char *id)
{
	const struct rmsg_connection_status ends[] = { status_of(pair->out->connection),
						       status_of(pair->back->connection) };

	for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
		check_equal(ends[i].security, security);
		check(!strcmp(ends[i].key_id, id));
	}
}

static void key_shows_in_the_status(void)
{
	static const char *const options[] = { NONE, KEY, SECURE };
	char id[RMSG_KEY_ID_MAX];

	for (unsigned int security = 0; security < ARRAY_SIZE(options); security++) {
		const struct pair pair = start_pair(LOSSY, options[security]);

		check_security(&pair, security, security ? id_of("key", id) : "");
		check_equal(pair.server->applicant_security, security);
		check_contains(pair.server->log, rmsg_security_name(security));
		node_stop(pair.client);
		node_stop(pair.server);
	}
}

static void check_mismatch(const char *listens, const char *dials, enum rmsg_cause cause,
			   const char *words)
{
	struct node *server = start_server(LOSSY, listens);
	struct node *client = start_client(LOSSY, dials);

	stream_send(stream_to(client, server), 1, 100);
	await(client->faults >= 2);
	check_equal(client->fault_cause, cause);
	check_contains(client->fault_detail, words);
	check_contains(server->log, words);
	check_equal(server->admissions + server->accepts + server->messages, 0);
	check_equal(client->connects + client->refusals, 0);
	check_equal(node_connections(server), 0);
	node_stop(client);
	node_stop(server);
}

static void key_missing_or_wrong_is_told_at_both_ends(void)
{
	check_mismatch(KEY, NONE, RMSG_CAUSE_AUTH_FAILED, "the dialler has none");
	check_mismatch(NONE, SECURE, RMSG_CAUSE_AUTH_FAILED, "the listener has none");
	check_mismatch(KEY, "ms_psk_file=other", RMSG_CAUSE_AUTH_FAILED, "the keys differ");
}

static void key_with_ms_secure_at_one_end_is_told_at_both(void)
{
	check_mismatch(SECURE, KEY, RMSG_CAUSE_INCOMPATIBLE, "osd.0 has ms_secure and client.1");
	check_mismatch(KEY, SECURE, RMSG_CAUSE_INCOMPATIBLE, "client.1 has ms_secure and osd.0");
}

static void key_holders_are_still_admitted_by_name(void)
{
	struct node *server = start_server(LOSSY, KEY);
	struct node *client = start_client(LOSSY, KEY);
	struct stream *out = stream_to(client, server);

	server->barred = "client.1";
	await(client->faults);
	check_equal(client->fault_cause, RMSG_CAUSE_REJECTED);
	check_contains(client->fault_detail, "osd.0 does not admit client.1");
	check_equal(server->applicant_security, RMSG_SECURITY_AUTHENTICATED);
	check_equal(server->accepts, 0);
	server->barred = NULL;
	stream_prove(out);
}

/* To a lossless peer, a new instance of the same name means that the old one has gone. */
static void key_is_needed_to_replace_a_session(void)
{
	static const char *const impostors[] = { NONE, "ms_psk_file=other" };
	const struct pair pair = start_pair(PEERS, KEY);

	for (size_t i = 0; i < ARRAY_SIZE(impostors); i++) {
		struct node *impostor = start_client(PEERS, impostors[i]);

		stream_send(stream_to(impostor, pair.server), 1, 100);
		while (impostor->faults < 2)
			stream_prove(pair.back);
		check_equal(impostor->fault_cause, RMSG_CAUSE_AUTH_FAILED);
		node_stop(impostor);
	}
	stream_prove(pair.out);
	check_unbroken(&pair);
	check(pair.server->accepts == 1 && pair.server->admissions == 1 && !pair.server->faults);
	node_hold(pair.client);
	stream_prove(stream_to(start_client(PEERS, KEY), pair.server));
	check_equal(pair.server->remote_resets, 1);
}

static void key_less_stranger_does_not_hide_the_next_address(void)
{
	struct node *stranger = start_server(LOSSY, NONE);
	struct node *server = start_server(LOSSY, KEY);
	struct node *client = start_client(LOSSY, KEY " " ONE_TRY);
	char both[2 * RMSG_ADDRESSES_MAX];

	snprintf(both, sizeof(both), "%s,%s", stranger->address, server->address);
	stream_prove(stream_dial(client, client->messenger,
				 (struct rmsg_peer){ .name = "osd.0", .addresses = both }));
	check(server->messages == 1 && !stranger->accepts);
}

/* The file is read each second, by a job that the clock must not hurry past. */
static void await_log(struct node *node, const char *words)
{
	*node->log = '\0';
	pass_time(SECONDS);
	await(strstr(node->log, words));
}

static void hand_over(struct node *node, const char *path)
{
	key_copy("master", path);
	await_log(node, "now holds");
}

/* Until two more links have been made, with the key of this ID. */
static void stream_over_new_links(const struct pair *pair, const char *id)
{
	const unsigned int enough = pair->client->connects + 2;

	as(pair->client, check_ok(rmsg_context_set_option(
				 pair->client->context, "ms_inject_socket_failures", "30", NULL)));
	while (pair->client->connects < enough) {
		stream_send_mixed(pair->out, 10, 20 * KIB);
		stream_send_mixed(pair->back, 10, 20 * KIB);
		stream_drain(pair->out);
		stream_drain(pair->back);
	}
	as(pair->client, check_ok(rmsg_context_set_option(pair->client->context,
							  "ms_inject_socket_failures", "0", NULL)));
	stream_prove(pair->out);
	check_security(pair, RMSG_SECURITY_ENCRYPTED, id);
	check(!strstr(pair->server->log, "keys differ"));
	/* These are on their way while the next file is taken up. */
	stream_send_mixed(pair->out, 10, 20 * KIB);
}

static void rotate(bool dialler_first)
{
	char old[RMSG_KEY_ID_MAX];
	char new[RMSG_KEY_ID_MAX];
	struct node *server;
	struct pair pair;

	key_copy("key", "master");
	key_copy("key", "a");
	key_copy("key", "b");
	server = start_server(LOSSLESS, NEVER_SILENT "ms_psk_file=a ms_secure=true");
	pair = join(start_client(LOSSLESS, NEVER_SILENT "ms_psk_file=b ms_secure=true"), server);
	check_ok(rmsg_key_file_rotate("master", NULL));
	for (int step = 0; step < 4; step++) {
		bool dialler = step % 2 != dialler_first;

		if (step == 2)
			check_ok(rmsg_key_file_retire("master", NULL));
		hand_over(dialler ? pair.client : server, dialler ? "b" : "a");
		stream_over_new_links(&pair, step ? id_of("master", new) : id_of("key", old));
	}
	stream_drain(pair.out);
	check_unbroken(&pair);
	pair.client = start_client(LOSSLESS, SECURE);
	stream_to(pair.client, server);
	await(pair.client->faults);
	check_contains(pair.client->fault_detail, "the keys differ");
}

static void key_rotates_under_traffic_dialler_first(void)
{
	rotate(true);
}

static void key_rotates_under_traffic_listener_first(void)
{
	rotate(false);
}

static void key_stays_in_use_if_its_file_goes_bad(void)
{
	struct node *server;

	key_copy("key", "a");
	server = start_server(LOSSY, "ms_psk_file=a");
	key_copy("other", "b");
	check_ok(chmod("b", 0644) || rename("b", "a"));
	await_log(server, "keeping the keys in use");
	check_contains(server->log, "chmod 600");
	check_ok(unlink("a"));
	await_log(server, "No such file");
	join(start_client(LOSSY, KEY), server);
}

const struct scenario key_scenarios[] = {
	SCENARIO(key_shows_in_the_status),
	SCENARIO(key_missing_or_wrong_is_told_at_both_ends),
	SCENARIO(key_with_ms_secure_at_one_end_is_told_at_both),
	SCENARIO(key_holders_are_still_admitted_by_name),
	SCENARIO(key_is_needed_to_replace_a_session),
	SCENARIO(key_less_stranger_does_not_hide_the_next_address),
	SCENARIO(key_rotates_under_traffic_dialler_first),
	SCENARIO(key_rotates_under_traffic_listener_first),
	SCENARIO(key_stays_in_use_if_its_file_goes_bad),
	{ 0 },
};
