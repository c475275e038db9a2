#include "transport/messenger/messenger.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/error.h"
#include "common/sized.h"
#include "common/text.h"
#include "transport/messenger/connection.h"
#include "transport/rdma/rdma.h"

/* The cluster network is the public one unless it has options of its own. */
const char *messenger_option(const struct rmsg_messenger *messenger, const char *public_option,
			     const char *cluster_option, const char **used)
{
	const struct rmsg_conf *conf = messenger->site.runtime->conf;
	bool separate =
		*rmsg_conf_get(conf, "cluster_addr") || *rmsg_conf_get(conf, "cluster_network");
	const char *option = messenger->network == RMSG_NETWORK_CLUSTER && separate ?
				     cluster_option :
				     public_option;

	if (used)
		*used = option;
	return rmsg_conf_get(conf, option);
}

static void stop_shard(struct post *post)
{
	struct shard *shard = container_of(post, struct shard, stop);
	struct rmsg_messenger *messenger = shard->messenger;

	shard->stopped = true;
	if (shard == messenger->shards)
		for (size_t i = 0; i < messenger->listener_count; i++)
			listener_close(messenger->listeners[i]);
	while (!cds_list_empty(&shard->strangers))
		channel_close(cds_list_first_entry(&shard->strangers, struct channel, entry));
	while (!cds_list_empty(&shard->connections))
		connection_end(
			cds_list_first_entry(&shard->connections, struct rmsg_connection, entry),
			RMSG_CAUSE_SHUTDOWN);
	if (atomic_fetch_sub(&messenger->shards_running, 1) != 1)
		return;
	if (messenger->stopped)
		messenger->stopped(messenger->stopped_arg);
	runtime_release(messenger->site.runtime);
}

static int allocate(struct rmsg_messenger *messenger)
{
	const struct runtime *runtime = messenger->site.runtime;

	messenger->throttle = throttle_create(runtime->settings.throttle_bytes);
	messenger->shards = calloc(runtime->loop_count, sizeof(*messenger->shards));
	if (!messenger->throttle || !messenger->shards)
		return -ENOMEM;
	for (uint32_t i = 0; i < runtime->loop_count; i++) {
		struct shard *shard = &messenger->shards[i];

		shard->messenger = messenger;
		shard->stop.run = stop_shard;
		CDS_INIT_LIST_HEAD(&shard->connections);
		CDS_INIT_LIST_HEAD(&shard->strangers);
	}
	messenger->shards_running = runtime->loop_count;
	return peers_init(&messenger->peers);
}

static int set_up(struct rmsg_messenger *messenger, const struct rmsg_messenger_attr *attr,
		  struct rmsg_error *error)
{
	struct link_site *site = &messenger->site;
	const char *name = attr->name ? attr->name : rmsg_conf_entity(site->runtime->conf);
	int code = 0;

	if (!wire_name_is_valid(name, false))
		return error_set(error, -EINVAL,
				 "the name \"%s\" is not TYPE.ID, such as osd.3, in at most %d "
				 "printable characters",
				 name, RMSG_NAME_MAX - 1);
	if (attr->network != RMSG_NETWORK_PUBLIC && attr->network != RMSG_NETWORK_CLUSTER)
		return error_set(error, -EINVAL, "the network is neither public nor cluster");
	if (attr->dispatcher)
		code = sized_read(&messenger->dispatcher, sizeof(messenger->dispatcher),
				  attr->dispatcher, SIZED_THROUGH(struct rmsg_dispatcher, admit));
	if (code)
		return error_set(error, code, SIZED_ADVICE("rmsg_dispatcher"));
	text_copy(messenger->name, sizeof(messenger->name), name);
	if (attr->label)
		snprintf(site->prefix, sizeof(site->prefix), "%.32s: ", attr->label);
	messenger->network = attr->network;
	messenger->arg = attr->dispatcher_arg;
	site->networks = messenger_option(messenger, "public_network", "cluster_network", NULL);
	site->offer = accept_offer;
	code = transports_choose(messenger, attr->transport, error);
	if (!code && allocate(messenger))
		code = error_set(error, -ENOMEM, "out of memory");
	return code;
}

int rmsg_messenger_create(struct rmsg_context *context, const struct rmsg_messenger_attr *given,
			  struct rmsg_messenger **out, struct rmsg_error *error)
{
	struct rmsg_messenger_attr attr;
	struct rmsg_messenger *messenger;
	int code = sized_read(&attr, sizeof(attr), given,
			      SIZED_THROUGH(struct rmsg_messenger_attr, dispatcher_arg));

	if (code)
		return error_set(error, code, SIZED_ADVICE("rmsg_messenger_attr"));
	if (context_check_fork(context, error))
		return -ECHILD;
	if (context->state > CONTEXT_RUNNING)
		return error_set(error, -ESHUTDOWN, "the context has been stopped");
	messenger = calloc(1, sizeof(*messenger));
	if (!messenger)
		return error_set(error, -ENOMEM, "out of memory");
	messenger->context = context;
	messenger->site.runtime = &context->runtime;
	messenger->site.rdma = context->rdma;
	code = set_up(messenger, &attr, error);
	if (code) {
		messenger_free(messenger);
		return code;
	}
	pthread_mutex_lock(&context->lock);
	messenger->next = context->messengers;
	context->messengers = messenger;
	pthread_mutex_unlock(&context->lock);
	*out = messenger;
	return 0;
}

void messenger_free(struct rmsg_messenger *messenger)
{
	for (size_t i = 0; i < messenger->listener_count; i++) {
		listener_close(messenger->listeners[i]);
		free(messenger->listeners[i]);
	}
	policies_free(messenger);
	peers_finish(&messenger->peers);
	throttle_release(messenger->throttle);
	free(messenger->shards);
	free(messenger);
}

static void begin_listening(struct post *post)
{
	struct rmsg_messenger *messenger = container_of(post, struct rmsg_messenger, listen);

	for (size_t i = 0; i < messenger->listener_count; i++)
		listener_start(messenger->listeners[i]);
}

static int start(struct rmsg_messenger *messenger, struct rmsg_error *error)
{
	struct link_site *site = &messenger->site;
	int code = 0;

	if (messenger->context->state == CONTEXT_CREATED)
		return error_set(error, -ENOTCONN, "call rmsg_context_start() first");
	if (messenger->context->state != CONTEXT_RUNNING)
		return error_set(error, -ESHUTDOWN, "the context has been stopped");
	if (messenger->started)
		return error_set(error, -EALREADY, "the messenger has already been started");
	/* Not before, or forked children would share them. 53 bits survive JSON. */
	messenger->nonce = platform_random() >> 11 | 1;
	messenger->cookie = platform_random() >> 2 | 1;
	if (!messenger->listener_count)
		code = bind_source(messenger, error);
	if (!code && site->transports[0] == rdma_transport(site))
		code = rdma_site_start(site, error);
	if (code)
		return code;
	runtime_hold(site->runtime);
	messenger->listen.run = begin_listening;
	/* Within the gate, so that no stop can overtake the post. */
	gate_enter(&messenger->gate);
	messenger->started = true;
	loop_post(&site->runtime->loops[0], &messenger->listen);
	gate_leave(&messenger->gate);
	return 0;
}

int rmsg_messenger_start(struct rmsg_messenger *messenger, struct rmsg_error *error)
{
	int code = context_check_fork(messenger->context, error);

	if (code)
		return code;
	pthread_mutex_lock(&messenger->context->lock);
	code = start(messenger, error);
	pthread_mutex_unlock(&messenger->context->lock);
	return code;
}

int rmsg_messenger_stop(struct rmsg_messenger *messenger, rmsg_call_fn stopped, void *arg)
{
	struct runtime *runtime = messenger->site.runtime;

	if (context_is_forked(messenger->context))
		return -ECHILD;
	if (!messenger->started)
		return -ENOTCONN;
	if (!gate_close(&messenger->gate))
		return -EALREADY;
	messenger->stopped = stopped;
	messenger->stopped_arg = arg;
	gate_enter(&messenger->context->posting);
	for (uint32_t i = 0; i < runtime->loop_count; i++)
		loop_post(&runtime->loops[i], &messenger->shards[i].stop);
	gate_leave(&messenger->context->posting);
	return 0;
}

void messenger_host_changed(struct rmsg_messenger *messenger, uint32_t worker)
{
	struct rmsg_connection *connection;

	if (!worker && messenger->started)
		rdma_site_review(&messenger->site);
	for (size_t i = 0; !worker && messenger->started && i < messenger->listener_count; i++)
		listener_host_changed(messenger->listeners[i]);
	cds_list_for_each_entry(connection, &messenger->shards[worker].connections, entry)
		move_host_changed(connection);
}

static void mark_down(void *arg, struct rmsg_connection *connection)
{
	(void)arg;
	rmsg_connection_mark_down(connection);
}

void rmsg_messenger_mark_down_all(struct rmsg_messenger *messenger)
{
	peers_each(&messenger->peers, mark_down, NULL);
}

struct gathering {
	struct rmsg_connection **connections;
	size_t count;
	size_t capacity;
	bool failed;
};

static void gather(void *arg, struct rmsg_connection *connection)
{
	struct gathering *all = arg;

	if (all->count == all->capacity) {
		size_t capacity = MAX(2 * all->capacity, 64);
		struct rmsg_connection **more =
			realloc(all->connections, capacity * sizeof(struct rmsg_connection *));

		if (!more) {
			all->failed = true;
			return;
		}
		all->connections = more;
		all->capacity = capacity;
	}
	all->connections[all->count++] = rmsg_connection_retain(connection);
}

/* `visit` may block, so it runs outside the table's read-side section. */
int rmsg_messenger_connections(struct rmsg_messenger *messenger, rmsg_connection_fn visit,
			       void *arg)
{
	struct gathering all = { 0 };

	peers_each(&messenger->peers, gather, &all);
	for (size_t i = 0; i < all.count; i++) {
		if (!all.failed)
			visit(arg, all.connections[i]);
		rmsg_connection_release(all.connections[i]);
	}
	free(all.connections);
	return all.failed ? -ENOMEM : 0;
}

const char *rmsg_messenger_name(const struct rmsg_messenger *messenger)
{
	return messenger->name;
}

uint64_t rmsg_messenger_nonce(const struct rmsg_messenger *messenger)
{
	return messenger->nonce;
}

const char *rmsg_messenger_addresses(const struct rmsg_messenger *messenger)
{
	return messenger->addresses;
}
