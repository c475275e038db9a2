/* The admin socket and its commands. None of it runs on a worker. */
#ifndef TRANSPORT_ADMIN_ADMIN_H
#define TRANSPORT_ADMIN_ADMIN_H

#include <pthread.h>

#include <rmsg/admin.h>
#include <rmsg/conf.h>

#include "transport/base/counters.h"

/* The limits of docs/monitoring.md. The time is for a request, and then again for its reply. */
#define ADMIN_REQUEST_MAX 16384
#define ADMIN_CLIENTS_MAX 16
#define ADMIN_DEADLINE_SECONDS 5

struct admin_entry;
struct admin_server;

/* Part of the context. */
struct admin {
	/* Guards `conf`, and additions to the list. Nothing ever leaves the list. */
	pthread_mutex_t lock;
	struct admin_entry *_Atomic commands;
	/* The options in force, once one has been changed. The runtime's copy never changes. */
	struct rmsg_conf *conf;
	/* What the counters read at `perf reset`. The socket's thread alone uses them. */
	uint64_t zeros[COUNTER_COUNT];
	struct admin_server *server;
	/* The socket's thread, once it runs. */
	_Atomic uintptr_t thread;
};

/* registry.c */

void admin_init(struct admin *admin);
/* Ends the server, if there is one, and frees the rest. */
void admin_finish(struct admin *admin);

/* request.c: each gives the body of a reply, which the caller frees, or NULL if out of memory. */

/* `request` is without its terminator, and may be any bytes. One call at a time on a context. */
char *admin_answer(struct rmsg_context *context, const char *request, size_t len,
		   size_t *reply_len);
char *admin_refusal(int code, const char *why, size_t *reply_len);

/* server.c */

/* Does nothing unless admin_socket is set. */
int admin_start(struct rmsg_context *context, struct rmsg_error *error);
void admin_stop(struct admin *admin);

#endif
