/*
 * Frames are read and built in the worker's scratch memory. A link has buffers of its own only for
 * what is left over, so an idle one costs next to nothing.
 */
#include "transport/tcp/tcp.h"

#include <errno.h>
#include <stdlib.h>

#include "transport/base/bytes.h"
#include "transport/link/door.h"

#define TCP_FRAME 65536
/* The length, then its complement: a damaged length must not leave us waiting for nothing. */
#define PREFIX_SIZE 8
#define HALF_SCRATCH (LOOP_SCRATCH_SIZE / 2)

struct leftover {
	uint8_t *bytes;
	size_t start;
	size_t len;
	size_t capacity;
};

struct tcp_link {
	uint8_t *in;
	uint8_t *out;
	/* Committed to `out` since the last flush. */
	size_t built;
	struct leftover unread;
	struct leftover unsent;
};

static void on_ready(void *arg, unsigned int events);

static void keep(struct rmsg_link *link, struct leftover *rest, const uint8_t *bytes, size_t len)
{
	if (len > rest->capacity || (!len && rest->bytes)) {
		free(rest->bytes);
		rest->bytes = len ? malloc(len) : NULL;
		rest->capacity = rest->bytes ? len : 0;
	}
	rest->start = 0;
	rest->len = MIN(len, rest->capacity);
	if (rest->len < len)
		link_fail_errno(link, RMSG_CAUSE_NO_RESOURCES, "buffering a frame", -ENOMEM);
	else if (len)
		memcpy(rest->bytes, bytes, len);
}

/* Returns how many bytes were whole frames. */
static size_t take_frames(struct rmsg_link *link, uint8_t *bytes, size_t len)
{
	size_t at = 0;

	while (len - at >= PREFIX_SIZE && !link->ended) {
		uint32_t frame_len = get32(bytes + at);

		if (get32(bytes + at + 4) != ~frame_len || frame_len > TCP_FRAME) {
			link_fail(link, RMSG_CAUSE_CORRUPT, "a frame's length is damaged");
			break;
		}
		if (frame_len > len - at - PREFIX_SIZE)
			break;
		rmsg_link_received(link, bytes + at + PREFIX_SIZE, frame_len);
		at += PREFIX_SIZE + frame_len;
	}
	return at;
}

static void receive(struct rmsg_link *link)
{
	struct tcp_link *tcp = link->state;
	size_t len = tcp->unread.len;
	ssize_t got = platform_receive(link->fd, tcp->in + len, HALF_SCRATCH - len);
	size_t taken;

	if (got <= 0) {
		if (!got)
			link_fail(link, RMSG_CAUSE_LINK_FAILED, "the peer closed its socket");
		else if (got != -EAGAIN)
			link_fail_errno(link, RMSG_CAUSE_LINK_FAILED, "receiving", (int)got);
		return;
	}
	loop_note_tcp_read(link->loop, link->fd);
	if (len)
		memcpy(tcp->in, tcp->unread.bytes, len);
	len += (size_t)got;
	taken = take_frames(link, tcp->in, len);
	if (!link->ended)
		keep(link, &tcp->unread, tcp->in + taken, len - taken);
}

static size_t send_some(struct rmsg_link *link, const uint8_t *bytes, size_t len)
{
	ssize_t sent = platform_send(link->fd, bytes, len);

	if (sent < 0 && sent != -EAGAIN)
		link_fail_errno(link, RMSG_CAUSE_LINK_FAILED, "sending", (int)sent);
	return sent < 0 ? 0 : (size_t)sent;
}

static void send_leftover(struct rmsg_link *link)
{
	struct leftover *rest = &((struct tcp_link *)link->state)->unsent;
	size_t sent = send_some(link, rest->bytes + rest->start, rest->len);

	rest->start += sent;
	rest->len -= sent;
	if (rest->len)
		return;
	keep(link, rest, NULL, 0);
	link_watch_socket(link, RMSG_READABLE, on_ready);
	rmsg_link_writable(link);
}

static void on_ready(void *arg, unsigned int events)
{
	struct rmsg_link *link = arg;

	if (events & RMSG_READABLE)
		receive(link);
	if (events & RMSG_WRITABLE && !link->ended)
		send_leftover(link);
}

static void flush(struct rmsg_link *link)
{
	struct tcp_link *tcp = link->state;
	size_t len = tcp->built;
	size_t sent;

	if (!len)
		return;
	tcp->built = 0;
	link->loop->used_tcp = true;
	sent = send_some(link, tcp->out, len);
	if (sent == len || link->ended)
		return;
	keep(link, &tcp->unsent, tcp->out + sent, len - sent);
	link_watch_socket(link, RMSG_READABLE | RMSG_WRITABLE, on_ready);
}

static uint8_t *lend(struct rmsg_link *link)
{
	struct tcp_link *tcp = link->state;

	if (tcp->built + PREFIX_SIZE + TCP_FRAME > HALF_SCRATCH)
		flush(link);
	return tcp->unsent.len || link->ended ? NULL : tcp->out + tcp->built + PREFIX_SIZE;
}

static void commit(struct rmsg_link *link, size_t len)
{
	struct tcp_link *tcp = link->state;

	put32(tcp->out + tcp->built, (uint32_t)len);
	put32(tcp->out + tcp->built + 4, ~(uint32_t)len);
	tcp->built += PREFIX_SIZE + len;
}

static bool holds_frames(const struct rmsg_link *link)
{
	return ((const struct tcp_link *)link->state)->unsent.len;
}

static void begin(struct rmsg_link *link)
{
	uint8_t *scratch = loop_scratch(link->loop);
	struct tcp_link *tcp = scratch ? calloc(1, sizeof(*tcp)) : NULL;

	if (!tcp) {
		link_fail_errno(link, RMSG_CAUSE_NO_RESOURCES, "making a link", -ENOMEM);
		return;
	}
	tcp->in = scratch;
	tcp->out = scratch + HALF_SCRATCH;
	link->state = tcp;
	link_watch_socket(link, RMSG_READABLE, on_ready);
	rmsg_link_up(link, TCP_FRAME);
}

static void dial(struct rmsg_link *link)
{
	door_dial(link, begin);
}

static void close_link(struct rmsg_link *link)
{
	struct tcp_link *tcp = link->state;

	free(tcp->unread.bytes);
	free(tcp->unsent.bytes);
	free(tcp);
}

const struct link_ops tcp_link_ops = {
	.name = "tcp",
	.door = DOOR_TCP,
	.dial = dial,
	.accept = begin,
	.lend = lend,
	.commit = commit,
	.flush = flush,
	.holds_frames = holds_frames,
	.close = close_link,
};
