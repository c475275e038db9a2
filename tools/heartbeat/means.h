/* Means over the last 1 to 15 minutes, kept in slots of ten seconds. */
#ifndef TOOLS_HEARTBEAT_MEANS_H
#define TOOLS_HEARTBEAT_MEANS_H

#include <stdint.h>

#define MEANS_SLOTS 90

struct means {
	struct means_slot {
		/* Which ten seconds of the clock it holds. */
		uint32_t period;
		uint32_t count;
		double sum;
	} slots[MEANS_SLOTS];
};

void means_add(struct means *means, double now, double value);
/* NAN if there was no value in that time. */
double means_over(const struct means *means, double now, unsigned int minutes);

#endif
