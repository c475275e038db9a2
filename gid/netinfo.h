/*
 * What gid/ asks of the operating system beside verbs: netlink and sysfs. This is its share of the
 * platform interface, and the simulator links its own. Any thread; each call may block briefly.
 */
#ifndef GID_NETINFO_H
#define GID_NETINFO_H

#include <net/if.h>

#include "common/ip.h"

enum netinfo_kind {
	NETINFO_PHYSICAL,
	NETINFO_BOND,
	NETINFO_VLAN,
	/* macvlan, ipvlan, bridge, vxlan and the like. */
	NETINFO_OVERLAY,
};

struct netinfo_interface {
	char name[IF_NAMESIZE];
	uint32_t index;
	/* The interface beneath a VLAN or overlay, and the bond above a member; else 0. */
	uint32_t parent;
	uint32_t master;
	enum netinfo_kind kind;
	bool up;
	/* On IPoIB the last 16 of these 20 bytes are the port's GID. */
	uint8_t hardware[20];
	uint8_t hardware_len;
};

struct netinfo_address {
	struct ip_subnet subnet; /* `base` is the address itself */
	uint32_t interface;
};

/* Each gives a count and an array for the caller to free(), or a negative errno. */
int netinfo_interfaces(struct netinfo_interface **interfaces);
int netinfo_addresses(struct netinfo_address **addresses);

/*
 * The interface by which packets to `peer` leave; for one of this host's own addresses, the
 * interface that holds it. 0 or a negative errno.
 */
int netinfo_route(const struct ip_addr *peer, uint32_t *interface);

/* The PCI address of an RDMA device, such as "0000:3b:00.0". 0, or -ENOENT if it has none. */
int netinfo_pci_address(const char *device, char *address, size_t size);

/* The interface that an RDMA port is built on, even while it has no GID. 0 or -ENOENT. */
int netinfo_port_interface(const char *device, uint8_t port, uint32_t *interface);

#endif
