/* The checks' findings, and how they are shown. */
#ifndef TOOLS_DOCTOR_REPORT_H
#define TOOLS_DOCTOR_REPORT_H

#include "cli.h"

enum verdict {
	VERDICT_OK,
	VERDICT_WARN,
	VERDICT_FAIL,
	VERDICT_UNKNOWN,
	VERDICT_COUNT
};

struct report {
	json_t *checks;
	/* Labels what is added from now on: "public", "cluster", or NULL for the whole host. */
	const char *network;
	/* Something could not be recorded. */
	bool broken;
};

/* From best to worst: ok, unknown, warn, fail. */
bool is_worse(enum verdict verdict, enum verdict than);

/* Adds a check: what was seen, and why that matters. */
void found(struct report *report, const char *name, enum verdict verdict, const char *format, ...)
	CLI_PRINTF(4, 5);
/* These change the last check: more detail; a line of its fix; a member for scripts, taken over. */
void also(struct report *report, const char *format, ...) CLI_PRINTF(2, 3);
void advise(struct report *report, const char *format, ...) CLI_PRINTF(2, 3);
void attach(struct report *report, const char *key, json_t *value);

/* As text, a finding that both networks share is printed once. Returns the exit status. */
int report_print(const struct report *report, bool as_json);

#endif
