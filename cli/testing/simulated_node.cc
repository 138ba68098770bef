#include "cli/testing/simulated_node.h"

#include "sdk/client/http_routing.h"
#include "sdk/client/route_caller.h"

namespace dsec::cli {

SimulatedNode::SimulatedNode(const ClientOptions& gateway, int cores, Duration time_to_start)
    : gateway_(gateway),
      time_to_start_(time_to_start),
      listener_(ListenerConfig{"127.0.0.1:0"}),
      heartbeat_{
          .node = NodeInfo{.id = RandomHex(8),
                           .name = "simulated",
                           .cores = cores,
                           .backends = {BackendKind::kContainer}},
          .contact = cluster::NodeContact{.url = listener_.url().Text(), .secret = RandomHex(48)}} {
  fibers_.Spawn([this] {
    listener_.Serve([secret = DigestOf(heartbeat_.contact.secret)](
                        const Digest& token) { return token == secret; },
                    [this](const HttpRequest& request) { return Answer(request); });
  });
  fibers_.Spawn([this] {
    for (;; SleepFor(cluster::kHeartbeatInterval)) CallRoute(gateway_, api::kHeartbeat, heartbeat_);
  });
}

HttpResponse SimulatedNode::Answer(const HttpRequest& request) {
  if (request.target == api::kPing.path) return ReplyWith(std::string("pong"));
  if (request.headers.contains(api::kRepeatOnlyHeader)) return {.status = api::kNotSeen};
  SleepFor(time_to_start_);
  const ResourceLimits limits;
  const SandboxInfo info{.id = SandboxId{heartbeat_.node.id + "-" + RandomHex(12)},
                         .node = heartbeat_.node.name,
                         .project = ProjectName{request.Header(api::kProjectHeader)},
                         .digest = Digest{request.Header(api::kImageHeader)},
                         .created = UnixTime(),
                         .cpus = limits.cpus,
                         .memory = limits.memory};
  ++heartbeat_.load.version;
  heartbeat_.load.projects[info.project.text].Add(Footprint::Of(info.cpus, info.memory));
  HttpResponse response = ReplyWith(info);
  response.headers.emplace(api::kLoadHeader, ToJson(heartbeat_.load));
  return response;
}

}  // namespace dsec::cli
