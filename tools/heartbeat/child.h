/* Another rmsg, as a child process whose output is read line by line. */
#ifndef TOOLS_HEARTBEAT_CHILD_H
#define TOOLS_HEARTBEAT_CHILD_H

#include <stdbool.h>
#include <sys/types.h>

#include <event2/buffer.h>
#include <event2/event.h>

struct child {
	/* 0 when there is no process. */
	pid_t pid;
	struct child_stream {
		struct child *child;
		struct event *event;
		struct evbuffer *buffer;
	} streams[2];
	void (*line)(struct child *child, bool is_stderr, const char *line);
};

/* The child is killed if this process dies. `argv` ends with NULL. 0 or a negative errno. */
int child_spawn(struct child *child, struct event_base *base, const char *const *argv);
/* Once it has been reaped: takes the rest of its output, and frees the pipes. */
void child_finish(struct child *child);

#endif
