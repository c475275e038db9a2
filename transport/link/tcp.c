#include "transport/link/tcp.h"

#include <errno.h>
#include <stdlib.h>

#include "transport/wire/tcp_prefix.h"

/* After this many consecutive reads of one socket, a spinning worker reads it without epoll. */
#define HOT_STREAK 16
/* After this many full reads of one socket, the worker serves the others. */
#define READS_PER_EVENT 8
/* A read that stops ahead of bulk data takes this much of a frame, to see its records. */
#define LOOKAHEAD ((size_t)256)

/* Bytes that did not fit the socket, or that are the start of an incomplete frame. */
struct tcp_leftover {
	uint8_t *bytes;
	size_t start;
	size_t len;
};

struct tcp_link {
	struct tcp_worker *worker;
	/* The bytes committed to the worker's `out` buffer since the last flush. */
	size_t built;
	/* The link's incomplete frame, while another link uses the worker's `in` buffer. */
	struct tcp_leftover unread;
	/* The fragment that is being read into its message, if `arg` is not 0, and its progress. */
	struct wire_record fragment;
	size_t placed;
	struct tcp_leftover unsent;
	/* A write has found a TCP reset. The kernel reports that once, and then an orderly end. */
	bool was_reset;
};

static void tcp_on_ready(void *arg, unsigned int events);

/* Keeps the worker awake for ms_tcp_polling_us after a turn in which TCP carried a message. */
static bool tcp_worker_end_turn(struct loop_spinner *spinner, struct loop *loop, bool would_sleep)
{
	struct tcp_worker *worker = container_of(spinner, struct tcp_worker, spinner);

	if (worker->used && loop->busy)
		worker->message_at = loop_now(loop);
	worker->used = false;
	if (would_sleep && worker->message_at &&
	    loop_read_clock(loop) - worker->message_at >=
		    settings_peek(loop->runtime->settings.ms_tcp_polling_us) * MICROSECONDS)
		worker->message_at = 0;
	spinner->hot_fd = worker->message_at && worker->streak >= HOT_STREAK ? worker->last_fd : -1;
	return worker->message_at;
}

/* Returns the loop's TCP state, or NULL if it cannot be allocated. */
static struct tcp_worker *tcp_worker_get(struct loop *loop)
{
	struct tcp_worker *worker;

	if (loop->spinner)
		return container_of(loop->spinner, struct tcp_worker, spinner);
	worker = malloc(sizeof(*worker));
	if (!worker)
		return NULL;
	/* The buffers are left untouched, so that they take no memory until they are used. */
	memset(worker, 0, offsetof(struct tcp_worker, in));
	worker->spinner = (struct loop_spinner){ .end_turn = tcp_worker_end_turn, .hot_fd = -1 };
	loop->spinner = &worker->spinner;
	return worker;
}

static void tcp_forget(struct tcp_leftover *rest)
{
	free(rest->bytes);
	*rest = (struct tcp_leftover){ 0 };
}

/* Fills the empty `rest` with the `len` bytes that follow the first `skip` bytes of `iov`. */
static void tcp_save(struct rmsg_link *link, struct tcp_leftover *rest, const struct iovec *iov,
		     size_t count, size_t skip, size_t len)
{
	rest->bytes = malloc(len);
	if (!rest->bytes) {
		link_fail_errno(link, RMSG_CAUSE_NO_RESOURCES, "buffering a frame", -ENOMEM);
		return;
	}
	for (; count; count--, iov++) {
		size_t skipped = MIN(skip, iov->iov_len);

		memcpy(rest->bytes + rest->len, (const uint8_t *)iov->iov_base + skipped,
		       iov->iov_len - skipped);
		rest->len += iov->iov_len - skipped;
		skip -= skipped;
	}
}

/* Receiving. */

/* An incomplete frame stays in the worker's buffer until another link needs that buffer. */
static void tcp_take_input_buffer(struct rmsg_link *link)
{
	struct tcp_link *tcp = link->state;
	struct tcp_worker *worker = tcp->worker;
	struct rmsg_link *other = worker->reader;

	if (other && !other->ended && worker->start < worker->end)
		tcp_save(other, &((struct tcp_link *)other->state)->unread,
			 &(struct iovec){ worker->in, worker->end }, 1, worker->start,
			 worker->end - worker->start);
	worker->reader = link;
	worker->start = 0;
	worker->end = tcp->unread.len;
	if (!worker->end)
		return;
	memcpy(worker->in, tcp->unread.bytes, worker->end);
	tcp_forget(&tcp->unread);
}

static void tcp_deliver_frames(struct rmsg_link *link)
{
	struct tcp_link *tcp = link->state;
	struct tcp_worker *worker = tcp->worker;

	while (worker->end - worker->start >= TCP_PREFIX_SIZE && !link->ended) {
		uint8_t *prefix = worker->in + worker->start;
		uint32_t len;

		if (!tcp_prefix_read(prefix, &len)) {
			link_fail(link, RMSG_CAUSE_CORRUPT,
				  "a frame's length is damaged (it reads %u)", len);
			return;
		}
		if (TCP_PREFIX_SIZE + len > worker->end - worker->start)
			return;
		worker->start += TCP_PREFIX_SIZE + len;
		rmsg_link_received(link, prefix + TCP_PREFIX_SIZE, len);
		link->placed.iov_len = tcp->placed = tcp->fragment.arg = 0;
	}
}

/*
 * If the incomplete frame of `len` bytes carries a fragment, moves what has arrived of that to its
 * message. The frame in the buffer then goes on as a frame without bulk data.
 */
static bool tcp_begin_placing(struct rmsg_link *link, uint32_t len)
{
	struct tcp_link *tcp = link->state;
	struct tcp_worker *worker = tcp->worker;
	uint8_t *prefix = worker->in + worker->start;
	struct wire_record fragment;
	size_t early;
	uint8_t *to;

	if (!link->events->place ||
	    !wire_peek_fragment(prefix + TCP_PREFIX_SIZE,
				worker->end - worker->start - TCP_PREFIX_SIZE, len, &fragment))
		return false;
	early = (size_t)(worker->in + worker->end - fragment.payload);
	to = early < fragment.arg ? link->events->place(link, &fragment) : NULL;
	if (!to)
		return false;
	memcpy(to, fragment.payload, early);
	worker->end -= early;
	tcp_prefix_write(prefix, len - fragment.arg);
	tcp->fragment = fragment;
	tcp->placed = early;
	return true;
}

/* Returns how much to read into the worker's buffer, so that no fragment lands there needlessly. */
static size_t tcp_plan_read(struct rmsg_link *link)
{
	const struct tcp_link *tcp = link->state;
	const struct tcp_worker *worker = tcp->worker;
	size_t have = worker->end - worker->start;
	uint32_t len;

	if (tcp->fragment.arg)
		return LOOKAHEAD;
	if (have < TCP_PREFIX_SIZE)
		return link->events->expects_fragment && link->events->expects_fragment(link) ?
			       LOOKAHEAD :
			       TCP_FRAME_MAX;
	tcp_prefix_read(worker->in + worker->start, &len);
	if (len < LINK_IN_PLACE_MIN)
		return TCP_FRAME_MAX;
	return LOOKAHEAD + (tcp_begin_placing(link, len) ? 0 : TCP_PREFIX_SIZE + len - have);
}

static struct iovec tcp_input_room(struct tcp_worker *worker, size_t len)
{
	size_t have = worker->end - worker->start;

	if (have <= LOOKAHEAD || worker->end + len > TCP_SCRATCH_SIZE) {
		memmove(worker->in, worker->in + worker->start, have);
		worker->start = 0;
		worker->end = have;
	}
	return (struct iovec){ worker->in + worker->end, len };
}

/*
 * Returns the room for the rest of the fragment that is being placed. The message may have been
 * declined since the last read. The rest then goes to the `out` buffer, which is free at this time.
 */
static struct iovec tcp_fragment_room(struct rmsg_link *link)
{
	struct tcp_link *tcp = link->state;
	uint8_t *to = link->events->place ? link->events->place(link, &tcp->fragment) : NULL;

	if (!to)
		to = tcp->worker->out;
	link->placed = (struct iovec){ to, tcp->fragment.arg };
	return (struct iovec){ to + tcp->placed, tcp->fragment.arg - tcp->placed };
}

/* Returns whether the read got all that it asked for, so that the socket may have more. */
static bool tcp_read(struct rmsg_link *link)
{
	struct tcp_link *tcp = link->state;
	struct tcp_worker *worker = tcp->worker;
	struct iovec input = tcp_input_room(worker, tcp_plan_read(link));
	struct iovec rest = tcp->fragment.arg ? tcp_fragment_room(link) : (struct iovec){ 0 };
	ssize_t got = rest.iov_len ?
			      platform_receive_iov(link->fd, (struct iovec[]){ rest, input }, 2) :
			      platform_receive(link->fd, input.iov_base, input.iov_len);
	size_t placed;

	if (!got && tcp->was_reset)
		got = -ECONNRESET;
	if (got <= 0) {
		if (!got)
			link_fail_closed(link, "the peer closed its socket");
		else if (got != -EAGAIN)
			link_fail_errno(link, RMSG_CAUSE_LINK_FAILED, "receiving", (int)got);
		return false;
	}
	worker->used = true;
	/*
	 * The rest of a large fragment is awaited with epoll, because reading an empty socket takes
	 * the lock that arriving packets need.
	 */
	worker->streak = link->fd == worker->last_fd && !rest.iov_len ? worker->streak + 1 : 0;
	worker->last_fd = link->fd;
	placed = MIN((size_t)got, rest.iov_len);
	tcp->placed += placed;
	worker->end += (size_t)got - placed;
	tcp_deliver_frames(link);
	return (size_t)got == rest.iov_len + input.iov_len && !link->ended;
}

static void tcp_receive(struct rmsg_link *link)
{
	if (((struct tcp_link *)link->state)->worker->reader != link)
		tcp_take_input_buffer(link);
	for (int i = 0; i < READS_PER_EVENT && tcp_read(link); i++)
		;
}

/* Sending. */

/*
 * The end of the connection is left for the next read to report. That read first delivers what the
 * peer sent before it closed, such as its last acks and its goodbye.
 */
static size_t tcp_send_some(struct rmsg_link *link, const struct iovec *iov, size_t count)
{
	ssize_t sent = count == 1 ? platform_send(link->fd, iov->iov_base, iov->iov_len) :
				    platform_send_iov(link->fd, iov, count);

	if (sent == -ECONNRESET)
		((struct tcp_link *)link->state)->was_reset = true;
	else if (sent < 0 && sent != -EAGAIN && sent != -EPIPE)
		link_fail_errno(link, RMSG_CAUSE_LINK_FAILED, "sending", (int)sent);
	return sent < 0 ? 0 : (size_t)sent;
}

static void tcp_send_leftover(struct rmsg_link *link)
{
	struct tcp_leftover *rest = &((struct tcp_link *)link->state)->unsent;
	size_t sent =
		tcp_send_some(link, &(struct iovec){ rest->bytes + rest->start, rest->len }, 1);

	rest->start += sent;
	rest->len -= sent;
	if (rest->len)
		return;
	tcp_forget(rest);
	link_watch_socket(link, RMSG_READABLE, tcp_on_ready);
	rmsg_link_writable(link);
}

static void tcp_on_ready(void *arg, unsigned int events)
{
	struct rmsg_link *link = arg;

	if (events & RMSG_READABLE)
		tcp_receive(link);
	if (events & RMSG_WRITABLE && !link->ended)
		tcp_send_leftover(link);
}

/* Sends the `len` bytes of `iov`, which begin with all that has been built, or saves the rest. */
static void tcp_send_built(struct rmsg_link *link, const struct iovec *iov, size_t count,
			   size_t len)
{
	struct tcp_link *tcp = link->state;
	size_t sent = tcp_send_some(link, iov, count);

	tcp->built = 0;
	tcp->worker->used = true;
	if (sent == len || link->ended)
		return;
	tcp_save(link, &tcp->unsent, iov, count, sent, len - sent);
	link_watch_socket(link, RMSG_READABLE | RMSG_WRITABLE, tcp_on_ready);
}

static void tcp_flush(struct rmsg_link *link)
{
	struct tcp_link *tcp = link->state;

	if (tcp->built)
		tcp_send_built(link, &(struct iovec){ tcp->worker->out, tcp->built }, 1,
			       tcp->built);
}

static uint8_t *tcp_lend(struct rmsg_link *link)
{
	struct tcp_link *tcp = link->state;

	if (tcp->built + TCP_PREFIX_SIZE + TCP_FRAME_MAX > TCP_SCRATCH_SIZE)
		tcp_flush(link);
	if (tcp->unsent.len || link->ended)
		return NULL;
	return tcp->worker->out + tcp->built + TCP_PREFIX_SIZE;
}

static void tcp_commit(struct rmsg_link *link, size_t len)
{
	struct tcp_link *tcp = link->state;

	tcp_prefix_write(tcp->worker->out + tcp->built, (uint32_t)len);
	tcp->built += TCP_PREFIX_SIZE + len;
}

static void tcp_commit_gathered(struct rmsg_link *link, size_t len, const struct wire_writer *frame)
{
	const struct iovec *bulk = frame->bulk;
	size_t count = frame->bulk_count;
	struct tcp_link *tcp = link->state;
	uint8_t *out = tcp->worker->out;
	size_t head = tcp->built + TCP_PREFIX_SIZE + len - WIRE_CHECK_SIZE;
	struct iovec iov[WIRE_BULK_IOVECS + 2];

	iov[0] = (struct iovec){ out, head };
	for (size_t i = 0; i < count; i++) {
		iov[i + 1] = bulk[i];
		len += bulk[i].iov_len;
	}
	iov[count + 1] = (struct iovec){ out + head, WIRE_CHECK_SIZE };
	tcp_commit(link, len);
	tcp_send_built(link, iov, count + 2, tcp->built);
}

static bool tcp_holds_frames(const struct rmsg_link *link)
{
	return ((const struct tcp_link *)link->state)->unsent.len;
}

static void tcp_start(struct rmsg_link *link)
{
	struct tcp_worker *worker = tcp_worker_get(link->loop);
	struct tcp_link *tcp = worker ? calloc(1, sizeof(*tcp)) : NULL;

	if (!tcp) {
		link_fail_errno(link, RMSG_CAUSE_NO_RESOURCES, "making a link", -ENOMEM);
		return;
	}
	tcp->worker = worker;
	link->state = tcp;
	link->can_gather = true;
	link_watch_socket(link, RMSG_READABLE, tcp_on_ready);
	rmsg_link_up(link, TCP_FRAME_MAX);
}

static void tcp_dial(struct rmsg_link *link)
{
	link_connect(link, tcp_start);
}

static void tcp_close(struct rmsg_link *link)
{
	struct tcp_link *tcp = link->state;

	if (tcp->worker->reader == link)
		tcp->worker->reader = NULL;
	free(tcp->unread.bytes);
	free(tcp->unsent.bytes);
	free(tcp);
}

const struct link_ops tcp_link_ops = {
	.name = "tcp",
	.banner_id = BANNER_TCP,
	.dial = tcp_dial,
	.accept = tcp_start,
	.lend = tcp_lend,
	.commit = tcp_commit,
	.commit_gathered = tcp_commit_gathered,
	.flush = tcp_flush,
	.holds_frames = tcp_holds_frames,
	.close = tcp_close,
};
