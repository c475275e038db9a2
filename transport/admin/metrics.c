/* The counters and connections in Prometheus's text format. */
#include <inttypes.h>
#include <stdlib.h>

#include "common/error.h"
#include "common/text.h"
#include "transport/admin/command.h"

#define LABEL_MAX 1024

/* One connection. Several may have the same labels, and are then added up. */
struct row {
	char *labels;
	uint64_t queued_bytes;
};

struct page {
	FILE *out;
	char entity[LABEL_MAX];
	char messenger[LABEL_MAX];
	struct row *rows;
	size_t count;
	size_t capacity;
	bool failed;
};

/* First to printable ASCII, since a value must be UTF-8; then the format's own escapes. */
static char *label_value(char value[LABEL_MAX], const char *text)
{
	char plain[LABEL_MAX / 2];
	char *to = value;

	for (const char *at = text_escape(plain, sizeof(plain), text, strlen(text)); *at; at++) {
		if (*at == '\\' || *at == '"')
			*to++ = '\\';
		*to++ = *at;
	}
	*to = '\0';
	return value;
}

static void write_heading(FILE *out, const char *name, bool gauge, const char *help)
{
	fprintf(out, "# HELP %s %s.\n# TYPE %s %s\n", name, help, name,
		gauge ? "gauge" : "counter");
}

static void write_counter(void *arg, const char *name, uint64_t value, bool gauge, const char *help)
{
	const struct page *page = arg;
	char metric[2 * ADMIN_WORD_MAX];

	snprintf(metric, sizeof(metric), "rmsg_%s%s", name, gauge ? "" : "_total");
	write_heading(page->out, metric, gauge, help);
	fprintf(page->out, "%s{entity=\"%s\"} %" PRIu64 "\n", metric, page->entity, value);
}

static bool make_room(struct page *page)
{
	size_t capacity = MAX(2 * page->capacity, 64);
	struct row *rows;

	if (page->count < page->capacity)
		return true;
	rows = reallocarray(page->rows, capacity, sizeof(*rows));
	if (!rows)
		return false;
	page->rows = rows;
	page->capacity = capacity;
	return true;
}

static void add_row(void *arg, struct rmsg_connection *connection)
{
	struct rmsg_connection_status status = { .size = sizeof(status) };
	char transport[LABEL_MAX];
	struct page *page = arg;
	char peer[LABEL_MAX];
	char *labels;

	rmsg_connection_get_status(connection, &status);
	if (make_room(page) &&
	    asprintf(&labels,
		     "entity=\"%s\",messenger=\"%s\",peer=\"%s\",state=\"%s\",transport=\"%s\"",
		     page->entity, page->messenger, label_value(peer, status.peer_name),
		     admin_state_name(status.state), label_value(transport, status.transport)) >= 0)
		page->rows[page->count++] = (struct row){ labels, status.queued_bytes };
	else
		page->failed = true;
}

static int compare_rows(const void *a, const void *b)
{
	return strcmp(((const struct row *)a)->labels, ((const struct row *)b)->labels);
}

static void write_rows(const struct page *page, const char *metric, bool bytes, const char *help)
{
	uint64_t sum = 0;

	write_heading(page->out, metric, true, help);
	for (size_t i = 0; i < page->count; i++) {
		const struct row *row = &page->rows[i];

		sum += bytes ? row->queued_bytes : 1;
		if (i + 1 < page->count && !compare_rows(row, row + 1))
			continue;
		fprintf(page->out, "%s{%s} %" PRIu64 "\n", metric, row->labels, sum);
		sum = 0;
	}
}

static int write_page(const struct rmsg_context *context, FILE *out)
{
	struct page page = { .out = out };
	char label[ADMIN_WORD_MAX];

	label_value(page.entity, rmsg_conf_entity(context->runtime.conf));
	rmsg_context_counters(context, write_counter, &page);
	for (struct rmsg_messenger *at = context->messengers; at; at = at->next) {
		label_value(page.messenger, admin_messenger_label(at, label));
		if (rmsg_messenger_connections(at, add_row, &page))
			page.failed = true;
	}
	if (page.count) {
		qsort(page.rows, page.count, sizeof(*page.rows), compare_rows);
		write_rows(&page, "rmsg_peer_connections", false, "Connections with one peer");
		write_rows(&page, "rmsg_peer_queued_bytes", true,
			   "Bytes of sends to one peer that have not completed");
	}
	for (size_t i = 0; i < page.count; i++)
		free(page.rows[i].labels);
	free(page.rows);
	return page.failed ? -ENOMEM : 0;
}

int admin_metrics(void *arg, const char *const *args, FILE *reply, struct rmsg_error *error)
{
	(void)args;
	return write_page(arg, reply) ? error_set(error, -ENOMEM, "out of memory") : 0;
}

int rmsg_context_metrics(struct rmsg_context *context, char **text)
{
	size_t len;
	FILE *out;
	int code;

	*text = NULL;
	if (context_is_forked(context))
		return -ECHILD;
	out = open_memstream(text, &len);
	if (!out)
		return -ENOMEM;
	code = write_page(context, out);
	if (!admin_close_text(out, text) && !code)
		return 0;
	free(*text);
	*text = NULL;
	return -ENOMEM;
}
