/*
 * Listing a host's RDMA devices, ports and GIDs, and finding out which GID the options select.
 *
 * An inventory is an immutable snapshot. Every function in this header may be called from any
 * thread, and several threads may share an inventory until it is destroyed. The strings that an
 * inventory returns are never NULL, contain only printable ASCII, and are valid until the inventory
 * is destroyed.
 */
#ifndef RMSG_INVENTORY_H
#define RMSG_INVENTORY_H

#include <rmsg/conf.h>

#ifdef __cplusplus
extern "C" {
#endif

struct rmsg_inventory;

/*
 * Creates an inventory of this host. The function opens each device briefly, so it may block. On a
 * host without RDMA, the inventory is empty. A device that cannot be opened is still listed, with
 * the reason in rmsg_device_info.error. Only the GIDs of the calling thread's network namespace are
 * listed. The caller must free the result with rmsg_inventory_destroy().
 *
 * Errors: -ENOMEM, -EMFILE, or an error from netlink.
 */
RMSG_API int rmsg_inventory_read_host(struct rmsg_inventory **inventory, struct rmsg_error *error);

/*
 * Creates an inventory from a saved listing, which can be the output of show_gids, of ibv_devinfo
 * -v or of rmsg_inventory_to_json(). `text` does not need a terminating NUL, and is not used after
 * the call. The caller must free the result with rmsg_inventory_destroy().
 *
 * Errors:
 *   -EINVAL: the listing is malformed. The error text says where.
 *   -EFBIG: the listing is larger than 8 MiB, has more than 1,024 devices or ports, or has more
 *     than 16,384 GIDs, interfaces or addresses.
 *   -ENOMEM: memory ran out.
 */
RMSG_API int rmsg_inventory_parse(const char *text, size_t len, struct rmsg_inventory **inventory,
				  struct rmsg_error *error);

/*
 * Works like rmsg_inventory_parse(), but reads the listing from a file or a pipe.
 *
 * Errors: those of rmsg_inventory_parse(), open(2) and read(2).
 */
RMSG_API int rmsg_inventory_read_file(const char *path, struct rmsg_inventory **inventory,
				      struct rmsg_error *error);

/* Frees an inventory and every string that was obtained from it. `inventory` may be NULL. */
RMSG_API void rmsg_inventory_destroy(struct rmsg_inventory *inventory);

/*
 * Formats the whole inventory as JSON, which this release and later releases can parse. The caller
 * must free `*json` with free().
 *
 * Errors: -ENOMEM.
 */
RMSG_API int rmsg_inventory_to_json(const struct rmsg_inventory *inventory, char **json);

/* The result of rmsg_inventory_device(). */
struct rmsg_device_info {
	size_t size;
	const char *name;
	/* The PCI address is "" if it is unknown, and the node GUID is 0 if it is unknown. */
	const char *pci_address;
	uint64_t node_guid;
	/* 0, or a negative errno that says why the device could not be opened. */
	int error;
};

/* The result of rmsg_inventory_port(). */
struct rmsg_port_info {
	size_t size;
	const char *device;
	/* The kind of network: "InfiniBand", "RoCE" or "iWARP". */
	const char *link;
	/*
	 * The port's state: "down", "init", "armed" or "active". It is "unknown" if the inventory
	 * comes from a listing that does not give the state.
	 */
	const char *state;
	/* The network interface that underlies the port, or "" if there is none. */
	const char *netdev;
	/*
	 * The port's GIDs are the `gid_count` entries of rmsg_inventory_gid() that start at
	 * position `first_gid`. `gid_count` can be 0.
	 */
	size_t first_gid;
	size_t gid_count;
	uint32_t port;
	/* The LID and the MTU are 0 if they are unknown. Only an InfiniBand port has a LID. */
	uint32_t lid;
	uint32_t mtu;
	/*
	 * The number of GIDs in the port's table that belong to other network namespaces. The
	 * inventory does not list them, and `gid_count` does not include them.
	 */
	uint64_t foreign_gid_count;
};

/* The result of rmsg_inventory_gid(). */
struct rmsg_gid_info {
	size_t size;
	const char *device;
	/* The network interface that the GID belongs to, or "" if there is none. */
	const char *netdev;
	/*
	 * The GID in network byte order. On RoCE, a GID is an IPv6 address, or an IPv4 address in
	 * the form ::ffff:a.b.c.d.
	 */
	uint8_t gid[16];
	/* The position of the GID's port, which can be passed to rmsg_inventory_port(). */
	size_t port_position;
	uint32_t port;
	/* The index in the port's GID table. It can change whenever the host's addresses change. */
	uint32_t index;
	/* The RoCE version, 1 or 2. It is 0 on InfiniBand and iWARP. */
	uint32_t roce_version;
};

/* These functions return the number of devices, ports and GIDs in an inventory. */
RMSG_API size_t rmsg_inventory_device_count(const struct rmsg_inventory *inventory);
RMSG_API size_t rmsg_inventory_port_count(const struct rmsg_inventory *inventory);
RMSG_API size_t rmsg_inventory_gid_count(const struct rmsg_inventory *inventory);

/*
 * These functions describe the device, port or GID at `position`, which starts at 0. Ports and GIDs
 * are sorted by device name, then by port number, and then by GID index.
 *
 * Errors: -ENOENT if `position` is past the last entry; -EINVAL if `info->size` is too small.
 */
RMSG_API int rmsg_inventory_device(const struct rmsg_inventory *inventory, size_t position,
				   struct rmsg_device_info *info);
RMSG_API int rmsg_inventory_port(const struct rmsg_inventory *inventory, size_t position,
				 struct rmsg_port_info *info);
RMSG_API int rmsg_inventory_gid(const struct rmsg_inventory *inventory, size_t position,
				struct rmsg_gid_info *info);

/*
 * Describes the obstacle at `position`, which starts at 0. An obstacle is a reason why the
 * inventory lacks a device that the host has, or lacks that device's GIDs. For example, a container
 * may hide the device. `text` receives the cause and the fix, and may be NULL.
 *
 * Returns the name of the cause, as in the JSON format, or NULL if `position` is past the last one.
 */
RMSG_API const char *rmsg_inventory_obstacle(const struct rmsg_inventory *inventory,
					     size_t position, struct rmsg_error *text);

/* The most devices that ms_async_rdma_device_name can name as equals. */
#define RMSG_EQUAL_DEVICES_MAX 64

/* The optional parameters of rmsg_inventory_resolve(). */
struct rmsg_resolve_options {
	size_t size;
	/* The peer's IP address, with or without a port. NULL means that the peer is unknown. */
	const char *peer;
	/* The network whose address or subnets select the GID if no option names a GID. */
	enum rmsg_network network;
	/* Receives notices and warnings about how the options were interpreted. It may be NULL. */
	rmsg_log_fn report;
	void *report_arg;
	/*
	 * If ms_async_rdma_device_name joins devices as equals, successive connections prefer
	 * different devices. This field is the number of the connection to select a GID for. To
	 * find every GID that is in use, try each value from 1 to RMSG_EQUAL_DEVICES_MAX. 0 treats
	 * the equals as an order of preference.
	 */
	uint64_t connection;
	enum rmsg_role role;
};

/* The result of rmsg_inventory_addresses(). Each list is separated by commas. */
struct rmsg_address_info {
	size_t size;
	/*
	 * The addresses to bind, each with its port if the options give one. For a client, this is
	 * the source address, or "" if the kernel chooses it.
	 */
	char bound[1024];
	/* The addresses that peers are given instead, because of public_bind_addr, or "". */
	char announced[1024];
};

/*
 * Finds the addresses that a messenger with the configuration `conf` would bind on the inventory's
 * host. Of `options`, which may be NULL, only the network and the role apply. The function may
 * block while it resolves a host name.
 *
 * Errors:
 *   -EADDRNOTAVAIL: the host has no such address now, so a daemon would wait for it.
 *   -ENODATA: the inventory is a listing that does not show the address.
 *   -EINVAL, -E2BIG: `options`, `info->size` or the configuration is invalid.
 *   -ENOMEM, -EMFILE, or an error from netlink.
 */
RMSG_API int rmsg_inventory_addresses(const struct rmsg_inventory *inventory,
				      const struct rmsg_conf *conf,
				      const struct rmsg_resolve_options *options,
				      struct rmsg_address_info *info, struct rmsg_error *error);

/*
 * Selects the GID that a messenger with the configuration `conf` would use, and stores its position
 * in `*chosen`. `options` may be NULL. If the inventory was read from this host, the function
 * queries the route to the peer and resolves host names, so it may block. The selection starts from
 * the result of rmsg_inventory_addresses(). If that finds no address, the network's subnets are
 * used instead, so success here does not show that the messenger can be bound.
 *
 * `reasons` is NULL, or an array with room for rmsg_inventory_gid_count() pointers. The function
 * sets each entry to a static string that says why the GID at that position was not selected, and
 * does so even if the call fails. The entry of the selected GID is NULL. All entries are NULL if
 * the call failed before it compared any GIDs.
 *
 * Errors:
 *   -ENETDOWN: a port that could match is not ready. A later attempt may succeed.
 *   -EACCES: a device that could match cannot be opened.
 *   -ENODEV: no GID matches the options.
 *   -EINVAL, -E2BIG: `options` or the configuration is invalid.
 */
RMSG_API int rmsg_inventory_resolve(const struct rmsg_inventory *inventory,
				    const struct rmsg_conf *conf,
				    const struct rmsg_resolve_options *options, size_t *chosen,
				    const char **reasons, struct rmsg_error *error);

/*
 * Checks the form and the length of the lists from which `conf` selects a GID for `network`. It
 * does not look at any host, so it assumes that every + in ms_async_rdma_device_name joins two
 * names, and is not part of one. rmsg_conf_check() does not check these lists, because a messenger
 * on TCP never reads them.
 *
 * Errors: -EINVAL if rmsg_inventory_resolve() would refuse a list, or if `network` is invalid.
 */
RMSG_API int rmsg_conf_check_gid_options(const struct rmsg_conf *conf, enum rmsg_network network,
					 struct rmsg_error *error);

#ifdef __cplusplus
}
#endif

#endif
