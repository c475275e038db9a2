/* rmsg daemon: one request to a daemon's admin socket. */
#include <arpa/inet.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "cli.h"

#define REFUSAL "ERROR: ("

enum {
	FLAG_TIMEOUT,
};

static const struct cli_flag flags[] = {
	[FLAG_TIMEOUT] = { "timeout", CLI_SECONDS, "Give up if the daemon is silent this long",
			   "30", .min = 0.001, .max = 1e6 },
	{ 0 },
};

static int explain(const struct cli *cli, int code)
{
	const char *path = cli->args[0];
	const char *why = strerror(code);

	if (code == EAGAIN)
		return cli_fail(CLI_FAILED,
				"%s: no answer within %g s; the daemon is stopped or busy. See "
				"--timeout",
				path, cli->flags[FLAG_TIMEOUT].seconds);
	if (code == ENOENT)
		why = "no such socket; start the daemon with admin_socket set to this path";
	else if (code == ECONNREFUSED)
		why = "nothing listens there; the daemon has ended, or this is not its socket";
	else if (code == EACCES)
		why = "permission denied; run as the daemon's user, or as root";
	return cli_fail(CLI_FAILED, "%s: %s", path, why);
}

static int dial(const struct cli *cli, int fd)
{
	int64_t us = (int64_t)ceil(cli->flags[FLAG_TIMEOUT].seconds * 1e6);
	const struct timeval limit = { .tv_sec = us / 1000000, .tv_usec = us % 1000000 };
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	if (strlen(cli->args[0]) >= sizeof(address.sun_path))
		return cli_fail(CLI_USAGE, "%s: a socket's path may have %zu bytes", cli->args[0],
				sizeof(address.sun_path) - 1);
	snprintf(address.sun_path, sizeof(address.sun_path), "%s", cli->args[0]);
	if (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit)) ||
	    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)) ||
	    connect(fd, (const struct sockaddr *)&address, sizeof(address)))
		return explain(cli, errno);
	return CLI_OK;
}

static int send_request(const struct cli *cli, int fd)
{
	json_t *words = json_array();
	json_t *request = json_pack("{so}", "words", words);
	int failed = !request;
	char *text;

	for (size_t i = 1; !failed && i < cli->arg_count; i++)
		failed = json_array_append_new(words, cli_json_string(cli->args[i]));
	text = failed ? NULL : json_dumps(request, JSON_COMPACT);
	json_decref(request);
	if (!text)
		return cli_fail(CLI_FAILED, "out of memory");
	/* A daemon that hangs up early has said why, so the reply is read whatever this gives. */
	send(fd, text, strlen(text) + 1, MSG_NOSIGNAL);
	free(text);
	return CLI_OK;
}

static int receive(const struct cli *cli, int fd, void *bytes, size_t len)
{
	for (size_t have = 0; have < len;) {
		ssize_t got = recv(fd, (char *)bytes + have, len - have, 0);

		if (got < 0 && errno != EINTR)
			return explain(cli, errno);
		if (!got)
			return cli_fail(CLI_FAILED, "%s: the daemon hung up before its reply ended",
					cli->args[0]);
		have += got > 0 ? (size_t)got : 0;
	}
	return CLI_OK;
}

/* "ERROR: (22) Invalid argument", and then the reason on a line of its own. */
static int report_refusal(char *body, size_t len)
{
	long code = strtol(body + strlen(REFUSAL), NULL, 10);
	const char *reason;

	while (len && body[len - 1] == '\n')
		body[--len] = '\0';
	reason = strchr(body, '\n');
	return cli_fail(code == EINVAL || code == ENOENT ? CLI_USAGE : CLI_FAILED, "%s",
			reason ? reason + 1 : body);
}

static int print_reply(const struct cli *cli, char *body, size_t len)
{
	json_t *document;

	if (!strncmp(body, REFUSAL, strlen(REFUSAL)))
		return report_refusal(body, len);
	if (!cli->json) {
		fwrite(body, 1, len, stdout);
		return CLI_OK;
	}
	document = json_loadb(body, len, JSON_DECODE_ANY, NULL);
	return cli_print_json(document ? document :
					 json_pack("{so}", "text", cli_json_string(body)));
}

static int take_reply(const struct cli *cli, int fd)
{
	uint32_t header = 0;
	int status = receive(cli, fd, &header, sizeof(header));
	size_t len = ntohl(header);
	char *body;

	if (status)
		return status;
	body = calloc(1, len + 1);
	if (!body)
		return cli_fail(CLI_FAILED, "no memory for a reply of %zu bytes", len);
	status = receive(cli, fd, body, len);
	if (!status)
		status = print_reply(cli, body, len);
	free(body);
	return status;
}

static int run(struct cli *cli)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	int status;

	if (fd < 0)
		return explain(cli, errno);
	status = dial(cli, fd);
	if (!status)
		status = send_request(cli, fd);
	if (!status)
		status = take_reply(cli, fd);
	close(fd);
	return status;
}

const struct cli_command daemon_command = {
	.name = "daemon",
	.summary = "Ask a running daemon, through its admin_socket",
	.usage = "SOCKET COMMAND...",
	.description =
		"The command 'help' lists the others. Replies are JSON, except for 'metrics'.",
	.example = "rmsg daemon /run/rmsg/osd.0.asok messenger dump\n"
		   "rmsg daemon /run/rmsg/osd.0.asok config set debug_ms 1",
	.flags = flags,
	.min_args = 2,
	.max_args = SIZE_MAX,
	.conf_use = CLI_CONF_NONE,
	.run = run,
};
