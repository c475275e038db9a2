/*
 * Looking into a running context, and changing it.
 *
 * When admin_socket is set, rmsg_context_start() opens a UNIX socket there that speaks Ceph's admin
 * protocol, and rmsg_context_destroy() removes it. It has a thread of its own, however the context
 * runs. The calls here work with or without the socket.
 */
#ifndef RMSG_ADMIN_H
#define RMSG_ADMIN_H

#include <stdio.h>

#include <rmsg/context.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RMSG_ADMIN_PARAMETERS_MAX 8

/*
 * Answers a request by writing to `reply`: by custom, one JSON document. `args` holds one string
 * for each parameter, NULL for an optional one that was left out. All are lent for the call.
 * Returns 0; or a negative errno, and then the client gets `error` in place of the reply.
 *
 * It runs on the socket's thread, one request at a time, until rmsg_context_destroy() returns. If
 * it blocks, it delays other requests and that call, but no worker.
 */
typedef int (*rmsg_admin_fn)(void *arg, const char *const *args, FILE *reply,
			     struct rmsg_error *error);

struct rmsg_admin_command {
	size_t size;
	/* Words of letters, digits, _ and -, with single spaces between: "cache drop". */
	const char *name;
	/* Their names in order, the optional ones last and in brackets: "pool [count]". Or NULL. */
	const char *parameters;
	/* One line, for `help`. */
	const char *help;
	rmsg_admin_fn run;
};

/*
 * Adds a command for the rest of the context's life. The strings are copied. Any thread, before or
 * after start. Errors: -EINVAL, -EEXIST, -ENOMEM, -ECHILD.
 */
RMSG_API int rmsg_admin_register(struct rmsg_context *context,
				 const struct rmsg_admin_command *command, void *arg,
				 struct rmsg_error *error);

/*
 * Changes an option of a context, as `config set` does; existing connections follow. Any thread.
 * Errors: -ENOENT (no such option), -EPERM (it needs a restart; the text lists those that do not),
 * -EINVAL (a bad value, or one that conflicts with another option), -ENOMEM, -ECHILD.
 */
RMSG_API int rmsg_context_set_option(struct rmsg_context *context, const char *option,
				     const char *value, struct rmsg_error *error);

/*
 * The counters and connections in Prometheus's text format, version 0.0.4. The caller frees `text`
 * with free(). Any thread. Errors: -ENOMEM, -ECHILD.
 */
RMSG_API int rmsg_context_metrics(struct rmsg_context *context, char **text);

#ifdef __cplusplus
}
#endif

#endif
