#include "envspec/step/host_mirrors.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/net/url.h"
#include "base/text.h"

namespace dsec::envspec {
namespace {

constexpr Bytes kLargestPackageConfig = MiB(1);

constexpr std::array kSystemPackageConfigs = {"etc/apt/apt.conf", "etc/apt/sources.list",
                                              "etc/pip.conf",     "etc/xdg/pip/pip.conf",
                                              "etc/uv/uv.toml",   "etc/npmrc",
                                              "usr/etc/npmrc",    "usr/local/etc/npmrc",
                                              "etc/gemrc",        "etc/conda/.condarc"};
constexpr std::array kAptConfigFolders = {"etc/apt/apt.conf.d", "etc/apt/sources.list.d",
                                          "etc/apt/mirrors"};
constexpr std::array kUserPackageConfigs = {
    ".pip/pip.conf", ".config/pip/pip.conf", ".config/uv/uv.toml", ".npmrc",   ".yarnrc",
    ".yarnrc.yml",   ".cargo/config.toml",   ".cargo/config",      ".condarc", ".config/go/env",
    ".gemrc",        ".m2/settings.xml"};
constexpr std::array kVariablesWithConfigFile = {"APT_CONFIG", "PIP_CONFIG_FILE", "UV_CONFIG_FILE",
                                                 "NPM_CONFIG_USERCONFIG", "CONDARC"};

// These names are matched case-insensitively.
constexpr auto kProxyVariables =
    std::to_array<std::string_view>({"http_proxy", "https_proxy", "all_proxy"});
constexpr auto kMirrorVariables = std::to_array<std::string_view>(
    {"pip_index_url", "pip_extra_index_url", "pip_find_links", "pip_proxy", "uv_index",
     "uv_index_url", "uv_default_index", "uv_extra_index_url", "npm_config_registry",
     "yarn_registry", "goproxy", "conda_channel_alias", "rustup_dist_server", "hf_endpoint"});

// `rest` is what follows "://" in a text, up to the end of the line.
std::optional<HostAndPort> ServerOfUrl(bool is_secure, std::string_view rest) {
  const std::string authority(rest.substr(0, rest.find_first_of("/?# \t\r\"'<>,;|)")));
  const auto url = WebUrl::Parse(WithoutPassword((is_secure ? "https://" : "http://") + authority));
  return url ? std::optional(HostAndPort{url->host, url->port}) : std::nullopt;
}

void AppendServersInLine(std::string_view line, std::vector<HostAndPort>& servers) {
  constexpr std::string_view kAfterScheme = "://";
  for (size_t at = 0; (at = line.find(kAfterScheme)) != std::string_view::npos;) {
    const bool is_secure = Lower(line.substr(0, at)).ends_with("https");
    line.remove_prefix(at + kAfterScheme.size());
    if (auto server = ServerOfUrl(is_secure, line)) servers.push_back(std::move(*server));
  }
}

// Removes the multi-line comments of XML and of apt.conf.
std::string WithoutBlockComments(std::string text) {
  for (const auto& [opening, closing] : {std::pair("<!--", "-->"), std::pair("\n/*", "*/")}) {
    for (size_t start = 0; (start = text.find(opening, start)) != std::string::npos;) {
      text.erase(start, text.find(closing, start) - start);
    }
  }
  return text;
}

}  // namespace

std::vector<std::string> ReadPackageConfigs(const Environment& environment, const Path& root) {
  std::vector<Path> files;
  files.reserve(kSystemPackageConfigs.size());
  for (const char* file : kSystemPackageConfigs) files.push_back(root / file);
  for (const char* folder : kAptConfigFolders) {
    BestEffort("list apt's configuration", [&] {
      for (const std::string& name : ListFolder(root / folder))
        files.push_back(root / folder / name);
    });
  }
  if (const auto home = environment.find("HOME"); home != environment.end()) {
    for (const char* file : kUserPackageConfigs) files.push_back(Path(home->second) / file);
  }
  for (const char* name : kVariablesWithConfigFile) {
    if (environment.contains(name)) files.emplace_back(environment.at(name));
  }

  std::vector<std::string> texts;
  for (const Path& file : files) {
    std::error_code absent;
    if (!is_regular_file(file, absent)) continue;
    BestEffort("read a package manager's configuration",
               [&] { texts.push_back(ReadFile(file, kLargestPackageConfig)); });
  }
  return texts;
}

std::vector<HostAndPort> ServersInVariables(const Environment& environment) {
  std::vector<HostAndPort> servers;
  for (const auto& [name, value] : environment) {
    const bool is_proxy = std::ranges::count(kProxyVariables, Lower(name)) > 0;
    if (!is_proxy && std::ranges::count(kMirrorVariables, Lower(name)) == 0) continue;
    // A proxy may be written without its scheme.
    AppendServersInLine(is_proxy && !Contains(value, "://") ? "http://" + value : value, servers);
  }
  return servers;
}

std::vector<HostAndPort> ServersInConfig(std::string_view text) {
  const std::string kept = WithoutBlockComments("\n" + std::string(text));
  std::vector<HostAndPort> servers;
  for (std::string_view line : Split(kept, '\n')) {
    line = Trim(line);
    if (line.starts_with('#') || line.starts_with(';') || line.starts_with("//")) continue;
    AppendServersInLine(line.substr(0, std::min(line.find(" #"), line.find(" //"))), servers);
  }
  return servers;
}

}  // namespace dsec::envspec
