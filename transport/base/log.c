#include "transport/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "common/error.h"
#include "common/text.h"
#include "transport/base/platform.h"

#define LINE_MAX_BYTES 1024
#define LINES_PER_SECOND 200

void log_init(struct log *log, const char *entity, rmsg_log_fn take, void *arg)
{
	*log = (struct log){ .take = take, .arg = arg, .entity = entity, .fd = STDERR_FILENO };
	pthread_mutex_init(&log->lock, NULL);
}

int log_open_file(struct log *log, const char *path, struct rmsg_error *error)
{
	int fd;

	if (log->take || !*path || log->fd != STDERR_FILENO)
		return 0;
	fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0640);
	if (fd < 0) {
		int code = errno;

		return error_set(error, -code,
				 "log_file %s: %s. Name a file that this user can write, or leave "
				 "it empty to log to stderr",
				 path, strerror(code));
	}
	log->fd = fd;
	return 0;
}

void log_finish(struct log *log)
{
	if (log->fd != STDERR_FILENO)
		close(log->fd);
	pthread_mutex_destroy(&log->lock);
}

static void print(const struct log *log, enum rmsg_log_level level, const char *line)
{
	static const char *const levels[] = { "error", "warning", "notice", "debug" };
	struct timespec now;
	struct tm parts;
	char stamp[32];

	clock_gettime(CLOCK_REALTIME, &now);
	strftime(stamp, sizeof(stamp), "%FT%T", gmtime_r(&now.tv_sec, &parts));
	dprintf(log->fd, "%s.%03ldZ %s %s: %s\n", stamp, now.tv_nsec / 1000000, log->entity,
		levels[MIN((unsigned int)level, RMSG_LOG_DEBUG)], line);
}

static void emit(const struct log *log, enum rmsg_log_level level, const char *text)
{
	char line[LINE_MAX_BYTES];

	while (*text) {
		size_t len = strcspn(text, "\n");

		text_escape(line, sizeof(line), text, len);
		if (log->take)
			log->take(log->arg, level, line);
		else
			print(log, level, line);
		text += len + (text[len] == '\n');
	}
}

static bool within_rate(struct log *log)
{
	uint64_t second = platform_now() / 1000000000;
	uint64_t dropped = 0;
	char text[80];
	bool allowed;

	pthread_mutex_lock(&log->lock);
	if (second != log->second) {
		dropped = log->dropped;
		log->second = second;
		log->lines = 0;
		log->dropped = 0;
	}
	allowed = ++log->lines <= LINES_PER_SECOND;
	log->dropped += !allowed;
	pthread_mutex_unlock(&log->lock);
	if (dropped) {
		snprintf(text, sizeof(text), "%" PRIu64 " lines were left out of the log", dropped);
		emit(log, RMSG_LOG_WARNING, text);
	}
	return allowed;
}

void log_write_all(struct log *log, enum rmsg_log_level level, const char *format, va_list args)
{
	char text[RMSG_ERROR_MAX + 256];

	if (level >= RMSG_LOG_DEBUG && !log->debug)
		return;
	vsnprintf(text, sizeof(text), format, args);
	emit(log, level, text);
}

void log_write(struct log *log, enum rmsg_log_level level, const char *format, ...)
{
	va_list args;

	if (!log->debug && (level == RMSG_LOG_DEBUG || !within_rate(log)))
		return;
	va_start(args, format);
	log_write_all(log, level, format, args);
	va_end(args);
}

void log_line(void *log, enum rmsg_log_level level, const char *line)
{
	log_write(log, level, "%s", line);
}
