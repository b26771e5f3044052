/* What the fake libnvidia-ml.so.1 says of a GPU's memory and links. The numbers and structures follow nvml.h. */
#include <stdlib.h>

#include "machine.h"

#define NVLINKS 18
enum { UNCORRECTED = 1, AGGREGATE = 1, DRAM = 2 };
/* nvmlDeviceArchitecture_t */
enum { MAXWELL = 3, PASCAL, VOLTA, TURING, AMPERE, ADA, HOPPER, BLACKWELL };
enum { LINK_SPEED_COMMON = 90, LINK_COUNT = 91, LINK_SPEED = 164, LINK_STATE = 165, RESET_STATUS = 226 };

/* A fault of the hardware is the last GPU's. */
static int suffers(Device *d, const char *fault) { return d == &gpus[gpu_count - 1] && has_fault(fault); }

int nvmlDeviceGetArchitecture(Device *d, U *architecture) {
    static const int first[] = {[PASCAL] = 60, [VOLTA] = 70, [TURING] = 75, [AMPERE] = 80, [ADA] = 89, [HOPPER] = 90,
                                [BLACKWELL] = 100};
    *architecture = BLACKWELL;
    while (*architecture > MAXWELL && 10 * d->major_capability + d->minor_capability < first[*architecture]) --*architecture;
    return OK;
}

int nvmlDeviceGetEccMode(Device *d, U *current, U *pending) { return *current = *pending = 1, OK; }

int nvmlDeviceGetMemoryErrorCounter(Device *d, U kind, U period, U location, Big *count) {
    return *count = kind == UNCORRECTED && location == DRAM && suffers(d, "ecc-errors") ? 2 : 0, OK;
}

int nvmlDeviceGetTotalEccErrors(Device *d, U kind, U period, Big *count) {
    return nvmlDeviceGetMemoryErrorCounter(d, kind, period, DRAM, count);
}

/* A real H100 in MIG mode reports no remapped rows. Before Ampere, pages are retired instead. */
int nvmlDeviceGetRemappedRows(Device *d, U *corrected, U *uncorrected, U *pending, U *failed) {
    if (d->major_capability < 8 || d->mig > 0) return UNSUPPORTED;
    *pending = suffers(d, "remap-pending"), *failed = suffers(d, "remap-failed");
    return *corrected = 0, *uncorrected = *pending, OK;
}

int nvmlDeviceGetRetiredPagesPendingStatus(Device *d, U *pending) {
    return d->major_capability < 8 ? *pending = suffers(d, "remap-pending"), OK : UNSUPPORTED;
}

int nvmlDeviceGetPerformanceState(Device *d, U *state) { return *state = 0, OK; }
int nvmlDeviceGetMaxPcieLinkWidth(Device *d, U *width) { return *width = 16, OK; }
int nvmlDeviceGetCurrPcieLinkWidth(Device *d, U *width) { return *width = suffers(d, "pcie-narrow") ? 8 : 16, OK; }

int nvmlDeviceGetNvLinkState(Device *d, U link, U *is_active) {
    if (!d->fabric_state) return UNSUPPORTED;
    return link < NVLINKS ? *is_active = link || !suffers(d, "nvlink-down"), OK : INVALID;
}

typedef struct { U id, scope; long long time, latency; U type, status; Big value; } Field;
static int read_field(Device *d, Field *field) {
    U is_active = 0;
    switch (field->id) {
    case RESET_STATUS: return field->value = suffers(d, "reset-required"), OK;
    case LINK_COUNT: return field->value = d->fabric_state ? NVLINKS : 0, OK;
    case LINK_SPEED:
    case LINK_SPEED_COMMON: return field->value = 26562, d->fabric_state ? OK : UNSUPPORTED;
    case LINK_STATE:
        field->status = nvmlDeviceGetNvLinkState(d, field->scope, &is_active);
        return field->value = is_active, field->status;
    default: return UNSUPPORTED;
    }
}

int nvmlDeviceGetFieldValues(Device *d, int count, Field *fields) {
    for (Field *field = fields; field < fields + count; field++) field->type = 1, field->status = read_field(d, field);
    return OK;
}
