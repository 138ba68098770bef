// Starts and monitors a pool's warm Python process (interpreter.py), from which the calls' Python
// commands are forked. Each FnCallPool owns one.

#pragma once

#include <functional>
#include <memory>

#include "backends/container/overlay_root.h"
#include "backends/fncall/pool_process.h"
#include "backends/seccomp/intercepted_syscall.h"

namespace dsec::backend {

// The modules that the interpreter imports before it forks the first call.
inline std::vector<std::string> PreloadOf(const SandboxPlan& plan) {
  return plan.runtime.preload.value_or(std::vector<std::string>());
}

class PoolInterpreter {
 public:
  // `dispatch` receives the intercepted system calls of Python and its forks. It must not wait.
  explicit PoolInterpreter(std::function<void(const InterceptedSyscall&)> dispatch)
      : dispatch_(std::move(dispatch)) {}
  PoolInterpreter(const PoolInterpreter&) = delete;
  PoolInterpreter& operator=(const PoolInterpreter&) = delete;
  ~PoolInterpreter();

  // Returns once Python has imported the plan's modules, and throws kInvalid if it cannot. If there
  // is nothing to preload, the image need not have Python, and every command is then run with exec.
  void Start(ContainerHost& host, CloneClient& pool, const PoolFilters& filters,
             const SandboxPlan& plan);

  // Whether a fork of this interpreter can replace a fresh Python in a call on `root`. Blocks.
  [[nodiscard]] bool CanServe(const OverlayRoot& root) const;
  // False if it has started and then died.
  bool IsAlive() { return traits_.programs.empty() || member_->process().IsAlive(); }

  [[nodiscard]] const guest::WarmPythonInfo& traits() const { return traits_; }
  // The socket on which guests send their fork requests.
  int socket() { return member_->process().socket().fd(); }

 private:
  void AwaitTraits();

  std::function<void(const InterceptedSyscall&)> dispatch_;
  std::unique_ptr<OverlayRoot> root_;
  std::optional<PoolProcess> member_;
  guest::WarmPythonInfo traits_;
  FiberGroup listening_;
};

}  // namespace dsec::backend
