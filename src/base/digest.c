#include "base/digest.h"

#include <nettle/base16.h>
#include <string.h>

tw_hasher tw_hasher_new(void)
{
    tw_hasher hasher;
    sha256_init(&hasher);
    return hasher;
}

void tw_hasher_add(tw_hasher *hasher, const void *data, size_t size)
{
    sha256_update(hasher, sizeof size, (const uint8_t *)&size);
    sha256_update(hasher, size, data);
}

void tw_hasher_add_text(tw_hasher *hasher, const char *text)
{
    tw_hasher_add(hasher, text, strlen(text));
}

tw_digest tw_hasher_finish(tw_hasher *hasher)
{
    uint8_t bytes[SHA256_DIGEST_SIZE];
    sha256_digest(hasher, sizeof bytes, bytes);
    tw_digest digest = {{0}};
    base16_encode_update(digest.text, sizeof bytes, bytes);
    return digest;
}

tw_digest tw_digest_of(const void *data, size_t size)
{
    tw_hasher hasher = tw_hasher_new();
    sha256_update(&hasher, size, data);
    return tw_hasher_finish(&hasher);
}
