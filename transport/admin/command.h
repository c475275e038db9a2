/* The table of commands, and what the built-in ones share. */
#ifndef TRANSPORT_ADMIN_COMMAND_H
#define TRANSPORT_ADMIN_COMMAND_H

#include <jansson.h>

#include <rmsg/connection.h>

#include "transport/messenger/messenger.h"

#define ADMIN_WORD_MAX 64

struct admin_parameters {
	size_t count;
	/* The first `required` must be given. */
	size_t required;
	char names[RMSG_ADMIN_PARAMETERS_MAX][ADMIN_WORD_MAX];
};

/* Steps through the built-in commands and then the daemon's. Start it as { .context = context }. */
struct admin_cursor {
	struct rmsg_context *context;
	size_t index;
	const struct admin_entry *entry;
	const struct rmsg_admin_command *command;
	void *arg;
};

/* registry.c */

bool admin_next(struct admin_cursor *cursor);
/* 0 or -EINVAL. `text` may be NULL. */
int admin_read_parameters(const char *text, struct admin_parameters *parameters);

/* reply.c */

/* A JSON string of any bytes. Those that are not UTF-8 are written as \xNN. */
json_t *admin_string(const char *text);
/* Sets a key and returns the object. If either is NULL, releases the other and returns NULL. */
json_t *admin_with(json_t *object, const char *key, json_t *value);
/* Writes a document, which it releases. NULL stands for a failure to build it. */
int admin_reply(FILE *reply, json_t *document, struct rmsg_error *error);
/* Closes a stream from open_memstream(). On failure frees the text and sets it to NULL. */
int admin_close_text(FILE *stream, char **text);
/* A short, printable copy of a client's text, to quote in an error. */
const char *admin_quote(const char *text, char shown[ADMIN_WORD_MAX]);

/* The built-in commands. Their `arg` is the context. */
typedef int admin_builtin(void *arg, const char *const *args, FILE *reply,
			  struct rmsg_error *error);

admin_builtin admin_perf_dump, admin_perf_schema, admin_perf_reset;
admin_builtin admin_config_show, admin_config_get, admin_config_set;
admin_builtin admin_messenger_dump, admin_metrics;

/* connections.c */

/* Its label, or else its name. */
const char *admin_messenger_label(const struct rmsg_messenger *messenger,
				  char label[ADMIN_WORD_MAX]);
const char *admin_state_name(enum rmsg_state state);

#endif
