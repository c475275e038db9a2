/* The monitor's decisions, with no I/O: who is up, and whose reports count. */
#ifndef TOOLS_HEARTBEAT_MONITOR_H
#define TOOLS_HEARTBEAT_MONITOR_H

#include "heartbeat/failure.h"
#include "heartbeat/map.h"

#define VERDICT_REPORTERS_MAX 16

struct report {
	int reporter;
	struct failure failure;
};

struct monitor {
	struct osd_map map;
	size_t min_reporters;
	/* Whether reporters on one host count as one. */
	bool by_host;
	/* Always of an up instance, by an up instance. */
	struct report *reports;
	size_t report_count;
};

struct verdict {
	struct failure failure;
	/* One from each host; only the first few are listed. */
	int reporters[VERDICT_REPORTERS_MAX];
	size_t reporter_count;
};

enum ruling {
	RULING_NONE,
	RULING_DOWN,
	/* It has failed, but under 30% would stay up. */
	RULING_SPARED,
};

enum admission {
	ADMIT,
	/* The same instance is up already. */
	ADMIT_ALREADY,
	/* It asked before it had seen that it was marked down. */
	ADMIT_STALE,
	/* Another instance is up with this id. */
	ADMIT_TAKEN,
};

void monitor_clear(struct monitor *monitor);

/* What to do with a boot from `osd`, whose map is at `epoch`. */
enum admission monitor_admit(const struct monitor *monitor, const struct osd_info *osd,
			     uint32_t epoch);
/* Each of these three raises the epoch if it changes the map. 0 or -ENOMEM. */
int monitor_mark_up(struct monitor *monitor, const struct osd_info *osd);
void monitor_mark_down(struct monitor *monitor, int id);
/* Takes the OSDs that it does not know from a map that an earlier monitor made. */
int monitor_adopt(struct monitor *monitor, const struct osd_map *map);

/* Replaces all that `reporter` has reported. 0 or -ENOMEM. */
int monitor_set_reports(struct monitor *monitor, const struct osd_info *reporter,
			const struct failure *failures, size_t count);
enum ruling monitor_rule(const struct monitor *monitor, int id, struct verdict *verdict);
bool monitor_can_lose_one(const struct monitor *monitor);
/* How many distinct reporters an up OSD can have at best, for the OSD that has fewest. */
size_t monitor_possible_reporters(const struct monitor *monitor);

#endif
