/* An inventory from a plain copy of /sys, such as one in a support bundle. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "doctor/facts.h"

#define PORTS_MAX 255
#define GIDS_MAX 1024
#define NET "sys/class/net/"

static json_int_t index_of(const json_t *interfaces, const char *name)
{
	for (size_t i = 0; name && i < json_array_size(interfaces); i++)
		if (!strcmp(member(json_array_get(interfaces, i), "name"), name))
			return (json_int_t)i + 1;
	return 0;
}

static const char *kind_of(const struct facts *facts, const char *name)
{
	const char *uevent = fact(facts, NET "%s/uevent", name);

	if (text_after(uevent, "DEVTYPE=vlan") || fact(facts, "proc/net/vlan/%s", name))
		return "vlan";
	return text_after(uevent, "DEVTYPE=bond") ? "bond" : "physical";
}

static void stack(json_t *interfaces, const char *upper_name, const char *lower_name)
{
	json_int_t upper = index_of(interfaces, upper_name);
	json_int_t lower = index_of(interfaces, lower_name);
	json_t *above = json_array_get(interfaces, (size_t)upper - 1);

	if (!strcmp(member(above, "kind"), "bond"))
		json_object_set_new(json_array_get(interfaces, (size_t)lower - 1), "master",
				    json_integer(upper));
	else
		json_object_set_new(above, "parent", json_integer(lower));
}

/* They are numbered afresh, since a tree need not hold their indexes. */
static json_t *list_interfaces(const struct facts *facts)
{
	json_t *interfaces = json_array(), *text;
	char name[16], lower[16];
	const char *path;

	json_object_foreach(facts->texts, path, text)
		if (sscanf(path, NET "%15[^/]", name) == 1 && !index_of(interfaces, name))
			json_array_append_new(
				interfaces,
				json_pack("{s:s, s:I, s:s, s:b, s:[]}", "name", name, "ifindex",
					  (json_int_t)json_array_size(interfaces) + 1, "kind",
					  kind_of(facts, name), "up", true, "addresses"));
	json_object_foreach(facts->texts, path, text)
		if (sscanf(path, NET "%15[^/]/lower_%15[^/]", name, lower) == 2)
			stack(interfaces, name, lower);
	return interfaces;
}

static json_t *list_gids(const struct facts *facts, const char *port, bool roce,
			 const json_t *interfaces)
{
	json_t *rows = json_array();

	for (int i = 0; i < GIDS_MAX; i++) {
		const char *gid = fact(facts, "%s/gids/%d", port, i);
		const char *type = fact(facts, "%s/gid_attrs/types/%d", port, i);
		const char *netdev = fact(facts, "%s/gid_attrs/ndevs/%d", port, i);
		/* An unread row may be the preferred one, so it must not lose to a known v1. */
		const char *version = text_after(type, "v1") ? "v1" : "v2";

		/* An empty row is all zeros, or a subnet prefix with no GUID. */
		if (!gid || strlen(gid) < 20 || !gid[20 + strspn(gid + 20, "0:")])
			continue;
		json_array_append_new(rows,
				      json_pack("{s:i, s:s, s:s?, s:s?, s:I}", "gid_index", i,
						"gid", gid, "roce_version", roce ? version : NULL,
						"netdev", netdev && *netdev ? netdev : NULL,
						"ifindex", index_of(interfaces, netdev)));
	}
	return rows;
}

static const char *state_of(const char *text)
{
	if (text_after(text, "ACTIVE"))
		return "active";
	if (text_after(text, "ARMED"))
		return "armed";
	if (text_after(text, "INIT"))
		return "init";
	return text_after(text, "DOWN") ? "down" : "unknown";
}

static json_t *list_ports(const struct facts *facts, const char *device, const json_t *interfaces)
{
	bool iwarp = text_after(fact(facts, DEVICES "/%s/node_type", device), "RNIC");
	json_t *ports = json_array();
	char port[FACT_PATH_MAX / 2];

	for (int number = 1; number <= PORTS_MAX; number++) {
		const char *layer, *lid, *link = "InfiniBand";

		snprintf(port, sizeof(port), DEVICES "/%s/ports/%d", device, number);
		layer = fact(facts, "%s/link_layer", port);
		lid = fact(facts, "%s/lid", port);
		if (!layer)
			continue;
		if (text_after(layer, "Ethernet"))
			link = iwarp ? "iWARP" : "RoCE";
		json_array_append_new(
			ports,
			json_pack("{s:i, s:s, s:s, s:o, s:o}", "port", number, "link", link,
				  "state", state_of(fact(facts, "%s/state", port)), "lid",
				  lid ? json_integer(strtol(lid, NULL, 0)) : json_null(), "gids",
				  list_gids(facts, port, !strcmp(link, "RoCE"), interfaces)));
	}
	return ports;
}

char *sysfs_inventory(const struct facts *facts)
{
	json_t *interfaces = list_interfaces(facts), *devices = json_array(), *hardware, *root;
	const char *name;
	char *text;

	json_object_foreach(facts->devices, name, hardware) {
		const char *last = strrchr(json_string_value(hardware), '/');
		const char *pci = last && isxdigit(last[1]) && strchr(last, ':') ? last + 1 : NULL;

		json_array_append_new(devices,
				      json_pack("{s:s, s:s?, s:s?, s:o}", "name", name, "node_guid",
						fact(facts, DEVICES "/%s/node_guid", name),
						"pci_address", pci, "ports",
						list_ports(facts, name, interfaces)));
	}
	root = json_pack("{s:s, s:i, s:o, s:o}", "format", "rmsg-gids", "version", 1, "devices",
			 devices, "interfaces", interfaces);
	text = json_dumps(root, 0);
	json_decref(root);
	return text;
}
