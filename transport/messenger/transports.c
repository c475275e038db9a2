/* The transports that a program registers, and which ones a messenger uses. */
#include <stdlib.h>

#include "common/error.h"
#include "transport/messenger/messenger.h"
#include "transport/rdma/rdma.h"
#include "transport/tcp/tcp.h"

static const struct custom_transport *find(const struct rmsg_context *context, const char *name)
{
	const struct custom_transport *at = context->transports;

	while (at && strcmp(at->name, name) != 0)
		at = at->next;
	return at;
}

int rmsg_transport_register(struct rmsg_context *context, const struct rmsg_transport *transport,
			    void *arg, struct rmsg_error *error)
{
	struct custom_transport *custom;
	int code;

	if (context->state != CONTEXT_CREATED)
		return error_set(error, -EBUSY, "register a transport before rmsg_context_start()");
	custom = malloc(sizeof(*custom));
	code = custom ? custom_transport_init(custom, transport, arg, error) :
			error_set(error, -ENOMEM, "out of memory");
	if (!code && (find(context, custom->name) || !strcmp(custom->name, "tcp") ||
		      !strcmp(custom->name, "rdma") || !strcmp(custom->name, "self")))
		code = error_set(error, -EEXIST, "there is already a transport named \"%s\"",
				 custom->name);
	if (code) {
		free(custom);
		return code;
	}
	custom->next = context->transports;
	context->transports = custom;
	return 0;
}

void transports_free(struct rmsg_context *context)
{
	for (struct custom_transport *at = context->transports, *next; at; at = next) {
		next = at->next;
		free(at);
	}
}

int transports_choose(struct rmsg_messenger *messenger, const char *name, struct rmsg_error *error)
{
	struct link_site *site = &messenger->site;
	const char *type = rmsg_conf_get(
		site->runtime->conf,
		messenger->network == RMSG_NETWORK_CLUSTER ? "ms_cluster_type" : "ms_public_type");

	if (name) {
		messenger->custom = find(messenger->context, name);
		if (!messenger->custom)
			return error_set(error, -ENOENT,
					 "no transport \"%s\" has been registered; the built-in "
					 "ones are chosen by ms_type",
					 name);
		site->transports[site->transport_count++] = &messenger->custom->ops;
		return 0;
	}
	if (strcmp(type, "async+posix") != 0)
		site->transports[site->transport_count++] = rdma_transport(site);
	if (strcmp(type, "async+rdma") != 0)
		site->transports[site->transport_count++] = &tcp_link_ops;
	return 0;
}
