#include <stdlib.h>

#include "tests/sim/world/world.h"

uint32_t slots_add(struct slots *slots, void *object)
{
	uint32_t number = slots->first_free ? slots->first_free - 1 : slots->count++;

	if (slots->first_free) {
		slots->first_free = slots->slots[number].next_free;
	} else if (slots->count > slots->capacity) {
		slots->capacity = slots->count * 2;
		slots->slots = world_resize(slots->slots, slots->capacity * sizeof(struct slot));
	}
	slots->slots[number].object = object;
	return number;
}

void *slots_get(const struct slots *slots, uint32_t number)
{
	return number < slots->count ? slots->slots[number].object : NULL;
}

void slots_remove(struct slots *slots, uint32_t number)
{
	slots->slots[number] = (struct slot){ .next_free = slots->first_free };
	slots->first_free = number + 1;
}

void slots_free(struct slots *slots)
{
	free(slots->slots);
}
