/* The three programs of the heartbeat harness. Each returns an exit status. */
#ifndef TOOLS_HEARTBEAT_HARNESS_H
#define TOOLS_HEARTBEAT_HARNESS_H

#include "cli.h"

/* `listen` replaces mon_host, as for rmsg_messenger_bind() with "" for NULL; NULL if not given. */
int mon_run(struct rmsg_conf *conf, bool json, const char *listen);

/* A `status` event comes every `status_interval` seconds, unless that is 0. */
int osd_run(struct rmsg_conf *conf, bool json, int id, double status_interval);

struct cluster_plan {
	int osds;
	/* 0 is until a signal. */
	double seconds;
	/* Negative is never. */
	double restart_after;
	/* Where to copy every child's events, or NULL. */
	const char *events_path;
};

int cluster_run(const struct cli *cli, const struct cluster_plan *plan);

#endif
