"""A warm Python process, from which an FnCall pool forks its calls' Python commands.

Arguments: its socket, the syscall number of setns, the seccomp bypass token, a command's
capabilities, the path of the library, and the modules to preload. backends/spawner/pool_protocol.h
describes its processes, and backends/guest/in_sandbox/warm_python.h is the client.

It runs on the image's own Python 3, and imports as little as it can. It never reads a
request itself: one call's command must not appear in the memory of the next call.
"""

# This script replaces Python's own main, so it runs any code and catches any exception.
# ruff: noqa: BLE001, S102, S110

from __future__ import annotations

import sys

STARTUP_MODULES = frozenset(sys.modules) - {"__future__"}
HAS_SCRIPT_FOLDER = not getattr(sys.flags, "safe_path", False)
if not HAS_SCRIPT_FOLDER:
    sys.path.insert(0, __file__.rpartition("/")[0])

from module_cache import ModuleCache, has_file_for
from site_hooks import find_site_folders, has_run_unknown_code

del sys.path[0]

import _signal  # type: ignore[import]
import _socket
import _weakref
import atexit
import ctypes
import gc
import os
import types

# A copy, so that a program's patches of built-in functions do not apply to this script.
globals()["__builtins__"] = dict(vars(sys.modules["builtins"]))

CAP_SYS_ADMIN = 21
CAPABILITY_VERSION_3 = 0x20080522
PR_SET_DUMPABLE = 4
PR_CAPBSET_DROP = 24
LARGEST_PACKET = 128 * 1024
STACK_GUARD_GAP = 1024 * 1024
PTHREAD_ATTR_SIZE = 128  # More than any C library needs.
# kGpuProgramFolder of backends/gpu/gpu_files.h. Only a call has it, read-only and last in PATH.
GPU_PROGRAM_FOLDER = "/dev/.gpu/bin"
# The versions that have been compared with a fresh Python. Others are forked only for `preload`.
IS_KNOWN_VERSION = (3, 8) <= sys.version_info < (3, 15)
# Importing these modules changes nothing outside themselves.
COMMON_MODULES = (
    *("bisect", "collections", "copy", "functools", "heapq", "itertools", "json"),
    *("math", "operator", "random", "re", "string", "typing", "warnings"),
)

SOCKET, SYS_SETNS, SETNS_BYPASS_TOKEN, CAPABILITIES = map(int, sys.argv[1:5])
LIBRARY, *PRELOAD = sys.argv[5:]
LIBC = ctypes.PyDLL(None, use_errno=True)
LIBC.syscall.argtypes = [ctypes.c_ulong] * 7
LIBC.prctl.argtypes = [ctypes.c_ulong] * 5
CAPSET = LIBC.capset
CAPSET_HEADER = (ctypes.c_uint32 * 2)(CAPABILITY_VERSION_3, 0)
CAPSET_DATA = (ctypes.c_uint32 * 6)(CAPABILITIES, CAPABILITIES)
FLUSH = LIBC.fflush
# These are used after the program has run, which may have replaced the modules' attributes.
EXIT_AT_ONCE = os._exit
LIST_OBJECTS = gc.get_objects
RUN_EXIT_FUNCTIONS = atexit._run_exitfuncs
WEAK_PROXY_TYPES = (_weakref.ProxyType, _weakref.CallableProxyType)
# os.fork in pieces, so that Python's hooks run once, and only in the command.
FORK = LIBC.fork
BEFORE_FORK = LIBC.PyOS_BeforeFork
AFTER_FORK = LIBC.PyOS_AfterFork_Child
SEARCH_PATH = os.get_exec_path()
THIS_MODULE = sys.modules["__main__"]


def check(result: int) -> int:
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return result


def enter(namespace: int) -> None:
    check(LIBC.syscall(SYS_SETNS, namespace, 0, 0, 0, 0, SETNS_BYPASS_TOKEN))


def receive(socket: _socket.socket, size: int) -> tuple[bytes, list[int]]:
    data, control, _, _ = socket.recvmsg(size, 256)
    return data, list(memoryview(control[0][2]).cast("i")) if control else []


def pack(words: list[str]) -> bytes:
    return b"\0".join(map(os.fsencode, words))


def what_calls_would_share() -> str | None:
    """Describes a resource of a preloaded module that a fork cannot duplicate safely."""
    for fd in map(int, os.listdir("/proc/self/fd")):
        if fd > 2 and fd != SOCKET and os.path.lexists(f"/proc/self/fd/{fd}"):
            return "keeps " + os.readlink(f"/proc/self/fd/{fd}") + " open"
    with open("/proc/self/maps", "rb") as maps:
        for mapping in map(bytes.split, maps):
            # Only the image's files are guaranteed to stay read-only.
            is_volatile = mapping[-1].startswith((b"/tmp/", b"/dev/", b"(deleted)"))
            if mapping[1].endswith(b"s") and is_volatile:
                return "maps shared memory"
    if len(sys._current_frames()) > 1:
        return "starts a thread"
    return None


def cache_modules() -> ModuleCache:
    """Loads the modules that commands can then import at almost no cost."""
    for name in set(sys.modules) - STARTUP_MODULES:
        del sys.modules[name]
    cache = ModuleCache(LIBRARY)
    if not IS_KNOWN_VERSION:
        return cache
    cache.load(list(COMMON_MODULES))
    if os.path.exists(LIBRARY):
        cache.load_library()
    cache.hide()
    return cache


def preload() -> str:
    """Imports the modules to preload. Returns an error message, or "" on success."""
    shared = what_calls_would_share()
    if shared:
        return f"cannot preload: starting Python {shared}"
    for name in PRELOAD:
        try:
            __import__(name)
        except BaseException as error:
            return f"cannot preload '{name}': {type(error).__name__}: {error}"
        shared = what_calls_would_share()
        if shared:
            return f"cannot preload '{name}': importing it {shared}"
    sys.stdout.flush()
    sys.stderr.flush()
    return ""


def find_programs() -> dict[str, str]:
    """Maps each command name that starts this same Python to its path."""
    programs: dict[str, str] = {}
    if not PRELOAD and (not IS_KNOWN_VERSION or has_run_unknown_code()):
        return programs
    searched = SEARCH_PATH + (os.environ.get("PYTHONPATH") or "/").split(":")
    if not all(map(os.path.isabs, searched)):
        return programs  # Relative paths depend on each command's working directory.
    for name in ("python", "python3", "python{}.{}".format(*sys.version_info)):
        paths = (os.path.join(folder, name) for folder in SEARCH_PATH)
        path = next(filter(os.path.exists, paths), "")
        is_beside = os.path.dirname(path) == os.path.dirname(sys.executable)
        if is_beside and os.path.samefile(path, sys.executable):
            programs[name] = programs[path] = path
    return programs


def find_watched_folders() -> list[str]:
    """The places where a change could make a fresh Python differ from this one."""
    with open("/proc/self/maps", "rb") as maps:
        mapped = {os.fsdecode(line.split()[-1]) for line in maps}
    libraries = {os.path.dirname(path) for path in mapped if path.startswith("/")}
    places = [*sys.path, *SEARCH_PATH, *libraries, "/etc", *find_site_folders()]
    watched = {os.path.realpath(str(place)) for place in places}
    watched.discard(GPU_PROGRAM_FOLDER)
    # An import hook or a link may have led elsewhere.
    for module in list(sys.modules.values()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and not file.startswith("/dev/"):
            folder = os.path.dirname(os.path.realpath(file))
            if not any(f"{folder}/".startswith(f"{each}/") for each in watched):
                watched.add(folder)
    return sorted(watched)


def change_time(path: str) -> int:
    return os.stat(path).st_ctime_ns if os.path.exists(path) else -1


def measure_stack_room() -> int:
    """How far the main stack can grow. Linux decided that when it executed Python."""
    previous_end = 0
    with open("/proc/self/maps", "rb") as maps:
        for mapping in map(bytes.split, maps):
            end = int(mapping[0].partition(b"-")[2], 16)
            if mapping[-1] == b"[stack]":
                return end - previous_end - STACK_GUARD_GAP
            previous_end = end
    return 0


def prepare_large_stack(size: int) -> None:
    """Does what starting with this RLIMIT_STACK would have done, or raises."""
    if size > STACK_ROOM:
        raise MemoryError("a mapping is in the way of the stack")
    attributes = ctypes.create_string_buffer(PTHREAD_ATTR_SIZE)
    if (
        LIBC.pthread_attr_init(attributes)
        or LIBC.pthread_attr_setstacksize(attributes, ctypes.c_size_t(size))
        or LIBC.pthread_setattr_default_np(attributes)
    ):
        raise OSError("cannot set the default stack size of threads")


def join_call(guest: _socket.socket) -> list[str]:
    """Becomes an ordinary process of the guest's call, and returns the command."""
    request, fds = receive(guest, LARGEST_PACKET)
    flags, stack, workdir, ids, *argv = map(os.fsdecode, request.split(b"\0"))
    uid, gid, *groups = map(int, ids.split())
    for namespace in fds[3:]:
        enter(namespace)
    for number, stream in enumerate(fds[:3]):
        os.dup2(stream, number)
    # Close these before dropping capabilities lets other processes access this one.
    os.closerange(3, guest.fileno())
    os.closerange(guest.fileno() + 1, max(fds) + 1)
    check(LIBC.prctl(PR_CAPBSET_DROP, CAP_SYS_ADMIN, 0, 0, 0))
    check(CAPSET(CAPSET_HEADER, CAPSET_DATA))
    if uid or gid:
        os.setgroups(groups)
        os.setgid(gid)
        os.setuid(uid)
        check(LIBC.prctl(PR_SET_DUMPABLE, 1, 0, 0, 0))
    os.chdir(workdir)
    if int(stack):
        prepare_large_stack(int(stack))
    if "idle" in flags:
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    if "shell" in flags:
        os.environ["PWD"] = os.getcwd()
    _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)
    return argv


def become_command(guest: _socket.socket) -> list[str]:
    """On any failure the guest sees its socket close, and executes the command itself."""
    try:
        argv = join_call(guest)
        os.setsid()
        while os.getppid() != 1:
            os.sched_yield()  # Its first parent would discard its exit status.
        guest.send(b"%d" % os.getpid())
        if guest.recv(1):
            guest.close()
            BEFORE_FORK()
            AFTER_FORK()
            return argv
    except BaseException:
        pass
    os._exit(0)


def start_fork_servers(node: _socket.socket) -> _socket.socket:
    """Returns only in a fork that has joined a slot's cgroup, with the socket of its guests."""
    _signal.signal(_signal.SIGCHLD, _signal.SIG_IGN)
    compile("", "", "exec")  # The first compile builds a hundred types.
    gc.freeze()  # Otherwise each fork's first collection would copy every page.
    while True:
        mark, fds = receive(node, 1)
        if not mark:
            os._exit(0)
        if FORK() == 0:
            node.close()
            for join_file in fds[1:]:
                os.write(join_file, b"0")
                os.close(join_file)
            return _socket.socket(fileno=fds[0])
        for fd in fds:
            os.close(fd)


def serve(guests: _socket.socket) -> list[str]:
    """Returns only in a fork, with its command."""
    while True:
        mark, fds = receive(guests, 1)
        if not mark:
            os._exit(0)
        try:
            processes, guest = fds
            enter(processes)
            if FORK() == 0:
                if FORK() != 0:
                    os._exit(0)  # So that the guest adopts the orphan.
                guests.close()
                return become_command(_socket.socket(fileno=guest))
        except (OSError, ValueError):
            pass  # The call has ended meanwhile.
        for fd in fds:
            os.close(fd)


def renew_randomness() -> None:
    """Reseeds NumPy and PyTorch. The `random` module reseeds itself after a fork."""
    for module, seed in (("numpy.random", "seed"), ("torch", "seed")):
        if module in sys.modules:
            getattr(sys.modules[module], seed)()


def load(argv: list[str], main: types.ModuleType) -> types.CodeType | None:
    """Does what Python does with its command line. Returns no code for a module."""
    folder, code = "", None
    vars(main).update(__builtins__=sys.modules["builtins"])
    vars(main).update(FRESH_MAIN)
    if argv[1] == "-m":
        sys.argv, folder = ["-m", *argv[3:]], os.getcwd()
    elif argv[1] == "-c":
        sys.argv = ["-c", *argv[3:]]
        code = compile(argv[2], "<string>", "exec", dont_inherit=True)
    else:
        sys.argv, folder = argv[1:], os.path.dirname(os.path.realpath(argv[1]))
        is_absolute = sys.version_info >= (3, 9)
        path = os.path.join(os.getcwd(), argv[1]) if is_absolute else argv[1]
        if not os.path.isfile(path):
            raise OSError("not a regular file: reading a pipe would consume it")
        with open(path, "rb", buffering=0) as script:
            source = script.read()
        # Python rejects such files, although `compile` accepts some of their bytes.
        if source.decode().rstrip().endswith("\\"):
            raise SyntaxError("it is not UTF-8, or it ends with a backslash")
        code = compile(source, path, "exec", dont_inherit=True)
        loader = FILE_LOADER("__main__", path)
        vars(main).update(__file__=path, __cached__=None, __loader__=loader)
    if HAS_SCRIPT_FOLDER:
        if IMPORTED and has_file_for(folder, IMPORTED):
            raise ImportError("a file here would be found before a loaded module")
        sys.path.insert(0, folder)
    return code


def report(error: BaseException) -> None:
    """Prints an uncaught exception as Python does, without this file's frames."""
    trace = error.__traceback__
    while trace and trace.tb_frame.f_globals is globals():
        trace = trace.tb_next
    sys.last_type, sys.last_value, sys.last_traceback = type(error), error, trace
    sys.excepthook(type(error), error.with_traceback(trace), trace)


def has_visible_callback(reference: _weakref.ref[object]) -> bool:
    """Ignores `_destroy`, the callback with which an abstract class clears its own cache."""
    callback = reference.__callback__
    is_builtin = issubclass(type(callback), types.BuiltinFunctionType)
    return callback is not None and not (is_builtin and callback.__name__ == "_destroy")


def has_finalizers() -> bool:
    """Whether the command has created anything that runs code during teardown."""
    made = LIST_OBJECTS()
    kinds = set(map(type, made))
    # The collector does not list every instance, so a new class counts as well as its instances.
    classes = (each for each in made if issubclass(type(each), type))
    bases = (base for kind in (*kinds, *classes) for base in kind.__mro__)
    if any("__del__" in vars(base) for base in bases):
        return True
    if not kinds.isdisjoint(WEAK_PROXY_TYPES):
        return True  # A proxy does not show whether it has a callback.
    references = (each for each in made if issubclass(type(each), _weakref.ref))
    if any(map(has_visible_callback, references)):
        return True
    later = (sys.modules[name] for name in sys.modules.keys() - KNOWN_NAMES)
    return any(
        type(getattr(each, "__loader__", None)) is NATIVE_LOADER for each in later
    )


def finish(status: int) -> None:
    """Exits. Skips Python's teardown if that is safe, since it copies every page."""
    try:
        if "threading" in sys.modules:
            sys.modules["threading"]._shutdown()
        # Before Python 3.10, each import of the module has its own callbacks.
        if sys.version_info < (3, 10) and "atexit" in sys.modules:
            sys.modules["atexit"]._run_exitfuncs()
        RUN_EXIT_FUNCTIONS()
        if not has_finalizers():
            for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
                stream.flush()
            FLUSH(None)
            EXIT_AT_ONCE(status % 256)
    except Exception:
        pass  # The normal exit below hits the same error, and reports it.
    raise SystemExit(status)


def discount_own_frames(calls_exec: bool) -> None:
    """Lets the command recurse as deeply as in a fresh Python, despite two frames of this file."""
    depth = 3 if calls_exec and sys.version_info < (3, 12) else 2
    if (3, 9) <= sys.version_info < (3, 12):
        for _ in range(depth):
            LIBC.Py_LeaveRecursiveCall()
    else:
        sys.setrecursionlimit(sys.getrecursionlimit() + depth)


def run(argv: list[str]) -> None:
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    sys.executable, sys.orig_argv = PROGRAMS[argv[0]], argv
    try:
        code = load(argv, main)
    except Exception:
        os.execv(sys.executable, argv)  # Let a fresh Python run it or report the error.
    renew_randomness()
    discount_own_frames(calls_exec=code is not None)
    has_asked_to_exit = False
    try:
        if code:
            exec(code, vars(main))
        else:
            __import__("runpy")._run_module_as_main(argv[2])
        status = 0
    except SystemExit as request:
        # A subclass may compute its code, which must then see none of this file's frames.
        if type(request) is not SystemExit:
            raise
        if not isinstance(request.code, (int, type(None))):
            raise
        if not -sys.maxsize <= (request.code or 0) <= sys.maxsize:
            raise
        status, has_asked_to_exit = request.code or 0, True
    except KeyboardInterrupt as interrupt:
        report(interrupt)
        sys.excepthook = lambda *_: None
        raise  # So that Python exits by SIGINT.
    except BaseException as error:
        report(error)
        status = 1
    if not has_asked_to_exit and argv[1] not in ("-c", "-m"):
        for name in ("__file__", "__cached__"):
            vars(main).pop(name, None)  # As Python does once a script has run.
    finish(status)


def start() -> _socket.socket:
    """Closes all inherited files but the socket, on which the node awaits a packet."""
    null = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(null, stream)
    os.closerange(3, SOCKET)
    os.closerange(SOCKET + 1, 256)
    return _socket.socket(fileno=SOCKET)


FILE_LOADER = type(globals()["__loader__"])
FRESH_MAIN: dict[str, object] = {"__loader__": sys.__loader__}
if sys.version_info < (3, 14):
    FRESH_MAIN["__annotations__"] = {}
NATIVE_LOADER = sys.modules["_frozen_importlib_external"].ExtensionFileLoader
NODE = start()
PROGRAMS = find_programs()
CACHE = cache_modules()
FAILURE = preload()
STACK_ROOM = measure_stack_room()
# Referenced so that Python clears them at exit: frozen objects are never collected.
LOADED = list(sys.modules.values())
KNOWN_NAMES = CACHE.names.union(sys.modules)
IMPORTED = {name.partition(".")[0] for name in sys.modules} - {
    name.partition(".")[0] for name in STARTUP_MODULES
}
WATCHED = [f"{change_time(place)} {place}" for place in find_watched_folders()]
NODE.send(pack(["python", FAILURE[:1000], *PROGRAMS, "", *WATCHED]))
if not FAILURE:
    try:
        run(serve(start_fork_servers(NODE)))
    finally:
        CACHE.prepare_for_teardown()
