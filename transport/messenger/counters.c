/* The counters, as the API gives them. */
#include "transport/messenger/messenger.h"

static const struct description {
	const char *name;
	bool gauge;
	const char *help;
} descriptions[COUNTER_COUNT] = {
#define X(name, gauge, help) { #name, gauge, help },
	COUNTERS(X)
#undef X
};

static uint64_t total(const struct rmsg_context *context, size_t counter)
{
	uint64_t sum = 0;

	if (counter == COUNTER_throttled_bytes)
		for (const struct rmsg_messenger *at = context->messengers; at; at = at->next)
			sum += at->throttle->used;
	if (counter == COUNTER_rdma_pinned_bytes)
		sum = context->runtime.pinned_regions;
	for (uint32_t i = 0; i < context->runtime.loop_count; i++)
		sum += context->runtime.loops[i].counters.values[counter];
	return sum;
}

void rmsg_context_counters(const struct rmsg_context *context, rmsg_counter_fn take, void *arg)
{
	for (size_t i = 0; i < COUNTER_COUNT; i++)
		take(arg, descriptions[i].name, total(context, i), descriptions[i].gauge,
		     descriptions[i].help);
}

int rmsg_context_counter(const struct rmsg_context *context, const char *name, uint64_t *value)
{
	for (size_t i = 0; i < COUNTER_COUNT; i++) {
		if (!strcmp(descriptions[i].name, name)) {
			*value = total(context, i);
			return 0;
		}
	}
	return -ENOENT;
}
