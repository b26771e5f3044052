/* A fake libnvidia-ml.so.1 for the real nvidia-smi. The structures follow nvml.h of CUDA 12.4.
 * Functions that nvidia-smi looks for and that are not here answer "Not Supported": see packages/programs.py. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "machine.h"

/* packages/programs.py writes each release's version over this text. */
char library_version[] = "@LIBRARY_VERSION@";

/* The library and the driver */

int nvmlInit_v2(void) {
    read_machine();
    if (!*loaded_version) return NO_DRIVER;
    if (strcmp(loaded_version, library_version)) return MISMATCH;
    adapt_nvidia_smi();
    return OK;
}
int nvmlInitWithFlags(U flags) { return nvmlInit_v2(); }
int nvmlShutdown(void) { return OK; }

const char *nvmlErrorString(int error) {
    switch (error) {
    case OK: return "Success";
    case INVALID: return "Invalid Argument";
    case UNSUPPORTED: return "Not Supported";
    case NOT_FOUND: return "Not Found";
    case NO_DRIVER: return "Driver Not Loaded";
    case LOST: return "GPU is lost";
    case MISMATCH: return "Driver/library version mismatch";
    default: return "Unknown Error";
    }
}

int nvmlSystemGetDriverVersion(char *text, U size) { return snprintf(text, size, "%s", library_version), OK; }
int nvmlSystemGetNVMLVersion(char *text, U size) { return snprintf(text, size, "12.%s", library_version), OK; }

int nvmlSystemGetCudaDriverVersion_v2(int *version) {
    static const int cuda[][2] = {{535, 12020}, {545, 12030}, {550, 12040}, {555, 12050}, {560, 12060}, {570, 12080},
                                  {575, 12090}, {580, 13000}, {590, 13010}, {595, 13020}, {610, 13030}, {615, 13040},
                                  {620, 13050}};
    for (U i = 0; i < sizeof cuda / sizeof *cuda; i++)
        if (!i || cuda[i][0] <= atoi(library_version)) *version = cuda[i][1];
    return OK;
}

int nvmlEventSetCreate(void **set) { return *set = gpus, OK; }
int nvmlEventSetFree(void *set) { return OK; }
int nvmlGetExcludedDeviceCount(U *count) { return *count = 0, OK; }

/* GPUs */

static Device *whole(Device *d) { return d->gpu ? d->gpu : d; }

int nvmlDeviceGetCount_v2(U *count) { return *count = gpu_count, OK; }

int nvmlDeviceGetHandleByIndex_v2(U index, Device **d) {
    if (index >= gpu_count) return INVALID;
    return gpus[index].lost ? LOST : (*d = &gpus[index], OK);
}

int nvmlDeviceGetIndex(Device *d, U *index) {
    if (!d->gpu) return *index = d - gpus, OK;
    *index = 0;
    for (Device *earlier = d->gpu->instances; earlier < d; earlier++) *index += earlier->has_compute_instance;
    return OK;
}

/* The real library has a place for a suffix such as +me in a GPU instance's name, and none in a compute instance's. */
static int plain_length(Device *instance) { return strcspn(instance->name, "+-"); }

int nvmlDeviceGetName(Device *d, char *text, U size) {
    if (d->gpu) return snprintf(text, size, "%s MIG %.*s", d->gpu->name, plain_length(d), d->name), OK;
    return snprintf(text, size, "%s", d->name), OK;
}

int nvmlDeviceGetUUID(Device *d, char *text, U size) { return snprintf(text, size, "%s", d->uuid), OK; }
int nvmlDeviceGetMinorNumber(Device *d, U *minor) { return *minor = whole(d)->minor, OK; }
int nvmlDeviceGetPersistenceMode(Device *d, U *mode) { return *mode = d->persistence, OK; }

int nvmlDeviceGetCudaComputeCapability(Device *d, int *major, int *minor) {
    return *major = d->major_capability, *minor = d->minor_capability, OK;
}

typedef struct { U version; Big total, reserved, free, used; } Memory;
int nvmlDeviceGetMemoryInfo_v2(Device *d, Memory *memory) {
    *memory = (Memory){memory->version, .total = (Big)d->memory << 20, .free = (Big)d->memory << 20};
    return OK;
}

typedef struct { Big total, free, used; } Bar1;
int nvmlDeviceGetBAR1MemoryInfo(Device *d, Bar1 *memory) {
    return *memory = (Bar1){(Big)d->memory << 20, (Big)d->memory << 20}, OK;
}

typedef struct { U domain, bus, slot, id, subsystem; } Pci;
static Pci pci(Device *d, char *address) {
    d = whole(d);
    sprintf(address, "%08X:%02X:%02X.0", d->domain, d->bus, d->slot);
    return (Pci){d->domain, d->bus, d->slot, d->device_id << 16 | 0x10de, 0x10de};
}

typedef struct { char short_address[16]; Pci pci; char address[32]; } PciInfo;
int nvmlDeviceGetPciInfo_v3(Device *d, PciInfo *info) {
    info->pci = pci(d, info->address);
    memcpy(info->short_address, info->address + 4, sizeof info->short_address);
    return OK;
}

typedef struct { U version; Pci pci; U base_class, sub_class; char address[32]; } PciInfoExt;
int nvmlDeviceGetPciInfoExt(Device *d, PciInfoExt *info) {
    return info->pci = pci(d, info->address), info->base_class = 3, info->sub_class = 2, OK;
}

typedef struct { char cluster[16]; int status; U clique; unsigned char state; } Fabric;
int nvmlDeviceGetGpuFabricInfo(Device *d, Fabric *fabric) { return *fabric = (Fabric){.state = d->fabric_state}, OK; }

typedef struct { U version; Fabric fabric; U health; } FabricV2;
int nvmlDeviceGetGpuFabricInfoV(Device *d, FabricV2 *info) {
    return info->health = 0, nvmlDeviceGetGpuFabricInfo(d, &info->fabric);
}

/* MIG. A GPU instance has one compute instance, which fills it, or none. */

int nvmlDeviceGetMigMode(Device *d, U *current, U *pending) {
    return d->mig < 0 ? UNSUPPORTED : (*current = d->mig, *pending = d->mig_pending, OK);
}

int nvmlDeviceGetMaxMigDeviceCount(Device *d, U *count) { return *count = d->mig < 0 ? 0 : 7, OK; }

int nvmlDeviceGetMigDeviceHandleByIndex(Device *d, U index, Device **instance) {
    for (U i = 0; i < d->instance_count; i++)
        if (d->instances[i].has_compute_instance && !index--) return *instance = &d->instances[i], OK;
    return NOT_FOUND;
}

int nvmlDeviceIsMigDeviceHandle(Device *d, U *is) { return *is = !!d->gpu, OK; }
int nvmlDeviceGetDeviceHandleFromMigDeviceHandle(Device *d, Device **gpu) { return *gpu = d->gpu, OK; }
int nvmlDeviceGetGpuInstanceId(Device *d, U *id) { return *id = d->id, OK; }
int nvmlDeviceGetComputeInstanceId(Device *d, U *id) { return *id = 0, OK; }

typedef struct { U multiprocessors, engines[5], gpu_slices, compute_slices; Big memory; } Attributes;
int nvmlDeviceGetAttributes_v2(Device *d, Attributes *attributes) {
    U slices = atoi(d->name);
    *attributes = (Attributes){14 * slices, .gpu_slices = slices, .compute_slices = slices, .memory = d->memory};
    return OK;
}

/* The profile ID behind each of nvml.h's NVML_GPU_INSTANCE_PROFILE_* numbers. Only those in use are described. */
static const int PROFILE_IDS[] = {19, 14, 9, 5, 0, -1, -1, 20, -1, 15};

int nvmlDeviceGetGpuInstances(Device *d, U profile_id, Device **found, U *count) {
    *count = 0;
    for (U i = 0; i < d->instance_count; i++)
        if (d->instances[i].profile_id == profile_id) found[(*count)++] = &d->instances[i];
    return OK;
}

/* Versions 2 and 3 differ in the fields before the memory, which is aligned to the same place in both. */
typedef struct { U version, id, counts[9]; Big memory; char name[96]; } Profile;
int nvmlDeviceGetGpuInstanceProfileInfoV(Device *d, U number, Profile *profile) {
    Device *found[7];
    U count, is_v2 = profile->version >> 24 == 2;
    if (number >= sizeof PROFILE_IDS / sizeof *PROFILE_IDS) return INVALID;
    nvmlDeviceGetGpuInstances(d, PROFILE_IDS[number], found, &count);
    if (!count) return UNSUPPORTED;
    *profile = (Profile){profile->version, found[0]->profile_id, .memory = found[0]->memory};
    profile->counts[is_v2] = atoi(found[0]->name);
    profile->counts[is_v2 + 1] = 7;
    return snprintf(profile->name, sizeof profile->name, "MIG %.90s", found[0]->name), OK;
}

typedef struct { Device *gpu; U id, profile_id, start, size; } InstanceInfo;
int nvmlGpuInstanceGetInfo(Device *d, InstanceInfo *info) {
    return *info = (InstanceInfo){d->gpu, d->id, d->profile_id, d->start, d->size}, OK;
}

/* nvidia-smi refuses a library without a private table of functions. What the slots do is known from its calls. */

static int do_nothing(void) { return OK; }
static int list_processes(Device *d, U *count) { return *count = 0, OK; }

static int parse_address(const char *text, U *domain, U *bus, U *slot, U *function) {
    return sscanf(text, "%x:%x:%x.%x", domain, bus, slot, function) == 4 ? OK : INVALID;
}

static int address_by_index(U index, U *domain, U *bus, U *slot) {
    if (index >= gpu_count) return INVALID;
    return *domain = gpus[index].domain, *bus = gpus[index].bus, *slot = gpus[index].slot, OK;
}

int nvmlInternalGetExportTable(void **result, void *id) {
    static void *table[512];
    for (U i = 1; i < sizeof table / sizeof *table; i++) table[i] = do_nothing;
    table[0] = (void *)sizeof table;
    table[12] = parse_address;
    table[75] = address_by_index;
    table[81] = nvmlDeviceGetHandleByIndex_v2;
    table[213] = table[214] = table[215] = list_processes;
    return *result = table, OK;
}
