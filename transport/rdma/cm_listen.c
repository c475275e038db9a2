/*
 * An rdma_cm listener beside a door. It has the door's port where it can. iWARP shares its ports
 * with TCP, so there it takes another, which the door tells to those who ask.
 *
 * One job does all of its work: it takes the requests that are waiting, and then listens afresh if
 * the address is no longer where it was.
 */
#include <stdlib.h>
#include <string.h>

#include "common/text.h"
#include "transport/rdma/cm.h"

#define EVENTS_PER_JOB 64
#define BACKLOG 1024
#define RETRY_DELAY (500 * MILLISECONDS)

/* What a listening id is tied to. Compared byte for byte. */
struct place {
	char device[GID_DEVICE_MAX];
	uint32_t index;
	uint32_t interface;
	uint32_t exists;
	uint32_t iwarp;
};

struct cm_listener {
	struct rmsg_listener *door;
	struct loop *loop;
	struct watch watch;
	struct timer retry;
	struct job job;
	bool in_job;
	bool again;
	bool stopping;
	bool door_started;
	bool complained;
	/* Its place has been missing since the last job began, if only for a moment. */
	bool lapsed;

	/* The job's, while it runs. */
	bool closing;
	bool stale;
	struct cm_socket *socket;
	struct place place;
	uint16_t port;
	int code;
	bool device_removed;
	struct cm_link *requests;
	uint32_t refused;
};

static bool is_on_every_device(const struct ip_addr *addr)
{
	return ip_is_any(addr) || ip_is_loopback(addr);
}

static void find_place(const struct cm_listener *listener, struct place *place)
{
	const struct ip_addr *addr = &listener->door->address.addr;
	const struct rmsg_inventory *inventory;
	const struct gid_row *rows;
	size_t count;

	memset(place, 0, sizeof(*place));
	rcu_enter();
	inventory = listener->door->site->rdma->snapshot->inventory;
	if (is_on_every_device(addr)) {
		count = gid_inventory_rows(inventory, &rows);
	} else {
		rows = gid_address_row(inventory, addr);
		count = rows != NULL;
		if (rows) {
			text_copy(place->device, sizeof(place->device), rows->device);
			place->index = rows->index;
			place->interface = rows->interface;
		}
	}
	place->exists = count > 0;
	for (size_t i = 0; i < count; i++)
		place->iwarp |= rows[i].fabric == GID_FABRIC_IWARP;
	rcu_leave();
}

static int bind_and_listen(struct cm_listener *listener, const struct ip_endpoint *address)
{
	struct rdma_cm_id *id = listener->socket->id;
	struct sockaddr_storage storage;
	struct ip_endpoint bound;
	int only = 1;
	int code = cm_socket_set_class(listener->socket, listener->loop->runtime);

	ip_to_sockaddr(address, &storage);
	if (code)
		return code;
	if (rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &only, sizeof(only)) ||
	    rdma_bind_addr(id, (struct sockaddr *)&storage) || rdma_listen(id, BACKLOG))
		return verbs_errno(0);
	code = ip_from_sockaddr(rdma_get_local_addr(id), &bound);
	listener->port = code ? 0 : bound.port;
	return code;
}

/* An iWARP adapter would take over a TCP port that is in use, without a word. */
static int check_tcp_port(const struct ip_endpoint *address)
{
	int fd = platform_listen(address);

	if (fd >= 0)
		platform_close(fd);
	return MIN(fd, 0);
}

static void close_socket(struct cm_listener *listener)
{
	cm_socket_close(listener->socket);
	listener->socket = NULL;
	listener->port = 0;
}

static int try_port(struct cm_listener *listener, uint32_t port)
{
	struct ip_endpoint address = { listener->door->address.addr, (uint16_t)port };
	int code;

	if (ip_is_loopback(&address.addr))
		ip_parse(ip_is_v4(&address.addr) ? "0.0.0.0" : "::", &address.addr);
	code = listener->place.iwarp && port ? check_tcp_port(&address) : 0;
	if (!code)
		code = cm_socket_open(&listener->socket, NULL);
	if (!code)
		code = bind_and_listen(listener, &address);
	if (code)
		close_socket(listener);
	return code;
}

/* Doors take the range from its start, so these take it from its end. */
static int open_socket(struct cm_listener *listener)
{
	const struct settings *settings = &listener->loop->runtime->settings;
	const struct ip_endpoint *door = &listener->door->address;
	int code = -EADDRINUSE;

	if (!listener->place.iwarp && !ip_is_loopback(&door->addr))
		code = try_port(listener, door->port);
	for (uint32_t port = settings->port_max;
	     code == -EADDRINUSE && port && port >= settings->port_min; port--)
		code = try_port(listener, port);
	return code == -EADDRINUSE ? try_port(listener, 0) : code;
}

/* Returns why not, or NULL once the request has a link and a place among the handshakes. */
static const char *admit(struct cm_listener *listener, struct cm_link *own,
			 const struct cm_event *event, enum rmsg_cause *cause)
{
	struct link_site *site = listener->door->site;
	struct cm_meeting *meeting = own->meeting;
	int code = cm_offer_read(&meeting->theirs, event->data, event->len);

	*cause = code == -EBADMSG ? RMSG_CAUSE_PROTOCOL : RMSG_CAUSE_INCOMPATIBLE;
	if (code == -EPROTONOSUPPORT)
		return "the request has another version of the protocol";
	if (code == -EBADMSG)
		return "the request is damaged";
	if (code || ip_from_sockaddr(rdma_get_local_addr(event->id), &meeting->local) ||
	    ip_from_sockaddr(rdma_get_peer_addr(event->id), &meeting->remote))
		return "the request is in some other protocol than rmsg";
	if (ip_is_loopback(&listener->door->address.addr) &&
	    !ip_equal(&meeting->local.addr, &meeting->remote.addr))
		return "the listener is only for its own host";
	*cause = RMSG_CAUSE_NO_RESOURCES;
	if (!site_begin_handshake(site))
		return "too many unfinished handshakes (ms_max_handshakes)";
	code = cm_socket_open(&own->socket, event->id);
	if (!code)
		return NULL;
	site_end_handshake(site);
	return code == -EMFILE ? "out of descriptors; raise ulimit -n" : "out of memory";
}

static void take_request(struct cm_listener *listener, const struct cm_event *event)
{
	struct link_site *site = listener->door->site;
	struct cm_link *own = cm_link_create(site->rdma);
	enum rmsg_cause cause = RMSG_CAUSE_NO_RESOURCES;
	const char *why = own ? admit(listener, own, event, &cause) : "out of memory";
	char text[IP_ENDPOINT_TEXT_MAX];
	uint8_t refusal[CM_REFUSAL_SIZE];
	struct ip_endpoint peer = { 0 };

	if (!why) {
		own->next = listener->requests;
		listener->requests = own;
		return;
	}
	if (own)
		cm_link_discard(own, listener->loop);
	listener->refused++;
	ip_from_sockaddr(rdma_get_peer_addr(event->id), &peer);
	log_write(&site->runtime->log, RMSG_LOG_WARNING, "%sturned away %s: %s", site->prefix,
		  ip_format_endpoint(&peer, text), why);
	cm_refusal_write(refusal, cause, why);
	rdma_reject(event->id, refusal, sizeof(refusal));
	rdma_destroy_id(event->id);
}

/* Returns whether the id is still of use. */
static bool take_events(struct cm_listener *listener)
{
	struct cm_event event;

	for (int i = 0; i < EVENTS_PER_JOB; i++) {
		int code = cm_socket_read(listener->socket, &event);

		if (code)
			return code == -EAGAIN || code == -ENOMEM;
		listener->device_removed = event.type == RDMA_CM_EVENT_DEVICE_REMOVAL;
		if (event.type == RDMA_CM_EVENT_CONNECT_REQUEST)
			take_request(listener, &event);
		else if (listener->device_removed || event.type == RDMA_CM_EVENT_ADDR_CHANGE)
			return false;
	}
	return true;
}

static void work(struct job *job)
{
	struct cm_listener *listener = container_of(job, struct cm_listener, job);
	struct place place;

	find_place(listener, &place);
	if (listener->closing || (listener->socket && !take_events(listener)) || listener->stale ||
	    memcmp(&place, &listener->place, sizeof(place)) != 0)
		close_socket(listener);
	listener->place = place;
	if (!listener->closing && !listener->socket)
		listener->code = place.exists ? open_socket(listener) : -ENODEV;
}

static void offer_requests(struct cm_listener *listener)
{
	struct link_site *site = listener->door->site;

	for (struct cm_link *own; (own = listener->requests);) {
		const struct link_offer offer = { .ops = &cm_link_ops,
						  .affinity = own->meeting->theirs.affinity,
						  .fd = -1,
						  .state = own,
						  .peer = own->meeting->remote };

		listener->requests = own->next;
		if (!listener->stopping && !site->offer(site, &offer))
			continue;
		site_end_handshake(site);
		cm_link_discard(own, listener->loop);
	}
	count_up(&listener->loop->counters, handshakes_refused, listener->refused);
	listener->refused = 0;
}

static void report(struct cm_listener *listener)
{
	const struct rmsg_listener *door = listener->door;
	const struct link_site *site = door->site;
	/* Under `auto`, a host may well have no RDMA where the door is. */
	bool routine = site->transport_count > 1 && !listener->door_started;
	char text[IP_ENDPOINT_TEXT_MAX];

	ip_format_endpoint(&door->address, text);
	if (!listener->port && !listener->complained)
		log_write(&site->runtime->log, routine ? RMSG_LOG_NOTICE : RMSG_LOG_WARNING,
			  "%srdma_cm cannot listen for %s at present: %s", site->prefix, text,
			  listener->code == -ENODEV ? "no RDMA device has that address" :
						      strerror(-listener->code));
	else if (listener->port && listener->port != door->side_port &&
		 (listener->complained || listener->port != door->address.port))
		log_write(&site->runtime->log, RMSG_LOG_NOTICE,
			  "%srdma_cm listens for %s on port %u", site->prefix, text,
			  listener->port);
	listener->complained = !listener->port;
}

static void submit(struct cm_listener *listener);

/* Until the first attempt is over, the door would have no true answer to give. */
static void resume(struct cm_listener *listener)
{
	report(listener);
	listener->door->side_port = listener->port;
	if (!listener->door_started)
		listener_watch(listener->door);
	listener->door_started = true;
	if (listener->device_removed)
		monitor_announce(listener->door->site->rdma);
	listener->device_removed = false;
	listener->watch.fd = listener->socket ? listener->socket->channel->fd : -1;
	if (listener->socket ? loop_watch(listener->loop, &listener->watch, RMSG_READABLE) :
			       (int)listener->place.exists)
		loop_timer_after(listener->loop, &listener->retry, RETRY_DELAY);
}

static void done(struct job *job)
{
	struct cm_listener *listener = container_of(job, struct cm_listener, job);

	listener->in_job = false;
	offer_requests(listener);
	if (listener->closing) {
		free(listener);
		return;
	}
	if (!listener->stopping)
		resume(listener);
	if (listener->again)
		submit(listener);
}

static void submit(struct cm_listener *listener)
{
	listener->again = listener->in_job;
	if (listener->in_job)
		return;
	loop_watch(listener->loop, &listener->watch, 0);
	loop_timer_cancel(listener->loop, &listener->retry);
	listener->in_job = true;
	listener->closing = listener->stopping;
	listener->stale = listener->lapsed;
	listener->lapsed = false;
	listener->job = (struct job){ .work = work, .done = done };
	loop_submit(listener->loop, &listener->job);
}

static void on_events(struct watch *watch, unsigned int events)
{
	(void)events;
	submit(container_of(watch, struct cm_listener, watch));
}

static void on_retry(struct timer *timer)
{
	submit(container_of(timer, struct cm_listener, retry));
}

int cm_listen(struct rmsg_listener *door)
{
	struct cm_listener *listener = door->state;
	struct place place;

	if (!listener) {
		listener = door->state = calloc(1, sizeof(*listener));
		if (!listener)
			return -ENOMEM;
		listener->door = door;
		listener->loop = door->site->runtime->loops;
		listener->watch = (struct watch){ .ready = on_events, .fd = -1 };
		listener->retry.fire = on_retry;
	}
	/* An id dies with its device, which may be back by the time that the job looks. */
	find_place(listener, &place);
	listener->lapsed |= !place.exists;
	submit(listener);
	return 0;
}

void cm_unlisten(struct rmsg_listener *door)
{
	struct cm_listener *listener = door->state;

	listener->stopping = true;
	submit(listener);
}
