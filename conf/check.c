/* Checking the options against each other. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "common/error.h"
#include "conf/store.h"

struct checker {
	const struct rmsg_conf *conf;
	rmsg_log_fn report;
	void *arg;
};

PRINTF(3, 4)
static void say(const struct checker *checker, enum rmsg_log_level level, const char *format, ...)
{
	char line[RMSG_ERROR_MAX];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	for (char *at = line; *at; at++)
		if ((unsigned char)*at < ' ' || *at == '\x7f')
			*at = '?';
	checker->report(checker->arg, level, line);
}

/* "NAME = VALUE (where it was given)". */
static const char *cite(const struct rmsg_conf *conf, const char *name, struct rmsg_error *out)
{
	const struct conf_slot *slot = conf_slot(conf, name);

	error_write(out, "%s = %.200s", name,
		    slot->given ? slot->given : rmsg_conf_get(conf, name));
	if (slot->file)
		error_append(out, " (%s:%u)", slot->file, slot->line);
	else if (slot->source == RMSG_CONF_ENVIRONMENT)
		error_append(out, " (CEPH_ARGS)");
	else if (!slot->given && !slot->derived_from)
		error_append(out, " (the default)");
	return out->text;
}

static int conflict(const struct rmsg_conf *conf, const char *a, const char *b, const char *fix,
		    struct rmsg_error *error)
{
	struct rmsg_error first;
	struct rmsg_error second;

	return error_set(error, -EINVAL, "%s conflicts with %s: %s", cite(conf, a, &first),
			 cite(conf, b, &second), fix);
}

static int check_traffic_class(const struct rmsg_conf *conf, struct rmsg_error *error)
{
	for (size_t i = 0; i < CONF_CLASS_PARTS; i++) {
		for (size_t j = 0; j < i; j++) {
			const struct conf_class_part *a = &conf_class_parts[i];
			const struct conf_class_part *b = &conf_class_parts[j];
			int64_t differ = (conf_integer(conf, a->name) << a->shift) ^
					 (conf_integer(conf, b->name) << b->shift);

			if (rmsg_conf_is_set(conf, a->name) && rmsg_conf_is_set(conf, b->name) &&
			    (differ & a->mask & b->mask))
				return conflict(conf, a->name, b->name,
						"both set the traffic class, which is 4 x DSCP + "
						"ECN; remove one",
						error);
		}
	}
	return 0;
}

static int check_security(const struct rmsg_conf *conf, struct rmsg_error *error)
{
	const char *mode = conf_slot(conf, "ms_secure")->derived_from;
	struct rmsg_error cited;

	if (conf_is(conf, "ms_secure", "false") || !conf_is(conf, "ms_psk_file", ""))
		return 0;
	return error_set(error, -EINVAL,
			 "%s asks for encryption, which needs a key; make one with 'rmsg keygen "
			 "FILE', copy it to every host, and set ms_psk_file = FILE",
			 cite(conf, mode ? mode : "ms_secure", &cited));
}

static int check_mtu(const struct rmsg_conf *conf, struct rmsg_error *error)
{
	uint64_t mtu = (uint64_t)conf_integer(conf, "ms_async_rdma_mtu");
	struct rmsg_error cited;

	if (!mtu || (mtu >= 256 && !(mtu & (mtu - 1))))
		return 0;
	return error_set(
		error, -EINVAL,
		"%s is no RDMA MTU; use 256, 512, 1024 (which fits Ethernet's 1500), 2048, "
		"4096, or 0 for the port's",
		cite(conf, "ms_async_rdma_mtu", &cited));
}

static int check_pairs(const struct rmsg_conf *conf, struct rmsg_error *error)
{
	if (conf_real(conf, "ms_keepalive_timeout") <= conf_real(conf, "ms_keepalive_interval"))
		return conflict(conf, "ms_keepalive_timeout", "ms_keepalive_interval",
				"the timeout must be the longer", error);
	if (conf_real(conf, "ms_max_backoff") < conf_real(conf, "ms_initial_backoff"))
		return conflict(conf, "ms_max_backoff", "ms_initial_backoff",
				"the maximum must not be the shorter", error);
	if (conf_integer(conf, "ms_bind_port_max") < conf_integer(conf, "ms_bind_port_min"))
		return conflict(conf, "ms_bind_port_max", "ms_bind_port_min",
				"no port lies between them; raise the maximum", error);
	if (conf_is(conf, "ms_bind_ipv4", "false") && conf_is(conf, "ms_bind_ipv6", "false"))
		return conflict(conf, "ms_bind_ipv4", "ms_bind_ipv6", "make one of them true",
				error);
	return 0;
}

static void report_kept(const struct checker *checker)
{
	const struct rmsg_conf *conf = checker->conf;
	struct rmsg_error place;

	for (size_t i = 0; i < MIN(conf->warning_count, CONF_WARNINGS_MAX); i++)
		say(checker, RMSG_LOG_WARNING, "%s", conf->warnings[i]);
	if (conf->warning_count > CONF_WARNINGS_MAX)
		say(checker, RMSG_LOG_WARNING,
		    "more warnings follow those; mend them to see the rest");
	for (size_t i = 0; i < option_count; i++) {
		const struct conf_slot *slot = &conf->slots[i];

		if (!slot->notice)
			continue;
		conf_write_place(&place,
				 &(struct conf_place){ slot->source, slot->line, slot->file });
		say(checker, RMSG_LOG_NOTICE, "%s%s = %s", place.text, option_table[i].name,
		    slot->notice);
	}
}

static void report_bare_dscp(const struct checker *checker)
{
	int64_t byte = conf_integer(checker->conf, "ms_async_rdma_dscp");
	struct rmsg_error cited;

	if (rmsg_conf_is_set(checker->conf, "ms_async_rdma_dscp") && byte > 0 && byte < 64)
		say(checker, RMSG_LOG_WARNING,
		    "%s is the whole traffic-class byte, so it means DSCP %d with ECN bits %d; for "
		    "DSCP %d write ms_async_rdma_dscp_value = %d (or %d here), or to keep this "
		    "byte use ms_async_rdma_traffic_class",
		    cite(checker->conf, "ms_async_rdma_dscp", &cited), (int)byte / 4, (int)byte % 4,
		    (int)byte, (int)byte, (int)byte * 4);
}

static void report_variables(const struct checker *checker)
{
	struct rmsg_error cited;

	for (size_t i = 0; i < option_count; i++) {
		const char *given = checker->conf->slots[i].given;

		if (given && strchr(given, '$'))
			say(checker, RMSG_LOG_WARNING,
			    "%s has an unknown variable, which stays as written; there are "
			    "$cluster, $type, $id, $name, $host, $pid, $home and $run_dir, also as "
			    "${id}",
			    cite(checker->conf, option_table[i].name, &cited));
	}
}

static void report_cephx(const struct checker *checker)
{
	static const char *const names[] = { "auth_cluster_required", "auth_service_required",
					     "auth_client_required", "auth_supported" };
	const struct rmsg_conf *conf = checker->conf;
	struct rmsg_error cited;

	if (!conf_is(conf, "ms_psk_file", "") || conf_is(conf, "ms_secure", "true"))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (!strcasestr(rmsg_conf_get(conf, names[i]), "cephx"))
			continue;
		say(checker, RMSG_LOG_WARNING,
		    "%s asks for authentication, but rmsg has no cephx and no key is set, so every "
		    "link is open to anyone; make a key with 'rmsg keygen FILE', and set "
		    "ms_psk_file = FILE",
		    cite(conf, names[i], &cited));
		return;
	}
}

/* Ceph would encrypt, since it takes the first mode that both ends have. */
static void report_preferred_secure(const struct checker *checker)
{
	const struct rmsg_conf *conf = checker->conf;
	struct rmsg_error cited;

	if (conf_is(conf, "ms_secure", "true") || rmsg_conf_is_set(conf, "ms_secure"))
		return;
	for (size_t i = 0; i < option_count; i++) {
		const char *name = option_table[i].name;

		if (option_table[i].type != OPTION_MODES ||
		    strncasecmp(rmsg_conf_get(conf, name), "secure", strlen("secure")) != 0)
			continue;
		say(checker, RMSG_LOG_WARNING,
		    "%s prefers encryption, but links do not negotiate it, so none is encrypted; "
		    "set ms_secure to true, or to false if that is meant",
		    cite(conf, name, &cited));
		return;
	}
}

static bool stack_is_unused(const struct rmsg_conf *conf)
{
	static const char *const types[] = { "ms_type", "ms_public_type", "ms_cluster_type" };
	bool rdma = conf_is(conf, "ms_async_transport_type", "rdma");

	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		if (conf_is(conf, types[i], rdma ? "async+rdma" : "async+posix"))
			return false;
	return !conf_is(conf, "ms_async_transport_type", "");
}

static void report_doubts(const struct checker *checker)
{
	const struct rmsg_conf *conf = checker->conf;
	struct rmsg_error first;
	struct rmsg_error second;

	report_bare_dscp(checker);
	report_variables(checker);
	report_cephx(checker);
	report_preferred_secure(checker);
	if (stack_is_unused(conf))
		say(checker, RMSG_LOG_WARNING, "%s has no effect beside %s; remove one",
		    cite(conf, "ms_async_transport_type", &first), cite(conf, "ms_type", &second));
	if (rmsg_conf_is_set(conf, "ms_async_rdma_cm") &&
	    conf_slot(conf, "ms_async_rdma_cm")->derived_from)
		say(checker, RMSG_LOG_WARNING, "%s has no effect: iWARP always connects by rdma_cm",
		    cite(conf, "ms_async_rdma_cm", &first));
	if (conf_real(conf, "osd_heartbeat_grace") <= conf_real(conf, "osd_heartbeat_interval"))
		say(checker, RMSG_LOG_WARNING,
		    "%s is no longer than %s, so one lost ping can fail a healthy OSD; raise the "
		    "grace",
		    cite(conf, "osd_heartbeat_grace", &first),
		    cite(conf, "osd_heartbeat_interval", &second));
}

int rmsg_conf_check(const struct rmsg_conf *conf, rmsg_log_fn report, void *arg,
		    struct rmsg_error *error)
{
	const struct checker checker = { conf, report, arg };

	if (report) {
		report_kept(&checker);
		report_doubts(&checker);
	}
	if (check_security(conf, error) || check_traffic_class(conf, error) ||
	    check_mtu(conf, error))
		return -EINVAL;
	return check_pairs(conf, error);
}

int rmsg_conf_check_other_sections(const struct rmsg_conf *conf, struct rmsg_error *error)
{
	return conf->foreign_error ? error_set(error, -EINVAL, "%s", conf->foreign_error) : 0;
}
