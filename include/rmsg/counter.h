/*
 * The application's own counters, gauges and histograms. The Prometheus metrics cover them all. The
 * admin commands `perf dump`, `perf schema` and `perf reset` cover the counters and gauges.
 *
 * Every function in this header may be called from any thread.
 */
#ifndef RMSG_COUNTER_H
#define RMSG_COUNTER_H

#include <rmsg/context.h>

#ifdef __cplusplus
extern "C" {
#endif

struct rmsg_counter;

/* The parameters of rmsg_counter_create(). */
struct rmsg_counter_attr {
	size_t size;
	/*
	 * `perf dump` lists the counter as `name` under the key `logger`, which is Ceph's word for
	 * a group of counters. The Prometheus metric is LOGGER_NAME for a gauge,
	 * LOGGER_NAME_total for a counter, and LOGGER_NAME_seconds for a histogram.
	 *
	 * Each is a lower-case letter, followed by up to 62 lower-case letters, digits and
	 * underscores. The logger must not be "all" or "rmsg", or start with "rmsg_".
	 */
	const char *logger;
	const char *name;
	/* A one-line description in printable ASCII. */
	const char *help;
	/* A gauge can rise and fall. Any other counter only rises. */
	bool gauge;
	/*
	 * A histogram counts the durations that rmsg_counter_observe() is given, in buckets whose
	 * bounds double from 1.024 us to 34 s. It cannot also be a gauge.
	 */
	bool histogram;
};

/*
 * Creates a counter with the value 0, before or after rmsg_context_start(). The strings in `attr`
 * are copied. The context owns the counter, and frees it in rmsg_context_destroy().
 *
 * Errors:
 *   -EINVAL: `attr` is invalid.
 *   -EEXIST: another counter has the same logger and name, or the same Prometheus metric.
 *   -ENOMEM, -ECHILD.
 */
RMSG_API int rmsg_counter_create(struct rmsg_context *context, const struct rmsg_counter_attr *attr,
				 struct rmsg_counter **counter, struct rmsg_error *error);

/*
 * rmsg_counter_add() adds `amount` to the counter's value, and rmsg_counter_set() replaces the
 * value. Each is one atomic operation, and takes no lock.
 *
 * Errors: -EINVAL if the counter is a histogram. Only a gauge can be set or be given a negative
 * `amount`, so those calls also return -EINVAL for any other counter.
 */
RMSG_API int rmsg_counter_add(struct rmsg_counter *counter, int64_t amount);
RMSG_API int rmsg_counter_set(struct rmsg_counter *counter, int64_t value);

/*
 * Adds one duration to a histogram, without taking a lock.
 *
 * Errors: -EINVAL if the counter is not a histogram.
 */
RMSG_API int rmsg_counter_observe(struct rmsg_counter *counter, uint64_t ns);

/* Returns the counter's value, or a histogram's count. `perf reset` does not affect it. */
RMSG_API int64_t rmsg_counter_get(const struct rmsg_counter *counter);

#ifdef __cplusplus
}
#endif

#endif
