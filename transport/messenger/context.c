#include "transport/messenger/context.h"

#include <stdlib.h>

#include "common/error.h"
#include "common/sized.h"
#include "conf/pid.h"
#include "transport/messenger/connection.h"
#include "transport/rdma/rdma.h"
#include "transport/secure/keyring.h"

int context_check_fork(const struct rmsg_context *context, struct rmsg_error *error)
{
	if (!context_is_forked(context))
		return 0;
	return error_set(error, -ECHILD,
			 "this process was forked after rmsg_context_start(); fork before it");
}

static bool has_own_threads(const struct rmsg_context *context)
{
	return !context->event_base && !context->loop_ops.watch;
}

static void on_drained(struct post *post)
{
	struct rmsg_context *context = container_of(post, struct rmsg_context, runtime.drained);
	rmsg_call_fn stopped;

	pthread_mutex_lock(&context->lock);
	stopped = context->stopped;
	context->state = CONTEXT_STOPPED;
	pthread_cond_broadcast(&context->changed);
	pthread_mutex_unlock(&context->lock);
	if (stopped)
		stopped(context->stopped_arg);
}

static void tell_worker(struct post *post)
{
	struct worker *worker = container_of(post, struct worker, host_change);
	struct rmsg_context *context = worker->context;

	worker->host_change_posted = false;
	for (struct rmsg_messenger *at = context->messengers; at; at = at->next)
		messenger_host_changed(at, (uint32_t)(worker - context->workers));
	runtime_release(&context->runtime);
}

static void on_host_change(struct runtime *runtime)
{
	struct rmsg_context *context = container_of(runtime, struct rmsg_context, runtime);

	for (uint32_t i = 0; i < runtime->loop_count; i++) {
		if (atomic_exchange(&context->workers[i].host_change_posted, true))
			continue;
		runtime_hold(runtime);
		loop_post(&runtime->loops[i], &context->workers[i].host_change);
	}
}

static int make_workers(struct rmsg_context *context)
{
	struct runtime *runtime = &context->runtime;
	uint32_t count = has_own_threads(context) ? runtime->settings.op_threads : 1;

	runtime->loops = calloc(count, sizeof(*runtime->loops));
	context->workers = calloc(count, sizeof(*context->workers));
	if (!runtime->loops || !context->workers)
		return -ENOMEM;
	runtime->loop_count = count;
	runtime->own_threads = has_own_threads(context);
	for (uint32_t i = 0; i < count; i++) {
		loop_init(&runtime->loops[i], runtime, i);
		letter_store_init(&context->workers[i].letters, &runtime->loops[i]);
		CDS_INIT_LIST_HEAD(&context->workers[i].timers);
		context->workers[i].context = context;
		context->workers[i].host_change.run = tell_worker;
	}
	context->rdma = rdma_host_create(runtime, on_host_change);
	runtime->regions = region_pool_create(runtime);
	return context->rdma && runtime->regions ? 0 : -ENOMEM;
}

static int read_loop(struct rmsg_context *context, const struct rmsg_context_attr *attr,
		     struct rmsg_error *error)
{
	int code;

	context->event_base = attr->event_base;
	context->loop_arg = attr->loop_arg;
	if (!attr->loop_ops)
		return 0;
	if (attr->event_base)
		return error_set(error, -EINVAL, "give event_base or loop_ops, not both");
	code = sized_read(&context->loop_ops, sizeof(context->loop_ops), attr->loop_ops,
			  SIZED_THROUGH(struct rmsg_loop_ops, schedule));
	if (code)
		return error_set(error, code, SIZED_ADVICE("rmsg_loop_ops"));
	if (!context->loop_ops.watch)
		return error_set(error, -EINVAL, "loop_ops needs a watch operation");
	return 0;
}

static int configure(struct rmsg_context *context, const struct rmsg_context_attr *attr,
		     struct rmsg_error *error)
{
	struct runtime *runtime = &context->runtime;
	int64_t debug = 0;
	int code = attr->conf ? rmsg_conf_copy(attr->conf, &runtime->conf) :
				rmsg_conf_create(NULL, &runtime->conf, NULL);

	if (code)
		return error_set(error, code, "out of memory");
	rmsg_conf_get_integer(runtime->conf, "debug_ms", &debug);
	runtime->log.entity = rmsg_conf_entity(runtime->conf);
	runtime->log.debug = debug > 0;
	code = rmsg_conf_check(runtime->conf, log_line, &runtime->log, error);
	if (!code)
		code = read_loop(context, attr, error);
	if (!code)
		code = keyring_create(runtime, error);
	if (code)
		return code;
	settings_read(&runtime->settings, runtime->conf);
	return make_workers(context) ? error_set(error, -ENOMEM, "out of memory") : 0;
}

int rmsg_context_create(const struct rmsg_context_attr *given, struct rmsg_context **out,
			struct rmsg_error *error)
{
	struct rmsg_context_attr attr;
	struct rmsg_context *context;
	int code = sized_read(&attr, sizeof(attr), given,
			      SIZED_THROUGH(struct rmsg_context_attr, loop_arg));

	if (code)
		return error_set(error, code, SIZED_ADVICE("rmsg_context_attr"));
	context = calloc(1, sizeof(*context));
	if (!context)
		return error_set(error, -ENOMEM, "out of memory");
	pthread_mutex_init(&context->lock, NULL);
	pthread_cond_init(&context->changed, NULL);
	admin_init(&context->admin);
	log_init(&context->runtime.log, "", attr.log, attr.log_arg);
	context->references = 1;
	context->runtime.holds = 1;
	context->runtime.drained.run = on_drained;
	code = configure(context, &attr, error);
	if (code)
		rmsg_context_destroy(context);
	else
		*out = context;
	return code;
}

static int start_workers(struct rmsg_context *context)
{
	struct runtime *runtime = &context->runtime;
	int code;

	context->not_forked = platform_fork_guard_create();
	code = context->not_forked ? platform_jobs_create(&runtime->jobs) : -ENOMEM;
	if (!code && context->loop_ops.watch)
		return loop_start(runtime->loops, &context->loop_ops, context->loop_arg);
	for (uint32_t i = 0; !code && i < runtime->loop_count; i++) {
		struct driver **driver = &context->workers[i].driver;

		code = driver_create(&runtime->loops[i], context->event_base, driver);
		if (!code && !context->event_base)
			code = driver_spawn(*driver);
	}
	return code;
}

/* Every thread ends before any loop is freed, since each may still be waking another. */
static void end_workers(struct rmsg_context *context)
{
	struct runtime *runtime = &context->runtime;

	if (runtime->jobs)
		platform_jobs_destroy(runtime->jobs);
	runtime->jobs = NULL;
	for (uint32_t i = 0; i < runtime->loop_count; i++)
		if (context->workers[i].driver)
			driver_join(context->workers[i].driver);
	for (uint32_t i = 0; i < runtime->loop_count; i++) {
		struct worker *worker = &context->workers[i];

		timers_finish(worker);
		if (worker->driver)
			driver_destroy(worker->driver);
		else
			loop_finish(&runtime->loops[i]);
		worker->driver = NULL;
		letter_store_empty(&worker->letters);
	}
	platform_fork_guard_destroy(context->not_forked);
	context->not_forked = NULL;
}

int rmsg_context_start(struct rmsg_context *context, struct rmsg_error *error)
{
	struct runtime *runtime = &context->runtime;
	int code = context_check_fork(context, error);

	if (!code && context->state != CONTEXT_CREATED)
		code = error_set(error, -EALREADY, "the context has already been started");
	if (!code)
		code = conf_renew_pid(runtime->conf, "log_file", error);
	if (!code)
		code = conf_renew_pid(runtime->conf, "admin_socket", error);
	if (!code)
		code = log_open_file(&runtime->log, rmsg_conf_get(runtime->conf, "log_file"),
				     error);
	if (code)
		return code;
	code = start_workers(context);
	if (code)
		error_write(error, "starting %u workers (ms_async_op_threads): %s",
			    runtime->loop_count, strerror(-code));
	else
		code = admin_start(context, error);
	if (code) {
		end_workers(context);
		return code;
	}
	keyring_start(runtime);
	context->state = CONTEXT_RUNNING;
	return 0;
}

int rmsg_context_stop(struct rmsg_context *context, rmsg_call_fn stopped, void *arg)
{
	int code = 0;

	if (context_is_forked(context))
		return -ECHILD;
	pthread_mutex_lock(&context->lock);
	if (context->state == CONTEXT_RUNNING) {
		context->state = CONTEXT_STOPPING;
		context->stopped = stopped;
		context->stopped_arg = arg;
		for (struct rmsg_messenger *at = context->messengers; at; at = at->next)
			rmsg_messenger_stop(at, NULL, NULL);
		rdma_host_stop(context->rdma);
		runtime_release(&context->runtime);
	} else {
		code = context->state == CONTEXT_CREATED ? -ENOTCONN : -EALREADY;
	}
	pthread_mutex_unlock(&context->lock);
	return code;
}

/* Takes the place of the caller's loop, unless another thread runs that, or it has its own clock.
 */
static int stop_in_callers_loop(struct rmsg_context *context)
{
	struct loop *loop = context->runtime.loops;

	if (loop->running)
		return -EBUSY;
	if (context->state == CONTEXT_STOPPED)
		return 0;
	if (loop->ops.now || (loop->thread && loop->thread != platform_thread()))
		return -EBUSY;
	rmsg_context_stop(context, NULL, NULL);
	while (context->state != CONTEXT_STOPPED)
		loop_turn_unaided(loop);
	return 0;
}

static int await_stop(struct rmsg_context *context)
{
	const struct runtime *runtime = &context->runtime;

	if (!has_own_threads(context))
		return stop_in_callers_loop(context);
	for (uint32_t i = 0; i < runtime->loop_count; i++)
		if (runtime->loops[i].thread == platform_thread())
			return -EBUSY;
	rmsg_context_stop(context, NULL, NULL);
	pthread_mutex_lock(&context->lock);
	while (context->state != CONTEXT_STOPPED)
		pthread_cond_wait(&context->changed, &context->lock);
	pthread_mutex_unlock(&context->lock);
	return 0;
}

int rmsg_context_destroy(struct rmsg_context *context)
{
	if (!context)
		return 0;
	if (context_is_forked(context))
		return -ECHILD;
	if (context->admin.thread == platform_thread() ||
	    (context->state != CONTEXT_CREATED && await_stop(context)))
		return -EBUSY;
	admin_finish(&context->admin);
	gate_close(&context->posting);
	region_pool_await_posts(context->runtime.regions);
	end_workers(context);
	region_pool_close(context->runtime.regions);
	for (struct rmsg_messenger *at = context->messengers, *next; at; at = next) {
		next = at->next;
		messenger_free(at);
	}
	transports_free(context);
	rdma_host_destroy(context->rdma);
	keyring_destroy(context->runtime.keyring);
	free(context->workers);
	free(context->runtime.loops);
	log_finish(&context->runtime.log);
	rmsg_conf_destroy(context->runtime.conf);
	pthread_cond_destroy(&context->changed);
	pthread_mutex_destroy(&context->lock);
	context_release(context);
	return 0;
}

struct rmsg_context *context_retain(struct rmsg_context *context)
{
	atomic_fetch_add(&context->references, 1);
	return context;
}

void context_release(struct rmsg_context *context)
{
	if (atomic_fetch_sub(&context->references, 1) == 1)
		free(context);
}

static bool runs_in_callers_loop(const struct rmsg_context *context)
{
	return context->loop_ops.watch && context->not_forked && *context->not_forked &&
	       !context->runtime.loops->running;
}

int64_t rmsg_loop_prepare(struct rmsg_context *context)
{
	return runs_in_callers_loop(context) ? loop_prepare(context->runtime.loops) : -1;
}

void rmsg_loop_ready(struct rmsg_context *context, int fd, unsigned int events)
{
	if (runs_in_callers_loop(context))
		loop_ready(context->runtime.loops, fd, events);
}

void rmsg_log(struct rmsg_context *context, enum rmsg_log_level level, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	log_write_all(&context->runtime.log, level, format, args);
	va_end(args);
}
