/* The shared keys, and the text of a key file. Whoever holds either wipes it after use. */
#ifndef TRANSPORT_SECURE_KEYS_H
#define TRANSPORT_SECURE_KEYS_H

#include <openssl/crypto.h>

#include <rmsg/security.h>

#define KEY_SIZE 32
#define KEY_ID_LEN (RMSG_KEY_ID_MAX - 1)
#define KEYS_MAX 4
#define KEY_FILE_MAX 4096

#define wipe(object) OPENSSL_cleanse(object, sizeof(*(object)))

struct key {
	uint8_t secret[KEY_SIZE];
	char id[RMSG_KEY_ID_MAX];
};

/* Newest first. What is unused is zero. */
struct keys {
	size_t count;
	struct key key[KEYS_MAX];
};

/* 0, -EINVAL or -EIO. `why` never quotes the text. */
int keys_parse(struct keys *keys, const char *text, size_t len, struct rmsg_error *why);
/* Returns the length. */
size_t keys_format(const struct keys *keys, char text[KEY_FILE_MAX]);
/* Puts a random key first. 0, -ENOSPC or -EIO. */
int keys_add_new(struct keys *keys);

/* key_file.c. Blocks. The errors are those of rmsg_key_file_check(). */
int keys_load(struct keys *keys, const char *path, struct rmsg_error *error);

#endif
