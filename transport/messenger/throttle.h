/*
 * ms_dispatch_throttle_bytes: what one messenger's received messages may occupy, while they are
 * reassembled, held or retained. Any thread. It lives as long as any retained message.
 */
#ifndef TRANSPORT_MESSENGER_THROTTLE_H
#define TRANSPORT_MESSENGER_THROTTLE_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

#include "transport/base/rcu.h"

struct throttle_waiter {
	/* Runs on whichever thread made room, under the throttle's lock. */
	void (*wake)(struct throttle_waiter *waiter);
	struct cds_list_head entry;
	bool queued;
	uint64_t need;
	uint64_t granted;
};

struct throttle {
	uint64_t limit;
	_Atomic uint64_t used;
	/* Messages that the application holds. */
	atomic_size_t retained;
	/* The part of `used` that urgent messages took when there was no room. */
	_Atomic uint64_t overdraft;
	atomic_size_t waiting;
	atomic_size_t references;
	pthread_mutex_t lock;
	/* First come, first served, so that small messages cannot starve a large one. */
	struct cds_list_head waiters;
};

/* A limit of 0 is none. NULL if out of memory. */
struct throttle *throttle_create(uint64_t limit);
void throttle_retain(struct throttle *throttle);
void throttle_release(struct throttle *throttle);

/*
 * While the application holds nothing it is keeping up, and the others' large messages are no
 * reason to stop one that needs no memory of its own.
 */
static inline bool throttle_is_keeping_up(struct throttle *throttle)
{
	return !atomic_load_explicit(&throttle->retained, memory_order_relaxed);
}

/*
 * The application may be holding its messages until answers come, so those must get through a full
 * throttle. They have an eighth of the limit to themselves.
 */
static inline bool throttle_has_overdraft(struct throttle *throttle)
{
	return throttle->overdraft < throttle->limit / 8;
}

bool throttle_try_take(struct throttle *throttle, uint64_t bytes);
void throttle_force_take(struct throttle *throttle, uint64_t bytes);
void throttle_give(struct throttle *throttle, uint64_t bytes);

/* Asks for at least `need`. `wake` follows, perhaps at once, when it has been granted. */
void throttle_wait(struct throttle *throttle, struct throttle_waiter *waiter, uint64_t need);
/* Takes what has been granted, which may be 0. With `leave`, also gives up the place in line. */
uint64_t throttle_collect(struct throttle *throttle, struct throttle_waiter *waiter, bool leave);

#endif
