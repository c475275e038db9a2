#include "transport/link/link.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "common/text.h"

static void on_ready(struct watch *watch, unsigned int events)
{
	struct rmsg_link *link = container_of(watch, struct rmsg_link, watch);

	link->ready(link->ready_arg, events);
}

static void finish_ending(struct task *task)
{
	struct rmsg_link *link = container_of(task, struct rmsg_link, ending);
	struct runtime *runtime = link->site->runtime;

	if (!link->closed) {
		link->events->failed(link);
		return;
	}
	if (link->state)
		link->ops->close(link);
	if (link->fd >= 0)
		platform_close(link->fd);
	link->events->free(link);
	runtime_release(runtime);
}

void link_init(struct rmsg_link *link, const struct link_ops *ops, const struct link_events *events,
	       struct link_site *site, struct loop *loop)
{
	*link = (struct rmsg_link){
		.ops = ops,
		.events = events,
		.site = site,
		.loop = loop,
		.ending.run = finish_ending,
		.fd = -1,
		.watch = { .ready = on_ready, .fd = -1 },
	};
	link_expect(link, RMSG_CAUSE_UNREACHABLE, "no answer");
	runtime_hold(site->runtime);
}

static void end(struct rmsg_link *link)
{
	link->ended = true;
	loop_timer_cancel(link->loop, &link->knock);
	patience_stop(&link->patience);
	loop_watch(link->loop, &link->watch, 0);
	loop_defer(link->loop, &link->ending);
}

void link_close(struct rmsg_link *link)
{
	if (link->closed)
		return;
	link->closed = true;
	end(link);
}

static PRINTF(3, 0) void fail(struct rmsg_link *link, enum rmsg_cause cause, const char *format,
			      va_list args)
{
	char text[RMSG_ERROR_MAX];

	if (link->ended)
		return;
	vsnprintf(text, sizeof(text), format, args);
	for (char *at = text; (at = strchr(at, '\n'));)
		*at = ' ';
	link->cause = cause;
	text_escape(link->detail, sizeof(link->detail), text, strlen(text));
	end(link);
}

void link_fail(struct rmsg_link *link, enum rmsg_cause cause, const char *format, ...)
{
	va_list args;

	if (cause == RMSG_CAUSE_NO_RESOURCES && !link->ended)
		patience_note_shortage(link->site->runtime);
	va_start(args, format);
	fail(link, cause, format, args);
	va_end(args);
}

void link_turned_away(struct rmsg_link *link, enum rmsg_cause cause, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	fail(link, cause, format, args);
	va_end(args);
}

enum rmsg_cause link_cause_of(int code, enum rmsg_cause otherwise)
{
	bool shortage = code == -ENOMEM || code == -EMFILE || code == -ENFILE || code == -ENOBUFS;

	return shortage ? RMSG_CAUSE_NO_RESOURCES : otherwise;
}

void link_fail_errno(struct rmsg_link *link, enum rmsg_cause cause, const char *doing, int code)
{
	link_fail(link, link_cause_of(code, cause), "%s: %s%s", doing, strerror(-code),
		  code == -EMFILE ? "; raise ulimit -n" : "");
}

void link_expect(struct rmsg_link *link, enum rmsg_cause cause, const char *text)
{
	if (link->ended)
		return;
	link->cause = cause;
	link->patience.advanced = true;
	text_copy(link->detail, sizeof(link->detail), text);
}

static void give_way(struct patience *patience)
{
	struct rmsg_link *link = container_of(patience, struct rmsg_link, patience);

	link_fail(link, link->cause, PATIENCE_WORDS ": %s", link->detail);
}

void link_be_patient(struct rmsg_link *link)
{
	patience_start(&link->patience, link->loop, give_way);
}

void link_reconsider(struct rmsg_link *link, bool fading)
{
	if (link->ended || link->fading)
		return;
	link->fading = fading;
	link->events->reconsider(link);
}

void rmsg_link_failed(struct rmsg_link *link, enum rmsg_cause cause, const char *detail)
{
	link_fail(link, cause ? cause : RMSG_CAUSE_LINK_FAILED, "%s",
		  detail ? detail : "the transport failed");
}

void rmsg_link_up(struct rmsg_link *link, size_t max_frame)
{
	if (link->ended || link->max_frame)
		return;
	if (max_frame < RMSG_FRAME_MIN || max_frame > RMSG_FRAME_MAX) {
		link_fail(link, RMSG_CAUSE_INCOMPATIBLE,
			  "transport %s offers frames of %zu bytes; they must be from %d to %d",
			  link->ops->name, max_frame, RMSG_FRAME_MIN, RMSG_FRAME_MAX);
		return;
	}
	link->max_frame = max_frame;
	link->events->up(link);
}

void rmsg_link_received(struct rmsg_link *link, void *frame, size_t len)
{
	if (unlikely(len > link->max_frame))
		link_fail(link, RMSG_CAUSE_PROTOCOL, "a frame of %zu bytes came; the most is %zu",
			  len, link->max_frame);
	if (likely(!link->ended))
		link->events->received(link, frame, len);
}

void rmsg_link_writable(struct rmsg_link *link)
{
	if (!link->ended && link->max_frame)
		link->events->writable(link);
}

int rmsg_link_watch(struct rmsg_link *link, int fd, unsigned int events, rmsg_ready_fn ready,
		    void *arg)
{
	if (link->ended)
		return 0;
	if (events && (fd < 0 || !ready))
		return -EINVAL;
	if (fd != link->watch.fd)
		loop_watch(link->loop, &link->watch, 0);
	link->watch.fd = fd;
	link->ready = ready;
	link->ready_arg = arg;
	return loop_watch(link->loop, &link->watch, events & (RMSG_READABLE | RMSG_WRITABLE));
}

void link_watch_socket(struct rmsg_link *link, unsigned int events, rmsg_ready_fn ready)
{
	int code = rmsg_link_watch(link, link->fd, events, ready, link);

	if (code)
		link_fail_errno(link, RMSG_CAUSE_NO_RESOURCES, "watching the socket", code);
}
