/* `rmsg mon`, `rmsg osd` and `rmsg cluster`: their flags. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "daemon.h"
#include "heartbeat/harness.h"
#include "heartbeat/map.h"

/* Each child costs the supervisor two descriptors, of the usual 1,024. */
#define CLUSTER_OSDS_MAX 500

static int missing_mon_host(const struct cli *cli)
{
	return cli_usage_error(cli, "mon_host is not set; give the monitor's address in the "
				    "configuration file, or as --mon-host HOST:PORT");
}

static const struct cli_flag mon_flags[] = {
	{ "listen", CLI_STRING, "Listen here, not on mon_host; a host alone takes a free port",
	  .meta = "ADDR" },
	{ 0 },
};

static int run_mon(struct cli *cli)
{
	const char *listen = cli->flags[0].string, *name = rmsg_conf_entity(cli->conf);
	const char *level = rmsg_conf_get(cli->conf, "mon_osd_reporter_subtree_level");

	if (strncmp(name, "mon.", 4) != 0)
		return cli_usage_error(cli, "'%s' is not a monitor's name; use -n mon.ID", name);
	if (!listen && option_empty(cli->conf, "mon_host"))
		return missing_mon_host(cli);
	if (strcmp(level, "host") != 0 && strcmp(level, "osd") != 0)
		cli_warning("mon_osd_reporter_subtree_level is '%s', but there are only the levels "
			    "host and osd here; counting hosts",
			    level);
	return mon_run(cli->conf, cli->json, listen);
}

const struct cli_command mon_command = {
	.name = "mon",
	.summary = "Run the heartbeat harness's monitor",
	.usage = "[-c FILE]",
	.description = "Listens on mon_host, marks OSDs up and down, and prints each change.",
	.example = "rmsg mon --mon-host 192.0.2.1:3300 --json",
	.entity = "mon.a",
	.flags = mon_flags,
	.run = run_mon,
};

static const struct cli_flag osd_flags[] = {
	{ "status-interval", CLI_SECONDS, "Print the peers and round trips this often",
	  .min = 0.01 },
	{ 0 },
};

/* -1 unless it is osd.N, in the one spelling by which peers will ask for it. */
static int id_of(const char *name)
{
	char *end;
	long id;

	if (strncmp(name, "osd.", 4) != 0 || !isdigit((unsigned char)name[4]) ||
	    (name[4] == '0' && name[5]))
		return -1;
	id = strtol(name + 4, &end, 10);
	return *end || id > OSD_ID_MAX ? -1 : (int)id;
}

static int run_osd(struct cli *cli)
{
	const char *name = rmsg_conf_entity(cli->conf);
	int id = id_of(name);

	if (id < 0)
		return cli_usage_error(
			cli, "'%s' is not an OSD's name; use -n osd.N, with N from 0 to %d", name,
			OSD_ID_MAX);
	if (option_empty(cli->conf, "mon_host"))
		return missing_mon_host(cli);
	return osd_run(cli->conf, cli->json, id, cli->flags[0].seconds);
}

const struct cli_command osd_command = {
	.name = "osd",
	.summary = "Run one heartbeat daemon",
	.usage = "-n osd.N [-c FILE]",
	.description =
		"Pings its peers on the front (public) and back (cluster) networks, and reports\n"
		"those that fail to the monitor at mon_host.",
	.example = "rmsg osd -n osd.0 -c /etc/ceph/ceph.conf\n"
		   "rmsg osd -n osd.1 --mon-host 192.0.2.1:3300 --public-addr 192.0.2.2",
	.entity = "osd.N",
	.flags = osd_flags,
	.run = run_osd,
};

enum {
	FLAG_OSDS,
	FLAG_SECONDS,
	FLAG_RESTART_AFTER,
	FLAG_EVENTS,
};

static const struct cli_flag cluster_flags[] = {
	[FLAG_OSDS] = { "osds", CLI_COUNT, "How many OSDs", "3", .min = 1,
			.max = CLUSTER_OSDS_MAX },
	[FLAG_SECONDS] = { "seconds", CLI_SECONDS, "Stop after this long, not only on a signal",
			   .min = 0.001 },
	[FLAG_RESTART_AFTER] = { "restart-after", CLI_SECONDS,
				 .help = "Restart a daemon this long after it is killed" },
	[FLAG_EVENTS] = { "events", CLI_STRING, "Append every daemon's events here, as JSON lines",
			  .meta = "FILE" },
	{ 0 },
};

static int run_cluster(struct cli *cli)
{
	const struct cli_value *restart = &cli->flags[FLAG_RESTART_AFTER];
	struct cluster_plan plan = { .osds = (int)cli->flags[FLAG_OSDS].integer,
				     .seconds = cli->flags[FLAG_SECONDS].seconds,
				     .restart_after = restart->given ? restart->seconds : -1,
				     .events_path = cli->flags[FLAG_EVENTS].string };

	return cluster_run(cli, &plan);
}

const struct cli_command cluster_command = {
	.name = "cluster",
	.summary = "Run a monitor and several OSDs on this host, with a live view",
	.usage = "--osds N [--seconds S]",
	.description = "Needs no configuration. Exits 1 if a running OSD was marked down, if an "
		       "OSD never\n"
		       "came up, or if a daemon failed.",
	.example = "rmsg cluster --osds 4\n"
		   "rmsg cluster --osds 8 --seconds 60 -c ceph.conf --json",
	.flags = cluster_flags,
	.run = run_cluster,
};
