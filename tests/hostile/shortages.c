/* Stalled handshakes that have used something up. Peers keep their links, and a newcomer gets in.
 */
#include "tests/hostile/raw.h"
#include "transport/secure/proof.h"

#define LONG_TIMEOUT "ms_connection_ready_timeout=200"
#define TENTH_OF_TIMEOUT (20 * SECONDS)
#define STALLERS_MAX 64

static struct raw raws[STALLERS_MAX];

static unsigned int shortages_of(const struct node *node)
{
	return node->messenger->site.runtime->shortages;
}

static void check_newcomer_gets_in(const char *words, unsigned int stallers)
{
	struct stream *newcomer = newcomer_dial();

	if (words) {
		await(scene.den->faults);
		check_contains(scene.den->fault_detail, words);
		check_equal(scene.den->fault_cause, RMSG_CAUSE_NO_RESOURCES);
		check_equal(shortages_of(scene.den), 0);
	}
	/* In a hurry the newcomer may not get to try, so it does that first. */
	for (int tenths = 0; tenths < 2; tenths++) {
		const unsigned int shortages = shortages_of(scene.server);

		check_neighbour();
		await(shortages_of(scene.server) != shortages || raw_has_ended(&raws[0]));
		pass_time(TENTH_OF_TIMEOUT);
	}
	await(raw_has_ended(&raws[0]));
	stream_prove(newcomer);
	check_neighbour();
	for (unsigned int i = 0; i < stallers; i++)
		raw_close(&raws[i]);
}

/* In the simulated world, the reset that the dialler's greeting meets can overtake the answer. */
static void stall_in_the_only_place(enum stall how)
{
	struct raw late;

	scene_begin(LONG_TIMEOUT " ms_max_handshakes=1");
	raw_stall(&raws[0], how);
	if (how == STALL_LATE && is_rdma())
		raw_await_reply(&raws[0]);
	await(server_handshakes());
	raw_open(&late);
	await(raw_has_ended(&late));
	check(late.len == LINK_GREETING_SIZE && late.heard[AT_WORD] == DOOR_BUSY);
	check_contains(scene.server->log, "too many unfinished handshakes (ms_max_handshakes)");
	raw_close(&late);
	check_newcomer_gets_in(host_is_simulated ? NULL : "ms_max_handshakes", 1);
}

static void shortage_of_handshakes(void)
{
	stall_in_the_only_place(STALL_LATE);
}

/* Callers that have said nothing are the door's to send away. */
static void shortage_of_handshakes_at_the_door(void)
{
	stall_in_the_only_place(STALL_AT_ONCE);
}

/* Or one full peer would make every daemon that dials it impatient with its own callers. */
static void shortage_of_the_peer_is_not_ours(void)
{
	scene_begin("ms_max_connections=1");
	newcomer_dial();
	await(scene.den->faults);
	check_equal(scene.den->fault_cause, RMSG_CAUSE_NO_RESOURCES);
	check_contains(scene.den->fault_detail, "ms_max_connections");
	check_equal(shortages_of(scene.den), 0);
}

/* Says that there is another key to try, and waits to be asked for it. */
static void offer_next_key(struct raw *raw, struct proof *proof)
{
	const size_t heard = raw->len;
	uint8_t flight[WIRE_FLIGHT_MAX];
	uint8_t bytes[RMSG_FRAME_MIN];
	struct wire_writer frame;
	uint8_t prefix[8];
	size_t len;

	check_equal(proof_dial(proof), PROOF_CONTINUE);
	len = proof_flight(proof, flight, sizeof(flight));
	wire_begin(&frame, bytes, sizeof(bytes));
	wire_put_record(&frame, WIRE_PROOF, 0, (uint32_t)len, 1);
	memcpy(wire_put_payload(&frame, len), flight, len);
	len = wire_end(&frame, 0, WIRE_CHECK_ALL);
	put32(prefix, (uint32_t)len);
	put32(prefix + 4, ~(uint32_t)len);
	raw_say(raw, prefix, sizeof(prefix));
	raw_say(raw, bytes, len);
	await(raw_has_heard(raw, heard + 1) || raw->ended);
	check(!raw->ended);
}

static void pass_time_in_shortage(uint64_t time)
{
	patience_note_shortage(scene.server->messenger->site.runtime);
	pass_time(time);
}

/* A dialler on a slow path, whose keys are newer than the listener's, takes many round trips. */
static void shortage_spares_tls_that_advances(void)
{
	const uint64_t round_trip = TENTH_OF_TIMEOUT * 6 / 10;
	struct keys keys = { 0 };
	struct proof *proof;
	SSL_CTX *tls;

	scene.server = start_server(LOSSY, LONG_TIMEOUT " ms_psk_file=key");
	scene.den = start_client(LOSSY, "");
	while (keys.count < KEYS_MAX)
		check_ok(keys_add_new(&keys));
	check_ok(proof_configure(&tls, NULL));
	proof = proof_create(tls, &keys, true);
	raw_stall(raws, STALL_AFTER_THE_GREETING);
	await(raw_has_heard(raws, LINK_GREETING_SIZE));
	for (int i = 1; i < KEYS_MAX; i++) {
		pass_time_in_shortage(round_trip);
		offer_next_key(raws, proof);
	}
	pass_time_in_shortage(round_trip);
	check_equal(server_handshakes(), 1);

	for (int i = 0; i < 4; i++)
		pass_time_in_shortage(round_trip);
	await(raw_has_ended(raws));
	check_contains(scene.server->log, PATIENCE_WORDS);
	raw_close(raws);
	proof_destroy(proof);
	SSL_CTX_free(tls);
}

static void stall_until_refused(const char *words)
{
	for (unsigned int count = 0; count < STALLERS_MAX; count++) {
		struct rdma_offer reply;

		raw_stall(&raws[count], STALL_LATE);
		reply = raw_await_reply(&raws[count]);
		if (!reply.refusal)
			continue;
		check_equal(reply.refusal, RMSG_CAUSE_NO_RESOURCES);
		check_contains(reply.text, words);
		check_at_least(count, 1);
		check_newcomer_gets_in(words, count + 1);
		return;
	}
	fail("none was refused");
}

static void shortage_under_the_memory_limit(void)
{
	scene_begin(LONG_TIMEOUT " ms_async_rdma_memory_limit=1M");
	stall_until_refused("ms_async_rdma_memory_limit");
}

static void shortage_of_lockable_memory(void)
{
	host_heed_memlock();
	/* No loan is made under so low a limit, so none can be recalled to make room. */
	scene_begin(LONG_TIMEOUT " ms_async_rdma_memory_limit=1M");
	/* On the kernel the limit is the den's too, so it must have its buffers already. */
	rogue_join();
	host_exhaust_memlock(scene.server);
	stall_until_refused("pinning");
}

/* A queue pair that sends its probe and posts no receive, so that the server's probe never lands.
 */
static struct ibv_qp *stall_deaf(struct raw *raw, const struct rdma_link *model, struct ibv_cq *cq,
				 const struct ibv_mr *mr)
{
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_RC
	};
	/* A timer of 0 is the longest. */
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = model->row.port };
	struct ibv_sge piece = { (uintptr_t)mr->addr, model->mtu, mr->lkey };
	struct ibv_send_wr probe = { .sg_list = &piece, .num_sge = 1, .opcode = IBV_WR_SEND };
	const uint64_t received = node_counter(scene.server, "rdma_frames_received");
	struct rdma_link deaf = *model;
	uint8_t *header = mr->addr;
	struct ibv_send_wr *bad;

	as(scene.den, deaf.qp = ibv_create_qp(model->device->pd, &init));
	check(deaf.qp);
	raw_stall(raw, STALL_AFTER_THE_GREETING);
	raw_request(raw, deaf.qp->qp_num);
	deaf.peer = raw_await_reply(raw).endpoint;
	/* The request gave the neighbour's. */
	deaf.own.psn = rdma_of(scene.neighbour.out->connection)->own.psn;
	put32(header, deaf.peer.tag);
	header[8] = 2;
	put32(header + 12, crc32c(0, header, 12));
	host_enter_thread(scene.den);
	check_ok(ibv_modify_qp(deaf.qp, &attr,
			       IBV_QP_STATE | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS |
				       IBV_QP_PKEY_INDEX));
	check_ok(qp_connect(&deaf, NULL));
	check_ok(ibv_modify_qp(deaf.qp, &attr, IBV_QP_MIN_RNR_TIMER));
	check_ok(ibv_post_send(deaf.qp, &probe, &bad));
	player_leave();
	await(node_counter(scene.server, "rdma_frames_received") > received);
	return deaf.qp;
}

static void shortage_of_send_buffers(void)
{
	static uint8_t probes[10][4096];
	struct ibv_qp *qps[ARRAY_SIZE(probes)];
	struct ibv_mr *mrs[ARRAY_SIZE(probes)];
	const struct rdma_link *model;
	struct ibv_cq *cq;

	scene_begin(LONG_TIMEOUT " ms_async_rdma_send_buffers=8");
	model = rdma_of(rogue_join().out->connection);
	as(scene.den, cq = ibv_create_cq(model->device->verbs, 64, NULL, NULL, 0));
	check(cq);
	for (size_t i = 0; i < ARRAY_SIZE(qps); i++) {
		as(scene.den,
		   mrs[i] = ibv_reg_mr(model->device->pd, probes[i], sizeof(*probes), 0));
		check(mrs[i]);
		qps[i] = stall_deaf(&raws[i], model, cq, mrs[i]);
	}
	check_newcomer_gets_in(NULL, ARRAY_SIZE(qps));
	node_enter(scene.den);
	for (size_t i = 0; i < ARRAY_SIZE(qps); i++)
		check(!ibv_destroy_qp(qps[i]) && !ibv_dereg_mr(mrs[i]));
	check_ok(ibv_destroy_cq(cq));
	node_leave();
}

const struct scenario shortage_scenarios[] = {
	SCENARIO(shortage_of_handshakes),
	SCENARIO(shortage_of_handshakes_at_the_door),
	SCENARIO(shortage_of_the_peer_is_not_ours),
	{ .name = "shortage_spares_tls_that_advances",
	  .run = shortage_spares_tls_that_advances,
	  .transport = "tcp" },
	ON_RDMA(shortage_under_the_memory_limit),
	ON_RDMA(shortage_of_lockable_memory),
	ON_RDMA(shortage_of_send_buffers),
	{ 0 },
};
