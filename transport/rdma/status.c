#include "transport/rdma/status.h"

#include "common/util.h"

/* For the kinds of queue pair and request that the library never makes. */
#define NEVER_USED(what) "the adapter blames " what ", which is not in use: suspect its firmware"

static const char *const words[] = {
	[IBV_WC_LOC_LEN_ERR] = "the peer sent more than a receive buffer holds",
	[IBV_WC_LOC_QP_OP_ERR] = "the adapter could not send: its address or route may have gone",
	[IBV_WC_LOC_EEC_OP_ERR] = NEVER_USED("a reliable-datagram operation"),
	[IBV_WC_LOC_PROT_ERR] =
		"the adapter could not reach a buffer: suspect the IOMMU, or a fork",
	[IBV_WC_WR_FLUSH_ERR] = "the queue pair had already failed",
	[IBV_WC_MW_BIND_ERR] = "the adapter could not bind a memory window",
	[IBV_WC_BAD_RESP_ERR] = "the peer's adapter gave an answer that made no sense",
	[IBV_WC_LOC_ACCESS_ERR] = "the peer tried to write to memory that is not open to it",
	[IBV_WC_REM_INV_REQ_ERR] =
		"the peer's adapter refused a send: suspect differing MTUs or buffer sizes",
	[IBV_WC_REM_ACCESS_ERR] = "the peer's adapter refused access to its memory",
	[IBV_WC_REM_OP_ERR] = "the peer's adapter could not place a send",
	[IBV_WC_RETRY_EXC_ERR] = ("the peer's adapter stopped answering: a link or switch is down, "
				  "packets are being dropped, or the peer has dropped the link"),
	[IBV_WC_RNR_RETRY_EXC_ERR] = "the peer had no receive buffer posted",
	[IBV_WC_LOC_RDD_VIOL_ERR] = NEVER_USED("a reliable-datagram domain"),
	[IBV_WC_REM_INV_RD_REQ_ERR] = NEVER_USED("a reliable-datagram request"),
	[IBV_WC_REM_ABORT_ERR] = "the peer's adapter gave up part of the way through a transfer",
	[IBV_WC_INV_EECN_ERR] = NEVER_USED("a reliable-datagram context's number"),
	[IBV_WC_INV_EEC_STATE_ERR] = NEVER_USED("a reliable-datagram context's state"),
	[IBV_WC_FATAL_ERR] = "the adapter has failed, and may need a reset: see the kernel's log",
	[IBV_WC_RESP_TIMEOUT_ERR] = "the peer's adapter did not answer in time",
	[IBV_WC_GENERAL_ERR] = "the adapter reports a fault of its own: see the kernel's log",
	[IBV_WC_TM_ERR] = NEVER_USED("tag matching"),
	[IBV_WC_TM_RNDV_INCOMPLETE] = NEVER_USED("a tag-matching rendezvous"),
};

const char *rdma_status_words(enum ibv_wc_status status)
{
	if ((size_t)status < ARRAY_SIZE(words) && words[status])
		return words[status];
	return "the adapter gave a status that this release does not know: see the kernel's log";
}
