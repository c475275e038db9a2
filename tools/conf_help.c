/* rmsg conf help: the reference of options, as text, Markdown or JSON. */
#include "conf_help.h"

#include <string.h>

#define WRAP_AT 80

int help_describe(const char *name, struct rmsg_conf_option *option)
{
	struct rmsg_error error;

	*option = (struct rmsg_conf_option){ .size = sizeof(*option) };
	return rmsg_conf_describe(name, option, &error) ? cli_fail(CLI_USAGE, "%s", error.text) :
							  CLI_OK;
}

const char *help_value_text(const struct rmsg_conf_option *option, const char *value, char text[32])
{
	static const char *const units[] = { "", "K", "M", "G" };
	size_t unit = 0;
	int64_t bytes;

	if (strcmp(option->type, "size") != 0 || rmsg_conf_parse_size(value, &bytes))
		return value;
	for (; bytes && bytes % 1024 == 0 && unit < 3; unit++)
		bytes /= 1024;
	snprintf(text, 32, "%lld%s", (long long)bytes, units[unit]);
	return text;
}

void help_print_wrapped(const char *text)
{
	while (*text) {
		size_t len = strnlen(text, WRAP_AT - 4);

		while (text[len] && text[len] != ' ' && len > 1)
			len--;
		printf("    %.*s\n", (int)len, text);
		text += len + (text[len] == ' ');
	}
}

static void print_plain(const struct rmsg_conf_option *option, bool heading)
{
	char text[32];

	if (heading)
		printf("== %s ==\n\n", option->group);
	printf("%s\n    Type: %s%s%s\n    Default: %s\n", option->name, option->type,
	       *option->allowed ? "; " : "", option->allowed,
	       *option->default_value ? help_value_text(option, option->default_value, text) :
					"(empty)");
	help_print_wrapped(option->help);
	putchar('\n');
}

static void print_markdown(const struct rmsg_conf_option *option, bool heading)
{
	const char *tick = *option->default_value ? "`" : "";
	char text[32];

	if (heading)
		printf("\n### %s\n\n| Option | Type | Default | Meaning |\n|---|---|---|---|\n",
		       option->group);
	printf("| `%s` | %s%s%s | %s%s%s | %s |\n", option->name, option->type,
	       *option->allowed ? ": " : "", option->allowed, tick,
	       help_value_text(option, option->default_value, text), tick, option->help);
}

static json_t *option_json(const struct rmsg_conf_option *option)
{
	return json_pack("{ss ss ss ss ss ss}", "name", option->name, "group", option->group,
			 "type", option->type, "default", option->default_value, "allowed",
			 option->allowed, "help", option->help);
}

static void print_option(const struct rmsg_conf_option *option, bool heading, bool markdown)
{
	if (markdown)
		print_markdown(option, heading);
	else
		print_plain(option, heading);
}

static int help_all(bool json, bool markdown)
{
	json_t *options = json ? json_array() : NULL;
	struct rmsg_conf_option option;
	const char *group = "";
	const char *name;

	for (size_t i = 0; (name = rmsg_conf_option_name(i)) && !help_describe(name, &option);
	     i++) {
		if (json)
			json_array_append_new(options, option_json(&option));
		else
			print_option(&option, strcmp(group, option.group) != 0, markdown);
		group = option.group;
	}
	return json ? cli_print_json(json_pack("{so}", "options", options)) : CLI_OK;
}

static int help_profiles(const struct rmsg_conf_option *option, bool json, bool markdown)
{
	json_t *document;

	if (json) {
		document = option_json(option);
		json_object_set_new(document, "profiles", profiles_json());
		return cli_print_json(document);
	}
	if (!markdown)
		print_plain(option, false);
	return profiles_print(markdown);
}

int help_print(const char *name, bool json, bool markdown)
{
	struct rmsg_conf_option option;

	if (!name)
		return help_all(json, markdown);
	if (help_describe(name, &option))
		return CLI_USAGE;
	if (!strcmp(option.name, "ms_profile"))
		return help_profiles(&option, json, markdown);
	if (json)
		return cli_print_json(option_json(&option));
	print_option(&option, markdown, markdown);
	return CLI_OK;
}
