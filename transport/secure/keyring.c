#include "transport/secure/keyring.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/error.h"

#define REREAD_INTERVAL SECONDS
#define IDS_MAX (KEYS_MAX * (1 + KEY_ID_LEN) + 1)

struct keyring {
	struct runtime *runtime;
	/* Absolute, since a daemon may change its directory. */
	char *path;
	SSL_CTX *tls;
	pthread_mutex_t lock;
	struct keys keys;

	/* The first loop's, and its job's. */
	struct post begin;
	struct timer due;
	struct job reread;
	int code;
	struct keys fresh;
	struct rmsg_error error;
	/* The last that was logged, or "" while the file is good. */
	struct rmsg_error complaint;
};

const char *rmsg_security_name(enum rmsg_security security)
{
	static const char *const names[] = {
		[RMSG_SECURITY_OPEN] = "open",
		[RMSG_SECURITY_AUTHENTICATED] = "authenticated",
		[RMSG_SECURITY_ENCRYPTED] = "encrypted",
	};

	return (size_t)security < ARRAY_SIZE(names) ? names[security] : "unknown";
}

static const char *list_ids(const struct keys *keys, char ids[IDS_MAX])
{
	char *at = ids;

	*at = '\0';
	for (size_t i = 0; i < keys->count; i++)
		at = stpcpy(stpcpy(at, " "), keys->key[i].id);
	return ids;
}

static void adopt(struct keyring *keyring, const struct keys *keys)
{
	char ids[IDS_MAX];

	pthread_mutex_lock(&keyring->lock);
	memcpy(&keyring->keys, keys, sizeof(*keys));
	pthread_mutex_unlock(&keyring->lock);
	log_write(&keyring->runtime->log, RMSG_LOG_NOTICE, "the key file %s now holds:%s",
		  keyring->path, list_ids(keys, ids));
	*keyring->complaint.text = '\0';
}

static void note_fault(struct keyring *keyring, const struct rmsg_error *error)
{
	if (!strcmp(error->text, keyring->complaint.text))
		return;
	keyring->complaint = *error;
	log_write(&keyring->runtime->log, RMSG_LOG_WARNING, "keeping the keys in use: %s",
		  error->text);
}

static void reread(struct job *job)
{
	struct keyring *keyring = container_of(job, struct keyring, reread);

	keyring->code = keys_load(&keyring->fresh, keyring->path, &keyring->error);
}

static void plan(struct keyring *keyring)
{
	loop_timer_after(keyring->runtime->loops, &keyring->due, REREAD_INTERVAL);
}

/* Nothing else writes the keys, so this may read them without the lock. */
static void on_reread(struct job *job)
{
	struct keyring *keyring = container_of(job, struct keyring, reread);

	if (keyring->code)
		note_fault(keyring, &keyring->error);
	else if (*keyring->complaint.text ||
		 CRYPTO_memcmp(&keyring->fresh, &keyring->keys, sizeof(keyring->keys)))
		adopt(keyring, &keyring->fresh);
	wipe(&keyring->fresh);
	plan(keyring);
}

static void on_begin(struct post *post)
{
	plan(container_of(post, struct keyring, begin));
}

static void on_due(struct timer *timer)
{
	struct keyring *keyring = container_of(timer, struct keyring, due);

	if (!runtime_try_hold(keyring->runtime))
		return;
	loop_submit(keyring->runtime->loops, &keyring->reread);
	runtime_release(keyring->runtime);
}

/* Not realpath(): the file may be a symbolic link that is pointed elsewhere to rotate it. */
static char *make_absolute(const char *path)
{
	char folder[PATH_MAX] = "";
	char *whole;

	if (*path == '/' || !getcwd(folder, sizeof(folder)))
		return strdup(path);
	whole = malloc(strlen(folder) + strlen(path) + 2);
	if (whole)
		stpcpy(stpcpy(stpcpy(whole, folder), "/"), path);
	return whole;
}

int keyring_create(struct runtime *runtime, struct rmsg_error *error)
{
	const char *path = rmsg_conf_get(runtime->conf, "ms_psk_file");
	struct keyring *keyring;
	struct rmsg_error why;
	bool secure = false;
	int code;

	if (!*path)
		return 0;
	rmsg_conf_get_bool(runtime->conf, "ms_secure", &secure);
	runtime->security = secure ? RMSG_SECURITY_ENCRYPTED : RMSG_SECURITY_AUTHENTICATED;
	runtime->keyring = keyring = malloc(sizeof(*keyring));
	if (!keyring)
		return error_set(error, -ENOMEM, "out of memory");
	*keyring = (struct keyring){
		.runtime = runtime,
		.path = make_absolute(path),
		.begin.run = on_begin,
		.due.fire = on_due,
		.reread = { .work = reread, .done = on_reread },
	};
	pthread_mutex_init(&keyring->lock, NULL);
	if (!keyring->path)
		return error_set(error, -ENOMEM, "out of memory");
	code = keys_load(&keyring->keys, path, &why);
	if (!code)
		code = proof_configure(&keyring->tls, &why);
	/* To the caller, a file that will not do is a fault of the configuration. */
	if (code)
		return error_set(error, code == -ENOMEM ? code : -EINVAL, "ms_psk_file: %s",
				 why.text);
	return 0;
}

void keyring_start(struct runtime *runtime)
{
	struct keyring *keyring = runtime->keyring;
	char ids[IDS_MAX];

	if (!keyring) {
		log_write(&runtime->log, RMSG_LOG_NOTICE,
			  "links are open to any peer: ms_psk_file is not set");
		return;
	}
	log_write(&runtime->log, RMSG_LOG_NOTICE, "links are %s; the key file %s holds:%s",
		  rmsg_security_name(runtime->security), keyring->path,
		  list_ids(&keyring->keys, ids));
	loop_post(runtime->loops, &keyring->begin);
}

void keyring_destroy(struct keyring *keyring)
{
	if (!keyring)
		return;
	SSL_CTX_free(keyring->tls);
	pthread_mutex_destroy(&keyring->lock);
	wipe(&keyring->keys);
	free(keyring->path);
	free(keyring);
}

struct proof *keyring_prove(struct keyring *keyring, bool dials)
{
	struct proof *proof;

	pthread_mutex_lock(&keyring->lock);
	proof = proof_create(keyring->tls, &keyring->keys, dials);
	pthread_mutex_unlock(&keyring->lock);
	return proof;
}
