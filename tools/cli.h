/*
 * What every subcommand shares: flags, the configuration, help, output and exit status.
 *
 * A subcommand is one struct cli_command, named in main.c's list:
 *
 *	enum { FLAG_SIZE, FLAG_VERIFY };
 *
 *	static const struct cli_flag flags[] = {
 *		[FLAG_SIZE] = { "size", CLI_SIZE, "Bytes in a message", .fallback = "64" },
 *		[FLAG_VERIFY] = { "verify", CLI_BOOL, .help = "Check every byte" },
 *		{ 0 },
 *	};
 *
 *	static int run(struct cli *cli)
 *	{
 *		int64_t size = cli->flags[FLAG_SIZE].integer;
 *		...
 *		return CLI_OK;
 *	}
 *
 *	const struct cli_command echo_command = { .name = "echo", .flags = flags, .run = run, ... };
 */
#ifndef TOOLS_CLI_H
#define TOOLS_CLI_H

#include <stdio.h>

#include <jansson.h>
#include <rmsg/conf.h>

#define CLI_PRINTF(format_at, args_at) __attribute__((format(printf, format_at, args_at)))
#define CLI_FLAGS_MAX 32

/* Exit status. */
enum {
	CLI_OK = 0,
	/* The job or the check failed. */
	CLI_FAILED = 1,
	/* Bad usage or configuration. */
	CLI_USAGE = 2,
};

enum cli_type {
	/* --flag, or --flag=false. */
	CLI_BOOL,
	CLI_STRING,
	/* These three take units, as options do: 64K, 2K, 500ms. */
	CLI_SIZE,
	CLI_COUNT,
	CLI_SECONDS,
};

/* One of a subcommand's own flags. */
struct cli_flag {
	/* Without the dashes. NULL ends the table. */
	const char *name;
	enum cli_type type;
	const char *help;
	/* The default, as a user would type it. NULL leaves the value zero. */
	const char *fallback;
	/* What --help calls the value, such as "FILE". NULL picks a word by the type. */
	const char *meta;
	/* The range of a number. A max of 0 means none. */
	double min;
	double max;
};

struct cli_value {
	/* Whether it was on the command line. */
	bool given;
	/* CLI_BOOL. */
	bool on;
	/* The text of any flag, or NULL if it has neither a value nor a default. */
	const char *string;
	/* CLI_SIZE and CLI_COUNT. */
	int64_t integer;
	/* CLI_SECONDS. */
	double seconds;
};

/* What is done about the configuration before run(). An error in it ends with CLI_USAGE. */
enum cli_conf_use {
	/* Loaded and checked. Its warnings are left to rmsg_context_create(), which logs them. */
	CLI_CONF_FOR_CONTEXT,
	/* Loaded and checked, and its warnings printed: for a command that makes no context. */
	CLI_CONF_WARN,
	/* Not loaded: `conf` is NULL until the command calls cli_load_conf(). */
	CLI_CONF_NONE,
};

struct cli;

struct cli_command {
	const char *name;
	/* One line, for the list of subcommands. */
	const char *summary;
	/* What follows "rmsg NAME ". Each line is one form. */
	const char *usage;
	/* More text for --help, or NULL. */
	const char *description;
	/* Whole command lines, one to a line. */
	const char *example;
	/* The entity when there is no -n. NULL means client.admin. */
	const char *entity;
	/* At most CLI_FLAGS_MAX, or NULL. */
	const struct cli_flag *flags;
	/* How many positional arguments it takes. */
	size_t min_args;
	size_t max_args;
	enum cli_conf_use conf_use;
	/* Returns the exit status. */
	int (*run)(struct cli *cli);
};

/* All of it is lent for run(). */
struct cli {
	const struct cli_command *command;
	/* argv[0]. To start another rmsg, execute /proc/self/exe. */
	const char *program;
	/* --json: one document on stdout, or from a daemon one event to a line. */
	bool json;
	/* Defaults, the file, $CEPH_ARGS and the flags. The command may set more. */
	struct rmsg_conf *conf;
	/* In the order of command->flags. */
	struct cli_value flags[CLI_FLAGS_MAX];
	/* The positional arguments, then NULL. */
	const char **args;
	size_t arg_count;
	/*
	 * The words that shaped `conf`, as typed (-c, -n, --cluster, --OPTION and their values),
	 * then NULL. Pass them to a child to give it the same configuration. The last of a repeated
	 * flag wins, so the child's own -n or --OPTION goes after them, and a default for it
	 * before.
	 */
	const char **conf_args;
	size_t conf_arg_count;
};

/* Parses the words, less the subcommand's name at argv[name_at], and runs the command. */
int cli_run(const struct cli_command *command, int argc, const char *const *argv, int name_at);

/* Loads cli->conf without checking it. Returns CLI_OK, or reports why not. */
int cli_load_conf(struct cli *cli);

/* Checks the value of --network, or NULL, and returns an exit status; then gives its meaning. */
int cli_check_network(const struct cli *cli, const char *name);
enum rmsg_network cli_network(const char *name);

void cli_print_help(const struct cli_command *command);
void cli_print_common_flags(void);
int cli_print_version(void);

/* Each writes "rmsg: ..." and a newline to stderr. Any thread. */
void cli_error(const char *format, ...) CLI_PRINTF(1, 2);
void cli_warning(const char *format, ...) CLI_PRINTF(1, 2);
void cli_notice(const char *format, ...) CLI_PRINTF(1, 2);

/* An rmsg_log_fn that writes as those do. It ignores `arg`. */
void cli_log(void *arg, enum rmsg_log_level level, const char *line);

/* Reports an error and yields `status`: return cli_fail(CLI_FAILED, "%s", error.text). */
#define cli_fail(status, ...) (cli_error(__VA_ARGS__), (status))

/* Reports bad usage, points to --help, and yields CLI_USAGE. */
#define cli_usage_error(cli, ...) (cli_error(__VA_ARGS__), cli_hint_help(cli), CLI_USAGE)
void cli_hint_help(const struct cli *cli);

/*
 * A JSON string of any bytes: what is not UTF-8 becomes U+FFFD, and NULL becomes null. Jansson
 * refuses such text, so give json_pack() whatever comes from a file, a peer or the user as "o" with
 * this, not as "s".
 */
json_t *cli_json_string(const char *text);

/*
 * Print a value to stdout, flush it, and release it: a document indented, an event on one line.
 * Any thread. CLI_OK, or CLI_FAILED with a report if it is NULL or cannot be written.
 */
int cli_print_json(json_t *document);
int cli_print_event(json_t *event);

/* Whether colour and redrawing suit the stream: it is a capable terminal, and NO_COLOR is unset. */
bool cli_is_terminal(FILE *stream);

#endif
