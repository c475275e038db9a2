/*
 * A connection: a handle on the session with one peer. It outlives the links beneath it.
 *
 * Every call here is safe from any thread and from any callback, and none blocks or runs a
 * callback, so the caller may hold its own locks.
 */
#ifndef RMSG_CONNECTION_H
#define RMSG_CONNECTION_H

#include <rmsg/messenger.h>

#ifdef __cplusplus
extern "C" {
#endif

struct rmsg_peer {
	size_t size;
	/* TYPE.ID; or the type alone ("mon"), to take whoever of that type is at the address. */
	const char *name;
	/*
	 * The instance to reach; any other counts as a refusal. 0 means whichever is running. A
	 * lossless peer has one instance at a time: naming one turns the others away, and marks
	 * down the connection to any other.
	 */
	uint64_t nonce;
	/*
	 * Where it listens, best first, separated by commas: HOST:PORT or [V6]:PORT. Ceph's form,
	 * [v2:IP:PORT/0,v1:IP:PORT/0], is read too. Names are looked up at each attempt.
	 * To send to this messenger itself, give its own name and no address.
	 */
	const char *addresses;
	/* For a new connection, what rmsg_connection_user() starts as. */
	void *user;
};

/*
 * Gives the connection to `peer`: the one that exists, or a new one that starts to dial. Sends may
 * be queued at once. The caller releases the handle. The strings are copied.
 *
 * A peer is known by its name and nonce, so a nonce of 0 gives a client another connection than the
 * true one does. New addresses replace the connection's old ones: to reach one daemon on two
 * networks, use two messengers. Only a type alone is known by its addresses.
 *
 * Errors: -EINVAL, -EPERM (the policy for this type never dials), -ENOSPC (ms_max_connections),
 * -EBUSY (the connection is closing gracefully; wait for `closed`),
 * -ENOTCONN (messenger not started), -ESHUTDOWN, -ENOMEM, -ECHILD.
 */
RMSG_API int rmsg_connect(struct rmsg_messenger *messenger, const struct rmsg_peer *peer,
			  struct rmsg_connection **connection, struct rmsg_error *error);

/* Takes another reference, such as to keep a handle that a callback was lent. Returns it. */
RMSG_API struct rmsg_connection *rmsg_connection_retain(struct rmsg_connection *connection);

/* Drops a reference. This does not close the connection. NULL is allowed. */
RMSG_API void rmsg_connection_release(struct rmsg_connection *connection);

/*
 * Closes at once. Sends not yet acknowledged complete with RMSG_CAUSE_CLOSED, and `closed` follows.
 * A callback that has begun on the worker may still be running when this returns. From now on
 * rmsg_connect() to the same peer makes a new connection.
 */
RMSG_API void rmsg_connection_mark_down(struct rmsg_connection *connection);

/*
 * Closes gracefully: accepts no more sends, waits until the queued ones have completed, tells the
 * peer, and then calls `closed`. The wait is bounded by ms_session_timeout.
 */
RMSG_API void rmsg_connection_close(struct rmsg_connection *connection);

/*
 * Stops and restarts the `message` callback, and replies to rmsg_request(), whose timeouts run on.
 * The peer's sends wait in its queue, and keepalives go on. Paused from the callback, no further
 * message comes; from another thread, one more may.
 */
RMSG_API void rmsg_connection_pause(struct rmsg_connection *connection);
RMSG_API void rmsg_connection_resume(struct rmsg_connection *connection);

/* Dials now if the connection is waiting out a backoff or standing by. */
RMSG_API void rmsg_connection_redial(struct rmsg_connection *connection);

/*
 * Runs `call` once on the connection's worker, before `closed`.
 * Errors: -EINVAL, -ENOTCONN, -ENOMEM, -ECHILD.
 */
RMSG_API int rmsg_connection_call(struct rmsg_connection *connection, rmsg_connection_fn call,
				  void *arg);

/*
 * The peer's name, lent for the handle's life. If rmsg_connect() was given a type alone it is that,
 * and the status has the name of whoever answered.
 */
RMSG_API const char *rmsg_connection_peer_name(const struct rmsg_connection *connection);

/* The current session's number. It starts at 1, and rises before an ended one's sends complete. */
RMSG_API uint64_t rmsg_connection_session(const struct rmsg_connection *connection);

/* One pointer of the caller's. `closed` is the place to free what it points to. */
RMSG_API void rmsg_connection_set_user(struct rmsg_connection *connection, void *user);
RMSG_API void *rmsg_connection_user(const struct rmsg_connection *connection);

enum rmsg_state {
	/* Dialling, or waiting to dial again. */
	RMSG_STATE_CONNECTING,
	RMSG_STATE_OPEN,
	/* No link, until there is something to send or the peer dials. */
	RMSG_STATE_STANDBY,
	RMSG_STATE_CLOSED,
};

/* The path is that of the open link, or else of the last one. What does not apply is "" or 0. */
struct rmsg_connection_status {
	size_t size;
	enum rmsg_state state;
	bool lossless;
	char peer_name[RMSG_NAME_MAX];
	uint64_t peer_nonce;
	char peer_address[80];
	/* "rdma", "tcp", "self", or a registered transport. */
	char transport[32];
	char device[64];
	char gid[48];
	uint32_t port;
	uint32_t gid_index;
	/* 1 or 2 on RoCE. */
	uint32_t roce_version;
	uint32_t mtu;
	/* Links opened after the first. */
	uint64_t reconnects;
	uint64_t messages_acknowledged;
	uint64_t messages_received;
	/* Accepted and not yet completed, as counted against ms_send_queue_bytes. */
	uint64_t queued_bytes;
	/* Of the last keepalive. */
	uint64_t round_trip_ns;
	/*
	 * On RDMA, the frames that this end may send and those that the peer may. They are sampled,
	 * at least once in each ms_keepalive_interval.
	 */
	uint32_t send_credits;
	uint32_t receive_credits;
	/* The last fault. It stays after a link opens again. */
	enum rmsg_cause last_cause;
	char last_error[512];
	/* What every link of the context has; and the key that this one was made with. */
	enum rmsg_security security;
	char key_id[RMSG_KEY_ID_MAX];
};

/* Fills in `status`, whose `size` the caller has set. Errors: -EINVAL. */
RMSG_API int rmsg_connection_get_status(struct rmsg_connection *connection,
					struct rmsg_connection_status *status);

#ifdef __cplusplus
}
#endif

#endif
