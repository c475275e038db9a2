/* Why a link, a session or a send ended. */
#ifndef RMSG_CAUSE_H
#define RMSG_CAUSE_H

#include <rmsg/base.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The numbers are fixed, and travel between peers. Later releases may add more. */
enum rmsg_cause {
	RMSG_CAUSE_NONE = 0,
	/* The peer's host answered that nothing listens there, or another instance does. */
	RMSG_CAUSE_REFUSED = 1,
	/* No route, or nothing answered in time. */
	RMSG_CAUSE_UNREACHABLE = 2,
	/* The peer answers over TCP, but RDMA does not reach it, or it has no usable port. */
	RMSG_CAUSE_RDMA_BROKEN = 3,
	/* This host has no usable device, port or GID at present. */
	RMSG_CAUSE_NO_PATH = 4,
	/* The two ends have no transport, RoCE version, protocol version or ms_secure in common. */
	RMSG_CAUSE_INCOMPATIBLE = 5,
	/* The peer turned this end away: by its policy, its `admit` callback or its name. */
	RMSG_CAUSE_REJECTED = 6,
	/* Nothing arrived within ms_keepalive_timeout. */
	RMSG_CAUSE_SILENT = 7,
	/* The transport reported an error, or the peer dropped the link. */
	RMSG_CAUSE_LINK_FAILED = 8,
	/* A checksum did not match, or with ms_secure a frame's authentication tag. */
	RMSG_CAUSE_CORRUPT = 9,
	/* The peer broke the protocol. */
	RMSG_CAUSE_PROTOCOL = 10,
	/* Out of memory, lockable memory, descriptors or device resources, at either end. */
	RMSG_CAUSE_NO_RESOURCES = 11,
	/* ms_inject_socket_failures. */
	RMSG_CAUSE_INJECTED = 12,
	/* The peer no longer has the session: it restarted, or marked the connection down. */
	RMSG_CAUSE_PEER_RESET = 13,
	/* The peer closed the connection gracefully. */
	RMSG_CAUSE_PEER_CLOSED = 14,
	/* No message for ms_connection_idle_timeout. */
	RMSG_CAUSE_IDLE = 15,
	/* No link for ms_session_timeout; if lossy, for ms_connection_ready_timeout. */
	RMSG_CAUSE_EXPIRED = 16,
	/* This end closed the connection, or marked it down. */
	RMSG_CAUSE_CLOSED = 17,
	/* The messenger or its context stopped. */
	RMSG_CAUSE_SHUTDOWN = 18,
	/* The message is over the peer's ms_max_message_size. */
	RMSG_CAUSE_TOO_LARGE = 19,
	/* One end has no key (ms_psk_file), or did not prove that it holds the other's. */
	RMSG_CAUSE_AUTH_FAILED = 20,
	/* A request had no reply within its timeout. */
	RMSG_CAUSE_TIMED_OUT = 21,
};

/* A fixed lower-case word for a cause, such as "rdma_broken". Any thread; the string is static. */
RMSG_API const char *rmsg_cause_name(enum rmsg_cause cause);

#ifdef __cplusplus
}
#endif

#endif
