/* Ways to use external memory, for the tests of DRAM. */
#include <tilewright/core.h>
#include <tilewright/dma.h>

enum { STAGED_BYTES = 16384 };

static TW_L2 int32_t staged[2][STAGED_BYTES / 8];

/* Reads `runs` runs of `bytes` each, `stride` apart. With `writes` 1 it writes them, with 2 both.
 */
void move(char *data, int bytes, int runs, int stride, int writes)
{
    int at_once = STAGED_BYTES / 2 / bytes;
    for (int done = 0; done < runs; done += at_once) {
        char *place = data + done * stride;
        if (writes != 1)
            tw_copy_rows(staged[0], place, bytes, at_once, stride, 0);
        if (writes != 0)
            tw_copy_rows(place + runs * stride, staged[1], bytes, at_once, 0, stride);
    }
    tw_wait(TW_EXT_TO_L2, 0);
    tw_wait(TW_L2_TO_EXT, 0);
}

/* The same reads, as a transfer each. */
void read_singly(char *data, int bytes, int runs, int stride)
{
    for (int i = 0; i < runs; i++)
        tw_copy(staged[0], data + i * stride, bytes);
    tw_wait(TW_EXT_TO_L2, 0);
}

void load_words(volatile int32_t *data, int count, int stride)
{
    for (int i = 0; i < count; i++)
        (void)data[i * stride / 4];
}
