/* What the parts of the simulated world share: events, processes, descriptors and the network. */
#ifndef TESTS_SIM_WORLD_WORLD_H
#define TESTS_SIM_WORLD_WORLD_H

#include <net/if.h>
#include <urcu/list.h>

#include <rmsg/loop.h>

#include "common/ip.h"
#include "tests/sim/sim.h"

#define NIC_ADDRESSES_MAX 8
#define HOST_NICS_MAX 8
#define LID_MAX 0xbfff
/* Every routed InfiniBand subnet has its router here. */
#define LID_ROUTER LID_MAX

struct event {
	void (*fire)(struct event *event);
	/* In the heap, from 1. 0 if not pending. */
	size_t place;
};

/* Small numbers for objects. The last one freed is the first reused, so stale numbers collide. */
struct slots {
	struct slot {
		void *object;
		uint32_t next_free;
	} * slots;
	uint32_t count;
	uint32_t capacity;
	/* One more than the number, or 0. */
	uint32_t first_free;
};

enum fd_kind {
	FD_WAKER,
	FD_WATCH,
	FD_LISTENER,
	FD_SOCKET,
	FD_VERBS,
};

struct fd {
	struct sim_process *process;
	enum fd_kind kind;
	int number;
	bool blocking;
	/* Masks of enum rmsg_io. Where they meet, the descriptor is in its process's `ready`. */
	unsigned int watched;
	unsigned int ready;
	struct cds_list_head in_ready;
};

struct sim_process {
	struct cds_list_head in_world;
	struct sim_host *host;
	char name[32];
	struct rmsg_context *context;
	bool killed;
	bool stopping;
	bool stopped;
	/* Its loop prepares only when the library asks, through `schedule`. */
	bool on_request;
	struct rmsg_loop_ops loop_ops;
	struct event turn;
	uint64_t stalled_until;
	/* Turns since it last slept or had any input. */
	uint32_t spins;
	struct slots fds;
	struct cds_list_head ready;
	struct cds_list_head allocations;
	struct cds_list_head verbs_objects;
	struct cds_list_head regions;
	struct cds_list_head cm_contexts;
	uint64_t pinned;
	uint64_t memlock;
	struct sim_placement placement;
	uint64_t job_delay;
	unsigned int failing_calls;
	uint32_t fail_one_in;
	uint32_t fail_countdown;
};

struct sim_network {
	struct cds_list_head in_world;
	uint8_t number;
	/* Networks that routers join have the same site. */
	uint8_t site;
	bool routed;
	uint32_t mtu;
	uint32_t nics;
	struct slots lids;
};

struct address {
	struct ip_subnet subnet;
	/* NULL if this entry is free. */
	struct sim_nic *nic;
	/* 0 if untagged. */
	uint16_t vlan;
};

struct sim_nic {
	struct sim_host *host;
	struct sim_network *network;
	char name[IF_NAMESIZE];
	char first_address[IP_TEXT_MAX];
	uint32_t index;
	uint64_t guid;
	bool up;
	struct address addresses[NIC_ADDRESSES_MAX];
	struct device *device;
	bool has_node;
	int node;
};

/* The faults on the way from one host to another. */
struct path {
	struct path *next;
	const struct sim_host *to;
	unsigned int blocked;
	unsigned int corrupting;
	uint64_t delay;
};

struct sim_host {
	struct cds_list_head in_world;
	char name[32];
	uint32_t number;
	/* Monotonic clocks differ between hosts. */
	uint64_t boot_offset;
	struct sim_nic *nics[HOST_NICS_MAX];
	size_t nic_count;
	struct path *paths;
	struct cds_list_head sockets;
	struct cds_list_head watches;
	struct cds_list_head cm_ids;
	uint16_t last_port;
};

enum thread {
	THREAD_LOOP = 1,
	THREAD_OTHER,
	THREAD_JOB,
};

struct world {
	uint64_t now;
	uint64_t random;
	uint64_t latency;
	struct sim_stats stats;
	bool rnr_allowed;
	struct cds_list_head networks;
	struct cds_list_head hosts;
	struct cds_list_head processes;
	uint32_t network_count;
	uint32_t host_count;
	struct slots nics;
	uint32_t running;
	/* Trees of tsearch(3). */
	void *addresses;
	void *listeners;
};

extern struct world world;

/* clock.c */
uint64_t world_random(void);
/* Makes the event fire after `delay`, unless it is due sooner already. */
void event_after(struct event *event, uint64_t delay);
void event_cancel(struct event *event);
/* The next event, if it is due within that time. */
struct event *event_next(uint64_t within);

/* slots.c */
uint32_t slots_add(struct slots *slots, void *object);
/* NULL if the number is free or out of range. */
void *slots_get(const struct slots *slots, uint32_t number);
void slots_remove(struct slots *slots, uint32_t number);
void slots_free(struct slots *slots);

/* memory.c */
void *world_resize(void *memory, size_t size) __attribute__((returns_nonnull));
/* Faster than free(), for what sim_alloc() and world_resize() gave. */
void world_free(void *memory);
void memory_check_leaks(struct sim_process *process);

/* process.c */
/* NULL outside any. process_current() fails instead. */
struct sim_process *process_entered(void);
struct sim_process *process_current(void);
enum thread process_thread(void);
void process_enter(struct sim_process *process, enum thread thread);
/* Whether this call of the current process is to fail. */
bool process_call_fails(enum sim_call kind, const char *name);
void process_wake(struct sim_process *process);
/* There is news that only polling finds. */
void process_nudge(struct sim_process *process);
void process_free(struct sim_process *process);

/* fd.c */
int fd_open(struct fd *fd, enum fd_kind kind);
void fd_close(struct fd *fd);
struct fd *fd_find(int number);
struct fd *fd_expect(int number, enum fd_kind kind);
void fd_set_ready(struct fd *fd, unsigned int ready);
int fd_watch(void *process, int number, unsigned int before, unsigned int events);

/* network.c */
struct sim_nic *network_find(const struct ip_addr *addr);
struct sim_nic *network_find_guid(uint64_t guid);
/* The VLAN that an address is on, or 0; and the index of its interface on that adapter. */
uint16_t network_vlan(const struct ip_addr *addr);
uint32_t network_interface(const struct sim_nic *nic, const struct ip_addr *addr);
/* The adapter by which `host` reaches `peer`, or NULL. */
struct sim_nic *network_route(const struct sim_host *host, const struct ip_addr *peer);
/* An address of the adapter that suits `peer`, or NULL. */
const struct ip_addr *network_source(const struct sim_nic *nic, const struct ip_addr *peer);
bool network_passes(const struct sim_nic *from, const struct sim_nic *to, enum sim_traffic traffic);
uint64_t network_latency(const struct sim_host *from, const struct sim_host *to);
void network_maybe_corrupt(const struct sim_host *from, const struct sim_host *to,
			   enum sim_traffic traffic, uint8_t *bytes, size_t len);
void network_free(void);

/* platform.c; `what` is an enum platform_watch. */
void watches_announce(struct sim_host *host, int what);

/* tcp.c */
void tcp_close(struct fd *fd);
/* Takes a socket or listener off the network, and leaves its descriptor open. */
void tcp_sever(struct fd *fd, bool silently);
void tcp_cut(struct sim_host *from, const struct sim_host *to);
void tcp_free(struct sim_host *host);

/* rdma_cm, as the rest sees it. */
void cm_process_killed(struct sim_process *process, bool silently);
/* Closes the devices that librdmacm keeps open for as long as a process lives. */
void cm_process_exit(struct sim_process *process);
void cm_free(struct sim_process *process);
void cm_device_removed(struct device *device);
void cm_address_changed(struct device *device);

/* The RDMA device, as the rest sees it. */
struct device *device_create(struct sim_nic *nic, enum sim_model model);
void device_free(struct device *device);
void device_address_changed(struct device *device, const struct ip_addr *addr, bool added);
void device_link_changed(struct device *device);
void device_cut(struct device *device, const struct sim_host *to);
void verbs_check_leaks(const struct sim_process *process);
void verbs_check_unregistered(const void *memory, size_t size);

#endif
