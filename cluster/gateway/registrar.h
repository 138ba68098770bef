// Changes projects and tokens, in the database and in the directory, under two rules: a child never
// exceeds its parent, and nobody grants what they lack.

#pragma once

#include "base/sqlite.h"
#include "cluster/gateway/directory.h"

namespace dsec {

// Each `asker` has the role 'admin'.
class Registrar {
 public:
  // `admin` is the server's own token and `nodes`, if any, that of the nodes it starts. Neither is
  // stored.
  Registrar(Database& database, Directory& directory, Digest admin, Digest nodes);

  Project Add(const Bearer& asker, Project project);
  Project Set(const Bearer& asker, Project project);
  // With its tokens.
  void Remove(const Bearer& asker, const ProjectName& name);

  TokenInfo Issue(const Bearer& asker, TokenRequest request);
  void Revoke(const Bearer& asker, const std::string& id);
  [[nodiscard]] TokenList Tokens(const Bearer& asker) const;

 private:
  static void RequireAbove(const Bearer& asker, const ProjectName& name);
  void RequireFit(const Project& project) const;
  void Reload();

  Database& database_;
  Directory& directory_;
  Digest admin_;
  Digest nodes_;
};

}  // namespace dsec
