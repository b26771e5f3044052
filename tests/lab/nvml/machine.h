/* What the fake NVML and CUDA libraries know about the machine. */
#pragma GCC visibility push(hidden)

typedef unsigned U;
typedef unsigned long long Big;
/* nvmlReturn_t */
enum { OK, INVALID = 2, UNSUPPORTED = 3, NOT_FOUND = 6, NO_DRIVER = 9, LOST = 15, MISMATCH = 18 };

/* A GPU, or one of its MIG instances. The library hands these out as every kind of handle. */
typedef struct Device {
    char name[96], uuid[48];
    U memory; /* MiB */
    /* Of a GPU. A MIG mode of -1 means that the GPU has none. */
    U domain, bus, slot, device_id, minor, fabric_state, instance_count;
    int major_capability, minor_capability, mig, mig_pending, persistence, lost;
    struct Device *instances;
    /* Of an instance. */
    struct Device *gpu;
    U id, profile_id, start, size, has_compute_instance;
} Device;

extern Device gpus[];
extern U gpu_count;
extern char loaded_version[];

/* Fills in the three above. */
void read_machine(void);
/* Whether a fault is on, for every driver or for the loaded one. */
int has_fault(const char *name);
/* Called once NVML has started. Does nothing unless the caller is nvidia-smi. */
void adapt_nvidia_smi(void);

#pragma GCC visibility pop
