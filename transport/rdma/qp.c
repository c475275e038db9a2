/* Making a queue pair, and taking it through its states. */
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "transport/rdma/station.h"

/* Enough for a small message with all of its headers. Devices refuse more than they can do. */
static const uint32_t inline_sizes[] = { 192, 96, 32, 0 };

/* 4.096 µs << 14 is 67 ms. Six retries fail a dead path in half a second; 7 is for ever. */
#define ACK_TIMEOUT 14
#define RETRY_COUNT 6
/* Credits rule out RNR, but if a peer overruns, the others must not fail meanwhile. 12 is 0.64 ms.
 */
#define RNR_RETRY_FOR_EVER 7
#define RNR_TIMER 12
#define HOP_LIMIT 64
#define PSN_MASK 0xffffffU

static int create(struct rdma_link *rdma)
{
	const struct rdma_queue *queue = rdma->queue;
	int code = -EINVAL;

	for (size_t i = 0; i < ARRAY_SIZE(inline_sizes) && code; i++) {
		/* An event carries this to the first loop, which must not touch the link itself. */
		uintptr_t context = rdma->loop->index << RDMA_TAG_BITS | rdma->own.tag;
		struct ibv_qp_init_attr init = {
			.qp_context = (void *)context,
			.send_cq = queue->cq,
			.recv_cq = queue->cq,
			.srq = queue->srq,
			/* One more, for the marker of a teardown. */
			.cap = { .max_send_wr = queue->station->send_queue_len + 1,
				 .max_recv_wr = queue->srq ? 0 : RDMA_PRIVATE_DEPTH,
				 .max_send_sge = 1,
				 .max_recv_sge = !queue->srq,
				 .max_inline_data = inline_sizes[i] },
			.qp_type = IBV_QPT_RC,
		};

		/* Some providers refuse without saying why. */
		errno = EINVAL;
		rdma->qp = ibv_create_qp(rdma->device->pd, &init);
		code = rdma->qp ? 0 : verbs_errno(0);
		rdma->max_inline = init.cap.max_inline_data;
	}
	return code;
}

static int to_init(const struct rdma_link *rdma)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .qp_access_flags =
					    rdma->device->can_expose ? IBV_ACCESS_REMOTE_READ : 0,
				    .pkey_index = rdma->pkey_index,
				    .port_num = rdma->row.port };
	int partition = rdma->row.fabric == GID_FABRIC_IWARP ? 0 : IBV_QP_PKEY_INDEX;
	int code = ibv_modify_qp(rdma->qp, &attr,
				 IBV_QP_STATE | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS | partition);

	return code ? verbs_errno(code) : 0;
}

int qp_create(struct rdma_link *rdma, struct rmsg_error *error)
{
	struct rdma_endpoint *own = &rdma->own;
	int code = station_attach(rdma, error);

	if (code)
		return code;
	rdma->in_flight =
		calloc(rdma->queue->station->send_queue_len, sizeof(struct rdma_buffer *));
	code = rdma->in_flight ? create(rdma) : -ENOMEM;
	if (!code) {
		count_up(&rdma->loop->counters, rdma_qps, 1);
		own->qp_number = rdma->qp->qp_num;
		code = to_init(rdma);
	}
	if (!code) {
		own->credits = (uint16_t)credits_grant(rdma);
		code = own->credits < rdma->target ? -ENOBUFS : 0;
	}
	if (code) {
		error_write(error, "making a queue pair on %s: %s", rdma->device->name,
			    strerror(-code));
		memory_explain(rdma->device->host, code, error);
		return code;
	}
	own->gid = rdma->row.gid;
	own->psn = (uint32_t)loop_random(rdma->loop) & PSN_MASK;
	own->buffer_size = rdma->loop->runtime->settings.rdma.buffer_size;
	own->mtu = capped_mtu(&rdma->loop->runtime->settings.rdma, rdma->row.mtu);
	own->lid = rdma->row.lid;
	return 0;
}

/*
 * A device derives neither the SL nor the traffic class from the other, so both are set. There is a
 * GRH on InfiniBand too: a node of another fabric with the same LID then drops the packet.
 */
static struct ibv_ah_attr address_of_peer(const struct rdma_link *rdma)
{
	const struct rdma_settings *settings = &rdma->loop->runtime->settings.rdma;
	bool infiniband = rdma->row.fabric == GID_FABRIC_INFINIBAND;
	struct ibv_ah_attr address = {
		.grh = { .sgid_index = (uint8_t)rdma->row.index,
			 .hop_limit = infiniband ? 1 : HOP_LIMIT,
			 .traffic_class = settings->traffic_class },
		.dlid = infiniband ? rdma->peer.lid : 0,
		.sl = settings->sl,
		.is_global = 1,
		.port_num = rdma->row.port,
	};

	memcpy(address.grh.dgid.raw, rdma->peer.gid.bytes, sizeof(address.grh.dgid.raw));
	return address;
}

int qp_connect(const struct rdma_link *rdma, struct rmsg_error *error)
{
	const struct ibv_ah_attr address = address_of_peer(rdma);

	return qp_connect_to(rdma, &address, error);
}

int qp_connect_to(const struct rdma_link *rdma, const struct ibv_ah_attr *address,
		  struct rmsg_error *error)
{
	struct ibv_qp_attr receiving = {
		.qp_state = IBV_QPS_RTR,
		.path_mtu = (enum ibv_mtu)(IBV_MTU_256 + __builtin_ctz(rdma->mtu / 256U)),
		.dest_qp_num = rdma->peer.qp_number,
		.rq_psn = rdma->peer.psn,
		.max_dest_rd_atomic = rdma->device->can_expose ? RDMA_READS_MAX : 0,
		.min_rnr_timer = RNR_TIMER,
		.ah_attr = *address,
	};
	struct ibv_qp_attr sending = {
		.qp_state = IBV_QPS_RTS,
		.sq_psn = rdma->own.psn,
		.max_rd_atomic = rdma->device->can_expose ? RDMA_READS_MAX : 0,
		.timeout = ACK_TIMEOUT,
		.retry_cnt = RETRY_COUNT,
		.rnr_retry = RNR_RETRY_FOR_EVER,
	};
	char own[IP_TEXT_MAX];
	char peer[IP_TEXT_MAX];
	int code = ibv_modify_qp(rdma->qp, &receiving,
				 IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
					 IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
					 IBV_QP_MIN_RNR_TIMER);

	if (!code)
		code = ibv_modify_qp(rdma->qp, &sending,
				     IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT |
					     IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
					     IBV_QP_MAX_QP_RD_ATOMIC);
	if (!code)
		return 0;
	code = verbs_errno(code);
	return error_set(error, code,
			 "%s answers, but %s finds no RDMA path from %s to %s (%s). Check that the "
			 "two GIDs are on one network, or routed",
			 rdma->connector->carrier, rdma->device->name,
			 ip_format(&rdma->row.gid, own), ip_format(&rdma->peer.gid, peer),
			 strerror(-code));
}
