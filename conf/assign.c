/* Giving an option a value: expanding its $variables, checking it, and keeping the strongest. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/error.h"
#include "common/text.h"
#include "conf/pid.h"
#include "conf/store.h"

#define PID "${pid}"
#define VARIABLE_CHARACTERS "abcdefghijklmnopqrstuvwxyz_"

static const char *short_host_name(char buffer[CONF_NAME_MAX])
{
	if (gethostname(buffer, CONF_NAME_MAX))
		return "localhost";
	buffer[strcspn(buffer, ".")] = '\0';
	return buffer;
}

/* The value of a variable, or NULL. With `keep_pid`, that of $pid is itself. */
static const char *variable(const struct rmsg_conf *conf, const char *name, bool keep_pid,
			    char buffer[CONF_NAME_MAX])
{
	size_t type_len = strcspn(conf->entity, ".");
	const struct option *option = option_find(name);

	if (!strcmp(name, "cluster"))
		return *conf->cluster ? conf->cluster : "ceph";
	if (!strcmp(name, "name"))
		return conf->entity;
	if (!strcmp(name, "id") || !strcmp(name, "num"))
		return conf->entity + type_len + 1;
	if (!strcmp(name, "type")) {
		text_copy(buffer, type_len + 1, conf->entity);
		return buffer;
	}
	if (!strcmp(name, "pid")) {
		snprintf(buffer, CONF_NAME_MAX, "%ld", (long)getpid());
		return keep_pid ? PID : buffer;
	}
	if (!strcmp(name, "home"))
		return secure_getenv("HOME");
	if (!strcmp(name, "host") && conf_is(conf, "host", ""))
		return short_host_name(buffer);
	if (!option || !option->variable)
		return NULL;
	if (keep_pid && conf_slot(conf, name)->pattern)
		return conf_slot(conf, name)->pattern;
	return rmsg_conf_get(conf, name);
}

/* If `*text` starts with a variable, steps over it and returns its value. */
static const char *take_variable(const struct rmsg_conf *conf, const char **text, bool keep_pid,
				 char buffer[CONF_NAME_MAX])
{
	char name[OPTION_NAME_MAX];
	const char *start;
	const char *value;
	bool braces;
	size_t len;

	if (**text != '$')
		return NULL;
	braces = (*text)[1] == '{';
	start = *text + 1 + braces;
	len = strspn(start, VARIABLE_CHARACTERS);
	if (!len || len >= sizeof(name) || start[len - 1] == '_' || (braces && start[len] != '}'))
		return NULL;
	memcpy(name, start, len);
	name[len] = '\0';
	value = variable(conf, name, keep_pid, buffer);
	if (value)
		*text = start + len + braces;
	return value;
}

/*
 * Writes the expanded text to `out`, if given, and returns its length. It stops once that is too
 * long to be a value. As in Ceph, an unknown variable stays as it is.
 */
static size_t expand(const struct rmsg_conf *conf, const char *text, bool keep_pid, char *out,
		     size_t room)
{
	char buffer[CONF_NAME_MAX];
	size_t at = 0;

	while (*text && at < room) {
		const char *value = take_variable(conf, &text, keep_pid, buffer);
		size_t len = value ? strnlen(value, room - at) : 1;

		if (!value)
			value = text++;
		if (out)
			memcpy(out + at, value, len);
		at += len;
	}
	return at;
}

/* The caller frees it. NULL if out of memory. */
static char *expansion(const struct rmsg_conf *conf, const char *text, bool keep_pid)
{
	size_t len = expand(conf, text, keep_pid, NULL, OPTION_VALUE_MAX + 1);
	char *expanded = calloc(1, len + 1);

	if (expanded)
		expand(conf, text, keep_pid, expanded, len);
	return expanded;
}

void conf_write_place(struct rmsg_error *error, const struct conf_place *place)
{
	if (place->file)
		error_write(error, "%s:%u: ", place->file, place->line);
	else
		error_write(error, "%s",
			    place->source == RMSG_CONF_ENVIRONMENT ? "CEPH_ARGS: " : "");
}

/* Makes the canonical text, which the caller frees. */
static int canonical(const struct rmsg_conf *conf, const struct option *option, const char *text,
		     const struct conf_place *place, struct conf_slot *slot,
		     struct rmsg_error *error)
{
	char *expanded = expansion(conf, text, false);
	struct option_value value;
	struct rmsg_error why;
	char shown[256];
	int err;

	if (!expanded)
		return conf_no_memory(error);
	err = option_parse(option, expanded, &value, &why);
	if (err) {
		conf_write_place(error, place);
		error_append(error, "%s = '%s': %s", option->name,
			     text_escape(shown, sizeof(shown), expanded, strlen(expanded)),
			     why.text);
	} else {
		slot->given = strdup(value.text);
		slot->notice = value.notice;
		err = slot->given ? 0 : conf_no_memory(error);
	}
	free(expanded);
	return err;
}

int conf_validate(const struct rmsg_conf *conf, const struct option *option, const char *text,
		  const struct conf_place *place, struct rmsg_error *error)
{
	struct conf_slot made = { 0 };
	int err = canonical(conf, option, text, place, &made, error);

	free(made.given);
	return err;
}

int conf_assign(struct rmsg_conf *conf, const struct option *option, const char *text,
		const struct conf_place *place, struct rmsg_error *error)
{
	struct conf_slot made = { .source = place->source, .line = place->line };
	struct conf_slot *slot = &conf->slots[option - option_table];
	struct conf_slot loser;
	int err = canonical(conf, option, text, place, &made, error);

	if (!err && place->file) {
		made.file = strdup(place->file);
		err = made.file ? 0 : conf_no_memory(error);
	}
	if (!err && strchr(text, '$')) {
		made.pattern = expansion(conf, text, true);
		err = made.pattern ? 0 : conf_no_memory(error);
	}
	loser = made;
	if (!err && made.source >= slot->source) {
		loser = *slot;
		*slot = made;
	}
	free(loser.given);
	free(loser.file);
	free(loser.pattern);
	return err;
}

int conf_renew_pid(struct rmsg_conf *conf, const char *name, struct rmsg_error *error)
{
	const struct conf_slot *slot = conf_slot(conf, name);
	const struct conf_place place = { slot->source, slot->line, slot->file };

	if (!slot->pattern || !strstr(slot->pattern, PID))
		return 0;
	return conf_assign(conf, option_find(name), slot->pattern, &place, error);
}

int rmsg_conf_set(struct rmsg_conf *conf, const char *option, const char *value,
		  struct rmsg_error *error)
{
	const struct conf_place place = { .source = RMSG_CONF_CALLER };
	const struct option *found = option_find(option);
	int err;

	if (!found)
		return option_unknown(option ? option : "", error);
	if (!value)
		return error_set(error, -EINVAL, "%s needs a value", found->name);
	err = conf_assign(conf, found, value, &place, error);
	if (!err)
		conf_derive(conf);
	return err;
}

int conf_warn(struct rmsg_conf *conf, const char *line)
{
	if (conf->warning_count < CONF_WARNINGS_MAX) {
		conf->warnings[conf->warning_count] = strdup(line);
		if (!conf->warnings[conf->warning_count])
			return -ENOMEM;
	}
	conf->warning_count++;
	return 0;
}

int conf_warn_unknown(struct rmsg_conf *conf, const char *name, const struct conf_place *place)
{
	struct rmsg_error line;
	struct rmsg_error why;

	/* The search for the nearest name is too slow to spend on lines that will not be shown. */
	if (conf->warning_count > CONF_WARNINGS_MAX || !option_seems_ours(name))
		return 0;
	option_unknown(name, &why);
	conf_write_place(&line, place);
	error_append(&line, "%s", why.text);
	return conf_warn(conf, line.text);
}
