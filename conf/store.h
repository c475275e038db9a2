/* What a struct rmsg_conf holds. For conf/ alone: everyone else uses <rmsg/conf.h>. */
#ifndef CONF_STORE_H
#define CONF_STORE_H

#include <rmsg/conf.h>

#include "common/util.h"
#include "conf/options.h"

#define CONF_NAME_MAX 256
#define CONF_WARNINGS_MAX 32

/* Where a value was given. */
struct conf_place {
	enum rmsg_conf_source source;
	uint32_t line;
	const char *file;
};

/*
 * One option. Its effective value is `derived` if there is one, else `given`, else the default.
 * Only the strongest value given is kept: sources rank in the order of their enum.
 */
struct conf_slot {
	enum rmsg_conf_source source;
	uint32_t line;
	char *file;
	char *given;
	/* If it had variables: the same with $pid left in. */
	char *pattern;
	const char *notice;
	const char *derived_from;
	char derived[32];
};

struct rmsg_conf {
	char entity[CONF_NAME_MAX];
	/* Empty until the caller or the file's name gives one. */
	char cluster[CONF_NAME_MAX];
	char *path;
	/* The first bad value in a section for another entity. */
	char *foreign_error;
	/* Greater than the array if some were left out. */
	size_t warning_count;
	char *warnings[CONF_WARNINGS_MAX];
	/* In the order of option_table. */
	struct conf_slot slots[];
};

/* The options that each give some bits of the traffic class, weakest first. */
#define CONF_CLASS_PARTS 4
extern const struct conf_class_part {
	const char *name;
	int64_t mask;
	int64_t shift;
} conf_class_parts[CONF_CLASS_PARTS];

/* `name` must be in the table. */
const struct conf_slot *conf_slot(const struct rmsg_conf *conf, const char *name);
int64_t conf_integer(const struct rmsg_conf *conf, const char *name);
double conf_real(const struct rmsg_conf *conf, const char *name);
bool conf_is(const struct rmsg_conf *conf, const char *name, const char *value);

/*
 * Expands and checks a value, and keeps it unless a stronger source gave one. The caller then runs
 * conf_derive(). 0, -EINVAL or -ENOMEM.
 */
int conf_assign(struct rmsg_conf *conf, const struct option *option, const char *text,
		const struct conf_place *place, struct rmsg_error *error);

/* Only expands and checks. */
int conf_validate(const struct rmsg_conf *conf, const struct option *option, const char *text,
		  const struct conf_place *place, struct rmsg_error *error);

/* Starts an error with "FILE:LINE: ", "CEPH_ARGS: " or nothing. */
void conf_write_place(struct rmsg_error *error, const struct conf_place *place);

/* Keeps a line for rmsg_conf_check() to report. 0 or -ENOMEM. */
int conf_warn(struct rmsg_conf *conf, const char *line);

/* Warns of a name that is no option, if it looks meant for us. 0 or -ENOMEM. */
int conf_warn_unknown(struct rmsg_conf *conf, const char *name, const struct conf_place *place);

int conf_no_memory(struct rmsg_error *error);

/* Works out each value that follows from others. */
void conf_derive(struct rmsg_conf *conf);

/* Reads a file's text, which it may overwrite. After a failure `conf` is fit only to be destroyed.
 */
int conf_read_text(struct rmsg_conf *conf, const char *path, char *text, size_t len,
		   struct rmsg_error *error);

/* Exchanges all but the entity of two configurations. */
void conf_swap(struct rmsg_conf *a, struct rmsg_conf *b);

#endif
