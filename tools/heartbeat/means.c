#include "heartbeat/means.h"

#include <math.h>

#define SLOT_SECONDS 10

void means_add(struct means *means, double now, double value)
{
	uint32_t period = (uint32_t)(now / SLOT_SECONDS);
	struct means_slot *slot = &means->slots[period % MEANS_SLOTS];

	if (slot->period != period)
		*slot = (struct means_slot){ .period = period };
	slot->count++;
	slot->sum += value;
}

double means_over(const struct means *means, double now, unsigned int minutes)
{
	uint32_t period = (uint32_t)(now / SLOT_SECONDS);
	double sum = 0, count = 0;

	for (unsigned int i = 0; i < MEANS_SLOTS; i++) {
		const struct means_slot *slot = &means->slots[i];

		if (period - slot->period < minutes * 60 / SLOT_SECONDS) {
			sum += slot->sum;
			count += slot->count;
		}
	}
	return count > 0 ? sum / count : NAN;
}
