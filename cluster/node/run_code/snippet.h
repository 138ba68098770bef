#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cluster/node/call_sandbox.h"
#include "cluster/node/run_code/protocol.h"
#include "cluster/node/run_code/settings.h"

namespace dsec::run_code {

// One request's code, as the files and commands that it comes to.
class Snippet {
 public:
  // Throws kInvalid.
  Snippet(const Request& request, const Settings& settings);

  // What the request sets of its sandbox.
  [[nodiscard]] const Runtime& runtime() const { return runtime_; }

  // All that the code does is a reply, the sandbox's destruction included.
  [[nodiscard]] Reply RunIn(CallSandbox& sandbox) const;

 private:
  Runtime runtime_;
  FileContents files_;
  std::optional<Command> compile_;
  Command run_;
  std::vector<std::string> fetch_;
};

}  // namespace dsec::run_code
