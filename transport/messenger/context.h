/* The context and its workers. */
#ifndef TRANSPORT_MESSENGER_CONTEXT_H
#define TRANSPORT_MESSENGER_CONTEXT_H

#include <rmsg/context.h>

#include "transport/admin/admin.h"
#include "transport/base/driver.h"
#include "transport/base/gate.h"
#include "transport/link/custom.h"
#include "transport/messenger/letter.h"

/* Beside each of the runtime's loops. */
struct worker {
	struct driver *driver;
	struct letter_store letters;
	/* Those of the application's timers that it has ever armed. */
	struct cds_list_head timers;
	/* Tells the worker's connections that the host's network has changed. */
	struct post host_change;
	atomic_bool host_change_posted;
	struct rmsg_context *context;
};

enum context_state {
	CONTEXT_CREATED,
	CONTEXT_RUNNING,
	CONTEXT_STOPPING,
	CONTEXT_STOPPED,
};

struct rmsg_context {
	struct runtime runtime;
	struct worker *workers;
	struct event_base *event_base;
	struct rmsg_loop_ops loop_ops;
	void *loop_arg;
	/* NULL until started. */
	const volatile bool *not_forked;
	struct rdma_host *rdma;
	struct custom_transport *transports;
	atomic_uint next_worker;
	/* For a thread that may still be waking a worker when the context has stopped. */
	struct gate posting;
	struct admin admin;
	/* Its own, and each timer's. Once it is destroyed, only this and `posting` may be used. */
	atomic_size_t references;

	/* Guards changes of the state, and additions to the list. Nothing ever leaves the list. */
	pthread_mutex_t lock;
	pthread_cond_t changed;
	_Atomic enum context_state state;
	struct rmsg_messenger *_Atomic messengers;
	rmsg_call_fn stopped;
	void *stopped_arg;
};

static inline bool context_is_forked(const struct rmsg_context *context)
{
	return context->not_forked && !*context->not_forked;
}

/* The same as an error. */
int context_check_fork(const struct rmsg_context *context, struct rmsg_error *error);

struct rmsg_context *context_retain(struct rmsg_context *context);
void context_release(struct rmsg_context *context);

/* timer.c: lets go of the application's timers, once the worker has ended. */
void timers_finish(struct worker *worker);

/* transports.c */
void transports_free(struct rmsg_context *context);

#endif
