/* The checks. All but the last three are pure: they look only at the facts and the options. */
#ifndef TOOLS_DOCTOR_CHECKS_H
#define TOOLS_DOCTOR_CHECKS_H

#include <arpa/inet.h>

#include <rmsg/context.h>

#include "doctor/facts.h"
#include "doctor/report.h"

/* The way that one network's RDMA traffic leaves this host. */
struct path {
	/* "public" or "cluster". */
	const char *network;
	/* What rmsg_inventory_resolve() said. The rest is valid only if `err` is 0. */
	int err;
	struct rmsg_error error;
	struct rmsg_error notice;
	struct rmsg_gid_info gid;
	struct rmsg_port_info port;
	char address[INET6_ADDRSTRLEN];
};

enum trust {
	TRUST_UNKNOWN,
	TRUST_PCP,
	TRUST_DSCP
};

/* One piece of hardware that RDMA may leave by. Each priority is -1 if there is none to name. */
struct outlet {
	const char *interface;
	/* The priority that RDMA is predicted to use, and the lossless one that it should. */
	int predicted;
	int lossless;
};

struct exam {
	const struct facts *facts;
	const struct rmsg_conf *conf;
	struct report *report;
	/* --pfc, as a mask of priorities, or -1; and --trust. */
	int pfc;
	enum trust trust;
	uint32_t connections;
	struct rmsg_needs needs;
};

const char *gid_address(const struct rmsg_gid_info *gid, char text[INET6_ADDRSTRLEN]);
/* The path's RDMA MTU under ms_async_rdma_mtu; 0 if unknown. */
uint32_t path_mtu(const struct exam *exam, const struct path *path);
/* Whether the options give "public" or "cluster" an address or a subnet. */
bool has_own_address(const struct rmsg_conf *conf, const char *network);
bool uses_cm(const struct rmsg_conf *conf);

bool has_adapter(const struct facts *facts);
/* Whether there is a device that can be asked anything more. Unless `needed`, TCP may serve. */
bool check_devices(const struct exam *exam, bool needed);
void check_gid(const struct exam *exam, const struct path *path);
void check_mtu(const struct exam *exam, const struct path *path);
void check_arp(const struct exam *exam, const struct path *path);
void check_priority(const struct exam *exam, const struct path *path);
/* Reports the worst of them. There is at least one. */
void check_counters(const struct exam *exam, const struct outlet *outlets, size_t count);
void check_pcie(const struct exam *exam, const struct path *path);
void check_firmware(const struct exam *exam);
void check_numa(const struct exam *exam, const struct path *path);
void check_memlock(const struct exam *exam);
void check_descriptors(const struct exam *exam);
void check_connections(const struct exam *exam, bool rdma);
void check_governor(const struct exam *exam);
void check_huge_pages(const struct exam *exam);

/* Reads the key file, unless the facts are from a saved tree. */
void check_key(const struct exam *exam, bool this_host);
void check_loopback(const struct exam *exam, const struct path *path);
/* `path` is NULL if the network uses TCP alone. */
void check_peer(const struct exam *exam, const char *address, const char *network,
		const struct path *path);
/* Whether `address` is HOST:PORT or [V6]:PORT. */
bool peer_is_valid(const char *address);

#endif
