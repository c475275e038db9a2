/*
 * What RDMA devices, ports and GIDs a host has, and which of them the options select.
 *
 * An inventory is a snapshot that never changes. Any thread may make any call here, and several
 * may share an inventory until it is destroyed. The strings that it lends last as long as it does,
 * are printable ASCII, and are never NULL.
 */
#ifndef RMSG_INVENTORY_H
#define RMSG_INVENTORY_H

#include <rmsg/conf.h>

#ifdef __cplusplus
extern "C" {
#endif

struct rmsg_inventory;

/*
 * Reads this host. It opens each device briefly, so it may block. A host with no RDMA gives an
 * empty inventory, and a device that cannot be opened is kept, with its error. The caller destroys
 * the inventory. Errors: -ENOMEM, -EMFILE, or those of netlink.
 */
RMSG_API int rmsg_inventory_read_host(struct rmsg_inventory **inventory, struct rmsg_error *error);

/*
 * Reads a saved listing: the output of show_gids, of ibv_devinfo -v, or of
 * rmsg_inventory_to_json(). `text` is lent for the call and needs no NUL. The caller destroys the
 * inventory. Errors: -EINVAL (with the place), -EFBIG (over 8 MiB, 1,024 devices or ports, or
 * 16,384 GIDs, interfaces or addresses), -ENOMEM.
 */
RMSG_API int rmsg_inventory_parse(const char *text, size_t len, struct rmsg_inventory **inventory,
				  struct rmsg_error *error);

/* As rmsg_inventory_parse(), from a file or pipe. Errors: also those of open(2) and read(2). */
RMSG_API int rmsg_inventory_read_file(const char *path, struct rmsg_inventory **inventory,
				      struct rmsg_error *error);

/* Frees an inventory and every string that it lent. NULL is allowed. */
RMSG_API void rmsg_inventory_destroy(struct rmsg_inventory *inventory);

/*
 * Writes all of the inventory as JSON, which later releases can also read. The caller gives
 * `*json` to free(). Errors: -ENOMEM.
 */
RMSG_API int rmsg_inventory_to_json(const struct rmsg_inventory *inventory, char **json);

struct rmsg_device_info {
	size_t size;
	const char *name;
	/* "" and 0 where unknown. */
	const char *pci_address;
	uint64_t node_guid;
	/* Why the device could not be opened, as a negative errno; else 0. */
	int error;
};

struct rmsg_port_info {
	size_t size;
	const char *device;
	/* "InfiniBand", "RoCE" or "iWARP". */
	const char *link;
	/* "down", "init", "armed", "active", or "unknown" from a listing that does not say. */
	const char *state;
	/* The interface that the port is built on, or "". */
	const char *netdev;
	/* Its GIDs are at these positions. It may have none. */
	size_t first_gid;
	size_t gid_count;
	uint32_t port;
	/* 0 where unknown. Only InfiniBand has a LID. */
	uint32_t lid;
	uint32_t mtu;
};

struct rmsg_gid_info {
	size_t size;
	const char *device;
	/* The interface that the GID belongs to, or "". */
	const char *netdev;
	/* In network byte order. On RoCE it is an IPv6 address, or IPv4 as ::ffff:a.b.c.d. */
	uint8_t gid[16];
	/* The position of its port, for rmsg_inventory_port(). */
	size_t port_position;
	uint32_t port;
	/* Its place in the port's table, which can change whenever an address does. */
	uint32_t index;
	/* 1 or 2; 0 on InfiniBand and iWARP. */
	uint32_t roce_version;
};

/* How many there are. Ports and GIDs are in order of device name, port number and index. */
RMSG_API size_t rmsg_inventory_device_count(const struct rmsg_inventory *inventory);
RMSG_API size_t rmsg_inventory_port_count(const struct rmsg_inventory *inventory);
RMSG_API size_t rmsg_inventory_gid_count(const struct rmsg_inventory *inventory);

/* Describes the one at `position`, from 0. Errors: -ENOENT (past the last), -EINVAL (`size`). */
RMSG_API int rmsg_inventory_device(const struct rmsg_inventory *inventory, size_t position,
				   struct rmsg_device_info *info);
RMSG_API int rmsg_inventory_port(const struct rmsg_inventory *inventory, size_t position,
				 struct rmsg_port_info *info);
RMSG_API int rmsg_inventory_gid(const struct rmsg_inventory *inventory, size_t position,
				struct rmsg_gid_info *info);

struct rmsg_resolve_options {
	size_t size;
	/* The peer's IP address, with or without a port. NULL if unknown. */
	const char *peer;
	/* Whose address or subnets apply when no option names a GID. */
	enum rmsg_network network;
	/* Takes the notices and warnings about how the options were read. May be NULL. */
	rmsg_log_fn report;
	void *report_arg;
};

/*
 * Chooses the GID that a messenger with this configuration would use, and gives its position.
 * `options` may be NULL. On this host's inventory it asks for the route to the peer and looks up
 * host names, so it may block.
 *
 * `reasons` is NULL, or has room for rmsg_inventory_gid_count() pointers. Each is set, on failure
 * too, to a static phrase that says why that GID lost; or to NULL, for the chosen one and wherever
 * the call failed before judging any.
 *
 * Errors: -ENETDOWN (a port that could match is not ready, so waiting may help), -EACCES (a device
 * that could match cannot be opened), -ENODEV (nothing matches), -EINVAL, -E2BIG.
 */
RMSG_API int rmsg_inventory_resolve(const struct rmsg_inventory *inventory,
				    const struct rmsg_conf *conf,
				    const struct rmsg_resolve_options *options, size_t *chosen,
				    const char **reasons, struct rmsg_error *error);

#ifdef __cplusplus
}
#endif

#endif
