"""A script that runs `meltwatch` with the standard library as Windows has it.

Only imports made by Meltwatch's own modules are affected. Other libraries detect the real
platform, and need its names.
"""

import builtins
import os
import sys
from pathlib import Path
from types import ModuleType

POSIX_ONLY_MODULES = {"fcntl", "grp", "posix", "pty", "pwd", "resource", "termios", "tty", "uvloop"}
POSIX_ONLY_PREFIXES = {
    "mmap": "MADV_ MAP_ PROT_",
    "os": """EFD_ MFD_ O_CLOEXEC O_DIRECT O_DSYNC O_NOFOLLOW O_NONBLOCK O_SYNC O_TMPFILE POSIX_
        SCHED_ WNOHANG chown eventfd fchdir fdatasync fork fstatvfs fwalk getegid geteuid getgid
        getloadavg getpgid getpriority getuid killpg lockf memfd_create mkfifo nice pathconf
        pidfd_open pipe2 posix_ pread pwrite readv register_at_fork sched_ sendfile setpriority
        setsid statvfs sync sysconf uname wait3 wait4 waitid writev""",
    "select": "EPOLL POLL epoll poll",
    "signal": "SIGALRM SIGCHLD SIGHUP SIGKILL SIGPIPE SIGQUIT SIGUSR alarm pthread_ setitimer",
    "socket": "AF_UNIX MSG_DONTWAIT SO_REUSEPORT TCP_NOTSENT_LOWAT TCP_USER_TIMEOUT recv_fds",
    "sys": "getdlopenflags setdlopenflags",
    "time": "CLOCK_ clock_ tzset",
}
"""For each module, the prefixes of attribute names that Windows lacks."""


def open_file_descriptor(path, *arguments, **options):
    """`os.open` on Windows, which cannot open a directory."""
    if Path(path).is_dir():
        raise PermissionError(f"Windows cannot open the directory {path}")
    return os.open(path, *arguments, **options)


WINDOWS_VALUES = {"sys.platform": "win32", "os.name": "nt", "os.open": open_file_descriptor}


def create_windows_module(module):
    """Return a proxy for `module` that lacks its POSIX-only attributes."""
    missing_prefixes = tuple(POSIX_ONLY_PREFIXES[module.__name__].split())

    def get_attribute(name):
        qualified_name = f"{module.__name__}.{name}"
        if name.startswith(missing_prefixes):
            raise AttributeError(f"{qualified_name} does not exist on Windows")
        return WINDOWS_VALUES.get(qualified_name, getattr(module, name))

    proxy = ModuleType(module.__name__)
    proxy.__getattr__ = get_attribute
    return proxy


def install_import_hook():
    original_import = builtins.__import__

    def import_module(name, globals=None, locals=None, fromlist=(), level=0):
        if not (globals or {}).get("__name__", "").startswith("meltwatch"):
            return original_import(name, globals, locals, fromlist, level)
        if name.partition(".")[0] in POSIX_ONLY_MODULES:
            raise ModuleNotFoundError(f"{name} does not exist on Windows", name=name)
        module = original_import(name, globals, locals, fromlist, level)
        return create_windows_module(module) if module.__name__ in POSIX_ONLY_PREFIXES else module

    builtins.__import__ = import_module


if __name__ == "__main__":
    install_import_hook()
    sys.argv[0] = "meltwatch"
    from meltwatch.cli.app import main

    main()
