/* The performance counters. Their names are part of the public API. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* X(name, is a gauge, help) */
#define COUNTERS(X)                                                                               \
	X(connections, true, "Connections that are not closed")                                   \
	X(links_opened, false, "Links that finished their handshake")                             \
	X(link_faults, false, "Open links that failed")                                           \
	X(dial_faults, false, "Attempts to make a link that failed")                              \
	X(handshakes_refused, false, "Incoming links that failed or were refused")                \
	X(duplicate_names, false, "Pairs of live processes that connected under one name")        \
	X(session_resets, false, "Sessions that ended without this end closing them")             \
	X(sessions_evicted, false,                                                                \
	  "Sessions of absent or stalled peers that were ended to make room")                     \
	X(send_queue_bytes, true, "Bytes counted against ms_send_queue_total_bytes")              \
	X(sends_over_connection_limit, false, "Sends refused by the limit of their connection")   \
	X(sends_over_total_limit, false, "Sends refused by ms_send_queue_total_bytes")            \
	X(messages_acknowledged, false, "Sends that the peer acknowledged")                       \
	X(messages_failed, false, "Sends that completed without an acknowledgement")              \
	X(messages_received, false, "Messages given to a dispatcher")                             \
	X(messages_replayed, false, "Messages sent again")                                        \
	X(messages_duplicate, false, "Messages that a peer sent twice, which fails its link")     \
	X(messages_declined, false, "Times that a pause or a throttle made messages wait")        \
	X(backlog_bytes, true, "Bytes that have arrived and wait for a resume or a throttle")     \
	X(requests_timed_out, false, "Requests that had no reply within their timeout")           \
	X(replies_dropped, false, "Replies for which no request was waiting")                     \
	X(throttled_bytes, true, "Bytes counted against ms_dispatch_throttle_bytes")              \
	X(frames_sent, false, "Frames given to a link")                                           \
	X(frames_received, false, "Frames taken from a link")                                     \
	X(bytes_sent, false, "Bytes in the frames sent")                                          \
	X(bytes_received, false, "Bytes in the frames received")                                  \
	X(crc_errors, false, "Frames or messages that were damaged or misplaced")                 \
	X(jobs, true, "Blocking calls, such as DNS lookups, that workers wait for")               \
	X(log_lines_dropped, false, "Log lines that could not be written in time")                \
	X(rdma_frames_sent, false, "RDMA sends posted, link control included")                    \
	X(rdma_frames_received, false, "RDMA receives completed, link control included")          \
	X(rdma_bytes_read, false, "Bytes read from peers straight into their buffers")            \
	X(rdma_bytes_gathered, false, "Bytes that the device sent from the messages' own memory") \
	X(rdma_bytes_bounced, false,                                                              \
	  "Bytes read from peers and copied because the buffer was not registered")               \
	X(rdma_credit_waits, false, "Times that a link had to wait for credits")                  \
	X(rdma_completion_errors, false, "Failed completions, other than flushes")                \
	X(rdma_qps, true, "Queue pairs, draining ones included")                                  \
	X(rdma_qps_sending, true, "Queue pairs that wait for a send to complete, or drain")       \
	X(rdma_links_draining, true, "Closed links whose queue pair is not yet destroyed")        \
	X(rdma_srqs, true, "Shared receive queues")                                               \
	X(rdma_srq_depth, true, "Receive buffers posted")                                         \
	X(rdma_credits_committed, true, "Receive buffers promised to peers")                      \
	X(rdma_buffers_in_doubt, true, "Receive buffers that a teardown may have lost")           \
	X(rdma_pinned_bytes, true, "Memory registered with devices")

enum counter {
#define X(name, gauge, help) COUNTER_##name,
	COUNTERS(X)
#undef X
	COUNTER_COUNT
};

/* Only one thread writes each set of counters, so an addition needs no locked instruction. */
struct counters {
	_Atomic uint64_t values[COUNTER_COUNT];
};

static inline void counter_add(_Atomic uint64_t *counter, uint64_t amount)
{
	atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + amount,
			      memory_order_relaxed);
}

#define count_up(counters, name, amount) counter_add(&(counters)->values[COUNTER_##name], amount)
#define count_down(counters, name, amount) count_up(counters, name, 0 - (uint64_t)(amount))
/* For the few counters that other threads also change. */
#define count_shared(counters, name, change) \
	atomic_fetch_add(&(counters)->values[COUNTER_##name], (uint64_t)(change))
