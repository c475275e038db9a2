/* Leaving an open link for another: when it is fading, and when there is a better. */
#include "transport/messenger/dial.h"

/* The waits before moving back grow to this many times ms_failback_interval. */
#define FAILBACK_DOUBLINGS 3
#define FAILBACK_PATIENCE (1U << FAILBACK_DOUBLINGS)

void move_lengthen_wait(struct rmsg_connection *connection)
{
	uint64_t interval = connection_settings(connection)->failback_interval;
	uint64_t *delay = &connection->dialler.failback_delay;

	*delay = MIN(MAX(2 * *delay, interval), FAILBACK_PATIENCE * interval);
}

static bool is_same_path(const struct link_path *a, const struct link_path *b)
{
	return !memcmp(a, b, sizeof(*a));
}

/* A better path has answered. Returns whether it has done so for long enough. */
static bool has_proven_itself(struct rmsg_connection *connection, const struct link_path *path)
{
	struct dialler *dialler = &connection->dialler;
	uint64_t now = loop_now(connection->loop);
	uint64_t due;

	if (!dialler->better_since || !is_same_path(path, &dialler->better)) {
		dialler->better = *path;
		dialler->better_since = now;
	}
	due = dialler->better_since +
	      (connection_settings(connection)->failback_interval << dialler->relapses);
	if (now >= due)
		return true;
	dial_cancel(connection);
	dial_plan(connection, dialler->stale ? 0 : due - now);
	return false;
}

bool move_wants_candidate(struct rmsg_connection *connection)
{
	struct dialler *dialler = &connection->dialler;
	const struct rmsg_link *link = &connection->candidate->link;
	const struct rmsg_link *active;

	dialler->set_up_time = loop_now(connection->loop) - dialler->launched_at;
	if (!dial_is_settled(connection)) {
		dialler->better_since = 0;
		return true;
	}
	active = &connection->active->link;
	if (link->ops != active->ops || !is_same_path(&link->path, &active->path))
		return has_proven_itself(connection, &link->path);
	/* Nothing is better than what we have, unless something better has just failed. */
	dialler->better_since = 0;
	if (dialler->cause || dialler->stale)
		dial_end_round(connection);
	else
		dial_cancel(connection);
	return false;
}

/* A path that fails again soon after a move back must prove itself for longer. */
static void note_move(struct rmsg_connection *connection, bool back)
{
	struct dialler *dialler = &connection->dialler;
	uint64_t soon = connection_settings(connection)->failback_interval * 2 * FAILBACK_PATIENCE;
	uint64_t now = loop_now(connection->loop);

	if (!back && dialler->moved_at)
		dialler->relapses = now - dialler->moved_at < soon ?
					    MIN(dialler->relapses + 1, FAILBACK_DOUBLINGS) :
					    0;
	dialler->moved_at = back ? now : 0;
	dialler->better_since = 0;
}

static bool is_second_best(const struct rmsg_connection *connection)
{
	const struct channel *channel = connection->active;
	const struct rmsg_link *link = &channel->link;

	return channel->transport || link->choice.local || link->choice.remote ||
	       (connection->dialler.address && *link->path.device &&
		strchr(connection->key.name, '.'));
}

void move_link_opened(struct rmsg_connection *connection)
{
	struct dialler *dialler = &connection->dialler;
	const struct channel *channel = connection->active;
	bool stale = dialler->in_round && dialler->stale;

	dial_cancel(connection);
	dialler->failed_rounds = 0;
	dialler->met_stranger = false;
	dialler->failback_delay = 0;
	dialler->open_address = dialler->address;
	note_move(connection, channel->dialled && dialler->better_since);
	if (!channel->dialled)
		return;
	if (!channel->link.fading && is_second_best(connection) && dialler->cause) {
		report_quietly(connection, channel->transport ? "using TCP" : "using another path",
			       dialler->cause, dialler->detail);
		move_lengthen_wait(connection);
		dial_plan(connection, dialler->failback_delay);
	}
	/* What the round passed over may have appeared since. */
	if (channel->link.fading || stale)
		dial_now(connection);
}

void move_reconsider(struct rmsg_connection *connection)
{
	if (connection->active->dialled)
		dial_now(connection);
}

void move_host_changed(struct rmsg_connection *connection)
{
	if (connection->active) {
		if (connection->active->transport || connection->active->link.fading)
			move_reconsider(connection);
	} else if (!connection->standby && connection->key.role != ROLE_SERVER) {
		dial_now(connection);
	}
}
