/* SHA-256 in hexadecimal. */
#ifndef TW_BASE_DIGEST_H
#define TW_BASE_DIGEST_H

#include <nettle/sha2.h>
#include <stddef.h>

typedef struct tw_digest {
    char text[2 * SHA256_DIGEST_SIZE + 1];
} tw_digest;

typedef struct sha256_ctx tw_hasher;

tw_digest tw_digest_of(const void *data, size_t size);

tw_hasher tw_hasher_new(void);
/* The size is hashed too, so that different lists of parts never give the same bytes. */
void tw_hasher_add(tw_hasher *hasher, const void *data, size_t size);
void tw_hasher_add_text(tw_hasher *hasher, const char *text);
tw_digest tw_hasher_finish(tw_hasher *hasher);

#endif
