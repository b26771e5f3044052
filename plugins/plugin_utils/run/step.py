"""The base of the actions in plugins/action/run/, each of which is one step of our playbooks on the controller."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError

from ...module_utils.errors import RolloutError
from ..ansible.action import Action
from .context import Run
from .store import Store


class Step(Action):
    """`step` is called with the run, the action and the task's arguments."""

    step: Callable[..., dict[str, Any]]

    def act(self, args: dict[str, Any]) -> dict[str, Any]:
        return self.step(Run(Store()), self, **args)


class GuardedStep(Step):
    """A step that leads to changes, and so does nothing once the run has been stopped."""

    def act(self, args: dict[str, Any]) -> dict[str, Any]:
        run = Run(Store())
        if not run.state["error"]:
            with stopping_on_error(run, self):
                return {"stopped": False, **self.step(run, self, **args)}
        return {"stopped": True}


@contextmanager
def stopping_on_error(run: Run, action: Action) -> Iterator[None]:
    """Stops the run on an error without failing the task, since a failed host could not write the report."""
    try:
        yield
    except RolloutError as error:
        run.stop(str(error))
    except AnsibleConnectionFailure as error:
        action.forget_connection()
        run.stop(f"rollout_kube_host {run.settings.kube_host} is unreachable: {error}")
    except AnsibleError as error:
        run.stop(f"Ansible reported an error: {error.message}")
    except Exception as error:  # Otherwise the report of the run before would pass for this one's.
        frames = traceback.extract_tb(error.__traceback__)
        action.say(["Traceback (most recent call last):", "".join(frames.format()).rstrip()])
        place = frames[-1]
        # Other errors may quote a config or a value, and this goes into the report.
        cause = error if isinstance(error, OSError) else type(error).__name__
        run.stop(f"gpufleet.rollout failed at {Path(place.filename).name}:{place.lineno}: {cause}.")
