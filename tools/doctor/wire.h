/* The priority that RoCE packets get. Pure. */
#ifndef TOOLS_DOCTOR_WIRE_H
#define TOOLS_DOCTOR_WIRE_H

#include <stdbool.h>
#include <stdint.h>

#define PRIORITIES 8
#define PRIORITY_UNKNOWN (-1)

/* A map is "FROM:TO FROM:TO ...", or NULL where it cannot be read. */
struct wire_setup {
	uint8_t sl;
	uint8_t traffic_class;
	/* RoCE v1 has no IP header, and so no DSCP. */
	bool has_dscp;
	bool tagged;
	/* It cannot be read whether there is a VLAN. */
	bool tag_unread;
	/* Soft-RoCE sends through the kernel's own stack, whichever way it connects. */
	bool software;
	const char *egress_map;
	/* Whether the VLAN's real device has traffic classes, and its map to them. */
	bool has_classes;
	const char *tc_map;
	/* Without a map, the usual one is taken: DSCP / 8. */
	bool trusts_dscp;
	const char *dscp_map;
};

enum wire_cause {
	WIRE_UNTAGGED,
	WIRE_TAG_UNREAD,
	WIRE_SL,
	WIRE_EGRESS_MAP,
	WIRE_TC_MAP,
	WIRE_DSCP,
};

struct wire {
	/* 0 to 7, or PRIORITY_UNKNOWN. */
	int priority;
	enum wire_cause cause;
	/* What was looked up: the SL, the socket priority or the DSCP. */
	unsigned int key;
};

/* For a queue pair whose SL was set by hand, or else for a path that rdma_cm worked out. */
struct wire wire_predict(const struct wire_setup *setup, bool through_cm);

/* What a map gives for `key`: `otherwise` if it has no such entry; unknown if there is no map. */
int map_lookup(const char *map, unsigned int key, int otherwise);
/* Reads "3", "3,4" or "none" as a mask. -1 if it is none of these. */
int priorities_parse(const char *text);

#endif
