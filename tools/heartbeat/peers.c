/* An OSD's peers: pinging them, answering them, and judging their silence. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "heartbeat/osd.h"

static int send_ping(const struct osd *osd, struct rmsg_connection *connection,
		     enum heartbeat_message type, const struct ping *ping)
{
	uint8_t bytes[PING_SIZE];
	struct rmsg_outgoing message = {
		.size = sizeof(message),
		.type = (uint16_t)type,
		.flags = RMSG_SEND_COPY,
		.priority = RMSG_PRIORITY_HIGH,
		.front = bytes,
		.front_len = sizeof(bytes),
		.data = osd->padding,
		.data_len = osd->padding_len,
	};

	ping_encode(ping, bytes);
	return rmsg_send(connection, &message);
}

void peers_on_message(void *arg, struct rmsg_connection *connection,
		      const struct rmsg_message *message)
{
	const struct mailbox_slot *slot = arg;
	const struct osd *osd = slot->mailbox->arg;
	struct ping ping;
	size_t len;
	const void *front = rmsg_message_front(message, &len);

	if (rmsg_message_type(message) == MSG_PING && !ping_decode(front, len, &ping))
		send_ping(osd, connection, MSG_PING_REPLY,
			  &(struct ping){ .from = osd->self.id, .stamp = ping.stamp });
	mailbox_dispatcher.message(arg, connection, message);
}

static struct ping own_ping(const struct osd *osd)
{
	return (struct ping){ osd->self.id, osd->map.epoch, osd->self.nonce[FRONT],
			      monotonic_ns() };
}

/* Nothing is queued on a link that is down: the ping sent when it opens answers for the round. */
static void ping_peer(struct osd *osd, struct peer *peer, enum network network)
{
	struct link *link = &peer->routes[network].link;
	struct ping ping = own_ping(osd);

	if (link_is_open(link) && !send_ping(osd, link->connection, MSG_PING, &ping))
		osd->pings[network]++;
}

static void begin_round(struct osd *osd, struct peer *peer, double now)
{
	for (enum network network = FRONT; network < NETWORKS; network++) {
		struct link *link = &peer->routes[network].link;
		char name[RMSG_NAME_MAX];

		if (!link->connection) {
			snprintf(name, sizeof(name), "osd.%d", peer->info.id);
			link_dial(
				osd, link, network,
				&(struct rmsg_peer){ .name = name,
						     .nonce = peer->info.nonce[network],
						     .addresses = peer->info.addresses[network] });
		}
		/* Failing even to dial is this host's fault. */
		if (!link->connection)
			continue;
		track_begin_round(&peer->health.on[network], now);
		ping_peer(osd, peer, network);
	}
}

void peers_begin_round(struct osd *osd, double now)
{
	struct peer *peer;

	LIST_FOREACH(peer, &osd->peers, list)
		begin_round(osd, peer, now);
}

static struct peer *find_peer(const struct osd *osd, int id)
{
	struct peer *peer;

	LIST_FOREACH(peer, &osd->peers, list)
		if (peer->info.id == id)
			return peer;
	return NULL;
}

static void remove_peer(struct osd *osd, struct peer *peer)
{
	osd->reports_changed |= peer->failure.cause != FAILURE_NONE;
	LIST_REMOVE(peer, list);
	for (size_t network = 0; network < NETWORKS; network++)
		link_drop(&peer->routes[network].link);
	free(peer);
}

static void add_peer(struct osd *osd, const struct osd_info *info, double now)
{
	struct peer *peer = calloc(1, sizeof(*peer));

	if (!peer) {
		rmsg_log(osd->daemon.context, RMSG_LOG_ERROR, "no memory to ping osd.%d", info->id);
		return;
	}
	peer->info = *info;
	LIST_INSERT_HEAD(&osd->peers, peer, list);
	begin_round(osd, peer, now);
}

void peers_update(struct osd *osd, double now)
{
	bool *chosen = calloc(osd->map.count + 1, sizeof(*chosen));

	if (!chosen) {
		rmsg_log(osd->daemon.context, RMSG_LOG_ERROR, "no memory to choose peers");
		return;
	}
	map_choose_peers(&osd->map, &osd->self, osd->min_peers, osd->min_reporters, chosen);
	for (struct peer *peer = LIST_FIRST(&osd->peers), *next; peer; peer = next) {
		const struct osd_info *info = map_find(&osd->map, peer->info.id);

		next = LIST_NEXT(peer, list);
		/* One that went down and came up between two maps starts with a clean record. */
		if (info && chosen[info - osd->map.osds] && same_instance(info, &peer->info) &&
		    info->since == peer->info.since)
			chosen[info - osd->map.osds] = false;
		else
			remove_peer(osd, peer);
	}
	for (size_t i = 0; i < osd->map.count; i++)
		if (chosen[i])
			add_peer(osd, &osd->map.osds[i], now);
	free(chosen);
}

void peers_clear(struct osd *osd)
{
	for (struct peer *peer = LIST_FIRST(&osd->peers), *next; peer; peer = next) {
		next = LIST_NEXT(peer, list);
		remove_peer(osd, peer);
	}
}

static void take_ping(struct osd *osd, const struct note *note, const struct ping *ping)
{
	const struct osd_info *sender = map_find(&osd->map, ping->from);
	struct peer *peer = find_peer(osd, ping->from);
	struct link *link = peer ? &peer->routes[note->network].link : NULL;
	struct ping answer = own_ping(osd);

	osd->answered[note->network]++;
	if (!sender || sender->nonce[FRONT] != ping->nonce)
		return;
	if (!sender->up && ping->epoch < sender->since)
		send_ping(osd, note->connection, MSG_YOU_DIED, &answer);
	/* Its ping got through, so there is no reason to wait out a backoff. */
	if (link && link->connection && !link->up)
		rmsg_connection_redial(link->connection);
}

static json_t *route_json(const struct peer *peer, enum network network)
{
	return json_pack("{si ss so}", "peer", peer->info.id, "network", network_name(network),
			 "rtt_ms", figure_json(peer->routes[network].round_trip * 1000));
}

static void take_reply(struct osd *osd, struct peer *peer, const struct note *note, uint64_t stamp)
{
	struct route *route = &peer->routes[note->network];
	double at = seconds_of(note->stamp),
	       gap = route->last_reply > 0 ? at - route->last_reply : NAN;
	bool was_slow = route->slow;

	osd->replies[note->network]++;
	track_reply(&peer->health.on[note->network], seconds_of(stamp));
	route->round_trip = seconds_of(note->stamp - stamp);
	means_add(&route->means, at, route->round_trip);
	if (!route->flowing || gap > 2 * osd->rules.interval)
		osd_event(osd, "pings_resumed",
			  object_with(route_json(peer, note->network),
				      json_pack("{so}", "gap_s", figure_json(gap))));
	route->flowing = true;
	route->last_reply = at;
	route->slow = osd->slow_after > 0 && route->round_trip > osd->slow_after;
	if (route->slow && !was_slow)
		osd_event(osd, "slow_ping",
			  object_with(route_json(peer, note->network),
				      json_pack("{so}", "threshold_ms",
						figure_json(osd->slow_after * 1000))));
}

/* `peer` is NULL on a connection that the other end dialled. */
static void take_message(struct osd *osd, struct peer *peer, const struct note *note)
{
	struct ping ping;

	if (ping_decode(note->body, note->len, &ping))
		return;
	if (note->type == MSG_PING)
		take_ping(osd, note, &ping);
	else if (peer && note->type == MSG_PING_REPLY && ping.stamp <= note->stamp)
		take_reply(osd, peer, note, ping.stamp);
	else if (peer && note->type == MSG_YOU_DIED)
		mon_catch_up(osd, peer->info.id, ping.epoch);
}

static void take_link_news(struct osd *osd, struct peer *peer, const struct note *note, double now)
{
	struct link_label label = { peer->info.id, note->network };
	struct track *track = &peer->health.on[note->network];
	struct route *route = &peer->routes[note->network];

	if (note->kind == NOTE_OPEN) {
		link_opened(osd, &route->link, label);
		track_fault(track, RMSG_CAUSE_NONE, now);
		ping_peer(osd, peer, note->network);
	} else if (note->kind == NOTE_REFUSED) {
		track_fault(track, RMSG_CAUSE_REFUSED, now);
	} else if (link_failed(osd, &route->link, label, note->cause, note->body) &&
		   note->cause != RMSG_CAUSE_REFUSED) {
		/* One path's refusal proves nothing: NOTE_REFUSED speaks for all of them. */
		track_fault(track, note->cause, now);
	}
	route->flowing &= route->link.up;
	if (note->kind == NOTE_CLOSED)
		link_drop(&route->link);
}

void peers_take_note(struct osd *osd, const struct note *note, double now)
{
	struct peer *peer;

	LIST_FOREACH(peer, &osd->peers, list)
		if (peer->routes[note->network].link.connection == note->connection)
			break;
	if (note->kind == NOTE_MESSAGE)
		take_message(osd, peer, note);
	else if (peer)
		take_link_news(osd, peer, note, now);
}

static unsigned int isolated_networks(const struct osd *osd, double now)
{
	unsigned int isolated = BOTH_NETWORKS;
	const struct peer *peer;
	size_t count = 0;

	LIST_FOREACH(peer, &osd->peers, list) {
		count++;
		for (size_t network = 0; network < NETWORKS; network++)
			if (track_in_touch(&peer->health.on[network], &osd->rules, now))
				isolated &= ~(1U << network);
	}
	return count > 1 ? isolated : 0;
}

static void set_failure(struct osd *osd, struct peer *peer, const struct failure *failure)
{
	const struct failure *told = failure->cause ? failure : &peer->failure;
	char reason[FAILURE_TEXT_MAX];

	if (failure->cause == peer->failure.cause && failure->networks == peer->failure.networks)
		return;
	osd_event(osd, failure->cause ? "failure_reported" : "failure_withdrawn",
		  json_pack("{si ss ss ss}", "peer", peer->info.id, "network",
			    networks_name(told->networks), "cause", failure_cause_name(told->cause),
			    "reason", failure_describe(told, reason)));
	peer->failure = *failure;
	osd->reports_changed = true;
}

double peers_judge(struct osd *osd, double now)
{
	unsigned int isolated = isolated_networks(osd, now);
	double next = INFINITY;
	struct peer *peer;

	LIST_FOREACH(peer, &osd->peers, list) {
		struct failure failure = { .osd = peer->info.id, .nonce = peer->info.nonce[FRONT] };

		if (osd->self.up)
			next = fmin(next, health_judge(&peer->health, &osd->rules,
						       peer->failure.cause ? 0 : isolated, now,
						       &failure));
		set_failure(osd, peer, &failure);
	}
	return next;
}

void peers_excuse(struct osd *osd, double seconds, double now)
{
	struct peer *peer;

	LIST_FOREACH(peer, &osd->peers, list)
		for (size_t network = 0; network < NETWORKS; network++)
			track_excuse(&peer->health.on[network], seconds, now);
}

bool peers_allow_boot(const struct osd *osd, double now)
{
	size_t proven = 0, count = 0;
	const struct peer *peer;

	LIST_FOREACH(peer, &osd->peers, list) {
		/* A peer that is gone says nothing about our networks. */
		if (peer->health.on[FRONT].fault == RMSG_CAUSE_REFUSED &&
		    peer->health.on[BACK].fault == RMSG_CAUSE_REFUSED)
			continue;
		count++;
		proven += health_proven(&peer->health, &osd->rules, osd->down_at, now);
	}
	return health_may_boot(proven, count, osd->stalled);
}

static json_t *route_status(const struct peer *peer, enum network network, double now)
{
	const struct route *route = &peer->routes[network];

	return json_pack("{sb so so s[ooo]}", "up", route->link.up, "rtt_ms",
			 figure_json(route->last_reply > 0 ? route->round_trip * 1000 : NAN),
			 "waiting_s", figure_json(track_waited(&peer->health.on[network], now)),
			 "mean_ms", figure_json(means_over(&route->means, now, 1) * 1000),
			 figure_json(means_over(&route->means, now, 5) * 1000),
			 figure_json(means_over(&route->means, now, 15) * 1000));
}

json_t *peers_status(const struct osd *osd, double now)
{
	json_t *list = json_array();
	const struct peer *peer;

	LIST_FOREACH(peer, &osd->peers, list)
		json_array_append_new(list, json_pack("{si so so}", "peer", peer->info.id, "front",
						      route_status(peer, FRONT, now), "back",
						      route_status(peer, BACK, now)));
	return list;
}
