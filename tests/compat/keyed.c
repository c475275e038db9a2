#include "tests/compat/keyed.h"

#include <openssl/ssl.h>
#include <sys/socket.h>

#include "tests/unit/unit.h"
#include "transport/secure/keys.h"
#include "transport/secure/seal.h"

#define PREFIX_SIZE 8
#define FRAME_MAX 4096
#define STAMP 0x0102030405060708

static uint8_t buffer[PREFIX_SIZE + FRAME_MAX];
static uint8_t *const frame = buffer + PREFIX_SIZE;

/* `seal` is NULL until the welcome, here and in get_record(). */
static void put_record(int fd, struct seal *seal, const struct wire_record *record)
{
	struct wire_writer writer;
	size_t len;

	wire_begin(&writer, frame, FRAME_MAX);
	wire_put_record(&writer, record->kind, 0, record->arg, record->value);
	if (record->arg)
		memcpy(wire_put_payload(&writer, record->arg), record->payload, record->arg);
	len = wire_end(&writer, 0, seal ? 0 : WIRE_CHECK_ALL);
	if (seal) {
		assert_true(seal_frame(seal, frame, len));
		len += SEAL_TAG_SIZE;
	}
	put32(buffer, (uint32_t)len);
	put32(buffer + 4, ~(uint32_t)len);
	assert_int_equal(send(fd, buffer, PREFIX_SIZE + len, MSG_NOSIGNAL), PREFIX_SIZE + len);
}

static struct wire_record get_record(int fd, struct seal *seal, enum wire_kind kind)
{
	struct wire_record record = { 0 };
	struct wire_reader reader;
	size_t len;

	assert_int_equal(recv(fd, buffer, PREFIX_SIZE, MSG_WAITALL), PREFIX_SIZE);
	len = get32(buffer);
	assert_in_range(len, SEAL_TAG_SIZE, FRAME_MAX);
	assert_int_equal(recv(fd, frame, len, MSG_WAITALL), len);
	if (seal) {
		len -= SEAL_TAG_SIZE;
		assert_true(seal_open(seal, frame, len));
	}
	assert_int_equal(wire_open(&reader, frame, len, seal ? 0 : WIRE_CHECK_ALL), 0);
	assert_int_equal(wire_next(&reader, &record), 1);
	assert_int_equal(record.kind, kind);
	return record;
}

static void exchange_flights(int fd, SSL *ssl)
{
	uint8_t flight[FRAME_MAX / 2];
	int len = BIO_read(SSL_get_wbio(ssl), flight, sizeof(flight));
	struct wire_record record = { WIRE_PROOF, .arg = (uint32_t)len, .payload = flight };

	assert_true(len > 0);
	put_record(fd, NULL, &record);
	record = get_record(fd, NULL, WIRE_PROOF);
	assert_int_equal(BIO_write(SSL_get_rbio(ssl), record.payload, (int)record.arg), record.arg);
}

static int use_key(SSL *ssl, const EVP_MD *digest, const uint8_t **id, size_t *id_len,
		   SSL_SESSION **session)
{
	const struct key *key = SSL_get_app_data(ssl);

	(void)digest;
	*id = (const uint8_t *)key->id;
	*id_len = 16;
	*session = SSL_SESSION_new();
	return SSL_SESSION_set1_master_key(*session, key->secret, 32) &&
	       SSL_SESSION_set_cipher(*session, SSL_CIPHER_find(ssl, (uint8_t[]){ 0x13, 0x02 })) &&
	       SSL_SESSION_set_protocol_version(*session, TLS1_3_VERSION);
}

static SSL *begin_tls(struct key *key)
{
	SSL_CTX *tls = SSL_CTX_new(TLS_client_method());
	SSL *ssl = SSL_new(tls);

	SSL_CTX_free(tls);
	assert_true(SSL_set_min_proto_version(ssl, TLS1_3_VERSION));
	assert_true(SSL_set_ciphersuites(ssl, "TLS_AES_256_GCM_SHA384"));
	assert_true(SSL_set1_groups_list(ssl, "X25519"));
	SSL_clear_options(ssl, SSL_OP_ENABLE_MIDDLEBOX_COMPAT);
	SSL_set_psk_use_session_callback(ssl, use_key);
	SSL_set_app_data(ssl, key);
	SSL_set_bio(ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
	assert_int_equal(SSL_connect(ssl), -1);
	return ssl;
}

static struct seal_key secrets_of(SSL *ssl, const char *label)
{
	struct seal_key key;
	uint8_t bytes[76];

	assert_int_equal(SSL_export_keying_material(ssl, bytes, sizeof(bytes), label, strlen(label),
						    NULL, 0, 0),
			 1);
	memcpy(key.key, bytes, 32);
	memcpy(key.nonce, bytes + 32, 12);
	memcpy(key.chain, bytes + 44, 32);
	return key;
}

static void greet(int fd, SSL *ssl, struct wire_hello *hello)
{
	uint8_t greeting[1 + WIRE_GREETING_MAX] = { WIRE_HELLO };
	struct wire_hello welcome;
	int len;

	hello->features = WIRE_FEATURE_SECURE;
	len = 1 + (int)wire_hello_write(greeting + 1, hello);
	assert_int_equal(SSL_write(ssl, greeting, len), len);
	exchange_flights(fd, ssl);
	len = SSL_read(ssl, greeting, sizeof(greeting));
	assert_true(len > 1);
	assert_int_equal(greeting[0], WIRE_WELCOME);
	assert_int_equal(wire_hello_read(&welcome, greeting + 1, (size_t)len - 1), 0);
	assert_int_equal(welcome.features, WIRE_FEATURE_SECURE);
	assert_int_equal(welcome.peer_cookie, hello->cookie);
}

void keyed_dial(int fd, const char *key_file, struct wire_hello *hello)
{
	struct seal_key out, in;
	struct seal *seal;
	struct keys keys;
	SSL *ssl;

	assert_int_equal(keys_load(&keys, key_file, NULL), 0);
	ssl = begin_tls(keys.key);
	exchange_flights(fd, ssl);
	assert_int_equal(SSL_connect(ssl), 1);
	greet(fd, ssl, hello);
	out = secrets_of(ssl, "EXPORTER-rmsg-1-dialler");
	in = secrets_of(ssl, "EXPORTER-rmsg-1-listener");
	seal = seal_create(&out, &in, SEAL_KEY_LIFE);
	put_record(fd, seal, &(struct wire_record){ WIRE_KEEPALIVE, .value = STAMP });
	assert_int_equal(get_record(fd, seal, WIRE_KEEPALIVE_ACK).value, STAMP);
	seal_destroy(seal);
	SSL_free(ssl);
}
