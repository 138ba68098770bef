// What a server keeps on disk for one project's E2B templates, in $DSEC_HOME/e2b/PROJECT_KEY.
// TemplateBuildTable and the template routes use it. The images themselves are in the store.
//
//   tags/NAME/TAG   the id of the build that has this tag
//   uploads/HASH    an archive for a COPY step, deleted after a week without use
//   home/           on a gateway, the DSEC_HOME of the project's builds, with their cache
//   tmp/            uploads that are under way, and the registry logins of running builds

#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "sdk/config/home.h"

namespace dsec::cluster::e2b {

struct TemplateTag {
  std::string tag;
  std::string build_id;
  double created = 0;  // Seconds since 1970.
};

class TemplateFolder {
 public:
  TemplateFolder(const Home& home, const std::string& project_key)
      : root_(home.root / "e2b" / project_key) {}

  [[nodiscard]] Path uploads() const { return root_ / "uploads"; }
  [[nodiscard]] Path temporary() const { return root_ / "tmp"; }
  [[nodiscard]] Path build_home() const { return root_ / "home"; }

  // Also counts as a use of the archive. `hash` is 64 hexadecimal digits.
  [[nodiscard]] bool HasUpload(const std::string& hash) const;
  // Calls `read` until it returns nullopt.
  void SaveUpload(const std::string& hash,
                  const std::function<std::optional<std::string>()>& read) const;
  void RemoveOldUploads() const;

  // `name` and `tag` must be valid parts of an image's name.
  void SetTag(const std::string& name, const std::string& tag, const std::string& build_id) const;
  [[nodiscard]] std::vector<TemplateTag> TagsOf(const std::string& name) const;

 private:
  Path root_;
};

}  // namespace dsec::cluster::e2b
