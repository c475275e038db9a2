/* The option table, and the values that each option takes. */
#ifndef CONF_OPTIONS_H
#define CONF_OPTIONS_H

#include <rmsg/base.h>

#define OPTION_NAME_MAX 96
#define OPTION_VALUE_MAX 65536

enum option_type {
	OPTION_BOOL,
	OPTION_COUNT,
	OPTION_SIZE,
	OPTION_SECONDS,
	OPTION_REAL,
	OPTION_CHOICE,
	/* N or N/M. */
	OPTION_LEVEL,
	OPTION_TEXT,
	OPTION_NAMES,
	OPTION_MODES,
	OPTION_GIDS,
	OPTION_ADDRESS,
	OPTION_ADDRESSES,
	OPTION_SUBNETS,
};

/* A word that an option takes. A list of them ends with a NULL word. */
struct option_word {
	const char *word;
	/* The canonical value, if the word is another spelling of it. */
	const char *means;
	/* Said to whoever writes the word. */
	const char *notice;
};

struct option {
	const char *name;
	const char *group;
	enum option_type type;
	/* Other values can use it as $name, so it is assigned before them. */
	bool variable;
	/* The default, in canonical form. If it is empty, so may the value be. */
	const char *fallback;
	/* For numbers. No bound is above 2^53, so each is exact. */
	double min;
	double max;
	const struct option_word *words;
	const char *help;
};

extern const struct option option_table[];
extern const size_t option_count;

/* Writes a name in lower case, with one underscore for each run of spaces, dashes or underscores.
 */
void option_normalise(const char *name, size_t len, char normal[OPTION_NAME_MAX]);

/* Takes any spelling of the name. NULL if there is no such option. */
const struct option *option_find(const char *name);

/* The option that a normalised name is probably meant for, or NULL, and how many edits away. */
const struct option *option_nearest(const char *name, size_t *distance);

/* Explains that there is no such option, and yields -ENOENT. */
int option_unknown(const char *name, struct rmsg_error *error);

/* Whether a name that we lack looks meant for us, rather than for another part of Ceph. */
bool option_seems_ours(const char *name);

const char *option_type_name(const struct option *option);

/* Writes the range or the choices in words. */
void option_allowed(const struct option *option, char *text, size_t size);

struct option_value {
	/* Canonical. Points to `number`, into the table, or to the text that was parsed. */
	const char *text;
	const char *notice;
	char number[32];
};

/* 0, or -EINVAL with what is wrong, for the caller to put after the option and its value. */
int option_parse(const struct option *option, const char *text, struct option_value *value,
		 struct rmsg_error *why);

#endif
