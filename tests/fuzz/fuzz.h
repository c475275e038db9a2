/* What the fuzz targets share. A target defines LLVMFuzzerTestOneInput() and fuzz_describe(). */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "common/util.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len);
/* With FUZZ_FOLDER set, writes the seeds to its corpus/ and the words to its dictionary. */
int LLVMFuzzerInitialize(int *argc, char ***argv);

/* Calls fuzz_seed() and fuzz_word() for all that the target has. */
void fuzz_describe(void);
/* Runs the seed, which must be taken as valid: the target says so by fuzz_accepted(). */
void fuzz_seed(const void *bytes, size_t len);
void fuzz_word(const char *word);
/* Each of a list that | separates. */
void fuzz_words(const char *list);
void fuzz_accepted(void);

#define FUZZ_KEY_FILE \
	"rmsg-keys 1\n000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f\n"

_Noreturn void fuzz_fail(const char *file, int line, const char *condition);
#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))

/* Of exactly that size, so that a sanitizer sees a read past the end. The caller frees it. */
uint8_t *fuzz_copy(const void *bytes, size_t len);
/* The path of a private file that holds the bytes, until the next call. */
const char *fuzz_file(const void *bytes, size_t len);
/* Whether it is all printable ASCII. */
bool fuzz_is_printable(const char *text);

#endif
