#ifndef TESTS_FUZZ_RECORDS_H
#define TESTS_FUZZ_RECORDS_H

#include "tests/fuzz/script.h"

/* Gives the bytes to the reader of each handshake record, with a true checksum where it has one. */
void records_read(struct script bytes);
/* Pads or cuts the bytes to `size`, of which the last four become the CRC32C of the rest. */
uint8_t *records_seal(struct script bytes, size_t size);

#endif
