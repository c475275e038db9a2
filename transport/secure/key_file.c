/* Reading, making and replacing a key file. No stdio, whose buffers would keep a copy. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/error.h"
#include "transport/secure/keys.h"

#define OWNER_ONLY 0600

static int failed(const char *doing, const char *path, struct rmsg_error *error)
{
	int code = errno ? -errno : -EIO;
	char buffer[128];

	return error_set(error, code, "cannot %s the key file %s: %s", doing, path,
			 strerror_r(-code, buffer, sizeof(buffer)));
}

static int check_status(int fd, const char *path, struct rmsg_error *error)
{
	struct stat status;

	if (fstat(fd, &status))
		return failed("read", path, error);
	if (!S_ISREG(status.st_mode))
		return error_set(error, -EINVAL, "the key file %s is not a regular file", path);
	if (status.st_mode & (S_IRWXG | S_IRWXO))
		return error_set(error, -EPERM,
				 "the key file %s is open to others than its owner (mode %04o); "
				 "run: chmod 600 %s",
				 path, status.st_mode & ALLPERMS, path);
	return 0;
}

static int read_keys(int fd, struct keys *keys, const char *path, struct rmsg_error *error)
{
	char text[KEY_FILE_MAX + 1];
	struct rmsg_error why;
	size_t len = 0;
	ssize_t got;
	int code;

	while ((got = TEMP_FAILURE_RETRY(read(fd, text + len, sizeof(text) - len))) > 0)
		len += (size_t)got;
	if (got < 0) {
		code = failed("read", path, error);
	} else {
		code = len > KEY_FILE_MAX ?
			       error_set(&why, -EINVAL, "is over the limit of %d bytes",
					 KEY_FILE_MAX) :
			       keys_parse(keys, text, len, &why);
		if (code)
			error_write(error, "the key file %s %s", path, why.text);
	}
	wipe(&text);
	return code;
}

int keys_load(struct keys *keys, const char *path, struct rmsg_error *error)
{
	/* Without O_NONBLOCK, a FIFO would wait for a writer. */
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	int code = fd < 0 ? failed("read", path, error) : check_status(fd, path, error);

	if (code == -ENOENT)
		error_append(error, "; copy the cluster's, or make one with 'rmsg keygen FILE'");
	if (!code)
		code = read_keys(fd, keys, path, error);
	if (fd >= 0)
		close(fd);
	return code;
}

static int write_keys(int fd, const struct keys *keys, const char *path, struct rmsg_error *error)
{
	char text[KEY_FILE_MAX];
	size_t len = keys_format(keys, text);
	size_t at = 0;
	ssize_t put;

	while (at < len && (put = TEMP_FAILURE_RETRY(write(fd, text + at, len - at))) > 0)
		at += (size_t)put;
	wipe(&text);
	return at < len || fsync(fd) ? failed("write", path, error) : 0;
}

static int add_key(struct keys *keys, const char *path, struct rmsg_error *error)
{
	int code = keys_add_new(keys);

	if (code == -ENOSPC)
		error_write(error,
			    "the key file %s has its %d keys; once every host has this file, run: "
			    "rmsg keygen --retire %s",
			    path, KEYS_MAX, path);
	else if (code)
		error_write(error, "OpenSSL cannot make a random key");
	return code;
}

static int keep_first(struct keys *keys, const char *path, struct rmsg_error *error)
{
	(void)path;
	(void)error;
	keys->count = 1;
	return 0;
}

static int open_new(const char *path)
{
	return open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, OWNER_ONLY);
}

/* So that a crash brings no retired key back. The change has been made, so this cannot fail it. */
static void sync_folder_of(const char *path)
{
	char copy[PATH_MAX];
	int fd;

	snprintf(copy, sizeof(copy), "%s", path);
	fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return;
	fsync(fd);
	close(fd);
}

int rmsg_key_file_create(const char *path, struct rmsg_error *error)
{
	struct keys keys = { 0 };
	int fd = open_new(path);
	int code;

	if (fd < 0 && errno == EEXIST)
		return error_set(
			error, -EEXIST,
			"%s exists, and is left as it is; to add a new key to it, run: rmsg "
			"keygen --rotate %s",
			path, path);
	if (fd < 0)
		return failed("make", path, error);
	code = fchmod(fd, OWNER_ONLY) ? failed("make", path, error) : add_key(&keys, path, error);
	if (!code)
		code = write_keys(fd, &keys, path, error);
	close(fd);
	if (code)
		unlink(path);
	else
		sync_folder_of(path);
	wipe(&keys);
	return code;
}

int rmsg_key_file_check(const char *path, rmsg_key_fn visit, void *arg, struct rmsg_error *error)
{
	struct keys keys = { 0 };
	int code = keys_load(&keys, path, error);

	for (size_t i = 0; !code && visit && i < keys.count; i++)
		visit(arg, keys.key[i].id);
	wipe(&keys);
	return code;
}

typedef int (*edit_fn)(struct keys *keys, const char *path, struct rmsg_error *error);

/* A daemon that could read the old file must be able to read the one that root makes. */
static int write_edited(int fd, const char *path, edit_fn edit, struct rmsg_error *error)
{
	struct keys keys = { 0 };
	struct stat old;
	int code = keys_load(&keys, path, error);

	if (!code)
		code = edit(&keys, path, error);
	if (!code && (stat(path, &old) || (!geteuid() && fchown(fd, old.st_uid, old.st_gid)) ||
		      fchmod(fd, old.st_mode & S_IRWXU)))
		code = failed("replace", path, error);
	if (!code)
		code = write_keys(fd, &keys, path, error);
	wipe(&keys);
	return code;
}

/* The draft is made before the file is read, so it also keeps two editors apart. */
static int replace(const char *given, edit_fn edit, struct rmsg_error *error)
{
	char draft[PATH_MAX + sizeof(".new")];
	char path[PATH_MAX];
	int code = rmsg_key_file_check(given, NULL, NULL, error);
	int fd;

	if (code)
		return code;
	if (!realpath(given, path))
		return failed("read", given, error);
	snprintf(draft, sizeof(draft), "%s.new", path);
	fd = open_new(draft);
	if (fd < 0 && errno == EEXIST)
		return error_set(error, -EEXIST,
				 "%s exists; remove it, unless another change is under way", draft);
	if (fd < 0)
		return failed("make", draft, error);
	code = write_edited(fd, path, edit, error);
	close(fd);
	if (!code && rename(draft, path))
		code = failed("replace", path, error);
	if (code)
		unlink(draft);
	else
		sync_folder_of(path);
	return code;
}

int rmsg_key_file_rotate(const char *path, struct rmsg_error *error)
{
	return replace(path, add_key, error);
}

int rmsg_key_file_retire(const char *path, struct rmsg_error *error)
{
	return replace(path, keep_first, error);
}
