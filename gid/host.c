/* Reading the inventory of this host, through verbs and netinfo.h alone. */
#include <endian.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "gid/model.h"

#define TABLE_TRIES 4

/* The host is short of something, so what was read says nothing about the device. */
static bool is_shortage(int err)
{
	return err == -ENOMEM || err == -EMFILE || err == -ENFILE;
}

/* Verbs calls give a positive errno, a negative one, or -1 with errno set. */
static int verbs_error(long result)
{
	if (result == -1)
		return errno ? -errno : -EIO;
	return -(int)labs(result);
}

static enum gid_state state_of(enum ibv_port_state state)
{
	switch (state) {
	case IBV_PORT_INIT:
		return GID_STATE_INIT;
	case IBV_PORT_ARMED:
		return GID_STATE_ARMED;
	case IBV_PORT_ACTIVE:
	case IBV_PORT_ACTIVE_DEFER:
		return GID_STATE_ACTIVE;
	default:
		return GID_STATE_DOWN;
	}
}

/* Gives the length of the port's GID table, or a negative errno. */
static int read_port(struct rmsg_inventory *inventory, struct ibv_context *context, uint8_t number)
{
	struct ibv_port_attr attr = { 0 };
	int err = ibv_query_port(context, number, &attr);
	struct gid_port *port;

	if (err)
		return verbs_error(err);
	port = gid_add_port(inventory, inventory->device_count - 1, number);
	if (!port)
		return -ENOMEM;
	if (context->device->transport_type == IBV_TRANSPORT_IWARP)
		port->link = GID_LINK_IWARP;
	else if (attr.link_layer == IBV_LINK_LAYER_ETHERNET)
		port->link = GID_LINK_ROCE;
	port->state = state_of(attr.state);
	port->lid_known = port->link == GID_LINK_INFINIBAND;
	port->lid = port->lid_known ? attr.lid : 0;
	if (attr.active_mtu >= IBV_MTU_256 && attr.active_mtu <= IBV_MTU_4096)
		port->mtu = (uint16_t)(128U << attr.active_mtu);
	if (netinfo_port_interface(inventory->devices[port->device].name, number, &port->interface))
		port->interface = 0;
	return MAX(attr.gid_tbl_len, 0);
}

static int add_entry(struct rmsg_inventory *inventory, const char *device,
		     const struct ibv_gid_entry *entry)
{
	const struct gid_port *port = gid_find_port(inventory, device, (uint8_t)entry->port_num);
	enum gid_fabric fabric = GID_FABRIC_ROCE_V1;
	struct ip_addr gid = { 0 };
	struct gid_row *row;

	if (!port)
		return 0;
	if (port->link == GID_LINK_INFINIBAND)
		fabric = GID_FABRIC_INFINIBAND;
	else if (entry->gid_type == IBV_GID_TYPE_ROCE_V2)
		fabric = GID_FABRIC_ROCE_V2;
	memcpy(gid.bytes, entry->gid.raw, sizeof(gid.bytes));
	if (gid_is_hole(&gid, fabric))
		return 0;
	row = gid_add_row(inventory, port);
	if (!row)
		return -ENOMEM;
	row->index = entry->gid_index;
	row->gid = gid;
	row->fabric = fabric;
	row->interface = entry->ndev_ifindex;
	return 0;
}

static int read_table_once(struct rmsg_inventory *inventory, struct ibv_context *context,
			   size_t capacity)
{
	const char *device = inventory->devices[inventory->device_count - 1].name;
	struct ibv_gid_entry *entries = calloc(capacity, sizeof(*entries));
	ssize_t count;
	int err;

	if (!entries)
		return -ENOMEM;
	count = ibv_query_gid_table(context, entries, capacity, 0);
	err = count < 0 ? verbs_error(count) : 0;
	for (ssize_t i = 0; i < count && !err; i++)
		err = add_entry(inventory, device, &entries[i]);
	free(entries);
	return err;
}

/*
 * EINVAL means that the table outgrew the buffer. On older kernels libibverbs reads it entry by
 * entry from sysfs, and fails in several ways if one goes meanwhile.
 */
static int read_table(struct rmsg_inventory *inventory, struct ibv_context *context,
		      size_t capacity)
{
	int err = 0;

	for (int try = 0; try < TABLE_TRIES; try++) {
		err = read_table_once(inventory, context, capacity << try);
		if (!err || is_shortage(err))
			break;
	}
	return err;
}

static int read_ports(struct rmsg_inventory *inventory, struct ibv_context *context)
{
	struct ibv_device_attr attr;
	int err = ibv_query_device(context, &attr);
	size_t capacity = 0;

	if (err)
		return verbs_error(err);
	for (unsigned int number = 1; number <= attr.phys_port_cnt; number++) {
		int length = read_port(inventory, context, (uint8_t)number);

		if (length < 0)
			return length;
		capacity += (size_t)length;
	}
	return capacity ? read_table(inventory, context, capacity) : 0;
}

static int open_and_read(struct rmsg_inventory *inventory, struct ibv_device *source)
{
	struct ibv_context *context;
	int err;

	/* usNIC and EFA have no reliable connections, so none of their ports is of use. */
	if (source->transport_type != IBV_TRANSPORT_IB &&
	    source->transport_type != IBV_TRANSPORT_IWARP)
		return 0;
	errno = 0;
	context = ibv_open_device(source);
	if (!context)
		return verbs_error(-1);
	err = read_ports(inventory, context);
	ibv_close_device(context);
	return err;
}

static int read_device(struct rmsg_inventory *inventory, struct ibv_device *source)
{
	size_t ports = inventory->port_count, rows = inventory->row_count;
	const char *name = ibv_get_device_name(source);
	struct gid_device *device;

	/* One that was removed and added again during the scan can be listed twice. */
	if (!name || gid_find_device(inventory, name))
		return 0;
	device = gid_add_device(inventory, name);
	if (!device)
		return -ENOMEM;
	device->guid = be64toh(ibv_get_device_guid(source));
	if (netinfo_pci_address(name, device->pci, sizeof(device->pci)))
		device->pci[0] = '\0';
	device->error = open_and_read(inventory, source);
	if (!device->error || is_shortage(device->error))
		return device->error;

	inventory->port_count = ports;
	inventory->row_count = rows;
	if (device->error == -ENODEV || device->error == -ENXIO)
		inventory->device_count--;
	else if (netinfo_port_interface(name, 1, &device->interface))
		device->interface = 0;
	return 0;
}

static int read_devices(struct rmsg_inventory *inventory)
{
	struct ibv_device **list;
	int count = 0, err = 0;

	errno = 0;
	list = ibv_get_device_list(&count);
	if (!list)
		return is_shortage(-errno) ? -errno : 0;
	for (int i = 0; i < count && !err; i++)
		err = read_device(inventory, list[i]);
	ibv_free_device_list(list);
	return err;
}

static int read_network(struct rmsg_inventory *inventory)
{
	struct netinfo_interface *interfaces;
	struct netinfo_address *addresses;
	int count = netinfo_interfaces(&interfaces);

	if (count < 0)
		return count;
	inventory->interfaces = interfaces;
	inventory->interface_count = (size_t)count;
	count = netinfo_addresses(&addresses);
	if (count < 0)
		return count;
	inventory->addresses = addresses;
	inventory->address_count = (size_t)count;
	return 0;
}

int gid_inventory_read_host(struct rmsg_inventory **inventory, struct rmsg_error *error)
{
	struct rmsg_inventory *host = calloc(1, sizeof(*host));
	int err = host ? read_devices(host) : -ENOMEM;
	const char *what = "RDMA devices";

	/* Second, so that every interface that a GID names is known unless it has gone since. */
	if (!err && host->device_count) {
		what = "network interfaces through netlink";
		err = read_network(host);
	}
	if (err) {
		gid_inventory_free(host);
		return error_set(error, err, "cannot read this host's %s: %s", what,
				 strerror(-err));
	}
	gid_finish(host);
	*inventory = host;
	return 0;
}
