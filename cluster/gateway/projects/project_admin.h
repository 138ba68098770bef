// Creates, changes and removes projects and tokens for the first gateway, in both the database and
// the ProjectDirectory. It enforces two rules: a project's quota and roles never exceed its
// parent's, and a caller cannot grant a role that it lacks.

#pragma once

#include "base/database/sqlite.h"
#include "cluster/gateway/projects/project_directory.h"

namespace dsec::cluster {

// Every `caller` must already have been checked for the role 'admin'.
class ProjectAdmin {
 public:
  // `admin` is the digest of the gateway's own token. `nodes`, if set, is the digest of the token
  // for the nodes that the gateway starts, and `viewer` of a token that can only view. None is
  // stored in the database.
  ProjectAdmin(Database& database, ProjectDirectory& directory, Digest admin, Digest nodes,
               Digest viewer);

  Project Add(const AuthenticatedCaller& caller, Project project);
  Project Set(const AuthenticatedCaller& caller, Project project);
  // Also removes the project's tokens.
  void Remove(const AuthenticatedCaller& caller, const ProjectName& name);

  TokenInfo Issue(const AuthenticatedCaller& caller, TokenRequest request);
  void Revoke(const AuthenticatedCaller& caller, const std::string& id);
  [[nodiscard]] TokenList Tokens(const AuthenticatedCaller& caller) const;

 private:
  static void RequireAncestorAdmin(const AuthenticatedCaller& caller, const ProjectName& name);
  void RequireValidLimits(const Project& project) const;
  void Reload();

  Database& database_;
  ProjectDirectory& directory_;
  Digest admin_;
  Digest nodes_;
  Digest viewer_;
};

}  // namespace dsec::cluster
