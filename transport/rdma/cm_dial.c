/*
 * The dialler's half of the meeting over rdma_cm.
 *
 * "No listener" from rdma_cm does not show that the peer is gone: it may connect by the bootstrap,
 * be between two devices, or listen on another port. And silence may be a peer without RDMA. So
 * whenever the peer itself does not answer, its door is asked.
 */
#include <string.h>

#include "common/error.h"
#include "transport/rdma/cm.h"

/* The peer's kernel knows the queue pair's number from an earlier link. That says nothing of the
 * peer. */
#define REJECTED_AS_STALE 10
/* How long rdma_cm has to itself. */
#define HEAD_START (100 * MILLISECONDS)
/* The kernel repeats a request only every 4.3 s, so a new one is made after this, doubling. */
#define REPEAT_FIRST (500 * MILLISECONDS)
/* The share of the deadline to wait for a peer that is alive, when there is another way to try. */
#define PATIENCE_DIVISOR 5

static void resolve_address(struct cm_link *own);

static struct cm_link *owner(struct cm_meeting *meeting)
{
	return meeting->question.link->state;
}

static bool has_fallback(const struct rmsg_link *link)
{
	return link->site->transport_count > 1;
}

static bool has_alternative(const struct rmsg_link *link)
{
	return has_fallback(link) || link->has_next;
}

/* The link's deadline governs; this only has to be no shorter. */
static int timeout_ms(const struct cm_link *own)
{
	return (int)MIN(own->host->runtime->settings.ready_timeout / MILLISECONDS + 1, INT32_MAX);
}

void cm_dial_settle(struct cm_link *own)
{
	own->meeting->question.link->unanswered = false;
	door_question_cancel(&own->meeting->question);
	loop_timer_cancel(own->rdma.loop, &own->meeting->timer);
}

static void expect_rdma_cm(struct cm_link *own)
{
	static const char *const silences[] = {
		[CM_STEP_ADDRESS] = "rdma_cm does not resolve the peer's address",
		[CM_STEP_ROUTE] = "rdma_cm gets no path record from the subnet manager",
		[CM_STEP_REQUESTED] = "no answer to the rdma_cm request",
	};
	bool roce = own->rdma.row.fabric == GID_FABRIC_ROCE_V1 ||
		    own->rdma.row.fabric == GID_FABRIC_ROCE_V2;
	bool alive = own->meeting->door_port;
	struct rmsg_error text;

	error_write(&text, "%s%s from %s", alive ? "TCP answers, but RDMA does not: " : "",
		    silences[own->step], own->rdma.row.device);
	if (alive && roce && own->step == CM_STEP_REQUESTED)
		error_append(&text,
			     ". Suspect a filter on UDP port 4791, an address that is not on "
			     "the peer's RDMA port, or a default_roce_mode here that the "
			     "peer's device lacks");
	link_expect(own->rdma.link, alive ? RMSG_CAUSE_RDMA_BROKEN : RMSG_CAUSE_UNREACHABLE,
		    text.text);
}

static void take_step(struct cm_link *own, enum cm_step step)
{
	own->step = step;
	expect_rdma_cm(own);
}

/* With the reason in the meeting's error. */
static void ask_door_instead(struct cm_link *own, bool vacant)
{
	struct cm_meeting *meeting = own->meeting;
	bool silent = own->rdma.link->unanswered && !vacant;

	own->step = CM_STEP_IDLE;
	meeting->vacant = vacant;
	cm_drop_socket(own);
	cm_dial_settle(own);
	own->rdma.link->unanswered = silent;
	link_expect(own->rdma.link, RMSG_CAUSE_UNREACHABLE, meeting->error.text);
	door_ask(&meeting->question);
}

static void await_rdma_cm(struct cm_link *own)
{
	struct cm_meeting *meeting = own->meeting;
	uint64_t deadline = own->host->runtime->settings.ready_timeout;

	loop_timer_after(own->rdma.loop, &meeting->timer,
			 has_alternative(own->rdma.link) ? deadline / PATIENCE_DIVISOR :
							   REPEAT_FIRST << meeting->repeats++);
}

static void on_timer(struct timer *timer)
{
	struct cm_meeting *meeting = container_of(timer, struct cm_meeting, timer);
	struct rmsg_link *link = meeting->question.link;
	struct cm_link *own = owner(meeting);

	if (!meeting->door_port) {
		/* After a stall of this loop, silence says nothing about the peer. */
		link->unanswered = loop_now(link->loop) - timer->deadline < HEAD_START / 2;
		door_ask(&meeting->question);
	} else if (has_alternative(link)) {
		link_fail(link, link->cause, "%s", link->detail);
	} else if (own->rdma.row.fabric != GID_FABRIC_IWARP) {
		await_rdma_cm(own);
		/* The peer is there, so ask again sooner than the kernel would. */
		if (own->rdma.in_job ||
		    (own->step != CM_STEP_REQUESTED && own->step != CM_STEP_ADDRESS))
			return;
		cm_drop_socket(own);
		resolve_address(own);
	}
}

static void door_has_port(struct cm_link *own, uint16_t port)
{
	struct cm_meeting *meeting = own->meeting;
	struct rmsg_link *link = own->rdma.link;

	meeting->door_port = port;
	if (own->step != CM_STEP_IDLE) {
		expect_rdma_cm(own);
	} else if (meeting->vacant && !meeting->redirected) {
		meeting->redirected = link->referred = true;
		resolve_address(own);
	} else {
		link_fail(link, RMSG_CAUSE_RDMA_BROKEN, "TCP answers, but %s", meeting->error.text);
	}
	await_rdma_cm(own);
}

/*
 * A filter can refuse TCP for a peer that is alive. So that alone counts only if TCP is in use, and
 * only once rdma_cm has had its time to answer.
 */
static void on_door(struct door_question *question, uint16_t port, enum rmsg_cause cause,
		    const char *why)
{
	struct cm_meeting *meeting = container_of(question, struct cm_meeting, question);
	struct cm_link *own = owner(meeting);
	struct rmsg_link *link = question->link;
	bool waiting = own->step != CM_STEP_IDLE;
	bool gone = cause == RMSG_CAUSE_REFUSED &&
		    (has_fallback(link) || (!waiting && meeting->vacant));
	bool early = gone && waiting && !meeting->door_refused;

	meeting->door_refused = cause == RMSG_CAUSE_REFUSED;
	if (!cause)
		door_has_port(own, port);
	else if (early)
		await_rdma_cm(own);
	else if (gone || cause == RMSG_CAUSE_INCOMPATIBLE || cause == RMSG_CAUSE_RDMA_BROKEN)
		link_fail(link, cause, "%s", why);
	else if (!waiting)
		link_turned_away(link, cause == RMSG_CAUSE_REFUSED ? RMSG_CAUSE_UNREACHABLE : cause,
				 "%s; and by TCP: %s", meeting->error.text, why);
}

/* A shortage, or a choice that the options forbid, is not for the door to explain. */
static void check_job(struct cm_link *own)
{
	int code = own->meeting->code;

	if (!code)
		return;
	monitor_nudge(own->host);
	if (rdma_cause_of(code, RMSG_CAUSE_NONE) || code == -ENODEV || code == -EADDRNOTAVAIL)
		cm_give_up(own, code, RMSG_CAUSE_NO_PATH);
	else
		ask_door_instead(own, code == -ECONNREFUSED);
}

/* Without a source address, rdma_cm would go by the routes and not by the options. */
static void start_resolving(struct job *job)
{
	struct cm_link *own = cm_of_job(job);
	struct cm_meeting *meeting = own->meeting;
	struct sockaddr_storage source;
	struct sockaddr_storage target;

	ip_to_sockaddr(&meeting->local, &source);
	ip_to_sockaddr(&meeting->remote, &target);
	meeting->code = cm_socket_open(&own->socket, NULL);
	if (!meeting->code)
		meeting->code = cm_socket_set_class(own->socket, own->host->runtime);
	if (meeting->code)
		error_write(&meeting->error, "opening rdma_cm: %s%s", strerror(-meeting->code),
			    meeting->code == -EMFILE ? "; raise ulimit -n" : "");
	else if (rdma_resolve_addr(own->socket->id, (struct sockaddr *)&source,
				   (struct sockaddr *)&target, timeout_ms(own)))
		cm_note_errno(own, "rdma_cm cannot start from this end's address");
}

static void resolve_address(struct cm_link *own)
{
	if (own->meeting->door_port)
		own->meeting->remote.port = own->meeting->door_port;
	take_step(own, CM_STEP_ADDRESS);
	cm_submit(own, start_resolving, check_job);
}

static void resolve_route(struct job *job)
{
	struct cm_link *own = cm_of_job(job);

	own->meeting->code = cm_check_source(own);
	if (!own->meeting->code && rdma_resolve_route(own->socket->id, timeout_ms(own)))
		cm_note_errno(own, "rdma_cm finds no route");
}

static void request(struct job *job)
{
	struct cm_link *own = cm_of_job(job);
	struct rdma_conn_param parameters = cm_parameters(own);

	if (rdma_connect(own->socket->id, &parameters))
		cm_note_errno(own, "rdma_cm cannot send its request");
}

/* A queue pair whose request was turned down has not left its first state, and serves again. */
static void route_resolved(struct cm_link *own)
{
	const struct rdma_route *route = &own->socket->id->route;
	struct rdma_link *rdma = &own->rdma;
	int code = rdma->qp ? 0 : qp_create(rdma, &own->meeting->error);

	if (code) {
		cm_give_up(own, code, RMSG_CAUSE_NO_PATH);
		return;
	}
	if (route->num_paths && route->path_rec->mtu >= IBV_MTU_256 &&
	    route->path_rec->mtu <= IBV_MTU_4096)
		rdma->own.mtu = (uint16_t)MIN(rdma->own.mtu, 128U << route->path_rec->mtu);
	rdma->may_receive = rdma->row.fabric == GID_FABRIC_IWARP;
	cm_write_offer(own);
	take_step(own, CM_STEP_REQUESTED);
	cm_submit(own, request, check_job);
}

static void confirm(struct job *job)
{
	struct cm_link *own = cm_of_job(job);

	own->meeting->code = cm_connect_qp(own);
	if (!own->meeting->code && !own->established && rdma_establish(own->socket->id))
		cm_note_errno(own, "confirming through rdma_cm");
}

static void take_reply(struct cm_link *own, const struct cm_event *event)
{
	struct cm_meeting *meeting = own->meeting;
	struct rdma_link *rdma = &own->rdma;
	int code = cm_offer_read(&meeting->theirs, event->data, event->len);

	if (code == -EPROTO) {
		error_write(&meeting->error, "what listens there by rdma_cm is not rmsg");
		own->established = false;
		ask_door_instead(own, rdma->row.fabric != GID_FABRIC_IWARP);
		return;
	}
	cm_dial_settle(own);
	own->step = CM_STEP_MET;
	if (code) {
		link_fail(rdma->link, code == -EBADMSG ? RMSG_CAUSE_CORRUPT : RMSG_CAUSE_PROTOCOL,
			  "the peer's RDMA handshake is damaged or malformed");
		return;
	}
	rdma->peer = meeting->theirs.endpoint;
	code = cm_take_path(own);
	if (!code)
		code = path_agree(rdma, &meeting->error);
	if (code) {
		cm_give_up(own, code, RMSG_CAUSE_LINK_FAILED);
		return;
	}
	link_expect(rdma->link, RMSG_CAUSE_RDMA_BROKEN,
		    "rdma_cm answers, but the peer's GID does not resolve to a neighbour");
	rdma->may_receive = true;
	cm_submit(own, confirm, cm_joined);
}

static void take_rejection(struct cm_link *own, const struct cm_event *event)
{
	struct cm_refusal refusal;

	if (cm_refusal_read(&refusal, event->data, event->len)) {
		link_turned_away(own->rdma.link, rdma_cause_of_refusal(refusal.cause),
				 "the peer says: %s", refusal.text);
		return;
	}
	error_write(&own->meeting->error,
		    "no rdma_cm listener of rmsg took the request (rejected, status %d)",
		    event->status);
	ask_door_instead(own, event->status != REJECTED_AS_STALE);
}

static void take_failure(struct cm_link *own, const struct cm_event *event)
{
	struct cm_meeting *meeting = own->meeting;
	char source[IP_TEXT_MAX];

	error_write(&meeting->error, "rdma_cm finds no way to the peer from %s on %s: %s (%s)",
		    ip_format(&meeting->local.addr, source), own->rdma.row.device,
		    strerror(event->status < 0 ? -event->status : EHOSTUNREACH),
		    rdma_event_str(event->type));
	ask_door_instead(own, false);
}

void cm_dial_event(struct cm_link *own, const struct cm_event *event)
{
	enum rdma_cm_event_type type = event->type;

	if (own->step == CM_STEP_ADDRESS && type == RDMA_CM_EVENT_ADDR_RESOLVED) {
		take_step(own, CM_STEP_ROUTE);
		cm_submit(own, resolve_route, check_job);
	} else if (own->step == CM_STEP_ROUTE && type == RDMA_CM_EVENT_ROUTE_RESOLVED) {
		route_resolved(own);
	} else if (own->step == CM_STEP_REQUESTED &&
		   (type == RDMA_CM_EVENT_CONNECT_RESPONSE || type == RDMA_CM_EVENT_ESTABLISHED)) {
		take_reply(own, event);
	} else if (own->step == CM_STEP_REQUESTED && type == RDMA_CM_EVENT_REJECTED) {
		take_rejection(own, event);
	} else {
		take_failure(own, event);
	}
}

static void choose_source(struct job *job)
{
	struct cm_link *own = cm_of_job(job);

	own->meeting->code = cm_choose_source(own);
}

/* A listener on iWARP, or behind the loopback address, is never on its door's port. */
static void source_chosen(struct cm_link *own)
{
	struct cm_meeting *meeting = own->meeting;
	struct rmsg_link *link = own->rdma.link;

	rdma_plan_next(link, meeting->choice.ports, 0);
	if (meeting->code) {
		cm_give_up(own, meeting->code, RMSG_CAUSE_NO_PATH);
	} else if (own->rdma.row.fabric == GID_FABRIC_IWARP || ip_is_loopback(&link->peer.addr)) {
		error_write(&meeting->error,
			    "no answer from the TCP port that tells where rdma_cm listens");
		ask_door_instead(own, true);
		link->unanswered = true;
	} else {
		loop_timer_after(link->loop, &meeting->timer, HEAD_START);
		resolve_address(own);
	}
}

void cm_dial(struct rmsg_link *link)
{
	struct cm_link *own = cm_link_create(link->site->rdma);

	if (!own) {
		link_fail_errno(link, RMSG_CAUSE_NO_RESOURCES, "making a link", -ENOMEM);
		return;
	}
	cm_begin(own, link, true);
	own->meeting->choice =
		(struct rdma_choice){ .port = link->choice.local, .peer = link->peer.addr };
	own->meeting->remote = link->peer;
	own->meeting->question = (struct door_question){ .link = link, .answered = on_door };
	own->meeting->timer.fire = on_timer;
	cm_submit(own, choose_source, source_chosen);
}
