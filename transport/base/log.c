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

#define TEXT_MAX (RMSG_ERROR_MAX + 256)
#define INDENT "  "
/* Of one kind: this many lines at once, and then two a second. */
#define BURST 200
#define LINE_COST_NS UINT64_C(500000000)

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

/* Whatever put the newline there, what follows it cannot pass for a line of its own. */
static void emit(const struct log *log, enum rmsg_log_level level, const char *text)
{
	char line[TEXT_MAX] = INDENT;
	char *body = line + strlen(INDENT);

	for (const char *shown = body; *text; shown = line) {
		size_t len = strcspn(text, "\n");

		text_escape(body, sizeof(line) - strlen(INDENT), text, len);
		if (log->take)
			log->take(log->arg, level, shown);
		else
			print(log, level, shown);
		text += len + (text[len] == '\n');
	}
}

static void admit_dropped(const struct log *log, enum rmsg_log_level level, uint64_t dropped)
{
	char text[80];

	if (!dropped)
		return;
	snprintf(text, sizeof(text), "%" PRIu64 " lines were left out of the log", dropped);
	emit(log, level, text);
}

void log_finish(struct log *log)
{
	for (size_t i = 0; i < LOG_KINDS; i++)
		admit_dropped(log, log->kinds[i].level, log->kinds[i].dropped);
	if (log->fd != STDERR_FILENO)
		close(log->fd);
	pthread_mutex_destroy(&log->lock);
}

/* Kinds beyond the table share its last place. */
static struct log_kind *kind_of(struct log *log, enum rmsg_log_level level, const char *format)
{
	struct log_kind *kind = log->kinds;

	while (kind < &log->kinds[LOG_KINDS - 1] && kind->format &&
	       (kind->format != format || kind->level != level))
		kind++;
	kind->format = format;
	kind->level = level;
	return kind;
}

static bool within_rate(struct log *log, enum rmsg_log_level level, const char *format)
{
	uint64_t now = platform_now();
	struct log_kind *kind;
	uint64_t dropped = 0;
	bool allowed;

	pthread_mutex_lock(&log->lock);
	kind = kind_of(log, level, format);
	allowed = kind->paid_until <= now + (BURST - 1) * LINE_COST_NS;
	if (allowed) {
		kind->paid_until = MAX(kind->paid_until, now) + LINE_COST_NS;
		dropped = kind->dropped;
	}
	kind->dropped = allowed ? 0 : kind->dropped + 1;
	pthread_mutex_unlock(&log->lock);
	admit_dropped(log, level, dropped);
	return allowed;
}

void log_write_all(struct log *log, enum rmsg_log_level level, const char *format, va_list args)
{
	char text[TEXT_MAX];

	if (level >= RMSG_LOG_DEBUG && !log->debug)
		return;
	vsnprintf(text, sizeof(text), format, args);
	emit(log, level, text);
}

void log_write(struct log *log, enum rmsg_log_level level, const char *format, ...)
{
	va_list args;

	if (!log->debug && (level == RMSG_LOG_DEBUG || !within_rate(log, level, format)))
		return;
	va_start(args, format);
	log_write_all(log, level, format, args);
	va_end(args);
}

void log_line(void *log, enum rmsg_log_level level, const char *line)
{
	log_write(log, level, "%s", line);
}
