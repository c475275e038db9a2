/* The key file, as this user finds it. */
#include <string.h>

#include <rmsg/security.h>

#include "daemon.h"
#include "doctor/checks.h"

static void add_id(void *ids, const char *id)
{
	json_array_append_new(ids, json_string(id));
}

/* The library's error is "what is wrong; the fix". */
static void fail_as_library(struct report *report, const struct rmsg_error *error)
{
	const char *fix = strstr(error->text, "; ");
	int len = fix ? (int)(fix - error->text) : (int)strlen(error->text);

	found(report, "key", VERDICT_FAIL, "%.*s, so no daemon can start", len, error->text);
	advise(report, "%s",
	       fix ? fix + 2 : "ms_psk_file must name a file that the daemon's user owns");
}

void check_key(const struct exam *exam, bool this_host)
{
	const char *path = rmsg_conf_get(exam->conf, "ms_psk_file");
	bool secure = !strcmp(rmsg_conf_get(exam->conf, "ms_secure"), "true");
	struct rmsg_error error;
	json_t *ids;
	json_t *id;
	size_t i;

	if (!*path) {
		found(exam->report, "key", VERDICT_OK,
		      "none is set (ms_psk_file), so links are open to any peer");
		return;
	}
	if (!this_host) {
		found(exam->report, "key", VERDICT_UNKNOWN, "a saved tree does not hold %s", path);
		return;
	}
	ids = json_array();
	if (rmsg_key_file_check(path, add_id, ids, &error)) {
		json_decref(ids);
		fail_as_library(exam->report, &error);
		return;
	}
	found(exam->report, "key", VERDICT_OK, "links are %s; %s holds",
	      rmsg_security_name(secure ? RMSG_SECURITY_ENCRYPTED : RMSG_SECURITY_AUTHENTICATED),
	      path);
	json_array_foreach(ids, i, id)
		also(exam->report, "%s %s", i ? "," : "", json_string_value(id));
	attach(exam->report, "key_ids", ids);
}
