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
			      enum rmsg_policy policy, struct rmsg_error *error)
{
	struct policy *entry;

	if ((unsigned int)policy > RMSG_POLICY_STATEFUL_SERVER)
		return error_set(error, -EINVAL, "%d is no value of enum rmsg_policy", (int)policy);
	if (peer_type && (!wire_name_is_valid(peer_type, true) || strchr(peer_type, '.')))
		return error_set(error, -EINVAL,
				 "\"%s\" is no type of peer; give the part of a name before its "
				 "dot, such as osd, or NULL for every other type",
				 peer_type);
	if (messenger->started)
		return error_set(error, -EBUSY, "set the messenger's policies before starting it");
	if (!peer_type) {
		messenger->default_policy = policy;
		return 0;
	}
	entry = malloc(sizeof(*entry));
	if (!entry)
		return error_set(error, -ENOMEM, "out of memory");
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
