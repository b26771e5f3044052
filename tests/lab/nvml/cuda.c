/* A fake libcuda.so.1. Prototypes and error numbers follow cuda.h of CUDA 12.9. A GPU's memory is the host's. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "machine.h"

enum { NOT_INITIALIZED = 3, DEVICE_UNAVAILABLE = 46, NO_DEVICE = 100, INVALID_DEVICE = 101, INVALID_CONTEXT = 201 };
enum { SYSTEM_NOT_READY = 802, SYSTEM_DRIVER_MISMATCH = 803, UNKNOWN = 999 };
enum { FABRIC_IN_PROGRESS = 2, COMPUTE_MODE = 20, PROHIBITED = 2, EXCLUSIVE_PROCESS = 3 };

/* packages/programs.py writes each release's version over this text. */
static char library_version[] = "@LIBRARY_VERSION@";
static Device *visible[16], *current;
static int count;

/* As in the real library, a GPU in MIG mode is no device, and a process gets only one MIG instance. */
static void find_visible(void) {
    const char *wanted = getenv("CUDA_VISIBLE_DEVICES");
    count = 0;
    for (Device *gpu = gpus; gpu < gpus + gpu_count; gpu++) {
        for (Device *d = gpu->instances; d < gpu->instances + gpu->instance_count; d++)
            if (d->has_compute_instance && (!wanted || strstr(wanted, d->uuid))) {
                visible[0] = d, count = 1;
                return;
            }
        if (gpu->mig <= 0 && (!wanted || strstr(wanted, gpu->uuid))) visible[count++] = gpu;
    }
}

int cuInit(U flags) {
    read_machine();
    if (!*loaded_version) return NO_DEVICE;
    if (strcmp(loaded_version, library_version)) return SYSTEM_DRIVER_MISMATCH;
    if (has_fault("cuda-crashes")) raise(SIGSEGV);
    if (has_fault("cuda-hangs"))
        for (signal(SIGTERM, SIG_IGN);;) pause();
    if (access("/dev/nvidia-uvm", F_OK) && system("nvidia-modprobe -u -c=0 2>/dev/null")) return UNKNOWN;
    if (has_fault("cuda-does-not-start")) return UNKNOWN;
    for (Device *gpu = gpus; gpu < gpus + gpu_count; gpu++)
        if (gpu->fabric_state == FABRIC_IN_PROGRESS) return SYSTEM_NOT_READY;
    find_visible();
    return count ? OK : NO_DEVICE;
}

int cuGetErrorName(int error, const char **name) {
    switch (error) {
    case NOT_INITIALIZED: return *name = "CUDA_ERROR_NOT_INITIALIZED", OK;
    case DEVICE_UNAVAILABLE: return *name = "CUDA_ERROR_DEVICE_UNAVAILABLE", OK;
    case NO_DEVICE: return *name = "CUDA_ERROR_NO_DEVICE", OK;
    case INVALID_DEVICE: return *name = "CUDA_ERROR_INVALID_DEVICE", OK;
    case INVALID_CONTEXT: return *name = "CUDA_ERROR_INVALID_CONTEXT", OK;
    case SYSTEM_NOT_READY: return *name = "CUDA_ERROR_SYSTEM_NOT_READY", OK;
    case SYSTEM_DRIVER_MISMATCH: return *name = "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH", OK;
    case UNKNOWN: return *name = "CUDA_ERROR_UNKNOWN", OK;
    default: return *name = NULL, 1;
    }
}

static int check(int device) { return !count ? NOT_INITIALIZED : device < count ? OK : INVALID_DEVICE; }

int cuDeviceGetCount(int *number) { return *number = count, check(0); }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, check(ordinal); }

static int compute_mode(int device) {
    return device ? 0 : has_fault("gpu-prohibited") ? PROHIBITED : has_fault("gpu-taken") ? EXCLUSIVE_PROCESS : 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    return attribute == COMPUTE_MODE ? *value = compute_mode(device), check(device) : 1;
}

int cuDevicePrimaryCtxRetain(Device **context, int device) {
    return check(device) ?: compute_mode(device) ? DEVICE_UNAVAILABLE : (*context = visible[device], OK);
}

int cuDevicePrimaryCtxRelease_v2(int device) { return current = NULL, check(device); }
int cuCtxSetCurrent(Device *context) { return current = context, OK; }

int cuMemAlloc_v2(Big *address, size_t size) { return current ? *address = (Big)malloc(size), OK : INVALID_CONTEXT; }
int cuMemFree_v2(Big address) { return current ? free((void *)address), OK : INVALID_CONTEXT; }

int cuMemcpyHtoD_v2(Big to, const void *from, size_t size) {
    return current ? memcpy((void *)to, from, size), OK : INVALID_CONTEXT;
}

int cuMemcpyDtoH_v2(char *to, Big from, size_t size) {
    if (!current) return INVALID_CONTEXT;
    memcpy(to, (void *)from, size);
    if (current == &gpus[gpu_count - 1] && has_fault("cuda-corrupts")) to[size / 2] ^= 1;
    return OK;
}
