/* The reasons why a link, a session or a send can end. */
#ifndef RMSG_CAUSE_H
#define RMSG_CAUSE_H

#include <rmsg/base.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * The numeric values never change, because peers exchange them on the wire. Later releases may add
 * values.
 */
enum rmsg_cause {
	RMSG_CAUSE_NONE = 0,
	/*
	 * The peer's host answered that nothing listens at the address, or the messenger that
	 * listens there is not the requested instance.
	 */
	RMSG_CAUSE_REFUSED = 1,
	/* There is no route to the peer, or the peer did not answer in time. */
	RMSG_CAUSE_UNREACHABLE = 2,
	/*
	 * The peer answers over TCP, but RDMA traffic does not reach it, or it has no usable RDMA
	 * port.
	 */
	RMSG_CAUSE_RDMA_BROKEN = 3,
	/* This host currently has no usable RDMA device, port or GID. */
	RMSG_CAUSE_NO_PATH = 4,
	/*
	 * The two ends have no transport, RoCE version or protocol version in common, they disagree
	 * about ms_secure, or one lacks a feature bit that the other's application requires.
	 */
	RMSG_CAUSE_INCOMPATIBLE = 5,
	/* The peer rejected this end because of its policy, its `admit` callback or its name. */
	RMSG_CAUSE_REJECTED = 6,
	/* Nothing arrived from the peer within ms_keepalive_timeout. */
	RMSG_CAUSE_SILENT = 7,
	/* The transport reported an error, or the peer dropped the link. */
	RMSG_CAUSE_LINK_FAILED = 8,
	/*
	 * A frame or a message failed its integrity check, or a frame was lost, duplicated or
	 * reordered.
	 */
	RMSG_CAUSE_CORRUPT = 9,
	/* The peer violated the protocol. */
	RMSG_CAUSE_PROTOCOL = 10,
	/*
	 * One of the two ends ran out of memory, lockable memory, file descriptors or device
	 * resources.
	 */
	RMSG_CAUSE_NO_RESOURCES = 11,
	/* The failure was injected by ms_inject_socket_failures. */
	RMSG_CAUSE_INJECTED = 12,
	/*
	 * The peer no longer has the session, because it stopped, restarted or marked the
	 * connection down.
	 */
	RMSG_CAUSE_PEER_RESET = 13,
	/* The peer closed the connection gracefully, or stopped its messenger. */
	RMSG_CAUSE_PEER_CLOSED = 14,
	/* The link carried no message for ms_connection_idle_timeout. */
	RMSG_CAUSE_IDLE = 15,
	/*
	 * The session had no link for too long. The limit is ms_session_timeout for a lossless
	 * session, and ms_connection_ready_timeout for a lossy session.
	 */
	RMSG_CAUSE_EXPIRED = 16,
	/* This end closed the connection or marked it down. */
	RMSG_CAUSE_CLOSED = 17,
	/* The messenger or its context was stopped. */
	RMSG_CAUSE_SHUTDOWN = 18,
	/* The session ended because a message exceeded the receiver's ms_max_message_size. */
	RMSG_CAUSE_TOO_LARGE = 19,
	/*
	 * Authentication failed: one end has no key (ms_psk_file), or the two ends have no key in
	 * common.
	 */
	RMSG_CAUSE_AUTH_FAILED = 20,
	/* A request received no reply within its timeout. */
	RMSG_CAUSE_TIMED_OUT = 21,
	/*
	 * The peer had no callback to deliver a message to. There are two cases:
	 *
	 *   - The peer's dispatcher has no `message` callback. This ends the session.
	 *   - The message was a reply, and the peer dropped it because the request had already
	 *     ended. The session continues. A reply that was delivered can also complete with this
	 *     cause. That can happen if it was sent between two dropped replies, or if it was sent
	 *     before a dropped reply and the link then failed or was replaced.
	 */
	RMSG_CAUSE_UNCLAIMED = 22,
	/*
	 * This end ended the session of an absent or stalled peer, because it reached a limit on
	 * its queued sends or ms_max_connections.
	 */
	RMSG_CAUSE_EVICTED = 23,
	/* The application called rmsg_cancel(). */
	RMSG_CAUSE_CANCELLED = 24,
	/*
	 * The receiver's `place` callback declined the message, so it was not delivered. The
	 * session continues.
	 */
	RMSG_CAUSE_DECLINED = 25,
	/* The peer closed the connection at the end of rmsg_messenger_drain(). */
	RMSG_CAUSE_DRAINED = 26,
};

/*
 * Returns the name of a cause as a static string, such as "rdma_broken". The names are in lower
 * case and never change. May be called from any thread.
 */
RMSG_API const char *rmsg_cause_name(enum rmsg_cause cause);

#ifdef __cplusplus
}
#endif

#endif
