// The node's side of a pool's warm Python (interpreter.py).

#pragma once

#include <functional>
#include <memory>

#include "backends/container/intercepted_call.h"
#include "backends/container/root.h"
#include "backends/fncall/member.h"

namespace dsec::backend {

class Interpreter {
 public:
  // `dispatch` gets the intercepted calls of it and its forks, and must not wait.
  explicit Interpreter(std::function<void(const InterceptedCall&)> dispatch)
      : dispatch_(std::move(dispatch)) {}
  Interpreter(const Interpreter&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;
  ~Interpreter();

  // Returns once it has imported the plan's modules, and throws kInvalid if it cannot. With none to
  // import, an image may as well have no Python: its commands are then all executed.
  void Start(ContainerHost& host, Cloner& pool, const PoolFilters& filters, const Plan& plan);

  // Whether it can stand in for the Python of a call on `root`. Blocks.
  [[nodiscard]] bool Suits(const Root& root) const;
  // False if it has started and then died.
  bool IsAlive() { return traits_.programs.empty() || member_->process().IsAlive(); }

  [[nodiscard]] const guest::PythonTraits& traits() const { return traits_; }
  // Where guests send their requests.
  int socket() { return member_->process().socket().fd(); }

 private:
  void AwaitTraits();

  std::function<void(const InterceptedCall&)> dispatch_;
  std::unique_ptr<Root> root_;
  std::optional<PoolMember> member_;
  guest::PythonTraits traits_;
  FiberGroup listening_;
};

}  // namespace dsec::backend
