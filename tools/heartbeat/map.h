/* The OSD map: which instances exist, where they listen, and which are up. */
#ifndef TOOLS_HEARTBEAT_MAP_H
#define TOOLS_HEARTBEAT_MAP_H

#include <rmsg/messenger.h>

#define OSD_ID_MAX 65535
#define OSD_HOST_MAX 256

enum network {
	FRONT,
	BACK,
	NETWORKS,
};

#define BOTH_NETWORKS (1U << FRONT | 1U << BACK)

/* One run of one OSD. The front nonce tells it from any other run with the same id. */
struct osd_info {
	int id;
	int pid;
	bool up;
	/* The epoch in which it last went up or down. */
	uint32_t since;
	char host[OSD_HOST_MAX];
	uint64_t nonce[NETWORKS];
	char addresses[NETWORKS][RMSG_ADDRESSES_MAX];
};

struct osd_map {
	uint32_t epoch;
	/* The monitor instance that made it: epochs compare only within one origin. */
	uint64_t origin;
	/* Sorted by id. */
	struct osd_info *osds;
	size_t count;
};

struct osd_info *map_find(const struct osd_map *map, int id);
/* Adds or replaces, which moves other entries. NULL if out of memory. */
struct osd_info *map_put(struct osd_map *map, const struct osd_info *info);
size_t map_count_up(const struct osd_map *map);
void map_clear(struct osd_map *map);

bool same_instance(const struct osd_info *a, const struct osd_info *b);

/*
 * Sets chosen[i] for each up OSD that `self` should ping: its neighbours by id, the OSDs that count
 * on it to be one of their `reporters`, then others up to `min_peers`, other hosts first.
 */
void map_choose_peers(const struct osd_map *map, const struct osd_info *self, size_t min_peers,
		      size_t reporters, bool *chosen);

/* "front", "back" or "both", for a mask of networks. */
const char *networks_name(unsigned int networks);

static inline const char *network_name(enum network network)
{
	return networks_name(1U << network);
}

#endif
