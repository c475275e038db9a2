/*
 * Each kind of record, as a release wrote it. It must read as the same values today, and today's
 * bytes for those values must be the same, so that the release can read them.
 */
#include "tests/compat/recording.h"

#include "transport/rdma/cm.h"
#include "transport/rdma/offer.h"
#include "transport/rdma/send_header.h"
#include "transport/secure/seal.h"
#include "transport/wire/hello.h"

#define assert_same(field) assert_int_equal(got.field, want.field)
#define assert_same_text(field) assert_string_equal(got.field, want.field)
#define assert_same_bytes(field) assert_memory_equal(&got.field, &want.field, sizeof(want.field))

static bool record;
static struct recording old;
static uint8_t now[2048];

static const struct rdma_endpoint endpoint = {
	.gid = { { 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 192, 0, 2, 1 } },
	.qp_number = 0x010203,
	.psn = 0x040506,
	.tag = 0x0708090a,
	.buffer_size = 8192,
	.credits = 3,
	.mtu = 4096,
	.lid = 0x0b0c,
	.pkey = 0x8001,
};

/* Loads `old`. Today's `len` bytes are in `now`, and may have grown at the end. */
static void compare_start(const char *name, size_t len)
{
	if (record)
		recording_save(name, now, len);
	recording_load(name, &old);
	assert_true(len >= old.len);
	assert_memory_equal(now, old.bytes, old.len);
}

static void compare(const char *name, size_t len)
{
	compare_start(name, len);
	assert_int_equal(len, old.len);
}

static void assert_endpoint(struct rdma_endpoint got, struct rdma_endpoint want)
{
	assert_same_bytes(gid);
	assert_same(qp_number);
	assert_same(psn);
	assert_same(tag);
	assert_same(buffer_size);
	assert_same(credits);
	assert_same(mtu);
	assert_same(lid);
	assert_same(pkey);
}

static void check_bootstrap(const char *name, struct rdma_offer want)
{
	struct rdma_offer got;

	offer_write(now, &want);
	compare(name, OFFER_SIZE);
	assert_int_equal(offer_read(&got, old.bytes), 0);
	assert_same(refusal);
	assert_same(fabric);
	assert_same(port);
	assert_same_text(text);
	assert_same_bytes(other_gid);
	assert_endpoint(got.endpoint, want.endpoint);
}

static void bootstrap(void **state)
{
	struct rdma_offer offer = { .fabric = GID_FABRIC_ROCE_V2, .endpoint = endpoint, .port = 1 };

	(void)state;
	offer.other_gid = (struct ip_addr){ { 0xfe, 0x80, [15] = 7 } };
	check_bootstrap("bootstrap-request", offer);
	offer = (struct rdma_offer){ .fabric = GID_FABRIC_INFINIBAND, .endpoint = endpoint };
	check_bootstrap("bootstrap-reply", offer);
	offer = (struct rdma_offer){ .refusal = RMSG_CAUSE_NO_PATH, .text = "the port is down" };
	check_bootstrap("bootstrap-refusal", offer);
}

static void cm_offer(void **state)
{
	struct cm_offer got, want = { .affinity = 0x11121314, .endpoint = endpoint };

	(void)state;
	want.fabrics = 1 << GID_FABRIC_ROCE_V1 | 1 << GID_FABRIC_IWARP;
	want.endpoint.psn = 0;
	cm_offer_write(now, &want);
	compare("cm-offer", CM_OFFER_SIZE);
	assert_int_equal(cm_offer_read(&got, old.bytes, old.len), 0);
	assert_same(affinity);
	assert_same(fabrics);
	assert_endpoint(got.endpoint, want.endpoint);
}

static void cm_refusal(void **state)
{
	struct cm_refusal got, want = { RMSG_CAUSE_NO_RESOURCES, "too many peers" };

	(void)state;
	cm_refusal_write(now, want.cause, want.text);
	compare("cm-refusal", CM_REFUSAL_SIZE);
	assert_true(cm_refusal_read(&got, old.bytes, old.len));
	assert_same(cause);
	assert_same_text(text);
}

/* The link reads and writes these in place, so it is the offsets and numbers that are compared. */
static void send_headers(void **state)
{
	static const uint8_t kinds[] = { SEND_FRAME, SEND_PROBE, SEND_CONTROL, SEND_CONTROL };
	static const uint8_t flags[] = { FLAG_STARVED, FLAG_RECALL,
					 RDMA_NOTICE_FADING << NOTICE_SHIFT,
					 RDMA_NOTICE_BETTER << NOTICE_SHIFT };
	uint8_t *header = memset(now, 0, sizeof(now));

	(void)state;
	for (size_t i = 0; i < sizeof(kinds); i++, header += RDMA_HEADER_SIZE) {
		put32(header + AT_TAG, endpoint.tag);
		put16(header + AT_GRANT, 0x0102);
		put16(header + AT_GIVEBACK, 0x0304);
		header[AT_KIND] = kinds[i];
		header[AT_FLAGS] = flags[i];
		put32(header + AT_CRC, crc32c(0, header, AT_CRC));
	}
	compare("send-headers", (size_t)(header - now));
}

static void check_greeting(const char *name, const struct wire_hello *hello)
{
	struct wire_hello got, want = *hello;

	compare_start(name, wire_hello_write(now, &want));
	assert_int_equal(wire_hello_read(&got, old.bytes, old.len), 0);
	assert_same(version_min);
	assert_same(version_max);
	assert_same(mode);
	assert_same(checks);
	assert_same(features);
	assert_same(nonce);
	assert_same(target_nonce);
	assert_same(cookie);
	assert_same(peer_cookie);
	assert_same(generation);
	assert_same_bytes(delivered);
	assert_same(max_message);
	assert_same(slot);
	assert_same_text(name);
	assert_same_text(target);
	assert_same_text(addresses);
}

static void hello_and_welcome(void **state)
{
	struct wire_hello hello = {
		.version_min = 1,
		.version_max = 9,
		.mode = WIRE_MODE_SYMMETRIC,
		.checks = WIRE_CHECK_HEADER,
		.features = WIRE_FEATURE_OFFERS,
		.nonce = 0x0102030405060708,
		.target_nonce = 0x1112131415161718,
		.cookie = 0x2122232425262728,
		.peer_cookie = 0x3132333435363738,
		.generation = 5,
		.delivered = { 1, 20, 300, 0x400000000 },
		.max_message = 1 << 27,
		.slot = 6,
		.name = "osd.12",
		.target = "osd",
		.addresses = "192.0.2.1:6800,[2001:db8::1]:6801",
	};

	(void)state;
	check_greeting("hello", &hello);
	hello.version_max = 1;
	hello.mode = WIRE_MODE_LOSSLESS;
	hello.checks = WIRE_CHECK_ALL;
	hello.features = WIRE_FEATURE_SECURE;
	hello.addresses[0] = '\0';
	check_greeting("welcome", &hello);
}

static void check_reject(const char *name, struct wire_reject want)
{
	struct wire_reject got;

	compare_start(name, wire_reject_write(now, &want));
	assert_int_equal(wire_reject_read(&got, old.bytes, old.len), 0);
	assert_same(refusal);
	assert_same(cause);
	assert_same(generation);
	assert_same_text(text);
}

static void rejects(void **state)
{
	(void)state;
	check_reject("reject-fault", (struct wire_reject){ WIRE_REFUSAL_FAULT, RMSG_CAUSE_REJECTED,
							   0, "not on the list" });
	check_reject("reject-unknown", (struct wire_reject){ .refusal = WIRE_REFUSAL_UNKNOWN });
	check_reject("reject-overtaken",
		     (struct wire_reject){ .refusal = WIRE_REFUSAL_OVERTAKEN, .generation = 8 });
}

#define TEXT(text) .arg = sizeof(text) - 1, .payload = (const uint8_t *)(text)

static const struct wire_record every_kind[] = {
	{ WIRE_MESSAGE,
	  { 0x0102030405060708, { 1, 2, 7 }, 0xabcd, 3, WIRE_REQUEST },
	  .value = 9,
	  TEXT("fmmda") },
	{ WIRE_FRAGMENT, { .lane = 3 }, TEXT("ta...") },
	{ WIRE_ACK, { .lane = 1 }, .value = 0x100000007 },
	{ WIRE_HOLD, { .lane = 2 } },
	{ WIRE_RESUME, { .lane = 2 }, .arg = 65536, .value = 11 },
	{ WIRE_KEEPALIVE, .value = 0x1112131415161718 },
	{ WIRE_KEEPALIVE_ACK, .value = 0x2122232425262728 },
	{ WIRE_GOODBYE, .arg = RMSG_CAUSE_IDLE },
	{ WIRE_OFFER,
	  { 12, { 2, 1, 1 << 20 }, 13, 0, WIRE_REPLY },
	  .value = 14,
	  TEXT("ffm"),
	  .remote = { 0x7f0102030405, 0x06070809, 0x0a0b0c0d } },
	{ WIRE_HELLO, TEXT("hello") },
	{ WIRE_WELCOME, TEXT("welcome") },
	{ WIRE_REJECT, TEXT("reject") },
	{ WIRE_PROOF, .value = 1, TEXT("flight") },
	{ WIRE_NEXT_KEY, TEXT("") },
};

static void put_record(struct wire_writer *writer, const struct wire_record *one)
{
	if (one->kind == WIRE_MESSAGE)
		wire_put_message(writer, &one->header, one->value, one->arg);
	else if (one->kind == WIRE_OFFER)
		wire_put_offer(writer, &one->header, one->value, &one->remote);
	else
		wire_put_record(writer, one->kind, one->header.lane, one->arg, one->value);
	if (one->payload)
		memcpy(wire_put_payload(writer, one->arg), one->payload, one->arg);
}

static void assert_next(struct wire_reader *reader, struct wire_record want)
{
	struct wire_record got = { 0 };

	assert_int_equal(wire_next(reader, &got), 1);
	assert_same(kind);
	assert_same(header.lane);
	assert_same(header.role);
	assert_same(header.type);
	assert_same(header.tid);
	assert_same_bytes(header.len);
	assert_same(arg);
	assert_same(value);
	assert_same_bytes(remote);
	if (want.payload)
		assert_memory_equal(got.payload, want.payload, want.arg);
}

static void check_frame(const char *name, unsigned int flags, unsigned int checks)
{
	struct wire_writer writer;
	struct wire_reader reader;

	wire_begin(&writer, now, sizeof(now));
	for (size_t i = 0; i < ARRAY_SIZE(every_kind); i++)
		put_record(&writer, &every_kind[i]);
	compare(name, wire_end(&writer, flags, checks));
	assert_int_equal(wire_open(&reader, old.bytes, old.len, checks), 0);
	assert_int_equal(reader.flags, flags);
	for (size_t i = 0; i < ARRAY_SIZE(every_kind); i++)
		assert_next(&reader, every_kind[i]);
	assert_int_equal(wire_next(&reader, &(struct wire_record){ 0 }), 0);
}

static void frames(void **state)
{
	(void)state;
	check_frame("frame-checked", WIRE_DRAINED, WIRE_CHECK_ALL);
	check_frame("frame-unchecked", WIRE_ACK_NOW, 0);
}

/* With a life so short that the key is replaced twice. */
static void sealed_frames(void **state)
{
	static const struct seal_key key = { { 1, 2, 3 }, { 4, 5, 6 }, { 7, 8, 9 } };
	static const char text[] = "a frame";
	const size_t size = sizeof(text) + SEAL_TAG_SIZE, total = 5 * size;
	struct seal *seal = seal_create(&key, &key, UINT64_C(2) * SEAL_LEAST_COST);

	(void)state;
	for (size_t at = 0; at < total; at += size)
		assert_true(seal_frame(seal, memcpy(now + at, text, sizeof(text)), sizeof(text)));
	put64(now + total, SEAL_KEY_LIFE);
	put64(now + total + 8, SEAL_LEAST_COST);
	compare("frames-sealed", total + 16);
	for (size_t at = 0; at < total; at += size) {
		assert_true(seal_open(seal, old.bytes + at, sizeof(text)));
		assert_memory_equal(old.bytes + at, text, sizeof(text));
	}
	seal_destroy(seal);
}

int main(int argc, char **argv)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(bootstrap),
		cmocka_unit_test(cm_offer),
		cmocka_unit_test(cm_refusal),
		cmocka_unit_test(send_headers),
		cmocka_unit_test(hello_and_welcome),
		cmocka_unit_test(rejects),
		cmocka_unit_test(frames),
		cmocka_unit_test(sealed_frames),
	};

	record = recording_wanted(argc, argv);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
