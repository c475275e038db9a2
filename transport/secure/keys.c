#include "transport/secure/keys.h"

#include <errno.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <string.h>

#include "common/error.h"

#define MAGIC "rmsg-keys "
#define HEADING MAGIC "1"
#define ID_LABEL "rmsg key id"

struct line {
	const char *start;
	size_t len;
	unsigned int number;
};

static char *put_hex(char *text, const uint8_t *bytes, size_t len)
{
	static const char digits[] = "0123456789abcdef";

	for (size_t i = 0; i < len; i++) {
		*text++ = digits[bytes[i] >> 4];
		*text++ = digits[bytes[i] & 15];
	}
	return text;
}

/*
 * Every use of OpenSSL here begins with reading or making a key. Left to itself, it would free its
 * state in exit(), under workers that still run and contexts that have yet to be destroyed.
 */
static bool start_openssl(void)
{
	return OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
}

static int name_key(struct key *key)
{
	uint8_t digest[EVP_MAX_MD_SIZE];

	if (!start_openssl() || !HMAC(EVP_sha256(), key->secret, KEY_SIZE,
				      (const uint8_t *)ID_LABEL, strlen(ID_LABEL), digest, NULL))
		return -EIO;
	*put_hex(key->id, digest, KEY_ID_LEN / 2) = '\0';
	return 0;
}

static bool is_blank(char c)
{
	return c == ' ' || c == '\t' || c == '\r';
}

/* Finds the next line that is neither empty nor a comment, and trims it. */
static bool next_line(const char **rest, const char *end, struct line *line)
{
	while (*rest < end) {
		const char *start = *rest;
		const char *newline = memchr(start, '\n', (size_t)(end - start));
		const char *stop = newline ? newline : end;

		*rest = newline ? newline + 1 : end;
		while (start < stop && is_blank(*start))
			start++;
		while (start < stop && is_blank(stop[-1]))
			stop--;
		*line = (struct line){ start, (size_t)(stop - start), line->number + 1 };
		if (line->len && *start != '#')
			return true;
	}
	return false;
}

static bool starts_with(const struct line *line, const char *text)
{
	return line->len >= strlen(text) && !memcmp(line->start, text, strlen(text));
}

static bool read_secret(uint8_t secret[KEY_SIZE], const struct line *line)
{
	if (line->len != (size_t)2 * KEY_SIZE)
		return false;
	for (size_t i = 0; i < line->len; i++) {
		int digit = OPENSSL_hexchar2int((unsigned char)line->start[i]);

		if (digit < 0)
			return false;
		secret[i / 2] = (uint8_t)(secret[i / 2] << 4 | digit);
	}
	return true;
}

static int take_key(struct keys *keys, const struct line *line, struct rmsg_error *why)
{
	struct key *key = &keys->key[keys->count];

	if (keys->count == KEYS_MAX)
		return error_set(why, -EINVAL, "has more than %d keys; remove the oldest, the last",
				 KEYS_MAX);
	if (!read_secret(key->secret, line))
		return error_set(why, -EINVAL,
				 "has no key on line %u: expected %d hexadecimal digits",
				 line->number, 2 * KEY_SIZE);
	if (!memcmp(key->secret, key->secret + KEY_SIZE / 2, KEY_SIZE / 2))
		return error_set(why, -EINVAL,
				 "has a key on line %u that is not random; make one with 'rmsg "
				 "keygen FILE'",
				 line->number);
	if (name_key(key))
		return error_set(why, -EIO, "cannot be used: OpenSSL gives no HMAC-SHA256");
	keys->count++;
	return 0;
}

int keys_parse(struct keys *keys, const char *text, size_t len, struct rmsg_error *why)
{
	const char *end = text + len;
	struct line line = { 0 };
	int code = 0;

	memset(keys, 0, sizeof(*keys));
	if (!next_line(&text, end, &line) || !starts_with(&line, MAGIC))
		return error_set(why, -EINVAL,
				 "does not start with \"" HEADING
				 "\"; make one with 'rmsg keygen FILE'");
	if (line.len != strlen(HEADING) || !starts_with(&line, HEADING))
		return error_set(why, -EINVAL,
				 "has a format that this release does not know; it reads \"" HEADING
				 "\"");
	while (!code && next_line(&text, end, &line))
		code = take_key(keys, &line, why);
	if (!code && !keys->count)
		code = error_set(why, -EINVAL, "holds no key; make one with 'rmsg keygen FILE'");
	if (code)
		wipe(keys);
	return code;
}

size_t keys_format(const struct keys *keys, char text[KEY_FILE_MAX])
{
	char *at = stpcpy(text, HEADING "\n");

	for (const struct key *key = keys->key; key < keys->key + keys->count; key++) {
		at = stpcpy(stpcpy(stpcpy(at, "# ID "), key->id), "\n");
		at = stpcpy(put_hex(at, key->secret, KEY_SIZE), "\n");
	}
	return (size_t)(at - text);
}

int keys_add_new(struct keys *keys)
{
	if (keys->count == KEYS_MAX)
		return -ENOSPC;
	if (!start_openssl())
		return -EIO;
	memmove(keys->key + 1, keys->key, keys->count++ * sizeof(*keys->key));
	return RAND_priv_bytes(keys->key->secret, KEY_SIZE) == 1 ? name_key(keys->key) : -EIO;
}
