/* The command line and $CEPH_ARGS. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "common/text.h"
#include "conf/store.h"

#define BLANKS " \t\r\n"

/* The flags that are not options, because they decide which file and sections to read. */
enum early {
	EARLY_CONF,
	EARLY_NAME,
	EARLY_ID,
	EARLY_CLUSTER,
	EARLY_NONE,
};

static const char *const early_flags[EARLY_NONE][2] = {
	[EARLY_CONF] = { "--conf", "-c" },
	[EARLY_NAME] = { "--name", "-n" },
	[EARLY_ID] = { "--id", "-i" },
	[EARLY_CLUSTER] = { "--cluster", "--cluster" },
};

struct flag {
	char name[OPTION_NAME_MAX];
	enum early early;
	const struct option *option;
	const char *value;
};

/* A list of words and who gave it. */
struct words {
	const char *const *list;
	struct conf_place place;
};

static enum early find_early(const char *name)
{
	enum early early = 0;

	while (early < EARLY_NONE && strcmp(name, early_flags[early][0]) != 0 &&
	       strcmp(name, early_flags[early][1]) != 0)
		early++;
	return early;
}

static bool match_negated(struct flag *flag)
{
	const struct option *option;

	if (flag->value ||
	    (strncmp(flag->name, "--no-", 5) != 0 && strncmp(flag->name, "--no_", 5) != 0))
		return false;
	option = option_find(flag->name + 5);
	if (!option || option->type != OPTION_BOOL)
		return false;
	flag->option = option;
	flag->value = "false";
	return true;
}

static int match(const char *const *args, struct flag *flag, struct rmsg_error *error)
{
	size_t len = strcspn(args[0], "=");
	bool truth;

	*flag = (struct flag){ .value = args[0][len] ? args[0] + len + 1 : NULL };
	text_copy(flag->name, MIN(sizeof(flag->name), len + 1), args[0]);
	flag->early = find_early(flag->name);
	if (!strncmp(flag->name, "--", 2))
		flag->option = option_find(flag->name);
	if (flag->early == EARLY_NONE && !flag->option && !match_negated(flag)) {
		option_unknown(flag->name, error);
		return -ENOENT;
	}
	if (flag->value)
		return 1;
	if (flag->option && flag->option->type == OPTION_BOOL &&
	    (!args[1] || rmsg_conf_parse_bool(args[1], &truth))) {
		flag->value = "true";
		return 1;
	}
	if (!args[1] || !strncmp(args[1], "--", 2))
		return error_set(error, -EINVAL, "%s needs a value", flag->name);
	flag->value = args[1];
	return 2;
}

int rmsg_conf_match_arg(const char *const *args, struct rmsg_error *error)
{
	struct flag flag;

	return args[0] ? match(args, &flag, error) : error_set(error, -ENOENT, "no flag is left");
}

/* What the early flags choose. */
struct choice {
	const char *path;
	const char *cluster;
	/* One byte longer than any name, so that one cut short is still refused. */
	char entity[CONF_NAME_MAX + 1];
};

static void choose(struct choice *choice, const struct flag *flag)
{
	size_t type_len = strcspn(choice->entity, ".");

	if (flag->early == EARLY_CONF)
		choice->path = flag->value;
	else if (flag->early == EARLY_CLUSTER)
		choice->cluster = flag->value;
	else if (flag->early == EARLY_NAME)
		text_copy(choice->entity, sizeof(choice->entity), flag->value);
	else if (flag->early == EARLY_ID)
		snprintf(choice->entity + type_len, sizeof(choice->entity) - type_len, ".%s",
			 flag->value);
}

/* $CEPH_ARGS is shared with the rest of Ceph, so it may hold words that are not ours. */
static int read_early(const struct words *words, struct choice *choice, struct rmsg_error *error)
{
	struct rmsg_error why;
	struct flag flag;

	for (const char *const *at = words->list; at && *at;) {
		int used = match(at, &flag, &why);

		if (used > 0) {
			choose(choice, &flag);
		} else if (used != -ENOENT || words->place.source != RMSG_CONF_ENVIRONMENT) {
			conf_write_place(error, &words->place);
			error_append(error, "%s", why.text);
			return used;
		}
		at += MAX(used, 1);
	}
	return 0;
}

static int assign(struct rmsg_conf *conf, const struct words *words, bool variables,
		  struct rmsg_error *error)
{
	struct flag flag;
	int err = 0;

	for (const char *const *at = words->list; !err && at && *at;) {
		int used = match(at, &flag, NULL);

		if (used > 0 && flag.option && flag.option->variable == variables)
			err = conf_assign(conf, flag.option, flag.value, &words->place, error);
		else if (used < 0 && !variables &&
			 conf_warn_unknown(conf, flag.name, &words->place))
			err = conf_no_memory(error);
		at += MAX(used, 1);
	}
	return err;
}

static int assign_both(struct rmsg_conf *conf, const struct words words[2], bool variables,
		       struct rmsg_error *error)
{
	int err = assign(conf, &words[0], variables, error);

	return err ? err : assign(conf, &words[1], variables, error);
}

static int fill(struct rmsg_conf *conf, const struct choice *choice, const struct words words[2],
		struct rmsg_error *error)
{
	int err;

	if (choice->cluster && (!*choice->cluster || strchr(choice->cluster, '/') ||
				!text_copy(conf->cluster, sizeof(conf->cluster), choice->cluster)))
		return error_set(error, -EINVAL,
				 "--cluster takes a short name such as ceph; give a file with -c");
	/* The file may use a variable from the flags, and the flags one from the file. */
	err = assign_both(conf, words, true, error);
	if (!err)
		err = rmsg_conf_read_file(conf, choice->path, error);
	if (!err)
		err = assign_both(conf, words, false, error);
	conf_derive(conf);
	return err;
}

/* Splits at blanks, as Ceph does. One allocation holds the list and its words. */
static const char **split(const char *text)
{
	size_t size = strlen(text) + 1;
	size_t most = size / 2 + 1;
	const char **list = calloc(1, most * sizeof(*list) + size);
	char *rest = NULL;
	size_t count = 0;

	if (!list)
		return NULL;
	for (char *word = strtok_r(memcpy(list + most, text, size), BLANKS, &rest); word;
	     word = strtok_r(NULL, BLANKS, &rest))
		list[count++] = word;
	return list;
}

int rmsg_conf_load(const char *entity, const char *const *args, struct rmsg_conf **conf,
		   struct rmsg_error *error)
{
	const char *environment = secure_getenv("CEPH_ARGS");
	const char **list = split(environment ? environment : "");
	const struct words words[2] = {
		{ list, { .source = RMSG_CONF_ENVIRONMENT } },
		{ args, { .source = RMSG_CONF_CALLER } },
	};
	struct choice choice = { 0 };
	int err = list ? 0 : conf_no_memory(error);

	*conf = NULL;
	text_copy(choice.entity, sizeof(choice.entity), entity ? entity : "client.admin");
	for (size_t i = 0; !err && i < ARRAY_SIZE(words); i++)
		err = read_early(&words[i], &choice, error);
	if (!err)
		err = rmsg_conf_create(choice.entity, conf, error);
	if (!err)
		err = fill(*conf, &choice, words, error);
	if (err) {
		rmsg_conf_destroy(*conf);
		*conf = NULL;
	}
	free(list);
	return err;
}

int rmsg_conf_load_argv(const char *entity, int argc, char *const *argv, struct rmsg_conf **conf,
			struct rmsg_error *error)
{
	*conf = NULL;
	if (argc < 0 || !argv || argv[argc])
		return error_set(error, -EINVAL, "argv[argc] must be NULL, as it is in main()");
	return rmsg_conf_load(entity, argc ? (const char *const *)argv + 1 : NULL, conf, error);
}
