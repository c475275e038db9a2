/*
 * What the doctor knows of a host: small texts, each named by the path that it has in a saved tree.
 * Those under sys/ and proc/ are the kernel's own files. Those under rmsg/ hold what the kernel
 * tells only through calls; docs/troubleshooting.md lists them.
 */
#ifndef TOOLS_DOCTOR_FACTS_H
#define TOOLS_DOCTOR_FACTS_H

#include <rmsg/inventory.h>

#include "cli.h"

#define FACT_PATH_MAX 1024
#define MEMBERS_MAX 64
#define DEVICES "sys/class/infiniband"

struct facts {
	/* Path to text, without the final newline. */
	json_t *texts;
	/* Each RDMA device in sysfs, to the path of its hardware ("sys/devices/...") or "". */
	json_t *devices;
	struct rmsg_inventory *inventory;
	/* The "interfaces" of the inventory's JSON. */
	json_t *interfaces;
	/* Of this host, now. */
	bool live;
	/* The inventory was pieced together from sysfs, so it has no addresses, MTUs or errors. */
	bool sysfs_only;
};

/* Reads the tree at `root`, or with NULL this host. Returns an exit status. Free it regardless. */
int facts_gather(struct facts *facts, const char *root);
/* Writes a tree into a new or empty folder. Returns an exit status. */
int facts_save(const struct facts *facts, const char *root);
void facts_free(struct facts *facts);

void fact_set(struct facts *facts, const char *text, const char *path, ...) CLI_PRINTF(3, 4);
/* NULL if it could not be read. */
const char *fact(const struct facts *facts, const char *path, ...) CLI_PRINTF(2, 3);
/* The number that a text starts with; NAN if there is none, or no text. */
double number_in(const char *text);
/* What follows `label` and any blanks in a text; NULL if it is not there, or there is no text. */
const char *text_after(const char *text, const char *label);

/* A string member of an object, or "". */
const char *member(const json_t *object, const char *key);
/* Each gives NULL if there is none. */
json_t *interface_named(const struct facts *facts, const char *name);
json_t *interface_beneath(const struct facts *facts, const json_t *interface);
/* The hardware at the bottom of a stack, which for a bond is every member. Returns how many. */
size_t interface_hardware(const struct facts *facts, json_t *interface, json_t *found[MEMBERS_MAX]);

/* An inventory has no word for unknown, so one from a partial copy of /sys holds stand-ins. */
bool kind_is_known(const struct facts *facts, const char *interface);
bool version_is_known(const struct facts *facts, const struct rmsg_gid_info *gid);

/* Adds rmsg/net/NAME/..., from netlink and ethtool. */
void network_gather(struct facts *facts);
/* The inventory's JSON, from the texts under sys/. The caller frees it. NULL if out of memory. */
char *sysfs_inventory(const struct facts *facts);

#endif
