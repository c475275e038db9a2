/* The payloads of the three handshake records. A reader ignores bytes after those that it knows. */
#ifndef TRANSPORT_WIRE_HELLO_H
#define TRANSPORT_WIRE_HELLO_H

#include <rmsg/messenger.h>

#include "transport/wire/frame.h"

/* The versions that this release speaks. */
#define WIRE_VERSION_MIN 1
#define WIRE_VERSION_MAX 1

#define WIRE_GREETING_MAX 1024
/* Room for a greeting within TLS. It fits the smallest frame. */
#define WIRE_FLIGHT_MAX 2000

enum wire_features {
	/* This end of the link can read, and be read from. */
	WIRE_FEATURE_OFFERS = 1,
	/* ms_secure. Not optional: the two ends must agree. */
	WIRE_FEATURE_SECURE = 2,
};

enum wire_mode {
	WIRE_MODE_LOSSY = 0,
	/* A lossless client and a stateful server. */
	WIRE_MODE_LOSSLESS = 1,
	/* Two lossless peers. */
	WIRE_MODE_SYMMETRIC = 2,
};

/* A hello. In a welcome the two versions are equal, and they and the checks are what was agreed. */
struct wire_hello {
	uint16_t version_min;
	uint16_t version_max;
	enum wire_mode mode;
	uint8_t checks;
	/* Optional additions to the protocol, used if both ends set the bit. */
	uint64_t features;
	uint64_t nonce;
	/* 0 is any instance. */
	uint64_t target_nonce;
	uint64_t cookie;
	/* 0 asks for a new session. */
	uint64_t peer_cookie;
	uint64_t generation;
	uint64_t delivered[WIRE_LANES];
	uint32_t max_message;
	/* Tells apart the sessions that one client has with one server. */
	uint32_t slot;
	char name[RMSG_NAME_MAX];
	char target[RMSG_NAME_MAX];
	char addresses[RMSG_ADDRESSES_MAX];
};

enum wire_refusal {
	/* `cause` and `text` say why. */
	WIRE_REFUSAL_FAULT = 0,
	/* There is no such session: start a new one. */
	WIRE_REFUSAL_UNKNOWN = 1,
	/* Another link is newer, or won the race. Try again, above `generation`, if need be. */
	WIRE_REFUSAL_OVERTAKEN = 2,
};

struct wire_reject {
	enum wire_refusal refusal;
	enum rmsg_cause cause;
	uint64_t generation;
	char text[256];
};

/* Each returns the length. */
size_t wire_hello_write(uint8_t out[WIRE_GREETING_MAX], const struct wire_hello *hello);
size_t wire_reject_write(uint8_t out[WIRE_GREETING_MAX], const struct wire_reject *reject);

/* 0 or -EPROTO. Strings come out as printable ASCII, and names are valid. */
int wire_hello_read(struct wire_hello *hello, const uint8_t *bytes, size_t len);
int wire_reject_read(struct wire_reject *reject, const uint8_t *bytes, size_t len);

/* Whether `name` is TYPE.ID, or with `bare` also TYPE alone. */
bool wire_name_is_valid(const char *name, bool bare);
/* Whether `name` is `wanted`, or has that type. */
bool wire_name_matches(const char *name, const char *wanted);

#endif
