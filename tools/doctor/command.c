/* rmsg doctor: gathers the facts, and puts them through each check. */
#include <errno.h>
#include <string.h>

#include "daemon.h"
#include "doctor/checks.h"
#include "doctor/wire.h"

#define NETWORKS 2

enum {
	FLAG_PEER,
	FLAG_NETWORK,
	FLAG_PFC,
	FLAG_TRUST,
	FLAG_CONNECTIONS,
	FLAG_SYSFS,
	FLAG_SAVE
};

static void keep_notice(void *arg, enum rmsg_log_level level, const char *line)
{
	struct path *path = arg;

	(void)level;
	snprintf(path->notice.text, sizeof(path->notice.text), "%s", line);
}

bool has_own_address(const struct rmsg_conf *conf, const char *network)
{
	if (!strcmp(network, "cluster"))
		return !option_empty(conf, "cluster_addr") ||
		       !option_empty(conf, "cluster_network");
	return !option_empty(conf, "public_addr") || !option_empty(conf, "public_network");
}

static void choose_path(const struct exam *exam, const char *network, const char *peer,
			struct path *path)
{
	const struct rmsg_inventory *inventory = exam->facts->inventory;
	struct rmsg_resolve_options options = { .size = sizeof(options),
						.network = cli_network(network),
						.peer = peer,
						.report = keep_notice,
						.report_arg = path };
	size_t chosen;

	*path = (struct path){ .network = network,
			       .gid.size = sizeof(path->gid),
			       .port.size = sizeof(path->port) };
	path->err = rmsg_inventory_resolve(inventory, exam->conf, &options, &chosen, NULL,
					   &path->error);
	/* A peer whose name is unknown is for its own check to report. */
	if (path->err == -EINVAL && peer) {
		options.peer = NULL;
		path->err = rmsg_inventory_resolve(inventory, exam->conf, &options, &chosen, NULL,
						   &path->error);
	}
	if (path->err)
		return;
	rmsg_inventory_gid(inventory, chosen, &path->gid);
	rmsg_inventory_port(inventory, path->gid.port_position, &path->port);
	gid_address(&path->gid, path->address);
}

static const char *transport_of(const struct rmsg_conf *conf, const char *network)
{
	return rmsg_conf_get(conf,
			     strcmp(network, "cluster") ? "ms_public_type" : "ms_cluster_type");
}

static bool wants_rdma(const struct rmsg_conf *conf, const char *network)
{
	return strcmp(transport_of(conf, network), "async+posix") != 0;
}

static bool needs_adapter(const struct rmsg_conf *conf, const struct path *paths, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (strcmp(transport_of(conf, paths[i].network), "auto") != 0)
			return true;
	return rmsg_conf_names_adapter(conf);
}

/* Only OSDs use the cluster network. With no name, the whole host is meant. */
static bool may_be_osd(const struct cli *cli)
{
	const char *entity = rmsg_conf_entity(cli->conf);

	if (strcmp(entity, "client.admin") != 0)
		return !strncmp(entity, "osd.", 4);
	for (const char *const *word = cli->conf_args; *word; word++)
		if (!strcmp(*word, entity) || !strcmp(*word, "--name=client.admin"))
			return false;
	return true;
}

/* The paths of the networks that use RDMA. The first is the one that --peer is on, if that does. */
static size_t choose_paths(const struct cli *cli, const struct exam *exam,
			   struct path paths[NETWORKS])
{
	const struct cli_value *only = &cli->flags[FLAG_NETWORK];
	const char *first = only->given ? only->string : "public";
	size_t count = 0;

	if (wants_rdma(cli->conf, first))
		choose_path(exam, first, cli->flags[FLAG_PEER].string, &paths[count++]);
	if (!only->given && may_be_osd(cli) && wants_rdma(cli->conf, "cluster") &&
	    (!count || has_own_address(cli->conf, "cluster")))
		choose_path(exam, "cluster", NULL, &paths[count++]);
	return count;
}

static void check_path(const struct exam *exam, const struct path *path)
{
	check_gid(exam, path);
	if (path->err)
		return;
	check_mtu(exam, path);
	check_arp(exam, path);
	check_loopback(exam, path);
	check_priority(exam, path);
	check_pcie(exam, path);
	check_numa(exam, path);
}

static void examine(const struct cli *cli, struct exam *exam)
{
	const char *network =
		cli->flags[FLAG_NETWORK].given ? cli->flags[FLAG_NETWORK].string : "public";
	struct path paths[NETWORKS];
	size_t count = choose_paths(cli, exam, paths);
	bool needed = needs_adapter(cli->conf, paths, count);
	bool rdma = count && (needed || has_adapter(exam->facts));
	bool usable = count && check_devices(exam, needed);
	uint32_t devices = rdma;

	if (count > 1 && !paths[0].err && !paths[1].err)
		devices += strcmp(paths[0].gid.device, paths[1].gid.device) != 0;
	rmsg_context_estimate(exam->conf, devices, exam->connections, &exam->needs);
	if (!count)
		found(exam->report, "transport", VERDICT_OK,
		      "the options ask for TCP alone, so RDMA is not checked");
	for (size_t i = 0; usable && i < count; i++) {
		exam->report->network = count > 1 ? paths[i].network : NULL;
		check_path(exam, &paths[i]);
	}
	exam->report->network = NULL;
	check_key(exam, !cli->flags[FLAG_SYSFS].given);
	check_descriptors(exam);
	check_connections(exam, rdma);
	if (rdma) {
		check_memlock(exam);
		check_huge_pages(exam);
		check_governor(exam);
		check_firmware(exam);
	}
	if (cli->flags[FLAG_PEER].given)
		check_peer(exam, cli->flags[FLAG_PEER].string, network,
			   rdma && wants_rdma(cli->conf, network) ? &paths[0] : NULL);
}

static int read_flags(const struct cli *cli, struct exam *exam)
{
	const char *pfc = cli->flags[FLAG_PFC].string, *trust = cli->flags[FLAG_TRUST].string;
	const char *peer = cli->flags[FLAG_PEER].string, *network = cli->flags[FLAG_NETWORK].string;

	exam->connections = (uint32_t)cli->flags[FLAG_CONNECTIONS].integer;
	exam->pfc = pfc ? priorities_parse(pfc) : -1;
	if (pfc && exam->pfc < 0)
		return cli_usage_error(
			cli,
			"--pfc '%s': expected priorities from 0 to 7, such as 3 or 3,4, or none",
			pfc);
	if (trust && strcmp(trust, "pcp") != 0 && strcmp(trust, "dscp") != 0)
		return cli_usage_error(cli, "--trust '%s': expected pcp or dscp", trust);
	if (trust)
		exam->trust = strcmp(trust, "dscp") ? TRUST_PCP : TRUST_DSCP;
	if (cli_check_network(cli, network))
		return CLI_USAGE;
	if (peer && !peer_is_valid(peer))
		return cli_usage_error(cli, "--peer '%s': expected HOST:PORT or [V6]:PORT", peer);
	if (cli->flags[FLAG_SYSFS].given && (peer || cli->flags[FLAG_SAVE].given))
		return cli_usage_error(cli, "--%s works on this host, so it cannot go with --sysfs",
				       peer ? "peer" : "save");
	return CLI_OK;
}

static int run(struct cli *cli)
{
	const char *save = cli->flags[FLAG_SAVE].string;
	struct report report = { 0 };
	struct facts facts;
	struct exam exam = { .facts = &facts,
			     .conf = cli->conf,
			     .report = &report,
			     .needs.size = sizeof(exam.needs) };
	int status = read_flags(cli, &exam);

	if (status)
		return status;
	status = facts_gather(&facts, cli->flags[FLAG_SYSFS].string);
	if (!status && save)
		status = facts_save(&facts, save);
	if (!status) {
		report.checks = json_array();
		examine(cli, &exam);
		status = report_print(&report, cli->json);
	}
	json_decref(report.checks);
	facts_free(&facts);
	return status;
}

static const struct cli_flag flags[] = {
	[FLAG_PEER] = { "peer", CLI_STRING, "Also test the way to this listening pingpong",
			.meta = "ADDR" },
	[FLAG_NETWORK] = { "network", CLI_STRING,
			   "Check only public or cluster; --peer is on that one", .meta = "NAME" },
	[FLAG_PFC] = { "pfc", CLI_STRING,
		       "The lossless priorities, such as 3 or 3,4, if the driver reports none",
		       .meta = "LIST" },
	[FLAG_TRUST] = { "trust", CLI_STRING,
			 "What the adapter classifies by, pcp or dscp, if the driver does not say",
			 .meta = "FIELD" },
	[FLAG_CONNECTIONS] = { "connections", CLI_COUNT, "How many the limits must allow",
			       .fallback = "200", .min = 1, .max = 1 << 24 },
	[FLAG_SYSFS] = { "sysfs", CLI_STRING, "Read a tree from --save, or a copy of /sys",
			 .meta = "DIR" },
	[FLAG_SAVE] = { "save", CLI_STRING, "Also write what was read into this new folder",
			.meta = "DIR" },
	{ 0 },
};

const struct cli_command doctor_command = {
	.name = "doctor",
	.summary = "Check this host for RDMA, and say how to mend what is wrong",
	.usage = "[--pfc LIST] [--peer ADDR] [--save DIR]\n[--pfc LIST] --sysfs DIR",
	.description =
		"Changes nothing. Exits with status 1 if a check fails. Run it as the daemon's "
		"user,\nsince limits and access are those of the process.",
	.example = "rmsg doctor -c /etc/ceph/ceph.conf -n osd.3 --pfc 3\n"
		   "rmsg doctor --peer 192.0.2.7:7000",
	.flags = flags,
	.conf_use = CLI_CONF_WARN,
	.run = run,
};
