// A forked Python against a fresh one, which a container gives.

#include <set>

#include <fmt/format.h>

#include "sdk/testing/test_home.h"

namespace dsec {
namespace {

constexpr const char* kIsWarm = "import sys; print('colorsys' in sys.modules)";

class InterpreterTest : public HomeTest {
 protected:
  using Files = std::map<std::string, std::string>;

  OwnedSandbox Warm(Runtime runtime = {}) {
    runtime.backend = BackendKind::kFnCall;
    if (!runtime.preload) runtime.preload = {{"colorsys", "logging", "random", "threading"}};
    return Create(runtime);
  }

  // All that can be seen of it, the file "kept" included.
  static std::string Observe(const Sandbox& sandbox, const Command& command, const Files& files) {
    for (const auto& [path, content] : files) sandbox.WriteFile(path, content);
    const ExecResult result = sandbox.Exec(command);
    return result.Describe() + "\n" + result.out.Text() + "\n--\n" + result.err.Text() + "\n--\n" +
           OutputOf(sandbox, "cat kept 2>/dev/null");
  }

  void ExpectAlike(const Command& command, const Files& files = {}, const Runtime& runtime = {}) {
    EXPECT_EQ(Observe(Warm(runtime), command, files), Observe(Fresh(runtime), command, files));
  }

  OwnedSandbox Fresh(const Runtime& runtime = {}) {
    return OwnedSandbox(
        client().Create({.image = kFixtureImage, .runtime = runtime, .fixes_hash_seed = true}));
  }

  // With no preloaded module of the user's.
  void ExpectImportsAlike(const std::string& program, const Files& files = {}) {
    SCOPED_TRACE(program);
    const Runtime runtime{.preload = std::vector<std::string>()};
    ExpectAlike({.argv = {"python3", "-c", program}}, files, runtime);
  }

  static bool IsForked(const Sandbox& sandbox) {
    const Command command{.argv = {"python3", "-c", "print(open('/proc/self/cmdline').read())"}};
    return Contains(sandbox.Exec(command).out.Text(), "interpreter.py");
  }

  void ExpectScriptAlike(const std::string& program) {
    ExpectAlike({.argv = {"python3", "main.py"}, .input = "one\ntwo é\n"}, {{"main.py", program}});
  }
};

TEST_F(InterpreterTest, OnlyWhatAForkCanDoFaithfullyIsWarm) {
  const OwnedSandbox call = Warm();
  call.WriteFile("main.py", kIsWarm);
  const auto says = [&](const Command& command) { return call.Exec(command).out.Text(); };
  EXPECT_EQ(says({.argv = {"python3", "main.py"}}), "True\n");
  EXPECT_EQ(says({.argv = {"/usr/bin/python3", "-c", kIsWarm}}), "True\n");
  EXPECT_EQ(says({.argv = {"python3", "-m", "main"}}), "True\n");
  EXPECT_EQ(says({.script = "python3 main.py\n"}), "True\n");
  EXPECT_EQ(says({.argv = {"python3", "main.py"}, .input = "1", .large_stack = true}), "True\n");
  EXPECT_EQ(says({.script = "python3 main.py | cat"}), "False\n");
  EXPECT_EQ(says({.argv = {"python3", "-O", "main.py"}}), "False\n");
  EXPECT_EQ(says({.argv = {"python3", "main.py"}, .env = {{"PYTHONHASHSEED", "1"}}}), "False\n");
}

TEST_F(InterpreterTest, ItStartsAsAFreshOneDoes) {
  const std::string program = R"(
print({k: v if isinstance(v, (str, dict)) else type(v) for k, v in sorted(globals().items())})
import __main__, os, resource, signal, sys
print(sys.argv, sys.orig_argv, sys.path, sys.executable, sys.flags, vars(__main__) is globals())
print(sorted(os.environ.items()), os.getcwd(), os.umask(0), sorted(os.listdir('/proc/self/fd')))
print(os.getppid(), os.getsid(0) == os.getpid(), os.getresuid(), os.getresgid(), os.getgroups())
print([signal.getsignal(s) for s in (signal.SIGCHLD, signal.SIGINT, signal.SIGPIPE)])
print(resource.getrlimit(resource.RLIMIT_FSIZE), resource.getrlimit(resource.RLIMIT_CORE))
print([(s.encoding, s.errors, s.line_buffering, s.seekable()) for s in (sys.stdout, sys.stderr)])
print(sys.stdin.seekable(), sys.stdin.isatty(), resource.getrlimit(resource.RLIMIT_STACK))
print([line for line in open('/proc/self/status') if line.startswith(('Cap', 'Sec', 'NoNew'))])
)";
  const Files files = {{"sub/main.py", program}};
  ExpectAlike({.argv = {"python3", "sub/main.py", "-x", "é", ""}}, files);
  ExpectAlike({.argv = {"python3", "sub/main.py"}, .input = "1", .large_stack = true}, files);
  ExpectAlike({.argv = {"python3", "-m", "main", "a b"}, .workdir = "sub"}, files);
  ExpectAlike({.argv = {"python3", "-c", program, "a"}}, {}, {.env = {{"A", "b"}}});
  ExpectAlike(
      {.script = "python3 ./main.py a=1"},
      {{"main.py", "import os, sys; print(sys.argv, __file__, sorted(os.environ.items()))"}});
  if (Succeeds([&] { Create({.user = "nobody"}); })) {
    ExpectAlike({.argv = {"python3", "sub/main.py"}}, files, {.user = "nobody"});
  }
}

TEST_F(InterpreterTest, ItEndsAsAFreshOneDoes) {
  for (const char* program : {
           "import sys; print(input()); print(sys.stdin.read(), end=''); sys.exit(3)",
           "raise SystemExit('a reason')",
           R"(import sys
class Exit(SystemExit):
  code = property(lambda self: 3 if sys._getframe().f_back else 4)
raise Exit)",
           "def f():\n  raise ValueError('x') from KeyError(1)\nprint('before')\nf()",
           "def broken(:",
           "raise KeyboardInterrupt",
           "raise SystemExit(2**64)",
           "import io, sys; sys.exit = print; sys.stdin = io.StringIO(); assert False",
           "import atexit, gc, os, sys; sys.exit = os._exit = gc.get_objects = None",
           "import atexit; atexit.register(lambda: print('__file__' in globals()))",
           "# caf\xE9\nprint('not UTF-8')",
           "print(1) \\\r\n",
           "import os; print('lost'); os._exit(7)",
           "import os; os.abort()",
           "import sys; sys.excepthook = lambda *e: print(e[2].tb_lineno)\n1 / 0",
           "import atexit; atexit.register(print, 1); atexit.register(print, 2); 1 / 0",
           R"(import threading, time
threading.Thread(target=lambda: (time.sleep(0.05), print('late'))).start()
threading.Thread(target=time.sleep, args=[1000], daemon=True).start()
)",
           "file = open('kept', 'w'); file.write('never closed')",
           "import logging; logging.basicConfig(filename='kept'); logging.error('logged')",
           "import random; random.file = open('kept', 'w'); random.file.write('on a module')",
           "class A:\n  def __del__(self): print('deleted')\na = A()",
           "import sys; sys.stdout = open('kept', 'w'); print('redirected')",
           "import sys; print('flushed'); sys.stdout = sys.__stdout__ = sys.stderr",
           "class M(type):\n  def __getattr__(*_): print('asked')\nclass A(metaclass=M): pass",
           "import ctypes; ctypes.CDLL(None).printf(b'from C')",
           R"(import multiprocessing
def f(x): return x * x
with multiprocessing.Pool(2) as pool: print(pool.map(f, [2, 3]))
)",
           "\xEF\xBB\xBFprint('a BOM')\r\n\r\nprint(__doc__)\r\n",
       }) {
    SCOPED_TRACE(program);
    ExpectScriptAlike(program);
  }
  ExpectAlike({.script = "python3 main.py"},
              {{"main.py", "import os; print(os.getppid(), flush=True); os.abort()"}});
  ExpectAlike({.argv = {"python3", "absent.py"}});
  ExpectAlike({.argv = {"python3", "-m", "absent"}});
  ExpectAlike({.argv = {"python3", "-c", "1 / 0"}});
  ExpectAlike({.argv = {"python3", "-c", "pass"}, .workdir = "absent"});
}

TEST_F(InterpreterTest, AProgramSeesOnlyTheModulesThatItHasImported) {
  const std::string list = "\nimport sys; print(sorted(sys.modules), hash('a'), list({*'abcdef'}))";
  for (const std::string module : {"sys", "collections", "copy", "json", "random", "re", "string",
                                   "typing", "unittest, dataclasses, ctypes, socket"}) {
    ExpectImportsAlike(fmt::format("import {}{}", module, list));
  }
  ExpectImportsAlike("import collections; print('abc' in vars(collections))");
  ExpectImportsAlike("import collections, typing; print(collections.abc.Sized)");
  ExpectImportsAlike("import absent");
  ExpectImportsAlike("import mine", {{"mine.py", "import random\n1 / 0"}});
}

TEST_F(InterpreterTest, ACachedModuleGivesWayToWhatARealImportWouldFind) {
  const Files files = {{"sub/bisect.py", "print('mine')"}};
  ExpectImportsAlike("import sys; sys.path.insert(0, 'sub'); import random", files);
  ExpectImportsAlike("open('heapq.py', 'w').write('print(1)'); import heapq");
  ExpectImportsAlike("import sys; sys.path.clear(); import json");
  ExpectImportsAlike(R"(import builtins
real = __import__
builtins.__import__ = lambda name, *rest: print(name) or real(name, *rest)
import heapq)");
  ExpectImportsAlike("import sys; sys.modules['re'] = None; import string");
  ExpectImportsAlike(
      "import sys, copy; copy.x = 1; del sys.modules['copy']; import copy; print('x' in "
      "dir(copy))");
  ExpectImportsAlike(R"(import sys
class Ban:
  def find_spec(self, name, *rest):
    if name == 'math': raise SystemExit('banned')
sys.meta_path.insert(0, Ban())
import math)");
}

TEST_F(InterpreterTest, ACachedModuleIsImportedAnewIfTheProgramHasPatchedWhatItUses) {
  ExpectImportsAlike("import os; os.urandom = bytes; import random; print(random._urandom(2))");
  ExpectImportsAlike("import math; math.sqrt = abs; import random; print(random._sqrt(4))");
  ExpectImportsAlike("import os; del os.urandom; import random");
  ExpectImportsAlike("import sys; sys.modules['os'] = None; import random");
  ExpectImportsAlike("import builtins; builtins.frozenset = None; import re");
  ExpectImportsAlike("import builtins; builtins.all = builtins.any = print; import math");
  ExpectImportsAlike(R"(import sys
files = set()
sys.settrace(lambda frame, *_: files.add(frame.f_code.co_filename))
import heapq
sys.settrace(None)
print(heapq.__file__ in files))");
}

TEST_F(InterpreterTest, FinalizersThatTheCollectorHidesRunAtExit) {
  ExpectImportsAlike("class A:\n  __slots__ = ()\n  def __del__(self): print('deleted')\na = A()");
  for (const char* reference : {"ref", "proxy", "ref.__class__('Ref', (_weakref.ref,), {})"}) {
    ExpectImportsAlike(fmt::format(R"(import _weakref, os
class Log:
  def note(self, _, write=os.write): write(1, b'gone')
watched = set()
os.kept = _weakref.{}(watched, Log().note))",
                                   reference));
  }
}

TEST_F(InterpreterTest, AnImageWithStartupCodeOfItsOwnGetsAFreshPython) {
  const auto with_file = [&](const std::string& name, const std::string& content) {
    const OwnedSandbox builder = Create();
    builder.WriteFile(name, content);
    builder.Pack({.name = "customized"});
    return OwnedSandbox(client().Create(
        {.image = "customized", .runtime = Runtime{.backend = BackendKind::kFnCall}}));
  };
  const std::string site = "/usr/lib/python3/dist-packages/";
  const std::string code = "import os; os.environ['SEEN'] = str(os.path.exists('/task'))\n";
  const std::string sitecustomize(
      Trim(OutputOf(Create(), "python3 -c 'import sitecustomize as s; print(s.__file__)'")));
  for (const std::string& file : {site + "mine.pth", site + "usercustomize.py", sitecustomize}) {
    const OwnedSandbox call = with_file(file, code);
    call.WriteFile("/task", "");
    const Command command{.argv = {"python3", "-c", "import os; print(os.environ['SEEN'])"}};
    EXPECT_EQ(call.Exec(command).out.Text(), "True\n") << file;
  }
  EXPECT_FALSE(IsForked(with_file(sitecustomize, "1 / 0")));
  EXPECT_TRUE(IsForked(with_file(site + "__editable__.mine-1.0.pth", "import sys\n")));
}

TEST_F(InterpreterTest, AProgramCanRecurseAsDeeplyAsInAFreshOne) {
  const std::string program = R"(
def depth(n):
  try: return depth(n + 1)
  except RecursionError: return n
print(depth(0), __import__('sys').getrecursionlimit()))";
  ExpectScriptAlike(program);
  ExpectAlike({.argv = {"python3", "-m", "main"}}, {{"main.py", program}});
}

TEST_F(InterpreterTest, AContainerComesFromAPoolOnlyIfThatGivesTheSameResult) {
  CreateRequest request{.image = kFixtureImage, .may_use_pool = true, .fixes_hash_seed = true};
  const auto second_is_forked = [&](const Runtime& runtime) {
    request.runtime = runtime;
    EXPECT_FALSE(IsForked(OwnedSandbox(client().Create(request))));
    const OwnedSandbox second(client().Create(request));
    EXPECT_EQ(second.info().backend, BackendKind::kContainer);
    // Its files do not count as memory, as those of FnCall do.
    EXPECT_EQ(OutputOf(second, "stat -f -c %b /"), OutputOf(Fresh(), "stat -f -c %b /"));
    return IsForked(second);
  };
  EXPECT_FALSE(second_is_forked({.backend = BackendKind::kContainer}));
  EXPECT_FALSE(second_is_forked({.env = {{"PYTHONHASHSEED", "random"}}}));
  EXPECT_EQ(second_is_forked({}), HasMemoryCgroup() && Enforces("pids limit"));
}

TEST_F(InterpreterTest, EachForkHasRandomNumbersOfItsOwn) {
  std::set<std::string> numbers;
  for (int i = 0; i < 4; ++i) {
    numbers.insert(Warm()
                       .Exec({.argv = {"python3", "-c", "import random; print(random.random())"}})
                       .out.Text());
  }
  EXPECT_EQ(numbers.size(), 4);
}

TEST_F(InterpreterTest, ALoadedModuleThatIsShadowedOrChangedIsReadAnew) {
  const Command command{.argv = {"python3", "-c", "import colorsys"}};
  EXPECT_THAT(Observe(Warm(), command, {{"colorsys.py", "print('mine')"}}),
              testing::HasSubstr("mine"));

  const OwnedSandbox changed = Warm();
  changed.Exec(
      {.script = "for f in /usr/lib/python3*/colorsys.py; do echo 'print(42)' > $f; done"});
  EXPECT_EQ(changed.Exec(command).out.Text(), "42\n");
  const OwnedSandbox fork(changed.Fork(1).front());
  EXPECT_EQ(fork.Exec(command).out.Text(), "42\n");
}

TEST_F(InterpreterTest, AChangedLibraryOrSystemSettingNeedsAFreshPython) {
  for (const char* change : {"touch /usr/lib/*/libm.so.6", "echo > /etc/ld.so.preload"}) {
    const OwnedSandbox call = Warm();
    EXPECT_TRUE(IsForked(call));
    call.Exec({.script = change});
    EXPECT_FALSE(IsForked(call)) << change;
  }
}

TEST_F(InterpreterTest, AFolderOfAnEditableInstallIsFoundOnceItExists) {
  const OwnedSandbox builder = Create();
  OutputOf(builder, "echo /later/src > /usr/lib/python3/dist-packages/editable.pth");
  builder.Pack({.name = "editable"});
  const OwnedSandbox call(
      client().Create({.image = "editable", .runtime = Runtime{.backend = BackendKind::kFnCall}}));
  EXPECT_TRUE(IsForked(call));
  call.WriteFile("/later/src/mine.py", "print('found')");
  EXPECT_EQ(OutputOf(call, "python3 -m mine"), "found\n");
}

TEST_F(InterpreterTest, AForksFilesAreNewerThanThoseWrittenBeforeIt) {
  const OwnedSandbox call = Warm();
  for (int i = 0; i < 100; ++i) {
    call.WriteFile(fmt::format("{}/before", i), "");
    const char* program =
        "import os; os.mkdir('after'); print(os.stat('after').st_ctime_ns > "
        "os.stat('before').st_ctime_ns)";
    ASSERT_EQ(
        call.Exec({.argv = {"python3", "-c", program}, .workdir = std::to_string(i)}).out.Text(),
        "True\n");
  }
}

TEST_F(InterpreterTest, ARelativeSearchPathStartsFromTheCommandsFolder) {
  ExpectAlike({.argv = {"python3", "-c", "import mine"}}, {{"src/mine.py", "print('found')"}},
              {.env = {{"PYTHONPATH", "src"}}});
}

TEST_F(InterpreterTest, AModuleThatCannotBeSharedIsRefusedByName) {
  const OwnedSandbox builder = Create();
  builder.WriteFile("/opt/holder.py", "file = open('/tmp/state', 'w')");
  builder.WriteFile("/opt/mapper.py", "import mmap; state = mmap.mmap(-1, 4096)");
  builder.WriteFile("/opt/worker.py", "import threading; threading.Timer(1000, print).start()");
  builder.Pack({.name = "modules"});
  const auto preloading = [&](const std::string& module) {
    const Runtime runtime{
        .backend = BackendKind::kFnCall, .env = {{"PYTHONPATH", "/opt"}}, .preload = {{module}}};
    return FailureOf(
        [&] { OwnedSandbox(client().Create({.image = "modules", .runtime = runtime})); });
  };
  EXPECT_THAT(preloading("nunpy"),
              testing::StartsWith("invalid: cannot preload 'nunpy': ModuleNotFoundError"));
  EXPECT_THAT(preloading("holder"), testing::HasSubstr("keeps /tmp/state open"));
  EXPECT_THAT(preloading("mapper"), testing::HasSubstr("maps shared memory"));
  EXPECT_THAT(preloading("worker"), testing::HasSubstr("starts a thread"));
  EXPECT_EQ(preloading("json"), "no error");
}

TEST_F(InterpreterTest, AnImageNeedsPythonOnlyToPreload) {
  const Variables nowhere = {{"PATH", "/nowhere"}};
  EXPECT_TRUE(
      Create({.backend = BackendKind::kFnCall, .env = nowhere}).Exec({.argv = {"/bin/true"}}).ok());
  EXPECT_THAT(FailureOf([&] { Warm({.env = nowhere}); }),
              testing::HasSubstr("python3 does not start"));
}

}  // namespace
}  // namespace dsec
