/* rmsg gids and rmsg resolve. */
#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include <rmsg/inventory.h>

#include "cli.h"

#define FULL_GID_MAX 40

enum {
	FLAG_FROM,
	FLAG_PEER,
	FLAG_NETWORK,
};

/* The widths of the columns that vary. */
struct layout {
	int device;
	int address;
	int netdev;
};

static int load(const struct cli *cli, struct rmsg_inventory **inventory)
{
	const char *path = cli->flags[FLAG_FROM].string;
	struct rmsg_error error;

	if (!path && rmsg_inventory_read_host(inventory, &error))
		return cli_fail(CLI_FAILED, "%s", error.text);
	if (path &&
	    rmsg_inventory_read_file(strcmp(path, "-") ? path : "/dev/stdin", inventory, &error))
		return cli_fail(CLI_USAGE, "%s", error.text);
	return CLI_OK;
}

static struct rmsg_gid_info gid_at(const struct rmsg_inventory *inventory, size_t position)
{
	struct rmsg_gid_info gid = { .size = sizeof(gid) };

	rmsg_inventory_gid(inventory, position, &gid);
	return gid;
}

static struct rmsg_port_info port_at(const struct rmsg_inventory *inventory, size_t position)
{
	struct rmsg_port_info port = { .size = sizeof(port) };

	rmsg_inventory_port(inventory, position, &port);
	return port;
}

static const char *format_gid(const struct rmsg_gid_info *gid, char text[FULL_GID_MAX])
{
	for (size_t i = 0; i < 8; i++)
		snprintf(text + 5 * i, FULL_GID_MAX - 5 * i, "%02x%02x%s", gid->gid[2 * i],
			 gid->gid[2 * i + 1], i < 7 ? ":" : "");
	return text;
}

/* The short spelling, which ms_async_rdma_local_gid also takes. */
static const char *format_address(const struct rmsg_gid_info *gid, char text[INET6_ADDRSTRLEN])
{
	struct in6_addr address;

	memcpy(&address, gid->gid, sizeof(address));
	if (IN6_IS_ADDR_V4MAPPED(&address))
		return inet_ntop(AF_INET, gid->gid + 12, text, INET6_ADDRSTRLEN);
	return inet_ntop(AF_INET6, &address, text, INET6_ADDRSTRLEN);
}

static const char *version_of(const struct rmsg_gid_info *gid)
{
	if (!gid->roce_version)
		return NULL;
	return gid->roce_version == 1 ? "v1" : "v2";
}

static const char *type_of(const struct rmsg_inventory *inventory, const struct rmsg_gid_info *gid)
{
	if (!gid->roce_version)
		return port_at(inventory, gid->port_position).link;
	return gid->roce_version == 1 ? "RoCE v1" : "RoCE v2";
}

static void widen(int *width, const char *text)
{
	if ((int)strlen(text) > *width)
		*width = (int)strlen(text);
}

static struct layout measure(const struct rmsg_inventory *inventory)
{
	struct layout layout = { 0 };
	char address[INET6_ADDRSTRLEN];

	widen(&layout.device, "DEVICE");
	widen(&layout.address, "GID");
	widen(&layout.netdev, "NETDEV");
	for (size_t i = 0; i < rmsg_inventory_gid_count(inventory); i++) {
		struct rmsg_gid_info gid = gid_at(inventory, i);

		widen(&layout.device, gid.device);
		widen(&layout.address, format_address(&gid, address));
		widen(&layout.netdev, gid.netdev);
	}
	return layout;
}

static void print_port(const struct rmsg_inventory *inventory, const struct rmsg_port_info *port,
		       const struct layout *layout)
{
	char address[INET6_ADDRSTRLEN];

	printf("  port %" PRIu32 ": %s", port->port, port->link);
	if (strcmp(port->state, "unknown") != 0)
		printf(", %s", port->state);
	if (port->mtu)
		printf(", MTU %" PRIu32, port->mtu);
	if (port->lid)
		printf(", LID 0x%04" PRIx32, port->lid);
	if (*port->netdev)
		printf(", on %s", port->netdev);
	if (!port->gid_count)
		puts(", no GID");
	else
		printf("\n    INDEX  %-*s  %-10s  NETDEV\n", layout->address, "GID", "TYPE");
	for (size_t i = 0; i < port->gid_count; i++) {
		struct rmsg_gid_info gid = gid_at(inventory, port->first_gid + i);

		printf("    %5" PRIu32 "  %-*s  %-10s  %s\n", gid.index, layout->address,
		       format_address(&gid, address), type_of(inventory, &gid),
		       *gid.netdev ? gid.netdev : "-");
	}
}

static void print_device(const struct rmsg_inventory *inventory,
			 const struct rmsg_device_info *device, const struct layout *layout)
{
	fputs(device->name, stdout);
	for (int shift = 48; device->node_guid && shift >= 0; shift -= 16)
		printf("%s%04" PRIx64, shift == 48 ? ", node GUID " : ":",
		       device->node_guid >> shift & 0xffff);
	if (*device->pci_address)
		printf(", PCI %s", device->pci_address);
	if (device->error == -ENOENT)
		printf(": cannot be opened: its file in /dev/infiniband is missing or forbidden");
	else if (device->error)
		printf(": cannot be opened: %s", strerror(-device->error));
	putchar('\n');
	for (size_t i = 0; i < rmsg_inventory_port_count(inventory); i++) {
		struct rmsg_port_info port = port_at(inventory, i);

		if (!strcmp(port.device, device->name))
			print_port(inventory, &port, layout);
	}
}

static int print_inventory(const struct rmsg_inventory *inventory, bool as_json)
{
	struct rmsg_device_info device = { .size = sizeof(device) };
	struct layout layout = measure(inventory);
	char *json;

	if (!as_json) {
		for (size_t i = 0; !rmsg_inventory_device(inventory, i, &device); i++)
			print_device(inventory, &device, &layout);
		if (!rmsg_inventory_device_count(inventory))
			puts("No RDMA devices.");
		return CLI_OK;
	}
	if (rmsg_inventory_to_json(inventory, &json))
		return cli_fail(CLI_FAILED, "out of memory");
	puts(json);
	free(json);
	return CLI_OK;
}

static int run_gids(struct cli *cli)
{
	struct rmsg_inventory *inventory = NULL;
	int status = load(cli, &inventory);

	if (status == CLI_OK)
		status = print_inventory(inventory, cli->json);
	rmsg_inventory_destroy(inventory);
	return status;
}

static json_t *gid_json(const struct rmsg_gid_info *gid)
{
	char full[FULL_GID_MAX], address[INET6_ADDRSTRLEN];

	return json_pack("{s:s, s:I, s:I, s:s, s:s?, s:s?, s:s?}", "device", gid->device, "port",
			 (json_int_t)gid->port, "gid_index", (json_int_t)gid->index, "gid",
			 format_gid(gid, full), "address",
			 gid->roce_version ? format_address(gid, address) : NULL, "roce_version",
			 version_of(gid), "netdev", *gid->netdev ? gid->netdev : NULL);
}

/* Adds the rows that lost to `document`, and prints it. */
static int print_json(const struct rmsg_inventory *inventory, const char *const *reasons,
		      json_t *document)
{
	json_t *others = json_array();
	int err = 0;

	for (size_t i = 0; i < rmsg_inventory_gid_count(inventory); i++) {
		struct rmsg_gid_info gid = gid_at(inventory, i);
		json_t *row;

		if (!reasons[i])
			continue;
		row = gid_json(&gid);
		err |= json_object_set_new(row, "reason", json_string(reasons[i]));
		err |= json_array_append_new(others, row);
	}
	if (json_object_set_new(document, "others", others) || err) {
		json_decref(document);
		return cli_fail(CLI_FAILED, "out of memory");
	}
	return cli_print_json(document);
}

static void print_others(const struct rmsg_inventory *inventory, const char *const *reasons)
{
	struct layout layout = measure(inventory);
	char address[INET6_ADDRSTRLEN];

	printf("\n%-*s  PORT  INDEX  %-*s  %-10s  %-*s  WHY NOT\n", layout.device, "DEVICE",
	       layout.address, "GID", "TYPE", layout.netdev, "NETDEV");
	for (size_t i = 0; i < rmsg_inventory_gid_count(inventory); i++) {
		struct rmsg_gid_info gid = gid_at(inventory, i);

		if (reasons[i])
			printf("%-*s  %4" PRIu32 "  %5" PRIu32 "  %-*s  %-10s  %-*s  %s\n",
			       layout.device, gid.device, gid.port, gid.index, layout.address,
			       format_address(&gid, address), type_of(inventory, &gid),
			       layout.netdev, *gid.netdev ? gid.netdev : "-", reasons[i]);
	}
}

static int print_choice(const struct rmsg_inventory *inventory, size_t chosen,
			const char *const *reasons, bool as_json)
{
	struct rmsg_gid_info gid = gid_at(inventory, chosen);
	char full[FULL_GID_MAX], address[INET6_ADDRSTRLEN];

	if (as_json)
		return print_json(inventory, reasons, gid_json(&gid));
	printf("%s:%" PRIu32 " index %" PRIu32 ", %s, %s%s%s\nGID %s\n", gid.device, gid.port,
	       gid.index, format_address(&gid, address), type_of(inventory, &gid),
	       *gid.netdev ? ", on " : "", gid.netdev, format_gid(&gid, full));
	if (rmsg_inventory_gid_count(inventory) > 1)
		print_others(inventory, reasons);
	return CLI_OK;
}

static int resolve(const struct cli *cli, const struct rmsg_inventory *inventory,
		   const char **reasons)
{
	const struct rmsg_resolve_options options = {
		.size = sizeof(options),
		.peer = cli->flags[FLAG_PEER].string,
		.network = cli_network(cli->flags[FLAG_NETWORK].string),
		.report = cli_log,
	};
	struct rmsg_error error;
	size_t chosen;
	int err = rmsg_inventory_resolve(inventory, cli->conf, &options, &chosen, reasons, &error);

	if (!err)
		return print_choice(inventory, chosen, reasons, cli->json);
	if (err == -EINVAL)
		return cli_fail(CLI_USAGE, "%s", error.text);
	if (cli->json)
		print_json(inventory, reasons,
			   json_pack("{s:o, s:b}", "error", cli_json_string(error.text),
				     "port_down", err == -ENETDOWN));
	return cli_fail(CLI_FAILED, "%s", error.text);
}

static int run_resolve(struct cli *cli)
{
	struct rmsg_inventory *inventory;
	int status = cli_check_network(cli, cli->flags[FLAG_NETWORK].string);
	const char **reasons;

	if (status == CLI_OK)
		status = load(cli, &inventory);
	if (status != CLI_OK)
		return status;
	reasons = calloc(rmsg_inventory_gid_count(inventory) + 1, sizeof(*reasons));
	status = reasons ? resolve(cli, inventory, reasons) : cli_fail(CLI_FAILED, "out of memory");
	free(reasons);
	rmsg_inventory_destroy(inventory);
	return status;
}

#define FROM_HELP "Saved output of show_gids, ibv_devinfo -v or rmsg gids --json; - is stdin"

static const struct cli_flag gids_flags[] = {
	[FLAG_FROM] = { "from", CLI_STRING, FROM_HELP, .meta = "FILE" },
	{ 0 },
};

static const struct cli_flag resolve_flags[] = {
	[FLAG_FROM] = { "from", CLI_STRING, FROM_HELP, .meta = "FILE" },
	[FLAG_PEER] = { "peer", CLI_STRING, "Choose for a connection to this address",
			.meta = "IP" },
	[FLAG_NETWORK] = { "network", CLI_STRING,
			   "Whose address and subnets apply: public or cluster",
			   .fallback = "public", .meta = "NAME" },
	{ 0 },
};

const struct cli_command gids_command = {
	.name = "gids",
	.summary = "List every RDMA device, port and GID",
	.usage = "[--from FILE]",
	.example = "rmsg gids\nrmsg gids --json >node1.json",
	.flags = gids_flags,
	/* People run this to mend their configuration, so a broken one must not stop it. */
	.conf_use = CLI_CONF_NONE,
	.run = run_gids,
};

const struct cli_command resolve_command = {
	.name = "resolve",
	.summary = "Show the GID that the options select, and why each other one lost",
	.usage = "[--from FILE] [--peer IP] [--network public|cluster]",
	.description = "Exits with status 1 if the options select no GID.",
	.example = "rmsg resolve -c /etc/ceph/ceph.conf -n osd.3\n"
		   "rmsg resolve --from node1.json --ms-async-rdma-local-gid 192.0.2.0/24",
	.flags = resolve_flags,
	.conf_use = CLI_CONF_WARN,
	.run = run_resolve,
};
