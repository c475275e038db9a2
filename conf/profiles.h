/* The values of ms_profile: named sets of defaults. */
#ifndef CONF_PROFILES_H
#define CONF_PROFILES_H

#include <rmsg/conf.h>

#define PROFILE_SETTINGS_MAX 12

struct profile_setting {
	const char *option;
	/* In canonical form. */
	const char *value;
};

struct profile {
	struct rmsg_conf_profile about;
	/* The unused ones have no option. */
	struct profile_setting settings[PROFILE_SETTINGS_MAX];
};

/* `name` must be one of ms_profile's words. */
const struct profile *profile_find(const char *name);

#endif
