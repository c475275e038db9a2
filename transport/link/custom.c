#include "transport/link/custom.h"

#include <errno.h>
#include <stdlib.h>

#include "common/error.h"
#include "common/sized.h"
#include "common/text.h"

struct custom_link {
	const struct custom_transport *custom;
	/* The transport's own, if `has_state`. */
	void *state;
	bool has_state;
	uint8_t *frame;
	/* Of a frame that `send` has yet to take. */
	size_t pending;
};

static const struct custom_transport *transport_of(const struct link_ops *ops)
{
	return container_of(ops, struct custom_transport, ops);
}

static void flush(struct rmsg_link *link);

static void dial(struct rmsg_link *link)
{
	struct custom_link *own = calloc(1, sizeof(*own));
	struct sockaddr_storage address;
	int code = -ENOMEM;

	if (own) {
		link->state = own;
		own->custom = transport_of(link->ops);
		ip_to_sockaddr(&link->peer, &address);
		code = own->custom->table.dial(own->custom->arg, link, (struct sockaddr *)&address,
					       link->affinity, &own->state);
		own->has_state = !code;
		flush(link);
	}
	if (code)
		link_fail_errno(link,
				code == -ECONNREFUSED ? RMSG_CAUSE_REFUSED : RMSG_CAUSE_UNREACHABLE,
				"dialling", code);
}

static void take_up(struct rmsg_link *link)
{
	const struct custom_link *own = link->state;
	int code = own->custom->table.accept(own->state, link);

	if (code)
		link_fail_errno(link, RMSG_CAUSE_LINK_FAILED, "accepting", code);
}

static void flush(struct rmsg_link *link)
{
	struct custom_link *own = link->state;
	int code;

	/* A link that is up at once has its hello ready before `dial` has given the state. */
	if (!own->pending || !own->has_state || link->ended)
		return;
	code = own->custom->table.send(own->state, own->frame, own->pending);
	if (!code)
		own->pending = 0;
	else if (code != -EAGAIN)
		link_fail_errno(link, RMSG_CAUSE_LINK_FAILED, "sending", code);
}

static uint8_t *lend(struct rmsg_link *link)
{
	struct custom_link *own = link->state;

	flush(link);
	if (!own->frame && !(own->frame = malloc(link->max_frame)))
		link_fail_errno(link, RMSG_CAUSE_NO_RESOURCES, "making a frame", -ENOMEM);
	return own->pending ? NULL : own->frame;
}

static void commit(struct rmsg_link *link, size_t len)
{
	struct custom_link *own = link->state;

	own->pending = len;
}

static bool holds_frames(const struct rmsg_link *link)
{
	return ((const struct custom_link *)link->state)->pending;
}

static void close_link(struct rmsg_link *link)
{
	struct custom_link *own = link->state;

	if (own->has_state)
		own->custom->table.close(own->state);
	free(own->frame);
	free(own);
}

int custom_transport_init(struct custom_transport *custom, const struct rmsg_transport *table,
			  void *arg, struct rmsg_error *error)
{
	const struct rmsg_transport *own = &custom->table;
	int code = sized_read(&custom->table, sizeof(custom->table), table,
			      SIZED_THROUGH(struct rmsg_transport, close));

	if (code)
		return error_set(error, code, SIZED_ADVICE("rmsg_transport"));
	if (!own->name || !*own->name || !text_copy(custom->name, sizeof(custom->name), own->name))
		return error_set(error, -EINVAL, "a transport needs a name of 1 to %zu characters",
				 sizeof(custom->name) - 1);
	if (!own->listen || !own->incoming || !own->unlisten || !own->dial || !own->accept ||
	    !own->send || !own->close)
		return error_set(error, -EINVAL,
				 "the transport \"%s\" lacks an operation; all are required",
				 custom->name);
	custom->arg = arg;
	custom->ops = (struct link_ops){
		.name = custom->name,
		.dial = dial,
		.accept = take_up,
		.lend = lend,
		.commit = commit,
		.flush = flush,
		.holds_frames = holds_frames,
		.close = close_link,
	};
	return 0;
}

int rmsg_listener_offer(struct rmsg_listener *listener, const struct sockaddr *peer,
			uint32_t affinity, void *state)
{
	struct link_offer offer = { .ops = listener->ops, .affinity = affinity, .fd = -1 };
	struct custom_link *own;
	int code = -ENOMEM;

	if (peer)
		ip_from_sockaddr(peer, &offer.peer);
	if (!site_begin_handshake(listener->site))
		return -ENOSPC;
	own = malloc(sizeof(*own));
	if (own) {
		*own = (struct custom_link){ .custom = transport_of(listener->ops),
					     .state = state,
					     .has_state = true };
		offer.state = own;
		code = listener->site->offer(listener->site, &offer);
	}
	if (code) {
		site_end_handshake(listener->site);
		free(own);
	}
	return code;
}

static void on_incoming(struct watch *watch, unsigned int events)
{
	struct rmsg_listener *listener = container_of(watch, struct rmsg_listener, watch);

	(void)events;
	transport_of(listener->ops)->table.incoming(listener->state, listener);
}

static void unlisten(struct rmsg_listener *listener)
{
	transport_of(listener->ops)->table.unlisten(listener->state);
}

int custom_listen(const struct custom_transport *custom, struct rmsg_listener *listener,
		  struct link_site *site, const struct ip_endpoint *address)
{
	struct sockaddr_storage storage;
	void *state = NULL;
	int fd = -1;
	int code;

	ip_to_sockaddr(address, &storage);
	code = custom->table.listen(custom->arg, (struct sockaddr *)&storage, &state, &fd);
	if (code)
		return code;
	if (fd < 0) {
		custom->table.unlisten(state);
		return -EINVAL;
	}
	*listener = (struct rmsg_listener){
		.site = site,
		.address = *address,
		.watch = { .ready = on_incoming, .fd = fd },
		.close = unlisten,
		.ops = &custom->ops,
		.state = state,
	};
	return 0;
}
