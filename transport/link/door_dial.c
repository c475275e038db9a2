/* The dialler's side of the door. */
#include <errno.h>
#include <string.h>

#include "common/error.h"
#include "transport/base/bytes.h"
#include "transport/link/door_greeting.h"
#include "transport/link/socket.h"

#define KNOCK_INTERVAL (1250 * MILLISECONDS)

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
	if (!door_is_ours(answer, len))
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
		link_turned_away(link, cause, "%s", why.text);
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
		code = door_greet(link->fd, link->ops->door, link->affinity);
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

	cause = link_cause_of(code, cause);
	if (cause == RMSG_CAUSE_NO_RESOURCES)
		patience_note_shortage(question->link->site->runtime);
	door_question_cancel(question);
	error_write(&why, "connecting: %s", strerror(-code));
	question->answered(question, 0, cause, why.text);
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
		code = door_greet(question->watch.fd, DOOR_RDMA_CM, 0);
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
