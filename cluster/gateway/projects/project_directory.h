// The in-memory copy of projects and tokens that every gateway uses to authenticate requests and to
// look up quotas. ProjectAdmin changes them.

#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/codec/digest.h"
#include "sdk/api/cluster.h"

namespace dsec::cluster {

struct ProjectEntry {
  Project project;
  // Identifies the project's data in the store, so that a later project with the same name inherits
  // none of it. The root project's key is empty.
  std::string key;

  static void Fields(auto& self, auto&& field) {
    field("project", self.project);
    field("key", self.key);
  }
};

struct TokenEntry {
  Digest digest;
  TokenInfo info;

  static void Fields(auto& self, auto&& field) {
    field("digest", self.digest);
    field("info", self.info);
  }
};

struct ProjectsAndTokens {
  std::string revision;  // Changes whenever a project or token does.
  std::vector<ProjectEntry> projects;
  std::vector<TokenEntry> tokens;

  static void Fields(auto& self, auto&& field) {
    field("edition", self.revision);
    field("projects", self.projects);
    field("tokens", self.tokens);
  }
};

// The sender of a request that had a valid token.
struct AuthenticatedCaller {
  Digest token;
  ProjectName project;
  std::vector<Role> roles;  // The token's roles, less any that its project no longer has.

  [[nodiscard]] bool Has(Role role) const;
  // Throws kDenied unless the caller has a role in `any`. `action` completes "the token may not".
  void Require(const std::vector<Role>& any, std::string_view action) const;
  // Throws kDenied unless the caller may use `route`.
  void RequireAccessTo(const api::UntypedRoute& route) const;
};

class ProjectDirectory {
 public:
  void Replace(ProjectsAndTokens contents);

  [[nodiscard]] bool Knows(const Digest& token) const { return tokens_.contains(token); }
  // Finds the token whose digest Abbreviate shortens to `id`.
  [[nodiscard]] std::optional<Digest> FindToken(const std::string& id) const;
  // Throws kDenied.
  [[nodiscard]] AuthenticatedCaller Authenticate(const Digest& token) const;
  // Throws kNotFound unless the project `name` is `caller` or a descendant of it.
  [[nodiscard]] ProjectEntry Find(const ProjectName& name,
                                  const ProjectName& caller = {kRootProject}) const;
  // The project comes first, and the root last.
  [[nodiscard]] std::vector<const Project*> SelfAndAncestors(const ProjectName& name) const;
  // Returns `outer` and its descendants.
  [[nodiscard]] std::vector<Project> Within(const ProjectName& outer) const;
  [[nodiscard]] const ProjectsAndTokens& contents() const { return contents_; }

 private:
  ProjectsAndTokens contents_;
  std::map<ProjectName, const ProjectEntry*> projects_;
  std::map<Digest, const TokenInfo*> tokens_;
};

// `project` must not be the root.
ProjectName ParentOf(const ProjectName& project);

}  // namespace dsec::cluster
