"""Runs a module, as `python -m` does, in a Python that lacks what Python lacks on Windows."""

import os
import runpy
import signal
import socket
import sys

# These choose their own code by the platform's name, and work on Windows.
os.environ["LOCUST_SKIP_MONKEY_PATCH"] = "1"
for portable in ("psutil", "locust.main", "numpy", "asyncio"):
    __import__(portable)

sys.modules.update(dict.fromkeys(["fcntl", "resource", "pwd", "grp", "termios", "tty", "pty", "syslog", "posix"]))
MISSING = {
    os: "fork forkpty register_at_fork killpg getuid geteuid getgid setsid getsid getpgid setpgid wait WNOHANG mkfifo "
    "nice getloadavg sched_getaffinity uname chown O_NOFOLLOW O_NONBLOCK O_CLOEXEC",
    signal: "SIGKILL SIGHUP SIGSTOP SIGCONT SIGCHLD SIGALRM SIGQUIT SIGPIPE SIGUSR1 SIGUSR2 alarm setitimer",
    socket: "AF_UNIX send_fds recv_fds MSG_DONTWAIT",
}
for module, names in MISSING.items():
    for name in names.split():
        delattr(module, name)

sys.argv.pop(0)
runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
