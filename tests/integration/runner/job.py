"""A job of the real ansible-runner, laid out as AWX lays one out."""

import json
import re
import shutil
import subprocess
import sys

from tests.lab import cache, host, wait_for
from tests.lab.lab import CHECKOUT


class Job:
    """`isolated` gives it a PID namespace of its own, so that a cancel ends all its processes, as in a container."""

    def __init__(self, lab, playbook="upgrade", *, isolated=False, settings=None, env=None, **variables):
        self._lab, self.directory = lab, lab.directory / "job"
        self.artifacts = self.directory / "artifacts" / "job"
        # Look for a cancel more often than every 5 s.
        settings = {"pexpect_timeout": 0.2, **(_isolation(lab) if isolated else {}), **(settings or {})}
        files = {
            "project/site.yml": [{"ansible.builtin.import_playbook": f"gpufleet.rollout.{playbook}"}],
            "env/extravars": {"rollout_report_dir": str(lab.directory / "rollout-report"), **variables},
            "env/settings": settings,
            "env/envvars": {
                "ANSIBLE_CONFIG": str(lab.directory / "ansible.cfg"),
                "ANSIBLE_LOCAL_TEMP": str(self.directory / "tmp"),
            },
        }
        shutil.rmtree(self.directory, ignore_errors=True)
        for name, content in files.items():
            (self.directory / name).parent.mkdir(parents=True, exist_ok=True)
            (self.directory / name).write_text(json.dumps(content))
        command = lab.processes.joining(
            "job", "ansible-runner", "run", self.directory, "-p", "site.yml", "--ident", "job"
        )
        with (self.directory / "log").open("w") as log:
            self._process = lab.popen(*command, env=env, stdout=log, stderr=subprocess.STDOUT, start_new_session=True)

    @property
    def output(self):
        return re.sub(r"\x1b\[[\d;]*m", "", (self.directory / "log").read_text())

    @property
    def events(self):
        # ansible-runner deletes a partial event once it has written the whole one.
        files = (path for path in self.artifacts.glob("job_events/*.json") if not path.stem.endswith("partial"))
        return sorted((json.loads(path.read_text()) for path in files), key=lambda event: event["counter"])

    @property
    def result(self):
        """What AWX shows as the job's artifacts."""
        (stats,) = (event for event in self.events if event["event"] == "playbook_on_stats")
        return stats["event_data"]["artifact_data"]["gpufleet_rollout"]

    def has_started(self, host, action):
        started = (event["event_data"] for event in self.events if event["event"] == "runner_on_start")
        return any(data["host"] == host and data["task_action"].endswith(f".{action}") for data in started)

    def reach(self, what, is_there):
        wait_for(what, lambda: is_there() or self._process.poll() is not None, timeout=600)
        assert self._process.poll() is None, self.output[-6000:]

    def cancel(self):
        """ansible-runner takes SIGTERM for a cancel, and sends SIGKILL to ansible-playbook's process group."""
        self._process.terminate()
        assert self.wait() == "canceled"

    def wait(self, timeout=600):
        self._process.wait(timeout)
        return (self.artifacts / "status").read_text()

    def wait_for_its_processes(self):
        wait_for("the job's processes to end", lambda: not self._lab.processes.pids("job"), timeout=90)


def _isolation(lab):
    host.install({"bwrap": "bubblewrap"})
    collections = lab.environment()["ANSIBLE_COLLECTIONS_PATH"]
    return {
        "process_isolation": True,
        "process_isolation_executable": "bwrap",
        "process_isolation_show_paths": [str(lab.directory)],
        "process_isolation_ro_paths": [str(CHECKOUT), str(cache.ROOT), collections, sys.prefix, sys.base_prefix],
    }
