/* How a messenger treats each type of peer. */
#include <stdlib.h>

#include "common/error.h"
#include "common/text.h"
#include "transport/messenger/messenger.h"
#include "transport/wire/hello.h"

struct policy {
	char type[RMSG_NAME_MAX];
	enum rmsg_policy policy;
	struct policy *next;
};

int rmsg_messenger_set_policy(struct rmsg_messenger *messenger, const char *peer_type,
			      enum rmsg_policy policy)
{
	struct policy *entry;

	if ((unsigned int)policy > RMSG_POLICY_STATEFUL_SERVER ||
	    (peer_type && (!wire_name_is_valid(peer_type, true) || strchr(peer_type, '.'))))
		return -EINVAL;
	if (messenger->started)
		return -EBUSY;
	if (!peer_type) {
		messenger->default_policy = policy;
		return 0;
	}
	entry = malloc(sizeof(*entry));
	if (!entry)
		return -ENOMEM;
	text_copy(entry->type, sizeof(entry->type), peer_type);
	entry->policy = policy;
	entry->next = messenger->policies;
	messenger->policies = entry;
	return 0;
}

enum rmsg_policy messenger_policy(const struct rmsg_messenger *messenger, const char *name)
{
	for (const struct policy *at = messenger->policies; at; at = at->next)
		if (wire_name_matches(name, at->type))
			return at->policy;
	return messenger->default_policy;
}

enum wire_mode policy_mode(enum rmsg_policy policy)
{
	if (policy == RMSG_POLICY_LOSSLESS_PEER)
		return WIRE_MODE_SYMMETRIC;
	return policy == RMSG_POLICY_LOSSLESS_CLIENT || policy == RMSG_POLICY_STATEFUL_SERVER ?
		       WIRE_MODE_LOSSLESS :
		       WIRE_MODE_LOSSY;
}

void policies_free(struct rmsg_messenger *messenger)
{
	for (struct policy *at = messenger->policies, *next; at; at = next) {
		next = at->next;
		free(at);
	}
}
