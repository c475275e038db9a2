/* What the adapter has really counted on each priority. */
#include <stdlib.h>
#include <string.h>

#include "doctor/checks.h"
#include "doctor/wire.h"

#define SHOWN_MAX 12

struct tally {
	bool sent_lossless;
	bool sent_other;
	/* A priority of the outlet's that has dropped packets, or -1. */
	int dropped;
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

static void add(struct tally *tally, const char *name, const struct outlet *outlet)
{
	int priority = priority_in(name);

	if (priority < 0)
		return;
	if (!strncmp(name, "tx", 2) && (strstr(name, "bytes") || strstr(name, "packets"))) {
		tally->sent_lossless |= priority == outlet->lossless;
		tally->sent_other |= priority != outlet->lossless;
	}
	if ((strstr(name, "discard") || strstr(name, "drop")) &&
	    (priority == outlet->predicted || (priority == outlet->lossless && tally->dropped < 0)))
		tally->dropped = priority;
}

/* NULL if the driver has none. */
static json_t *read_counters(const struct exam *exam, const struct outlet *outlet)
{
	const char *text = fact(exam->facts, "rmsg/net/%s/counters", outlet->interface);
	json_t *counters = text ? json_object() : NULL;
	char name[64];
	int len;

	for (char *end; text && sscanf(text, "%63s%n", name, &len) == 1; text = end)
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

static struct tally tally_of(const struct exam *exam, const struct outlet *outlet)
{
	json_t *counters = read_counters(exam, outlet), *value;
	struct tally tally = { .dropped = -1 };
	const char *name;

	json_object_foreach(counters, name, value)
		if (json_integer_value(value))
			add(&tally, name, outlet);
	json_decref(counters);
	return tally;
}

/* `carried`: some member of the bond has sent losslessly, so this one may just be standing by. */
static enum verdict judge(const struct exam *exam, const struct outlet *outlet, bool carried)
{
	struct tally tally = tally_of(exam, outlet);

	if (tally.dropped >= 0)
		return VERDICT_WARN;
	if (outlet->lossless < 0 || !fact(exam->facts, "rmsg/net/%s/counters", outlet->interface))
		return VERDICT_UNKNOWN;
	if (carried)
		return VERDICT_OK;
	return tally.sent_other ? VERDICT_WARN : VERDICT_UNKNOWN;
}

static void explain(const struct exam *exam, const struct outlet *outlet, enum verdict verdict)
{
	int dropped = tally_of(exam, outlet).dropped;
	struct report *report = exam->report;

	if (dropped >= 0) {
		also(report, " has dropped packets on ");
		if (dropped == outlet->lossless)
			also(report, "lossless priority %d, so its pauses are not obeyed in time",
			     dropped);
		else
			also(report, "priority %d, which RDMA uses", dropped);
		if (dropped != outlet->lossless && outlet->lossless >= 0)
			advise(report, "mend the priority, so that RDMA uses %d", outlet->lossless);
		else
			advise(report,
			       "enable PFC on priority %d at the switch; see: dcb buffer show dev "
			       "%s",
			       dropped, outlet->interface);
	} else if (verdict == VERDICT_WARN) {
		also(report,
		     " has sent nothing on lossless priority %d, so any RDMA so far was lossy",
		     outlet->lossless);
		advise(report, "mend the priority, run rmsg pingpong, and look again");
	} else if (outlet->lossless < 0) {
		also(report, " has no known lossless priority to judge its counters by");
	} else if (verdict == VERDICT_UNKNOWN) {
		also(report, " has counted nothing sent on any priority");
	}
}

void check_counters(const struct exam *exam, const struct outlet *outlets, size_t count)
{
	const struct outlet *worst = outlets;
	enum verdict verdict = VERDICT_OK;
	bool carried = false;
	json_t *counters;

	for (size_t i = 0; i < count; i++) {
		if (!carried && tally_of(exam, &outlets[i]).sent_lossless) {
			carried = true;
			worst = &outlets[i];
		}
	}
	for (size_t i = 0; i < count; i++) {
		enum verdict own = judge(exam, &outlets[i], carried);

		if (is_worse(own, verdict)) {
			verdict = own;
			worst = &outlets[i];
		}
	}
	counters = read_counters(exam, worst);
	found(exam->report, "counters", verdict, "%s", worst->interface);
	if (!counters) {
		also(exam->report, " shows no per-priority or pause counters");
		return;
	}
	explain(exam, worst, verdict);
	also(exam->report, ": ");
	show(exam->report, counters);
	attach(exam->report, "counters", counters);
}
