/* This host's InfiniBand ports, and the nodes that answer through them. */
#ifndef TOOLS_FABRIC_FABRIC_H
#define TOOLS_FABRIC_FABRIC_H

#include <infiniband/umad.h>
#include <rmsg/conf.h>

#define FABRIC_PORTS_MAX (UMAD_MAX_DEVICES * UMAD_CA_MAX_PORTS)
#define LID_UNICAST_MAX 0xbfff

struct fabric_port {
	char device[UMAD_CA_NAME_LEN];
	int number;
	/* Static: "down", "init", "armed" or "active". */
	const char *state;
	uint64_t node_guid;
	uint64_t prefix;
	unsigned int lid;
	unsigned int sm_lid;
	unsigned int rate;
	/* The options allow it. */
	bool chosen;
};

struct fabric_ports {
	struct fabric_port all[FABRIC_PORTS_MAX];
	size_t count;
};

struct fabric_node {
	/* Static: "adapter", "switch", "router" or "node". */
	const char *type;
	/* Printable ASCII. */
	char description[65];
	uint64_t guid;
	unsigned int ports;
	/* Asked only if wanted: a subnet manager answers there. */
	bool manages;
};

void fabric_list(struct fabric_ports *ports);
/* Marks those that ms_async_rdma_device_name and _port_num allow. Returns how many. */
size_t fabric_choose(struct fabric_ports *ports, const struct rmsg_conf *conf);

/*
 * Asks the node at `lid`, through `port`. Errors: -ENETDOWN (the port has no LID routing yet),
 * -EACCES (its management device cannot be opened), -ETIMEDOUT.
 */
int fabric_query(struct fabric_port *port, unsigned int lid, bool ask_manager,
		 struct fabric_node *node);

#endif
