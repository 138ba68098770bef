#include "cli/testing/fake_model.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <fmt/format.h>

namespace dsec {

HttpResponse ModelSays(const std::string& content, const std::vector<std::string>& commands) {
  Json message = {{"role", "assistant"}, {"content", content}};
  for (const std::string& command : commands) {
    message["tool_calls"].push_back(
        {{"id", "call-" + RandomHex(8)},
         {"type", "function"},
         {"function", {{"name", "bash"}, {"arguments", Dump({{"command", command}})}}}});
  }
  return {.body =
              Dump({{"choices", Json::array({{{"message", message}, {"finish_reason", "stop"}}})},
                    {"usage", {{"prompt_tokens", 10}, {"completion_tokens", 1}}}})};
}

FakeModel::FakeModel(Script script) : script_(std::move(script)) {
  Fd listener(Check(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "create a socket"));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof(address);
  Check(bind(listener.get(), reinterpret_cast<sockaddr*>(&address), size), "bind");
  Check(listen(listener.get(), SOMAXCONN), "listen");
  Check(getsockname(listener.get(), reinterpret_cast<sockaddr*>(&address), &size), "read the port");
  port_ = ntohs(address.sin_port);
  thread_ = std::thread(
      [this, fd = std::move(listener)]() mutable { RunFibers([&] { Serve(std::move(fd)); }); });
}

FakeModel::~FakeModel() {
  stop_.write.Close();
  thread_.join();
}

FakeModel::Script FakeModel::Playing(std::vector<std::string> commands) {
  return [commands = std::move(commands)](const ModelRequest& request) {
    const auto step = static_cast<size_t>(request.step);
    return step <= commands.size() ? ModelSays("", {commands[step - 1]}) : ModelSays("done");
  };
}

std::string FakeModel::AgentTable() const {
  return fmt::format("[agent]\nkind = 'chat'\nurl = 'http://127.0.0.1:{}/v1'\nmodel = 'fake'\n",
                     port_);
}

std::vector<ModelRequest> FakeModel::requests() {
  const std::lock_guard lock(mutex_);
  return requests_;
}

void FakeModel::Serve(Fd socket) {
  Stream listener(std::move(socket));
  FiberGroup fibers;
  fibers.Spawn([&] {
    for (;;) {
      fibers.Spawn([this, client = std::make_shared<HttpConnection>(Accept(listener))] {
        client->Serve([&](const HttpRequest& request) { return Answer(request); },
                      [](const Error&) { return HttpResponse{400}; });
      });
    }
  });
  Stream(std::move(stop_.read)).AwaitReadable();
}

HttpResponse FakeModel::Answer(const HttpRequest& request) {
  while (presence_ == Presence::kFrozen) SleepFor(5ms);
  if (presence_ == Presence::kHangsUp) throw Error(Code::kUnavailable, "away");
  if (request.target != "/v1/chat/completions") return {.status = 404};
  ModelRequest parsed{
      .body = ParseJson(request.body), .authorization = request.Header("authorization"), .step = 1};
  for (const Json& message : parsed.body["messages"]) {
    if (message["role"] == "user" && parsed.prompt.empty()) parsed.prompt = message["content"];
    if (message["role"] == "assistant") ++parsed.step;
  }
  {
    const std::lock_guard lock(mutex_);
    requests_.push_back(parsed);
  }
  return script_(parsed);
}

}  // namespace dsec
