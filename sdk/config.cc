#include "sdk/config.h"

namespace dsec {

std::optional<Toml> ReadConfig(const Home& home, std::string_view table) {
  const Path file = home.config.empty() ? home.root / "config.toml" : home.config;
  if (home.config.empty() && !exists(file)) return std::nullopt;
  const Toml document = Toml::Parse(TomlSource::Read(file));
  document.Allow({"network", "mirrors", "store", "run_code"});
  return document.Find(table);
}

}  // namespace dsec
