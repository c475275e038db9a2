/* Each record that is read has printable text, and is the same after being written and read again.
 */
#include "tests/fuzz/records.h"

#include <stdlib.h>

#include "transport/rdma/cm.h"
#include "transport/rdma/offer.h"
#include "transport/wire/hello.h"

uint8_t *records_seal(struct script bytes, size_t size)
{
	uint8_t *record = calloc(1, size);

	REQUIRE(record);
	memcpy(record, bytes.at, MIN(bytes.left, size));
	put32(record + size - 4, crc32c(0, record, size - 4));
	return record;
}

static void read_hello(const uint8_t *bytes, size_t len)
{
	uint8_t first[WIRE_GREETING_MAX];
	uint8_t second[WIRE_GREETING_MAX];
	struct wire_hello hello;

	if (wire_hello_read(&hello, bytes, len))
		return;
	REQUIRE(fuzz_is_printable(hello.name) && fuzz_is_printable(hello.target) &&
		fuzz_is_printable(hello.addresses));
	len = wire_hello_write(first, &hello);
	REQUIRE(!wire_hello_read(&hello, first, len));
	REQUIRE(wire_hello_write(second, &hello) == len && !memcmp(first, second, len));
	fuzz_accepted();
}

static void read_reject(const uint8_t *bytes, size_t len)
{
	uint8_t written[WIRE_GREETING_MAX];
	struct wire_reject reject;
	struct wire_reject again;

	if (wire_reject_read(&reject, bytes, len))
		return;
	REQUIRE(!wire_reject_read(&again, written, wire_reject_write(written, &reject)));
	REQUIRE(fuzz_is_printable(reject.text) && !strcmp(reject.text, again.text));
}

static void read_offer(const uint8_t *bytes)
{
	uint8_t first[OFFER_SIZE];
	uint8_t second[OFFER_SIZE];
	struct rdma_offer offer;

	if (offer_read(&offer, bytes))
		return;
	REQUIRE(fuzz_is_printable(offer.text));
	offer_write(first, &offer);
	REQUIRE(!offer_read(&offer, first));
	offer_write(second, &offer);
	REQUIRE(!memcmp(first, second, sizeof(first)));
}

static void read_cm(const uint8_t *bytes, size_t len)
{
	uint8_t first[CM_OFFER_SIZE];
	uint8_t second[CM_OFFER_SIZE];
	struct cm_refusal refusal;
	struct cm_offer offer;

	if (cm_refusal_read(&refusal, bytes, len)) {
		REQUIRE(fuzz_is_printable(refusal.text));
		fuzz_accepted();
	}
	if (cm_offer_read(&offer, bytes, len))
		return;
	cm_offer_write(first, &offer);
	REQUIRE(!cm_offer_read(&offer, first, sizeof(first)));
	cm_offer_write(second, &offer);
	REQUIRE(!memcmp(first, second, sizeof(first)));
	fuzz_accepted();
}

void records_read(struct script bytes)
{
	uint8_t *copies[] = { fuzz_copy(bytes.at, bytes.left), records_seal(bytes, OFFER_SIZE),
			      records_seal(bytes, CM_OFFER_SIZE),
			      records_seal(bytes, CM_REFUSAL_SIZE) };

	read_hello(copies[0], bytes.left);
	read_reject(copies[0], bytes.left);
	read_cm(copies[0], bytes.left);
	read_offer(copies[1]);
	read_cm(copies[2], CM_OFFER_SIZE);
	read_cm(copies[3], CM_REFUSAL_SIZE);
	for (size_t i = 0; i < ARRAY_SIZE(copies); i++)
		free(copies[i]);
}
