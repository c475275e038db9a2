#include "doctor/check_connectivity.h"

#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "cli.h"
#include "conf/option_names.h"
#include "doctor/probe.h"
#include "options.h"

#define SMALL_MTU 256U
/* What Linux subtracts from an interface MTU for RoCE headers. */
#define ROCE_OVERHEAD 104U
#define HOST_MAX 256

enum step {
	STEP_TCP,
	STEP_HANDSHAKE,
	STEP_SMALL,
	STEP_FULL,
	STEP_COUNT
};

static const char *const steps[STEP_COUNT] = { "peer_tcp", "peer_handshake", "peer_small_rdma",
					       "peer_full_mtu" };

static int first_line_len(const char *text)
{
	return (int)strcspn(text, "\n");
}

/* rdma_cm needs an IP address that belongs to the device. The TCP bootstrap can use 127.0.0.1. */
static bool loopback_listen_address(const struct doctor *doctor, const struct path *path,
				    char *address, size_t size)
{
	const json_t *interface = snapshot_find_interface(doctor->snapshot, path->port.netdev);
	const char *host =
		json_string_value(json_array_get(json_object_get(interface, "addresses"), 0));

	if (!conf_uses_rdma_cm(doctor->conf))
		host = "127.0.0.1";
	else if (path->gid.roce_version)
		host = path->address;
	if (host)
		snprintf(address, size, strchr(host, ':') ? "[%.*s]" : "%.*s",
			 (int)strcspn(host, "/"), host);
	return host;
}

static const char *loopback_describe_zero_copy(const char *method)
{
	if (!strcmp(method, "read"))
		return "zero copy is by RDMA READ";
	if (!strcmp(method, "gather"))
		return "zero copy is by gathered sends, because the device offers no safe RDMA "
		       "READ "
		       "of its memory";
	return "large messages are copied";
}

/*
 * Returns whether the probe worked. `text` then describes the device's zero copy, and otherwise
 * says why it failed. A host's daemons share GIDs, so each is probed only once.
 */
static bool loopback_probe(const struct doctor *doctor, const struct path *path,
			   const struct probe_params *params, const char **text)
{
	struct probe_result result;
	int worked = false;
	char key[256];

	snprintf(key, sizeof(key), "%s:%u %u %d", path->gid.device, path->gid.port, path->gid.index,
		 conf_uses_rdma_cm(doctor->conf));
	if (!json_object_get(doctor->loopbacks, key)) {
		worked = probe_run(doctor->probe_conf, params, &result);
		*text = worked ? loopback_describe_zero_copy(result.zero_copy) : result.why.text;
		json_object_set_new(doctor->loopbacks, key,
				    json_pack("[bo]", worked, cli_json_string(*text)));
	}
	*text = "out of memory";
	return !json_unpack(json_object_get(doctor->loopbacks, key), "[bs]", &worked, text) &&
	       worked;
}

void check_loopback(const struct doctor *doctor, const struct path *path)
{
	char device[96], listen[64];
	/* This port range does not overlap the one that daemons use. */
	const char *const options[] = { OPT_ms_public_type,
					"async+rdma",
					OPT_ms_async_rdma_device_name,
					device,
					OPT_ms_async_rdma_local_gid,
					path->address,
					OPT_ms_async_rdma_gid_idx,
					"-1",
					OPT_ms_bind_port_min,
					"49152",
					OPT_ms_bind_port_max,
					"65535",
					OPT_ms_max_message_size,
					"1M",
					OPT_public_addr,
					"",
					OPT_public_addrv,
					"",
					OPT_public_bind_addr,
					"",
					OPT_public_network_interface,
					"",
					OPT_public_network,
					"",
					NULL };
	const struct probe_params params = { .network = "public",
					     .options = options,
					     .listen = listen };
	const char *text;

	snprintf(device, sizeof(device), "%s:%u", path->gid.device, path->gid.port);
	if (!doctor->snapshot->live) {
		report_add(doctor->report, "loopback", VERDICT_UNKNOWN,
			   "traffic cannot be tested on a saved tree");
	} else if (!loopback_listen_address(doctor, path, listen, sizeof(listen))) {
		report_add(doctor->report, "loopback", VERDICT_UNKNOWN,
			   "rdma_cm needs an IP address, and none was found for %s", device);
	} else if (loopback_probe(doctor, path, &params, &text)) {
		report_add(doctor->report, "loopback", VERDICT_OK,
			   "a message crossed between two queue pairs on %s; %s", device, text);
	} else {
		report_add(doctor->report, "loopback", VERDICT_FAIL,
			   "%s cannot carry a message even to itself: %.*s", device,
			   first_line_len(text), text);
		report_fix(doctor->report,
			   "fix any other failure first; then see the driver's log: dmesg");
	}
}

/* Copies the host, and returns the port, or "" if there is none. */
static const char *peer_split_address(const char *address, char host[HOST_MAX])
{
	const char *end = *address == '[' ? strchr(address++, ']') : strchr(address, ':');

	if (end && *end == ':' && strchr(end + 1, ':'))
		end = NULL;
	snprintf(host, HOST_MAX, "%.*s", end ? (int)(end - address) : HOST_MAX - 1, address);
	if (end && *end == ']')
		end++;
	return end && *end == ':' ? end + 1 : "";
}

bool peer_address_is_valid(const char *address)
{
	char host[HOST_MAX];
	const char *port = peer_split_address(address, host);
	unsigned long number = strtoul(port, NULL, 10);

	return *host && !port[strspn(port, "0123456789")] && number && number <= UINT16_MAX;
}

bool peer_address_is_wildcard(const char *address)
{
	const struct addrinfo hints = { .ai_family = AF_INET6,
					.ai_flags = AI_NUMERICHOST | AI_V4MAPPED };
	char host[HOST_MAX];
	struct addrinfo *peer;
	struct in6_addr ip;

	peer_split_address(address, host);
	if (getaddrinfo(host, NULL, &hints, &peer))
		return false;
	ip = ((const struct sockaddr_in6 *)(const void *)peer->ai_addr)->sin6_addr;
	freeaddrinfo(peer);
	return IN6_IS_ADDR_UNSPECIFIED(&ip) || (IN6_IS_ADDR_V4MAPPED(&ip) && !ip.s6_addr32[3]);
}

/* Finds the address from which the kernel would reach the peer. This sends no packet. */
static bool peer_route_source(const char *address, char source[HOST_MAX])
{
	const struct addrinfo hints = { .ai_socktype = SOCK_DGRAM };
	char host[HOST_MAX];
	const char *port = peer_split_address(address, host);
	struct sockaddr_storage own;
	socklen_t len = sizeof(own);
	struct addrinfo *peer;
	bool found;
	int fd;

	if (getaddrinfo(host, port, &hints, &peer))
		return false;
	fd = socket(peer->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	found = fd >= 0 && !connect(fd, peer->ai_addr, peer->ai_addrlen) &&
		!getsockname(fd, (struct sockaddr *)&own, &len) &&
		!getnameinfo((struct sockaddr *)&own, len, source, HOST_MAX, NULL, 0,
			     NI_NUMERICHOST);
	if (fd >= 0)
		close(fd);
	freeaddrinfo(peer);
	return found;
}

static bool network_has_address(const struct doctor *doctor, enum rmsg_network network,
				const char *wanted)
{
	const struct rmsg_resolve_options options = { .size = sizeof(options),
						      .network = network,
						      .role = doctor->role };
	struct rmsg_address_info own = { .size = sizeof(own) };
	char *rest = own.bound;
	char host[HOST_MAX];

	if (rmsg_inventory_addresses(doctor->snapshot->inventory, doctor->conf, &options, &own,
				     NULL))
		return false;
	while (rest) {
		peer_split_address(strsep(&rest, ","), host);
		if (!strcmp(host, wanted))
			return true;
	}
	return false;
}

bool peer_is_on_cluster_network(const struct doctor *doctor, const char *address)
{
	char source[HOST_MAX];

	return options_name_network(doctor->conf, RMSG_NETWORK_CLUSTER) &&
	       peer_route_source(address, source) &&
	       network_has_address(doctor, RMSG_NETWORK_CLUSTER, source) &&
	       !network_has_address(doctor, RMSG_NETWORK_PUBLIC, source);
}

/* Binds the same source address as the library would, so that the same routes and filters apply. */
static int peer_bind_source(int fd, int family, const char *address)
{
	const struct addrinfo hints = { .ai_family = family, .ai_socktype = SOCK_STREAM };
	struct addrinfo *source;
	char host[HOST_MAX];
	int code;

	peer_split_address(address, host);
	if (!*host || getaddrinfo(host, NULL, &hints, &source))
		return 0;
	code = bind(fd, source->ai_addr, source->ai_addrlen) ? errno : 0;
	freeaddrinfo(source);
	return code;
}

/* Returns 0 or a positive errno. */
static int peer_tcp_connect(const struct addrinfo *peer, const char *source, double seconds)
{
	int fd = socket(peer->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct pollfd wait = { .fd = fd, .events = POLLOUT };
	int code = fd < 0 ? errno : peer_bind_source(fd, peer->ai_family, source);
	socklen_t len = sizeof(code);

	if (!code && connect(fd, peer->ai_addr, peer->ai_addrlen))
		code = errno;
	if (code == EINPROGRESS) {
		code = ETIMEDOUT;
		if (poll(&wait, 1, (int)(MIN(seconds, 3600) * 1000)) > 0)
			getsockopt(fd, SOL_SOCKET, SO_ERROR, &code, &len);
	}
	if (fd >= 0)
		close(fd);
	return code;
}

struct peer_test {
	const struct doctor *doctor;
	const char *address;
	const char *name;
	const char *network;
	const struct path *path;
	struct probe_result result;
};

static bool check_peer_tcp(const struct peer_test *test)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	const struct rmsg_conf *conf = test->doctor->conf;
	struct report *report = test->doctor->report;
	const struct rmsg_resolve_options options = { .size = sizeof(options),
						      .network = cli_network(test->network),
						      .role = RMSG_ROLE_CLIENT };
	struct rmsg_address_info own = { .size = sizeof(own) };
	const char *source = own.bound;
	struct rmsg_error error;
	char host[HOST_MAX];
	const char *port = peer_split_address(test->address, host);
	struct addrinfo *peers;
	int code;

	/* The listener would count a bare TCP connection as a failed handshake, so avoid one. */
	if (test->result.worked && !(test->path && conf_uses_rdma_cm(conf))) {
		report_add(report, steps[STEP_TCP], VERDICT_OK, "%s: connected", test->address);
		return true;
	}
	code = getaddrinfo(host, port, &hints, &peers);
	if (code) {
		report_add(report, steps[STEP_TCP], VERDICT_FAIL, "%s: %s", host,
			   gai_strerror(code));
		report_fix(report, "give the peer's IP address");
		return false;
	}
	if (rmsg_inventory_addresses(test->doctor->snapshot->inventory, conf, &options, &own,
				     &error)) {
		freeaddrinfo(peers);
		report_add(report, steps[STEP_TCP], VERDICT_FAIL, "%s: no source address: %s",
			   test->address, error.text);
		report_fix(report, "set %s_addr to an address of this host", test->network);
		return false;
	}
	own.bound[strcspn(own.bound, ",")] = '\0';
	code = ENOENT;
	for (const struct addrinfo *peer = peers; peer && code; peer = peer->ai_next)
		code = peer_tcp_connect(peer, source, probe_timeout(conf));
	freeaddrinfo(peers);
	report_add(report, steps[STEP_TCP], code ? VERDICT_FAIL : VERDICT_OK, "%s: %s",
		   test->address, code ? strerror(code) : "connected");
	if (code == ECONNREFUSED) {
		report_fix(report,
			   "give the port of a running daemon, or run on the peer: rmsg pingpong "
			   "--listen %s",
			   test->address);
		report_fix(report,
			   "if a daemon does listen there, remove the firewall's REJECT rule for "
			   "TCP port %s, on either host or between them",
			   port);
	} else if (code) {
		report_fix(report, "open TCP port %s in the firewalls, and see: ip route get %s",
			   port, host);
	}
	return !code;
}

static bool peer_probe(struct peer_test *test, const char *type, uint32_t mtu)
{
	char cap[16];
	const char *const options[] = { OPT_ms_public_type,
					type,
					OPT_ms_cluster_type,
					type,
					OPT_ms_async_rdma_mtu,
					cap,
					NULL };
	const struct probe_params params = { .network = test->network,
					     .options = options,
					     .peer = test->address,
					     .peer_name = test->name };

	snprintf(cap, sizeof(cap), "%u", mtu);
	return probe_run(test->doctor->probe_conf, &params, &test->result);
}

static void peer_report_failure(const struct peer_test *test, enum step step)
{
	const char *why = test->result.why.text;

	report_add(test->doctor->report, steps[step], VERDICT_FAIL, "%.*s", first_line_len(why),
		   why);
}

static bool peer_has_rdma_path(const struct peer_test *test)
{
	return test->path && !test->path->err;
}

static void peer_suggest_handshake_fix(const struct peer_test *test)
{
	struct report *report = test->doctor->report;
	enum rmsg_cause cause = test->result.cause;

	if (!cause) {
		report_fix(report, "this end could not start: fix its other failures first");
		return;
	}
	/* Match the text, because with a key a version mismatch has the cause auth_failed. */
	if (strstr(test->result.why.text, "wire version")) {
		report_fix(
			report,
			"upgrade the older end, so that both run the same release: rmsg --version");
		return;
	}
	if (cause == RMSG_CAUSE_REFUSED && test->name) {
		report_fix(report, "correct the address, or correct or omit --peer-name");
		return;
	}
	if (strstr(test->result.why.text, "is not rmsg")) {
		report_fix(report, "give the port of an rmsg listener; for a Ceph daemon with the "
				   "layer, add rmsg_port_offset to Ceph's port");
		return;
	}
	if (strstr(test->result.why.text, "does not offer RDMA"))
		report_fix(report,
			   "if the peer is meant to use only TCP, test that: rmsg doctor --peer %s "
			   "--ms_%s_type async+posix",
			   test->address, test->network);
	report_fix(report, "run rmsg doctor on the peer, and compare: rmsg conf show");
}

static bool check_peer_handshake(struct peer_test *test)
{
	struct report *report = test->doctor->report;

	if (test->result.worked) {
		report_add(report, steps[STEP_HANDSHAKE], VERDICT_OK,
			   "%s speaks rmsg, and offers %s on the %s network",
			   test->result.peer_name, peer_has_rdma_path(test) ? "RDMA" : "TCP",
			   test->network);
		return true;
	}
	/* The next step reports this failure. */
	if (test->result.cause == RMSG_CAUSE_RDMA_BROKEN) {
		report_add(report, steps[STEP_HANDSHAKE], VERDICT_OK,
			   "the peer speaks rmsg, and is set up for RDMA");
		return true;
	}
	peer_report_failure(test, STEP_HANDSHAKE);
	peer_suggest_handshake_fix(test);
	return false;
}

static bool check_peer_small_rdma(struct peer_test *test)
{
	struct report *report = test->doctor->report;

	if (!peer_has_rdma_path(test)) {
		report_add(report, steps[STEP_SMALL], VERDICT_FAIL, "this host has no usable GID");
		report_fix(report, "fix the failures above");
	} else if (test->result.worked) {
		report_add(report, steps[STEP_SMALL], VERDICT_OK, "%u bytes crossed each way",
			   test->result.mtu);
		return true;
	} else if (test->path->gid.roce_version) {
		peer_report_failure(test, STEP_SMALL);
		if (test->path->gid.roce_version == 2)
			report_fix(
				report,
				"let UDP port 4791 through both hosts' and the switches' filters");
		report_fix(report, "at both ends, check that the GIDs share a network: rmsg "
				   "resolve --peer IP");
	} else {
		peer_report_failure(test, STEP_SMALL);
		report_fix(report,
			   "at both ends, check that the ports share a fabric: rmsg fabric");
	}
	return false;
}

static bool check_peer_full_mtu(struct peer_test *test)
{
	struct report *report = test->doctor->report;
	uint32_t full = path_mtu(test->doctor, test->path), works = SMALL_MTU;

	if (peer_probe(test, "async+rdma", full)) {
		report_add(report, steps[STEP_FULL], VERDICT_OK, "%u bytes crossed each way%s",
			   test->result.mtu,
			   test->result.mtu < full ? ", which is the peer's MTU" : "");
		return true;
	}
	if (test->result.cause != RMSG_CAUSE_RDMA_BROKEN) {
		peer_report_failure(test, STEP_FULL);
		report_fix(report, "the MTU is not the cause: see the peer's log, and try again");
		return false;
	}
	while (2 * works < full && peer_probe(test, "async+rdma", 2 * works))
		works *= 2;
	report_add(report, steps[STEP_FULL], VERDICT_FAIL,
		   "RDMA packets of %u bytes cross, but those of %u do not: a hop on the path has "
		   "a smaller MTU than the two ends, so no link can open",
		   works, 2 * works);
	report_fix(report, "raise the MTU of every switch, router and VLAN between them to %u",
		   full + ROCE_OVERHEAD);
	report_fix(report, "or set ms_async_rdma_mtu = %u", works);
	return false;
}

void check_peer(const struct doctor *doctor, const char *address, const char *name,
		const char *network, const struct path *path)
{
	struct peer_test test = {
		.doctor = doctor, .address = address, .name = name, .network = network, .path = path
	};
	enum step last = path ? STEP_FULL : STEP_HANDSHAKE, failed = STEP_COUNT;

	/* The first three steps all judge this one probe, which uses the smallest MTU. */
	peer_probe(&test, peer_has_rdma_path(&test) ? "async+rdma" : "async+posix", SMALL_MTU);
	if (!check_peer_tcp(&test))
		failed = STEP_TCP;
	else if (!check_peer_handshake(&test))
		failed = STEP_HANDSHAKE;
	else if (path && !check_peer_small_rdma(&test))
		failed = STEP_SMALL;
	else if (path && !check_peer_full_mtu(&test))
		failed = STEP_FULL;
	for (enum step step = failed + 1; step <= last; step++)
		report_add(doctor->report, steps[step], VERDICT_UNKNOWN,
			   "not tried, since %s failed", steps[failed]);
}

void check_peer_without_rdma(const struct doctor *doctor, bool has_adapter)
{
	report_add(doctor->report, steps[STEP_SMALL], VERDICT_FAIL, "RDMA is required, but %s",
		   has_adapter ? "the options select only TCP" : "this host has no RDMA device");
	report_fix(doctor->report, has_adapter ?
					   "set ms_type to auto or async+rdma" :
					   "load the adapter's driver, or omit --require-rdma");
}
