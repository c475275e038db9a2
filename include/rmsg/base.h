/*
 * What every part of the API shares.
 *
 * A call that can fail returns 0 or a negative errno. One that can fail for many reasons also takes
 * a struct rmsg_error, which may be NULL, and explains the failure there.
 *
 * A struct that starts with `size` can grow in later releases. Zero it and set `size` to its
 * sizeof; a zero field means the default. Such a struct gives -EINVAL if `size` is too small, and
 * -E2BIG if it sets a field that this release does not know. In one that the library lends to
 * a callback, `size` says which fields the running release has.
 *
 * Later releases may add values to an enum, and errors to a call: allow for ones not listed.
 */
#ifndef RMSG_BASE_H
#define RMSG_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define RMSG_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

#define RMSG_ERROR_MAX 2048

/* What failed, the value at fault, what exists instead, and the fix. May hold several lines. */
struct rmsg_error {
	char text[RMSG_ERROR_MAX];
};

enum rmsg_log_level {
	RMSG_LOG_ERROR,
	RMSG_LOG_WARNING,
	RMSG_LOG_NOTICE,
	RMSG_LOG_DEBUG,
};

/* Takes one line, without a newline or control characters. `line` is lent for the call. */
typedef void (*rmsg_log_fn)(void *arg, enum rmsg_log_level level, const char *line);

/* The library's release, such as "1.0.0". Any thread; the string is static. */
RMSG_API const char *rmsg_version(void);

#ifdef __cplusplus
}
#endif

#endif
