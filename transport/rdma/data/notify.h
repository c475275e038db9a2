/*
 * Decides which completions of a CQ wake its sleeping worker.
 *
 * A send is often signalled only so that its buffer can be reused, and a wake-up for that would
 * cost more than the send. Every send is therefore marked as solicited. For a short time after a
 * signalled send, the CQ is armed for solicited completions only, unless something waits for a send
 * or a READ. The send's completion is then polled together with the peer's answer. The time is
 * limited because no answer may come, and because Soft-RoCE does not treat a failed send as
 * solicited.
 */
#pragma once

#include "transport/base/loop.h"

struct rc_cq;
struct rc_qp;

enum rc_armed {
	RC_NOT_ARMED,
	RC_ARMED_FOR_SOLICITED,
	RC_ARMED_FOR_ALL,
};

struct rc_notify {
	enum rc_armed armed;
	/* The QPs that have a signalled request outstanding, or that are being torn down. */
	struct cds_list_head senders;
	/* The CQ may be armed for solicited completions only while this timer is armed. */
	struct timer limit;
};

void rc_notify_init(struct rc_cq *cq);
/* The QP has posted a signalled request, or its link has closed. */
void rc_notify_add_sender(struct rc_qp *qp);
void rc_notify_remove_sender(struct rc_qp *qp);
/* The QP may have begun to wait for a completion. */
void rc_notify_reconsider(struct rc_cq *cq);
/* Returns 0, or the error of ibv_req_notify_cq(). */
int rc_notify_arm(struct rc_cq *cq);
