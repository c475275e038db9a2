/*
 * Everything that the transport asks of the operating system, beside verbs and the loop. The
 * simulator links its own, so that a seed replays a run.
 *
 * Each call that can fail gives a negative errno. Descriptors are non-blocking and close on exec.
 */
#ifndef TRANSPORT_BASE_PLATFORM_H
#define TRANSPORT_BASE_PLATFORM_H

#include <sys/types.h>

#include "common/ip.h"

/* Monotonic nanoseconds. */
uint64_t platform_now(void);
uint64_t platform_random(void);
/* Tells the calling thread from every other. Never 0. */
uintptr_t platform_thread(void);

/* A flag that reads true here and false in a forked child. NULL if out of memory. */
const volatile bool *platform_fork_guard_create(void);
void platform_fork_guard_destroy(const volatile bool *guard);

/* Zeroed, page-aligned memory to register with a device. NULL on failure. */
void *platform_pages_alloc(size_t size, bool huge);
void platform_pages_free(void *pages, size_t size);
/* The most that this process may pin, or UINT64_MAX. */
uint64_t platform_memlock_limit(void);

#define PLATFORM_NO_NODE (-1)

/* The NUMA node of an RDMA device; and how many CPUs a node has, or with none the host. */
int platform_device_node(const char *device);
uint32_t platform_node_cpus(int node);
/* Asks for untouched pages to come from a node, unless this thread has a memory policy. */
void platform_pages_prefer(void *pages, size_t size, int node);
/*
 * Confines this thread to the CPUs of `to`, but only if it now has exactly those of `from`: any
 * other affinity is somebody's choice. No node means every CPU. Returns whether it moved.
 */
bool platform_thread_move(int from, int to);

void platform_close(int fd);
/* For descriptors that verbs and rdma_cm hand out. */
int platform_set_nonblocking(int fd);
/* Closes what is behind such a descriptor, and leaves the number for its owner to close. */
void platform_revoke(int fd);

/* A descriptor that any thread can make readable, until it is cleared. */
int platform_waker_open(void);
void platform_waker_signal(int fd);
void platform_waker_clear(int fd);

/* TCP. The first three return a descriptor. Port 0 in `source` is any port; NULL is any address. */
int platform_listen(const struct ip_endpoint *address);
int platform_accept(int listener, struct ip_endpoint *peer);
int platform_connect(const struct ip_endpoint *peer, const struct ip_endpoint *source);
/* Once writable: 0 if connected, -EINPROGRESS if not yet, or why it failed. */
int platform_connect_result(int fd);
int platform_local_address(int fd, struct ip_endpoint *address);
/* Bytes moved, or -EAGAIN. Receiving 0 is the end of the stream. */
ssize_t platform_send(int fd, const void *bytes, size_t len);
ssize_t platform_receive(int fd, void *bytes, size_t len);

/* Looks up a name, preferring IPv4 if `v4`. Blocks, so it belongs in a job. */
int platform_lookup(const char *name, bool v4, struct ip_addr *addr);

/* What a descriptor from platform_watch_open() announces. */
enum platform_watch {
	/* Interfaces, addresses and routes. */
	PLATFORM_WATCH_NETWORK,
	/* RDMA devices coming and going. */
	PLATFORM_WATCH_DEVICES,
};

int platform_watch_open(enum platform_watch what);
/* Reads all that is waiting. Returns whether any of it may matter, or was missed. */
bool platform_watch_drain(int fd, enum platform_watch what);

/* Work that may block. `run` is called once, on some other thread; `next` is the pool's. */
struct platform_job {
	void (*run)(struct platform_job *job);
	struct platform_job *next;
};

struct platform_jobs;

int platform_jobs_create(struct platform_jobs **out);
/* Any thread. Cannot fail. */
void platform_jobs_submit(struct platform_jobs *jobs, struct platform_job *job);
/* Waits for the jobs that were submitted. */
void platform_jobs_destroy(struct platform_jobs *jobs);

#endif
