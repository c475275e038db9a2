/*
 * How links are protected, and the key file that ms_psk_file names. SECURITY.md has the threat
 * model. No call here gives out a key: each is known by its ID, which is no secret.
 */
#ifndef RMSG_SECURITY_H
#define RMSG_SECURITY_H

#include <rmsg/base.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A key's ID, with its NUL. */
#define RMSG_KEY_ID_MAX 17

/* Both ends of a link always have the same. */
enum rmsg_security {
	/* No key: anyone who can reach the port gets in, under any name. */
	RMSG_SECURITY_OPEN,
	/* ms_psk_file: both ends proved the key when the link was made. Frames are in the clear. */
	RMSG_SECURITY_AUTHENTICATED,
	/* ms_secure: besides, every frame is encrypted and authenticated. */
	RMSG_SECURITY_ENCRYPTED,
};

/* "open", "authenticated" or "encrypted". Any thread; the string is static. */
RMSG_API const char *rmsg_security_name(enum rmsg_security security);

/* These four may block, and are safe from any thread. A call that fails changes nothing. */

/*
 * Makes a file of mode 0600 that holds one new key.
 * Errors: -EEXIST (nothing is ever overwritten), -EIO, and those of open() and write().
 */
RMSG_API int rmsg_key_file_create(const char *path, struct rmsg_error *error);

/* `id` is lent for the call. */
typedef void (*rmsg_key_fn)(void *arg, const char *id);

/*
 * Reads the file as a context would, and gives `visit`, which may be NULL, each ID, newest first.
 * Errors: -EPERM (open to others than its owner), -EINVAL (no key file), and those of open().
 */
RMSG_API int rmsg_key_file_check(const char *path, rmsg_key_fn visit, void *arg,
				 struct rmsg_error *error);

/*
 * Rotating puts a new key ahead of the file's others; retiring drops all but the first. The file
 * is replaced in one step, by way of PATH.new. It keeps its owner and mode, but not its comments.
 * Errors: those of the two calls above, -EEXIST (PATH.new), -ENOSPC (the file has its four keys).
 */
RMSG_API int rmsg_key_file_rotate(const char *path, struct rmsg_error *error);
RMSG_API int rmsg_key_file_retire(const char *path, struct rmsg_error *error);

#ifdef __cplusplus
}
#endif

#endif
