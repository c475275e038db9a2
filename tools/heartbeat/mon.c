/* The monitor daemon: sessions with OSDs, and the map that it sends them. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "heartbeat/address.h"
#include "heartbeat/harness.h"
#include "heartbeat/mailbox.h"
#include "heartbeat/monitor.h"

#define TICK_SECONDS 0.5
/* OSDs boot one by one, so the hosts are counted only once the map has been still for a while. */
#define SETTLED_TICKS 4

struct session {
	LIST_ENTRY(session) list;
	struct rmsg_connection *connection;
	struct osd_info osd;
	/* Of the last map that it was sent. */
	uint32_t epoch;
	bool needs_map;
};

struct mon {
	struct daemon daemon;
	struct mailbox mailbox;
	struct event *tick;
	struct monitor monitor;
	LIST_HEAD(, session) sessions;
	bool must_rule;
	uint32_t settled_epoch;
	unsigned int settled_ticks;
	/* What has been said of each id. */
	struct {
		bool up : 1;
		bool spared : 1;
	} said[OSD_ID_MAX + 1];
};

static struct session *find_session(const struct mon *mon, int id, uint64_t nonce)
{
	struct session *session;

	LIST_FOREACH(session, &mon->sessions, list)
		if (session->osd.id == id && session->osd.nonce[FRONT] == nonce)
			return session;
	return NULL;
}

static void end_session(struct session *session)
{
	LIST_REMOVE(session, list);
	rmsg_connection_set_user(session->connection, NULL);
	rmsg_connection_release(session->connection);
	free(session);
}

static json_t *change_json(const struct mon *mon, const struct osd_info *osd, const char *reason)
{
	return json_pack("{si ss sI ss si}", "osd", osd->id, "reason", reason, "epoch",
			 (json_int_t)mon->monitor.map.epoch, "host", osd->host, "pid", osd->pid);
}

static void say_up(struct mon *mon, const struct osd_info *osd, const char *reason)
{
	mon->said[osd->id].up = true;
	mon->said[osd->id].spared = false;
	daemon_event(&mon->daemon, "osd_up",
		     object_with(change_json(mon, osd, reason),
				 json_pack("{ss ss}", "front", osd->addresses[FRONT], "back",
					   osd->addresses[BACK])));
}

static void mark_down(struct mon *mon, const struct osd_info *osd, const char *reason, json_t *more)
{
	monitor_mark_down(&mon->monitor, osd->id);
	daemon_event(&mon->daemon, "osd_down", object_with(change_json(mon, osd, reason), more));
}

static void spare(struct mon *mon, int id, const char *reason)
{
	if (!mon->said[id].spared)
		rmsg_log(mon->daemon.context, RMSG_LOG_WARNING,
			 "osd.%d stays up in the map, or under 30%% of the OSDs would be up: %s",
			 id, reason);
	mon->said[id].spared = true;
}

static void rule_on(struct mon *mon, const struct osd_info *osd)
{
	struct verdict verdict;
	enum ruling ruling = monitor_rule(&mon->monitor, osd->id, &verdict);
	char reason[FAILURE_TEXT_MAX + 16 + VERDICT_REPORTERS_MAX * 12];
	json_t *reporters;
	size_t len;

	if (ruling == RULING_NONE)
		return;
	len = strlen(failure_describe(&verdict.failure, reason));
	reporters = json_array();
	for (size_t i = 0; i < verdict.reporter_count && i < VERDICT_REPORTERS_MAX; i++) {
		len += (size_t)snprintf(reason + len, sizeof(reason) - len, ", %sosd.%d",
					i ? "" : "reported by ", verdict.reporters[i]);
		json_array_append_new(reporters, json_integer(verdict.reporters[i]));
	}
	if (ruling == RULING_SPARED)
		spare(mon, osd->id, reason);
	else
		mark_down(mon, osd, reason,
			  json_pack("{ss ss sO}", "cause",
				    failure_cause_name(verdict.failure.cause), "network",
				    networks_name(verdict.failure.networks), "reporters",
				    reporters));
	json_decref(reporters);
}

static struct session *begin_session(struct mon *mon, struct rmsg_connection *connection,
				     const struct osd_info *osd)
{
	struct session *session = calloc(1, sizeof(*session));
	struct session *earlier = find_session(mon, osd->id, osd->nonce[FRONT]);
	struct rmsg_connection_status status;

	if (!session)
		return NULL;
	if (earlier)
		end_session(earlier);
	session->osd = *osd;
	status_read(connection, &status);
	for (size_t network = 0; network < NETWORKS; network++)
		address_resolve_wildcard(session->osd.addresses[network], status.peer_address);
	session->connection = rmsg_connection_retain(connection);
	rmsg_connection_set_user(connection, session);
	LIST_INSERT_HEAD(&mon->sessions, session, list);
	return session;
}

static int take_hello(struct mon *mon, struct rmsg_connection *connection, json_t *body)
{
	struct session *session = rmsg_connection_user(connection);
	const struct osd_info *known;
	struct hello hello;
	int err = hello_decode(body, &hello);

	if (err)
		return err;
	err = monitor_adopt(&mon->monitor, &hello.map);
	map_clear(&hello.map);
	if (!session)
		session = begin_session(mon, connection, &hello.osd);
	if (err || !session)
		return -ENOMEM;
	session->needs_map = true;
	known = map_find(&mon->monitor.map, session->osd.id);
	if (known && known->up && same_instance(known, &session->osd) && !mon->said[known->id].up)
		say_up(mon, known, "was up before the monitor started");
	return 0;
}

/* Returns whether the id is free now. If not, the claimant asks again. */
static bool challenge(struct mon *mon, const struct osd_info *holder, const struct osd_info *claim)
{
	struct session *session = find_session(mon, holder->id, holder->nonce[FRONT]);

	if (session) {
		control_send(session->connection, MSG_PROBE, claim->nonce[FRONT], NULL);
		return false;
	}
	mark_down(mon, holder, "replaced by a new instance",
		  json_pack("{ss}", "cause", "replaced"));
	return true;
}

static int take_boot(struct mon *mon, struct session *session, uint32_t epoch)
{
	const struct osd_info *osd = &session->osd, *known = map_find(&mon->monitor.map, osd->id);
	enum admission admission = monitor_admit(&mon->monitor, osd, epoch);
	const char *reason = "boot";

	if (admission == ADMIT_TAKEN ? !challenge(mon, known, osd) : admission != ADMIT)
		return 0;
	if (known)
		reason = same_instance(known, osd) ? "healthy again" : "restarted";
	if (monitor_mark_up(&mon->monitor, osd))
		return -ENOMEM;
	say_up(mon, osd, reason);
	/* One more OSD up may be what a spared one was waiting for. */
	mon->must_rule = true;
	return 0;
}

static bool holds_its_id(const struct mon *mon, const struct session *session)
{
	const struct osd_info *known = map_find(&mon->monitor.map, session->osd.id);

	return known && known->up && same_instance(known, &session->osd);
}

static void take_probe(struct mon *mon, const struct session *holder, uint64_t nonce)
{
	struct session *claimant = find_session(mon, holder->osd.id, nonce);
	json_t *body;

	if (!claimant || claimant == holder || !holds_its_id(mon, holder))
		return;
	rmsg_log(mon->daemon.context, RMSG_LOG_WARNING,
		 "turned away a second osd.%d: the first still answers", holder->osd.id);
	body = osd_encode(&holder->osd);
	control_send(claimant->connection, MSG_ID_TAKEN, 0, body);
	json_decref(body);
}

static void take_goodbye(struct mon *mon, const struct session *session)
{
	if (!holds_its_id(mon, session))
		return;
	if (monitor_can_lose_one(&mon->monitor))
		mark_down(mon, &session->osd, "shut down", json_pack("{ss}", "cause", "shutdown"));
	else
		spare(mon, session->osd.id, "shut down");
}

static int take_failures(struct mon *mon, const struct session *session, json_t *body)
{
	struct failure *failures;
	size_t count;
	int err = failures_decode(body, &failures, &count);

	if (err)
		return err;
	err = monitor_set_reports(&mon->monitor, &session->osd, failures, count);
	free(failures);
	mon->must_rule |= count > 0;
	return err;
}

static void take_message(struct mon *mon, const struct note *note)
{
	struct session *session = rmsg_connection_user(note->connection);
	json_t *body = note_json(note);
	int err = 0;

	if (note->type == MSG_HELLO)
		err = take_hello(mon, note->connection, body);
	else if (session && note->type == MSG_BOOT)
		err = take_boot(mon, session, (uint32_t)note->tid);
	else if (session && note->type == MSG_FAILURES)
		err = take_failures(mon, session, body);
	else if (session && note->type == MSG_PROBE)
		take_probe(mon, session, note->tid);
	else if (session && note->type == MSG_GOODBYE)
		take_goodbye(mon, session);
	json_decref(body);
	if (!err)
		return;
	rmsg_log(mon->daemon.context, RMSG_LOG_WARNING, "dropping an OSD's connection: %s",
		 strerror(-err));
	rmsg_connection_mark_down(note->connection);
}

static void take_note(void *arg, const struct note *note)
{
	struct session *session = rmsg_connection_user(note->connection);
	struct mon *mon = arg;

	if (note->kind == NOTE_MESSAGE) {
		take_message(mon, note);
	} else if (note->kind == NOTE_CLOSED && session) {
		/* It could no longer withdraw them, and repeats them when it is back. */
		monitor_set_reports(&mon->monitor, &session->osd, NULL, 0);
		end_session(session);
	}
}

/* A map that cannot be sent now goes at the next tick. */
static void publish(struct mon *mon)
{
	const struct osd_map *map = &mon->monitor.map;
	struct session *session;
	json_t *body = NULL;

	LIST_FOREACH(session, &mon->sessions, list) {
		if (!session->needs_map && session->epoch == map->epoch)
			continue;
		if (!body)
			body = map_encode(map);
		session->needs_map = !body || control_send(session->connection, MSG_MAP, 0, body);
		session->epoch = map->epoch;
	}
	json_decref(body);
}

static void decide(void *arg)
{
	struct mon *mon = arg;

	for (size_t i = 0; mon->must_rule && i < mon->monitor.map.count; i++)
		rule_on(mon, &mon->monitor.map.osds[i]);
	mon->must_rule = false;
	publish(mon);
}

static void check_reporters(struct mon *mon)
{
	size_t possible = monitor_possible_reporters(&mon->monitor);

	if (!map_count_up(&mon->monitor.map) || possible >= mon->monitor.min_reporters)
		return;
	rmsg_log(mon->daemon.context, RMSG_LOG_WARNING,
		 "mon_osd_min_down_reporters is %zu, but an OSD can have reporters on only %zu "
		 "distinct %s: a silent OSD will stay up until it refuses a connection. Add OSDs, "
		 "give each its own `host`, or lower the option",
		 mon->monitor.min_reporters, possible, mon->monitor.by_host ? "host(s)" : "OSD(s)");
}

static void on_tick(evutil_socket_t fd, short what, void *arg)
{
	struct mon *mon = arg;

	(void)fd, (void)what;
	if (mon->settled_epoch != mon->monitor.map.epoch) {
		mon->settled_epoch = mon->monitor.map.epoch;
		mon->settled_ticks = 0;
	} else if (++mon->settled_ticks == SETTLED_TICKS) {
		check_reporters(mon);
	}
	publish(mon);
	timer_set(mon->tick, TICK_SECONDS);
}

/* mon_host may also list addresses that are not this host's. */
static int bind_mon_host(struct rmsg_messenger *messenger, const char *list,
			 struct rmsg_error *error)
{
	char address[RMSG_ADDRESSES_MAX];
	bool bound = false;

	while (address_next_monitor(&list, address)) {
		int err = rmsg_messenger_bind(messenger, address, error);

		if (err && err != -EADDRNOTAVAIL)
			return err;
		bound |= !err;
	}
	return bound ? 0 : -EADDRNOTAVAIL;
}

static int start_messenger(struct mon *mon, const struct rmsg_conf *conf, const char *listen)
{
	struct rmsg_messenger_attr attr = { .size = sizeof(attr),
					    .dispatcher = &mailbox_dispatcher,
					    .dispatcher_arg = &mon->mailbox.slots[FRONT] };
	struct rmsg_messenger *messenger;
	struct rmsg_error error = { "" };
	int err = rmsg_messenger_create(mon->daemon.context, &attr, &messenger, &error);

	if (!err)
		err = rmsg_messenger_set_policy(messenger, NULL, RMSG_POLICY_STATELESS_SERVER,
						&error);
	if (!err && listen)
		err = rmsg_messenger_bind(messenger, listen[0] ? listen : NULL, &error);
	else if (!err)
		err = bind_mon_host(messenger, rmsg_conf_get(conf, "mon_host"), &error);
	if (!err)
		err = rmsg_messenger_start(messenger, &error);
	if (err)
		return daemon_status(err, &error);
	mon->monitor.map.origin = rmsg_messenger_nonce(messenger);
	daemon_event(&mon->daemon, "started",
		     json_pack("{ss si ss}", "name", rmsg_messenger_name(messenger), "pid",
			       getpid(), "addresses", rmsg_messenger_addresses(messenger)));
	return 0;
}

static int serve(struct mon *mon, struct rmsg_conf *conf, const char *listen)
{
	int status = mailbox_open(&mon->mailbox, mon->daemon.base);

	mon->monitor.min_reporters = (size_t)option_integer(conf, "mon_osd_min_down_reporters");
	mon->monitor.by_host =
		strcmp(rmsg_conf_get(conf, "mon_osd_reporter_subtree_level"), "osd") != 0;
	mon->tick = evtimer_new(mon->daemon.base, on_tick, mon);
	if (!status && !mon->tick)
		status = daemon_out_of_memory();
	if (!status)
		status = daemon_start_context(&mon->daemon, conf);
	if (!status)
		status = start_messenger(mon, conf, listen);
	if (status)
		return status;
	timer_set(mon->tick, TICK_SECONDS);
	event_base_dispatch(mon->daemon.base);
	daemon_event(&mon->daemon, "summary",
		     json_pack("{sI sI sI so}", "epoch", (json_int_t)mon->monitor.map.epoch, "osds",
			       (json_int_t)mon->monitor.map.count, "up",
			       (json_int_t)map_count_up(&mon->monitor.map), "counters",
			       counters_json(mon->daemon.context)));
	return 0;
}

int mon_run(struct rmsg_conf *conf, bool json, const char *listen)
{
	struct mon *mon = calloc(1, sizeof(*mon));
	int status;

	if (!mon)
		return daemon_out_of_memory();
	mon->mailbox = (struct mailbox){ .take = take_note, .drained = decide, .arg = mon };
	status = daemon_open(&mon->daemon, json);
	if (!status)
		status = serve(mon, conf, listen);
	daemon_stop_context(&mon->daemon);
	for (struct session *session = LIST_FIRST(&mon->sessions), *next; session; session = next) {
		next = LIST_NEXT(session, list);
		end_session(session);
	}
	mailbox_close(&mon->mailbox);
	event_dispose(mon->tick);
	monitor_clear(&mon->monitor);
	daemon_close(&mon->daemon);
	free(mon);
	return status;
}
