/* The counters, in the shape of Ceph's `perf` commands. */
#include "common/error.h"
#include "transport/admin/command.h"

/* Ceph groups counters into loggers. Ours are all in one. */
#define LOGGER "rmsg"

/* Ceph's bits for a counter's type, and its priority for those worth collecting. */
#define PERF_U64 2
#define PERF_COUNTER 8
#define PERF_USEFUL 5

struct listing {
	const uint64_t *zeros;
	bool schema;
	/* NULL is all. */
	const char *only;
	json_t *counters;
};

static json_t *schema_of(const char *name, bool gauge, const char *help)
{
	return json_pack("{si ss ss ss ss si ss}", "type", PERF_U64 | (gauge ? 0 : PERF_COUNTER),
			 "metric_type", gauge ? "gauge" : "counter", "value_type", "integer",
			 "description", help, "nick", "", "priority", PERF_USEFUL, "units",
			 strstr(name, "bytes") ? "bytes" : "none");
}

static void list_one(void *arg, const char *name, uint64_t value, bool gauge, const char *help)
{
	struct listing *listing = arg;
	uint64_t zero = *listing->zeros++;

	if (listing->only && strcmp(listing->only, name) != 0)
		return;
	listing->counters = admin_with(listing->counters, name,
				       listing->schema ? schema_of(name, gauge, help) :
							 json_integer((json_int_t)(value - zero)));
}

static int list(struct rmsg_context *context, bool schema, const char *const *args, FILE *reply,
		struct rmsg_error *error)
{
	struct listing listing = { context->admin.zeros, schema, args[1], NULL };
	char shown[ADMIN_WORD_MAX];
	uint64_t value;

	if (args[0] && strcmp(args[0], LOGGER) != 0)
		return error_set(error, -ENOENT, "no logger \"%s\"; every counter is in " LOGGER,
				 admin_quote(args[0], shown));
	if (args[1] && rmsg_context_counter(context, args[1], &value))
		return error_set(error, -ENOENT, "no counter \"%s\"; 'perf schema' lists them",
				 admin_quote(args[1], shown));
	listing.counters = json_object();
	rmsg_context_counters(context, list_one, &listing);
	return admin_reply(reply, admin_with(json_object(), LOGGER, listing.counters), error);
}

int admin_perf_dump(void *arg, const char *const *args, FILE *reply, struct rmsg_error *error)
{
	return list(arg, false, args, reply, error);
}

int admin_perf_schema(void *arg, const char *const *args, FILE *reply, struct rmsg_error *error)
{
	return list(arg, true, args, reply, error);
}

static void note_zero(void *arg, const char *name, uint64_t value, bool gauge, const char *help)
{
	uint64_t **next = arg;

	(void)name, (void)help;
	*(*next)++ = gauge ? 0 : value;
}

/* The counters themselves are the workers', and whoever takes rates needs them only to rise. */
int admin_perf_reset(void *arg, const char *const *args, FILE *reply, struct rmsg_error *error)
{
	struct rmsg_context *context = arg;
	uint64_t *next = context->admin.zeros;
	char shown[ADMIN_WORD_MAX];

	if (args[0] && strcmp(args[0], "all") != 0 && strcmp(args[0], LOGGER) != 0)
		return error_set(error, -ENOENT, "no logger \"%s\"; give all or " LOGGER,
				 admin_quote(args[0], shown));
	rmsg_context_counters(context, note_zero, &next);
	return admin_reply(reply, json_pack("{ss}", "success", "perf reset all"), error);
}
