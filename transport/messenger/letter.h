/* A send's descriptor, and each worker's spare ones, so that a steady stream allocates nothing. */
#ifndef TRANSPORT_MESSENGER_LETTER_H
#define TRANSPORT_MESSENGER_LETTER_H

#include <stdlib.h>

#include <rmsg/messenger.h>

#include "transport/link/region.h"
#include "transport/session/session.h"

/* So many spares are kept for good; any more only while they are being used. */
#define LETTERS_KEPT 64
/* A letter keeps its buffer for copies, up to this size. */
#define LETTER_COPY_KEPT 16384

/* A send, or a call to run on the worker in its turn among the sends. */
struct letter {
	struct send send;
	struct cds_wfcq_node node;
	struct iovec data;
	rmsg_sent_fn sent;
	rmsg_connection_fn call;
	void *arg;
	/* While it is in the inbox: the session that it is for, or 0. */
	uint64_t session;
	/* Retained, if the data is borrowed from one. */
	struct rmsg_region *region;
	uint8_t *copy;
	uint32_t copy_size;
	bool from_other_thread;
};

struct spare_letters {
	struct letter *first;
	size_t count;
	/* The fewest since the last trim: so many were not needed. */
	size_t least;
};

struct letter_store {
	struct loop *loop;
	struct spare_letters own;
	/* For other threads. Nobody waits for the flag: whoever finds it set uses the heap. */
	struct spare_letters shared;
	atomic_flag shared_busy;
	struct timer trim;
};

void letter_store_init(struct letter_store *store, struct loop *loop);
void letter_store_empty(struct letter_store *store);
/* On the worker. */
void letter_store_plan_trim(struct letter_store *store);
void letter_free(struct letter *letter);

static inline struct letter *spare_take(struct spare_letters *spares)
{
	struct letter *letter = spares->first;

	if (likely(letter)) {
		spares->first = letter->arg;
		spares->count--;
		spares->least = MIN(spares->least, spares->count);
	}
	return letter;
}

/* Returns whether there are now more than are kept for good. */
static inline bool spare_put(struct spare_letters *spares, struct letter *letter)
{
	letter->arg = spares->first;
	spares->first = letter;
	return ++spares->count > LETTERS_KEPT;
}

static inline struct letter *letter_make(struct letter_store *store, bool from_other_thread)
{
	struct letter *letter = NULL;

	if (likely(!from_other_thread)) {
		letter = spare_take(&store->own);
	} else if (!atomic_flag_test_and_set(&store->shared_busy)) {
		letter = spare_take(&store->shared);
		atomic_flag_clear(&store->shared_busy);
	}
	if (unlikely(!letter) && (letter = calloc(1, sizeof(*letter))))
		letter->from_other_thread = from_other_thread;
	return letter;
}

/* A spare is left as letter_make() must give it: no region, no call. */
static inline void letter_discard(struct letter_store *store, struct letter *letter, bool on_worker)
{
	bool surplus = false;

	if (unlikely(letter->region)) {
		letter->send.may_offer = false;
		rmsg_region_release(letter->region);
		letter->region = NULL;
	}
	if (likely(!letter->from_other_thread && letter->copy_size <= LETTER_COPY_KEPT)) {
		surplus = spare_put(&store->own, letter);
	} else if (letter->copy_size <= LETTER_COPY_KEPT &&
		   !atomic_flag_test_and_set(&store->shared_busy)) {
		letter->call = NULL;
		surplus = spare_put(&store->shared, letter);
		atomic_flag_clear(&store->shared_busy);
	} else {
		letter_free(letter);
	}
	if (surplus && on_worker && unlikely(!store->trim.armed))
		letter_store_plan_trim(store);
}

#endif
