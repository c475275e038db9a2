/* rdma_cm's private data, to and from bytes. The receiver may find it padded. */
#include "common/text.h"
#include "transport/base/bytes.h"
#include "transport/rdma/cm.h"
#include "transport/rdma/offer.h"

#define CM_VERSION 1
#define AT_VERSION 2
#define AT_FABRICS 3
#define AT_AFFINITY 8
#define AT_CAUSE 2
#define AT_TEXT 3
#define CRC_SIZE 4

static const uint8_t offer_magic[] = { 0x89, 'o' };
static const uint8_t refusal_magic[] = { 0x89, 'r' };

static void seal(uint8_t *bytes, size_t size)
{
	put32(bytes + size - CRC_SIZE, crc32c(0, bytes, size - CRC_SIZE));
}

static bool is_sealed(const uint8_t *bytes, size_t len, size_t size)
{
	return len >= size && get32(bytes + size - CRC_SIZE) == crc32c(0, bytes, size - CRC_SIZE);
}

void cm_offer_write(uint8_t bytes[CM_OFFER_SIZE], const struct cm_offer *offer)
{
	memset(bytes, 0, CM_OFFER_SIZE);
	memcpy(bytes, offer_magic, sizeof(offer_magic));
	bytes[AT_VERSION] = CM_VERSION;
	bytes[AT_FABRICS] = (uint8_t)offer->fabrics;
	put32(bytes + AT_AFFINITY, offer->affinity);
	endpoint_write(bytes, &offer->endpoint);
	seal(bytes, CM_OFFER_SIZE);
}

int cm_offer_read(struct cm_offer *offer, const uint8_t *bytes, size_t len)
{
	if (len <= AT_VERSION || memcmp(bytes, offer_magic, sizeof(offer_magic)) != 0)
		return -EPROTO;
	if (!is_sealed(bytes, len, CM_OFFER_SIZE))
		return -EBADMSG;
	if (bytes[AT_VERSION] != CM_VERSION)
		return -EPROTONOSUPPORT;
	*offer = (struct cm_offer){
		.fabrics = bytes[AT_FABRICS],
		.affinity = get32(bytes + AT_AFFINITY),
		.endpoint = endpoint_read(bytes),
	};
	return 0;
}

void cm_refusal_write(uint8_t bytes[CM_REFUSAL_SIZE], enum rmsg_cause cause, const char *text)
{
	memset(bytes, 0, CM_REFUSAL_SIZE);
	memcpy(bytes, refusal_magic, sizeof(refusal_magic));
	bytes[AT_CAUSE] = (uint8_t)cause;
	text_copy((char *)bytes + AT_TEXT, CM_REFUSAL_SIZE - CRC_SIZE - AT_TEXT, text);
	seal(bytes, CM_REFUSAL_SIZE);
}

bool cm_refusal_read(struct cm_refusal *refusal, const uint8_t *bytes, size_t len)
{
	const char *text = (const char *)bytes + AT_TEXT;

	if (!is_sealed(bytes, len, CM_REFUSAL_SIZE) ||
	    memcmp(bytes, refusal_magic, sizeof(refusal_magic)) != 0)
		return false;
	refusal->cause = bytes[AT_CAUSE];
	text_escape(refusal->text, sizeof(refusal->text), text,
		    strnlen(text, CM_REFUSAL_SIZE - CRC_SIZE - AT_TEXT));
	return true;
}
