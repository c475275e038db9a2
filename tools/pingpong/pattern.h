/* The size and the bytes of each message follow from its number, so both ends know them. */
#ifndef TOOLS_PINGPONG_PATTERN_H
#define TOOLS_PINGPONG_PATTERN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A prime, so that no fragment can stand in for another. */
#define PATTERN_PERIOD 65521

struct size_range {
	uint32_t min;
	uint32_t max;
};

/* B or MIN-MAX, each with an optional K, M or G. 0 or -EINVAL. */
int size_range_parse(const char *text, struct size_range *range);
uint32_t size_range_draw(const struct size_range *range, uint64_t seq);

/* Log-uniform; of every 256 messages the first has the least size and the second the greatest. */
static inline uint32_t size_of_message(const struct size_range *range, uint64_t seq)
{
	return range->min == range->max ? range->min : size_range_draw(range, seq);
}

/*
 * Every payload is a window on one periodic sequence, so sending fills nothing in. This makes
 * enough of it for payloads of `max` bytes; checking needs none beyond a `max` of 0. The caller
 * frees it. NULL if out of memory.
 */
uint8_t *pattern_create(size_t max);

static inline size_t pattern_offset(uint64_t seq)
{
	return seq * 7919 % PATTERN_PERIOD;
}

/* Whether `data` is exactly what message `seq` should hold. */
bool pattern_matches(const uint8_t *pattern, const struct size_range *range, uint64_t seq,
		     const void *data, size_t len);

#endif
