#include "transport/secure/seal.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <stdlib.h>

#include "common/util.h"
#include "transport/base/bytes.h"
#include "transport/secure/keys.h"

#define NEXT_LABEL "rmsg next key"

/* A link neither loses nor reorders, so both ends count alike and no nonce need travel. */
struct direction {
	EVP_CIPHER_CTX *cipher;
	struct seal_key key;
	uint64_t frames;
	uint64_t spent;
};

struct seal {
	struct direction out;
	struct direction in;
	uint64_t life;
};

static bool begin(struct direction *direction, const struct seal_key *key, int encrypts)
{
	direction->key = *key;
	direction->cipher = EVP_CIPHER_CTX_new();
	return direction->cipher && EVP_CipherInit_ex2(direction->cipher, EVP_aes_256_gcm(),
						       key->key, NULL, encrypts, NULL);
}

struct seal *seal_create(const struct seal_key *out, const struct seal_key *in, uint64_t life)
{
	struct seal *seal = calloc(1, sizeof(*seal));

	if (seal && begin(&seal->out, out, 1) && begin(&seal->in, in, 0)) {
		seal->life = life;
		return seal;
	}
	seal_destroy(seal);
	return NULL;
}

void seal_destroy(struct seal *seal)
{
	if (!seal)
		return;
	EVP_CIPHER_CTX_free(seal->out.cipher);
	EVP_CIPHER_CTX_free(seal->in.cipher);
	wipe(seal);
	free(seal);
}

static bool renew(struct direction *direction)
{
	struct seal_key *key = &direction->key;
	int mode = EVP_KDF_HKDF_MODE_EXPAND_ONLY;
	char label[] = NEXT_LABEL;
	char digest[] = "SHA256";
	const OSSL_PARAM inputs[] = {
		OSSL_PARAM_int(OSSL_KDF_PARAM_MODE, &mode),
		OSSL_PARAM_utf8_string(OSSL_KDF_PARAM_DIGEST, digest, sizeof(digest) - 1),
		OSSL_PARAM_octet_string(OSSL_KDF_PARAM_KEY, key->chain, sizeof(key->chain)),
		OSSL_PARAM_octet_string(OSSL_KDF_PARAM_INFO, label, sizeof(label) - 1),
		OSSL_PARAM_END,
	};
	EVP_KDF *hkdf = EVP_KDF_fetch(NULL, OSSL_KDF_NAME_HKDF, NULL);
	EVP_KDF_CTX *context = hkdf ? EVP_KDF_CTX_new(hkdf) : NULL;
	struct seal_key next;
	bool done = context &&
		    EVP_KDF_derive(context, (uint8_t *)&next, sizeof(next), inputs) > 0 &&
		    EVP_CipherInit_ex2(direction->cipher, NULL, next.key, NULL, -1, NULL);

	EVP_KDF_CTX_free(context);
	EVP_KDF_free(hkdf);
	if (done) {
		*key = next;
		direction->frames = direction->spent = 0;
	}
	wipe(&next);
	return done;
}

/* `tag` is what a received frame must come to, or NULL. */
static bool transform(struct direction *direction, uint64_t life, uint8_t *frame, size_t len,
		      const OSSL_PARAM *tag)
{
	uint8_t nonce[SEAL_NONCE_SIZE];
	int done;

	if (unlikely(direction->spent >= life) && !renew(direction))
		return false;
	direction->spent += MAX(len, SEAL_LEAST_COST);
	memcpy(nonce, direction->key.nonce, sizeof(nonce));
	put64(nonce, get64(nonce) ^ direction->frames++);
	return EVP_CipherInit_ex2(direction->cipher, NULL, NULL, nonce, -1, tag) &&
	       EVP_CipherUpdate(direction->cipher, frame, &done, frame, (int)len) &&
	       EVP_CipherFinal_ex(direction->cipher, frame + len, &done) > 0;
}

static bool give_up(uint8_t *frame, size_t len)
{
	ERR_clear_error();
	memset(frame, 0, len);
	return false;
}

bool seal_frame(struct seal *seal, uint8_t *frame, size_t len)
{
	OSSL_PARAM tag[] = {
		OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, frame + len, SEAL_TAG_SIZE),
		OSSL_PARAM_END,
	};

	return (transform(&seal->out, seal->life, frame, len, NULL) &&
		EVP_CIPHER_CTX_get_params(seal->out.cipher, tag)) ||
	       give_up(frame, len);
}

bool seal_open(struct seal *seal, uint8_t *frame, size_t len)
{
	const OSSL_PARAM tag[] = {
		OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, frame + len, SEAL_TAG_SIZE),
		OSSL_PARAM_END,
	};

	return transform(&seal->in, seal->life, frame, len, tag) || give_up(frame, len);
}
