/* Whether RoCE traffic lands on a lossless priority. */
#include <string.h>

#include "daemon.h"
#include "doctor/checks.h"
#include "doctor/wire.h"

#define STACK_MAX 8
#define DSCP_COUNT 64U

struct lane {
	struct wire_setup setup;
	/* The first VLAN at or beneath the GID's interface, what it is on, and the hardware. */
	const char *vlan;
	const char *real;
	const char *physical;
	/* Masks of priorities, or -1: what the driver says, and what we go by. */
	int reported;
	int lossless;
	/* What the driver says that it classifies by, else --trust. */
	enum trust trust;
};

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

static void describe_lane(const struct exam *exam, const struct path *path, const json_t *hardware,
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

static bool is_lossless(const struct lane *lane, int priority)
{
	return priority >= 0 && lane->lossless > 0 && (unsigned int)lane->lossless & 1U << priority;
}

static void say_priorities(struct report *report, int mask)
{
	const char *joint = "";

	for (int priority = 0; priority < PRIORITIES; priority++) {
		if (!((unsigned int)mask & 1U << priority))
			continue;
		also(report, "%s%d", joint, priority);
		joint = ",";
	}
	if (!mask)
		also(report, "none");
}

static void say_cause(struct report *report, const struct lane *lane, const struct wire *wire)
{
	const struct wire_setup *setup = &lane->setup;

	switch (wire->cause) {
	case WIRE_UNTAGGED:
		also(report, "it is untagged, and %s",
		     setup->has_dscp ? "the adapter is not known to trust DSCP" :
				       "RoCE v1 has no DSCP");
		break;
	case WIRE_TAG_UNREAD:
		also(report, "whether it has a VLAN tag cannot be read");
		break;
	case WIRE_SL:
		also(report, "ms_async_rdma_sl is %u", setup->sl);
		if (!is_lossless(lane, wire->priority) && setup->egress_map && *setup->egress_map)
			also(report, ", and the VLAN's egress map does not apply to it");
		break;
	case WIRE_DSCP:
		also(report, "the adapter trusts DSCP");
		if (wire->priority < 0)
			also(report, ", but its map has no entry for %u", wire->key);
		break;
	case WIRE_EGRESS_MAP:
	case WIRE_TC_MAP:
		if (setup->software)
			also(report, "Soft-RoCE ignores the SL and uses socket priority 0");
		else
			also(report, "it reads traffic class %u as socket priority %u",
			     setup->traffic_class, wire->key);
		also(report, ", which %s's %s map %s",
		     wire->cause == WIRE_TC_MAP ? lane->real : lane->vlan,
		     wire->cause == WIRE_TC_MAP ? "traffic-class" : "egress",
		     wire->priority < 0 ? "decides, and that cannot be read" :
					  "sends to that priority");
		break;
	}
}

static void say_wire(struct report *report, const struct lane *lane, const struct wire *wire)
{
	if (wire->priority < 0)
		also(report, "an unknown priority");
	else
		also(report, "%spriority %d",
		     lane->lossless < 0		       ? "" :
		     is_lossless(lane, wire->priority) ? "lossless " :
							 "lossy ",
		     wire->priority);
}

/* Seeks a VLAN of the same port that has a GID to move to, and is not the other network's. */
static void advise_vlan(const struct exam *exam, const struct path *path)
{
	struct rmsg_gid_info gid = { .size = sizeof(gid) };
	const char *other = path->other_netdev;
	char address[INET6_ADDRSTRLEN];

	for (size_t i = 0; i < path->port.gid_count; i++) {
		rmsg_inventory_gid(exam->facts->inventory, path->port.first_gid + i, &gid);
		if (strcmp(member(interface_named(exam->facts, gid.netdev), "kind"), "vlan") != 0 ||
		    !strncmp(gid_address(&gid, address), "fe80:", 5) ||
		    (other && !strcmp(gid.netdev, other)))
			continue;
		/* ms_async_rdma_local_gid would take both networks there. */
		if (other)
			advise(exam->report,
			       "use the VLAN %s: move the %s network to the subnet of %s",
			       gid.netdev, path->network, address);
		else
			advise(exam->report, "use the VLAN %s: set ms_async_rdma_local_gid = %s",
			       gid.netdev, address);
		return;
	}
	if (other)
		advise(exam->report, "add a VLAN, and move the %s network to it", path->network);
	else
		advise(exam->report, "add a VLAN, and set ms_async_rdma_local_gid to its subnet");
}

/* An option that sets the whole byte would conflict, and holds the ECN bits too. */
static void advise_dscp_value(const struct exam *exam, unsigned int dscp)
{
	static const char *const whole[] = { "ms_async_rdma_dscp", "ms_async_rdma_traffic_class" };
	int ecn = (int)option_integer(exam->conf, "ms_async_rdma_ecn");
	bool replaces = false;

	advise(exam->report, "set the DSCP to %u: ms_async_rdma_dscp_value = %u", dscp, dscp);
	for (size_t i = 0; i < sizeof(whole) / sizeof(*whole); i++) {
		if (!rmsg_conf_is_set(exam->conf, whole[i]))
			continue;
		advise(exam->report, "and remove %s, which that replaces", whole[i]);
		replaces = true;
	}
	if (replaces && ecn)
		advise(exam->report, "and keep the ECN bits: ms_async_rdma_ecn = %d", ecn);
}

static void advise_dscp(const struct exam *exam, struct lane lane, unsigned int dscp, int wanted)
{
	for (unsigned int i = 0; i < DSCP_COUNT; i++) {
		/* From the wanted priority's usual DSCP on. */
		unsigned int other = (i + (unsigned int)wanted * PRIORITIES) % DSCP_COUNT;

		lane.setup.traffic_class = (uint8_t)(other << 2U);
		if (is_lossless(&lane, wire_predict(&lane.setup, false).priority)) {
			advise_dscp_value(exam, other);
			break;
		}
	}
	advise(exam->report, "or map this DSCP: dcb app replace dev %s dscp-prio %u:%d",
	       lane.physical, dscp, wanted);
}

static void advise_mending(const struct exam *exam, const struct path *path,
			   const struct lane *lane, const struct wire *wire)
{
	int wanted = __builtin_ctz((unsigned int)lane->lossless);
	struct report *report = exam->report;

	switch (wire->cause) {
	case WIRE_UNTAGGED:
		advise_vlan(exam, path);
		if (!lane->setup.has_dscp)
			break;
		advise(report,
		       "or trust DSCP, on the switch too: dcb app add dev %s dscp-prio %u:%d",
		       lane->physical, lane->setup.traffic_class >> 2U, wanted);
		break;
	case WIRE_TAG_UNREAD:
		break;
	case WIRE_SL:
		advise(report, "set ms_async_rdma_sl = %d", wanted);
		break;
	case WIRE_EGRESS_MAP:
		advise(report, "ip link set %s type vlan egress-qos-map %u:%d", lane->vlan,
		       wire->key, wanted);
		break;
	case WIRE_TC_MAP:
		advise(report, "map priority %u to class %d in %s's mqprio qdisc", wire->key,
		       wanted, lane->real);
		advise(report, "or set ms_async_rdma_cm = false");
		break;
	case WIRE_DSCP:
		advise_dscp(exam, *lane, wire->key, wanted);
		break;
	}
}

/* Where trust is unread, the lane is taken as PCP, and this is the other possibility. */
static struct lane other_way(const struct lane *lane)
{
	struct lane other = *lane;

	other.setup.trusts_dscp |= lane->trust == TRUST_UNKNOWN;
	return other;
}

/* The priority, if it is the same both ways. */
static int sure_priority(const struct lane *lane, bool through_cm)
{
	const struct lane other = other_way(lane);
	int priority = wire_predict(&lane->setup, through_cm).priority;

	return priority == wire_predict(&other.setup, through_cm).priority ? priority :
									     PRIORITY_UNKNOWN;
}

static json_t *wire_json(const struct lane *lane, bool through_cm)
{
	static const char *const causes[] = {
		[WIRE_UNTAGGED] = "untagged",
		[WIRE_TAG_UNREAD] = "unknown",
		[WIRE_SL] = "sl",
		[WIRE_EGRESS_MAP] = "egress_map",
		[WIRE_TC_MAP] = "tc_map",
		[WIRE_DSCP] = "dscp",
	};
	const struct wire wire = wire_predict(&lane->setup, through_cm);
	int priority = sure_priority(lane, through_cm);

	return json_pack("{s:o, s:s}", "priority",
			 priority < 0 ? json_null() : json_integer(priority), "from",
			 priority == wire.priority ? causes[wire.cause] : "unknown");
}

static bool is_trust_disputed(const struct exam *exam, const struct lane *lane)
{
	return exam->trust && exam->trust != lane->trust;
}

static bool is_disputed(const struct exam *exam, const struct lane *lane)
{
	return exam->pfc >= 0 && lane->reported >= 0 && exam->pfc != lane->reported;
}

static enum verdict judge_one_way(const struct exam *exam, const struct lane *lane)
{
	int priority = wire_predict(&lane->setup, false).priority;
	int derived = wire_predict(&lane->setup, true).priority;

	if (lane->lossless < 0 || (lane->lossless && priority < 0))
		return is_trust_disputed(exam, lane) ? VERDICT_WARN : VERDICT_UNKNOWN;
	if (lane->lossless && !is_lossless(lane, priority))
		return VERDICT_FAIL;
	if (!lane->lossless || is_disputed(exam, lane) || is_trust_disputed(exam, lane))
		return VERDICT_WARN;
	if (uses_cm(exam->conf) && !is_lossless(lane, derived))
		return derived < 0 ? VERDICT_UNKNOWN : VERDICT_WARN;
	return VERDICT_OK;
}

static enum verdict judge(const struct exam *exam, const struct lane *lane)
{
	const struct lane other = other_way(lane);
	enum verdict verdict = judge_one_way(exam, lane);

	return verdict == judge_one_way(exam, &other) ? verdict : VERDICT_UNKNOWN;
}

static void say_pfc(const struct exam *exam, const struct lane *lane, int priority)
{
	struct report *report = exam->report;

	if (lane->lossless < 0) {
		also(report, " The driver does not say which priorities have PFC.");
		advise(report, "name the switch's lossless priorities: rmsg doctor --pfc 3");
		return;
	}
	if (!lane->lossless) {
		also(report, " No priority has PFC, so congestion drops packets.");
		advise(report,
		       "unless the fabric is meant to be lossy: dcb pfc set dev %s prio-pfc %d:on",
		       lane->physical, priority > 0 ? priority : 3);
	} else if (!is_lossless(lane, priority)) {
		also(report, " PFC is on ");
		say_priorities(report, lane->lossless);
		also(report, priority < 0 ? "." : ", so congestion drops this traffic.");
	}
	if (!is_disputed(exam, lane))
		return;
	also(report, " --pfc differs from the driver, which has PFC on ");
	say_priorities(report, lane->reported);
	also(report, ".");
	advise(report, "make the switch and the adapter agree: dcb pfc show dev %s",
	       lane->physical);
}

static void say_finding(struct report *report, const struct lane *lane, const struct wire *wire)
{
	say_wire(report, lane, wire);
	also(report, ": ");
	say_cause(report, lane, wire);
	also(report, ".");
}

static bool is_lossy(const struct lane *lane, const struct wire *wire)
{
	return lane->lossless > 0 && wire->priority >= 0 && !is_lossless(lane, wire->priority);
}

/* The priority on which the counters should show RDMA, or -1. */
static int expected_priority(const struct lane *lane, int priority)
{
	if (lane->lossless <= 0)
		return -1;
	return is_lossless(lane, priority) ? priority : __builtin_ctz((unsigned int)lane->lossless);
}

static bool hangs_on_trust(const struct exam *exam, const struct lane *lane)
{
	const struct lane other = other_way(lane);

	for (int cm = 0; cm <= (int)uses_cm(exam->conf); cm++)
		if (wire_predict(&lane->setup, cm).priority !=
		    wire_predict(&other.setup, cm).priority)
			return true;
	return false;
}

static void say_trust(const struct exam *exam, const struct lane *lane)
{
	const struct lane other = other_way(lane);
	const struct wire wire = wire_predict(&other.setup, false);
	struct report *report = exam->report;

	if (hangs_on_trust(exam, lane)) {
		also(report,
		     " That holds if the adapter trusts PCP, which the driver does not say. "
		     "If it trusts DSCP, all goes on ");
		say_wire(report, lane, &wire);
		also(report, ".");
		advise(report,
		       "say what the adapter trusts: rmsg doctor --trust pcp, or --trust dscp");
	} else if (is_trust_disputed(exam, lane)) {
		also(report, " --trust differs from the driver, which trusts %s.",
		     lane->trust == TRUST_DSCP ? "DSCP" : "PCP");
		advise(report, "make the switch and the adapter agree: dcb app show dev %s",
		       lane->physical);
	}
}

/*
 * The library sets the SL of its queue pairs whichever way it connects. What rdma_cm derives then
 * holds for rdma_cm's own packets alone.
 */
static void report_lane(const struct exam *exam, const struct path *path, const struct lane *lane,
			bool bonded)
{
	const struct wire data = wire_predict(&lane->setup, false);
	const struct wire derived = wire_predict(&lane->setup, true);
	enum verdict verdict = judge(exam, lane);
	/* What would mend one way may be needless the other. */
	bool mend = verdict != VERDICT_UNKNOWN || !hangs_on_trust(exam, lane);
	unsigned int dscp = lane->setup.traffic_class >> 2U;
	struct report *report = exam->report;

	found(report, "priority", verdict, "RDMA leaves %s ", path->gid.netdev);
	if (bonded)
		also(report, "by bond member %s ", lane->physical);
	if (lane->setup.has_dscp)
		also(report, "with DSCP %u ", dscp);
	also(report, "on ");
	say_finding(report, lane, &data);
	if (mend && (is_lossy(lane, &data) ||
		     (lane->lossless > 0 && data.priority < 0 && data.cause == WIRE_DSCP)))
		advise_mending(exam, path, lane, &data);
	say_pfc(exam, lane, data.priority);
	if (uses_cm(exam->conf) && derived.priority != data.priority) {
		also(report, " rdma_cm's own packets, which make each connection, go on ");
		say_finding(report, lane, &derived);
		if (mend && is_lossy(lane, &derived))
			advise_mending(exam, path, lane, &derived);
	}
	say_trust(exam, lane);
	attach(report, "wire",
	       json_pack("{s:o, s:o, s:o, s:o}", "dscp",
			 lane->setup.has_dscp ? json_integer(dscp) : json_null(), "tagged",
			 lane->setup.tag_unread ? json_null() : json_boolean(lane->setup.tagged),
			 "data", wire_json(lane, false), "rdma_cm", wire_json(lane, true)));
}

/* A bond may send by any member, now or after a failover. */
static void check_roce(const struct exam *exam, const struct path *path, json_t *interface)
{
	json_t *hardware[MEMBERS_MAX];
	size_t count = interface_hardware(exam->facts, interface, hardware);
	struct outlet outlets[MEMBERS_MAX];
	struct lane worst, lane;

	describe_lane(exam, path, hardware[0], &worst);
	for (size_t i = 0; i < count; i++) {
		int priority;

		describe_lane(exam, path, hardware[i], &lane);
		priority = sure_priority(&lane, false);
		outlets[i] = (struct outlet){ lane.physical, priority,
					      expected_priority(&lane, priority) };
		if (is_worse(judge(exam, &lane), judge(exam, &worst)))
			worst = lane;
	}
	report_lane(exam, path, &worst, count > 1);
	check_counters(exam, outlets, count);
}

void check_priority(const struct exam *exam, const struct path *path)
{
	json_t *interface = interface_named(exam->facts, path->gid.netdev);

	if (!path->gid.roce_version) {
		found(exam->report, "priority", VERDICT_OK, "%s needs no PFC", path->port.link);
	} else if (!version_is_known(exam->facts, &path->gid)) {
		found(exam->report, "priority", VERDICT_UNKNOWN,
		      "the GID's RoCE version cannot be read, so neither can its DSCP");
	} else if (!interface) {
		found(exam->report, "priority", VERDICT_UNKNOWN,
		      "the GID's interface cannot be read, so neither can its VLAN");
	} else {
		check_roce(exam, path, interface);
	}
}
