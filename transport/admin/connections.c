/* `messenger dump`. */
#include <time.h>

#include "common/error.h"
#include "common/text.h"
#include "transport/admin/command.h"
#include "transport/messenger/connection.h"

/* A dump looks this often, and this many times in all, for the answers to its keepalives. */
#define MEASURE_STEP (5 * MILLISECONDS)
#define MEASURE_STEPS 50

const char *admin_messenger_label(const struct rmsg_messenger *messenger,
				  char label[ADMIN_WORD_MAX])
{
	const char *prefix = messenger->site.prefix;

	if (!*prefix)
		return messenger->name;
	text_copy(label, strlen(prefix) - strlen(": ") + 1, prefix);
	return label;
}

const char *admin_state_name(enum rmsg_state state)
{
	static const char *const names[] = {
		[RMSG_STATE_CONNECTING] = "connecting",
		[RMSG_STATE_OPEN] = "open",
		[RMSG_STATE_STANDBY] = "standby",
		[RMSG_STATE_CLOSED] = "closed",
	};

	return names[state];
}

static json_t *text_or_null(const char *text)
{
	return *text ? admin_string(text) : json_null();
}

static json_t *number_if(bool applies, uint64_t number)
{
	return applies ? json_integer((json_int_t)number) : json_null();
}

static json_t *with_path(json_t *object, const struct rmsg_connection_status *status)
{
	bool rdma = *status->device;

	object = admin_with(object, "transport", text_or_null(status->transport));
	object = admin_with(object, "security", json_string(rmsg_security_name(status->security)));
	object = admin_with(object, "key_id", text_or_null(status->key_id));
	object = admin_with(object, "device", text_or_null(status->device));
	object = admin_with(object, "port", number_if(rdma, status->port));
	object = admin_with(object, "gid", text_or_null(status->gid));
	object = admin_with(object, "gid_index", number_if(rdma, status->gid_index));
	object = admin_with(object, "roce_version",
			    status->roce_version ? json_sprintf("v%u", status->roce_version) :
						   json_null());
	object = admin_with(object, "mtu", number_if(rdma, status->mtu));
	if (!rdma || status->state != RMSG_STATE_OPEN)
		return admin_with(object, "credits", json_null());
	return admin_with(object, "credits",
			  json_pack("{sI sI}", "send", (json_int_t)status->send_credits, "receive",
				    (json_int_t)status->receive_credits));
}

static json_t *with_traffic(json_t *object, const struct rmsg_connection_status *status)
{
	object = admin_with(object, "queued_bytes", number_if(true, status->queued_bytes));
	object = admin_with(object, "messages_acknowledged",
			    number_if(true, status->messages_acknowledged));
	object =
		admin_with(object, "messages_received", number_if(true, status->messages_received));
	object = admin_with(object, "round_trip_us",
			    status->round_trip_ns ? json_real((double)status->round_trip_ns / 1e3) :
						    json_null());
	object = admin_with(object, "reconnects", number_if(true, status->reconnects));
	object = admin_with(
		object, "last_cause",
		text_or_null(status->last_cause ? rmsg_cause_name(status->last_cause) : ""));
	return admin_with(object, "last_error", text_or_null(status->last_error));
}

static json_t *connection_json(struct rmsg_connection *connection)
{
	struct rmsg_connection_status status = { .size = sizeof(status) };
	char address[RMSG_ADDRESSES_MAX];
	json_t *object;

	rmsg_connection_get_status(connection, &status);
	connection_address(connection, address);
	object = json_pack("{so so so ss sb}", "peer", admin_string(status.peer_name), "nonce",
			   number_if(status.peer_nonce, status.peer_nonce), "address",
			   text_or_null(address), "state", admin_state_name(status.state),
			   "lossless", status.lossless);
	return with_traffic(with_path(object, &status), &status);
}

static void append(json_t **list, json_t *value)
{
	if (!json_array_append_new(*list, value))
		return;
	json_decref(*list);
	*list = NULL;
}

static void begin_measuring(void *arg, struct rmsg_connection *connection)
{
	(void)arg;
	connection->measuring = true;
	connection_try_signal(connection, SIGNAL_MEASURE);
}

struct dump {
	unsigned int *steps_left;
	json_t *connections;
};

static void add_connection(void *arg, struct rmsg_connection *connection)
{
	struct dump *dump = arg;

	for (; connection->measuring && *dump->steps_left; --*dump->steps_left)
		nanosleep(&(struct timespec){ .tv_nsec = MEASURE_STEP }, NULL);
	append(&dump->connections, connection_json(connection));
}

static json_t *messenger_json(struct rmsg_messenger *messenger, unsigned int *steps_left)
{
	struct dump dump = { steps_left, json_array() };
	char label[ADMIN_WORD_MAX];

	if (rmsg_messenger_connections(messenger, add_connection, &dump))
		append(&dump.connections, NULL);
	return json_pack("{so so sI so so}", "messenger",
			 admin_string(admin_messenger_label(messenger, label)), "name",
			 admin_string(messenger->name), "nonce", (json_int_t)messenger->nonce,
			 "addresses", text_or_null(messenger->addresses), "connections",
			 dump.connections);
}

/* Until it has started, a messenger belongs to the thread that is setting it up. */
static bool is_wanted(const struct rmsg_messenger *messenger, const char *only)
{
	char label[ADMIN_WORD_MAX];

	return messenger->started &&
	       (!only || !strcmp(only, admin_messenger_label(messenger, label)));
}

static int no_such_messenger(const struct rmsg_context *context, const char *name,
			     struct rmsg_error *error)
{
	char label[ADMIN_WORD_MAX];

	error_write(error, "no messenger \"%s\"; there are:", admin_quote(name, label));
	for (const struct rmsg_messenger *at = context->messengers; at; at = at->next)
		if (at->started)
			error_append(error, " %s", admin_messenger_label(at, label));
	return -ENOENT;
}

int admin_messenger_dump(void *arg, const char *const *args, FILE *reply, struct rmsg_error *error)
{
	unsigned int steps_left = MEASURE_STEPS;
	const struct rmsg_context *context = arg;
	bool found = false;
	json_t *list;

	for (struct rmsg_messenger *at = context->messengers; at; at = at->next) {
		if (is_wanted(at, args[0])) {
			peers_each(&at->peers, begin_measuring, NULL);
			found = true;
		}
	}
	if (args[0] && !found)
		return no_such_messenger(context, args[0], error);
	list = json_array();
	for (struct rmsg_messenger *at = context->messengers; at; at = at->next)
		if (is_wanted(at, args[0]))
			append(&list, messenger_json(at, &steps_left));
	return admin_reply(reply, admin_with(json_object(), "messengers", list), error);
}
