/*
 * Connecting queue pairs over the door's TCP socket: a request, a reply, and then the probes. The
 * socket stays open, since its end tells at once of a peer that has died.
 */
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "common/text.h"
#include "transport/link/door.h"
#include "transport/link/socket.h"
#include "transport/rdma/offer.h"

/* Needed only until the link is up. */
struct meeting {
	struct rdma_choice choice;
	struct rdma_offer theirs;
	uint8_t bytes[OFFER_SIZE];
	size_t len;
	/* What the last job came to. */
	int code;
	struct rmsg_error error;
};

struct bootstrap {
	struct rdma_link rdma;
	struct rdma_host *host;
	struct meeting *meeting;
	/* The link's socket, once the link has closed. */
	int fd;
};

static struct bootstrap *bootstrap_of(struct rdma_link *rdma)
{
	return container_of(rdma, struct bootstrap, rdma);
}

static struct bootstrap *bootstrap_of_job(struct job *job)
{
	return bootstrap_of(container_of(job, struct rdma_link, job));
}

static enum gid_fabric other_version(enum gid_fabric fabric)
{
	return fabric == GID_FABRIC_ROCE_V2 ? GID_FABRIC_ROCE_V1 : GID_FABRIC_ROCE_V2;
}

static void send_offer(struct rdma_link *rdma, const struct rdma_offer *offer)
{
	uint8_t bytes[OFFER_SIZE];
	int code;

	offer_write(bytes, offer);
	code = socket_write_all(rdma->link->fd, bytes, sizeof(bytes));
	if (code)
		link_fail_errno(rdma->link, RMSG_CAUSE_LINK_FAILED, "writing to the peer", code);
}

/* Fails the link with the meeting's error. A listener tells the dialler, so that both ends say so.
 */
static void give_up(struct rdma_link *rdma, int code, enum rmsg_cause otherwise)
{
	const struct meeting *meeting = bootstrap_of(rdma)->meeting;
	struct rdma_offer reply = { .refusal = rdma_cause_of(code, otherwise),
				    .port = (uint8_t)meeting->choice.ports };

	link_fail(rdma->link, reply.refusal, "%s", meeting->error.text);
	text_copy(reply.text, sizeof(reply.text), rdma->link->detail);
	if (!rdma->dialled)
		send_offer(rdma, &reply);
}

static void on_socket_end(struct rdma_link *rdma, int code)
{
	struct rmsg_link *link = rdma->link;

	/* The peer's last frame may be waiting in the CQ. */
	if (rdma->queue)
		queue_drain(rdma->queue);
	if (code && code != -ECONNRESET)
		link_fail_errno(link, RMSG_CAUSE_LINK_FAILED, "the bootstrap socket", code);
	else
		rdma_link_peer_closed(rdma);
}

static void on_notices(void *arg, unsigned int events)
{
	struct rmsg_link *link = arg;
	uint8_t notices[64];
	ssize_t len = platform_receive(link->fd, notices, sizeof(notices));

	(void)events;
	if (len <= 0 && len != -EAGAIN)
		on_socket_end(link->state, (int)len);
	for (ssize_t i = 0; i < len; i++)
		if (notices[i] == RDMA_NOTICE_FADING || notices[i] == RDMA_NOTICE_BETTER)
			link_reconsider(link, notices[i] == RDMA_NOTICE_FADING);
}

static void connect_qp(struct job *job)
{
	struct bootstrap *own = bootstrap_of_job(job);

	own->meeting->code = qp_connect(&own->rdma, &own->meeting->error);
}

static void qp_connected(struct rdma_link *rdma)
{
	struct bootstrap *own = bootstrap_of(rdma);
	const struct rdma_offer reply = { .fabric = rdma->row.fabric,
					  .endpoint = rdma->own,
					  .port = (uint8_t)own->meeting->choice.ports };

	if (own->meeting->code) {
		monitor_nudge(own->host);
		give_up(rdma, own->meeting->code, RMSG_CAUSE_RDMA_BROKEN);
		return;
	}
	free(own->meeting);
	own->meeting = NULL;
	rdma_link_probe(rdma);
	if (!rdma->dialled)
		send_offer(rdma, &reply);
}

static void begin_connecting(struct rdma_link *rdma)
{
	link_expect(rdma->link, RMSG_CAUSE_RDMA_BROKEN,
		    "TCP answers, but the peer's GID does not resolve to a neighbour");
	rdma->may_receive = true;
	rdma_link_submit(rdma, connect_qp, qp_connected);
}

static void take_reply(struct rdma_link *rdma, struct meeting *meeting)
{
	const struct rdma_offer *reply = &meeting->theirs;
	int code;

	rdma_plan_next(rdma->link, meeting->choice.ports, reply->port);
	if (reply->refusal) {
		link_turned_away(rdma->link, rdma_cause_of_refusal(reply->refusal),
				 "the peer says: %s", reply->text);
		return;
	}
	if (meeting->choice.has_other && reply->fabric == meeting->choice.other.fabric)
		rdma->row = meeting->choice.other;
	rdma->peer = reply->endpoint;
	code = reply->fabric == rdma->row.fabric ?
		       path_agree(rdma, &meeting->error) :
		       error_set(&meeting->error, -EPROTO,
				 "the peer chose %s, which was not offered",
				 gid_fabric_name(reply->fabric));
	if (code)
		give_up(rdma, code, RMSG_CAUSE_PROTOCOL);
	else
		begin_connecting(rdma);
}

static void choose_path(struct job *job)
{
	struct bootstrap *own = bootstrap_of_job(job);
	struct meeting *meeting = own->meeting;

	meeting->code = path_choose(&own->rdma, own->host, &meeting->choice, &meeting->error);
}

/* Tells a version that the ends do not share from having no port at all. */
static int explain_no_path(struct rdma_link *rdma, struct meeting *meeting)
{
	struct gid_query any = rdma->query;
	struct gid_row ranked[RDMA_RANK_MAX];

	any.fabrics = 0;
	if (meeting->code != -ENODEV || meeting->choice.ports ||
	    host_rank(bootstrap_of(rdma)->host, &any, ranked, NULL) <= 0 ||
	    meeting->choice.fabrics & 1U << ranked[0].fabric)
		return meeting->code;
	return error_set(
		&meeting->error, -EPROTONOSUPPORT,
		"the dialler has %s and the listener has %s, with nothing in common; check "
		"ms_async_rdma_roce_ver and the devices at both ends",
		gid_fabric_name(meeting->theirs.fabric), gid_fabric_name(ranked[0].fabric));
}

/* No queue pair is made until the request has been found valid. */
static void listener_path_chosen(struct rdma_link *rdma)
{
	struct meeting *meeting = bootstrap_of(rdma)->meeting;
	int code = meeting->code ? explain_no_path(rdma, meeting) : 0;

	rdma->peer = meeting->theirs.endpoint;
	if (!code && rdma->row.fabric != meeting->theirs.fabric)
		rdma->peer.gid = meeting->theirs.other_gid;
	if (!code)
		code = path_agree(rdma, &meeting->error);
	if (!code)
		code = qp_create(rdma, &meeting->error);
	if (code)
		give_up(rdma, code, RMSG_CAUSE_NO_PATH);
	else
		begin_connecting(rdma);
}

static void take_request(struct rdma_link *rdma, struct meeting *meeting)
{
	const struct rdma_offer *request = &meeting->theirs;

	meeting->choice.port = request->port;
	meeting->choice.fabrics = 1U << request->fabric;
	meeting->choice.peer = rdma->link->peer.addr;
	if (request->fabric != GID_FABRIC_INFINIBAND) {
		meeting->choice.peer = request->endpoint.gid;
		if (!ip_is_any(&request->other_gid))
			meeting->choice.fabrics |= 1U << other_version(request->fabric);
		if (ip_is_link_local(&meeting->choice.peer))
			meeting->choice.peer.scope = rdma->link->peer.addr.scope;
	}
	link_expect(rdma->link, RMSG_CAUSE_NO_PATH, "choosing a GID took too long");
	rdma_link_submit(rdma, choose_path, listener_path_chosen);
}

static void on_offer(void *arg, unsigned int events)
{
	struct rmsg_link *link = arg;
	struct rdma_link *rdma = link->state;
	struct meeting *meeting = bootstrap_of(rdma)->meeting;
	int code = socket_read_all(link->fd, meeting->bytes, sizeof(meeting->bytes), &meeting->len);

	(void)events;
	if (code < 0)
		on_socket_end(rdma, code);
	if (code <= 0)
		return;
	code = offer_read(&meeting->theirs, meeting->bytes);
	if (code)
		link_fail(link, code == -EBADMSG ? RMSG_CAUSE_CORRUPT : RMSG_CAUSE_PROTOCOL,
			  "the peer's RDMA handshake is damaged or malformed");
	link_watch_socket(link, RMSG_READABLE, on_notices);
	if (!link->ended)
		(rdma->dialled ? take_reply : take_request)(rdma, meeting);
}

static void dialler_path_chosen(struct rdma_link *rdma)
{
	struct meeting *meeting = bootstrap_of(rdma)->meeting;
	struct rdma_offer request = { .fabric = rdma->row.fabric,
				      .port = rdma->link->choice.remote };
	int code = meeting->code ? meeting->code : qp_create(rdma, &meeting->error);

	rdma_plan_next(rdma->link, meeting->choice.ports, 0);
	if (code) {
		give_up(rdma, code, RMSG_CAUSE_NO_PATH);
		return;
	}
	request.endpoint = rdma->own;
	if (meeting->choice.has_other)
		request.other_gid = meeting->choice.other.gid;
	link_expect(rdma->link, RMSG_CAUSE_RDMA_BROKEN,
		    "TCP answers, but the peer did not finish setting up RDMA");
	send_offer(rdma, &request);
	link_watch_socket(rdma->link, RMSG_READABLE, on_offer);
}

static void notify(struct rdma_link *rdma, enum rdma_notice notice)
{
	uint8_t byte = (uint8_t)notice;

	/* If this is lost, the peer takes the link's end for an ordinary failure. */
	socket_write_all(rdma->link->fd, &byte, 1);
}

static void hang_up(struct rdma_link *rdma)
{
	struct bootstrap *own = bootstrap_of(rdma);

	if (own->fd >= 0)
		platform_close(own->fd);
	own->fd = -1;
}

static void free_bootstrap(struct rdma_link *rdma)
{
	free(bootstrap_of(rdma)->meeting);
	free(bootstrap_of(rdma));
}

static struct bootstrap *begin(struct rmsg_link *link, bool dialled)
{
	static const struct rdma_connector connector = { "TCP", notify, hang_up, free_bootstrap };
	struct bootstrap *own = calloc(1, sizeof(*own));
	struct ip_endpoint local;

	if (own)
		own->meeting = calloc(1, sizeof(*own->meeting));
	if (!own || !own->meeting) {
		free(own);
		link_fail_errno(link, RMSG_CAUSE_NO_RESOURCES, "making a link", -ENOMEM);
		return NULL;
	}
	own->host = link->site->rdma;
	own->fd = -1;
	rdma_link_init(&own->rdma, link, &connector, dialled);
	path_begin(&own->rdma, platform_local_address(link->fd, &local) ? NULL : &local.addr);
	return own;
}

static void admitted(struct rmsg_link *link)
{
	struct bootstrap *own = begin(link, true);

	if (!own)
		return;
	own->meeting->choice = (struct rdma_choice){
		.port = link->choice.local,
		.peer = link->peer.addr,
		.fabrics = ~(1U << GID_FABRIC_IWARP),
	};
	link_expect(link, RMSG_CAUSE_NO_PATH, "choosing a GID took too long");
	link_watch_socket(link, RMSG_READABLE, on_notices);
	rdma_link_submit(&own->rdma, choose_path, dialler_path_chosen);
}

static void dial(struct rmsg_link *link)
{
	door_dial(link, admitted);
}

static void take_up(struct rmsg_link *link)
{
	if (!begin(link, false))
		return;
	link_expect(link, RMSG_CAUSE_UNREACHABLE, "it sent no RDMA request");
	link_watch_socket(link, RMSG_READABLE, on_offer);
}

/* The socket's end must not overtake the link's last frame, so it closes in the teardown. */
static void close_link(struct rmsg_link *link)
{
	bootstrap_of(link->state)->fd = link->fd;
	link->fd = -1;
	teardown_close(link);
}

const struct link_ops bootstrap_link_ops = {
	.name = "rdma",
	.door = DOOR_RDMA,
	.is_available = rdma_is_available,
	.dial = dial,
	.accept = take_up,
	.opened = rdma_link_opened,
	RDMA_DATA_PATH_OPS,
	.close = close_link,
};
