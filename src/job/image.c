/* The public way to the image reader. */
#include <tilewright/image.h>

#include "job/settings.h"

#include <math.h>

tw_status tw_image_load(const char *path, int channels, int height, int width, const float *mean,
                        const float *std, const char *fit, float *planes, tw_error *err)
{
    if ((channels != 1 && channels != 3) || height < 1 || width < 1)
        return tw_fail(err, TW_ERROR_INPUT, "an image cannot have %d channels of %dx%d pixels",
                       channels, width, height);
    tw_image_options options = tw_settings_default().image;
    if (tw_image_fit_parse(fit, &options.fit, err) != TW_OK)
        return tw_error_wrap(err, "fit");
    for (int i = 0; i < channels; i++) {
        if (!isfinite(mean[i]) || !isfinite(std[i]) || std[i] <= 0)
            return tw_fail(err, TW_ERROR_INPUT, "mean must be finite, and std above 0");
        options.mean[i] = mean[i];
        options.std[i] = std[i];
    }
    tw_input_spec input = {"image", TW_FLOAT, .shape = {4, {1, channels, height, width}}};
    TW_TRY(tw_check_size(&input.shape, err));
    return tw_image_read(path, &options, &input, planes, err);
}
