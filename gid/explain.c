/* The words for why a row lost, why nothing matched, and how an index was read. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/error.h"
#include "common/text.h"
#include "gid/select.h"

#define VALUE_SHOWN_MAX 200
#define DEVICES_SHOWN_MAX 16

static const char *const verdict_reasons[] = {
	[GID_OTHER_DEVICE] = "not named by ms_async_rdma_device_name",
	[GID_OTHER_PORT] = "not the port that was asked for",
	[GID_OTHER_TYPE] = "not the kind of device in ms_async_rdma_type",
	[GID_OTHER_ADDRESS] = "does not match ms_async_rdma_local_gid",
	[GID_NOT_BOUND] = "not the bound address or network",
	[GID_OTHER_INDEX] = "not the index in ms_async_rdma_gid_idx",
	[GID_OTHER_VERSION] = "not the version in ms_async_rdma_roce_ver",
	[GID_PEER_LACKS_FABRIC] = "the peer cannot use this fabric or RoCE version",
	[GID_PORT_DOWN] = "the port is down",
	[GID_BAD_LID] = "the port's LID is outside the unicast range 0x0001-0xBFFF",
};

static const char *const key_reasons[GID_KEY_COUNT] = {
	[GID_KEY_PORT_REACHES] = "the route to the peer uses another port",
	[GID_KEY_DEVICE_ORDER] = "later in ms_async_rdma_device_name",
	[GID_KEY_BOUND] = "not the bound address or network",
	[GID_KEY_FAMILY] = "not the peer's IP family",
	[GID_KEY_REACHES] = "not on the peer's subnet or on the route to it",
	[GID_KEY_ADDRESS_ORDER] = "matches a later address or subnet of the list",
	[GID_KEY_ROUTE] = "another row is nearer to the peer",
	[GID_KEY_SCOPE] = "link-local, and a routable address comes first",
	[GID_KEY_SUBNET] = "another address is on the peer's subnet, or of its IPv6 scope",
	[GID_KEY_NAMED_INTERFACE] = "above the named interface, whose own rows come first",
	[GID_KEY_VERSION] = "RoCE v2 comes before v1",
	[GID_KEY_IPV4] = "IPv4 comes before IPv6",
	[GID_KEY_OVERLAY] = "on an overlay interface",
	[GID_KEY_INDEX] = "as good, but has a higher index",
	[GID_KEY_POSITION] = "as good, but on a later device or port",
};

const char *gid_reason(const struct gid_score *score, const struct gid_score *best)
{
	if (score->verdict != GID_USABLE)
		return verdict_reasons[score->verdict];
	for (int key = 0; best && key < GID_KEY_COUNT; key++) {
		if (score->keys[key] == best->keys[key])
			continue;
		if (key == GID_KEY_SCOPE && !ip_is_link_local(&score->row->gid))
			return "routable, and the peer is link-local";
		return key_reasons[key];
	}
	return NULL;
}

static void append_option(const struct gid_criteria *criteria, const char *name, const char **joint,
			  struct rmsg_error *error)
{
	const char *value = rmsg_conf_get(criteria->query->conf, name);
	char shown[VALUE_SHOWN_MAX];

	if (!value || !*value || !rmsg_conf_is_set(criteria->query->conf, name))
		return;
	error_append(error, "%s%s = %s", *joint, name,
		     text_escape(shown, sizeof(shown), value, strlen(value)));
	*joint = ", ";
}

static void append_criteria(const struct gid_criteria *criteria, struct rmsg_error *error)
{
	static const char *const options[] = {
		"ms_async_rdma_device_name", "ms_async_rdma_port_num", "ms_async_rdma_local_gid",
		"ms_async_rdma_roce_ver",    "ms_async_rdma_gid_idx",  "ms_async_rdma_type",
	};
	const char *joint = " for ";
	char text[IP_TEXT_MAX];

	for (size_t i = 0; i < ARRAY_SIZE(options); i++)
		append_option(criteria, options[i], &joint, error);
	for (size_t i = 0; criteria->implied && i < criteria->net_count; i++) {
		const struct ip_subnet *subnet = &criteria->nets[i].subnet;

		error_append(error, "%s%s %s", joint,
			     subnet->prefix < 128 ? "network" : "bound address",
			     ip_format(&subnet->base, text));
		if (subnet->prefix < 128)
			error_append(error, "/%d",
				     subnet->prefix - (ip_is_v4(&subnet->base) ? 96 : 0));
		joint = ", ";
	}
}

static void keep_furthest(void *arg, const struct gid_score *score)
{
	struct gid_score *furthest = arg;

	if (score->verdict > furthest->verdict)
		*furthest = *score;
}

/* The row that passed the most tests shows which option stands in the way. */
static void append_cause(const struct gid_criteria *criteria, const struct gid_score *furthest,
			 struct rmsg_error *error)
{
	static const char *const causes[] = {
		[GID_USABLE] = "no port has a GID. In a container, give it the device's network "
			       "interface or the host's network",
		[GID_OTHER_DEVICE] = "no device, interface, node GUID or PCI address of that name "
				     "has a GID. Name one of those below",
		[GID_OTHER_PORT] = "no such port has a GID. Name one of those below",
		[GID_OTHER_TYPE] = "the devices are of another kind. Change or unset "
				   "ms_async_rdma_type",
		[GID_OTHER_ADDRESS] = "no GID has that address. Add it to the device's interface, "
				      "or set ms_async_rdma_local_gid to one of those below",
		[GID_NOT_BOUND] = "no GID has that address. If RDMA is meant to use another "
				  "address, set ms_async_rdma_local_gid to it",
		[GID_OTHER_INDEX] = "that index is empty. Indexes move, so set "
				    "ms_async_rdma_local_gid to an address below instead",
		[GID_OTHER_VERSION] = "the GID has only the other RoCE version. Change "
				      "ms_async_rdma_roce_ver, or set it to auto",
		[GID_PEER_LACKS_FABRIC] = "the two ends have no fabric or RoCE version in common. "
					  "Compare ms_async_rdma_roce_ver and the devices at both",
		[GID_PORT_DOWN] = "the port is down",
	};

	if (!criteria->inventory->device_count)
		error_append(error,
			     "there is no RDMA device. Load the adapter's driver and install "
			     "ibverbs-providers, or set ms_type = async+posix");
	else if (furthest->verdict == GID_BAD_LID)
		error_append(error,
			     "port %s:%u has LID 0x%04x, outside the unicast range 0x0001-0xBFFF. "
			     "Check the subnet manager",
			     furthest->row->device, furthest->row->port, furthest->row->lid);
	else if (!furthest->row && criteria->name_count && !criteria->inventory->port_count)
		error_append(error, "%s", causes[GID_OTHER_DEVICE]);
	else
		error_append(error, "%s", causes[furthest->verdict]);
}

static void append_awaited(const struct rmsg_inventory *inventory, const struct gid_port *port,
			   struct rmsg_error *error)
{
	const struct netinfo_interface *interface = gid_find_interface(inventory, port->interface);

	error_append(error, "port %s:%u ", inventory->devices[port->device].name, port->number);
	if (gid_port_is_active(port))
		error_append(
			error,
			"is active, but its GID has not appeared. If this lasts, check that the "
			"interface is up and not a bond's standby, and that the table is not full");
	else if (port->state != GID_STATE_DOWN && port->link == GID_LINK_INFINIBAND)
		error_append(error, "is down (state %s). Check that a subnet manager is running",
			     gid_state_name(port->state));
	else if (interface && port->link != GID_LINK_INFINIBAND)
		error_append(error,
			     "is down. Check the cable and the interface (ip link set %s up)",
			     interface->name);
	else
		error_append(error, "is down. Check the cable and the switch");
}

struct listing {
	struct rmsg_error *error;
	enum gid_verdict verdict;
};

static void append_row(void *arg, const struct gid_score *score)
{
	const struct listing *listing = arg;
	char text[GID_ROW_TEXT_MAX];

	if (score->verdict == listing->verdict)
		error_append(listing->error, "\n  %s: %s", gid_format_row(score->row, text),
			     gid_reason(score, NULL));
}

/* The nearest misses come first, since the end of a long list is cut off. */
static void append_inventory(const struct gid_criteria *criteria, struct rmsg_error *error)
{
	const struct rmsg_inventory *inventory = criteria->inventory;
	struct listing listing = { error, GID_BAD_LID };

	for (size_t i = 0; i < MIN(inventory->device_count, DEVICES_SHOWN_MAX); i++)
		error_append(error, "%s%s%s", i ? ", " : "\nDevices: ", inventory->devices[i].name,
			     inventory->devices[i].error ? " (cannot be opened)" : "");
	if (inventory->device_count > DEVICES_SHOWN_MAX)
		error_append(error, " and %zu more", inventory->device_count - DEVICES_SHOWN_MAX);
	for (; listing.verdict > GID_USABLE; listing.verdict--)
		gid_score_all(criteria, append_row, &listing);
	for (size_t i = 0; i < inventory->port_count; i++) {
		const struct gid_port *port = &inventory->ports[i];

		if (!port->row_count)
			error_append(error, "\n  %s:%u, %s: has no GID",
				     inventory->devices[port->device].name, port->number,
				     gid_state_name(port->state));
	}
}

int gid_explain_failure(const struct gid_criteria *criteria, struct rmsg_error *error)
{
	const struct gid_port *awaited = gid_awaited_port(criteria);
	const struct gid_device *closed = gid_closed_device(criteria);
	struct gid_score furthest = { 0 };

	error_write(error, "no usable GID");
	append_criteria(criteria, error);
	error_append(error, ": ");
	if (awaited) {
		append_awaited(criteria->inventory, awaited, error);
	} else if (closed) {
		error_append(error,
			     "device %s cannot be opened: %s. Give this user access to "
			     "/dev/infiniband/uverbs* (under systemd, PrivateDevices=no)",
			     closed->name,
			     /* libibverbs reports both as ENOENT. */
			     closed->error == -ENOENT ? "its file is missing or forbidden" :
							strerror(-closed->error));
	} else {
		gid_score_all(criteria, keep_furthest, &furthest);
		append_cause(criteria, &furthest, error);
	}
	error_append(error, ".");
	if (error)
		append_inventory(criteria, error);
	if (awaited)
		return -ENETDOWN;
	return closed ? -EACCES : -ENODEV;
}

void gid_report_index(const struct gid_criteria *criteria, const struct gid_row *chosen)
{
	const struct gid_query *query = criteria->query;
	char line[3 * GID_ROW_TEXT_MAX], text[GID_ROW_TEXT_MAX];
	const char *version = "";

	if (!query->report || criteria->index < 0 ||
	    (!criteria->by_index && criteria->index == chosen->index))
		return;
	if (!criteria->by_index) {
		snprintf(line, sizeof(line),
			 "ms_async_rdma_gid_idx = %" PRId64 " is ignored: ms_async_rdma_local_gid "
			 "selects %s. Remove ms_async_rdma_gid_idx",
			 criteria->index, gid_format_row(chosen, text));
		query->report(query->report_arg, RMSG_LOG_WARNING, line);
		return;
	}
	if (chosen->fabric == GID_FABRIC_ROCE_V1)
		version = ", ms_async_rdma_roce_ver = v1";
	else if (chosen->fabric == GID_FABRIC_ROCE_V2)
		version = ", ms_async_rdma_roce_ver = v2";
	/* A port's VLANs all have the same link-local GID, so only the interface tells which. */
	snprintf(line, sizeof(line),
		 "ms_async_rdma_gid_idx = %u can come to mean another GID when addresses change. "
		 "These select the same one for good: ms_async_rdma_device_name = %s:%u, "
		 "ms_async_rdma_local_gid = %s%s",
		 chosen->index,
		 *version && chosen->netdev[0] && ip_is_link_local(&chosen->gid) ? chosen->netdev :
										   chosen->device,
		 chosen->port, ip_format(&chosen->gid, text), version);
	query->report(query->report_arg, RMSG_LOG_NOTICE, line);
}
