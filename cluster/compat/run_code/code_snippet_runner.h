// Turns one /run_code request into files and commands, and runs them in a sandbox for
// RunCodeService.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cluster/compat/run_code/protocol.h"
#include "cluster/compat/run_code/run_code_settings.h"
#include "cluster/node/one_shot_sandbox.h"

namespace dsec::cluster::run_code {

class CodeSnippetRunner {
 public:
  // Throws kInvalid.
  CodeSnippetRunner(const RunCodeRequest& request, const RunCodeSettings& settings);

  // The sandbox settings that the request overrides.
  [[nodiscard]] const Runtime& runtime() const { return runtime_; }

  // Anything that the code does, even crashing the sandbox, gives a reply and not an exception.
  [[nodiscard]] RunCodeReply RunIn(OneShotSandbox& sandbox) const;

 private:
  Runtime runtime_;
  FileContents files_;
  std::optional<Command> compile_;
  Command run_;
  std::vector<std::string> fetch_;
};

}  // namespace dsec::cluster::run_code
