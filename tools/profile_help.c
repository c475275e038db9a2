#include "conf_help.h"

static const char preamble[] =
	"Every profile applies to InfiniBand, RoCE and iWARP alike. None sets the MTU, the "
	"priority or anything else on the host or the switch. The RDMA MTU follows the port: "
	"4096 on most InfiniBand and on RoCE with jumbo frames, and 1024 on RoCE without them. "
	"Effects are ratios to balanced, from 'scripts/bench profiles'. They are counts on a "
	"simulated device, and not speeds of hardware.";

static const struct part {
	const char *key;
	const char *label;
} parts[] = {
	{ "workload", "Workload" },	 { "example", "Example" }, { "settings", "Settings" },
	{ "effect", "Measured effect" }, { "fabrics", "Fabrics" },
};

/* Read from a real configuration, so that what follows from the settings is shown too. */
static json_t *settings_json(const char *profile)
{
	json_t *settings = NULL;
	struct rmsg_conf *conf;
	const char *name;

	if (!rmsg_conf_create(NULL, &conf, NULL) &&
	    !rmsg_conf_set(conf, "ms_profile", profile, NULL))
		settings = json_object();
	for (size_t i = 0; settings && (name = rmsg_conf_option_name(i)); i++)
		if (help_is_changed(conf, name) && !rmsg_conf_is_set(conf, name))
			json_object_set_new(settings, name, json_string(rmsg_conf_get(conf, name)));
	rmsg_conf_destroy(conf);
	return settings;
}

json_t *profiles_json(void)
{
	struct rmsg_conf_profile profile = { .size = sizeof(profile) };
	json_t *list = json_array();

	for (size_t i = 0; !rmsg_conf_describe_profile(i, &profile); i++) {
		if (json_array_append_new(
			    list, json_pack("{ss ss ss so ss ss}", "name", profile.name, "workload",
					    profile.workload, "example", profile.example,
					    "settings", settings_json(profile.name), "effect",
					    profile.effect, "fabrics", profile.fabrics))) {
			json_decref(list);
			return NULL;
		}
	}
	return list;
}

static void print_settings(json_t *settings, bool markdown)
{
	const char *separator = "";
	const char *name;
	char text[32];
	json_t *value;

	if (!json_object_size(settings))
		fputs(markdown ? "The defaults." : "    The defaults.\n", stdout);
	json_object_foreach(settings, name, value) {
		struct rmsg_conf_option option = { .size = sizeof(option) };
		const char *shown;

		rmsg_conf_describe(name, &option, NULL);
		shown = help_value_text(&option, json_string_value(value), text);
		if (markdown)
			printf("%s`%s = %s`", separator, name, shown);
		else
			printf("    %s = %s\n", name, shown);
		separator = ", ";
	}
}

static void print_profile(const json_t *profile, bool markdown)
{
	const char *name = json_string_value(json_object_get(profile, "name"));

	printf(markdown ? "\n## %s\n\n| | |\n|---|---|\n" : "\n== %s ==\n", name);
	for (size_t i = 0; i < sizeof(parts) / sizeof(*parts); i++) {
		json_t *value = json_object_get(profile, parts[i].key);

		printf(markdown ? "| %s | " : "%s\n", parts[i].label);
		if (json_is_object(value))
			print_settings(value, markdown);
		else if (markdown)
			fputs(json_string_value(value), stdout);
		else
			help_print_wrapped(json_string_value(value));
		if (markdown)
			puts(" |");
	}
}

int profiles_print(bool markdown)
{
	json_t *list = profiles_json();

	if (!list)
		return cli_fail(CLI_FAILED, "out of memory");
	if (markdown)
		printf("\n%s\n", preamble);
	else
		help_print_wrapped(preamble);
	for (size_t i = 0; i < json_array_size(list); i++)
		print_profile(json_array_get(list, i), markdown);
	json_decref(list);
	return CLI_OK;
}
