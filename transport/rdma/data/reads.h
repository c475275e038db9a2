/* The receiver's side of a rendezvous, which fetches a message's data with RDMA READs. */
#pragma once

#include "transport/rdma/data/qp.h"

void rc_reads_init(struct rc_qp *qp);
/* Implements `read` of struct link_ops. */
void rc_reads_add(struct rmsg_link *link, struct link_read *read);
/* Finishes the READs among the QP's first `count` work requests, which have completed. */
void rc_reads_complete(struct rc_qp *qp, uint32_t count);
/* Fails the unfinished reads. Call this after destroying the verbs QP. */
void rc_reads_cancel(struct rc_qp *qp);
