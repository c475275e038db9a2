/*
 * Messengers, each of which is one endpoint of a daemon on one network. A messenger listens for
 * peers, dials them, and owns the resulting connections.
 */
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

/* The maximum size of a list of addresses, including the terminating NUL. */
#define RMSG_ADDRESSES_MAX 512

/*
 * A policy determines how a messenger treats the peers of one type. The policies at the two ends of
 * a connection must be compatible:
 *
 *   - A lossy client can connect to a stateless server or to another lossy client.
 *   - A lossless client can connect to a stateful server or to another lossless client.
 *   - A lossless peer can connect only to another lossless peer.
 *
 * Any other combination is rejected, and the rejection gives the reason.
 */
enum rmsg_policy {
	/*
	 * This is the default policy. When the link fails, the session ends, `reset` is called, and
	 * the connection dials to start a new session. After the link is closed gracefully or for
	 * being idle, the connection stays in standby until there is a message to send.
	 */
	RMSG_POLICY_LOSSY_CLIENT,
	/*
	 * The connection keeps a link up for as long as it is open. When the link fails, the
	 * connection dials a new link and replays the messages that were not delivered.
	 */
	RMSG_POLICY_LOSSLESS_CLIENT,
	/*
	 * The session is lossless, and either end dials when it has a message to send. A connection
	 * that has no link and nothing to send stays in standby. The messenger must be bound.
	 */
	RMSG_POLICY_LOSSLESS_PEER,
	/* The messenger never dials. When the link fails, the connection is closed. */
	RMSG_POLICY_STATELESS_SERVER,
	/*
	 * The messenger never dials. When the link fails, the connection keeps the session for
	 * ms_session_timeout, so that the client can resume it.
	 */
	RMSG_POLICY_STATEFUL_SERVER,
};

/*
 * Describes a peer that is connecting, for the `admit` callback. The struct and its strings are
 * valid only during that call.
 */
struct rmsg_applicant {
	size_t size;
	/*
	 * The name that the peer claims. The name is authenticated only if the peer used an entity
	 * key. A peer that holds the cluster key can claim any name.
	 */
	const char *name;
	uint64_t nonce;
	/* The source address of the peer's link. */
	const char *address;
	enum rmsg_security security;
	/*
	 * The ID of the cluster key that the peer authenticated with, or from which its entity key
	 * was derived. It is "" if no key was used.
	 */
	const char *key_id;
	enum rmsg_key_kind key_kind;
	/* The feature bits that the peer supports. See rmsg_messenger_set_features(). */
	uint64_t features;
};

/* The most bytes of a message's front that the `place` callback is shown. */
#define RMSG_PLACEMENT_FRONT_MAX 1024

/* What the `place` callback wants done with an incoming message. */
enum rmsg_place_action {
	/* Receive the message. This is the default. */
	RMSG_PLACE_ACCEPT,
	/*
	 * Leave the data at the sender for now. Later messages of the same priority wait behind it,
	 * replies included. `place` is called for the message again after rmsg_connection_resume(),
	 * or when a new link has opened. That call is skipped if the message can by then be
	 * delivered directly from the link's receive buffer.
	 */
	RMSG_PLACE_DEFER,
	/*
	 * Do not receive the message. Its send completes with RMSG_CAUSE_DECLINED, and the session
	 * continues with the next message. If the link fails before the sender has learned of this,
	 * `place` is called for the message again. Declining a reply ends its request, with that
	 * cause.
	 */
	RMSG_PLACE_DECLINE,
};

/*
 * The argument of the `place` callback, in which the application sees the beginning of an incoming
 * message and decides what becomes of its data segment. The library owns this struct.
 */
struct rmsg_placement {
	size_t size;
	/* The library sets these four fields to describe the incoming message. */
	uint16_t type;
	enum rmsg_priority priority;
	uint64_t tid;
	size_t data_len;
	/*
	 * To supply a buffer, the callback sets `data` to the address of `data_len` bytes, and sets
	 * `region` to the region that contains those bytes.
	 */
	void *data;
	struct rmsg_region *region;
	/*
	 * An optional callback, which is called with `released_arg` when the library no longer uses
	 * `data`. That happens when the message has been delivered and released, or when the
	 * message was dropped before delivery. If a dropped message is replayed, `place` is called
	 * for it again.
	 *
	 * The callback runs on a worker, possibly after `closed`, or inside the last
	 * rmsg_message_release() of the message.
	 */
	rmsg_call_fn released;
	void *released_arg;
	/*
	 * If the incoming message is the reply to an rmsg_request(), the library sets this field to
	 * the `arg` of that call.
	 */
	void *request_arg;
	/* The library sets this to the number that rmsg_message_sequence() will return. */
	uint64_t sequence;
	/*
	 * The library sets these to the message's front, or to its first RMSG_PLACEMENT_FRONT_MAX
	 * bytes if it is longer. The bytes have passed their CRC, and are valid only during the
	 * call.
	 */
	const void *front;
	size_t front_len;
	/* The callback may set this. */
	enum rmsg_place_action action;
};

/*
 * Tells the `connect` and `accept` callbacks whether a link starts a new connection or a new
 * session. If neither flag is set, the link resumes the existing session, and no message has been
 * lost.
 */
enum rmsg_first {
	RMSG_FIRST_OF_CONNECTION = 1,
	RMSG_FIRST_OF_SESSION = 2,
};

/*
 * The callbacks of a messenger. Any of them may be NULL. `arg` is
 * rmsg_messenger_attr.dispatcher_arg.
 *
 * The callbacks of one connection run one at a time on that connection's worker. The callbacks of
 * different connections may run concurrently. The arguments `connection`, `message` and `detail`
 * are valid only during the call. A callback may call any function that may be called from any
 * thread.
 */
struct rmsg_dispatcher {
	size_t size;
	/* Delivers a message. To keep the message after the call, use rmsg_message_retain(). */
	void (*message)(void *arg, struct rmsg_connection *connection,
			const struct rmsg_message *message);
	/*
	 * Shows the front of an incoming message before its data segment is received. The callback
	 * can choose the buffer for the data, defer the message, or decline it. It is called for
	 * each message with data that cannot be delivered directly from the link's receive buffer,
	 * which includes every message that is larger than a frame. If the callback supplies no
	 * buffer, a data segment of 4 KiB or more goes into a buffer from the context's pool, which
	 * is aligned to 4 KiB.
	 */
	void (*place)(void *arg, struct rmsg_connection *connection,
		      struct rmsg_placement *placement);
	/*
	 * `connect` reports that a link which this end dialed has opened, and `accept` reports that
	 * a link which the peer dialed has opened. A connection can use many links during its life.
	 * `firsts` is a mask of enum rmsg_first that says whether this link is the first of the
	 * connection or of a session.
	 */
	void (*connect)(void *arg, struct rmsg_connection *connection, unsigned int firsts);
	void (*accept)(void *arg, struct rmsg_connection *connection, unsigned int firsts);
	/*
	 * Reports that a link has failed, or that an attempt to open a link has failed. A fault by
	 * itself does not mean that messages were lost.
	 */
	void (*fault)(void *arg, struct rmsg_connection *connection, enum rmsg_cause cause,
		      const char *detail);
	/*
	 * Reports that the attempt to connect was refused on every permitted path, because nothing
	 * listens at the peer's address. The connection continues to dial, unless it was created
	 * with RMSG_CONNECT_ONCE.
	 */
	void (*refused)(void *arg, struct rmsg_connection *connection);
	/*
	 * Reports that the session has ended although this end did not close it. All sends of the
	 * session have completed before this call. If a lossy session never had a link, its sends
	 * complete but `reset` is not called.
	 */
	void (*reset)(void *arg, struct rmsg_connection *connection, enum rmsg_cause cause);
	/*
	 * Reports that a lossless session has ended because the peer restarted or discarded the
	 * session. All sends of the session have completed before this call.
	 */
	void (*remote_reset)(void *arg, struct rmsg_connection *connection);
	/*
	 * Reports that the send queue of `priority` has room again after a send returned -EAGAIN.
	 */
	void (*writable)(void *arg, struct rmsg_connection *connection,
			 enum rmsg_priority priority);
	/*
	 * Reports that the connection is closed. This is the last callback of every connection, and
	 * it follows all of the connection's completions.
	 */
	void (*closed)(void *arg, struct rmsg_connection *connection, enum rmsg_cause cause);
	/*
	 * Returns true to accept a peer, or false to reject it. It is called for each link that a
	 * peer dials, after the peer has authenticated, and it can run on any worker.
	 */
	bool (*admit)(void *arg, const struct rmsg_applicant *applicant);
};

/* The parameters of rmsg_messenger_create(). */
struct rmsg_messenger_attr {
	size_t size;
	/* The name that peers see, in the form TYPE.ID. NULL means the configuration's entity. */
	const char *name;
	/*
	 * An optional label, such as "front", that distinguishes a daemon's messengers in the log.
	 */
	const char *label;
	enum rmsg_network network;
	/*
	 * The name of a plug-in transport that was added with rmsg_transport_register(). If it is
	 * NULL, ms_type selects the transport.
	 */
	const char *transport;
	/* The callbacks. The struct is copied. */
	const struct rmsg_dispatcher *dispatcher;
	void *dispatcher_arg;
};

/*
 * Creates a messenger, which lasts until rmsg_messenger_destroy() or rmsg_context_destroy(). Set
 * the messenger up from a single thread: set its policies, bind it, and then start it.
 *
 * Errors:
 *   -EINVAL: `attr` is invalid, or ms_psk_file holds entity keys for a name other than the
 *     messenger's name.
 *   -ENOENT: no transport is registered under the name `attr->transport`.
 *   -ESHUTDOWN: the context has been stopped.
 *   -ENOMEM, -ECHILD.
 */
RMSG_API int rmsg_messenger_create(struct rmsg_context *context,
				   const struct rmsg_messenger_attr *attr,
				   struct rmsg_messenger **messenger, struct rmsg_error *error);

/*
 * Sets the policy for the peers of one type, such as "osd". If `peer_type` is NULL, the function
 * sets the default policy, which applies to every type that has no policy of its own. Call it
 * before rmsg_messenger_start().
 *
 * Errors:
 *   -EINVAL: `peer_type` or `policy` is invalid.
 *   -EBUSY: the messenger has already been started.
 *   -ENOMEM: memory ran out.
 */
RMSG_API int rmsg_messenger_set_policy(struct rmsg_messenger *messenger, const char *peer_type,
				       enum rmsg_policy policy, struct rmsg_error *error);

/*
 * Sets the application's own feature bits for the peers of one type. `supported` has the bits that
 * this end supports, and `required` has those that the peer must support. If `peer_type` is NULL,
 * the function sets the default, which applies to every type that has no bits of its own. Both
 * masks start as 0. Call it before rmsg_messenger_start().
 *
 * If either end lacks a bit that the other requires, no link opens. Both ends log the missing bits,
 * and the dialer's `fault` callback gets RMSG_CAUSE_INCOMPATIBLE. Otherwise, the bits that the peer
 * supports are passed to `admit`, and are in the connection's status by the time that `connect` or
 * `accept` is called.
 *
 * Errors:
 *   -EINVAL: `peer_type` is invalid.
 *   -EBUSY: the messenger has already been started.
 *   -ENOMEM: memory ran out.
 */
RMSG_API int rmsg_messenger_set_features(struct rmsg_messenger *messenger, const char *peer_type,
					 uint64_t supported, uint64_t required,
					 struct rmsg_error *error);

/*
 * Limits the received messages of all peers of one type, such as "client", to `bytes` bytes and to
 * `messages` messages. 0 means no limit. A message counts from its arrival until it has been
 * delivered and released. At either limit, the peers of that type wait, and no others do. One
 * message is let in even if it is larger than `bytes`.
 *
 * ms_dispatch_throttle_bytes applies as well. Like that option, these limits do not hold back a
 * reply to rmsg_request(). The function may be called at any time and from any thread. Lowering a
 * limit does not affect the messages that have already been let in.
 *
 * Errors: -EINVAL if `peer_type` is invalid; -ENOMEM; -ECHILD.
 */
RMSG_API int rmsg_messenger_set_throttle(struct rmsg_messenger *messenger, const char *peer_type,
					 uint64_t bytes, uint64_t messages,
					 struct rmsg_error *error);

/*
 * Makes the messenger listen on `address`, which has the form HOST:PORT, [V6]:PORT or HOST. To
 * listen on several addresses, call the function once for each. Call it before
 * rmsg_messenger_start(). It may block while it resolves a host name.
 *
 * If `address` is NULL, the messenger uses the first of these that is configured for its network:
 *
 *   - the addresses in public_addrv, public_addr or cluster_addr;
 *   - this host's best address within public_network or cluster_network, and on the interfaces in
 *     public_network_interface or cluster_network_interface;
 *   - the wildcard address, which listens on every address of the host.
 *
 * If public_bind_addr is set, the messenger binds that address, and advertises the one from this
 * list. rmsg_inventory_addresses() gives the same result without binding anything.
 *
 * If no port is given, the messenger takes the first free port from ms_bind_port_min to
 * ms_bind_port_max. A messenger on the cluster network skips the port in public_addr, which is
 * reserved for the messenger on the public network.
 *
 * Without a key (ms_psk_file), a messenger may listen only on a loopback address, unless the auth_*
 * options turn authentication off. This rule applies to every transport, and the wildcard address
 * does not count as loopback. rdma_cm cannot listen on a loopback address, so a messenger that is
 * configured for rdma_cm and bound to loopback uses TCP if ms_type is auto, and is refused
 * otherwise.
 *
 * A messenger that is never bound can only dial. It dials from the address that the options give,
 * such as public_addr. If they give none but name interfaces, it dials from this host's address on
 * those interfaces, if there is one.
 *
 * Errors:
 *   -EINVAL: the address is malformed, or listening on it requires a key.
 *   -EADDRINUSE: the port is in use, or every port in the range is in use.
 *   -EADDRNOTAVAIL: the name cannot be resolved, or this host has no such address.
 *   -EBUSY: the messenger has already been started.
 *   -ENOSPC: the messenger has too many addresses.
 *   -ENOMEM, or another error from socket(2) or bind(2).
 */
RMSG_API int rmsg_messenger_bind(struct rmsg_messenger *messenger, const char *address,
				 struct rmsg_error *error);

/* The optional parameters of rmsg_messenger_bind_wait(). */
struct rmsg_bind_options {
	size_t size;
	/* The address, as for rmsg_messenger_bind(). */
	const char *address;
	/*
	 * Runs on the calling thread ten times a second during the wait, and after each signal that
	 * this thread handles. It returns true to end the wait. It may be NULL.
	 */
	bool (*cancelled)(void *arg);
	void *cancelled_arg;
	/* If `address` is NULL, this says which options give it. A client cannot be bound. */
	enum rmsg_role role;
};

/*
 * Works like rmsg_messenger_bind(), but waits for an address that this host does not have yet, as
 * Ceph's daemons do. It logs why it waits, and returns as soon as the address can be bound, or
 * after (ms_bind_retry_count - 1) times ms_bind_retry_delay. `options` may be NULL. Do not call it
 * from a callback.
 *
 * Errors: -ECANCELED if `cancelled` ended the wait, and those of rmsg_messenger_bind().
 */
RMSG_API int rmsg_messenger_bind_wait(struct rmsg_messenger *messenger,
				      const struct rmsg_bind_options *options,
				      struct rmsg_error *error);

/*
 * Starts a messenger. The function checks the configured device and GID, opens the device, and
 * begins to accept links. It may block briefly. The context must already be started.
 *
 * A port that is down does not cause an error. The messenger logs that the port is down, and waits
 * for it to come up.
 *
 * Errors:
 *   -ENODEV: no device or GID matches the options.
 *   -ENOMEM: there is not enough memory, or not enough lockable memory.
 *   -EINVAL: the options ask for authentication or encryption but provide no key. This check also
 *     applies to a messenger that only dials.
 *   -EINVAL, -EADDRNOTAVAIL: the address or the connection method in the options cannot be used.
 *   -EACCES: the device cannot be opened.
 *   -EALREADY: the messenger has already been started.
 *   -ENOTCONN: the context has not been started.
 *   -ESHUTDOWN: the context has been stopped.
 *   -ECHILD: the caller is a forked child.
 */
RMSG_API int rmsg_messenger_start(struct rmsg_messenger *messenger, struct rmsg_error *error);

/*
 * Replaces the addresses on which a started messenger listens. `addresses` is a list of addresses
 * as for rmsg_messenger_bind(), separated by commas, and the same rule about keys applies. If it is
 * NULL, the messenger keeps its IP addresses and takes new ports. For a messenger that was never
 * bound, NULL selects the configured address.
 *
 * An address without a port gets the first free port that the messenger does not have now, and that
 * is not one of the `avoid_count` ports in `avoid`. If the messenger already listens on an address
 * and port in the list, it keeps that listener.
 *
 * The new ports are bound before the function returns, and a worker closes the old ports shortly
 * afterwards. If the function fails, nothing has changed. The nonce and the connections stay as
 * they are. A lossless peer learns the new addresses when this messenger next dials it, and any
 * other peer must be told them.
 *
 * May be called from any thread. The function may block briefly, unless `addresses` is NULL and the
 * messenger is bound.
 *
 * Errors:
 *   -ENOTCONN: the messenger has not been started.
 *   -ESHUTDOWN: the messenger has been stopped.
 *   -ENODEV: the messenger uses only RDMA, and no GID matches the new addresses.
 *   -EINVAL: the messenger has no key and has started with rdma_cm, which cannot listen
 *     on loopback.
 *   -ECHILD, or any error of rmsg_messenger_bind() other than -EBUSY.
 */
RMSG_API int rmsg_messenger_rebind(struct rmsg_messenger *messenger, const char *addresses,
				   const uint16_t *avoid, size_t avoid_count,
				   struct rmsg_error *error);

/*
 * Sets the addresses that a bound messenger announces, for peers that reach it through address
 * translation. They replace the bound addresses in rmsg_messenger_addresses(), and in the handshake
 * from which a lossless peer learns where to dial. They do not affect where the messenger listens,
 * or its choice of GID. If `addresses` is NULL, the bound addresses are announced again.
 *
 * `addresses` is a list of HOST:PORT, [V6]:PORT or HOST, separated by commas. An address without a
 * port takes the port of the bound address at the same position in the list. If there are fewer
 * bound addresses, it takes the port of the last. When rmsg_messenger_rebind() changes that port,
 * the announced port changes too.
 *
 * The function may be called before or after the messenger is bound, and from any thread once the
 * messenger is started. It resolves each host name once, and may block while it does so.
 *
 * Errors:
 *   -EINVAL: the list is malformed.
 *   -EADDRNOTAVAIL: a name cannot be resolved.
 *   -ENOSPC: the list has too many addresses.
 *   -ENOMEM, -ECHILD.
 */
RMSG_API int rmsg_messenger_advertise(struct rmsg_messenger *messenger, const char *addresses,
				      struct rmsg_error *error);

/*
 * Stops a messenger permanently. The messenger stops accepting links and closes every connection
 * at once. It says goodbye on each open link, so that the peer ends its session too.
 * After the messenger's last callback, `stopped` is called on a worker, unless it is NULL.
 * The handle `messenger` remains valid until the messenger or its context is destroyed. May be
 * called from any thread.
 *
 * Errors:
 *   -EALREADY: the messenger is already stopping or has stopped.
 *   -ENOTCONN: the messenger has not been started.
 *   -ECHILD: the caller is a forked child.
 */
RMSG_API int rmsg_messenger_stop(struct rmsg_messenger *messenger, rmsg_call_fn stopped, void *arg);

/*
 * `finished` is false if the timeout passed, or the messenger was stopped, with work still in
 * flight.
 */
typedef void (*rmsg_drained_fn)(void *arg, bool finished);

/*
 * Stops a messenger once the work that is in flight has finished. May be called from any thread.
 *
 * The messenger rejects new sessions. It tells its clients and its lossless peers to queue nothing
 * more but replies, so their other sends return -EAGAIN. It can itself still send and connect. It
 * then waits until all of the following are true:
 *
 *   - The messages that those peers had already queued have been delivered.
 *   - Every request that it has received has been answered with RMSG_SEND_REPLY.
 *   - The application has released every retained message.
 *   - Its own sends and requests have completed.
 *
 * At that point, or after `timeout_ns` nanoseconds unless that is 0, the messenger stops as in
 * rmsg_messenger_stop(). The peers' sessions end with RMSG_CAUSE_DRAINED. A peer dials again only
 * when it has something to send, and it first waits for one second, or for ms_max_backoff if that
 * is shorter.
 *
 * If the function succeeds, `drained` is called exactly once, on a worker and after the messenger's
 * last dispatcher callback. `drained` may be NULL.
 *
 * Errors:
 *   -EALREADY: the messenger is already draining or stopping, or has stopped.
 *   -ENOTCONN: the messenger has not been started.
 *   -ECHILD: the caller is a forked child.
 */
RMSG_API int rmsg_messenger_drain(struct rmsg_messenger *messenger, uint64_t timeout_ns,
				  rmsg_drained_fn drained, void *arg);

/*
 * Frees a messenger, whether or not it was started, while its context goes on. The function stops
 * the messenger if it is running, and returns without waiting. May be called from any thread and
 * from any callback. If `messenger` is NULL, nothing happens.
 *
 * `destroyed`, unless it is NULL, is called when the messenger has made its last callback and has
 * released its ports and its memory. That can take a few seconds if a queue pair is slow to drain.
 * It runs on a worker, or inside this call if the context has not been started or has stopped. A
 * messenger that was never started releases its ports before this function returns.
 *
 * After this call, only the messenger's own callbacks may use the handle. Its connection handles,
 * retained messages and timers remain valid until the application releases them.
 *
 * Errors:
 *   -EALREADY: the messenger is already being destroyed.
 *   -ECHILD: the caller is a forked child.
 */
RMSG_API int rmsg_messenger_destroy(struct rmsg_messenger *messenger, rmsg_call_fn destroyed,
				    void *arg);

/* Marks down every connection that the messenger currently has. May be called from any thread. */
RMSG_API void rmsg_messenger_mark_down_all(struct rmsg_messenger *messenger);

/*
 * These functions return what a peer needs in order to connect to this messenger:
 *
 *   - The name has the form TYPE.ID.
 *   - The nonce is a random number that identifies this instance. It changes when the daemon
 *     restarts.
 *   - The addresses are those that the messenger advertises, or else those that it is bound to,
 *     separated by commas. The string is empty if the messenger is not bound.
 *
 * Once the messenger is started, the functions may be called from any thread. The strings are valid
 * until the messenger or its context is destroyed. If the addresses change after the start, later
 * calls return another string, and the earlier string keeps its text.
 *
 * A messenger that listens on the wildcard address reports 0.0.0.0 or [::] as its host, which a
 * peer must replace with a real address. To get an address that can be announced to peers, set
 * public_addr or public_network, or call rmsg_messenger_advertise().
 */
RMSG_API const char *rmsg_messenger_name(const struct rmsg_messenger *messenger);
RMSG_API uint64_t rmsg_messenger_nonce(const struct rmsg_messenger *messenger);
RMSG_API const char *rmsg_messenger_addresses(const struct rmsg_messenger *messenger);

/* A callback that receives a connection. To keep the handle after the call, retain it. */
typedef void (*rmsg_connection_fn)(void *arg, struct rmsg_connection *connection);

/*
 * Calls `visit` on the calling thread, once for each connection of the messenger. May be called
 * from any thread.
 *
 * Errors: -ENOMEM.
 */
RMSG_API int rmsg_messenger_connections(struct rmsg_messenger *messenger, rmsg_connection_fn visit,
					void *arg);

#ifdef __cplusplus
}
#endif

#endif
