#include "transport/link/self.h"

#include <errno.h>
#include <stdlib.h>

#define SELF_FRAME 65536

struct self_link {
	struct rmsg_link *link;
	struct task arrival;
	size_t len;
	uint8_t frame[SELF_FRAME];
};

static void arrive(struct task *task)
{
	struct self_link *self = container_of(task, struct self_link, arrival);

	rmsg_link_received(self->link, self->frame, self->len);
	self->len = 0;
	rmsg_link_writable(self->link);
}

static void dial(struct rmsg_link *link)
{
	struct self_link *self = malloc(sizeof(*self));

	if (!self) {
		link_fail_errno(link, RMSG_CAUSE_NO_RESOURCES, "making a link", -ENOMEM);
		return;
	}
	self->link = link;
	self->arrival = (struct task){ .run = arrive };
	self->len = 0;
	link->state = self;
	rmsg_link_up(link, SELF_FRAME);
}

static uint8_t *lend(struct rmsg_link *link)
{
	struct self_link *self = link->state;

	return self->len ? NULL : self->frame;
}

static void commit(struct rmsg_link *link, size_t len)
{
	struct self_link *self = link->state;

	self->len = len;
}

static void flush(struct rmsg_link *link)
{
	struct self_link *self = link->state;

	if (self->len)
		loop_defer(link->loop, &self->arrival);
}

static void close_link(struct rmsg_link *link)
{
	struct self_link *self = link->state;

	task_cancel(&self->arrival);
	free(self);
}

const struct link_ops self_link_ops = {
	.name = "self",
	.dial = dial,
	.lend = lend,
	.commit = commit,
	.flush = flush,
	.close = close_link,
};
