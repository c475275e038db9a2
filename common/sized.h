/*
 * Public structs that start with their own size. `first` is the struct's size in the release that
 * introduced it, best written with SIZED_THROUGH() so that it stays put when fields are added.
 */
#ifndef COMMON_SIZED_H
#define COMMON_SIZED_H

#include <stddef.h>

#define SIZED_THROUGH(type, last) (offsetof(type, last) + sizeof(__typeof__(((type *)0)->last)))

/* What to say when sized_read() fails. */
#define SIZED_ADVICE(type) \
	"struct " type     \
	" must be zeroed, its size set to its sizeof, and use no field newer than this library"

/* Copies the caller's struct to `ours`; what it lacks is zero. 0, -EINVAL or -E2BIG. */
int sized_read(void *ours, size_t our_size, const void *theirs, size_t first);

/* Copies `ours` to the caller's struct; what we lack is zero. 0 or -EINVAL. */
int sized_write(void *theirs, const void *ours, size_t our_size, size_t first);

#endif
