#include "transport/rdma/data/qp.h"

#include <stdio.h>

#include "common/text.h"
#include "transport/base/state.h"
#include "transport/rdma/data/stall.h"

#define OR_CLOSE(states) ((states) | STATE_BIT(RC_QP_LINGERING))

static const struct state_info qp_states[] = {
	[RC_QP_SETUP] = { "set-up", STATE_BIT(RC_QP_CONNECTING) | STATE_BIT(RC_QP_DESTROYING) },
	[RC_QP_CONNECTING] = { "connecting", OR_CLOSE(STATE_BIT(RC_QP_PROBING)) },
	[RC_QP_PROBING] = { "probing", OR_CLOSE(STATE_BIT(RC_QP_UP)) },
	[RC_QP_UP] = { "up", OR_CLOSE(STATE_BIT(RC_QP_OPEN)) },
	[RC_QP_OPEN] = { "open", STATE_BIT(RC_QP_LINGERING) },
	[RC_QP_LINGERING] = { "lingering", STATE_BIT(RC_QP_DRAINING) },
	[RC_QP_DRAINING] = { "draining", STATE_BIT(RC_QP_DESTROYING) },
	[RC_QP_DESTROYING] = { "destroying", 0 },
};

void rc_qp_set_state(struct rc_qp *qp, enum rc_qp_state state)
{
	assert_transition(qp_states, qp->state, state);
	assert(!qp->link == (state >= RC_QP_LINGERING));
	/* A job may be choosing the device, but not once the QP has a CQ. */
	log_write(&qp->loop->runtime->log, RMSG_LOG_DEBUG, "QP %u on %s: %s -> %s",
		  qp->own.qp_number, qp->cq ? qp->device->name : "no device",
		  qp_states[qp->state].name, qp_states[state].name);
	qp->state = state;
}

bool rc_qp_is_confined(const struct rc_qp *qp)
{
	return qp->device->driver->is_software && qp->path.entry.port_is_foreign;
}

const char *rc_qp_describe_lost_probe(const struct rc_qp *qp, char text[LINK_DETAIL_MAX])
{
	static const char *const suspects_on[] = {
		[GID_FABRIC_INFINIBAND] =
			"ports on different fabrics, or partitions in which neither "
			"is a full member",
		[GID_FABRIC_ROCE_V1] = "a smaller MTU on the way, or GIDs on different networks",
		[GID_FABRIC_ROCE_V2] =
			"a smaller MTU on the way, a filter on UDP port 4791, or GIDs "
			"on different networks",
		[GID_FABRIC_IWARP] = "a smaller MTU on the way",
	};
	const struct gid_entry *entry = &qp->path.entry;
	const char *suspects = suspects_on[entry->fabric];
	char own[IP_TEXT_MAX];
	char peer[IP_TEXT_MAX];

	if (rc_qp_is_confined(qp))
		suspects = "the container: Soft-RoCE works only in the host's network namespace";
	snprintf(text, LINK_DETAIL_MAX,
		 "%s answers, but RDMA does not: a probe of %u bytes did not cross between %s "
		 "(%s, %s) and %s. Suspect %s",
		 qp->connector->name, qp->path.mtu, ip_format(&entry->gid, own), entry->device,
		 gid_fabric_name(entry->fabric), ip_format(&qp->peer.gid, peer), suspects);
	return text;
}

void rc_qp_start_probing(struct rc_qp *qp)
{
	char text[LINK_DETAIL_MAX];

	rc_qp_set_state(qp, RC_QP_PROBING);
	qp->send.credits = qp->peer.credits;
	link_expect(qp->link, RMSG_CAUSE_RDMA_BROKEN, rc_qp_describe_lost_probe(qp, text));
	qp->send.probe_due = qp->dialed;
	if (qp->dialed)
		loop_defer(qp->loop, &qp->send.control);
	rc_stall_begin_probing(qp);
}

void rc_qp_probe_received(struct rc_qp *qp)
{
	const struct gid_entry *entry = &qp->path.entry;
	struct rmsg_link *link = qp->link;

	rc_qp_set_state(qp, RC_QP_UP);
	/* The listener answers with its own probe, so the dialer sees both directions work. */
	qp->send.probe_due = !qp->dialed;
	rc_stall_probe_received(qp);
	text_copy(link->path.device, sizeof(link->path.device), entry->device);
	link->path.gid = entry->gid;
	link->path.peer_gid = qp->peer.gid;
	link->path.port = entry->port;
	link->path.gid_index = entry->index;
	link->path.roce_version =
		entry->fabric == GID_FABRIC_ROCE_V2 ? 2 : entry->fabric == GID_FABRIC_ROCE_V1;
	link->path.mtu = qp->path.mtu;
	link->can_read = qp->device->can_read;
	link->has_windows = qp->device->has_windows;
	link->can_gather = rc_device_can_gather(qp->device);
	link->must_check_reads = qp->device->driver->truncates_reads;
	if (link->migrating)
		qp->connector->notify(qp, WIRE_NOTICE_MIGRATING);
	rmsg_link_up(link, MIN(qp->own.buffer_size, qp->peer.buffer_size) - WIRE_SEND_HEADER_SIZE);
}

void rc_qp_migrate(struct rc_qp *qp)
{
	if (!rc_qp_is_live(qp) || qp->link->migrating)
		return;
	if (qp->state >= RC_QP_UP)
		qp->connector->notify(qp, WIRE_NOTICE_MIGRATING);
	link_reconsider(qp->link, true);
}

bool rc_qp_stop(const struct rc_qp *qp)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };

	return !ibv_modify_qp(qp->verbs, &attr, IBV_QP_STATE);
}

void rc_qp_abort(struct rc_qp *qp, const char *purpose)
{
	if (qp->state >= RC_QP_DRAINING)
		return;
	rc_qp_migrate(qp);
	qp->teardown.aborted = true;
	if (!qp->teardown.stopped)
		qp->teardown.stopped = rc_qp_stop(qp);
	rc_qp_fail(qp, RMSG_CAUSE_LINK_FAILED, "this end aborted the link to %s", purpose);
}
