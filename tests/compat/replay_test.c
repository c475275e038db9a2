/*
 * All that a release's dialler wrote, played to today's listener over TCP. The messages must
 * arrive, and the listener must answer as the release's did.
 */
#include "tests/compat/conversation.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/compat/keyed.h"
#include "transport/link/door_greeting.h"
#include "transport/wire/hello.h"

/* A frame's length, and its complement. */
#define PREFIX_SIZE 8

/* What one end has said, less what depends on timing or chance. */
struct summary {
	/* The kind of its first record. */
	enum wire_kind opening;
	struct wire_hello hello;
	uint64_t messages[WIRE_LANES];
	/* Of each lane's messages, with their headers. */
	uint32_t checksum[WIRE_LANES];
	uint64_t acknowledged[WIRE_LANES];
	uint64_t keepalive;
	uint64_t keepalive_answered;
	bool goodbye;
};

static bool record;
static struct recording dialler, listener;

static void note_message(struct summary *summary, const struct wire_record *one)
{
	const struct wire_header *header = &one->header;
	const uint64_t fields[] = { one->value,	    header->tid,    header->type, header->len[0],
				    header->len[1], header->len[2], header->role };
	uint32_t *checksum = &summary->checksum[header->lane];

	if (one->kind == WIRE_MESSAGE) {
		summary->messages[header->lane]++;
		*checksum = crc32c(*checksum, fields, sizeof(fields));
	}
	*checksum = crc32c(*checksum, one->payload, one->arg);
}

static void note_frame(struct summary *summary, const uint8_t *frame)
{
	struct wire_record one = { 0 };
	struct wire_reader reader;

	assert_int_equal(get32(frame + 4), ~get32(frame));
	assert_int_equal(wire_open(&reader, frame + PREFIX_SIZE, get32(frame), WIRE_CHECK_ALL), 0);
	while (wire_next(&reader, &one) == 1) {
		if (!summary->opening)
			summary->opening = one.kind;
		if (one.kind == WIRE_MESSAGE || one.kind == WIRE_FRAGMENT)
			note_message(summary, &one);
		else if (one.kind == WIRE_WELCOME)
			assert_int_equal(wire_hello_read(&summary->hello, one.payload, one.arg), 0);
		else if (one.kind == WIRE_ACK)
			summary->acknowledged[one.header.lane] = one.value;
		else if (one.kind == WIRE_KEEPALIVE)
			summary->keepalive = one.value;
		else if (one.kind == WIRE_KEEPALIVE_ACK)
			summary->keepalive_answered = one.value;
		summary->goodbye |= one.kind == WIRE_GOODBYE;
	}
}

static size_t frame_size(const uint8_t *frame)
{
	return PREFIX_SIZE + get32(frame);
}

static void transmit(int fd, const uint8_t *bytes, size_t len)
{
	assert_int_equal(send(fd, bytes, len, MSG_NOSIGNAL), len);
}

static void hear(int fd, struct summary *heard)
{
	static uint8_t frame[PREFIX_SIZE + 65536];

	assert_int_equal(recv(fd, frame, PREFIX_SIZE, MSG_WAITALL), PREFIX_SIZE);
	assert_in_range(frame_size(frame), PREFIX_SIZE + 1, sizeof(frame));
	assert_int_equal(recv(fd, frame + PREFIX_SIZE, get32(frame), MSG_WAITALL), get32(frame));
	note_frame(heard, frame);
}

/* Whether the dialler, by its next frame, will have reacted to something not yet heard. */
static bool is_ahead(const struct summary *said, const struct summary *heard)
{
	for (int lane = 0; lane < WIRE_LANES; lane++) {
		if (said->acknowledged[lane] > heard->messages[lane])
			return true;
		if (said->goodbye && (heard->acknowledged[lane] < said->messages[lane] ||
				      heard->messages[lane] < said->messages[lane]))
			return true;
	}
	return false;
}

static int pass_door(struct end *live, const struct conversation *conversation)
{
	uint8_t answer[LINK_GREETING_SIZE];
	int fd;

	if (record && !conversation->secure)
		conversation_record(conversation);
	conversation_load(conversation, "dialler", &dialler);
	conversation_load(conversation, "listener", &listener);
	listener_begin(live, conversation);
	fd = listener_dial(live);
	transmit(fd, dialler.bytes, LINK_GREETING_SIZE);
	assert_int_equal(recv(fd, answer, sizeof(answer), MSG_WAITALL), sizeof(answer));
	assert_memory_equal(answer, listener.bytes, sizeof(answer));
	return fd;
}

static void assert_as_recorded(const struct summary *heard)
{
	struct summary old = { 0 };

	for (size_t at = LINK_GREETING_SIZE; at < listener.len;
	     at += frame_size(listener.bytes + at))
		note_frame(&old, listener.bytes + at);
	assert_int_equal(heard->opening, WIRE_WELCOME);
	assert_int_equal(heard->hello.version_min, old.hello.version_min);
	assert_int_equal(heard->hello.version_max, old.hello.version_max);
	assert_int_equal(heard->hello.mode, old.hello.mode);
	assert_int_equal(heard->hello.checks, old.hello.checks);
	assert_int_equal(heard->hello.features, old.hello.features);
	assert_int_equal(heard->hello.peer_cookie, old.hello.peer_cookie);
	assert_string_equal(heard->hello.name, old.hello.name);
	assert_memory_equal(heard->messages, old.messages, sizeof(old.messages));
	assert_memory_equal(heard->checksum, old.checksum, sizeof(old.checksum));
	assert_int_not_equal(heard->keepalive_answered, 0);
}

static void replay(const struct conversation *conversation)
{
	struct summary said = { 0 }, heard = { 0 };
	struct end live;
	int fd = pass_door(&live, conversation);

	for (size_t at = LINK_GREETING_SIZE; at < dialler.len;
	     at += frame_size(dialler.bytes + at)) {
		note_frame(&said, dialler.bytes + at);
		while (is_ahead(&said, &heard))
			hear(fd, &heard);
		transmit(fd, dialler.bytes + at, frame_size(dialler.bytes + at));
		while (!heard.opening ||
		       (!said.goodbye && said.keepalive != heard.keepalive_answered))
			hear(fd, &heard);
	}
	listener_await_script(&live);
	assert_as_recorded(&heard);
	close(fd);
	end_finish(&live);
}

static void lossy(void **state)
{
	(void)state;
	replay(&(struct conversation){ "lossy", RMSG_POLICY_LOSSY_CLIENT,
				       RMSG_POLICY_STATELESS_SERVER });
}

static void lossless(void **state)
{
	(void)state;
	replay(&(struct conversation){ "lossless", RMSG_POLICY_LOSSLESS_CLIENT,
				       RMSG_POLICY_STATEFUL_SERVER });
}

/* The door's other two words, which a listener without RDMA answers at once. */
static void door_for_rdma(void **state)
{
	static const uint8_t words[] = { DOOR_RDMA, DOOR_RDMA_CM };
	const struct conversation conversation = { "lossy" };
	uint8_t said[2][2][LINK_GREETING_SIZE];
	struct end live;

	(void)state;
	conversation_load(&conversation, "dialler", &dialler);
	listener_begin(&live, &conversation);
	for (size_t i = 0; i < sizeof(words); i++) {
		int fd = listener_dial(&live);

		memcpy(said[i][0], dialler.bytes, LINK_GREETING_SIZE);
		said[i][0][AT_WORD] = words[i];
		transmit(fd, said[i][0], LINK_GREETING_SIZE);
		assert_int_equal(recv(fd, said[i][1], LINK_GREETING_SIZE, MSG_WAITALL),
				 LINK_GREETING_SIZE);
		close(fd);
	}
	end_finish(&live);
	if (record)
		recording_save("door", (const uint8_t *)said, sizeof(said));
	recording_load("door", &listener);
	assert_memory_equal(said, listener.bytes, sizeof(said));
}

/* A handshake cannot be replayed to its end, by design. Its first flight names and uses the key. */
static void first_flight_with_a_key(void **state)
{
	const struct conversation conversation = { "keyed", RMSG_POLICY_LOSSLESS_CLIENT,
						   RMSG_POLICY_STATEFUL_SERVER, *state };
	const uint8_t *flight = dialler.bytes + LINK_GREETING_SIZE;
	struct summary heard = { 0 };
	struct end live;
	int fd = pass_door(&live, &conversation);

	transmit(fd, flight, frame_size(flight));
	hear(fd, &heard);
	assert_int_equal(heard.opening, WIRE_PROOF);
	close(fd);
	end_finish(&live);
}

/* So the rest of it is played by a dialler that is frozen, and carries the recorded hello. */
static void whole_handshake_with_a_key(void **state)
{
	const struct conversation conversation = { "lossless", RMSG_POLICY_LOSSLESS_CLIENT,
						   RMSG_POLICY_STATEFUL_SERVER, *state, true };
	const uint8_t *frame = dialler.bytes + LINK_GREETING_SIZE;
	struct wire_reader reader;
	struct wire_record first = { 0 };
	struct wire_hello hello;
	struct end live;
	int fd = pass_door(&live, &conversation);

	assert_int_equal(wire_open(&reader, frame + PREFIX_SIZE, get32(frame), WIRE_CHECK_ALL), 0);
	assert_int_equal(wire_next(&reader, &first), 1);
	assert_int_equal(wire_hello_read(&hello, first.payload, first.arg), 0);
	keyed_dial(fd, conversation.key_file, &hello);
	close(fd);
	end_finish(&live);
}

/* git does not keep the mode that a key file must have. */
static int copy_key(void **state)
{
	static const char pattern[] = P_tmpdir "/rmsg-key.XXXXXX";
	static char path[sizeof(pattern)];
	FILE *file = fopen("rmsg.key", "r");
	size_t len;
	int fd;

	if (!file)
		return -1;
	len = fread(dialler.bytes, 1, sizeof(dialler.bytes), file);
	fclose(file);
	fd = mkstemp(memcpy(path, pattern, sizeof(path)));
	*state = path;
	return write(fd, dialler.bytes, len) != (ssize_t)len || close(fd);
}

static int remove_key(void **state)
{
	return unlink(*state);
}

int main(int argc, char **argv)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(lossy),
		cmocka_unit_test(lossless),
		cmocka_unit_test(door_for_rdma),
		cmocka_unit_test_setup_teardown(first_flight_with_a_key, copy_key, remove_key),
		cmocka_unit_test_setup_teardown(whole_handshake_with_a_key, copy_key, remove_key),
	};

	record = recording_wanted(argc, argv);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
