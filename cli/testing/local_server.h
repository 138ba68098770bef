// Real servers on loopback, which scripts/test unpacks into the build folder.

#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/child.h"

namespace dsec {

class LocalServer {
 public:
  // Why there are none, if so.
  static std::optional<std::string> WhyAbsent();

  // Debian's docker-registry, and nginx serving `folder`/root with ranges and PUT. Both log to a
  // file.
  static LocalServer Registry(const Path& folder);
  static LocalServer Nginx(const Path& folder);

  // "127.0.0.1:PORT"
  [[nodiscard]] const std::string& address() const { return address_; }
  [[nodiscard]] std::string Log() const { return ReadFile(log_); }
  void Stop() { child_.reset(); }

 private:
  LocalServer(const Path& folder,
              const std::function<std::vector<std::string>(const std::string&)>& configure);

  std::string address_;
  Path log_;
  std::optional<Child> child_;
};

}  // namespace dsec
