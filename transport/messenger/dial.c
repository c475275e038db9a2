/* Finding a path to the peer: rounds over its transports, addresses and ports. */
#include <stdio.h>
#include <stdlib.h>

#include "common/text.h"
#include "transport/link/self.h"
#include "transport/messenger/dial.h"

/* The least that a silent address is waited for; and the most, once this host has changed. */
#define SILENCE_MIN (250 * MILLISECONDS)
#define SILENCE_AFTER_CHANGE SECONDS
#define SILENCE_DOUBLINGS 16

struct lookup {
	struct job job;
	/* NULL once nobody wants the answer. */
	struct rmsg_connection *connection;
	struct ip_host_port name;
	bool prefer_v4;
	struct ip_endpoint found;
	int code;
};

/* A path that carried the peer's frames a moment ago is likely to return, and soon. */
static bool is_urgent(const struct rmsg_connection *connection)
{
	return connection->ever_open && loop_now(connection->loop) - connection->liveness.heard <
						connection_settings(connection)->max_backoff;
}

static bool is_path_fault(enum rmsg_cause cause)
{
	return cause == RMSG_CAUSE_UNREACHABLE || cause == RMSG_CAUSE_NO_PATH ||
	       cause == RMSG_CAUSE_RDMA_BROKEN;
}

void dial_cancel(struct rmsg_connection *connection)
{
	struct dialler *dialler = &connection->dialler;

	channel_close(connection->candidate);
	connection->candidate = NULL;
	if (dialler->lookup)
		dialler->lookup->connection = NULL;
	dialler->lookup = NULL;
	dialler->in_round = false;
	loop_timer_cancel(connection->loop, &dialler->retry);
}

void dial_later(struct rmsg_connection *connection)
{
	const struct settings *settings = connection_settings(connection);
	struct dialler *dialler = &connection->dialler;
	uint64_t longest = settings->max_backoff;

	if (dialler->in_round || dialler->retry.armed)
		return;
	if (is_urgent(connection) && is_path_fault(dialler->cause))
		longest = MIN(longest, 2 * settings->initial_backoff);
	dial_plan(connection, backoff_next(&dialler->backoff, settings->initial_backoff, longest,
					   loop_random(connection->loop)));
}

void dial_now(struct rmsg_connection *connection)
{
	connection->dialler.stale = connection->dialler.in_round;
	if (!connection->dialler.in_round || connection->candidate)
		dial_plan(connection, 0);
}

/* Gives the address at `index`, and returns how many there are. */
static unsigned int read_address(struct rmsg_connection *connection, unsigned int index,
				 struct ip_host_port *address)
{
	const char *rest = connection->addresses;
	struct ip_host_port next;
	unsigned int count = 0;

	pthread_mutex_lock(&connection->lock);
	for (; count < LINK_ADDRESSES_MAX && ip_next_host_port(&rest, &next) > 0; count++)
		if (count == index)
			*address = next;
	pthread_mutex_unlock(&connection->lock);
	return count;
}

void dial_end_round(struct rmsg_connection *connection)
{
	struct dialler *dialler = &connection->dialler;
	struct ip_host_port unused;
	unsigned int count = read_address(connection, 0, &unused);
	bool refused = count && dialler->refused == (1U << count) - 1 && !connection->readdressed;

	dial_cancel(connection);
	dialler->better_since = 0;
	if (dial_is_settled(connection)) {
		move_lengthen_wait(connection);
		dial_plan(connection, dialler->stale ? 0 : dialler->failback_delay);
		return;
	}
	if (!is_urgent(connection) && dialler->failed_rounds < SILENCE_DOUBLINGS)
		dialler->failed_rounds++;
	if (!dialler->cause) {
		dialler->cause = RMSG_CAUSE_UNREACHABLE;
		text_copy(dialler->detail, sizeof(dialler->detail), "it has no address to dial");
	}
	if (dialler->stale)
		dial_plan(connection, 0);
	else
		dial_later(connection);
	count_up(&connection->loop->counters, dial_faults, 1);
	if (connection->active) {
		report_quietly(connection, "cannot move the link", dialler->cause, dialler->detail);
		return;
	}
	report_fault(connection, "cannot connect", dialler->cause, dialler->detail);
	if (refused && !(connection->flags & FLAG_DOWN))
		dispatch(connection->messenger, refused, connection);
}

/*
 * The first failure on the last transport tried tells the most. A refusal gives way to anything
 * else, since it means that the peer is gone only if every address says so.
 */
static void note_failure(struct dialler *dialler, enum rmsg_cause cause, const char *detail)
{
	if (dialler->cause && dialler->cause != RMSG_CAUSE_REFUSED &&
	    dialler->cause_transport == dialler->transport)
		return;
	dialler->cause = cause;
	dialler->cause_transport = dialler->transport;
	text_copy(dialler->detail, sizeof(dialler->detail), detail);
}

static void fail_for_memory(struct rmsg_connection *connection)
{
	note_failure(&connection->dialler, RMSG_CAUSE_NO_RESOURCES, "out of memory");
	dial_end_round(connection);
}

static void launch(struct rmsg_connection *connection, const struct link_ops *ops,
		   const struct ip_endpoint *peer)
{
	struct channel *channel = channel_create(connection->messenger, ops, connection->loop);

	if (!channel) {
		fail_for_memory(connection);
		return;
	}
	connection->candidate = channel;
	channel->connection = connection;
	channel->dialled = true;
	channel->transport = connection->dialler.transport;
	channel->link.peer = *peer;
	channel->link.choice = connection->dialler.choice;
	channel->link.affinity = greet_affinity(connection);
	connection->dialler.launched_at = loop_now(connection->loop);
	dial_plan(connection, SILENCE_MIN);
	channel_start(channel);
	ops->dial(&channel->link);
}

static const struct link_ops *transport_to_try(const struct rmsg_connection *connection)
{
	return connection->messenger->site.transports[connection->dialler.transport];
}

static void look_up(struct job *job)
{
	struct lookup *lookup = container_of(job, struct lookup, job);

	lookup->found.port = lookup->name.port;
	lookup->code = platform_lookup(lookup->name.host, lookup->prefer_v4, &lookup->found.addr);
}

static void looked_up(struct job *job)
{
	struct lookup *lookup = container_of(job, struct lookup, job);
	struct rmsg_connection *connection = lookup->connection;
	char detail[LINK_DETAIL_MAX];

	if (connection) {
		struct dialler *dialler = &connection->dialler;

		dialler->lookup = NULL;
		if (lookup->code) {
			snprintf(detail, sizeof(detail), "no such host or interface: %s",
				 lookup->name.host);
			note_failure(dialler, RMSG_CAUSE_UNREACHABLE, detail);
			dialler->dead |= 1U << dialler->address;
			dial_plan(connection, 0);
		} else {
			launch(connection, transport_to_try(connection), &lookup->found);
		}
	}
	free(lookup);
}

static void attempt(struct rmsg_connection *connection, const struct ip_host_port *address)
{
	struct ip_endpoint peer = { .port = address->port };
	struct lookup *lookup;

	if (!ip_parse(address->host, &peer.addr)) {
		launch(connection, transport_to_try(connection), &peer);
		return;
	}
	lookup = malloc(sizeof(*lookup));
	if (!lookup) {
		fail_for_memory(connection);
		return;
	}
	*lookup = (struct lookup){
		.job = { .work = look_up, .done = looked_up },
		.connection = connection,
		.name = *address,
		.prefer_v4 = connection_settings(connection)->bind_ipv4,
	};
	connection->dialler.lookup = lookup;
	loop_submit(connection->loop, &lookup->job);
}

static bool is_worth_trying(const struct rmsg_connection *connection)
{
	const struct link_site *site = &connection->messenger->site;
	const struct link_ops *ops = transport_to_try(connection);
	unsigned int transport = connection->dialler.transport;

	/* The best transport may have a better path of its own; the fallback has only one. */
	if (dial_is_settled(connection) && transport)
		return false;
	return site->transport_count == 1 || !ops->is_available || ops->is_available(site);
}

/* With a type alone for a name, another address may be another daemon's, and no better path. */
static bool is_someone_else(const struct rmsg_connection *connection)
{
	return dial_is_settled(connection) && !strchr(connection->key.name, '.') &&
	       connection->dialler.address != connection->dialler.open_address;
}

static void rewind_round(struct dialler *dialler)
{
	dialler->stale = false;
	dialler->transport = dialler->address = 0;
	dialler->choice = (struct link_choice){ 0 };
	dialler->dead = dialler->refused = 0;
	dialler->cause = RMSG_CAUSE_NONE;
}

/* A change shifts the ports under a round, which may then have skipped a good one. */
static void leave_transport(struct dialler *dialler)
{
	if (dialler->stale && !dialler->restarted && !dialler->transport) {
		dialler->restarted = true;
		rewind_round(dialler);
		return;
	}
	dialler->transport++;
	dialler->address = 0;
}

static void continue_round(struct rmsg_connection *connection)
{
	struct dialler *dialler = &connection->dialler;
	struct ip_host_port address;

	while (dialler->transport < connection->messenger->site.transport_count) {
		if (!is_worth_trying(connection) ||
		    dialler->address >= read_address(connection, dialler->address, &address)) {
			leave_transport(dialler);
		} else if (dialler->dead & 1U << dialler->address || is_someone_else(connection)) {
			dialler->address++;
		} else {
			attempt(connection, &address);
			return;
		}
	}
	dial_end_round(connection);
}

/*
 * TCP would repeat its request ever more slowly, until the link's deadline. That is too long if
 * there is another address, or reason to think that a fresh request would be answered.
 */
static void check_silence(struct rmsg_connection *connection)
{
	struct dialler *dialler = &connection->dialler;
	struct rmsg_link *link = &connection->candidate->link;
	uint64_t limit = MAX(SILENCE_MIN << dialler->failed_rounds, dialler->set_up_time);
	uint64_t waited = loop_now(connection->loop) - dialler->launched_at;
	struct ip_host_port unused;

	if (!link->unanswered)
		return;
	if (dialler->stale)
		limit = MIN(limit, SILENCE_AFTER_CHANGE);
	else if (!is_urgent(connection) && read_address(connection, 0, &unused) == 1)
		return;
	if (waited < limit)
		dial_plan(connection, limit - waited);
	else
		link_fail(link, link->cause, "%s within %.2g s", link->detail, in_seconds(limit));
}

static void on_retry(struct timer *timer)
{
	struct dialler *dialler = container_of(timer, struct dialler, retry);
	struct rmsg_connection *connection = container_of(dialler, struct rmsg_connection, dialler);

	if (connection->candidate) {
		check_silence(connection);
		return;
	}
	if (!dialler->in_round) {
		dialler->in_round = true;
		dialler->restarted = false;
		connection->readdressed = false;
		rewind_round(dialler);
	}
	if (connection->to_self)
		launch(connection, &self_link_ops, &(struct ip_endpoint){ 0 });
	else
		continue_round(connection);
}

void dial_init(struct rmsg_connection *connection)
{
	connection->dialler.retry.fire = on_retry;
}

void dial_attempt_failed(struct rmsg_connection *connection)
{
	struct dialler *dialler = &connection->dialler;
	struct channel *channel = connection->candidate;
	const struct rmsg_link *link = &channel->link;
	/* rdma_cm needs no TCP, so its silence on one port says nothing of the next. */
	bool other_port = link->ops->door == DOOR_RDMA_CM && link->has_next;
	/* Whoever lacks the key may be a stranger at this address, and the peer at the next. */
	bool absent = link->cause == RMSG_CAUSE_REFUSED || link->cause == RMSG_CAUSE_AUTH_FAILED ||
		      (link->cause == RMSG_CAUSE_UNREACHABLE &&
		       !(other_port && channel->state == CHANNEL_CONNECTING));

	connection->candidate = NULL;
	channel_close(channel);
	loop_timer_cancel(connection->loop, &dialler->retry);
	note_failure(dialler, link->cause, link->detail);
	/* If the path worked and the handshake did not, another path would do no better. */
	if (connection->to_self || (channel->state != CHANNEL_CONNECTING && !absent)) {
		dial_end_round(connection);
		return;
	}
	if (absent && (link->ops->door || channel->transport + 1U == link->site->transport_count)) {
		dialler->dead |= 1U << dialler->address;
		dialler->refused |= (uint32_t)(link->cause == RMSG_CAUSE_REFUSED)
				    << dialler->address;
	}
	if (link->has_next && !absent) {
		dialler->choice = link->next;
	} else {
		dialler->choice = (struct link_choice){ 0 };
		dialler->address++;
	}
	continue_round(connection);
}
