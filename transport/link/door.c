#include "transport/link/door.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "transport/base/bytes.h"

#define KNOCK_INTERVAL (1250 * MILLISECONDS)
#define DOOR_VERSION 1
#define AT_VERSION 8
/* The dialler's transport, or the listener's answer. */
#define AT_WORD 9
#define AT_AFFINITY 12

#define ACCEPTS_PER_TURN 64
#define LISTENER_PAUSE (100 * MILLISECONDS)

enum door_answer {
	DOOR_ADMITTED = 0,
	DOOR_NOT_OFFERED = 1,
	DOOR_BUSY = 2,
	DOOR_BAD_VERSION = 3,
};

static const uint8_t magic[AT_VERSION] = { 0x89, 'r', 'm', 's', 'g', '\r', '\n', 0 };

struct caller {
	struct rmsg_listener *listener;
	struct cds_list_head entry;
	struct ip_endpoint peer;
	struct watch watch;
	struct timer deadline;
	uint8_t greeting[LINK_GREETING_SIZE];
	size_t len;
};

static int greet(int fd, uint8_t word, uint32_t affinity)
{
	uint8_t greeting[LINK_GREETING_SIZE] = { [AT_VERSION] = DOOR_VERSION, [AT_WORD] = word };

	memcpy(greeting, magic, sizeof(magic));
	put32(greeting + AT_AFFINITY, affinity);
	return socket_write_all(fd, greeting, sizeof(greeting));
}

static bool is_ours(const uint8_t *greeting, size_t len)
{
	return !memcmp(greeting, magic, MIN(len, sizeof(magic)));
}

static const char *explain_not_offered(uint8_t door)
{
	switch (door) {
	case DOOR_TCP:
		return "the peer does not offer TCP; set ms_type alike at both ends";
	case DOOR_RDMA:
		return "the peer does not offer RDMA by TCP bootstrap: it has no usable device, or "
		       "its ms_type or ms_async_rdma_cm differs";
	default:
		return "the peer does not offer RDMA by rdma_cm: it has no usable device, or its "
		       "ms_type or ms_async_rdma_cm differs";
	}
}

/* Of as much as has come. Gives RMSG_CAUSE_NONE unless it is a refusal. */
static enum rmsg_cause judge_answer(uint8_t door, const uint8_t *answer, size_t len,
				    struct rmsg_error *why)
{
	if (!is_ours(answer, len))
		return error_set(
			why, RMSG_CAUSE_INCOMPATIBLE,
			"what listens there is not rmsg (which does not speak Ceph's protocol)");
	switch (len < LINK_GREETING_SIZE ? DOOR_ADMITTED : answer[AT_WORD]) {
	case DOOR_ADMITTED:
		return RMSG_CAUSE_NONE;
	case DOOR_NOT_OFFERED:
		return error_set(why, RMSG_CAUSE_INCOMPATIBLE, "%s", explain_not_offered(door));
	case DOOR_BUSY:
		return error_set(
			why, RMSG_CAUSE_NO_RESOURCES,
			"the peer has too many unfinished handshakes (its ms_max_handshakes)");
	default:
		return error_set(why, RMSG_CAUSE_INCOMPATIBLE,
				 "the peer's door has version %u, ours %u", answer[AT_VERSION],
				 DOOR_VERSION);
	}
}

static void on_answer(void *arg, unsigned int events)
{
	struct rmsg_link *link = arg;
	int code = socket_read_all(link->fd, link->greeting, sizeof(link->greeting),
				   &link->greeting_len);
	struct rmsg_error why;
	enum rmsg_cause cause =
		judge_answer(link->ops->door, link->greeting, link->greeting_len, &why);

	(void)events;
	if (cause)
		link_fail(link, cause, "%s", why.text);
	else if (code < 0)
		link_fail_errno(link, RMSG_CAUSE_LINK_FAILED, "waiting for the peer to answer",
				code);
	else if (code)
		link->admitted(link);
}

static void fail_to_connect(struct rmsg_link *link, int code)
{
	if (code == -EADDRNOTAVAIL)
		link_fail(link, RMSG_CAUSE_NO_PATH,
			  "connecting: this end's own address is not on any interface");
	else
		link_fail_errno(link,
				code == -ECONNREFUSED ? RMSG_CAUSE_REFUSED : RMSG_CAUSE_UNREACHABLE,
				"connecting", code);
}

static void on_connected(void *arg, unsigned int events)
{
	struct rmsg_link *link = arg;
	int code = platform_connect_result(link->fd);

	(void)events;
	if (code == -EINPROGRESS)
		return;
	link->unanswered = false;
	loop_timer_cancel(link->loop, &link->knock);
	if (!code)
		code = greet(link->fd, link->ops->door, link->affinity);
	if (code) {
		fail_to_connect(link, code);
		return;
	}
	link_expect(link, RMSG_CAUSE_UNREACHABLE,
		    "the host took the TCP connection, but the process did not answer");
	link_watch_socket(link, RMSG_READABLE, on_answer);
}

/*
 * The kernel repeats a SYN after 1, 3 and 7 s, so a path that returns could lie unused for 4 s. A
 * new socket, just after the first repeat, keeps that wait to 1 s.
 */
static void knock_again(struct timer *timer)
{
	struct rmsg_link *link = container_of(timer, struct rmsg_link, knock);

	on_connected(link, 0);
	if (link->ended || link->ready != on_connected)
		return;
	loop_watch(link->loop, &link->watch, 0);
	platform_close(link->fd);
	link->fd = -1;
	door_dial(link, link->admitted);
}

static int connect_to_door(const struct rmsg_link *link)
{
	const struct ip_addr *from = site_source(link->site, &link->peer.addr);
	struct ip_endpoint source = { 0 };

	if (from)
		source.addr = *from;
	return platform_connect(&link->peer, from ? &source : NULL);
}

void door_dial(struct rmsg_link *link, void (*admitted)(struct rmsg_link *link))
{
	int fd = connect_to_door(link);

	if (fd < 0) {
		fail_to_connect(link, fd);
		return;
	}
	link->fd = fd;
	link->admitted = admitted;
	link->unanswered = true;
	link_expect(link, RMSG_CAUSE_UNREACHABLE, "no answer to the TCP connection");
	link->knock.fire = knock_again;
	loop_timer_after(link->loop, &link->knock, KNOCK_INTERVAL);
	link_watch_socket(link, RMSG_WRITABLE, on_connected);
}

void door_question_cancel(struct door_question *question)
{
	if (!question->asking)
		return;
	question->asking = false;
	loop_watch(question->link->loop, &question->watch, 0);
	platform_close(question->watch.fd);
}

static void fail_question(struct door_question *question, int code)
{
	enum rmsg_cause cause = code == -ECONNREFUSED ? RMSG_CAUSE_REFUSED :
				code == -ECONNRESET   ? RMSG_CAUSE_LINK_FAILED :
							RMSG_CAUSE_UNREACHABLE;
	struct rmsg_error why;

	door_question_cancel(question);
	error_write(&why, "connecting: %s", strerror(-code));
	question->answered(question, 0, link_cause_of(code, cause), why.text);
}

static int hear_reply(struct door_question *question)
{
	int code = socket_read_all(question->watch.fd, question->answer, sizeof(question->answer),
				   &question->len);
	struct rmsg_error why;
	enum rmsg_cause cause = judge_answer(DOOR_RDMA_CM, question->answer, question->len, &why);
	uint16_t port = get16(question->answer + AT_AFFINITY);

	if (!cause && code <= 0)
		return code;
	if (!cause && !port)
		cause = error_set(
			&why, RMSG_CAUSE_RDMA_BROKEN,
			"TCP answers, but the peer does not listen by rdma_cm at present: "
			"none of its RDMA devices has that address");
	door_question_cancel(question);
	question->answered(question, port, cause, cause ? why.text : "");
	return 0;
}

static int put_question(struct door_question *question)
{
	int code = platform_connect_result(question->watch.fd);

	if (code == -EINPROGRESS)
		return 0;
	question->link->unanswered = false;
	if (!code)
		code = greet(question->watch.fd, DOOR_RDMA_CM, 0);
	return code ? code : loop_watch(question->link->loop, &question->watch, RMSG_READABLE);
}

static void on_question(struct watch *watch, unsigned int events)
{
	struct door_question *question = container_of(watch, struct door_question, watch);
	int code = (watch->events == RMSG_WRITABLE ? put_question : hear_reply)(question);

	(void)events;
	if (code)
		fail_question(question, code);
}

void door_ask(struct door_question *question)
{
	int code = connect_to_door(question->link);

	if (code >= 0) {
		question->asking = true;
		question->len = 0;
		question->watch = (struct watch){ .ready = on_question, .fd = code };
		code = loop_watch(question->link->loop, &question->watch, RMSG_WRITABLE);
	}
	if (code)
		fail_question(question, code);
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
		greet(offer.fd, DOOR_BAD_VERSION, 0);
		hang_up(caller, RMSG_LOG_WARNING, "it speaks another version of the protocol");
	} else if (!offer.ops) {
		/* Routine when the dialler's ms_type is auto. If not, the dialler says so. */
		greet(offer.fd, DOOR_NOT_OFFERED, 0);
		hang_up(caller, RMSG_LOG_DEBUG, "it asked for a transport that is not offered");
	} else if (offer.ops->door == DOOR_RDMA_CM) {
		greet(offer.fd, DOOR_ADMITTED, caller->listener->side_port);
		see_off(caller);
	} else if (greet(offer.fd, DOOR_ADMITTED, 0) || site->offer(site, &offer)) {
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
	if (!is_ours(caller->greeting, caller->len))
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

static void take_caller(struct rmsg_listener *listener, int fd, const struct ip_endpoint *peer)
{
	struct loop *loop = loop_of(listener);
	struct caller *caller = malloc(sizeof(*caller));

	if (!caller || !site_begin_handshake(listener->site)) {
		note_refusal(listener, peer, RMSG_LOG_WARNING,
			     caller ? "too many unfinished handshakes (ms_max_handshakes)" :
				      "out of memory");
		greet(fd, DOOR_BUSY, 0);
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
