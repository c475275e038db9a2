/* The local cluster. cluster.c supervises, launch.c starts a daemon, and view.c shows them. */
#ifndef TOOLS_HEARTBEAT_CLUSTER_H
#define TOOLS_HEARTBEAT_CLUSTER_H

#include "daemon.h"
#include "heartbeat/child.h"
#include "heartbeat/harness.h"

#define LOG_LINES 128

struct member {
	/* First, so that a child is also its member. */
	struct child child;
	struct cluster *cluster;
	char name[RMSG_NAME_MAX];
	/* -1 for the monitor. */
	int id;
	/* Times are monotonic, and 0 for none. */
	double restart_at;
	bool stopped;
	double continued_at;
	bool up;
	bool was_up;
	/* It was marked down while it seemed to run, and has until then to prove dead. */
	double suspect_until;
	/* The `peers` of its last status event. */
	json_t *peers;
};

struct cluster {
	struct daemon daemon;
	const struct cli *cli;
	const struct cluster_plan *plan;
	/* The OSDs by id, and then the monitor. */
	struct member *members;
	struct member *mon;
	/* Where the monitor listens, once it has said. */
	char mon_addresses[RMSG_ADDRESSES_MAX];
	struct event *tick;
	struct event *child_signal;
	FILE *events;
	double began;
	double grace;
	bool stopping;
	int exit_status;
	int false_downs;
	/* Of the links between OSDs, and to the monitor: one name, "mixed", or "". */
	char transport[32];
	char mon_transport[32];

	/* On a terminal, lines go to a ring that is shown beneath the matrix. */
	bool live;
	char *log[LOG_LINES];
	size_t logged;
};

/* Starts the member's process. Returns an exit status. */
int launch(struct cluster *cluster, struct member *member);
/* The configuration that a member will load, which the caller destroys. Returns an exit status. */
int launch_conf(const struct cluster *cluster, const struct member *member,
		struct rmsg_conf **conf);

void view_open(struct cluster *cluster);
void view_draw(const struct cluster *cluster, double now);
/* Gives the terminal back, and prints the lines that were held. */
void view_close(struct cluster *cluster);
/* One line of the story; `is_log` sends it to stderr, where all go under --json. */
void view_say(struct cluster *cluster, bool is_log, const char *format, ...) CLI_PRINTF(3, 4);

int cluster_count_up(const struct cluster *cluster);
/* NULL until a link has opened. */
const char *cluster_transport(const struct cluster *cluster);

#endif
