/*
 * Incoming handshakes that have stalled must not keep out those that would finish. So while the
 * context is short of anything that a link needs, one that is only waiting for its peer gives way.
 * One that moves on, or waits for our own work, never does: a crowd of real peers is served in
 * turn.
 */
#ifndef TRANSPORT_LINK_PATIENCE_H
#define TRANSPORT_LINK_PATIENCE_H

#include "transport/base/runtime.h"

#define PATIENCE_WORDS "it stalled in its handshake while other links were short of room"

/* Starts as zeros. */
struct patience {
	struct timer look;
	struct loop *loop;
	void (*give_way)(struct patience *patience);
	/* The runtime's `shortages` at the last look. */
	unsigned int shortages;
	/* The owner sets these: a step has been made since then; it is waiting for this end. */
	bool advanced;
	bool working;
};

void patience_start(struct patience *patience, struct loop *loop,
		    void (*give_way)(struct patience *patience));
/* Harmless if it was never started. */
void patience_stop(struct patience *patience);

/* Any thread. */
static inline void patience_note_shortage(struct runtime *runtime)
{
	atomic_fetch_add_explicit(&runtime->shortages, 1, memory_order_relaxed);
}

#endif
