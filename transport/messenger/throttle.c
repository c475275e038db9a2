#include "transport/messenger/throttle.h"

#include <stdlib.h>

#include "common/util.h"

/* A grant covers a run of small messages, so that each does not cost a round trip. */
#define GRANT_BYTES UINT64_C(262144)

struct throttle *throttle_create(uint64_t limit)
{
	struct throttle *throttle = calloc(1, sizeof(*throttle));

	if (!throttle)
		return NULL;
	throttle->limit = limit ? limit : INT64_MAX;
	throttle->references = 1;
	pthread_mutex_init(&throttle->lock, NULL);
	CDS_INIT_LIST_HEAD(&throttle->waiters);
	return throttle;
}

void throttle_retain(struct throttle *throttle)
{
	atomic_fetch_add(&throttle->references, 1);
}

void throttle_release(struct throttle *throttle)
{
	if (!throttle || atomic_fetch_sub(&throttle->references, 1) != 1)
		return;
	pthread_mutex_destroy(&throttle->lock);
	free(throttle);
}

/* A message over half the limit needs only half of it free, or it might wait for ever. */
static bool take(struct throttle *throttle, uint64_t bytes)
{
	uint64_t counted = MIN(bytes, throttle->limit / 2);
	uint64_t used = atomic_load(&throttle->used);

	while (used + counted <= throttle->limit)
		if (atomic_compare_exchange_weak(&throttle->used, &used, used + bytes))
			return true;
	return false;
}

bool throttle_try_take(struct throttle *throttle, uint64_t bytes)
{
	return !atomic_load(&throttle->waiting) && take(throttle, bytes);
}

void throttle_force_take(struct throttle *throttle, uint64_t bytes)
{
	atomic_fetch_add(&throttle->used, bytes);
}

static void dequeue(struct throttle *throttle, struct throttle_waiter *waiter)
{
	cds_list_del(&waiter->entry);
	waiter->queued = false;
	atomic_fetch_sub(&throttle->waiting, 1);
}

static void serve(struct throttle *throttle)
{
	while (!cds_list_empty(&throttle->waiters)) {
		struct throttle_waiter *waiter =
			cds_list_first_entry(&throttle->waiters, struct throttle_waiter, entry);
		uint64_t bytes = MAX(waiter->need, MIN(GRANT_BYTES, throttle->limit / 8));

		if (!take(throttle, bytes))
			return;
		waiter->granted = bytes;
		dequeue(throttle, waiter);
		waiter->wake(waiter);
	}
}

/* Either this sees the waiter, or the waiter's own serve() sees the room. */
void throttle_give(struct throttle *throttle, uint64_t bytes)
{
	if (!bytes)
		return;
	atomic_fetch_sub(&throttle->used, bytes);
	if (!atomic_load(&throttle->waiting))
		return;
	pthread_mutex_lock(&throttle->lock);
	serve(throttle);
	pthread_mutex_unlock(&throttle->lock);
}

void throttle_wait(struct throttle *throttle, struct throttle_waiter *waiter, uint64_t need)
{
	pthread_mutex_lock(&throttle->lock);
	waiter->need = need;
	waiter->queued = true;
	cds_list_add_tail(&waiter->entry, &throttle->waiters);
	atomic_fetch_add(&throttle->waiting, 1);
	serve(throttle);
	pthread_mutex_unlock(&throttle->lock);
}

uint64_t throttle_collect(struct throttle *throttle, struct throttle_waiter *waiter, bool leave)
{
	uint64_t granted;

	pthread_mutex_lock(&throttle->lock);
	granted = waiter->granted;
	waiter->granted = 0;
	if (leave && waiter->queued) {
		dequeue(throttle, waiter);
		serve(throttle);
	}
	pthread_mutex_unlock(&throttle->lock);
	return granted;
}
