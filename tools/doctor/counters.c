/* What the adapter has really counted on each priority. */
#include <stdlib.h>
#include <string.h>

#include "doctor/checks.h"
#include "doctor/wire.h"

#define SHOWN_MAX 12

struct tally {
	bool sent_expected;
	bool sent_other;
	bool dropped;
};

/* Drivers write rx_prio3_bytes, tx_priority_3_xoff and rx_bytes_pri3. -1 if it names none. */
static int priority_in(const char *name)
{
	const char *at = text_after(name, "pri");

	if (!at)
		return -1;
	at += strspn(at, "ority_");
	return *at >= '0' && *at < '0' + PRIORITIES ? *at - '0' : -1;
}

static void count(struct tally *tally, const char *name, bool risen, int expected)
{
	int priority = priority_in(name);

	if (priority < 0)
		return;
	if (!strncmp(name, "tx", 2) && (strstr(name, "bytes") || strstr(name, "packets"))) {
		tally->sent_expected |= risen && priority == expected;
		tally->sent_other |= risen && priority != expected;
	}
	if (priority == expected && (strstr(name, "discard") || strstr(name, "drop")))
		tally->dropped |= risen;
}

static json_t *read_counters(const char *text)
{
	json_t *counters = json_object();
	char name[64];
	int len;

	for (char *end; sscanf(text, "%63s%n", name, &len) == 1; text = end)
		json_object_set_new(counters, name, json_integer(strtoll(text + len, &end, 10)));
	return counters;
}

static void show(struct report *report, json_t *counters)
{
	const char *name;
	json_t *value;
	int risen = 0;

	json_object_foreach(counters, name, value) {
		if (!json_integer_value(value) || strstr(name, "bytes") || ++risen > SHOWN_MAX)
			continue;
		also(report, "%s%s=%" JSON_INTEGER_FORMAT, risen > 1 ? " " : "", name,
		     json_integer_value(value));
	}
	if (risen > SHOWN_MAX)
		also(report, " and %d more in --json", risen - SHOWN_MAX);
	if (!risen)
		also(report, "no packet or pause counted");
}

void check_counters(const struct exam *exam, const char *interface, int expected)
{
	const char *text = fact(exam->facts, "rmsg/net/%s/counters", interface), *name;
	struct report *report = exam->report;
	struct tally tally = { 0 };
	json_t *counters, *value;

	if (!text) {
		found(report, "counters", VERDICT_UNKNOWN,
		      "%s shows no per-priority or pause counters", interface);
		return;
	}
	counters = read_counters(text);
	json_object_foreach(counters, name, value)
		count(&tally, name, json_integer_value(value), expected);
	if (tally.dropped) {
		found(report, "counters", VERDICT_WARN,
		      "%s has dropped packets on lossless priority %d, so its pauses are not "
		      "obeyed "
		      "in time: ",
		      interface, expected);
		advise(report,
		       "enable PFC on priority %d at the switch; see: dcb buffer show dev %s",
		       expected, interface);
	} else if (expected >= 0 && tally.sent_other && !tally.sent_expected) {
		found(report, "counters", VERDICT_WARN,
		      "%s has sent nothing on lossless priority %d, so any RDMA so far was lossy: ",
		      interface, expected);
		advise(report, "mend the priority, run rmsg pingpong, and look again");
	} else {
		found(report, "counters", VERDICT_OK, "%s: ", interface);
	}
	show(report, counters);
	attach(report, "counters", counters);
}
