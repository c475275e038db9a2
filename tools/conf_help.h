/* What the parts of `rmsg conf` share. */
#ifndef TOOLS_CONF_HELP_H
#define TOOLS_CONF_HELP_H

#include "cli.h"

/* conf_command.c */

/* Whether the option was set, or follows from one that was. */
bool help_is_changed(const struct rmsg_conf *conf, const char *name);

/* conf_help.c. The first two return an exit status. */

int help_describe(const char *name, struct rmsg_conf_option *option);
/* One option, or with NULL all of them. */
int help_print(const char *name, bool json, bool markdown);
/* A canonical value as a person would write it. */
const char *help_value_text(const struct rmsg_conf_option *option, const char *value,
			    char text[32]);
void help_print_wrapped(const char *text);

/* profile_help.c: each profile's purpose, settings and effect. */

/* A list, or NULL if out of memory. */
json_t *profiles_json(void);
/* Returns an exit status. */
int profiles_print(bool markdown);

#endif
