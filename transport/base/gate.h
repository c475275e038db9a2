/*
 * Lets any thread hand work to an object until the object closes. Once gate_close() returns, all
 * that was handed in is visible, and no more can be.
 */
#ifndef TRANSPORT_BASE_GATE_H
#define TRANSPORT_BASE_GATE_H

#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>

#define GATE_CLOSED 1U
#define GATE_VISITOR 2U

struct gate {
	atomic_uint state;
};

static inline void gate_leave(struct gate *gate)
{
	atomic_fetch_sub(&gate->state, GATE_VISITOR);
}

/* Between this and gate_leave(), do nothing that waits or calls back. */
static inline bool gate_enter(struct gate *gate)
{
	unsigned int state = atomic_load(&gate->state);

	while (!(state & GATE_CLOSED))
		if (atomic_compare_exchange_weak(&gate->state, &state, state + GATE_VISITOR))
			return true;
	return false;
}

/* Returns whether this call is the one that closed it. */
static inline bool gate_close(struct gate *gate)
{
	bool first = !(atomic_fetch_or(&gate->state, GATE_CLOSED) & GATE_CLOSED);

	while (atomic_load(&gate->state) != GATE_CLOSED)
		sched_yield();
	return first;
}

#endif
