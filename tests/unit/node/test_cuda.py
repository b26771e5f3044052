"""The program that starts CUDA, run for real over the lab's libcuda."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.node.gpus import survey_gpus
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.health import cuda
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.host import Host
from tests.unit.node.gpu_node import GpuNode

SOURCES = Path(__file__).parents[2] / "lab/nvml"
# Two whole GPUs and one with two MIG instances, named as GpuNode names them.
MACHINE = """
#include <stdlib.h>
#include <string.h>
#include "machine.h"
static Device slices[] = {
    {.uuid = "MIG-2-0", .has_compute_instance = 1}, {.uuid = "MIG-2-1", .has_compute_instance = 1}};
Device gpus[] = {{.uuid = "GPU-00000000-aaaa"}, {.uuid = "GPU-00000001-aaaa"},
    {.uuid = "GPU-00000002-aaaa", .mig = 1, .instances = slices, .instance_count = 2}};
U gpu_count;
char loaded_version[] = "@LIBRARY_VERSION@";
void read_machine(void) { gpu_count = atoi(getenv("GPUS")); }
int has_fault(const char *name) { return !strcmp(name, getenv("FAULT")); }
int access(const char *path, int mode) { return 0; }
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    if not shutil.which("gcc"):
        pytest.skip("It needs gcc.")
    directory = tmp_path_factory.mktemp("libcuda")
    (directory / "machine.c").write_text(MACHINE)
    options = ["-shared", "-fPIC", "-Wl,-Bsymbolic", f"-I{SOURCES}", "-o", "libcuda.so.1"]
    subprocess.run(["gcc", *options, SOURCES / "cuda.c", "machine.c"], cwd=directory, check=True)
    return directory


@pytest.fixture
def start(library, tmp_path, monkeypatch):
    monkeypatch.setattr(cuda, "driver_root", lambda host: "/")

    def start(fault="", copy=True, node=None, present=2):
        def run(argv, env):
            env = {**os.environ, **env, "LD_LIBRARY_PATH": str(library), "FAULT": fault, "GPUS": str(present)}
            done = subprocess.run(argv, env=env, capture_output=True, text=True, check=False)
            return done.returncode, done.stdout, done.stderr

        return cuda.start_cuda(Host(run), survey_gpus(node or GpuNode(tmp_path)), copy)

    return start


def test_a_buffer_goes_to_each_gpu_and_before_the_drain_to_none(start):
    assert start() == cuda.CudaResult(devices=2, copied=2)
    assert start("cuda-corrupts", copy=False) == cuda.CudaResult(devices=2, copied=0)


def test_a_mig_gpu_gets_a_process_of_its_own_and_one_without_instances_gets_none(start, tmp_path):
    node = GpuNode(tmp_path, count=3)
    assert start(node=node.slice(2, "3g.40gb", "3g.40gb"), present=3) == cuda.CudaResult(devices=3, copied=3)
    assert start(node=node.slice(0).slice(1).slice(2), present=0) == cuda.CudaResult()


@pytest.mark.parametrize("fault", ["gpu-taken", "gpu-prohibited"])
def test_a_compute_mode_that_shuts_us_out_is_no_failure(start, fault):
    assert start(fault) == cuda.CudaResult(devices=2, copied=1)


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        ("cuda-does-not-start", "cuInit fails with CUDA_ERROR_UNKNOWN (999)."),
        ("cuda-corrupts", "A buffer comes back changed on GPU 0000:1a:00.0."),
        ("cuda-crashes", "cuInit crashes with SIGSEGV."),
        ("cuda-hangs", "cuInit does not return within 2 s."),
    ],
)
def test_a_library_that_fails_in_any_way_is_an_error_that_names_the_call(start, monkeypatch, fault, error):
    if fault == "cuda-hangs":
        monkeypatch.setattr(cuda, "_COPY_SECONDS", 2)
    assert start(fault).error == error


def test_a_gpu_that_only_nvidia_smi_sees_is_missed(start):
    assert start(present=1).error == "CUDA finds 1 of the 2 GPUs 0000:19:00.0, 0000:1a:00.0."
