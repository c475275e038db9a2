/* Sends and receives on a queue pair, each behind the link's header; docs/protocol.md has it. */
#include "transport/base/bytes.h"
#include "transport/rdma/send_header.h"
#include "transport/rdma/station.h"

/* How soon to try again to grant credits whose buffers could not be posted. */
#define REFILL_RETRY_DELAY (10 * MILLISECONDS)

static struct rdma_station *station_of(const struct rdma_link *rdma)
{
	return rdma->queue->station;
}

static void stop_starving(struct rdma_link *rdma)
{
	if (rdma->is_starving)
		cds_list_del(&rdma->starving);
	rdma->is_starving = false;
}

static void wake(struct rdma_link *rdma)
{
	if (rdma->blocked) {
		rdma->blocked = false;
		rmsg_link_writable(rdma->link);
	}
	if (unlikely(!cds_list_empty(&rdma->reads.waiting)))
		loop_defer(rdma->loop, &rdma->reads.issue);
	/* After the frames, which may carry what this would have. */
	if (rdma->probe_due || rdma->giveback_due || rdma->recall_due || rdma->notices_due ||
	    credits_are_due(rdma))
		loop_defer(rdma->loop, &rdma->control);
}

/* Each is woken once: one that still finds no buffer joins the list again at once. */
static void feed_starving(struct rdma_station *station)
{
	CDS_LIST_HEAD(waiting);

	cds_list_splice(&station->starving, &waiting);
	CDS_INIT_LIST_HEAD(&station->starving);
	while (!cds_list_empty(&waiting)) {
		struct rdma_link *rdma = cds_list_first_entry(&waiting, struct rdma_link, starving);

		stop_starving(rdma);
		wake(rdma);
	}
}

/*
 * Links whose peers have stalled must not take every buffer. So a link holds no more than it leaves
 * free, a quarter is kept for links that hold none, and the last is for the link's own small sends.
 * A caller that is not yet known has no share in that quarter.
 */
static bool take_buffer(struct rdma_link *rdma, bool for_frame)
{
	struct rdma_station *station = station_of(rdma);
	struct rdma_pool *pool = &station->send_pool;
	bool stranger = unlikely(!rdma->open) && !rdma->dialled;
	uint32_t keep = rdma->buffers_held || stranger ? rdma->buffers_held + pool->count / 4 : 1;

	if (rdma->lent)
		return true;
	if (unlikely(pool->free.count <= (for_frame || stranger ? keep : 0)) &&
	    !station_grow_for_speed(station, pool)) {
		if (stranger)
			patience_note_shortage(rdma->loop->runtime);
		if (!rdma->is_starving)
			cds_list_add_tail(&rdma->starving, &station->starving);
		rdma->is_starving = true;
		return false;
	}
	rdma->lent = buffer_pop(&pool->free);
	return true;
}

struct rdma_buffer *frames_take_buffer(struct rdma_link *rdma)
{
	struct rdma_buffer *buffer = take_buffer(rdma, true) ? rdma->lent : NULL;

	rdma->lent = NULL;
	return buffer;
}

static void write_header(struct rdma_link *rdma, uint8_t *header, bool last)
{
	uint32_t giveback = 0;
	unsigned int flags = (unsigned int)rdma->notices_due << NOTICE_SHIFT;

	if (unlikely(rdma->giveback_due) && rdma->credits > RDMA_CREDIT_FLOOR)
		giveback = rdma->credits - RDMA_CREDIT_FLOOR;
	if (last && rdma->starved_of_credits)
		flags |= FLAG_STARVED;
	if (unlikely(rdma->recall_due))
		flags |= FLAG_RECALL;
	rdma->credits -= giveback;
	rdma->giveback_due = rdma->recall_due = false;
	rdma->notices_due = 0;
	rdma->starved_of_credits &= !last;
	put32(header + AT_TAG, rdma->peer.tag);
	put16(header + AT_GRANT, (uint16_t)(rdma->unsent_grant + credits_grant(rdma)));
	rdma->unsent_grant = 0;
	put16(header + AT_GIVEBACK, (uint16_t)giveback);
	put32(header + AT_KIND, header[AT_KIND] | flags << 8);
	put32(header + AT_CRC, crc32c(0, header, AT_CRC));
}

/* A send buffer is free only once a later signalled send has completed. */
static void choose_signals(struct rdma_link *rdma, struct ibv_send_wr *request, bool last)
{
	bool waits = rdma->buffers_held || rdma->link->linger || rdma->binds_alone;

	if (++rdma->unsignalled < station_of(rdma)->send_queue_len / 2 && !(last && waits) &&
	    !(request->send_flags & IBV_SEND_SIGNALED))
		return;
	request->send_flags |= IBV_SEND_SIGNALED;
	rdma->unsignalled = 0;
}

static bool is_send(const struct ibv_send_wr *request)
{
	return request->opcode == IBV_WR_SEND || request->opcode == IBV_WR_SEND_WITH_INV;
}

static void post_batch(struct rdma_link *rdma)
{
	struct rdma_station *station = station_of(rdma);
	uint32_t count = station->batched;
	uint32_t first = rdma->posted - count;
	struct ibv_send_wr *failed;
	int code;

	for (uint32_t i = 0; i < count; i++) {
		bool last = i + 1 == count;

		station->requests[i].next = last ? NULL : &station->requests[i + 1];
		if (likely(is_send(&station->requests[i])))
			write_header(rdma, (uint8_t *)(uintptr_t)station->pieces[i].addr, last);
		choose_signals(rdma, &station->requests[i], last);
	}
	station->batched = 0;
	code = ibv_post_send(rdma->qp, station->requests, &failed);
	if (unlikely(code))
		link_fail_errno(rdma->link, RMSG_CAUSE_LINK_FAILED, "posting a send",
				verbs_errno(code));
	for (uint32_t i = 0; i < count; i++) {
		struct rdma_buffer **slot =
			&rdma->in_flight[(first + i) & (station->send_queue_len - 1)];

		if (station->requests[i].send_flags & IBV_SEND_INLINE) {
			buffer_push(&station->send_pool.free, *slot);
			*slot = NULL;
		}
	}
	/* An answer is likely soon. */
	if (settings_peek(rdma->loop->runtime->settings.rdma.polling))
		loop_poll(rdma->loop, &rdma->queue->poller);
}

static inline struct ibv_send_wr *add_request(struct rdma_link *rdma, enum ibv_wr_opcode opcode,
					      struct rdma_buffer *buffer)
{
	struct rdma_station *station = station_of(rdma);
	struct ibv_send_wr *request = &station->requests[station->batched];

	rdma->in_flight[rdma->posted++ & (station->send_queue_len - 1)] = buffer;
	request->wr_id = (uint64_t)rdma->posted << 32 | rdma->own.tag << 2 | RDMA_WR_SEND;
	request->sg_list = &station->pieces[station->batched++];
	request->opcode = opcode;
	return request;
}

struct ibv_send_wr *frames_add_request(struct rdma_link *rdma, enum ibv_wr_opcode opcode,
				       struct rdma_buffer *buffer)
{
	struct ibv_send_wr *request = add_request(rdma, opcode, buffer);

	rdma->buffers_held += buffer != NULL;
	station_of(rdma)->sent_from_buffers |= buffer != NULL;
	/* An earlier request may have left a key to invalidate here. */
	request->imm_data = 0;
	request->num_sge = 0;
	request->send_flags = 0;
	return request;
}

static void add_to_batch(struct rdma_link *rdma, enum send_kind kind, uint32_t len)
{
	struct rdma_buffer *buffer = rdma->lent;
	struct ibv_send_wr *request = add_request(rdma, IBV_WR_SEND, buffer);
	bool is_inline = len <= rdma->max_inline;

	rdma->lent = NULL;
	rdma->credits--;
	rdma->buffers_held += !is_inline;
	station_of(rdma)->sent_from_buffers |= !is_inline;
	count_up(&rdma->loop->counters, rdma_frames_sent, 1);
	buffer->bytes[AT_KIND] = (uint8_t)kind;
	*request->sg_list = (struct ibv_sge){ (uintptr_t)buffer->bytes, len, buffer->lkey };
	request->num_sge = 1;
	request->send_flags = is_inline ? IBV_SEND_INLINE : 0;
	if (unlikely(rdma->reads.spent_count)) {
		request->opcode = IBV_WR_SEND_WITH_INV;
		request->invalidate_rkey = rdma->reads.spent[--rdma->reads.spent_count];
	}
}

uint32_t frames_room(const struct rdma_link *rdma)
{
	if (unlikely(rdma->bind_waits))
		return 0;
	return station_of(rdma)->send_queue_len - (rdma->posted - rdma->completed);
}

static inline bool prepare_frame(struct rdma_link *rdma)
{
	struct rdma_station *station = station_of(rdma);
	/* A link that offers needs a place for binding a window, too. */
	uint32_t places = rdma->windows ? 3 : 2;

	if (unlikely(rdma->credits < 2)) {
		count_up(&rdma->loop->counters, rdma_credit_waits, !rdma->blocked);
		rdma->starved_of_credits = true;
		return false;
	}
	if (unlikely(frames_room(rdma) < places || rdma->probe_due))
		return false;
	/* Posting frees the buffers of inline sends. */
	if (unlikely(station->batched + 2 > RDMA_BATCH ||
		     (station->batched && station->send_pool.free.count <= 1)))
		post_batch(rdma);
	return likely(rdma->credits >= 2) && take_buffer(rdma, true);
}

/* A send invalidates one key, and the frame that is asked for may acknowledge them all. */
uint8_t *frames_lend(struct rmsg_link *link)
{
	struct rdma_link *rdma = link->state;

	while (likely(prepare_frame(rdma))) {
		if (likely(rdma->reads.spent_count <= 1))
			return rdma->lent->bytes + RDMA_HEADER_SIZE;
		add_to_batch(rdma, SEND_CONTROL, RDMA_HEADER_SIZE);
	}
	rdma->blocked = true;
	return NULL;
}

void frames_commit(struct rmsg_link *link, size_t len)
{
	add_to_batch(link->state, SEND_FRAME, (uint32_t)len + RDMA_HEADER_SIZE);
}

void frames_flush(struct rmsg_link *link)
{
	struct rdma_link *rdma = link->state;
	struct rdma_station *station = station_of(rdma);

	if (unlikely(rdma->lent))
		buffer_push(&station->send_pool.free, rdma->lent);
	rdma->lent = NULL;
	if (station->batched)
		post_batch(rdma);
}

static void send_own(struct rdma_link *rdma, enum send_kind kind, uint32_t len)
{
	memset(rdma->lent->bytes, 0, len);
	add_to_batch(rdma, kind, len);
	post_batch(rdma);
}

/*
 * The last credit may be spent only on a grant. The peer then has one to answer with, so the two
 * ends can never both be left with none.
 */
static void send_control(struct task *task)
{
	struct rdma_link *rdma = container_of(task, struct rdma_link, control);
	bool has_news = rdma->recall_due || rdma->notices_due ||
			(rdma->giveback_due && rdma->credits > RDMA_CREDIT_FLOOR);

	rdma->giveback_due &= rdma->credits > RDMA_CREDIT_FLOOR;
	if (!rdma_link_is_live(rdma) || !rdma->credits || !frames_room(rdma))
		return;
	if (rdma->probe_due) {
		if (take_buffer(rdma, false)) {
			rdma->probe_due = false;
			send_own(rdma, SEND_PROBE, rdma->mtu);
			wake(rdma);
		}
		return;
	}
	has_news &= rdma->credits > 1;
	if ((!has_news && !credits_are_due(rdma)) || !take_buffer(rdma, false))
		return;
	rdma->unsent_grant = credits_grant(rdma);
	if (has_news || rdma->unsent_grant)
		send_own(rdma, SEND_CONTROL, RDMA_HEADER_SIZE);
	frames_flush(rdma->link);
	if (credits_are_due(rdma))
		loop_timer_after(rdma->loop, &rdma->timer, REFILL_RETRY_DELAY);
}

static void retry_control(struct timer *timer)
{
	send_control(&container_of(timer, struct rdma_link, timer)->control);
}

void frames_init(struct rdma_link *rdma)
{
	rdma->control.run = send_control;
	rdma->timer.fire = retry_control;
}

void frames_notify(struct rdma_link *rdma, enum rdma_notice notice)
{
	rdma->notices_due |= (uint8_t)notice;
	loop_defer(rdma->loop, &rdma->control);
}

static void release_through(struct rdma_link *rdma, uint32_t count)
{
	struct rdma_station *station = station_of(rdma);

	for (; rdma->completed != count; rdma->completed++) {
		struct rdma_buffer *buffer =
			rdma->in_flight[rdma->completed & (station->send_queue_len - 1)];

		if (buffer) {
			buffer_push(&station->send_pool.free, buffer);
			rdma->buffers_held--;
		}
	}
	if (unlikely(!cds_list_empty(&station->starving)))
		feed_starving(station);
}

void frames_sent(struct rdma_link *rdma, uint32_t count)
{
	if (unlikely(rdma->reads.count))
		reads_completed(rdma, count);
	release_through(rdma, count);
	rdma->bind_waits &= rdma->completed != rdma->posted;
	if (likely(rdma->link))
		wake(rdma);
	else
		teardown_advance(rdma);
}

void frames_stop(struct rdma_link *rdma)
{
	stop_starving(rdma);
	task_cancel(&rdma->control);
	task_cancel(&rdma->reads.issue);
	loop_timer_cancel(rdma->loop, &rdma->timer);
}

void frames_release(struct rdma_link *rdma)
{
	release_through(rdma, rdma->posted);
}

/* Returns what the peer did wrong, or NULL. */
static const char *take_header(struct rdma_link *rdma, const uint8_t *header)
{
	if (unlikely(!credits_consume(rdma, 1U + get16(header + AT_GIVEBACK))))
		return "it spent credits that it did not have";
	rdma->credits += get16(header + AT_GRANT);
	if (unlikely(rdma->credits > UINT16_MAX))
		return "it granted more credits than there can be";
	rdma->frames_since_sweep++;
	if (unlikely(header[AT_FLAGS]) && rdma_link_is_live(rdma)) {
		rdma->giveback_due |= header[AT_FLAGS] & FLAG_RECALL;
		if (header[AT_FLAGS] & FLAG_STARVED)
			credits_lend_more(rdma);
		if (header[AT_FLAGS] >> NOTICE_SHIFT & (RDMA_NOTICE_FADING | RDMA_NOTICE_BETTER))
			link_reconsider(rdma->link,
					header[AT_FLAGS] >> NOTICE_SHIFT & RDMA_NOTICE_FADING);
	}
	return NULL;
}

static const char *take_body(struct rdma_link *rdma, uint8_t *bytes, uint32_t len)
{
	if (likely(bytes[AT_KIND] == SEND_FRAME && rdma->state == RDMA_LINK_UP))
		rmsg_link_received(rdma->link, bytes + RDMA_HEADER_SIZE, len - RDMA_HEADER_SIZE);
	else if (bytes[AT_KIND] == SEND_PROBE && rdma->state != RDMA_LINK_UP && len == rdma->mtu)
		rdma_link_probed(rdma);
	else if (bytes[AT_KIND] != SEND_CONTROL || rdma->state != RDMA_LINK_UP)
		return "it sent something out of turn";
	return NULL;
}

static void take_damaged(const struct rdma_queue *queue, uint32_t qp_number)
{
	struct rdma_link *rdma = queue_link_by_qp(queue, qp_number);

	if (!rdma)
		return;
	credits_consume(rdma, 1);
	count_up(&rdma->loop->counters, crc_errors, 1);
	if (rdma->link)
		link_fail(rdma->link, RMSG_CAUSE_CORRUPT,
			  "a send arrived with a damaged header, or was meant for an earlier link");
}

/*
 * Soft-RoCE passes on the kernel's flag for an invalidation, whose value verbs gives to a checksum
 * flag. That one is never set on a reliable connection.
 */
static bool invalidates(const struct ibv_wc *completion)
{
	return completion->wc_flags & (IBV_WC_WITH_INV | IBV_WC_IP_CSUM_OK) &&
	       !(completion->wc_flags & IBV_WC_WITH_IMM);
}

void frames_received(struct rdma_queue *queue, uint8_t *bytes, const struct ibv_wc *completion)
{
	struct rdma_link *rdma = queue_link_by_tag(queue, get32(bytes + AT_TAG));
	const char *violation;

	if (unlikely(!rdma || completion->byte_len < RDMA_HEADER_SIZE ||
		     rdma->own.qp_number != completion->qp_num ||
		     get32(bytes + AT_CRC) != crc32c(0, bytes, AT_CRC))) {
		take_damaged(queue, completion->qp_num);
		return;
	}
	count_up(&rdma->loop->counters, rdma_frames_received, 1);
	if (unlikely(invalidates(completion)))
		windows_invalidated(rdma, completion->invalidated_rkey);
	violation = take_header(rdma, bytes);
	if (unlikely(!rdma_link_is_live(rdma)))
		return;
	if (likely(!violation))
		violation = take_body(rdma, bytes, completion->byte_len);
	if (unlikely(violation))
		link_fail(rdma->link, RMSG_CAUSE_PROTOCOL, "the peer broke the protocol: %s",
			  violation);
	else
		wake(rdma);
}
