/* shmtensor: tensors shared between processes. This header is C99; client.hpp wraps it for C++.
 *
 * What survives what
 *  - An object does not change once it is sealed. A handle to it holds a lease, and its bytes stay valid
 * until the handle is released: through removal, expiry, a restart of the daemon and shmt_disconnect.
 *  - When a process dies, its leases are released and its drafts and open streams are aborted.
 *  - After fork, the child can use the client and the objects and followers that it inherited. Drafts and
 *    stream writers stay the parent's. If the daemon cannot be reached at the fork, the child's inherited
 *    pointers become inaccessible rather than stale.
 *  - Nothing survives a reboot.
 *
 * Conventions
 *  - A call that can fail returns a shmt_status, and writes its outputs only on SHMT_OK.
 *  - Text is UTF-8 and ends with a NUL. Sizes are in bytes and times in seconds.
 *  - A timeout of 0 does not wait; SHMT_FOREVER has no limit.
 *  - A client and an object may be used by many threads at once; any other handle by one at a time.
 *  - Pointers that a handle gives out are valid until that handle is released. Releasing NULL does nothing.
 *  - A struct that starts with struct_size can grow: zero it, then set struct_size to its sizeof. Zero is
 *    every field's default, and a NULL pointer to options means all defaults.
 */
#ifndef SHMTENSOR_SHMTENSOR_H
#define SHMTENSOR_SHMTENSOR_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SHMT_FOREVER 1e300

typedef enum shmt_status {
  SHMT_OK = 0,
  SHMT_NOT_FOUND = 1,
  SHMT_ALREADY_EXISTS = 2,
  SHMT_FULL = 3,
  SHMT_TIMEOUT = 4,
  SHMT_ABORTED = 5, /* the writer died or gave up */
  SHMT_BAD_MEDIA = 6,
  SHMT_INVALID_ARGUMENT = 7,
  SHMT_PERMISSION_DENIED = 8,
  SHMT_UNAVAILABLE = 9, /* the daemon is not there or does not answer, or the system refused a resource */
  SHMT_UNSUPPORTED = 10,
  SHMT_INTERRUPTED = 11 /* the thread's interrupt handler ended a wait */
} shmt_status;

typedef enum shmt_dtype {
  SHMT_BOOL = 1,
  SHMT_INT8 = 2,
  SHMT_INT16 = 3,
  SHMT_INT32 = 4,
  SHMT_INT64 = 5,
  SHMT_UINT8 = 6,
  SHMT_FLOAT16 = 7,
  SHMT_BFLOAT16 = 8,
  SHMT_FLOAT32 = 9,
  SHMT_FLOAT64 = 10,
  SHMT_FLOAT8_E4M3FN = 11,
  SHMT_FLOAT8_E5M2 = 12
} shmt_dtype;

#ifdef __cplusplus
}
#endif

#endif
