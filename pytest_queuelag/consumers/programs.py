"""`Command` and `Container`: the user's own consumer, unchanged."""

import copy
import os
import shlex
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Self

from .. import arguments
from ..arguments import Duration
from ..brokers.queue import Queue
from ..errors import UsageError
from ..recording.entries import ConsumerSetup
from ..relay.job import RelayJob
from ..runtime.nodes.base import LOOPBACK, ContainerSpec, Interface, Program
from ..runtime.processes.program import ProcessProgram
from ..traces.settings import require_the_extra
from .base import STOP_TIMEOUT, Assignment, ConsumerHandle, Consumers, TraceVariables
from .configuration import (
    Files,
    Readdress,
    Variables,
    Volumes,
    checked_env,
    checked_files,
    checked_volumes,
    read_env_file,
)
from .membership import Membership
from .monitor import ProgramMonitor
from .naming import shown_command
from .stacks.server import Inject, Injection
from .supervisor import Supervisor, Version

Argv = str | Sequence[str | os.PathLike[str]]


class _Programs(Consumers):
    def __init__(
        self,
        count: int,
        env: Mapping[str, object] | None,
        ready: str | None,
        stop_timeout: Duration,
        observe: bool,
        traces: bool,
        profile: bool,
    ) -> None:
        super().__init__(count)
        for name, switch in {"observe": observe, "traces": traces, "profile": profile}.items():
            if not isinstance(switch, bool):
                raise arguments.refuse(name, switch, "True or False")
        if traces:
            require_the_extra()
        self._traces, self._profile = traces, profile
        self._not_observed = "" if observe else "it has observe=False"
        self._interface: Interface | None = None  # where its relay listens, once that is known
        self._env = checked_env(env)
        self._ready = None if ready is None else arguments.text("ready", ready)
        self._stop_timeout = arguments.seconds("stop_timeout", stop_timeout, zero=True)

    def suited_to(self, queue: Queue) -> Self:
        """Decides whether the program can reach this queue's broker through a relay."""
        other = copy.copy(self)
        if not self._not_observed and not queue.cluster.client_ports:
            other._not_observed = "the harness did not start the broker"
        elif not self._not_observed:
            other._interface = self._interface_for(queue)
            other._not_observed = "" if other._interface else "a container cannot reach the relay on this host"
        if self._traces:
            other.trace_interface = other._interface or self._interface_for(queue)
            if not other.trace_interface:
                raise UsageError(
                    "traces=True needs containers that can reach this process, and on this host they cannot"
                )
        return other

    @property
    def setup(self) -> ConsumerSetup:
        kind, observed = type(self).__name__.lower(), self._interface is not None
        name, command = self._described()
        return ConsumerSetup(
            kind=kind,
            count=self.count,
            observed=observed,
            not_observed=self._not_observed,
            traced=self._traces,
            name=name,
            command=command,
        )

    def start(self, assignment: Assignment) -> Supervisor:
        queue, membership = assignment.queue, Membership.of(assignment.queue)
        servers = tuple((LOOPBACK, port) for port in queue.cluster.client_ports)
        protocol, interface = queue.wire_protocol(assignment.run), self._interface
        job = RelayJob(servers, protocol, assignment.interval, interface) if interface else None
        monitor = ProgramMonitor(job, assignment.on_entry, assignment.on_relay_report)
        return Supervisor(
            lambda: monitor.launch(partial(self._launch, queue, assignment.trace_variables, monitor.inject)),
            self.count,
            assignment.log_stem,
            queue.cluster.redact,
            self._ready,
            self._stop_timeout,
            membership,
            monitor,
            assignment.on_event,
        )

    def take_over(self, handle: ConsumerHandle, assignment: Assignment) -> None:
        assert isinstance(handle, Supervisor)
        assert handle.monitor
        start = partial(self._launch, assignment.queue, assignment.trace_variables, handle.monitor.inject)
        handle.version = Version(partial(handle.monitor.launch, start), self._ready, self._stop_timeout)

    def _variables(self, ours: Mapping[str, str], tracing: TraceVariables, readdress: Readdress) -> Variables:
        traced = tracing(self.trace_interface, self._env) if self.trace_interface else {}
        return Variables({**ours, **traced}, readdress)

    def _environment(self, variables: Variables) -> dict[str, str]:
        return variables.ours | variables.expand_values(self._env)

    @abstractmethod
    def _described(self) -> tuple[str, str]:
        """Returns the `name` and the `command` of its ConsumerSetup."""

    @abstractmethod
    def _interface_for(self, queue: Queue) -> Interface | None: ...

    @abstractmethod
    def _launch(self, queue: Queue, tracing: TraceVariables, inject: Inject, readdress: Readdress) -> Program: ...


class Command(_Programs):
    """`count` copies of a program. No shell is involved.

    ${QUEUELAG_URL} and the other variables are expanded in `argv`, in `env`, and in the templates of `files`.
    The load starts once the broker sees them attached, or, with `ready`, once each has written that text.
    With `observe`, they reach the broker through a relay that reads their traffic. With `traces`, the run
    receives their OpenTelemetry spans, which needs the extra `otel`. With `profile`, the stacks of a Python
    program are sampled.
    """

    def __init__(
        self,
        argv: Argv,
        count: int = 1,
        *,
        env: Mapping[str, object] | None = None,
        files: Files | None = None,
        cwd: str | os.PathLike[str] | None = None,
        ready: str | None = None,
        stop_timeout: Duration = STOP_TIMEOUT,
        observe: bool = True,
        traces: bool = False,
        profile: bool = True,
    ) -> None:
        super().__init__(count, env, ready, stop_timeout, observe, traces, profile)
        self._argv = split_argv("argv", argv)
        self._files = checked_files(files, may_be_absolute=False)
        self._cwd = cwd

    def _described(self) -> tuple[str, str]:
        return "", shown_command(self._argv, self._env.values())

    def _interface_for(self, queue: Queue) -> Interface:
        return Interface()

    def _launch(self, queue: Queue, tracing: TraceVariables, inject: Inject, readdress: Readdress) -> Program:
        variables = self._variables(queue.environment(in_container=False), tracing, readdress)
        sampler = inject(Interface(), self._argv) if self._profile else Injection()
        argv, env = variables.expand_arguments(self._argv), self._environment(variables) | sampler.env
        return ProcessProgram(argv, env, self._cwd, sampler.python_path, variables.expand_values(self._files))


class Container(_Programs):
    """`count` containers of an image.

    `volumes` mounts this machine's files or folders, and `env_file` names a file of variables. The other options are
    as for Command.
    """

    def __init__(
        self,
        image: str,
        count: int = 1,
        *,
        command: Argv | None = None,
        env: Mapping[str, object] | None = None,
        env_file: str | os.PathLike[str] | None = None,
        files: Files | None = None,
        volumes: Volumes | None = None,
        ready: str | None = None,
        stop_timeout: Duration = STOP_TIMEOUT,
        observe: bool = True,
        traces: bool = False,
        profile: bool = True,
    ) -> None:
        super().__init__(count, env, ready, stop_timeout, observe, traces, profile)
        self._image = arguments.text("image", image)
        self._command = None if command is None else split_argv("command", command)
        self._defaults = {} if env_file is None else read_env_file(env_file)
        self._files = checked_files(files, may_be_absolute=True)
        self._volumes = checked_volumes(volumes)

    def _described(self) -> tuple[str, str]:
        return self._image, shown_command(self._command or (), [*self._defaults.values(), *self._env.values()])

    def _interface_for(self, queue: Queue) -> Interface | None:
        return queue.cluster.companion_interface()

    def _launch(self, queue: Queue, tracing: TraceVariables, inject: Inject, readdress: Readdress) -> Program:
        variables = self._variables(queue.environment(in_container=not self._interface), tracing, readdress)
        sampler = inject(queue.cluster.companion_interface(), self._command or ()) if self._profile else Injection()
        # A file of variables is written for another broker, so ours win over it, as for CELERY_BROKER_URL.
        env = variables.expand_values(self._defaults) | self._environment(variables) | sampler.env
        command = self._command and variables.expand_arguments(self._command)
        files = {name: text.encode() for name, text in variables.expand_values(self._files).items()}
        return queue.cluster.companion(
            ContainerSpec(self._image, command, env, files, self._volumes, sampler.python_path)
        )


def split_argv(name: str, argv: Argv) -> list[str]:
    words = shlex.split(argv) if isinstance(argv, str) else argv
    if not isinstance(words, Sequence) or not words or not all(isinstance(word, str | os.PathLike) for word in words):
        raise arguments.refuse(name, argv, "a command line, or a list of its words")
    return [os.fspath(word) for word in words]
