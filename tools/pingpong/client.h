/* The dialling end. client.c runs on the connection's worker; drive.c is the main thread's part. */
#ifndef TOOLS_PINGPONG_CLIENT_H
#define TOOLS_PINGPONG_CLIENT_H

#include <stdatomic.h>

#include "daemon.h"
#include "pingpong/histogram.h"
#include "pingpong/pingpong.h"
#include "pingpong/tally.h"

/* The warm-up, or the measured run. Times are by monotonic_ns(). */
struct phase {
	/* Names it to the server. */
	uint64_t id;
	uint64_t limit;
	uint64_t sent;
	/* Echoes of lower numbers have come, or never will. */
	uint64_t settled;
	uint64_t began;
	uint64_t ended;
	uint64_t max_pause;
	struct tally echoes;
	/* The server's counts, if `reported`. */
	struct counts remote;
	bool reported;
	struct histogram round_trips;
};

enum client_state {
	CLIENT_STARTING,
	CLIENT_SENDING,
	CLIENT_FINISHING,
	CLIENT_DONE,
};

/* The worker owns all but the atomics, until the context has stopped. */
struct client {
	struct plan plan;
	struct rmsg_connection *connection;
	enum client_state state;
	/* Rises with each START, so that an answer to an earlier one is passed over. */
	uint64_t generation;
	bool warming;
	/* The message being sent, of which only a few fields change. */
	struct rmsg_outgoing message;
	uint8_t *pattern;
	/* The pattern, registered. */
	struct rmsg_region *region;
	/* When each echo in flight was sent, by its number modulo a power of two. */
	uint64_t *stamps;
	uint64_t stamp_mask;
	/* A stream's weight since the last send that asked for a completion. */
	uint64_t unmarked;
	uint64_t resets;
	uint64_t warmup_errors;
	/* Why the run could not go on, or "". */
	char error[256];
	/* An eventfd, written whenever one of the last three atomics changes. */
	int news;

	/* When the server last answered, and when the measured run began; 0 before. */
	_Atomic uint64_t progress;
	_Atomic uint64_t measuring_since;
	atomic_bool done;
	atomic_bool closed;

	struct phase phase;
};

extern const struct rmsg_dispatcher client_dispatcher;

/* For rmsg_connection_call(): begin; and send no more, but wait for what is in flight. */
void client_begin(void *arg, struct rmsg_connection *connection);
void client_wind_up(void *arg, struct rmsg_connection *connection);

/* What arrived, with each kind of fault as counted by the end that saw more of it. */
struct counts client_counts(const struct client *client);
uint64_t client_lost(const struct client *client);
uint64_t client_faults(const struct client *client);

#endif
