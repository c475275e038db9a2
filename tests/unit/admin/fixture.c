#include "tests/unit/admin/fixture.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <sys/un.h>

static char folder[] = "/tmp/rmsg-admin-XXXXXX";
static char *last_text;
static json_t *last_json;

int enter_folder(void **state)
{
	(void)state;
	return mkdtemp(folder) ? chdir(folder) : -1;
}

/* This fails if a socket has been left behind. */
int leave_folder(void **state)
{
	(void)state;
	free(last_text);
	json_decref(last_json);
	return rmdir(folder);
}

static void take_line(void *arg, enum rmsg_log_level level, const char *line)
{
	struct node *node = arg;

	pthread_mutex_lock(&node->lock);
	if (node->log_len + strlen(line) + 8 < sizeof(node->log))
		node->log_len +=
			(size_t)sprintf(node->log + node->log_len, "%c %s\n", "EWND"[level], line);
	pthread_mutex_unlock(&node->lock);
}

size_t node_logged(struct node *node, const char *text)
{
	size_t count = 0;

	pthread_mutex_lock(&node->lock);
	for (const char *at = node->log; (at = strstr(at, text)); at++)
		count++;
	pthread_mutex_unlock(&node->lock);
	return count;
}

struct node *node_create(const char *entity, const char *path, const char *const *options)
{
	struct node *node = calloc(1, sizeof(*node));
	struct rmsg_context_attr attr = { .size = sizeof(attr), .log = take_line, .log_arg = node };
	struct rmsg_conf *conf;

	if (!node)
		abort();
	pthread_mutex_init(&node->lock, NULL);
	snprintf(node->path, sizeof(node->path), "%s", path);
	assert_int_equal(rmsg_conf_create(entity, &conf, NULL), 0);
	assert_int_equal(rmsg_conf_set(conf, "ms_type", "async+posix", NULL), 0);
	assert_int_equal(rmsg_conf_set(conf, "admin_socket", path, NULL), 0);
	for (; options && *options; options += 2)
		assert_int_equal(rmsg_conf_set(conf, options[0], options[1], NULL), 0);
	attr.conf = conf;
	assert_int_equal(rmsg_context_create(&attr, &node->context, NULL), 0);
	rmsg_conf_destroy(conf);
	return node;
}

static void on_message(void *arg, struct rmsg_connection *connection,
		       const struct rmsg_message *message)
{
	(void)connection, (void)message;
	((struct node *)arg)->received++;
}

void node_add_messenger(struct node *node, const char *name, const char *label)
{
	const struct rmsg_dispatcher dispatcher = { .size = sizeof(dispatcher),
						    .message = on_message };
	const struct rmsg_messenger_attr attr = { .size = sizeof(attr),
						  .name = name,
						  .label = label,
						  .dispatcher = &dispatcher,
						  .dispatcher_arg = node };

	assert_int_equal(rmsg_messenger_create(node->context, &attr, &node->messenger, NULL), 0);
	rmsg_messenger_set_policy(node->messenger, "osd", RMSG_POLICY_LOSSLESS_CLIENT, NULL);
	rmsg_messenger_set_policy(node->messenger, "client", RMSG_POLICY_STATEFUL_SERVER, NULL);
	assert_int_equal(rmsg_messenger_bind(node->messenger, "127.0.0.1", NULL), 0);
	assert_int_equal(rmsg_messenger_start(node->messenger, NULL), 0);
}

struct node *node_start(const char *entity, const char *path, const char *const *options)
{
	struct node *node = node_create(entity, path, options);

	assert_int_equal(rmsg_context_start(node->context, NULL), 0);
	node_add_messenger(node, NULL, "front");
	return node;
}

void node_destroy(struct node *node)
{
	assert_int_equal(rmsg_context_destroy(node->context), 0);
	pthread_mutex_destroy(&node->lock);
	free(node);
}

uint64_t node_counter(const struct node *node, const char *name)
{
	uint64_t value = 0;

	assert_int_equal(rmsg_context_counter(node->context, name, &value), 0);
	return value;
}

struct rmsg_connection *node_dial(const struct node *node, const char *name, const char *address)
{
	const struct rmsg_peer peer = { .size = sizeof(peer), .name = name, .addresses = address };
	struct rmsg_connection *connection = NULL;

	assert_int_equal(rmsg_connect(node->messenger, &peer, &connection, NULL), 0);
	return connection;
}

struct rmsg_connection *node_connect(const struct node *from, const struct node *to)
{
	struct rmsg_connection *connection = node_dial(from, rmsg_messenger_name(to->messenger),
						       rmsg_messenger_addresses(to->messenger));

	await(status_of(connection).state == RMSG_STATE_OPEN);
	return connection;
}

struct rmsg_connection_status status_of(struct rmsg_connection *connection)
{
	struct rmsg_connection_status status = { .size = sizeof(status) };

	assert_int_equal(rmsg_connection_get_status(connection, &status), 0);
	return status;
}

int send_one(struct rmsg_connection *connection)
{
	const struct rmsg_outgoing message = { .size = sizeof(message),
					       .front = "ping",
					       .front_len = 4 };

	return rmsg_send(connection, &message);
}

int client_open(const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int fd = socket(AF_UNIX, SOCK_STREAM, 0);

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	assert_int_equal(connect(fd, (struct sockaddr *)&address, sizeof(address)), 0);
	return fd;
}

const char *client_reply(int fd)
{
	uint32_t header = 0;
	size_t len;

	assert_int_equal(recv(fd, &header, sizeof(header), MSG_WAITALL), sizeof(header));
	len = ntohl(header);
	free(last_text);
	last_text = calloc(1, len + 1);
	if (len)
		assert_int_equal(recv(fd, last_text, len, MSG_WAITALL), len);
	assert_true(recv(fd, &header, 1, 0) <= 0);
	close(fd);
	return last_text;
}

const char *ask(const struct node *node, const char *request)
{
	int fd = client_open(node->path);

	send(fd, request, strlen(request) + 1, MSG_NOSIGNAL);
	return client_reply(fd);
}

json_t *ask_json(const struct node *node, const char *request)
{
	const char *text = ask(node, request);

	json_decref(last_json);
	last_json = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
	if (!last_json)
		fail_msg("not JSON: %s", text);
	return last_json;
}
