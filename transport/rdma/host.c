#include "transport/rdma/host.h"

#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "transport/rdma/station.h"

static void review(struct post *post)
{
	struct rdma_worker *worker = container_of(post, struct rdma_worker, review);
	struct rdma_station *station;
	struct rdma_station *next;

	worker->review_posted = false;
	cds_list_for_each_entry_safe(station, next, &worker->stations, entry)
		station_review(station);
	runtime_release(worker->host->runtime);
}

void host_review(struct rdma_host *host)
{
	for (uint32_t i = 0; i < host->runtime->loop_count; i++) {
		if (atomic_exchange(&host->workers[i].review_posted, true))
			continue;
		runtime_hold(host->runtime);
		loop_post(&host->runtime->loops[i], &host->workers[i].review);
	}
}

struct rdma_host *rdma_host_create(struct runtime *runtime,
				   void (*changed)(struct runtime *runtime))
{
	struct rdma_host *host = calloc(1, sizeof(*host));

	if (host)
		host->workers = calloc(runtime->loop_count, sizeof(*host->workers));
	if (!host || !host->workers) {
		free(host);
		return NULL;
	}
	host->runtime = runtime;
	host->changed = changed;
	pthread_mutex_init(&host->lock, NULL);
	CDS_INIT_LIST_HEAD(&host->devices);
	for (uint32_t i = 0; i < runtime->loop_count; i++) {
		host->workers[i].host = host;
		host->workers[i].review.run = review;
		host->workers[i].node = PLATFORM_NO_NODE;
		CDS_INIT_LIST_HEAD(&host->workers[i].stations);
	}
	return host;
}

void rdma_host_stop(struct rdma_host *host)
{
	host->stopping = true;
	if (host->snapshot)
		monitor_stop(host);
}

void rdma_host_destroy(struct rdma_host *host)
{
	if (!host)
		return;
	if (host->snapshot)
		snapshot_free(&host->snapshot->retired);
	cm_forget_devices(host);
	pthread_mutex_destroy(&host->lock);
	free(host->workers);
	free(host);
}

int host_rank(struct rdma_host *host, const struct gid_query *query,
	      struct gid_row ranked[RDMA_RANK_MAX], struct rmsg_error *error)
{
	int count;

	rcu_enter();
	count = gid_rank(host->snapshot->inventory, query, ranked, RDMA_RANK_MAX, error);
	rcu_leave();
	return count;
}

struct gid_query site_query(const struct link_site *site)
{
	return (struct gid_query){
		.conf = site->runtime->conf,
		.bound = site->bound,
		.bound_count = site->bound_count,
		.networks = site->networks,
	};
}

static void log_choice(const struct link_site *site, const struct gid_row *row)
{
	const struct rdma_settings *settings = &site->runtime->settings.rdma;
	char gid[IP_TEXT_MAX];

	log_write(
		&site->runtime->log, RMSG_LOG_NOTICE,
		"%sRDMA on %s port %u, GID %s%s at index %u, %s, MTU %u, SL %u, DSCP %u; pins %zu "
		"KiB to begin with",
		site->prefix, row->device, row->port, ip_is_v4(&row->gid) ? "::ffff:" : "",
		ip_format(&row->gid, gid), row->index, gid_fabric_name(row->fabric),
		capped_mtu(settings, row->mtu), settings->sl, settings->traffic_class >> 2U,
		memory_baseline(site->runtime) / 1024);
}

static int check_device(struct link_site *site, const struct gid_row *row, struct rmsg_error *error)
{
	bool use_cm = site->runtime->settings.rdma.use_cm;
	struct rdma_device *device;
	int code;

	if (row->fabric == GID_FABRIC_IWARP && !use_cm)
		return error_set(error, -EINVAL,
				 "%s is an iWARP device, which connects only through rdma_cm; set "
				 "ms_async_rdma_cm = true",
				 row->device);
	code = device_open(site->rdma, row->device, &device, error);
	if (code)
		return code;
	code = memory_check(device, error);
	device_release(device);
	if (!code && use_cm)
		code = cm_check(error);
	if (!code)
		log_choice(site, row);
	return code;
}

static int check_site(struct link_site *site, struct rmsg_error *error)
{
	struct gid_query query = site_query(site);
	struct rdma_host *host = site->rdma;
	struct rmsg_inventory *inventory;
	struct gid_row row;
	int found = gid_inventory_read_host(&inventory, error);

	if (found)
		return found;
	/* The notices are about the options, which every site shares. */
	if (!host->snapshot) {
		query.report = log_line;
		query.report_arg = &site->runtime->log;
	}
	found = gid_rank(inventory, &query, &row, 1, error);
	if (host->snapshot)
		gid_inventory_free(inventory);
	else if (monitor_start(host, inventory))
		return error_set(error, -ENOMEM, "out of memory");
	return found < 0 ? found : check_device(site, &row, error);
}

static bool has_devices(struct rdma_host *host)
{
	const struct gid_row *rows;
	bool any;

	rcu_enter();
	any = gid_inventory_rows(host->snapshot->inventory, &rows);
	rcu_leave();
	return any;
}

int rdma_site_start(struct link_site *site, struct rmsg_error *error)
{
	bool optional = site->transport_count > 1;
	struct log *log = &site->runtime->log;
	struct rmsg_error why;
	int code = check_site(site, &why);

	if (!code)
		return 0;
	if (code == -ENETDOWN)
		log_write(log, RMSG_LOG_WARNING, "%swaiting for an RDMA port%s: %s", site->prefix,
			  optional ? ", and using TCP meanwhile" : "", why.text);
	else if (!optional || !site->rdma->snapshot || rmsg_conf_names_adapter(site->runtime->conf))
		return error_set(error, code, "%s", why.text);
	else if (code == -ENODEV && !has_devices(site->rdma))
		log_write(log, RMSG_LOG_NOTICE, "%susing TCP: this host has no RDMA device",
			  site->prefix);
	else
		log_write(log, RMSG_LOG_WARNING, "%susing TCP wherever RDMA fails: %s",
			  site->prefix, why.text);
	return 0;
}

void rdma_site_review(struct link_site *site)
{
	char text[IP_TEXT_MAX];

	/* The addresses of a host with no RDMA device are not read. */
	if (!gid_inventory_knows_addresses(site->rdma->snapshot->inventory))
		return;
	for (size_t i = 0; i < site->bound_count; i++) {
		const struct ip_addr *addr = &site->bound[i];
		/* This loop is the one that retires snapshots. */
		bool absent = !ip_is_any(addr) && !ip_is_loopback(addr) &&
			      !gid_inventory_has_address(site->rdma->snapshot->inventory, addr);

		if (absent == (site->absent >> i & 1))
			continue;
		site->absent ^= 1U << i;
		log_write(&site->runtime->log, absent ? RMSG_LOG_WARNING : RMSG_LOG_NOTICE,
			  "%sthe bound address %s %s", site->prefix, ip_format(addr, text),
			  absent ? "has left this host; waiting for it" : "is back on this host");
	}
}
