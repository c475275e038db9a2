/*
 * The application's own options in the ceph.conf. The application declares them in a table. A
 * configuration that is created with the table has the library's options, followed by the table's.
 * Every function that takes the configuration treats the two kinds alike. So do the admin commands
 * of a context that uses the configuration.
 *
 * The table is not copied. It and its strings must remain valid and unchanged for as long as the
 * configuration, its copies and their contexts exist, so make them static.
 */
#ifndef RMSG_OPTIONS_H
#define RMSG_OPTIONS_H

#include <rmsg/conf.h>

#ifdef __cplusplus
extern "C" {
#endif

enum rmsg_option_type {
	RMSG_OPTION_TEXT,
	/* Read it with rmsg_conf_get_bool(). */
	RMSG_OPTION_BOOL,
	/* Read these with rmsg_conf_get_integer(). They are below 2^53. A count may be negative. */
	RMSG_OPTION_COUNT,
	RMSG_OPTION_SIZE,
	/* Read these with rmsg_conf_get_real(). They are from 0 to 10^9. */
	RMSG_OPTION_SECONDS,
	RMSG_OPTION_REAL,
	/* One of the words in `choices`. */
	RMSG_OPTION_CHOICE,
	/* HOST, HOST:PORT or [V6]:PORT, and a list of such addresses. */
	RMSG_OPTION_ADDRESS,
	RMSG_OPTION_ADDRESSES,
};

enum rmsg_option_flags {
	/*
	 * `config set` and rmsg_context_set_option() can change the option while a context runs.
	 * The application gets its new value through rmsg_context_attr.option_changed.
	 */
	RMSG_OPTION_LIVE = 1,
};

/* The declaration of one option. */
struct rmsg_option {
	/*
	 * Up to 79 lower-case letters and digits, with one underscore between words. Avoid the
	 * prefix "ms_", because later releases of the library add options with that prefix.
	 */
	const char *name;
	enum rmsg_option_type type;
	/* A mask of enum rmsg_option_flags. */
	unsigned int flags;
	/*
	 * The default, written as in a file. It may contain variables such as $name. A boolean or a
	 * number must have a default. For other types, NULL means the empty value. An option can
	 * be set to the empty value only if that is its default. Otherwise, an empty value in a
	 * file selects the default, with a warning.
	 */
	const char *default_value;
	/* The range of a number. If `min` is not negative, a `max` of 0 means the type's limit. */
	double min;
	double max;
	/* The words that a choice accepts, followed by NULL. */
	const char *const *choices;
	const char *help;
};

struct rmsg_option_table {
	size_t size;
	const struct rmsg_option *options;
	size_t count;
	/* The heading under which the options are described. NULL means "Application". */
	const char *group;
	/*
	 * A file may hold the options of other programs, so an unknown name in it is ignored. A
	 * name that looks like a misspelling of one of these options gives a warning, unless this
	 * field is set. Set it if other programs have options with very similar names.
	 */
	bool no_spelling_warnings;
	/*
	 * An optional check of how the options fit together. rmsg_conf_check() calls it, and so do
	 * rmsg_context_create() and each change at run time, on the caller's thread. It may pass
	 * warnings to `report`. To refuse the values, it writes the reason to `error` and returns
	 * false. It must not block or use a context. `report` and `error` are never NULL.
	 */
	bool (*check)(const struct rmsg_conf *conf, rmsg_log_fn report, void *report_arg,
		      struct rmsg_error *error);
	/*
	 * Set this in code that runs inside a Ceph program and shares its file and its arguments.
	 * An option that Ceph itself acts on, such as ms_type or log_file, is then ignored unless
	 * its name has the prefix "rmsg_". For any other option, the prefix is optional. The
	 * functions that get and set an option still take its plain name. --user means --id, and
	 * arguments that are not flags of rmsg are ignored.
	 */
	bool inside_ceph;
};

/*
 * These functions work like rmsg_conf_create() and rmsg_conf_load(), but add the options in
 * `table`. If `table` is NULL, they add none. To pass the arguments of main(), use (const char
 * *const *)argv + 1.
 *
 * Unlike rmsg_conf_create() and rmsg_conf_load(), these functions leave out the heartbeat options,
 * such as osd_heartbeat_grace. A table may therefore declare options with those names.
 *
 * Errors, in addition to those of the two functions:
 *   -EINVAL: a declaration or its default is invalid.
 *   -EEXIST: a name is declared twice, or is the name of one of the library's options or flags.
 */
RMSG_API int rmsg_conf_create_with(const struct rmsg_option_table *table, const char *entity,
				   struct rmsg_conf **conf, struct rmsg_error *error);
RMSG_API int rmsg_conf_load_with(const struct rmsg_option_table *table, const char *entity,
				 const char *const *args, struct rmsg_conf **conf,
				 struct rmsg_error *error);

/*
 * These functions work like rmsg_conf_match_arg(), rmsg_conf_option_name() and
 * rmsg_conf_describe(), but for the options that `conf` has. They do not read its values. For an
 * option of the application, the strings that they return point into the table.
 *
 * rmsg_conf_match_arg_in() also recognises the other flags that Ceph's programs share: -m, --user,
 * --fsid, -d, -f, --foreground, --no-config-file and --no-mon-config. A program that has its own
 * flag of such a name must look for it first.
 */
RMSG_API int rmsg_conf_match_arg_in(const struct rmsg_conf *conf, const char *const *args,
				    struct rmsg_error *error);
RMSG_API const char *rmsg_conf_option_name_in(const struct rmsg_conf *conf, size_t index);
RMSG_API int rmsg_conf_describe_in(const struct rmsg_conf *conf, const char *option,
				   struct rmsg_conf_option *description, struct rmsg_error *error);

/*
 * Copies `text`, which is an error or a log line of the library, to `out`. It adds the prefix
 * "rmsg_" to each option name that needs one under rmsg_option_table.inside_ceph. A context whose
 * configuration has that field set already does this to its log lines. May be called from any
 * thread.
 */
RMSG_API void rmsg_conf_add_prefixes(const char *text, struct rmsg_error *out);

#ifdef __cplusplus
}
#endif

#endif
