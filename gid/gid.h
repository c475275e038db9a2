/* The inventory of devices, ports and GIDs as plain data, and the choice among its rows. */
#ifndef GID_GID_H
#define GID_GID_H

#include <net/if.h>

#include <rmsg/conf.h>
#include <rmsg/inventory.h>

#include "common/ip.h"

#define GID_DEVICE_MAX 64

/* The numbers travel between peers. */
enum gid_fabric {
	GID_FABRIC_INFINIBAND = 0,
	GID_FABRIC_ROCE_V1 = 1,
	GID_FABRIC_ROCE_V2 = 2,
	GID_FABRIC_IWARP = 3,
};

struct gid_row {
	char device[GID_DEVICE_MAX];
	char netdev[IF_NAMESIZE];
	/* These three are 0 where a saved listing does not say. */
	uint64_t node_guid;
	uint16_t lid;
	uint16_t mtu;
	/* The scope is always 0. */
	struct ip_addr gid;
	uint32_t index;
	enum gid_fabric fabric;
	uint32_t interface;
	uint8_t port;
	bool active;
};

/* Immutable once read, so any number of threads may share one. */
struct rmsg_inventory;

/*
 * Reads this host; having no device is no error. Opens each device briefly, so it may block. A
 * device that cannot be opened stays in the inventory, with the reason. 0 or a negative errno.
 */
int gid_inventory_read_host(struct rmsg_inventory **inventory, struct rmsg_error *error);
void gid_inventory_free(struct rmsg_inventory *inventory);
size_t gid_inventory_rows(const struct rmsg_inventory *inventory, const struct gid_row **rows);
bool gid_inventory_knows_addresses(const struct rmsg_inventory *inventory);
bool gid_inventory_has_device(const struct rmsg_inventory *inventory, const char *device);
bool gid_inventory_has_address(const struct rmsg_inventory *inventory, const struct ip_addr *addr);

/* Tells `report`, one line each, of the devices, ports and GIDs that differ. Returns how many. */
size_t gid_inventory_compare(const struct rmsg_inventory *before,
			     const struct rmsg_inventory *after, rmsg_log_fn report, void *arg);

struct gid_query {
	/* The options that name a device, a port, a GID, a RoCE version and an index. */
	const struct rmsg_conf *conf;
	/* These apply when no option names a GID. Wildcard and loopback addresses count as none. */
	const struct ip_addr *bound;
	size_t bound_count;
	const char *networks;
	/* All zeros if unknown. `route` is the interface that reaches it, or 0. */
	struct ip_addr peer;
	uint32_t route;
	/* What the other end can meet, as a mask of 1 << enum gid_fabric. 0 allows all. */
	unsigned int fabrics;
	/* Takes the notices and warnings about how the options were read. May be NULL. */
	rmsg_log_fn report;
	void *report_arg;
};

/*
 * A pure function. Gives the usable rows, best first, with only the best row of each device, port
 * and fabric. Returns how many, at least 1 and at most `max`, or an error that lists the rows:
 *
 *   -ENETDOWN  a port that the options allow is down, so a match may yet appear
 *   -EACCES    a device that the options allow could not be opened
 *   -ENODEV    nothing matches
 */
int gid_rank(const struct rmsg_inventory *inventory, const struct gid_query *query,
	     struct gid_row *ranked, size_t max, struct rmsg_error *error);

/* Names the device of each port that the options allow, and that awaits a link, a LID or a GID. */
void gid_each_unready(const struct rmsg_inventory *inventory, const struct rmsg_conf *conf,
		      void (*take)(void *arg, const char *device), void *arg);

/* The first row whose port has this IP address, or NULL. */
const struct gid_row *gid_address_row(const struct rmsg_inventory *inventory,
				      const struct ip_addr *addr);
/* The IP address by which the row best reaches `peer`. 0, or -EADDRNOTAVAIL. */
int gid_row_address(const struct rmsg_inventory *inventory, const struct gid_row *row,
		    const struct gid_query *query, const struct ip_addr *peer,
		    struct ip_addr *addr);

/* "InfiniBand", "RoCE v1", "RoCE v2" or "iWARP". */
const char *gid_fabric_name(enum gid_fabric fabric);

#endif
