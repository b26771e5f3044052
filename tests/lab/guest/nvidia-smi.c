/* The part of the nvidia-smi stand-in that must also work in a container, where there is nothing else:
 * NVML's start-up errors, -L and --query-gpu. On a node, smi.py does the rest. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char *gpus[64];
static int gpu_count;

static void quit(int status, const char *message) {
    puts(message);
    exit(status);
}

/* The content of the first of two files that exists, and its size. */
static char *slurp(const char *path, const char *other, size_t *size) {
    FILE *file = fopen(path, "r");
    if (!file && !(file = fopen(other, "r"))) return NULL;
    char *content = calloc(1, 1 << 18);
    *size = fread(content, 1, (1 << 18) - 1, file);
    fclose(file);
    return content;
}

/* No driver is behind the device node, so opening it fails: with ENXIO if it is there and permitted. */
static int reachable(const char *node) {
    return open(node, O_RDONLY) >= 0 || errno == ENXIO || errno == ENODEV;
}

static char *fact(const char *gpu, const char *name) {
    char key[128];
    snprintf(key, sizeof key, "\t%s=", name);
    const char *value = strstr(gpu, key);
    return value ? strndup(value + strlen(key), strcspn(value + strlen(key), "\t")) : NULL;
}

static void initialize(void) {
    size_t size;
    char *library = slurp("/usr/lib/x86_64-linux-gnu/libnvidia-ml.so.1", "/usr/lib64/libnvidia-ml.so.1", &size);
    char *version = library ? memmem(library, size, "VERSION=", 8) : NULL;
    if (!version)
        quit(12, "NVIDIA-SMI couldn't find libnvidia-ml.so library in your system. Please make sure that the NVIDIA "
                 "Display Driver is properly installed and present in your system.\n"
                 "Please also try adding directory that contains libnvidia-ml.so to your system PATH.");
    version += 8;
    char *kernel = slurp("/run/lab/nvml", "/dev/.nvml", &size);
    char *loaded = strsep(&kernel, "\n");
    if (!loaded || !*loaded || !reachable("/dev/nvidiactl"))
        quit(9, "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver. Make sure that the "
                "latest NVIDIA driver is installed and running.\n");
    if (strcmp(loaded, version)) {
        *strrchr(version, '.') = 0;
        printf("Failed to initialize NVML: Driver/library version mismatch\nNVML library version: %s\n", version);
        exit(18);
    }
    for (char *gpu; (gpu = strsep(&kernel, "\n")) && *gpu;)
        if (reachable(fact(gpu, "_node"))) gpus[gpu_count++] = gpu;
    if (!gpu_count) quit(6, "No devices were found");
}

static void list(void) {
    for (int i = 0; i < gpu_count; i++) {
        printf("GPU %d: %s (UUID: %s)\n", i, fact(gpus[i], "name"), fact(gpus[i], "uuid"));
        for (char *c = fact(gpus[i], "_mig"); *c; c++) putchar(*c == '|' ? '\n' : *c);
    }
}

static const char *canonical(const char *name) {
    if (!strcmp(name, "gpu_bus_id")) return "pci.bus_id";
    return !strcmp(name, "gpu_name") || !strcmp(name, "gpu_uuid") || !strcmp(name, "gpu_serial") ? name + 4 : name;
}

static void row(const char *gpu, const char *query, int is_header, int units) {
    char *rest = strdup(query);
    for (char *name; (name = strsep(&rest, ","));) {
        char *value = *name == '_' ? NULL : fact(gpu, canonical(name));
        if (!value) {
            printf("Field \"%s\" is not a valid field to query.\n\n", name);
            exit(2);
        }
        char *unit = strstr(value, " MiB");
        if (unit && !units) *unit = 0;
        if (is_header >= 0) printf("%s%s%s", is_header ? name : value, is_header && unit ? " [MiB]" : "", rest ? ", " : "\n");
    }
}

static int is(const char *gpu, const char *id) {
    return !strcmp(id, fact(gpu, "index")) || !strcmp(id, fact(gpu, "uuid")) ||
           !strcasecmp(id, fact(gpu, "pci.bus_id")) || !strcasecmp(id, fact(gpu, "pci.bus_id") + 4);
}

static void table(const char *query, const char *format, const char *id) {
    int csv = 0, header = 1, units = 1, found = 0;
    for (char *rest = strdup(format), *word; (word = strsep(&rest, ","));) {
        if (!strcmp(word, "csv")) csv = 1;
        else if (!strcmp(word, "noheader")) header = 0;
        else if (!strcmp(word, "nounits")) units = 0;
        else quit(2, "Format modifier is not recognized.");
    }
    if (!csv) quit(2, "\"--format=\" switch is missing. Please run 'nvidia-smi -h' for help.");
    row(gpus[0], query, -1, units); /* prints nothing: a bad field must come before any output */
    if (header) row(gpus[0], query, 1, units);
    for (int i = 0; i < gpu_count; i++)
        if (!id || is(gpus[i], id)) row(gpus[i], query, 0, units), found = 1;
    if (!found) quit(6, "No devices were found");
}

int main(int argc, char **argv) {
    const char *query = NULL, *format = "csv", *id = NULL;
    int listing = 0, other = 0;
    for (int i = 1; i < argc; i++) {
        if (!strcmp(argv[i], "-L") || !strcmp(argv[i], "--list-gpus")) listing = 1;
        else if (!strncmp(argv[i], "--query-gpu=", 12)) query = argv[i] + 12;
        else if (!strncmp(argv[i], "--format=", 9)) format = argv[i] + 9;
        else if (!strncmp(argv[i], "--id=", 5)) id = argv[i] + 5;
        else if (!strcmp(argv[i], "-i") && i + 1 < argc) id = argv[++i];
        else other = 1;
    }
    initialize();
    if (other && !query && !listing) {
        char **command = calloc(argc + 5, sizeof *command);
        memcpy(command, (char *[]){"/usr/bin/python3", "-P", "-m", "guest", "nvidia-smi"}, 5 * sizeof *command);
        memcpy(command + 5, argv + 1, (argc - 1) * sizeof *command);
        execve(command[0], command, (char *[]){"PYTHONPATH=/opt/lab", NULL});
    }
    if (other || (query && listing))
        quit(2, "Invalid combination of input arguments. Please run 'nvidia-smi -h' for help.");
    if (query) table(query, format, id);
    else if (listing) list();
    else table("index,name,driver_version,memory.total", format, id);
    return 0;
}
