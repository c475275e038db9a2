/* Timers by deadline. They are linked through themselves, so arming one cannot fail. */
#ifndef TRANSPORT_BASE_TIMER_HEAP_H
#define TRANSPORT_BASE_TIMER_HEAP_H

#include <stdbool.h>
#include <stdint.h>

struct timer {
	void (*fire)(struct timer *timer);
	uint64_t deadline;
	bool armed;
	/* A pairing heap. `before` is the parent of a first child, else the previous sibling. */
	struct timer *child;
	struct timer *sibling;
	struct timer *before;
};

/* `root` points to the earliest timer, or to NULL. */
void timer_heap_insert(struct timer **root, struct timer *timer);
void timer_heap_remove(struct timer **root, struct timer *timer);

#endif
