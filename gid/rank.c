/* Judging and ordering the rows. Nothing here allocates. */
#include <string.h>

#include "common/util.h"
#include "gid/select.h"

#define ADDRESS_BITS 128
#define FAR (ADDRESS_BITS + 1)

/* What the rows of one port have in common. */
struct port_view {
	const struct gid_criteria *criteria;
	const struct gid_port *port;
	bool filtered;
	/* Of the addresses on its interfaces; these stand in for a GID that holds none. */
	uint32_t net_order;
	uint32_t distance;
	bool on_link;
};

static bool has_peer(const struct gid_criteria *criteria)
{
	return !ip_is_any(&criteria->query->peer);
}

/*
 * A listing has no routes, so the address that shares most leading bits with the peer stands in.
 * Less than a /8 of IPv4 or a /16 of IPv6 in common is chance.
 */
static uint32_t distance(const struct gid_criteria *criteria, const struct ip_addr *addr)
{
	struct ip_subnet around = { criteria->query->peer, ADDRESS_BITS };
	uint8_t least = ip_is_v4(addr) ? 104 : 16;

	if (!criteria->inventory->saved || !has_peer(criteria))
		return FAR;
	for (; around.prefix >= least; around.prefix--)
		if (ip_in_subnet(addr, &around))
			return ADDRESS_BITS - around.prefix;
	return FAR;
}

/* Every interface has the link-local subnet, so only the route tells where such a peer is. */
static bool is_on_link(const struct gid_criteria *criteria, const struct netinfo_address *address)
{
	const struct ip_addr *peer = &criteria->query->peer;

	return has_peer(criteria) && !ip_is_link_local(peer) &&
	       ip_in_subnet(peer, &address->subnet);
}

bool gid_nets_filter(const struct gid_criteria *criteria, const struct gid_port *port)
{
	const struct rmsg_inventory *inventory = criteria->inventory;

	if (!criteria->net_count || !criteria->implied)
		return criteria->net_count != 0;
	/* The later devices are there to fail over to, and cannot all hold the bound address. */
	if (criteria->name_count > 1)
		return false;
	if (port->link != GID_LINK_INFINIBAND)
		return true;
	/* InfiniBand needs no IP, so the bootstrap may well run on another network. */
	for (size_t i = 0; !criteria->name_count && i < inventory->address_count; i++)
		if (!ip_is_link_local(&inventory->addresses[i].subnet.base) &&
		    gid_port_carries(inventory, port, inventory->addresses[i].interface))
			return true;
	return false;
}

static struct port_view view_port(const struct gid_criteria *criteria, const struct gid_port *port)
{
	const struct rmsg_inventory *inventory = criteria->inventory;
	struct port_view view = { .criteria = criteria,
				  .port = port,
				  .filtered = gid_nets_filter(criteria, port),
				  .net_order = GID_UNLISTED,
				  .distance = FAR };

	for (size_t i = 0; port->link != GID_LINK_ROCE && i < inventory->address_count; i++) {
		const struct netinfo_address *address = &inventory->addresses[i];
		uint32_t order, away;

		if (!gid_port_carries(inventory, port, address->interface))
			continue;
		order = gid_net_order(criteria, &address->subnet.base, address->interface);
		away = distance(criteria, &address->subnet.base);
		view.net_order = MIN(view.net_order, order);
		view.distance = MIN(view.distance, away);
		view.on_link |= is_on_link(criteria, address);
	}
	return view;
}

static uint32_t net_order(const struct port_view *view, const struct gid_row *row)
{
	uint32_t own = GID_UNLISTED;

	if (view->port->link == GID_LINK_ROCE || !view->criteria->implied)
		own = gid_net_order(view->criteria, &row->gid, row->interface);
	return MIN(own, view->net_order);
}

static enum gid_verdict judge(const struct port_view *view, const struct gid_row *row)
{
	const struct gid_criteria *criteria = view->criteria;
	unsigned int fabric = 1U << row->fabric;

	if (gid_name_order(criteria, view->port, row, false) == GID_UNLISTED)
		return gid_name_order(criteria, view->port, row, true) == GID_UNLISTED ?
			       GID_OTHER_DEVICE :
			       GID_OTHER_PORT;
	if (!(criteria->by_type & fabric))
		return GID_OTHER_TYPE;
	if (view->filtered && net_order(view, row) == GID_UNLISTED)
		return criteria->implied ? GID_NOT_BOUND : GID_OTHER_ADDRESS;
	if (criteria->by_index && criteria->index != row->index)
		return GID_OTHER_INDEX;
	if (!(criteria->by_version & fabric))
		return GID_OTHER_VERSION;
	if (!(criteria->by_peer & fabric))
		return GID_PEER_LACKS_FABRIC;
	if (!row->active)
		return GID_PORT_DOWN;
	return gid_port_lid_is_usable(view->port) ? GID_USABLE : GID_BAD_LID;
}

static bool is_routed(const struct port_view *view, const struct gid_row *row)
{
	const struct gid_criteria *criteria = view->criteria;

	if (view->port->link == GID_LINK_ROCE)
		return criteria->route && criteria->route == row->interface;
	return gid_port_carries(criteria->inventory, view->port, criteria->route);
}

static bool shares_subnet(const struct gid_criteria *criteria, const struct gid_row *row)
{
	const struct rmsg_inventory *inventory = criteria->inventory;

	for (size_t i = 0; has_peer(criteria) && i < inventory->address_count; i++) {
		const struct netinfo_address *address = &inventory->addresses[i];

		if (address->interface == row->interface &&
		    ip_equal(&address->subnet.base, &row->gid))
			return is_on_link(criteria, address);
	}
	return false;
}

/* A second interface on the peer's subnet reaches it too, though the route names only one. */
static bool reaches(const struct port_view *view, const struct gid_row *row)
{
	return is_routed(view, row) || view->on_link || shares_subnet(view->criteria, row);
}

static bool is_unique_local(const struct ip_addr *addr)
{
	return (addr->bytes[0] & 0xfe) == 0xfc;
}

static void score_roce(const struct gid_criteria *criteria, const struct gid_row *row,
		       uint32_t *keys)
{
	const struct netinfo_interface *interface =
		gid_find_interface(criteria->inventory, row->interface);
	const struct ip_addr *peer = &criteria->query->peer;

	keys[GID_KEY_FAMILY] = has_peer(criteria) && ip_is_v4(peer) != ip_is_v4(&row->gid);
	keys[GID_KEY_SCOPE] = ip_is_link_local(&row->gid) != ip_is_link_local(peer);
	if (has_peer(criteria) && !shares_subnet(criteria, row))
		keys[GID_KEY_SUBNET] = 1 + (is_unique_local(&row->gid) != is_unique_local(peer));
	keys[GID_KEY_VERSION] = row->fabric == GID_FABRIC_ROCE_V1;
	keys[GID_KEY_IPV4] = !ip_is_v4(&row->gid);
	keys[GID_KEY_OVERLAY] = interface && interface->kind == NETINFO_OVERLAY;
}

static void score_usable(const struct port_view *view, const struct gid_row *row, uint32_t *keys)
{
	const struct gid_criteria *criteria = view->criteria;
	uint32_t name = gid_name_order(criteria, view->port, row, false);
	uint32_t net = net_order(view, row);
	bool roce = view->port->link == GID_LINK_ROCE;

	keys[GID_KEY_DEVICE_ORDER] = name;
	keys[GID_KEY_BOUND] = net == GID_UNLISTED;
	keys[GID_KEY_REACHES] = !reaches(view, row);
	keys[GID_KEY_ADDRESS_ORDER] = net;
	if (!is_routed(view, row))
		keys[GID_KEY_ROUTE] = 1 + (roce ? distance(criteria, &row->gid) : view->distance);
	keys[GID_KEY_NAMED_INTERFACE] = roce && criteria->names[name].interface &&
					criteria->names[name].interface != row->interface;
	keys[GID_KEY_INDEX] = row->index;
	keys[GID_KEY_POSITION] = (uint32_t)(row - criteria->inventory->rows);
	if (roce)
		score_roce(criteria, row, keys);
}

static void score_port(const struct gid_criteria *criteria, const struct gid_port *port,
		       gid_score_fn take, void *arg)
{
	const struct gid_row *rows = criteria->inventory->rows + port->first_row;
	struct port_view view = view_port(criteria, port);
	bool port_reaches = false;

	for (size_t i = 0; i < port->row_count && !port_reaches; i++)
		port_reaches = reaches(&view, &rows[i]) && judge(&view, &rows[i]) == GID_USABLE;
	for (size_t i = 0; i < port->row_count; i++) {
		struct gid_score score = { .row = &rows[i], .verdict = judge(&view, &rows[i]) };

		score.keys[GID_KEY_PORT_REACHES] = !port_reaches;
		if (score.verdict == GID_USABLE)
			score_usable(&view, &rows[i], score.keys);
		take(arg, &score);
	}
}

void gid_score_all(const struct gid_criteria *criteria, gid_score_fn take, void *arg)
{
	for (size_t i = 0; i < criteria->inventory->port_count; i++)
		if (criteria->inventory->ports[i].row_count)
			score_port(criteria, &criteria->inventory->ports[i], take, arg);
}

struct search {
	/* Rows that share a port and fabric with one of these are passed over. */
	const struct gid_row *taken;
	size_t taken_count;
	struct gid_score best;
};

static bool is_better(const struct gid_score *a, const struct gid_score *b)
{
	for (int key = 0; key < GID_KEY_COUNT; key++)
		if (a->keys[key] != b->keys[key])
			return a->keys[key] < b->keys[key];
	return false;
}

static void keep_best(void *arg, const struct gid_score *score)
{
	const struct gid_row *row = score->row;
	struct search *search = arg;

	if (score->verdict != GID_USABLE || (search->best.row && !is_better(score, &search->best)))
		return;
	for (size_t i = 0; i < search->taken_count; i++)
		if (search->taken[i].port == row->port && search->taken[i].fabric == row->fabric &&
		    !strcmp(search->taken[i].device, row->device))
			return;
	search->best = *score;
}

int gid_rank(const struct rmsg_inventory *inventory, const struct gid_query *query,
	     struct gid_row *ranked, size_t max, struct rmsg_error *error)
{
	struct gid_criteria criteria;
	int err = gid_criteria_read(&criteria, inventory, query, error);
	size_t count = 0;

	if (err)
		return err;
	while (count < max) {
		struct search search = { .taken = ranked, .taken_count = count };

		gid_score_all(&criteria, keep_best, &search);
		if (!search.best.row)
			break;
		ranked[count++] = *search.best.row;
	}
	if (!count)
		return gid_explain_failure(&criteria, error);
	gid_report_index(&criteria, &ranked[0]);
	return (int)count;
}

struct verdicts {
	const struct gid_row *rows;
	const struct gid_score *best;
	const char **reasons;
};

static void note_reason(void *arg, const struct gid_score *score)
{
	struct verdicts *verdicts = arg;

	verdicts->reasons[score->row - verdicts->rows] = gid_reason(score, verdicts->best);
}

int gid_choose(const struct rmsg_inventory *inventory, const struct gid_query *query,
	       size_t *chosen, const char **reasons, struct rmsg_error *error)
{
	struct verdicts verdicts = { .rows = inventory->rows, .reasons = reasons };
	struct search search = { 0 };
	struct gid_criteria criteria;
	int err = gid_criteria_read(&criteria, inventory, query, error);

	if (err)
		return err;
	gid_score_all(&criteria, keep_best, &search);
	verdicts.best = search.best.row ? &search.best : NULL;
	if (reasons)
		gid_score_all(&criteria, note_reason, &verdicts);
	if (!search.best.row)
		return gid_explain_failure(&criteria, error);
	gid_report_index(&criteria, search.best.row);
	*chosen = (size_t)(search.best.row - inventory->rows);
	return 0;
}
