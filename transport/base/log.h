/* The log: one line at a time, from any thread. */
#ifndef TRANSPORT_BASE_LOG_H
#define TRANSPORT_BASE_LOG_H

#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>

#include <rmsg/base.h>

#include "common/util.h"

#define LOG_KINDS 32

/* The lines of one format and level share an allowance, so that a storm hides no other news. */
struct log_kind {
	const char *format;
	enum rmsg_log_level level;
	/* When its allowance will be whole again. */
	uint64_t paid_until;
	uint64_t dropped;
};

struct log {
	rmsg_log_fn take;
	void *arg;
	const char *entity;
	int fd;
	atomic_bool debug;
	/* A storm of faults must not become a storm of writes on the workers. */
	pthread_mutex_t lock;
	struct log_kind kinds[LOG_KINDS];
};

/* With no `take`, lines go to stderr. `entity` is borrowed. */
void log_init(struct log *log, const char *entity, rmsg_log_fn take, void *arg);
/* Appends to a file instead of stderr. */
int log_open_file(struct log *log, const char *path, struct rmsg_error *error);
void log_finish(struct log *log);

/* After a newline the text goes on in an indented line. Other control characters are escaped. */
void log_write(struct log *log, enum rmsg_log_level level, const char *format, ...) PRINTF(3, 4);
/* The same without the rate limit: the application's lines are never dropped. */
void log_write_all(struct log *log, enum rmsg_log_level level, const char *format, va_list args)
	PRINTF(3, 0);
/* An rmsg_log_fn whose argument is the log. */
void log_line(void *log, enum rmsg_log_level level, const char *line);

#endif
