#include "heartbeat/health.h"

#include <math.h>
#include <string.h>

double round_wait(double interval, unsigned int tenths)
{
	return fmin(0.5, interval / 10) + interval * tenths / 10;
}

void track_begin_round(struct track *track, double now)
{
	/* The oldest round sets the deadline, so it is a recent one that gives way. */
	if (track->open_count == OPEN_ROUNDS_MAX)
		track->open_count--;
	track->open[track->open_count++] = now;
}

void track_reply(struct track *track, double sent)
{
	size_t closed = 0;

	while (closed < track->open_count && track->open[closed] <= sent)
		closed++;
	track->open_count -= closed;
	memmove(track->open, track->open + closed, track->open_count * sizeof(track->open[0]));
	track->answered = fmax(track->answered, sent);
	track->fault = RMSG_CAUSE_NONE;
}

void track_fault(struct track *track, enum rmsg_cause cause, double now)
{
	/* The peer's grace starts over once our own path is back. */
	if (track->fault == RMSG_CAUSE_NO_PATH)
		track_excuse(track, INFINITY, now);
	/* Only the instance itself can take a refusal back. */
	if (track->fault != RMSG_CAUSE_REFUSED || cause == RMSG_CAUSE_NONE)
		track->fault = cause;
}

double track_waited(const struct track *track, double now)
{
	return track->open_count ? now - track->open[0] : 0;
}

void track_excuse(struct track *track, double seconds, double now)
{
	for (size_t i = 0; i < track->open_count; i++)
		track->open[i] = fmin(track->open[i] + seconds, now);
}

bool track_in_touch(const struct track *track, const struct health_rules *rules, double now)
{
	return track_waited(track, now) < rules->grace / 2;
}

static enum failure_cause explain(const struct track *track)
{
	if (track->fault == RMSG_CAUSE_REFUSED)
		return FAILURE_PEER_GONE;
	return track->fault == RMSG_CAUSE_RDMA_BROKEN ? FAILURE_RDMA_BROKEN : FAILURE_NO_ANSWER;
}

static double deadline(const struct track *track, const struct health_rules *rules, bool isolated)
{
	/* With no path of our own, silence says nothing about the peer. */
	if (!track->open_count || track->fault == RMSG_CAUSE_NO_PATH)
		return INFINITY;
	/* The others' first unanswered round began at most an interval after ours. */
	return track->open[0] + rules->grace + (isolated ? rules->interval + 1 : 0);
}

double health_judge(const struct health *health, const struct health_rules *rules,
		    unsigned int isolated, double now, struct failure *failure)
{
	enum failure_cause cause = FAILURE_NONE;
	unsigned int refused = 0, silent = 0;
	double due = INFINITY;

	for (unsigned int network = 0; network < NETWORKS; network++) {
		const struct track *track = &health->on[network];
		double limit = deadline(track, rules, isolated & 1U << network);

		if (track->fault == RMSG_CAUSE_REFUSED)
			refused |= 1U << network;
		due = fmin(due, limit);
		if (isinf(limit) || track_in_touch(track, rules, now))
			continue;
		silent |= 1U << network;
		if (explain(track) > cause)
			cause = explain(track);
	}
	failure->immediate = refused && rules->fast_fail;
	failure->networks = failure->immediate ? refused : silent;
	failure->cause = failure->immediate ? FAILURE_PEER_GONE : cause;
	if (failure->immediate || due <= now)
		return INFINITY;
	failure->cause = FAILURE_NONE;
	failure->networks = 0;
	return due;
}

bool health_proven(const struct health *health, const struct health_rules *rules, double since,
		   double now)
{
	for (size_t network = 0; network < NETWORKS; network++) {
		const struct track *track = &health->on[network];

		if (track->answered < since || track->fault || !track_in_touch(track, rules, now))
			return false;
	}
	return true;
}

bool health_may_boot(size_t proven, size_t peers, bool stalled)
{
	return !peers || (stalled ? proven * 3 >= peers : proven * 2 > peers);
}
