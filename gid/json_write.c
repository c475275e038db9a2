/* An inventory as JSON. Each function gives a new reference, or NULL when memory runs out. */
#include <endian.h>
#include <errno.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "common/util.h"
#include "gid/json.h"
#include "gid/model.h"

/* Takes over both. */
static json_t *append(json_t *array, json_t *item)
{
	if (!json_array_append_new(array, item))
		return array;
	json_decref(array);
	return NULL;
}

static json_t *text_or_null(const char *text)
{
	return *text ? json_string(text) : json_null();
}

static json_t *number_or_null(bool known, json_int_t number)
{
	return known ? json_integer(number) : json_null();
}

/* `group` bytes between colons. */
static json_t *write_hex(const uint8_t *bytes, size_t len, size_t group)
{
	char text[3 * sizeof(((struct netinfo_interface *)NULL)->hardware) + 1] = "";
	size_t at = 0;

	for (size_t i = 0; i < len; i++)
		at += (size_t)snprintf(text + at, sizeof(text) - at, "%s%02x",
				       i && i % group == 0 ? ":" : "", bytes[i]);
	return text_or_null(text);
}

static json_t *write_row(const struct gid_row *row)
{
	bool v1 = row->fabric == GID_FABRIC_ROCE_V1, v2 = row->fabric == GID_FABRIC_ROCE_V2;
	char address[IP_TEXT_MAX];

	return json_pack("{s:I, s:o, s:s?, s:o, s:o, s:I}", "gid_index", (json_int_t)row->index,
			 "gid", write_hex(row->gid.bytes, sizeof(row->gid.bytes), 2), "address",
			 v1 || v2 ? ip_format(&row->gid, address) : NULL, "roce_version",
			 text_or_null(v1 ? "v1" :
				      v2 ? "v2" :
					   ""),
			 "netdev", text_or_null(row->netdev), "ifindex",
			 (json_int_t)row->interface);
}

static json_t *write_port(const struct rmsg_inventory *inventory, const struct gid_port *port)
{
	json_t *rows = json_array();

	for (size_t i = 0; i < port->row_count; i++)
		rows = append(rows, write_row(&inventory->rows[port->first_row + i]));
	return json_pack(
		"{s:i, s:s, s:s, s:o, s:o, s:I, s:o}", "port", port->number, "link",
		gid_link_name(port->link), "state", gid_state_name(port->state), "lid",
		number_or_null(port->lid_known && port->link == GID_LINK_INFINIBAND, port->lid),
		"mtu", number_or_null(port->mtu, port->mtu), "ifindex", (json_int_t)port->interface,
		"gids", rows);
}

static json_t *write_device(const struct rmsg_inventory *inventory, size_t position)
{
	const struct gid_device *device = &inventory->devices[position];
	uint64_t guid = htobe64(device->guid);
	json_t *ports = json_array();

	for (size_t i = 0; i < inventory->port_count; i++)
		if (inventory->ports[i].device == position)
			ports = append(ports, write_port(inventory, &inventory->ports[i]));
	return json_pack("{s:s, s:o, s:o, s:i, s:I, s:o}", "name", device->name, "node_guid",
			 write_hex((const uint8_t *)&guid, guid ? sizeof(guid) : 0, 2),
			 "pci_address", text_or_null(device->pci), "errno", -device->error,
			 "ifindex", (json_int_t)device->interface, "ports", ports);
}

static json_t *write_address(const struct ip_subnet *subnet)
{
	struct ip_addr addr = subnet->base;
	char text[IP_TEXT_MAX];

	addr.scope = 0;
	return json_sprintf("%s/%d", ip_format(&addr, text),
			    MAX(subnet->prefix - (ip_is_v4(&addr) ? 96 : 0), 0));
}

static json_t *write_interface(const struct rmsg_inventory *inventory,
			       const struct netinfo_interface *interface)
{
	json_t *addresses = json_array();

	for (size_t i = 0; i < inventory->address_count; i++)
		if (inventory->addresses[i].interface == interface->index)
			addresses =
				append(addresses, write_address(&inventory->addresses[i].subnet));
	return json_pack("{s:s, s:I, s:s, s:I, s:I, s:b, s:o, s:o}", "name", interface->name,
			 "ifindex", (json_int_t)interface->index, "kind",
			 gid_json_kinds[interface->kind], "parent", (json_int_t)interface->parent,
			 "master", (json_int_t)interface->master, "up", interface->up, "hardware",
			 write_hex(interface->hardware, interface->hardware_len, 1), "addresses",
			 addresses);
}

int rmsg_inventory_to_json(const struct rmsg_inventory *inventory, char **json)
{
	json_t *devices = json_array(), *interfaces = json_array(), *root;
	size_t len;

	for (size_t i = 0; i < inventory->device_count; i++)
		devices = append(devices, write_device(inventory, i));
	for (size_t i = 0; i < inventory->interface_count; i++)
		interfaces =
			append(interfaces, write_interface(inventory, &inventory->interfaces[i]));
	root = json_pack("{s:s, s:i, s:o, s:o}", "format", GID_JSON_FORMAT, "version",
			 GID_JSON_VERSION, "devices", devices, "interfaces", interfaces);

	/* Not json_dumps(): the program may have given Jansson an allocator that free() cannot
	 * undo. */
	len = root ? json_dumpb(root, NULL, 0, JSON_INDENT(2)) : 0;
	*json = len ? calloc(1, len + 1) : NULL;
	if (*json && json_dumpb(root, *json, len, JSON_INDENT(2)) != len) {
		free(*json);
		*json = NULL;
	}
	json_decref(root);
	return *json ? 0 : -ENOMEM;
}
