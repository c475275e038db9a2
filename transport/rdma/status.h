#ifndef TRANSPORT_RDMA_STATUS_H
#define TRANSPORT_RDMA_STATUS_H

#include <infiniband/verbs.h>

/* What a failed completion means to an operator. Any value gives words. */
const char *rdma_status_words(enum ibv_wc_status status);

#endif
