/* The command line of each daemon in a local cluster: the user's, and what that leaves open. */
#include <arpa/inet.h>
#include <ifaddrs.h>
#include <stdlib.h>
#include <string.h>

#include "heartbeat/address.h"
#include "heartbeat/cluster.h"

#define OWN_WORDS_MAX 16

struct words {
	const char **list;
	size_t count;
};

static void add(struct words *words, const char *flag, const char *value)
{
	words->list[words->count++] = flag;
	words->list[words->count++] = value;
}

/* The first two words are the program and the subcommand. `list` is NULL if memory ran out. */
static struct words common_words(const struct cluster *cluster, const struct member *member)
{
	const struct cli *cli = cluster->cli;
	struct words words = { .list = calloc(cli->conf_arg_count + OWN_WORDS_MAX,
					      sizeof(char *)) };

	if (!words.list)
		return words;
	add(&words, cli->program, member->id < 0 ? "mon" : "osd");
	for (size_t i = 0; i < cli->conf_arg_count; i++)
		words.list[words.count++] = cli->conf_args[i];
	add(&words, "-n", member->name);
	return words;
}

int launch_conf(const struct cluster *cluster, const struct member *member, struct rmsg_conf **conf)
{
	struct words words = common_words(cluster, member);
	struct rmsg_error error = { "" };
	int err;

	if (!words.list)
		return daemon_out_of_memory();
	err = rmsg_conf_load(NULL, words.list + 2, conf, &error);
	free(words.list);
	return err ? cli_fail(CLI_USAGE, "%s", error.text) : CLI_OK;
}

static bool address_of_interface(const char *name, char address[RMSG_ADDRESSES_MAX])
{
	struct ifaddrs *all;
	bool found = false;

	if (getifaddrs(&all))
		return false;
	for (const struct ifaddrs *at = all; at && !found; at = at->ifa_next)
		if (at->ifa_addr && at->ifa_addr->sa_family == AF_INET &&
		    !strcmp(at->ifa_name, name))
			found = inet_ntop(AF_INET, &((struct sockaddr_in *)at->ifa_addr)->sin_addr,
					  address, RMSG_ADDRESSES_MAX);
	freeifaddrs(all);
	return found;
}

static bool address_of_gid(const struct rmsg_gid_info *gid, const struct rmsg_port_info *port,
			   char address[RMSG_ADDRESSES_MAX])
{
	struct in6_addr ip;

	memcpy(&ip, gid->gid, sizeof(ip));
	if (!gid->roce_version || IN6_IS_ADDR_LINKLOCAL(&ip))
		return address_of_interface(gid->netdev[0] ? gid->netdev : port->netdev, address);
	if (IN6_IS_ADDR_V4MAPPED(&ip))
		return inet_ntop(AF_INET, gid->gid + 12, address, RMSG_ADDRESSES_MAX);
	return inet_ntop(AF_INET6, &ip, address, RMSG_ADDRESSES_MAX);
}

/* The IP address behind the GID that the options select. If none is, the daemon will say why. */
static bool rdma_address(const struct rmsg_conf *conf, char address[RMSG_ADDRESSES_MAX])
{
	struct rmsg_port_info port = { .size = sizeof(port) };
	struct rmsg_gid_info gid = { .size = sizeof(gid) };
	struct rmsg_inventory *inventory;
	size_t chosen;
	bool found;

	if (!strcmp(rmsg_conf_get(conf, "ms_public_type"), "async+posix") ||
	    rmsg_inventory_read_host(&inventory, NULL))
		return false;
	found = !rmsg_inventory_resolve(inventory, conf, NULL, &chosen, NULL, NULL) &&
		!rmsg_inventory_gid(inventory, chosen, &gid) &&
		!rmsg_inventory_port(inventory, gid.port_position, &port) &&
		address_of_gid(&gid, &port, address);
	rmsg_inventory_destroy(inventory);
	return found;
}

static bool names_an_address(const struct rmsg_conf *conf)
{
	return !option_empty(conf, "public_addr") || !option_empty(conf, "public_network");
}

static bool names_a_gid(const struct rmsg_conf *conf)
{
	return !option_empty(conf, "ms_async_rdma_device_name") ||
	       !option_empty(conf, "ms_async_rdma_local_gid") ||
	       rmsg_conf_is_set(conf, "ms_async_rdma_gid_idx");
}

static void place_mon(const struct cluster *cluster, const struct rmsg_conf *conf,
		      struct words *words, char address[RMSG_ADDRESSES_MAX])
{
	if (!option_empty(conf, "mon_host"))
		return;
	if (cluster->mon_addresses[0])
		add(words, "--mon_host", cluster->mon_addresses);
	else if (names_an_address(conf))
		add(words, "--listen", "");
	else
		add(words, "--listen", rdma_address(conf, address) ? address : "127.0.0.1");
}

static void place_osd(const struct cluster *cluster, const struct rmsg_conf *conf,
		      struct words *words, char address[RMSG_ADDRESSES_MAX])
{
	if (option_empty(conf, "mon_host"))
		add(words, "--mon_host", cluster->mon_addresses);
	if (names_an_address(conf))
		return;
	if (!names_a_gid(conf) || !rdma_address(conf, address))
		address_host(cluster->mon_addresses, address);
	add(words, "--public_addr", address);
}

static int spawn(struct cluster *cluster, struct member *member, const struct rmsg_conf *conf,
		 struct words *words)
{
	char address[RMSG_ADDRESSES_MAX], host[32];
	int err;

	if (member->id < 0) {
		place_mon(cluster, conf, words, address);
	} else {
		place_osd(cluster, conf, words, address);
		/* Reporters on one host count as one, so each pretends to have its own. */
		snprintf(host, sizeof(host), "host%d", member->id);
		if (!rmsg_conf_is_set(conf, "host"))
			add(words, "--host", host);
		add(words, "--status-interval", cluster->live ? "0.5" : "60");
	}
	add(words, "--json", NULL);
	err = child_spawn(&member->child, cluster->daemon.base, words->list);
	if (err)
		return cli_fail(CLI_FAILED, "cannot start %s: %s", member->name, strerror(-err));
	view_say(cluster, false, "%s started, pid %d", member->name, member->child.pid);
	return CLI_OK;
}

int launch(struct cluster *cluster, struct member *member)
{
	struct words words = common_words(cluster, member);
	struct rmsg_conf *conf = NULL;
	int status = words.list ? launch_conf(cluster, member, &conf) : daemon_out_of_memory();

	if (!status)
		status = spawn(cluster, member, conf, &words);
	rmsg_conf_destroy(conf);
	free(words.list);
	return status;
}
