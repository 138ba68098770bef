// A scripted OpenAI-compatible server on loopback.

#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "cli/testing/web_server.h"

namespace dsec {

struct ModelRequest {
  Json body;
  std::string authorization;
  std::string prompt;  // The first message of the user's.
  int step = 0;        // From 1.
};

// An answer with this text, and a call to the bash tool for each command.
HttpResponse ModelSays(const std::string& content, const std::vector<std::string>& commands = {});

class FakeModel {
 public:
  // Runs on a fiber of the server's thread, so it may SleepFor.
  using Script = std::function<HttpResponse(const ModelRequest&)>;

  enum class Presence : uint8_t { kHere, kHangsUp, kFrozen };

  explicit FakeModel(Script script);

  // One command for each step, and then the end.
  static Script Playing(std::vector<std::string> commands);

  // The keys of [agent] that lead here.
  [[nodiscard]] std::string AgentTable() const;
  void SetPresence(Presence presence) { presence_ = presence; }
  // Those that reached the script, in order.
  std::vector<ModelRequest> requests();

 private:
  HttpResponse Answer(const HttpRequest& request);

  Script script_;
  std::atomic<Presence> presence_ = Presence::kHere;
  std::mutex mutex_;
  std::vector<ModelRequest> requests_;
  WebServer server_;
};

}  // namespace dsec
