/* The process's limits, and the host's processors and memory. */
#include <linux/capability.h>
#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "daemon.h"
#include "doctor/checks.h"

#define KIB 1024.0
#define HUGE_PAGE (2048 * KIB)

/* The soft limit: INFINITY if there is none, NAN if unknown. */
static double limit_of(const struct facts *facts, const char *name)
{
	const char *text = text_after(fact(facts, "proc/self/limits"), name);

	return text && !strncmp(text, "unlimited", 9) ? INFINITY : number_in(text);
}

static bool may_lock_any(const struct facts *facts)
{
	const char *text = text_after(fact(facts, "proc/self/status"), "CapEff:");

	return text && strtoull(text, NULL, 16) >> CAP_IPC_LOCK & 1U;
}

static void say_need(const struct exam *exam)
{
	also(exam->report, "; RDMA needs %.0f KiB to start and %.0f KiB for %u connection%s",
	     (double)exam->needs.locked_to_start / KIB, (double)exam->needs.locked / KIB,
	     exam->connections, exam->connections == 1 ? "" : "s");
}

void check_memlock(const struct exam *exam)
{
	double own = (double)option_integer(exam->conf, "ms_async_rdma_memory_limit");
	double limit = limit_of(exam->facts, "Max locked memory");
	double least = (double)exam->needs.locked_to_start, all = (double)exam->needs.locked;
	bool exempt = may_lock_any(exam->facts);
	struct report *report = exam->report;
	enum verdict verdict = VERDICT_OK;

	if (own < least || (limit < least && !exempt))
		verdict = VERDICT_FAIL;
	else if (own < all || limit < all)
		verdict = VERDICT_WARN;
	else if (isnan(limit))
		verdict = VERDICT_UNKNOWN;
	if (isfinite(limit))
		found(report, "memlock", verdict, "the limit is %.0f KiB", limit / KIB);
	else
		found(report, "memlock", verdict,
		      isnan(limit) ? "the limit cannot be read" : "no limit");
	if (own < all) {
		also(report, ", and ms_async_rdma_memory_limit is %.0f KiB", own / KIB);
		advise(report, "set ms_async_rdma_memory_limit = %.0fM", ceil(2 * all / KIB / KIB));
	}
	say_need(exam);
	if (limit < all) {
		also(report, exempt ? ". Root is exempt, but a daemon's user is not" : "");
		advise(report, "ulimit -l unlimited");
		advise(report, "under systemd: LimitMEMLOCK=infinity");
	}
}

void check_descriptors(const struct exam *exam)
{
	double limit = limit_of(exam->facts, "Max open files");
	double need = (double)exam->needs.descriptors;

	if (isnan(limit)) {
		found(exam->report, "descriptors", VERDICT_UNKNOWN, "the limit cannot be read");
		return;
	}
	found(exam->report, "descriptors", limit < need ? VERDICT_FAIL : VERDICT_OK,
	      "the limit is %.0f; up to %.0f are needed for %u connection%s", limit, need,
	      exam->connections, exam->connections == 1 ? "" : "s");
	if (limit >= need)
		return;
	also(exam->report, ", so peers would be turned away");
	advise(exam->report, "ulimit -n %.0f", fmax(65536, 2 * need));
	advise(exam->report, "under systemd: LimitNOFILE=%.0f", fmax(65536, 2 * need));
}

/* The library tells it only in bytes: those of many connections, with buffers of a known size. */
static double buffers_per_connection(const struct rmsg_conf *conf)
{
	struct rmsg_needs needs = { .size = sizeof(needs) };
	const uint32_t many = 1U << 24;
	struct rmsg_conf *copy;
	bool good;

	if (rmsg_conf_copy(conf, &copy))
		return NAN;
	good = !rmsg_conf_set(copy, "ms_async_rdma_buffer_size", "4096", NULL) &&
	       !rmsg_context_estimate(copy, 1, many, &needs);
	rmsg_conf_destroy(copy);
	return good ? round((double)needs.locked / many / (4 * KIB)) : NAN;
}

void check_connections(const struct exam *exam, bool rdma)
{
	double most = (double)option_integer(exam->conf, "ms_max_connections");
	double cap = (double)option_integer(exam->conf, "ms_async_rdma_receive_buffers");
	double need = rdma && cap > 0 ? buffers_per_connection(exam->conf) * exam->connections : 0;
	enum verdict verdict = isnan(need) ? VERDICT_UNKNOWN : VERDICT_OK;
	struct report *report = exam->report;

	if (most < exam->connections)
		verdict = VERDICT_FAIL;
	else if (cap < need)
		verdict = VERDICT_WARN;
	found(report, "connections", verdict, "ms_max_connections allows %.0f, for %u", most,
	      exam->connections);
	if (most < exam->connections) {
		also(report, ", so peers would be turned away");
		advise(report, "set ms_max_connections = %u, or more", exam->connections);
	}
	if (need > 0)
		also(report, "; they hold at least %.0f receive buffers, of %.0f allowed", need,
		     cap);
	if (cap < need) {
		also(report, ", so some would get no RDMA link");
		/* Buffers are taken in batches, and busy links borrow up to half of the cap. */
		advise(report, "set ms_async_rdma_receive_buffers = %.0f", 2 * need);
	}
}

/* Reads a list such as 0-7,16-23. Returns how many it holds. */
static int read_list(const char *text, cpu_set_t *set)
{
	CPU_ZERO(set);
	for (char *end; text && *text >= '0' && *text <= '9'; text = end + (*end == ',')) {
		unsigned long first = strtoul(text, &end, 10);
		unsigned long last = *end == '-' ? strtoul(end + 1, &end, 10) : first;

		for (; first <= last && first < CPU_SETSIZE; first++)
			CPU_SET(first, set);
	}
	return CPU_COUNT(set);
}

/* The library moves its workers to the adapter's node unless someone has chosen CPUs for it. */
static bool workers_follow(const struct exam *exam, const cpu_set_t *allowed)
{
	cpu_set_t online, both;

	if (!strcmp(rmsg_conf_get(exam->conf, "ms_async_rdma_numa"), "false") ||
	    !read_list(fact(exam->facts, "sys/devices/system/cpu/online"), &online))
		return false;
	CPU_AND(&both, &online, allowed);
	return CPU_EQUAL(&both, &online);
}

void check_numa(const struct exam *exam, const struct path *path)
{
	const struct facts *facts = exam->facts;
	const char *device = path->gid.device, *hardware = member(facts->devices, device);
	const char *cpus = fact(facts, "%s/local_cpulist", hardware);
	const char *allowed = text_after(fact(facts, "proc/self/status"), "Cpus_allowed_list:");
	double node = number_in(fact(facts, "%s/numa_node", hardware));
	cpu_set_t near, ours;

	if (read_list(fact(facts, "sys/devices/system/node/online"), &near) == 1) {
		found(exam->report, "numa", VERDICT_OK, "the host has one node");
	} else if (!(node >= 0)) {
		found(exam->report, "numa", VERDICT_UNKNOWN, "%s's node cannot be read", device);
	} else if (!read_list(cpus, &near) || !read_list(allowed, &ours)) {
		found(exam->report, "numa", VERDICT_UNKNOWN,
		      "%s is on node %.0f, but where this process runs cannot be read", device,
		      node);
	} else if (workers_follow(exam, &ours)) {
		found(exam->report, "numa", VERDICT_OK,
		      "%s is on node %.0f, and the workers will move there", device, node);
	} else {
		CPU_AND(&near, &near, &ours);
		found(exam->report, "numa", CPU_EQUAL(&near, &ours) ? VERDICT_OK : VERDICT_WARN,
		      "%s is on node %.0f (CPUs %s), and this process runs on CPUs %.*s", device,
		      node, cpus, (int)strcspn(allowed, "\n"), allowed);
		if (CPU_EQUAL(&near, &ours))
			return;
		also(exam->report, ". From another node, each message crosses between sockets");
		advise(exam->report, "numactl --cpunodebind=%.0f --preferred=%.0f COMMAND", node,
		       node);
		advise(exam->report, "under systemd: CPUAffinity=%s", cpus);
	}
}

void check_governor(const struct exam *exam)
{
	const char *path, *slow = NULL;
	int count = 0, slow_count = 0;
	json_t *text;

	json_object_foreach(exam->facts->texts, path, text) {
		if (!strstr(path, "/cpufreq/scaling_governor"))
			continue;
		count++;
		if (strcmp(json_string_value(text), "performance") != 0) {
			slow = json_string_value(text);
			slow_count++;
		}
	}
	if (!count) {
		found(exam->report, "governor", VERDICT_UNKNOWN,
		      "Linux does not set the CPUs' speed here");
	} else if (!slow) {
		found(exam->report, "governor", VERDICT_OK, "performance, on every CPU");
	} else {
		found(exam->report, "governor", VERDICT_WARN,
		      "%s, on %d of %d CPUs. A CPU that slows down between messages adds latency",
		      slow, slow_count, count);
		advise(exam->report, "cpupower frequency-set -g performance");
	}
}

void check_huge_pages(const struct exam *exam)
{
	double has = number_in(
		fact(exam->facts, "sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages"));
	double need = ceil((double)exam->needs.locked / HUGE_PAGE);

	if (!strcmp(rmsg_conf_get(exam->conf, "ms_async_rdma_enable_hugepage"), "false")) {
		found(exam->report, "huge_pages", VERDICT_OK, "not asked for");
	} else if (isnan(has)) {
		found(exam->report, "huge_pages", VERDICT_UNKNOWN,
		      "%.0f of 2 MiB are needed, but how many are free cannot be read", need);
	} else {
		found(exam->report, "huge_pages", has < need ? VERDICT_WARN : VERDICT_OK,
		      "%.0f of 2 MiB are free, and %.0f are needed", has, need);
		if (has >= need)
			return;
		also(exam->report, ", so small pages would be used instead");
		advise(exam->report,
		       "sysctl -w vm.nr_hugepages=$(($(sysctl -n vm.nr_hugepages) + %.0f))",
		       need - has);
	}
}
