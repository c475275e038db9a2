/* rmsg conf: read, check and explain the configuration. */
#include <string.h>
#include <sys/stat.h>

#include "conf_help.h"

enum {
	FLAG_CHANGED,
	FLAG_MARKDOWN
};

static const struct cli_flag flags[] = {
	[FLAG_CHANGED] = { .name = "changed",
			   .type = CLI_BOOL,
			   .help = "With show: leave out the defaults" },
	[FLAG_MARKDOWN] = { .name = "markdown",
			    .type = CLI_BOOL,
			    .help = "With help: print the reference as Markdown" },
	{ 0 },
};

static const char *const source_names[] = {
	[RMSG_CONF_DEFAULT] = "default",     [RMSG_CONF_DERIVED] = "derived",
	[RMSG_CONF_FILE] = "file",	     [RMSG_CONF_ENVIRONMENT] = "CEPH_ARGS",
	[RMSG_CONF_CALLER] = "command line",
};

static struct rmsg_conf_origin origin_of(const struct rmsg_conf *conf, const char *name)
{
	struct rmsg_conf_origin origin = { .size = sizeof(origin) };

	rmsg_conf_get_origin(conf, name, &origin);
	return origin;
}

static json_t *value_json(const struct rmsg_conf *conf, const char *name)
{
	const char *text = rmsg_conf_get(conf, name);
	int64_t integer;
	double real;
	bool truth;

	/* A level written N/M stays text, so that nothing is lost. */
	if (!rmsg_conf_get_integer(conf, name, &integer) && !strchr(text, '/'))
		return json_integer(integer);
	if (!rmsg_conf_get_real(conf, name, &real))
		return json_real(real);
	if (!rmsg_conf_get_bool(conf, name, &truth))
		return json_boolean(truth);
	return cli_json_string(text);
}

static json_t *setting_json(const struct rmsg_conf *conf, const char *name)
{
	struct rmsg_conf_origin origin = origin_of(conf, name);

	return json_pack("{ss so ss so so ss?}", "name", name, "value", value_json(conf, name),
			 "source", source_names[origin.source], "file",
			 cli_json_string(origin.file), "line",
			 origin.file ? json_integer(origin.line) : json_null(), "derived_from",
			 origin.derived_from);
}

/* get and show are how one looks into a conflict, so for them it is only a warning. */
static int load_to_read(struct cli *cli)
{
	struct rmsg_error error;
	int status = cli_load_conf(cli);

	if (!status && rmsg_conf_check(cli->conf, cli_log, NULL, &error))
		cli_warning("%s", error.text);
	return status;
}

static int get(struct cli *cli)
{
	struct rmsg_conf_option option;
	int status;

	if (!cli->args[1])
		return cli_usage_error(cli, "get needs an option, as in: rmsg conf get ms_type");
	status = help_describe(cli->args[1], &option);
	if (!status)
		status = load_to_read(cli);
	if (status)
		return status;
	if (cli->json)
		return cli_print_json(setting_json(cli->conf, option.name));
	puts(rmsg_conf_get(cli->conf, option.name));
	return CLI_OK;
}

/* Prints a line that reads back as the same value. */
static void print_setting(const struct rmsg_conf *conf, const char *name)
{
	struct rmsg_conf_origin origin = origin_of(conf, name);
	/* Read back, a default would count as given, and conflict with a later edit. */
	int width = printf("%s%s = ", origin.source < RMSG_CONF_FILE ? "# " : "", name);

	for (const char *at = rmsg_conf_get(conf, name); *at; at++)
		width += printf("%s%c", strchr("#;\\\"'", *at) ? "\\" : "", *at);
	printf("%*s # ", width < 52 ? 52 - width : 0, "");
	if (origin.file)
		printf("%s:%u\n", origin.file, origin.line);
	else if (origin.derived_from)
		printf("from %s\n", origin.derived_from);
	else
		puts(source_names[origin.source]);
}

bool help_is_changed(const struct rmsg_conf *conf, const char *name)
{
	while (name && !rmsg_conf_is_set(conf, name))
		name = origin_of(conf, name).derived_from;
	return name != NULL;
}

static int show(struct cli *cli)
{
	int status = load_to_read(cli);
	json_t *settings;
	const char *name;

	if (status)
		return status;
	settings = cli->json ? json_array() : NULL;
	for (size_t i = 0; (name = rmsg_conf_option_name(i)); i++) {
		if (cli->flags[FLAG_CHANGED].on && !help_is_changed(cli->conf, name))
			continue;
		if (cli->json)
			json_array_append_new(settings, setting_json(cli->conf, name));
		else
			print_setting(cli->conf, name);
	}
	if (!cli->json)
		return CLI_OK;
	return cli_print_json(json_pack("{ss so so}", "entity", rmsg_conf_entity(cli->conf), "file",
					cli_json_string(rmsg_conf_path(cli->conf)), "options",
					settings));
}

static void collect(void *warnings, enum rmsg_log_level level, const char *line)
{
	cli_log(NULL, level, line);
	json_array_append_new(warnings, cli_json_string(line));
}

/* Options can conflict for a daemon and not for us, so read the file as each kind would. */
static int check_daemons(const struct cli *cli, struct rmsg_error *error)
{
	static const char *const daemons[] = { "osd.0", "mon.a" };
	const char *path = rmsg_conf_path(cli->conf);
	struct stat status;
	int err = 0;

	/* A pipe cannot be read again. */
	if (!path || stat(path, &status) || !S_ISREG(status.st_mode))
		return 0;
	for (size_t i = 0; !err && i < sizeof(daemons) / sizeof(*daemons); i++) {
		struct rmsg_conf *conf;

		err = rmsg_conf_load(daemons[i], cli->conf_args, &conf, error);
		if (!err)
			err = rmsg_conf_check(conf, NULL, NULL, error);
		rmsg_conf_destroy(conf);
	}
	return err;
}

static bool is_valid(struct cli *cli, json_t *warnings, struct rmsg_error *error)
{
	if (rmsg_conf_load(NULL, cli->conf_args, &cli->conf, error) ||
	    rmsg_conf_check(cli->conf, collect, warnings, error))
		return false;
	/* Whoever names an entity asks about that one alone. */
	if (strcmp(rmsg_conf_entity(cli->conf), "client.admin") != 0)
		return true;
	return !rmsg_conf_check_other_sections(cli->conf, error) && !check_daemons(cli, error);
}

static int check(struct cli *cli)
{
	json_t *warnings = json_array();
	struct rmsg_error error;
	bool valid = is_valid(cli, warnings, &error);
	const char *path = cli->conf ? rmsg_conf_path(cli->conf) : NULL;
	int status = CLI_OK;

	if (!valid)
		cli_error("%s", error.text);
	if (cli->json)
		status = cli_print_json(json_pack(
			"{sb so so sO}", "ok", valid, "file", cli_json_string(path), "error",
			cli_json_string(valid ? NULL : error.text), "warnings", warnings));
	else if (valid)
		printf("%s: ok%s\n", path ? path : "no file found; the defaults and flags",
		       json_array_size(warnings) ? ", with warnings" : "");
	json_decref(warnings);
	return valid ? status : CLI_USAGE;
}

static int run(struct cli *cli)
{
	const char *action = cli->args[0];

	if (!strcmp(action, "get"))
		return get(cli);
	if (!strcmp(action, "help"))
		return help_print(cli->args[1], cli->json, cli->flags[FLAG_MARKDOWN].on);
	if (strcmp(action, "check") != 0 && strcmp(action, "show") != 0)
		return cli_usage_error(cli, "unknown action '%s'; use get, check, show or help",
				       action);
	if (cli->args[1])
		return cli_usage_error(cli, "unexpected argument '%s'; give a file with -c",
				       cli->args[1]);
	return strcmp(action, "check") ? show(cli) : check(cli);
}

const struct cli_command conf_command = {
	.name = "conf",
	.summary = "Read, check and explain the configuration",
	.usage = "get OPTION\ncheck\nshow [--changed]\nhelp [OPTION]",
	.description =
		"get prints one effective value. check validates the whole file, or with -n\n"
		"what one entity uses. show gives each value with where it came from. help is\n"
		"the reference of options.",
	.example = "rmsg conf get ms_async_rdma_device_name -c ceph.conf -n osd.3",
	.flags = flags,
	.min_args = 1,
	.max_args = 2,
	.conf_use = CLI_CONF_NONE,
	.run = run,
};
