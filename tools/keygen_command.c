/* rmsg keygen: make, rotate and list a key file. */
#include <rmsg/security.h>

#include "cli.h"

enum {
	FLAG_ROTATE,
	FLAG_RETIRE,
	FLAG_LIST
};

static void add_id(void *ids, const char *id)
{
	json_array_append_new(ids, json_string(id));
}

static int show(const struct cli *cli, const char *path, const char *next_step)
{
	json_t *ids = json_array();
	struct rmsg_error error;
	json_t *id;
	size_t i;

	if (rmsg_key_file_check(path, add_id, ids, &error)) {
		json_decref(ids);
		return cli_fail(CLI_FAILED, "%s", error.text);
	}
	if (cli->json)
		return cli_print_json(
			json_pack("{so so}", "file", cli_json_string(path), "key_ids", ids));
	json_array_foreach(ids, i, id)
		printf("%s: %s key, ID %s\n", path, i ? "older" : "current", json_string_value(id));
	fputs(next_step, stdout);
	json_decref(ids);
	return CLI_OK;
}

static int run(struct cli *cli)
{
	const struct cli_value *flags = cli->flags;
	const char *path = cli->args[0];
	struct rmsg_error error;
	const char *next_step = "";
	int err = 0;

	if (flags[FLAG_ROTATE].on + flags[FLAG_RETIRE].on + flags[FLAG_LIST].on > 1)
		return cli_usage_error(cli, "give only one of --rotate, --retire and --list");
	if (flags[FLAG_ROTATE].on) {
		err = rmsg_key_file_rotate(path, &error);
		next_step = "Copy it to every host. Only then drop the older key, with --retire.\n";
	} else if (flags[FLAG_RETIRE].on) {
		err = rmsg_key_file_retire(path, &error);
		next_step = "Copy it to every host.\n";
	} else if (!flags[FLAG_LIST].on) {
		err = rmsg_key_file_create(path, &error);
		next_step = "Copy it to every host, with mode 0600, and name it in ms_psk_file.\n";
	}
	return err ? cli_fail(CLI_FAILED, "%s", error.text) : show(cli, path, next_step);
}

static const struct cli_flag flags[] = {
	[FLAG_ROTATE] = { "rotate", CLI_BOOL, .help = "Put a new key ahead of those in the file" },
	[FLAG_RETIRE] = { "retire", CLI_BOOL, .help = "Drop every key but the newest" },
	[FLAG_LIST] = { "list", CLI_BOOL, .help = "Check the file, and show its keys' IDs" },
	{ 0 },
};

const struct cli_command keygen_command = {
	.name = "keygen",
	.summary = "Make or rotate the key file that ms_psk_file names",
	.usage = "FILE\n--rotate FILE\n--retire FILE\n--list FILE",
	.description = "A new file has mode 0600, and never replaces another. Running daemons take "
		       "up a\nchanged file by themselves. No key is ever printed.",
	.example = "rmsg keygen /etc/ceph/rmsg.key\nrmsg keygen --rotate /etc/ceph/rmsg.key",
	.flags = flags,
	.min_args = 1,
	.max_args = 1,
	.conf_use = CLI_CONF_NONE,
	.run = run,
};
