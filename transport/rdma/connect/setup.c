#include "transport/rdma/connect/setup.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "conf/option_names.h"
#include "transport/rdma/data/credits.h"
#include "transport/rdma/data/post.h"
#include "transport/rdma/data/reads.h"
#include "transport/rdma/data/send.h"
#include "transport/rdma/data/teardown.h"

#define FINITE_RETRY_COUNT_MAX 6
/*
 * Credits prevent RNR, but a peer that overruns them can empty the SRQ, and the other QPs must
 * survive that. 12 stands for 0.64 ms.
 */
#define RNR_TIMER 12

void *setup_alloc(struct rc_host *host, size_t qp_size, size_t setup_size)
{
	struct rc_qp *qp = calloc(1, qp_size);

	if (!qp || !(qp->setup = calloc(1, setup_size))) {
		free(qp);
		return NULL;
	}
	qp->host = host;
	qp->setup->qp = qp;
	return qp;
}

bool setup_begin(struct rc_qp *qp, struct rmsg_link *link, const struct rc_connector *connector,
		 bool dialed)
{
	struct ip_endpoint local;

	if (!qp) {
		link_fail_errno(link, RMSG_CAUSE_NO_RESOURCES, "creating a link", -ENOMEM);
		return false;
	}
	qp->link = link;
	qp->loop = link->loop;
	qp->connector = connector;
	qp->dialed = dialed;
	qp->stall.step_began = loop_now(link->loop);
	qp->setup->choice.peer = link->peer.addr;
	qp->setup->choice.port = link->choice.local;
	rc_send_init(qp);
	rc_reads_init(qp);
	link->state = qp;
	link->send_credits = &qp->send.credits;
	link->receive_credits = &qp->receive.granted;
	path_begin(qp,
		   link->fd < 0 || platform_local_address(link->fd, &local) ? NULL : &local.addr);
	link_expect(link, RMSG_CAUSE_NO_PATH, "choosing a GID took too long");
	return true;
}

static void setup_run_job(struct job *job)
{
	struct rc_setup *setup = container_of(job, struct rc_setup, job);

	if (!setup->cancelled)
		setup->code = setup->work(setup->qp);
}

void setup_begin_wait(struct rc_qp *qp, void (*done)(struct rc_qp *qp))
{
	assert(!qp->in_job);
	qp->in_job = true;
	qp->link->eviction.working = true;
	qp->setup->done = done;
}

void setup_end_wait(struct rc_qp *qp)
{
	qp->in_job = false;
	rc_qp_wake_teardown(qp);
	if (qp->link)
		qp->link->eviction.working = false;
	if (rc_qp_is_live(qp))
		qp->setup->done(qp);
}

static void setup_on_job_done(struct job *job)
{
	setup_end_wait(container_of(job, struct rc_setup, job)->qp);
}

static void setup_start_job(struct rc_qp *qp, int (*work)(struct rc_qp *qp))
{
	qp->setup->work = work;
	qp->setup->job = (struct job){ .work = setup_run_job, .done = setup_on_job_done };
	/* A job for a QP that exists connects it, and the move to RTR resolves the neighbour. */
	qp->setup->job.waits_for_network = qp->verbs != NULL;
	loop_submit(qp->loop, &qp->setup->job);
}

void setup_submit(struct rc_qp *qp, int (*work)(struct rc_qp *qp), void (*done)(struct rc_qp *qp))
{
	setup_begin_wait(qp, done);
	setup_start_job(qp, work);
}

int setup_choose_path(struct rc_qp *qp)
{
	return path_choose(qp, &qp->setup->choice, &qp->setup->error);
}

/* Verbs does not report the largest inline size, so this tries smaller sizes until one works. */
static int setup_create_verbs_qp(struct rc_qp *qp)
{
	/* The first size is enough for a small message with all of its headers. */
	static const uint32_t inline_sizes[] = { 192, 96, 32, 0 };
	/* The first loop gets the QP's events, and finds its worker and tag in this value. */
	uintptr_t context = qp->loop->index << RC_TAG_BITS | qp->own.tag;
	const struct rc_cq *cq = qp->cq;
	int code = -EINVAL;

	for (size_t i = 0; i < ARRAY_SIZE(inline_sizes) && code; i++) {
		struct ibv_qp_init_attr_ex init = {
			.qp_context = (void *)context,
			.send_cq = cq->verbs,
			.recv_cq = cq->verbs,
			.srq = cq->srq,
			.cap = { .max_send_wr = cq->poller->send_queue_len,
				 .max_recv_wr = cq->srq ? 0 : cq->poller->send_queue_len,
				 .max_send_sge =
					 rc_device_can_gather(qp->device) ? RC_GATHER_SGES : 1,
				 .max_recv_sge = !cq->srq,
				 .max_inline_data = inline_sizes[i] },
			.qp_type = IBV_QPT_RC,
		};

		code = rc_post_create_qp(qp, &init);
		qp->send.max_inline = init.cap.max_inline_data;
	}
	return code;
}

static int setup_explain_qp_failure(struct rc_qp *qp, int code)
{
	error_write(&qp->setup->error, "creating a queue pair on %s: %s", qp->device->name,
		    strerror(-code));
	rc_memory_explain(qp->host, code, &qp->setup->error);
	return code;
}

/*
 * Every iWARP QP gets the flags that the kernel's rdma_cm gives to one, because the connection may
 * begin with an empty READ or WRITE. They open no memory, which takes a key as well.
 */
static unsigned int setup_access_flags(const struct rc_qp *qp)
{
	if (rc_qp_is_iwarp(qp))
		return IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
	return qp->device->has_windows ? IBV_ACCESS_REMOTE_READ : 0;
}

/* Creates the verbs QP, and takes it to INIT. */
static int setup_create_qp_job(struct rc_qp *qp)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.qp_access_flags = setup_access_flags(qp),
		.pkey_index = qp->path.pkey ? qp->path.pkey->index : 0,
		.port_num = qp->path.entry.port,
	};
	int pkey = rc_qp_is_iwarp(qp) ? 0 : IBV_QP_PKEY_INDEX;
	int code;

	qp->send.in_flight = calloc(qp->cq->poller->send_queue_len, sizeof(struct rc_buffer *));
	code = qp->send.in_flight ? setup_create_verbs_qp(qp) : -ENOMEM;
	if (code)
		return setup_explain_qp_failure(qp, code);
	code = ibv_modify_qp(qp->verbs, &attr,
			     IBV_QP_STATE | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS | pkey);
	return code ? setup_explain_qp_failure(qp, verbs_errno(code)) : 0;
}

/* Fills in the parameters to send to the peer. */
static int setup_describe_qp(struct rc_qp *qp)
{
	const struct settings *settings = &qp->loop->runtime->settings;

	qp->own.qp_number = qp->verbs->qp_num;
	qp->own.credits = (uint16_t)rc_credits_grant(qp);
	qp->own.gid = qp->path.entry.gid;
	qp->own.psn = (uint32_t)loop_random(qp->loop) & RC_PSN_MASK;
	qp->own.buffer_size = settings->ms_async_rdma_buffer_size;
	qp->own.mtu = capped_mtu(settings, qp->path.entry.mtu);
	qp->own.lid = qp->path.entry.lid;
	qp->own.ack_delay = qp->device->attr.local_ca_ack_delay;
	return qp->own.credits < qp->receive.target ? setup_explain_qp_failure(qp, -ENOBUFS) : 0;
}

static void setup_on_qp_created(struct rc_qp *qp)
{
	int code = qp->setup->code;

	/* The CQ may still hold completions of a destroyed QP that had the same number. */
	rc_cq_drain(qp->cq);
	if (!rc_qp_is_live(qp))
		return;
	if (!code)
		code = setup_describe_qp(qp);
	if (code)
		setup_fail(qp, code, RMSG_CAUSE_NO_PATH);
	else
		qp->setup->created(qp);
}

static void setup_on_attached(struct rc_qp *qp, int code)
{
	qp->setup->code = code;
	if (code) {
		setup_end_wait(qp);
		return;
	}
	count_up(&qp->loop->counters, rdma_qps, 1);
	setup_start_job(qp, setup_create_qp_job);
}

void setup_create_qp(struct rc_qp *qp, void (*created)(struct rc_qp *qp))
{
	int code = qp->setup->code;

	/* A listener commits no resources to a request until it has found the request valid. */
	if (!code && !qp->dialed)
		code = path_check_peer(qp, &qp->setup->error);
	if (code) {
		setup_fail(qp, code, RMSG_CAUSE_NO_PATH);
	} else if (qp->verbs) {
		created(qp);
	} else {
		qp->setup->created = created;
		setup_begin_wait(qp, setup_on_qp_created);
		rc_poller_attach(qp, setup_on_attached, &qp->setup->error);
	}
}

void setup_start_connecting(struct rc_qp *qp)
{
	struct rmsg_error timeout;

	error_write(&timeout, "%s answers, but the peer's GID does not resolve to a neighbour",
		    qp->connector->name);
	link_expect(qp->link, RMSG_CAUSE_RDMA_BROKEN, timeout.text);
	if (qp->state != RC_QP_CONNECTING)
		rc_qp_set_state(qp, RC_QP_CONNECTING);
}

bool setup_accept_reply(struct rc_qp *qp, int code)
{
	if (!code)
		code = path_check_peer(qp, &qp->setup->error);
	if (code)
		setup_fail(qp, code, RMSG_CAUSE_LINK_FAILED);
	else
		setup_start_connecting(qp);
	return !code;
}

uint8_t setup_retry_count(const struct rc_device *device)
{
	uint8_t count = device->runtime->settings.ms_async_rdma_retry_count;

	return device->driver->retries_for_ever ? MIN(count, FINITE_RETRY_COUNT_MAX) : count;
}

void setup_report_retry_limits(const struct link_endpoint *endpoint, const struct rc_device *device)
{
	struct runtime *runtime = endpoint->runtime;
	const struct settings *settings = &runtime->settings;

	if (rmsg_conf_is_set(runtime->conf, OPT_ms_async_rdma_ack_timeout) &&
	    settings->ms_async_rdma_ack_timeout < device->attr.local_ca_ack_delay)
		log_write(
			&runtime->log, RMSG_LOG_NOTICE,
			"%sms_async_rdma_ack_timeout is %u, but %s has an ACK delay of %u, so its "
			"links use that",
			endpoint->prefix, settings->ms_async_rdma_ack_timeout, device->name,
			device->attr.local_ca_ack_delay);
	if (rmsg_conf_is_set(runtime->conf, OPT_ms_async_rdma_retry_count) &&
	    settings->ms_async_rdma_retry_count != setup_retry_count(device))
		log_write(&runtime->log, RMSG_LOG_NOTICE,
			  "%sms_async_rdma_retry_count is %u, which %s takes to mean for ever, so "
			  "its "
			  "links use %u",
			  endpoint->prefix, settings->ms_async_rdma_retry_count, device->name,
			  setup_retry_count(device));
}

/* With a timeout below an adapter's ACK delay, packets that have arrived would be sent again. */
static uint8_t setup_ack_timeout(const struct rc_qp *qp)
{
	return MAX(qp->loop->runtime->settings.ms_async_rdma_ack_timeout,
		   MAX(qp->own.ack_delay, qp->peer.ack_delay));
}

int setup_connect_qp(const struct rc_qp *qp, const struct ibv_ah_attr *address,
		     struct rmsg_error *error)
{
	uint8_t reads = qp->device->can_read ? RC_READS_MAX : 0;
	struct ibv_qp_attr rtr = {
		.qp_state = IBV_QPS_RTR,
		.path_mtu = (enum ibv_mtu)(IBV_MTU_256 + __builtin_ctz(qp->path.mtu / 256U)),
		.dest_qp_num = qp->peer.qp_number,
		.rq_psn = qp->peer.psn,
		.max_dest_rd_atomic = reads,
		.min_rnr_timer = RNR_TIMER,
		.ah_attr = *address,
	};
	struct ibv_qp_attr rts = {
		.qp_state = IBV_QPS_RTS,
		.sq_psn = qp->own.psn,
		.max_rd_atomic = reads,
		.timeout = setup_ack_timeout(qp),
		.retry_cnt = setup_retry_count(qp->device),
		.rnr_retry = RC_RNR_RETRY_COUNT,
	};
	char texts[2][IP_TEXT_MAX];
	int code = ibv_modify_qp(qp->verbs, &rtr,
				 IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
					 IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
					 IBV_QP_MIN_RNR_TIMER);

	if (!code)
		code = ibv_modify_qp(qp->verbs, &rts,
				     IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT |
					     IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
					     IBV_QP_MAX_QP_RD_ATOMIC);
	if (!code)
		return 0;
	code = verbs_errno(code);
	return error_set(error, code,
			 "%s answers, but %s finds no RDMA path from %s to %s (%s). Check that the "
			 "two GIDs are on one network, or routed",
			 qp->connector->name, qp->device->name,
			 ip_format(&qp->path.entry.gid, texts[0]),
			 ip_format(&qp->peer.gid, texts[1]), strerror(-code));
}

bool setup_finish(struct rc_qp *qp)
{
	if (qp->setup->code) {
		host_request_rescan(qp->host);
		setup_fail(qp, qp->setup->code, RMSG_CAUSE_RDMA_BROKEN);
		return false;
	}
	free(qp->setup);
	qp->setup = NULL;
	return true;
}

/*
 * Among equals, a fault is as likely at one end as at the other. The pairs are therefore tried in
 * the order of the sum of their ranks: 0 and 0, 1 and 0, 0 and 1, 2 and 0, and so on.
 */
static void setup_plan_next_equal(struct rmsg_link *link, unsigned int ports,
				  unsigned int peer_ports)
{
	const struct link_choice *choice = &link->choice;
	unsigned int sum = choice->local + choice->remote;
	unsigned int local = choice->local - 1U;

	peer_ports = MAX(MAX(peer_ports, choice->remote_count), 1);
	if (!choice->local || choice->remote + 1U >= peer_ports) {
		sum++;
		local = MIN(sum, ports - 1);
	}
	link->next =
		(struct link_choice){ (uint8_t)local, (uint8_t)(sum - local), (uint8_t)peer_ports };
	link->has_next = ports && link->next.remote < peer_ports;
}

/* The dialer tries each of the peer's ports from one local port, and then the next local port. */
void setup_plan_next(const struct rc_qp *qp, unsigned int peer_ports)
{
	struct rmsg_link *link = qp->link;

	peer_ports = MIN(peer_ports, RC_RANK_MAX);
	if (link->place) {
		setup_plan_next_equal(link, qp->setup->choice.ports, peer_ports);
		return;
	}
	if (link->choice.remote + 1U < peer_ports)
		link->next = (struct link_choice){ link->choice.local,
						   .remote = link->choice.remote + 1 };
	else
		link->next = (struct link_choice){ .local = link->choice.local + 1 };
	link->has_next = link->next.local < qp->setup->choice.ports;
}

enum rmsg_cause setup_cause_of(int code, enum rmsg_cause otherwise)
{
	if (code == -EPROTO)
		return RMSG_CAUSE_PROTOCOL;
	if (code == -EPROTONOSUPPORT)
		return RMSG_CAUSE_INCOMPATIBLE;
	/* EPERM comes from the limit on locked memory. */
	if (code == -ENOSPC || code == -EPERM)
		return RMSG_CAUSE_NO_RESOURCES;
	return link_cause_of(code, otherwise);
}

void setup_fail(struct rc_qp *qp, int code, enum rmsg_cause otherwise)
{
	link_fail(qp->link, setup_cause_of(code, otherwise), "%s", qp->setup->error.text);
	if (!qp->dialed)
		qp->connector->reject(qp);
}

void setup_fail_rejected(struct rc_qp *qp, enum rmsg_cause cause, const char *text)
{
	if (cause != RMSG_CAUSE_INCOMPATIBLE && cause != RMSG_CAUSE_NO_RESOURCES &&
	    cause != RMSG_CAUSE_PROTOCOL)
		cause = RMSG_CAUSE_RDMA_BROKEN;
	link_fail_by_peer(qp->link, cause, PEER_SAYS "%s", text);
}

void setup_fail_malformed(struct rc_qp *qp, int code, const char *field, unsigned int value)
{
	if (code == -EBADMSG)
		link_fail(qp->link, RMSG_CAUSE_CORRUPT, "the peer's QP handshake is damaged");
	else
		rc_qp_protocol_error(qp, "its QP handshake has the unknown %s %u", field, value);
}

void setup_fail_disconnected(struct rc_qp *qp, bool in_order)
{
	struct rmsg_link *link = qp->link;

	/* If the dialer's probe was acknowledged, the real cause is that the answer was lost. */
	if (qp->state == RC_QP_PROBING && qp->dialed && qp->send.completed == qp->send.posted)
		link_fail(link, link->cause, "%s", link->detail);
	else if (in_order)
		link_fail_closed(link, "the peer closed the link");
	else
		link_fail(link, RMSG_CAUSE_LINK_FAILED,
			  "the peer closed the link, or it was reset");
}

void setup_link_opened(struct rmsg_link *link)
{
	rc_qp_set_state(link->state, RC_QP_OPEN);
	/* Ports may have come or gone since the path was chosen. */
	path_update_rank(link->state);
}

void setup_link_close(struct rmsg_link *link)
{
	struct rc_qp *qp = link->state;

	if (qp->setup)
		qp->setup->cancelled = true;
	loop_timer_cancel(qp->loop, &qp->stall.timer);
	spread_release(&link->endpoint->spread, &qp->path.place);
	rc_teardown_begin(qp);
}
