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

#ifdef __cplusplus
}
#endif

#endif
