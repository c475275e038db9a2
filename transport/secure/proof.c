#include "transport/secure/proof.h"

#include <errno.h>
#include <openssl/err.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "common/text.h"

#define SUITE "TLS_AES_256_GCM_SHA384"
#define GROUP "X25519"
#define FROM_DIALLER "EXPORTER-rmsg-1-dialler"
#define FROM_LISTENER "EXPORTER-rmsg-1-listener"

struct proof {
	SSL_CTX *tls;
	/* NULL between tries. */
	SSL *ssl;
	struct keys keys;
	bool dials;
	bool unknown_key;
	size_t tries;
	char key_id[RMSG_KEY_ID_MAX];
	const char *fault;
};

/* The thread may be the application's, which must not find our errors in its queue. */
static const char *take_reason(const char *otherwise)
{
	const char *reason = ERR_reason_error_string(ERR_peek_error());

	ERR_clear_error();
	return reason ? reason : otherwise;
}

static enum proof_step fail(struct proof *proof, const char *otherwise)
{
	proof->fault = take_reason(otherwise);
	return PROOF_FAILED;
}

static SSL_SESSION *make_session(SSL *ssl, const struct key *key)
{
	static const uint8_t suite[] = { 0x13, 0x02 };
	const SSL_CIPHER *cipher = SSL_CIPHER_find(ssl, suite);
	SSL_SESSION *session = SSL_SESSION_new();

	if (session && cipher && SSL_SESSION_set1_master_key(session, key->secret, KEY_SIZE) &&
	    SSL_SESSION_set_cipher(session, cipher) &&
	    SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION))
		return session;
	SSL_SESSION_free(session);
	return NULL;
}

static int offer_key(SSL *ssl, const EVP_MD *digest, const uint8_t **id, size_t *id_len,
		     SSL_SESSION **session)
{
	struct proof *proof = SSL_get_app_data(ssl);
	const struct key *key = &proof->keys.key[proof->tries - 1];

	(void)digest;
	text_copy(proof->key_id, sizeof(proof->key_id), key->id);
	*id = (const uint8_t *)key->id;
	*id_len = KEY_ID_LEN;
	*session = make_session(ssl, key);
	return *session != NULL;
}

/* Failing here spares the key exchange, so a stranger costs little. */
static int find_key(SSL *ssl, const uint8_t *id, size_t id_len, SSL_SESSION **session)
{
	struct proof *proof = SSL_get_app_data(ssl);

	text_escape(proof->key_id, sizeof(proof->key_id), (const char *)id, id_len);
	for (size_t i = 0; id_len == KEY_ID_LEN && i < proof->keys.count; i++) {
		if (!memcmp(id, proof->keys.key[i].id, KEY_ID_LEN)) {
			*session = make_session(ssl, &proof->keys.key[i]);
			return *session != NULL;
		}
	}
	proof->unknown_key = true;
	return 0;
}

/* Each setting is made outright, since the host's openssl.cnf may have changed the defaults. */
int proof_configure(SSL_CTX **out, struct rmsg_error *error)
{
	SSL_CTX *tls = *out = SSL_CTX_new(TLS_method());

	if (!tls || !SSL_CTX_set_min_proto_version(tls, TLS1_3_VERSION) ||
	    !SSL_CTX_set_max_proto_version(tls, TLS1_3_VERSION) ||
	    !SSL_CTX_set_ciphersuites(tls, SUITE) || !SSL_CTX_set1_groups_list(tls, GROUP) ||
	    !SSL_CTX_set_num_tickets(tls, 0) || !SSL_CTX_set_max_early_data(tls, 0) ||
	    !SSL_CTX_set_recv_max_early_data(tls, 0) || !SSL_CTX_set_block_padding(tls, 0))
		return error_set(error, -EIO,
				 "OpenSSL gives no TLS 1.3 with " SUITE " and " GROUP ": %s",
				 take_reason("out of memory"));
	SSL_CTX_clear_options(tls, SSL_OP_ALLOW_NO_DHE_KEX | SSL_OP_ENABLE_MIDDLEBOX_COMPAT);
	SSL_CTX_set_options(tls, SSL_OP_NO_TICKET);
	SSL_CTX_set_session_cache_mode(tls, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_psk_use_session_callback(tls, offer_key);
	SSL_CTX_set_psk_find_session_callback(tls, find_key);
	return 0;
}

struct proof *proof_create(SSL_CTX *tls, const struct keys *keys, bool dials)
{
	struct proof *proof = calloc(1, sizeof(*proof));

	if (!proof)
		return NULL;
	proof->tls = tls;
	proof->keys = *keys;
	proof->dials = dials;
	return proof;
}

static void end_try(struct proof *proof)
{
	SSL_free(proof->ssl);
	proof->ssl = NULL;
	proof->unknown_key = false;
}

void proof_destroy(struct proof *proof)
{
	if (!proof)
		return;
	end_try(proof);
	wipe(&proof->keys);
	free(proof);
}

size_t proof_tries_left(const struct proof *proof)
{
	return (proof->dials ? proof->keys.count : KEYS_MAX) - proof->tries;
}

static bool begin_try(struct proof *proof)
{
	SSL *ssl;

	end_try(proof);
	if (!proof_tries_left(proof))
		return false;
	proof->tries++;
	proof->ssl = ssl = SSL_new(proof->tls);
	if (!ssl)
		return false;
	SSL_set_bio(ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
	if (proof->dials) {
		/* No authority is trusted, so a listener that shows a certificate fails. */
		SSL_set_verify(ssl, SSL_VERIFY_PEER, NULL);
		SSL_set_connect_state(ssl);
	} else {
		SSL_set_accept_state(ssl);
	}
	return SSL_get_rbio(ssl) && SSL_get_wbio(ssl) && SSL_set_app_data(ssl, proof);
}

static enum proof_step advance(struct proof *proof)
{
	SSL *ssl = proof->ssl;
	int result = SSL_do_handshake(ssl);

	/* To OpenSSL, a handshake by a pre-shared key is a resumption. */
	if (result == 1)
		return SSL_session_reused(ssl) ? PROOF_DONE : fail(proof, "it used no key");
	if (proof->unknown_key) {
		ERR_clear_error();
		end_try(proof);
		return PROOF_UNKNOWN_KEY;
	}
	/* Nothing is kept waiting for the rest of a flight, whatever length it claims. */
	if (SSL_get_error(ssl, result) == SSL_ERROR_WANT_READ && BIO_pending(SSL_get_wbio(ssl)))
		return PROOF_CONTINUE;
	return fail(proof, "its flight is incomplete");
}

enum proof_step proof_dial(struct proof *proof)
{
	return begin_try(proof) ? advance(proof) : fail(proof, "no key is left to try");
}

enum proof_step proof_take(struct proof *proof, const uint8_t *flight, size_t len)
{
	if (!proof->ssl && (proof->dials || !begin_try(proof)))
		return fail(proof, "no key is left to try");
	if (BIO_write(SSL_get_rbio(proof->ssl), flight, (int)len) <= 0)
		return fail(proof, "its flight is empty");
	return advance(proof);
}

size_t proof_flight(struct proof *proof, uint8_t *flight, size_t size)
{
	BIO *out = SSL_get_wbio(proof->ssl);
	int len = BIO_read(out, flight, (int)size);

	return len > 0 && !BIO_pending(out) ? (size_t)len : 0;
}

size_t proof_read(struct proof *proof, uint8_t *bytes, size_t size)
{
	int len = SSL_read(proof->ssl, bytes, (int)size);

	if (len > 0 && !SSL_has_pending(proof->ssl) && !BIO_pending(SSL_get_rbio(proof->ssl)))
		return (size_t)len;
	fail(proof, "its greeting is malformed");
	return 0;
}

bool proof_write(struct proof *proof, const uint8_t *bytes, size_t len)
{
	if (SSL_write(proof->ssl, bytes, (int)len) > 0)
		return true;
	fail(proof, "out of memory");
	return false;
}

static bool export_key(struct proof *proof, bool diallers, struct seal_key *key)
{
	const char *label = diallers ? FROM_DIALLER : FROM_LISTENER;

	return SSL_export_keying_material(proof->ssl, (uint8_t *)key, sizeof(*key), label,
					  strlen(label), NULL, 0, 0) == 1;
}

struct seal *proof_seal(struct proof *proof)
{
	struct seal *seal = NULL;
	struct seal_key out;
	struct seal_key in;

	if (export_key(proof, proof->dials, &out) && export_key(proof, !proof->dials, &in))
		seal = seal_create(&out, &in, SEAL_KEY_LIFE);
	wipe(&out);
	wipe(&in);
	if (!seal)
		fail(proof, "out of memory");
	return seal;
}

const char *proof_key_id(const struct proof *proof)
{
	return proof->key_id;
}

const char *proof_fault(const struct proof *proof)
{
	return proof->fault;
}
