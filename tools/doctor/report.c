#include "doctor/report.h"

#include <stdarg.h>
#include <string.h>

#include "doctor/facts.h"

#define TEXT_MAX (2 * RMSG_ERROR_MAX)
/* The verdict, the longest name, and the blanks after each. */
#define MARGIN 25
#define WIDTH 100

static const struct {
	const char *name;
	const char *shown;
	const char *colour;
} verdicts[VERDICT_COUNT] = {
	[VERDICT_OK] = { "ok", "ok", "\033[32m" },
	[VERDICT_WARN] = { "warn", "warn", "\033[33m" },
	[VERDICT_FAIL] = { "fail", "FAIL", "\033[1;31m" },
	[VERDICT_UNKNOWN] = { "unknown", "unknown", "\033[2m" },
};

bool is_worse(enum verdict verdict, enum verdict than)
{
	static const int ranks[VERDICT_COUNT] = {
		[VERDICT_UNKNOWN] = 1, [VERDICT_WARN] = 2, [VERDICT_FAIL] = 3
	};

	return ranks[verdict] > ranks[than];
}

static json_t *last_check(const struct report *report)
{
	return json_array_get(report->checks, json_array_size(report->checks) - 1);
}

void attach(struct report *report, const char *key, json_t *value)
{
	report->broken |= json_object_set_new(last_check(report), key, value) != 0;
}

CLI_PRINTF(4, 0)
static void extend(struct report *report, const char *key, const char *joint, const char *format,
		   va_list args)
{
	const char *before = member(last_check(report), key);
	char text[TEXT_MAX];
	size_t len;

	snprintf(text, sizeof(text), "%s%s", before, *before ? joint : "");
	len = strlen(text);
	vsnprintf(text + len, sizeof(text) - len, format, args);
	/* Text from a tree or a peer must not drive the terminal, nor pass for a line of ours. */
	for (char *at = text + len; *at; at++)
		if (*at < ' ' || *at > '~')
			*at = '?';
	attach(report, key, json_string(text));
}

void found(struct report *report, const char *name, enum verdict verdict, const char *format, ...)
{
	json_t *check = json_pack("{s:s, s:s, s:s, s:s, s:s*}", "name", name, "status",
				  verdicts[verdict].name, "detail", "", "fix", "", "network",
				  report->network);
	va_list args;

	report->broken |= json_array_append_new(report->checks, check) != 0;
	va_start(args, format);
	extend(report, "detail", "", format, args);
	va_end(args);
}

void also(struct report *report, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	extend(report, "detail", "", format, args);
	va_end(args);
}

void advise(struct report *report, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	extend(report, "fix", "\n", format, args);
	va_end(args);
}

static enum verdict verdict_of(const json_t *check)
{
	enum verdict verdict = VERDICT_OK;

	while (verdict < VERDICT_UNKNOWN &&
	       strcmp(member(check, "status"), verdicts[verdict].name) != 0)
		verdict++;
	return verdict;
}

/* Two networks on one adapter have much in common. */
static bool is_repeat(const json_t *earlier_checks, const json_t *check)
{
	const json_t *earlier;
	size_t i;

	json_array_foreach(earlier_checks, i, earlier)
		if (!strcmp(member(earlier, "name"), member(check, "name")) &&
		    !strcmp(member(earlier, "detail"), member(check, "detail")))
			return true;
	return false;
}

static void print_wrapped(const char *text)
{
	for (int column = MARGIN; *text; text += strspn(text, " ")) {
		int len = (int)strcspn(text, " ");

		if (column > MARGIN && column + 1 + len > WIDTH)
			column = printf("\n%*s", MARGIN, "") - 1;
		column += printf("%s%.*s", column > MARGIN ? " " : "", len, text);
		text += len;
	}
	putchar('\n');
}

/* A fix is never wrapped, so that a command can be pasted. */
static void print_fix(const char *text)
{
	for (const char *label = "fix: "; *text; label = "") {
		int len = (int)strcspn(text, "\n");

		printf("%*s%.*s\n", MARGIN, label, len, text);
		text += len + !!text[len];
	}
}

static void print_plain(const json_t *checks, const int counts[VERDICT_COUNT])
{
	bool colour = cli_is_terminal(stdout);
	const char *network = "";
	const json_t *check;
	size_t i;

	json_array_foreach(checks, i, check) {
		enum verdict verdict = verdict_of(check);

		if (strcmp(network, member(check, "network")) != 0) {
			network = member(check, "network");
			printf(*network ? "\nThe %s network\n" : "\n%s", network);
		}
		printf("%s%-7s%s  %-*s", colour ? verdicts[verdict].colour : "",
		       verdicts[verdict].shown, colour ? "\033[0m" : "", MARGIN - 9,
		       member(check, "name"));
		print_wrapped(member(check, "detail"));
		print_fix(member(check, "fix"));
	}
	printf("\n%d ok, %d warned, %d failed, %d unknown\n", counts[VERDICT_OK],
	       counts[VERDICT_WARN], counts[VERDICT_FAIL], counts[VERDICT_UNKNOWN]);
}

int report_print(const struct report *report, bool as_json)
{
	json_t *distinct = json_array(), *check;
	int counts[VERDICT_COUNT] = { 0 };
	bool broken = report->broken;
	int status = CLI_OK;
	size_t i;

	json_array_foreach(report->checks, i, check) {
		if (is_repeat(distinct, check))
			continue;
		counts[verdict_of(check)]++;
		broken |= json_array_append(distinct, check) != 0;
	}
	if (broken)
		status = cli_fail(CLI_FAILED, "out of memory");
	else if (as_json)
		status = cli_print_json(json_pack("{s:O}", "checks", report->checks));
	else
		print_plain(distinct, counts);
	json_decref(distinct);
	return counts[VERDICT_FAIL] ? CLI_FAILED : status;
}
