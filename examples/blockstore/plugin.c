/* The client, as an nbdkit plugin. Each of nbdkit's threads makes a request and waits for it. */
#define NBDKIT_API_VERSION 2
#define THREAD_MODEL NBDKIT_THREAD_MODEL_PARALLEL
#include <nbdkit-plugin.h>
#include <semaphore.h>
#include <stdlib.h>

#include "protocol.h"

static char *conf_path;
static struct rmsg_conf *conf;
static struct rmsg_context *context;
static struct rmsg_connection *primary;
/* The first that had a link. */
static _Atomic uint64_t session;
static struct room room = ROOM_INITIALIZER;

struct call {
	sem_t finished;
	/* Where a read's data goes. */
	void *buffer;
	size_t len;
	struct extent answer;
	int error;
	enum rmsg_cause cause;
};

static void on_reply(void *arg, const struct rmsg_message *reply, enum rmsg_outcome outcome,
		     enum rmsg_cause cause)
{
	struct call *call = arg;

	(void)outcome;
	call->cause = cause;
	call->error = reply ? rmsg_message_type(reply) : EIO;
	if (!call->error) {
		size_t len;
		const void *data = rmsg_message_data(reply, &len);

		call->answer = extent_of(reply);
		if (len != call->len)
			call->error = EIO;
		else if (len)
			memcpy(call->buffer, data, len);
	}
	sem_post(&call->finished);
}

static int report(int error, enum rmsg_cause cause)
{
	nbdkit_error(PRIMARY ": %s", cause ? rmsg_cause_name(cause) : strerror(error));
	nbdkit_set_error(error);
	return -1;
}

static int ask(struct call *call, const struct rmsg_outgoing *request, uint64_t timeout_ns)
{
	int code;

	sem_init(&call->finished, 0, 0);
	code = room_request(&room, primary, request, timeout_ns, on_reply, call);
	while (!code && sem_wait(&call->finished))
		continue;
	sem_destroy(&call->finished);
	if (code == -ESTALE)
		return report(EIO, RMSG_CAUSE_PEER_RESET);
	if (code)
		call->error = -code;
	return call->error ? report(call->error, call->cause) : 0;
}

/*
 * With no timeout the library is done with the segments by the time of the reply. If the primary
 * has gone, ms_session_timeout ends the wait. Only the first session will do: in a later one, a
 * flush could succeed on a primary that has lost the writes before it.
 */
static int operate(struct call *call, enum operation operation, uint64_t offset, uint32_t count,
		   struct rmsg_region *data)
{
	const struct extent extent = { htole64(offset), htole64(count) };
	const struct rmsg_outgoing request = { .size = sizeof(request),
					       .type = (uint16_t)operation,
					       .front = &extent,
					       .front_len = sizeof(extent),
					       .data = data ? rmsg_region_bytes(data, NULL) : NULL,
					       .data_len = data ? count : 0,
					       .region = data,
					       .session = session };

	return ask(call, &request, 0);
}

static int device_read(void *handle, void *buffer, uint32_t count, uint64_t offset, uint32_t flags)
{
	(void)handle;
	(void)flags;
	return operate(&(struct call){ .buffer = buffer, .len = count }, OP_READ, offset, count,
		       NULL);
}

/* nbdkit may free its buffer at any time after this, so that cannot be a region itself. */
static int device_write(void *handle, const void *buffer, uint32_t count, uint64_t offset,
			uint32_t flags)
{
	struct rmsg_region *region;
	int code = rmsg_region_alloc(context, count, &region);

	(void)handle;
	(void)flags;
	if (code)
		return report(-code, RMSG_CAUSE_NONE);
	memcpy(rmsg_region_bytes(region, NULL), buffer, count);
	code = operate(&(struct call){ 0 }, OP_WRITE, offset, count, region);
	rmsg_region_release(region);
	return code;
}

static int device_flush(void *handle, uint32_t flags)
{
	(void)handle;
	(void)flags;
	return operate(&(struct call){ 0 }, OP_FLUSH, 0, 0, NULL);
}

static int64_t device_size(void *handle)
{
	const struct rmsg_outgoing request = { .size = sizeof(request), .type = OP_SIZE };
	struct call call = { 0 };

	(void)handle;
	if (ask(&call, &request, option_ns(conf, "osd_heartbeat_grace")))
		return -1;
	return (int64_t)call.answer.length;
}

static int device_block_size(void *handle, uint32_t *least, uint32_t *best, uint32_t *most)
{
	(void)handle;
	*least = 1;
	*best = 4096;
	*most = IO_MAX;
	return 0;
}

static void *device_open(int read_only)
{
	(void)read_only;
	return NBDKIT_HANDLE_NOT_NEEDED;
}

static void on_connect(void *arg, struct rmsg_connection *connection, unsigned int firsts)
{
	(void)arg;
	if (firsts & RMSG_FIRST_OF_CONNECTION)
		session = rmsg_connection_session(connection);
}

static void on_writable(void *arg, struct rmsg_connection *connection, enum rmsg_priority priority)
{
	(void)arg;
	(void)connection;
	(void)priority;
	room_changed(&room);
}

static int configure(const char *key, const char *value)
{
	if (strcmp(key, "conf") != 0) {
		nbdkit_error("there is no parameter '%s'; the only one is conf=FILE", key);
		return -1;
	}
	free(conf_path);
	conf_path = nbdkit_realpath(value);
	return conf_path ? 0 : -1;
}

static int check(int code, const struct rmsg_error *error)
{
	if (code)
		nbdkit_error("%s", *error->text ? error->text : strerror(-code));
	return code ? -1 : 0;
}

/* Before nbdkit forks, while the user can still see an error. */
static int create(void)
{
	const char *const args[] = { conf_path ? "-c" : NULL, conf_path, NULL };
	struct rmsg_context_attr attr = { .size = sizeof(attr) };
	struct rmsg_error error = { "" };
	int code = rmsg_conf_load("client.nbd", args, &conf, &error);

	attr.conf = conf;
	return check(code ? code : rmsg_context_create(&attr, &context, &error), &error);
}

/* After it: threads and devices do not survive a fork. */
static int start(void)
{
	const struct rmsg_dispatcher dispatcher = { .size = sizeof(dispatcher),
						    .connect = on_connect,
						    .writable = on_writable };
	const struct rmsg_messenger_attr attr = { .size = sizeof(attr), .dispatcher = &dispatcher };
	struct rmsg_messenger *messenger;
	struct rmsg_error error = { "" };
	int code = rmsg_context_start(context, &error);

	if (!code)
		code = rmsg_messenger_create(context, &attr, &messenger, &error);
	if (!code)
		code = rmsg_messenger_set_policy(messenger, "osd", RMSG_POLICY_LOSSLESS_CLIENT,
						 &error);
	if (!code)
		code = rmsg_messenger_start(messenger, &error);
	if (!code)
		code = connect_to(messenger, conf, PRIMARY, "public_addr", &primary, &error);
	return check(code, &error);
}

static void unload(void)
{
	rmsg_context_destroy(context);
	rmsg_connection_release(primary);
	rmsg_conf_destroy(conf);
	free(conf_path);
}

static struct nbdkit_plugin plugin = {
	.name = "blockstore",
	.config = configure,
	.config_help = "conf=FILE  The ceph.conf that gives the primary's address",
	.magic_config_key = "conf",
	.get_ready = create,
	.after_fork = start,
	.unload = unload,
	.open = device_open,
	.get_size = device_size,
	.block_size = device_block_size,
	.pread = device_read,
	.pwrite = device_write,
	.flush = device_flush,
};

struct nbdkit_plugin *plugin_init(void);
NBDKIT_REGISTER_PLUGIN(plugin)
