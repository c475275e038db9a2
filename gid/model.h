/* The inside of an inventory, and how its readers build one. Private to gid/ and its tests. */
#ifndef GID_MODEL_H
#define GID_MODEL_H

#include "gid/gid.h"
#include "gid/netinfo.h"

#define GID_PCI_MAX 32
#define GID_ROW_TEXT_MAX 192

enum gid_link {
	GID_LINK_INFINIBAND,
	GID_LINK_ROCE,
	GID_LINK_IWARP,
	GID_LINK_COUNT,
};

enum gid_state {
	/* A listing that does not say. It counts as active. */
	GID_STATE_UNKNOWN,
	GID_STATE_DOWN,
	GID_STATE_INIT,
	GID_STATE_ARMED,
	GID_STATE_ACTIVE,
	GID_STATE_COUNT,
};

struct gid_device {
	char name[GID_DEVICE_MAX];
	char pci[GID_PCI_MAX];
	uint64_t guid;
	/* Why it could not be read, as a negative errno. It then has no ports. */
	int error;
	/* With an error, the interface of its first port, so that options can still name it. */
	uint32_t interface;
};

struct gid_port {
	size_t device;
	uint8_t number;
	enum gid_link link;
	enum gid_state state;
	bool lid_known;
	uint16_t lid;
	uint16_t mtu;
	uint32_t interface;
	size_t first_row;
	size_t row_count;
};

/* Once finished: ports are in order of device and number, rows of port and index. */
struct rmsg_inventory {
	struct gid_device *devices;
	struct gid_port *ports;
	struct gid_row *rows;
	struct netinfo_interface *interfaces;
	struct netinfo_address *addresses;
	size_t device_count;
	size_t port_count;
	size_t row_count;
	size_t interface_count;
	size_t address_count;
	/* From a listing, so this host's routes and interface numbers mean nothing to it. */
	bool saved;
};

/* Each appends a zeroed element, or gives NULL. Earlier pointers into that array go stale. */
struct gid_device *gid_add_device(struct rmsg_inventory *inventory, const char *name);
struct gid_port *gid_add_port(struct rmsg_inventory *inventory, size_t device, uint8_t number);
struct gid_row *gid_add_row(struct rmsg_inventory *inventory, const struct gid_port *port);
struct netinfo_interface *gid_add_interface(struct rmsg_inventory *inventory);
struct netinfo_address *gid_add_address(struct rmsg_inventory *inventory);

/* Sorts, and gives each row what it shares with its port, device and interface. */
void gid_finish(struct rmsg_inventory *inventory);

const struct gid_device *gid_find_device(const struct rmsg_inventory *inventory, const char *name);
struct gid_port *gid_find_port(const struct rmsg_inventory *inventory, const char *device,
			       uint8_t number);

/* A hole in the table: all zeros, or a subnet prefix with no GUID behind it. */
bool gid_is_hole(const struct ip_addr *gid, enum gid_fabric fabric);
bool gid_port_is_active(const struct gid_port *port);
bool gid_port_lid_is_usable(const struct gid_port *port);
const char *gid_state_name(enum gid_state state);
const char *gid_link_name(enum gid_link link);

/* Takes 0002:c903:00a1:b2c3, the same in pairs or with dashes or neither, and 0x2c90300a1b2c3. */
bool gid_parse_guid(const char *text, uint64_t *guid);
/* "mlx5_0:1 index 3, 192.0.2.1, RoCE v2, on ens2". Returns `text`. */
char *gid_format_row(const struct gid_row *row, char text[GID_ROW_TEXT_MAX]);

/* Interfaces, in topology.c. */
const struct netinfo_interface *gid_find_interface(const struct rmsg_inventory *inventory,
						   uint32_t index);
const struct netinfo_interface *gid_find_interface_named(const struct rmsg_inventory *inventory,
							 const char *name);
/* Whether `upper` is `lower`, or is stacked on it by VLANs, overlays and a bond. */
bool gid_interface_rests_on(const struct rmsg_inventory *inventory, uint32_t upper, uint32_t lower);
/* Whether traffic on the interface can leave by the port. */
bool gid_port_carries(const struct rmsg_inventory *inventory, const struct gid_port *port,
		      uint32_t interface);

#endif
