#include "cli/testing/local_server.h"

#include <fcntl.h>

#include <fmt/format.h>

#include "base/codec/json.h"
#include "base/net/tcp.h"
#include "base/testing/scratch.h"

namespace dsec::cli {
namespace {

constexpr const char* kRegistryProgram = DSEC_BUILD_FOLDER "/tools/usr/bin/docker-registry";
constexpr const char* kNginxProgram = DSEC_BUILD_FOLDER "/tools/usr/sbin/nginx";

}  // namespace

std::optional<std::string> LocalServer::SkipReason() {
  if (exists(Path(kRegistryProgram)) && exists(Path(kNginxProgram))) return std::nullopt;
  return "nginx and docker-registry are not in the build folder; scripts/test fetches them";
}

LocalServer::LocalServer(
    const Path& folder,
    const std::function<std::vector<std::string>(const std::string&)>& configure)
    : log_(folder / "log") {
  MakeFolders(folder / "root");
  const IpEndpoint endpoint = IpEndpoint::OfSocket(ListenTcp({IpAddress::V4(127, 0, 0, 1)}).fd());
  address_ = fmt::format("127.0.0.1:{}", endpoint.port);
  const Fd log = Open(log_, O_WRONLY | O_CREAT | O_APPEND);
  child_.emplace(ProcessOptions{.argv = configure(address_), .fds = {-1, log.get(), log.get()}});
  if (!Eventually(
          [&] { return child_->WaitUntil(Clock::now()) || ConnectTcp(endpoint, After(1s)); }) ||
      child_->WaitUntil(Clock::now())) {
    throw Error(Code::kInternal, "the server does not start: " + Log());
  }
}

LocalServer LocalServer::Registry(const Path& folder) {
  return {folder, [&](const std::string& address) -> std::vector<std::string> {
            WriteFile(folder / "config.yml",
                      fmt::format("version: 0.1\nlog: {{level: error}}\nhttp: {{addr: "
                                  "'{}'}}\nstorage: {{filesystem: {{rootdirectory: {}}}}}\n",
                                  address, ToJson((folder / "root").native())));
            return {kRegistryProgram, "serve", folder / "config.yml"};
          }};
}

LocalServer LocalServer::Nginx(const Path& folder) {
  return {folder, [&](const std::string& address) -> std::vector<std::string> {
            WriteFile(folder / "nginx.conf",
                      fmt::format(R"(daemon off; master_process off; pid pid; user root; events {{}}
        http {{
          log_format brief '$request_method $uri $body_bytes_sent'; access_log log brief; sendfile on;
          client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
          server {{ listen {}; root root; client_max_body_size 0; dav_methods PUT; create_full_put_path on; }}
        }})",
                                  address));
            return {kNginxProgram, "-p", folder, "-c", "nginx.conf", "-e", "stderr"};
          }};
}

}  // namespace dsec::cli
