"""Every difference between Linux, macOS and Windows. No other module asks which system it is on, or what that has.

A swarm needs `fork`, so `robin.supervisor` may call what all Unix systems share, but not while it is being imported.
"""

import os
import select
import selectors
import signal
import socket
import struct
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from math import ceil
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, BinaryIO, NamedTuple, Protocol

from robin.system.green import patches

if TYPE_CHECKING:
    import subprocess

_LINUX, _MACOS, _WINDOWS = (sys.platform == name for name in ("linux", "darwin", "win32"))

CAN_FORK = hasattr(os, "fork")
FORK_IS_SAFE = CAN_FORK and not _MACOS
"""On macOS, several system libraries crash in a forked process if its parent had used them."""

HAS_UNIX_SOCKETS = hasattr(socket, "AF_UNIX")
CAN_POLL_FILES = not _WINDOWS
"""Whether `select` accepts pipes and terminals. On Windows it accepts only sockets."""


# Signals


def _signals(*names: str) -> tuple[int, ...]:
    """Those of these signals that the system has."""
    return tuple(getattr(signal, name) for name in names if hasattr(signal, name))


# Where the system lacks one of these, it has a negative number, which never arrives.
SIGTSTP: int = getattr(signal, "SIGTSTP", -1)
SIGUSR2: int = getattr(signal, "SIGUSR2", -2)
SIGQUIT: int = getattr(signal, "SIGQUIT", -3)
SIGKILL: int = getattr(signal, "SIGKILL", -4)

STOP = _signals("SIGTERM", "SIGINT", "SIGBREAK")  # Windows sends BREAK for Ctrl-Break, and when its console closes
SHOW_STACKS = _signals("SIGTTIN", "SIGINFO")  # Linux has no INFO
SERVER_SIGNALS = (*STOP, *SHOW_STACKS, *_signals("SIGTSTP", "SIGUSR2"))
TERMINAL_CLOSED = _signals("SIGHUP")

INTERRUPT = _signals("SIGURG")
"""The signal that ends a blocking call on the main thread. Programs seldom use it, and by default it is ignored."""


def set_signal_mask(numbers: Iterable[int]) -> None:
    """Block these signals in this thread, and no others. Windows blocks none."""
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_SETMASK, numbers)


def restart_calls_after(number: int) -> None:
    """Have the kernel resume a read or a write that this signal interrupts. On Windows, signals interrupt none."""
    if not _WINDOWS:
        signal.siginterrupt(number, False)


def unused_timers() -> list[int]:
    """The interval timers that are not running. `signal.alarm` uses one of them, and Windows has none."""
    timers = () if _WINDOWS else (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF)
    return [timer for timer in timers if not any(signal.getitimer(timer))]


class InterruptTimer:
    """Has the kernel send `INTERRUPT` to the thread that made it. Only Linux can; elsewhere it never fires."""

    _SIGEV_THREAD_ID = 4

    def __init__(self) -> None:
        import ctypes

        self._timer = ctypes.c_void_p()
        self._library: ctypes.PyDLL | None = None
        if _LINUX:
            library = ctypes.PyDLL("librt.so.1")
            event = struct.pack("Piii64x", 0, *INTERRUPT, self._SIGEV_THREAD_ID, threading.get_native_id())
            if library.timer_create(time.CLOCK_MONOTONIC, event, ctypes.byref(self._timer)) == 0:
                self._library = library

    def set(self, seconds: float) -> None:
        """Fire once after so many seconds, or never if that is 0."""
        if self._library:
            setting = struct.pack("4l", 0, 0, *divmod(ceil(min(seconds, 2**30) * 1e9), 10**9))
            self._library.timer_settime(self._timer, 0, setting, None)


# Processes and threads


def at_fork(**callbacks: Callable[[], object]) -> None:
    """Do what `os.register_at_fork` does, on a system that can fork."""
    if CAN_FORK:
        os.register_at_fork(**callbacks)


def variables_for_safer_forks() -> dict[str, str]:
    """The environment variables that a process lacks, and must start with to avoid macOS's known crashes after a fork.

    Objective-C aborts a forked process that first uses one of its classes, if the parent ever had a second thread. And
    `urllib`, on which most HTTP clients rely, asks the system for its proxies unless a variable mentions one.
    """
    wanted = {"OBJC_DISABLE_INITIALIZE_FORK_SAFETY": "YES"}
    if not any(name.lower().endswith("_proxy") and value for name, value in os.environ.items()):
        wanted["no_proxy"] = "localhost"
    return {name: value for name, value in wanted.items() if _MACOS and not os.environ.get(name)}


OWN_CONSOLE_GROUP = 0x200 if _WINDOWS else 0  # `subprocess.CREATE_NEW_PROCESS_GROUP`
"""The `creationflags` that keep Ctrl-C from a subprocess on Windows, and let `ask_to_stop` reach it alone."""


def ask_to_stop(process: "subprocess.Popen[bytes]") -> None:
    """Ask a subprocess to shut down. On Windows, `terminate` would kill it in the middle of its jobs."""
    process.send_signal(getattr(signal, "CTRL_BREAK_EVENT", signal.SIGTERM))


def set_process_title(title: str) -> None:
    """Set what `ps` shows. Not on macOS, where even importing the library makes forked processes crash."""
    if not (_MACOS or _WINDOWS):
        from setproctitle import setproctitle

        setproctitle(title)


def allowed_cores() -> int:
    """The number of cores that this process may be scheduled on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cgroup_folders(controller: str, root: Path = Path("/")) -> Iterator[Path]:
    """The folders of this process's cgroup and its ancestors, in v2 and in v1's `controller`. Only Linux has any."""
    try:
        memberships = [line.split(":", 2) for line in (root / "proc/self/cgroup").read_text("utf-8").splitlines()]
        mounts = [line.split() for line in (root / "proc/self/mountinfo").read_text("utf-8", "replace").splitlines()]
    except OSError:
        return
    for mount in mounts:
        filesystem, options = mount[-3], mount[-1].split(",")
        if not (filesystem == "cgroup2" or (filesystem == "cgroup" and controller in options)):
            continue
        for _, controllers, group in memberships:
            if ("" if filesystem == "cgroup2" else controller) in controllers.split(","):
                # In a container the mount's root may be the container's own cgroup, so remove that from the path.
                path = PurePosixPath(group)
                inside = path.relative_to(mount[3]) if path.is_relative_to(mount[3]) else PurePosixPath()
                yield from (root / mount[4].lstrip("/") / part for part in (inside, *inside.parents))


CAN_TAG_SUBPROCESSES = _LINUX
_RLIMIT_LOCKS = 10


def tag_subprocesses() -> None:
    """Give this process a tag that all of its descendants inherit, whatever session or environment they are given.

    The tag is the value of a resource limit that Linux no longer enforces, but still lets other processes read.
    """
    if _LINUX:
        import resource

        with suppress(ValueError, OSError):  # the hard limit has been lowered
            resource.setrlimit(_RLIMIT_LOCKS, (_tag_of(os.getpid()), resource.RLIM_INFINITY))


def tagged_subprocesses(owners: Collection[int]) -> dict[int, list[int]]:
    """The processes that have inherited the tag of each of these. An owner need not be alive."""
    import resource

    found: dict[int, list[int]] = {owner: [] for owner in owners}
    owner_by_tag = {_tag_of(owner): owner for owner in owners}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        try:
            owner = owner_by_tag.get(resource.prlimit(pid, _RLIMIT_LOCKS)[0])
        except OSError:  # it has exited, or is another user's
            continue
        if owner is not None and owner != pid:
            found[owner].append(pid)
    return found


def may_have_started_processes() -> bool:
    """False if this process has no child, and has never waited for one. Outside Linux it is always True."""
    if not _LINUX:
        return True
    import resource

    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:  # if SIGCHLD is ignored, children that have exited are not counted
        return bool(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss or signal.getsignal(signal.SIGCHLD))
    return True


def _tag_of(pid: int) -> int:
    """It includes the PID namespace, because a host also sees the processes of its containers."""
    return os.stat("/proc/self/ns/pid").st_ino << 22 | pid


def uss_and_pss(pid: int) -> tuple[int, int]:
    """A process's USS and PSS, in bytes. Only Linux knows the PSS, so elsewhere both are the USS."""
    import psutil

    memory = psutil.Process(pid).memory_full_info()
    return memory.uss, memory.pss if _LINUX else memory.uss


def read_thread_file(pid: int, thread_id: int, name: str) -> bytes:
    """Read one of the files in which Linux describes a thread. Elsewhere this raises `OSError`."""
    return Path(f"/proc/{pid}/task/{thread_id}/{name}").read_bytes()


def thread_names() -> dict[int, str]:
    """The name that the kernel has for each of this process's threads, by id. Only Linux tells."""
    names = {}
    for thread_id in map(int, os.listdir("/proc/self/task") if _LINUX else ()):
        with suppress(OSError):  # it has just ended
            names[thread_id] = read_thread_file(os.getpid(), thread_id, "comm").decode(errors="replace").rstrip("\n")
    return names


def thread_cpu_clock() -> int | None:
    """The clock of this thread's CPU time, for `time.clock_gettime` in another thread. macOS and Windows have none.

    Nor has a green thread. Its `get_ident` is a greenlet's address, which the C library would read as a real thread.
    """
    if not hasattr(time, "pthread_getcpuclockid") or patches.threads_are_gevents() or patches.threads_are_eventlets():
        return None
    return time.pthread_getcpuclockid(threading.get_ident())


# Files


def anonymous_file() -> BinaryIO:
    """Open a temporary file that has no name. On Linux it is in memory, and needs no writable folder."""
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("robin"), "r+b", buffering=0)
    import tempfile

    return tempfile.TemporaryFile(buffering=0)


def reopen_without_blocking(descriptor: int) -> int | None:
    """A new descriptor for the same pipe or terminal, with an `O_NONBLOCK` of its own. Only Linux can give one."""
    with suppress(OSError):
        return os.open(f"/proc/self/fd/{descriptor}", os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY)
    return None


@contextmanager
def keyboard() -> Iterator[Callable[[float], str | None]]:
    """Make the terminal deliver each key as it is pressed, without waiting for Enter.

    This yields a function that waits so many seconds for keys. It returns them, or None at the end of the input.
    """
    if _WINDOWS:
        yield _read_console
        return
    import termios
    import tty

    saved_mode = termios.tcgetattr(sys.stdin)
    tty.setcbreak(sys.stdin)
    try:
        yield _read_terminal
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSADRAIN, saved_mode)


def _read_terminal(seconds: float) -> str | None:
    if not select.select([sys.stdin], [], [], seconds)[0]:
        return ""
    return os.read(sys.stdin.fileno(), 1024).decode(errors="replace") or None


_CONSOLE_KEYS = {"H": "\x1b[A", "P": "\x1b[B", "I": "\x1b[5~", "Q": "\x1b[6~"}  # Up, Down, Page Up and Page Down


def _read_console(seconds: float) -> str:
    """Read a key on Windows, and spell it as a Unix terminal would."""
    console = __import__("msvcrt")
    if not console.kbhit():
        time.sleep(seconds)
        return ""
    key: str = console.getwch()
    return _CONSOLE_KEYS.get(console.getwch(), "") if key in ("\x00", "\xe0") else key


# Sockets

SOCK_NONBLOCK: int = getattr(socket, "SOCK_NONBLOCK", 0)


class Poller(Protocol):
    def poll(self, milliseconds: float | None = None, /) -> Sequence[tuple[int, int]]:
        """Wait until a socket can be read, and return a pair for each that can: its descriptor, and flags."""


class _SelectPoller:
    def __init__(self, descriptors: Sequence[int]) -> None:
        self._descriptors = descriptors

    def poll(self, milliseconds: float | None = None, /) -> list[tuple[int, int]]:
        seconds = None if milliseconds is None else milliseconds / 1000
        return [(descriptor, 0) for descriptor in select.select(self._descriptors, [], [], seconds)[0]]


def poller(*descriptors: int) -> Poller:
    """Make an object that waits for input on these sockets. Windows has no `poll`, and eventlet removes it."""
    if not hasattr(select, "poll"):
        return _SelectPoller(descriptors)
    native = select.poll()
    for descriptor in descriptors:
        native.register(descriptor, select.POLLIN)
    return native


def selector() -> selectors.BaseSelector:
    """Make a selector with no descriptor of its own, which children would inherit from epoll or kqueue."""
    return selectors.PollSelector() if hasattr(select, "poll") else selectors.SelectSelector()


def keep_alive(sock: socket.socket, idle: int, interval: int, probes: int) -> None:
    """Turn on TCP keepalive, with as many of these timings as the system lets a socket choose."""
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    timings = {"TCP_KEEPALIVE" if _MACOS else "TCP_KEEPIDLE": idle, "TCP_KEEPINTVL": interval, "TCP_KEEPCNT": probes}
    for name, value in timings.items():
        if hasattr(socket, name):
            sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


def use_kernel_timeouts(sock: socket.socket, read: float, write: float) -> None:
    """Make the socket blocking, and let the kernel time it out. Windows keeps Python's: its own break the socket."""
    if not _WINDOWS:
        sock.settimeout(None)
        for option, seconds in {socket.SO_RCVTIMEO: read, socket.SO_SNDTIMEO: write}.items():
            sock.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", *divmod(ceil(seconds * 1e6), 10**6)))


def local_address(pid: int) -> str:
    """The address of a Unix socket that belongs to that process. Unless it starts with a zero byte, it is a file."""
    if _LINUX:
        # An abstract socket needs no writable folder. Its name includes the PID namespace, because containers that
        # share a network also share these names, and may have the same PIDs.
        return f"\0robin.{os.stat('/proc/self/ns/pid').st_ino}.{pid}"
    import tempfile

    return os.path.join(tempfile.gettempdir(), f"robin.{pid}.sock")


class Peer(NamedTuple):
    """The process at the other end of a Unix socket."""

    pid: int
    user_id: int


def peer_of(connection: socket.socket) -> Peer | None:
    """Who is at the other end. None outside Linux, where the socket file's permissions control access."""
    if not _LINUX:
        return None
    pid, user_id, _ = struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return Peer(pid, user_id)
