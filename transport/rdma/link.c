/* What both ways to connect share: jobs, the probe, and the words for a failure. */
#include <stdio.h>

#include "common/text.h"
#include "transport/rdma/station.h"
#include "transport/rdma/status.h"

void rdma_link_init(struct rdma_link *rdma, struct rmsg_link *link,
		    const struct rdma_connector *connector, bool dialled)
{
	rdma->link = link;
	rdma->connector = connector;
	rdma->loop = link->loop;
	rdma->dialled = dialled;
	frames_init(rdma);
	reads_init(rdma);
	link->state = rdma;
	link->send_credits = &rdma->credits;
	link->receive_credits = &rdma->granted;
}

const struct link_ops *rdma_transport(const struct link_site *site)
{
	return site->runtime->settings.rdma.use_cm ? &cm_link_ops : &bootstrap_link_ops;
}

bool rdma_is_available(const struct link_site *site)
{
	const struct gid_query query = site_query(site);
	struct gid_row ranked[RDMA_RANK_MAX];

	return host_rank(site->rdma, &query, ranked, NULL) > 0;
}

enum rmsg_cause rdma_cause_of(int code, enum rmsg_cause otherwise)
{
	switch (-code) {
	case ENOMEM:
	case ENOSPC:
	case ENOBUFS:
	case EMFILE:
	case ENFILE:
	case EPERM:
		return RMSG_CAUSE_NO_RESOURCES;
	case EPROTO:
		return RMSG_CAUSE_PROTOCOL;
	case EPROTONOSUPPORT:
		return RMSG_CAUSE_INCOMPATIBLE;
	default:
		return otherwise;
	}
}

enum rmsg_cause rdma_cause_of_refusal(enum rmsg_cause refusal)
{
	return refusal == RMSG_CAUSE_INCOMPATIBLE || refusal == RMSG_CAUSE_NO_RESOURCES ||
			       refusal == RMSG_CAUSE_PROTOCOL ?
		       refusal :
		       RMSG_CAUSE_RDMA_BROKEN;
}

/* After this pair of ports: the peer's next with the same of ours, or our next with its first. */
void rdma_plan_next(struct rmsg_link *link, unsigned int own_ports, unsigned int peer_ports)
{
	if (link->choice.remote + 1U < MIN(peer_ports, RDMA_RANK_MAX))
		link->next = (struct link_choice){ link->choice.local, link->choice.remote + 1 };
	else
		link->next = (struct link_choice){ link->choice.local + 1, 0 };
	link->has_next = link->next.local < own_ports;
}

static void job_done(struct job *job)
{
	struct rdma_link *rdma = container_of(job, struct rdma_link, job);

	rdma->in_job = false;
	if (rdma->link)
		rdma->link->patience.working = false;
	if (!rdma->link)
		teardown_advance(rdma);
	else if (!rdma->link->ended)
		rdma->after_job(rdma);
}

static void run_job(struct job *job)
{
	struct rdma_link *rdma = container_of(job, struct rdma_link, job);

	if (!rdma->unwanted)
		rdma->work(job);
}

void rdma_link_submit(struct rdma_link *rdma, void (*work)(struct job *job),
		      void (*done)(struct rdma_link *rdma))
{
	rdma->job = (struct job){ .work = run_job, .done = job_done };
	rdma->work = work;
	rdma->after_job = done;
	rdma->in_job = true;
	if (rdma->link)
		rdma->link->patience.working = true;
	loop_submit(rdma->loop, &rdma->job);
}

static const char *describe_lost_probe(const struct rdma_link *rdma, char text[LINK_DETAIL_MAX])
{
	char own[IP_TEXT_MAX];
	char peer[IP_TEXT_MAX];

	snprintf(
		text, LINK_DETAIL_MAX,
		"%s answers, but RDMA does not: a probe of %u bytes did not cross between %s "
		"(%s, %s) and %s. Suspect %s",
		rdma->connector->carrier, rdma->mtu, ip_format(&rdma->row.gid, own),
		rdma->row.device, gid_fabric_name(rdma->row.fabric),
		ip_format(&rdma->peer.gid, peer),
		rdma->row.fabric == GID_FABRIC_INFINIBAND ?
			"ports on different fabrics, or partitions in which neither is a full "
			"member" :
			"a smaller MTU on the way, a filter on UDP port 4791, or GIDs on different "
			"networks");
	return text;
}

void rdma_link_probe(struct rdma_link *rdma)
{
	char text[LINK_DETAIL_MAX];

	rdma->state = RDMA_LINK_PROBING;
	rdma->credits = rdma->peer.credits;
	link_expect(rdma->link, RMSG_CAUSE_RDMA_BROKEN, describe_lost_probe(rdma, text));
	rdma->probe_due = rdma->dialled;
	if (rdma->probe_due)
		loop_defer(rdma->loop, &rdma->control);
}

/* The listener answers a probe with its own, so the dialler has seen both ways work. */
void rdma_link_probed(struct rdma_link *rdma)
{
	const struct gid_row *row = &rdma->row;
	struct rmsg_link *link = rdma->link;
	struct link_path *path = &link->path;

	if (rdma->state != RDMA_LINK_PROBING || rdma->probe_due) {
		link_fail(link, RMSG_CAUSE_PROTOCOL,
			  "the peer broke the protocol: its probe came early");
		return;
	}
	rdma->state = RDMA_LINK_UP;
	rdma->was_up = true;
	rdma->probe_due = !rdma->dialled;
	text_copy(path->device, sizeof(path->device), row->device);
	path->gid = row->gid;
	path->peer_gid = rdma->peer.gid;
	path->port = row->port;
	path->gid_index = row->index;
	path->roce_version =
		row->fabric == GID_FABRIC_ROCE_V2 ? 2 : row->fabric == GID_FABRIC_ROCE_V1;
	path->mtu = rdma->mtu;
	link->can_read = rdma->device->can_expose;
	if (link->fading)
		rdma->connector->notify(rdma, RDMA_NOTICE_FADING);
	rmsg_link_up(link, MIN(rdma->own.buffer_size, rdma->peer.buffer_size) - RDMA_HEADER_SIZE);
}

/* If our probe had arrived, then the peer's own did not, and that is the cause. */
void rdma_link_peer_closed(struct rdma_link *rdma)
{
	struct rmsg_link *link = rdma->link;

	if (rdma->state == RDMA_LINK_PROBING && rdma->dialled && rdma->completed == rdma->posted)
		link_fail(link, link->cause, "%s", link->detail);
	else
		link_fail(link, RMSG_CAUSE_LINK_FAILED, "the peer closed the link");
}

void rdma_link_opened(struct rmsg_link *link)
{
	((struct rdma_link *)link->state)->open = true;
	/* For the ports that came or went while it was being made. */
	path_review_standing(link->state);
}

/* The device may fail a send for a GID that has gone before the host announces that it has. */
static void notice_lost_gid(struct rdma_link *rdma)
{
	if (!device_has_gid(rdma->device, &rdma->row))
		path_fade(rdma);
	monitor_nudge(rdma->device->host);
}

void rdma_link_completion_failed(struct rdma_link *rdma, const struct ibv_wc *completion)
{
	char text[LINK_DETAIL_MAX];

	count_up(&rdma->loop->counters, rdma_completion_errors,
		 completion->status != IBV_WC_WR_FLUSH_ERR);
	rdma->linger = false;
	if (!rdma->link)
		teardown_advance(rdma);
	if (!rdma_link_is_live(rdma))
		return;
	/* iWARP flushes a queue pair when its connection ends, and rdma_cm says why it did. */
	if (rdma->row.fabric == GID_FABRIC_IWARP && completion->status == IBV_WC_WR_FLUSH_ERR) {
		if (rdma->state != RDMA_LINK_SETTING_UP)
			link_fail(rdma->link, RMSG_CAUSE_LINK_FAILED,
				  "the peer closed the link, or its iWARP connection broke");
		return;
	}
	notice_lost_gid(rdma);
	if (!rdma->open && completion->status == IBV_WC_RETRY_EXC_ERR)
		link_fail(rdma->link, RMSG_CAUSE_RDMA_BROKEN, "%s",
			  describe_lost_probe(rdma, text));
	else
		link_fail(rdma->link,
			  rdma->was_up ? RMSG_CAUSE_LINK_FAILED : RMSG_CAUSE_RDMA_BROKEN,
			  "%s (%s: %s, vendor code 0x%x)", rdma_status_words(completion->status),
			  rdma->device->name, ibv_wc_status_str(completion->status),
			  completion->vendor_err);
}

/* The last-WQE event may come before the link is closed, and more than once. */
void rdma_link_event(struct rdma_link *rdma, enum ibv_event_type type)
{
	rdma->last_wqe |= type == IBV_EVENT_QP_LAST_WQE_REACHED;
	rdma->linger = false;
	/* A failed completion says more than the event does. */
	queue_drain(rdma->queue);
	if (!rdma->link)
		teardown_advance(rdma);
	if (!rdma_link_is_live(rdma))
		return;
	notice_lost_gid(rdma);
	link_fail(rdma->link, rdma->was_up ? RMSG_CAUSE_LINK_FAILED : RMSG_CAUSE_RDMA_BROKEN,
		  "%s has failed the queue pair: %s", rdma->device->name, ibv_event_type_str(type));
}
