/* Whether the way from memory to the adapter is as wide as the network. Rates are in Gb/s. */
#include <math.h>
#include <string.h>

#include "doctor/checks.h"

/* The total of both directions, above which firmware's defaults begin to cap throughput. */
#define FIRMWARE_MATTERS 150

struct pcie_link {
	double transfers;
	double lanes;
	/* Each way, less the line code. NAN if unknown. */
	double rate;
};

static struct pcie_link read_link(const struct facts *facts, const char *node, size_t len,
				  const char *which)
{
	struct pcie_link link = {
		number_in(fact(facts, "%.*s/%s_link_speed", (int)len, node, which)),
		number_in(fact(facts, "%.*s/%s_link_width", (int)len, node, which)), NAN
	};

	if (link.transfers > 0 && link.lanes > 0)
		link.rate = link.transfers * link.lanes * (link.transfers < 8 ? 0.8 : 128.0 / 130);
	return link;
}

static const char *hardware_of(const struct facts *facts, const char *device)
{
	return member(facts->devices, device);
}

/* The total of the active ports whose hardware's path starts with those `len` bytes. */
static double rate_beneath(const struct facts *facts, const char *node, size_t len)
{
	struct rmsg_port_info port = { .size = sizeof(port) };
	double total = 0;

	for (size_t i = 0; !rmsg_inventory_port(facts->inventory, i, &port); i++) {
		const char *hardware = hardware_of(facts, port.device);

		/* A virtual function's port is its adapter's over again. */
		if (fact(facts, "%s/physfn/numa_node", hardware))
			continue;
		if (*hardware && !strncmp(hardware, node, len) && !strcmp(port.state, "active"))
			total += number_in(
				fact(facts, DEVICES "/%s/ports/%u/rate", port.device, port.port));
	}
	return total;
}

/* The length of the path down to the node above the one that ends at `len`. */
static size_t parent_len(const char *node, size_t len)
{
	const char *slash = memrchr(node, '/', len);

	return slash ? (size_t)(slash - node) : 0;
}

static const char *last_name(const char *node, size_t len)
{
	return node + parent_len(node, len) + 1;
}

/* The functions of one adapter differ only after the dot, and share its link. */
static size_t slot_len(const char *node)
{
	const char *dot = strrchr(node, '.');

	return dot && !strchr(dot, '/') ? (size_t)(dot - node) : strlen(node);
}

static void check_link(const struct exam *exam, const char *device, const char *node)
{
	struct pcie_link now = read_link(exam->facts, node, strlen(node), "current");
	struct pcie_link most = read_link(exam->facts, node, strlen(node), "max");
	double needed = rate_beneath(exam->facts, node, slot_len(node));

	if (isnan(now.rate) || !(needed > 0)) {
		found(exam->report, "pcie", VERDICT_UNKNOWN, "%s's %s cannot be read", device,
		      isnan(now.rate) ? "PCIe link" : "rate");
		return;
	}
	found(exam->report, "pcie", now.rate < needed ? VERDICT_WARN : VERDICT_OK,
	      "%s has %g GT/s x%g, or %.0f Gb/s, for %g Gb/s of ports", device, now.transfers,
	      now.lanes, now.rate, needed);
	if (now.rate >= needed)
		return;
	also(exam->report, ", so PCIe limits it");
	if (most.rate > now.rate)
		advise(exam->report, "reseat it, or move it to a slot with %g GT/s x%g",
		       most.transfers, most.lanes);
	else if (isnan(most.rate))
		advise(exam->report, "see whether it could do more in another slot: lspci -vv");
	else
		advise(exam->report,
		       "expect no more than that, or spread the ports over more adapters");
}

/* Another adapter whose hardware is under the same first `len` bytes. */
static const char *neighbour_under(const struct facts *facts, const char *node, size_t len)
{
	const char *name;
	json_t *other;

	json_object_foreach(facts->devices, name, other)
		if (!strncmp(json_string_value(other), node, len + 1) &&
		    strncmp(json_string_value(other), node, slot_len(node)) != 0)
			return name;
	return NULL;
}

/* A bridge is named DOMAIN:BUS:SLOT.FUNCTION, and the root above all bridges pciDOMAIN:BUS. */
static bool is_bridge(const char *node, size_t len)
{
	return len > 2 && node[len - 2] == '.';
}

static void check_bridges(const struct exam *exam, const char *device, const char *node)
{
	const struct facts *facts = exam->facts;
	const char *neighbour = NULL;
	double has = NAN, needed = NAN;
	size_t shared = 0;

	if (!strstr(node, "/pci")) {
		found(exam->report, "pcie_bridge", VERDICT_UNKNOWN,
		      "%s's place on the PCIe bus cannot be read", device);
		return;
	}
	for (size_t len = parent_len(node, strlen(node)); is_bridge(node, len);
	     len = parent_len(node, len)) {
		if (!neighbour_under(facts, node, len))
			continue;
		neighbour = neighbour_under(facts, node, len);
		shared = len;
		has = read_link(facts, node, len, "current").rate;
		needed = rate_beneath(facts, node, len + 1);
		if (!(has >= needed))
			break;
	}
	if (!neighbour) {
		found(exam->report, "pcie_bridge", VERDICT_OK,
		      "%s shares no bridge with another adapter", device);
		return;
	}
	found(exam->report, "pcie_bridge",
	      has >= needed ? VERDICT_OK : (has < needed ? VERDICT_WARN : VERDICT_UNKNOWN),
	      "%s and %s share bridge %.*s", device, neighbour,
	      (int)(node + shared - last_name(node, shared)), last_name(node, shared));
	if (isnan(has) || isnan(needed))
		also(exam->report, ", whose load cannot be worked out");
	else
		also(exam->report, ", which carries %.0f Gb/s for their %g", has, needed);
	if (has < needed)
		advise(exam->report, "move one to a slot on another root port; see: lspci -tv");
}

void check_pcie(const struct exam *exam, const struct path *path)
{
	const char *node = hardware_of(exam->facts, path->gid.device);

	check_link(exam, path->gid.device, node);
	check_bridges(exam, path->gid.device, node);
}

void check_firmware(const struct exam *exam)
{
	double total = 2 * rate_beneath(exam->facts, "", 0);

	if (!(total > FIRMWARE_MATTERS))
		return;
	found(exam->report, "firmware", VERDICT_UNKNOWN,
	      "the ports total %g Gb/s both ways. Above about %d, I/O non-posted prefetch can cap "
	      "throughput, and Linux cannot read that setting",
	      total, FIRMWARE_MATTERS);
	advise(exam->report, "if throughput stalls there, turn it off in the firmware's setup");
}
