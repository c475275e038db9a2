/*
 * The credit rule and the conservation of buffers: the library's own books, read from its internal
 * structs, against what the device really holds.
 */
#include "tests/sim/run/run.h"
#include "transport/messenger/context.h"
#include "transport/rdma/station.h"

#define LINKS_MAX 512

struct survey {
	const char *name;
	size_t count;
	const struct rdma_link *live[LINKS_MAX];
};

/* Over the links of one queue. */
struct sums {
	uint32_t granted;
	/* Buffers lost by links that are still draining, whose credits still count as granted. */
	uint32_t lost;
	uint32_t private_buffers;
	uint32_t send_buffers;
};

static void check_ring(const struct survey *survey, const struct rdma_ring *ring,
		       const struct sim_census *census, uint32_t spent_on_lost)
{
	uint32_t held = census->posted + census->filling + census->completed;

	require(ring->posted == held + census->lost,
		"%s counts %u buffers posted, but the device has %u and lost %u", survey->name,
		ring->posted, held, census->lost);
	require(ring->granted <= held + spent_on_lost,
		"the credit rule is broken: %s has granted %u credits on %u buffers", survey->name,
		ring->granted - spent_on_lost, held);
}

static void add_link(struct survey *survey, const struct rdma_link *rdma, struct sums *sums)
{
	sums->granted += rdma->granted;
	sums->send_buffers += rdma->buffers_held;
	sums->private_buffers += rdma->private_ring.posted + rdma->private_buffers.count;
	if (!rdma->qp)
		return;
	sums->lost += sim_qp_counts(rdma->qp)->lost;
	if (!rdma->queue->srq)
		check_ring(survey, rdma->ring, sim_qp_census(rdma->qp), 0);
	if (rdma_link_is_live(rdma) && survey->count < LINKS_MAX)
		survey->live[survey->count++] = rdma;
}

/* Returns the send buffers that its links hold. */
static uint32_t check_queue(struct survey *survey, const struct rdma_queue *queue)
{
	uint32_t found = queue->pool.free.count + queue->ring.posted;
	struct sums sums = { 0 };

	for (uint32_t slot = 0, left = queue->link_count; left; slot++) {
		if (queue->slots[slot]) {
			add_link(survey, queue->slots[slot], &sums);
			left--;
		}
	}
	for (const struct rdma_chunk *chunk = queue->pool.chunks; chunk; chunk = chunk->next)
		found += chunk->home.count;
	require(found + sums.private_buffers == queue->pool.count,
		"%s can account for %u of its %u receive buffers", survey->name,
		found + sums.private_buffers, queue->pool.count);
	if (queue->srq) {
		const struct sim_census *census = sim_srq_census(queue->srq);

		require(sums.granted == queue->ring.granted,
			"the links of %s hold %u credits, but their SRQ counts %u", survey->name,
			sums.granted, queue->ring.granted);
		require(census->lost <= sums.lost + doubt_count(&queue->doubt),
			"%s has lost %u buffers, and doubts only %u", survey->name,
			census->lost - sums.lost, doubt_count(&queue->doubt));
		check_ring(survey, &queue->ring, census, sums.lost);
	}
	return sums.send_buffers;
}

static void check_daemon(struct survey *survey, const struct daemon *daemon)
{
	const struct rdma_host *host = daemon->context->rdma;
	const struct rdma_station *station;

	survey->name = daemon->node->name;
	require(host->pinned <= host->runtime->settings.rdma.memory_limit,
		"%s pins more than ms_async_rdma_memory_limit", survey->name);
	cds_list_for_each_entry(station, &host->workers[0].stations, entry) {
		uint32_t found = station->send_pool.free.count;
		const struct rdma_queue *queue;

		cds_list_for_each_entry(queue, &station->queues, entry)
			found += check_queue(survey, queue);
		require(found == station->send_pool.count,
			"%s can account for %u of its %u send buffers", survey->name, found,
			station->send_pool.count);
	}
}

/* What the sender believes that it may send, and has sent, is within what the receiver granted. */
static void check_pair(const struct rdma_link *sender, const struct rdma_link *receiver)
{
	uint64_t in_flight = sim_qp_counts(sender->qp)->sent - sim_qp_counts(receiver->qp)->arrived;

	require(sender->credits + in_flight <= receiver->granted,
		"the credit rule is broken: %u credits and %lu frames in flight, of %u granted",
		sender->credits, (unsigned long)in_flight, receiver->granted);
}

void credits_check(void)
{
	static struct survey survey;

	survey.count = 0;
	for (size_t i = 0; i < run.node_count; i++)
		if (run.nodes[i].daemon)
			check_daemon(&survey, run.nodes[i].daemon);
	for (size_t i = 0; i < survey.count; i++)
		for (size_t j = 0; j < survey.count; j++)
			if (survey.live[i]->peer.psn == survey.live[j]->own.psn &&
			    survey.live[i]->peer.tag == survey.live[j]->own.tag)
				check_pair(survey.live[i], survey.live[j]);
}

bool credits_are_home(const struct daemon *daemon)
{
	static const char *const gauges[] = { "connections", "rdma_qps", "rdma_links_draining",
					      "rdma_credits_committed" };

	for (size_t i = 0; i < ARRAY_SIZE(gauges); i++) {
		uint64_t value;

		require(!rmsg_context_counter(daemon->context, gauges[i], &value),
			"there is no counter %s", gauges[i]);
		if (value)
			return false;
	}
	return true;
}
