/* A configuration's life, and reading its values. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "common/sized.h"
#include "common/text.h"
#include "conf/number.h"
#include "conf/store.h"

static size_t conf_size(void)
{
	return sizeof(struct rmsg_conf) + option_count * sizeof(struct conf_slot);
}

int conf_no_memory(struct rmsg_error *error)
{
	return error_set(error, -ENOMEM, "out of memory for the configuration");
}

static bool is_entity(const char *name)
{
	const char *dot = strchr(name, '.');

	for (const char *at = name; *at; at++)
		if (*at <= ' ' || *at > '~')
			return false;
	return dot && dot != name && dot[1] && strlen(name) < CONF_NAME_MAX;
}

int rmsg_conf_create(const char *entity, struct rmsg_conf **conf, struct rmsg_error *error)
{
	char shown[CONF_NAME_MAX];

	*conf = NULL;
	if (!entity)
		entity = "client.admin";
	if (!is_entity(entity))
		return error_set(error, -EINVAL,
				 "the name '%s' is not TYPE.ID, such as osd.3 or client.admin",
				 text_escape(shown, sizeof(shown), entity, strlen(entity)));
	*conf = calloc(1, conf_size());
	if (!*conf)
		return conf_no_memory(error);
	text_copy((*conf)->entity, CONF_NAME_MAX, entity);
	conf_derive(*conf);
	return 0;
}

/* Replaces a borrowed string with a copy, or with NULL on failure. */
static void own(char **text, bool *failed)
{
	if (!*text)
		return;
	*text = strdup(*text);
	if (!*text)
		*failed = true;
}

int rmsg_conf_copy(const struct rmsg_conf *conf, struct rmsg_conf **copy)
{
	struct rmsg_conf *made = malloc(conf_size());
	bool failed = false;

	*copy = NULL;
	if (!made)
		return -ENOMEM;
	memcpy(made, conf, conf_size());
	own(&made->path, &failed);
	own(&made->foreign_error, &failed);
	for (size_t i = 0; i < CONF_WARNINGS_MAX; i++)
		own(&made->warnings[i], &failed);
	for (size_t i = 0; i < option_count; i++) {
		own(&made->slots[i].file, &failed);
		own(&made->slots[i].given, &failed);
		own(&made->slots[i].pattern, &failed);
	}
	if (failed) {
		rmsg_conf_destroy(made);
		return -ENOMEM;
	}
	*copy = made;
	return 0;
}

void rmsg_conf_destroy(struct rmsg_conf *conf)
{
	if (!conf)
		return;
	free(conf->path);
	free(conf->foreign_error);
	for (size_t i = 0; i < CONF_WARNINGS_MAX; i++)
		free(conf->warnings[i]);
	for (size_t i = 0; i < option_count; i++) {
		free(conf->slots[i].file);
		free(conf->slots[i].given);
		free(conf->slots[i].pattern);
	}
	free(conf);
}

void conf_swap(struct rmsg_conf *a, struct rmsg_conf *b)
{
	for (size_t at = offsetof(struct rmsg_conf, cluster); at < conf_size(); at++) {
		char byte = ((char *)a)[at];

		((char *)a)[at] = ((char *)b)[at];
		((char *)b)[at] = byte;
	}
}

const char *rmsg_conf_entity(const struct rmsg_conf *conf)
{
	return conf->entity;
}

const char *rmsg_conf_path(const struct rmsg_conf *conf)
{
	return conf->path;
}

const struct conf_slot *conf_slot(const struct rmsg_conf *conf, const char *name)
{
	return &conf->slots[option_find(name) - option_table];
}

static const char *effective(const struct rmsg_conf *conf, const struct option *option)
{
	const struct conf_slot *slot = &conf->slots[option - option_table];

	if (slot->derived_from)
		return slot->derived;
	return slot->given ? slot->given : option->fallback;
}

const char *rmsg_conf_get(const struct rmsg_conf *conf, const char *option)
{
	const struct option *found = option_find(option);

	return found ? effective(conf, found) : NULL;
}

int rmsg_conf_get_integer(const struct rmsg_conf *conf, const char *option, int64_t *value)
{
	const struct option *found = option_find(option);

	if (!found)
		return -ENOENT;
	if (found->type != OPTION_COUNT && found->type != OPTION_SIZE &&
	    found->type != OPTION_LEVEL)
		return -EINVAL;
	*value = strtoll(effective(conf, found), NULL, 10);
	return 0;
}

int rmsg_conf_get_bool(const struct rmsg_conf *conf, const char *option, bool *value)
{
	const struct option *found = option_find(option);

	if (!found)
		return -ENOENT;
	if (found->type != OPTION_BOOL)
		return -EINVAL;
	return rmsg_conf_parse_bool(effective(conf, found), value);
}

int rmsg_conf_get_real(const struct rmsg_conf *conf, const char *option, double *value)
{
	const struct option *found = option_find(option);

	if (!found)
		return -ENOENT;
	if (found->type != OPTION_SECONDS && found->type != OPTION_REAL)
		return -EINVAL;
	return number_parse_real(effective(conf, found), value);
}

int64_t conf_integer(const struct rmsg_conf *conf, const char *name)
{
	int64_t value = 0;

	rmsg_conf_get_integer(conf, name, &value);
	return value;
}

double conf_real(const struct rmsg_conf *conf, const char *name)
{
	double value = 0;

	rmsg_conf_get_real(conf, name, &value);
	return value;
}

bool conf_is(const struct rmsg_conf *conf, const char *name, const char *value)
{
	const char *text = rmsg_conf_get(conf, name);

	return text && !strcmp(text, value);
}

bool rmsg_conf_is_set(const struct rmsg_conf *conf, const char *option)
{
	return option_find(option) && conf_slot(conf, option)->source >= RMSG_CONF_FILE;
}

int rmsg_conf_get_origin(const struct rmsg_conf *conf, const char *option,
			 struct rmsg_conf_origin *origin)
{
	struct rmsg_conf_origin ours = { 0 };
	const struct conf_slot *slot;

	if (!option_find(option))
		return -ENOENT;
	slot = conf_slot(conf, option);
	if (slot->derived_from) {
		ours.source = RMSG_CONF_DERIVED;
		ours.derived_from = slot->derived_from;
	} else {
		ours.source = slot->source;
		ours.file = slot->file;
		ours.line = slot->line;
	}
	return sized_write(origin, &ours, sizeof(ours),
			   SIZED_THROUGH(struct rmsg_conf_origin, derived_from));
}

bool rmsg_conf_names_adapter(const struct rmsg_conf *conf)
{
	return !conf_is(conf, "ms_async_rdma_device_name", "") ||
	       !conf_is(conf, "ms_async_rdma_local_gid", "") ||
	       conf_integer(conf, "ms_async_rdma_gid_idx") >= 0;
}
