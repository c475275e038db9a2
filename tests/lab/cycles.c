/*
 * lab_cycles FILE ADDRESS COUNT: connects, sends and closes abruptly, over and over, between two
 * contexts configured as osd.0 (the server) and client.0.
 *
 * It runs a few cycles, then COUNT more. After each batch it prints a "settled" event with what
 * the library holds, and waits for SIGUSR1, so that the caller can ask the kernel too.
 */
#include <errno.h>
#include <inttypes.h>
#include <malloc.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <rmsg/rmsg.h>

#define WARM_UP_CYCLES 30
#define PATIENCE_S 30
/* Several fragments of several packets each, so that a close often falls inside one. */
#define BULK_BYTES 20000

enum message_type {
	GREETING = 1,
	HANG_UP,
	BULK,
};

struct end {
	struct rmsg_context *context;
	struct rmsg_messenger *messenger;
};

struct rig {
	struct end server;
	struct end client;
	/* A second messenger of the client's, whose connection stays open through a batch. */
	struct rmsg_messenger *bystander;
	const char *address;
	/* Each is posted by the callback of its name. */
	sem_t answered;
	sem_t sent;
	sem_t closed;
};

static void require(bool holds, const char *what)
{
	if (holds)
		return;
	fprintf(stderr, "lab_cycles: %s\n", what);
	_exit(1);
}

static void await(sem_t *event, const char *complaint)
{
	struct timespec deadline;

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += PATIENCE_S;
	while (sem_timedwait(event, &deadline))
		require(errno == EINTR, complaint);
}

static void on_sent(void *arg, enum rmsg_outcome outcome, enum rmsg_cause cause)
{
	struct rig *rig = arg;

	(void)outcome;
	(void)cause;
	sem_post(&rig->sent);
}

/* Returns the number of completions to expect. */
static unsigned int send_one(struct rig *rig, struct rmsg_connection *connection,
			     enum message_type type)
{
	static const char payload[BULK_BYTES];
	const struct rmsg_outgoing message = {
		.size = sizeof(message),
		.type = (uint16_t)type,
		.data = payload,
		.data_len = type == BULK ? sizeof(payload) : 64,
		.sent = on_sent,
		.sent_arg = rig,
	};
	int err = rmsg_send(connection, &message);

	require(!err || err == -ENOTCONN, "a send was refused");
	return !err;
}

static void on_server_message(void *arg, struct rmsg_connection *connection,
			      const struct rmsg_message *message)
{
	const struct rmsg_outgoing answer = { .size = sizeof(answer), .type = GREETING };

	(void)arg;
	if (rmsg_message_type(message) == HANG_UP)
		rmsg_connection_mark_down(connection);
	else if (rmsg_message_type(message) == GREETING)
		rmsg_send(connection, &answer);
}

static void on_client_message(void *arg, struct rmsg_connection *connection,
			      const struct rmsg_message *message)
{
	struct rig *rig = arg;

	(void)connection;
	(void)message;
	sem_post(&rig->answered);
}

static void on_client_reset(void *arg, struct rmsg_connection *connection, enum rmsg_cause cause)
{
	(void)arg;
	(void)cause;
	rmsg_connection_mark_down(connection);
}

static void on_client_closed(void *arg, struct rmsg_connection *connection, enum rmsg_cause cause)
{
	struct rig *rig = arg;

	(void)connection;
	(void)cause;
	sem_post(&rig->closed);
}

static void open_end(struct rig *rig, struct end *end, const char *file,
		     const struct rmsg_dispatcher *dispatcher)
{
	const bool serves = end == &rig->server;
	const struct rmsg_messenger_attr messenger_attr = {
		.size = sizeof(messenger_attr),
		.dispatcher = dispatcher,
		.dispatcher_arg = rig,
	};
	struct rmsg_context_attr attr = { .size = sizeof(attr) };
	struct rmsg_error error;
	struct rmsg_conf *conf;

	require(!rmsg_conf_create(serves ? "osd.0" : "client.0", &conf, &error), error.text);
	require(!rmsg_conf_read_file(conf, file, &error), error.text);
	attr.conf = conf;
	require(!rmsg_context_create(&attr, &end->context, &error), error.text);
	rmsg_conf_destroy(conf);
	require(!rmsg_context_start(end->context, &error), error.text);
	require(!rmsg_messenger_create(end->context, &messenger_attr, &end->messenger, &error),
		error.text);
	if (serves) {
		require(!rmsg_messenger_set_policy(end->messenger, NULL,
						   RMSG_POLICY_STATELESS_SERVER, NULL),
			"the policy was refused");
		require(!rmsg_messenger_bind(end->messenger, rig->address, &error), error.text);
	}
	require(!rmsg_messenger_start(end->messenger, &error), error.text);
}

static void open_bystander(struct rig *rig)
{
	static const struct rmsg_dispatcher dispatcher = {
		.size = sizeof(dispatcher),
		.message = on_client_message,
	};
	const struct rmsg_messenger_attr attr = {
		.size = sizeof(attr),
		.name = "client.bystander",
		.dispatcher = &dispatcher,
		.dispatcher_arg = rig,
	};
	struct rmsg_error error;

	require(!rmsg_messenger_create(rig->client.context, &attr, &rig->bystander, &error),
		error.text);
	require(!rmsg_messenger_start(rig->bystander, &error), error.text);
}

static struct rmsg_connection *dial(const struct rig *rig, struct rmsg_messenger *messenger)
{
	const struct rmsg_peer peer = {
		.size = sizeof(peer),
		.name = "osd.0",
		.addresses = rig->address,
	};
	struct rmsg_connection *connection;
	struct rmsg_error error;

	require(!rmsg_connect(messenger, &peer, &connection, &error), error.text);
	return connection;
}

static void greet(struct rig *rig, struct rmsg_connection *connection)
{
	const struct rmsg_outgoing greeting = { .size = sizeof(greeting), .type = GREETING };

	require(!rmsg_send(connection, &greeting), "the greeting was refused");
	await(&rig->answered, "the greeting was not answered");
}

/* The ends take turns to close, with a large message on its way. */
static void cycle(struct rig *rig, unsigned long number)
{
	struct rmsg_connection *connection = dial(rig, rig->client.messenger);
	unsigned int sends;

	greet(rig, connection);
	sends = send_one(rig, connection, number % 2 ? HANG_UP : BULK);
	sends += send_one(rig, connection, BULK);
	if (number % 2 == 0) {
		usleep((useconds_t)(number % 16 * 200));
		rmsg_connection_mark_down(connection);
	}
	await(&rig->closed, "the connection did not close");
	rmsg_connection_release(connection);

	while (sends--)
		require(!sem_trywait(&rig->sent), "a send was not completed before the close");
	require(sem_trywait(&rig->sent), "a send was completed twice");
}

static uint64_t total(const struct rig *rig, const char *counter)
{
	uint64_t server, client;

	require(!rmsg_context_counter(rig->server.context, counter, &server), counter);
	require(!rmsg_context_counter(rig->client.context, counter, &client), counter);
	return server + client;
}

/* A leak is in every reading. What a background job holds for a moment is not. */
static size_t least_heap(void)
{
	size_t least = SIZE_MAX;

	for (int tenths = 0; tenths < 20; tenths++) {
		struct mallinfo2 heap = mallinfo2();

		if (heap.uordblks + heap.hblkhd < least)
			least = heap.uordblks + heap.hblkhd;
		usleep(100000);
	}
	return least;
}

static void report_settled(const struct rig *rig, unsigned long cycles)
{
	for (int tenths = 0; total(rig, "rdma_qps") || total(rig, "rdma_links_draining");
	     tenths++) {
		require(tenths < PATIENCE_S * 10, "QPs remain with no connection open");
		usleep(100000);
	}
	/* Spare buffers go back after two idle seconds, and frees wait for an RCU grace period. */
	sleep(3);
	printf("{\"event\": \"settled\", \"cycles\": %lu, \"heap_bytes\": %zu, "
	       "\"rdma_srq_depth\": %" PRIu64 ", \"rdma_pinned_bytes\": %" PRIu64 "}\n",
	       cycles, least_heap(), total(rig, "rdma_srq_depth"), total(rig, "rdma_pinned_bytes"));
}

/* An SRQ with no link left may be made anew, which would hide a loss: hence the bystander. */
static void run_batch(struct rig *rig, unsigned long count, const sigset_t *go_on)
{
	struct rmsg_connection *standing = dial(rig, rig->bystander);
	int number;

	greet(rig, standing);
	for (unsigned long i = 0; i < count; i++)
		cycle(rig, i);
	greet(rig, standing);
	rmsg_connection_mark_down(standing);
	rmsg_connection_release(standing);
	report_settled(rig, count);
	sigwait(go_on, &number);
}

int main(int argc, char **argv)
{
	static const struct rmsg_dispatcher server = {
		.size = sizeof(server),
		.message = on_server_message,
	};
	static const struct rmsg_dispatcher client = {
		.size = sizeof(client),
		.message = on_client_message,
		.reset = on_client_reset,
		.closed = on_client_closed,
	};
	static char line[256];
	struct rig rig = { 0 };
	sigset_t go_on;

	require(argc == 4, "usage: lab_cycles FILE ADDRESS COUNT");
	/* stdio's own buffer would appear on the heap between the two reports. */
	setvbuf(stdout, line, _IOLBF, sizeof(line));
	sigemptyset(&go_on);
	sigaddset(&go_on, SIGUSR1);
	sigprocmask(SIG_BLOCK, &go_on, NULL);
	sem_init(&rig.answered, 0, 0);
	sem_init(&rig.sent, 0, 0);
	sem_init(&rig.closed, 0, 0);
	rig.address = argv[2];
	open_end(&rig, &rig.server, argv[1], &server);
	open_end(&rig, &rig.client, argv[1], &client);
	open_bystander(&rig);

	run_batch(&rig, WARM_UP_CYCLES, &go_on);
	run_batch(&rig, strtoul(argv[3], NULL, 10), &go_on);

	require(!rmsg_context_destroy(rig.client.context), "the client did not shut down");
	require(!rmsg_context_destroy(rig.server.context), "the server did not shut down");
	return 0;
}
