#include "transport/rdma/offer.h"

#include "common/text.h"
#include "transport/base/bytes.h"

#define AT_PSN 8
#define AT_GID 32
#define AT_OTHER_GID 48
#define AT_TEXT 92
#define AT_CRC (OFFER_SIZE - 4)

void endpoint_write(uint8_t *bytes, const struct rdma_endpoint *endpoint)
{
	put32(bytes + 4, endpoint->qp_number);
	put32(bytes + 12, endpoint->tag);
	put32(bytes + 16, endpoint->buffer_size);
	put16(bytes + 20, endpoint->credits);
	put16(bytes + 22, endpoint->mtu);
	put16(bytes + 24, endpoint->lid);
	put16(bytes + 26, endpoint->pkey);
	memcpy(bytes + AT_GID, endpoint->gid.bytes, sizeof(endpoint->gid.bytes));
}

struct rdma_endpoint endpoint_read(const uint8_t *bytes)
{
	struct rdma_endpoint endpoint = {
		.qp_number = get32(bytes + 4),
		.tag = get32(bytes + 12),
		.buffer_size = get32(bytes + 16),
		.credits = get16(bytes + 20),
		.mtu = get16(bytes + 22),
		.lid = get16(bytes + 24),
		.pkey = get16(bytes + 26),
	};

	memcpy(endpoint.gid.bytes, bytes + AT_GID, sizeof(endpoint.gid.bytes));
	return endpoint;
}

void offer_write(uint8_t bytes[OFFER_SIZE], const struct rdma_offer *offer)
{
	memset(bytes, 0, OFFER_SIZE);
	bytes[0] = (uint8_t)offer->refusal;
	bytes[1] = (uint8_t)offer->fabric;
	bytes[2] = offer->port;
	put32(bytes + AT_PSN, offer->endpoint.psn);
	endpoint_write(bytes, &offer->endpoint);
	memcpy(bytes + AT_OTHER_GID, offer->other_gid.bytes, sizeof(offer->other_gid.bytes));
	text_copy((char *)bytes + AT_TEXT, AT_CRC - AT_TEXT, offer->text);
	put32(bytes + AT_CRC, crc32c(0, bytes, AT_CRC));
}

int offer_read(struct rdma_offer *offer, const uint8_t bytes[OFFER_SIZE])
{
	const char *text = (const char *)bytes + AT_TEXT;

	if (get32(bytes + AT_CRC) != crc32c(0, bytes, AT_CRC))
		return -EBADMSG;
	if (bytes[1] > GID_FABRIC_ROCE_V2)
		return -EPROTO;
	*offer = (struct rdma_offer){
		.refusal = bytes[0],
		.fabric = bytes[1],
		.port = bytes[2],
		.endpoint = endpoint_read(bytes),
	};
	offer->endpoint.psn = get32(bytes + AT_PSN);
	memcpy(offer->other_gid.bytes, bytes + AT_OTHER_GID, sizeof(offer->other_gid.bytes));
	text_escape(offer->text, sizeof(offer->text), text, strnlen(text, AT_CRC - AT_TEXT));
	return 0;
}
