/*
 * A configuration: the options of one entity, from a ceph.conf and from the caller.
 *
 * Any thread may use a configuration, and several may read it at once. A call that changes it must
 * not overlap any other call on it.
 */
#ifndef RMSG_CONF_H
#define RMSG_CONF_H

#include <rmsg/base.h>

#ifdef __cplusplus
extern "C" {
#endif

struct rmsg_conf;

/*
 * Which options apply: public_addr, public_network and ms_public_type, or the cluster_ ones. With
 * neither cluster_addr nor cluster_network, the cluster network is at the public one's address.
 */
enum rmsg_network {
	RMSG_NETWORK_PUBLIC,
	RMSG_NETWORK_CLUSTER,
};

/*
 * Makes a configuration of defaults for `entity` ("osd.3"; NULL means "client.admin"). The caller
 * destroys it. Errors: -EINVAL (not TYPE.ID), -ENOMEM.
 */
RMSG_API int rmsg_conf_create(const char *entity, struct rmsg_conf **conf,
			      struct rmsg_error *error);

/* Makes an independent copy, which the caller destroys. Errors: -ENOMEM. */
RMSG_API int rmsg_conf_copy(const struct rmsg_conf *conf, struct rmsg_conf **copy);

/* Frees a configuration and every string that it lent. NULL is allowed. */
RMSG_API void rmsg_conf_destroy(struct rmsg_conf *conf);

/* The entity's name, lent for the configuration's life. */
RMSG_API const char *rmsg_conf_entity(const struct rmsg_conf *conf);

/*
 * Reads a ceph.conf. With a NULL path it reads $CEPH_CONF, else the first of Ceph's usual places,
 * and finding none there is no error. On failure nothing changes.
 * Errors: -EINVAL (with file and line), -EFBIG, -ENOMEM, or those of open(2).
 */
RMSG_API int rmsg_conf_read_file(struct rmsg_conf *conf, const char *path,
				 struct rmsg_error *error);

/*
 * Sets an option. It beats the file, whichever came first. The strings are copied.
 * Errors: -ENOENT (no such option), -EINVAL, -ENOMEM.
 */
RMSG_API int rmsg_conf_set(struct rmsg_conf *conf, const char *option, const char *value,
			   struct rmsg_error *error);

/*
 * Checks the options against each other, and gives each warning and notice to `report`, which may
 * be NULL. rmsg_context_create() does this too. Errors: -EINVAL.
 */
RMSG_API int rmsg_conf_check(const struct rmsg_conf *conf, rmsg_log_fn report, void *arg,
			     struct rmsg_error *error);

/*
 * The effective value as canonical text: sizes in bytes, booleans as true or false, "" if empty.
 * Lent until the configuration next changes. NULL if there is no such option.
 */
RMSG_API const char *rmsg_conf_get(const struct rmsg_conf *conf, const char *option);

/*
 * The effective value of a size or count; a boolean; a time in seconds or a ratio.
 * Errors: -ENOENT (no such option), -EINVAL (it has another type).
 */
RMSG_API int rmsg_conf_get_integer(const struct rmsg_conf *conf, const char *option,
				   int64_t *value);
RMSG_API int rmsg_conf_get_bool(const struct rmsg_conf *conf, const char *option, bool *value);
RMSG_API int rmsg_conf_get_real(const struct rmsg_conf *conf, const char *option, double *value);

/* Whether a file, the environment or the caller set the option, rather than a default. */
RMSG_API bool rmsg_conf_is_set(const struct rmsg_conf *conf, const char *option);

/*
 * Whether the options name an RDMA device or a GID. If so, a messenger that finds no match refuses
 * to start, even under ms_type = auto.
 */
RMSG_API bool rmsg_conf_names_adapter(const struct rmsg_conf *conf);

/*
 * Makes a configuration as a Ceph daemon does: defaults, then the file, then $CEPH_ARGS, then
 * `args`, a NULL-terminated list (or NULL) of the words that rmsg_conf_match_arg() knows. The last
 * of a repeated flag wins. `entity` applies if neither names one. The caller destroys the result.
 * Errors: -ENOENT (an unknown word in `args`), and those of rmsg_conf_read_file().
 */
RMSG_API int rmsg_conf_load(const char *entity, const char *const *args, struct rmsg_conf **conf,
			    struct rmsg_error *error);

/*
 * The same from main()'s arguments. The first is skipped, so argc - 1 and argv + 1 also skip one of
 * the program's own. Errors: also -EINVAL if argv[argc] is not NULL.
 */
RMSG_API int rmsg_conf_load_argv(const char *entity, int argc, char *const *argv,
				 struct rmsg_conf **conf, struct rmsg_error *error);

/*
 * How many words, 1 or 2, at the start of the NULL-terminated `args` are one configuration flag:
 * -c or --conf, -n or --name, -i or --id, --cluster, --OPTION VALUE, --OPTION=VALUE, and for a
 * boolean --OPTION or --no-OPTION. With it a program parts its own flags from ours. Any thread.
 * Errors: -ENOENT (not ours; the text suggests the nearest option), -EINVAL (no value).
 */
RMSG_API int rmsg_conf_match_arg(const char *const *args, struct rmsg_error *error);

/* The file last read, lent until the configuration next changes. NULL if there was none. */
RMSG_API const char *rmsg_conf_path(const struct rmsg_conf *conf);

/*
 * A bad value in a section for another entity is only a warning to this one. This call fails on it,
 * for those who check a whole file. Errors: -EINVAL.
 */
RMSG_API int rmsg_conf_check_other_sections(const struct rmsg_conf *conf, struct rmsg_error *error);

enum rmsg_conf_source {
	RMSG_CONF_DEFAULT,
	/* It follows from another option. */
	RMSG_CONF_DERIVED,
	RMSG_CONF_FILE,
	RMSG_CONF_ENVIRONMENT,
	/* The command line, or rmsg_conf_set(). */
	RMSG_CONF_CALLER,
};

/* The strings are lent until the configuration next changes. */
struct rmsg_conf_origin {
	size_t size;
	enum rmsg_conf_source source;
	/* For RMSG_CONF_FILE; else 0 and NULL. */
	uint32_t line;
	const char *file;
	/* For RMSG_CONF_DERIVED, the option that it follows from; else NULL. */
	const char *derived_from;
};

/* Says where an option's effective value came from. Errors: -ENOENT, -EINVAL (size). */
RMSG_API int rmsg_conf_get_origin(const struct rmsg_conf *conf, const char *option,
				  struct rmsg_conf_origin *origin);

/* The pointers are to static strings. */
struct rmsg_conf_option {
	size_t size;
	const char *name;
	/* The heading that it stands under in the reference. */
	const char *group;
	/* "boolean", "count", "size", "seconds", "number", or another word for a kind of text. */
	const char *type;
	/* As rmsg_conf_get() would give it. */
	const char *default_value;
	const char *help;
	/* The range or the choices, in words. Empty if any text will do. */
	char allowed[128];
};

/* The name of each option in turn, by group, and then NULL. Any thread; the string is static. */
RMSG_API const char *rmsg_conf_option_name(size_t index);

/*
 * Describes an option. Any thread.
 * Errors: -ENOENT (the text suggests the nearest name), -EINVAL (size).
 */
RMSG_API int rmsg_conf_describe(const char *option, struct rmsg_conf_option *description,
				struct rmsg_error *error);

/* One value of ms_profile, in words. The pointers are to static strings. */
struct rmsg_conf_profile {
	size_t size;
	const char *name;
	const char *workload;
	const char *example;
	/* As measured, against "balanced". */
	const char *effect;
	/* How it applies to InfiniBand, RoCE and jumbo frames. */
	const char *fabrics;
};

/* Describes each profile in turn. Any thread. Errors: -ENOENT (past the last), -EINVAL (size). */
RMSG_API int rmsg_conf_describe_profile(size_t index, struct rmsg_conf_profile *profile);

/*
 * Read text as the options do, for a program's own settings: a size (64K is 65536), a count (2K is
 * 2000), seconds (0.5, 500ms) and a boolean. Any thread. Errors: -EINVAL, -ERANGE.
 */
RMSG_API int rmsg_conf_parse_size(const char *text, int64_t *value);
RMSG_API int rmsg_conf_parse_count(const char *text, int64_t *value);
RMSG_API int rmsg_conf_parse_seconds(const char *text, double *value);
RMSG_API int rmsg_conf_parse_bool(const char *text, bool *value);

#ifdef __cplusplus
}
#endif

#endif
