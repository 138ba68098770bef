// The OpenAI-compatible server that a hosted program sees. It adds the key, and records each reply.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runner/agents/model_server.h"

namespace dsec {

// One for each rollout.
class ModelRelay {
 public:
  // `settings` is a JSON object whose members win over the program's.
  ModelRelay(ModelServer& server, std::string model, std::string settings, int max_steps)
      : server_(server),
        model_(std::move(model)),
        settings_(std::move(settings)),
        max_steps_(max_steps) {}

  void Serve(const ProgramCall& call);

  // Once the program has ended: why it was cut short, if it was. Throws Unscorable if the last
  // thing that it got was a reply which the server broke off.
  [[nodiscard]] std::optional<Ending> Conclude() const;

 private:
  void Forward(const ProgramCall& call, std::string_view route, const Json& request);
  void PassOnFailure(const ProgramCall& call, const Delivery& delivery);
  RelayedRequest Summarize(const ProgramCall& call, const Json& request);

  ModelServer& server_;
  std::string model_;
  std::string settings_;
  int max_steps_;
  std::vector<Digest> messages_;  // Of the request recorded last.
  std::optional<Ending> ending_;
  std::optional<std::string> broken_;
};

}  // namespace dsec
