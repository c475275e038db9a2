/*
 * Regions of memory that stay registered, so that large messages are transferred without a copy and
 * without a registration of their own.
 *
 * A region belongs to a context, not to a device, so it remains usable after a failover to another
 * device. The library registers the region with a device when the region is first used on that
 * device, and does so outside the workers.
 *
 * In the following cases, a message in a region is treated like a message in any other memory:
 *
 *   - The region's registration with the device has not finished yet. There is one exception: the
 *     message that starts the registration waits for it to finish, if that message takes up at
 *     least half of the region.
 *   - Registering the region would exceed ms_async_rdma_memory_limit, or the limit on locked
 *     memory.
 *   - The link uses TCP, which needs no registration, or it is encrypted.
 *
 * An RDMA link that cannot use READ, because it uses iWARP or the sender's device lacks memory
 * windows, still benefits from a region: the device gathers a large message straight from it.
 */
#ifndef RMSG_REGION_H
#define RMSG_REGION_H

#include <rmsg/context.h>

#ifdef __cplusplus
extern "C" {
#endif

struct rmsg_region;

/*
 * Allocates a region of at least `len` bytes from the context's buffer pool. The memory is aligned
 * to 4 KiB and filled with zeros. The caller must release the region with rmsg_region_release().
 * May be called from any thread.
 *
 * Errors:
 *   -EINVAL: `len` is 0 or exceeds 2 GiB.
 *   -ENOTCONN: the context has not been started.
 *   -ENOMEM, -ECHILD.
 */
RMSG_API int rmsg_region_alloc(struct rmsg_context *context, size_t len,
			       struct rmsg_region **region);

/*
 * Creates a region from `len` bytes of the application's own memory at `bytes`. The memory must
 * remain mapped until `released` is called. May be called from any thread.
 *
 * The library calls `released` with `arg` after the application has called rmsg_region_release(),
 * no send or message uses the region any longer, and the region is deregistered from every device.
 * The callback runs on a worker. If the context has already stopped, the callback instead runs
 * inside the call that drops the last reference. `released` may be NULL.
 *
 * Errors:
 *   -EINVAL: `bytes` is NULL, `len` is 0, or the range wraps around the address space.
 *   -ENOTCONN: the context has not been started.
 *   -ENOMEM, -ECHILD.
 */
RMSG_API int rmsg_region_register(struct rmsg_context *context, void *bytes, size_t len,
				  rmsg_call_fn released, void *arg, struct rmsg_region **region);

/*
 * Returns the address of a region's memory, and stores its length in `*len` unless `len` is NULL.
 * May be called from any thread.
 */
RMSG_API void *rmsg_region_bytes(const struct rmsg_region *region, size_t *len);

/*
 * Drops the caller's reference to a region. Sends and messages that use the region hold their own
 * references. `region` may be NULL. May be called from any thread, even after the context has been
 * destroyed.
 */
RMSG_API void rmsg_region_release(struct rmsg_region *region);

#ifdef __cplusplus
}
#endif

#endif
