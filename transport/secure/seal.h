/* AES-256-GCM on the frames of one link, in place. */
#ifndef TRANSPORT_SECURE_SEAL_H
#define TRANSPORT_SECURE_SEAL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SEAL_TAG_SIZE 16
#define SEAL_NONCE_SIZE 12
/* A key serves for this many bytes, each frame counting as at least SEAL_LEAST_COST. */
#define SEAL_KEY_LIFE (UINT64_C(1) << 36)
#define SEAL_LEAST_COST 4096

/* For one direction, in the order that the bytes are derived. */
struct seal_key {
	uint8_t key[32];
	uint8_t nonce[SEAL_NONCE_SIZE];
	/* What the next is derived from. */
	uint8_t chain[32];
};

struct seal;

/* Both ends must give the same `life`. NULL if out of memory. */
struct seal *seal_create(const struct seal_key *out, const struct seal_key *in, uint64_t life);
/* NULL is allowed. */
void seal_destroy(struct seal *seal);

/*
 * `len` is without the tag, which follows the frame. After a failure the frame holds nothing that
 * may be sent or read, and the link must end.
 */
bool seal_frame(struct seal *seal, uint8_t *frame, size_t len);
bool seal_open(struct seal *seal, uint8_t *frame, size_t len);

#endif
