// How commands connect to a node or gateway, and find or create a sandbox there.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/client/request_threads.h"
#include "cli/output/progress_display.h"
#include "envspec/build/environment_resolver.h"
#include "sdk/client.h"

namespace dsec::cli {

// The path of the running dsec executable.
Path OwnExecutablePath();

// Returns a client for DSEC_URL, or else for the private node, which the client starts from this
// executable on first use. The client uploads any image that a gateway lacks. A request fails if
// the server answers no ping for 10 s at first contact, or for a minute later on.
Client Connect();
// As Connect, but without the one-minute limit. The client retries an unreachable gateway or remote
// node for five minutes, and sends its requests from `threads`.
Client ConnectForJob(RequestThreads& threads);
// Never starts a node. Returns nullopt if DSEC_URL is unset and no local node is running.
std::optional<Client> ConnectIfRunning();

// Returns a resolver whose builds show their messages and progress on `display`.
envspec::EnvironmentResolver ResolverWithProgress(const Client& client, ProgressDisplay& display);

// Finds a sandbox by its id or a unique prefix of the id. Throws if there is no such sandbox.
Sandbox FindSandbox(const std::string& prefix);

// Parses the --set options for an image that is already built. They may set only keys of [runtime].
Runtime ParseRuntimeOverrides(const std::vector<std::string>& overrides);
// Prints a warning for each limit that the node cannot enforce.
void WarnOfUnenforcedLimits(const SandboxInfo& sandbox);

// Creates a sandbox from `environment`, which is an image's name or a spec file to build first.
// `overrides` set keys of the spec, or only keys of [runtime] for an image. Prints a warning for
// each limit that the node cannot enforce.
Sandbox CreateSandbox(const std::string& environment, const std::vector<std::string>& overrides,
                      const Runtime& fallback = {});

}  // namespace dsec::cli
