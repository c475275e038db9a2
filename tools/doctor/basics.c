/* The device, the port, the GID and the interface that it belongs to. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "daemon.h"
#include "doctor/checks.h"

/* IP, UDP, BTH, RETH, immediate data and ICRC. RoCE v1's GRH is as long as IPv6's header. */
#define HEADERS_V4 64U
#define HEADERS_V6 84U
#define RDMA_MTU_MIN 256U
#define RDMA_MTU_MAX 4096U
/* The least interface MTU for which Linux gives a port the largest RDMA MTU. */
#define JUMBO_MTU 4200
#define ROWS_SHOWN 6

const char *gid_address(const struct rmsg_gid_info *gid, char text[INET6_ADDRSTRLEN])
{
	static const uint8_t mapped[12] = { [10] = 0xff, 0xff };
	bool v4 = !memcmp(gid->gid, mapped, sizeof(mapped));

	return inet_ntop(v4 ? AF_INET : AF_INET6, gid->gid + (v4 ? sizeof(mapped) : 0), text,
			 INET6_ADDRSTRLEN);
}

uint32_t path_mtu(const struct exam *exam, const struct path *path)
{
	uint32_t cap = (uint32_t)option_integer(exam->conf, "ms_async_rdma_mtu");

	return cap ? MIN(cap, path->port.mtu) : path->port.mtu;
}

bool uses_cm(const struct rmsg_conf *conf)
{
	return !strcmp(rmsg_conf_get(conf, "ms_async_rdma_cm"), "true");
}

static void advise_access(struct report *report)
{
	advise(report, "by hand: modprobe ib_uverbs; chmod a+rw /dev/infiniband/uverbs*");
	advise(report, "under systemd: PrivateDevices=no");
	advise(report, "in a container: --device /dev/infiniband");
}

static bool check_access(const struct exam *exam)
{
	struct rmsg_device_info device = { .size = sizeof(device) }, closed = { 0 };
	const char *nodes = fact(exam->facts, "rmsg/dev");
	struct report *report = exam->report;
	size_t open = 0;

	for (size_t i = 0; !rmsg_inventory_device(exam->facts->inventory, i, &device); i++) {
		if (device.error)
			closed = device;
		open += !device.error;
	}
	if (exam->facts->sysfs_only) {
		found(report, "access", VERDICT_UNKNOWN, "sysfs does not show /dev/infiniband");
	} else if (closed.error) {
		found(report, "access", open ? VERDICT_WARN : VERDICT_FAIL,
		      "%s cannot be opened (%s), so RDMA cannot use it", closed.name,
		      closed.error == -ENOENT ?
			      "its file in /dev/infiniband is missing or forbidden" :
			      strerror(-closed.error));
		advise_access(report);
	} else if (!open && text_after(nodes, "uverbs")) {
		found(report, "access", VERDICT_FAIL,
		      "libibverbs has no provider for the kernel's devices, so RDMA cannot use "
		      "them");
		advise(report, "apt install ibverbs-providers");
	} else if (!open) {
		found(report, "access", VERDICT_FAIL,
		      "/dev/infiniband is missing or forbidden, so no device can be opened");
		advise_access(report);
	} else if (uses_cm(exam->conf) && nodes && !text_after(nodes, "rdma_cm")) {
		found(report, "access", VERDICT_FAIL,
		      "ms_async_rdma_cm is set, but /dev/infiniband/rdma_cm is missing or "
		      "forbidden");
		advise(report, "modprobe rdma_ucm; chmod a+rw /dev/infiniband/rdma_cm");
	} else {
		found(report, "access", VERDICT_OK, "every device can be opened");
	}
	return open;
}

bool has_adapter(const struct facts *facts)
{
	return rmsg_inventory_device_count(facts->inventory) || json_object_size(facts->devices);
}

bool check_devices(const struct exam *exam, bool needed)
{
	struct rmsg_device_info device = { .size = sizeof(device) };
	const struct facts *facts = exam->facts;
	size_t count = rmsg_inventory_device_count(facts->inventory);

	if (!has_adapter(facts)) {
		found(exam->report, "device", needed ? VERDICT_FAIL : VERDICT_WARN,
		      "there is no RDMA device, so only TCP can work");
		advise(exam->report, "load the adapter's RDMA driver, such as: modprobe mlx5_ib");
		advise(exam->report, "or, if TCP is meant, set ms_type = async+posix");
		return false;
	}
	found(exam->report, "device", VERDICT_OK, "%s",
	      count ? "" : json_object_iter_key(json_object_iter(facts->devices)));
	for (size_t i = 0; !rmsg_inventory_device(facts->inventory, i, &device); i++)
		also(exam->report, "%s%s", i ? ", " : "", device.name);
	return check_access(exam);
}

static bool has_active_port(const struct rmsg_inventory *inventory)
{
	struct rmsg_port_info port = { .size = sizeof(port) };

	for (size_t i = 0; !rmsg_inventory_port(inventory, i, &port); i++)
		if (!strcmp(port.state, "active"))
			return true;
	return false;
}

/* The library's first line is "what is wrong. What to do." and the rest lists the rows. */
static void fail_as_library(const struct exam *exam, const char *name, const struct path *path)
{
	const char *text = path->error.text, *stop = strstr(text, ". ");
	int len = (int)strcspn(text, "\n");
	int cause = stop && stop < text + len ? (int)(stop - text) : len;

	found(exam->report, name, VERDICT_FAIL, "%.*s", cause, text);
	if (cause < len)
		advise(exam->report, "%.*s", len - cause - 2, text + cause + 2);
	for (int rows = 0; text[len] && rows < ROWS_SHOWN; rows++) {
		text += len + 1;
		len = (int)strcspn(text, "\n");
		advise(exam->report, "%.*s", len, text);
	}
	if (text[len])
		advise(exam->report, "for the rest: rmsg resolve --network %s", path->network);
}

static bool has_unread_version(const struct facts *facts)
{
	struct rmsg_gid_info gid = { .size = sizeof(gid) };

	for (size_t i = 0; !rmsg_inventory_gid(facts->inventory, i, &gid); i++)
		if (!version_is_known(facts, &gid))
			return true;
	return false;
}

static void explain_no_gid(const struct exam *exam, const struct path *path)
{
	const struct rmsg_inventory *inventory = exam->facts->inventory;

	if (!rmsg_inventory_port_count(inventory)) {
		found(exam->report, "port", VERDICT_UNKNOWN, "no port can be read");
	} else if (!rmsg_inventory_gid_count(inventory) && has_active_port(inventory)) {
		found(exam->report, "gid", VERDICT_FAIL,
		      "the GID table is empty, so RDMA has no address. A container sees only the "
		      "GIDs of its own interfaces");
		advise(exam->report, "in a container: --network host, or a macvlan on the adapter");
		advise(exam->report, "on a host: ip address add ADDRESS/BITS dev INTERFACE");
	} else if (path->err == -ENODEV && has_unread_version(exam->facts)) {
		found(exam->report, "gid", VERDICT_UNKNOWN,
		      "no GID is seen to match, but the RoCE version of some cannot be read");
	} else {
		fail_as_library(exam, path->err == -ENETDOWN ? "port" : "gid", path);
	}
}

static void check_index(const struct exam *exam, const struct path *path)
{
	const char *stable = text_after(path->notice.text, "for good:");
	int64_t index = option_integer(exam->conf, "ms_async_rdma_gid_idx");

	if (index < 0) {
		found(exam->report, "gid_idx", VERDICT_OK, "the GID is not chosen by its index");
		return;
	}
	found(exam->report, "gid_idx", VERDICT_WARN, "ms_async_rdma_gid_idx = %d %s", (int)index,
	      stable ? "comes to mean another GID when addresses or VLANs change" :
		       "is ignored, since ms_async_rdma_local_gid is set");
	advise(exam->report, "remove it%s%s", stable ? ", and set " : "", stable ? stable : "");
}

void check_gid(const struct exam *exam, const struct path *path)
{
	const struct rmsg_gid_info *gid = &path->gid;
	struct report *report = exam->report;
	bool known = version_is_known(exam->facts, gid);
	bool local = known && gid->roce_version == 2 && !strncmp(path->address, "fe80:", 5);
	enum verdict verdict = local ? VERDICT_WARN : VERDICT_OK;

	if (path->err) {
		explain_no_gid(exam, path);
		return;
	}
	found(report, "port", strcmp(path->port.state, "active") ? VERDICT_UNKNOWN : VERDICT_OK,
	      "%s:%u, %s, state %s", gid->device, gid->port, path->port.link, path->port.state);
	found(report, "gid", !known ? VERDICT_UNKNOWN : verdict, "%s at index %u of %s",
	      path->address, gid->index, gid->device);
	if (!known)
		also(report, ", whose RoCE version cannot be read");
	else if (gid->roce_version)
		also(report, ", RoCE v%u", gid->roce_version);
	if (*gid->netdev)
		also(report, ", on %s", gid->netdev);
	if (local) {
		also(report,
		     ". It is link-local, so it reaches neither IPv4 peers nor routed ones");
		advise(report, "ip address add ADDRESS/BITS dev %s", gid->netdev);
	}
	check_index(exam, path);
}

void check_mtu(const struct exam *exam, const struct path *path)
{
	const char *netdev = path->gid.netdev;
	double has = number_in(fact(exam->facts, "sys/class/net/%s/mtu", netdev));
	bool v4 = path->gid.roce_version == 2 && !strchr(path->address, ':');
	uint32_t headers = v4 ? HEADERS_V4 : HEADERS_V6;
	uint32_t mtu = path_mtu(exam, path), fits = mtu;
	struct report *report = exam->report;

	if (!mtu) {
		found(report, "mtu", VERDICT_UNKNOWN, "the port's RDMA MTU cannot be read");
	} else if (!path->gid.roce_version) {
		found(report, "mtu", VERDICT_OK, "RDMA MTU %u", mtu);
	} else if (isnan(has)) {
		found(report, "mtu", VERDICT_UNKNOWN,
		      "RDMA MTU %u, but the interface's MTU cannot be read", mtu);
	} else if (has >= mtu + headers) {
		found(report, "mtu", VERDICT_OK, "RDMA MTU %u fits %s's %.0f", mtu, netdev, has);
		if (path->port.mtu < RDMA_MTU_MAX && has < JUMBO_MTU)
			also(report, "; %d on every hop would allow %u", JUMBO_MTU, RDMA_MTU_MAX);
	} else {
		while (fits > RDMA_MTU_MIN && has < fits + headers)
			fits /= 2;
		found(report, "mtu", VERDICT_FAIL,
		      "RDMA MTU %u makes packets of %u bytes, but %s's MTU is %.0f, so large "
		      "messages are dropped",
		      mtu, mtu + headers, netdev, has);
		advise(report, "ip link set %s mtu %u", netdev, mtu + JUMBO_MTU - RDMA_MTU_MAX);
		advise(report, "or set ms_async_rdma_mtu = %u", fits);
	}
}

/* Reads ADDRESS/BITS, if it is IPv4. */
static bool read_subnet(const json_t *text, uint32_t *address, uint32_t *mask)
{
	char host[INET_ADDRSTRLEN];
	const char *bits = text_after(json_string_value(text), "/");

	if (!bits || sscanf(json_string_value(text), "%15[0-9.]", host) != 1 ||
	    inet_pton(AF_INET, host, address) != 1)
		return false;
	*mask = htonl((uint32_t)(UINT64_MAX << (32 - MIN(strtoul(bits, NULL, 10), 32))));
	return true;
}

static bool is_on_subnet_of(const json_t *interface, uint32_t own)
{
	uint32_t address, mask;
	const json_t *text;
	size_t i;

	json_array_foreach(json_object_get(interface, "addresses"), i, text)
		if (read_subnet(text, &address, &mask) && !((address ^ own) & mask))
			return json_is_true(json_object_get(interface, "up"));
	return false;
}

/* The kernel takes the larger of the interface's value and that of "all". NAN if unknown. */
static double arp_setting(const struct facts *facts, const char *interface, const char *name)
{
	double all = number_in(fact(facts, "proc/sys/net/ipv4/conf/all/arp_%s", name));
	double own = number_in(fact(facts, "proc/sys/net/ipv4/conf/%s/arp_%s", interface, name));

	return isnan(all) || isnan(own) ? NAN : fmax(all, own);
}

static enum verdict judge_arp(const struct facts *facts, const char *interface)
{
	double ignore = arp_setting(facts, interface, "ignore");
	double announce = arp_setting(facts, interface, "announce");

	/* Above 2, arp_ignore still answers for other interfaces, or for none at all. */
	if (announce >= 2 &&
	    (ignore == 1 || ignore == 2 || arp_setting(facts, interface, "filter") > 0))
		return VERDICT_OK;
	return isnan(ignore) || isnan(announce) ? VERDICT_UNKNOWN : VERDICT_WARN;
}

void check_arp(const struct exam *exam, const struct path *path)
{
	const char *netdev = path->gid.netdev, *rival = NULL;
	enum verdict verdict = judge_arp(exam->facts, netdev);
	const json_t *interface;
	uint32_t own;
	size_t i;

	if (path->gid.roce_version != 2 || inet_pton(AF_INET, path->address, &own) != 1)
		return;
	json_array_foreach(exam->facts->interfaces, i, interface) {
		const char *name = member(interface, "name");

		if (!strcmp(name, netdev) || !is_on_subnet_of(interface, own))
			continue;
		if (!rival || verdict == VERDICT_OK)
			rival = name;
		if (verdict == VERDICT_OK)
			verdict = judge_arp(exam->facts, name);
	}
	if (!is_on_subnet_of(interface_named(exam->facts, netdev), own)) {
		found(exam->report, "arp", VERDICT_UNKNOWN, "the host's subnets cannot be read");
	} else if (!rival) {
		found(exam->report, "arp", VERDICT_OK, "%s is alone on its subnet", netdev);
	} else if (verdict != VERDICT_WARN) {
		found(exam->report, "arp", verdict, "%s and %s share a subnet, and %s", netdev,
		      rival,
		      verdict ? "their ARP settings cannot be read" :
				"each answers ARP for itself");
	} else {
		found(exam->report, "arp", verdict,
		      "%s and %s share a subnet, and either may answer ARP for the other. TCP "
		      "survives that; RDMA packets reach the wrong port and are dropped",
		      netdev, rival);
		advise(exam->report, "sysctl -w net.ipv4.conf.all.arp_ignore=1 "
				     "net.ipv4.conf.all.arp_announce=2");
	}
}
