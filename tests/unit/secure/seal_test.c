/* The TLS handshake and the cipher that it keys, with no link between the ends. */
#include "tests/unit/unit.h"

#include <openssl/err.h>
#include <stdlib.h>

#include "transport/secure/proof.h"

#define LEN 100
#define SEALED (LEN + SEAL_TAG_SIZE)

struct ends {
	struct seal *dialler;
	struct seal *listener;
};

static SSL_CTX *tls;
static struct keys keys;
static size_t allocations;
static const uint8_t plain[SEALED] = "what the two ends say to each other";

static void *count_malloc(size_t size, const char *file, int line)
{
	(void)file, (void)line;
	allocations++;
	return malloc(size);
}

static void *count_realloc(void *old, size_t size, const char *file, int line)
{
	(void)file, (void)line;
	allocations++;
	return realloc(old, size);
}

static void plain_free(void *old, const char *file, int line)
{
	(void)file, (void)line;
	free(old);
}

static enum proof_step pass(struct proof *from, struct proof *to)
{
	uint8_t flight[2000];

	return proof_take(to, flight, proof_flight(from, flight, sizeof(flight)));
}

static struct ends shake_hands(void)
{
	struct proof *dialler = proof_create(tls, &keys, true);
	struct proof *listener = proof_create(tls, &keys, false);
	struct ends ends;

	assert_int_equal(proof_dial(dialler), PROOF_CONTINUE);
	assert_int_equal(pass(dialler, listener), PROOF_CONTINUE);
	assert_int_equal(pass(listener, dialler), PROOF_DONE);
	assert_int_equal(pass(dialler, listener), PROOF_DONE);
	ends = (struct ends){ proof_seal(dialler), proof_seal(listener) };
	proof_destroy(dialler);
	proof_destroy(listener);
	return ends;
}

static void part(struct ends ends)
{
	seal_destroy(ends.dialler);
	seal_destroy(ends.listener);
}

static void seal_plain(struct seal *seal, uint8_t frame[SEALED])
{
	memcpy(frame, plain, SEALED);
	assert_true(seal_frame(seal, frame, LEN));
}

static bool opens(struct seal *seal, const uint8_t sealed[SEALED])
{
	uint8_t frame[SEALED];
	bool opened;

	memcpy(frame, sealed, SEALED);
	opened = seal_open(seal, frame, LEN);
	assert_int_equal(!memcmp(frame, plain, LEN), opened);
	assert_int_equal(ERR_peek_error(), 0);
	return opened;
}

/* An ID is public, so anyone can name the right one. */
static void the_id_without_the_key_is_nothing(void **state __attribute__((unused)))
{
	struct keys forged = keys;
	struct proof *listener = proof_create(tls, &keys, false);
	struct proof *dialler;

	forged.key->secret[0] ^= 1;
	dialler = proof_create(tls, &forged, true);
	assert_int_equal(proof_dial(dialler), PROOF_CONTINUE);
	assert_int_equal(pass(dialler, listener), PROOF_FAILED);
	assert_contains(proof_fault(listener), "binder");
	assert_int_equal(ERR_peek_error(), 0);
	proof_destroy(dialler);
	proof_destroy(listener);
}

static void a_recorded_listener_convinces_nobody(void **state __attribute__((unused)))
{
	struct proof *first = proof_create(tls, &keys, true);
	struct proof *second = proof_create(tls, &keys, true);
	struct proof *listener = proof_create(tls, &keys, false);

	assert_int_equal(proof_dial(first), PROOF_CONTINUE);
	assert_int_equal(proof_dial(second), PROOF_CONTINUE);
	assert_int_equal(pass(first, listener), PROOF_CONTINUE);
	assert_int_equal(pass(listener, second), PROOF_FAILED);
	proof_destroy(first);
	proof_destroy(second);
	proof_destroy(listener);
}

/* An ordinary TLS server, which ignores the key and shows a certificate that it signed itself. */
static SSL *certified_listener(X509 *certificate)
{
	EVP_PKEY *pair = EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
	SSL_CTX *context = SSL_CTX_new(TLS_method());
	SSL *ssl = SSL_new(context);

	assert_true(X509_gmtime_adj(X509_getm_notBefore(certificate), -3600) &&
		    X509_gmtime_adj(X509_getm_notAfter(certificate), 3600) &&
		    X509_set_pubkey(certificate, pair) && X509_sign(certificate, pair, NULL) &&
		    SSL_use_cert_and_key(ssl, certificate, pair, NULL, 1));
	SSL_set_bio(ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
	SSL_set_accept_state(ssl);
	SSL_CTX_free(context);
	EVP_PKEY_free(pair);
	return ssl;
}

static void check_certificate_fails(bool trusted, const char *words)
{
	X509 *certificate = X509_new();
	SSL *listener = certified_listener(certificate);
	uint8_t flight[2000];
	struct proof *dialler;
	SSL_CTX *own;
	int len;

	assert_int_equal(proof_configure(&own, NULL), 0);
	if (trusted)
		assert_true(X509_STORE_add_cert(SSL_CTX_get_cert_store(own), certificate));
	dialler = proof_create(own, &keys, true);
	assert_int_equal(proof_dial(dialler), PROOF_CONTINUE);
	len = (int)proof_flight(dialler, flight, sizeof(flight));
	assert_int_equal(BIO_write(SSL_get_rbio(listener), flight, len), len);
	assert_int_equal(SSL_get_error(listener, SSL_do_handshake(listener)), SSL_ERROR_WANT_READ);
	len = BIO_read(SSL_get_wbio(listener), flight, sizeof(flight));
	assert_int_equal(proof_take(dialler, flight, (size_t)len), PROOF_FAILED);
	assert_contains(proof_fault(dialler), words);
	proof_destroy(dialler);
	SSL_CTX_free(own);
	SSL_free(listener);
	X509_free(certificate);
}

static void a_certificate_is_no_key(void **state __attribute__((unused)))
{
	check_certificate_fails(false, "certificate verify failed");
	check_certificate_fails(true, "it used no key");
}

static void a_dialler_is_not_answered_by_its_echo(void **state __attribute__((unused)))
{
	struct proof *dialler = proof_create(tls, &keys, true);

	assert_int_equal(proof_dial(dialler), PROOF_CONTINUE);
	assert_int_equal(pass(dialler, dialler), PROOF_FAILED);
	proof_destroy(dialler);
}

static void part_of_a_flight_is_not_kept(void **state __attribute__((unused)))
{
	/* A record with the start of a ClientHello that claims 100,000 bytes. */
	static const uint8_t start[] = { 22, 3, 1, 0, 6, 1, 0x01, 0x86, 0xa0, 3, 3 };
	struct proof *listener = proof_create(tls, &keys, false);

	assert_int_equal(proof_take(listener, start, sizeof(start)), PROOF_FAILED);
	proof_destroy(listener);
}

static void a_frame_is_good_in_one_place_only(void **state __attribute__((unused)))
{
	struct ends link = shake_hands();
	struct ends other = shake_hands();
	uint8_t first[SEALED];
	uint8_t second[SEALED];

	seal_plain(link.dialler, first);
	seal_plain(link.dialler, second);
	assert_memory_not_equal(first, second, LEN);
	assert_false(opens(link.dialler, first));
	assert_false(opens(other.listener, first));
	assert_true(opens(link.listener, first));
	assert_true(opens(link.listener, second));
	assert_false(opens(link.listener, second));
	part(link);
	part(other);
}

static void every_bit_is_guarded(void **state __attribute__((unused)))
{
	struct ends link = shake_hands();
	uint8_t frame[SEALED];

	for (size_t bit = 0; bit < (size_t)8 * SEALED; bit++) {
		seal_plain(link.listener, frame);
		frame[bit / 8] ^= (uint8_t)(1 << bit % 8);
		assert_false(opens(link.dialler, frame));
		seal_plain(link.listener, frame);
		assert_true(opens(link.dialler, frame));
	}
	part(link);
}

static void a_worn_key_is_replaced(void **state __attribute__((unused)))
{
	const struct seal_key key = { .key = { 1 }, .nonce = { 2 }, .chain = { 3 } };
	struct seal *brief = seal_create(&key, &key, (uint64_t)3 * SEAL_LEAST_COST);
	struct seal *lasting = seal_create(&key, &key, SEAL_KEY_LIFE);
	uint8_t frames[10][SEALED];

	for (size_t i = 0; i < 10; i++) {
		seal_plain(brief, frames[i]);
		assert_true(opens(brief, frames[i]));
		assert_int_equal(opens(lasting, frames[i]), i < 3);
		for (size_t j = 0; j < i; j++)
			assert_memory_not_equal(frames[i], frames[j], LEN);
	}
	seal_destroy(brief);
	seal_destroy(lasting);
}

static void openssl_allocates_nothing_for_a_frame(void **state __attribute__((unused)))
{
	size_t before = allocations;
	struct ends link = shake_hands();
	uint8_t frame[SEALED];

	assert_true(allocations > before);
	before = allocations;
	for (int i = 0; i < 100; i++) {
		seal_plain(link.dialler, frame);
		assert_true(seal_open(link.listener, frame, LEN));
	}
	assert_int_equal(allocations, before);
	part(link);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_id_without_the_key_is_nothing),
		cmocka_unit_test(a_recorded_listener_convinces_nobody),
		cmocka_unit_test(a_certificate_is_no_key),
		cmocka_unit_test(a_dialler_is_not_answered_by_its_echo),
		cmocka_unit_test(part_of_a_flight_is_not_kept),
		cmocka_unit_test(a_frame_is_good_in_one_place_only),
		cmocka_unit_test(every_bit_is_guarded),
		cmocka_unit_test(a_worn_key_is_replaced),
		cmocka_unit_test(openssl_allocates_nothing_for_a_frame),
	};
	int failed;

	if (!CRYPTO_set_mem_functions(count_malloc, count_realloc, plain_free) ||
	    proof_configure(&tls, NULL) || keys_add_new(&keys))
		return 1;
	failed = cmocka_run_group_tests(tests, NULL, NULL);
	SSL_CTX_free(tls);
	return failed;
}
