#include "transport/messenger/letter.h"

#define TRIM_INTERVAL (2 * SECONDS)

void letter_free(struct letter *letter)
{
	free(letter->copy);
	free(letter);
}

/* Returns whether there is still a surplus. */
static bool trim(struct spare_letters *spares)
{
	for (size_t unused = spares->least; unused > LETTERS_KEPT; unused--)
		letter_free(spare_take(spares));
	spares->least = spares->count;
	return spares->count > LETTERS_KEPT;
}

static void on_trim(struct timer *timer)
{
	struct letter_store *store = container_of(timer, struct letter_store, trim);
	bool again = true;

	if (!atomic_flag_test_and_set(&store->shared_busy)) {
		again = trim(&store->shared);
		atomic_flag_clear(&store->shared_busy);
	}
	if (trim(&store->own) || again)
		letter_store_plan_trim(store);
}

void letter_store_plan_trim(struct letter_store *store)
{
	loop_timer_after(store->loop, &store->trim, TRIM_INTERVAL);
}

void letter_store_init(struct letter_store *store, struct loop *loop)
{
	store->loop = loop;
	store->trim.fire = on_trim;
}

void letter_store_empty(struct letter_store *store)
{
	struct letter *letter;

	while ((letter = spare_take(&store->own)) || (letter = spare_take(&store->shared)))
		letter_free(letter);
}
