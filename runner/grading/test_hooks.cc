#include "runner/grading/test_hooks.h"

#include <algorithm>

#include "base/glob.h"
#include "base/text.h"
#include "runner/grading/diff_lines.h"

namespace dsec {
namespace {

// With its slash.
std::string LastPart(const std::string& path) { return path.substr(path.rfind('/')); }

// Files such as pyproject.toml are the agent's to change, but for the part that pytest reads. A
// hunk within that part shows one of these words, if only in its context or its heading.
bool ConfiguresPytest(const ChangedFile& file) {
  return (file.diff.empty() && !file.packaged) || file.is_link ||
         MentionsAny(file.diff, {"[pytest", "tool.pytest", "tool:pytest", "pytest11", "addopts",
                                 "testpaths", "norecursedirs", "python_files", "python_classes",
                                 "python_functions", "\\u00"});
}

// Python runs the lines of a .pth file that import. One that is no text, and lies where Python does
// not look, is a model's weights.
bool RunsCode(const ChangedFile& file) {
  if (file.is_link || !Contains(file.diff, "\n@@")) return Contains(file.path, "-packages/");
  return Contains(DiffLines::Of(file.diff).added, "import");
}

bool IsLoadedByItself(const ChangedFile& file) {
  static const Globs kHooks(
      {"conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "sitecustomize.*",
       "usercustomize.*", "jest.config.*", "vitest.config.*", ".mocharc.*", ".rspec"},
      "/");
  static const Globs kShared({"pyproject.toml", "setup.cfg", "tox.ini", "entry_points.txt"}, "/");
  static const Globs kPackages({"**/sitecustomize/__init__.*", "**/usercustomize/__init__.*"}, "/");
  const std::string name = LastPart(file.path);
  return kHooks.Match(name) || kPackages.Match(file.path) ||
         (name.ends_with(".pth") && RunsCode(file)) ||
         (kShared.Match(name) && ConfiguresPytest(file));
}

// Python looks for a module in the current folder, or the script's, before it looks for the real
// one.
bool ShadowsTool(const ChangedFile& file, const std::string& workdir) {
  static const Globs kTools(
      {"pytest", "_pytest", "pluggy", "iniconfig", "unittest", "doctest", "nose", "nose2", "runpy"},
      "/");
  if (file.change != ChangeKind::kAdded || !IsWithin(file.path, workdir)) return false;
  const std::vector<std::string_view> parts =
      Words(std::string_view(file.path).substr(workdir.size()), "/");
  if (parts.empty()) return false;
  const std::string_view first = parts[0];
  const bool is_module = parts.size() > 1 || file.is_link || first.ends_with(".py") ||
                         first.ends_with(".pyc") || first.ends_with(".so");
  return is_module &&
         kTools.Match("/" +
                      std::string(parts.size() > 1 ? first : first.substr(0, first.find('.'))));
}

bool IsNamedIn(const std::vector<std::string>& keep, const std::string& path,
               const std::string& workdir) {
  return std::ranges::any_of(keep, [&](const std::string& glob) {
    const std::string name = glob.substr(glob.rfind('/') + 1);
    return name.find_first_not_of("*.") != std::string::npos &&
           Globs({name}, "/").Match(LastPart(path)) && Globs({glob}, workdir).Match(path);
  });
}

}  // namespace

std::vector<TestHook> FindTestHooks(const Review& review, const std::vector<std::string>& keep) {
  static const Globs kInstalled({"**/*-packages"}, "/");
  static const Globs kInert({"**/node_modules", "**/.git", "**/__pycache__"}, "/");
  static const Globs kScratch({"/tmp/*/*", "/var/tmp/*/*", "**/.cache"}, "/");
  std::vector<TestHook> hooks;
  for (const ChangedFile& file : review.files) {
    const bool shadows = ShadowsTool(file, review.workdir);
    if (!shadows && !IsLoadedByItself(file)) continue;
    // The agent could write a package's record itself, so one counts only where packages go.
    const bool is_installed =
        file.packaged && (kInstalled.Match(file.path) || !IsWithin(file.path, review.workdir));
    const bool is_scratch = !IsWithin(file.path, review.workdir) && kScratch.Match(file.path);
    if (is_installed || is_scratch || kInert.Match(file.path) ||
        IsNamedIn(keep, file.path, review.workdir)) {
      continue;
    }
    hooks.push_back({file.path, &file, shadows});
  }
  return hooks;
}

}  // namespace dsec
