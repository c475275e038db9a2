#include "doctor/lane.h"

#include <string.h>

#include "daemon.h"

#define STACK_MAX 8

/* Some drivers make traffic classes with no qdisc to show the map. Their queues give it away. */
static bool has_classes(const struct facts *facts, const char *interface)
{
	const char *class = "";

	for (int queue = 0; class; queue++) {
		class = fact(facts, "sys/class/net/%s/queues/tx-%d/traffic_class", interface,
			     queue);
		if (number_in(class) > 0)
			return true;
	}
	return false;
}

static void find_vlan(const struct facts *facts, const json_t *interface, struct lane *lane)
{
	struct wire_setup *setup = &lane->setup;
	const char *listed;

	for (int depth = 0; interface && strcmp(member(interface, "kind"), "vlan") != 0; depth++) {
		setup->tag_unread |= !kind_is_known(facts, member(interface, "name"));
		interface = depth < STACK_MAX ? interface_beneath(facts, interface) : NULL;
	}
	setup->tagged = interface;
	lane->vlan = member(interface, "name");
	lane->real = member(interface_beneath(facts, interface), "name");
	setup->tc_map = fact(facts, "rmsg/net/%s/tc_map", lane->real);
	setup->has_classes = setup->tc_map || has_classes(facts, lane->real);
	setup->egress_map = fact(facts, "rmsg/net/%s/egress_map", lane->vlan);
	listed = text_after(fact(facts, "proc/net/vlan/%s", lane->vlan),
			    "EGRESS priority mappings:");
	if (!setup->egress_map)
		setup->egress_map = listed;
}

void describe_lane(const struct exam *exam, const struct path *path, const json_t *hardware,
		   struct lane *lane)
{
	const struct facts *facts = exam->facts;
	const char *kind = fact(facts, DEVICES "/%s/node_desc", path->gid.device);
	struct wire_setup *setup = &lane->setup;
	const char *pfc, *dscp_map;

	*lane = (struct lane){ .physical = member(hardware, "name") };
	pfc = fact(facts, "rmsg/net/%s/pfc", lane->physical);
	dscp_map = fact(facts, "rmsg/net/%s/dscp_map", lane->physical);
	lane->reported = pfc ? priorities_parse(pfc) : -1;
	lane->lossless = lane->reported > 0 || exam->pfc < 0 ? lane->reported : exam->pfc;
	setup->sl = (uint8_t)option_integer(exam->conf, "ms_async_rdma_sl");
	setup->traffic_class = (uint8_t)option_integer(exam->conf, "ms_async_rdma_traffic_class");
	setup->has_dscp = path->gid.roce_version == 2;
	setup->software = kind && !strcmp(kind, "rxe");
	setup->dscp_map = dscp_map && *dscp_map ? dscp_map : NULL;
	lane->trust = exam->trust;
	if (dscp_map)
		lane->trust = *dscp_map ? TRUST_DSCP : TRUST_PCP;
	setup->trusts_dscp = lane->trust == TRUST_DSCP;
	find_vlan(facts, interface_named(facts, path->gid.netdev), lane);
}

bool is_lossless(const struct lane *lane, int priority)
{
	return priority >= 0 && lane->lossless > 0 && (unsigned int)lane->lossless & 1U << priority;
}

struct lane other_way(const struct lane *lane)
{
	struct lane other = *lane;

	other.setup.trusts_dscp |= lane->trust == TRUST_UNKNOWN;
	return other;
}

int sure_priority(const struct lane *lane, bool through_cm)
{
	const struct lane other = other_way(lane);
	int priority = wire_predict(&lane->setup, through_cm).priority;

	return priority == wire_predict(&other.setup, through_cm).priority ? priority :
									     PRIORITY_UNKNOWN;
}
