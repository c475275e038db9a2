/* Filling in a struct rmsg_error, which may always be NULL. */
#ifndef COMMON_ERROR_H
#define COMMON_ERROR_H

#include <rmsg/base.h>

#include "common/util.h"

void error_write(struct rmsg_error *error, const char *format, ...) PRINTF(2, 3);

/* Text that does not fit ends in "...". */
void error_append(struct rmsg_error *error, const char *format, ...) PRINTF(2, 3);

/* Writes the text and yields `code`. A macro, so that analysers see what a failing path returns. */
#define error_set(error, code, ...) (error_write(error, __VA_ARGS__), (code))

#endif
