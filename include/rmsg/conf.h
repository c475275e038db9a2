/*
 * Configurations, which hold the options of one entity. The values come from a ceph.conf file and
 * from the caller. <rmsg/options.h> lets an application add its own options.
 *
 * Any thread may use a configuration, and several threads may read it at the same time. A call that
 * changes a configuration must not overlap any other call on that configuration.
 */
#ifndef RMSG_CONF_H
#define RMSG_CONF_H

#include <rmsg/base.h>

#ifdef __cplusplus
extern "C" {
#endif

struct rmsg_conf;

/*
 * Selects which address options apply. The public network uses public_addr, public_network and
 * ms_public_type. The cluster network uses cluster_addr, cluster_network and ms_cluster_type. If
 * none of cluster_addr, cluster_network and cluster_network_interface is set, the cluster network
 * uses the address of the public network.
 */
enum rmsg_network {
	RMSG_NETWORK_PUBLIC,
	RMSG_NETWORK_CLUSTER,
};

/* Selects how a messenger finds its address in the options. */
enum rmsg_role {
	/* It listens on the address of its network. */
	RMSG_ROLE_DAEMON,
	/* It listens on this host's addresses in mon_host and mon_addr, if either is set. */
	RMSG_ROLE_MONITOR,
	/* It is never bound, and only dials. */
	RMSG_ROLE_CLIENT,
};

/*
 * Creates a configuration in which every option has its default value. `entity` is a name such as
 * "osd.3"; NULL means "client.admin". The caller must free the result with rmsg_conf_destroy().
 *
 * Errors: -EINVAL if `entity` does not have the form TYPE.ID; -ENOMEM.
 */
RMSG_API int rmsg_conf_create(const char *entity, struct rmsg_conf **conf,
			      struct rmsg_error *error);

/*
 * Creates an independent copy of a configuration. The caller must free the copy with
 * rmsg_conf_destroy().
 *
 * Errors: -ENOMEM.
 */
RMSG_API int rmsg_conf_copy(const struct rmsg_conf *conf, struct rmsg_conf **copy);

/* Frees a configuration and every string that was obtained from it. `conf` may be NULL. */
RMSG_API void rmsg_conf_destroy(struct rmsg_conf *conf);

/* Returns the entity's name. The string is valid until the configuration is destroyed. */
RMSG_API const char *rmsg_conf_entity(const struct rmsg_conf *conf);

/*
 * Reads a ceph.conf file into the configuration. If the call fails, the configuration is unchanged.
 *
 * If `path` is NULL, the function reads the file that $CEPH_CONF names. If that variable is not set
 * either, it reads the first file that it finds in Ceph's usual locations, and succeeds even if it
 * finds none. As in Ceph, `path` and $CEPH_CONF can also be lists of paths, which may contain
 * variables. The function then reads the first file that exists.
 *
 * Errors:
 *   -EINVAL: a line or a value is invalid, or a name looks like a misspelling of a security
 *     option. The error text gives the file and the line.
 *   -EFBIG: the file is too large.
 *   -ENOMEM, or an error from open(2).
 */
RMSG_API int rmsg_conf_read_file(struct rmsg_conf *conf, const char *path,
				 struct rmsg_error *error);

/*
 * Sets an option. The value overrides the file's value, whether the file is read before or after
 * this call. Both strings are copied. If another option's value uses this option as a $variable,
 * that value changes too.
 *
 * Errors: -ENOENT if there is no such option; -EINVAL if the value is invalid; -ENOMEM.
 */
RMSG_API int rmsg_conf_set(struct rmsg_conf *conf, const char *option, const char *value,
			   struct rmsg_error *error);

/*
 * Checks that the options are consistent with each other, and passes each warning and notice to
 * `report`, which may be NULL. rmsg_context_create() performs the same check.
 *
 * Errors: -EINVAL if options conflict.
 */
RMSG_API int rmsg_conf_check(const struct rmsg_conf *conf, rmsg_log_fn report, void *arg,
			     struct rmsg_error *error);

/* Tells rmsg_conf_check_auth() where a messenger is going to listen. */
enum rmsg_listen_scope {
	/* The messenger listens on a loopback address, or it only dials and does not listen. */
	RMSG_LISTEN_LOOPBACK,
	/*
	 * The messenger listens at the addresses and in the networks that the options name, if they
	 * name any. A monitor listens at mon_host. Host names are not resolved, so the only names
	 * that count as loopback are "localhost" and "lo".
	 */
	RMSG_LISTEN_CONFIGURED,
	/* The messenger listens on every address of the host. */
	RMSG_LISTEN_ANYWHERE,
};

/*
 * Checks in advance whether rmsg_messenger_bind() or rmsg_messenger_start() would refuse a
 * messenger because it has no key. This function does not read the key file.
 *
 * Errors: -EINVAL if the messenger would be refused. The error text consists of the cause, the
 * separator "; " and the possible fixes.
 */
RMSG_API int rmsg_conf_check_auth(const struct rmsg_conf *conf, enum rmsg_listen_scope scope,
				  struct rmsg_error *error);

/*
 * Returns the effective value of an option as canonical text, or NULL if there is no such option.
 * Sizes are given in bytes, booleans as "true" or "false", and an empty value as "". The string is
 * valid until the configuration next changes.
 */
RMSG_API const char *rmsg_conf_get(const struct rmsg_conf *conf, const char *option);

/*
 * These three functions read the effective value of an option. rmsg_conf_get_integer() reads a size
 * or a count, rmsg_conf_get_bool() reads a boolean, and rmsg_conf_get_real() reads a time in
 * seconds or another real number, such as a ratio.
 *
 * Errors: -ENOENT if there is no such option; -EINVAL if the option has a different type.
 */
RMSG_API int rmsg_conf_get_integer(const struct rmsg_conf *conf, const char *option,
				   int64_t *value);
RMSG_API int rmsg_conf_get_bool(const struct rmsg_conf *conf, const char *option, bool *value);
RMSG_API int rmsg_conf_get_real(const struct rmsg_conf *conf, const char *option, double *value);

/* Returns true if a file, the environment or the caller has set the option. */
RMSG_API bool rmsg_conf_is_set(const struct rmsg_conf *conf, const char *option);

/*
 * Returns true if the options name an RDMA device or a GID. In that case, a messenger refuses to
 * start if nothing on the host matches, even with ms_type = auto.
 */
RMSG_API bool rmsg_conf_names_adapter(const struct rmsg_conf *conf);

/*
 * Creates a configuration in the way that a Ceph daemon does. It starts from the defaults, and
 * applies the file, then $CEPH_ARGS, and then `args`. The caller must free the result with
 * rmsg_conf_destroy().
 *
 * `args` is NULL, or a NULL-terminated array of the flags that rmsg_conf_match_arg_in() recognises.
 * If a flag is repeated, its last value applies. `entity` is used only if neither $CEPH_ARGS nor
 * `args` names an entity.
 *
 * Errors: -ENOENT if `args` contains an unknown word; the errors of rmsg_conf_read_file().
 */
RMSG_API int rmsg_conf_load(const char *entity, const char *const *args, struct rmsg_conf **conf,
			    struct rmsg_error *error);

/*
 * Works like rmsg_conf_load(), but takes the arguments of main(). argv[0] is skipped. To skip one
 * more argument that belongs to the program, pass argc - 1 and argv + 1.
 *
 * Errors: those of rmsg_conf_load(); -EINVAL if argv[argc] is not NULL.
 */
RMSG_API int rmsg_conf_load_argv(const char *entity, int argc, char *const *argv,
				 struct rmsg_conf **conf, struct rmsg_error *error);

/*
 * Checks whether the NULL-terminated array `args` starts with a configuration flag, and returns the
 * number of words that the flag occupies, which is 1 or 2. A program can use this function to
 * separate its own flags from the library's. May be called from any thread.
 *
 * The flags are -c or --conf, -n or --name, -i or --id, --cluster, --OPTION VALUE and
 * --OPTION=VALUE. A boolean option can also be written as --OPTION or --no-OPTION.
 *
 * Errors:
 *   -ENOENT: the first word is not a configuration flag. The error text suggests the most similar
 *     option.
 *   -EINVAL: the flag's value is missing.
 */
RMSG_API int rmsg_conf_match_arg(const char *const *args, struct rmsg_error *error);

/*
 * Returns the path of the file that was read last, or NULL if no file was read. The string is valid
 * until the configuration next changes.
 */
RMSG_API const char *rmsg_conf_path(const struct rmsg_conf *conf);

/*
 * Returns the section names of the file that was read last, each followed by a space. The names are
 * in the file's order, and a repeated section appears repeatedly. A section whose name looks like a
 * misspelling, such as [globl], is omitted. The string is valid until the configuration next
 * changes.
 */
RMSG_API const char *rmsg_conf_sections(const struct rmsg_conf *conf);

/*
 * Checks the sections of the file that apply to other entities. rmsg_conf_read_file() treats an
 * invalid value in such a section only as a warning. A program that validates a whole file calls
 * this function to turn that warning into an error.
 *
 * Errors: -EINVAL if such a section contains an invalid value.
 */
RMSG_API int rmsg_conf_check_other_sections(const struct rmsg_conf *conf, struct rmsg_error *error);

/*
 * Calls `report` with a warning for each of Ceph's options for addresses and messengers that was
 * set, in any section, but has no effect on rmsg. rmsg_conf_check() is silent about these, because
 * Ceph's own daemons may share the file.
 */
RMSG_API void rmsg_conf_report_unused(const struct rmsg_conf *conf, rmsg_log_fn report, void *arg);

/* Where the value of an option came from. */
enum rmsg_conf_source {
	RMSG_CONF_DEFAULT,
	/* The value was computed from another option. */
	RMSG_CONF_DERIVED,
	RMSG_CONF_FILE,
	/* The value came from $CEPH_ARGS. */
	RMSG_CONF_ENVIRONMENT,
	/* The value came from the command line or from rmsg_conf_set(). */
	RMSG_CONF_CALLER,
};

/*
 * The result of rmsg_conf_get_origin(). Its strings are valid until the configuration next changes.
 */
struct rmsg_conf_origin {
	size_t size;
	enum rmsg_conf_source source;
	/* The line and the file if `source` is RMSG_CONF_FILE. Otherwise they are 0 and NULL. */
	uint32_t line;
	const char *file;
	/*
	 * The option that the value was computed from, if `source` is RMSG_CONF_DERIVED. Otherwise
	 * it is NULL.
	 */
	const char *derived_from;
};

/*
 * Reports where the effective value of an option came from.
 *
 * Errors: -ENOENT if there is no such option; -EINVAL if `origin->size` is too small.
 */
RMSG_API int rmsg_conf_get_origin(const struct rmsg_conf *conf, const char *option,
				  struct rmsg_conf_origin *origin);

/* The result of rmsg_conf_describe(). Its pointers refer to static strings. */
struct rmsg_conf_option {
	size_t size;
	const char *name;
	/* The heading under which the option reference lists the option. */
	const char *group;
	/*
	 * The type of the value: "boolean", "count", "size", "seconds" or "number". Any other word
	 * names a kind of text.
	 */
	const char *type;
	/*
	 * The default, in the canonical form that rmsg_conf_get() returns. For an option of the
	 * application, it is the text in the application's table.
	 */
	const char *default_value;
	const char *help;
	/* A description of the allowed range or choices. It is empty if any text is allowed. */
	char allowed[128];
	/* A mask of enum rmsg_option_flags, from <rmsg/options.h>. */
	uint64_t flags;
};

/*
 * Returns the name of the option at `index` as a static string, or NULL if `index` is past the last
 * option. Indexes start at 0, and the options of a group are adjacent. May be called from any
 * thread.
 */
RMSG_API const char *rmsg_conf_option_name(size_t index);

/*
 * Describes an option. May be called from any thread.
 *
 * Errors:
 *   -ENOENT: there is no such option. The error text suggests the most similar name.
 *   -EINVAL: `description->size` is too small.
 */
RMSG_API int rmsg_conf_describe(const char *option, struct rmsg_conf_option *description,
				struct rmsg_error *error);

/* The description of one value of ms_profile. Its pointers refer to static strings. */
struct rmsg_conf_profile {
	size_t size;
	const char *name;
	/* The kind of workload that the profile suits, and an example of it. */
	const char *workload;
	const char *example;
	/* The measured effect of the profile, compared with the profile "balanced". */
	const char *effect;
	/* How the profile applies to InfiniBand, RoCE and jumbo frames. */
	const char *fabrics;
};

/*
 * Describes the profile at `index`, which starts at 0. May be called from any thread.
 *
 * Errors: -ENOENT if `index` is past the last profile; -EINVAL if `profile->size` is too small.
 */
RMSG_API int rmsg_conf_describe_profile(size_t index, struct rmsg_conf_profile *profile);

/*
 * These functions parse text with the syntax of option values, so that a program can use the same
 * syntax for its own settings. As a size, "64K" is 65536. As a count, "2K" is 2000. Half a second
 * can be written as "0.5" or "500ms". May be called from any thread.
 *
 * Errors: -EINVAL if the text is malformed; -ERANGE if the value is too large.
 */
RMSG_API int rmsg_conf_parse_size(const char *text, int64_t *value);
RMSG_API int rmsg_conf_parse_count(const char *text, int64_t *value);
RMSG_API int rmsg_conf_parse_seconds(const char *text, double *value);
RMSG_API int rmsg_conf_parse_bool(const char *text, bool *value);

/* A position in a list of addresses. To start, set `rest` to the list and `in_group` to false. */
struct rmsg_conf_address_list {
	const char *rest;
	/*
	 * True if the next address is in the same group as the previous one, as in [v2:IP,v1:IP].
	 */
	bool in_group;
};

/*
 * Reads the next address of a list such as mon_host, which may have any of Ceph's forms, and writes
 * it to `address` as HOST:PORT or [V6]:PORT. An address without a port gets `default_port`. Host
 * names are not resolved. Returns 1, or 0 at the end of the list. May be called from any thread.
 *
 * Errors: -EINVAL if the list is malformed; -ENOSPC if the address does not fit in `size` bytes.
 */
RMSG_API int rmsg_conf_parse_address(struct rmsg_conf_address_list *list, uint16_t default_port,
				     char *address, size_t size);

#ifdef __cplusplus
}
#endif

#endif
