/* The OSD daemon's state. osd.c drives it, peers.c pings, and osd_mon.c talks to the monitor. */
#ifndef TOOLS_HEARTBEAT_OSD_H
#define TOOLS_HEARTBEAT_OSD_H

#include "heartbeat/health.h"
#include "heartbeat/mailbox.h"
#include "heartbeat/means.h"
#include "heartbeat/pings.h"

/* A lossy connection that this OSD dialled, as far as its events have told. */
struct link {
	struct rmsg_connection *connection;
	bool up;
	uint64_t reconnects;
	/* The last cause given in an event, so that each retry does not repeat it. */
	enum rmsg_cause said;
};

struct route {
	struct link link;
	/* A reply has come since the link opened. */
	bool flowing;
	bool slow;
	double last_reply;
	double round_trip;
	struct means means;
};

struct peer {
	LIST_ENTRY(peer) list;
	struct osd_info info;
	struct health health;
	struct route routes[NETWORKS];
	/* What stands reported. */
	struct failure failure;
};

struct osd {
	struct daemon daemon;
	struct mailbox mailbox;
	struct event *timer;
	struct rmsg_messenger *messengers[NETWORKS];
	int exit_status;

	struct health_rules rules;
	size_t min_peers;
	size_t min_reporters;
	double slow_after;
	double report_interval;
	double status_interval;
	/* Workers read these two, and the id: all are fixed before a messenger starts. */
	void *padding;
	size_t padding_len;
	char mon_addresses[RMSG_ADDRESSES_MAX];

	struct osd_info self;
	struct osd_map map;
	LIST_HEAD(, peer) peers;
	uint64_t pings[NETWORKS];
	uint64_t replies[NETWORKS];
	uint64_t answered[NETWORKS];
	struct pings ping_table;

	struct link mon;
	/* The monitor's present link has brought a map. */
	bool subscribed;
	bool reports_changed;
	bool leaving;
	/* When and in which epoch it was marked down; 0 while it is up, and before its first boot.
	 */
	double down_at;
	uint32_t down_epoch;
	uint32_t died_epoch;
	/* It did not run for long enough to explain being marked down. */
	bool stalled;

	double awake_at;
	double next_round;
	double next_boot;
	double next_report;
	double next_status;
	/* Reports of silence wait until then. */
	double quiet_until;
};

void osd_event(const struct osd *osd, const char *name, json_t *fields);

/* Where a link goes, for its events: `peer` is an id, or -1 for the monitor. */
struct link_label {
	int peer;
	enum network network;
};

/* Each prints an event if there is news. link_failed() says whether the link is down now. */
void link_opened(const struct osd *osd, struct link *link, struct link_label label);
bool link_failed(const struct osd *osd, struct link *link, struct link_label label,
		 enum rmsg_cause cause, const char *detail);
/* Leaves the connection NULL, and logs why, if it cannot. */
void link_dial(const struct osd *osd, struct link *link, enum network network,
	       struct rmsg_peer *target);
bool link_is_open(const struct link *link);
void link_drop(struct link *link);

/* The `message` callback of both messengers: answers a ping on the worker, then posts the note. */
void peers_on_message(void *arg, struct rmsg_connection *connection,
		      const struct rmsg_message *message);
void peers_take_note(struct osd *osd, const struct note *note, double now);
/* Makes the peers follow the map. */
void peers_update(struct osd *osd, double now);
void peers_begin_round(struct osd *osd, double now);
/* Reports and withdraws. Returns the next deadline. */
double peers_judge(struct osd *osd, double now);
void peers_excuse(struct osd *osd, double seconds, double now);
bool peers_allow_boot(const struct osd *osd, double now);
json_t *peers_status(const struct osd *osd, double now);
void peers_clear(struct osd *osd);

void mon_take_note(struct osd *osd, const struct note *note, double now);
/* A peer whose map is at `epoch` says that this OSD is down in it. */
void mon_catch_up(struct osd *osd, int peer, uint32_t epoch);
/* Dials, boots and reports, as is due. Returns when to call again. */
double mon_step(struct osd *osd, double now);
/* Returns whether there is a monitor to wait for; the loop ends once it has heard. */
bool mon_say_goodbye(struct osd *osd);

#endif
