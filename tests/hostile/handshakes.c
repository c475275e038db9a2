/* Callers that never become peers. */
#include "tests/hostile/raw.h"

#define CROWD 1000

#define BYTES(text)                    \
	{                              \
		text, sizeof(text) - 1 \
	}

static void handshake_in_another_protocol(void)
{
	static const struct {
		const char *bytes;
		size_t len;
	} openings[] = {
		BYTES("GET /metrics HTTP/1.1\r\nHost: osd\r\n\r\n"),
		/* Ceph's two banners. The second is followed by its length and two masks of
		 * features.
		 */
		BYTES("ceph v027"),
		BYTES("ceph v2\n\x10\0\x03\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"),
		BYTES("\x16\x03\x01"),
		BYTES("\n"),
	};
	struct raw raw;

	scene_begin("ms_connection_ready_timeout=1000");
	for (size_t i = 0; i < ARRAY_SIZE(openings); i++) {
		*scene.server->log = '\0';
		neighbour_send();
		raw_open(&raw);
		raw_say(&raw, openings[i].bytes, openings[i].len);
		await(raw_has_ended(&raw));
		check_equal(raw.len, 0);
		check_contains(scene.server->log, "some other protocol than rmsg");
		raw_close(&raw);
	}

	raw_open(&raw);
	raw_greet(&raw);
	raw_say(&raw, noise(OFFER_SIZE), OFFER_SIZE);
	await(raw_has_ended(&raw));
	check_contains(scene.server->log, "damaged");
	raw_close(&raw);
	check_equal(server_handshakes(), 0);
	check_equal(node_counter(scene.server, "handshakes_refused"), ARRAY_SIZE(openings) + 1);
	check_neighbour();
}

static void handshake_that_stalls_is_timed_out(void)
{
	const uint64_t timeout = 60 * SECONDS;
	struct raw raws[STALLS];
	uint64_t start;

	scene_begin("ms_connection_ready_timeout=60");
	start = stage_now();
	for (enum stall how = 0; how < STALLS; how++)
		raw_stall(&raws[how], how);
	if (is_rdma())
		check_equal(raw_await_reply(&raws[STALL_LATE]).refusal, RMSG_CAUSE_NONE);
	await(server_handshakes() == STALLS);
	await_timeout(timeout, server_handshakes() < STALLS);
	check_at_least(stage_now() - start, timeout);
	await_timeout(0, !server_handshakes());
	for (enum stall how = 0; how < STALLS; how++) {
		await(raw_has_ended(&raws[how]));
		raw_close(&raws[how]);
	}
	check_contains(scene.server->log, "ms_connection_ready_timeout");
	await(node_counter(scene.server, "rdma_qps") == is_rdma());
	check_neighbour();
}

/* With the default ms_max_handshakes. Over RDMA, half of the crowd has a queue pair at the server.
 */
static void handshakes_stall_by_the_thousand(void)
{
	static struct raw raws[CROWD];
	uint64_t pinned;

	scene_begin("ms_connection_ready_timeout=1000");
	for (unsigned int i = 0; i < CROWD; i++) {
		raw_stall(&raws[i], i % 2 ? STALL_LATE : i / 2 % STALL_LATE);
		if (i % 100 == 99)
			check_neighbour();
	}
	for (unsigned int i = 1; is_rdma() && i < CROWD; i += 2)
		check_equal(raw_await_reply(&raws[i]).refusal, RMSG_CAUSE_NONE);
	await(server_handshakes() == CROWD);
	check_equal(node_counter(scene.server, "rdma_qps"), is_rdma() ? 1 + CROWD / 2 : 0);
	pinned = node_counter(scene.server, "rdma_pinned_bytes");
	check_at_most(pinned, 8 * KIB * RDMA_CREDIT_FLOOR * CROWD / 2 + 3 * MIB);

	stream_send_mixed(scene.neighbour.out, 50, 200 * KIB);
	stream_send_mixed(scene.neighbour.back, 50, 200 * KIB);
	check_neighbour();
	stream_prove(newcomer_dial());
	check_equal(server_handshakes(), CROWD);
	check_equal(node_counter(scene.server, "handshakes_refused"), 0);

	for (unsigned int i = 0; i < CROWD; i++)
		raw_close(&raws[i]);
	await(!server_handshakes());
	await(node_counter(scene.server, "rdma_qps") == (is_rdma() ? 2 : 0));
	check_neighbour();
}

const struct scenario handshake_scenarios[] = {
	SCENARIO(handshake_in_another_protocol),
	SCENARIO(handshake_that_stalls_is_timed_out),
	SCENARIO(handshakes_stall_by_the_thousand),
	{ 0 },
};
