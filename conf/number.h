/* Numbers to and from text, whatever the caller's locale. <rmsg/conf.h> has those with units. */
#ifndef CONF_NUMBER_H
#define CONF_NUMBER_H

#include <stddef.h>

/* A number without a unit. 0, -EINVAL or -ERANGE. */
int number_parse_real(const char *text, double *value);

/* Plain decimals to nine places, with no trailing zeros. `value` is from 0 to 10^9. */
char *number_format_real(double value, char *text, size_t size);

#endif
