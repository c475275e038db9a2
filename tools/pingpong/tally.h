/* Counts numbered messages as they arrive. */
#ifndef TOOLS_PINGPONG_TALLY_H
#define TOOLS_PINGPONG_TALLY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TALLY_GAPS_MAX 64

struct counts {
	/* Distinct messages, and their bytes. */
	uint64_t received;
	uint64_t bytes;
	uint64_t duplicated;
	uint64_t reordered;
	uint64_t corrupt;
};

struct tally {
	struct counts counts;
	/* One more than the highest number seen. */
	uint64_t next;
	/* The latest runs of missing numbers. A straggler from an older one counts as a duplicate.
	 */
	struct gap {
		uint64_t from;
		uint64_t to;
	} gaps[TALLY_GAPS_MAX];
	size_t gap_count;
};

bool tally_out_of_turn(struct tally *tally, uint64_t seq);

/* Returns false for a duplicate. */
static inline bool tally_take(struct tally *tally, uint64_t seq, size_t len)
{
	if (seq == tally->next)
		tally->next++;
	else if (!tally_out_of_turn(tally, seq))
		return false;
	tally->counts.received++;
	tally->counts.bytes += len;
	return true;
}

void counts_add(struct counts *sum, const struct counts *more);

#endif
