#include "envspec/dockerfile/context.h"

#include <fcntl.h>
#include <linux/openat2.h>

#include <algorithm>

#include "base/error.h"
#include "base/glob.h"
#include "base/text.h"
#include "envspec/store/scan.h"

namespace dsec::dockerfile {
namespace {

// It is often a stranger's, so a link may not lead out of its folder.
std::optional<std::string> ReadIgnoreFile(const Path& path) {
  const Fd file = TryOpenAt(Open(absolute(path).parent_path(), O_PATH).get(), path.filename(),
                            O_RDONLY | O_NONBLOCK, RESOLVE_BENEATH);
  if (!file && errno == ENOENT) return std::nullopt;
  if (!file || !S_ISREG(Stat(file.get()).st_mode)) {
    throw Error(Code::kInvalid,
                path.filename().native() + " must be a readable file within its folder");
  }
  return ReadAll(file.get(), MiB(1));
}

}  // namespace

Tree ReadContext(const Path& folder, const Path& dockerfile) {
  std::optional<std::string> text = ReadIgnoreFile(Path(dockerfile).concat(".dockerignore"));
  if (!text) text = ReadIgnoreFile(folder / ".dockerignore").value_or("");

  // Each with whether it ignores. The last line wins, so it comes first.
  std::vector<std::pair<Globs, bool>> rules;
  std::vector<std::string> final;  // What no later rule takes back need not even be listed.
  for (const std::string_view raw : Words(WithoutByteOrderMark(*text), "\n")) {
    const std::string_view line = Trim(raw);
    if (raw.starts_with('#') || line.empty()) continue;
    const bool ignores = !line.starts_with('!');
    std::string glob = Replace(Trim(line.substr(ignores ? 0 : 1)), "[^", "[!");
    if (glob.ends_with("/**")) glob.pop_back();  // What is in the folder, but not the folder.
    if (NormalPath("/", glob) == "/") continue;
    rules.emplace(rules.begin(), Globs({glob}, "/"), ignores);
    ignores ? final.push_back(glob) : final.clear();
  }

  const Tree all = ScanFiles(folder, final);
  Tree kept;
  for (const auto& file : all) {
    const auto rule =
        std::ranges::find_if(rules, [&](const auto& each) { return each.first.Match(file.first); });
    if (rule != rules.end() && rule->second) continue;
    for (std::string_view path = file.first;
         !path.empty() && kept.insert(*all.find(path)).second;) {
      path = ParentOf(path);
    }
  }
  return kept;
}

}  // namespace dsec::dockerfile
