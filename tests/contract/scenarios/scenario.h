/* The scenarios, which every backend runs unchanged, and the steps that they share. */
#ifndef TESTS_CONTRACT_SCENARIO_H
#define TESTS_CONTRACT_SCENARIO_H

#include <errno.h>

#include "tests/contract/harness/stream.h"

/* The library's defaults. */
#define KEEPALIVE_TIMEOUT (10 * SECONDS)
#define READY_TIMEOUT (10 * SECONDS)

/* For a scenario that hurries past other timeouts while its links must stay up. */
#define NEVER_SILENT "ms_keepalive_interval=5 ms_keepalive_timeout=100000 "
/* An attempt that fails is not made again within the scenario. */
#define ONE_TRY "ms_initial_backoff=1000 ms_max_backoff=1000"

struct scenario {
	const char *name;
	void (*run)(void);
	/* Set if it needs a fault that only this transport can make. */
	const char *transport;
};

#define SCENARIO(function)                           \
	{                                            \
		.name = #function, .run = (function) \
	}

/* Each ends with an entry that has no name. */
extern const struct scenario closing_scenarios[], dialling_scenarios[], fault_scenarios[],
	key_scenarios[], message_scenarios[], policy_scenarios[], pressure_scenarios[],
	race_scenarios[], region_scenarios[], request_scenarios[], timer_scenarios[];

/* The groups that a program runs, and then NULL. */
extern const struct scenario *const scenario_groups[];

enum pairing {
	LOSSY,
	LOSSLESS,
	PEERS
};

struct pair {
	struct node *client;
	struct node *server;
	/* From the client, and from the server. */
	struct stream *out;
	struct stream *back;
};

struct node *start_server(enum pairing pairing, const char *options);
struct node *start_client(enum pairing pairing, const char *options);
/* Connects them, and waits until each has heard the other. */
struct pair join(struct node *client, struct node *server);
struct pair start_pair(enum pairing pairing, const char *options);

/* Holds `quiet` until `other` gives up on the link, and leaves it held. */
void fall_silent(struct node *quiet, struct node *other);
/* Neither has been told of a lost session or a closed connection. */
void check_unbroken(const struct pair *pair);

#endif
