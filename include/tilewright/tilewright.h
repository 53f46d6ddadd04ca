/* All of the host API. */
#ifndef TILEWRIGHT_TILEWRIGHT_H
#define TILEWRIGHT_TILEWRIGHT_H

#include <tilewright/device.h>
#include <tilewright/eval.h>
#include <tilewright/hardware.h>
#include <tilewright/image.h>
#include <tilewright/job.h>
#include <tilewright/language.h>
#include <tilewright/model.h>
#include <tilewright/options.h>
#include <tilewright/report.h>
#include <tilewright/session.h>
#include <tilewright/status.h>
#include <tilewright/sweep.h>

#endif
