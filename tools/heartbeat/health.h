/* Rounds of pings, and what they say of a peer. Times are monotonic seconds, handed in. */
#ifndef TOOLS_HEARTBEAT_HEALTH_H
#define TOOLS_HEARTBEAT_HEALTH_H

#include "heartbeat/failure.h"
#include "heartbeat/map.h"

#define OPEN_ROUNDS_MAX 64

struct health_rules {
	double interval;
	double grace;
	bool fast_fail;
};

/* One peer on one network. All zeros is one that has yet to be pinged. */
struct track {
	/* When each unanswered round began, oldest first. */
	double open[OPEN_ROUNDS_MAX];
	size_t open_count;
	/* When the last ping that was answered had been sent, or 0. */
	double answered;
	/* The last fault since a link opened or a reply came. */
	enum rmsg_cause fault;
};

struct health {
	struct track on[NETWORKS];
};

/* The wait before the next round; `tenths` is random, from 0 to 9. */
double round_wait(double interval, unsigned int tenths);

void track_begin_round(struct track *track, double now);
/* A reply to a ping sent at `sent` closes every round that had begun by then. */
void track_reply(struct track *track, double sent);
/* Records a fault, or with RMSG_CAUSE_NONE that a link has opened. */
void track_fault(struct track *track, enum rmsg_cause cause, double now);
/* For how long the oldest open round has been open, or 0. */
double track_waited(const struct track *track, double now);
/* Takes `seconds` for which this process did not run off the age of every open round. */
void track_excuse(struct track *track, double seconds, double now);
/* Whether the peer answers, or at least is not yet half way to the grace. */
bool track_in_touch(const struct track *track, const struct health_rules *rules, double now);

/*
 * Fills in the cause, networks and urgency of `failure`, and returns when to ask again (INFINITY if
 * only news can change the answer). `isolated` is a mask of the networks on which none of several
 * peers is in touch: the fault is then likelier to be ours, so the others get to report first.
 */
double health_judge(const struct health *health, const struct health_rules *rules,
		    unsigned int isolated, double now, struct failure *failure);

/* Whether a ping sent after `since` was answered on both networks, which are still in touch. */
bool health_proven(const struct health *health, const struct health_rules *rules, double since,
		   double now);

/*
 * Whether an OSD that was marked down may boot, with `proven` of its `peers` reached. After a stall
 * a third is enough, as in Ceph. Otherwise it takes a majority, or else the two sides of a
 * partition would mark each other down in turn.
 */
bool health_may_boot(size_t proven, size_t peers, bool stalled);

#endif
