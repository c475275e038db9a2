/* Frames and greetings: known bytes, round trips, and damage. */
#include "tests/unit/unit.h"

#include "transport/wire/hello.h"

static size_t build_sample(uint8_t frame[256], unsigned int checks)
{
	const struct wire_header header = {
		.tid = 0x1122334455667788, .len = { 2, 0, 1 }, .type = 0xabcd, .lane = 3
	};
	static const uint8_t payload[] = { 'a', 'b', 'c' };
	struct wire_writer writer;

	wire_begin(&writer, frame, 256);
	wire_put_record(&writer, WIRE_ACK, 1, 0, 7);
	wire_put_message(&writer, &header, 0x100000005, 3);
	memcpy(wire_put_payload(&writer, 3), payload, 3);
	return wire_end(&writer, WIRE_DRAINED, checks);
}

static void checksum_is_crc32c(void **state)
{
	(void)state;
	assert_int_equal(crc32c(0, "123456789", 9), 0xe3069283);
	assert_int_equal(crc32c(crc32c(0, "1234", 4), "56789", 5), 0xe3069283);
}

static void frame_has_the_documented_layout(void **state)
{
	static const char expected[] = "abc"
				       "\x03\x01\0\0\0\0\0\0\x07\0\0\0\0\0\0\0"
				       "\x01\x03\xcd\xab\x03\0\0\0\x88\x77\x66\x55\x44\x33\x22\x11"
				       "\x05\0\0\0\x02\0\0\0\0\0\0\0\x01\0\0\0"
				       "\x30\0\x01\0\xb7\x3f\x4b\x36";
	uint8_t frame[256];
	size_t len = build_sample(frame, WIRE_CHECK_ALL);

	(void)state;
	assert_int_equal(len, sizeof(expected) - 1 + 4);
	assert_memory_equal(frame, expected, sizeof(expected) - 1);
	assert_int_equal(get32(frame + len - 4), crc32c(0, frame + 3, len - 7));
}

static void records_read_back(void **state)
{
	struct wire_record record = { 0 };
	struct wire_reader reader;
	uint8_t frame[256];

	(void)state;
	assert_int_equal(wire_open(&reader, frame, build_sample(frame, 0), 0), 0);
	assert_int_equal(reader.flags, WIRE_DRAINED);
	assert_int_equal(wire_next(&reader, &record), 1);
	assert_true(record.kind == WIRE_ACK && record.header.lane == 1 && record.value == 7);
	assert_int_equal(wire_next(&reader, &record), 1);
	assert_true(record.kind == WIRE_MESSAGE && record.value == 5 && record.arg == 3);
	assert_true(record.header.tid == 0x1122334455667788 && record.header.type == 0xabcd);
	assert_memory_equal(record.payload, "abc", 3);
	assert_int_equal(wire_next(&reader, &record), 0);
}

/* The sample's table starts at byte 3, with an acknowledgement and then the message. */
static int read_with_lane(size_t record_number, uint8_t lane, struct wire_record *record)
{
	struct wire_reader reader;
	uint8_t frame[256];
	size_t len = build_sample(frame, 0);

	frame[3 + record_number * WIRE_RECORD_SIZE + 1] = lane;
	assert_int_equal(wire_open(&reader, frame, len, 0), 0);
	while (record_number--)
		assert_int_equal(wire_next(&reader, record), 1);
	return wire_next(&reader, record);
}

static void only_a_message_has_a_role_and_only_one(void **state)
{
	struct wire_record record = { 0 };

	(void)state;
	assert_int_equal(read_with_lane(1, 0x42, &record), 1);
	assert_true(record.header.lane == 2 && record.header.role == WIRE_REQUEST);
	assert_int_equal(read_with_lane(1, 0x81, &record), 1);
	assert_true(record.header.lane == 1 && record.header.role == WIRE_REPLY);
	assert_int_equal(read_with_lane(1, 0xc1, &record), -EPROTO);
	assert_int_equal(read_with_lane(1, 0x21, &record), -EPROTO);
	assert_int_equal(read_with_lane(0, 0x41, &record), -EPROTO);
}

static void every_flipped_bit_and_cut_is_caught(void **state)
{
	struct wire_reader reader;
	uint8_t frame[256];
	size_t len = build_sample(frame, WIRE_CHECK_ALL);

	(void)state;
	for (size_t bit = 0; bit < 8 * len; bit++) {
		frame[bit / 8] ^= 1U << bit % 8;
		assert_int_equal(wire_open(&reader, frame, len, WIRE_CHECK_ALL), -EBADMSG);
		/* Without the data's checksum, only the three bytes of payload are unguarded. */
		frame[bit / 8] ^= 1U << bit % 8;
		build_sample(frame, WIRE_CHECK_HEADER);
		frame[bit / 8] ^= 1U << bit % 8;
		assert_int_equal(wire_open(&reader, frame, len, WIRE_CHECK_HEADER),
				 bit / 8 < 3 ? 0 : -EBADMSG);
		build_sample(frame, WIRE_CHECK_ALL);
	}
	while (len--)
		assert_int_equal(wire_open(&reader, frame, len, WIRE_CHECK_ALL), -EBADMSG);
}

static void no_record_reaches_outside_its_frame(void **state)
{
	size_t refused = 0;
	uint64_t seed = 1;

	(void)state;
	for (int run = 0; run < 20000; run++) {
		struct wire_reader reader;
		struct wire_record record;
		uint8_t frame[256];
		size_t len = build_sample(frame, 0);
		int found;

		frame[unit_random(&seed) % len] = (uint8_t)unit_random(&seed);
		if (wire_open(&reader, frame, len, 0))
			continue;
		while ((found = wire_next(&reader, &record)) > 0) {
			assert_true(record.header.lane < WIRE_LANES);
			if (wire_has_payload(record.kind))
				assert_true(record.payload + record.arg <= reader.table);
		}
		refused += found < 0;
	}
	assert_true(refused > 1000);
}

static const struct wire_hello sample_hello = {
	.version_min = 1,
	.version_max = 9,
	.mode = WIRE_MODE_SYMMETRIC,
	.checks = WIRE_CHECK_DATA,
	.features = 11,
	.nonce = 12,
	.target_nonce = 13,
	.cookie = 14,
	.peer_cookie = 15,
	.generation = 16,
	.delivered = { 17, 18, 19, 20 },
	.max_message = 21,
	.slot = 22,
	.name = "osd.1",
	.target = "osd",
	.addresses = "192.0.2.1:6800",
};

static void hello_reads_back_and_may_grow(void **state)
{
	uint8_t bytes[WIRE_GREETING_MAX] = { 0 };
	uint8_t again[WIRE_GREETING_MAX];
	size_t len = wire_hello_write(bytes, &sample_hello);
	struct wire_hello hello;

	(void)state;
	assert_int_equal(get64(bytes + 80), 20);
	assert_int_equal(get32(bytes + 92), 22);
	assert_int_equal(wire_hello_read(&hello, bytes, len + 40), 0);
	assert_int_equal(wire_hello_write(again, &hello), len);
	assert_memory_equal(again, bytes, len);
	while (len--)
		assert_int_equal(wire_hello_read(&hello, bytes, len), -EPROTO);
}

static void text_from_a_peer_is_checked(void **state)
{
	struct wire_reject reject = { .cause = RMSG_CAUSE_REJECTED, .text = "a\n\x1b[2J" };
	struct wire_hello hello = sample_hello;
	uint8_t bytes[WIRE_GREETING_MAX];

	(void)state;
	hello.name[4] = '\n';
	assert_int_equal(wire_hello_read(&hello, bytes, wire_hello_write(bytes, &hello)), -EPROTO);
	hello = sample_hello;
	hello.peer_cookie = 0;
	assert_int_equal(wire_hello_read(&hello, bytes, wire_hello_write(bytes, &hello)), -EPROTO);
	assert_int_equal(wire_reject_read(&reject, bytes, wire_reject_write(bytes, &reject)), 0);
	assert_string_equal(reject.text, "a\\x0a\\x1b[2J");
}

static void names_match_by_type_or_in_whole(void **state)
{
	(void)state;
	assert_true(wire_name_matches("osd.1", "osd") && wire_name_matches("osd.1", "osd.1"));
	assert_false(wire_name_matches("osd.10", "osd.1") || wire_name_matches("osdx.1", "osd"));
	assert_false(wire_name_matches("client.rgw.a", "client.rgw"));
	assert_true(wire_name_is_valid("osd", true) && wire_name_is_valid("client.rgw.a", false));
	assert_false(wire_name_is_valid("osd", false) || wire_name_is_valid("osd.", true) ||
		     wire_name_is_valid(".1", true) || wire_name_is_valid("", true));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(checksum_is_crc32c),
		cmocka_unit_test(frame_has_the_documented_layout),
		cmocka_unit_test(records_read_back),
		cmocka_unit_test(only_a_message_has_a_role_and_only_one),
		cmocka_unit_test(every_flipped_bit_and_cut_is_caught),
		cmocka_unit_test(no_record_reaches_outside_its_frame),
		cmocka_unit_test(hello_reads_back_and_may_grow),
		cmocka_unit_test(text_from_a_peer_is_checked),
		cmocka_unit_test(names_match_by_type_or_in_whole),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
