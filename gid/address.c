/* Between rows and IP addresses, which is how rdma_cm names a port. */
#include <errno.h>

#include "gid/model.h"

#define SUITABILITY_MAX 16

static bool is_roce(const struct gid_row *row)
{
	return row->fabric == GID_FABRIC_ROCE_V1 || row->fabric == GID_FABRIC_ROCE_V2;
}

static bool row_has(const struct rmsg_inventory *inventory, const struct gid_row *row,
		    const struct netinfo_address *address)
{
	const struct gid_port *port = gid_find_port(inventory, row->device, row->port);

	if (is_roce(row))
		return row->interface == address->interface &&
		       ip_equal(&row->gid, &address->subnet.base);
	return port && gid_port_carries(inventory, port, address->interface);
}

const struct gid_row *gid_address_row(const struct rmsg_inventory *inventory,
				      const struct ip_addr *addr)
{
	for (size_t a = 0; a < inventory->address_count; a++) {
		const struct netinfo_address *address = &inventory->addresses[a];

		if (!ip_equal(&address->subnet.base, addr) ||
		    (addr->scope && addr->scope != address->interface))
			continue;
		for (size_t i = 0; i < inventory->row_count; i++)
			if (row_has(inventory, &inventory->rows[i], address))
				return &inventory->rows[i];
	}
	return NULL;
}

/* 0 if it cannot reach the peer at all. */
static unsigned int suitability(const struct netinfo_address *address,
				const struct gid_query *query, const struct ip_addr *peer)
{
	const struct ip_addr *addr = &address->subnet.base;
	bool bound = false;

	if (ip_is_v4(addr) != ip_is_v4(peer))
		return 0;
	for (size_t i = 0; i < query->bound_count; i++)
		bound |= ip_equal(addr, &query->bound[i]);
	return 1U + (address->interface == query->route) +
	       2U * ip_in_subnet(peer, &address->subnet) + 4U * bound +
	       8U * (ip_is_link_local(addr) == ip_is_link_local(peer));
}

/* A RoCE port's default GID need not be an address of its interface; another then stands in. */
int gid_row_address(const struct rmsg_inventory *inventory, const struct gid_row *row,
		    const struct gid_query *query, const struct ip_addr *peer, struct ip_addr *addr)
{
	unsigned int best = 0;

	for (size_t i = 0; i < inventory->address_count; i++) {
		const struct netinfo_address *address = &inventory->addresses[i];
		unsigned int score = suitability(address, query, peer);

		if (score && row_has(inventory, row, address))
			score += SUITABILITY_MAX;
		else if (!is_roce(row) || address->interface != row->interface)
			continue;
		if (score <= best)
			continue;
		best = score;
		*addr = address->subnet.base;
		addr->scope = ip_is_link_local(addr) && !ip_is_v4(addr) ? address->interface : 0;
	}
	return best ? 0 : -EADDRNOTAVAIL;
}
