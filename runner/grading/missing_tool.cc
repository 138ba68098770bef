#include "runner/grading/missing_tool.h"

#include <algorithm>

#include "base/glob.h"
#include "base/text.h"

namespace dsec {
namespace {

std::optional<std::string> MissingProgram(const Command& command, const ExecResult& result) {
  if (result.code != ExecResult::kNoSuchProgram) return std::nullopt;
  if (result.exit == Exit::kNotStarted) return command.argv.empty() ? "/bin/sh" : command.argv[0];
  // "sh: 1: pytest: not found", "bash: line 1: pytest: command not found"
  const std::string said = (command.merge_output ? result.out : result.err).Text();
  const std::vector<std::string_view> parts = Split(Trim(said), ':');
  const bool is_missing =
      parts.back().ends_with("not found") || parts.back().ends_with("or directory");
  if (parts.size() < 3 || !is_missing) return std::nullopt;
  return std::string(Trim(parts[parts.size() - 2]));
}

bool CouldBeKept(const Sandbox& sandbox, const std::string& program,
                 const std::vector<std::string>& globs) {
  const std::string places =
      sandbox.Exec({.script = R"(printf '%s\n%s' "$PWD" "$PATH")", .timeout = 1min}).out.Text();
  const std::string workdir = places.substr(0, places.find('\n'));
  const Globs kept(globs, workdir);
  if (program.find('/') != std::string::npos) return kept.Match(NormalPath(workdir, program));
  return std::ranges::any_of(Words(std::string_view(places).substr(workdir.size()), "\n:"),
                             [&](std::string_view folder) {
                               return kept.Match(NormalPath(NormalPath(workdir, folder), program));
                             });
}

}  // namespace

std::optional<std::string> MissingTool(const Sandbox& sandbox, const Command& command,
                                       const ExecResult& result,
                                       const std::vector<std::string>& kept) {
  std::optional<std::string> program = MissingProgram(command, result);
  if (program && CouldBeKept(sandbox, *program, kept)) return std::nullopt;
  return program;
}

}  // namespace dsec
