/* The key file: its text, who may read it, and changing it. */
#include "tests/unit/admin/fixture.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "common/util.h"
#include "transport/secure/keys.h"

#define HEAD "rmsg-keys 1\n"
#define SECRET "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f"
#define LINE SECRET "\n"
#define ZEROS "0000000000000000000000000000000000000000000000000000000000000000"

static struct rmsg_error error;
static struct keys keys;

static void a_key_is_read_and_named(void **state __attribute__((unused)))
{
	static const char text[] = "# ours\r\n" HEAD "\n  " SECRET " \r\n#" ZEROS;

	assert_int_equal(keys_parse(&keys, text, strlen(text), &error), 0);
	assert_int_equal(keys.count, 1);
	for (size_t i = 0; i < KEY_SIZE; i++)
		assert_int_equal(keys.key->secret[i], i);
	/* printf 'rmsg key id' | openssl mac -digest SHA256 -macopt hexkey:SECRET HMAC */
	assert_string_equal(keys.key->id, "7dfa614da1978921");
}

static void bad_text_is_refused_and_never_quoted(void **state __attribute__((unused)))
{
	static const char *const cases[][2] = {
		{ "", "does not start with" },
		{ LINE, "does not start with" },
		{ "rmsg-keys 2\n" LINE, "does not know" },
		{ "rmsg-keys 10\n" LINE, "does not know" },
		{ "rmsg-keys " LINE, "does not know" },
		{ HEAD, "holds no key" },
		{ HEAD LINE SECRET "0", "line 3" },
		{ HEAD "g00102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f",
		  "line 2" },
		{ HEAD ZEROS, "not random" },
		{ HEAD LINE LINE LINE LINE LINE, "more than 4" },
	};
	static const struct keys none;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(keys_parse(&keys, cases[i][0], strlen(cases[i][0]), &error),
				 -EINVAL);
		assert_contains(error.text, cases[i][1]);
		assert_null(strstr(error.text, "0102"));
		assert_memory_equal(&keys, &none, sizeof(keys));
	}
}

static unsigned int mode_of(const char *path)
{
	struct stat status;

	assert_int_equal(stat(path, &status), 0);
	return status.st_mode & ALLPERMS;
}

static void only_a_private_regular_file_will_do(void **state __attribute__((unused)))
{
	static const mode_t modes[] = { 0640, 0604, 0620, 0602 };

	assert_int_equal(rmsg_key_file_check("key", NULL, NULL, &error), -ENOENT);
	assert_int_equal(rmsg_key_file_create("key", &error), 0);
	for (size_t i = 0; i < ARRAY_SIZE(modes); i++) {
		assert_int_equal(chmod("key", modes[i]), 0);
		assert_int_equal(rmsg_key_file_check("key", NULL, NULL, &error), -EPERM);
		assert_int_equal(rmsg_key_file_rotate("key", &error), -EPERM);
		assert_contains(error.text, "chmod 600 key");
	}
	assert_int_equal(chmod("key", 0600) || truncate("key", KEY_FILE_MAX + 1), 0);
	assert_int_equal(rmsg_key_file_check("key", NULL, NULL, &error), -EINVAL);
	assert_contains(error.text, "over the limit");
	assert_int_equal(unlink("key") || mkfifo("key", 0600), 0);
	assert_int_equal(rmsg_key_file_check("key", NULL, NULL, &error), -EINVAL);
	assert_contains(error.text, "not a regular file");
	assert_int_equal(unlink("key"), 0);
}

static void rotating_loses_no_key(void **state __attribute__((unused)))
{
	struct keys before;

	assert_int_equal(rmsg_key_file_create("key", &error), 0);
	assert_int_equal(chmod("key", 0400) || symlink("key", "link"), 0);
	for (size_t count = 1; count < KEYS_MAX; count++) {
		assert_int_equal(keys_load(&before, "key", &error), 0);
		assert_int_equal(rmsg_key_file_create("key", &error), -EEXIST);
		assert_int_equal(rmsg_key_file_rotate("link", &error), 0);
		assert_int_equal(keys_load(&keys, "key", &error), 0);
		assert_int_equal(keys.count, count + 1);
		assert_memory_equal(keys.key + 1, before.key, count * sizeof(struct key));
		assert_memory_not_equal(keys.key[0].secret, keys.key[1].secret, KEY_SIZE);
	}
	assert_int_equal(rmsg_key_file_rotate("key", &error), -ENOSPC);
	assert_int_equal(close(creat("key.new", 0600)), 0);
	assert_int_equal(rmsg_key_file_retire("key", &error), -EEXIST);
	assert_int_equal(unlink("key.new"), 0);
	assert_int_equal(rmsg_key_file_retire("key", &error), 0);
	assert_int_equal(keys_load(&before, "key", &error), 0);
	assert_int_equal(before.count, 1);
	assert_memory_equal(before.key, keys.key, sizeof(struct key));
	assert_int_equal(mode_of("key"), 0400);
	assert_int_equal(unlink("key") || unlink("link"), 0);
}

static void root_leaves_the_file_to_its_owner(void **state __attribute__((unused)))
{
	struct stat status;

	assert_int_equal(rmsg_key_file_create("key", &error), 0);
	/* Only root can give a file away. */
	if (chown("key", 167, 168)) {
		assert_int_equal(unlink("key"), 0);
		skip();
	}
	assert_int_equal(rmsg_key_file_rotate("key", &error), 0);
	assert_int_equal(rmsg_key_file_retire("key", &error), 0);
	assert_int_equal(stat("key", &status) || unlink("key"), 0);
	assert_int_equal(status.st_uid, 167);
	assert_int_equal(status.st_gid, 168);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_key_is_read_and_named),
		cmocka_unit_test(bad_text_is_refused_and_never_quoted),
		cmocka_unit_test(only_a_private_regular_file_will_do),
		cmocka_unit_test(rotating_loses_no_key),
		cmocka_unit_test(root_leaves_the_file_to_its_owner),
	};

	return cmocka_run_group_tests(tests, enter_folder, leave_folder);
}
