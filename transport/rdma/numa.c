#include "transport/rdma/numa.h"

#include "transport/rdma/station.h"

void numa_locate(struct rdma_device *device)
{
	uint32_t cpus = 0;

	device->node = device->host->runtime->settings.rdma.numa ?
			       platform_device_node(device->name) :
			       PLATFORM_NO_NODE;
	if (device->node != PLATFORM_NO_NODE)
		cpus = platform_node_cpus(device->node);
	/* Drivers give their first vectors to the device's own node, one to each of its CPUs. */
	device->vectors = (uint32_t)MAX(device->verbs->num_comp_vectors, 1);
	if (cpus)
		device->vectors = MIN(device->vectors, cpus);
}

void numa_place_pages(const struct rdma_device *device, void *pages, size_t size)
{
	if (device->node != PLATFORM_NO_NODE)
		platform_pages_prefer(pages, size, device->node);
}

int numa_vector(const struct rdma_device *device, uint32_t worker)
{
	return (int)(worker % device->vectors);
}

/* A worker that serves devices on two nodes belongs to neither. */
static int common_node(struct rdma_worker *worker)
{
	const struct rdma_station *station;
	int node = PLATFORM_NO_NODE;

	cds_list_for_each_entry(station, &worker->stations, entry) {
		if (node == PLATFORM_NO_NODE)
			node = station->device->node;
		else if (station->device->node != PLATFORM_NO_NODE && station->device->node != node)
			return PLATFORM_NO_NODE;
	}
	return node;
}

void numa_place_worker(struct rdma_worker *worker)
{
	int node = common_node(worker);

	if (worker->host->runtime->own_threads && node != worker->node &&
	    platform_thread_move(worker->node, node))
		worker->node = node;
}
