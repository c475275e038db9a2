/* Finding a ceph.conf and getting its text. */
#include <errno.h>
#include <iconv.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/error.h"
#include "common/text.h"
#include "conf/store.h"

#define FILE_MAX ((size_t)16 << 20)

/* There is always room for a byte after `len`. */
struct content {
	char *bytes;
	size_t len;
};

/* A pipe has no size, so read until the end. */
static int read_stream(FILE *stream, struct content *content)
{
	for (size_t room = 4096;; room = MIN(2 * room, FILE_MAX + 1)) {
		char *grown = realloc(content->bytes, room);

		if (!grown)
			return -ENOMEM;
		content->bytes = grown;
		content->len += fread(grown + content->len, 1, room - content->len, stream);
		if (ferror(stream))
			return errno ? -errno : -EIO;
		if (content->len > FILE_MAX)
			return -EFBIG;
		if (content->len < room)
			return 0;
	}
}

/* Windows tools save "Unicode" as UTF-16, with a byte-order mark. */
static int decode_utf16(struct content *content)
{
	size_t room = 2 * content->len;
	size_t left = content->len;
	char *in = content->bytes;
	iconv_t converter;
	char *text;
	char *out;
	int err;

	if (left < 2 || (memcmp(in, "\xff\xfe", 2) != 0 && memcmp(in, "\xfe\xff", 2) != 0))
		return 0;
	converter = iconv_open("UTF-8", "UTF-16");
	if (converter == (iconv_t)-1)
		return errno == ENOMEM ? -ENOMEM : -EILSEQ;
	out = text = malloc(room + 1);
	err = text ? 0 : -ENOMEM;
	if (text && iconv(converter, &in, &left, &out, &room) == (size_t)-1)
		err = -EILSEQ;
	iconv_close(converter);
	free(content->bytes);
	*content = (struct content){ text, text ? (size_t)(out - text) : 0 };
	return err;
}

static int load(const char *path, struct content *content, struct rmsg_error *error)
{
	FILE *stream = fopen(path, "re");
	char buffer[128];
	int err;

	if (stream) {
		err = read_stream(stream, content);
		fclose(stream);
	} else {
		err = errno ? -errno : -EIO;
	}
	if (!err)
		err = decode_utf16(content);
	if (err == -EFBIG)
		return error_set(error, err, "%s is over the limit of %zu MiB for a configuration",
				 path, FILE_MAX >> 20);
	if (err == -EILSEQ)
		return error_set(error, -EINVAL, "%s is not readable UTF-16; save it as UTF-8",
				 path);
	if (err)
		return error_set(error, err, "cannot read the configuration file %s: %s", path,
				 strerror_r(-err, buffer, sizeof(buffer)));
	return 0;
}

/* As in Ceph, NAME.conf is the cluster NAME unless the caller names another. */
static void name_cluster(struct rmsg_conf *conf, const char *path)
{
	const char *slash = strrchr(path, '/');
	const char *name = slash ? slash + 1 : path;
	const char *suffix = strrchr(name, '.');

	if (!*conf->cluster && suffix && !strcmp(suffix, ".conf"))
		text_copy(conf->cluster, MIN(CONF_NAME_MAX, (size_t)(suffix - name) + 1), name);
}

/* Works on a copy, so that a failure changes nothing. */
static int adopt(struct rmsg_conf *conf, const char *path, const struct content *content,
		 struct rmsg_error *error)
{
	struct rmsg_conf *draft;
	int err;

	if (rmsg_conf_copy(conf, &draft))
		return conf_no_memory(error);
	name_cluster(draft, path);
	free(draft->path);
	draft->path = strdup(path);
	err = draft->path ? conf_read_text(draft, path, content->bytes, content->len, error) :
			    conf_no_memory(error);
	if (!err)
		conf_swap(conf, draft);
	rmsg_conf_destroy(draft);
	return err;
}

static bool exists_in(const char *folder, const char *under, const char *cluster,
		      char path[PATH_MAX])
{
	return folder &&
	       snprintf(path, PATH_MAX, "%s%s/%s.conf", folder, under, cluster) < PATH_MAX &&
	       !access(path, F_OK);
}

static const char *search(const struct rmsg_conf *conf, char path[PATH_MAX])
{
	const char *cluster = *conf->cluster ? conf->cluster : "ceph";
	const char *named = secure_getenv("CEPH_CONF");

	if (named && *named)
		return named;
	if (exists_in("/etc/ceph", "", cluster, path) ||
	    exists_in(secure_getenv("HOME"), "/.ceph", cluster, path) ||
	    exists_in(".", "", cluster, path))
		return path;
	return NULL;
}

int rmsg_conf_read_file(struct rmsg_conf *conf, const char *path, struct rmsg_error *error)
{
	struct content content = { 0 };
	char found[PATH_MAX];
	int err;

	if (!path)
		path = search(conf, found);
	if (!path)
		return 0;
	err = load(path, &content, error);
	if (!err)
		err = adopt(conf, path, &content, error);
	free(content.bytes);
	return err;
}
