/* The changes that would put RoCE traffic on a lossless priority. */
#include <string.h>

#include "daemon.h"
#include "doctor/lane.h"

#define DSCP_COUNT 64U

/* By its addresses alone, since an option that names a GID names it for both networks. */
static bool carries_network(const struct exam *exam, const char *netdev, const char *network)
{
	const struct rmsg_resolve_options options = { .size = sizeof(options),
						      .network = cli_network(network) };
	struct rmsg_conf *copy;
	size_t chosen;
	bool carries;

	if (!has_own_address(exam->conf, network) || rmsg_conf_copy(exam->conf, &copy))
		return false;
	carries = !rmsg_conf_set(copy, "ms_async_rdma_device_name", netdev, NULL) &&
		  !rmsg_conf_set(copy, "ms_async_rdma_local_gid", "", NULL) &&
		  !rmsg_conf_set(copy, "ms_async_rdma_gid_idx", "-1", NULL) &&
		  !rmsg_inventory_resolve(exam->facts->inventory, copy, &options, &chosen, NULL,
					  NULL);
	rmsg_conf_destroy(copy);
	return carries;
}

/* Seeks a VLAN of the same port that has a GID to move to, and is not the other network's. */
static void advise_vlan(const struct exam *exam, const struct path *path)
{
	struct rmsg_gid_info gid = { .size = sizeof(gid) };
	const char *other = strcmp(path->network, "cluster") ? "cluster" : "public";
	bool two_networks = has_own_address(exam->conf, "cluster");
	char address[INET6_ADDRSTRLEN];

	for (size_t i = 0; i < path->port.gid_count; i++) {
		rmsg_inventory_gid(exam->facts->inventory, path->port.first_gid + i, &gid);
		if (strcmp(member(interface_named(exam->facts, gid.netdev), "kind"), "vlan") != 0 ||
		    !strncmp(gid_address(&gid, address), "fe80:", 5) ||
		    (two_networks && carries_network(exam, gid.netdev, other)))
			continue;
		/* ms_async_rdma_local_gid would take both networks there. */
		if (two_networks)
			advise(exam->report,
			       "use the VLAN %s: move the %s network to the subnet of %s",
			       gid.netdev, path->network, address);
		else
			advise(exam->report, "use the VLAN %s: set ms_async_rdma_local_gid = %s",
			       gid.netdev, address);
		return;
	}
	if (two_networks)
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

void advise_mending(const struct exam *exam, const struct path *path, const struct lane *lane,
		    const struct wire *wire)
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
