/* The checks that send something: through the adapter to itself, and to a peer. */
#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "daemon.h"
#include "doctor/checks.h"
#include "doctor/trial.h"

#define SMALL_MTU 256U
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

static int line_len(const char *text)
{
	return (int)strcspn(text, "\n");
}

/* rdma_cm finds the device by an IP address of its own; the bootstrap can stay on loopback. */
static bool find_listen_address(const struct exam *exam, const struct path *path, char *address,
				size_t size)
{
	const json_t *interface = interface_named(exam->facts, path->port.netdev);
	const char *host =
		json_string_value(json_array_get(json_object_get(interface, "addresses"), 0));

	if (!uses_cm(exam->conf))
		host = "127.0.0.1";
	else if (path->gid.roce_version)
		host = path->address;
	if (host)
		snprintf(address, size, strchr(host, ':') ? "[%.*s]" : "%.*s",
			 (int)strcspn(host, "/"), host);
	return host;
}

void check_loopback(const struct exam *exam, const struct path *path)
{
	char device[96], listen[64];
	/* The ports are clear of those that daemons take. */
	const char *const options[] = { "ms_public_type",
					"async+rdma",
					"ms_async_rdma_device_name",
					device,
					"ms_async_rdma_local_gid",
					path->address,
					"ms_async_rdma_gid_idx",
					"-1",
					"ms_bind_port_min",
					"49152",
					"ms_bind_port_max",
					"65535",
					"ms_max_message_size",
					"1M",
					"public_addr",
					"",
					"public_network",
					"",
					NULL };
	const struct trial trial = { .network = "public", .options = options, .listen = listen };
	struct outcome outcome;

	snprintf(device, sizeof(device), "%s:%u", path->gid.device, path->gid.port);
	if (!exam->facts->live) {
		found(exam->report, "loopback", VERDICT_UNKNOWN,
		      "a saved tree carries no messages");
	} else if (!find_listen_address(exam, path, listen, sizeof(listen))) {
		found(exam->report, "loopback", VERDICT_UNKNOWN,
		      "rdma_cm needs an IP address, and none was found for %s", device);
	} else if (trial_run(exam->conf, &trial, &outcome)) {
		found(exam->report, "loopback", VERDICT_OK,
		      "a message crossed between two queue pairs on %s", device);
	} else {
		found(exam->report, "loopback", VERDICT_FAIL,
		      "%s cannot carry a message even to itself: %.*s", device,
		      line_len(outcome.why.text), outcome.why.text);
		advise(exam->report,
		       "mend any other failure first; then see the driver's log: dmesg");
	}
}

/* Gives the port, or "" if there is none. */
static const char *split_address(const char *address, char host[HOST_MAX])
{
	const char *end = *address == '[' ? strchr(address++, ']') : strchr(address, ':');

	if (end && *end == ':' && strchr(end + 1, ':'))
		end = NULL;
	snprintf(host, HOST_MAX, "%.*s", end ? (int)(end - address) : HOST_MAX - 1, address);
	if (end && *end == ']')
		end++;
	return end && *end == ':' ? end + 1 : "";
}

bool peer_is_valid(const char *address)
{
	char host[HOST_MAX];
	const char *port = split_address(address, host);
	unsigned long number = strtoul(port, NULL, 10);

	return *host && !port[strspn(port, "0123456789")] && number && number <= UINT16_MAX;
}

/* As the library does, so that the same routes and filters apply. */
static int bind_source(int fd, int family, const char *address)
{
	const struct addrinfo hints = { .ai_family = family, .ai_socktype = SOCK_STREAM };
	struct addrinfo *source;
	char host[HOST_MAX];
	int code;

	split_address(address, host);
	if (!*host || getaddrinfo(host, NULL, &hints, &source))
		return 0;
	code = bind(fd, source->ai_addr, source->ai_addrlen) ? errno : 0;
	freeaddrinfo(source);
	return code;
}

/* Gives 0 or an errno. */
static int connect_to(const struct addrinfo *peer, const char *source, double seconds)
{
	int fd = socket(peer->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct pollfd wait = { .fd = fd, .events = POLLOUT };
	int code = fd < 0 ? errno : bind_source(fd, peer->ai_family, source);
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

struct call {
	const struct exam *exam;
	const char *address;
	const char *network;
	const struct path *path;
	struct outcome outcome;
};

static bool step_tcp(const struct call *call)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	const struct rmsg_conf *conf = call->exam->conf;
	struct report *report = call->exam->report;
	const char *source = rmsg_conf_get(conf, strcmp(call->network, "cluster") ? "public_addr" :
										    "cluster_addr");
	char host[HOST_MAX];
	const char *port = split_address(call->address, host);
	struct addrinfo *peers;
	int code = getaddrinfo(host, port, &hints, &peers);

	if (code) {
		found(report, steps[STEP_TCP], VERDICT_FAIL, "%s: %s", host, gai_strerror(code));
		advise(report, "give the peer's IP address");
		return false;
	}
	code = ENOENT;
	for (const struct addrinfo *peer = peers; peer && code; peer = peer->ai_next)
		code = connect_to(peer, source, trial_patience(conf));
	freeaddrinfo(peers);
	found(report, steps[STEP_TCP], code ? VERDICT_FAIL : VERDICT_OK, "%s: %s", call->address,
	      code ? strerror(code) : "connected");
	if (code == ECONNREFUSED)
		advise(report, "on the peer: rmsg pingpong --listen %s", call->address);
	else if (code == EADDRNOTAVAIL)
		advise(report, "set %s_addr to an address of this host, not %s", call->network,
		       source);
	else if (code)
		advise(report, "open TCP port %s in the firewalls, and see: ip route get %s", port,
		       host);
	return !code;
}

static bool try_link(struct call *call, const char *type, uint32_t mtu)
{
	char cap[16];
	const char *const options[] = {
		"ms_public_type", type, "ms_cluster_type", type, "ms_async_rdma_mtu", cap, NULL
	};
	const struct trial trial = { .network = call->network,
				     .options = options,
				     .peer = call->address };

	snprintf(cap, sizeof(cap), "%u", mtu);
	return trial_run(call->exam->conf, &trial, &call->outcome);
}

static void fail_step(const struct call *call, enum step step)
{
	const char *why = call->outcome.why.text;

	found(call->exam->report, steps[step], VERDICT_FAIL, "%.*s", line_len(why), why);
}

static bool has_rdma(const struct call *call)
{
	return call->path && !call->path->err;
}

/* The smallest packets, so that this try serves the next step too. */
static bool step_handshake(struct call *call)
{
	struct report *report = call->exam->report;

	if (try_link(call, has_rdma(call) ? "async+rdma" : "async+posix", SMALL_MTU) ||
	    call->outcome.cause == RMSG_CAUSE_RDMA_BROKEN) {
		found(report, steps[STEP_HANDSHAKE], VERDICT_OK,
		      "the peer speaks rmsg, and offers %s", has_rdma(call) ? "RDMA" : "TCP");
		return true;
	}
	fail_step(call, STEP_HANDSHAKE);
	if (!call->outcome.cause)
		advise(report, "this end could not start: mend its other failures first");
	else
		advise(report, "run rmsg doctor on the peer, and compare: rmsg conf show");
	return false;
}

static bool step_small(struct call *call)
{
	struct report *report = call->exam->report;

	if (!has_rdma(call)) {
		found(report, steps[STEP_SMALL], VERDICT_FAIL, "this host has no usable GID");
		advise(report, "mend the failures above");
	} else if (call->outcome.worked) {
		found(report, steps[STEP_SMALL], VERDICT_OK, "%u bytes crossed each way",
		      call->outcome.mtu);
		return true;
	} else if (call->path->gid.roce_version) {
		fail_step(call, STEP_SMALL);
		advise(report, "let UDP port 4791 through both hosts' and the switches' filters");
		advise(report,
		       "at both ends, see that the GIDs share a network: rmsg resolve --peer IP");
	} else {
		fail_step(call, STEP_SMALL);
		advise(report, "at both ends, see that the ports share a fabric: rmsg fabric");
	}
	return false;
}

static bool step_full(struct call *call)
{
	struct report *report = call->exam->report;
	uint32_t full = path_mtu(call->exam, call->path), works = SMALL_MTU;

	if (try_link(call, "async+rdma", full)) {
		found(report, steps[STEP_FULL], VERDICT_OK, "%u bytes crossed each way%s",
		      call->outcome.mtu,
		      call->outcome.mtu < full ? ", which is the peer's MTU" : "");
		return true;
	}
	if (call->outcome.cause != RMSG_CAUSE_RDMA_BROKEN) {
		fail_step(call, STEP_FULL);
		advise(report, "this is not about the MTU: see the peer's log, and try again");
		return false;
	}
	while (2 * works < full && try_link(call, "async+rdma", 2 * works))
		works *= 2;
	found(report, steps[STEP_FULL], VERDICT_FAIL,
	      "RDMA packets of %u bytes cross, but those of %u do not: something on the way has a "
	      "smaller MTU than the two ends, so no link can open",
	      works, 2 * works);
	advise(report, "raise the MTU of every switch, router and VLAN between them to %u",
	       full + 104);
	advise(report, "or set ms_async_rdma_mtu = %u", works);
	return false;
}

void check_peer(const struct exam *exam, const char *address, const char *network,
		const struct path *path)
{
	struct call call = { .exam = exam, .address = address, .network = network, .path = path };
	enum step last = path ? STEP_FULL : STEP_HANDSHAKE, failed = STEP_COUNT;

	if (!step_tcp(&call))
		failed = STEP_TCP;
	else if (!step_handshake(&call))
		failed = STEP_HANDSHAKE;
	else if (path && !step_small(&call))
		failed = STEP_SMALL;
	else if (path && !step_full(&call))
		failed = STEP_FULL;
	for (enum step step = failed + 1; step <= last; step++)
		found(exam->report, steps[step], VERDICT_UNKNOWN, "not tried, since %s failed",
		      steps[failed]);
}
