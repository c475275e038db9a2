/* Opening and closing devices, and their asynchronous events. */
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "common/text.h"
#include "transport/rdma/numa.h"
#include "transport/rdma/station.h"

#define EVENTS_PER_TURN 256
#define REWATCH_DELAY (100 * MILLISECONDS)

/* An event on its way to the worker that owns its queue pair. */
struct qp_event {
	struct post post;
	struct rdma_device *device;
	uint32_t worker;
	uint32_t tag;
	uint32_t qp_number;
	enum ibv_event_type type;
};

static struct loop *first_loop(const struct rdma_device *device)
{
	return device->host->runtime->loops;
}

static void unlist(struct rdma_device *device)
{
	if (!device->listed)
		return;
	device->listed = false;
	cds_list_del(&device->entry);
	device_release(device);
}

static void give_up(struct rdma_device *device, const char *why)
{
	struct rdma_host *host = device->host;

	if (atomic_exchange(&device->gone, true))
		return;
	log_write(&host->runtime->log, RMSG_LOG_WARNING, "releasing %s: %s", device->name, why);
	pthread_mutex_lock(&host->lock);
	unlist(device);
	pthread_mutex_unlock(&host->lock);
	host_review(host);
	monitor_announce(host);
}

void devices_prune(struct rdma_host *host, const struct rmsg_inventory *inventory)
{
	struct rdma_device *device;
	struct rdma_device *next;
	bool any_gone = false;

	pthread_mutex_lock(&host->lock);
	cds_list_for_each_entry_safe(device, next, &host->devices, entry) {
		if (inventory && gid_inventory_has_device(inventory, device->name))
			continue;
		any_gone = inventory != NULL;
		device->gone = any_gone;
		unlist(device);
	}
	pthread_mutex_unlock(&host->lock);
	if (any_gone)
		host_review(host);
}

static void deliver_qp_event(struct post *post)
{
	struct qp_event *event = container_of(post, struct qp_event, post);
	struct rdma_station *station =
		station_find(&event->device->host->workers[event->worker], event->device);

	if (station)
		station_qp_event(station, event->tag, event->qp_number, event->type);
	device_release(event->device);
	free(event);
}

/* Without memory the event is lost. A failed completion or a timeout then does its work. */
static void forward(struct rdma_device *device, const struct ibv_async_event *raised)
{
	uint32_t context = (uint32_t)(uintptr_t)raised->element.qp->qp_context;
	struct qp_event *event = malloc(sizeof(*event));

	/* Until the event is acknowledged the queue pair stands, and its link holds the device. */
	if (!event)
		return;
	*event = (struct qp_event){
		.post.run = deliver_qp_event,
		.device = device_retain(device),
		.worker = context >> RDMA_TAG_BITS,
		.tag = context & ((1U << RDMA_TAG_BITS) - 1),
		.qp_number = raised->element.qp->qp_num,
		.type = raised->event_type,
	};
	loop_post(&device->host->runtime->loops[event->worker], &event->post);
}

static void take_event(struct rdma_device *device, const struct ibv_async_event *event)
{
	switch (event->event_type) {
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		device->last_wqe = LAST_WQE_RAISED;
		forward(device, event);
		break;
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
		forward(device, event);
		break;
	case IBV_EVENT_DEVICE_FATAL:
	case IBV_EVENT_CQ_ERR:
	case IBV_EVENT_SRQ_ERR:
		give_up(device, ibv_event_type_str(event->event_type));
		break;
	case IBV_EVENT_PKEY_CHANGE:
		/* The inventory holds no partitions, so comparing it will say nothing. */
		log_write(&device->host->runtime->log, RMSG_LOG_NOTICE,
			  "port %s:%d has a new P_Key table", device->name,
			  event->element.port_num);
		monitor_announce(device->host);
		break;
	case IBV_EVENT_PORT_ACTIVE:
	case IBV_EVENT_PORT_ERR:
	case IBV_EVENT_GID_CHANGE:
	case IBV_EVENT_LID_CHANGE:
	case IBV_EVENT_SM_CHANGE:
	case IBV_EVENT_CLIENT_REREGISTER:
		monitor_announce(device->host);
		break;
	default:
		break;
	}
}

/* Each event is acknowledged at once, since destroying its object waits for that. */
static void on_events(struct watch *watch, unsigned int events)
{
	struct rdma_device *device = container_of(watch, struct rdma_device, events);
	struct ibv_async_event event;

	(void)events;
	for (int i = 0; i < EVENTS_PER_TURN; i++) {
		if (ibv_get_async_event(device->verbs, &event)) {
			if (errno == EAGAIN || errno == EINTR)
				return;
			loop_watch(first_loop(device), watch, 0);
			give_up(device, "it no longer answers");
			return;
		}
		take_event(device, &event);
		ibv_ack_async_event(&event);
	}
}

static void watch_events(struct rdma_device *device)
{
	if (loop_watch(first_loop(device), &device->events, RMSG_READABLE))
		loop_timer_after(first_loop(device), &device->rewatch, REWATCH_DELAY);
}

static void on_rewatch(struct timer *timer)
{
	watch_events(container_of(timer, struct rdma_device, rewatch));
}

static void on_opened(struct post *post)
{
	struct rdma_device *device = container_of(post, struct rdma_device, opened);

	watch_events(device);
	/* For what it announced before it was open. */
	monitor_nudge(device->host);
}

static void destroy(struct rdma_device *device)
{
	if (device->pd)
		ibv_dealloc_pd(device->pd);
	if (device->verbs)
		ibv_close_device(device->verbs);
	free(device);
}

static void on_unused(struct post *post)
{
	struct rdma_device *device = container_of(post, struct rdma_device, unused);
	struct runtime *runtime = device->host->runtime;

	loop_watch(first_loop(device), &device->events, 0);
	loop_timer_cancel(first_loop(device), &device->rewatch);
	region_pool_forget(runtime->regions, device);
	destroy(device);
	runtime_release(runtime);
}

struct rdma_device *device_retain(struct rdma_device *device)
{
	atomic_fetch_add(&device->references, 1);
	return device;
}

void device_release(struct rdma_device *device)
{
	if (device && atomic_fetch_sub(&device->references, 1) == 1)
		loop_post(first_loop(device), &device->unused);
}

static int open_verbs(struct rdma_device *device)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	int code = -ENODEV;

	if (!list)
		return verbs_errno(0);
	for (struct ibv_device **at = list; *at && code == -ENODEV; at++) {
		if (strcmp(ibv_get_device_name(*at), device->name) != 0)
			continue;
		device->verbs = ibv_open_device(*at);
		code = device->verbs ? 0 : verbs_errno(0);
	}
	ibv_free_device_list(list);
	if (code)
		return code;
	code = ibv_query_device(device->verbs, &device->attr);
	if (code)
		return verbs_errno(code);
	device->pd = ibv_alloc_pd(device->verbs);
	return device->pd ? platform_set_nonblocking(device->verbs->async_fd) : verbs_errno(0);
}

/* A kernel driver may claim windows that its provider lacks, so one is tried. */
static bool has_windows(const struct rdma_device *device)
{
	const struct ibv_device_attr *attr = &device->attr;
	struct ibv_mw *window;

	if (device->verbs->device->transport_type != IBV_TRANSPORT_IB ||
	    !(attr->device_cap_flags & IBV_DEVICE_MEM_WINDOW_TYPE_2B) ||
	    MIN(attr->max_qp_rd_atom, attr->max_qp_init_rd_atom) < RDMA_READS_MAX)
		return false;
	window = ibv_alloc_mw(device->pd, IBV_MW_TYPE_2);
	if (window)
		ibv_dealloc_mw(window);
	return window;
}

static int add(struct rdma_host *host, const char *name, struct rdma_device **out)
{
	struct rdma_device *device = calloc(1, sizeof(*device));
	int code;

	if (!device)
		return -ENOMEM;
	text_copy(device->name, sizeof(device->name), name);
	code = open_verbs(device);
	if (code) {
		destroy(device);
		return code;
	}
	device->host = host;
	numa_locate(device);
	device->use_srq = host->runtime->settings.rdma.use_srq && device->attr.max_srq > 0 &&
			  device->attr.max_srq_wr > RDMA_CREDIT_FLOOR;
	device->can_expose = has_windows(device);
	device->references = 2;
	device->listed = true;
	device->events = (struct watch){ .ready = on_events, .fd = device->verbs->async_fd };
	device->rewatch.fire = on_rewatch;
	device->opened.run = on_opened;
	device->unused.run = on_unused;
	cds_list_add_tail(&device->entry, &host->devices);
	runtime_hold(host->runtime);
	loop_post(first_loop(device), &device->opened);
	*out = device;
	return 0;
}

static int find_or_add(struct rdma_host *host, const char *name, struct rdma_device **out)
{
	struct rdma_device *device;

	if (host->stopping)
		return -ESHUTDOWN;
	cds_list_for_each_entry(device, &host->devices, entry) {
		if (!strcmp(device->name, name)) {
			*out = device_retain(device);
			return 0;
		}
	}
	return add(host, name, out);
}

int device_open(struct rdma_host *host, const char *name, struct rdma_device **device,
		struct rmsg_error *error)
{
	int code;

	pthread_mutex_lock(&host->lock);
	code = find_or_add(host, name, device);
	pthread_mutex_unlock(&host->lock);
	return code ? error_set(error, code, "opening %s: %s", name, strerror(-code)) : 0;
}

bool device_has_gid(const struct rdma_device *device, const struct gid_row *row)
{
	struct ibv_gid_entry entry;

	return !ibv_query_gid_ex(device->verbs, row->port, row->index, &entry, 0) &&
	       !memcmp(entry.gid.raw, row->gid.bytes, sizeof(entry.gid.raw)) &&
	       (entry.gid_type == IBV_GID_TYPE_ROCE_V2) == (row->fabric == GID_FABRIC_ROCE_V2);
}

static void on_failure(struct post *post)
{
	struct rdma_device *device = container_of(post, struct rdma_device, failure);

	give_up(device, "it no longer answers");
	device_release(device);
}

void device_report_failure(struct rdma_device *device)
{
	if (atomic_exchange(&device->failure_posted, true))
		return;
	device->failure.run = on_failure;
	loop_post(first_loop(device), &device_retain(device)->failure);
}
