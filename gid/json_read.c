/* Reading the stored JSON. The first error sticks, so fields are read without a test after each. */
#include <errno.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "common/text.h"
#include "gid/json.h"
#include "gid/listing.h"

#define ERRNO_MAX 4095

struct reader {
	struct rmsg_inventory *inventory;
	struct rmsg_error *error;
	int err;
	/* The device or interface being read. */
	char place[GID_DEVICE_MAX];
};

typedef void (*item_fn)(struct reader *reader, json_t *item);

static void refuse(struct reader *reader, const char *key, const json_t *value, const char *wanted)
{
	char shown[GID_ROW_TEXT_MAX] = "missing";
	size_t len;

	if (reader->err)
		return;
	if (value) {
		len = json_dumpb(value, shown, sizeof(shown), JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
		if (len < sizeof(shown))
			shown[len] = '\0';
		else
			text_copy(shown, sizeof(shown), "something long");
	}
	reader->err = error_set(reader->error, -EINVAL, "%s%s\"%s\" is %s, but must be %s",
				reader->place, reader->place[0] ? ": " : "", key, shown, wanted);
}

static bool is_absent(const json_t *value)
{
	return !value || json_is_null(value);
}

static uint32_t number(struct reader *reader, json_t *object, const char *key, uint32_t min,
		       uint32_t max)
{
	json_t *value = json_object_get(object, key);
	json_int_t found = json_integer_value(value);
	char wanted[48];

	if ((json_is_integer(value) || is_absent(value)) && found >= min && found <= max)
		return (uint32_t)found;
	snprintf(wanted, sizeof(wanted), "a number from %u to %u", min, max);
	refuse(reader, key, value, wanted);
	return min;
}

static void word(struct reader *reader, json_t *object, const char *key, bool needed, char *to,
		 size_t size)
{
	json_t *value = json_object_get(object, key);
	const char *found = json_string_value(value);
	bool good = found && *found && text_copy(to, size, found);

	for (; good && *found; found++)
		good = *found > ' ' && *found <= '~';
	if (good)
		return;
	*to = '\0';
	if (needed || !is_absent(value))
		refuse(reader, key, value, "one short word of ASCII");
}

static void each(struct reader *reader, json_t *object, const char *key, item_fn read)
{
	json_t *array = json_object_get(object, key);

	if (!json_is_array(array))
		refuse(reader, key, array, "a list");
	for (size_t i = 0; i < json_array_size(array) && !reader->err; i++) {
		read(reader, json_array_get(array, i));
		if (!reader->err)
			reader->err = gid_check_limits(reader->inventory, reader->error);
	}
}

static bool is_text(const json_t *value, const char *name)
{
	return json_is_string(value) && !strcasecmp(json_string_value(value), name);
}

static bool added(struct reader *reader, const void *element)
{
	if (!element)
		reader->err = -ENOMEM;
	return element != NULL;
}

static void read_row(struct reader *reader, json_t *item)
{
	const struct gid_port *port = &reader->inventory->ports[reader->inventory->port_count - 1];
	json_t *version = json_object_get(item, "roce_version");
	struct gid_row *row = gid_add_row(reader->inventory, port);
	char gid[IP_TEXT_MAX];

	if (!added(reader, row))
		return;
	if (is_absent(json_object_get(item, "gid_index")))
		refuse(reader, "gid_index", NULL, "a number");
	row->index = number(reader, item, "gid_index", 0, UINT32_MAX);
	row->interface = number(reader, item, "ifindex", 0, UINT32_MAX);
	word(reader, item, "netdev", false, row->netdev, sizeof(row->netdev));
	word(reader, item, "gid", true, gid, sizeof(gid));
	if (strchr(gid, '%') || ip_parse(gid, &row->gid) ||
	    gid_is_hole(&row->gid, GID_FABRIC_ROCE_V1))
		refuse(reader, "gid", json_object_get(item, "gid"), "a GID that is not zero");
	if (is_text(version, "v2"))
		row->fabric = GID_FABRIC_ROCE_V2;
	else if (port->link == GID_LINK_ROCE && !is_text(version, "v1"))
		refuse(reader, "roce_version", version, "v1 or v2");
}

static void read_port(struct reader *reader, json_t *item)
{
	struct rmsg_inventory *inventory = reader->inventory;
	json_t *link = json_object_get(item, "link"), *state = json_object_get(item, "state");
	uint8_t id = (uint8_t)number(reader, item, "port", 1, UINT8_MAX);
	struct gid_port *port;

	if (gid_find_port(inventory, reader->place, id))
		refuse(reader, "port", json_object_get(item, "port"), "there only once");
	port = gid_add_port(inventory, inventory->device_count - 1, id);
	if (!added(reader, port))
		return;
	while (port->link < GID_LINK_COUNT && !is_text(link, gid_link_name(port->link)))
		port->link++;
	if (port->link == GID_LINK_COUNT)
		refuse(reader, "link", link, "InfiniBand, RoCE or iWARP");
	while (port->state < GID_STATE_COUNT && !is_text(state, gid_state_name(port->state)))
		port->state++;
	if (port->state == GID_STATE_COUNT)
		refuse(reader, "state", state, "down, init, armed, active or unknown");
	port->lid_known = !is_absent(json_object_get(item, "lid"));
	port->lid = (uint16_t)number(reader, item, "lid", 0, UINT16_MAX);
	port->mtu = (uint16_t)number(reader, item, "mtu", 0, UINT16_MAX);
	port->interface = number(reader, item, "ifindex", 0, UINT32_MAX);
	each(reader, item, "gids", read_row);
}

static void read_device(struct reader *reader, json_t *item)
{
	struct gid_device *device;
	char guid[32];

	word(reader, item, "name", true, reader->place, sizeof(reader->place));
	if (gid_find_device(reader->inventory, reader->place))
		refuse(reader, "name", json_object_get(item, "name"), "there only once");
	device = gid_add_device(reader->inventory, reader->place);
	if (!added(reader, device))
		return;
	word(reader, item, "pci_address", false, device->pci, sizeof(device->pci));
	word(reader, item, "node_guid", false, guid, sizeof(guid));
	if (guid[0] && !gid_parse_guid(guid, &device->guid))
		refuse(reader, "node_guid", json_object_get(item, "node_guid"), "a GUID");
	device->error = -(int)number(reader, item, "errno", 0, ERRNO_MAX);
	device->interface = number(reader, item, "ifindex", 0, UINT32_MAX);
	each(reader, item, "ports", read_port);
}

static void read_address(struct reader *reader, json_t *item)
{
	struct rmsg_inventory *inventory = reader->inventory;
	struct netinfo_address *address = gid_add_address(inventory);
	const char *subnet = json_string_value(item);

	if (!added(reader, address))
		return;
	address->interface = inventory->interfaces[inventory->interface_count - 1].index;
	if (!subnet || strchr(subnet, '%') || ip_parse_subnet(subnet, &address->subnet))
		refuse(reader, "addresses", item, "a list of ADDRESS/BITS");
}

static bool parse_hardware(const char *at, struct netinfo_interface *interface)
{
	while (*at) {
		if (interface->hardware_len == sizeof(interface->hardware) ||
		    strspn(at, "0123456789abcdefABCDEF") != 2 || (at[2] && at[2] != ':'))
			return false;
		interface->hardware[interface->hardware_len++] = (uint8_t)strtoul(at, NULL, 16);
		at += at[2] ? 3 : 2;
	}
	return true;
}

static void read_interface(struct reader *reader, json_t *item)
{
	struct netinfo_interface *interface = gid_add_interface(reader->inventory);
	json_t *kind = json_object_get(item, "kind");
	char hardware[3 * sizeof(interface->hardware)];

	if (!added(reader, interface))
		return;
	word(reader, item, "name", true, reader->place, sizeof(interface->name));
	text_copy(interface->name, sizeof(interface->name), reader->place);
	interface->index = number(reader, item, "ifindex", 1, UINT32_MAX);
	interface->parent = number(reader, item, "parent", 0, UINT32_MAX);
	interface->master = number(reader, item, "master", 0, UINT32_MAX);
	interface->up = json_is_true(json_object_get(item, "up"));
	while (interface->kind < NETINFO_OVERLAY && !is_text(kind, gid_json_kinds[interface->kind]))
		interface->kind++;
	if (!is_text(kind, gid_json_kinds[interface->kind]))
		refuse(reader, "kind", kind, "physical, bond, vlan or overlay");
	word(reader, item, "hardware", false, hardware, sizeof(hardware));
	if (!parse_hardware(hardware, interface))
		refuse(reader, "hardware", json_object_get(item, "hardware"),
		       "like 02:00:5e:10:00:01");
	each(reader, item, "addresses", read_address);
}

static void read_root(struct reader *reader, json_t *root)
{
	json_t *format = json_object_get(root, "format");
	uint32_t version;

	if (!is_text(format, GID_JSON_FORMAT))
		refuse(reader, "format", format, GID_JSON_FORMAT ", as rmsg gids --json writes");
	version = number(reader, root, "version", 1, UINT32_MAX);
	if (!reader->err && version > GID_JSON_VERSION)
		reader->err =
			error_set(reader->error, -EINVAL,
				  "the listing has version %u, and this release reads up to %d. "
				  "Use a later rmsg",
				  version, GID_JSON_VERSION);
	each(reader, root, "devices", read_device);
	reader->place[0] = '\0';
	each(reader, root, "interfaces", read_interface);
}

int gid_read_json(struct rmsg_inventory *inventory, const char *text, size_t *used,
		  struct rmsg_error *error)
{
	struct reader reader = { .inventory = inventory, .error = error };
	char shown[4 * JSON_ERROR_TEXT_LENGTH];
	json_error_t problem;
	json_t *root = json_loads(text, JSON_REJECT_DUPLICATES | JSON_DISABLE_EOF_CHECK, &problem);

	if (!root && (!problem.text[0] || json_error_code(&problem) == json_error_out_of_memory))
		return -ENOMEM;
	if (!root)
		return error_set(
			error, -EINVAL, "line %d: bad JSON: %s", problem.line,
			text_escape(shown, sizeof(shown), problem.text, strlen(problem.text)));
	*used = (size_t)problem.position;
	read_root(&reader, root);
	json_decref(root);
	return reader.err;
}
