#include "transport/messenger/message.h"

#include <stdlib.h>

#include "common/util.h"

/* A data segment of this size or more starts on a page, as direct I/O wants. */
#define ALIGNED_DATA_MIN 16384
#define DATA_ALIGNMENT 4096

struct stored_message {
	struct rmsg_message message;
	atomic_size_t references;
	uint8_t bytes[];
};

static struct stored_message *stored_of(const struct rmsg_message *message)
{
	return container_of(message, struct stored_message, message);
}

struct rmsg_message *message_create(struct throttle *throttle, const struct wire_header *header)
{
	size_t slack = header->len[2] >= ALIGNED_DATA_MIN ? DATA_ALIGNMENT - 1 : 0;
	struct stored_message *stored = malloc(sizeof(*stored) + slack + wire_header_total(header));
	uintptr_t data;

	if (!stored) {
		throttle_give(throttle, message_cost(header));
		return NULL;
	}
	data = (uintptr_t)stored->bytes + header->len[0] + header->len[1];
	stored->message = (struct rmsg_message){
		.header = *header,
		.bytes = stored->bytes + (-data & slack),
		.allocated = true,
		.account = throttle,
	};
	atomic_init(&stored->references, 1);
	return &stored->message;
}

void message_drop(struct rmsg_message *message)
{
	struct throttle *throttle = message->account;
	uint64_t cost = message_cost(&message->header);

	if (atomic_fetch_sub(&stored_of(message)->references, 1) != 1)
		return;
	free(stored_of(message));
	throttle_give(throttle, cost);
}

int rmsg_message_retain(const struct rmsg_message *message, struct rmsg_message **kept)
{
	struct throttle *throttle = message->account;

	if (message->allocated) {
		atomic_fetch_add(&stored_of(message)->references, 1);
		*kept = &stored_of(message)->message;
	} else {
		if (!message->prepaid)
			throttle_force_take(throttle, message_cost(&message->header));
		((struct rmsg_message *)message)->prepaid = false;
		*kept = message_create(throttle, &message->header);
		if (!*kept)
			return -ENOMEM;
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
	return message->header.lane + RMSG_PRIORITY_LOW;
}

uint64_t rmsg_message_tid(const struct rmsg_message *message)
{
	return message->header.tid;
}

static const void *segment(const struct rmsg_message *message, unsigned int index, size_t *len)
{
	const uint8_t *at = message->bytes;

	for (unsigned int before = 0; before < index; before++)
		at += message->header.len[before];
	if (len)
		*len = message->header.len[index];
	return at;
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
