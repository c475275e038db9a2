/* Throttles that change at run time, and the checks of flow control that follow every step. */
#include <errno.h>
#include <stdlib.h>

#include "tests/sim/run/run.h"
#include "transport/connection/connection.h"

#define THROTTLE_OPTION "ms_dispatch_throttle_bytes"

void flow_start(struct daemon *daemon)
{
	daemon->bounds.largest_message = run.largest;
	daemon->bounds.throttle =
		strtoull(rmsg_conf_get(daemon->node->conf, THROTTLE_OPTION), NULL, 10);
}

void flow_change_throttle(struct daemon *daemon)
{
	static const char *const limits[] = { "1", "5000", "30000", "400000", "0" };
	const char *text = pick(limits);
	uint64_t limit = strtoull(text, NULL, 10);
	int code;

	if (daemon->bounds.throttle && (!limit || limit > daemon->bounds.throttle))
		daemon->bounds.throttle = limit;
	daemon_enter(daemon);
	sim_trace("sets its throttle to %s", text);
	run.calling = true;
	code = rmsg_context_set_option(daemon->context, THROTTLE_OPTION, text, NULL);
	run.calling = false;
	sim_leave();
	check_that(!code || (code == -ENOMEM && run.disturbed), "setting the throttle gave %d",
		   code);
}

void flow_limit_a_type(struct daemon *daemon)
{
	static const unsigned int byte_limits[] = { 0, 0, 1, 20000, 200000 };
	static const unsigned int message_limits[] = { 0, 0, 1, 5 };
	const char *type = sim_one_in(2) ? "osd" : "client";
	unsigned int bytes = pick(byte_limits);
	unsigned int messages = pick(message_limits);
	int code;

	daemon_enter(daemon);
	sim_trace("limits the type %s to %u bytes and %u messages", type, bytes, messages);
	run.calling = true;
	code = rmsg_messenger_set_throttle(daemon->messenger, type, bytes, messages, NULL);
	run.calling = false;
	sim_leave();
	check_that(!code || (code == -ENOMEM && run.disturbed), "limiting a type gave %d", code);
}

bool flow_has_debt(const struct handle *handle, unsigned int lane)
{
	return handle->connection->session.in[lane].debt;
}

/* A grant changes what senders see only when the callbacks for its frame have returned. */
bool flow_owes(const struct handle *handle, unsigned int lane)
{
	return handle->connection->sends.room.debt[send_account(lane, 0)];
}

/* With a throttle this small, the messages of a paused connection may be too large to park. */
bool flow_pause_may_fail_link(const struct handle *handle)
{
	return connection_is_paused(handle->connection) &&
	       handle->connection->local->throttle->limit &&
	       handle->connection->local->throttle->limit <= 2 * (uint64_t)MESSAGE_MAX;
}

static void check_daemon_memory(struct daemon *daemon)
{
	daemon->bounds.retained_on_debt = 0;
	for (size_t i = 0; i < run.kept_count; i++) {
		const struct record *record =
			tracker_record_of_type(rmsg_message_type(run.kept[i].message));

		if (run.kept[i].daemon == daemon && record->on_debt)
			daemon->bounds.retained_on_debt +=
				session_cost(record->lens[0] + record->lens[1] + record->lens[2]);
	}
	bounds_check(daemon->messenger, &daemon->bounds);
}

/* No byte is sent twice on one link if no lane's position ever moves back. */
static void check_nothing_is_resent(struct handle *handle)
{
	const struct session *session = &handle->connection->session;
	bool same_link = handle->connection->active && handle->cookie == session->cookie &&
			 handle->generation == session->open_generation;

	for (unsigned int lane = 0; lane < LANES; lane++) {
		uint64_t position = session->out[lane].next << 32 | session->out[lane].offset;

		check_that(!same_link || position >= handle->positions[lane],
			   "c%u sends bytes of lane %u twice on one link", handle->id, lane);
		handle->positions[lane] = position;
	}
	handle->cookie = session->cookie;
	handle->generation = session->open_generation;
}

static void check_senders_see_the_debts(const struct handle *handle)
{
	const struct session *session = &handle->connection->session;

	/* A frame that failed its link was read only in part, and the link is dropped next. */
	if (handle->connection->active && handle->connection->active->link.ended)
		return;
	for (unsigned int lane = 0; lane < LANES; lane++)
		check_that(flow_owes(handle, lane) ==
				   (session->peer_drain || session->out[lane].debt),
			   "the senders of c%u see an old debt on lane %u", handle->id, lane);
}

void flow_check(void)
{
	struct handle *handle;

	for (size_t i = 0; i < run.node_count; i++)
		if (run.nodes[i].daemon)
			check_daemon_memory(run.nodes[i].daemon);
	cds_list_for_each_entry(handle, &run.handles, in_run)
		if (!handle->closed) {
			check_nothing_is_resent(handle);
			check_senders_see_the_debts(handle);
		}
}
