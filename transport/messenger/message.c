#include "transport/messenger/message.h"

#include <stdlib.h>

#include <rmsg/request.h>

#include "common/util.h"

static struct stored_message *store(const struct wire_header *header, struct region_pool *pool,
				    const struct rmsg_placement *placed)
{
	size_t size = sizeof(struct stored_message) + header->len[0] + header->len[1];
	struct rmsg_region *region = placed ? region_retain(placed->region) : NULL;
	struct stored_message *stored;
	bool in_annex;

	if (!placed && pool && !(region = region_alloc(pool, header->len[2])))
		return NULL;
	in_annex = !placed && region && size <= REGION_ANNEX_SIZE;
	stored = in_annex ? region->annex : malloc(size + (region ? 0 : header->len[2]));
	if (!stored) {
		rmsg_region_release(region);
		return NULL;
	}
	*stored = (struct stored_message){
		.message = { .header = *header, .bytes = stored->bytes, .allocated = true },
		.references = 1,
		.region = region,
		.in_annex = in_annex,
	};
	stored->message.data =
		region ? region->bytes : stored->bytes + header->len[0] + header->len[1];
	if (placed) {
		stored->message.data = placed->data;
		stored->released = placed->released;
		stored->released_arg = placed->released_arg;
	}
	return stored;
}

struct rmsg_message *message_create(struct throttle *throttle, const struct wire_header *header,
				    struct region_pool *pool, const struct rmsg_placement *placed)
{
	struct stored_message *stored = store(header, pool, placed);

	if (stored) {
		stored->message.account = throttle;
		return &stored->message;
	}
	throttle_give(throttle, message_cost(header));
	if (placed && placed->released)
		placed->released(placed->released_arg);
	return NULL;
}

void message_hold(struct rmsg_message *message)
{
	atomic_fetch_add(&stored_of(message)->references, 1);
}

void message_drop(struct rmsg_message *message)
{
	struct stored_message *stored = stored_of(message);
	struct rmsg_region *region = stored->region;
	struct throttle *throttle = message->account;
	uint64_t cost = message_cost(&message->header);

	if (atomic_fetch_sub(&stored->references, 1) != 1)
		return;
	if (message->overdrawn)
		throttle->overdraft -= cost;
	if (stored->released)
		stored->released(stored->released_arg);
	if (!stored->in_annex)
		free(stored);
	rmsg_region_release(region);
	throttle_give(throttle, cost);
}

int rmsg_message_retain(const struct rmsg_message *message, struct rmsg_message **kept)
{
	struct throttle *throttle = message->account;

	if (message->allocated) {
		*kept = &stored_of(message)->message;
		message_hold(*kept);
	} else {
		if (!message->prepaid)
			throttle_force_take(throttle, message_cost(&message->header));
		((struct rmsg_message *)message)->prepaid = false;
		*kept = message_create(throttle, &message->header, NULL, NULL);
		if (!*kept)
			return -ENOMEM;
		(*kept)->overdrawn = message->overdrawn;
		if (message->overdrawn)
			throttle->overdraft += message_cost(&message->header);
		memcpy((*kept)->bytes, message->bytes, wire_header_total(&message->header));
	}
	atomic_fetch_add(&throttle->retained, 1);
	throttle_retain(throttle);
	return 0;
}

void rmsg_message_release(struct rmsg_message *message)
{
	struct throttle *throttle;

	if (!message)
		return;
	throttle = message->account;
	atomic_fetch_sub(&throttle->retained, 1);
	message_drop(message);
	throttle_release(throttle);
}

uint16_t rmsg_message_type(const struct rmsg_message *message)
{
	return message->header.type;
}

enum rmsg_priority rmsg_message_priority(const struct rmsg_message *message)
{
	return priority_of_lane(message->header.lane);
}

uint64_t rmsg_message_tid(const struct rmsg_message *message)
{
	return message->header.tid;
}

bool rmsg_message_is_request(const struct rmsg_message *message)
{
	return message->header.role == WIRE_REQUEST;
}

struct rmsg_region *rmsg_message_region(const struct rmsg_message *message)
{
	return message->allocated ? stored_of(message)->region : NULL;
}

static const void *segment(const struct rmsg_message *message, unsigned int index, size_t *len)
{
	if (len)
		*len = message->header.len[index];
	return index == 2 ? message->data : message->bytes + (index ? message->header.len[0] : 0);
}

const void *rmsg_message_front(const struct rmsg_message *message, size_t *len)
{
	return segment(message, 0, len);
}

const void *rmsg_message_middle(const struct rmsg_message *message, size_t *len)
{
	return segment(message, 1, len);
}

const void *rmsg_message_data(const struct rmsg_message *message, size_t *len)
{
	return segment(message, 2, len);
}
