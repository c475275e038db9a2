/*
 * A connection: a session, at most one open link, and at most one link that is being dialled. It
 * belongs to one worker. Other threads touch only the fields marked shared.
 */
#ifndef TRANSPORT_MESSENGER_CONNECTION_H
#define TRANSPORT_MESSENGER_CONNECTION_H

#include <rmsg/connection.h>

#include "transport/messenger/channel.h"
#include "transport/messenger/request.h"
#include "transport/session/timing.h"

/* What any thread may ask of the worker. */
enum signal {
	SIGNAL_START = 1,
	SIGNAL_INBOX = 2,
	/* The flags have changed. */
	SIGNAL_FLAGS = 4,
	SIGNAL_REDIAL = 8,
	SIGNAL_GRANTED = 16,
	SIGNAL_QUEUE_FULL = 32,
	/* The settings have changed. */
	SIGNAL_RETIME = 64,
	SIGNAL_MEASURE = 128,
	/* Some have timeouts to arm. */
	SIGNAL_REQUESTS = 256,
};

/* What takes effect at once, whichever thread sets it. */
enum connection_flag {
	FLAG_PAUSED = 1,
	FLAG_CLOSING = 2,
	FLAG_DOWN = 4,
	/* One for each lane: its queue is over its bound, which acts as a pause. */
	FLAG_PUSHED_BACK = 8,
	FLAGS_PUSHED_BACK = FLAG_PUSHED_BACK * ((1 << WIRE_LANES) - 1),
};

/* One round tries every transport at every address, best first, until a link opens. */
struct dialler {
	struct backoff backoff;
	struct timer retry;
	bool in_round;
	uint8_t transport;
	uint8_t address;
	/* The one that the open link was dialled at. */
	uint8_t open_address;
	struct link_choice choice;
	/* Masks of addresses: not worth another try in this round, and of those, refused. */
	uint32_t dead;
	uint32_t refused;
	/* The round's most telling failure so far. */
	enum rmsg_cause cause;
	uint8_t cause_transport;
	char detail[LINK_DETAIL_MAX];
	/* The host changed during the round, so its failure may be out of date. */
	bool stale;
	bool restarted;
	/* Since the last link opened, a referral has led to another daemon. */
	bool met_stranger;
	struct lookup *lookup;
	/* When the attempt began, how long the last good one took, and the rounds failed since. */
	uint64_t launched_at;
	uint64_t set_up_time;
	uint8_t failed_rounds;
	/* The wait between looks for a better path. */
	uint64_t failback_delay;
	/* The one that has answered every look since `better_since`, unless that is 0. */
	struct link_path better;
	uint64_t better_since;
	/* The move back to the open link, or 0; and how many in a row did not last. */
	uint64_t moved_at;
	uint8_t relapses;
};

/* Room in the dispatch throttle, set aside for a lane that had to wait for it. */
struct allowance {
	struct throttle_waiter waiter;
	bool waiting;
	/* Some lane had yet to ask for a declined message, when last looked at. */
	bool behind;
	unsigned int lane;
	/* What the lane has yet to use, or else give back. */
	uint64_t taken;
	uint64_t since;
};

struct rmsg_connection {
	/* Shared. The messenger and loop may be used only from the worker or within the gate. */
	struct rmsg_messenger *messenger;
	struct loop *loop;
	struct letter_store *letters;
	/* The worker's thread from start to end, else 0. */
	_Atomic uintptr_t thread;
	atomic_uint flags;
	atomic_uint signals;
	struct gate gate;
	struct post signalled;
	atomic_size_t references;
	void *_Atomic user;
	struct rcu_queue inbox;
	atomic_size_t inbox_count;
	_Atomic uint64_t queued[WIRE_LANES];
	/* The cost of a send that a full queue refused, or 0. */
	_Atomic uint64_t refused[WIRE_LANES];
	_Atomic uint64_t session_number;
	/* The addresses have changed since the dialler's round began. */
	atomic_bool readdressed;
	_Atomic uint64_t sent;
	_Atomic uint64_t received;
	_Atomic uint64_t round_trip;
	_Atomic uint32_t send_credits;
	_Atomic uint32_t receive_credits;
	/* Set with SIGNAL_MEASURE, and cleared once those three are fresh. */
	atomic_bool measuring;

	/* Constant. */
	struct peer_key key;
	struct cds_lfht_node node;
	bool lossless;
	bool to_self;

	struct session session;
	struct channel *active;
	struct channel *candidate;
	bool started;
	bool ended;
	bool closing;
	/* It has no link and wants none, until there is something to send. */
	bool standby;
	bool ever_open;
	/* Why the last session ended. */
	enum rmsg_cause last_end;
	struct cds_list_head entry;
	struct retired retired;
	struct task flush;
	struct dialler dialler;
	struct allowance allowance;
	/* 0 while not paused. */
	uint64_t paused_since;
	uint64_t stalls_checked_at;
	/* Armed while it is paused with messages in the throttle. */
	struct timer yield;
	struct liveness liveness;
	struct timer tick;
	uint64_t last_message;
	uint64_t last_received;
	/* Messages are being answered promptly, so their acknowledgements can wait for the answer.
	 */
	bool interactive;
	struct timer ack;
	/* Ends sends that find no link, and a connection that nobody will use again. */
	struct timer expiry;
	struct timer abandon;
	enum rmsg_cause logged_cause;
	uint64_t logged_at;
	/* Against flapping: the lines that it has had in the log since a time, left out or not. */
	uint64_t lines_since;
	uint32_t lines;

	struct requests requests;

	/* Shared, under the lock. The worker alone writes `status`. */
	pthread_mutex_t lock;
	uint64_t target_nonce;
	char addresses[RMSG_ADDRESSES_MAX];
	struct rmsg_connection_status status;
};

static inline const struct settings *connection_settings(const struct rmsg_connection *connection)
{
	return &connection->loop->runtime->settings;
}

static inline struct rmsg_connection *connection_of_session(struct session *session)
{
	return container_of(session, struct rmsg_connection, session);
}

/* handle.c: what any thread does with a connection. */

/* With one reference, which becomes the table's. NULL if out of memory. */
struct rmsg_connection *connection_create(struct rmsg_messenger *messenger,
					  const struct peer_key *key, struct loop *loop);
/* Within the gate. */
void connection_signal(struct rmsg_connection *connection, unsigned int signals);
/* The same from outside it. Does nothing once the connection has ended. */
void connection_try_signal(struct rmsg_connection *connection, unsigned int signals);
/* Where the peer is dialled, or else where it dialled from. */
void connection_address(struct rmsg_connection *connection, char address[RMSG_ADDRESSES_MAX]);

/* connection.c: its life, on its worker. */

void connection_on_signals(struct post *post);
void connection_start(struct rmsg_connection *connection);
/* Makes `channel` the open link, in place of any other. `peer` is its hello or welcome. */
void connection_open(struct rmsg_connection *connection, struct channel *channel,
		     const struct wire_hello *peer);
void connection_link_failed(struct rmsg_connection *connection);
/* A goodbye has been sent or received on the open link. */
void connection_goodbye(struct rmsg_connection *connection, enum rmsg_cause cause, bool ours);
/* Ends the session and any link, and tells the dispatcher. The connection goes on if it can. */
void connection_lose_session(struct rmsg_connection *connection, enum rmsg_cause cause);
/* The same for a session that the peer is replacing: the caller then opens the new link. */
void connection_restart_session(struct rmsg_connection *connection);
/* With no link: dials if there is reason to, and bounds how long the sends will wait. */
void connection_seek_link(struct rmsg_connection *connection);
void connection_end(struct rmsg_connection *connection, enum rmsg_cause cause);

/* report.c: its status, its lines in the log, and the callbacks about its links. */

void report_state(struct rmsg_connection *connection);
void report_open(struct rmsg_connection *connection, const struct wire_hello *peer,
		 unsigned int firsts);
/* Notes a fault without telling the dispatcher. */
void report_quietly(struct rmsg_connection *connection, const char *what, enum rmsg_cause cause,
		    const char *detail);
void report_fault(struct rmsg_connection *connection, const char *what, enum rmsg_cause cause,
		  const char *detail);
/* Once it may write again, says how many lines a flapping connection left out. */
void report_catch_up(struct rmsg_connection *connection);
void report_line(struct rmsg_connection *connection, enum rmsg_log_level level, const char *format,
		 ...) PRINTF(3, 4);

/* review.c: following the settings, and measuring. */

void review_timers(struct rmsg_connection *connection);
/* Publishes the open link's credits, or zeros. */
void review_credits(struct rmsg_connection *connection);
void review_begin_measuring(struct rmsg_connection *connection);
void review_round_trip(struct rmsg_connection *connection, uint64_t round_trip);

/* dial.c: finding a path. */

void dial_init(struct rmsg_connection *connection);
/* Begins a round at once or after the backoff, unless one is under way or, for `later`, planned. */
void dial_now(struct rmsg_connection *connection);
void dial_later(struct rmsg_connection *connection);
/* Drops the candidate, the round and any plan for one. */
void dial_cancel(struct rmsg_connection *connection);
void dial_attempt_failed(struct rmsg_connection *connection);

/* move.c: leaving an open link for another. */

/* Whether a candidate that has come up should replace the open link. If not, it is dropped. */
bool move_wants_candidate(struct rmsg_connection *connection);
/* A link has opened, by either end's doing. */
void move_link_opened(struct rmsg_connection *connection);
void move_reconsider(struct rmsg_connection *connection);
void move_host_changed(struct rmsg_connection *connection);

/* greet.c and accept.c: the handshake, at the end that dials and the end that listens. */

uint32_t greet_affinity(const struct rmsg_connection *connection);
void greet_link_up(struct channel *channel);
void greet_send_hello(struct channel *channel);
void greet_welcomed(struct channel *channel, const struct wire_hello *welcome);
void greet_rejected(struct channel *channel, const struct wire_reject *reject);
int accept_offer(struct link_site *site, const struct link_offer *offer);
void accept_hello(struct channel *channel, const struct wire_hello *hello);
void accept_failed(struct channel *channel);
/* Logs why, and tells the dialler. */
void accept_refuse(struct channel *channel, enum rmsg_cause cause, const char *format, ...)
	PRINTF(3, 4);

/* prove.c: with a key, the TLS handshake that comes first and then carries the greetings. */

void prove_dial(struct channel *channel);
void prove_take(struct channel *channel, const struct wire_record *record);
void prove_send(struct channel *channel, const uint8_t *greeting, size_t len);
void prove_forget(struct channel *channel);

/* traffic.c: frames in and out, and the timers of an open link. */

void traffic_init(struct rmsg_connection *connection);
void traffic_start(struct rmsg_connection *connection);
void traffic_stop(struct rmsg_connection *connection);
void traffic_receive(struct rmsg_connection *connection, struct wire_reader *frame);

/* Messages have been delivered that no frame has just brought. */
void traffic_delivered(struct rmsg_connection *connection);

static inline void traffic_schedule(struct rmsg_connection *connection)
{
	loop_defer(connection->loop, &connection->flush);
}

/* send.c: sends, from the call to the completion. */

/* As rmsg_send(), within the gate. */
int letters_send_request(struct rmsg_connection *connection, const struct rmsg_outgoing *message);
/* Takes up to `most` of the letters that are there now. */
void letters_take_inbox(struct rmsg_connection *connection, size_t most);
void letters_complete(struct session *session, struct send *send, enum rmsg_outcome outcome,
		      enum rmsg_cause cause);
struct rmsg_region *letters_region(const struct send *send);
/* Completes the send that has this `sent_arg` as never sent, if it has not begun. */
bool letters_recall(struct rmsg_connection *connection, unsigned int lane, const void *sent_arg,
		    enum rmsg_cause cause);
void letters_check_room(struct rmsg_connection *connection);
/* Of every send that has been accepted and not completed, the inbox included. Any thread. */
uint64_t letters_queued_bytes(const struct rmsg_connection *connection);

/* remote.c: the session's hooks for data that is read rather than sent. */

void remote_fetch(struct session *session, struct rmsg_message *message,
		  const struct wire_remote *remote);
enum wire_exposure remote_expose(struct session *session, struct send *send,
				 struct wire_remote *remote);
void remote_withdraw(struct session *session, struct send *send);

/* delivery.c: received messages, through the pause and the throttle to the dispatcher. */

extern const struct session_hooks delivery_hooks;
void delivery_init(struct rmsg_connection *connection);
/* Asks again for what was declined, as far as the pause and the throttle allow. */
void delivery_pursue(struct rmsg_connection *connection, bool drained);
void delivery_follow_pause(struct rmsg_connection *connection);
void delivery_granted(struct rmsg_connection *connection);
void delivery_tick(struct rmsg_connection *connection);
/* Gives up the allowance, and any place in line for one. */
void delivery_withdraw(struct rmsg_connection *connection);

#endif
