/* A messenger: one endpoint of a daemon, on one network, with its connections. */
#ifndef RMSG_MESSENGER_H
#define RMSG_MESSENGER_H

#include <rmsg/cause.h>
#include <rmsg/conf.h>
#include <rmsg/context.h>
#include <rmsg/message.h>
#include <rmsg/security.h>

#ifdef __cplusplus
extern "C" {
#endif

struct rmsg_messenger;

/* The longest entity name and list of addresses, each with its NUL. */
#define RMSG_NAME_MAX 64
#define RMSG_ADDRESSES_MAX 512

/*
 * How to treat the peers of one type. A lossy policy meets a lossy one, a lossless client meets a
 * stateful server or its like, and a lossless peer meets its like. Other pairs are rejected, with
 * the reason.
 */
enum rmsg_policy {
	/*
	 * The default. A failed link ends the session: `reset`, then it dials for a new one. After
	 * an idle or graceful close it stands by, until there is something to send.
	 */
	RMSG_POLICY_LOSSY_CLIENT,
	/* Keeps a link up for as long as the connection is open, and replays on a new one. */
	RMSG_POLICY_LOSSLESS_CLIENT,
	/* Either end dials, when it has something to send; otherwise it stands by. Must be bound.
	 */
	RMSG_POLICY_LOSSLESS_PEER,
	/* Never dials. A failed link closes the connection. */
	RMSG_POLICY_STATELESS_SERVER,
	/* Never dials. Keeps the session for ms_session_timeout, for the client to resume. */
	RMSG_POLICY_STATEFUL_SERVER,
};

/* A peer that asks to be let in. The library owns this struct, and lends it for the call. */
struct rmsg_applicant {
	size_t size;
	/* What it calls itself. A key proves that it belongs to the cluster, not its name. */
	const char *name;
	uint64_t nonce;
	/* Where its link comes from. */
	const char *address;
	enum rmsg_security security;
	/* Of the key that it has proved, or "". */
	const char *key_id;
};

/* Where the data of a message that is about to arrive should go. The library owns this struct. */
struct rmsg_placement {
	size_t size;
	/* What is coming. */
	uint16_t type;
	enum rmsg_priority priority;
	uint64_t tid;
	size_t data_len;
	/* To choose, set these: `data_len` bytes at `data`, within `region`. */
	void *data;
	struct rmsg_region *region;
	/*
	 * Optional. The library is done with `data`: the message has been delivered and released,
	 * or it was dropped, and will be placed again if it is replayed. Runs on a worker, perhaps
	 * after `closed`, or within the last rmsg_message_release().
	 */
	rmsg_call_fn released;
	void *released_arg;
	/* Set by the library if what is coming answers an rmsg_request(): that call's `arg`. */
	void *request_arg;
};

/* What a link is the first of. With neither, it resumes a session, and nothing has been lost. */
enum rmsg_first {
	RMSG_FIRST_OF_CONNECTION = 1,
	RMSG_FIRST_OF_SESSION = 2,
};

/*
 * A messenger's callbacks; each is optional. Those of one connection run on its worker, one at a
 * time; those of different connections may run at once. `connection`, `message` and `detail` are
 * lent for the call. Any function that is safe from any thread may be called from them.
 */
struct rmsg_dispatcher {
	size_t size;
	void (*message)(void *arg, struct rmsg_connection *connection,
			const struct rmsg_message *message);
	/*
	 * A message is arriving that cannot be lent in place. Left alone, data of 4 KiB or more
	 * goes to a buffer from the pool, on a 4 KiB boundary.
	 */
	void (*place)(void *arg, struct rmsg_connection *connection,
		      struct rmsg_placement *placement);
	/*
	 * A link has opened, which this end dialled; or which the peer did. A connection has many
	 * links, so `firsts`, a mask of enum rmsg_first, says what begins with this one.
	 */
	void (*connect)(void *arg, struct rmsg_connection *connection, unsigned int firsts);
	void (*accept)(void *arg, struct rmsg_connection *connection, unsigned int firsts);
	/* A link, or an attempt to make one, has failed. This alone loses nothing. */
	void (*fault)(void *arg, struct rmsg_connection *connection, enum rmsg_cause cause,
		      const char *detail);
	/* Every permitted path said that nothing listens there. Dialling goes on. */
	void (*refused)(void *arg, struct rmsg_connection *connection);
	/*
	 * The session has ended, not by this end's wish, and its sends have been completed. One
	 * that never had a link ends with those completions alone.
	 */
	void (*reset)(void *arg, struct rmsg_connection *connection, enum rmsg_cause cause);
	/* The peer restarted or dropped a lossless session, whose sends have been completed. */
	void (*remote_reset)(void *arg, struct rmsg_connection *connection);
	/* This priority's queue, which gave -EAGAIN, has room again. */
	void (*writable)(void *arg, struct rmsg_connection *connection,
			 enum rmsg_priority priority);
	/* The last callback of every connection, after all of its completions. */
	void (*closed)(void *arg, struct rmsg_connection *connection, enum rmsg_cause cause);
	/* Whether to let a peer in. Asked for each link that it dials, once authenticated, on any
	 * worker. */
	bool (*admit)(void *arg, const struct rmsg_applicant *applicant);
};

struct rmsg_messenger_attr {
	size_t size;
	/* TYPE.ID, as peers will see it. NULL means the configuration's entity. */
	const char *name;
	/* Tells a daemon's messengers apart in the log, such as "front". Optional. */
	const char *label;
	enum rmsg_network network;
	/* A transport from rmsg_transport_register(). NULL means what ms_type says. */
	const char *transport;
	/* Copied. */
	const struct rmsg_dispatcher *dispatcher;
	void *dispatcher_arg;
};

/*
 * Makes a messenger, which the context owns. Set it up from one thread: policies, bind, start.
 * Errors: -EINVAL, -ENOENT (no such transport), -ESHUTDOWN, -ENOMEM, -ECHILD.
 */
RMSG_API int rmsg_messenger_create(struct rmsg_context *context,
				   const struct rmsg_messenger_attr *attr,
				   struct rmsg_messenger **messenger, struct rmsg_error *error);

/*
 * Sets the policy for peers of a type ("osd"), or with NULL for all other types. Before start.
 * Errors: -EINVAL, -EBUSY (started), -ENOMEM.
 */
RMSG_API int rmsg_messenger_set_policy(struct rmsg_messenger *messenger, const char *peer_type,
				       enum rmsg_policy policy, struct rmsg_error *error);

/*
 * Listens on `address`: HOST:PORT, [V6]:PORT or a host alone. NULL means public_addr or
 * cluster_addr, else this host's address within the network's subnets, else every address. With no
 * port, the first free one from ms_bind_port_min to _max is taken; the cluster network leaves that
 * of public_addr to the public one. Call it again to listen on more. Before start; may block to
 * look up a name.
 *
 * A messenger that is never bound only dials, from public_addr or cluster_addr if that is set.
 * Errors: -EINVAL, -EADDRINUSE, -EADDRNOTAVAIL, -EBUSY (started), -ENOSPC (too many addresses),
 * -ENOMEM, and others of socket(2) and bind(2).
 */
RMSG_API int rmsg_messenger_bind(struct rmsg_messenger *messenger, const char *address,
				 struct rmsg_error *error);

/*
 * Checks the device and GID, opens the device, and begins to accept. The context must be started.
 * A port that is down is no error: it is logged and waited for. May block briefly.
 *
 * Errors: -ENODEV (the options match no device or GID), -ENOMEM (includes too little lockable
 * memory), -EINVAL or -EADDRNOTAVAIL (the options' address or way to connect), -EACCES, -EALREADY,
 * -ENOTCONN (context not started), -ESHUTDOWN, -ECHILD.
 */
RMSG_API int rmsg_messenger_start(struct rmsg_messenger *messenger, struct rmsg_error *error);

/*
 * Stops accepting and marks every connection down, for good. `stopped`, which may be NULL, runs on
 * a worker after the messenger's last callback. The handle stays valid until the context is
 * destroyed. Any thread. Errors: -EALREADY, -ENOTCONN (not started), -ECHILD.
 */
RMSG_API int rmsg_messenger_stop(struct rmsg_messenger *messenger, rmsg_call_fn stopped, void *arg);

/* Marks down every connection that exists now. Any thread. */
RMSG_API void rmsg_messenger_mark_down_all(struct rmsg_messenger *messenger);

/*
 * What a peer needs to reach this instance: its name; a random number that differs after a restart;
 * and the bound addresses, separated by commas ("" if none). Any thread once started; the strings
 * are lent for the context's life.
 *
 * One that listens everywhere gives 0.0.0.0 or [::] for a host, which a peer must replace. Set
 * public_addr or public_network to have an address to announce.
 */
RMSG_API const char *rmsg_messenger_name(const struct rmsg_messenger *messenger);
RMSG_API uint64_t rmsg_messenger_nonce(const struct rmsg_messenger *messenger);
RMSG_API const char *rmsg_messenger_addresses(const struct rmsg_messenger *messenger);

typedef void (*rmsg_connection_fn)(void *arg, struct rmsg_connection *connection);

/* Lends each connection in turn to `visit`, on the calling thread. Any thread. Errors: -ENOMEM. */
RMSG_API int rmsg_messenger_connections(struct rmsg_messenger *messenger, rmsg_connection_fn visit,
					void *arg);

#ifdef __cplusplus
}
#endif

#endif
