/* Keeping a device's buffers, interrupts and workers on its NUMA node. */
#ifndef TRANSPORT_RDMA_NUMA_H
#define TRANSPORT_RDMA_NUMA_H

#include "transport/rdma/host.h"

/* Finds the node of a device that has just been opened. */
void numa_locate(struct rdma_device *device);
/* Before the pages are first touched. */
void numa_place_pages(const struct rdma_device *device, void *pages, size_t size);
int numa_vector(const struct rdma_device *device, uint32_t worker);
/* On the worker, whenever it has gained or lost a station. */
void numa_place_worker(struct rdma_worker *worker);

#endif
