#include "common/sized.h"

#include <errno.h>
#include <string.h>

#include "common/util.h"

/* No struct will grow this large: a greater size is one that was never set. */
#define SIZED_MAX 65536

static size_t size_of(const void *theirs, size_t first)
{
	size_t size = theirs ? *(const size_t *)theirs : 0;

	return size >= first && size <= SIZED_MAX ? size : 0;
}

int sized_read(void *ours, size_t our_size, const void *theirs, size_t first)
{
	size_t size = size_of(theirs, first);

	if (!size)
		return -EINVAL;
	for (size_t at = our_size; at < size; at++)
		if (((const char *)theirs)[at])
			return -E2BIG;
	memset(ours, 0, our_size);
	memcpy(ours, theirs, MIN(size, our_size));
	return 0;
}

int sized_write(void *theirs, const void *ours, size_t our_size, size_t first)
{
	size_t size = size_of(theirs, first);

	if (!size)
		return -EINVAL;
	memset(theirs, 0, size);
	memcpy(theirs, ours, MIN(size, our_size));
	*(size_t *)theirs = size;
	return 0;
}
