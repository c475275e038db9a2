/*
 * The files of one release's recording. A test runs in that release's folder. Given --record, it
 * first writes each file that it then checks.
 */
#ifndef TESTS_COMPAT_RECORDING_H
#define TESTS_COMPAT_RECORDING_H

#include <stdbool.h>
#include <stdio.h>

#include "tests/unit/unit.h"

#define RECORDING_MAX (256 * (size_t)1024)

struct recording {
	size_t len;
	uint8_t bytes[RECORDING_MAX];
};

static inline bool recording_wanted(int argc, char **argv)
{
	return argc == 2 && !strcmp(argv[1], "--record");
}

static inline FILE *recording_open(const char *name, const char *mode)
{
	char path[128];
	FILE *file;

	snprintf(path, sizeof(path), "%s.bin", name);
	file = fopen(path, mode);
	if (!file)
		fail_msg("cannot open %s", path);
	return file;
}

static inline void recording_save(const char *name, const uint8_t *bytes, size_t len)
{
	FILE *file = recording_open(name, "wb");

	assert_int_equal(fwrite(bytes, 1, len, file), len);
	assert_int_equal(fclose(file), 0);
}

static inline void recording_load(const char *name, struct recording *recording)
{
	FILE *file = recording_open(name, "rb");

	recording->len = fread(recording->bytes, 1, sizeof(recording->bytes), file);
	fclose(file);
	assert_in_range(recording->len, 1, sizeof(recording->bytes) - 1);
}

#endif
