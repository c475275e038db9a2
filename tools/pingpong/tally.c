#include "pingpong/tally.h"

#include <string.h>

static void remove_gap(struct tally *tally, size_t at)
{
	tally->gap_count--;
	memmove(&tally->gaps[at], &tally->gaps[at + 1],
		(tally->gap_count - at) * sizeof(tally->gaps[0]));
}

static void add_gap(struct tally *tally, uint64_t from, uint64_t to)
{
	if (from == to)
		return;
	if (tally->gap_count == TALLY_GAPS_MAX)
		remove_gap(tally, 0);
	tally->gaps[tally->gap_count++] = (struct gap){ from, to };
}

bool tally_out_of_turn(struct tally *tally, uint64_t seq)
{
	if (seq > tally->next) {
		add_gap(tally, tally->next, seq);
		tally->next = seq + 1;
		return true;
	}
	for (size_t i = 0; i < tally->gap_count; i++) {
		struct gap gap = tally->gaps[i];

		if (seq < gap.from || seq >= gap.to)
			continue;
		remove_gap(tally, i);
		add_gap(tally, gap.from, seq);
		add_gap(tally, seq + 1, gap.to);
		tally->counts.reordered++;
		return true;
	}
	tally->counts.duplicated++;
	return false;
}

void counts_add(struct counts *sum, const struct counts *more)
{
	sum->received += more->received;
	sum->bytes += more->bytes;
	sum->duplicated += more->duplicated;
	sum->reordered += more->reordered;
	sum->corrupt += more->corrupt;
}
