/* The options that choose a GID, read against an inventory. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "common/text.h"
#include "gid/select.h"

#define ALL_FABRICS (~0U)
#define HOST_PREFIX 128

static const char *option(const struct rmsg_conf *conf, const char *name)
{
	const char *value = rmsg_conf_get(conf, name);

	return value ? value : "";
}

static int64_t integer(const struct rmsg_conf *conf, const char *name, int64_t unset)
{
	int64_t value;

	return rmsg_conf_get_integer(conf, name, &value) ? unset : value;
}

/* The domain may be left out, as lspci does, or have more zeros, as nvidia-smi does. */
static bool is_pci_address(const char *text, const char *address)
{
	const char *slot = strchr(address, ':');
	unsigned long domain;
	char *end;

	if (!slot)
		return false;
	if (!strcasecmp(text, slot + 1))
		return true;
	domain = strtoul(text, &end, 16);
	return end != text && domain == strtoul(address, NULL, 16) && !strcasecmp(end, slot);
}

bool gid_name_is_device(const struct gid_name *name, const struct gid_device *device)
{
	uint64_t guid;

	return !strcmp(name->text, device->name) || is_pci_address(name->text, device->pci) ||
	       (device->guid && gid_parse_guid(name->text, &guid) && guid == device->guid);
}

static void split_port(struct gid_name *name)
{
	char *colon = strrchr(name->text, ':');
	unsigned long port;
	uint64_t guid;

	if (!colon || gid_parse_guid(name->text, &guid) ||
	    strspn(colon + 1, "0123456789") != strlen(colon + 1))
		return;
	port = strtoul(colon + 1, NULL, 10);
	if (!port || port > UINT8_MAX)
		return;
	name->port = (uint8_t)port;
	*colon = '\0';
}

static void look_up(const struct rmsg_inventory *inventory, struct gid_name *name)
{
	const struct netinfo_interface *interface;

	if (!gid_find_device(inventory, name->text))
		split_port(name);
	interface = gid_find_interface_named(inventory, name->text);
	if (!interface || gid_find_device(inventory, name->text))
		return;
	name->interface = interface->index;
	for (size_t i = 0; i < inventory->port_count; i++)
		name->has_port |= inventory->ports[i].interface == interface->index;
}

static int too_many(const char *what, struct rmsg_error *error)
{
	return error_set(error, -ENODEV, "%s has more than %d entries; shorten it", what,
			 GID_LIST_MAX);
}

static int read_names(struct gid_criteria *criteria, struct rmsg_error *error)
{
	const char *list = option(criteria->query->conf, "ms_async_rdma_device_name");
	struct gid_name name = { 0 };
	int found;

	while ((found = text_next_item(&list, name.text, sizeof(name.text)))) {
		if (criteria->name_count == GID_LIST_MAX)
			return too_many("ms_async_rdma_device_name", error);
		/* The start of an overlong name must not select anything. */
		if (found < 0)
			name.text[0] = '\0';
		look_up(criteria->inventory, &name);
		criteria->names[criteria->name_count++] = name;
		name = (struct gid_name){ 0 };
	}
	return 0;
}

/* A scope is looked up in the inventory, which need not be this host's. */
static int parse_net(const struct rmsg_inventory *inventory, char *text, struct gid_net *net)
{
	char *scope = strchr(text, '%');

	*net = (struct gid_net){ .subnet.prefix = HOST_PREFIX, .scoped = scope != NULL };
	if (scope) {
		const struct netinfo_interface *interface;
		size_t len = strcspn(scope + 1, "/");
		char name[IP_TEXT_MAX] = "";

		memcpy(name, scope + 1, MIN(len, sizeof(name) - 1));
		interface = gid_find_interface_named(inventory, name);
		net->interface = interface ? interface->index : (uint32_t)strtoul(name, NULL, 10);
		memmove(scope, scope + 1 + len, strlen(scope + 1 + len) + 1);
	}
	if (strchr(text, '/'))
		return ip_parse_subnet(text, &net->subnet);
	return ip_parse(text, &net->subnet.base);
}

static int read_nets(struct gid_criteria *criteria, const char *what, const char *list,
		     struct rmsg_error *error)
{
	char item[2 * IP_TEXT_MAX], shown[sizeof(item)];
	struct gid_net net;
	int found;

	while ((found = text_next_item(&list, item, sizeof(item)))) {
		if (found < 0 || parse_net(criteria->inventory, item, &net))
			return error_set(error, -ENODEV, "%s: %s is not a GID, address or subnet",
					 what,
					 text_escape(shown, sizeof(shown), item, strlen(item)));
		if (criteria->implied && ip_is_loopback(&net.subnet.base))
			continue;
		if (criteria->net_count == GID_LIST_MAX)
			return too_many(what, error);
		criteria->nets[criteria->net_count++] = net;
	}
	return 0;
}

static int read_implied_nets(struct gid_criteria *criteria, struct rmsg_error *error)
{
	const struct gid_query *query = criteria->query;

	criteria->implied = true;
	for (size_t i = 0; i < query->bound_count; i++) {
		const struct ip_addr *addr = &query->bound[i];

		if (ip_is_any(addr) || ip_is_loopback(addr))
			continue;
		if (criteria->net_count == GID_LIST_MAX)
			return too_many("the list of bound addresses", error);
		criteria->nets[criteria->net_count++] = (struct gid_net){
			.subnet = { *addr, HOST_PREFIX },
			.scoped = addr->scope != 0,
			.interface = addr->scope,
		};
	}
	if (criteria->net_count || !query->networks)
		return 0;
	return read_nets(criteria, "the list of networks", query->networks, error);
}

static void read_fabrics(struct gid_criteria *criteria)
{
	const struct rmsg_conf *conf = criteria->query->conf;
	const char *version = option(conf, "ms_async_rdma_roce_ver");

	criteria->by_type = criteria->by_version = ALL_FABRICS;
	/* `ib` is also the default, which must not hide a host's only adapter. */
	if (!strcmp(option(conf, "ms_async_rdma_type"), "iwarp"))
		criteria->by_type = 1U << GID_FABRIC_IWARP;
	else if (rmsg_conf_is_set(conf, "ms_async_rdma_type"))
		criteria->by_type = ~(1U << GID_FABRIC_IWARP);
	if (!strcmp(version, "v1"))
		criteria->by_version = ~(1U << GID_FABRIC_ROCE_V2);
	else if (!strcmp(version, "v2"))
		criteria->by_version = ~(1U << GID_FABRIC_ROCE_V1);
	criteria->by_peer = criteria->query->fabrics ? criteria->query->fabrics : ALL_FABRICS;
}

int gid_criteria_read(struct gid_criteria *criteria, const struct rmsg_inventory *inventory,
		      const struct gid_query *query, struct rmsg_error *error)
{
	const char *gids = option(query->conf, "ms_async_rdma_local_gid");
	int err;

	*criteria = (struct gid_criteria){
		.inventory = inventory,
		.query = query,
		.port = (uint8_t)integer(query->conf, "ms_async_rdma_port_num", 0),
		.index = integer(query->conf, "ms_async_rdma_gid_idx", -1),
		.route = query->route ? query->route : query->peer.scope,
	};
	criteria->by_index = criteria->index >= 0 && !*gids;
	read_fabrics(criteria);
	err = read_names(criteria, error);
	if (err || criteria->by_index)
		return err;
	if (*gids)
		return read_nets(criteria, "ms_async_rdma_local_gid", gids, error);
	return read_implied_nets(criteria, error);
}

static bool interface_selects(const struct rmsg_inventory *inventory, const struct gid_name *name,
			      const struct gid_port *port, const struct gid_row *row)
{
	const struct netinfo_interface *named = gid_find_interface(inventory, name->interface);

	if (!named)
		return false;
	if (row && row->interface == name->interface)
		return true;
	/* A bond's member means its own port, if it has one, and else the port of the whole bond.
	 */
	if (name->has_port && port->interface != name->interface)
		return false;
	if (row && port->link == GID_LINK_ROCE)
		return gid_interface_rests_on(inventory, row->interface, name->interface);
	return gid_port_carries(inventory, port, name->interface) ||
	       gid_port_carries(inventory, port, named->master);
}

uint32_t gid_name_order(const struct gid_criteria *criteria, const struct gid_port *port,
			const struct gid_row *row, bool any_port)
{
	const struct rmsg_inventory *inventory = criteria->inventory;

	if (!criteria->name_count)
		return any_port || !criteria->port || criteria->port == port->number ? 0 :
										       GID_UNLISTED;
	for (uint32_t i = 0; i < criteria->name_count; i++) {
		const struct gid_name *name = &criteria->names[i];
		uint8_t number = name->port ? name->port : criteria->port;

		if (!any_port && number && number != port->number)
			continue;
		if (gid_name_is_device(name, &inventory->devices[port->device]) ||
		    interface_selects(inventory, name, port, row))
			return i;
	}
	return GID_UNLISTED;
}

uint32_t gid_net_order(const struct gid_criteria *criteria, const struct ip_addr *addr,
		       uint32_t interface)
{
	for (uint32_t i = 0; i < criteria->net_count; i++) {
		const struct gid_net *net = &criteria->nets[i];

		if (ip_in_subnet(addr, &net->subnet) &&
		    (!net->scoped || !interface || net->interface == interface))
			return i;
	}
	return GID_UNLISTED;
}
