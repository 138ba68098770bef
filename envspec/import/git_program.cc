#include "envspec/import/git_program.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/net/url.h"
#include "base/text.h"

namespace dsec::envspec {

bool GitProgram::IsInstalled() {
  return Succeeds([] { FindProgram("git", "git"); });
}

GitProgram GitProgram::AsUser(const Path& repository) {
  Environment environment = CurrentEnvironment();
  // git sets these for its hooks. They would redirect it to the repository of the hook.
  for (const char* name :
       {"GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY",
        "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_NAMESPACE", "GIT_QUARANTINE_PATH"}) {
    environment.erase(name);
  }
  return {{"--git-dir=" + repository.native()}, std::move(environment)};
}

GitProgram GitProgram::Anonymous(const Path& work_tree, const Path& empty_home) {
  Environment environment = {
      {"HOME", empty_home}, {"GIT_CONFIG_NOSYSTEM", "1"}, {"GIT_ALLOW_PROTOCOL", "http:https"}};
  for (const char* name :
       {"PATH", "http_proxy", "https_proxy", "no_proxy", "all_proxy", "HTTPS_PROXY", "NO_PROXY",
        "ALL_PROXY", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "SSL_CERT_FILE", "SSL_CERT_DIR"}) {
    if (!Getenv(name).empty()) environment[name] = Getenv(name);
  }
  // The reflog would record the name of this user and of this machine.
  return {{"-C", work_tree, "-c", "core.logAllRefUpdates=false"}, std::move(environment)};
}

GitProgram::GitProgram(std::vector<std::string> options, Environment environment)
    : options_(std::move(options)), environment_(std::move(environment)) {
  options_.insert(options_.begin(), FindProgram("git", "git"));
  for (const char* setting : {"core.hooksPath=/dev/null", "gc.auto=0", "maintenance.auto=false",
                              "credential.interactive=false"}) {
    options_.insert(options_.end(), {"-c", setting});
  }
  environment_["GIT_TERMINAL_PROMPT"] = "0";
  environment_["GIT_ASKPASS"] = "";
  environment_["GCM_INTERACTIVE"] = "never";
  // ssh sends every question to a program that fails. Unlike an option, this also holds for an ssh
  // command that the user has configured.
  environment_["SSH_ASKPASS_REQUIRE"] = "force";
  environment_["SSH_ASKPASS"] = "/bin/false";
}

std::string GitProgram::Run(const std::vector<std::string>& arguments) const {
  const Fd output = MemoryFile("git output");
  ProcessOptions program{
      .argv = options_, .environment = environment_, .fds = {-1, output.get(), -1}};
  program.argv.insert(program.argv.end(), arguments.begin(), arguments.end());
  const ProgramResult result = RunProgram(std::move(program));
  if (result.termination.ok()) return ReadFile(PathOf(output.get()));
  // A URL in git's message may come from the user's configuration, and have a password in it.
  std::vector<std::string> words;
  for (const std::string_view word : Words(result.output)) {
    words.push_back(WithoutPassword(std::string(word)));
  }
  throw Error(Code::kInvalid, fmt::format("{:.1000}", fmt::format("{}", fmt::join(words, " "))));
}

void GitProgram::Fetch(const std::string& url, const std::vector<std::string>& refspecs,
                       const std::vector<std::string>& options,
                       const std::vector<std::string>& settings) const {
  std::vector<std::string> arguments;
  for (const std::string& setting : settings) arguments.insert(arguments.end(), {"-c", setting});
  arguments.insert(arguments.end(), {"fetch", "--quiet", "--no-prune", "--no-write-fetch-head",
                                     "--no-recurse-submodules"});
  arguments.insert(arguments.end(), options.begin(), options.end());
  arguments.insert(arguments.end(), {"--", url});
  arguments.insert(arguments.end(), refspecs.begin(), refspecs.end());
  Within("cannot fetch " + WithoutPassword(url), [&] { Run(arguments); });
}

}  // namespace dsec::envspec
