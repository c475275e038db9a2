/*
 * What someone on the path can do without the key. Each case runs in every mode, so that the
 * weaker modes show that the attempt would otherwise have worked.
 */
#include "tests/unit/secure/tap.h"

#include "common/util.h"
#include "transport/messenger/connection.h"

#define MARK "the quick brown fox"

static struct node *server;
static struct node *client;
static struct tap *tap;
static struct rmsg_connection *connection;

static void deliver(size_t len)
{
	static char data[100000];
	const struct rmsg_outgoing message = { .size = sizeof(message),
					       .front = MARK,
					       .front_len = sizeof(MARK),
					       .data = data,
					       .data_len = len };
	unsigned int before = server->received;

	for (size_t at = 0; at + sizeof(MARK) <= sizeof(data); at += sizeof(MARK))
		memcpy(data + at, MARK, sizeof(MARK));
	assert_int_equal(rmsg_send(connection, &message), 0);
	relay_until(tap, server->received > before && !status_of(connection).queued_bytes);
	assert_int_equal(server->received, before + 1);
}

static void begin(enum rmsg_security security)
{
	const char *key = security ? "key" : "";
	const char *secure = security == RMSG_SECURITY_ENCRYPTED ? "true" : "false";
	const char *const options[] = { "ms_psk_file",
					key,
					"ms_secure",
					secure,
					"ms_crc_header",
					"false",
					"ms_crc_data",
					"false",
					"ms_max_backoff",
					"0.002",
					"ms_keepalive_interval",
					"1000",
					"ms_connection_ready_timeout",
					"1000",
					NULL };

	server = node_start("osd.0", "", options);
	client = node_start("client.alice", "", options);
	tap = tap_open(rmsg_messenger_addresses(server->messenger));
	connection = node_dial(client, "osd.0", tap->address);
	deliver(0);
}

static void end(void)
{
	rmsg_connection_release(connection);
	node_destroy(client);
	node_destroy(server);
	tap_close(tap);
}

static bool was_seen(const char *text)
{
	return memmem(tap->tape[TAP_CLIENT], tap->len[TAP_CLIENT], text, strlen(text)) ||
	       memmem(tap->tape[TAP_SERVER], tap->len[TAP_SERVER], text, strlen(text));
}

static void a_capture_holds_no_plaintext(void **state)
{
	enum rmsg_security security = *(enum rmsg_security *)*state;

	begin(security);
	deliver(100000);
	assert_true(tap->len[TAP_CLIENT] > 100000);
	assert_int_equal(was_seen("quick"), security != RMSG_SECURITY_ENCRYPTED);
	assert_int_equal(was_seen("alice"), !security);
	assert_int_equal(was_seen("osd.0"), !security);
	end();
}

static void a_flipped_bit_is_never_delivered(void **state)
{
	bool secure = *(enum rmsg_security *)*state == RMSG_SECURITY_ENCRYPTED;

	begin(*(enum rmsg_security *)*state);
	tap->flip_at = tap->len[TAP_CLIENT] + 500;
	deliver(1000);
	assert_int_equal(tap->flip_at, 0);
	assert_int_equal(node_logged(server, "failed its AES-GCM check"), secure);
	assert_int_equal(node_counter(client, "messages_replayed"), secure);
	end();
}

/* The length of the door's greeting and that many frames. */
static size_t through_frame(const uint8_t *tape, unsigned int frames)
{
	size_t len = DOOR_SIZE;

	while (frames--)
		len += PREFIX_SIZE + get32(tape + len);
	return len;
}

static int dial_and_play(const uint8_t *tape, size_t len)
{
	int fd = loopback_dial(tap->target);
	uint8_t answer[DOOR_SIZE];

	assert_int_equal(send(fd, tape, DOOR_SIZE, 0), DOOR_SIZE);
	assert_int_equal(recv(fd, answer, DOOR_SIZE, MSG_WAITALL), DOOR_SIZE);
	assert_int_equal(send(fd, tape + DOOR_SIZE, len - DOOR_SIZE, 0), len - DOOR_SIZE);
	return fd;
}

/* To a server that has forgotten the session, so that the hello is as good as new. */
static void a_recording_is_useless(void **state)
{
	enum rmsg_security security = *(enum rmsg_security *)*state;
	int fd;

	begin(security);
	rmsg_messenger_mark_down_all(server->messenger);
	await(!node_counter(server, "connections"));
	fd = dial_and_play(tap->tape[TAP_CLIENT], tap->len[TAP_CLIENT]);
	if (security) {
		await(node_logged(server, "the dialler did not prove that it holds the key"));
		assert_int_equal(node_counter(server, "links_opened"), 1);
		assert_int_equal(server->received, 1);
	} else {
		await(server->received == 2);
	}
	close(fd);
	end();
}

/* With all that the true client knows but the key; alone, and after a recorded first flight. */
static void a_forged_hello_takes_no_session(void **state)
{
	enum rmsg_security security = *(enum rmsg_security *)*state;
	struct wire_hello hello = { .version_min = 1,
				    .version_max = 1,
				    .mode = WIRE_MODE_LOSSLESS,
				    .generation = 100,
				    .max_message = 1000,
				    .name = "client.alice",
				    .target = "osd.0" };
	uint8_t bytes[WIRE_GREETING_MAX];

	begin(security);
	hello.nonce = client->messenger->nonce;
	hello.cookie = client->messenger->cookie;
	hello.slot = peer_key_hash(&connection->key);
	for (unsigned int frames = 0; frames <= !!security; frames++) {
		const uint8_t *tape = tap->tape[TAP_CLIENT];
		int fd = dial_and_play(tape, through_frame(tape, frames));

		send_record(fd, WIRE_HELLO, bytes, wire_hello_write(bytes, &hello));
		await(node_counter(server, "handshakes_refused") > frames ||
		      node_counter(server, "session_resets"));
		close(fd);
	}
	assert_int_equal(node_counter(server, "session_resets"), !security);
	if (security) {
		deliver(0);
		assert_int_equal(node_counter(server, "links_opened"), 1);
	}
	end();
}

/* Answers the client's next dial in the server's place. Returns once the client has hung up. */
static void answer_with(enum wire_kind kind, const uint8_t *payload, size_t len)
{
	int fd = accept(tap->door, NULL, NULL);
	uint8_t heard[DOOR_SIZE];

	assert_int_equal(recv(fd, heard, DOOR_SIZE, MSG_WAITALL), DOOR_SIZE);
	assert_int_equal(send(fd, tap->tape[TAP_SERVER], DOOR_SIZE, 0), DOOR_SIZE);
	assert_int_equal(recv(fd, heard, 1, 0), 1);
	send_record(fd, kind, payload, len);
	await_close(fd);
}

static enum rmsg_cause forge_reject(enum wire_refusal refusal, enum rmsg_cause cause)
{
	const struct wire_reject reject = { refusal, cause, INT64_MAX, "forged" };
	uint8_t bytes[WIRE_GREETING_MAX];

	answer_with(WIRE_REJECT, bytes, wire_reject_write(bytes, &reject));
	return status_of(connection).last_cause;
}

static void a_forged_answer_ends_no_session(void **state)
{
	enum rmsg_security security = *(enum rmsg_security *)*state;
	struct wire_hello welcome = { .version_min = 1,
				      .version_max = 1,
				      .checks = WIRE_CHECK_ALL,
				      .nonce = 1,
				      .cookie = 1,
				      .name = "osd.0",
				      .target = "client" };
	uint8_t bytes[WIRE_GREETING_MAX];

	begin(security);
	tap_cut(tap);
	assert_int_equal(forge_reject(WIRE_REFUSAL_FAULT, RMSG_CAUSE_REFUSED),
			 security ? RMSG_CAUSE_AUTH_FAILED : RMSG_CAUSE_REFUSED);
	forge_reject(WIRE_REFUSAL_UNKNOWN, RMSG_CAUSE_NONE);
	assert_int_equal(rmsg_connection_session(connection), security ? 1 : 2);
	if (security) {
		forge_reject(WIRE_REFUSAL_OVERTAKEN, RMSG_CAUSE_NONE);
		answer_with(WIRE_WELCOME, bytes, wire_hello_write(bytes, &welcome));
		assert_contains(status_of(connection).last_error, "without proving");
		/* Asked for a key that it does not have, it gives up. */
		answer_with(WIRE_NEXT_KEY, bytes, 0);
		deliver(0);
		assert_int_equal(rmsg_connection_session(connection), 1);
		assert_int_equal(node_counter(server, "session_resets"), 0);
	}
	end();
}

static int set_up(void **state)
{
	return enter_folder(state) || rmsg_key_file_create("key", NULL);
}

static int tear_down(void **state)
{
	return unlink("key") || leave_folder(state);
}

#define IN_MODE(test, mode)                                                     \
	{                                                                       \
#test " " #mode, test, NULL, NULL, &modes[RMSG_SECURITY_##mode] \
	}
#define IN_EACH_MODE(test) \
	IN_MODE(test, OPEN), IN_MODE(test, AUTHENTICATED), IN_MODE(test, ENCRYPTED)

int main(void)
{
	static enum rmsg_security modes[] = { RMSG_SECURITY_OPEN, RMSG_SECURITY_AUTHENTICATED,
					      RMSG_SECURITY_ENCRYPTED };
	const struct CMUnitTest tests[] = {
		IN_EACH_MODE(a_capture_holds_no_plaintext),
		IN_EACH_MODE(a_flipped_bit_is_never_delivered),
		IN_EACH_MODE(a_recording_is_useless),
		IN_EACH_MODE(a_forged_hello_takes_no_session),
		IN_EACH_MODE(a_forged_answer_ends_no_session),
	};

	return cmocka_run_group_tests(tests, set_up, tear_down);
}
