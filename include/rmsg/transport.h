/*
 * Adding a transport. A transport makes links, and a link carries frames reliably and in order
 * until it fails. Sessions, replay, keepalives and checksums are the library's.
 *
 * A link belongs to one worker: its operations run there, and the calls on it must be made there.
 * No operation may block. After `close`, the transport makes no call on the link. The rmsg_link_
 * calls never run `close` from within, so the transport's state is still there when they return.
 * They may call `send`.
 */
#ifndef RMSG_TRANSPORT_H
#define RMSG_TRANSPORT_H

#include <sys/socket.h>

#include <rmsg/cause.h>
#include <rmsg/loop.h>

#ifdef __cplusplus
extern "C" {
#endif

struct rmsg_link;
struct rmsg_listener;

/* A link carries frames of up to some size within these bounds, the same in both directions. */
#define RMSG_FRAME_MIN 2048
#define RMSG_FRAME_MAX 1048576

/* Reports a watched descriptor, perhaps falsely; `events` is a mask of enum rmsg_io. */
typedef void (*rmsg_ready_fn)(void *arg, unsigned int events);

/* An operation that returns int gives 0 or a negative errno. All are required. */
struct rmsg_transport {
	size_t size;
	/* At most 31 characters. */
	const char *name;
	/*
	 * Starts to listen, within rmsg_messenger_bind(), and sets `state`. Gives a
	 * descriptor in `fd`; whenever that is readable, `incoming` runs on a worker.
	 */
	int (*listen)(void *arg, const struct sockaddr *address, void **state, int *fd);
	/* Passes each new link to rmsg_listener_offer(). */
	void (*incoming)(void *state, struct rmsg_listener *listener);
	void (*unlisten)(void *state);
	/*
	 * Starts to connect, and sets `state`. `affinity` must reach the other end's
	 * rmsg_listener_offer(). Ends in rmsg_link_up() or rmsg_link_failed(), now or later. If
	 * this fails, `close` is not called; -ECONNREFUSED means that nothing listens there.
	 */
	int (*dial)(void *arg, struct rmsg_link *link, const struct sockaddr *address,
		    uint32_t affinity, void **state);
	/* Takes up an offered link, on its worker, and ends as `dial` does. `close` follows always.
	 */
	int (*accept)(void *state, struct rmsg_link *link);
	/* Sends a frame, which is lent for the call. After -EAGAIN, call rmsg_link_writable(). */
	int (*send)(void *state, const void *frame, size_t len);
	/* Frees the link's state. Frames already taken should still be sent, if they can be. */
	void (*close)(void *state);
};

/*
 * Registers a transport, for rmsg_messenger_attr.transport to name. The table and its name are
 * copied. Before rmsg_context_start(). Errors: -EINVAL, -EEXIST, -EBUSY (started), -ENOMEM.
 */
RMSG_API int rmsg_transport_register(struct rmsg_context *context,
				     const struct rmsg_transport *transport, void *arg,
				     struct rmsg_error *error);

/*
 * Hands over an incoming link, from `incoming`. `peer`, where it comes from, may be NULL. On
 * success `accept` or `close`, or both, will be called with `state`. Errors: -ENOSPC (too many
 * unfinished handshakes), -ENOMEM.
 */
RMSG_API int rmsg_listener_offer(struct rmsg_listener *listener, const struct sockaddr *peer,
				 uint32_t affinity, void *state);

/*
 * Watches one descriptor for the link, level-triggered, until `events` is 0 or the link is closed.
 * Errors: those of the loop, such as -ENOMEM.
 */
RMSG_API int rmsg_link_watch(struct rmsg_link *link, int fd, unsigned int events,
			     rmsg_ready_fn ready, void *arg);

/* The link now carries frames of up to `max_frame` bytes. */
RMSG_API void rmsg_link_up(struct rmsg_link *link, size_t max_frame);

/* A frame has arrived. It is lent for the call, and may be changed in place. */
RMSG_API void rmsg_link_received(struct rmsg_link *link, void *frame, size_t len);

/* `send` may now succeed. */
RMSG_API void rmsg_link_writable(struct rmsg_link *link);

/* The link has failed, and `close` will follow. `detail` is copied. Only the first call counts. */
RMSG_API void rmsg_link_failed(struct rmsg_link *link, enum rmsg_cause cause, const char *detail);

#ifdef __cplusplus
}
#endif

#endif
