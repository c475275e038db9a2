/* Reports on stderr, and JSON on stdout. */
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"

#define REPLACEMENT u8"\ufffd"

CLI_PRINTF(2, 0) static void report(const char *label, const char *format, va_list args)
{
	char text[2 * RMSG_ERROR_MAX];

	vsnprintf(text, sizeof(text), format, args);
	/* Text from a file or a peer must not drive the terminal. */
	for (char *at = text; *at; at++)
		if (((unsigned char)*at < ' ' && *at != '\n' && *at != '\t') || *at == '\x7f')
			*at = '?';
	fprintf(stderr, "rmsg: %s%s\n", label, text);
}

void cli_error(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	report("error: ", format, args);
	va_end(args);
}

void cli_warning(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	report("warning: ", format, args);
	va_end(args);
}

void cli_notice(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	report("", format, args);
	va_end(args);
}

void cli_log(void *arg, enum rmsg_log_level level, const char *line)
{
	(void)arg;
	if (level == RMSG_LOG_ERROR)
		cli_error("%s", line);
	else if (level == RMSG_LOG_WARNING)
		cli_warning("%s", line);
	else
		cli_notice("%s", line);
}

/* The length of the character that starts `text`, or 0 if Jansson would refuse it. */
static size_t character_len(const char *text)
{
	if ((unsigned char)*text < 0x80)
		return 1;
	for (size_t len = 2; len <= strnlen(text, 4); len++) {
		json_t *probe = json_stringn(text, len);

		if (probe) {
			json_decref(probe);
			return len;
		}
	}
	return 0;
}

json_t *cli_json_string(const char *text)
{
	json_t *string = text ? json_string(text) : json_null();
	char *mended;
	char *out;

	if (string || !text)
		return string;
	out = mended = calloc(strlen(text) + 1, strlen(REPLACEMENT));
	if (!mended)
		return NULL;
	while (*text) {
		size_t len = character_len(text);

		out = len ? mempcpy(out, text, len) : stpcpy(out, REPLACEMENT);
		text += len ? len : 1;
	}
	string = json_string(mended);
	free(mended);
	return string;
}

static int print(json_t *value, size_t layout)
{
	char *text = json_dumps(value, layout | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
	int status = CLI_OK;

	json_decref(value);
	if (!text)
		return cli_fail(CLI_FAILED, "cannot build the JSON output");
	if (puts(text) == EOF || fflush(stdout))
		status = cli_fail(CLI_FAILED, "cannot write the output: %s", strerror(errno));
	free(text);
	return status;
}

int cli_print_json(json_t *document)
{
	return print(document, JSON_INDENT(2));
}

int cli_print_event(json_t *event)
{
	return print(event, 0);
}

bool cli_is_terminal(FILE *stream)
{
	const char *plain = getenv("NO_COLOR");
	const char *term = getenv("TERM");

	return isatty(fileno(stream)) && !(plain && *plain) && !(term && !strcmp(term, "dumb"));
}
