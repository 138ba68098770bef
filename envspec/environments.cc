#include "envspec/environments.h"

#include <tuple>

namespace dsec {

Environments::Found Environments::Find(const std::string& environment, const Path& folder) const {
  if (NamesSpecFile(environment)) return ParseSpec(TomlSource::Read(folder / environment));
  Digest digest = store_.Resolve(environment);
  std::ignore = store_.GetImage(digest);
  return digest;
}

Digest Environments::Provide(const Found& found) {
  const Spec* spec = std::get_if<Spec>(&found);
  return spec != nullptr ? Build(*spec).digest : std::get<Digest>(found);
}

Digest Environments::BuildApart(const Section& section, const Digest& image) {
  return builder_.BuildSection(section, store_.GetImage(image)).digest;
}

BuiltImage Environments::Build(const Spec& spec) {
  BuiltImage built = builder_.Build(spec);
  for (const std::string& warning : built.warnings) progress_("warning: " + warning);
  return built;
}

}  // namespace dsec
