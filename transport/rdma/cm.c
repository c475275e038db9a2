/* A link over rdma_cm: its jobs, its events, the listener's half of the meeting, and its end. */
#include "transport/rdma/cm.h"

#include <stdlib.h>
#include <string.h>

#include "common/error.h"

/* What the request asks of the peer's queue pair. Ours sets its own, and so does an rmsg peer's. */
#define RETRY_COUNT 6
#define RNR_RETRY_FOR_EVER 7

static struct cm_link *cm_of(struct rdma_link *rdma)
{
	return container_of(rdma, struct cm_link, rdma);
}

static void on_peer_gone(struct cm_link *own, const struct cm_event *event)
{
	struct rdma_link *rdma = &own->rdma;
	struct rmsg_link *link = rdma->link;

	/* The peer's last frame may be waiting in the CQ. */
	if (rdma->queue)
		queue_drain(rdma->queue);
	if (event->type == RDMA_CM_EVENT_UNREACHABLE || event->type == RDMA_CM_EVENT_CONNECT_ERROR)
		link_fail(link, RMSG_CAUSE_LINK_FAILED, "rdma_cm gave up the link: %s, status %d",
			  rdma_event_str(event->type), event->status);
	else
		rdma_link_peer_closed(rdma);
}

static void on_removal(struct cm_link *own)
{
	struct rdma_link *rdma = &own->rdma;

	path_fade(rdma);
	link_fail(rdma->link, RMSG_CAUSE_NO_PATH, "%s has been removed", rdma->row.device);
	if (rdma->device)
		device_report_failure(rdma->device);
}

static void take_event(struct cm_link *own, const struct cm_event *event)
{
	switch (event->type) {
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		on_removal(own);
		break;
	case RDMA_CM_EVENT_ADDR_CHANGE:
		path_fade(&own->rdma);
		monitor_nudge(own->host);
		break;
	case RDMA_CM_EVENT_TIMEWAIT_EXIT:
	case RDMA_CM_EVENT_DISCONNECTED:
	case RDMA_CM_EVENT_REJECTED:
	case RDMA_CM_EVENT_UNREACHABLE:
	case RDMA_CM_EVENT_CONNECT_ERROR:
		(own->step == CM_STEP_MET ? on_peer_gone : cm_dial_event)(own, event);
		break;
	default:
		own->established |= event->type == RDMA_CM_EVENT_ESTABLISHED;
		if (own->step != CM_STEP_MET)
			cm_dial_event(own, event);
	}
}

/* The watch is level-triggered, and an event may start a job, so one is taken at a time. */
static void on_channel(void *arg, unsigned int events)
{
	struct cm_link *own = arg;
	struct cm_event event;
	int code = cm_socket_read(own->socket, &event);

	(void)events;
	if (!code)
		take_event(own, &event);
	else if (code != -EAGAIN)
		link_fail_errno(own->rdma.link, RMSG_CAUSE_LINK_FAILED, "reading from rdma_cm",
				code);
}

static void stop_watching(struct cm_link *own)
{
	rmsg_link_watch(own->rdma.link, -1, 0, NULL, NULL);
}

static void job_done(struct rdma_link *rdma)
{
	struct cm_link *own = cm_of(rdma);
	int code = 0;

	own->after_job(own);
	if (!rdma->in_job && own->socket)
		code = rmsg_link_watch(rdma->link, own->socket->channel->fd, RMSG_READABLE,
				       on_channel, own);
	if (code)
		link_fail_errno(rdma->link, RMSG_CAUSE_NO_RESOURCES, "watching rdma_cm", code);
}

void cm_submit(struct cm_link *own, void (*work)(struct job *job),
	       void (*done)(struct cm_link *own))
{
	stop_watching(own);
	own->after_job = done;
	rdma_link_submit(&own->rdma, work, job_done);
}

void cm_drop_socket(struct cm_link *own)
{
	if (own->rdma.link)
		stop_watching(own);
	cm_socket_close_later(own->socket, own->rdma.loop);
	own->socket = NULL;
}

void cm_note_errno(struct cm_link *own, const char *doing)
{
	struct cm_meeting *meeting = own->meeting;

	meeting->code = verbs_errno(0);
	error_write(&meeting->error, "%s: %s", doing, strerror(-meeting->code));
}

void cm_give_up(struct cm_link *own, int code, enum rmsg_cause otherwise)
{
	struct rmsg_link *link = own->rdma.link;

	link_fail(link, rdma_cause_of(code, otherwise), "%s", own->meeting->error.text);
	if (own->rdma.dialled)
		return;
	cm_refusal_write(own->socket->refusal, link->cause, link->detail);
	own->socket->refuses = true;
}

void cm_write_offer(struct cm_link *own)
{
	const struct rdma_choice *choice = &own->meeting->choice;
	struct cm_offer offer = { .affinity = own->rdma.link->affinity,
				  .fabrics = 1U << own->rdma.row.fabric,
				  .endpoint = own->rdma.own };

	if (choice->has_other)
		offer.fabrics |= 1U << choice->other.fabric;
	cm_offer_write(own->meeting->offer, &offer);
}

/* Some iWARP devices open a connection with an empty READ, so each end allows one. */
struct rdma_conn_param cm_parameters(const struct cm_link *own)
{
	const struct rdma_link *rdma = &own->rdma;
	bool iwarp = rdma->row.fabric == GID_FABRIC_IWARP;

	return (struct rdma_conn_param){
		.private_data = own->meeting->offer,
		.private_data_len = CM_OFFER_SIZE,
		.responder_resources = iwarp,
		.initiator_depth = iwarp,
		.retry_count = RETRY_COUNT,
		.rnr_retry_count = RNR_RETRY_FOR_EVER,
		.srq = rdma->device->use_srq,
		.qp_num = rdma->own.qp_number,
	};
}

void cm_joined(struct cm_link *own)
{
	if (own->meeting->code) {
		monitor_nudge(own->host);
		cm_give_up(own, own->meeting->code, RMSG_CAUSE_RDMA_BROKEN);
		return;
	}
	free(own->meeting);
	own->meeting = NULL;
	if (own->rdma.dialled)
		rdma_link_probe(&own->rdma);
}

static void accept_request(struct job *job)
{
	struct cm_link *own = cm_of_job(job);
	struct rdma_conn_param parameters = cm_parameters(own);

	own->meeting->code = cm_connect_qp(own);
	if (!own->meeting->code && rdma_accept(own->socket->id, &parameters))
		cm_note_errno(own, "accepting through rdma_cm");
}

/* The dialler's probe can arrive before the job is done, and before rdma_cm's own event. */
static void arrival_chosen(struct cm_link *own)
{
	struct cm_meeting *meeting = own->meeting;
	struct rdma_link *rdma = &own->rdma;
	int code = meeting->code ? meeting->code : path_agree(rdma, &meeting->error);

	if (!code)
		code = qp_create(rdma, &meeting->error);
	if (code) {
		cm_give_up(own, code, RMSG_CAUSE_NO_PATH);
		return;
	}
	rdma->own.mtu = rdma->mtu;
	cm_write_offer(own);
	rdma->may_receive = true;
	rdma_link_probe(rdma);
	cm_submit(own, accept_request, cm_joined);
}

static void choose_arrival(struct job *job)
{
	struct cm_link *own = cm_of_job(job);

	own->meeting->code = cm_choose_arrival(own);
}

static void take_up(struct rmsg_link *link)
{
	struct cm_link *own = link->state;
	struct rdma_link *rdma = &own->rdma;

	cm_begin(own, link, false);
	own->step = CM_STEP_MET;
	own->meeting->choice.peer = link->peer.addr;
	rdma->peer = own->meeting->theirs.endpoint;
	rdma->local_address = own->meeting->local.addr;
	rdma->query.bound = &rdma->local_address;
	rdma->query.bound_count = 1;
	cm_submit(own, choose_arrival, arrival_chosen);
}

/* If the dialler's confirmation was lost, the kernel would go on asking for it and then give up. */
static void opened(struct rmsg_link *link)
{
	struct cm_link *own = link->state;

	if (!own->rdma.dialled && !own->established && own->rdma.row.fabric != GID_FABRIC_IWARP)
		rdma_notify(own->socket->id, IBV_EVENT_COMM_EST);
	rdma_link_opened(link);
}

/* A job may have the id. The teardown calls again when it is done. */
static void hang_up(struct rdma_link *rdma)
{
	if (!rdma->in_job)
		cm_drop_socket(cm_of(rdma));
}

static void free_link(struct rdma_link *rdma)
{
	cm_link_discard(cm_of(rdma), rdma->loop);
}

struct cm_link *cm_link_create(struct rdma_host *host)
{
	struct cm_link *own = calloc(1, sizeof(*own));

	if (own)
		own->meeting = calloc(1, sizeof(*own->meeting));
	if (!own || !own->meeting) {
		free(own);
		return NULL;
	}
	own->host = host;
	return own;
}

void cm_link_discard(struct cm_link *own, struct loop *loop)
{
	cm_socket_close_later(own->socket, loop);
	free(own->meeting);
	free(own);
}

void cm_begin(struct cm_link *own, struct rmsg_link *link, bool dialled)
{
	static const struct rdma_connector connector = { "rdma_cm", frames_notify, hang_up,
							 free_link };

	rdma_link_init(&own->rdma, link, &connector, dialled);
	path_begin(&own->rdma, NULL);
	link_expect(link, RMSG_CAUSE_NO_PATH, "choosing a GID took too long");
}

static void close_link(struct rmsg_link *link)
{
	struct cm_link *own = link->state;

	/* A request that came as the messenger stopped has never been taken up. */
	if (!own->rdma.connector) {
		cm_link_discard(own, link->loop);
		return;
	}
	if (own->step != CM_STEP_MET)
		cm_dial_settle(own);
	teardown_close(link);
}

const struct link_ops cm_link_ops = {
	.name = "rdma",
	.door = DOOR_RDMA_CM,
	.is_available = rdma_is_available,
	.listen = cm_listen,
	.unlisten = cm_unlisten,
	.dial = cm_dial,
	.accept = take_up,
	.opened = opened,
	RDMA_DATA_PATH_OPS,
	.close = close_link,
};
