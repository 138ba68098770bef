#include "cli/testing/web_server.h"

#include "base/net/tcp.h"

namespace dsec::cli {

WebServer::WebServer(Handler handler) : handler_(std::move(handler)) {
  Stream listener = ListenTcp({IpAddress::V4(127, 0, 0, 1)});
  port_ = IpEndpoint::OfSocket(listener.fd()).port;
  thread_ = std::thread([this, stream = std::move(listener)]() mutable {
    RunFibers([&] { Serve(std::move(stream)); });
  });
}

WebServer::WebServer(const Path& folder)
    : WebServer([folder](const HttpRequest& request) -> HttpResponse {
        const Path file = folder / request.target.substr(1, request.target.find('?') - 1);
        if (is_directory(file)) {
          return {.headers = {{"content-type", "text/html"}},
                  .body = ReadFile(file / "index.html")};
        }
        return exists(file) ? HttpResponse{.body = ReadFile(file)} : HttpResponse{.status = 404};
      }) {}

WebServer::~WebServer() {
  stop_.write.Close();
  thread_.join();
}

void WebServer::Serve(Stream listener) {
  FiberGroup fibers;
  fibers.Spawn([&] {
    for (;;) {
      fibers.Spawn([this, client = std::make_shared<HttpConnection>(Accept(listener))] {
        client->Serve(handler_, [](const Error&) { return HttpResponse{400}; });
      });
    }
  });
  Stream(std::move(stop_.read)).AwaitReadable();
}

}  // namespace dsec::cli
