/*
 * One link's TLS 1.3 handshake with a pre-shared key, and the greetings that travel inside it. It
 * does no I/O: each flight goes in and comes out whole.
 */
#ifndef TRANSPORT_SECURE_PROOF_H
#define TRANSPORT_SECURE_PROOF_H

#include <openssl/ssl.h>

#include "transport/secure/keys.h"
#include "transport/secure/seal.h"

enum proof_step {
	/* proof_fault() says why. */
	PROOF_FAILED,
	/* The dialler named a key that this end lacks. Its next flight may name another. */
	PROOF_UNKNOWN_KEY,
	/* There is a flight to send. */
	PROOF_CONTINUE,
	/* The peer holds the key. */
	PROOF_DONE,
};

struct proof;

/* What a context's handshakes share. 0 or -EIO. */
int proof_configure(SSL_CTX **out, struct rmsg_error *error);

/* Copies the keys. NULL if out of memory. */
struct proof *proof_create(SSL_CTX *tls, const struct keys *keys, bool dials);
/* NULL is allowed. */
void proof_destroy(struct proof *proof);

/* The dialler begins anew, with the next of its keys. */
enum proof_step proof_dial(struct proof *proof);
/* How many more times the dialler may begin. */
size_t proof_tries_left(const struct proof *proof);
enum proof_step proof_take(struct proof *proof, const uint8_t *flight, size_t len);
/* Takes out what there is to send. Returns its length, or 0 if that is over `size`. */
size_t proof_flight(struct proof *proof, uint8_t *flight, size_t size);

/* After PROOF_DONE. Reading gives 0 unless the flight ended in one good record that fits. */
size_t proof_read(struct proof *proof, uint8_t *bytes, size_t size);
bool proof_write(struct proof *proof, const uint8_t *bytes, size_t len);
/* The link's own keys. NULL on failure. */
struct seal *proof_seal(struct proof *proof);

/* The ID that the dialler last named, or "". */
const char *proof_key_id(const struct proof *proof);
const char *proof_fault(const struct proof *proof);

#endif
