#include "transport/link/door.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "transport/base/bytes.h"
#include "transport/link/door_greeting.h"
#include "transport/link/socket.h"

#define ACCEPTS_PER_TURN 64
#define LISTENER_PAUSE (100 * MILLISECONDS)

static const uint8_t magic[AT_VERSION] = { 0x89, 'r', 'm', 's', 'g', '\r', '\n', 0 };

struct caller {
	struct rmsg_listener *listener;
	struct cds_list_head entry;
	struct ip_endpoint peer;
	struct watch watch;
	struct timer deadline;
	struct patience patience;
	uint8_t greeting[LINK_GREETING_SIZE];
	size_t len;
};

int door_greet(int fd, uint8_t word, uint32_t affinity)
{
	uint8_t greeting[LINK_GREETING_SIZE] = { [AT_VERSION] = DOOR_VERSION, [AT_WORD] = word };

	memcpy(greeting, magic, sizeof(magic));
	put32(greeting + AT_AFFINITY, affinity);
	return socket_write_all(fd, greeting, sizeof(greeting));
}

bool door_is_ours(const uint8_t *greeting, size_t len)
{
	return !memcmp(greeting, magic, MIN(len, sizeof(magic)));
}

static struct loop *loop_of(const struct rmsg_listener *listener)
{
	return &listener->site->runtime->loops[0];
}

static void note_refusal(struct rmsg_listener *listener, const struct ip_endpoint *peer,
			 enum rmsg_log_level level, const char *why)
{
	char text[IP_ENDPOINT_TEXT_MAX];

	count_up(&loop_of(listener)->counters, handshakes_refused, 1);
	log_write(&listener->site->runtime->log, level, "%sturned away %s: %s",
		  listener->site->prefix, ip_format_endpoint(peer, text), why);
}

static void forget(struct caller *caller)
{
	loop_watch(loop_of(caller->listener), &caller->watch, 0);
	loop_timer_cancel(loop_of(caller->listener), &caller->deadline);
	patience_stop(&caller->patience);
	cds_list_del(&caller->entry);
	free(caller);
}

static void see_off(struct caller *caller)
{
	int fd = caller->watch.fd;

	site_end_handshake(caller->listener->site);
	forget(caller);
	platform_close(fd);
}

static void hang_up(struct caller *caller, enum rmsg_log_level level, const char *why)
{
	note_refusal(caller->listener, &caller->peer, level, why);
	see_off(caller);
}

static const struct link_ops *find_transport(const struct link_site *site, uint8_t door)
{
	for (size_t i = 0; door && i < site->transport_count; i++) {
		const struct link_ops *ops = site->transports[i];

		if (ops->door == door &&
		    (site->transport_count == 1 || !ops->is_available || ops->is_available(site)))
			return ops;
	}
	return NULL;
}

static void admit(struct caller *caller)
{
	struct link_site *site = caller->listener->site;
	const struct link_offer offer = {
		.ops = find_transport(site, caller->greeting[AT_WORD]),
		.affinity = get32(caller->greeting + AT_AFFINITY),
		.fd = caller->watch.fd,
		.peer = caller->peer,
	};

	loop_watch(loop_of(caller->listener), &caller->watch, 0);
	if (caller->greeting[AT_VERSION] != DOOR_VERSION) {
		door_greet(offer.fd, DOOR_BAD_VERSION, 0);
		hang_up(caller, RMSG_LOG_WARNING, "it speaks another version of the protocol");
	} else if (!offer.ops) {
		/* Routine when the dialler's ms_type is auto. If not, the dialler says so. */
		door_greet(offer.fd, DOOR_NOT_OFFERED, 0);
		hang_up(caller, RMSG_LOG_DEBUG, "it asked for a transport that is not offered");
	} else if (offer.ops->door == DOOR_RDMA_CM) {
		door_greet(offer.fd, DOOR_ADMITTED, caller->listener->side_port);
		see_off(caller);
	} else if (door_greet(offer.fd, DOOR_ADMITTED, 0) || site->offer(site, &offer)) {
		hang_up(caller, RMSG_LOG_DEBUG, "it could not be taken in");
	} else {
		forget(caller);
	}
}

static void on_greeting(struct watch *watch, unsigned int events)
{
	struct caller *caller = container_of(watch, struct caller, watch);
	int code = socket_read_all(watch->fd, caller->greeting, sizeof(caller->greeting),
				   &caller->len);

	(void)events;
	if (!door_is_ours(caller->greeting, caller->len))
		hang_up(caller, RMSG_LOG_WARNING, "it speaks some other protocol than rmsg");
	else if (code < 0)
		hang_up(caller, RMSG_LOG_DEBUG, "it left without a word");
	else if (code)
		admit(caller);
}

static void on_deadline(struct timer *timer)
{
	hang_up(container_of(timer, struct caller, deadline), RMSG_LOG_WARNING,
		"it said nothing within ms_connection_ready_timeout");
}

static void give_way(struct patience *patience)
{
	hang_up(container_of(patience, struct caller, patience), RMSG_LOG_WARNING, PATIENCE_WORDS);
}

static void take_caller(struct rmsg_listener *listener, int fd, const struct ip_endpoint *peer)
{
	struct loop *loop = loop_of(listener);
	struct caller *caller = malloc(sizeof(*caller));

	if (!caller || !site_begin_handshake(listener->site)) {
		note_refusal(listener, peer, RMSG_LOG_WARNING,
			     caller ? "too many unfinished handshakes (ms_max_handshakes)" :
				      "out of memory");
		door_greet(fd, DOOR_BUSY, 0);
		platform_close(fd);
		free(caller);
		return;
	}
	*caller = (struct caller){
		.listener = listener,
		.peer = *peer,
		.watch = { .ready = on_greeting, .fd = fd },
		.deadline.fire = on_deadline,
	};
	cds_list_add_tail(&caller->entry, &listener->callers);
	loop_timer_after(loop, &caller->deadline, loop->runtime->settings.ready_timeout);
	patience_start(&caller->patience, loop, give_way);
	if (loop_watch(loop, &caller->watch, RMSG_READABLE))
		hang_up(caller, RMSG_LOG_WARNING, "out of memory");
}

static void on_knock(struct watch *watch, unsigned int events)
{
	struct rmsg_listener *listener = container_of(watch, struct rmsg_listener, watch);
	struct ip_endpoint peer;

	(void)events;
	for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
		int fd = platform_accept(watch->fd, &peer);

		if (fd == -EAGAIN)
			return;
		if (fd >= 0) {
			take_caller(listener, fd, &peer);
		} else if (fd != -ECONNABORTED) {
			patience_note_shortage(listener->site->runtime);
			/* The socket stays readable, so without a pause this would spin. */
			log_write(&listener->site->runtime->log, RMSG_LOG_WARNING,
				  "%scannot accept: %s%s", listener->site->prefix, strerror(-fd),
				  fd == -EMFILE ? "; raise ulimit -n" : "");
			loop_watch(loop_of(listener), watch, 0);
			loop_timer_after(loop_of(listener), &listener->resume, LISTENER_PAUSE);
			return;
		}
	}
}

static void close_door(struct rmsg_listener *listener)
{
	struct caller *caller;
	struct caller *next;

	cds_list_for_each_entry_safe(caller, next, &listener->callers, entry)
		hang_up(caller, RMSG_LOG_DEBUG, "the messenger is stopping");
	if (listener->state)
		listener->site->transports[0]->unlisten(listener);
	listener->state = NULL;
	platform_close(listener->watch.fd);
}

int door_open(struct rmsg_listener *listener, struct link_site *site,
	      const struct ip_endpoint *address)
{
	int fd = platform_listen(address);

	if (fd < 0)
		return fd;
	*listener = (struct rmsg_listener){
		.site = site,
		.address = *address,
		.watch = { .ready = on_knock, .fd = fd },
		.close = close_door,
	};
	CDS_INIT_LIST_HEAD(&listener->callers);
	return 0;
}

static void watch_again(struct timer *timer)
{
	listener_watch(container_of(timer, struct rmsg_listener, resume));
}

void listener_watch(struct rmsg_listener *listener)
{
	listener->resume.fire = watch_again;
	if (loop_watch(loop_of(listener), &listener->watch, RMSG_READABLE))
		loop_timer_after(loop_of(listener), &listener->resume, LISTENER_PAUSE);
}

static void start_again(struct timer *timer)
{
	listener_start(container_of(timer, struct rmsg_listener, resume));
}

void listener_start(struct rmsg_listener *listener)
{
	const struct link_ops *best = listener->site->transports[0];

	listener->resume.fire = start_again;
	if (!best->listen)
		listener_watch(listener);
	else if (best->listen(listener))
		loop_timer_after(loop_of(listener), &listener->resume, LISTENER_PAUSE);
}

void listener_host_changed(struct rmsg_listener *listener)
{
	const struct link_ops *best = listener->site->transports[0];

	if (best->listen && listener->state)
		best->listen(listener);
}

void listener_close(struct rmsg_listener *listener)
{
	if (!listener->close)
		return;
	loop_watch(loop_of(listener), &listener->watch, 0);
	loop_timer_cancel(loop_of(listener), &listener->resume);
	listener->close(listener);
	listener->close = NULL;
}
