/* Whether RoCE traffic lands on a lossless priority. */
#include "doctor/lane.h"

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
