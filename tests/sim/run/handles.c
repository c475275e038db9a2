/* Connections: what a daemon does to them, and which callbacks they may then give. */
#include <errno.h>
#include <string.h>

#include "tests/sim/run/run.h"

void excuse(const struct node *a, const struct node *b)
{
	run.excused[a->index][b->index] = run.excused[b->index][a->index] = true;
}

static bool is_excused(const struct handle *handle)
{
	return run.excused[handle->daemon->node->index][handle->peer->index];
}

static struct node *node_named(const char *name)
{
	for (size_t i = 0; i < run.node_count; i++)
		if (!strcmp(run.nodes[i].name, name))
			return &run.nodes[i];
	sim_fail("a connection names an unknown peer, \"%s\"", name);
}

static struct handle *handle_of(struct daemon *daemon, struct rmsg_connection *connection)
{
	struct rmsg_connection_status status = { .size = sizeof(status) };
	struct handle *handle = rmsg_connection_user(connection);

	if (handle)
		return handle;
	require(!rmsg_connection_get_status(connection, &status), "a connection has no status");
	handle = sim_alloc(sizeof(*handle));
	handle->id = ++run.handle_count;
	handle->connection = rmsg_connection_retain(connection);
	handle->daemon = daemon;
	handle->peer = node_named(status.peer_name);
	handle->lossless = daemon->node->is_osd && handle->peer->is_osd ? run.osds_lossless :
									  run.clients_lossless;
	rmsg_connection_set_user(connection, handle);
	cds_list_add_tail(&handle->in_run, &run.handles);
	sim_trace("c%u is a connection with %s", handle->id, handle->peer->name);
	return handle;
}

struct handle *handle_connect(struct daemon *daemon, struct node *peer)
{
	struct rmsg_peer wanted = { sizeof(wanted), peer->name, 0, peer->addresses, NULL };
	struct rmsg_connection *connection;
	struct rmsg_error error;
	struct handle *handle;
	int code;

	if (peer->daemon && !run.quiet && sim_one_in(6))
		wanted.nonce = peer->daemon->nonce;
	run.calling = true;
	code = rmsg_connect(daemon->messenger, &wanted, &connection, &error);
	run.calling = false;
	if ((code == -ENOMEM && run.disturbed) || (code == -ESHUTDOWN && daemon->stopping))
		return NULL;
	/* The connection to that peer is still closing. */
	if (code == -EBUSY && run.excused[daemon->node->index][peer->index])
		return NULL;
	require(!code, "rmsg_connect gave %d: %s", code, error.text);
	handle = handle_of(daemon, connection);
	require(!handle->closed && !handle->marked_down, "rmsg_connect gave c%u, which has ended",
		handle->id);
	if (wanted.nonce)
		handle->instance = wanted.nonce;
	rmsg_connection_release(connection);
	return handle;
}

static void act(struct handle *handle, void (*call)(struct rmsg_connection *), const char *name)
{
	sim_trace("c%u: %s", handle->id, name);
	run.calling = true;
	call(handle->connection);
	run.calling = false;
}

void handle_mark_down(struct handle *handle)
{
	excuse(handle->daemon->node, handle->peer);
	handle->marked_down = true;
	act(handle, rmsg_connection_mark_down, "mark down");
}

void handle_close(struct handle *handle)
{
	excuse(handle->daemon->node, handle->peer);
	handle->closing = true;
	act(handle, rmsg_connection_close, "close");
}

void handle_pause(struct handle *handle, bool paused, bool from_callback)
{
	handle->paused = paused;
	handle->grace = !from_callback;
	act(handle, paused ? rmsg_connection_pause : rmsg_connection_resume,
	    paused ? "pause" : "resume");
}

void handle_check_callback(const struct handle *handle, const char *name)
{
	require(!run.calling, "`%s` of c%u ran inside a library call", name, handle->id);
	require(!handle->closed, "`%s` of c%u came after `closed`", name, handle->id);
	require(!handle->daemon->messenger_stopped, "`%s` of c%u came after its messenger stopped",
		name, handle->id);
}

static struct handle *called(void *daemon, struct rmsg_connection *connection, const char *name)
{
	struct handle *handle = handle_of(daemon, connection);

	handle_check_callback(handle, name);
	return handle;
}

static void on_call(void *arg, struct rmsg_connection *connection)
{
	struct handle *handle = called(arg, connection, "call");

	require(handle->open_calls--, "a call on c%u ran twice", handle->id);
	handle_indulge(handle);
}

void handle_call(struct handle *handle)
{
	run.calling = true;
	handle->open_calls += !rmsg_connection_call(handle->connection, on_call, handle->daemon);
	run.calling = false;
}

void handle_indulge(struct handle *handle)
{
	uint64_t whim = sim_between(0, 99);

	if (!run.whims || whim >= 25)
		return;
	run.whims--;
	if (whim == 0 && run.may_close)
		handle_mark_down(handle);
	else if (whim == 1 && run.may_close)
		handle_close(handle);
	else if (whim == 2 && handle->peer->is_osd)
		handle_connect(handle->daemon, handle->peer);
	else if (whim == 3)
		handle_pause(handle, !handle->paused, true);
	else
		ledger_send(handle, (unsigned int)sim_between(0, LANES - 1), ledger_random_size());
}

static bool may_end(const struct handle *handle, enum rmsg_cause cause)
{
	switch (cause) {
	case RMSG_CAUSE_CLOSED:
		return handle->marked_down || handle->closing || is_excused(handle);
	case RMSG_CAUSE_SHUTDOWN:
		return handle->daemon->stopping;
	case RMSG_CAUSE_IDLE:
		return run.short_timeouts;
	case RMSG_CAUSE_EXPIRED:
	case RMSG_CAUSE_PEER_RESET:
	case RMSG_CAUSE_PEER_CLOSED:
		if (run.short_timeouts || is_excused(handle))
			return true;
		break;
	default:
		break;
	}
	return !handle->lossless && (run.disturbed || is_excused(handle) || run.short_timeouts);
}

void handle_check_end(const struct handle *handle, enum rmsg_cause cause)
{
	require(cause != RMSG_CAUSE_NONE && may_end(handle, cause),
		"the %s session of c%u ended as %s, with no reason to",
		handle->lossless ? "lossless" : "lossy", handle->id, rmsg_cause_name(cause));
}

static void on_message(void *arg, struct rmsg_connection *connection,
		       const struct rmsg_message *message)
{
	struct handle *handle = called(arg, connection, "message");

	require(!handle->marked_down, "c%u gave a message after its mark-down", handle->id);
	require(!handle->paused || handle->grace--, "c%u gave a message while paused", handle->id);
	ledger_receive(handle, message);
	if (run.whims && sim_one_in(8))
		ledger_keep(handle->daemon, message);
	handle_indulge(handle);
}

static void on_open(void *arg, struct rmsg_connection *connection, unsigned int firsts)
{
	struct handle *handle = called(arg, connection, "connect or accept");
	uint64_t session = rmsg_connection_session(connection);

	sim_trace("c%u is open", handle->id);
	require(firsts == ((handle->open_session ? 0U : RMSG_FIRST_OF_CONNECTION) |
			   (handle->open_session == session ? 0U : RMSG_FIRST_OF_SESSION)),
		"c%u opened with the firsts %u", handle->id, firsts);
	handle->open_session = session;
	handle_indulge(handle);
}

static void on_fault(void *arg, struct rmsg_connection *connection, enum rmsg_cause cause,
		     const char *detail)
{
	struct handle *handle = called(arg, connection, "fault");

	sim_trace("c%u has a fault, %s: %s", handle->id, rmsg_cause_name(cause), detail);
	require(*detail, "a fault of c%u has no detail", handle->id);
	require(run.disturbed || run.short_timeouts || is_excused(handle),
		"c%u had a fault in a healthy world: %s", handle->id, detail);
	require(cause != RMSG_CAUSE_PROTOCOL || sim_stats()->corruptions,
		"c%u blames the protocol, but nothing was corrupted: %s", handle->id, detail);
	require(cause != RMSG_CAUSE_CORRUPT || sim_stats()->corruptions,
		"c%u saw corruption that the network did not make: %s", handle->id, detail);
	totals->link_faults++;
	handle_indulge(handle);
}

/* One refusal marks an OSD down, so a fault of the network must never look like one. */
static void on_refused(void *arg, struct rmsg_connection *connection)
{
	struct handle *handle = called(arg, connection, "refused");

	require(handle->peer->has_been_down, "c%u was refused by %s, which has always listened",
		handle->id, handle->peer->name);
	handle_indulge(handle);
}

static void on_reset(void *arg, struct rmsg_connection *connection, enum rmsg_cause cause)
{
	struct handle *handle = called(arg, connection, "reset");

	sim_trace("c%u is reset: %s", handle->id, rmsg_cause_name(cause));
	handle_check_end(handle, cause);
	totals->resets++;
	handle_indulge(handle);
}

static void on_remote_reset(void *arg, struct rmsg_connection *connection)
{
	on_reset(arg, connection, RMSG_CAUSE_PEER_RESET);
}

static void on_writable(void *arg, struct rmsg_connection *connection, enum rmsg_priority priority)
{
	struct handle *handle = called(arg, connection, "writable");

	handle->awaits_writable &= ~(1U << (priority - RMSG_PRIORITY_LOW));
	handle_indulge(handle);
}

static void on_closed(void *arg, struct rmsg_connection *connection, enum rmsg_cause cause)
{
	struct handle *handle = called(arg, connection, "closed");

	sim_trace("c%u is closed: %s", handle->id, rmsg_cause_name(cause));
	require(!handle->open_sends && !handle->open_calls,
		"c%u closed before %u completions and %u calls", handle->id, handle->open_sends,
		handle->open_calls);
	handle_check_end(handle, cause);
	handle->closed = true;
	rmsg_region_release(handle->region);
	handle->region = NULL;
	handle_indulge(handle);
}

const struct rmsg_dispatcher handle_dispatcher = {
	.size = sizeof(handle_dispatcher),
	.message = on_message,
	.place = ledger_place,
	.connect = on_open,
	.accept = on_open,
	.fault = on_fault,
	.refused = on_refused,
	.reset = on_reset,
	.remote_reset = on_remote_reset,
	.writable = on_writable,
	.closed = on_closed,
};
