/*
 * A whole messenger in the simulated world, listening or dialling, whose peer is the input: a
 * script of what to say on two sockets. The world checks the rules of verbs, and that nothing
 * leaks.
 */
#include <stdlib.h>

#include <rmsg/rmsg.h>

#include "tests/fuzz/records.h"
#include "tests/sim/sim.h"
#include "transport/link/door_greeting.h"
#include "transport/link/socket.h"
#include "transport/messenger/connection.h"
#include "transport/rdma/cm.h"
#include "transport/rdma/offer.h"
#include "transport/secure/proof.h"

#define OWN_ADDRESS "10.1.0.1:6800"
#define PEER_ADDRESS "10.1.0.2:6800"
#define SOCKETS 2
/* In a hello or welcome, this stands for the cookie that the messenger gave last. */
#define LAST_COOKIE 1
#define AT_FEATURES 8
#define AT_PEER_COOKIE 40

/* The first byte: the messenger's enum rmsg_policy, and these. */
enum setup {
	SETUP_POLICY = 7,
	SETUP_RDMA = 8,
	SETUP_INFINIBAND = 16,
	SETUP_KEY = 32,
	/* Only with a key. */
	SETUP_SECURE = 64,
	/* No world: the rest is one record. */
	SETUP_RECORD = 128,
};

enum step {
	/* Each of these two puts a new socket in the current one's place. */
	STEP_CONNECT,
	STEP_ACCEPT,
	STEP_OTHER_SOCKET,
	STEP_RAW,
	/* The door's greeting, with this word. */
	STEP_DOOR,
	/* A bootstrap record. */
	STEP_OFFER,
	/* Connects, with the affinity that this hello needs, and sends it: with a key, within TLS.
	 */
	STEP_CALL,
	/* A frame of one record: its kind and payload. */
	STEP_GREETING,
	STEP_FRAME,
	/* In tenths of a second. */
	STEP_WAIT,
	/* The application sends, and pauses or resumes. */
	STEP_SEND,
	STEPS,
};

static struct scene {
	struct sim_process *own;
	struct rmsg_context *context;
	struct rmsg_messenger *messenger;
	struct rmsg_connection *connection;
	size_t uncompleted;
	struct sim_process *peer;
	int listener;
	int fds[SOCKETS];
	unsigned int current;
	uint64_t cookie;
	/* The payload of the last WIRE_PROOF that was heard. */
	struct script flight;
	bool proven;
} scene;

static const char *key_file;
static struct keys keys;
static SSL_CTX *tls;

static struct ip_endpoint endpoint_of(const char *text)
{
	struct ip_endpoint endpoint;
	struct ip_host_port given;

	REQUIRE(ip_next_host_port(&text, &given) > 0 && !ip_parse(given.host, &endpoint.addr));
	endpoint.port = given.port;
	return endpoint;
}

static void on_log(void *arg, enum rmsg_log_level level, const char *line)
{
	(void)arg, (void)level;
	REQUIRE(fuzz_is_printable(line));
}

static void on_open(void *arg, struct rmsg_connection *connection, unsigned int firsts)
{
	(void)arg;
	(void)firsts;
	/* Without the key, no input opens a link. */
	REQUIRE(scene.proven || !connection->messenger->site.runtime->security);
	fuzz_accepted();
	if (!scene.connection && scene.messenger)
		scene.connection = rmsg_connection_retain(connection);
}

static void on_fault(void *arg, struct rmsg_connection *connection, enum rmsg_cause cause,
		     const char *detail)
{
	(void)arg, (void)connection;
	REQUIRE(cause && *detail && fuzz_is_printable(detail));
	if (strstr(detail, "the peer says"))
		fuzz_accepted();
}

static void on_sent(void *arg, enum rmsg_outcome outcome, enum rmsg_cause cause)
{
	(void)arg, (void)outcome, (void)cause;
	REQUIRE(scene.uncompleted--);
}

static void start_messenger(enum rmsg_policy policy)
{
	static const struct rmsg_dispatcher dispatcher = {
		.size = sizeof(dispatcher), .connect = on_open, .accept = on_open, .fault = on_fault
	};
	const struct rmsg_messenger_attr attr = { .size = sizeof(attr), .dispatcher = &dispatcher };
	const struct rmsg_peer peer = { sizeof(peer), "osd.1", 0, PEER_ADDRESS, NULL };

	REQUIRE(!rmsg_messenger_create(scene.context, &attr, &scene.messenger, NULL));
	REQUIRE(!rmsg_messenger_set_policy(scene.messenger, NULL, policy, NULL));
	REQUIRE(!rmsg_messenger_bind(scene.messenger, OWN_ADDRESS, NULL));
	REQUIRE(!rmsg_messenger_start(scene.messenger, NULL));
	if (policy <= RMSG_POLICY_LOSSLESS_PEER)
		REQUIRE(!rmsg_connect(scene.messenger, &peer, &scene.connection, NULL));
}

static const struct rmsg_conf *configuration(uint8_t setup)
{
	static struct rmsg_conf *made[SETUP_RECORD];
	struct rmsg_conf **conf = &made[setup & (SETUP_RDMA | SETUP_KEY | SETUP_SECURE)];
	const char *const args[] = { "--conf=/dev/null",
				     setup & SETUP_RDMA ? "--ms_type=auto" :
							  "--ms_type=async+posix",
				     "--ms_max_message_size=100K",
				     "--ms_dispatch_throttle_bytes=128K",
				     "--ms_max_connections=3",
				     "--ms_async_rdma_polling_us=0",
				     "--ms_async_rdma_send_buffers=4",
				     "--ms_async_rdma_receive_queue_len=16",
				     setup & SETUP_KEY ? "--ms_psk_file" : NULL,
				     key_file,
				     setup & SETUP_SECURE ? "--ms_secure" : NULL,
				     NULL };

	if (!*conf)
		REQUIRE(!rmsg_conf_load("osd.0", args, conf, NULL));
	return *conf;
}

static void begin(uint8_t setup)
{
	const enum sim_model model = !(setup & SETUP_RDMA)    ? SIM_NO_RDMA :
				     setup & SETUP_INFINIBAND ? SIM_INFINIBAND :
								SIM_MLX5;
	const struct ip_endpoint address = endpoint_of(PEER_ADDRESS);
	struct rmsg_context_attr attr = { .size = sizeof(attr),
					  .conf = configuration(setup),
					  .log = on_log };
	struct sim_network *network;
	struct sim_host *hosts[2];

	sim_begin(1);
	network = sim_network_create();
	for (size_t i = 0; i < ARRAY_SIZE(hosts); i++) {
		hosts[i] = sim_host_create(i ? "peer" : "own");
		sim_nic_create(hosts[i], network, model);
	}
	scene = (struct scene){ .own = sim_process_create(hosts[0], "own"),
				.peer = sim_process_create(hosts[1], "peer"),
				.fds = { -1, -1 } };
	sim_enter(scene.peer);
	scene.listener = platform_listen(&address);
	sim_leave();
	sim_enter(scene.own);
	sim_process_loop(scene.own, &attr);
	REQUIRE(!rmsg_context_create(&attr, &scene.context, NULL));
	REQUIRE(!rmsg_context_start(scene.context, NULL));
	sim_process_attach(scene.own, scene.context);
	start_messenger((setup & SETUP_POLICY) % (RMSG_POLICY_STATEFUL_SERVER + 1));
	sim_leave();
}

/* Reads what has come on the current socket, and notes the cookie or flight that it starts with. */
static size_t hear(uint8_t *bytes, size_t size)
{
	int fd = scene.fds[scene.current];
	struct wire_reader reader;
	struct wire_record record;
	struct wire_hello hello;
	ssize_t len;

	sim_run_for(5 * SIM_MS);
	sim_enter(scene.peer);
	len = fd < 0 ? 0 : platform_receive(fd, bytes, size);
	sim_leave();
	if (len <= 8 || get32(bytes) > len - 8 ||
	    wire_open(&reader, bytes + 8, get32(bytes), WIRE_CHECK_ALL) ||
	    wire_next(&reader, &record) <= 0)
		return (size_t)MAX(len, 0);
	if (record.kind == WIRE_PROOF)
		scene.flight = (struct script){ record.payload, record.arg };
	if (record.kind == WIRE_HELLO || record.kind == WIRE_WELCOME) {
		/* With a key, neither is ever in the clear. */
		REQUIRE(!scene.messenger->site.runtime->security);
		REQUIRE(!wire_hello_read(&hello, record.payload, record.arg));
		scene.cookie = hello.cookie;
	}
	return (size_t)len;
}

static void settle(void)
{
	static uint8_t bytes[1 << 16];

	hear(bytes, sizeof(bytes));
}

static void replace_socket(enum step how)
{
	const struct ip_endpoint address = endpoint_of(OWN_ADDRESS);
	int *fd = &scene.fds[scene.current];
	struct ip_endpoint from;

	sim_enter(scene.peer);
	if (*fd >= 0)
		platform_close(*fd);
	*fd = how == STEP_CONNECT ? platform_connect(&address, NULL) :
	      how == STEP_ACCEPT  ? platform_accept(scene.listener, &from) :
				    -1;
	sim_leave();
	settle();
}

static void say(const uint8_t *bytes, size_t len)
{
	sim_enter(scene.peer);
	if (scene.fds[scene.current] >= 0)
		socket_write_all(scene.fds[scene.current], bytes, len);
	sim_leave();
}

static void say_at_door(uint8_t word, uint32_t affinity)
{
	sim_enter(scene.peer);
	if (scene.fds[scene.current] >= 0)
		door_greet(scene.fds[scene.current], word, affinity);
	sim_leave();
}

static void say_frame(struct script frame)
{
	uint8_t prefix[8];

	put32(prefix, (uint32_t)frame.left);
	put32(prefix + 4, ~(uint32_t)frame.left);
	say(prefix, sizeof(prefix));
	say(frame.at, frame.left);
}

static void say_greeting(uint8_t kind, struct script payload)
{
	static uint8_t frame[UINT16_MAX + WIRE_RECORD_SIZE + WIRE_TRAILER_SIZE];
	static struct wire_writer writer;

	wire_begin(&writer, frame, sizeof(frame));
	wire_put_record(&writer, kind, 0, (uint32_t)payload.left, 0);
	memcpy(wire_put_payload(&writer, payload.left), payload.at, payload.left);
	if (payload.left >= AT_PEER_COOKIE + 8 && get64(frame + AT_PEER_COOKIE) == LAST_COOKIE)
		put64(frame + AT_PEER_COOKIE, scene.cookie);
	say_frame((struct script){ frame, wire_end(&writer, 0, WIRE_CHECK_ALL) });
}

static void say_flight(struct proof *proof)
{
	uint8_t flight[2 * WIRE_FLIGHT_MAX];

	say_greeting(WIRE_PROOF,
		     (struct script){ flight, proof_flight(proof, flight, sizeof(flight)) });
}

static void prove_and_greet(struct script payload)
{
	uint8_t greeting[1 + WIRE_FLIGHT_MAX] = { WIRE_HELLO };
	size_t len = MIN(payload.left, WIRE_FLIGHT_MAX);
	struct proof *proof = proof_create(tls, &keys, true);

	REQUIRE(proof && proof_dial(proof) == PROOF_CONTINUE);
	say_flight(proof);
	scene.flight.left = 0;
	settle();
	scene.proven = true;
	memcpy(greeting + 1, payload.at, len);
	if (scene.flight.left &&
	    proof_take(proof, scene.flight.at, scene.flight.left) == PROOF_DONE) {
		REQUIRE(proof_write(proof, greeting, 1 + len));
		say_flight(proof);
	}
	proof_destroy(proof);
}

static void call(struct script payload)
{
	struct wire_hello hello = { 0 };
	struct peer_key key;

	wire_hello_read(&hello, payload.at, payload.left);
	key = (struct peer_key){ .role = hello.mode == WIRE_MODE_SYMMETRIC ? ROLE_PEER :
									     ROLE_SERVER,
				 .nonce = hello.nonce,
				 .slot = hello.slot };
	memcpy(key.name, hello.name, sizeof(key.name));
	replace_socket(STEP_CONNECT);
	say_at_door(DOOR_TCP, peer_key_hash(&key));
	settle();
	if (scene.messenger->site.runtime->security)
		prove_and_greet(payload);
	else
		say_greeting(WIRE_HELLO, payload);
}

static void say_offer(struct script bytes)
{
	uint8_t *record = records_seal(bytes, OFFER_SIZE);
	uint64_t qps;

	say(record, OFFER_SIZE);
	free(record);
	settle();
	if (!rmsg_context_counter(scene.context, "rdma_qps", &qps) && qps)
		fuzz_accepted();
}

static void send_and_pause(uint8_t how)
{
	static const uint8_t data[UINT8_MAX * 100];
	const struct rmsg_outgoing message = { .size = sizeof(message),
					       .data = data,
					       .data_len = (size_t)how * 100,
					       .sent = on_sent };

	if (!scene.connection)
		return;
	sim_enter(scene.own);
	scene.uncompleted += !rmsg_send(scene.connection, &message);
	(how & 1 ? rmsg_connection_pause : rmsg_connection_resume)(scene.connection);
	sim_leave();
}

static void take_step(struct script *script)
{
	enum step step = script_byte(script) % STEPS;
	struct script chunk;
	uint8_t kind;

	switch (step) {
	case STEP_CONNECT:
	case STEP_ACCEPT:
		replace_socket(step);
		break;
	case STEP_OTHER_SOCKET:
		scene.current = (scene.current + 1) % SOCKETS;
		break;
	case STEP_RAW:
		chunk = script_chunk(script);
		say(chunk.at, chunk.left);
		break;
	case STEP_DOOR:
		say_at_door(script_byte(script), 0);
		break;
	case STEP_OFFER:
		say_offer(script_chunk(script));
		break;
	case STEP_CALL:
		call(script_chunk(script));
		break;
	case STEP_GREETING:
		kind = script_byte(script);
		say_greeting(kind, script_chunk(script));
		break;
	case STEP_FRAME:
		say_frame(script_frame(script));
		break;
	case STEP_WAIT:
		sim_run_for(100 * SIM_MS * script_byte(script));
		break;
	default:
		send_and_pause(script_byte(script));
	}
}

/* Whatever went before, the door still answers, and no handshake outlives its socket. */
static void end(void)
{
	uint8_t answer[LINK_GREETING_SIZE];

	replace_socket(STEP_CONNECT);
	say_at_door(DOOR_TCP, 0);
	REQUIRE(hear(answer, sizeof(answer)) == sizeof(answer) && answer[AT_WORD] == DOOR_ADMITTED);
	for (scene.current = 0; scene.current < SOCKETS; scene.current++)
		replace_socket(STEPS);
	REQUIRE(!scene.messenger->site.handshakes);
	sim_enter(scene.peer);
	platform_close(scene.listener);
	sim_leave();
	sim_enter(scene.own);
	rmsg_connection_release(scene.connection);
	scene.messenger = NULL;
	sim_leave();
	sim_end();
	REQUIRE(!scene.uncompleted);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	struct script script = { data, len };
	uint8_t setup = script_byte(&script);

	if (setup & SETUP_RECORD) {
		records_read(script);
		return 0;
	}
	begin(setup);
	for (int steps = 0; script.left && steps < 32; steps++) {
		settle();
		take_step(&script);
	}
	settle();
	end();
	return 0;
}

static void draft_hello(struct draft *draft, enum wire_mode mode, uint64_t peer_cookie)
{
	const struct wire_hello hello = { .version_min = 1,
					  .version_max = 1,
					  .mode = mode,
					  .checks = WIRE_CHECK_ALL,
					  .nonce = 5,
					  .cookie = 7,
					  .peer_cookie = peer_cookie,
					  .generation = 1 + peer_cookie,
					  .max_message = 20000,
					  .name = "osd.1",
					  .target = "osd",
					  .addresses = "0.0.0.0:6800,[fe80::1%e]:1" };
	uint8_t bytes[WIRE_GREETING_MAX];

	draft_chunk(draft, bytes, wire_hello_write(bytes, &hello));
}

static void finish_seed(struct draft *draft)
{
	fuzz_seed(draft->bytes, draft->len);
	draft->len = 0;
}

static void describe_sessions(struct draft *draft)
{
	static const enum rmsg_policy policies[][2] = {
		[WIRE_MODE_LOSSY] = { RMSG_POLICY_STATELESS_SERVER, RMSG_POLICY_LOSSY_CLIENT },
		[WIRE_MODE_LOSSLESS] = { RMSG_POLICY_STATEFUL_SERVER, RMSG_POLICY_LOSSLESS_CLIENT },
		[WIRE_MODE_SYMMETRIC] = { RMSG_POLICY_LOSSLESS_PEER, RMSG_POLICY_LOSSLESS_PEER },
	};
	uint8_t bytes[WIRE_GREETING_MAX];

	for (enum wire_mode mode = 0; mode < ARRAY_SIZE(policies); mode++) {
		DRAFT(draft, (uint8_t)policies[mode][0], STEP_CALL);
		draft_hello(draft, mode, 0);
		DRAFT(draft, STEP_SEND, 2, STEP_FRAME);
		draft_record(draft, WIRE_MESSAGE, 3, 0);
		DRAFT(draft, STEP_OTHER_SOCKET, STEP_CALL);
		draft_hello(draft, mode, LAST_COOKIE);
		finish_seed(draft);

		DRAFT(draft, (uint8_t)policies[mode][1], STEP_SEND, 2, STEP_ACCEPT, STEP_DOOR,
		      DOOR_ADMITTED, STEP_GREETING, WIRE_WELCOME);
		draft_hello(draft, mode, LAST_COOKIE);
		DRAFT(draft, STEP_FRAME);
		draft_record(draft, WIRE_ACK, 0, 1);
		finish_seed(draft);
	}
	DRAFT(draft, RMSG_POLICY_LOSSLESS_CLIENT, STEP_ACCEPT, STEP_DOOR, DOOR_ADMITTED,
	      STEP_GREETING, WIRE_REJECT);
	draft_chunk(draft, bytes, wire_reject_write(bytes, &(struct wire_reject){ .text = "no" }));
	finish_seed(draft);
}

static void describe_rdma(struct draft *draft)
{
	struct rdma_offer offer = {
		.fabric = GID_FABRIC_ROCE_V2,
		.endpoint = { .qp_number = 9, .buffer_size = 8192, .credits = 3, .mtu = 1024 },
	};
	uint8_t bytes[OFFER_SIZE];

	offer.endpoint.gid = offer.other_gid = endpoint_of(PEER_ADDRESS).addr;
	offer_write(bytes, &offer);
	DRAFT(draft, RMSG_POLICY_STATEFUL_SERVER | SETUP_RDMA, STEP_CONNECT, STEP_DOOR, DOOR_RDMA,
	      STEP_OFFER);
	draft_chunk(draft, bytes, 100);
	finish_seed(draft);
	DRAFT(draft, RMSG_POLICY_LOSSY_CLIENT | SETUP_RDMA, STEP_ACCEPT, STEP_DOOR, DOOR_ADMITTED,
	      STEP_OFFER);
	draft_chunk(draft, bytes, 100);
	finish_seed(draft);

	cm_offer_write(bytes, &(struct cm_offer){ .endpoint = offer.endpoint });
	DRAFT(draft, SETUP_RECORD);
	draft_bytes(draft, bytes, CM_OFFER_SIZE);
	finish_seed(draft);
	cm_refusal_write(bytes, RMSG_CAUSE_PROTOCOL, "no");
	DRAFT(draft, SETUP_RECORD);
	draft_bytes(draft, bytes, CM_REFUSAL_SIZE);
	finish_seed(draft);
}

static void describe_keys(struct draft *draft)
{
	struct proof *proof = proof_create(tls, &keys, true);
	uint8_t bytes[WIRE_FLIGHT_MAX];

	REQUIRE(proof && proof_dial(proof) == PROOF_CONTINUE);
	DRAFT(draft, RMSG_POLICY_STATELESS_SERVER | SETUP_KEY, STEP_CONNECT, STEP_DOOR, DOOR_TCP,
	      STEP_GREETING, WIRE_PROOF);
	draft_chunk(draft, bytes, proof_flight(proof, bytes, sizeof(bytes)));
	proof_destroy(proof);
	DRAFT(draft, STEP_OTHER_SOCKET, STEP_CALL);
	draft_hello(draft, WIRE_MODE_LOSSY, 0);
	finish_seed(draft);

	DRAFT(draft, RMSG_POLICY_STATELESS_SERVER | SETUP_KEY | SETUP_SECURE, STEP_CALL);
	draft_hello(draft, WIRE_MODE_LOSSY, 0);
	/* The hello's features, after two bytes of script and two of length. */
	draft->bytes[4 + AT_FEATURES] = WIRE_FEATURE_SECURE;
	DRAFT(draft, STEP_FRAME);
	draft_record(draft, WIRE_KEEPALIVE, 0, 1);
	finish_seed(draft);

	DRAFT(draft, RMSG_POLICY_LOSSY_CLIENT | SETUP_KEY, STEP_ACCEPT, STEP_DOOR, DOOR_ADMITTED,
	      STEP_GREETING, WIRE_REJECT);
	draft_chunk(draft, bytes, wire_reject_write(bytes, &(struct wire_reject){ .text = "no" }));
	finish_seed(draft);
}

void fuzz_describe(void)
{
	static struct draft draft;

	key_file = fuzz_file(FUZZ_KEY_FILE, strlen(FUZZ_KEY_FILE));
	REQUIRE(!keys_load(&keys, key_file, NULL) && !proof_configure(&tls, NULL));
	describe_keys(&draft);
	describe_sessions(&draft);
	describe_rdma(&draft);
	fuzz_words("\x89rmsg\r\n|osd.0|client.a|GET / HTTP/1.1\r\n|ceph v2\n|[::]:1|v2:|\xfe\x80");
}
