/* When nothing matches: whether waiting, or a change of permissions, could help. */
#include <string.h>

#include "gid/select.h"

#define GUID_LEN 8

static bool fabric_may_match(const struct gid_criteria *criteria, const struct gid_port *port)
{
	static const unsigned int by_link[GID_LINK_COUNT] = {
		[GID_LINK_INFINIBAND] = 1U << GID_FABRIC_INFINIBAND,
		[GID_LINK_ROCE] = 1U << GID_FABRIC_ROCE_V1 | 1U << GID_FABRIC_ROCE_V2,
		[GID_LINK_IWARP] = 1U << GID_FABRIC_IWARP,
	};
	unsigned int offered = port->row_count ? 0 : by_link[port->link];

	for (size_t i = 0; i < port->row_count; i++)
		offered |= 1U << criteria->inventory->rows[port->first_row + i].fabric;
	return offered & criteria->by_type & criteria->by_version & criteria->by_peer;
}

static bool has_row(const struct rmsg_inventory *inventory, const struct gid_port *port,
		    const struct ip_addr *addr)
{
	for (size_t i = 0; i < port->row_count; i++)
		if (ip_equal(&inventory->rows[port->first_row + i].gid, addr))
			return true;
	return false;
}

/* Whether an interface of the port holds a wanted address that its table does not show. */
static bool holds_wanted_address(const struct gid_criteria *criteria, const struct gid_port *port)
{
	const struct rmsg_inventory *inventory = criteria->inventory;

	for (size_t i = 0; i < inventory->address_count; i++) {
		const struct netinfo_address *address = &inventory->addresses[i];
		const struct gid_row future = { .interface = address->interface };

		if (gid_net_order(criteria, &address->subnet.base, address->interface) !=
			    GID_UNLISTED &&
		    gid_port_carries(inventory, port, address->interface) &&
		    gid_name_order(criteria, port, &future, false) != GID_UNLISTED &&
		    !has_row(inventory, port, &address->subnet.base))
			return true;
	}
	return false;
}

static bool is_same_kind(const struct ip_addr *a, const struct ip_addr *b)
{
	return ip_is_v4(a) == ip_is_v4(b) && ip_is_link_local(a) == ip_is_link_local(b);
}

static bool has_address_like(const struct rmsg_inventory *inventory, const struct gid_port *port,
			     const struct ip_addr *like)
{
	for (size_t i = 0; i < port->row_count; i++)
		if (is_same_kind(&inventory->rows[port->first_row + i].gid, like))
			return true;
	for (size_t i = 0; i < inventory->address_count; i++)
		if (is_same_kind(&inventory->addresses[i].subnet.base, like) &&
		    gid_port_carries(inventory, port, inventory->addresses[i].interface))
			return true;
	return false;
}

/* Until a subnet manager answers, an InfiniBand GID has the default prefix. */
static bool has_guid_of(const struct rmsg_inventory *inventory, const struct gid_port *port,
			const struct ip_addr *gid)
{
	for (size_t i = 0; port->link == GID_LINK_INFINIBAND && i < port->row_count; i++)
		if (!memcmp(inventory->rows[port->first_row + i].gid.bytes + GUID_LEN,
			    gid->bytes + GUID_LEN, GUID_LEN))
			return true;
	return false;
}

/*
 * Linux drops IPv6 addresses with the link, and network managers add any only once it is up. So a
 * port that was named may still get a kind of address that it now lacks.
 */
static bool may_gain_address(const struct gid_criteria *criteria, const struct gid_port *port)
{
	for (size_t i = 0; i < criteria->net_count; i++) {
		const struct ip_addr *wanted = &criteria->nets[i].subnet.base;

		if (has_guid_of(criteria->inventory, port, wanted) ||
		    (criteria->name_count && !has_address_like(criteria->inventory, port, wanted)))
			return true;
	}
	return false;
}

static bool may_come_to_match(const struct gid_criteria *criteria, const struct gid_port *port)
{
	bool filtered = gid_nets_filter(criteria, port);

	if (gid_name_order(criteria, port, NULL, false) == GID_UNLISTED ||
	    !fabric_may_match(criteria, port))
		return false;
	if (!gid_port_is_active(port))
		return !filtered || holds_wanted_address(criteria, port) ||
		       may_gain_address(criteria, port);
	/* The kernel fills a RoCE table a moment after the port and its addresses come up. */
	if (port->link != GID_LINK_ROCE || !port->interface)
		return false;
	return filtered ? holds_wanted_address(criteria, port) : !port->row_count;
}

static void keep_down_row(void *arg, const struct gid_score *score)
{
	const struct gid_row **row = arg;

	if (!*row && score->verdict == GID_PORT_DOWN)
		*row = score->row;
}

const struct gid_port *gid_awaited_port(const struct gid_criteria *criteria)
{
	const struct rmsg_inventory *inventory = criteria->inventory;
	const struct gid_row *row = NULL;

	gid_score_all(criteria, keep_down_row, &row);
	if (row)
		return gid_find_port(inventory, row->device, row->port);
	for (size_t i = 0; i < inventory->port_count; i++)
		if (may_come_to_match(criteria, &inventory->ports[i]))
			return &inventory->ports[i];
	return NULL;
}

static bool is_ready(const struct rmsg_inventory *inventory, const struct gid_port *port)
{
	for (size_t i = 0; port->link == GID_LINK_ROCE && i < inventory->address_count; i++) {
		const struct netinfo_address *address = &inventory->addresses[i];

		if (gid_port_carries(inventory, port, address->interface) &&
		    !has_row(inventory, port, &address->subnet.base))
			return false;
	}
	return port->row_count && gid_port_is_active(port) && gid_port_lid_is_usable(port);
}

void gid_each_unready(const struct rmsg_inventory *inventory, const struct rmsg_conf *conf,
		      void (*take)(void *arg, const char *device), void *arg)
{
	const struct gid_query query = { .conf = conf };
	struct gid_criteria criteria;

	if (gid_criteria_read(&criteria, inventory, &query, NULL))
		return;
	for (size_t i = 0; i < inventory->port_count; i++) {
		const struct gid_port *port = &inventory->ports[i];

		if (gid_name_order(&criteria, port, NULL, false) != GID_UNLISTED &&
		    !is_ready(inventory, port))
			take(arg, inventory->devices[port->device].name);
	}
}

static bool is_allowed(const struct gid_criteria *criteria, const struct gid_device *device)
{
	for (size_t i = 0; i < criteria->name_count; i++)
		if (gid_name_is_device(&criteria->names[i], device) ||
		    gid_interface_rests_on(criteria->inventory, criteria->names[i].interface,
					   device->interface))
			return true;
	return !criteria->name_count;
}

const struct gid_device *gid_closed_device(const struct gid_criteria *criteria)
{
	const struct rmsg_inventory *inventory = criteria->inventory;

	for (size_t i = 0; i < inventory->device_count; i++)
		if (inventory->devices[i].error && is_allowed(criteria, &inventory->devices[i]))
			return &inventory->devices[i];
	return NULL;
}
