#include "tests/compat/conversation.h"

#include <arpa/inet.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "common/util.h"

#define NAME_SIZE 64

/* What the dialler sends; `type` is the index. Recordings depend on it, so it can never change. */
static const struct line {
	enum rmsg_priority priority;
	/* It is sent by rmsg_request(), and not with a `tid` of its own. */
	bool request;
	size_t front, middle, data;
} script[] = {
	{ RMSG_PRIORITY_DEFAULT, false, 5, 7, 11 }, { RMSG_PRIORITY_DEFAULT, true, 3, 0, 0 },
	{ RMSG_PRIORITY_LOW, false, 9, 2, 70000 },  { RMSG_PRIORITY_HIGH, false, 0, 0, 0 },
	{ RMSG_PRIORITY_HIGHEST, true, 0, 0, 300 },
};

/* Each segment starts at its own offset in this. */
static uint8_t pattern[70003];

static void fill_pattern(void)
{
	for (size_t i = 0; i < sizeof(pattern); i++)
		pattern[i] = (uint8_t)(i % 251);
}

static bool holds(const struct rmsg_message *message,
		  const void *(*segment)(const struct rmsg_message *, size_t *), size_t offset,
		  size_t expected)
{
	size_t len;
	const void *bytes = segment(message, &len);

	return len == expected && !memcmp(bytes, pattern + offset, len);
}

static bool is_scripted(const struct rmsg_message *message)
{
	uint16_t type = rmsg_message_type(message);
	const struct line *line = &script[type % ARRAY_SIZE(script)];

	return type < ARRAY_SIZE(script) && rmsg_message_priority(message) == line->priority &&
	       rmsg_message_is_request(message) == line->request &&
	       (line->request || rmsg_message_tid(message) == 1000U + type) &&
	       holds(message, rmsg_message_front, 0, line->front) &&
	       holds(message, rmsg_message_middle, 1, line->middle) &&
	       holds(message, rmsg_message_data, 2, line->data);
}

static void answer(void *arg, struct rmsg_connection *connection,
		   const struct rmsg_message *message)
{
	struct rmsg_outgoing reply = {
		.size = sizeof(reply),
		.type = rmsg_message_type(message),
		.priority = rmsg_message_priority(message),
		.tid = rmsg_message_tid(message),
		.flags = RMSG_SEND_COPY,
	};
	struct end *end = arg;

	reply.data = rmsg_message_front(message, &reply.data_len);
	if (!is_scripted(message)) {
		end->wrong++;
		return;
	}
	if (script[reply.type].request)
		reply.flags |= RMSG_SEND_REPLY;
	end->right += !rmsg_send(connection, &reply);
}

static void on_closed(void *arg, struct rmsg_connection *connection, enum rmsg_cause cause)
{
	struct end *end = arg;

	(void)connection;
	end->cause = cause;
	sem_post(&end->closed);
}

static void await(sem_t *semaphore)
{
	struct timespec limit = { .tv_sec = time(NULL) + PATIENCE_S };

	assert_int_equal(sem_timedwait(semaphore, &limit), 0);
}

static struct rmsg_conf *configure(const char *name, const char *keepalive,
				   const struct conversation *conversation)
{
	const char *const options[][2] = {
		{ "ms_type", "async+posix" },
		{ "ms_bind_port_min", "32001" },
		{ "ms_bind_port_max", "32700" },
		{ "ms_connection_ready_timeout", "600" },
		{ "ms_keepalive_timeout", "6000" },
		{ "ms_keepalive_interval", keepalive },
		{ "ms_psk_file", conversation->key_file ? conversation->key_file : "" },
		{ "ms_secure", conversation->secure ? "true" : "false" },
	};
	struct rmsg_conf *conf;

	assert_int_equal(rmsg_conf_create(name, &conf, NULL), 0);
	for (size_t i = 0; i < ARRAY_SIZE(options); i++)
		assert_int_equal(rmsg_conf_set(conf, options[i][0], options[i][1], NULL), 0);
	return conf;
}

/* Takes over `conf`. */
static void end_create(struct end *end, struct rmsg_conf *conf, enum rmsg_policy policy,
		       struct rmsg_dispatcher dispatcher)
{
	struct rmsg_context_attr context = { .size = sizeof(context), .conf = conf };
	struct rmsg_messenger_attr messenger = { .size = sizeof(messenger) };

	*end = (struct end){ 0 };
	sem_init(&end->closed, 0, 0);
	assert_int_equal(rmsg_context_create(&context, &end->context, NULL), 0);
	rmsg_conf_destroy(conf);
	assert_int_equal(rmsg_context_start(end->context, NULL), 0);
	dispatcher.size = sizeof(dispatcher);
	dispatcher.closed = on_closed;
	messenger.dispatcher = &dispatcher;
	messenger.dispatcher_arg = end;
	assert_int_equal(rmsg_messenger_create(end->context, &messenger, &end->messenger, NULL), 0);
	assert_int_equal(rmsg_messenger_set_policy(end->messenger, NULL, policy, NULL), 0);
}

void end_finish(struct end *end)
{
	assert_int_equal(rmsg_context_destroy(end->context), 0);
	sem_destroy(&end->closed);
}

/* It sends no keepalive, which a recorded dialler could not answer. */
void listener_begin(struct end *listener, const struct conversation *conversation)
{
	fill_pattern();
	end_create(listener, configure("osd.1", "600", conversation), conversation->listener,
		   (struct rmsg_dispatcher){ .message = answer });
	assert_int_equal(rmsg_messenger_bind(listener->messenger, "127.0.0.1", NULL), 0);
	assert_int_equal(rmsg_messenger_start(listener->messenger, NULL), 0);
}

static struct sockaddr_in loopback(unsigned long port)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_port = htons((uint16_t)port),
				     .sin_addr = { htonl(INADDR_LOOPBACK) } };
}

int listener_dial(const struct end *listener)
{
	const char *port = strchr(rmsg_messenger_addresses(listener->messenger), ':') + 1;
	struct sockaddr_in address = loopback(strtoul(port, NULL, 10));
	struct timeval limit = { .tv_sec = PATIENCE_S };
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	assert_int_equal(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit)), 0);
	assert_int_equal(connect(fd, (struct sockaddr *)&address, sizeof(address)), 0);
	return fd;
}

void listener_await_script(struct end *listener)
{
	await(&listener->closed);
	assert_int_equal(listener->wrong, 0);
	assert_int_equal(listener->right, ARRAY_SIZE(script));
	assert_int_equal(listener->cause, RMSG_CAUSE_PEER_CLOSED);
}

/* The rest makes a recording. Index 0 is the dialler, and 1 the listener. */

static struct relay {
	int door;
	int fd[2];
	struct recording said[2];
} relay;

static sem_t answered;

static bool forward(int from)
{
	struct recording *said = &relay.said[from];
	uint8_t *at = said->bytes + said->len;
	ssize_t len = read(relay.fd[from], at, sizeof(said->bytes) - said->len);

	if (len <= 0)
		return false;
	said->len += (size_t)len;
	return send(relay.fd[!from], at, (size_t)len, MSG_NOSIGNAL) == len;
}

static void *run_relay(void *arg)
{
	struct pollfd ends[2] = { { accept(relay.door, NULL, NULL), POLLIN, 0 },
				  { relay.fd[1], POLLIN, 0 } };

	relay.fd[0] = ends[0].fd;
	while (poll(ends, 2, PATIENCE_S * 1000) > 0 && forward(!ends[0].revents))
		continue;
	close(relay.fd[0]);
	close(relay.fd[1]);
	close(relay.door);
	return arg;
}

static void open_relay(const struct end *listener, char text[NAME_SIZE])
{
	struct sockaddr_in address = loopback(0);
	socklen_t len = sizeof(address);

	relay.said[0].len = relay.said[1].len = 0;
	relay.fd[1] = listener_dial(listener);
	relay.door = socket(AF_INET, SOCK_STREAM, 0);
	assert_int_equal(bind(relay.door, (struct sockaddr *)&address, len), 0);
	assert_int_equal(listen(relay.door, 1), 0);
	assert_int_equal(getsockname(relay.door, (struct sockaddr *)&address, &len), 0);
	snprintf(text, NAME_SIZE, "127.0.0.1:%d", ntohs(address.sin_port));
}

static void on_answer(void *arg, struct rmsg_connection *connection,
		      const struct rmsg_message *message)
{
	(void)arg, (void)connection, (void)message;
	sem_post(&answered);
}

static void on_reply(void *arg, const struct rmsg_message *reply, enum rmsg_outcome outcome,
		     enum rmsg_cause cause)
{
	(void)arg, (void)outcome, (void)cause;
	if (reply)
		sem_post(&answered);
}

static void say(struct rmsg_connection *connection, uint16_t type)
{
	const struct line *line = &script[type];
	const struct rmsg_outgoing message = {
		.size = sizeof(message),
		.type = type,
		.priority = line->priority,
		.tid = line->request ? 0 : 1000U + type,
		.front = pattern,
		.front_len = line->front,
		.middle = pattern + 1,
		.middle_len = line->middle,
		.data = pattern + 2,
		.data_len = line->data,
	};

	assert_int_equal(line->request ? rmsg_request(connection, &message, 0, on_reply, NULL) :
					 rmsg_send(connection, &message),
			 0);
}

static void talk(struct rmsg_connection *connection)
{
	struct rmsg_connection_status status = { .size = sizeof(status) };

	sem_init(&answered, 0, 0);
	for (size_t type = 0; type < ARRAY_SIZE(script); type++)
		say(connection, (uint16_t)type);
	for (size_t type = 0; type < ARRAY_SIZE(script); type++)
		await(&answered);
	/* So that the recording holds a keepalive and its answer. */
	while (!rmsg_connection_get_status(connection, &status) && !status.round_trip_ns)
		usleep(1000);
	rmsg_connection_close(connection);
	rmsg_connection_release(connection);
}

static const char *file_of(const struct conversation *conversation, const char *side,
			   char name[NAME_SIZE])
{
	snprintf(name, NAME_SIZE, "%s-%s", conversation->name, side);
	return name;
}

void conversation_record(const struct conversation *conversation)
{
	char text[NAME_SIZE];
	struct rmsg_peer peer = { .size = sizeof(peer), .name = "osd.1", .addresses = text };
	struct rmsg_connection *connection;
	struct end listener, dialler;
	pthread_t thread;

	listener_begin(&listener, conversation);
	open_relay(&listener, text);
	assert_int_equal(pthread_create(&thread, NULL, run_relay, NULL), 0);
	end_create(&dialler, configure("client.7", "0.2", conversation), conversation->dialler,
		   (struct rmsg_dispatcher){ .message = on_answer });
	assert_int_equal(rmsg_messenger_start(dialler.messenger, NULL), 0);
	assert_int_equal(rmsg_connect(dialler.messenger, &peer, &connection, NULL), 0);
	talk(connection);
	listener_await_script(&listener);
	end_finish(&dialler);
	pthread_join(thread, NULL);
	end_finish(&listener);
	recording_save(file_of(conversation, "dialler", text), relay.said[0].bytes,
		       relay.said[0].len);
	recording_save(file_of(conversation, "listener", text), relay.said[1].bytes,
		       relay.said[1].len);
}

void conversation_load(const struct conversation *conversation, const char *side,
		       struct recording *recording)
{
	char name[NAME_SIZE];

	recording_load(file_of(conversation, side, name), recording);
}
