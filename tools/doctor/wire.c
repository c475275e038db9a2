#include "doctor/wire.h"

#include <stdlib.h>
#include <string.h>

int map_lookup(const char *map, unsigned int key, int otherwise)
{
	if (!map)
		return PRIORITY_UNKNOWN;
	for (char *end; *(map += strspn(map, " \n")); map = end) {
		unsigned long from = strtoul(map, &end, 10), to;

		if (end == map || *end != ':')
			return PRIORITY_UNKNOWN;
		map = end + 1;
		to = strtoul(map, &end, 10);
		if (end == map)
			return PRIORITY_UNKNOWN;
		if (from == key)
			return (int)(to % PRIORITIES);
	}
	return otherwise;
}

int priorities_parse(const char *text)
{
	unsigned int mask = 0;

	if (!strcmp(text, "none"))
		return 0;
	for (;; text += 2) {
		if (*text < '0' || *text >= '0' + PRIORITIES || (text[1] && text[1] != ','))
			return -1;
		mask |= 1U << (unsigned int)(*text - '0');
		if (!text[1])
			return (int)mask;
	}
}

/* As the kernel's rt_tos2priority(), which reads bits 4 and 3 the way that predates DSCP. */
static unsigned int socket_priority(uint8_t tos)
{
	static const unsigned int by_bits[] = { 0, 2, 6, 4 };

	return by_bits[tos >> 3U & 3U];
}

/* The rdma_cm cases are those of the kernel's iboe_tos_to_sl(). */
struct wire wire_predict(const struct wire_setup *setup, bool through_cm)
{
	unsigned int dscp = setup->traffic_class >> 2U;
	unsigned int key = socket_priority(setup->traffic_class);

	if (setup->trusts_dscp && setup->has_dscp)
		return (struct wire){ setup->dscp_map ?
					      map_lookup(setup->dscp_map, dscp, PRIORITY_UNKNOWN) :
					      (int)(dscp / PRIORITIES),
				      WIRE_DSCP, dscp };
	if (setup->tag_unread)
		return (struct wire){ PRIORITY_UNKNOWN, WIRE_TAG_UNREAD, 0 };
	if (!setup->tagged)
		return (struct wire){ 0, WIRE_UNTAGGED, 0 };
	if (setup->software)
		return (struct wire){ map_lookup(setup->egress_map, 0, 0), WIRE_EGRESS_MAP, 0 };
	if (!through_cm)
		return (struct wire){ setup->sl % PRIORITIES, WIRE_SL, setup->sl };
	if (setup->has_classes)
		return (struct wire){ map_lookup(setup->tc_map, key, 0), WIRE_TC_MAP, key };
	return (struct wire){ map_lookup(setup->egress_map, key, 0), WIRE_EGRESS_MAP, key };
}
