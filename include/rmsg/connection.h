/*
 * Connections, which are the application's handles for sessions with peers. A connection carries
 * its session over a link (one queue pair or socket), and it remains valid when that link fails and
 * is replaced.
 *
 * Every function in this header may be called from any thread and from any callback. None of them
 * blocks or runs a callback, so the caller may hold its own locks while calling them.
 */
#ifndef RMSG_CONNECTION_H
#define RMSG_CONNECTION_H

#include <rmsg/messenger.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The flags of rmsg_peer.flags. */
enum rmsg_connect_flag {
	/*
	 * Creates a new connection, even if there are others to the same peer. It has its own
	 * session, link and queues, and the peer accepts it as a separate connection. No later
	 * rmsg_connect() returns it. End it with rmsg_connection_close(): after a mark-down, the
	 * peer keeps a lossless session until ms_session_timeout.
	 *
	 * Only this end dials such a connection. With RMSG_POLICY_LOSSLESS_PEER, this end therefore
	 * acts as a lossless client on it, and the peer acts as a stateful server.
	 */
	RMSG_CONNECT_INDEPENDENT = 1,
	/*
	 * Makes one quiet attempt, for a peer that may not exist. The connection tries each
	 * transport, address and path once, and logs only at debug level. If no link opens, `fault`
	 * and possibly `refused` are called, the sends complete as RMSG_NEVER_SENT, and the
	 * connection closes. The completions and `closed` give the cause of the fault.
	 *
	 * The connection becomes an ordinary one when a link opens, or when an rmsg_connect()
	 * without this flag returns it. The flag does not affect a connection that already exists.
	 */
	RMSG_CONNECT_ONCE = 2,
	/*
	 * Only tests the path to a listener, and implies both flags above. The name may be NULL, to
	 * accept any listener. The two ends set up a link and authenticate each other as usual, but
	 * their policies do not matter, no session starts, and none of the listener's callbacks
	 * runs.
	 *
	 * If the test passes, `connect` is called, and the connection then closes with
	 * RMSG_CAUSE_CLOSED. Its status gives the listener's name and the path. No message is sent.
	 */
	RMSG_CONNECT_TEST = 4,
};

/* Identifies the peer for rmsg_connect(). */
struct rmsg_peer {
	size_t size;
	/*
	 * The peer's name, in the form TYPE.ID. A type without an ID, such as "mon", accepts any
	 * entity of that type that answers at the address.
	 */
	const char *name;
	/*
	 * The instance to connect to, as that peer's rmsg_messenger_nonce() reports it. If a
	 * different instance answers, the attempt counts as refused. 0 accepts whichever instance
	 * is running.
	 *
	 * With RMSG_POLICY_LOSSLESS_PEER, a messenger talks to only one instance of a name at a
	 * time. Giving a nonce then marks down any connection to another instance, and rejects
	 * links from other instances.
	 */
	uint64_t nonce;
	/*
	 * The addresses at which the peer listens, separated by commas, in order of preference.
	 * Each has the form HOST:PORT or [V6]:PORT. Ceph's form, [v2:IP:PORT/0,v1:IP:PORT/0], is
	 * also accepted. The addresses after the first in such a group are tried last. Host names
	 * are resolved again for each attempt to connect, and each of their addresses is tried.
	 *
	 * To connect a messenger to itself, give its own name and no address.
	 */
	const char *addresses;
	/* The initial value of rmsg_connection_user(). It is ignored if the connection exists. */
	void *user;
	/* A mask of enum rmsg_connect_flag. */
	uint64_t flags;
	/*
	 * The IP address of this host from which to dial, without a port. For this connection it
	 * takes the place of the messenger's bound addresses, so it also selects the RDMA device
	 * and GID unless the options name them. If the host lacks the address, each attempt fails
	 * with RMSG_CAUSE_NO_PATH.
	 *
	 * If the connection exists, the address applies from its next link on. NULL changes
	 * nothing.
	 */
	const char *source;
};

/*
 * Returns the connection to `peer` in `*connection`. If there is none yet, the function creates it
 * and starts to dial. Messages can be sent immediately, and they are queued until a link opens. The
 * caller must release the handle with rmsg_connection_release(). The strings in `peer` are copied.
 *
 * The messenger looks up an existing connection by the peer's name and nonce. With a client policy,
 * a nonce of 0 and the peer's real nonce therefore give two different connections.
 *
 * The addresses are not part of that lookup: if the connection exists, the new addresses replace
 * its old ones. The exception is a name that is only a type, for which each list of addresses has
 * its own connection. To reach one daemon on two networks, use RMSG_CONNECT_INDEPENDENT or two
 * messengers.
 *
 * Errors:
 *   -EINVAL: `peer` is invalid.
 *   -EPERM: the policy for the peer's type is a server policy, which never dials.
 *   -EOPNOTSUPP: `peer->source` is set, and the messenger uses a plug-in transport.
 *   -ENOSPC: the messenger already has ms_max_connections connections, and none can be evicted.
 *   -EBUSY: the existing connection is closing gracefully. Wait for its `closed` callback.
 *   -ENOTCONN: the messenger has not been started.
 *   -ESHUTDOWN: the messenger has been stopped.
 *   -ENOMEM, -ECHILD.
 */
RMSG_API int rmsg_connect(struct rmsg_messenger *messenger, const struct rmsg_peer *peer,
			  struct rmsg_connection **connection, struct rmsg_error *error);

/*
 * Takes an additional reference to a connection, and returns `connection`. Use it, for example, to
 * keep a handle after the callback that received it has returned.
 */
RMSG_API struct rmsg_connection *rmsg_connection_retain(struct rmsg_connection *connection);

/* Drops a reference. This does not close the connection. `connection` may be NULL. */
RMSG_API void rmsg_connection_release(struct rmsg_connection *connection);

/*
 * Closes a connection immediately. Sends that have not been acknowledged complete with
 * RMSG_CAUSE_CLOSED, and then the `closed` callback runs. A callback that has already started on
 * the worker may still be running when this function returns. A later rmsg_connect() to the same
 * peer creates a new connection.
 */
RMSG_API void rmsg_connection_mark_down(struct rmsg_connection *connection);

/*
 * Closes a connection gracefully. The connection stops accepting sends, waits until the queued
 * sends have completed, notifies the peer, and then calls `closed`. It waits for at most
 * ms_session_timeout.
 */
RMSG_API void rmsg_connection_close(struct rmsg_connection *connection);

/*
 * These two functions pause and resume the delivery of incoming messages. While a connection is
 * paused, the `message` callback is not called and replies to rmsg_request() are not delivered, but
 * the timeouts of requests keep running. The peer's messages wait in its send queue, and keepalives
 * continue.
 *
 * If the connection is paused from its `message` callback, no further message is delivered. If it
 * is paused from another thread, one more message may be delivered.
 *
 * After rmsg_connection_resume(), the library also calls `place` again for each message that
 * `place` has deferred.
 */
RMSG_API void rmsg_connection_pause(struct rmsg_connection *connection);
RMSG_API void rmsg_connection_resume(struct rmsg_connection *connection);

/* Dials immediately if the connection is waiting for its backoff to expire or is in standby. */
RMSG_API void rmsg_connection_redial(struct rmsg_connection *connection);

/*
 * Runs `call` once on the connection's worker. If this function succeeds, `call` runs before the
 * connection's `closed` callback.
 *
 * Errors: -EINVAL if `call` is NULL; -ENOTCONN if the connection is closed; -ENOMEM; -ECHILD.
 */
RMSG_API int rmsg_connection_call(struct rmsg_connection *connection, rmsg_connection_fn call,
				  void *arg);

/*
 * Returns the peer's name, which is valid for as long as the handle is. If rmsg_connect() was given
 * only a type, this function returns that type, and rmsg_connection_get_status() reports the full
 * name of the peer that answered.
 */
RMSG_API const char *rmsg_connection_peer_name(const struct rmsg_connection *connection);

/*
 * Returns the number of the current session. The first session is number 1. When a session ends,
 * the number increases before the completions of that session's sends are called.
 */
RMSG_API uint64_t rmsg_connection_session(const struct rmsg_connection *connection);

/*
 * These two functions set and get a pointer that the connection stores for the application. Free
 * the data that it points to in the `closed` callback.
 */
RMSG_API void rmsg_connection_set_user(struct rmsg_connection *connection, void *user);
RMSG_API void *rmsg_connection_user(const struct rmsg_connection *connection);

enum rmsg_state {
	/* The connection is dialing, or is waiting to dial again. */
	RMSG_STATE_CONNECTING,
	/* The connection has an open link. */
	RMSG_STATE_OPEN,
	/*
	 * The connection has no link, and will not get one until there is a message to send or the
	 * peer dials.
	 */
	RMSG_STATE_STANDBY,
	RMSG_STATE_CLOSED,
};

/*
 * A snapshot of a connection. The fields that describe the network path, such as `transport`,
 * `device` and `gid`, refer to the open link, or to the most recent link if none is open. A field
 * that does not apply is "" or 0.
 */
struct rmsg_connection_status {
	size_t size;
	enum rmsg_state state;
	bool lossless;
	char peer_name[RMSG_NAME_MAX];
	uint64_t peer_nonce;
	char peer_address[80];
	/* One of "rdma", "tcp" and "self", or the name of a plug-in transport. */
	char transport[32];
	char device[64];
	char gid[48];
	uint32_t port;
	uint32_t gid_index;
	/* The RoCE version, 1 or 2, if the link uses RoCE. */
	uint32_t roce_version;
	uint32_t mtu;
	/* The number of links that were opened after the first link. */
	uint64_t reconnects;
	uint64_t messages_acknowledged;
	uint64_t messages_received;
	/*
	 * The size of the sends that have been accepted and have not completed, counted in the same
	 * way as for ms_send_queue_bytes.
	 */
	uint64_t queued_bytes;
	/* The round-trip time of the most recent keepalive. */
	uint64_t round_trip_ns;
	/*
	 * On RDMA, `send_credits` is the number of frames that this end may send, and
	 * `receive_credits` is the number that the peer may send. Both values are sampled, at least
	 * once in each ms_keepalive_interval.
	 */
	uint32_t send_credits;
	uint32_t receive_credits;
	/* The most recent fault. These two fields keep their values after a new link opens. */
	enum rmsg_cause last_cause;
	char last_error[512];
	/* The protection of the link, which is the same for all links of a context. */
	enum rmsg_security security;
	/* The ID of the key that authenticated the link. */
	char key_id[RMSG_KEY_ID_MAX];
	/*
	 * The kind of key that the peer authenticated with, as an enum rmsg_key_kind. The field is
	 * 64 bits wide so that it does not lie in the tail padding of the struct's earlier layout.
	 */
	uint64_t peer_key_kind;
	/*
	 * The feature bits that the peer supports, from its rmsg_messenger_set_features(). They can
	 * change only when a new session starts.
	 */
	uint64_t peer_features;
	/*
	 * If `transport` is "tcp", one sentence that says why the link does not use RDMA. It is
	 * updated while the link is open. Both ends have it, and it is always printable ASCII.
	 */
	char tcp_reason[512];
	/*
	 * How the link sends the data of a large message: "read" if the peer fetches it by RDMA
	 * READ, "gather" if it is sent straight from the message's own memory, and otherwise
	 * "copy".
	 */
	char zero_copy[16];
	/*
	 * If another process connected under the peer's name while the peer was alive, this is the
	 * address from which it connected. Only the end that accepted the connection sets this
	 * field. It keeps its value after that process has ended.
	 */
	char last_duplicate[80];
	/*
	 * True if the most recent link failed because the peer's host made an orderly close, as it
	 * does when the process ends. It is false after a TCP reset, because a firewall can cause
	 * one too. It is always false on iWARP and on plug-in transports, which cannot tell a close
	 * from a reset.
	 */
	bool link_closed_by_peer;
};

/*
 * Fills in `status`. The caller must set `status->size` first.
 *
 * Errors: -EINVAL if `status->size` is too small.
 */
RMSG_API int rmsg_connection_get_status(struct rmsg_connection *connection,
					struct rmsg_connection_status *status);

#ifdef __cplusplus
}
#endif

#endif
