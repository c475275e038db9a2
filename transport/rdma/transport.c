/* Joins device/, data/ and connect/ into a transport, and passes host events to the workers. */
#include "transport/rdma/transport.h"

#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "gid/select.h"
#include "transport/rdma/connect/bootstrap.h"
#include "transport/rdma/connect/cm_dial.h"
#include "transport/rdma/connect/cm_listen.h"
#include "transport/rdma/connect/equals.h"
#include "transport/rdma/data/reads.h"
#include "transport/rdma/data/rendezvous.h"
#include "transport/rdma/data/send.h"
#include "transport/rdma/data/stall.h"

/* An asynchronous event, on its way from the first loop to the worker that owns its QP. */
struct qp_event {
	struct post post;
	struct rc_device *device;
	struct rc_worker *worker;
	uint32_t tag;
	uint32_t qp_number;
	enum ibv_event_type type;
};

static void rc_deliver_qp_event(struct post *post)
{
	struct qp_event *event = container_of(post, struct qp_event, post);
	struct rc_poller *poller = rc_poller_find(event->worker, event->device);
	struct rc_cq *cq;

	if (poller)
		cds_list_for_each_entry(cq, &poller->cqs, entry)
			rc_cq_handle_qp_event(cq, event->tag, event->qp_number, event->type);
	rc_device_release(event->device);
	free(event);
}

/* Without memory the event is lost, and a failed completion or a timeout has the same effect. */
static void rc_forward_qp_event(struct rc_device *device, const struct ibv_async_event *raised)
{
	uint32_t context = (uint32_t)(uintptr_t)raised->element.qp->qp_context;
	struct qp_event *event = malloc(sizeof(*event));

	/* An orphaned QP can raise an event, although it no longer holds its device. */
	if (!event || !rc_device_try_retain(device)) {
		free(event);
		return;
	}
	*event = (struct qp_event){
		.post.run = rc_deliver_qp_event,
		.device = device,
		.worker = &device->host->workers[context >> RC_TAG_BITS],
		.tag = context & RC_TAG_MASK,
		.qp_number = raised->element.qp->qp_num,
		.type = raised->event_type,
	};
	loop_post(&device->runtime->loops[context >> RC_TAG_BITS], &event->post);
}

static void rc_revalidate_qp(struct rc_qp *qp)
{
	if (!qp->device->gone) {
		path_revalidate(qp);
		return;
	}
	rc_qp_migrate(qp);
	rc_qp_fail(qp, RMSG_CAUSE_NO_PATH, "%s has been removed, or has failed", qp->device->name);
	rc_qp_wake_teardown(qp);
}

static void rc_revalidate_worker(struct post *post)
{
	struct rc_worker *worker = container_of(post, struct rc_worker, revalidate);
	struct rc_poller *poller;
	struct rc_cq *cq;
	struct rc_qp *qp;

	worker->revalidate_posted = false;
	cds_list_for_each_entry(poller, &worker->pollers, entry) {
		if (poller->device->gone || worker->host->stopping)
			loop_defer(poller->loop, &poller->cleanup);
		cds_list_for_each_entry(cq, &poller->cqs, entry)
			rc_cq_for_each_qp(qp, cq)
				rc_revalidate_qp(qp);
	}
	runtime_release(worker->host->runtime);
}

static void rc_revalidate_workers(struct rc_host *host)
{
	for (uint32_t i = 0; i < host->runtime->loop_count; i++) {
		if (atomic_exchange(&host->workers[i].revalidate_posted, true))
			continue;
		runtime_hold(host->runtime);
		loop_post(&host->runtime->loops[i], &host->workers[i].revalidate);
	}
}

struct rc_host *rc_host_create(struct runtime *runtime, void (*changed)(struct runtime *runtime))
{
	struct rc_host *host = calloc(1, sizeof(*host));

	if (!host)
		return NULL;
	host->workers = calloc(runtime->loop_count, sizeof(*host->workers));
	host->unpinning = calloc(runtime->loop_count, sizeof(*host->unpinning));
	if (!host->workers || !host->unpinning) {
		free(host->unpinning);
		free(host->workers);
		free(host);
		return NULL;
	}
	host_init(host, runtime,
		  &(struct host_ops){ rc_revalidate_workers, changed, rc_forward_qp_event });
	for (uint32_t i = 0; i < runtime->loop_count; i++) {
		host->workers[i].host = host;
		host->workers[i].revalidate.run = rc_revalidate_worker;
		host->workers[i].node = PLATFORM_NO_NODE;
		CDS_INIT_LIST_HEAD(&host->workers[i].pollers);
	}
	return host;
}

void rc_host_stop(struct rc_host *host)
{
	host->stopping = true;
	if (host->snapshot)
		loop_post(host->runtime->loops, &host->stop);
}

void rc_host_destroy(struct rc_host *host)
{
	if (!host)
		return;
	host_finish(host);
	free(host->unpinning);
	free(host->workers);
	free(host);
}

static bool rc_host_has_devices(struct rc_host *host)
{
	bool any;

	rcu_enter();
	any = host->snapshot->inventory->device_count || host->snapshot->inventory->obstacle_count;
	rcu_leave();
	return any;
}

static enum banner_lack rc_lacks(const struct link_endpoint *endpoint, const struct ip_addr *source,
				 struct rmsg_error *why)
{
	const struct gid_query query = path_query(endpoint, source);
	struct gid_entry ranked[RC_RANK_MAX];

	if (host_rank(endpoint->rdma, &query, ranked, why) > 0)
		return BANNER_LACKS_NOTHING;
	return rc_host_has_devices(endpoint->rdma) ? BANNER_LACKS_GID : BANNER_LACKS_DEVICE;
}

static void rc_plan_move(struct rmsg_link *link)
{
	rc_qp_migrate(link->state);
}

static void rc_close_cm_link(struct rmsg_link *link)
{
	struct cm_link *cm = link->state;

	if (cm->qp.dialed)
		cm_dial_cancel(cm);
	/* A request that arrived while the messenger was stopping has never reached cm_accept(). */
	if (cm->qp.link)
		setup_link_close(link);
	else
		cm_link_discard(cm, link->loop);
}

#define SHARED_LINK_OPS                                                                           \
	.name = "rdma", .lacks = rc_lacks, .lend = rc_send_lend, .commit = rc_send_commit,        \
	.flush = rc_send_flush, .bind_window = rc_window_bind,                                    \
	.invalidate_window = rc_window_invalidate, .read = rc_reads_add,                          \
	.plan_move = rc_plan_move, .check_path = rc_stall_check, .take_place = equals_take_place, \
	.begin_gather = rc_gather_begin, .commit_gathered = rc_gather_commit,                     \
	.has_gathered = rc_gather_has_finished

static const struct link_ops bootstrap_link_ops = {
	SHARED_LINK_OPS,
	.banner_id = BANNER_RDMA,
	.dial = bootstrap_dial,
	.accept = bootstrap_accept,
	.opened = setup_link_opened,
	.close = bootstrap_close,
};

static const struct link_ops cm_link_ops = {
	SHARED_LINK_OPS,
	.banner_id = BANNER_RDMA_CM,
	/* Only rdma_cm needs a listener beside the TCP listener. */
	.listen = cm_listen,
	.unlisten = cm_unlisten,
	/* The TCP bootstrap can reach every port through any one address. */
	.order_addresses = equals_order_addresses,
	.dial = cm_dial,
	.accept = cm_accept,
	.opened = cm_link_opened,
	.close = rc_close_cm_link,
};

const struct link_ops *rc_transport(const struct link_endpoint *endpoint)
{
	return endpoint->runtime->settings.ms_async_rdma_cm ? &cm_link_ops : &bootstrap_link_ops;
}

static const char *rc_describe_zero_copy(const struct rc_device *device)
{
	if (device->runtime->security == RMSG_SECURITY_ENCRYPTED)
		return "off, because ms_secure is set";
	if (!device->runtime->settings.ms_async_rdma_zero_copy_bytes)
		return "off, because ms_async_rdma_zero_copy_bytes is 0";
	if (device->has_windows)
		return "by RDMA READ";
	if (!rc_device_can_gather(device))
		return device->can_read ? "only for receiving, by RDMA READ" :
					  "not possible on this device";
	return device->can_read ? "by gathered sends, and by RDMA READ for receiving" :
				  "only for sending, by gathered sends";
}

static void rc_log_choice(const struct link_endpoint *endpoint, const struct gid_entry *entry,
			  const char *zero_copy)
{
	const struct settings *settings = &endpoint->runtime->settings;
	size_t pinned = rc_memory_for_links(settings, endpoint->runtime->loop_count, 0);
	char gid[IP_TEXT_MAX];

	log_write(&endpoint->runtime->log, RMSG_LOG_NOTICE,
		  "%sRDMA on %s port %u, GID %s%s at index %u, %s, MTU %u, SL %u, DSCP %u; pins "
		  "%zu KiB to begin with; zero copy is %s",
		  endpoint->prefix, entry->device, entry->port,
		  ip_is_v4(&entry->gid) ? "::ffff:" : "", ip_format(&entry->gid, gid), entry->index,
		  gid_fabric_name(entry->fabric), capped_mtu(settings, entry->mtu),
		  settings->ms_async_rdma_sl, settings->ms_async_rdma_traffic_class >> 2U,
		  pinned / 1024, zero_copy);
}

static int rc_check_device(struct link_endpoint *endpoint, const struct gid_entry *entry,
			   const char **zero_copy, struct rmsg_error *error)
{
	bool use_cm = endpoint->runtime->settings.ms_async_rdma_cm;
	struct cm_channel *channel;
	struct rc_device *device;
	int code;

	if (entry->fabric == GID_FABRIC_IWARP && !use_cm)
		return error_set(error, -EINVAL,
				 "%s is an iWARP device, which connects only through rdma_cm; set "
				 "ms_async_rdma_cm = true",
				 entry->device);
	code = host_open_device(endpoint->rdma, entry->device, &device, error);
	if (code)
		return code;
	*zero_copy = rc_describe_zero_copy(device);
	setup_report_retry_limits(endpoint, device);
	code = rc_memory_check(device, rc_poller_first_rings(device), error);
	rc_device_release(device);
	if (code || !use_cm)
		return code;
	code = cm_channel_open(&channel, NULL);
	cm_channel_close(&channel);
	if (code)
		error_write(error,
			    "ms_async_rdma_cm is set, but rdma_cm does not open: %s. It needs the "
			    "rdma_ucm module, and access to /dev/infiniband/rdma_cm",
			    strerror(-code));
	return code;
}

static int rc_check_endpoint(struct link_endpoint *endpoint, struct gid_entry *entry,
			     const char **zero_copy, struct rmsg_error *error)
{
	struct gid_query query = path_query(endpoint, NULL);
	struct rc_host *host = endpoint->rdma;
	struct rmsg_inventory *inventory;
	int code = rmsg_inventory_read_host(&inventory, error);

	if (code)
		return code;
	/* All endpoints share the options, so only the first logs how they were read. */
	if (!host->snapshot) {
		query.report = log_line;
		query.report_arg = &endpoint->runtime->log;
	}
	code = gid_rank(inventory, &query, entry, 1, error);
	if (host->snapshot)
		rmsg_inventory_destroy(inventory);
	else if (host_start(host, inventory))
		return error_set(error, -ENOMEM, "out of memory");
	return code < 0 ? code : rc_check_device(endpoint, entry, zero_copy, error);
}

static bool rc_host_has_gids(struct rc_host *host)
{
	const struct gid_entry *entries;
	bool any;

	rcu_enter();
	any = gid_inventory_entries(host->snapshot->inventory, &entries);
	rcu_leave();
	return any;
}

int rc_endpoint_start(struct link_endpoint *endpoint, struct rmsg_error *error)
{
	bool optional = endpoint->transport_count > 1;
	struct log *log = &endpoint->runtime->log;
	struct gid_entry entry;
	struct rmsg_error why;
	const char *zero_copy = "";
	int code = rc_check_endpoint(endpoint, &entry, &zero_copy, &why);

	if (!code)
		rc_log_choice(endpoint, &entry, zero_copy);
	else if (code == -ENETDOWN)
		log_write(log, RMSG_LOG_WARNING, "%swaiting for an RDMA port%s: %s",
			  endpoint->prefix, optional ? ", and using TCP meanwhile" : "", why.text);
	else if (!optional || !endpoint->rdma->snapshot ||
		 rmsg_conf_names_adapter(endpoint->runtime->conf))
		return error_set(error, code, "%s", why.text);
	else if (code == -ENODEV && !rc_host_has_gids(endpoint->rdma))
		log_write(log, RMSG_LOG_NOTICE, "%susing TCP: %s", endpoint->prefix,
			  rc_host_has_devices(endpoint->rdma) ? why.text :
								"this host has no RDMA device");
	else
		log_write(log, RMSG_LOG_WARNING, "%susing TCP wherever RDMA fails: %s",
			  endpoint->prefix, why.text);
	equals_log(endpoint);
	return 0;
}

/* The snapshot may not have an address yet that was added a moment ago. */
int rc_endpoint_check_addresses(const struct link_endpoint *endpoint,
				const struct bound_addresses *bound, struct rmsg_error *error)
{
	struct gid_query query = path_query(endpoint, NULL);
	struct rmsg_inventory *inventory;
	struct gid_entry entry;
	int code = rmsg_inventory_read_host(&inventory, error);

	if (code)
		return code;
	query.bound = bound->addrs;
	query.bound_count = bound->count;
	code = gid_rank(inventory, &query, &entry, 1, error);
	rmsg_inventory_destroy(inventory);
	return code > 0 || code == -ENETDOWN ? 0 : code;
}

void rc_endpoint_rebound(const struct link_endpoint *endpoint)
{
	host_note_event(endpoint->rdma);
}

void rc_endpoint_revalidate(struct link_endpoint *endpoint)
{
	/* This needs no RCU read lock, because only this loop retires snapshots. */
	const struct rmsg_inventory *inventory = endpoint->rdma->snapshot->inventory;
	struct bound_addresses *bound = endpoint->bound;
	char text[IP_TEXT_MAX];

	/* The inventory of a host without an RDMA device has no addresses. */
	if (!gid_inventory_knows_addresses(inventory))
		return;
	for (size_t i = 0; i < bound->count; i++) {
		const struct ip_addr *addr = &bound->addrs[i];
		bool absent = !ip_is_any(addr) && !ip_is_loopback(addr) &&
			      !gid_inventory_has_address(inventory, addr);

		if (absent == (bound->absent >> i & 1))
			continue;
		bound->absent ^= 1U << i;
		log_write(&endpoint->runtime->log, absent ? RMSG_LOG_WARNING : RMSG_LOG_NOTICE,
			  "%sthe bound address %s %s", endpoint->prefix, ip_format(addr, text),
			  absent ? "has left this host; waiting for it" : "is back on this host");
	}
}
