/* An OSD's side of its session with the monitor. Each new link starts the session afresh. */
#include <math.h>
#include <stdio.h>

#include "heartbeat/osd.h"

#define BOOT_RETRY_SECONDS 0.5
/* After an outage the monitor may be back before the peers are: time for them to redial. */
#define QUIET_SECONDS 2.0

static const struct link_label mon_label = { .peer = -1 };

static void say_hello(struct osd *osd)
{
	json_t *body = hello_encode(&osd->self, &osd->map);

	if (!body || control_send(osd->mon.connection, MSG_HELLO, 0, body))
		link_drop(&osd->mon);
	json_decref(body);
}

void mon_catch_up(struct osd *osd, int peer, uint32_t epoch)
{
	if (epoch <= osd->map.epoch || epoch == osd->died_epoch)
		return;
	osd->died_epoch = epoch;
	osd_event(osd, "you_died", json_pack("{si sI}", "peer", peer, "epoch", (json_int_t)epoch));
	if (link_is_open(&osd->mon))
		say_hello(osd);
	else if (osd->mon.connection)
		rmsg_connection_redial(osd->mon.connection);
}

static void follow_own_entry(struct osd *osd, double now)
{
	const struct osd_info *entry = map_find(&osd->map, osd->self.id);
	bool ours = entry && same_instance(entry, &osd->self), was_up = osd->self.up;

	osd->self.up = ours && entry->up;
	if (osd->self.up && !was_up) {
		/* Rounds left open by its own outage are not the peers' fault. */
		peers_excuse(osd, INFINITY, now);
		osd->down_at = 0;
		osd->stalled = false;
		osd_event(osd, "booted", json_pack("{sI}", "epoch", (json_int_t)entry->since));
	} else if (ours && !entry->up && entry->since != osd->down_epoch) {
		osd->down_at = now;
		osd->down_epoch = entry->since;
		osd->next_round = now;
		osd_event(osd, "marked_down", json_pack("{sI}", "epoch", (json_int_t)entry->since));
	}
}

static void take_map(struct osd *osd, json_t *body, double now)
{
	struct osd_map map;

	if (map_decode(body, &map)) {
		rmsg_log(osd->daemon.context, RMSG_LOG_WARNING, "cannot read the monitor's map");
		return;
	}
	map_clear(&osd->map);
	osd->map = map;
	osd->reports_changed |= !osd->subscribed;
	osd->subscribed = true;
	follow_own_entry(osd, now);
	peers_update(osd, now);
}

static void take_refusal(struct osd *osd, json_t *body)
{
	struct osd_info holder;

	if (osd_decode(body, &holder))
		return;
	osd->exit_status = cli_fail(
		CLI_FAILED,
		"osd.%d is already running, as pid %d on host %s at %s. Stop that one, or give "
		"this one another id with -n osd.N",
		holder.id, holder.pid, holder.host, holder.addresses[FRONT]);
	event_base_loopbreak(osd->daemon.base);
}

static void take_message(struct osd *osd, const struct note *note, double now)
{
	json_t *body = note_json(note);

	if (note->type == MSG_MAP)
		take_map(osd, body, now);
	else if (note->type == MSG_PROBE)
		control_send(note->connection, MSG_PROBE, note->tid, NULL);
	else if (note->type == MSG_ID_TAKEN)
		take_refusal(osd, body);
	json_decref(body);
}

void mon_take_note(struct osd *osd, const struct note *note, double now)
{
	if (osd->leaving) {
		if (note->kind != NOTE_MESSAGE)
			event_base_loopbreak(osd->daemon.base);
	} else if (note->kind == NOTE_MESSAGE) {
		take_message(osd, note, now);
	} else if (note->kind == NOTE_OPEN) {
		link_opened(osd, &osd->mon, mon_label);
		osd->subscribed = false;
		if (osd->self.up)
			osd->quiet_until = now + QUIET_SECONDS;
		say_hello(osd);
	} else if (note->kind != NOTE_REFUSED) {
		if (link_failed(osd, &osd->mon, mon_label, note->cause, note->body))
			osd->subscribed = false;
		if (note->kind == NOTE_CLOSED)
			link_drop(&osd->mon);
	}
}

/* The whole list goes each time, so that a withdrawal cannot be lost with a link. */
static void send_failures(struct osd *osd, double now)
{
	json_t *list = json_array();
	const struct peer *peer;

	osd->next_report = INFINITY;
	LIST_FOREACH(peer, &osd->peers, list) {
		bool held = !peer->failure.immediate && now < osd->quiet_until;

		if (!peer->failure.cause)
			continue;
		osd->next_report = fmin(osd->next_report,
					held ? osd->quiet_until : now + osd->report_interval);
		if (!held)
			json_array_append_new(list, failure_encode(&peer->failure));
	}
	osd->reports_changed = !list || control_send(osd->mon.connection, MSG_FAILURES, 0, list);
	json_decref(list);
}

double mon_step(struct osd *osd, double now)
{
	if (!osd->mon.connection) {
		osd->subscribed = false;
		link_dial(osd, &osd->mon, FRONT,
			  &(struct rmsg_peer){ .name = "mon", .addresses = osd->mon_addresses });
	}
	if (!osd->subscribed)
		return INFINITY;
	if (!osd->self.up && now >= osd->next_boot &&
	    (osd->down_at <= 0 || peers_allow_boot(osd, now))) {
		control_send(osd->mon.connection, MSG_BOOT, osd->map.epoch, NULL);
		osd->next_boot = now + BOOT_RETRY_SECONDS;
	}
	if (osd->reports_changed || now >= osd->next_report)
		send_failures(osd, now);
	return osd->next_report;
}

bool mon_say_goodbye(struct osd *osd)
{
	osd->leaving = true;
	if (!link_is_open(&osd->mon) || control_send(osd->mon.connection, MSG_GOODBYE, 0, NULL))
		return false;
	rmsg_connection_close(osd->mon.connection);
	return true;
}
